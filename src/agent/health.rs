//! Whether an agent is installed and logged in, found without calling a model.

use std::fs;
use std::path::Path;
use std::time::Duration;

use color_eyre::eyre::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::how_to_log_in;
use super::launch::{bare_job, folder_from, variable};
use super::stream::Stderr;
use super::version::Version;
use super::{Failure, claude_settings, codex, gemini_home};
use crate::process::{Cancel, Captured, Exit, capture};
use crate::task::{AgentKind, AgentSpec};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub version: Option<Version>,
    pub login: Login,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Login {
    /// It has credentials. Only a paid call could show that they are valid.
    Yes,
    /// Says how to log in.
    No(String),
    Unknown,
}

/// An error means that the agent cannot be started. One that is not built in is looked for, never
/// run. The login is that of a role with `checkout`'s project, and no other settings of it.
pub fn check(spec: &AgentSpec, checkout: &Path) -> Result<Health> {
    let program = spec.command.first().map_or("", String::as_str);
    if which::which_in(program, variable(spec, "PATH"), std::env::current_dir()?).is_err() {
        bail!(Failure::Missing(format!("{program} was not found")).explained(spec));
    }
    let has_login: &dyn Fn(&AgentSpec) -> Option<bool> = match spec.kind {
        AgentKind::Claude => &|spec| claude_login(spec, checkout),
        AgentKind::Codex => &codex_login,
        AgentKind::Gemini => &gemini_login,
        AgentKind::Opencode => &opencode_login,
        AgentKind::Acp | AgentKind::Command => {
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
    let version = Version::find(&String::from_utf8_lossy(&asked.stdout));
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

/// With the settings that every role gets, which are all that a reviewer gets.
fn claude_login(spec: &AgentSpec, checkout: &Path) -> Option<bool> {
    let file = tempfile::NamedTempFile::new().ok()?;
    let login = claude_settings::login(checkout).unwrap_or(json!({}));
    fs::write(&file, login.to_string()).ok()?;
    let settings = [
        "--setting-sources",
        "user",
        "--settings",
        file.path().to_str()?,
    ];
    let status = ask(spec, &[&settings[..], &["auth", "status"]].concat()).ok()?;
    serde_json::from_slice::<Value>(&status.stdout).ok()?["loggedIn"].as_bool()
}

fn codex_login(spec: &AgentSpec) -> Option<bool> {
    // `login status` knows neither this variable nor other providers' keys.
    if variable(spec, "CODEX_API_KEY").is_some() {
        return Some(true);
    }
    let config = codex::users_config(spec)?;
    if let Some(provider) = config["model_provider"]
        .as_str()
        .filter(|it| *it != "openai")
    {
        let key = config["model_providers"][provider]["env_key"].as_str()?;
        return Some(variable(spec, key).is_some());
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
    let provider = spec.model.as_ref().and_then(|model| model.split_once('/'));
    let has_login = match provider {
        Some((provider, _)) => logins[provider].is_object(),
        None => !logins.as_object()?.is_empty(),
    };
    has_login.then_some(true)
}
