//! What Claude Code would take from the project's own files. They are read from the user's
//! checkout: a worktree lacks those that git ignores, and a maker can write the others.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::launch::{folder_from, settings_object};
use super::stream::{items, text};
use crate::task::AgentSpec;

const SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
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
    for name in SETTINGS {
        let settings = read(&checkout.join(name));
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
    let settings = SETTINGS.map(|name| checkout.map_or(json!({}), |it| read(&it.join(name))));
    let disabled = (settings.iter().chain([own]))
        .flat_map(|it| [&it["disabledMcpjsonServers"], &it["disabledMcpServers"]])
        .flat_map(items);
    let servers = scopes.flat_map(|it| entries(&it["mcpServers"]));
    servers
        .filter(|(name, _)| !disabled.clone().any(|it| it == name))
        .collect()
}

/// Takes a server's program or script from the checkout, where no maker has changed it.
pub fn anchor(server: &mut Value, checkout: &Path) {
    let words = (server.as_object_mut().into_iter().flatten()).flat_map(|(key, value)| {
        match (key.as_str(), value) {
            ("args", Value::Array(words)) => words.as_mut_slice(),
            ("command", word) if text(word).contains('/') => std::slice::from_mut(word),
            _ => &mut [],
        }
    });
    for word in words {
        let path = checkout.join(text(word));
        if path.is_file() {
            *word = path.to_string_lossy().into();
        }
    }
}

#[test]
fn servers_come_from_the_checkout_less_those_turned_off() {
    let checkout = tempfile::tempdir().unwrap();
    let put = |name: &str, value: Value| {
        std::fs::write(checkout.path().join(name), value.to_string()).unwrap();
    };
    std::fs::create_dir(checkout.path().join(".claude")).unwrap();
    let server = json!({"command": "sh", "args": ["serve.sh", "."]});
    put(
        ".mcp.json",
        json!({"mcpServers": {"on": server, "off": server}}),
    );
    put(SETTINGS[1], json!({"disabledMcpjsonServers": ["off"]}));
    put("serve.sh", Value::Null);
    let mut spec = crate::task::testing::policy().roles.review.agent;
    let nowhere = checkout.path().display().to_string();
    spec.env.insert("CLAUDE_CONFIG_DIR".into(), nowhere);
    let mut servers = Value::from(mcp_servers(&spec, Some(checkout.path())));
    anchor(&mut servers["on"], checkout.path());
    let script = checkout.path().join("serve.sh");
    assert_eq!(
        servers,
        json!({"on": {"command": "sh", "args": [script, "."]}})
    );
}
