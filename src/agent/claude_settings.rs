//! What Claude Code would take from the project's own files. They are read from the user's
//! checkout: a worktree lacks those that git ignores, and a maker can write the others.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::launch::{folder_from, settings_object};
use crate::task::AgentSpec;

/// Shell commands that print or refresh credentials.
const LOGIN_COMMANDS: [&str; 4] = [
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "gcpAuthRefresh",
];
/// The starts of the variables that choose a provider and log in to it.
const LOGIN_VARIABLES: [&str; 8] = [
    "ANTHROPIC_",
    "AWS_",
    "CLOUD_ML_",
    "GOOGLE_",
    "CLAUDE_CODE_USE_",
    "CLAUDE_CODE_SKIP_",
    "CLAUDE_CODE_OAUTH_",
    "CLAUDE_CODE_API_KEY_",
];

/// Claude Code too passes over a file that it cannot read.
fn read(path: &Path) -> Value {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    settings_object(&text).unwrap_or_default()
}

fn entries(object: &Value) -> impl Iterator<Item = (String, Value)> {
    object.as_object().cloned().into_iter().flatten()
}

/// The settings that log in, if the project has any.
pub fn login(checkout: &Path) -> Option<Value> {
    let mut login = Value::Null;
    for name in ["settings.json", "settings.local.json"] {
        let settings = read(&checkout.join(".claude").join(name));
        for key in LOGIN_COMMANDS {
            if let Some(command) = settings[key].as_str() {
                let folder = checkout.to_string_lossy().replace('\'', r"'\''");
                login[key] = format!("cd '{folder}' && {command}").into();
            }
        }
        for (name, value) in entries(&settings["env"]) {
            if LOGIN_VARIABLES.iter().any(|start| name.starts_with(start)) {
                login["env"][name] = value;
            }
        }
    }
    Some(login).filter(Value::is_object)
}

/// The user's, the project's, and the user's for this project. A later one wins.
pub fn mcp_servers(spec: &AgentSpec, checkout: Option<&Path>) -> Map<String, Value> {
    let users = folder_from(spec, "CLAUDE_CONFIG_DIR", "").map(|it| read(&it.join(".claude.json")));
    let users = users.unwrap_or_default();
    let shared = checkout.map_or(json!({}), |it| read(&it.join(".mcp.json")));
    let own = &users["projects"][&*checkout.unwrap_or(Path::new("")).to_string_lossy()];
    let scopes = [&users, &shared, own].into_iter();
    scopes.flat_map(|it| entries(&it["mcpServers"])).collect()
}
