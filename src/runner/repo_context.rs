//! One repository with its store, and the chores that runners and verbs share.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;

use crate::config::{self, Config};
use crate::git::{Author, Repo, Scan, Worktree};
use crate::ids::{CommitId, TaskId};
use crate::process::{Cancel, Owner};
use crate::review::{self, Review};
use crate::store::{Account, Journal, Store, stable_hash};
use crate::task::{
    Commit, Event, Policy, RemedyKind, Task, Workspace, WorktreeState, ref_for, short,
};
use crate::workdir::{self, Kind, Pool};

#[derive(Clone)]
pub struct RepoContext {
    pub repo: Repo,
    pub store: Store,
}

impl RepoContext {
    pub fn discover(cwd: &Path) -> Result<Self> {
        let repo = Repo::discover(cwd)?;
        Ok(Self {
            store: Store::new(repo.common_dir()),
            repo,
        })
    }

    pub fn account(&self) -> Result<Account> {
        Ok(Account::new(config::dirs::state()?))
    }

    pub fn owner(&self, task: &Task) -> Owner {
        self.owner_by_id(task.id())
    }

    pub fn owner_by_id(&self, id: &TaskId) -> Owner {
        Owner {
            marker: stable_hash(self.store.task_dir(id).as_os_str().as_bytes()),
            lock: self.store.step_lock(id),
        }
    }

    /// The checkout that the task was added from or, if that is gone, the main one.
    pub fn checkout_of(&self, task: &Task) -> PathBuf {
        match task.spec.checkout.is_dir() {
            true => task.spec.checkout.clone(),
            false => self
                .repo
                .main_checkout()
                .ok()
                .flatten()
                .unwrap_or_else(|| self.repo.common_dir().to_owned()),
        }
    }

    /// Today's config for a task. `None` when the checkout has only gone to a branch without the
    /// config file, which must not be taken for the user removing their gate and budgets.
    pub fn config_of(&self, task: &Task) -> Result<Option<Config>> {
        let checkout = self.checkout_of(task);
        let had_file = task
            .policy
            .config_files
            .iter()
            .any(|file| file == config::FILE_NAME);
        if had_file
            && !checkout.join(config::FILE_NAME).exists()
            && Repo::discover(&checkout)?.current_branch()?.as_ref() != Some(&task.spec.base)
        {
            return Ok(None);
        }
        Config::load(&checkout, task.spec.preset.as_deref()).map(Some)
    }

    /// The task's policy with today's settings for landing, if that is another.
    pub fn landing_policy(&self, task: &Task) -> Result<Option<Policy>> {
        let today = self.config_of(task)?.map(|it| it.for_landing(&task.policy));
        Ok(today.filter(|today| *today != task.policy))
    }

    pub fn pool(&self) -> Pool {
        Pool::new(&self.repo, &self.store)
    }

    /// The task's workdir, until that passes to another. Format 1 named it after the task.
    pub fn workdir_of<'a>(&self, task: &'a Task) -> Option<&'a Path> {
        let path = &task.workspace.as_ref()?.path;
        let is_own = match self.pool().owner(path) {
            Some(owner) => owner == *task.id(),
            None => path.ends_with(task.id().as_str()),
        };
        is_own.then_some(path)
    }

    pub fn worktree_of(&self, task: &Task) -> Option<Worktree> {
        self.repo.worktree(self.workdir_of(task)?)
    }

    /// The worktree's files differ from the task's head.
    pub fn is_edited(&self, task: &Task) -> Result<bool> {
        match (self.worktree_of(task), &task.head, task.worktree) {
            (Some(worktree), Some(head), WorktreeState::Current | WorktreeState::HalfDone) => {
                Ok(worktree.scan(&task.never_commit)?.tree != head.tree)
            }
            _ => Ok(false),
        }
    }

    /// Gives the task a workdir and ports, unless it has them.
    pub fn place(&self, task: &Task) -> Result<Workspace> {
        let holder = self.store.attempt_dir(task.id(), task.as_attempt());
        crate::store::make_parent(&holder.join("file"))?;
        let port = self.account()?.claim_ports(&holder)?;
        let path = match self.workdir_of(task) {
            Some(path) => path.to_owned(),
            None => self.pool().claim(Kind::Work, task.id(), &task.policy)?,
        };
        Ok(Workspace { path, port })
    }

    /// For work on a task's workdirs that runs none of its commands.
    pub fn task_context(&self, task: &Task) -> workdir::TaskContext {
        workdir::TaskContext {
            repo: self.repo.clone(),
            store: self.store.clone(),
            task: task.id().to_owned(),
            policy: task.policy.clone(),
            checkout: self.files_of(task),
            env: Vec::new(),
            owner: self.owner(task),
            base: task.spec.base.clone(),
            cancel: Cancel::never(),
            locate: None,
        }
    }

    /// The checkout that files are copied from. A bare repository has none.
    pub fn files_of(&self, task: &Task) -> Option<PathBuf> {
        Some(self.checkout_of(task)).filter(|checkout| checkout != self.repo.common_dir())
    }

    pub fn copy_in(&self, task: &Task, worktree: &Worktree) -> Result<Vec<PathBuf>> {
        workdir::copy_in(worktree, self.files_of(task).as_deref(), &task.policy)
    }

    /// Takes back the checkouts that a runner died with. None of its processes may be left.
    pub fn release_borrowed(&self, task: &Task) -> Result<()> {
        let pool = self.pool();
        (pool.borrowed_by(task.id())?.iter()).try_for_each(|path| pool.release(path, &task.policy))
    }

    /// Pins a commit that is no part of the task's rounds, and returns the ref.
    pub fn keep(&self, task: &TaskId, commit: &CommitId) -> Result<String> {
        let name = ref_for(task, &format!("saved-{}", short(commit)));
        self.repo.pin(&name, commit).map(|()| name)
    }

    /// The last round's `REVIEW.md`.
    pub fn write_review(&self, task: &Task, review: &Review) -> Result<()> {
        let path = match task.as_attempt() {
            None => (self.store).round_file(task.id(), task.last_round_number(), "REVIEW.md"),
            attempt => self.store.attempt_dir(task.id(), attempt).join("REVIEW.md"),
        };
        crate::store::write_atomically(&path, review::to_markdown(review).as_bytes())
    }

    /// Which of its budgets is used up, in words.
    pub fn exhausted(&self, task: &Task) -> Option<String> {
        task.exhausted(task.policy.budget, self.store.spent_today().unwrap_or(0.0))
    }

    pub fn begin_remedy(&self, task: &Task, kind: RemedyKind, by_user: bool) -> Result<Event> {
        let start = (kind == RemedyKind::Restart).then(|| self.base_commit(task));
        Ok(Event::RemedyBegan {
            kind,
            by_user,
            start: start.transpose()?,
        })
    }

    /// Pins whatever the worktree holds beyond the task's head: edits, and commits that someone
    /// made there. Returns the ref, if there was anything.
    pub fn save(&self, task: &Task, scan: &Scan) -> Result<Option<String>> {
        let Some(head) = &task.head else {
            return Ok(None);
        };
        let theirs = scan.head.as_ref().filter(|commit| **commit != head.id);
        let is_a_round = |it: &Commit| Some(&it.id) == theirs && it.tree == scan.tree;
        if scan.tree == head.tree && theirs.is_none() || task.commits().any(is_a_round) {
            return Ok(None);
        }
        let message = format!("Save the worktree of {}", task.id());
        let commit = self.repo.commit_tree(
            &scan.tree,
            &[theirs.unwrap_or(&head.id)],
            &message,
            Author::Loopdeck,
        )?;
        self.keep(task.id(), &commit).map(Some)
    }

    pub fn save_worktree(&self, task: &Task) -> Result<Option<String>> {
        let Some(worktree) = self.worktree_of(task) else {
            return Ok(None);
        };
        let never_commit = match task.worktree {
            // Before setup has finished, the journal does not know which files are copied secrets.
            WorktreeState::Missing => self
                .copy_in(task, &worktree)
                .or_else(|_| worktree.untracked())?,
            _ => task.never_commit.clone(),
        };
        self.save(task, &worktree.scan(&never_commit)?)
    }

    /// Removes what steps keep beside the worktree while they run, which includes keys.
    pub fn clear_scratch(&self, task: &Task) {
        if let (Some(workspace), Some(_)) = (&task.workspace, self.workdir_of(task)) {
            let _ = std::fs::remove_dir_all(workspace.beside(SCRATCH));
        }
    }

    /// Frees one attempt's workdir and ports. Unsaved work is lost.
    pub(super) fn release_workspace(&self, attempt: &Task, workspace: &Workspace) -> Result<()> {
        if let Some(path) = self.workdir_of(attempt) {
            let _ = std::fs::remove_dir_all(workspace.beside(SCRATCH));
            self.pool().release(path, &attempt.policy)?;
        }
        (self.account()?).release_ports(workspace.port, &self.store.task_dir(attempt.id()));
        Ok(())
    }

    /// Frees a task's workdir, branch and ports. All its work stays pinned.
    pub fn release_workdir(&self, task: &Task) -> Result<Vec<Event>> {
        let (Some(workspace), Some(head)) = (&task.workspace, &task.head) else {
            // A runner may have died between claiming one and recording that.
            let claimed = self.pool().held_by(task.id(), Kind::Work)?;
            claimed
                .iter()
                .try_for_each(|path| self.pool().disown(path))?;
            return Ok(Vec::new());
        };
        let mut events = vec![Event::WorktreeGone];
        let mut kept = |what: &str, name: &str| {
            let text = format!("{what}: `git branch NAME {name}` brings that back");
            events.push(Event::Noticed {
                text,
                caution: false,
            });
        };
        for attempt in task.other_attempts() {
            if let (Some(name), Some(number)) = (self.save_worktree(&attempt)?, attempt.attempt) {
                kept(
                    &format!("attempt {number} had edits that were saved"),
                    &name,
                );
            }
            if let Some(workspace) = &attempt.workspace {
                self.release_workspace(&attempt, workspace)?;
            }
        }
        if let Some(name) = self.save_worktree(task)? {
            kept(
                "the worktree held edits that were saved before it was removed",
                &name,
            );
        }
        if let Some(tip) = self
            .repo
            .branch_tip(&task.branch())?
            .filter(|tip| *tip != head.id && task.commits().all(|it| it.id != *tip))
        {
            let name = self.keep(task.id(), &tip)?;
            kept("the task's branch had been moved", &name);
        }
        self.release_borrowed(task)?;
        let mut workdirs = self.pool().held_by(task.id(), Kind::Work)?;
        if let Some(own) = self
            .workdir_of(task)
            .filter(|own| !workdirs.iter().any(|it| it == own))
        {
            workdirs.extend([own.to_owned(), workspace.beside(BASE_GATES)]);
        }
        self.clear_scratch(task);
        for workdir in workdirs {
            self.pool().release(&workdir, &task.policy)?;
        }
        self.repo.delete_branch(&task.branch())?;
        self.account()?
            .release_ports(workspace.port, &self.store.task_dir(task.id()));
        Ok(events)
    }

    /// Writes those of the task's lessons to the repository's memory.
    pub fn admit(&self, journal: &mut Journal, ids: &[String], by: &str) -> Result<()> {
        let task = journal.task();
        let mut lessons = Vec::new();
        for lesson in task
            .lessons
            .iter()
            .filter(|lesson| !lesson.admitted && ids.contains(&lesson.id))
        {
            self.store.memory().admit(lesson, task.id(), by)?;
            lessons.push(lesson.id.clone());
        }
        journal.append((!lessons.is_empty()).then_some(Event::Learned { lessons }))
    }
}

/// Folders beside the worktrees. No task id starts with a dot.
pub(super) const SCRATCH: &str = ".scratch";
/// Where format 1 gated the base.
const BASE_GATES: &str = ".base";
