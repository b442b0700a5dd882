//! Lands a commit as a pull request, or adds it to the one that is open.

use color_eyre::eyre::{Result, WrapErr};

use super::land::approved_round;
use super::publish::Target;
use crate::forge::{self, PullRequest};
use crate::git::Upstream;
use crate::ids::CommitId;
use crate::landing::{Candidate, LandError};
use crate::process::Log;
use crate::runner::handle::{Progress, TaskHandle};
use crate::runner::message;
use crate::task::{Landing, Task, ref_for};
use crate::text::one_line;

pub fn push(
    handle: &mut TaskHandle,
    candidate: &Candidate,
    target: &Target,
    log: &mut Log,
) -> Result<(), LandError> {
    let (context, task, commit) = (handle.context, handle.task.clone(), &candidate.commit);
    (candidate.notices.iter()).try_for_each(|text| handle.notice(text.clone()))?;
    if *commit == target.base && !target.is_pull_request {
        let (onto, commit) = (commit.clone(), commit.clone());
        let upstream = context.upstream_of(&task)?.map(|it| it.tracking);
        let pushed_to = upstream.filter(|_| context.local_tip(&task).is_ok_and(|it| it != onto));
        return Ok(handle.report(Progress::Landing(Landing {
            onto,
            commit,
            pushed_to,
            is_on_ungated: false,
        }))?);
    }
    context.repo.pin(&ref_for(task.id(), "landed"), commit)?;
    let (branch, remote) = (context.own_branch(&task), &task.policy.merge.remote);
    log.line(&format!("pushing {} to {remote}", task.branch()));
    match target.is_pull_request {
        true => add_to_branch(handle, commit, &target.onto, &branch)?,
        false => start_branch(handle, commit, &branch)?,
    }
    let url = match task.pull_request.clone().filter(|_| target.is_pull_request) {
        Some(url) => url,
        None => {
            let request = PullRequest {
                fork_owner: forge::fork_owner(&context.repo.remotes()?, remote),
                branch: task.branch(),
                base: task.spec.base.clone(),
                title: one_line(&task.spec.title),
                body: message::pull_request(&task, approved_round(&task)?),
            };
            context.within_rate_limit(|| {
                forge::open_pull_request(&context.checkout_of(&task), &request)
            })?
        }
    };
    log.line(&url);
    handle.report(Progress::PullRequestOpened { url })?;
    // The next look at the pull request answers whatever is left.
    if target.is_pull_request
        && let Err(error) = context.look_at_pull_request(&handle.task)
    {
        log.line(&format!("{error:#}"));
    }
    Ok(())
}

/// Holds the last head of the branch that someone else pushed and we built on.
fn shared_ref(task: &Task) -> String {
    format!("refs/loopdeck-shared/{}", task.branch())
}

fn could_not_push(task: &Task) -> String {
    format!(
        "could not push {} to {}",
        task.branch(),
        task.policy.merge.remote
    )
}

fn add_to_branch(
    handle: &TaskHandle,
    commit: &CommitId,
    onto: &CommitId,
    branch: &Upstream,
) -> Result<(), LandError> {
    let (context, task) = (handle.context, &handle.task);
    let has_moved =
        || (context.open_head(task, handle.cancel)).map(|now| now.as_ref() != Some(onto));
    // The gate took its time, and a push to a pull request that has merged would reach nobody.
    if has_moved()? {
        return Err(LandError::BaseMoved);
    }
    if context.repo.resolve(&branch.tracking)?.as_ref() != Some(onto) {
        context.repo.pin(&shared_ref(task), onto)?;
    }
    match context.push(task, commit, branch, None, handle.cancel) {
        Err(_) if has_moved().unwrap_or(false) => Err(LandError::BaseMoved),
        pushed => Ok(pushed.wrap_err_with(|| could_not_push(task))?),
    }
}

/// With no pull request open, a push may replace what is ours alone.
fn start_branch(handle: &TaskHandle, commit: &CommitId, branch: &Upstream) -> Result<()> {
    let (repo, task) = (handle.repo(), &handle.task);
    let shared = repo.resolve(&shared_ref(task))?;
    let lease = repo.resolve(&branch.tracking)?.filter(|ours| {
        let holds = |theirs| repo.is_ancestor(theirs, ours).unwrap_or(true);
        !shared.as_ref().is_some_and(holds) && !repo.is_ancestor(ours, commit).unwrap_or(false)
    });
    let push = |lease| {
        handle
            .context
            .push(task, commit, branch, lease, handle.cancel)
    };
    match push(lease.as_ref()) {
        // The branch may have been deleted since. Without a lease, a push can only add.
        Err(error) if format!("{error:#}").contains("stale info") => push(None),
        pushed => pushed,
    }
    .wrap_err_with(|| could_not_push(task))
}
