//! The base's upstream: fetching it, choosing between it and the local branch, and pushing.

use std::time::{Duration, SystemTime};

use color_eyre::eyre::{Result, WrapErr, bail, eyre};

use super::RepoContext;
use crate::git::Upstream;
use crate::ids::CommitId;
use crate::process::{self, Cancel, Job};
use crate::store::{Lock, stable_hash, write_atomically};
use crate::task::{MergePolicy, Task};
use crate::text::{one_line, truncate};

const FETCH_LIMIT: Duration = Duration::from_secs(300);
/// A job has no terminal to ask on, and these keep it from asking in a window.
const NO_PROMPTS: [(&str, &str); 4] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("GCM_INTERACTIVE", "never"),
];

impl RepoContext {
    pub fn upstream_to_push(&self, base: &str, merge: &MergePolicy) -> Result<Upstream> {
        match self.repo.upstream(base, Some(&merge.remote))? {
            None => bail!(
                "merge.push is on, but {base} has no upstream and there is no remote {}",
                merge.remote
            ),
            // A branch made from origin/main tracks that, and must not be pushed to it.
            Some(other) if other.branch != format!("refs/heads/{base}") => bail!(
                "merge.push is on, but the upstream of {base} is {}, which has another name; `git push -u {} {base}` gives it its own",
                other.name(),
                other.remote
            ),
            Some(upstream) => Ok(upstream),
        }
    }

    /// The base's upstream, if the task works from that.
    pub fn upstream_of(&self, task: &Task) -> Result<Option<Upstream>> {
        let (base, merge) = (&task.spec.base, &task.policy.merge);
        match merge.pushes() || merge.follow && task.pull_request.is_some() {
            true => self.repo.upstream(base, Some(&merge.remote)),
            false if merge.fetch => self.repo.upstream(base, None),
            false => Ok(None),
        }
    }

    pub fn local_tip(&self, task: &Task) -> Result<CommitId> {
        let name = &task.spec.base;
        let tip = self.repo.branch_tip(name)?;
        tip.ok_or_else(|| eyre!("the base branch {name} no longer exists"))
    }

    /// Whichever of the local and the last fetched tip holds the other.
    pub fn base_tip(&self, task: &Task) -> Result<CommitId> {
        let local = self.local_tip(task)?;
        let Some(upstream) = self.upstream_of(task)? else {
            return Ok(local);
        };
        match self.repo.resolve(&upstream.tracking)? {
            // What a pull request must merge with is the remote's base, whatever this one holds.
            Some(theirs) if task.pull_request.is_some() => Ok(theirs),
            Some(theirs) => match self.repo.lag_behind(&task.spec.base, &upstream)? {
                None => Ok(local),
                Some(lag) if lag.ahead == 0 => Ok(theirs),
                Some(lag) => bail!("{} and {} have diverged: {lag}", lag.branch, lag.upstream),
            },
            None => Ok(local),
        }
    }

    /// Of several that ask at once, those that waited for a whole fetch make none of their own.
    pub fn fetch(&self, task: &Task, upstream: &Upstream, cancel: &Cancel) -> Result<()> {
        let (asked, name) = (SystemTime::now(), stable_hash(upstream.tracking.as_bytes()));
        let lock = self.store.lock_path(&format!("fetch-{name}"));
        let _alone = loop {
            match Lock::try_take(&lock)? {
                Some(held) => break held,
                None if cancel.sleep(Duration::from_millis(20)) => bail!("the fetch was cancelled"),
                None => {}
            }
        };
        let (stamp, started) = (lock.with_extension("started"), SystemTime::now());
        let last = std::fs::read(&stamp)
            .ok()
            .and_then(|it| serde_json::from_slice(&it).ok());
        if last.is_some_and(|last: SystemTime| (asked..started).contains(&last)) {
            return Ok(());
        }
        let flags = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--no-auto-gc",
        ];
        let refspec = format!("+{}:{}", upstream.branch, upstream.tracking);
        let args = [
            &flags[..],
            &["--end-of-options", &upstream.remote, &refspec],
        ]
        .concat();
        self.git_over_network(task, &args, FETCH_LIMIT, cancel)
            .wrap_err_with(|| format!("cannot fetch {}", upstream.name()))?;
        write_atomically(&stamp, &serde_json::to_vec(&started)?)
    }

    /// `lease` is a commit of ours that the push may replace. Without one it can only add.
    pub fn push(
        &self,
        task: &Task,
        commit: &CommitId,
        to: &Upstream,
        lease: Option<&CommitId>,
        cancel: &Cancel,
    ) -> Result<()> {
        let lease = lease.map(|ours| format!("--force-with-lease={}:{ours}", to.branch));
        let refspec = format!("{commit}:{}", to.branch);
        let mut args = vec!["push", "--quiet", "--no-follow-tags"];
        args.extend(
            lease
                .as_deref()
                .into_iter()
                .chain(["--end-of-options", &to.remote, &refspec]),
        );
        self.git_over_network(task, &args, task.policy.step_timeout, cancel)?;
        self.repo.pin(&to.tracking, commit)
    }

    /// In the user's checkout, so that their config and hooks apply, and under a guard.
    fn git_over_network(
        &self,
        task: &Task,
        args: &[&str],
        limit: Duration,
        cancel: &Cancel,
    ) -> Result<()> {
        let mut job = Job::new(["git"].iter().chain(args), self.checkout_of(task), limit);
        job.env = NO_PROMPTS
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        (job.merge_stderr, job.owner) = (true, task.runner.map(|_| self.owner(task)));
        let ran = process::capture(job, cancel)?;
        let said = String::from_utf8_lossy(&ran.stdout);
        let cause = Vec::from_iter(said.lines().filter(|line| !line.starts_with("hint:")));
        match ran.exit.success() {
            true => Ok(()),
            false if cause.is_empty() => bail!("git {}, and said nothing", ran.exit),
            false => bail!(
                "git {}: {}",
                ran.exit,
                truncate(&one_line(&cause.join(" ")), 600)
            ),
        }
    }
}
