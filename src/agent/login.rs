//! What a confined agent gets beyond a gate: the network, and its own login and settings.
//!
//! It may write only the file in which it renews its login. Its settings can hold commands that
//! would run in the user's later sessions.

use std::path::{Path, PathBuf};

use super::launch::{folder_from, variable};
use super::{Call, codex, gemini_home};
use crate::process::{Access, Job};
use crate::task::{AgentKind, AgentSpec};

/// One folder of an agent's.
struct Folder {
    users: Option<PathBuf>,
    /// Its usual place in a home.
    usual: &'static str,
    read: &'static str,
    written: &'static str,
}

pub const GEMINI_READS: &str = ".env google_accounts.json installation_id trustedFolders.json \
    GEMINI.md extensions skills agents policies settings.json";
pub const GEMINI_WRITES: &str = "oauth_creds.json gemini-credentials.json";

/// These would lead an agent past the links in its home.
const FOLDER_VARIABLES: [&str; 3] = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"];
const USUAL_PROVIDERS: [&str; 4] = ["anthropic", "openai", "openrouter", "google"];

pub fn let_in(call: &Call, job: &mut Job) {
    let (Some(sandbox), spec) = (&mut job.sandbox, call.spec) else {
        return;
    };
    sandbox.has_network = true;
    sandbox.write.push(call.scratch.into());
    let kind = program_of(spec);
    sandbox.variables.extend(variables(kind, spec));
    for folder in folders(kind, spec) {
        let names = [
            (folder.read, Access::ReadOnly),
            (folder.written, Access::Write),
        ];
        for ((names, access), users) in names.into_iter().zip(folder.users.iter().cycle()) {
            for name in names.split_whitespace() {
                let at = Path::new(folder.usual).join(name);
                sandbox.let_in_at(Some(at), users.join(name), access);
            }
        }
    }
    if kind == AgentKind::Claude {
        // It rewrites this file on every start.
        let file = folder_from(spec, "CLAUDE_CONFIG_DIR", "").map(|it| it.join(".claude.json"));
        (sandbox.copies).extend(file.map(|file| (".claude.json".into(), file)));
    }
    if kind != AgentKind::Command {
        (job.env).retain(|(name, _)| FOLDER_VARIABLES.iter().all(|it| name != it));
        job.env_remove.extend(FOLDER_VARIABLES.map(Into::into));
    }
}

/// An ACP agent is often one of the four, or an adapter that is named after one.
fn program_of(spec: &AgentSpec) -> AgentKind {
    let known = [
        ("claude", AgentKind::Claude),
        ("codex", AgentKind::Codex),
        ("gemini", AgentKind::Gemini),
        ("opencode", AgentKind::Opencode),
    ];
    let mut names = spec
        .command
        .iter()
        .filter_map(|word| word.rsplit('/').next());
    let named = names.find_map(|name| known.iter().find(|it| name.starts_with(it.0)));
    match (spec.kind, named) {
        (AgentKind::Acp, Some((_, kind))) => *kind,
        (AgentKind::Acp, None) => AgentKind::Command,
        (kind, _) => kind,
    }
}

fn variables(kind: AgentKind, spec: &AgentSpec) -> Vec<String> {
    let is_set = |name| variable(spec, name).is_some();
    let mut names = Vec::new();
    let mut add = |list: &str| names.extend(list.split(' ').map(str::to_owned));
    match kind {
        AgentKind::Claude => {
            add("ANTHROPIC_* CLAUDE_CODE_* DISABLE_*");
            if is_set("CLAUDE_CODE_USE_BEDROCK") {
                add("AWS_*");
            }
            if is_set("CLAUDE_CODE_USE_VERTEX") {
                add("GOOGLE_* CLOUD_ML_*");
            }
        }
        AgentKind::Codex => {
            add("OPENAI_* CODEX_*");
            let config = codex::users_config(spec).unwrap_or_default();
            let provider = config["model_provider"].as_str().unwrap_or_default();
            let key = config["model_providers"][provider]["env_key"].as_str();
            key.into_iter().for_each(add);
        }
        AgentKind::Gemini => add("GEMINI_* GOOGLE_API_KEY GOOGLE_CLOUD_* GOOGLE_GE*"),
        AgentKind::Opencode => {
            add("OPENCODE_*");
            let named = spec.model.as_ref().and_then(|it| it.split_once('/'));
            for provider in named.map_or(USUAL_PROVIDERS.to_vec(), |it| vec![it.0]) {
                match provider {
                    "google" => add("GEMINI_API_KEY GOOGLE_GENERATIVE_AI_API_KEY"),
                    "amazon-bedrock" => add("AWS_*"),
                    _ => add(&format!("{}_API_KEY", provider.replace('-', "_"))),
                }
            }
        }
        AgentKind::Acp | AgentKind::Command => {}
    }
    names
}

fn folders(kind: AgentKind, spec: &AgentSpec) -> Vec<Folder> {
    let of_opencode = |name, usual| Some(folder_from(spec, name, usual)?.join("opencode"));
    let folder = |users, usual, read, written| Folder {
        users,
        usual,
        read,
        written,
    };
    match kind {
        AgentKind::Claude => vec![folder(
            folder_from(spec, "CLAUDE_CONFIG_DIR", ".claude"),
            ".claude",
            "settings.json CLAUDE.md agents commands hooks plugins rules skills",
            ".credentials.json",
        )],
        AgentKind::Codex => vec![folder(
            folder_from(spec, "CODEX_HOME", ".codex"),
            ".codex",
            "config.toml AGENTS.md hooks.json rules",
            "auth.json",
        )],
        AgentKind::Gemini => {
            let users = gemini_home::users_folder(spec);
            vec![folder(users, ".gemini", GEMINI_READS, GEMINI_WRITES)]
        }
        AgentKind::Opencode => vec![
            folder(
                of_opencode("XDG_CONFIG_HOME", ".config"),
                ".config/opencode",
                "opencode.json opencode.jsonc AGENTS.md agent agents plugin plugins skills",
                "",
            ),
            folder(
                of_opencode("XDG_DATA_HOME", ".local/share"),
                ".local/share/opencode",
                "",
                "auth.json",
            ),
        ],
        AgentKind::Acp | AgentKind::Command => Vec::new(),
    }
}
