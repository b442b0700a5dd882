//! A home folder for one call of Gemini CLI.
//!
//! It has no flag to turn off its memory, which it keeps by working folder and so shares between
//! roles, and none to change a setting. This folder links to the user's login and starts with no
//! memory.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr};
use serde_json::{Value, json};

use super::Call;
use super::launch::{folder_from, set_key, settings_object};
use super::login::{GEMINI_READS, GEMINI_WRITES};
use crate::task::AgentSpec;

/// The custom command that carries the prompt.
pub const COMMAND: &str = "loopdeck";

const NEVER_LINKED: [&str; 5] = [
    "tmp",
    "history",
    "projects.json",
    "commands",
    "settings.json",
];

/// These hold instructions or programs, which a maker keeps and a reviewer does not.
const CUSTOMISATIONS: [&str; 5] = ["GEMINI.md", "extensions", "skills", "agents", "policies"];

/// The user's own `.gemini` folder.
pub fn users_folder(spec: &AgentSpec) -> Option<PathBuf> {
    Some(folder_from(spec, "GEMINI_CLI_HOME", "")?.join(".gemini"))
}

pub fn users_settings(spec: &AgentSpec) -> Result<Value> {
    let path = users_folder(spec).map(|folder| folder.join("settings.json"));
    let Some(path) = path.filter(|path| path.exists()) else {
        return Ok(json!({}));
    };
    let read = || settings_object(&fs::read_to_string(&path)?);
    read().wrap_err_with(|| format!("cannot read {}", path.display()))
}

pub fn make(home: &Path, call: &Call) -> Result<()> {
    let (spec, is_isolated) = (call.spec, call.is_isolated());
    let folder = home.join(".gemini");
    fs::create_dir_all(folder.join("commands"))?;
    let command = folder.join(format!("commands/{COMMAND}.toml"));
    fs::write(command, "prompt = \"Your instructions follow.\"\n")?;

    let mut settings = users_settings(spec)?;
    if is_isolated {
        // With the check on, it refuses to start in a folder that it is told not to trust.
        let check = ["security", "folderTrust", "enabled"];
        set_key(&mut settings, &check, false.into());
        set_key(&mut settings, &["hooks"], json!({}));
        set_key(&mut settings, &["mcpServers"], json!({}));
    }
    fs::write(folder.join("settings.json"), settings.to_string())?;

    let Some(users) = users_folder(spec) else {
        return Ok(());
    };
    for entry in fs::read_dir(&users).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let is_in = |names: [&str; 5]| names.iter().any(|listed| name == *listed);
        let let_in = [GEMINI_READS, GEMINI_WRITES].map(str::split_whitespace);
        let is_hidden =
            call.job.sandbox.is_some() && let_in.into_iter().flatten().all(|it| name != it);
        if !(is_hidden || is_in(NEVER_LINKED) || is_isolated && is_in(CUSTOMISATIONS)) {
            symlink(entry.path(), folder.join(&name))?;
        }
    }
    // A key may be in either file, and in an untrusted folder it looks only for the second.
    let keys = [users.join(".env"), users.with_file_name(".env")];
    if let Some(keys) = keys.iter().find(|path| path.exists()) {
        symlink(keys, home.join(".env"))?;
    }
    Ok(())
}
