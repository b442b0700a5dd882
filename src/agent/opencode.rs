//! opencode.

use color_eyre::eyre::{Result, WrapErr};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::launch::{Launch, set_key, settings_object, variable};
use super::stream::{Dialect, number, text};
use super::transcript::{Tokens, Transcript};
use super::{Access, Call, Failure};
use crate::task::Price;

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const AGENT: &str = "loopdeck";

/// A provider that asks for a longer wait is at a usage limit, not just busy.
const LONGEST_BUSY_WAIT: i64 = 600;

pub fn prepare(call: &Call, launch: &mut Launch) -> Result<Box<dyn Dialect>> {
    // Without a title it pays a model to write one.
    launch.args(["run", "--format", "json", "--pure", "--title", "loopdeck"]);
    launch.option("--dir", Some(&call.job.cwd));
    if call.is_isolated() {
        launch.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
        let permission = permission(call);
        launch.env("OPENCODE_PERMISSION", permission.to_string());
        // The permissions of whichever agent runs come before that variable, so the agent is ours.
        let config = variable(call.spec, CONFIG).unwrap_or("{}".into());
        let mut config = settings_object(&config.to_string_lossy())
            .wrap_err_with(|| format!("{CONFIG} is not a JSON object"))?;
        let agent = json!({"mode": "primary", "permission": permission});
        set_key(&mut config, &["agent", AGENT], agent);
        launch.env(CONFIG, config.to_string());
        launch.args(["--agent", AGENT]);
    } else {
        launch.args(["--auto"]);
    }
    launch.option("-m", call.spec.model.as_ref());
    launch.option("--variant", call.spec.effort.as_ref());
    Ok(Box::new(Opencode {
        usd_left: call.usd_left,
        tokens_left: call.tokens_left,
        price: call.spec.price,
    }))
}

/// The last rule that matches wins.
fn permission(call: &Call) -> Value {
    let mut rules = json!({"*": "deny", "read": "allow", "grep": "allow", "glob": "allow"});
    let resolved = call.scratch.canonicalize();
    for scratch in [call.scratch, resolved.as_deref().unwrap_or(call.scratch)] {
        let pattern = scratch.join("*").display().to_string();
        rules["external_directory"][pattern] = "allow".into();
    }
    if call.job.access == Access::Write {
        rules["edit"] = "allow".into();
        rules["bash"] = "allow".into();
    }
    rules
}

/// It takes no budget, but reports each model call, so it is stopped from here.
struct Opencode {
    usd_left: Option<f64>,
    tokens_left: Option<u64>,
    price: Option<Price>,
}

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
                let state = &part["state"];
                let name = transcript.tool_call(text(&part["tool"]), &state["input"]);
                if state["status"] == "error" {
                    transcript.result(text(&state["error"]), true);
                } else if name == "invalid" {
                    transcript.result(text(&state["input"]["error"]), true);
                } else if name == "Bash" {
                    let failed = number(&state["metadata"]["exit"]) != 0;
                    transcript.result(text(&state["output"]), failed);
                }
            }
            "step_finish" => self.step_finish(part, transcript),
            "error" => transcript.end = Some(Err(failure(&event["error"]))),
            _ => {}
        }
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
        let spent = transcript.usage(self.price);
        let is_spent = (self.usd_left.is_some() && spent.cost_usd >= self.usd_left)
            || (self.tokens_left.is_some() && spent.tokens >= self.tokens_left);
        match text(&part["reason"]) {
            "stop" => _ = transcript.end.get_or_insert(Ok(())),
            "length" => transcript.end = Some(Err(Failure::Other("its answer was cut off".into()))),
            _ if is_spent => transcript.stop = Some(Failure::Budget),
            _ => {}
        }
    }
}

fn failure(error: &Value) -> Failure {
    let data = &error["data"];
    let message = data["message"].as_str().unwrap_or(text(&error["name"]));
    let status = data["statusCode"].as_u64();
    let body: Value = serde_json::from_str(text(&data["responseBody"])).unwrap_or_default();
    let body = &body["error"];
    let wait = text(&data["responseHeaders"]["retry-after"]).parse().ok();
    let wait = wait.filter(|seconds| *seconds > LONGEST_BUSY_WAIT);
    let names_limit = [&body["type"], &body["code"]]
        .iter()
        .any(|kind| matches!(text(kind), "usage_limit_reached" | "insufficient_quota"));
    if error["name"] == "ProviderAuthError" {
        Failure::Login(message.to_owned())
    } else if names_limit || (status == Some(429) && wait.is_some()) {
        let stated = body["resets_at"].as_i64().map(Timestamp::from_second);
        let after = |wait| Timestamp::now().checked_add(SignedDuration::from_secs(wait));
        Failure::UsageLimit {
            until: stated.or(wait.map(after)).and_then(Result::ok),
            message: message.to_owned(),
        }
    } else if status.is_none() && data["isRetryable"] == true {
        Failure::Overloaded(message.to_owned())
    } else {
        Failure::from_status(status, message)
    }
}
