//! Putting the worktree's HEAD, index and files at a commit. No step may be running in it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, bail};

use super::submodules::others;
use super::{NeverCommit, Scan, Worktree, remove};
use crate::git::checkouts::OPERATIONS;
use crate::git::command::SETTINGS;
use crate::git::repo::break_stale_lock;
use crate::ids::{CommitId, TreeId};
use crate::threads::at_once;

impl Worktree {
    /// Pins `commit`, which holds the tree of `scan`, and points the branch, HEAD and index at it.
    pub fn adopt(
        &self,
        scan: &Scan,
        branch: Option<&str>,
        commit: &CommitId,
        pin: &str,
    ) -> Result<()> {
        let Some(branch) = branch.filter(|branch| self.is_plainly_on(branch)) else {
            self.repo.pin(pin, commit)?;
            let index = self.private_index()?;
            self.point_head(branch, commit)?;
            self.reset(&index, "--mixed", commit)?;
            return self.install(&index);
        };
        self.point_head(Some(branch), commit)?;
        // At once, so that the disk can flush them together.
        let (pinned, moved) = at_once(
            || (self.repo.pin(pin, commit)).and_then(|()| self.install(&scan.index)),
            || self.repo.pin(&format!("refs/heads/{branch}"), commit),
        );
        pinned.and(moved)
    }

    /// Makes the files, index and HEAD `commit`. Of other files, ignored and `never_commit` ones stay.
    pub fn restore(
        &self,
        branch: Option<&str>,
        commit: &CommitId,
        never_commit: &[PathBuf],
    ) -> Result<()> {
        self.switch(branch, commit, commit, never_commit)
    }

    /// Changes the files that differ between two trees, as an agent here would have. `index` holds
    /// `from`, as the baseline does without it. Fails with no change if one was edited meanwhile.
    pub fn apply(&self, index: Option<&Scan>, from: &TreeId, to: &TreeId) -> Result<()> {
        let baseline = self.private_index()?;
        let git = self.git_on(index.map_or(&baseline, |scan| &scan.index));
        let git = git.args(["read-tree", "-m", "-u"]).operands([from, to]);
        git.run().map(drop)
    }

    /// Leaves the branch, so that another worktree can use it. No file changes.
    pub fn detach(&self) -> Result<()> {
        self.point_head(None, &self.head()?)
    }

    /// The command, program first, that commits what `stage_landing` staged. Run it in the worktree.
    pub fn commit_argv(&self, hooks: &Path, message_file: &Path) -> Vec<OsString> {
        let mut hooks_path = OsString::from("core.hooksPath=");
        hooks_path.push(hooks);
        let settings = SETTINGS.map(OsString::from).into_iter().chain([hooks_path]);
        let mut argv: Vec<OsString> = vec!["git".into()];
        argv.extend(settings.flat_map(|setting| ["-c".into(), setting]));
        let commit = ["commit", "--allow-empty", "--cleanup=whitespace", "--file"];
        argv.extend(commit.map(OsString::from));
        argv.push(message_file.into());
        argv
    }

    /// Puts `branch` at `onto`, with `tree` checked out and staged, ready for `git commit`.
    pub fn stage_landing(
        &self,
        branch: &str,
        onto: &CommitId,
        tree: &TreeId,
        second_parent: Option<&CommitId>,
        never_commit: &[PathBuf],
    ) -> Result<()> {
        self.switch(Some(branch), onto, tree, never_commit)?;
        if let Some(parent) = second_parent {
            fs::write(self.git_dir.join("MERGE_HEAD"), format!("{parent}\n"))?;
            // Otherwise git drops a first parent that the second descends from.
            fs::write(self.git_dir.join("MERGE_MODE"), "no-ff")?;
        }
        Ok(())
    }

    fn switch(
        &self,
        branch: Option<&str>,
        commit: &CommitId,
        tree: &str,
        never_commit: &[PathBuf],
    ) -> Result<()> {
        let index = self.private_index()?;
        self.point_head(branch, commit)?;
        self.check_out(Some(&index), tree)?;
        self.reset(&index, "--soft", commit)?;
        self.install(&index)?;
        self.update_submodules()?;
        self.remove_untracked(&NeverCommit::new(never_commit))
    }

    pub(super) fn check_out(&self, index: Option<&Path>, tree: &str) -> Result<()> {
        index
            .map_or_else(|| self.git(), |index| self.git_on(index))
            .config("checkout.workers=0")
            .args(["read-tree", "--reset", "-u"])
            .operands([tree])
            .run()
            .map(drop)
    }

    /// Moves the branch that HEAD is on, and forgets a cherry-pick or revert wherever refs are kept.
    fn reset(&self, index: &Path, mode: &str, commit: &CommitId) -> Result<()> {
        let git = self.git_on(index).env("GIT_REFLOG_ACTION", "loopdeck");
        let git = git.args(["reset", "--quiet", mode, commit, "--"]);
        git.run().map(drop)
    }

    /// Comes first, so that a branch that an agent switched to is never moved.
    fn point_head(&self, branch: Option<&str>, commit: &CommitId) -> Result<()> {
        let locks = ["index.lock", "HEAD.lock", "ORIG_HEAD.lock"];
        for leftover in OPERATIONS.iter().map(|op| op.0).chain(locks) {
            remove(&self.git_dir.join(leftover))?;
        }
        let Some(branch) = branch else {
            let git = self.git().args(["update-ref", "--no-deref"]);
            return git.operands(["HEAD", commit]).run().map(drop);
        };
        let full = format!("refs/heads/{branch}");
        break_stale_lock(&self.repo.common_dir().join(&full));
        if self.is_plainly_on(branch) {
            return Ok(());
        }
        let here = self.path.canonicalize()?;
        for other in self.repo.checkouts()? {
            if other.branch.as_deref() == Some(branch) && other.root != here {
                let place = other.root.display();
                bail!("{branch} is checked out in {place}; switch to another branch there");
            }
        }
        let git = self.git().args(["symbolic-ref", "HEAD", &full]);
        git.run().map(drop)
    }

    /// Never true under reftable, where HEAD is not kept in this file.
    fn is_plainly_on(&self, branch: &str) -> bool {
        let head = fs::read_to_string(self.git_dir.join("HEAD"));
        head.is_ok_and(|head| head == format!("ref: refs/heads/{branch}\n"))
    }

    fn remove_untracked(&self, never_commit: &NeverCommit) -> Result<()> {
        let files = others(self.git(), &self.path, &[])?;
        let mut uncovered_more = false;
        for file in files.iter().filter(|f| !never_commit.covers(f)) {
            remove(&self.path.join(file))?;
            uncovered_more |= file.ends_with(".gitignore");
            // Up to the first folder that still holds something, as the root always does.
            let mut folders = file.ancestors().skip(1);
            folders.all(|folder| fs::remove_dir(self.path.join(folder)).is_ok());
        }
        if uncovered_more {
            self.remove_untracked(never_commit)?;
        }
        Ok(())
    }
}
