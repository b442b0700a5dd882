//! What a workdir shares with the user, and so can spoil: the hooks, the stash and installed pointers.

use std::fs;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;
use serde::{Deserialize, Serialize};

use super::snapshot::{File, Hooks};
use super::{TaskContext, python};
use crate::git::{self, remove};
use crate::ids::CommitId;
use crate::process::Log;
use crate::store::{Lock, stable_hash, write_atomically};
use crate::task::{ref_for, short};
use crate::text::listed;

/// How things were before the setups that are running now.
#[derive(Serialize, Deserialize)]
struct BeforeSetup {
    hooks: Hooks,
    pointers: Vec<File>,
}

/// The hooks and the stash at one moment.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct SharedState {
    hooks: Hooks,
    stash: Vec<CommitId>,
}

impl TaskContext {
    fn hooks(&self) -> Result<Hooks> {
        let entries = fs::read_dir(self.repo.common_dir().join("hooks"));
        let mut paths: Vec<PathBuf> = (entries.into_iter().flatten().flatten())
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_none_or(|ending| ending != "sample"))
            .collect();
        paths.sort();
        Ok(Hooks {
            files: paths.into_iter().filter_map(File::read).collect(),
            settings: self.repo.hook_settings()?,
        })
    }

    fn before_setup(&self) -> Option<BeforeSetup> {
        serde_json::from_slice(&fs::read(self.store.before_setup_file()).ok()?).ok()
    }

    fn is_setup_running(&self) -> Result<bool> {
        Ok(Lock::try_take(&self.store.lock_path("setups"))?.is_none())
    }

    /// Runs a setup, and undoes what its installers did to the user's hooks and pointers. Setups
    /// that overlap share one record of how those were.
    pub(super) fn guarding_shared<T>(
        &self,
        log: &mut Log,
        setup: impl FnOnce(&mut Log) -> Result<T>,
    ) -> Result<T> {
        let (turn, record) = (
            self.store.lock_path("shared"),
            self.store.before_setup_file(),
        );
        self.recover_shared()?;
        let alone = Lock::wait(&turn)?;
        if !self.is_setup_running()? {
            let pointers = python::users_pointers(self).into_iter();
            let before = BeforeSetup {
                hooks: self.hooks()?,
                pointers: pointers.filter_map(File::read).collect(),
            };
            write_atomically(&record, &serde_json::to_vec(&before)?)?;
        }
        let running = Lock::share(&self.store.lock_path("setups"))?;
        drop(alone);
        let result = setup(log);
        let _alone = Lock::wait(&turn)?;
        for what in self.put_back(true)? {
            log.line(&format!("setup changed {what}, which was put back"));
        }
        drop(running);
        if !self.is_setup_running()? {
            remove(&record)?;
        }
        result
    }

    /// Undoes what setups that are still running have done to the hooks so far.
    pub fn settle_hooks(&self) -> Result<Lock> {
        let alone = Lock::wait(&self.store.lock_path("shared"))?;
        self.put_back(false)?;
        Ok(alone)
    }

    /// The commit hooks as the user has them, whatever setups are running.
    pub fn users_hooks(&self, base: &CommitId) -> Result<git::Hooks> {
        self.recover_shared()?;
        let _alone = self.settle_hooks()?;
        self.repo.commit_hooks(base)
    }

    /// After a runner has died, perhaps in a setup.
    pub fn recover_shared(&self) -> Result<()> {
        let _alone = Lock::wait(&self.store.lock_path("shared"))?;
        if !self.is_setup_running()? {
            self.put_back(false)?;
            remove(&self.store.before_setup_file())?;
        }
        Ok(())
    }

    /// Pointers are put back if they have come to name a workdir or, once a setup has run to its
    /// end, are gone.
    fn put_back(&self, has_ended: bool) -> Result<Vec<String>> {
        let Some(before) = self.before_setup() else {
            return Ok(Vec::new());
        };
        let mut undone = self.put_hooks_back(&before.hooks)?;
        for old in &before.pointers {
            let now = File::read(old.path.clone());
            if now.map_or(has_ended, |it| {
                it != *old && self.names_a_workdir(&it.content)
            }) {
                old.write(&old.path)?;
                undone.push(old.path.display().to_string());
            }
        }
        Ok(undone)
    }

    fn names_a_workdir(&self, bytes: &[u8]) -> bool {
        let pool = self.policy.worktree.root.file_name().unwrap_or_default();
        let text = String::from_utf8_lossy(bytes);
        text.contains(&*pool.to_string_lossy()) || text.contains("/loopdeck/workdirs/")
    }

    /// A change that names no workdir could be the user's, so a copy of it is kept.
    fn put_hooks_back(&self, before: &Hooks) -> Result<Vec<String>> {
        let now = self.hooks()?;
        let is_setups = |path: &Path| {
            now.file(path)
                .is_some_and(|it| self.names_a_workdir(&it.content))
        };
        let mut paths = before.differing_files(&now);
        // A linked folder of hooks is most likely in the user's checkout.
        if self.repo.common_dir().join("hooks").is_symlink() {
            paths.retain(|path| is_setups(path));
        }
        let doubtful = paths.iter().filter(|path| !is_setups(path));
        let has_other_settings = now.settings != before.settings;
        let sets_workdir = (now.settings.iter()).any(|it| self.names_a_workdir(it.1.as_bytes()));
        if doubtful.clone().next().is_some() || has_other_settings && !sets_workdir {
            let files = doubtful
                .filter_map(|path| now.file(path))
                .cloned()
                .collect();
            let displaced = Hooks {
                files,
                settings: now.settings.clone(),
            };
            let name = stable_hash(&serde_json::to_vec(&displaced)?);
            let folder = self.store.root().join("displaced-hooks").join(&name[..8]);
            // The same change again is setup's own, and no news.
            if !folder.exists() {
                displaced.save(&folder)?;
                let text = format!(
                    "{} changed while setup ran, and was put back; if that was you, your version is in {}",
                    listed(&before.differences(&now)),
                    folder.display()
                );
                write_atomically(
                    &self.store.unreported_dir(&self.task).join(name),
                    text.as_bytes(),
                )?;
            }
        }
        for path in &paths {
            before
                .file(path)
                .map_or_else(|| remove(path), |old| old.write(path))?;
        }
        let mut undone: Vec<String> = paths.iter().map(|it| it.display().to_string()).collect();
        if has_other_settings {
            self.repo.set_hook_settings(&before.settings)?;
            undone.push("git's config for hooks".to_owned());
        }
        Ok(undone)
    }

    /// Leaves out what a setup under way has changed, and will put back.
    pub fn shared_state(&self) -> Result<SharedState> {
        let _alone = Lock::wait(&self.store.lock_path("shared"))?;
        let hooks = match self.before_setup() {
            Some(before) if self.is_setup_running()? => before.hooks,
            _ => self.hooks()?,
        };
        Ok(SharedState {
            hooks,
            stash: self.repo.stash()?,
        })
    }

    /// Keeps a copy of what has changed since `before`, in `folder` and under refs, and says so.
    /// Nothing is written back, because the user may have made the change. The flag marks a caution.
    pub fn keep_changed(&self, before: &SharedState, folder: &Path) -> Result<Vec<(String, bool)>> {
        let (now, mut notices) = (self.shared_state()?, Vec::new());
        if now.stash != before.stash {
            let mut text = "the stash changed while the agent worked".to_owned();
            for commit in &before.stash {
                let name = ref_for(&self.task, &format!("stash-{}", short(commit)));
                self.repo.pin(&name, commit)?;
                if !now.stash.contains(commit) {
                    text +=
                        &format!("; `git stash apply {name}` brings back an entry that is gone");
                }
            }
            notices.push((text, false));
        }
        if before.hooks != now.hooks {
            before.hooks.save(folder)?;
            let text = format!(
                "the repository's git hooks changed while the agent worked ({}), for you and for every task; the old ones are in {}",
                listed(&before.hooks.differences(&now.hooks)),
                folder.display()
            );
            notices.push((text, true));
        }
        Ok(notices)
    }
}
