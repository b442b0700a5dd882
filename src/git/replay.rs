//! A past commit as a repository of its own, which shows nothing of where it came from.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;

use super::command::Git;
use super::{Entry, Repo};
use crate::ids::CommitId;

impl Repo {
    /// The latest commits of `tip` that have one parent.
    pub fn plain_commits(&self, tip: &CommitId, most: usize) -> Result<Vec<CommitId>> {
        let git = self
            .plumbing()
            .args(["rev-list", "--min-parents=1", "--max-parents=1"]);
        let said = git
            .arg(format!("--max-count={most}"))
            .operands([tip, "--"])
            .line()?;
        Ok(said.lines().map(CommitId::from).collect())
    }

    /// Makes `folder` a repository of two commits: the files of the parent of `commit`, then its
    /// own with `edit` made. It holds no other object, and this repository is only read.
    pub fn replay(
        &self,
        folder: &Path,
        commit: &CommitId,
        edit: Option<(&PathBuf, &Entry, &str)>,
    ) -> Result<Repo> {
        let git = || {
            let git = Git::at(folder).env("GIT_LFS_SKIP_SMUDGE", "1");
            git.config("user.name=Author")
                .config("user.email=author@example.com")
        };
        let format = if commit.len() == 64 { "sha256" } else { "sha1" };
        let init = git().args(["init", "--template=", "-b", "main"]);
        init.arg(format!("--object-format={format}")).run()?;
        let borrowed = folder.join(".git/objects/info/alternates");
        fs::write(
            &borrowed,
            self.common_dir().join("objects").as_os_str().as_bytes(),
        )?;
        let copy = Repo::discover(folder)?;
        let (parents, message) = self.read_commit(commit)?;
        let edits = edit.map(|(path, entry, text)| -> Result<_> {
            Ok((path.clone(), Some(copy.rewritten(entry, text)?)))
        });
        let tree = copy.tree_with(&self.tree_of(commit)?, edits.transpose()?.as_slice())?;
        let commit_tree =
            |message: &str| git().args(["commit-tree", "--no-gpg-sign"]).input(message);
        let base = parents.first().map(|it| self.tree_of(it)).transpose()?;
        let base = commit_tree("Start")
            .arg(base.as_deref().unwrap_or(self.empty_tree()))
            .line()?;
        let head = commit_tree(&message).args([&tree, "-p", &base]).line()?;
        git().args(["update-ref", "refs/heads/main", &head]).run()?;
        git().args(["repack", "-a", "-d", "--window=0"]).run()?;
        fs::remove_file(borrowed)?;
        git().args(["reset", "--hard"]).run()?;
        Repo::discover(folder)
    }
}
