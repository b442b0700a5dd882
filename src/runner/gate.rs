//! Runs the project's checks, on a task's commit or on the base without it.

use std::fs;
use std::path::Path;

use color_eyre::eyre::{OptionExt, Result};

use super::site::BASE_GATES;
use super::{Flow, Runner, failed, slots};
use crate::git::Author;
use crate::process::{Exit, Log};
use crate::store::write_atomically;
use crate::task::{Commit, Event, GateResult, Outcome, Reason, StepKind, ref_for, short};

impl Runner {
    pub(super) fn gate(&mut self) -> Result<Flow> {
        self.take_in_mended_base()?;
        let mut log = self.begin(StepKind::Gate, None)?;
        let commands = self.task().policy.gate.commands.clone();
        if commands.is_empty() {
            log.line("no gate is configured");
            return self.end(Outcome::Gated(GateResult::None));
        }
        let result = self.run_gate(&commands, self.worktree()?.path(), &mut log)?;
        drop(log);
        let scan = self.scan()?;
        if self.tidy_from(&scan, "files that changed during the gate were set aside")?
            && result.is_some_and(|result| result != GateResult::Failed)
        {
            self.warn_of_altered_files(&scan.tree)?;
        }
        self.end(result.map_or(Outcome::Cancelled, Outcome::Gated))
    }

    /// A gate that mends what it then tests has not tested the commit.
    fn warn_of_altered_files(&mut self, tree: &str) -> Result<()> {
        let (repo, head) = (&self.site.repo, self.head()?);
        let altered = repo.altered(&head.id, tree)?;
        if altered.is_empty() {
            return Ok(());
        }
        self.caution(head.id, super::message::gate_altered(&altered))
    }

    /// After a stop at a red base, the user has most likely mended that base.
    fn take_in_mended_base(&mut self) -> Result<()> {
        let (repo, task, head) = (self.site.repo.clone(), self.task(), self.head()?);
        if task.course.base_gate != Some((head.fork.clone(), false)) {
            return Ok(());
        }
        let Some(tip) = repo
            .branch_tip(&task.spec.base)?
            .filter(|tip| *tip != head.fork)
        else {
            return Ok(());
        };
        let merged = repo.merge(&head.fork, &tip, &head.id)?;
        if !merged.conflicts.is_empty() {
            return Ok(());
        }
        let text = format!("Merge {}", task.spec.base);
        let id = repo.commit_tree(&merged.tree, &[&head.id, &tip], &text, Author::Loopdeck)?;
        repo.pin(&ref_for(task.id(), &format!("merge-{}", short(&id))), &id)?;
        self.journal.append([Event::Rebased(Commit {
            id,
            tree: merged.tree,
            fork: tip,
        })])?;
        self.restore_head()?;
        self.journal.append([Event::Restored])
    }

    /// `None` when cancelled. A time-out is a red gate.
    pub(super) fn run_gate(
        &self,
        commands: &[String],
        folder: &Path,
        log: &mut Log,
    ) -> Result<Option<GateResult>> {
        let (gate, is_landing) = (&self.task().policy.gate, self.task().approval.is_some());
        let Some(_slot) = slots::gate_slot(
            &self.site.store,
            gate.max_parallel,
            is_landing,
            &self.cancel,
            log,
        )?
        else {
            return Ok(None);
        };
        for retry in 0..=gate.retries {
            if retry > 0 {
                log.line(&format!("retry {retry} of {}", gate.retries));
            }
            match self.run_commands("gate", commands, folder, gate.timeout, log)? {
                None if retry == 0 => return Ok(Some(GateResult::Passed)),
                None => return Ok(Some(GateResult::PassedOnRetry)),
                Some(stopper) if matches!(stopper.exit, Exit::Cancelled) => return Ok(None),
                Some(_) => {}
            }
        }
        Ok(Some(GateResult::Failed))
    }

    /// Once for each commit, however many tasks ask.
    pub(super) fn gate_base(&mut self) -> Result<Flow> {
        let mut log = self.begin(StepKind::BaseGate, None)?;
        let fork = self.head()?.fork;
        let verdict = self
            .site
            .store
            .base_gate_file(&fork, &self.task().policy.gate.commands);
        let Some(_alone) = slots::wait_for(&verdict.with_extension("lock"), &self.cancel)? else {
            return self.end(Outcome::Cancelled);
        };
        let known = fs::read_to_string(&verdict).unwrap_or_default();
        if let Some((colour, task)) = known.split_once(' ') {
            log.line(&format!(
                "the gate is {colour} on {}, as found for {task}",
                short(&fork)
            ));
            return self.end(Outcome::BaseGated {
                green: colour == "green",
            });
        }
        log.line(&format!(
            "gating {} without this task's change",
            short(&fork)
        ));
        let outcome = self
            .gate_apart(&fork, &mut log)
            .unwrap_or_else(|error| failed(Reason::Setup, format!("{error:#}")));
        if let Outcome::BaseGated { green } = outcome {
            let colour = if green { "green" } else { "red" };
            write_atomically(
                &verdict,
                format!("{colour} {}", self.task().id()).as_bytes(),
            )?;
        }
        self.end(outcome)
    }

    /// In a worktree of its own, where nothing that the task built can sway it.
    fn gate_apart(&self, commit: &str, log: &mut Log) -> Result<Outcome> {
        let (repo, task) = (&self.site.repo, self.task());
        let folder = task
            .workspace
            .as_ref()
            .ok_or_eyre("the task has no worktree")?
            .beside(BASE_GATES);
        repo.remove_worktree(&folder)?;
        let worktree = repo.add_worktree(&folder, None, commit)?;
        let mut run = || -> Result<Outcome> {
            self.site.copy_in(task, &worktree)?;
            if let Some(stopper) = self.run_setup(&folder, log)? {
                return Ok(stopper.into_outcome(log));
            }
            let result = self.run_gate(&task.policy.gate.commands, &folder, log)?;
            Ok(
                result.map_or(Outcome::Cancelled, |result| Outcome::BaseGated {
                    green: result != GateResult::Failed,
                }),
            )
        };
        let outcome = run();
        repo.remove_worktree(&folder)?;
        outcome
    }
}
