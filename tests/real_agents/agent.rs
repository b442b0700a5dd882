//! One real agent program, and the scripted model that it talks to.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

const SERVER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/real_agents/model_server.py"
);

pub struct Agent {
    /// Its table in loopdeck's config.
    pub settings: Value,
    /// Where it keeps its own settings and sessions.
    pub home: PathBuf,
    server: Child,
}

impl Agent {
    /// `kind` is a built-in agent or `opencode2`, perhaps followed by `_acp` or `_oldest`.
    /// `script` is the model's answers, in the format that model_server.py describes.
    pub fn start(kind: &str, home: &Path, script: &Value) -> Self {
        write(&home.join("script.json"), &script.to_string());
        let mut server = Command::new("python3")
            .arg(SERVER)
            .args([home.join("script.json"), home.join("requests.jsonl")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("python3 runs the model server");
        let mut port = String::new();
        let mut output = BufReader::new(server.stdout.take().unwrap());
        output.read_line(&mut port).unwrap();
        let url = format!("http://127.0.0.1:{}", port.trim().parse::<u16>().unwrap());

        let (name, variant) = kind.split_once('_').unwrap_or((kind, ""));
        let kind = name.trim_end_matches('2');
        let mut settings = match kind {
            "claude" => claude(&url, home),
            "codex" => codex(&url, home),
            "gemini" => gemini(&url, home),
            "opencode" => opencode(&url),
            other => panic!("no agent is called {other}"),
        };
        settings["kind"] = kind.into();
        settings["command"] = json!([program(name, variant == "oldest")]);
        if variant == "acp" {
            let flag = if kind == "gemini" { "--acp" } else { "acp" };
            settings["kind"] = "acp".into();
            settings["command"] = json!([settings["command"][0], flag]);
        }
        let home = home.to_owned();
        Self {
            settings,
            home,
            server,
        }
    }

    /// The requests that took a step of the script.
    pub fn requests(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.home.join("requests.jsonl")).unwrap_or_default();
        let requests = log.lines().map(|line| serde_json::from_str(line).unwrap());
        requests
            .filter(|request: &Value| request["step"].is_u64())
            .collect()
    }

    /// Whether `text` was sent to the model.
    pub fn was_told(&self, text: &str) -> bool {
        self.requests().iter().any(|request| holds(request, text))
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // Waiting closes its stdin, which ends it.
        let _ = self.server.wait();
    }
}

pub fn holds(request: &Value, text: &str) -> bool {
    let quoted = Value::from(text).to_string();
    request["body"]
        .to_string()
        .contains(&quoted[1..quoted.len() - 1])
}

/// The folder in which `.ci/real-agents` installed the pinned programs.
pub fn installation() -> PathBuf {
    let folder = std::env::var_os("LOOPDECK_TEST_AGENTS");
    folder.expect("run these tests with .ci/real-agents").into()
}

/// By its full path, so that no copy with a real login is ever started.
pub fn program(name: &str, is_oldest: bool) -> PathBuf {
    let folder = installation().join(if is_oldest { "oldest" } else { "" });
    folder.join("node_modules").join(match name {
        "claude" => "@anthropic-ai/claude-code/bin/claude.exe",
        "codex" => "@openai/codex/bin/codex.js",
        "codex-too-old" => "codex-too-old/bin/codex.js",
        "gemini" => ".bin/gemini",
        "opencode" => "opencode-ai/bin/opencode.exe",
        "opencode2" => "@opencode/cli/bin/opencode.exe",
        other => panic!("no agent is called {other}"),
    })
}

pub fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn claude(url: &str, home: &Path) -> Value {
    json!({"env": {
        "CLAUDE_CONFIG_DIR": home.join(".claude"),
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
    }})
}

fn codex(url: &str, home: &Path) -> Value {
    // The repository is trusted, as it is for anyone who has used Codex in it.
    let repository = home.with_file_name("repo");
    let config = json!({
        "model_provider": "scripted",
        "check_for_update_on_startup": false,
        // The rig's home is in there, and a user's is not.
        "sandbox_workspace_write": {"exclude_slash_tmp": true},
        "analytics": {"enabled": false},
        "features": {"plugins": false, "apps": false},
        "projects": {repository.to_str().unwrap(): {"trust_level": "trusted"}},
        "model_providers": {"scripted": {
            "name": "scripted",
            "base_url": format!("{url}/v1"),
            "env_key": "SCRIPTED_KEY",
            "wire_api": "responses",
            "request_max_retries": 0,
        }},
    });
    write(
        &home.join("config.toml"),
        &toml::to_string(&config).unwrap(),
    );
    json!({"env": {"CODEX_HOME": home, "SCRIPTED_KEY": "dummy"}})
}

fn gemini(url: &str, home: &Path) -> Value {
    let settings = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": false},
        "telemetry": {"enabled": false},
        "general": {"enableAutoUpdate": false, "maxAttempts": 2},
    });
    write(&home.join(".gemini/settings.json"), &settings.to_string());
    json!({"model": "gemini-2.5-pro", "env": {
        "GEMINI_CLI_HOME": home,
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": "dummy",
    }})
}

fn opencode(url: &str) -> Value {
    let config = json!({"provider": {"scripted": {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": format!("{url}/v1"), "apiKey": "dummy"},
        "models": {"model": {"variants": {"high": {"reasoningEffort": "high"}}}},
    }}, "model": "scripted/model"});
    json!({"model": "scripted/model", "env": {
        "OPENCODE_CONFIG_CONTENT": config.to_string(),
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "npm_config_offline": "true",
    }})
}
