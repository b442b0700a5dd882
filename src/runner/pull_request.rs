//! Lands a commit as a pull request.

use color_eyre::eyre::{Result, ensure};

use super::{Runner, message};
use crate::forge::{self, PullRequest};
use crate::process::{Job, Log};
use crate::task::{Event, Round};
use crate::text::one_line;

impl Runner {
    pub(super) fn open_pull_request(
        &mut self,
        round: &Round,
        commit: &str,
        log: &mut Log,
    ) -> Result<()> {
        let task = self.task();
        let request = PullRequest {
            fork_owner: forge::fork_owner(&self.site.repo.remotes()?, &task.policy.merge.remote),
            branch: task.branch(),
            base: task.spec.base.clone(),
            title: one_line(&task.spec.title),
            body: message::pull_request(task, round),
        };
        log.line(&format!(
            "pushing {} to {}",
            request.branch, task.policy.merge.remote
        ));
        self.site
            .repo
            .push(&task.policy.merge.remote, commit, &request.branch, |argv| {
                let job = Job::new(argv, self.site.checkout_of(task), task.policy.step_timeout);
                let mark = log.mark();
                let exit = self.context().run("land", job, log)?;
                ensure!(exit.success(), "git {exit}: {}", one_line(&log.since(mark)));
                Ok(())
            })?;
        let url = forge::open_pull_request(&self.site.checkout_of(task), &request)?;
        log.line(&url);
        self.journal.append([Event::PullRequestOpened { url }])
    }
}
