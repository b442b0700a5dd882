//! The states and step names that users and scripts see.

use serde::{Deserialize, Serialize};

use super::Role;
use crate::ids::StepId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Queued,
    Running,
    Ready,
    Attention(Reason),
    Parked(Pause),
    Killed,
    Interrupted,
    Merging,
    Merged,
    PrOpen,
    Discarded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Cap,
    Thrash,
    BaseGate,
    Discussion,
    Gate,
    Setup,
    Agent,
    UnreadableReview,
    NoChange,
    Plan,
    SingleRound,
    Conflict,
    MergeGate,
    Dependency,
    /// A maker needs an answer.
    Question,
    /// Another machine did not run the step.
    Worker,
    /// git or the disk failed under loopdeck itself.
    Error,
    /// The journal cannot be read.
    Damaged,
    /// Of the row that stands for a repository which has moved or gone.
    Missing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pause {
    Budget,
    RateLimit,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Ready => "ready",
            Self::Attention(_) => "attention",
            Self::Parked(_) => "parked",
            Self::Killed => "killed",
            Self::Interrupted => "interrupted",
            Self::Merging => "merging",
            Self::Merged => "merged",
            Self::PrOpen => "pr-open",
            Self::Discarded => "discarded",
        }
    }

    pub fn reason(self) -> Option<&'static str> {
        match self {
            Self::Attention(reason) => Some(reason.name()),
            Self::Parked(Pause::Budget) => Some("budget"),
            Self::Parked(Pause::RateLimit) => Some("rate-limit"),
            _ => None,
        }
    }

    /// "ready", "attention (cap)".
    pub fn label(self) -> String {
        match self.reason() {
            Some(reason) => format!("{} ({reason})", self.name()),
            None => self.name().to_owned(),
        }
    }

    /// Work is under way, or will start without a person.
    pub fn is_busy(self) -> bool {
        matches!(
            self,
            Self::Queued | Self::Running | Self::Merging | Self::Parked(Pause::RateLimit)
        )
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Merged | Self::PrOpen | Self::Discarded)
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Ready | Self::Merged | Self::PrOpen)
    }

    /// Waits for a decision. A killed task does not: a person has already made one.
    pub fn needs_person(self) -> bool {
        matches!(
            self,
            Self::Ready | Self::Attention(_) | Self::Interrupted | Self::Parked(Pause::Budget)
        )
    }

    /// A kill has something to stop, or to keep from starting.
    pub fn is_killable(self) -> bool {
        self.is_busy() || matches!(self, Self::Parked(_))
    }

    /// `resume` may act: on a ready task too, once its worktree has been edited.
    pub fn may_resume(self) -> bool {
        self.is_resumable() || self == Self::Ready
    }

    /// Stopped short of `ready`, and `resume` can take it up.
    pub fn is_resumable(self) -> bool {
        match self {
            Self::Attention(Reason::Plan | Reason::Damaged | Reason::Missing) => false,
            Self::Attention(_) | Self::Parked(_) | Self::Killed | Self::Interrupted => true,
            _ => false,
        }
    }
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cap => "cap",
            Self::Thrash => "thrash",
            Self::BaseGate => "base-gate",
            Self::Discussion => "discussion",
            Self::Gate => "gate",
            Self::Setup => "setup",
            Self::Agent => "agent",
            Self::UnreadableReview => "unreadable-review",
            Self::NoChange => "no-change",
            Self::Plan => "plan",
            Self::SingleRound => "single-round",
            Self::Conflict => "conflict",
            Self::MergeGate => "merge-gate",
            Self::Dependency => "dependency",
            Self::Question => "question",
            Self::Worker => "worker",
            Self::Missing => "missing",
            Self::Error => "error",
            Self::Damaged => "damaged",
        }
    }

    /// The stop follows from what a review found, so a dismissal can lift it.
    pub fn follows_from_review(self) -> bool {
        matches!(
            self,
            Self::Cap | Self::Thrash | Self::Discussion | Self::SingleRound
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    Setup,
    Plan,
    Implement,
    Gate,
    BaseGate,
    Review,
    Verify,
    Prove,
    Fix,
    Resolve,
    Arbitrate,
    Land,
}

impl StepKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Setup => "setup",
            Self::Plan => "plan",
            Self::Implement => "implement",
            Self::Gate => "gate",
            Self::BaseGate => "base-gate",
            Self::Review => "review",
            Self::Verify => "verify",
            Self::Prove => "prove",
            Self::Fix => "fix",
            Self::Resolve => "resolve",
            Self::Arbitrate => "arbitrate",
            Self::Land => "land",
        }
    }

    /// The agent's role, for the steps that call one.
    pub fn role(self) -> Option<Role> {
        match self {
            Self::Plan => Some(Role::Plan),
            Self::Implement => Some(Role::Implement),
            Self::Review => Some(Role::Review),
            Self::Verify => Some(Role::Verify),
            Self::Fix => Some(Role::Fix),
            Self::Resolve => Some(Role::Resolve),
            Self::Arbitrate => Some(Role::Arbitrate),
            Self::Setup | Self::Gate | Self::BaseGate | Self::Prove | Self::Land => None,
        }
    }

    pub fn makes_changes(self) -> bool {
        matches!(self, Self::Implement | Self::Fix | Self::Resolve)
    }

    /// The name, without an ending, of the files of step `number`.
    pub fn file_stem(self, number: StepId) -> String {
        format!("{number:03}-{}", self.name())
    }
}
