//! What an ACP agent reports while it works, and which of its tool calls it may make.

use std::collections::HashMap;

use agent_client_protocol_schema::v1::{
    self as acp, ContentBlock, PermissionOptionKind, RequestPermissionOutcome, SessionUpdate,
    ToolCallContent, ToolCallStatus, ToolKind,
};

use crate::agent::transcript::{Tokens, Transcript};
use crate::task::{AgentSpec, Tool};

pub struct Tools {
    may_write: bool,
    allowed: Vec<Tool>,
    /// Those that have ended too, since an update may come late.
    calls: HashMap<acp::ToolCallId, ToolCall>,
    /// In this turn.
    was_refused: bool,
    pub has_allowed_an_edit: bool,
    message: Option<acp::MessageId>,
}

#[derive(Default)]
struct ToolCall {
    kind: Option<ToolKind>,
    title: String,
    is_logged: bool,
    has_ended: bool,
}

impl ToolCall {
    /// Once, and no sooner than it says what it is about.
    fn log(&mut self, id: &acp::ToolCallId, transcript: &mut Transcript) {
        let name = match self.kind {
            Some(ToolKind::Execute) => "Bash".to_owned(),
            None | Some(ToolKind::Other) => "Tool".to_owned(),
            Some(kind) => format!("{kind:?}"),
        };
        if !std::mem::replace(&mut self.is_logged, true) {
            transcript.log_tool(&id.0, &name, &std::mem::take(&mut self.title));
        }
    }
}

impl Tools {
    pub fn new(may_write: bool, spec: &AgentSpec) -> Self {
        Self {
            may_write,
            allowed: spec.allow.clone(),
            calls: HashMap::new(),
            was_refused: false,
            has_allowed_an_edit: false,
            message: None,
        }
    }

    pub fn take_refusal(&mut self) -> bool {
        std::mem::take(&mut self.was_refused)
    }

    pub fn take(&mut self, update: SessionUpdate, transcript: &mut Transcript) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                if let ContentBlock::Text(said) = chunk.content {
                    // Several messages with no tool call between them are one answer.
                    let is_next =
                        std::mem::replace(&mut self.message, chunk.message_id) != self.message;
                    let gap = if is_next && !transcript.message.is_empty() {
                        "\n"
                    } else {
                        ""
                    };
                    transcript.show_part(&format!("{gap}{}", said.text));
                    transcript.keep(&format!("{gap}{}", said.text));
                }
            }
            SessionUpdate::ToolCall(call) => {
                self.announce(&call.tool_call_id, transcript);
                self.follow(call.into(), transcript);
            }
            SessionUpdate::ToolCallUpdate(update) => self.follow(update, transcript),
            SessionUpdate::UsageUpdate(usage) => {
                let dollars = usage
                    .cost
                    .filter(|it| it.currency == "USD" && it.amount > 0.0);
                let dollars = dollars.map(|it| it.amount);
                // It was told of no limit, and has gone on spending since it passed ours.
                if dollars > transcript.cost_usd && transcript.end.is_none() {
                    transcript.stop_if_spent();
                }
                transcript.cost_usd = dollars.or(transcript.cost_usd);
                // What its context holds was paid for at least once.
                let input = usage
                    .used
                    .saturating_sub(transcript.tokens.map_or(0, Tokens::total));
                transcript.add_tokens(Tokens {
                    input,
                    ..Tokens::default()
                });
            }
            _ => {}
        }
    }

    /// Only a new call ends a message: news of an old one may come in the middle of the answer.
    fn announce(&mut self, id: &acp::ToolCallId, transcript: &mut Transcript) {
        if self.calls.get(id).is_none_or(|it| it.has_ended) {
            self.calls.insert(id.clone(), ToolCall::default());
            transcript.begin_tool();
        }
        transcript.stop_if_spent();
    }

    fn merge(&mut self, update: &acp::ToolCallUpdate) -> &mut ToolCall {
        let entry = self.calls.entry(update.tool_call_id.clone());
        let (call, fields) = (entry.or_default(), &update.fields);
        call.kind = fields.kind.or(call.kind);
        let place = fields
            .locations
            .iter()
            .flatten()
            .next()
            .filter(|_| call.kind != Some(ToolKind::Execute));
        let title = place
            .map(|it| it.path.display().to_string())
            .or(fields.title.clone());
        call.title = title.unwrap_or(std::mem::take(&mut call.title));
        call
    }

    fn follow(&mut self, update: acp::ToolCallUpdate, transcript: &mut Transcript) {
        let (call, status) = (
            self.merge(&update),
            update.fields.status.unwrap_or_default(),
        );
        if status != ToolCallStatus::Pending {
            call.log(&update.tool_call_id, transcript);
        }
        let failed = status == ToolCallStatus::Failed;
        if failed || status == ToolCallStatus::Completed {
            call.has_ended = true;
            let texts = update
                .fields
                .content
                .iter()
                .flatten()
                .filter_map(|it| match it {
                    ToolCallContent::Content(acp::Content {
                        content: ContentBlock::Text(said),
                        ..
                    }) => Some(said.text.as_str()),
                    _ => None,
                });
            if failed || call.kind == Some(ToolKind::Execute) {
                transcript.result(&Vec::from_iter(texts).join("\n"), failed);
            }
        }
    }

    /// Never "always", which the agent would write into the user's settings.
    pub fn decide(
        &mut self,
        request: acp::RequestPermissionRequest,
        is_stopping: bool,
        transcript: &mut Transcript,
    ) -> acp::RequestPermissionResponse {
        let id = &request.tool_call.tool_call_id;
        self.announce(id, transcript);
        let call = self.merge(&request.tool_call);
        call.log(id, transcript);
        let kind = call.kind;
        let is_stopping = is_stopping || transcript.stop.is_some();
        let is_allowed = match kind {
            Some(ToolKind::Read | ToolKind::Search | ToolKind::Think) => true,
            Some(ToolKind::Fetch) => self.allowed.contains(&Tool::Web),
            Some(ToolKind::Other) => self.may_write || self.allowed.contains(&Tool::Mcp),
            _ => self.may_write,
        };
        let offered = |kind| request.options.iter().find(|it| it.kind == kind);
        let yes = offered(PermissionOptionKind::AllowOnce).filter(|_| is_allowed);
        self.has_allowed_an_edit |= yes.is_some() && kind == Some(ToolKind::Edit);
        if yes.is_none() && !is_stopping {
            self.was_refused = true;
            transcript.refuse(&id.0);
        }
        let chosen = yes
            .or(offered(PermissionOptionKind::RejectOnce))
            .filter(|_| !is_stopping);
        acp::RequestPermissionResponse::new(chosen.map_or(
            RequestPermissionOutcome::Cancelled,
            |it| {
                RequestPermissionOutcome::Selected(acp::SelectedPermissionOutcome::new(
                    it.option_id.clone(),
                ))
            },
        ))
    }
}
