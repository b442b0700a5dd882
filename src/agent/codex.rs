//! Codex.

use std::collections::BTreeSet;
use std::path::PathBuf;

use color_eyre::eyre::Result;
use jiff::civil::{DateTime, Time};
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use serde_json::Value;

use super::failure::names_a_usage_limit;
use super::launch::{Launch, folder_from, variable};
use super::stream::{Dialect, items, number, text};
use super::transcript::{Tokens, Transcript};
use super::{Access, Call, Failure};
use crate::task::{AgentSpec, Tool};

/// It refuses a prompt of more characters than this.
pub const PROMPT_LIMIT: usize = 1 << 20;

const TRACE: &str = "codex_otel.trace_safe";

/// A variable that names a folder, that folder's usual place in the home, and the cache inside it.
const CACHES: [(&str, &str, &str); 11] = [
    ("XDG_CACHE_HOME", ".cache", ""),
    ("UV_CACHE_DIR", ".cache/uv", ""),
    ("GOCACHE", ".cache/go-build", ""),
    ("GOMODCACHE", "go/pkg/mod", ""),
    ("GOPATH", "go", "pkg"),
    ("CARGO_HOME", ".cargo", "registry"),
    ("CARGO_HOME", ".cargo", "git"),
    ("npm_config_cache", ".npm", ""),
    ("PNPM_HOME", ".local/share/pnpm", "store"),
    ("GRADLE_USER_HOME", ".gradle", "caches"),
    ("", ".m2", "repository"),
];

pub fn prepare(call: &Call, launch: &mut Launch) -> Result<Box<dyn Dialect>> {
    let sandbox = match call.job.access {
        Access::ReadOnly => "read-only",
        Access::Write => "workspace-write",
    };
    let (spec, config) = (call.spec, users_config(call.spec).unwrap_or_default());
    let sandbox = spec.permission_mode.as_deref().unwrap_or(sandbox);
    launch.args(["exec", "--json"]);
    // A sub-agent starts from its parent's saved session.
    if !spec.allows(Tool::Subagents) {
        launch.args(["--ephemeral"]);
    }
    launch.args(["-s", sandbox]);
    if sandbox == "workspace-write" {
        let own =
            (call.job.sandbox.as_ref()).map(|it| vec![it.caches.clone(), it.homes.join("home")]);
        for cache in own.unwrap_or_else(|| caches(spec)) {
            launch.option("--add-dir", Some(cache));
        }
    }
    if spec.allows(Tool::Network) {
        launch.args(["-c", "sandbox_workspace_write.network_access=true"]);
    }
    if spec.allows(Tool::Web) {
        launch.args(["-c", "web_search=live"]);
    }
    if spec.allows(Tool::Mcp) {
        let servers = config["mcp_servers"].as_object().into_iter().flatten();
        for (name, _) in servers {
            let approve = format!("mcp_servers.{name}.default_tools_approval_mode=approve");
            launch.args(["-c", &approve]);
        }
    }
    trace_usage(spec, &config, launch);
    launch.args(["-c", "approval_policy=never", "--disable", "memories"]);
    launch.args(["--disable", "unbounded_connection_retries"]);
    if call.is_isolated() {
        // A rule that allows a command also lets it out of the sandbox.
        launch.args(["-c", "project_doc_max_bytes=0", "--ignore-rules"]);
        if !spec.allows(Tool::Subagents) {
            launch.args(["-c", "agents.enabled=false"]);
        }
        for feature in ["hooks", "apps", "plugins"] {
            launch.args(["--disable", feature]);
        }
        // A worktree inherits the trust given to its repository, and with it `.codex/config.toml`.
        let worktree = call.job.cwd.canonicalize();
        let worktree = worktree.unwrap_or_else(|_| call.job.cwd.clone());
        let key = Value::from(worktree.to_string_lossy());
        let untrusted = format!("projects={{{key}={{trust_level=\"untrusted\"}}}}");
        launch.args(["-c", &untrusted]);
    }
    launch.option("-m", call.spec.model.as_ref());
    if let Some(effort) = &call.spec.effort {
        launch.args(["-c", &format!("model_reasoning_effort={effort}")]);
    }
    if let Some(schema) = call.schema {
        let path = launch.file(call.scratch, "schema.json", schema)?;
        launch.option("--output-schema", Some(path));
    }
    launch.args(["-"]);
    launch.job.stdin = launch.prompt_within(call, PROMPT_LIMIT)?.into();
    Ok(Box::new(Codex::default()))
}

/// `None` if it is there and cannot be read.
pub fn users_config(spec: &AgentSpec) -> Option<Value> {
    let path = folder_from(spec, "CODEX_HOME", ".codex").map(|home| home.join("config.toml"));
    let text = path.and_then(|path| std::fs::read_to_string(path).ok());
    toml::from_str(&text.unwrap_or_default()).ok()
}

/// The folders outside a project that builds and tests write in.
fn caches(spec: &AgentSpec) -> Vec<PathBuf> {
    let usual = match cfg!(target_os = "macos") {
        true => folder_from(spec, "", "Library/Caches"),
        false => folder_from(spec, "XDG_CACHE_HOME", ".cache"),
    };
    // Inside the sandbox it could not be made.
    let usual = usual.filter(|it| std::fs::create_dir_all(it).is_ok());
    let others = CACHES.iter().filter_map(|(variable, default, inside)| {
        Some(folder_from(spec, variable, default)?.join(inside))
    });
    let all = usual.into_iter().chain(others);
    BTreeSet::from_iter(all.filter_map(|it| it.canonicalize().ok()))
        .into_iter()
        .collect()
}

/// Its events give tokens only for a whole turn that succeeded, and never a sub-agent's. Its trace
/// has those of every response.
fn trace_usage(spec: &AgentSpec, config: &Value, launch: &mut Launch) {
    launch.env("RUST_LOG", format!("error,{TRACE}=info"));
    // The project's own programs must not see that.
    let policy = match variable(spec, "RUST_LOG") {
        Some(users) => format!("set.RUST_LOG={}", Value::from(users.to_string_lossy())),
        None => {
            let mut names = items(&config["shell_environment_policy"]["exclude"]).to_vec();
            names.push("RUST_LOG".into());
            format!("exclude={}", Value::from(names))
        }
    };
    launch.args(["-c", &format!("shell_environment_policy.{policy}")]);
}

/// Its input count includes cached tokens, and its output count reasoning.
fn tokens([input, cached, output]: [u64; 3]) -> Tokens {
    Tokens {
        input: input.saturating_sub(cached),
        cached,
        output,
    }
}

#[derive(Default)]
struct Codex {
    /// The sum of the responses in its trace, and that of the turns in its events.
    traced: Tokens,
    reported: Tokens,
    /// The item whose start was logged last; some items come only as completed.
    started: String,
}

impl Dialect for Codex {
    fn event(&mut self, event: &Value, transcript: &mut Transcript) {
        let item = &event["item"];
        match text(&event["type"]) {
            "item.started" => {
                self.started = text(&item["id"]).to_owned();
                log_call(item, transcript);
                transcript.stop_if_spent();
            }
            "item.completed" => {
                if item["id"] != self.started.as_str() {
                    log_call(item, transcript);
                }
                log_outcome(item, transcript);
            }
            // Retries and warnings; only `turn.failed` is fatal.
            "error" => transcript.note(text(&event["message"])),
            "turn.completed" => {
                if event["usage"].is_object() {
                    let keys = ["input_tokens", "cached_input_tokens", "output_tokens"];
                    self.reported
                        .add(tokens(keys.map(|key| number(&event["usage"][key]))));
                    self.count(transcript);
                }
                transcript.end = Some(Ok(()));
            }
            "turn.failed" => transcript.end = Some(Err(failure(text(&event["error"]["message"])))),
            _ => {}
        }
    }

    fn stderr(&mut self, line: &str, transcript: &mut Transcript) -> bool {
        let field = |name: &str| {
            line.split(' ')
                .find_map(|it| it.strip_prefix(name)?.parse().ok())
        };
        let is_trace = line.contains(TRACE);
        if is_trace && let Some(input) = field("input_token_count=") {
            let [cached, output] = ["cached_token_count=", "output_token_count="].map(field);
            self.traced
                .add(tokens([input, cached.unwrap_or(0), output.unwrap_or(0)]));
            self.count(transcript);
        }
        !is_trace
    }
}

impl Codex {
    fn count(&self, transcript: &mut Transcript) {
        transcript.tokens = [self.traced, self.reported]
            .into_iter()
            .max_by_key(|it| it.total());
    }
}

fn log_call(item: &Value, transcript: &mut Transcript) {
    let id = text(&item["id"]);
    match text(&item["type"]) {
        "command_execution" => transcript.tool(id, "Bash", without_shell(text(&item["command"]))),
        "file_change" => {
            for change in items(&item["changes"]) {
                let verb = match text(&change["kind"]) {
                    "add" => "Write",
                    "delete" => "Delete",
                    _ => "Edit",
                };
                transcript.tool(id, verb, text(&change["path"]));
            }
        }
        "mcp_tool_call" => transcript.tool(id, text(&item["server"]), text(&item["tool"])),
        "web_search" => transcript.tool(id, "Search", text(&item["query"])),
        _ => {}
    }
}

fn log_outcome(item: &Value, transcript: &mut Transcript) {
    match text(&item["type"]) {
        "agent_message" => {
            transcript.show(text(&item["text"]));
            transcript.message.clear();
            transcript.keep(text(&item["text"]));
        }
        "command_execution" | "file_change" => {
            let failed = item["status"] != "completed";
            let output = text(&item["aggregated_output"]);
            // Its sandbox has no event of its own.
            let is_sandboxed = ["Read-only file system", "Operation not permitted"]
                .iter()
                .any(|words| output.contains(words));
            if item["status"] == "declined" || failed && is_sandboxed {
                transcript.refuse(text(&item["id"]));
            }
            transcript.result(output, failed);
        }
        "mcp_tool_call" if item["status"] == "failed" => {
            let why = text(&item["error"]["message"]);
            if why.contains("requires approval") {
                transcript.refuse(text(&item["id"]));
            }
            transcript.result(why, true);
        }
        "error" => transcript.note(text(&item["message"])),
        _ => {}
    }
}

/// `cargo test`, from `/bin/bash -lc 'cargo test'`.
fn without_shell(command: &str) -> &str {
    let words: Vec<&str> = command.splitn(3, ' ').collect();
    let [_, "-lc" | "-c", script] = words[..] else {
        return command;
    };
    let unquoted = |quote| script.strip_prefix(quote)?.strip_suffix(quote);
    unquoted('\'').or(unquoted('"')).unwrap_or(script)
}

/// `turn.failed` carries only text, so its kind has to be read from that.
fn failure(message: &str) -> Failure {
    let lower = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let status = ["unexpected status ", "last status: "]
        .iter()
        .find_map(|start| lower.split_once(start)?.1.get(..3)?.parse().ok());
    if names_a_usage_limit(message) || says(&["quota exceeded"]) {
        Failure::UsageLimit {
            until: reset_time(message, &ZonedDateTime::now()),
            message: message.to_owned(),
        }
    } else if status.is_some() {
        Failure::from_status(status, message)
    } else if says(&[
        "sign in again",
        "log in again",
        "missing environment variable",
    ]) {
        Failure::Login(message.to_owned())
    } else if says(&[
        "high demand",
        "at capacity",
        "stream disconnected",
        "error sending request",
        "connection failed",
    ]) {
        Failure::Overloaded(message.to_owned())
    } else {
        Failure::Other(message.to_owned())
    }
}

/// Reads "try again at Mar 17th, 2030 5:46 PM.", or "at 5:46 PM." for today, in local time.
fn reset_time(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let when = message.rsplit_once("again at ")?.1.split('.').next()?;
    let when = ["st,", "nd,", "rd,", "th,"]
        .iter()
        .fold(when.to_owned(), |when, ending| when.replace(ending, ","));
    let today = |time| now.date().to_datetime(time);
    let local = DateTime::strptime("%b %d, %Y %I:%M %p", &when)
        .or_else(|_| Time::strptime("%I:%M %p", &when).map(today));
    let minute = local
        .ok()?
        .to_zoned_datetime(now.time_zone().clone())
        .ok()?;
    // The seconds are cut off, so the limit may last until the end of that minute.
    minute.timestamp().checked_add(1.minute()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_time_is_local_and_may_lack_its_date() {
        let now: ZonedDateTime = "2030-03-01T10:00+02:00[+02:00]".parse().unwrap();
        let reset = |when| reset_time(when, &now).map(|time| time.to_string());
        let dated = reset("or try again at Mar 2nd, 2030 5:46 PM.");
        assert_eq!(dated.as_deref(), Some("2030-03-02T15:47:00Z"));
        let today = reset("Try again at 12:05 PM.");
        assert_eq!(today.as_deref(), Some("2030-03-01T10:06:00Z"));
        assert_eq!(reset("or try again later."), None);
    }
}
