//! Pure: a task's events, the state folded from them, its next step, and the scheduler.

mod amend;
mod assess;
mod attempts;
mod budget;
mod calibration;
mod decide;
mod decisions;
mod event;
mod feedback;
mod fixing;
mod fold;
mod gating;
mod id;
mod messages;
mod news;
mod next;
mod places;
mod policy;
mod progress;
mod protected;
mod remedies;
mod rescue;
mod row;
mod schedule;
mod seats;
mod stack;
mod state;
mod stats;
mod status;
mod steer;
mod summary;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_attempts;
#[cfg(test)]
mod tests_of_panels;
#[cfg(test)]
mod tests_of_remedies;
#[cfg(test)]
mod tests_of_steering;
mod verifying;

pub use amend::{Amendment, Discarded, MAX_TASK_BYTES};
pub use assess::Judgement;
pub use attempts::{Attempt, AttemptSummary, MAX_ATTEMPTS};
pub use budget::Allowance;
pub use calibration::{Calibration, CaseResult, Score, SeatResult};
pub use decisions::{Decider, Decision, MAX_DECISION_BYTES};
pub use event::*;
pub use feedback::{AnswerTo, Checks, Feedback, SentBack};
pub use gating::{Gate, RedCommit};
pub use id::{branch_for, check_id, ref_for, slug};
pub use messages::{Message, checked_text, question_in, report_of, without_question};
pub use news::{LastLook, News};
pub use next::{Action, Step, StepPlan};
pub use places::{Location, SandboxPolicy, Worker, WorkerKind};
pub use policy::*;
pub use protected::protected_paths;
pub use remedies::{REMEDY_ROUNDS, Remedy, RemedyKind};
pub use rescue::Offer;
pub use row::Row;
pub use schedule::{Move, can_go_on, cycle_through, place_to_land, schedule};
pub use state::*;
pub use stats::*;
pub use status::*;
pub use summary::short;
pub use verifying::Proof;
