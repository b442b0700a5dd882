//! Claude Code.

use color_eyre::eyre::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::launch::Launch;
use super::stream::{Dialect, items, number, text};
use super::transcript::{Tokens, Transcript};
use super::{Access, Call, Failure, claude_settings};
use crate::task::Tool;

/// It gets over a single refusal by itself, and left alone would go on trying for three minutes.
const MAX_REFUSED_LOGINS: u32 = 3;

pub fn prepare(call: &Call, launch: &mut Launch) -> Result<Box<dyn Dialect>> {
    launch.args(["-p", "--output-format", "stream-json", "--verbose"]);
    launch.args(["--no-session-persistence", "--strict-mcp-config"]);
    // Its memory is shared by all worktrees of a repository, and so by all roles.
    launch.env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
    // An `@path` in a task or a diff would attach that file, from anywhere.
    launch.env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
    // Otherwise it waits for a server that it left running, long after it has answered.
    launch.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
    let (spec, mut unasked) = (call.spec, Vec::new());
    let (mode, mut tools) = match call.job.access {
        Access::ReadOnly => ("dontAsk", vec!["Read", "Grep", "Glob"]),
        Access::Write => {
            unasked.push("Bash".to_owned());
            (
                "acceptEdits",
                vec!["Bash", "Read", "Edit", "Write", "Grep", "Glob"],
            )
        }
    };
    if spec.allows(Tool::Web) {
        tools.extend(["WebFetch", "WebSearch"]);
        unasked.extend(["WebFetch", "WebSearch"].map(str::to_owned));
    }
    tools.extend(spec.allows(Tool::Subagents).then_some("Agent"));
    // These files hold keys, so they stay out of the folder that the model can read.
    let private = call.scratch.parent().unwrap_or(call.scratch);
    if spec.allows(Tool::Mcp) {
        let mut servers = claude_settings::mcp_servers(spec, call.checkout);
        if let Some(checkout) = call.checkout.filter(|_| call.is_isolated()) {
            (servers.values_mut()).for_each(|server| claude_settings::anchor(server, checkout));
        }
        unasked.extend(servers.keys().map(|name| format!("mcp__{name}")));
        let config = json!({ "mcpServers": servers }).to_string();
        let path = launch.file(private, "mcp.json", &config)?;
        launch.option("--mcp-config", Some(path));
    }
    launch.args([
        "--permission-mode",
        spec.permission_mode.as_deref().unwrap_or(mode),
    ]);
    launch.option(
        "--allowedTools",
        (!unasked.is_empty()).then(|| unasked.join(",")),
    );
    launch.args(["--tools", &tools.join(",")]);
    if call.is_isolated() {
        launch.args(["--setting-sources", "user"]);
        // It turns off every MCP server too. Without it, the user's own customisations load.
        launch.args((!spec.allows(Tool::Mcp)).then_some("--safe-mode"));
        // Commit subjects may be the implementer's words.
        launch.env("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1");
    }
    if let Some(login) = call.checkout.and_then(claude_settings::login) {
        let path = launch.file(private, "login.json", &login.to_string())?;
        launch.option("--settings", Some(path));
    }
    launch.option("--add-dir", Some(call.scratch));
    launch.option("--model", call.spec.model.as_ref());
    launch.option("--effort", call.spec.effort.as_ref());
    launch.option("--json-schema", call.schema);
    let usd = call.usd_left.map(|usd| format!("{:.4}", usd.max(0.0001)));
    launch.option("--max-budget-usd", usd);
    let prompt = match call.prompt.trim_start().starts_with(['/', '!']) {
        // It would be run as a command, and no model called.
        true => format!("Your instructions:\n\n{}", call.prompt),
        false => call.prompt.to_owned(),
    };
    let mut claude = Claude::default();
    launch.job.stdin = match call.inbox {
        Some(_) => {
            launch.args(["--input-format", "stream-json", "--replay-user-messages"]);
            (launch.job.keeps_stdin, claude.unsent) = (true, Some(Vec::new()));
            user_message(&prompt)
        }
        None => prompt.into(),
    };
    Ok(Box::new(claude))
}

fn user_message(text: &str) -> Vec<u8> {
    let message = json!({"type": "user", "message": {"role": "user", "content": text}});
    format!("{message}\n").into_bytes()
}

#[derive(Default)]
struct Claude {
    /// Present if it listens while it works.
    unsent: Option<Vec<u8>>,
    /// What it has been told, and has not yet echoed as given to its model.
    unread: Vec<String>,
    /// Each block of a message repeats the message's usage.
    counted_message: String,
    last_tool_was_shell: bool,
    /// The kind of the last API error, which the `result` event does not always repeat.
    api_error: String,
    refused_logins: u32,
    is_limited: bool,
    limit_resets: Option<Timestamp>,
}

impl Dialect for Claude {
    fn event(&mut self, event: &Value, transcript: &mut Transcript) {
        match text(&event["type"]) {
            "assistant" => self.assistant(event, transcript),
            "user" if event["isReplay"] == true => {
                let echo = &event["message"]["content"];
                let parts = items(echo).iter().map(|part| text(&part["text"]));
                let echo: String = parts.chain([text(echo)]).collect();
                self.unread.retain(|words| !echo.contains(words.as_str()));
            }
            "user" => self.tool_results(event, transcript),
            "system" if event["subtype"] == "api_retry" => {
                let error = text(&event["error"]).replace('_', " ");
                self.refused_logins += u32::from(event["error_status"] == 401);
                if self.refused_logins >= MAX_REFUSED_LOGINS {
                    transcript.stop = Some(Failure::Login(error));
                } else {
                    let (attempt, most) = (&event["attempt"], &event["max_retries"]);
                    transcript.note(&format!("retry {attempt} of {most}: {error}"));
                }
            }
            "system" if event["subtype"] == "permission_denied" => {
                transcript.refuse(text(&event["tool_use_id"]))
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

    fn open_stdin(&mut self) -> Option<&mut Vec<u8>> {
        self.unsent.as_mut()
    }

    fn tell(&mut self, words: &str) -> bool {
        let Some(unsent) = &mut self.unsent else {
            return false;
        };
        unsent.extend(user_message(words));
        self.unread.push(words.to_owned());
        true
    }
}

impl Claude {
    fn assistant(&mut self, event: &Value, transcript: &mut Transcript) {
        let message = &event["message"];
        self.api_error = text(&event["error"]).to_owned();
        self.refused_logins = 0;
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
                    let name = transcript.tool_call(
                        text(&block["id"]),
                        text(&block["name"]),
                        &block["input"],
                    );
                    self.last_tool_was_shell = name == "Bash";
                    // At once, so that a review which dies before its result still leaves it.
                    if name == "StructuredOutput" {
                        transcript.show(&format!("{:#}", block["input"]));
                    } else {
                        transcript.stop_if_spent();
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
                if failed && output.contains("No such tool available") {
                    transcript.refuse(text(&block["tool_use_id"]));
                }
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
        // What came too late for this turn starts another.
        if !self.unread.is_empty() {
            return transcript.stop_if_spent();
        }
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
                "billing_error" => Failure::UsageLimit {
                    until: None,
                    message,
                },
                "authentication_failed" => Failure::Login(message),
                "server_error" | "rate_limit" | "overloaded" => Failure::Overloaded(message),
                _ => Failure::from_status(status, &message),
            }
        }
    }
}
