//! Bringing files that git does not track, such as `.env`, into a worktree.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use color_eyre::eyre::{Result, WrapErr, bail};

use super::{Worktree, remove};
use crate::git::command::{Git, path, records};

const INCLUDE_FILE: &str = ".worktreeinclude";

impl Worktree {
    /// Copies those of a checkout's files that are not tracked here, and returns them.
    pub fn copy_in(&self, from_checkout: &Path, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let tracked = self.tracked()?;
        let (mut copied, mut newest) = (Vec::new(), SystemTime::UNIX_EPOCH);
        for file in files {
            let taken = file.ancestors().any(|path| tracked.contains(path));
            let failed = || format!("could not copy {} into the worktree", file.display());
            if !taken && self.copy(from_checkout, file).wrap_err_with(failed)? {
                newest = newest.max(from_checkout.join(file).symlink_metadata()?.modified()?);
                copied.push(file.clone());
            }
        }
        self.touch(&tracked, newest)?;
        Ok(copied)
    }

    /// Makes every tracked file newer than any build output that is here now.
    pub fn touch_all(&self) -> Result<()> {
        self.touch(&self.tracked()?, SystemTime::now())
    }

    fn tracked(&self) -> Result<HashSet<PathBuf>> {
        let index = self.private_index()?;
        let tracked = self.git_on(&index).args(["ls-files", "-z"]).run()?;
        Ok(records(&tracked).map(path).collect())
    }

    /// A build tool trusts output that is newer than its source, wherever that output was built.
    fn touch(&self, tracked: &HashSet<PathBuf>, older_than: SystemTime) -> Result<()> {
        let (now, mut touched) = (SystemTime::now(), false);
        for file in tracked.iter().map(|file| self.path.join(file)) {
            if let Ok(meta) = file.symlink_metadata()
                && meta.is_file()
                && meta.modified()? <= older_than
            {
                File::open(file)?.set_modified(now)?;
                touched = true;
            }
        }
        if touched {
            let index = self.private_index()?;
            let refresh = self
                .git_on(&index)
                .args(["update-index", "-q", "--refresh"]);
            refresh.run()?;
            self.install(&index)?;
        }
        Ok(())
    }

    /// False for what would lead out of either folder, or replace a folder.
    fn copy(&self, from_checkout: &Path, file: &Path) -> Result<bool> {
        let (from, to) = (from_checkout.join(file), self.path.join(file));
        let mut folders = to.ancestors().skip(1).take_while(|path| *path != self.path);
        if folders.any(Path::is_symlink) || (to.is_dir() && !to.is_symlink()) {
            return Ok(false);
        }
        let link = fs::read_link(&from).ok();
        if link.as_ref().is_some_and(|link| !stays_inside(file, link)) {
            return Ok(false);
        }
        remove(&to)?;
        fs::create_dir_all(to.parent().unwrap_or(&self.path))?;
        match link {
            Some(target) => std::os::unix::fs::symlink(target, to)?,
            None => {
                let modified = from.metadata()?.modified()?;
                reflink_copy::reflink_or_copy(from, &to)?;
                File::open(to)?.set_modified(modified)?;
            }
        }
        Ok(true)
    }
}

/// The checkout's untracked and ignored files that match `patterns` or its `.worktreeinclude`, both
/// written like `.gitignore`.
pub fn files_to_copy(checkout: &Path, patterns: &[String]) -> Result<Vec<PathBuf>> {
    untracked(checkout, patterns, checkout.join(INCLUDE_FILE).is_file())
}

/// The same for `patterns` alone.
pub fn files_matching(checkout: &Path, patterns: &[String]) -> Result<Vec<PathBuf>> {
    untracked(checkout, patterns, false)
}

fn untracked(checkout: &Path, patterns: &[String], has_list: bool) -> Result<Vec<PathBuf>> {
    if patterns.is_empty() && !has_list {
        return Ok(Vec::new());
    }
    let mut git = Git::at(checkout).args(["ls-files", "-z", "--others", "--ignored"]);
    if has_list {
        git = git.arg(format!("--exclude-from={INCLUDE_FILE}"));
    }
    for pattern in patterns {
        if pattern.split('/').any(|part| part == "..") {
            bail!("worktree.copy names {pattern}, which is outside the checkout; remove it");
        }
        git = git.arg(match pattern.strip_prefix("./") {
            Some(anchored) => format!("--exclude=/{anchored}"),
            None => format!("--exclude={pattern}"),
        });
    }
    let said = git.run()?;
    // A trailing slash marks a repository inside the checkout.
    let files = records(&said).filter(|name| !name.ends_with(b"/"));
    Ok(files.map(path).collect())
}

fn stays_inside(link: &Path, target: &Path) -> bool {
    let depth = link.components().count() - 1;
    let mut parts = target.components();
    let end = parts.try_fold(depth, |depth, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    });
    end.is_some()
}
