//! Lands a commit as a pull request.

use color_eyre::eyre::{Result, ensure};

use super::StepContext;
use crate::forge::{self, PullRequest};
use crate::ids::CommitId;
use crate::process::{Access, Log};
use crate::runner::handle::Progress;
use crate::runner::message;
use crate::task::Round;
use crate::text::one_line;

pub fn open(step: &mut StepContext, round: &Round, commit: &CommitId, log: &mut Log) -> Result<()> {
    let task = &step.task;
    let request = PullRequest {
        fork_owner: forge::fork_owner(&step.repo().remotes()?, &task.policy.merge.remote),
        branch: task.branch(),
        base: task.spec.base.clone(),
        title: one_line(&task.spec.title),
        body: message::pull_request(task, round),
    };
    log.line(&format!(
        "pushing {} to {}",
        request.branch, task.policy.merge.remote
    ));
    step.repo()
        .push(&task.policy.merge.remote, commit, &request.branch, |argv| {
            let (context, checkout) = (step.task_context(), step.context.checkout_of(task));
            let job = context.job(
                "land",
                &checkout,
                Access::ReadOnly,
                task.policy.step_timeout,
            )?;
            let mark = log.mark();
            let exit = context.run(job.running(argv), log)?;
            ensure!(exit.success(), "git {exit}: {}", one_line(&log.since(mark)));
            Ok(())
        })?;
    let url = forge::open_pull_request(&step.context.checkout_of(task), &request)?;
    log.line(&url);
    step.report(Progress::PullRequestOpened { url })
}
