//! Changing a task after it was added: its wording, its place in the queue, and its end.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::decide::Allowed;
use super::fold::Inconsistent;
use super::*;
use crate::ids::TaskId;
use crate::text::one_line;

pub const MAX_TASK_BYTES: usize = 1024 * 1024;

/// What is absent stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amendment {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub criteria: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Vec<TaskId>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
}

impl Amendment {
    /// It changes what the agents are asked for.
    pub fn rewords(&self) -> bool {
        self.text.is_some() || self.criteria.is_some()
    }

    /// Less what `was` has already.
    pub fn beyond(self, was: &Self) -> Self {
        let tidy = |text: &String| text.replace("\r\n", "\n").trim().to_owned();
        let tidied = |it: &Self| {
            let criteria = it.criteria.as_ref();
            let criteria = criteria.map(|all| Vec::from_iter(all.iter().map(tidy)));
            (it.text.as_ref().map(tidy), criteria)
        };
        let (new, old) = (tidied(&self), tidied(was));
        Self {
            text: new.0.filter(|it| Some(it) != old.0.as_ref()),
            criteria: new.1.filter(|it| Some(it) != old.1.as_ref()),
            after: self.after.filter(|it| Some(it) != was.after.as_ref()),
            priority: self.priority.filter(|it| Some(*it) != was.priority),
        }
    }
}

/// What a task was when it was discarded.
#[derive(Clone, Debug)]
pub struct Discarded {
    pub status: Status,
    pub detail: Option<String>,
    pub worktree: WorktreeState,
}

impl Task {
    /// All that an edit can change, as it is now.
    pub fn amendable(&self) -> Amendment {
        Amendment {
            text: Some(self.spec.text.clone()),
            criteria: Some(self.criteria.iter().map(|it| it.text.clone()).collect()),
            after: Some(self.spec.after.clone()),
            priority: Some(self.spec.priority),
        }
    }

    pub fn check_amendable(&self) -> Result<(), String> {
        match self.status.has_ended() || self.approval.is_some() {
            true => Err(self.refusal("it can no longer be changed")),
            false => Ok(()),
        }
    }

    /// The part of `wanted` that changes something.
    pub fn check_amendment(&self, wanted: &Amendment) -> Result<Amendment, String> {
        self.check_amendable()?;
        let change = wanted.clone().beyond(&self.amendable());
        let criteria = change.criteria.as_deref().unwrap_or_default();
        let size = change
            .text
            .iter()
            .chain(criteria)
            .map(String::len)
            .sum::<usize>();
        let waits_for_more = change
            .after
            .iter()
            .flatten()
            .any(|it| !self.spec.after.contains(it));
        Err(match change.text.as_deref() {
            Some("") => "the task is empty: say what is to be done".to_owned(),
            _ if size > MAX_TASK_BYTES => {
                "the task is longer than 1 MiB: put the material in the repository, and name it in the task".to_owned()
            }
            _ if criteria.iter().any(String::is_empty) => {
                "a criterion is empty: say what must be true, or leave it out".to_owned()
            }
            _ if waits_for_more && (self.head.is_some() || self.runner.is_some()) => {
                self.refusal("it has started, so it can no longer wait for another task")
            }
            _ => return Ok(change),
        })
    }

    /// The agents at work have the old wording, so a running task must be stopped first.
    pub fn decide_amend(&self, wanted: &Amendment) -> Allowed {
        match self.check_amendment(wanted)? {
            change if change == Amendment::default() => Ok(Vec::new()),
            change if change.rewords() => self
                .check_steerable()
                .map(|()| vec![Event::Amended(change)]),
            change => Ok(vec![Event::Amended(change)]),
        }
    }

    /// Whether a task that waits for a person goes on by itself after `change`.
    pub fn goes_on_after(&self, change: &Amendment) -> bool {
        match self.status {
            Status::Ready | Status::Attention(Reason::Plan) => change.rewords(),
            Status::Attention(Reason::Dependency) => change.after.is_some(),
            _ => false,
        }
    }

    pub(super) fn amend(&mut self, change: Amendment, at: Timestamp) {
        if self.goes_on_after(&change) {
            self.requeue(at);
        }
        if change.rewords() {
            self.standing_approval = None;
            self.outdate_reviews();
            if self.last_reviewed().is_some() {
                self.restart_trend();
            }
            if !self.steps.iter().any(|step| step.kind.makes_changes()) {
                self.plan = None;
            }
        }
        if let Some(text) = change.text {
            let first_line = |text: &str| one_line(text.lines().next().unwrap_or_default());
            let title = first_line(&text);
            if title != first_line(&self.spec.text) {
                let heading = title.trim_start_matches('#').strip_prefix(' ');
                self.spec.title = heading.unwrap_or(&title).to_owned();
            }
            self.spec.text = text;
        }
        if let Some(texts) = change.criteria {
            self.replace_criteria(texts);
        }
        self.state.ignores_dependencies &= change.after.is_none();
        self.spec.after = change.after.unwrap_or(self.spec.after.clone());
        self.spec.priority = change.priority.unwrap_or(self.spec.priority);
    }

    /// One that stays keeps its id and its dismissal. An id that anything names is never used again.
    fn replace_criteria(&mut self, texts: Vec<String>) {
        let mut old = std::mem::take(&mut self.criteria);
        if self.steps.iter().all(|it| it.agent.is_none()) && self.dismissal_notes.is_empty() {
            (old, self.criteria_made) = (Vec::new(), 0);
        }
        for text in texts {
            match old.iter().position(|it| it.text.trim() == text) {
                Some(at) => self.criteria.push(old.remove(at)),
                None => self.add_criteria(vec![text], false),
            }
        }
        for gone in old {
            self.dismissal_notes.remove(&gone.id);
            self.dismissals.criteria.remove(&gone.id);
        }
    }

    pub fn decide_commit_message(&self, text: &str) -> Allowed {
        self.check_amendable()?;
        let text = checked_text("a commit message", text)?;
        Ok(vec![Event::CommitMessageSet { text }])
    }

    /// `unmerged` names the tasks that it still waits for.
    pub fn decide_start_now(&self, unmerged: &[TaskId]) -> Allowed {
        match unmerged {
            _ if self.status != Status::Queued => Err(self.refusal("it waits for no slot")),
            [] => Ok(vec![Event::StartedNow]),
            ids => Err(format!(
                "{0} waits for {1}, not for a slot; `loopdeck edit {0} --no-after` lets it start without",
                self.id(),
                ids.join(", ")
            )),
        }
    }

    pub fn check_discarded(&self) -> Result<&Discarded, String> {
        let before = self
            .discarded
            .as_ref()
            .filter(|_| self.status == Status::Discarded);
        before.ok_or_else(|| self.refusal("only a discarded task can be restored"))
    }

    pub(super) fn undiscard(
        &mut self,
        never_commit: Vec<std::path::PathBuf>,
    ) -> Result<(), Inconsistent> {
        let before = self.discarded.take().ok_or("a restore has no discard")?;
        (self.status, self.detail) = match before.status {
            // Its approval is gone, and nothing starts unasked.
            status if status.is_killable() => (Status::Killed, None),
            status => (status, before.detail),
        };
        self.forget_workdirs_of_attempts();
        if self.head.is_some() && !self.has_open_attempts() {
            self.never_commit = never_commit;
            self.worktree = match before.worktree {
                WorktreeState::HalfDone => WorktreeState::HalfDone,
                _ => WorktreeState::Current,
            };
        }
        Ok(())
    }

    pub fn check_can_take_over(&self) -> Result<(), String> {
        self.check_amendable()?;
        if self.has_open_attempts() {
            return Err(self.refusal("no attempt is chosen yet, so it has several worktrees"));
        }
        match self.worktree {
            WorktreeState::Missing => Err(self.refusal("it has no worktree yet")),
            _ => Ok(()),
        }
    }
}
