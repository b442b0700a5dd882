//! Makes a task's worktree ready for agents.

use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, eyre};

use super::{Flow, Runner, failed};
use crate::git::Worktree;
use crate::process::Log;
use crate::task::{
    Commit, Event, Outcome, Reason, Source, Status, StepKind, WorktreeState, ref_for, short,
};

impl Runner {
    pub(super) fn set_up(&mut self) -> Result<Flow> {
        if self.task().head.is_none()
            && !self.task().state.ignores_dependencies
            && let Some(why) = self.site.missing_dependency(self.task())?
        {
            return Ok(Flow::Stop(Status::Attention(Reason::Dependency), Some(why)));
        }
        let mut log = self.begin(StepKind::Setup, None)?;
        let outcome = self.make_ready(&mut log).unwrap_or_else(|error| {
            log.line(&format!("{error:#}"));
            failed(Reason::Setup, format!("{error:#}"))
        });
        self.end(outcome)
    }

    fn make_ready(&mut self, log: &mut Log) -> Result<Outcome> {
        let path = self.place()?;
        let left_over = self.site.worktree_of(self.task());
        let worktree = match left_over.clone() {
            Some(worktree) => worktree,
            None => self.add_worktree(&path)?,
        };
        log.line(&format!("worktree {}", path.display()));
        if left_over.is_some() {
            let copied = self.site.copy_in(self.task(), &worktree)?;
            self.set_aside(
                &worktree,
                &copied,
                "what an earlier setup left was set aside",
            )?;
        }
        let set_up = self.context().set_up(&worktree, &self.head()?.id, log)?;
        let never_commit = set_up.never_commit;
        match set_up.failed {
            Some(command) if command.was_cancelled() => return Ok(Outcome::Cancelled),
            Some(command) => return Ok(failed(Reason::Setup, command.to_string())),
            None if self.task().policy.worktree.setup.is_empty() => {}
            None => self.set_aside(
                &worktree,
                &never_commit,
                "setup changed tracked files, which was set aside",
            )?,
        }
        Ok(Outcome::SetUp { never_commit })
    }

    /// Sets the worktree up again if `commit` needs other dependencies than it has. A failure is
    /// left for the gate to find, since the task's own change may be the cause.
    pub(super) fn refresh_setup(&mut self, commit: &str) -> Result<()> {
        let (worktree, context) = (self.worktree()?, self.context());
        if self.task().worktree != WorktreeState::Current
            || !context.is_setup_stale(&worktree, commit)?
        {
            return Ok(());
        }
        let mut log = self.begin(StepKind::Setup, None)?;
        log.line("setting up again, because what setup depends on has changed");
        self.save_and_reset("edits made between steps were set aside")?;
        worktree.restore(None, commit, &self.task().never_commit)?;
        let set_up = context.set_up(&worktree, commit, &mut log)?;
        let never_commit = set_up.never_commit;
        worktree.restore(Some(&self.task().branch()), &self.head()?.id, &never_commit)?;
        self.end(Outcome::SetUp { never_commit }).map(drop)
    }

    /// The branch may have been committed to since its worktree was lost.
    fn add_worktree(&mut self, path: &Path) -> Result<Worktree> {
        let (repo, branch, head) = (self.site.repo.clone(), self.task().branch(), self.head()?);
        if let Some(tip) = repo.branch_tip(&branch)?.filter(|tip| *tip != head.id) {
            let name = ref_for(self.task().id(), &format!("saved-{}", short(&tip)));
            repo.pin(&name, &tip)?;
            self.notice(
                format!(
                    "{branch} was not at the task's last commit; where it was is kept as {name}"
                ),
                false,
            )?;
        }
        (self.site.pool()).check_out(path, Some(&branch), &head.id, &self.task().policy)
    }

    fn set_aside(
        &mut self,
        worktree: &Worktree,
        never_commit: &[PathBuf],
        what: &str,
    ) -> Result<()> {
        if self.save(&worktree.scan(never_commit)?, what)? {
            worktree.restore(Some(&self.task().branch()), &self.head()?.id, never_commit)?;
        }
        Ok(())
    }

    /// Chooses the folder, the ports and the first commit, and records them.
    fn place(&mut self) -> Result<PathBuf> {
        let task = self.task();
        let start = match &task.head {
            Some(head) => head.clone(),
            None => self.first_commit()?,
        };
        let workspace = self.site.place(task)?;
        let path = workspace.path.clone();
        self.journal.append([Event::Placed { workspace, start }])?;
        Ok(path)
    }

    fn first_commit(&self) -> Result<Commit> {
        let (repo, spec) = (&self.site.repo, &self.task().spec);
        let tip = repo
            .branch_tip(&spec.base)?
            .ok_or_else(|| eyre!("the base branch {} no longer exists", spec.base))?;
        let (id, merge_base) = match &spec.source {
            Source::Branch { name, commit } => {
                let merge_base = repo
                    .merge_base(commit, &tip)?
                    .ok_or_else(|| eyre!("{name} shares no history with {}", spec.base))?;
                (commit.clone(), merge_base)
            }
            _ => (tip.clone(), tip),
        };
        Ok(Commit {
            tree: repo.tree_of(&id)?,
            id,
            merge_base,
        })
    }
}
