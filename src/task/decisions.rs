//! Rulings that every later reviewer and maker is given.

use serde::Serialize;

use super::decide::Allowed;
use super::*;
use crate::ids::StepId;
use crate::text::{one_line, truncate};

/// Each is kept in the journal and goes into every later prompt.
pub const MAX_DECISION_BYTES: usize = 16 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Decision {
    pub text: String,
    pub by: Decider,
    /// The first step that could be given it.
    #[serde(skip)]
    pub next_step: StepId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decider {
    User,
    Arbiter,
}

impl Decider {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Arbiter => "arbiter",
        }
    }
}

impl Task {
    pub fn check_decidable(&self) -> Result<(), String> {
        match self.status.has_ended() || self.approval.is_some() {
            true => Err(self.refusal("no agent will read a decision any more")),
            false => Ok(()),
        }
    }

    pub fn record_decision(&self, text: &str) -> Allowed {
        self.check_decidable()?;
        match text.trim().replace("\r\n", "\n") {
            text if text.is_empty() => Err("a decision needs a text: say what holds".to_owned()),
            text if text.len() > MAX_DECISION_BYTES => {
                Err("a decision goes into every prompt, so it may not pass 16 KiB".to_owned())
            }
            text => Ok(vec![Event::Decided { text }]),
        }
    }

    pub(super) fn take_decision(&mut self, text: String, by: Decider) {
        let next_step = self.next_step_id();
        self.decisions.push(Decision {
            text,
            by,
            next_step,
        });
        // A person's ruling makes an arbiter's needless, and is the way past one that fails.
        if std::mem::take(&mut self.state.awaits_arbiter)
            && let Some(arbitration) = self.remedies.last_mut()
        {
            arbitration.is_superseded = by == Decider::User;
        }
    }

    /// The reasons of the dismissals in force, and then what was decided, oldest first.
    pub fn all_decisions(&self) -> Vec<Decision> {
        let dismissals = self.dismissal_notes.iter().map(|(id, note)| {
            let found = id.parse().ok().and_then(|id| self.finding(id));
            let subject = match found.map(|it| &it.finding) {
                Some(found) => {
                    let file = found.file.as_ref().map(|file| format!(" in {file}"));
                    let title = one_line(&found.title);
                    format!("The finding \"{title}\"{}", file.unwrap_or_default())
                }
                None => format!("The criterion {id}"),
            };
            Decision {
                text: format!("{subject} is dismissed: {}", note.reason),
                by: Decider::User,
                next_step: StepId(0),
            }
        });
        dismissals.chain(self.decisions.iter().cloned()).collect()
    }

    /// Whether something was decided that the last review was not given.
    pub fn has_new_decision(&self) -> bool {
        let at_head = |round: &&Round| Some(&round.commit) == self.head.as_ref();
        let last = self.round_to_fix().filter(at_head);
        last.is_some_and(|it| it.reviewed.is_some() && it.decisions_seen < self.decisions.len())
    }

    pub(super) fn decision_cautions(&self, round: &Round) -> Vec<String> {
        let describe = |(at, decision): (usize, &Decision)| {
            let text = truncate(&one_line(&decision.text), 200);
            match (at < round.decisions_seen, decision.by) {
                (true, Decider::User) => None,
                (true, Decider::Arbiter) => Some(format!("an arbiter decided: {text}")),
                (false, _) if round.blocking_count() != Some(0) => None,
                (false, _) => Some(format!("its review was not given this decision: {text}")),
            }
        };
        let decisions = self.decisions.iter().enumerate();
        decisions.filter_map(describe).collect()
    }
}
