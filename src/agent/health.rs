//! Whether an agent is installed and logged in, found without calling a model.

use std::fs;
use std::time::Duration;

use color_eyre::eyre::{Result, bail};
use serde_json::Value;

use super::failure::how_to_log_in;
use super::launch::{bare_job, folder_from, variable};
use super::stream::Stderr;
use super::{Failure, gemini_home};
use crate::process::{Cancel, Captured, Exit, capture};
use crate::task::{AgentKind, AgentSpec};
use crate::text::one_line;

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub version: Option<String>,
    pub login: Login,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Login {
    /// It has credentials. Only a paid call could show that they are valid.
    Yes,
    /// Says how to log in.
    No(String),
    Unknown,
}

/// An error means that the agent cannot be started. A `command` agent is looked for, never run.
pub fn check(spec: &AgentSpec) -> Result<Health> {
    let program = spec.command.first().map_or("", String::as_str);
    if which::which_in(program, variable(spec, "PATH"), std::env::current_dir()?).is_err() {
        bail!(Failure::Missing(format!("{program} was not found")).explained(spec));
    }
    let has_login: fn(&AgentSpec) -> Option<bool> = match spec.kind {
        AgentKind::Claude => claude_login,
        AgentKind::Codex => codex_login,
        AgentKind::Gemini => gemini_login,
        AgentKind::Opencode => opencode_login,
        AgentKind::Command => {
            return Ok(Health {
                version: None,
                login: Login::Unknown,
            });
        }
    };
    let asked = ask(spec, &["--version"])?;
    if !asked.exit.success() {
        let mut stderr = Stderr::default();
        stderr.push(&asked.stderr);
        bail!(stderr.failure(&asked.exit).explained(spec));
    }
    let version = one_line(&String::from_utf8_lossy(&asked.stdout))
        .split(' ')
        .find(|word| word.starts_with(|c: char| c.is_ascii_digit()))
        .map(str::to_owned);
    let login = match has_login(spec) {
        Some(true) => Login::Yes,
        Some(false) => Login::No(how_to_log_in(spec.kind).to_owned()),
        None => Login::Unknown,
    };
    Ok(Health { version, login })
}

fn ask(spec: &AgentSpec, args: &[&str]) -> Result<Captured> {
    let mut job = bare_job(spec, &std::env::current_dir()?, TIMEOUT);
    job.argv.extend(args.iter().map(Into::into));
    capture(job, &Cancel::never())
}

fn claude_login(spec: &AgentSpec) -> Option<bool> {
    let status = ask(spec, &["auth", "status"]).ok()?;
    serde_json::from_slice::<Value>(&status.stdout).ok()?["loggedIn"].as_bool()
}

fn codex_login(spec: &AgentSpec) -> Option<bool> {
    // `login status` knows neither this variable nor other providers' keys.
    if variable(spec, "CODEX_API_KEY").is_some() {
        return Some(true);
    }
    let config = folder_from(spec, "CODEX_HOME", ".codex").map(|home| home.join("config.toml"));
    let config = config.and_then(|path| fs::read_to_string(path).ok());
    let config: toml::Table = config.unwrap_or_default().parse().ok()?;
    let provider = config.get("model_provider").and_then(toml::Value::as_str);
    if let Some(provider) = provider.filter(|name| *name != "openai") {
        let key = config
            .get("model_providers")?
            .get(provider)?
            .get("env_key")?;
        return variable(spec, key.as_str()?).map(|_| true);
    }
    match ask(spec, &["login", "status"]).ok()?.exit {
        Exit::Code(0) => Some(true),
        Exit::Code(1) => Some(false),
        _ => None,
    }
}

/// It has no command for this, and may keep a login in the system's keychain or in a `.env` file.
fn gemini_login(spec: &AgentSpec) -> Option<bool> {
    let is_set = |name| variable(spec, name).is_some();
    let folder = gemini_home::users_folder(spec)?;
    if is_set("GEMINI_API_KEY") || folder.join("oauth_creds.json").exists() {
        return Some(true);
    }
    let settings = gemini_home::users_settings(spec).ok()?;
    let may_have_login = settings["security"]["auth"]["selectedType"].is_string()
        || folder.join(".env").exists()
        || folder.with_file_name(".env").exists()
        || is_set("GOOGLE_GENAI_USE_VERTEXAI")
        || is_set("GOOGLE_GENAI_USE_GCA");
    (!may_have_login).then_some(false)
}

/// A provider's key may be in any of many variables, or not needed, so this never says no.
fn opencode_login(spec: &AgentSpec) -> Option<bool> {
    let path = folder_from(spec, "XDG_DATA_HOME", ".local/share")?.join("opencode/auth.json");
    let logins: Value = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    (!logins.as_object()?.is_empty()).then_some(true)
}
