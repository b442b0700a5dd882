//! opencode.

use color_eyre::eyre::{Result, WrapErr};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::failure::names_a_usage_limit;
use super::launch::{Launch, set_key, settings_object, variable};
use super::stream::{Dialect, number, text};
use super::transcript::{Tokens, Transcript};
use super::{Access, Call, Failure, version};
use crate::process::Cancel;
use crate::task::Tool;
use crate::text::printable;

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const AGENT: &str = "loopdeck";

/// A provider that asks for a longer wait is at a usage limit, not just busy.
const LONGEST_BUSY_WAIT: i64 = 600;

/// How its messages say that a tool call was not allowed.
const REFUSALS: [&str; 5] = [
    "unavailable tool",
    "No tool named",
    "rejected permission",
    "prevents you from using",
    "Permission denied:",
];

pub fn prepare(call: &Call, launch: &mut Launch, cancel: &Cancel) -> Result<Box<dyn Dialect>> {
    let spec = call.spec;
    // Without a title it pays a model to write one.
    launch.args(["run", "--format", "json", "--title", "loopdeck"]);
    if version::of(spec, &call.job, cancel)?.is_some_and(|it| it.major() >= 2) {
        // Otherwise a shared service does the work, in an environment of its own.
        launch.args(["--standalone"]);
        let variant = spec
            .effort
            .as_ref()
            .map_or(String::new(), |it| format!("#{it}"));
        launch.option(
            "-m",
            spec.model.as_ref().map(|model| format!("{model}{variant}")),
        );
    } else {
        launch.option("--dir", Some(&call.job.cwd));
        launch.option("-m", spec.model.as_ref());
        launch.option("--variant", spec.effort.as_ref());
    }
    if call.is_isolated() {
        let writing = if call.job.access == Access::Write {
            "allow"
        } else {
            "deny"
        };
        restrict(call, launch, writing)?;
        launch.args(["--agent", AGENT]);
    } else {
        launch.args(["--auto"]);
        launch.option("--agent", spec.permission_mode.as_ref());
    }
    Ok(Box::new(Opencode))
}

/// Keeps it to reading, and to the user's own settings. `writing` is the rule for edits and commands.
pub fn restrict(call: &Call, launch: &mut Launch, writing: &str) -> Result<()> {
    launch.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
    // Version 1 loads a project's plugins regardless. This keeps their hooks, and logins', out.
    if call.job.cwd.join(".opencode").exists() {
        launch.env("OPENCODE_PURE", "1");
    }
    let permission = permission(call, writing);
    launch.env("OPENCODE_PERMISSION", permission.to_string());
    // The permissions of whichever agent runs come before that variable, so the agent is ours.
    let config = variable(call.spec, CONFIG).unwrap_or("{}".into());
    let mut config = settings_object(&config.to_string_lossy())
        .wrap_err_with(|| format!("{CONFIG} is not a JSON object"))?;
    let agent = json!({"mode": "primary", "permission": permission});
    set_key(&mut config, &["agent", AGENT], agent);
    config["default_agent"] = AGENT.into();
    // For sub-agents.
    config["permission"] = permission;
    launch.env(CONFIG, config.to_string());
    Ok(())
}

/// The last rule that matches wins.
fn permission(call: &Call, writing: &str) -> Value {
    let mut rules = json!({
        "*": "deny", "read": "allow", "grep": "allow", "glob": "allow",
        "edit": writing, "bash": writing,
    });
    let resolved = call.scratch.canonicalize();
    for scratch in [call.scratch, resolved.as_deref().unwrap_or(call.scratch)] {
        let pattern = scratch.join("*").display().to_string();
        rules["external_directory"][pattern] = "allow".into();
    }
    if call.spec.allows(Tool::Web) {
        (rules["webfetch"], rules["websearch"]) = ("allow".into(), "allow".into());
    }
    if call.spec.allows(Tool::Subagents) {
        // A user's own sub-agent may have permissions of its own.
        rules["task"] = json!({"*": "deny", "general": "allow", "explore": "allow"});
    }
    rules
}

struct Opencode;

impl Dialect for Opencode {
    fn event(&mut self, event: &Value, transcript: &mut Transcript) {
        let part = &event["part"];
        match text(&event["type"]) {
            "step_start" => {
                transcript.message.clear();
                transcript.end = None;
            }
            "text" => {
                transcript.show(text(&part["text"]));
                if !transcript.message.is_empty() {
                    transcript.keep("\n");
                }
                transcript.keep(text(&part["text"]));
            }
            "tool_use" => {
                // A call and its outcome come together, so it needs no id.
                let state = &part["state"];
                let name = transcript.tool_call("", text(&part["tool"]), &state["input"]);
                let error = text(&state["error"]);
                if name == "invalid" || REFUSALS.iter().any(|words| error.contains(words)) {
                    transcript.refuse("");
                }
                if state["status"] == "error" {
                    transcript.result(text(&state["error"]), true);
                } else if name == "invalid" {
                    transcript.result(text(&state["input"]["error"]), true);
                } else if name == "Bash" {
                    let about = &state["metadata"];
                    let failed = [about, &about["metadata"]]
                        .iter()
                        .any(|it| number(&it["exit"]) != 0);
                    transcript.result(text(&state["output"]), failed);
                }
            }
            "step_finish" => self.step_finish(part, transcript),
            "error" => transcript.end = Some(Err(failure(&event["error"]))),
            _ => {}
        }
    }

    fn stderr(&mut self, line: &str, transcript: &mut Transcript) -> bool {
        // Version 1 would go on with wider permissions than the user chose.
        if let Some((why, _)) = printable(line).split_once(". Falling back to default agent") {
            let why = why.trim_start_matches(['!', ' ']);
            transcript.stop = Some(Failure::Other(format!("{why}; check `permission_mode`")));
        }
        true
    }
}

impl Opencode {
    fn step_finish(&self, part: &Value, transcript: &mut Transcript) {
        let used = &part["tokens"];
        if used.is_object() {
            transcript.add_tokens(Tokens {
                input: number(&used["input"]).saturating_add(number(&used["cache"]["write"])),
                cached: number(&used["cache"]["read"]),
                output: number(&used["output"]).saturating_add(number(&used["reasoning"])),
            });
        }
        // It gives 0 for a model whose price it does not know.
        if let Some(usd) = part["cost"].as_f64().filter(|usd| *usd > 0.0) {
            *transcript.cost_usd.get_or_insert_default() += usd;
        }
        match text(&part["reason"]) {
            "stop" => _ = transcript.end.get_or_insert(Ok(())),
            "length" => transcript.end = Some(Err(Failure::Other("its answer was cut off".into()))),
            _ => transcript.stop_if_spent(),
        }
    }
}

fn failure(error: &Value) -> Failure {
    // Version 1 has the details under `data`, and version 2 has them at the top.
    let (data, kind) = (&error["data"], text(&error["type"]));
    let words = [&data["message"], &error["message"], &error["name"]];
    let message = words.into_iter().find_map(Value::as_str).unwrap_or(kind);
    let status = data["statusCode"].as_u64().or(error["status"].as_u64());
    let body = data["responseBody"]
        .as_str()
        .unwrap_or(text(&error["response"]["body"]));
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    let body = &body["error"];
    let wait = text(&data["responseHeaders"]["retry-after"]).parse().ok();
    let wait = wait.or(error["retryAfterMs"].as_i64().map(|it| it / 1000));
    let wait = wait.filter(|seconds| *seconds > LONGEST_BUSY_WAIT);
    let names_limit = [&body["type"], &body["code"]]
        .iter()
        .any(|kind| matches!(text(kind), "usage_limit_reached" | "insufficient_quota"))
        || (status != Some(429) && names_a_usage_limit(message));
    if error["name"] == "ProviderAuthError" || kind == "provider.auth" {
        Failure::Login(message.to_owned())
    } else if names_limit || kind == "provider.quota" || (status == Some(429) && wait.is_some()) {
        let stated = body["resets_at"].as_i64().map(Timestamp::from_second);
        let after = |wait| Timestamp::now().checked_add(SignedDuration::from_secs(wait));
        Failure::UsageLimit {
            until: stated.or(wait.map(after)).and_then(Result::ok),
            message: message.to_owned(),
        }
    } else if status.is_none() && (data["isRetryable"] == true || kind == "provider.transport") {
        Failure::Overloaded(message.to_owned())
    } else {
        Failure::from_status(status, message)
    }
}
