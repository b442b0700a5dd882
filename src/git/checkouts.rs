//! The repository's checkouts, the user's included, and what git is in the middle of in each.

use std::fs;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;

use super::Repo;
use super::command::{Git, path, path_line, records, text};

pub(super) struct Checkout {
    pub root: PathBuf,
    pub branch: Option<String>,
    bare: bool,
}

impl Repo {
    /// The checkout that the repository was made with; a bare repository has none.
    pub fn main_checkout(&self) -> Result<Option<PathBuf>> {
        let main = self.checkouts()?.into_iter().next();
        let main = main.filter(|main| !main.bare && main.root != self.common_dir());
        Ok(main.map(|main| main.root))
    }

    /// The main checkout first.
    pub(super) fn checkouts(&self) -> Result<Vec<Checkout>> {
        let list = || {
            let git = self.plumbing();
            git.args(["worktree", "list", "--porcelain", "-z"]).run()
        };
        let said = list().or_else(|_| {
            let _lock = self.lock_worktrees()?;
            list()
        })?;
        let mut checkouts: Vec<Checkout> = Vec::new();
        for record in records(&said) {
            if let Some(root) = record.strip_prefix(b"worktree ") {
                checkouts.push(Checkout {
                    root: path(root),
                    branch: None,
                    bare: false,
                });
            } else if let Some(last) = checkouts.last_mut() {
                last.bare |= record == b"bare";
                if let Some(branch) = record.strip_prefix(b"branch refs/heads/") {
                    last.branch = Some(text(branch));
                }
            }
        }
        if let Some(main) = checkouts.first_mut()
            && !main.bare
            && main.root == self.common_dir()
            && let Some(root) = self.separate_checkout()
        {
            main.root = root;
        }
        Ok(checkouts)
    }

    /// Git lists a submodule, or a checkout made with `--separate-git-dir`, under its git folder.
    fn separate_checkout(&self) -> Option<PathBuf> {
        let is_main = |root: &&Path| git_dir_of(root).as_deref() == Some(self.common_dir());
        self.checkout().filter(is_main).map(Into::into).or_else(|| {
            let git = Git::at(self.common_dir()).args(["rev-parse", "--show-toplevel"]);
            git.run().ok().map(|root| path_line(&root))
        })
    }

    /// The git folders of the linked worktrees.
    pub(super) fn worktree_entries(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(self.common_dir().join("worktrees"));
        entries.into_iter().flatten().flatten().map(|e| e.path())
    }

    /// "rebased" or "bisected", if a checkout has left the branch for that and will come back to it.
    pub(super) fn borrowed_for(&self, branch: &str) -> Option<&'static str> {
        let full = format!("refs/heads/{branch}");
        let notes = [
            ("rebase-merge/head-name", full.as_str(), "rebased"),
            ("rebase-merge/update-refs", &full, "rebased"),
            ("rebase-apply/head-name", &full, "rebased"),
            ("BISECT_START", branch, "bisected"),
        ];
        let mut git_dirs = self.worktree_entries().chain([self.common_dir().into()]);
        git_dirs.find_map(|git_dir| {
            notes.iter().find_map(|&(file, name, purpose)| {
                let note = fs::read_to_string(git_dir.join(file)).ok()?;
                note.lines().any(|line| line == name).then_some(purpose)
            })
        })
    }
}

/// What git leaves in a git folder during an operation, and that operation's name.
pub(super) const OPERATIONS: [(&str, &str); 6] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase or `git am`"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick or revert"),
];

/// The git folder of the checkout at exactly `root`.
pub(super) fn git_dir_of(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    if dot_git.is_dir() {
        return dot_git.canonicalize().ok();
    }
    let link = fs::read(dot_git).ok()?;
    let target = path_line(link.strip_prefix(b"gitdir: ")?);
    root.join(target).canonicalize().ok()
}
