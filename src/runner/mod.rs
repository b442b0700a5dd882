//! Carries out a task's steps and records what happened, in a process of the task's own.
//!
//! The `coordinator` asks the task what is next, has `admission` say whether it may start, runs
//! each of the `steps` on a thread, and alone writes the journal.

mod admission;
mod ask;
mod auto_merge;
mod coordinator;
mod ending;
mod follow;
mod handle;
mod message;
mod notify;
pub mod prompt;
mod protected;
mod remote;
mod repo_context;
mod stack;
mod steps;
mod takeover;
mod worktree;

pub use ask::Question;
pub use coordinator::run;
pub use handle::variables_of;
pub use message::{landing_commit, tasks_in};
pub use prompt::check as check_prompts;
pub use repo_context::RepoContext;
