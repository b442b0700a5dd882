//! One repository with its store, and the chores that runners and verbs share.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;

use crate::config::{self, Config};
use crate::git::{Author, Repo, Scan, Worktree};
use crate::process::Owner;
use crate::store::{Account, Journal, Store, stable_hash};
use crate::task::{Event, Landing, Status, Task, ref_for, short};

#[derive(Clone)]
pub struct Site {
    pub repo: Repo,
    pub store: Store,
}

impl Site {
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

    pub fn owner_by_id(&self, id: &str) -> Owner {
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

    /// Why a task cannot start yet although those that it comes after have merged: they did so on
    /// GitHub and were not pulled, or into another branch.
    pub fn missing_dependency(&self, task: &Task) -> Result<Option<String>> {
        let base = &task.spec.base;
        for id in &task.spec.after {
            let other = Journal::open(&self.store, id)?.into_task();
            let tip = self.repo.branch_tip(base)?.unwrap_or_default();
            let is_held = |landing: &Landing| {
                self.repo
                    .is_ancestor(&landing.commit, &tip)
                    .unwrap_or(false)
            };
            if other.status != Status::Merged || !other.landing.as_ref().is_none_or(is_held) {
                return Ok(Some(format!(
                    "{id} is {}, but the local {base} does not hold it yet; pull first",
                    other.status.label()
                )));
            }
        }
        Ok(None)
    }

    pub fn worktree_of(&self, task: &Task) -> Option<Worktree> {
        self.repo.worktree(&task.workspace.as_ref()?.path)
    }

    /// Brings `worktree.copy` and `.worktreeinclude` files into a worktree.
    pub fn copy_in(&self, task: &Task, worktree: &Worktree) -> Result<Vec<PathBuf>> {
        let checkout = self.checkout_of(task);
        if checkout == self.repo.common_dir() {
            return Ok(Vec::new());
        }
        worktree.copy_in(&checkout, &task.policy.worktree.copy)
    }

    /// Pins whatever the worktree holds beyond the task's head: edits, and commits that someone
    /// made there. Returns the ref, if there was anything.
    pub fn save(&self, task: &Task, scan: &Scan) -> Result<Option<String>> {
        let Some(head) = &task.head else {
            return Ok(None);
        };
        let theirs = scan.head.as_deref().filter(|commit| *commit != head.id);
        if scan.tree == head.tree && theirs.is_none() {
            return Ok(None);
        }
        let message = format!("Save the worktree of {}", task.id());
        let commit = self.repo.commit_tree(
            &scan.tree,
            &[theirs.unwrap_or(&head.id)],
            &message,
            Author::Loopdeck,
        )?;
        let name = ref_for(task.id(), &format!("saved-{}", short(&commit)));
        self.repo.pin(&name, &commit)?;
        Ok(Some(name))
    }

    pub fn save_worktree(&self, task: &Task) -> Result<Option<String>> {
        let Some(worktree) = self.worktree_of(task) else {
            return Ok(None);
        };
        let keep_out = match task.files {
            // Before setup has finished, the journal does not know which files are copied secrets.
            crate::task::Files::Missing => self
                .copy_in(task, &worktree)
                .or_else(|_| worktree.untracked())?,
            _ => task.keep_out.clone(),
        };
        self.save(task, &worktree.scan(&keep_out)?)
    }

    /// Removes a task's worktree and branch and frees its ports. All its work stays pinned.
    pub fn clear_away(&self, task: &Task) -> Result<Vec<Event>> {
        let (Some(workspace), Some(head)) = (&task.workspace, &task.head) else {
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
        if let Some(name) = self.save_worktree(task)? {
            kept(
                "the worktree held edits that were saved before it was removed",
                &name,
            );
        }
        if let Some(tip) = self
            .repo
            .branch_tip(&task.branch())?
            .filter(|tip| *tip != head.id)
        {
            let name = ref_for(task.id(), &format!("saved-{}", short(&tip)));
            self.repo.pin(&name, &tip)?;
            kept("the task's branch had been moved", &name);
        }
        for folder in [workspace.path.clone(), workspace.beside(BASE_GATES)] {
            self.repo.remove_worktree(&folder)?;
        }
        let _ = std::fs::remove_dir_all(workspace.beside(SCRATCH));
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
pub(super) const BASE_GATES: &str = ".base";
