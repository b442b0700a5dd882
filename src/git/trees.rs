//! Comparing and editing trees entry by entry, without a checkout.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr};

use super::Repo;
use super::command::{Git, path, records, text};
use crate::ids::{CommitId, TreeId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub mode: String,
    pub id: String,
}

/// A rename is a deletion and an addition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeChange {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl TreeChange {
    pub fn name(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }

    pub fn changes_content(&self) -> bool {
        self.old.as_ref().map(|old| &old.id) != self.new.as_ref().map(|new| &new.id)
    }
}

impl Repo {
    pub fn tree_changes(&self, from: &str, to: &str) -> Result<Vec<TreeChange>> {
        if from == to {
            return Ok(Vec::new());
        }
        let git = self.plumbing().args(["diff-tree", "-r", "-z", "--raw"]);
        let git = git.args(["--no-renames", "--ignore-submodules=none"]);
        let said = git.operands([from, to, "--"]).run()?;
        let mut records = records(&said);
        let entry = |mode: &str, id: &str| {
            (mode != "000000").then(|| Entry {
                mode: mode.to_owned(),
                id: id.to_owned(),
            })
        };
        Ok(std::iter::from_fn(|| {
            let header = text(records.next()?.strip_prefix(b":")?);
            let [old_mode, new_mode, old, new, _] = header.split(' ').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            Some(TreeChange {
                path: path(records.next()?),
                old: entry(old_mode, old),
                new: entry(new_mode, new),
            })
        })
        .collect())
    }

    /// Empty for a submodule.
    pub fn text_of(&self, entry: &Entry) -> Result<String> {
        if entry.mode == "160000" {
            return Ok(String::new());
        }
        let quick = || {
            let library = self.library()?;
            let blob = library.find_blob(entry.id.parse().ok()?).ok()?;
            Some(text(blob.content()))
        };
        let ask = || self.plumbing().args(["cat-file", "blob", &entry.id]).run();
        quick().map_or_else(|| Ok(text(&ask()?)), Ok)
    }

    /// One file of a commit as text or, for a link, where it leads.
    pub fn text_at(&self, commit: &CommitId, path: &str) -> Option<String> {
        let name = format!("{commit}:{path}");
        if let Some(library) = self.library() {
            let tree = library
                .revparse_single(commit)
                .and_then(|it| it.peel_to_tree());
            if tree.is_ok_and(|tree| tree.get_path(Path::new(path)).is_err()) {
                return None;
            }
            if let Ok(found) = library.revparse_single(&name) {
                return found.as_blob().map(|blob| text(blob.content()));
            }
        }
        let said = self.plumbing().args(["cat-file", "blob", &name]).run();
        said.ok().map(|bytes| text(&bytes))
    }

    /// The lines that the checkout at `root` has added to tracked files and not committed.
    pub fn uncommitted_lines(root: &Path) -> Result<Vec<String>> {
        let git = Git::at(root).args(["diff-index", "--patch", "--unified=0", "HEAD", "--"]);
        let patch = text(&git.output()?.stdout);
        let added = patch.lines().filter(|line| !line.starts_with("+++ "));
        Ok(added
            .filter_map(|line| Some(line.strip_prefix('+')?.to_owned()))
            .collect())
    }

    /// `entry` with another content.
    pub fn rewritten(&self, entry: &Entry, content: &str) -> Result<Entry> {
        let git = self.plumbing().args(["hash-object", "-w", "--stdin"]);
        Ok(Entry {
            mode: entry.mode.clone(),
            id: git.input(content).line()?,
        })
    }

    /// `tree` with these paths replaced or, without an entry, removed.
    pub fn tree_with(&self, tree: &TreeId, edits: &[(PathBuf, Option<Entry>)]) -> Result<TreeId> {
        if edits.is_empty() {
            return Ok(tree.to_owned());
        }
        let folder = tempfile::tempdir().wrap_err("could not make a temporary folder")?;
        let git = || {
            let git = self.plumbing().config("core.splitIndex=false");
            git.env("GIT_INDEX_FILE", folder.path().join("index"))
        };
        git().arg("read-tree").operands([tree]).run()?;
        let nothing = format!("0 {}", "0".repeat(tree.len()));
        let line = |(path, entry): &(PathBuf, Option<Entry>)| {
            let entry =
                (entry.as_ref()).map_or(nothing.clone(), |it| format!("{} {}", it.mode, it.id));
            [entry.as_bytes(), b"\t", path.as_os_str().as_bytes(), b"\0"].concat()
        };
        let input: Vec<u8> = edits.iter().flat_map(line).collect();
        let update = git().args(["update-index", "-z", "--index-info"]);
        update.input(input).run()?;
        git()
            .args(["write-tree", "--missing-ok"])
            .line()
            .map(TreeId::from)
    }

    /// A commit's parents and its message.
    pub fn read_commit(&self, commit: &CommitId) -> Result<(Vec<CommitId>, String)> {
        let git = self
            .plumbing()
            .args(["rev-list", "-1", "--no-commit-header"]);
        let git = git.args(["--encoding=UTF-8", "--format=%P|%B"]);
        let said = git.operands([commit, "--"]).line()?;
        let (parents, message) = said.split_once('|').unwrap_or_default();
        let parents = parents.split_whitespace().map(CommitId::from).collect();
        Ok((parents, message.to_owned()))
    }

    /// The id that a checkout's file would be committed as.
    pub fn id_in_checkout(checkout: &Path, file: &Path) -> Option<String> {
        let git = Git::at(checkout).args(["hash-object", "--"]).arg(file);
        checkout.join(file).is_file().then(|| git.line().ok())?
    }
}
