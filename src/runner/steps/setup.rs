//! Makes a task's worktree ready for agents.

use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, eyre};

use super::{StepContext, failed};
use crate::git::Worktree;
use crate::ids::CommitId;
use crate::process::Log;
use crate::runner::handle::Progress;
use crate::task::{Commit, Outcome, Reason, Source, Status, WorktreeState};

pub fn run(step: &mut StepContext, log: &mut Log) -> Result<Outcome> {
    if let Some(commit) = step.plan.commit.clone().filter(|_| step.task.set_up) {
        return run_again(step, &commit, log);
    }
    let (context, is_first) = (step.context, step.task.head.is_none());
    if is_first && let Some(upstream) = context.upstream_of(&step.task)? {
        log.line(&format!("fetching {}", upstream.name()));
        match context.fetch(&step.task, &upstream, step.cancel) {
            Ok(()) => {}
            Err(_) if step.cancel.is_set() => return Ok(Outcome::Cancelled),
            // A night's work is worth more than a fresh start, and the landing fetches again.
            Err(error) => {
                step.notice(format!("it starts from what was last fetched: {error:#}"))?
            }
        }
    }
    match is_first.then(|| {
        context
            .foundation(&step.task)
            .and_then(|_| context.missing_dependency(&step.task))
    }) {
        Some(Ok(Some(why))) => {
            step.stop = Some((Status::Attention(Reason::Dependency), Some(why)));
            return Ok(Outcome::Cancelled);
        }
        Some(Err(error)) => {
            let (reason, message) = (Reason::Setup, format!("{error:#}"));
            log.line(&message);
            return Ok(Outcome::Failed {
                reason,
                message,
                fatal: true,
            });
        }
        _ => {}
    }
    Ok(make_ready(step, log).unwrap_or_else(|error| {
        log.line(&format!("{error:#}"));
        failed(Reason::Setup, format!("{error:#}"))
    }))
}

fn make_ready(step: &mut StepContext, log: &mut Log) -> Result<Outcome> {
    let path = place(step)?;
    let left_over = step.context.worktree_of(&step.task);
    let worktree = match left_over.clone() {
        Some(worktree) => worktree,
        None => add_worktree(step, &path)?,
    };
    log.line(&format!("worktree {}", path.display()));
    // A restored task's unfinished edits are not setup's, and go to the next maker.
    let is_half_done = step.task.worktree == WorktreeState::HalfDone;
    let unfinished = is_half_done.then(|| step.context.save_worktree(&step.task));
    let unfinished = unfinished.transpose()?.flatten();
    if left_over.is_some() && !is_half_done {
        let copied = step.context.copy_in(&step.task, &worktree)?;
        set_aside(
            step,
            &worktree,
            &copied,
            "what an earlier setup left was set aside",
        )?;
    }
    let set_up = step
        .setup_context()
        .set_up(&worktree, &step.head()?.id, log)?;
    let never_commit = set_up.never_commit;
    match set_up.failed {
        Some(command) if command.was_cancelled() => return Ok(Outcome::Cancelled),
        Some(command) => return Ok(failed(Reason::Setup, command.to_string())),
        None if step.task.policy.worktree.setup.is_empty() => {}
        None if let Some(saved) = unfinished => {
            let saved = step
                .repo()
                .resolve(&saved)?
                .ok_or_else(|| eyre!("{saved} is gone"))?;
            worktree.restore(
                step.task.worktree_branch().as_deref(),
                &saved,
                &never_commit,
            )?;
        }
        None => set_aside(
            step,
            &worktree,
            &never_commit,
            "setup changed tracked files, which was set aside",
        )?,
    }
    Ok(Outcome::SetUp { never_commit })
}

/// For a `commit` that needs other dependencies than the worktree has. A failure is left for the
/// gate to find, since the task's own change may be the cause.
fn run_again(step: &mut StepContext, commit: &CommitId, log: &mut Log) -> Result<Outcome> {
    log.line("setting up again, because what setup depends on has changed");
    step.save_and_reset("edits made between steps were set aside")?;
    let worktree = step.worktree()?;
    worktree.restore(None, commit, &step.task.never_commit)?;
    let set_up = step.setup_context().set_up(&worktree, commit, log)?;
    let never_commit = set_up.never_commit;
    worktree.restore(
        step.task.worktree_branch().as_deref(),
        &step.head()?.id,
        &never_commit,
    )?;
    Ok(match set_up.failed {
        Some(command) if command.was_cancelled() => Outcome::Cancelled,
        _ => Outcome::SetUp { never_commit },
    })
}

/// The branch may have been committed to since its worktree was lost.
fn add_worktree(step: &mut StepContext, path: &Path) -> Result<Worktree> {
    let (repo, branch, head) = (step.repo(), step.task.worktree_branch(), step.head()?);
    if let Some(branch) = &branch
        && let Some(tip) = repo.branch_tip(branch)?.filter(|tip| *tip != head.id)
    {
        let name = step.context.keep(step.task.id(), &tip)?;
        step.notice(format!(
            "{branch} was not at the task's last commit; where it was is kept as {name}"
        ))?;
    }
    let (policy, owner) = (&step.task.policy, step.context.owner(&step.task));
    (step.context.pool()).check_out(path, branch.as_deref(), &head.id, policy, Some(&owner))
}

fn set_aside(
    step: &mut StepContext,
    worktree: &Worktree,
    never_commit: &[PathBuf],
    what: &str,
) -> Result<()> {
    if step.save(&worktree.scan(never_commit)?, what)? {
        worktree.restore(
            step.task.worktree_branch().as_deref(),
            &step.head()?.id,
            never_commit,
        )?;
    }
    Ok(())
}

/// Chooses the folder, the ports and the first commit, and records them.
fn place(step: &mut StepContext) -> Result<PathBuf> {
    let task = &step.task;
    let start = match &task.head {
        Some(head) => head.clone(),
        None => first_commit(step)?,
    };
    let workspace = step.context.place(task)?;
    let path = workspace.path.clone();
    step.report(Progress::Placed { workspace, start })?;
    Ok(path)
}

fn first_commit(step: &StepContext) -> Result<Commit> {
    let (repo, spec) = (step.repo(), &step.task.spec);
    let base = step.context.base_commit(&step.task)?;
    let Source::Branch { name, commit } = &spec.source else {
        return Ok(base);
    };
    let merge_base = repo
        .merge_base(commit, &base.id)?
        .ok_or_else(|| eyre!("{name} shares no history with {}", spec.base))?;
    Ok(Commit {
        tree: repo.tree_of(commit)?,
        id: commit.clone(),
        merge_base,
    })
}
