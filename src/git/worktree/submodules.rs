//! Submodules and other repositories inside a worktree.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr, bail};

use super::{BASELINE, NeverCommit, Worktree, has_entries};
use crate::git::checkouts::git_dir_of;
use crate::git::command::{Git, path, records, text};
use crate::git::repo::is_on_a_remote;

struct Submodule {
    name: String,
    path: PathBuf,
}

impl Worktree {
    /// Checks out the submodules that the user has, at the commits in the index.
    pub(super) fn update_submodules(&self) -> Result<()> {
        update(&self.path, self.repo.checkout())
    }

    /// Those that are not checked out.
    pub fn empty_submodules(&self) -> Result<Vec<String>> {
        let paths = declared(&self.path)?.into_iter().map(|it| it.path);
        let empty = paths.filter(|path| !has_entries(&self.path.join(path)));
        Ok(empty.map(|path| path.display().to_string()).collect())
    }

    /// A commit holds only the id of a nested repository's HEAD. Fails if that would lose work.
    pub(super) fn check_nested(
        &self,
        changed: &[PathBuf],
        never_commit: &NeverCommit,
    ) -> Result<()> {
        let submodules = declared(&self.path)?;
        for Submodule { path, .. } in &submodules {
            let root = self.path.join(path);
            if has_entries(&root) && !is_repository(&root) && is_gitlink(&self.path, path)? {
                bail!(
                    "files were written in the submodule {}, which is not checked out, so they \
                     cannot be committed; move or delete them in {}",
                    path.display(),
                    root.display()
                );
            }
        }
        for path in changed {
            let root = self.path.join(path);
            let (name, place) = (path.display(), root.display());
            // Git would run with the settings of a git folder that a confined agent wrote.
            let is_ours = git_dir_of(&root).is_some_and(|it| it.starts_with(&self.git_dir));
            if !is_ours || !submodules.iter().any(|known| known.path == *path) {
                bail!(
                    "{name} is a git repository of its own, so its files cannot be committed; \
                     delete {place}/.git to make them part of the work, or ignore the folder"
                );
            }
            let status = [
                "status",
                "--porcelain",
                "-uno",
                "--ignore-submodules=untracked",
            ];
            let git = Git::at(&root).env("GIT_OPTIONAL_LOCKS", "0").args(status);
            let new = others(Git::at(&root), &root, &[])?;
            let edited = !git.run()?.is_empty();
            let added = new
                .iter()
                .any(|file| !never_commit.covers(&path.join(file)));
            if edited || added || !self.is_kept_elsewhere(path)? {
                bail!(
                    "the submodule {name} holds work that a commit here cannot keep; \
                     commit and push it, or undo it, in {place}"
                );
            }
        }
        Ok(())
    }

    /// Whether the submodule's HEAD will outlast this worktree.
    fn is_kept_elsewhere(&self, submodule: &Path) -> Result<bool> {
        let root = self.path.join(submodule);
        let head = Git::at(&root).args(["rev-parse", "HEAD"]).line()?;
        let git = self.git_on(&self.git_dir.join(BASELINE));
        Ok(gitlink(git, submodule)?.as_ref() == Some(&head)
            || is_on_a_remote(Git::at(&root), &head.into())?)
    }
}

/// Untracked files that are not ignored, those in submodules too, relative to `root`.
pub(super) fn others(git: Git, root: &Path, options: &[&str]) -> Result<Vec<PathBuf>> {
    let git = git.args(["ls-files", "-z", "--others", "--exclude-standard"]);
    let said = git.args(options).run()?;
    let mut files: Vec<PathBuf> = records(&said).map(without_slash).collect();
    for submodule in checked_out(root)? {
        let inner = root.join(&submodule);
        let inside = others(Git::at(&inner), &inner, options)?;
        files.extend(inside.iter().map(|file| submodule.join(file)));
    }
    Ok(files)
}

pub(super) fn without_slash(name: &[u8]) -> PathBuf {
    path(name.strip_suffix(b"/").unwrap_or(name))
}

pub(super) fn git_links(root: &Path) -> Result<Vec<PathBuf>> {
    let mut links = vec![root.join(".git")];
    for Submodule { path, .. } in declared(root)? {
        let inner = root.join(&path);
        match is_repository(&inner) {
            _ if !is_gitlink(root, &path)? => {}
            true => links.extend(git_links(&inner)?),
            false => links.push(inner),
        }
    }
    Ok(links)
}

fn checked_out(root: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for Submodule { path, .. } in declared(root)? {
        if is_repository(&root.join(&path)) && is_gitlink(root, &path)? {
            found.push(path);
        }
    }
    Ok(found)
}

/// Clones from the user's copy where there is one: that needs no network and has their own commits.
/// Nothing is initialised, since that would write to the config that all worktrees share.
fn update(root: &Path, users: Option<&Path>) -> Result<()> {
    for Submodule { name, path } in declared(root)? {
        if !is_gitlink(root, &path)? {
            continue;
        }
        let source = users.map(|users| users.join(&path));
        let source = source.filter(|source| is_repository(source));
        let check_out = |git: Git| {
            git.env("GIT_LITERAL_PATHSPECS", "1")
                .args(["submodule", "--quiet", "update", "--checkout", "--force"])
                .arg("--")
                .arg(&path)
                .detached(None)?
                .checked()
        };
        let inner = root.join(&path);
        let mut updated = check_out(match &source {
            Some(source) => {
                let mut url = OsString::from(format!("submodule.{name}.url="));
                url.push(source);
                let git = Git::at(root).config(url);
                git.config(format!("submodule.{name}.active=true"))
                    .config("protocol.file.allow=always")
            }
            None => Git::at(root),
        });
        if let Some(source) = source.as_ref().filter(|_| is_repository(&inner)) {
            share_origin(source, &inner)?;
            // The commit may be only at the origin, or new in the user's copy since the cloning.
            updated = updated.or_else(|_| {
                let git = Git::at(&inner).args(["fetch", "--quiet", "--no-recurse-submodules"]);
                git.arg("--")
                    .arg(source)
                    .arg("+HEAD:refs/remotes/checkout/head")
                    .run()?;
                check_out(Git::at(root))
            });
        }
        updated
            .wrap_err_with(|| format!("could not check out the submodule {}", path.display()))?;
        if is_repository(&inner) {
            update(&inner, source.as_deref())?;
        }
    }
    Ok(())
}

/// Makes a clone of the user's copy fetch from, and push to, where that copy does.
fn share_origin(source: &Path, clone: &Path) -> Result<()> {
    let setting = ["config", "remote.origin.url"];
    if let Some(url) = Git::at(source).args(setting).answer()? {
        let git = Git::at(clone).args(["config", "--", setting[1], &url]);
        git.run()?;
    }
    Ok(())
}

fn declared(root: &Path) -> Result<Vec<Submodule>> {
    if !root.join(".gitmodules").is_file() {
        return Ok(Vec::new());
    }
    // A file that git cannot read, such as one with conflict markers, declares nothing.
    let git = Git::at(root).args(["config", "-z", "--file", ".gitmodules", "--list"]);
    let said = git.output()?.stdout;
    let submodules = records(&said).filter_map(|record| {
        let (key, value) = record.split_at(record.iter().position(|&byte| byte == b'\n')?);
        let name = key.strip_prefix(b"submodule.")?.strip_suffix(b".path")?;
        Some(Submodule {
            name: text(name),
            path: path(&value[1..]),
        })
    });
    Ok(submodules.collect())
}

/// `.gitmodules` is only text, and may name any path.
fn is_gitlink(root: &Path, path: &Path) -> Result<bool> {
    Ok(gitlink(Git::at(root), path)?.is_some())
}

/// The commit that the index holds for the submodule at `path`.
fn gitlink(git: Git, path: &Path) -> Result<Option<String>> {
    let git = git.env("GIT_LITERAL_PATHSPECS", "1");
    let git = git.args(["ls-files", "-z", "--stage", "--"]).arg(path);
    let said = git.output()?.stdout;
    let tail = [b" 0\t", path.as_os_str().as_bytes(), b"\0"].concat();
    let entry = said.strip_prefix(b"160000 ");
    Ok(entry.and_then(|entry| entry.strip_suffix(&*tail)).map(text))
}

fn is_repository(root: &Path) -> bool {
    root.join(".git").exists()
}
