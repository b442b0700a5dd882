//! A task's worktree.
//!
//! An agent may do anything to the worktree's index: stage secrets, mark files as unchanged, leave
//! it locked or in conflict. So it is never read. We keep the index as we last wrote it, the
//! baseline, work on a private copy of that, and replace the worktree's index with the result.

mod copy;
mod filters;
mod lifecycle;
mod private;
mod reuse;
mod scan;
mod submodules;
mod sweep;
mod switch;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr};
use tempfile::TempPath;

use super::Repo;
use super::command::Git;
use crate::ids::CommitId;
pub use copy::{files_matching, files_to_copy};
pub use private::PrivateGit;
pub use reuse::{Caches, Spare};
pub use scan::Scan;

/// In the worktree's git folder. Written last, so a worktree without it is half made.
const BASELINE: &str = "loopdeck-index";

#[derive(Clone, Debug)]
pub struct Worktree {
    repo: Repo,
    path: PathBuf,
    git_dir: PathBuf,
}

impl Worktree {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn head(&self) -> Result<CommitId> {
        self.git()
            .args(["rev-parse", "--verify", "HEAD"])
            .line()
            .map(CommitId::from)
    }

    /// The commits that someone made with git in this worktree, as far as its reflog tells.
    pub fn commits_made(&self) -> Result<HashSet<CommitId>> {
        let git = self
            .git()
            .args(["log", "--walk-reflogs", "--no-show-signature"]);
        // Fails on a branch without commits, where there is nothing to tell.
        let said = git.args(["--format=%H %gs", "HEAD", "--"]).output()?.stdout;
        let said = String::from_utf8_lossy(&said);
        let entries = said.lines().filter_map(|line| line.split_once(' '));
        let made = entries.filter(|(_, what)| {
            let (action, result) = what.split_once(": ").unwrap_or((what, ""));
            let makers = ["commit", "cherry-pick", "revert", "am"];
            makers.iter().any(|maker| action.starts_with(maker))
                || action.ends_with("(pick)")
                || result.starts_with("Merge made")
        });
        Ok(made.map(|(id, _)| id.into()).collect())
    }

    /// Names its folders, so that git cannot wander off to a repository further up.
    fn git(&self) -> Git {
        Git::at(&self.path)
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.path)
            .config("core.splitIndex=false")
            .config("core.untrackedCache=false")
            .config("core.ignoreStat=false")
            .config("core.trustctime=true")
            .config("core.checkStat=default")
            .config("core.safecrlf=false")
            .config("submodule.recurse=false")
    }

    fn git_on(&self, index: &Path) -> Git {
        self.git().env("GIT_INDEX_FILE", index)
    }

    fn private_index(&self) -> Result<TempPath> {
        self.duplicate(&self.git_dir.join(BASELINE))
            .wrap_err_with(|| format!("the worktree {} is damaged or gone", self.path.display()))
    }

    /// Makes `index` the baseline and the worktree's own index.
    fn install(&self, index: &Path) -> Result<()> {
        File::open(index)?.sync_data()?;
        for name in ["index", BASELINE] {
            // Not `persist`: renaming a file onto another link to itself leaves both names.
            let copy = self.duplicate(index)?;
            fs::rename(&copy, self.git_dir.join(name))?;
        }
        Ok(())
    }

    /// Git replaces an index and never rewrites it, so a hard link is as good as a copy. Either must
    /// keep the time stamp, by which git knows which files may have changed within the same tick.
    fn duplicate(&self, index: &Path) -> io::Result<TempPath> {
        let link_or_copy = |to: &Path| {
            fs::hard_link(index, to).or_else(|_| {
                let (mut from, mut to) = (File::open(index)?, File::create_new(to)?);
                io::copy(&mut from, &mut to)?;
                to.set_modified(from.metadata()?.modified()?)
            })
        };
        let mut builder = tempfile::Builder::new();
        let copy = builder
            .prefix("scratch-")
            .make_in(&self.git_dir, link_or_copy)?;
        Ok(copy.into_temp_path())
    }
}

/// Files and folders that are in the worktree but are no part of the work.
struct NeverCommit<'a>(HashSet<&'a Path>);

impl<'a> NeverCommit<'a> {
    fn new(paths: &'a [PathBuf]) -> Self {
        Self(paths.iter().map(PathBuf::as_path).collect())
    }

    fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.0.contains(path))
    }
}

/// Removes a file, or a folder with all in it, read-only parts too. Links are not followed.
pub fn remove(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Err(_) => return Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            make_writable(path);
            fs::remove_dir_all(path)
        }),
        Ok(_) => fs::remove_file(path),
    };
    removed.wrap_err_with(|| format!("could not remove {}", path.display()))
}

/// Whatever fails here shows when the removal is tried again.
fn make_writable(folder: &Path) {
    use std::os::unix::fs::PermissionsExt;
    let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_writable(&entry.path());
        }
    }
}

fn has_entries(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}
