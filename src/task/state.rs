//! A task as folded from its journal.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;

use super::*;
use crate::ids::{CommitId, StepId, TaskId};
use crate::review::{
    Dismissals, FindingId, FindingStatus, FixNote, Review, RoundCounts, Severity, Tracked,
};

#[derive(Clone, Debug)]
pub struct Task {
    pub spec: Spec,
    pub policy: Policy,
    pub status: Status,
    /// Why it stopped, in words, where the status alone does not say.
    pub detail: Option<String>,
    pub added_at: Timestamp,
    pub updated_at: Timestamp,
    /// When it last joined a queue, which is its place there.
    pub queued_at: Timestamp,
    /// When a rate limit ends.
    pub wake_at: Option<Timestamp>,
    pub runner: Option<RunnerId>,
    pub kill_requested: bool,
    pub starts_now: bool,

    pub workspace: Option<Workspace>,
    pub worktree: WorktreeState,
    pub set_up: bool,
    pub never_commit: Vec<PathBuf>,
    pub head: Option<Commit>,

    /// Its worktree was just found to differ from its head. No journal holds that.
    pub has_hand_edits: bool,

    pub criteria: Vec<Criterion>,
    /// With those that an edit has removed.
    pub criteria_made: u32,
    pub messages: Vec<Message>,
    pub plan: Option<Plan>,
    /// What the human held against earlier plans.
    pub plan_objections: Vec<String>,
    pub rounds: Vec<Round>,
    /// Rounds that a re-run replaced, oldest first.
    pub superseded: Vec<Round>,
    pub steps: Vec<StepRecord>,
    pub dismissals: Dismissals,
    /// By finding or criterion id.
    pub dismissal_notes: BTreeMap<String, DismissalNote>,
    pub proofs: BTreeMap<FindingId, Proof>,
    /// A person's and arbiters', oldest first.
    pub decisions: Vec<Decision>,
    pub remedies: Vec<Remedy>,
    /// It was seen to thrash, whatever its rounds say today.
    pub was_thrashing: bool,
    /// Empty unless several implementers were set to work.
    pub attempts: Vec<Attempt>,
    /// The attempt that the fields above describe. It is absent until one is chosen.
    pub attempt: Option<u32>,
    /// This is one attempt, seen as a task of its own.
    pub is_attempt: bool,
    /// The head at the human's last rejection.
    pub rejected_at: Option<Commit>,
    /// What the human told the agents when resuming or re-running.
    pub note: Option<String>,
    pub notices: Vec<Notice>,
    /// Each with the commit that it holds for.
    pub commit_cautions: BTreeSet<(CommitId, String)>,
    pub red_commits: Vec<RedCommit>,
    pub lessons: Vec<Lesson>,
    /// The sum of what agents reported.
    pub usage: Usage,

    /// One that a person wrote, and the last round at that time.
    pub commit_message: Option<(u32, String)>,
    pub discarded: Option<Discarded>,
    pub approval: Option<Approval>,
    pub landing: Option<Landing>,
    pub undoing: bool,
    pub pull_request: Option<String>,
    pub checks: Option<Checks>,
    pub feedback: Vec<Feedback>,
    /// It was ready, and is at work only because its parent has moved.
    pub is_following: bool,
    /// A person took its landing back and has not sent it on since, so it must not land by itself.
    pub was_undone: bool,
    /// An approval that holds for what comes of resolving its conflict.
    pub standing_approval: Option<Approval>,

    pub state: LoopState,
}

/// Where the loop stands, beyond what its rounds say.
#[derive(Clone, Debug, Default)]
pub struct LoopState {
    /// Work that must open the next round, whatever the last one found.
    pub pending_work: Option<Work>,
    /// The cap and the trend count from the round after this one.
    pub trend_start: u32,
    /// The last round that `resume` allowed, in place of the cap.
    pub round_limit_override: Option<u32>,
    /// A person has seen this round's stop and chosen to go on.
    pub stop_acknowledged_round: u32,
    /// A person wants this round reviewed although its tree is an earlier one's.
    pub repeat_acknowledged_round: u32,
    /// The round whose commit a re-run kept, to review it again.
    pub review_rerun_round: u32,
    /// A re-run stops after this round.
    pub single_round: Option<u32>,
    /// A re-run's agent, for this round, in place of the reviewer's (true) or the maker's.
    pub agent_override: Option<AgentOverride>,
    /// The fixer's case, when it holds every finding to be wrong.
    pub dispute: Vec<FixNote>,
    /// By seat.
    pub retries: BTreeMap<u32, Retries>,
    pub red_gates: u32,
    /// The step whose output shows why the change could not land.
    pub merge_failure: Option<StepId>,
    /// The merge base that was gated last, and whether it was green.
    pub base_gate: Option<(CommitId, bool)>,
    /// A person has sent the task on since, so a red verdict there may be out of date.
    pub base_is_in_doubt: bool,
    pub ignores_red_base: bool,
    /// The gate has passed in the task's worktree while the base failed in a clean checkout.
    pub needs_worktree: bool,
    /// The review steps that have started since one last counted.
    pub unfinished_reviews: Vec<StepId>,
    pub ignores_dependencies: bool,
    /// Findings whose refutation a person has overruled, until a fixer has had them.
    pub owed_to_fixer: BTreeMap<FindingId, Tracked>,
    /// No lower id is free, not even that of a finding that has become a wording of another.
    pub next_finding_id: u32,
    /// The last round that took in edits made by hand.
    pub edited_round: Option<u32>,
    pub awaits_arbiter: bool,
    /// The fixer found nothing to change after a decision, so the reviewer must hear of it.
    pub awaits_recheck: bool,
    /// How many of the task's messages the code at the head was made with.
    pub messages_given: usize,
    /// The clean round after which a maker was called only to be given messages.
    pub delivers_after: Option<u32>,
    /// What the last maker asked, until a person has sent the task on.
    pub question: Option<String>,
    /// What it asked, if it was sent on with no answer.
    pub unanswered: Option<String>,
    /// What the worktree held when a person took it over.
    pub taken_over: Option<(WorktreeState, crate::ids::TreeId)>,
    /// The implementer stopped to ask, so the next try goes on with its work and its report.
    pub has_half_a_report: bool,
}

/// How one seat's step has fared since it last succeeded.
#[derive(Clone, Debug, Default)]
pub struct Retries {
    pub failures: u32,
    pub overloads: u32,
    pub failure: Option<StepFailure>,
}

/// What went wrong with the last step.
#[derive(Clone, Debug, PartialEq)]
pub enum StepFailure {
    Failed {
        reason: Reason,
        message: String,
        fatal: bool,
    },
    Limited(String),
    OverBudget,
}

/// What the worktree's files are, as far as the journal knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorktreeState {
    /// Not made yet, or removed.
    Missing,
    /// The task's head; any difference is a person's edit.
    Current,
    /// A maker's unfinished edits, which the next try builds on.
    HalfDone,
    /// Anything: set it aside and restore the head.
    Stale,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Criterion {
    pub id: String,
    pub text: String,
    pub from_rejection: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub text: String,
    pub state: PlanState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlanState {
    Proposed,
    Approved,
    Rejected,
}

#[derive(Clone, Debug)]
pub struct Round {
    pub number: u32,
    pub work: Work,
    /// The commit that it started from.
    pub from: Commit,
    pub commit: Commit,
    /// [`LoopState::trend_start`] when it was made.
    pub trend_start: u32,
    /// The fixer's account of the findings that it was given to make this round.
    pub fixes: Vec<FixNote>,
    pub gate: Option<Gate>,
    /// The answers that are in and not yet merged, each with its seat's name.
    pub seats: Vec<(String, Reviewed)>,
    pub reviewed: Option<Reviewed>,
    /// How many confirming reviews it needs, and how many it has had.
    pub confirm: u32,
    pub confirmed: u32,
    /// How each proof went on its commit.
    pub proofs: BTreeMap<FindingId, ProofState>,
    pub awaits_proofs: bool,
    /// The files in its commit that a reviewer edited, also in attempts that were re-run.
    pub repaired: Vec<String>,
    /// The severities that blocked when it was reviewed.
    pub blocking: Vec<Severity>,
    /// The counts under today's dismissals; present when it has been reviewed.
    pub counts: Option<RoundCounts>,
    /// The dismissals in force when it was reviewed, and its counts under those.
    pub dismissals_at_review: Dismissals,
    pub counts_at_review: Option<RoundCounts>,
    /// How many of the task's decisions its reviewers were given.
    pub decisions_seen: usize,
    /// How many of its messages the makers of this commit were given.
    pub messages_given: usize,
    /// The task's text or criteria have changed since its review.
    pub is_outdated: bool,
}

#[derive(Clone, Debug)]
pub struct StepRecord {
    pub id: StepId,
    pub kind: StepKind,
    pub seat: u32,
    /// Of a step that ran before the choice among attempts.
    pub attempt: Option<u32>,
    /// What its review is signed with.
    pub seat_name: Option<String>,
    pub round: u32,
    pub agent: Option<String>,
    /// Absent on this machine.
    pub location: Option<Location>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub usage: Option<Usage>,
    pub failure: Option<String>,
    /// An implementer's final message, with the last round that there was once it had ended.
    pub report: Option<(u32, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DismissalNote {
    pub reason: String,
    /// The last of today's rounds that the person could have read.
    pub round: u32,
    pub steps_before: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub at: Timestamp,
    pub text: String,
    pub caution: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lesson {
    /// "L1", "L2", ...
    pub id: String,
    pub text: String,
    /// "the fixer in round 2", "your rejection of round 3".
    pub source: String,
    pub admitted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Approval {
    pub round: u32,
    pub lessons: Vec<String>,
    /// The first line of the landing commit's message, in place of the title.
    pub subject: Option<String>,
    pub resolve: bool,
    /// What a refused landing leaves the task as.
    pub before: (Status, Option<String>),
}

impl Task {
    pub fn id(&self) -> &TaskId {
        &self.spec.id
    }

    pub fn branch(&self) -> String {
        branch_for(self.id())
    }

    pub fn round(&self, number: u32) -> Option<&Round> {
        self.rounds.get(number.checked_sub(1)? as usize)
    }

    pub fn last_round_number(&self) -> u32 {
        self.rounds.len() as u32
    }

    pub fn last_reviewed(&self) -> Option<&Round> {
        self.rounds.iter().rfind(|round| round.reviewed.is_some())
    }

    pub fn step(&self, id: StepId) -> Option<&StepRecord> {
        self.steps.get(id.0.checked_sub(1)? as usize)
    }

    pub fn next_step_id(&self) -> StepId {
        StepId(self.steps.len() as u32 + 1)
    }

    pub fn retries(&self, seat: u32) -> Retries {
        self.state.retries.get(&seat).cloned().unwrap_or_default()
    }

    pub fn open_steps(&self) -> impl DoubleEndedIterator<Item = &StepRecord> {
        self.own_steps().filter(|step| step.ended_at.is_none())
    }

    /// All of them or, in one attempt, that attempt's.
    pub fn own_steps(&self) -> impl DoubleEndedIterator<Item = &StepRecord> {
        (self.steps.iter()).filter(|step| !self.is_attempt || step.attempt == self.attempt)
    }

    /// The one that started last, of those under way.
    pub fn open_step(&self) -> Option<&StepRecord> {
        self.open_steps().next_back()
    }

    /// The criteria that are not dismissed.
    pub fn live_criteria(&self) -> impl Iterator<Item = &Criterion> {
        let dismissed = &self.dismissals.criteria;
        self.criteria.iter().filter(|c| !dismissed.contains(&c.id))
    }

    /// How the last review graded a criterion.
    pub fn grade_of(&self, id: &str) -> Option<&crate::review::CriterionGrade> {
        self.last_reviewed()?
            .review()?
            .criteria
            .iter()
            .find(|grade| grade.id == id)
    }

    /// The finding as it was last reported.
    pub fn finding(&self, id: FindingId) -> Option<&Tracked> {
        let reviews = self.rounds.iter().rev().filter_map(Round::review);
        reviews
            .flat_map(|review| &review.findings)
            .find(|found| found.id == id)
    }

    /// Superseded rounds count too, so that an id never names two defects.
    pub fn next_finding_id(&self) -> FindingId {
        let reviews = self
            .rounds
            .iter()
            .chain(&self.superseded)
            .filter_map(Round::review);
        let ids = reviews
            .flat_map(|review| &review.findings)
            .map(|found| found.id.0);
        FindingId((ids.max().unwrap_or(0) + 1).max(self.state.next_finding_id))
    }

    pub fn approved_plan(&self) -> Option<&str> {
        let plan = self.plan.as_ref()?;
        (plan.state == PlanState::Approved).then_some(&plan.text)
    }

    /// Some agent call cost an unknown amount, so the task's cost is a lower bound.
    pub fn cost_is_partial(&self) -> bool {
        let calls = self
            .steps
            .iter()
            .filter(|step| step.agent.is_some() && step.ended_at.is_some());
        self.usage.cost_usd.is_some()
            && calls
                .map(|step| step.usage)
                .any(|usage| usage.is_none_or(|u| u.cost_usd.is_none()))
    }
}

impl StepRecord {
    /// "gate", "gate, attempt 2".
    pub fn what(&self) -> String {
        match self.attempt {
            Some(attempt) => format!("{}, attempt {attempt}", self.kind.name()),
            None => self.kind.name().to_owned(),
        }
    }

    /// Its agent, with the seat where that has a name of its own.
    pub fn by(&self) -> Option<String> {
        let agent = self.agent.as_ref()?;
        Some(
            match self.seat_name.as_ref().filter(|seat| *seat != agent) {
                Some(seat) => format!("{seat} ({agent})"),
                None => agent.clone(),
            },
        )
    }
}

impl Round {
    pub fn review(&self) -> Option<&Review> {
        self.reviewed.as_ref().map(|reviewed| &reviewed.review)
    }

    /// Each reviewer's verdict, if there were several.
    pub fn verdicts(&self) -> Option<String> {
        let review = self.review().filter(|review| review.is_merged())?;
        let mut text = String::new();
        for (at, it) in review.reviewers.iter().enumerate() {
            text += match at {
                0 => "",
                _ if it.seat == review.reviewers[0].seat => "; to confirm, ",
                _ => ", ",
            };
            text += &format!("{} {}", it.seat, it.verdict.name());
        }
        Some(text)
    }

    pub fn repair(&self) -> Option<&Repair> {
        self.reviewed.as_ref()?.repair.as_ref()
    }

    pub fn gate_result(&self) -> Option<GateResult> {
        self.gate.as_ref().map(|gate| gate.result)
    }

    /// Unknown until it has been reviewed.
    pub fn blocking_count(&self) -> Option<usize> {
        self.counts.as_ref().map(|counts| counts.blocking)
    }

    /// What no later dismissal changes.
    pub fn blocking_at_review(&self) -> Option<usize> {
        self.counts_at_review.as_ref().map(|counts| counts.blocking)
    }

    pub fn open_findings(&self) -> &[FindingId] {
        self.counts.as_ref().map_or(&[], |counts| &counts.open)
    }

    /// Those of its review, each with its status today.
    pub fn findings(&self) -> impl Iterator<Item = (&Tracked, FindingStatus)> {
        let findings = self.review().into_iter().flat_map(|it| &it.findings);
        findings.zip(
            self.counts
                .iter()
                .flat_map(|it| it.statuses.iter().copied()),
        )
    }
}

impl Usage {
    pub fn of<'a>(steps: impl Iterator<Item = &'a StepRecord>) -> Self {
        let mut sum = Self::default();
        steps
            .filter_map(|step| step.usage)
            .for_each(|it| sum.add(it));
        sum
    }

    pub fn add(&mut self, more: Usage) {
        if let Some(usd) = more.cost_usd {
            *self.cost_usd.get_or_insert(0.0) += usd;
        }
        if let Some(tokens) = more.tokens {
            self.tokens = Some(self.tokens.unwrap_or(0).saturating_add(tokens));
        }
    }
}

/// The agent that a re-run asked for, until that round has been reviewed.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentOverride {
    pub round: u32,
    /// Otherwise it is for the makers.
    pub is_for_reviewer: bool,
    pub agent: AgentSpec,
}
