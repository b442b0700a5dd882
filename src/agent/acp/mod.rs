//! Any agent that speaks the Agent Client Protocol: JSON-RPC, a message to a line.
//!
//! One call is one session: `initialize`, `session/new`, its settings, and a prompt.

mod updates;

use std::collections::VecDeque;
use std::time::Duration;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1 as acp;
use color_eyre::eyre::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::failure::names_a_usage_limit;
use super::launch::Launch;
use super::stream::{Conversation, Dialect, items, text};
use super::transcript::{Tokens, Transcript};
use super::{Access, Call, Failure, gemini, opencode};
use crate::process::Exit;
use crate::task::AgentSpec;
use crate::text::{one_line, truncate};
use updates::Tools;

const VERSION: ProtocolVersion = ProtocolVersion::V1;
/// For all that comes before the prompt. A launcher such as npx may have to download the agent.
const HANDSHAKE: Duration = Duration::from_secs(120);
/// Some agents end their turn at a refusal, and wait to be told what to do.
const MAX_REMINDERS: u32 = 5;
const BUSY: [&str; 3] = ["overloaded", "rate limit", "too many requests"];
const REMINDER: &str =
    "That tool call is not allowed in your role. Go on without it, and give your answer.";

pub fn prepare(call: &Call, launch: &mut Launch) -> Result<Box<dyn Dialect>> {
    // The protocol cannot make an agent ask first, or ignore a project's files. These two need it.
    if call.is_isolated() {
        gemini::restrict(call, launch)?;
        opencode::restrict(call, launch, "ask")?;
    }
    let mut session = Session {
        spec: call.spec.clone(),
        new: Some(acp::NewSessionRequest::new(&call.job.cwd)),
        prompt: call.prompt.to_owned(),
        tools: Tools::new(call.job.access == Access::Write, call.spec),
        id: None,
        requests: 0,
        awaited: "",
        settings: VecDeque::new(),
        reminders: 0,
        told: None,
        reported: Tokens::default(),
        talk: Conversation {
            patience: Some(HANDSHAKE),
            ..Conversation::default()
        },
    };
    let client = acp::Implementation::new("loopdeck", env!("CARGO_PKG_VERSION"));
    session.request(
        "initialize",
        acp::InitializeRequest::new(VERSION).client_info(client),
    );
    (launch.job.stdin, launch.job.keeps_stdin) = (Vec::new(), true);
    Ok(Box::new(session))
}

struct Session {
    spec: AgentSpec,
    new: Option<acp::NewSessionRequest>,
    prompt: String,
    tools: Tools,
    id: Option<acp::SessionId>,
    /// How many we have sent. Only the last is unanswered, and `awaited` is its method.
    requests: u64,
    awaited: &'static str,
    /// The requests that must succeed before the prompt.
    settings: VecDeque<(&'static str, Value)>,
    reminders: u32,
    /// A person's words, for the turn after the one that is being cancelled for them.
    told: Option<String>,
    /// By the turns that have ended.
    reported: Tokens,
    talk: Conversation,
}

fn line(mut message: Value) -> Vec<u8> {
    message["jsonrpc"] = "2.0".into();
    format!("{message}\n").into_bytes()
}

fn parse<T: DeserializeOwned>(what: &str, value: &Value) -> Result<T, Failure> {
    T::deserialize(value)
        .map_err(|error| Failure::Other(format!("its {what} cannot be read: {error}")))
}

fn not_acp(said: &str) -> Failure {
    let said = truncate(&one_line(said), 120);
    Failure::Other(format!(
        "it printed what is not ACP, so check its `command`: {said}"
    ))
}

impl Dialect for Session {
    fn event(&mut self, message: &Value, transcript: &mut Transcript) {
        // Its bill may follow its answer.
        let is_usage = message["params"]["update"]["sessionUpdate"] == "usage_update";
        if transcript.end.is_some() && !is_usage {
            return;
        }
        let taken = match (message["method"].as_str(), message.get("id")) {
            _ if message["jsonrpc"] != "2.0" => Err(not_acp(&message.to_string())),
            (Some(method), Some(id)) => self.answer(method, id, &message["params"], transcript),
            (Some("session/update"), None) => self.take_update(&message["params"], transcript),
            (Some(_), None) => Ok(()),
            (None, id) if id.is_some_and(|id| *id == self.requests) => {
                self.take_answer(message, transcript)
            }
            (None, _) => Err(Failure::Other(format!(
                "it answered a request that nobody made: {message}"
            ))),
        };
        if let Err(failure) = taken {
            transcript.stop.get_or_insert(failure);
        }
    }

    fn noise(&mut self, what: &str, transcript: &mut Transcript) {
        if transcript.end.is_none() {
            transcript.stop.get_or_insert(not_acp(what));
        }
    }

    fn exited(&mut self, exit: &Exit, transcript: &mut Transcript) {
        if *exit == Exit::TimedOut && self.talk.patience.is_some() {
            let why = format!(
                "it did not answer `{}` in time; does its `command` start ACP?",
                self.awaited
            );
            transcript.stop = Some(Failure::Other(why));
        }
    }

    fn conversation(&mut self) -> Option<&mut Conversation> {
        Some(&mut self.talk)
    }

    /// The protocol has no way into a turn, but the session remembers one that was cancelled.
    fn tell(&mut self, words: &str) -> bool {
        let next = match self.talk.patience {
            Some(_) => &mut self.prompt,
            None => self.told.get_or_insert_default(),
        };
        *next += &format!("\n{words}");
        let cancel = self.talk.cancel.take();
        self.talk.unsent.extend(cancel.into_iter().flatten());
        true
    }
}

impl Session {
    fn request(&mut self, method: &'static str, params: impl Serialize) {
        (self.requests, self.awaited) = (self.requests + 1, method);
        let request = json!({"id": self.requests, "method": method, "params": params});
        self.talk.unsent.extend(line(request));
    }

    /// The agent's request to us.
    fn answer(
        &mut self,
        method: &str,
        id: &Value,
        params: &Value,
        transcript: &mut Transcript,
    ) -> Result<(), Failure> {
        let result = match method {
            "session/request_permission" => {
                let request = parse("request for permission", params)?;
                json!(self.tools.decide(request, self.is_stopping(), transcript))
            }
            "elicitation/create" => {
                transcript.note(&format!(
                    "nobody is there to answer: {}",
                    text(&params["message"])
                ));
                json!({"action": "decline"})
            }
            _ => {
                let error = acp::Error::method_not_found();
                self.talk
                    .unsent
                    .extend(line(json!({"id": id, "error": error})));
                // opencode 1 sends a copy of each edit that it makes, though we ask for none.
                if method == "fs/write_text_file" && self.tools.has_allowed_an_edit {
                    return Ok(());
                }
                return Err(Failure::Other(format!(
                    "it asked for `{method}`, which loopdeck does not offer"
                )));
            }
        };
        self.talk
            .unsent
            .extend(line(json!({"id": id, "result": result})));
        Ok(())
    }

    /// It has been asked to cancel its turn.
    fn is_stopping(&self) -> bool {
        self.talk.patience.is_none() && self.talk.cancel.is_none()
    }

    fn take_update(&mut self, params: &Value, transcript: &mut Transcript) -> Result<(), Failure> {
        let is_message = params["update"]["sessionUpdate"] == "agent_message_chunk";
        match parse::<acp::SessionNotification>("message", params) {
            // Before the prompt it may greet, and another session is a sub-agent's.
            Ok(it) if Some(&it.session_id) != self.id.as_ref() || self.talk.patience.is_some() => {}
            Ok(it) => self.tools.take(it.update, transcript),
            // An answer with a piece missing could read as another.
            Err(failure) if is_message => return Err(failure),
            Err(_) => {}
        }
        Ok(())
    }

    fn take_answer(&mut self, message: &Value, transcript: &mut Transcript) -> Result<(), Failure> {
        if let Some(error) = message.get("error") {
            // Some answer a cancelled turn so. If the fault is another, the next turn meets it too.
            if self.pass_on_words(transcript) {
                return Ok(());
            }
            self.talk.cancel = None;
            return Err(self.failure(parse("error", error)?));
        }
        let result = &message["result"];
        match self.awaited {
            "initialize" => {
                let theirs = &result["protocolVersion"];
                if *theirs != VERSION.as_u16() {
                    let ours = VERSION.as_u16();
                    return Err(Failure::Other(format!(
                        "it speaks version {theirs} of ACP, and loopdeck speaks {ours}"
                    )));
                }
                let new = self.new.take();
                self.request("session/new", new);
                return Ok(());
            }
            "session/new" => {
                let session: acp::NewSessionResponse = parse("new session", result)?;
                self.plan_settings(
                    &session.session_id,
                    items(&result["configOptions"]),
                    transcript,
                );
                self.id = Some(session.session_id);
            }
            "session/prompt" => return self.end_turn(parse("answer", result)?, transcript),
            _ => {}
        }
        match self.settings.pop_front() {
            Some((method, params)) => self.request(method, params),
            None => self.start_turn(self.prompt.clone()),
        }
        Ok(())
    }

    /// Each is set as one of the session's `options` or, by an older agent, with a method of its own.
    fn plan_settings(
        &mut self,
        session: &acp::SessionId,
        options: &[Value],
        transcript: &mut Transcript,
    ) {
        let spec = &self.spec;
        for (category, value, older) in [
            ("model", &spec.model, Some(("session/set_model", "modelId"))),
            ("thought_level", &spec.effort, None),
            (
                "mode",
                &spec.permission_mode,
                Some(("session/set_mode", "modeId")),
            ),
        ] {
            let Some(value) = value else { continue };
            match (options.iter().find(|it| it["category"] == category), older) {
                (Some(option), _) => self.settings.push_back((
                    "session/set_config_option",
                    json!({"sessionId": session, "configId": option["id"], "value": value}),
                )),
                (None, Some((method, key))) => {
                    (self.settings).push_back((method, json!({"sessionId": session, key: value})));
                }
                (None, None) => transcript.note("it has no setting for the effort"),
            }
        }
    }

    fn start_turn(&mut self, prompt: String) {
        let Some(id) = self.id.clone() else { return };
        let cancel = acp::CancelNotification::new(id.clone());
        self.talk.cancel = Some(line(json!({"method": "session/cancel", "params": cancel})));
        self.talk.patience = None;
        self.request(
            "session/prompt",
            acp::PromptRequest::new(id, vec![prompt.into()]),
        );
    }

    /// True if the turn that has just ended was cancelled for a person's words.
    fn pass_on_words(&mut self, transcript: &mut Transcript) -> bool {
        let Some(words) = self.told.take() else {
            return false;
        };
        transcript.message.clear();
        transcript.stop_if_spent();
        if transcript.stop.is_none() {
            self.start_turn(words);
        }
        true
    }

    fn end_turn(
        &mut self,
        ended: acp::PromptResponse,
        transcript: &mut Transcript,
    ) -> Result<(), Failure> {
        if let Some(used) = ended.usage {
            let cached = used.cached_read_tokens.unwrap_or(0);
            let output = used
                .output_tokens
                .saturating_add(used.thought_tokens.unwrap_or(0));
            // Agents differ on whether the input includes the cache, but not on the total.
            let input = used
                .total_tokens
                .saturating_sub(output.saturating_add(cached));
            // The protocol means the session's totals, but the real agents give the turn's.
            self.reported.add(Tokens {
                input,
                cached,
                output,
            });
            let known = [transcript.tokens.unwrap_or_default(), self.reported];
            transcript.tokens = known.into_iter().max_by_key(|it| it.total());
        }
        let (is_stopping, was_refused) = (self.is_stopping(), self.tools.take_refusal());
        self.talk.cancel = None;
        if self.pass_on_words(transcript) {
            return Ok(());
        }
        let is_silent = transcript.message.trim_ascii().is_empty();
        let why = match ended.stop_reason {
            acp::StopReason::EndTurn | acp::StopReason::Cancelled
                if was_refused && is_silent && !is_stopping && self.reminders < MAX_REMINDERS =>
            {
                self.reminders += 1;
                transcript.stop_if_spent();
                if transcript.stop.is_none() {
                    self.start_turn(REMINDER.to_owned());
                }
                return Ok(());
            }
            acp::StopReason::EndTurn => {
                transcript.end = Some(Ok(()));
                return Ok(());
            }
            acp::StopReason::MaxTokens => "its answer was cut off",
            acp::StopReason::MaxTurnRequests => "it reached its limit of model calls",
            acp::StopReason::Refusal => "its model refused the task",
            _ => "it cancelled its turn",
        };
        Err(Failure::Other(why.to_owned()))
    }

    fn failure(&self, error: acp::Error) -> Failure {
        let data = error.data.filter(|it| *it != json!({}));
        let message = data.map_or(error.message.clone(), |data| {
            format!("{} {data}", error.message)
        });
        match error.code {
            acp::ErrorCode::AuthRequired => Failure::Login(message),
            _ if names_a_usage_limit(&message) => Failure::UsageLimit {
                until: None,
                message,
            },
            // Some pass on their provider's HTTP status.
            acp::ErrorCode::Other(status @ 400..600) => {
                Failure::from_status(Some(status as u64), &message)
            }
            _ if (BUSY.iter()).any(|words| message.to_lowercase().contains(words)) => {
                Failure::Overloaded(message)
            }
            _ => Failure::Other(format!("`{}` failed: {message}", self.awaited)),
        }
    }
}
