//! Reading files from commits, and making commits and merges without a checkout.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use color_eyre::eyre::{Result, bail};

use super::Repo;
use super::command::{Git, line, path, records, text};
use super::version::at_least;
use crate::ids::{CommitId, TreeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// A round's commit: never signed, and made even if the user has no identity.
    Loopdeck,
    /// A commit that lands: the user's identity, signed if they sign.
    User,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Merged {
    /// Holds conflict markers if there are conflicts.
    pub tree: TreeId,
    pub conflicts: Vec<String>,
}

impl Repo {
    /// The contents of those `paths` that are files in `commit`, or links to files in it.
    pub fn files_at(&self, commit: &CommitId, paths: &[String]) -> Result<Vec<(String, Vec<u8>)>> {
        let asked: Vec<(&String, String)> = (paths.iter().filter(|path| !path.contains('\n')))
            .filter_map(|path| Some((path, inside_tree(path)?)))
            .collect();
        if asked.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(files) = self.plain_files_at(commit, &asked) {
            return Ok(files);
        }
        let request = asked.iter().map(|(_, path)| format!("{commit}:{path}\n"));
        let said = self
            .plumbing()
            .args(["cat-file", "--batch", "--follow-symlinks"])
            .input(request.collect::<String>())
            .run()?;
        let mut rest = &said[..];
        let mut files = Vec::new();
        for (path, _) in asked {
            let Some(end) = rest.iter().position(|&byte| byte == b'\n') else {
                bail!("git gave no answer for {path}");
            };
            let header = text(&rest[..end]);
            rest = &rest[end + 1..];
            let Some((kind, Ok(size))) = header.rsplit_once(' ').map(|(a, b)| (a, b.parse()))
            else {
                continue;
            };
            let Some((body, [_newline, after @ ..])) = rest.split_at_checked(size) else {
                bail!("git's answer for {path} was cut short");
            };
            if kind.ends_with(" blob") {
                files.push((path.clone(), body.to_vec()));
            }
            rest = after;
        }
        Ok(files)
    }

    /// Through libgit2. `None` leaves it to git: there may be a link to follow or an object to fetch.
    fn plain_files_at(
        &self,
        commit: &CommitId,
        asked: &[(&String, String)],
    ) -> Option<Vec<(String, Vec<u8>)>> {
        let library = self.library()?;
        let tree = library
            .find_commit(commit.parse().ok()?)
            .ok()?
            .tree()
            .ok()?;
        let mut files = Vec::new();
        for (path, inside) in asked {
            if tree.get_name(inside.split('/').next()?).is_none() {
                continue;
            }
            let entry = tree.get_path(Path::new(inside)).ok()?;
            if entry.filemode() == i32::from(git2::FileMode::Link) {
                return None;
            }
            let blob = library.find_blob(entry.id()).ok()?;
            files.push(((*path).clone(), blob.content().to_vec()));
        }
        Some(files)
    }

    /// The files of `commit` at or under the given paths, which are literal and start at the root.
    pub fn paths_at(&self, revision: &str, pathspecs: &[String]) -> Result<Vec<String>> {
        let inside: Vec<String> = pathspecs.iter().filter_map(|p| inside_tree(p)).collect();
        if inside.is_empty() && !pathspecs.is_empty() {
            return Ok(Vec::new());
        }
        let everything = inside.iter().any(String::is_empty);
        let said = self
            .plumbing()
            .env("GIT_LITERAL_PATHSPECS", "1")
            .args(["ls-tree", "-r", "-z", "--name-only", "--full-tree"])
            .operands([revision])
            .args(inside.iter().filter(|_| !everything))
            .run()?;
        Ok(records(&said).map(text).collect())
    }

    /// Applies what changed from `merge_base` to `commit` on top of `onto`.
    pub fn merge(
        &self,
        merge_base: &CommitId,
        onto: &CommitId,
        commit: &CommitId,
    ) -> Result<Merged> {
        let git = self.git().config("merge.conflictStyle=merge");
        let git = git.args(["merge-tree", "--write-tree", "-z"]);
        let git = git.args(["--name-only", "--no-messages"]);
        let git = if at_least("2.43")? {
            // The base chooses the merge drivers, whatever the user has checked out.
            git.env("GIT_ATTR_SOURCE", onto)
                .arg(format!("--merge-base={merge_base}"))
                .operands([onto, commit])
        } else {
            // Older gits find the merge base themselves, so leave them only one to find.
            let child = |side| {
                let tree = self.tree_of(side)?;
                self.commit_tree(&tree, &[merge_base], side, Author::Loopdeck)
            };
            git.operands([child(onto)?, child(commit)?])
        };
        let output = git.output()?;
        let mut said = records(&output.stdout).map(text);
        let (Some(tree), Some(code @ (0 | 1))) = (said.next(), output.status.code()) else {
            bail!("git could not merge: {}", output.complaint());
        };
        let mut conflicts: Vec<String> = said.collect();
        if code == 1 && conflicts.is_empty() {
            conflicts.push("(a renamed folder)".into());
        }
        Ok(Merged {
            tree: tree.into(),
            conflicts,
        })
    }

    /// A commit of that merge, conflict markers and all.
    pub fn draft_merge(
        &self,
        merge_base: &CommitId,
        onto: &CommitId,
        commit: &CommitId,
    ) -> Result<(CommitId, Merged)> {
        let merged = self.merge(merge_base, onto, commit)?;
        let draft = self.commit_tree(
            &merged.tree,
            &[commit, onto],
            "Unfinished merge",
            Author::Loopdeck,
        )?;
        Ok((draft, merged))
    }

    /// The `merge` attribute, as `commit` sets it, of those `paths` that git does not merge as text.
    pub fn merge_drivers<'a>(
        &self,
        commit: &CommitId,
        paths: impl Iterator<Item = &'a Path>,
    ) -> Result<HashMap<PathBuf, String>> {
        let names = paths.map(|path| [path.as_os_str().as_bytes(), b"\0"].concat());
        let names = names.collect::<Vec<_>>().concat();
        if names.is_empty() {
            return Ok(HashMap::new());
        }
        let git = self.plumbing().env("GIT_ATTR_SOURCE", commit);
        let said = git
            .args(["check-attr", "-z", "--stdin", "merge"])
            .input(names)
            .run()?;
        let records: Vec<&[u8]> = said.split(|&byte| byte == 0).collect();
        let drivers =
            (records.as_chunks().0.iter()).map(|[name, _, value]| (path(name), text(value)));
        Ok(drivers
            .filter(|(_, value)| !["unspecified", "set", "text"].contains(&&**value))
            .collect())
    }

    /// Makes a commit without running hooks or moving a ref.
    pub fn commit_tree(
        &self,
        tree: &TreeId,
        parents: &[&CommitId],
        message: &str,
        author: Author,
    ) -> Result<CommitId> {
        let message = format!("{}\n", message.replace('\0', "").trim_end());
        let commit = |git: Git, signing: &str| {
            git.config("i18n.commitEncoding=UTF-8")
                .args(["commit-tree", signing])
                .args(parents.iter().flat_map(|parent| ["-p", parent]))
                .operands([tree])
                .input(message.as_str())
                .output()
        };
        if author == Author::Loopdeck {
            if let Some(commit) = self.quick_commit(tree, parents, &message) {
                return Ok(commit);
            }
            let git = self.git().config("user.useConfigOnly=true");
            let mut output = commit(git, "--no-gpg-sign")?;
            if !output.status.success() {
                output = commit(with_fallback_identity(self.git()), "--no-gpg-sign")?;
            }
            return Ok(line(&output.checked()?).into());
        }
        let signs = self.git().args(["config", "--type=bool", "commit.gpgSign"]);
        let signs = signs.answer()?.is_some_and(|value| value == "true");
        let output = commit(self.git(), if signs { "-S" } else { "--no-gpg-sign" })?;
        let complaint = output.complaint();
        if output.status.success() {
            Ok(line(&output.stdout).into())
        } else if complaint.contains("identity unknown") || complaint.contains("empty ident") {
            bail!("git does not know who you are; set user.name and user.email with `git config`")
        } else if signs {
            bail!("could not sign the commit ({complaint}); unlock your signing key and try again")
        } else {
            bail!("git could not make the commit: {complaint}")
        }
    }

    /// The commits that `to` has and `from` lacks.
    pub fn commits(&self, from: &str, to: &str) -> Result<Vec<CommitId>> {
        let git = self.plumbing().arg("rev-list");
        let ids = git.operands([&format!("{from}..{to}"), "--"]).line()?;
        Ok(ids.lines().map(CommitId::from).collect())
    }

    /// One line for each commit that `to` has and `from` lacks, newest first.
    pub fn log(&self, from: &str, to: &str) -> Result<String> {
        self.plumbing()
            .args(["rev-list", "--no-commit-header", "--format=%h %s"])
            .args(["--abbrev=10", "--encoding=UTF-8"])
            .operands([&format!("{from}..{to}"), "--"])
            .line()
    }
}

fn with_fallback_identity(git: Git) -> Git {
    git.env("GIT_AUTHOR_NAME", "loopdeck")
        .env("GIT_AUTHOR_EMAIL", "loopdeck@localhost")
        .env("GIT_COMMITTER_NAME", "loopdeck")
        .env("GIT_COMMITTER_EMAIL", "loopdeck@localhost")
}

/// The path as a tree spells it, unless it points outside.
fn inside_tree(path: &str) -> Option<String> {
    let parts = Path::new(path).components();
    let names = parts.filter(|part| *part != Component::CurDir);
    let names = names.map(|part| match part {
        Component::Normal(name) => name.to_str().filter(|name| !name.contains('\0')),
        _ => None,
    });
    Some(names.collect::<Option<Vec<_>>>()?.join("/"))
}
