//! What a journal holds. Released journals must stay readable: add fields with `#[serde(default)]`,
//! and raise [`FORMAT`] for anything that an older program would misread.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    AgentSpec, Amendment, Checks, Location, Policy, Reason, RemedyKind, SentBack, Status, StepKind,
    Usage,
};
use crate::ids::{CommitId, StepId, TaskId, TreeId};
use crate::review::{FindingId, FixNote, Review, Ruled};
use crate::text::os_path;

pub const FORMAT: u32 = 2;

/// One line of a journal. Its events happened together or not at all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub at: Timestamp,
    pub events: Vec<Event>,
}

impl Record {
    /// Stamped with the lowest format that can read it, so that an older runner is not locked out.
    pub fn new(at: Timestamp, events: Vec<Event>) -> Self {
        let format = |event: &Event| match event {
            // Format 1 takes a workdir to be its task's for good, and would remove the next one's.
            Event::Placed { .. }
            | Event::StepStarted { seat: 1.., .. }
            | Event::StepStarted {
                kind: StepKind::Verify | StepKind::Prove | StepKind::Arbitrate,
                ..
            }
            | Event::Located { .. }
            | Event::ReviewsMerged(_)
            | Event::RemedyBegan { .. }
            | Event::Decided { .. }
            | Event::Spent { .. }
            | Event::Undismissed { reopens: true, .. }
            | Event::AttemptsBegan { .. }
            | Event::InAttempt { .. }
            | Event::Chosen { .. }
            | Event::Told { .. }
            | Event::Delivered { .. }
            | Event::Reported { .. }
            | Event::Amended(_)
            | Event::CommitMessageSet { .. }
            | Event::StartedNow
            | Event::Released
            | Event::ParentMoved
            | Event::ParentConflicts
            | Event::Checked(_)
            | Event::SentBack(_)
            | Event::Approved { resolve: true, .. }
            | Event::TakenOver { .. }
            | Event::HandedBack
            | Event::Undiscarded { .. }
            | Event::StepEnded {
                outcome:
                    Outcome::GateRan(_)
                    | Outcome::Verified(_)
                    | Outcome::Proved(_)
                    | Outcome::Arbitrated(_)
                    | Outcome::Asked(_)
                    | Outcome::Unchanged,
                ..
            } => 2,
            Event::Rerun {
                agent: Some(agent), ..
            } if agent.needs_format_2() => 2,
            Event::Added { spec, .. } if spec.attempts.is_some() || spec.on.is_some() => 2,
            Event::Added { policy, .. } | Event::Configured(policy) if policy.needs_format_2() => 2,
            _ => 1,
        };
        Self {
            format: events.iter().map(format).max().unwrap_or(1),
            at,
            events,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Added {
        spec: Box<Spec>,
        criteria: Vec<String>,
        policy: Box<Policy>,
    },
    Configured(Box<Policy>),

    Launched(RunnerId),
    /// Written before the worktree is made, so that a crash leaves nothing unaccounted for.
    Placed {
        workspace: Workspace,
        start: Commit,
    },
    StepStarted {
        kind: StepKind,
        agent: Option<String>,
        /// Which of the steps that run side by side it is, from 0.
        #[serde(default, skip_serializing_if = "is_first_seat")]
        seat: u32,
    },
    StepEnded {
        /// Absent, it is the step that started last.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        step: Option<StepId>,
        outcome: Outcome,
        usage: Option<Usage>,
    },
    Located {
        step: StepId,
        location: Location,
    },
    /// The maker that has just finished was given this many of the task's messages, from the first.
    Delivered {
        messages: usize,
    },
    /// An implementer's final message.
    Reported {
        step: StepId,
        text: String,
    },
    /// What a step had spent when its runner died.
    Spent {
        step: StepId,
        usage: Usage,
    },
    /// Someone changed the worktree between steps, and the runner committed that.
    Edited(Commit),
    /// The last round's commit was merged with a later base. The worktree has yet to follow.
    Rebased(Commit),
    /// The worktree holds the task's head again.
    Restored,
    WorktreeGone,
    /// The last round's commit gets another review, as a round of its own.
    Rechecked,
    /// The last round's review, now with the answers of a panel or of a confirming review.
    ReviewsMerged(Box<Reviewed>),
    RemedyBegan {
        kind: RemedyKind,
        /// A person asked for it, which also queues the task and allows more rounds.
        by_user: bool,
        /// The base's tip, for a restart.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        start: Option<Commit>,
    },
    /// This many implementers start from the task's head.
    AttemptsBegan {
        count: u32,
    },
    /// What happened in one of them.
    InAttempt {
        attempt: u32,
        event: Box<Event>,
    },
    /// The task goes on from this attempt.
    Chosen {
        attempt: u32,
        by_user: bool,
    },
    Noticed {
        text: String,
        caution: bool,
    },
    /// A caution that holds for one commit only.
    Cautioned {
        commit: CommitId,
        text: String,
    },
    /// The runner, if there was one, has finished with the task.
    Stopped {
        status: Status,
        detail: Option<String>,
    },

    KillRequested,
    Resumed {
        rounds: Option<u32>,
        note: Option<String>,
    },
    Rejected {
        reasons: Vec<String>,
    },
    Rerun {
        round: u32,
        from: RerunFrom,
        agent: Option<Box<AgentSpec>>,
        note: Option<String>,
        keep_going: bool,
    },
    Dismissed {
        id: String,
        reason: String,
    },
    Undismissed {
        id: String,
        /// A reviewer has since been told not to raise it, so its silence says nothing.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        reopens: bool,
    },
    Decided {
        text: String,
    },
    Told {
        text: String,
        now: bool,
    },
    Amended(Amendment),
    CommitMessageSet {
        text: String,
    },
    /// It need not wait for a slot, this once.
    StartedNow,
    /// What the worktree holds from now on is a person's, and stands in for the next maker's work.
    TakenOver {
        tree: crate::ids::TreeId,
    },
    /// The person changed nothing, so the worktree is again what it was before.
    HandedBack,
    /// A task that had started has its worktree back, as after `Undone`.
    Undiscarded {
        #[serde(with = "os_path::list")]
        never_commit: Vec<PathBuf>,
    },
    PlanEdited(String),
    PlanApproved,
    PlanRejected {
        reasons: Vec<String>,
    },
    Learned {
        lessons: Vec<String>,
    },

    Approved {
        round: u32,
        lessons: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        subject: Option<String>,
        /// A conflict is resolved at once, and the result lands if it is clean with no caution.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        resolve: bool,
    },
    /// A batch has ended without it. It is still approved, and no runner holds it.
    Released,
    /// The ready task is queued, to follow the task that it is stacked on.
    ParentMoved,
    ParentConflicts,
    /// How the checks of its pull request stand.
    Checked(Checks),
    /// Its pull request needs more work.
    SentBack(Box<SentBack>),
    /// Written before the base moves: after a crash, the base itself says whether it did.
    Landing(Landing),
    Merged,
    PullRequestOpened {
        url: String,
    },
    /// Written before the base moves back, for the same reason.
    Undoing,
    /// The worktree is back, with its copied files but not set up.
    Undone {
        #[serde(rename = "keep_out", with = "os_path::list")]
        never_commit: Vec<PathBuf>,
    },
}

fn is_first_seat(seat: &u32) -> bool {
    *seat == 0
}

/// What was asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub id: TaskId,
    pub title: String,
    pub text: String,
    pub base: String,
    pub source: Source,
    pub after: Vec<TaskId>,
    /// The task whose clean commit it starts from, and follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on: Option<TaskId>,
    /// Higher starts first.
    #[serde(default)]
    pub priority: i32,
    pub key: Option<String>,
    pub red_base: bool,
    /// The `--preset` flag, which outranks the config whenever that is read again.
    pub preset: Option<String>,
    /// The `--attempts` flag, which does so too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// The checkout whose config and copied files the task uses.
    #[serde(with = "os_path")]
    pub checkout: PathBuf,
    /// The text was written by someone other than the user.
    pub from_strangers: bool,
    /// What a trigger's earlier cycles did, for the planner and the implementer.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub history: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Text,
    Issue { url: String },
    Branch { name: String, commit: CommitId },
    Paths(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunnerId {
    pub pid: i32,
    pub started: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    #[serde(with = "os_path")]
    pub path: PathBuf,
    pub port: u16,
}

impl Workspace {
    /// The task's own place in `folder`, a sibling of the worktrees.
    pub fn beside(&self, folder: &str) -> PathBuf {
        self.path
            .with_file_name(folder)
            .join(self.path.file_name().unwrap_or_default())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub id: CommitId,
    pub tree: TreeId,
    /// The task's change is the diff from here.
    #[serde(rename = "fork")]
    pub merge_base: CommitId,
}

/// How a round's commit comes about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    Implement,
    Fix,
    /// Mends a red gate, inside the round that it belongs to.
    FixGate,
    /// Mends what failed only once the change met today's base.
    FixMerge,
    Resolve,
    Existing,
    ByHand,
    Recheck,
    /// A pull request's head, with what its checks and reviewers found.
    Feedback,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    SetUp {
        /// Copied files and what setup left behind: kept in place, never committed.
        #[serde(rename = "keep_out", with = "os_path::list")]
        never_commit: Vec<PathBuf>,
    },
    Planned(String),
    Made {
        work: Work,
        commit: Commit,
        fixes: Vec<FixNote>,
        lessons: Vec<String>,
    },
    /// The fixer changed nothing, and holds every finding to be wrong.
    Disputed(Vec<FixNote>),
    /// A maker needs this answered before it can go on.
    Asked(String),
    /// A maker that was called only for a message saw nothing to change.
    Unchanged,
    /// No gate is configured or, in format 1, it ran in the task's worktree.
    Gated(GateResult),
    GateRan(Box<GateRun>),
    BaseGated {
        green: bool,
    },
    Reviewed(Box<Reviewed>),
    Verified(Box<Verification>),
    Proved(BTreeMap<FindingId, ProofState>),
    /// The arbiter's decision.
    Arbitrated(String),
    /// `fatal` failures are not worth another try.
    Failed {
        reason: Reason,
        message: String,
        fatal: bool,
    },
    /// A usage limit or an overloaded service. `until` is absent when a fallback agent takes over.
    Limited {
        until: Option<Timestamp>,
        message: String,
        overloaded: bool,
    },
    OverBudget,
    Cancelled,
    /// A landing step, whose result the events beside it give.
    Finished,
    /// A landing that changed nothing, and why.
    Refused(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GateResult {
    None,
    Passed,
    PassedOnRetry,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GateKind {
    /// In a checkout that no agent has touched.
    Clean,
    /// In the task's worktree, after a red one.
    Worktree,
    /// With the base's tests and scripts put back, after a green one.
    BaseChecks,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateRun {
    pub kind: GateKind,
    pub result: GateResult,
    pub cautions: Vec<String>,
    pub left_out: LeftOut,
    pub edited_checks: Vec<String>,
}

impl GateRun {
    pub fn new(kind: GateKind, result: GateResult) -> Self {
        Self {
            kind,
            result,
            cautions: Vec::new(),
            left_out: LeftOut::default(),
            edited_checks: Vec::new(),
        }
    }
}

/// What a task's worktree holds that its commit does not, caches apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    /// Ignored files and empty folders that only this worktree has.
    pub own: Vec<String>,
    /// What copying and setup provide, which an agent may have changed.
    pub provided: Vec<String>,
}

impl LeftOut {
    pub fn is_empty(&self) -> bool {
        self.own.is_empty() && self.provided.is_empty()
    }
}

impl GateResult {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Passed | Self::PassedOnRetry => "passed",
            Self::Failed => "failed",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reviewed {
    pub review: Review,
    pub size: Size,
    /// Changed paths that match `protected`.
    pub protected: Vec<String>,
    pub repair: Option<Repair>,
    /// The reviewer changed files without the licence to, and that was set aside.
    pub tampered: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    pub asked: Vec<FindingId>,
    /// Of those that it ruled on.
    pub rulings: Vec<Ruled>,
    pub files: Option<ProofFiles>,
}

/// What a verifier wrote for its proofs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProofFiles {
    /// Adds them to the commit that was reviewed.
    pub commit: CommitId,
    pub paths: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProofState {
    Failing,
    Passing,
    /// It did not start, or did not end.
    Stale,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub files: u32,
    pub added: u32,
    pub removed: u32,
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let files = crate::text::count(self.files as usize, "file");
        write!(f, "+{} -{} in {files}", self.added, self.removed)
    }
}

/// A `repair` reviewer's own edits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repair {
    /// The commit that it reviewed.
    pub before: CommitId,
    pub commit: Commit,
    /// The lines that it wrote, in `commit`.
    pub lines: BTreeMap<String, Vec<Range<u32>>>,
    /// Too large to stand without a fresh review.
    pub large: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RerunFrom {
    Start,
    Gate,
    Review,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landing {
    /// The base's tip before.
    pub onto: CommitId,
    pub commit: CommitId,
    /// If it is pushed, the ref that holds the remote's tip as last fetched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pushed_to: Option<String>,
    /// `onto` is from the same batch, and was never gated alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_on_ungated: bool,
}
