//! What a workdir shares with the user, and so can spoil: the hooks, the stash and installed pointers.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr};
use serde::{Deserialize, Serialize};

use super::{TaskContext, python};
use crate::git::remove;
use crate::process::Log;
use crate::store::{Lock, make_parent, write_atomically};
use crate::task::{ref_for, short};
use crate::text::os_path;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct File {
    #[serde(with = "os_path")]
    path: PathBuf,
    /// `None` for a link, whose content is where it leads.
    mode: Option<u32>,
    content: Vec<u8>,
}

impl File {
    fn read(path: PathBuf) -> Option<Self> {
        let (mode, content) = match fs::read_link(&path) {
            Ok(target) => (None, target.as_os_str().as_bytes().to_vec()),
            Err(_) => (
                Some(path.metadata().ok()?.permissions().mode()),
                fs::read(&path).ok()?,
            ),
        };
        Some(Self {
            path,
            mode,
            content,
        })
    }

    fn write(&self, to: &Path) -> Result<()> {
        remove(to)?;
        make_parent(to)?;
        let written = match self.mode {
            None => symlink(std::ffi::OsStr::from_bytes(&self.content), to),
            Some(mode) => fs::write(to, &self.content)
                .and_then(|()| fs::set_permissions(to, fs::Permissions::from_mode(mode))),
        };
        written.wrap_err_with(|| format!("cannot write {}", to.display()))
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Hooks {
    files: Vec<File>,
    settings: Vec<(String, String)>,
}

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
    stash: Vec<String>,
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

    /// After a runner has died, perhaps in a setup.
    pub fn recover_shared(&self) -> Result<()> {
        let _alone = Lock::wait(&self.store.lock_path("shared"))?;
        if !self.is_setup_running()? {
            // The user may have changed any of this since.
            self.put_back(false)?;
            remove(&self.store.before_setup_file())?;
        }
        Ok(())
    }

    /// Whatever has come to name a workdir is put back, and with `all_hooks` any other change to those.
    fn put_back(&self, all_hooks: bool) -> Result<Vec<String>> {
        let Some(before) = self.before_setup() else {
            return Ok(Vec::new());
        };
        let pool = self.policy.worktree.root.file_name().unwrap_or_default();
        let names_a_workdir = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes);
            text.contains(&*pool.to_string_lossy()) || text.contains("/loopdeck/workdirs/")
        };
        let mut undone = Vec::new();
        let now = self.hooks()?;
        for file in now
            .files
            .iter()
            .filter(|it| !before.hooks.files.contains(it))
        {
            if all_hooks || names_a_workdir(&file.content) {
                remove(&file.path)?;
                undone.push(&file.path);
            }
        }
        for old in before
            .hooks
            .files
            .iter()
            .filter(|it| !now.files.contains(it))
        {
            if all_hooks || undone.contains(&&old.path) {
                old.write(&old.path)?;
                undone.push(&old.path);
            }
        }
        for old in &before.pointers {
            let now = File::read(old.path.clone());
            let is_spoilt = now.map_or(all_hooks, |it| it != *old && names_a_workdir(&it.content));
            if is_spoilt {
                old.write(&old.path)?;
                undone.push(&old.path);
            }
        }
        undone.sort();
        undone.dedup();
        let mut undone: Vec<String> = undone.iter().map(|it| it.display().to_string()).collect();
        let is_ours = all_hooks
            || now
                .settings
                .iter()
                .any(|it| names_a_workdir(it.1.as_bytes()));
        if is_ours && now.settings != before.hooks.settings {
            self.repo.set_hook_settings(&before.hooks.settings)?;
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
    /// Nothing is written back, because the user may have made the change. The flag marks a notice
    /// that a hook may no longer run.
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
        let (old, new) = (&before.hooks, &now.hooks);
        if old != new {
            for file in &old.files {
                file.write(&folder.join(file.path.file_name().unwrap_or_default()))?;
            }
            let settings = old
                .settings
                .iter()
                .map(|(key, value)| format!("{key}={value}\n"));
            write_atomically(
                &folder.join("config"),
                settings.collect::<String>().as_bytes(),
            )?;
            let had_hooks = *old != Hooks::default();
            let is_lost = old.files.iter().any(|file| !new.files.contains(file))
                || had_hooks && old.settings != new.settings;
            let text = format!(
                "the repository's git hooks changed while the agent worked; the old ones are in {}",
                folder.display()
            );
            notices.push((text, is_lost));
        }
        Ok(notices)
    }
}
