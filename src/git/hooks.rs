//! The hooks, their settings and the stash, which all of a repository's worktrees share.

use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use color_eyre::eyre::Result;

use super::Repo;
use super::command::{path, records, text};
use crate::ids::CommitId;

const COMMIT_HOOKS: [&str; 4] = [
    "pre-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
];

/// What `git commit` runs for the user.
#[derive(Clone, Debug)]
pub struct Hooks {
    /// Where the user's checkout takes hooks from.
    pub folder: PathBuf,
    /// The same from the checkout's root, if each checkout has its own.
    pub relative: Option<PathBuf>,
    /// Each hook's text, or its command if the config gives it.
    pub commands: Vec<String>,
}

impl Hooks {
    /// The project's folder of hooks. husky generates `_` inside it.
    pub fn project_folder(&self) -> Option<&Path> {
        let folder = self.relative.as_deref()?;
        match folder.ends_with("_") {
            true => folder.parent(),
            false => Some(folder),
        }
    }

    /// The folder for a worktree: its own, unless that lacks a hook that the user has.
    pub fn folder_in(&self, worktree: &Path) -> PathBuf {
        let own = self.relative.as_ref().map(|folder| worktree.join(folder));
        let has = |own: &PathBuf, name| !runs(&self.folder.join(name)) || runs(&own.join(name));
        own.filter(|own| COMMIT_HOOKS.iter().all(|name| has(own, name)))
            .unwrap_or_else(|| self.folder.clone())
    }
}

fn runs(hook: &Path) -> bool {
    let found = hook.metadata();
    found.is_ok_and(|hook| hook.is_file() && hook.permissions().mode() & 0o111 != 0)
}

impl Repo {
    /// Tracked hooks are read from `base`, whatever the user has checked out.
    pub fn commit_hooks(&self, base: &CommitId) -> Result<Hooks> {
        let git = self
            .git()
            .with_hooks()
            .args(["config", "-z", "--type=path"]);
        let git = git.args([
            "--get-regexp",
            r"^(core\.hookspath|hook\..*\.(event|command))$",
        ]);
        let said = git.output()?.stdout;
        let settings: Vec<(String, &[u8])> = records(&said)
            .filter_map(|record| {
                let (key, value) = record.split_at(record.iter().position(|&it| it == b'\n')?);
                Some((text(key), &value[1..]))
            })
            .collect();
        let last = |key: &str| settings.iter().rfind(|it| it.0 == key).map(|it| it.1);
        let root = self.checkout().unwrap_or(self.common_dir());
        let named = last("core.hookspath").map(path);
        let folder = (named.as_ref()).map_or(self.common_dir().join("hooks"), |it| root.join(it));
        let is_shared = |inside: &&Path| match self.checkout() {
            Some(_) => inside.starts_with(".git") || folder.starts_with(self.common_dir()),
            None => named.as_ref().is_none_or(|named| named.is_absolute()),
        };
        let relative = (folder.strip_prefix(root).ok())
            .filter(|inside| !is_shared(inside) && !inside.as_os_str().is_empty())
            .filter(|inside| inside.components().all(|it| it != Component::ParentDir));
        let mut hooks = Hooks {
            relative: relative.map(|inside| inside.components().collect()),
            folder,
            commands: Vec::new(),
        };
        let on_commit = (settings.iter()).filter(|it| COMMIT_HOOKS.contains(&&*text(it.1)));
        let mut commands: Vec<String> = on_commit
            .filter_map(|(key, _)| last(&format!("{}.command", key.strip_suffix(".event")?)))
            .map(text)
            .collect();
        for name in COMMIT_HOOKS {
            let own = hooks.folder.join(name);
            commands.extend(runs(&own).then(|| text(&std::fs::read(own).unwrap_or_default())));
            let tracked = hooks.project_folder().map(|folder| folder.join(name));
            commands.extend(tracked.and_then(|it| self.text_at(base, &it.to_string_lossy())));
        }
        hooks.commands = commands;
        Ok(hooks)
    }

    /// The repository's own settings that say which hooks run.
    pub fn hook_settings(&self) -> Result<Vec<(String, String)>> {
        let config = git2::Config::open(&self.common_dir().join("config"))?;
        let mut settings = Vec::new();
        config
            .entries(Some(r"^(core\.hookspath$|hook\.)"))?
            .for_each(|entry| {
                if entry.include_depth() == 0 && entry.has_value() {
                    settings.push((text(entry.name_bytes()), text(entry.value_bytes())));
                }
            })?;
        Ok(settings)
    }

    /// Makes those settings `wanted`.
    pub fn set_hook_settings(&self, wanted: &[(String, String)]) -> Result<()> {
        let now = self.hook_settings()?;
        let config = || self.plumbing().args(["config", "--local"]);
        for (key, _) in now.iter().filter(|it| !wanted.contains(it)) {
            // Fails when an earlier turn has unset the key.
            config().args(["--unset-all", key]).output()?;
        }
        let kept = self.hook_settings()?;
        for (key, value) in wanted.iter().filter(|it| !kept.contains(it)) {
            config().args(["--add", "--", key, value]).run()?;
        }
        Ok(())
    }

    /// The stash's commits, newest first.
    pub fn stash(&self) -> Result<Vec<CommitId>> {
        if let Some(library) = self.library() {
            // Asking for a log that does not exist would make one.
            if library.find_reference("refs/stash").is_err() {
                return Ok(Vec::new());
            }
            let log = library.reflog("refs/stash")?;
            return Ok(log
                .iter()
                .map(|it| it.id_new().to_string().into())
                .collect());
        }
        let git = self.plumbing().args(["rev-list", "--walk-reflogs"]);
        let ids = git
            .args(["--ignore-missing", "refs/stash", "--"])
            .output()?;
        Ok(text(&ids.stdout).lines().map(CommitId::from).collect())
    }
}
