//! Runs the project's checks, on a task's commit or on the base without it.

use color_eyre::eyre::Result;

use super::{Flow, Runner, failed};
use crate::checks::ignored_sources;
use crate::gate::{self, BaseVerdict, EditedChecks, Gate, Verdict};
use crate::git::Author;
use crate::landing::edited_hooks;
use crate::process::Log;
use crate::task::{
    Commit, Event, GateKind, GateResult, GateRun, LeftOut, Outcome, Reason, StepKind, ref_for,
    short,
};
use crate::text::listed;
use crate::workdir::TaskContext;

fn gate_of(context: &TaskContext) -> Gate<'_> {
    Gate {
        context,
        commands: &context.policy.gate.commands,
        is_landing: false,
    }
}

impl Runner {
    pub(super) fn gate(&mut self, kind: GateKind) -> Result<Flow> {
        match kind {
            GateKind::Clean => self.take_in_mended_base()?,
            GateKind::Worktree => self.refresh_setup(&self.head()?.id)?,
            GateKind::BaseChecks => {}
        }
        let mut log = self.begin(StepKind::Gate, None)?;
        if self.task().policy.gate.commands.is_empty() {
            log.line("no gate is configured");
            return self.end(Outcome::Gated(GateResult::None));
        }
        let context = self.context();
        let run = match kind {
            GateKind::BaseChecks => self.gate_with_base_checks(&context, &mut log)?,
            _ => self.gate_head(kind, &context, &mut log)?,
        };
        drop(log);
        self.save_and_reset("files that changed during the gate were set aside")?;
        self.end(run.map_or(Outcome::Cancelled, |run| Outcome::GateRan(Box::new(run))))
    }

    fn gate_head(
        &self,
        kind: GateKind,
        context: &TaskContext,
        log: &mut Log,
    ) -> Result<Option<GateRun>> {
        let (gate, head, task) = (gate_of(context), self.head()?, self.task());
        let (repo, worktree) = (&context.repo, self.worktree()?);
        let left_out = context.left_out(&worktree, &task.never_commit)?;
        let verdict = if kind == GateKind::Clean {
            gate.in_clean_checkout(&head.id, log)?
        } else {
            log.line("the gate is red in a clean checkout; trying the task's worktree");
            gate.in_worktree(&worktree, &head.id, &task.never_commit, log)?
        };
        let Some(verdict) = verdict else {
            return Ok(None);
        };
        let mut run = GateRun::new(kind, verdict.result);
        if verdict.is_green() {
            if kind == GateKind::Worktree {
                run.cautions.push(missing_setup(&task.spec.base, &left_out));
            }
            run.cautions.extend(verdict.cautions);
            let hooks = edited_hooks(repo, &head.merge_base, &head.tree)?;
            if !hooks.is_empty() {
                run.cautions
                    .push(format!("it changes the commit hooks: {}", listed(&hooks)));
            }
            let edited = EditedChecks::of(repo, &head, gate.commands)?;
            run.edited_checks = edited.paths();
            // No test needs them, or the gate would be red, but they are lost with the worktree.
            let lost = ignored_sources(&left_out.own, &edited.changed_files());
            if !lost.is_empty() {
                let files = listed(&lost);
                run.cautions.push(format!(
                    "git ignores these files, so they will not land: {files}"
                ));
            }
        }
        Ok(Some(GateRun { left_out, ..run }))
    }

    fn gate_with_base_checks(
        &mut self,
        context: &TaskContext,
        log: &mut Log,
    ) -> Result<Option<GateRun>> {
        let (gate, head, repo) = (gate_of(context), self.head()?, &context.repo);
        let edited = EditedChecks::of(repo, &head, gate.commands)?;
        let files = listed(&edited.paths());
        log.line(&format!("gating again, with the base's {files} put back"));
        let text = "Put the base's checks back";
        let commit = repo.commit_tree(&edited.tree()?, &[&head.id], text, Author::Loopdeck)?;
        let task = self.task();
        let verdict = match task.rounds.last().is_some_and(|it| task.needs_worktree(it)) {
            true => self.gate_in_worktree_at(&gate, &commit, log)?,
            false => gate.in_clean_checkout(&commit, log)?,
        };
        let Some(verdict) = verdict else {
            return Ok(None);
        };
        let mut run = GateRun::new(GateKind::BaseChecks, verdict.result);
        if !verdict.is_green() {
            let red: Vec<_> = self
                .task()
                .red_commits
                .iter()
                .map(|it| &it.commit)
                .collect();
            run.cautions.extend(edited.caution(&red)?);
        }
        Ok(Some(run))
    }

    fn gate_in_worktree_at(
        &mut self,
        gate: &Gate,
        commit: &str,
        log: &mut Log,
    ) -> Result<Option<Verdict>> {
        self.save_and_reset("edits made between steps were set aside")?;
        let (worktree, never_commit) = (self.worktree()?, self.task().never_commit.clone());
        worktree.restore(None, commit, &never_commit)?;
        let verdict = gate.in_worktree(&worktree, commit, &never_commit, log);
        self.come_back("files that changed during the gate were set aside")?;
        verdict
    }

    /// After a stop at a red base, the user has most likely mended that base.
    fn take_in_mended_base(&mut self) -> Result<()> {
        let (repo, task, head) = (self.site.repo.clone(), self.task(), self.head()?);
        if !task.state.ignores_red_base
            || task.state.base_gate != Some((head.merge_base.clone(), false))
        {
            return Ok(());
        }
        let Some(tip) = repo
            .branch_tip(&task.spec.base)?
            .filter(|tip| *tip != head.merge_base)
        else {
            return Ok(());
        };
        let merged = repo.merge(&head.merge_base, &tip, &head.id)?;
        if !merged.conflicts.is_empty() {
            return Ok(());
        }
        let text = format!("Merge {}", task.spec.base);
        let id = repo.commit_tree(&merged.tree, &[&head.id, &tip], &text, Author::Loopdeck)?;
        repo.pin(&ref_for(task.id(), &format!("merge-{}", short(&id))), &id)?;
        self.journal.append([Event::Rebased(Commit {
            id,
            tree: merged.tree,
            merge_base: tip,
        })])?;
        self.restore_head()?;
        self.journal.append([Event::Restored])
    }

    pub(super) fn gate_base(&mut self) -> Result<Flow> {
        let mut log = self.begin(StepKind::BaseGate, None)?;
        let (context, task) = (self.context(), self.task());
        let red = task
            .rounds
            .last()
            .and_then(|round| task.step(round.gate.as_ref()?.step));
        let since = red.map_or(task.updated_at, |step| step.started_at);
        let verdict = gate::check_base(
            &gate_of(&context),
            &self.head()?.merge_base,
            since,
            &mut log,
        );
        self.end(match verdict {
            Ok(BaseVerdict::Green) => Outcome::BaseGated { green: true },
            Ok(BaseVerdict::Red) => Outcome::BaseGated { green: false },
            Ok(BaseVerdict::Cancelled) => Outcome::Cancelled,
            Ok(BaseVerdict::SetupFailed(command)) => failed(Reason::Setup, command.to_string()),
            Err(error) => failed(Reason::Setup, format!("{error:#}")),
        })
    }
}

fn missing_setup(base: &str, left_out: &LeftOut) -> String {
    let lacks = match (&left_out.own[..], &left_out.provided[..]) {
        ([], []) => "what it needs".to_owned(),
        ([], provided) => format!("what an agent added to {}", listed(provided)),
        (own, _) => listed(own),
    };
    format!(
        "the gate passed only in the task's worktree, and {base} fails it in a clean checkout too: have worktree.setup or worktree.copy provide {lacks}"
    )
}
