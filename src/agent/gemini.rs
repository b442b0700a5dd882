//! Gemini CLI.

use color_eyre::eyre::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::launch::Launch;
use super::stream::{Dialect, number, text};
use super::transcript::{Tokens, Transcript};
use super::{Access, Call, Failure, gemini_home};
use crate::process::Exit;
use crate::task::Tool;

/// It cuts stdin off at 8 MiB.
pub const PROMPT_LIMIT: usize = (8 << 20) - 1024;

const READ_TOOLS: [&str; 4] = ["read_file", "grep_search", "glob", "list_directory"];
const WRITE_TOOLS: [&str; 3] = ["write_file", "replace", "run_shell_command"];

pub fn prepare(call: &Call, launch: &mut Launch) -> Result<Box<dyn Dialect>> {
    let home = launch.folder(call.scratch)?.join("home");
    gemini_home::make(&home, call)?;
    launch.env("GEMINI_CLI_HOME", home);
    // With a dead login it would take the prompt for its answer to "Sign in?".
    launch.env("NO_BROWSER", "true");
    launch.args(["-o", "stream-json"]);
    if call.is_isolated() {
        // It then loads no settings, hooks or GEMINI.md from the worktree.
        launch.env("GEMINI_RESTRICTED_MODE", "true");
        let path = launch.file(call.scratch, "policy.toml", &policy(call, "deny"))?;
        launch.args(["--approval-mode", "default"]);
        launch.option("--policy", Some(path));
    } else {
        let mode = call.spec.permission_mode.as_deref().unwrap_or("yolo");
        launch.args(["--skip-trust", "--approval-mode", mode]);
    }
    launch.option("--include-directories", Some(call.scratch));
    launch.option("-m", call.spec.model.as_ref());
    // In a plain prompt it takes each `@word` for a file to attach, and respaces the text around
    // it. What follows a custom command is passed on as it is.
    let prompt = launch.prompt_within(call, PROMPT_LIMIT)?;
    launch.job.stdin = format!("/{}\n\n{prompt}", gemini_home::COMMAND).into();
    Ok(Box::new(Gemini))
}

/// Over ACP, where it gets no flags of ours: it must ask even for what the user has allowed.
pub fn restrict(call: &Call, launch: &mut Launch) -> Result<()> {
    let home = launch.folder(call.scratch)?.join("home");
    gemini_home::make(&home, call)?;
    let policies = home.join(".gemini/policies");
    std::fs::create_dir(&policies)?;
    std::fs::write(policies.join("loopdeck.toml"), policy(call, "ask_user"))?;
    launch.env("GEMINI_CLI_HOME", home);
    launch.env("GEMINI_RESTRICTED_MODE", "true");
    Ok(())
}

/// No approval mode is read-only: the model can leave plan mode by itself. So only the listed tools
/// are allowed, and `otherwise` is the decision for the rest.
fn policy(call: &Call, otherwise: &str) -> String {
    let mut tools = READ_TOOLS.to_vec();
    if call.job.access == Access::Write {
        tools.extend(WRITE_TOOLS);
    }
    if call.spec.allows(Tool::Web) {
        tools.extend(["web_fetch", "google_web_search"]);
    }
    tools.extend(call.spec.allows(Tool::Subagents).then_some("invoke_agent"));
    format!(
        "[[rule]]\ntoolName = \"*\"\ndecision = \"{otherwise}\"\npriority = 998\n\n\
         [[rule]]\ntoolName = {}\ndecision = \"allow\"\npriority = 999\nallowRedirection = true\n",
        json!(tools)
    )
}

struct Gemini;

impl Dialect for Gemini {
    fn event(&mut self, event: &Value, transcript: &mut Transcript) {
        match text(&event["type"]) {
            "message" if event["role"] == "assistant" => {
                transcript.show_part(text(&event["content"]));
                transcript.keep(text(&event["content"]));
            }
            "tool_use" => {
                transcript.tool_call(
                    text(&event["tool_id"]),
                    text(&event["tool_name"]),
                    &event["parameters"],
                );
            }
            "tool_result" => {
                let failed = event["status"] != "success";
                if matches!(
                    text(&event["error"]["type"]),
                    "tool_not_registered" | "policy_violation"
                ) {
                    transcript.refuse(text(&event["tool_id"]));
                }
                if failed || text(&event["tool_id"]).starts_with("run_shell_command") {
                    transcript.result(text(&event["output"]), failed);
                }
            }
            "error" => {
                let message = text(&event["message"]);
                transcript.note(message);
                if event["severity"] == "error" {
                    transcript.end = Some(Err(Failure::Other(message.to_owned())));
                }
            }
            "result" => result(event, transcript),
            _ => {}
        }
    }

    /// Its retries show nowhere else, and can take minutes.
    fn stderr(&mut self, line: &str, transcript: &mut Transcript) -> bool {
        if line.starts_with("Attempt ") {
            transcript.note(line);
        }
        true
    }

    /// Its exit code is the HTTP status modulo 256, which its events leave out.
    fn exited(&mut self, exit: &Exit, transcript: &mut Transcript) {
        const NO_LOGIN: i32 = 41;
        let Exit::Code(code) = *exit else { return };
        let message = match &transcript.end {
            Some(Err(Failure::Other(message))) => message.as_str(),
            None if code == NO_LOGIN => "it has no credentials",
            _ => return,
        };
        let status = [401, 408, 429, 500, 502, 503, 504, 529]
            .into_iter()
            .find(|status| status % 256 == code as u64);
        let says = |phrase| message.contains(phrase);
        transcript.end = Some(Err(if code == NO_LOGIN || says("API key not valid") {
            Failure::Login(message.to_owned())
        } else if says("exhausted your") || says("TerminalQuotaError") {
            Failure::UsageLimit {
                until: reset_time(message, Timestamp::now()),
                message: message.to_owned(),
            }
        } else if says("fetch failed") {
            Failure::Overloaded(message.to_owned())
        } else {
            Failure::from_status(status, message)
        }));
    }
}

fn result(event: &Value, transcript: &mut Transcript) {
    if event["stats"].is_object() {
        let used = |key: &str| number(&event["stats"][key]);
        // Thinking is billed as output, but counted only in the total.
        let not_input = used("total_tokens").saturating_sub(used("input_tokens"));
        transcript.add_tokens(Tokens {
            input: used("input_tokens").saturating_sub(used("cached")),
            cached: used("cached"),
            output: used("output_tokens").max(not_input),
        });
    }
    if event["status"] == "success" {
        transcript.end = Some(Ok(()));
    } else if let Some(message) = event["error"]["message"].as_str() {
        transcript.end = Some(Err(Failure::Other(message.to_owned())));
    } else if !matches!(transcript.end, Some(Err(_))) {
        transcript.end = Some(Err(Failure::Other("it gave no reason".into())));
    }
}

/// Reads "Your quota will reset after 3h2m1s.", which only some of its limits say.
fn reset_time(message: &str, now: Timestamp) -> Option<Timestamp> {
    let wait = message.split_once("reset after ")?.1;
    let wait = wait.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
    now.checked_add(wait.parse::<SignedDuration>().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_is_counted_from_now() {
        let message = "[API Error: Your quota will reset after 1h2m3s.]";
        let reset = reset_time(message, Timestamp::UNIX_EPOCH);
        assert_eq!(reset.map(Timestamp::as_second), Some(3723));
    }
}
