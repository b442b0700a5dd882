//! What a landing is made on, and how its commits reach the base: here, or on the remote first.

use std::collections::BTreeSet;

use color_eyre::eyre::{Result, bail};

use super::batch::Batch;
use crate::git::Upstream;
use crate::ids::CommitId;
use crate::landing::{self, Candidate, LandError};
use crate::process::{Cancel, Log};
use crate::runner::handle::{Progress, TaskHandle};
use crate::runner::message::{tasks_in, trailer};
use crate::task::{Landing, Status, Strategy, Task, ref_for, short};
use crate::text::count;

pub struct Target {
    pub onto: CommitId,
    /// `onto` is the head of the task's open pull request, and not the base's tip.
    pub is_pull_request: bool,
    pub base: CommitId,
    local: CommitId,
    /// Where the base is pushed, with its tip there.
    remote: Option<(Upstream, CommitId)>,
}

pub fn target(handle: &mut TaskHandle, log: &mut Log) -> Result<Target, LandError> {
    let (context, task) = (handle.context, &handle.task);
    let merge = &task.policy.merge;
    let pushed = merge
        .pushes()
        .then(|| context.upstream_to_push(&task.spec.base, merge))
        .transpose()?;
    if let Some(upstream) = context.upstream_of(task)? {
        log.line(&format!("fetching {}", upstream.name()));
        context.fetch(task, &upstream, handle.cancel)?;
    }
    let (local, base) = (context.local_tip(task)?, context.base_tip(task)?);
    let mut remote = None;
    if let Some(upstream) = pushed
        && let Some(theirs) = context.repo.resolve(&upstream.tracking)?
    {
        check_own_commits(handle, &upstream, &theirs, &base)?;
        remote = Some((upstream, theirs));
    }
    let open = (merge.strategy == Strategy::Pr).then(|| context.open_head(task, handle.cancel));
    let open = open.transpose()?.flatten();
    Ok(Target {
        is_pull_request: open.is_some(),
        onto: open.unwrap_or(base.clone()),
        base,
        local,
        remote,
    })
}

/// A push takes along all that the local base has beyond the remote's.
fn check_own_commits(
    handle: &TaskHandle,
    upstream: &Upstream,
    theirs: &CommitId,
    tip: &CommitId,
) -> Result<()> {
    let (context, base) = (handle.context, &handle.task.spec.base);
    // A rebase makes a commit anew, but it must still hold that change and nothing more.
    let is_remade = |landing: &Landing, commit: &CommitId| -> Result<bool> {
        let repo = &context.repo;
        let Some(parent) = repo.resolve(&format!("{commit}^"))? else {
            return Ok(false);
        };
        Ok(landing.commit == *commit
            || repo.commits(&parent, commit)?.len() == 1
                && repo.merge(&landing.onto, &parent, &landing.commit)?.tree
                    == repo.tree_of(commit)?)
    };
    // One that was pushed and is missing there has been taken back by someone.
    let is_landed = |(commit, message): &(CommitId, String)| {
        let mut tasks = tasks_in(message)
            .filter(|id| context.store.exists(id))
            .filter_map(|id| context.task(&id).ok());
        tasks.any(|task| {
            let landing = task.landing.as_ref().filter(|it| it.pushed_to.is_none());
            task.status == Status::Merged
                && landing.is_some_and(|it| is_remade(it, commit).unwrap_or(false))
        })
    };
    let mut others = context.repo.line_of_commits(theirs, tip)?;
    others.retain(|it| !is_landed(it));
    match others.first() {
        Some((first, _)) => bail!(
            "{base} has {} that {} lacks and loopdeck did not land, or that was taken back there, from {} on; push that yourself if it belongs there, or else take it off {base}",
            count(others.len(), "commit"),
            upstream.name(),
            short(first)
        ),
        None => Ok(()),
    }
}

/// Refuses a push that would leave the remote with more than the approved change.
pub fn check_history(handle: &TaskHandle, onto: &CommitId) -> Result<()> {
    let (task, repo) = (&handle.task, handle.repo());
    if !task.policy.merge.pushes() {
        return Ok(());
    }
    // A push that a kill cut off may have arrived long after.
    if let Some(earlier) = repo.resolve(&ref_for(task.id(), "landed"))?
        && repo.is_ancestor(&earlier, onto)?
        && (repo.read_commit(&earlier)?.1).contains(&format!("{}\n", trailer(task.id())))
        && !handle.context.is_backed_out(&earlier, onto)?
    {
        bail!(
            "an earlier round of it was pushed after all, as {0}; `git revert {0}`, push that, and approve again",
            short(&earlier)
        );
    }
    // A merge commit takes along every base that the task, or one under it, has ever stood on.
    let mut stack =
        Vec::from_iter((task.policy.merge.strategy == Strategy::Merge).then(|| task.clone()));
    while let Some(parent) = stack.last().and_then(|it| it.spec.on.as_ref()) {
        stack.push(handle.context.task(parent)?);
    }
    let rounds = stack.iter().flat_map(|it| &it.rounds);
    for base in BTreeSet::from_iter(rounds.map(|it| &it.from.merge_base)) {
        let is_parents = (stack.iter().skip(1).flat_map(Task::commits)).any(|it| it.id == *base);
        if !is_parents && !repo.is_ancestor(base, onto)? {
            bail!(
                "the task began on {}, which {} no longer holds, and a merge would push that; land it with strategy = \"squash\"",
                short(base),
                task.spec.base
            );
        }
    }
    Ok(())
}

/// Each member's landing is recorded first, so that after a crash the base says what happened.
pub fn all(
    batch: &mut Batch,
    members: &[usize],
    candidates: &[Candidate],
    target: &Target,
) -> Result<(), LandError> {
    let tip = &candidates[candidates.len() - 1].commit;
    if let Some((upstream, theirs)) = &target.remote {
        // The gate took its time. A push to a branch that was set back would restore what it dropped.
        batch.with(members[0], |handle, _| {
            has_not_moved(handle, upstream, theirs, handle.cancel)
        })?;
    }
    for (member, candidate) in members.iter().zip(candidates) {
        batch.with(*member, |handle, _| -> Result<()> {
            let told = handle.task.notices.clone();
            let mut notices = candidate
                .notices
                .iter()
                .filter(|text| told.iter().all(|it| it.text != **text));
            notices.try_for_each(|text| handle.notice(text.clone()))?;
            handle
                .repo()
                .pin(&ref_for(handle.task.id(), "landed"), &candidate.commit)?;
            handle.report(Progress::Landing(Landing {
                onto: candidate.onto.clone(),
                commit: candidate.commit.clone(),
                pushed_to: target.remote.as_ref().map(|it| it.0.tracking.clone()),
                is_on_ungated: candidate.onto != target.onto && candidate.onto != candidate.commit,
            }))
        })?;
    }
    batch.with(members[members.len() - 1], |handle, log| {
        if let Some((upstream, theirs)) = target.remote.as_ref().filter(|it| it.1 != *tip) {
            log.line(&format!("pushing {} to {}", short(tip), upstream.name()));
            if let Err(error) =
                handle
                    .context
                    .push(&handle.task, tip, upstream, None, handle.cancel)
            {
                log.line(&format!("{error:#}"));
                // Someone got there first, or the push went through and its answer was lost or cut off by a kill.
                let after_a_kill = Cancel::never();
                let cancel = if handle.cancel.is_set() {
                    &after_a_kill
                } else {
                    handle.cancel
                };
                match has_not_moved(handle, upstream, theirs, cancel) {
                    Err(LandError::BaseMoved) if handle.context.base_holds(&handle.task)? => {}
                    Err(LandError::BaseMoved) => return Err(LandError::BaseMoved),
                    _ => {
                        return Err(error
                            .wrap_err(format!("could not push to {}", upstream.name()))
                            .into());
                    }
                }
            }
        }
        move_base(handle, target, tip, log)
    })
}

/// Once the remote holds a landing, a local base that cannot follow is only noted.
pub fn move_base(
    handle: &mut TaskHandle,
    target: &Target,
    tip: &CommitId,
    log: &mut Log,
) -> Result<(), LandError> {
    let (context, base) = (handle.task_context(), handle.task.spec.base.clone());
    let moved = match target.local == *tip {
        true => Ok(()),
        false => landing::publish(&context, &base, &target.local, tip),
    };
    match moved {
        Ok(()) => log.line(&format!("{base} is now at {}", short(tip))),
        Err(error) if target.remote.is_none() => return Err(error),
        Err(error) => {
            let why = match error {
                // What follows is advice on approving again.
                LandError::Refused(why) => why.split(';').next().unwrap_or_default().to_owned(),
                _ => "it moved meanwhile".to_owned(),
            };
            handle.notice(format!(
                "it is pushed, but your {base} was left as it was ({why}); `git pull` brings it in"
            ))?;
        }
    }
    Ok(())
}

fn has_not_moved(
    handle: &TaskHandle,
    upstream: &Upstream,
    seen: &CommitId,
    cancel: &Cancel,
) -> Result<(), LandError> {
    handle.context.fetch(&handle.task, upstream, cancel)?;
    match handle.repo().resolve(&upstream.tracking)?.as_ref() == Some(seen) {
        true => Ok(()),
        false => Err(LandError::BaseMoved),
    }
}
