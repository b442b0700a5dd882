//! What comes back from a pull request: failed checks, review comments and conflicts.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fold::Inconsistent;
use super::*;
use crate::review::{FindingId, FixOutcome};
use crate::text::{one_line, truncate};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Checks {
    /// None has been reported, which is not green: they may not have started.
    None,
    Pending,
    Passed,
    Failed,
}

impl Checks {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::None => "no checks yet",
            Self::Pending => "checks are running",
            Self::Passed => "checks passed",
            Self::Failed => "checks failed",
        }
    }
}

/// One failed check or comment that has been taken in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feedback {
    /// The forge's id for it.
    pub id: String,
    /// Where its answer goes. A check gets none.
    pub answer_to: Option<AnswerTo>,
    pub finding: FindingId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AnswerTo {
    Thread(String),
    Conversation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SentBack {
    /// The pull request's head, with whatever others have pushed.
    pub head: Commit,
    /// Absent for a conflict with the base, which comes before anything else.
    pub reviewed: Option<Reviewed>,
    pub feedback: Vec<Feedback>,
}

impl Task {
    /// The forge is asked about it in the background.
    pub fn is_followed(&self) -> bool {
        self.status == Status::PrOpen && self.policy.merge.follow
    }

    /// The forge ended it, not the user.
    pub fn was_closed(&self) -> bool {
        self.check_discarded()
            .is_ok_and(|it| it.status == Status::PrOpen)
    }

    pub fn has_taken_in(&self, id: &str) -> bool {
        self.feedback.iter().any(|it| it.id == id)
    }

    pub(super) fn send_back(&mut self, back: SentBack, at: Timestamp) -> Result<(), Inconsistent> {
        self.requeue(at);
        (self.landing, self.checks, self.commit_message) = (None, None, None);
        self.feedback.extend(back.feedback);
        self.set_worktree_state(WorktreeState::Stale);
        let Some(reviewed) = back.reviewed else {
            self.head = Some(back.head);
            self.state.pending_work = Some(Work::Resolve);
            return Ok(());
        };
        let is_known = |id: FindingId| self.finding(id).is_some();
        let has_returned = reviewed.review.findings.iter().any(|it| is_known(it.id));
        let decisions = self.decisions.len();
        self.open_round(Work::Feedback, back.head)?.decisions_seen = decisions;
        self.take_merged(reviewed)?;
        self.last_round_mut()?.confirm = 0;
        // A clean round is a low that nothing beats, so only what comes back counts against patience.
        if !has_returned {
            self.state.stop_acknowledged_round = self.last_round_number();
        }
        Ok(())
    }

    /// What to tell a reviewer, once the commit `pushed` is in the pull request.
    pub fn answer_for(&self, finding: FindingId, pushed: &str) -> String {
        let id = finding.to_string();
        let mut fixes = self.rounds.iter().flat_map(|round| &round.fixes);
        let fix = fixes.rfind(|fix| fix.id == id);
        let (outcome, reason) = match (self.dismissal_notes.get(&id), fix) {
            (Some(note), _) => ("Not changed".to_owned(), Some(&note.reason)),
            (_, Some(fix)) if fix.outcome == FixOutcome::Fixed => (
                format!("Addressed in {}", short(pushed)),
                fix.reason.as_ref(),
            ),
            (_, Some(fix)) => ("Not changed".to_owned(), fix.reason.as_ref()),
            (None, None) => (format!("The latest change is {}", short(pushed)), None),
        };
        // An agent's words must not summon anyone, or pass for one of our marks.
        let harmless = |text: &String| {
            one_line(text)
                .replace('@', "@\u{200b}")
                .replace("<!--", "&lt;!--")
        };
        match reason.map(harmless) {
            Some(reason) => format!("{outcome}: {}", truncate(&reason, 1000)),
            None => format!("{outcome}."),
        }
    }
}
