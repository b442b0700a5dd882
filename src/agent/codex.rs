//! Codex.

use color_eyre::eyre::Result;
use jiff::civil::{DateTime, Time};
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use serde_json::Value;

use super::launch::Launch;
use super::stream::{Dialect, items, number, text};
use super::transcript::{Tokens, Transcript};
use super::{Access, Call, Failure};

/// It refuses a prompt of more characters than this.
pub const PROMPT_LIMIT: usize = 1 << 20;

pub fn prepare(call: &Call, launch: &mut Launch) -> Result<Box<dyn Dialect>> {
    let sandbox = match call.job.access {
        Access::ReadOnly => "read-only",
        Access::Write => "workspace-write",
    };
    launch.args(["exec", "--json", "--ephemeral", "-s", sandbox]);
    launch.args(["-c", "approval_policy=never", "--disable", "memories"]);
    launch.args(["--disable", "unbounded_connection_retries"]);
    if call.is_isolated() {
        // A rule that allows a command also lets it out of the sandbox.
        launch.args(["-c", "project_doc_max_bytes=0", "--ignore-rules"]);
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

#[derive(Default)]
struct Codex {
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
                    // Its input count includes cached tokens, and its output count reasoning.
                    let used = |key: &str| number(&event["usage"][key]);
                    transcript.add_tokens(Tokens {
                        input: used("input_tokens").saturating_sub(used("cached_input_tokens")),
                        cached: used("cached_input_tokens"),
                        output: used("output_tokens"),
                    });
                }
                transcript.end = Some(Ok(()));
            }
            "turn.failed" => transcript.end = Some(Err(failure(text(&event["error"]["message"])))),
            _ => {}
        }
    }
}

fn log_call(item: &Value, transcript: &mut Transcript) {
    match text(&item["type"]) {
        "command_execution" => transcript.tool("Bash", without_shell(text(&item["command"]))),
        "file_change" => {
            for change in items(&item["changes"]) {
                let verb = match text(&change["kind"]) {
                    "add" => "Write",
                    "delete" => "Delete",
                    _ => "Edit",
                };
                transcript.tool(verb, text(&change["path"]));
            }
        }
        "mcp_tool_call" => transcript.tool(text(&item["server"]), text(&item["tool"])),
        "web_search" => transcript.tool("Search", text(&item["query"])),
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
            transcript.result(text(&item["aggregated_output"]), failed);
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
    if says(&["hit your usage limit", "quota exceeded"]) {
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
