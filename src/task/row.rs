//! As much of a task as a table or the scheduler needs. It is derived, so it can be cached.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::*;
use crate::ids::TaskId;
use crate::review::{Trend, TrendKind};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub id: TaskId,
    pub title: String,
    pub base: String,
    /// The one that it was added with by name.
    pub preset: Option<String>,
    pub status: Status,
    pub step: Option<StepKind>,
    /// See [`Task::whereabouts`].
    #[serde(default)]
    pub whereabouts: Option<String>,
    /// None of its steps has a host yet.
    #[serde(default)]
    pub waits_for_worker: bool,
    pub summary: String,
    pub round: u32,
    pub round_limit: u32,
    /// Each round's blocking count when it was reviewed, but the last one's today; `None` until then.
    pub counts: Vec<Option<usize>>,
    /// The remedy that is having its rounds.
    #[serde(default)]
    pub remedy: Option<RemedyKind>,
    /// Those of `max_parallel` that it needs beyond one.
    #[serde(default)]
    pub extra_slots: usize,
    pub trend: Trend,
    pub gate: Option<GateResult>,
    pub cautions: usize,
    pub first_caution: Option<String>,
    /// Why its last approval did not land, while it is still ready.
    pub refusal: Option<String>,
    pub size: Option<Size>,
    pub usage: Usage,
    pub head: Option<Commit>,
    /// The file stem of the step under way, or else of the last.
    pub log: Option<String>,
    pub added_at: Timestamp,
    pub updated_at: Timestamp,
    pub queued_at: Timestamp,
    pub wake_at: Option<Timestamp>,
    pub runner: Option<RunnerId>,
    /// The tasks that must merge before this one starts.
    pub waits_for: Vec<TaskId>,
    /// The task that it is stacked on.
    #[serde(default)]
    pub on: Option<TaskId>,
    #[serde(default)]
    pub is_pushed: bool,
    /// It works from its base's upstream.
    #[serde(default)]
    pub fetches: bool,
    /// The forge is asked about its pull request in the background.
    #[serde(default)]
    pub is_followed: bool,
    /// Its pull request was closed, and is asked about in case it is reopened.
    #[serde(default)]
    pub may_reopen: bool,
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub starts_now: bool,
    /// See [`Task::has_hand_edits`].
    #[serde(skip)]
    pub has_hand_edits: bool,
    pub max_parallel: usize,
    /// An undo has begun and not been recorded as done.
    #[serde(default)]
    pub undoing: bool,
}

impl Row {
    /// Stands in for a task whose journal cannot be read.
    pub fn damaged(id: &TaskId, problem: String, at: Timestamp) -> Self {
        Self {
            id: id.to_owned(),
            title: id.to_string(),
            base: String::new(),
            preset: None,
            status: Status::Attention(Reason::Damaged),
            step: None,
            whereabouts: None,
            waits_for_worker: false,
            summary: problem,
            round: 0,
            round_limit: 0,
            counts: Vec::new(),
            remedy: None,
            extra_slots: 0,
            trend: Trend {
                kind: TrendKind::Early,
                reason: "Nothing is known".to_owned(),
            },
            gate: None,
            cautions: 0,
            first_caution: None,
            refusal: None,
            size: None,
            usage: Usage::default(),
            head: None,
            log: None,
            added_at: at,
            updated_at: at,
            queued_at: at,
            wake_at: None,
            runner: None,
            waits_for: Vec::new(),
            on: None,
            is_pushed: false,
            fetches: false,
            is_followed: false,
            may_reopen: false,
            priority: 0,
            starts_now: false,
            has_hand_edits: false,
            max_parallel: 0,
            undoing: false,
        }
    }

    /// Stands in for a repository that cannot be opened.
    pub fn missing(name: &str, path: &str, problem: &str, at: Timestamp) -> Self {
        Self {
            title: path.to_owned(),
            status: Status::Attention(Reason::Missing),
            ..Self::damaged(&name.into(), problem.to_owned(), at)
        }
    }

    /// Makes a ready task's row what [`Task::row`] gives once its edits are known.
    pub fn mark_edited(&mut self) {
        if self.status == Status::Ready && !std::mem::replace(&mut self.has_hand_edits, true) {
            self.trend = super::assess::edited_trend();
            self.summary.clone_from(&self.trend.reason);
            self.cautions += 1;
            self.first_caution = Some(super::assess::HAND_EDITS.to_owned());
        }
    }

    pub fn is_damaged(&self) -> bool {
        self.status == Status::Attention(Reason::Damaged)
    }

    /// It may land with no question of its own.
    pub fn is_plainly_ready(&self) -> bool {
        self.status == Status::Ready && self.cautions == 0
    }

    /// The scheduler has to look at it.
    pub fn is_scheduled(&self) -> bool {
        self.is_active() || self.is_followed || self.on.is_some() && self.status == Status::Ready
    }

    /// It is under way, or will start without a person.
    pub fn is_active(&self) -> bool {
        self.runner.is_some()
            || self.status.is_busy()
            || self.status == Status::Parked(Pause::Budget)
    }
}

impl Task {
    pub fn row(&self) -> Row {
        let waits = self.head.is_none() && !self.state.ignores_dependencies;
        let count = |round: &Round| match round.number == self.last_round_number() {
            true => round.blocking_count(),
            false => round.blocking_at_review(),
        };
        let cautions = self.cautions();
        Row {
            id: self.spec.id.clone(),
            title: self.spec.title.clone(),
            base: self.spec.base.clone(),
            preset: self.spec.preset.clone(),
            status: self.status,
            step: self.current_step(),
            whereabouts: self.whereabouts(),
            waits_for_worker: self.waits_for_worker(),
            summary: self.summary(),
            round: self.current_round(),
            round_limit: self.round_limit().max(self.current_round()),
            counts: self.rounds.iter().map(count).collect(),
            remedy: self.remedy_at_work(),
            extra_slots: self.slots().saturating_sub(1),
            trend: self.trend(),
            gate: self.rounds.last().and_then(Round::gate_result),
            cautions: cautions.len(),
            first_caution: cautions.into_iter().next(),
            refusal: self.detail.clone().filter(|_| self.status == Status::Ready),
            size: self
                .last_reviewed()
                .and_then(|round| Some(round.reviewed.as_ref()?.size)),
            usage: self.usage,
            head: self.head.clone(),
            log: (self.open_step().or(self.steps.last())).map(|step| step.kind.file_stem(step.id)),
            added_at: self.added_at,
            updated_at: self.updated_at,
            queued_at: self.queued_at,
            wake_at: self.wake_at,
            runner: self.runner,
            waits_for: if waits {
                self.spec.after.clone()
            } else {
                Vec::new()
            },
            on: self.parent().cloned(),
            is_pushed: self.pushed_to().is_some(),
            fetches: self.policy.merge.fetches(),
            is_followed: self.is_followed(),
            may_reopen: self.was_closed() && self.policy.merge.follow,
            priority: self.spec.priority,
            starts_now: self.starts_now,
            has_hand_edits: self.has_hand_edits,
            max_parallel: self.policy.max_parallel,
            undoing: self.undoing,
        }
    }
}
