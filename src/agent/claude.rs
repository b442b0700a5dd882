//! Claude Code.

use color_eyre::eyre::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::launch::Launch;
use super::stream::{Dialect, items, number, text};
use super::transcript::{Tokens, Transcript};
use super::{Access, Call, Failure};

/// The API refuses a smaller task budget.
const TASK_BUDGET_FLOOR: u64 = 20_000;

pub fn prepare(call: &Call, launch: &mut Launch) -> Result<Box<dyn Dialect>> {
    launch.args(["-p", "--output-format", "stream-json", "--verbose"]);
    launch.args(["--no-session-persistence", "--strict-mcp-config"]);
    // Its memory is shared by all worktrees of a repository, and so by all roles.
    launch.env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
    // An `@path` in a task or a diff would attach that file, from anywhere.
    launch.env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
    match call.job.access {
        Access::ReadOnly => {
            launch.args(["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob"]);
        }
        Access::Write => {
            launch.args(["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]);
            launch.args(["--tools", "Bash,Read,Edit,Write,Grep,Glob"]);
        }
    }
    if call.is_isolated() {
        launch.args(["--safe-mode", "--setting-sources", "user"]);
        // Commit subjects may be the implementer's words.
        launch.env("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1");
    }
    launch.option("--add-dir", Some(call.scratch));
    launch.option("--model", call.spec.model.as_ref());
    launch.option("--effort", call.spec.effort.as_ref());
    launch.option("--json-schema", call.schema);
    let usd = call.usd_left.map(|usd| format!("{:.4}", usd.max(0.0001)));
    launch.option("--max-budget-usd", usd);
    let tokens = call.tokens_left.map(|left| left.max(TASK_BUDGET_FLOOR));
    launch.option("--task-budget", tokens.map(|tokens| tokens.to_string()));
    if call.prompt.trim_start().starts_with(['/', '!']) {
        // It would be run as a command, and no model called.
        launch.job.stdin = format!("Your instructions:\n\n{}", call.prompt).into();
    }
    Ok(Box::new(Claude::default()))
}

#[derive(Default)]
struct Claude {
    /// Each block of a message repeats the message's usage.
    counted_message: String,
    last_tool_was_shell: bool,
    /// The kind of the last API error, which the `result` event does not always repeat.
    api_error: String,
    is_limited: bool,
    limit_resets: Option<Timestamp>,
}

impl Dialect for Claude {
    fn event(&mut self, event: &Value, transcript: &mut Transcript) {
        match text(&event["type"]) {
            "assistant" => self.assistant(event, transcript),
            "user" => self.tool_results(event, transcript),
            "system" if event["subtype"] == "api_retry" => {
                let error = text(&event["error"]).replace('_', " ");
                if event["error_status"] == 401 {
                    // Left alone, it would go on trying for three minutes.
                    transcript.stop = Some(Failure::Login(error));
                } else {
                    let (attempt, most) = (&event["attempt"], &event["max_retries"]);
                    transcript.note(&format!("retry {attempt} of {most}: {error}"));
                }
            }
            "rate_limit_event" => {
                let limit = &event["rate_limit_info"];
                self.is_limited = limit["status"] == "rejected";
                let seconds = limit["resetsAt"].as_i64().filter(|_| self.is_limited);
                self.limit_resets = seconds.and_then(|at| Timestamp::from_second(at).ok());
            }
            "result" => self.result(event, transcript),
            _ => {}
        }
    }
}

impl Claude {
    fn assistant(&mut self, event: &Value, transcript: &mut Transcript) {
        let message = &event["message"];
        self.api_error = text(&event["error"]).to_owned();
        // A floor, for a call that is killed before its `result`.
        if message["id"] != self.counted_message.as_str() && message["usage"].is_object() {
            self.counted_message = text(&message["id"]).to_owned();
            let used = |key: &str| number(&message["usage"][key]);
            transcript.add_tokens(Tokens {
                input: used("input_tokens").saturating_add(used("cache_creation_input_tokens")),
                cached: used("cache_read_input_tokens"),
                output: used("output_tokens"),
            });
        }
        for block in items(&message["content"]) {
            match text(&block["type"]) {
                "text" => transcript.show(text(&block["text"])),
                "tool_use" => {
                    let name = transcript.tool_call(text(&block["name"]), &block["input"]);
                    self.last_tool_was_shell = name == "Bash";
                    // At once, so that a review which dies before its result still leaves it.
                    if name == "StructuredOutput" {
                        transcript.show(&format!("{:#}", block["input"]));
                    }
                }
                _ => {}
            }
        }
    }

    fn tool_results(&self, event: &Value, transcript: &mut Transcript) {
        for block in items(&event["message"]["content"]) {
            let failed = block["is_error"] == true;
            if block["type"] == "tool_result" && (failed || self.last_tool_was_shell) {
                let content = &block["content"];
                let output = content.as_str().unwrap_or(text(&content[0]["text"]));
                let output = output.trim_start_matches("<tool_use_error>");
                transcript.result(output.trim_end_matches("</tool_use_error>"), failed);
            }
        }
    }

    fn result(&self, event: &Value, transcript: &mut Transcript) {
        transcript.cost_usd = event["total_cost_usd"].as_f64();
        // Unlike `usage`, this includes the call that broke a budget.
        if let Some(models) = event["modelUsage"].as_object() {
            transcript.tokens = Some(Tokens::default());
            for model in models.values() {
                let used = |key: &str| number(&model[key]);
                transcript.add_tokens(Tokens {
                    input: used("inputTokens").saturating_add(used("cacheCreationInputTokens")),
                    cached: used("cacheReadInputTokens"),
                    output: used("outputTokens"),
                });
            }
        }
        // An API error is a "success" with `is_error`.
        if event["subtype"] != "success" || event["is_error"] == true {
            transcript.end = Some(Err(self.failure(event)));
            return;
        }
        transcript.message.clear();
        match &event["structured_output"] {
            Value::Null => transcript.keep(text(&event["result"])),
            structured => transcript.keep(&structured.to_string()),
        }
        transcript.end = Some(Ok(()));
    }

    fn failure(&self, event: &Value) -> Failure {
        let words = [&event["result"], &event["errors"][0], &event["subtype"]];
        let words = words.into_iter().find_map(Value::as_str);
        let message = words.unwrap_or("it gave no reason").to_owned();
        let status = event["api_error_status"].as_u64();
        let is_limited = self.is_limited && status.is_none_or(|status| status == 429);
        if event["subtype"] == "error_max_budget_usd" {
            Failure::Budget
        } else if event["subtype"] != "success" {
            Failure::Other(message)
        } else if is_limited || event["api_error"] == "usage_limit_reached" {
            let until = self.limit_resets;
            Failure::UsageLimit { until, message }
        } else {
            match self.api_error.as_str() {
                "authentication_failed" => Failure::Login(message),
                "server_error" | "rate_limit" | "overloaded" => Failure::Overloaded(message),
                _ => Failure::from_status(status, &message),
            }
        }
    }
}
