//! Coding agents: how each is started for a role, and how its answer is read.
//!
//! A call succeeded only if the exit code, the last event and the final message all say so.

mod acp;
mod claude;
mod claude_settings;
mod codex;
mod command;
mod failure;
mod gemini;
mod gemini_home;
mod health;
mod interactive;
mod launch;
mod login;
mod opencode;
mod stream;
#[cfg(test)]
mod tests;
mod transcript;
mod version;

use std::os::fd::BorrowedFd;
use std::path::Path;

use color_eyre::eyre::{Result, WrapErr};
use serde::{Deserialize, Serialize};

use crate::process::{self, Access, Cancel, Job, Log};
use crate::task::{AgentKind, AgentSpec, Role, Usage};

pub use failure::Failure;
pub use health::{Health, Login, check};
pub use interactive::interactive;
use launch::Launch;
use stream::{Dialect, Reader};
pub use version::Fitness;

/// A final message is cut one byte past 4 MiB, so that its reader can see that it was too long.
const MESSAGE_BYTES: usize = (4 << 20) + 1;

pub struct Call<'a> {
    pub spec: &'a AgentSpec,
    pub role: Role,
    /// All but its command. One that may write with the role `Review` is the reviewer that repairs.
    pub job: Job,
    pub prompt: &'a str,
    /// A JSON Schema for the final message, for agents that take one.
    pub schema: Option<&'a str>,
    /// A folder outside the worktree for this step's files. The agent can read all that is in it.
    pub scratch: &'a Path,
    /// The user's own, where the project's agent settings are out of any maker's reach.
    pub checkout: Option<&'a Path>,
    pub usd_left: Option<f64>,
    pub tokens_left: Option<u64>,
    pub inbox: Option<&'a dyn Inbox>,
    /// Told the sum so far, whenever that changes.
    pub on_spending: &'a (dyn Fn(Usage) + Sync),
}

/// What a person says to an agent at work. One that cannot be talked to is stopped for it.
pub trait Inbox: Sync {
    /// Readable when there may be something to take.
    fn fd(&self) -> BorrowedFd<'_>;

    /// The words for the agent, and the same in brief for its log.
    fn take(&self) -> Option<(String, String)>;

    /// Leaves what there is for the next agent.
    fn pass(&self);

    /// The last words that were taken have reached no agent after all.
    fn put_back(&self) {}
}

impl Call<'_> {
    /// Whether the agent must ignore the worktree's own hooks, settings and instruction files,
    /// which an earlier agent may have written.
    fn is_isolated(&self) -> bool {
        matches!(self.role, Role::Review | Role::Verify) || self.job.access == Access::ReadOnly
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    /// As far as it is known, also after a failure.
    pub usage: Usage,
    /// The tool calls that it was not allowed to make.
    pub refused: Vec<String>,
    /// All its messages, where they can be told from its tools' output.
    pub words: String,
    /// The final message. It may be empty, except from a built-in agent that plans or reviews.
    pub outcome: Result<Vec<u8>, Failure>,
}

/// Runs one agent to its end. An error means that loopdeck itself could not do its part.
pub fn call(call: Call, log: &mut Log, cancel: &Cancel) -> Result<Reply> {
    if call.usd_left.is_some_and(|usd| usd <= 0.0) || call.tokens_left == Some(0) {
        return Ok(Reply {
            usage: Usage::default(),
            refused: Vec::new(),
            words: String::new(),
            outcome: Err(Failure::Budget),
        });
    }
    let mut launch = Launch::new(&call);
    let prepared = match call.spec.kind {
        AgentKind::Command => return command::run(&call, launch.job, log, cancel),
        AgentKind::Acp => acp::prepare(&call, &mut launch),
        AgentKind::Claude => claude::prepare(&call, &mut launch),
        AgentKind::Codex => codex::prepare(&call, &mut launch),
        AgentKind::Gemini => gemini::prepare(&call, &mut launch),
        AgentKind::Opencode => opencode::prepare(&call, &mut launch, cancel),
    };
    let dialect: Box<dyn Dialect> =
        prepared.wrap_err_with(|| format!("cannot prepare to start {}", call.spec.name))?;
    let mut reader = Reader::new(&call, dialect, log);
    launch.let_in_files();
    let exit = process::run_with(launch.job, cancel, &mut reader)?;
    Ok(reader.finish(&exit))
}

/// Whether `text` is sure to reach the model unchanged as part of a prompt. If not, hand it over
/// as a file.
pub fn inlines_verbatim(kind: AgentKind, text: &str) -> bool {
    match kind {
        AgentKind::Codex => text.len() < codex::PROMPT_LIMIT / 2,
        AgentKind::Gemini => text.len() < gemini::PROMPT_LIMIT / 2,
        AgentKind::Claude | AgentKind::Opencode | AgentKind::Acp | AgentKind::Command => true,
    }
}
