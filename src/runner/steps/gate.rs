//! Runs the project's checks, on a task's commit or on the base without it.

use color_eyre::eyre::Result;

use super::{StepContext, failed};
use crate::checks::ignored_sources;
use crate::gate::{self, BaseVerdict, EditedChecks, Gate, Verdict};
use crate::ids::{CommitId, TreeId};
use crate::landing::edited_hooks;
use crate::process::Log;
use crate::remote::WorkerFailed;
use crate::runner::protected::planted_among;
use crate::task::{GateKind, GateRun, LeftOut, Outcome, Reason, Round, Work};
use crate::text::listed;
use crate::workdir::TaskContext;

fn gate_of(context: &TaskContext) -> Gate<'_> {
    Gate {
        context,
        commands: &context.policy.gate.commands,
        is_landing: false,
    }
}

pub fn run(step: &mut StepContext, kind: GateKind, log: &mut Log) -> Result<Outcome> {
    let context = step.task_context();
    let run = match kind {
        GateKind::BaseChecks => gate_with_base_checks(step, &context, log)?,
        _ => gate_head(step, kind, &context, log)?,
    };
    step.save_and_reset("files that changed during the gate were set aside")?;
    Ok(run.map_or(Outcome::Cancelled, |run| Outcome::GateRan(Box::new(run))))
}

fn gate_head(
    step: &StepContext,
    kind: GateKind,
    context: &TaskContext,
    log: &mut Log,
) -> Result<Option<GateRun>> {
    let (gate, head, task) = (gate_of(context), step.head()?, &step.task);
    let (repo, worktree) = (&context.repo, step.worktree()?);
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
    let failed_setup = verdict.failed_setup.as_ref();
    run.cautions
        .extend(failed_setup.map(|it| format!("setup fails in a clean checkout: {it}")));
    if verdict.is_green() {
        if kind == GateKind::Worktree {
            let clean = task.rounds.last().and_then(|round| round.gate.as_ref());
            let failed_setup = clean
                .filter(|it| !it.is_green())
                .and_then(|it| it.cautions.first());
            run.cautions.push(match failed_setup {
                Some(why) => format!("the gate passed only in the task's worktree; {why}"),
                None => missing_setup(&task.spec.base, &left_out),
            });
        }
        run.cautions.extend(verdict.altered);
        run.cautions.extend(verdict.doubts);
        let hooks = edited_hooks(context, &head.merge_base, &head.tree)?;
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
        let planted = planted_among(&task.policy, &left_out.own);
        if !planted.is_empty() {
            let files = listed(&planted);
            run.cautions.push(format!(
                "the reviewer may have loaded settings that git ignores: {files}"
            ));
        }
    }
    Ok(Some(GateRun { left_out, ..run }))
}

fn gate_with_base_checks(
    step: &mut StepContext,
    context: &TaskContext,
    log: &mut Log,
) -> Result<Option<GateRun>> {
    let (gate, head, repo) = (gate_of(context), step.head()?, &context.repo);
    let edited = EditedChecks::of(repo, &head, gate.commands)?;
    let commit = edited.put_back(log)?;
    let task = &step.task;
    let verdict = match task.rounds.last().is_some_and(|it| task.needs_worktree(it)) {
        true => gate_in_worktree_at(step, &gate, &commit, log)?,
        false => gate.in_clean_checkout(&commit, log)?,
    };
    let Some(verdict) = verdict else {
        return Ok(None);
    };
    let mut run = GateRun::new(GateKind::BaseChecks, verdict.result);
    if !verdict.is_green() {
        run.cautions.extend(edited.caution(&red_trees(step)?)?);
    }
    Ok(Some(run))
}

/// The task's trees that failed the gate, in a round or merged for a landing.
pub fn red_trees(step: &crate::runner::handle::TaskHandle) -> Result<Vec<TreeId>> {
    let of_rounds = step
        .task
        .red_commits
        .iter()
        .map(|it| Ok(it.commit.tree.clone()));
    let merge_fixes = step
        .task
        .rounds
        .iter()
        .filter(|it| it.work == Work::FixMerge);
    let merged = merge_fixes.map(|Round { from, commit, .. }| {
        Ok((step
            .repo()
            .merge(&from.merge_base, &commit.merge_base, &from.id)?)
        .tree)
    });
    of_rounds.chain(merged).collect()
}

fn gate_in_worktree_at(
    step: &mut StepContext,
    gate: &Gate,
    commit: &CommitId,
    log: &mut Log,
) -> Result<Option<Verdict>> {
    step.save_and_reset("edits made between steps were set aside")?;
    let (worktree, never_commit) = (step.worktree()?, step.task.never_commit.clone());
    worktree.restore(None, commit, &never_commit)?;
    let verdict = gate.in_worktree(&worktree, commit, &never_commit, log);
    step.come_back("files that changed during the gate were set aside")?;
    verdict
}

pub fn run_on_base(step: &StepContext, log: &mut Log) -> Result<Outcome> {
    let (context, task) = (step.task_context(), &step.task);
    let red = task
        .rounds
        .last()
        .and_then(|round| task.step(round.gate.as_ref()?.step));
    let since = red.map_or(task.updated_at, |step| step.started_at);
    let verdict = gate::check_base(&gate_of(&context), &step.head()?.merge_base, since, log);
    Ok(match verdict {
        Ok(BaseVerdict::Green) => Outcome::BaseGated { green: true },
        Ok(BaseVerdict::Red | BaseVerdict::SetupFailed(_)) => Outcome::BaseGated { green: false },
        Ok(BaseVerdict::Cancelled) => Outcome::Cancelled,
        Err(error) if error.is::<WorkerFailed>() => return Err(error),
        Err(error) => failed(Reason::Setup, format!("{error:#}")),
    })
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
