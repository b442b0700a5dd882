//! Recording what the worktree's files are now.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;
use tempfile::TempPath;

use super::submodules::{others, without_slash};
use super::{NeverCommit, Worktree};
use crate::git::command::{path, records, text};
use crate::ids::{CommitId, TreeId};

#[derive(Debug)]
pub struct Scan {
    pub tree: TreeId,
    /// None on a branch without commits.
    pub head: Option<CommitId>,
    /// None when HEAD is detached.
    pub branch: Option<String>,
    /// Holds `tree`, which spares `adopt` a second look at every file.
    pub(super) index: TempPath,
}

/// How the files differ from the baseline.
#[derive(Default)]
struct Status {
    head: Option<CommitId>,
    branch: Option<String>,
    differs_from_head: bool,
    written: Vec<PathBuf>,
    deleted: Vec<PathBuf>,
    /// Changed submodules and new repositories inside the worktree.
    nested: Vec<PathBuf>,
}

/// From this many files on, one flush for all is quicker than one for each.
const BATCH: usize = 8;

impl Worktree {
    /// Writes the files as a tree, leaving out new ones that are ignored or under `never_commit`.
    /// Changes neither the files, the index nor a ref.
    pub fn scan(&self, never_commit: &[PathBuf]) -> Result<Scan> {
        self.scan_up_to(never_commit, None)
    }

    /// The same, but a changed file of more than `most_bytes` is not stored. A note beside it says so.
    pub fn scan_up_to(&self, never_commit: &[PathBuf], most_bytes: Option<u64>) -> Result<Scan> {
        let index = self.private_index()?;
        let said = self
            .git_on(&index)
            .args(["status", "--porcelain=v2", "-z", "--branch"])
            .args(["--no-ahead-behind", "--no-renames", "--untracked-files=all"])
            .arg("--ignore-submodules=none")
            .run()?;
        let never_commit = NeverCommit::new(never_commit);
        let mut status = Status::parse(&said, &never_commit);
        let mut too_large = Vec::new();
        if let Some(most) = most_bytes {
            let size = |file: &Path| {
                self.path()
                    .join(file)
                    .symlink_metadata()
                    .map_or(0, |it| it.len())
            };
            too_large.extend(status.written.extract_if(.., |file| size(file) > most));
        }
        self.check_nested(&status.nested, &never_commit)?;
        status.written.append(&mut status.nested);
        self.update_index(&index, &["--force-remove"], &status.deleted)?;
        self.update_index(&index, &["--add", "--remove", "--replace"], &status.written)?;
        if !too_large.is_empty() {
            let note = "It is too large to follow here. `loopdeck diff --live` shows the change.\n";
            let blob = self
                .git_on(&index)
                .args(["hash-object", "-w", "--stdin"])
                .input(note)
                .line()?;
            let entry = |file: &PathBuf| {
                let start = format!("100644 {blob}\t");
                [
                    start.as_bytes(),
                    file.as_os_str().as_bytes(),
                    b" (changed, not shown)\0",
                ]
                .concat()
            };
            let entries = Vec::from_iter(too_large.iter().flat_map(entry));
            self.git_on(&index)
                .args(["update-index", "--add", "-z", "--index-info"])
                .input(entries)
                .run()?;
        }
        let tree = match &status.head {
            Some(head) if !status.differs_from_head => self.repo.tree_of(head)?,
            _ if let Some(tree) = self.repo.quick_tree(&index) => tree,
            _ => self.git_on(&index).arg("write-tree").line()?.into(),
        };
        Ok(Scan {
            tree,
            head: status.head,
            branch: status.branch,
            index,
        })
    }

    /// The files of `commit` that are changed or missing here.
    pub fn altered(&self, commit: &CommitId, never_commit: &[PathBuf]) -> Result<Vec<String>> {
        let tree = self.scan(never_commit)?.tree;
        let changes = self.repo.tree_changes(&self.repo.tree_of(commit)?, &tree)?;
        let altered = changes.iter().filter(|change| change.old.is_some());
        Ok(altered.map(|change| change.name()).collect())
    }

    /// New files that are not ignored. A folder that holds only such files stands for them.
    pub fn untracked(&self) -> Result<Vec<PathBuf>> {
        let index = self.private_index()?;
        let collapsed = ["--directory", "--no-empty-directory"];
        others(self.git_on(&index), &self.path, &collapsed)
    }

    /// The same, file by file.
    pub fn untracked_files(&self) -> Result<Vec<PathBuf>> {
        let index = self.private_index()?;
        others(self.git_on(&index), &self.path, &[])
    }

    /// All that is not tracked, ignored or not. A folder with nothing tracked stands for what is in
    /// it, even if that is nothing.
    pub fn extras(&self) -> Result<Vec<PathBuf>> {
        let index = self.private_index()?;
        let git = self.git_on(&index).args(["ls-files", "-z", "--others"]);
        let said = git.arg("--directory").run()?;
        Ok(records(&said).map(without_slash).collect())
    }

    fn update_index(&self, index: &Path, how: &[&str], paths: &[PathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let mut git = self.git_on(index);
        if paths.len() >= BATCH {
            git = git.config("core.fsyncMethod=batch");
        }
        let names = paths.iter().map(|path| path.as_os_str().as_bytes());
        let input: Vec<u8> = names.flat_map(|name| [name, b"\0"].concat()).collect();
        let git = git.arg("update-index").args(how).args(["-z", "--stdin"]);
        git.input(input).run().map(drop)
    }
}

impl Status {
    fn parse(said: &[u8], never_commit: &NeverCommit) -> Self {
        let mut status = Self::default();
        for record in records(said) {
            if let Some(head) = record.strip_prefix(b"# branch.oid ") {
                status.head = (head != b"(initial)").then(|| text(head).into());
            } else if let Some(branch) = record.strip_prefix(b"# branch.head ") {
                status.branch = (branch != b"(detached)").then(|| text(branch));
            } else if let Some(name) = record.strip_prefix(b"? ") {
                match without_slash(name) {
                    path if never_commit.covers(&path) => {}
                    path if name.ends_with(b"/") => status.nested.push(path),
                    path => status.written.push(path),
                }
            } else if let [b"1", [staged, change], _, _, _, mode, _, _, name] =
                record.splitn(9, |&byte| byte == b' ').collect::<Vec<_>>()[..]
            {
                status.differs_from_head |= *staged != b'.';
                match (change, mode) {
                    (b'.', _) => {}
                    (b'D', _) => status.deleted.push(path(name)),
                    (_, b"160000") => status.nested.push(path(name)),
                    _ => status.written.push(path(name)),
                }
            }
        }
        let lists = [&status.written, &status.deleted, &status.nested];
        status.differs_from_head |= lists.iter().any(|list| !list.is_empty());
        status
    }
}
