//! The steps. Each is a function from a [`StepContext`] to an outcome, and writes no journal.
//!
//! A new kind of step is a file here and an arm in [`run`]; `docs/architecture.md` has the rest.

mod agent_call;
mod arbitrate;
mod batch;
mod elsewhere;
mod gate;
mod history;
mod inbox;
mod land;
mod make;
mod plan;
pub(super) mod prompt_context;
mod prove;
mod publish;
mod pull_request;
mod review;
mod setup;
mod verify;

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;

use color_eyre::eyre::{Result, WrapErr};

use super::admission::Admitted;
use super::handle::TaskHandle;
use super::repo_context::SCRATCH;
use crate::ids::StepId;
use crate::process::Log;
use crate::remote::WorkerFailed;
use crate::store::make_parent;
use crate::task::{Allowance, Event, Outcome, Reason, Status, Step, StepPlan, Usage};

/// A state to stop in, whatever the loop would do next, and why.
pub type Stop = (Status, Option<String>);

/// One step's identity, folder and budget, with its view of the task.
pub struct StepContext<'a> {
    handle: TaskHandle<'a>,
    id: StepId,
    plan: StepPlan,
    allowance: Allowance,
    /// Kept here so that no later error loses it.
    usage: Option<Usage>,
    /// All that its agent said, the answer included.
    words: String,
    /// How many of the task's messages its maker had by the end.
    messages_given: usize,
    events: Vec<Event>,
    stop: Option<Stop>,
}

pub struct StepResult {
    /// An error is loopdeck's own: git or the disk failed.
    pub outcome: Result<Outcome>,
    pub usage: Option<Usage>,
    /// Recorded together with its end.
    pub events: Vec<Event>,
    /// The state that a landing leaves the task in.
    pub stop: Option<Stop>,
}

pub fn run(handle: TaskHandle, id: StepId, admitted: Admitted, mut log: Log) -> StepResult {
    let mut context = StepContext {
        handle,
        id,
        plan: admitted.plan,
        allowance: admitted.allowance,
        usage: None,
        words: String::new(),
        messages_given: 0,
        events: Vec::new(),
        stop: None,
    };
    let (step, log) = (&mut context, &mut log);
    let outcome = match step.plan.step {
        _ if let Err(error) = step.make_scratch() => Err(error),
        Step::Setup => setup::run(step, log),
        Step::Plan => plan::run(step, log),
        Step::Make(work) => make::run(step, work, admitted.trial_merge.as_ref(), log),
        Step::Gate(kind) => gate::run(step, kind, log),
        Step::BaseGate => gate::run_on_base(step, log),
        Step::Review => review::run(step, log),
        Step::Verify => verify::run(step, log),
        Step::Prove => prove::run(step, log),
        Step::Arbitrate => arbitrate::run(step, log),
        Step::Land => land::run(step, log),
    };
    let outcome = outcome.or_else(|error| {
        let WorkerFailed(why) = error.downcast()?;
        Ok(failed(Reason::Worker, why))
    });
    if step.plan.agent.is_some() {
        // Removed, so that no role finds what was left for another.
        let _ = std::fs::remove_dir_all(step.scratch());
        match &outcome {
            // Each host's cause is there already.
            Ok(Outcome::Failed {
                reason: Reason::Worker,
                ..
            }) => {}
            Ok(Outcome::Failed { message, .. } | Outcome::Limited { message, .. }) => {
                log.line(message)
            }
            _ => {}
        }
    } else if let Err(error) = step.note_shared_changes() {
        log.line(&format!("{error:#}"));
    }
    StepResult {
        outcome,
        usage: context.usage,
        events: context.events,
        stop: context.stop,
    }
}

impl StepContext<'_> {
    fn make_scratch(&self) -> Result<()> {
        if self.plan.agent.is_some() {
            let scratch = self.scratch();
            make_parent(&scratch.join("file"))
                .wrap_err_with(|| format!("cannot make {}", scratch.display()))?;
        }
        Ok(())
    }

    /// The worker that runs its agent.
    fn worker(&self) -> Option<&str> {
        self.task.worker_for(self.plan.step.kind(), self.plan.seat)
    }

    /// A folder outside the worktree for files that this step's agent may read.
    fn scratch(&self) -> PathBuf {
        let all = self.task.workspace.as_ref().map(|it| it.beside(SCRATCH));
        all.unwrap_or_default().join(self.id.to_string())
    }
}

impl<'a> Deref for StepContext<'a> {
    type Target = TaskHandle<'a>;

    fn deref(&self) -> &Self::Target {
        &self.handle
    }
}

impl DerefMut for StepContext<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.handle
    }
}

fn failed(reason: Reason, message: impl Into<String>) -> Outcome {
    Outcome::Failed {
        reason,
        message: message.into(),
        fatal: false,
    }
}
