//! The gate: runs the project's checks on a commit, in a checkout that no agent has touched.

mod base;
mod edited;
mod proofs;

use std::path::PathBuf;

use color_eyre::eyre::Result;
use serde::{Deserialize, Serialize};

pub use base::{BaseVerdict, check_base};
pub use edited::{EditedChecks, revert_checks};
pub use proofs::{ProofRun, run_proofs};

use crate::git::{Repo, Worktree};
use crate::ids::CommitId;
use crate::process::Log;
use crate::remote::{self, Work};
use crate::store::{Line, Lock};
use crate::task::GateResult;
use crate::text::listed;
use crate::threads::at_once;
use crate::workdir::{FailedCommand, Kind, TaskContext};

/// One list of commands, for one task.
pub struct Gate<'a> {
    pub context: &'a TaskContext,
    pub commands: &'a [String],
    /// A landing goes ahead of other gates that wait.
    pub is_landing: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Verdict {
    pub result: GateResult,
    /// What made it red before a command of the gate ran.
    pub failed_setup: Option<FailedCommand>,
    /// Says which files a green gate changed: it has not tested the commit.
    pub altered: Option<String>,
    /// Why else a green result may not hold for the commit.
    pub doubts: Vec<String>,
    empty_submodules: Vec<String>,
}

impl Verdict {
    pub fn is_green(&self) -> bool {
        self.result != GateResult::Failed
    }
}

impl<'a> Gate<'a> {
    pub fn of_landings(context: &'a TaskContext) -> Self {
        let policy = &context.policy;
        Self {
            context,
            commands: policy.merge.gate.as_ref().unwrap_or(&policy.gate.commands),
            is_landing: true,
        }
    }

    /// `None` when cancelled.
    pub fn in_clean_checkout(&self, commit: &CommitId, log: &mut Log) -> Result<Option<Verdict>> {
        if let Some(worker) = &self.context.policy.gate.worker {
            return self.on_worker(worker, commit, log);
        }
        let Some(_slot) = self.slot(log)? else {
            return Ok(None);
        };
        let checkout = self.context.borrow(Kind::Gate, commit)?;
        let set_up = self.context.set_up_exactly(&checkout, commit, log)?;
        match set_up.failed {
            Some(failed) if failed.was_cancelled() => Ok(None),
            Some(failed) => Ok(Some(Verdict {
                result: GateResult::Failed,
                failed_setup: Some(failed),
                altered: None,
                doubts: Vec::new(),
                empty_submodules: Vec::new(),
            })),
            None => self.run(&checkout, commit, &set_up.never_commit, log),
        }
    }

    fn on_worker(&self, worker: &str, commit: &CommitId, log: &mut Log) -> Result<Option<Verdict>> {
        let (context, work) = (self.context, Work::Gate(self.commands.to_vec()));
        let checkout = context.checkout.as_deref();
        let (filtered, verdict) = at_once(
            || checkout.map_or(Ok(Vec::new()), Repo::filtered_files),
            || remote::check::<Verdict>(context, worker, commit, work, self.is_landing, log),
        );
        let Some(mut verdict) = verdict? else {
            return Ok(None);
        };
        let is_here =
            |path: &&String| checkout.is_some_and(|it| it.join(path).join(".git").exists());
        let submodules = verdict.empty_submodules.iter().filter(is_here);
        let lacking = Vec::from_iter(submodules.cloned().chain(filtered?));
        if verdict.is_green() && !lacking.is_empty() {
            let files = listed(&lacking);
            (verdict.doubts).push(format!(
                "the gate ran on {worker} without the content of {files}"
            ));
        }
        Ok(Some(verdict))
    }

    /// In a worktree that holds `commit`, with whatever else is there. `None` when cancelled.
    pub fn in_worktree(
        &self,
        worktree: &Worktree,
        commit: &CommitId,
        never_commit: &[PathBuf],
        log: &mut Log,
    ) -> Result<Option<Verdict>> {
        let Some(_slot) = self.slot(log)? else {
            return Ok(None);
        };
        self.run(worktree, commit, never_commit, log)
    }

    /// One of `gate.max_parallel`. `None` when cancelled.
    fn slot(&self, log: &mut Log) -> Result<Option<Lock>> {
        let (store, count) = (&self.context.store, self.context.policy.gate.max_parallel);
        let line = Line {
            lock: store.lock_path("gate-line"),
            is_landing: self.is_landing,
            cancel: &self.context.cancel,
        };
        let slot = |number| ((), store.lock_path(&format!("gate-{number}")));
        let taken = line.take(
            || (0..count.max(1)).map(slot).collect(),
            || log.line("(waited for other gates to finish)"),
        );
        Ok(taken?.map(|(_, lock)| lock))
    }

    fn run(
        &self,
        worktree: &Worktree,
        commit: &CommitId,
        never_commit: &[PathBuf],
        log: &mut Log,
    ) -> Result<Option<Verdict>> {
        let Some(result) = self.with_retries(worktree, log)? else {
            return Ok(None);
        };
        let (mut altered, mut doubts) = (Vec::new(), Vec::new());
        if result != GateResult::Failed {
            altered = worktree.altered(commit, never_commit)?;
            doubts = self.context.doubts(worktree)?;
        }
        Ok(Some(Verdict {
            result,
            failed_setup: None,
            altered: (!altered.is_empty()).then(|| {
                let files = listed(&altered);
                format!("the gate passed after changing {files}, and those changes will not land")
            }),
            doubts,
            empty_submodules: worktree.empty_submodules()?,
        }))
    }

    /// A time-out is a red gate.
    fn with_retries(&self, worktree: &Worktree, log: &mut Log) -> Result<Option<GateResult>> {
        let (context, policy) = (self.context, &self.context.policy.gate);
        for retry in 0..=policy.retries {
            if retry > 0 {
                log.line(&format!("retry {retry} of {}", policy.retries));
            }
            match context.run_commands(
                "gate",
                self.commands,
                worktree.path(),
                policy.timeout,
                log,
            )? {
                None if retry == 0 => return Ok(Some(GateResult::Passed)),
                None => return Ok(Some(GateResult::PassedOnRetry)),
                Some(failed) if failed.was_cancelled() => return Ok(None),
                Some(_) => {}
            }
        }
        Ok(Some(GateResult::Failed))
    }
}
