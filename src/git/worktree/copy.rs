//! Bringing files that git does not track, such as `.env`, into a worktree.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr, bail};

use super::{Worktree, remove};
use crate::git::command::{Git, path, records};

const INCLUDE_FILE: &str = ".worktreeinclude";

impl Worktree {
    /// Copies the checkout's untracked and ignored files that match `patterns` or its
    /// `.worktreeinclude`, both written like `.gitignore`. Returns their relative paths.
    pub fn copy_in(&self, from_checkout: &Path, patterns: &[String]) -> Result<Vec<PathBuf>> {
        let wanted = matching(from_checkout, patterns)?;
        if wanted.is_empty() {
            return Ok(wanted);
        }
        let tracked = self.git().args(["ls-files", "-z"]).run()?;
        let tracked: HashSet<PathBuf> = records(&tracked).map(path).collect();
        let mut copied = Vec::new();
        for file in wanted {
            let taken = file.ancestors().any(|path| tracked.contains(path));
            let failed = || format!("could not copy {} into the worktree", file.display());
            if !taken && self.copy(from_checkout, &file).wrap_err_with(failed)? {
                copied.push(file);
            }
        }
        Ok(copied)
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
            None => drop(fs::copy(from, to)?),
        }
        Ok(true)
    }
}

fn matching(checkout: &Path, patterns: &[String]) -> Result<Vec<PathBuf>> {
    let has_list = checkout.join(INCLUDE_FILE).is_file();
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
