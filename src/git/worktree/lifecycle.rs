//! Making, finding and removing worktrees.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr, bail, eyre};

use super::{BASELINE, Caches, Spare, Worktree, has_entries, remove};
use crate::git::Repo;
use crate::git::checkouts::git_dir_of;
use crate::git::command::{Git, path_line};
use crate::git::repo::break_stale_lock;
use crate::ids::CommitId;
use crate::process::Job;
use crate::threads::at_once;

/// Gives the job of the `post-checkout` hook its owner and its sandbox.
type Frame<'a> = &'a dyn Fn(&Worktree, &mut Job) -> Result<()>;

impl Repo {
    /// The whole worktrees that loopdeck made in folders of this name.
    pub fn worktrees_named(&self, name: &str) -> Result<Vec<Worktree>> {
        let roots = self.checkouts()?.into_iter().map(|checkout| checkout.root);
        let named = roots.filter(|root| root.ends_with(name));
        Ok(named.filter_map(|root| self.worktree(&root)).collect())
    }

    /// Makes a fresh worktree at `commit`, on `branch` (made or reset) or detached. An earlier
    /// worktree at `path` is replaced; any other folder there is renamed to `<path>.kept-N`.
    /// It is made of a spare's files if there is one.
    pub fn add_worktree(
        &self,
        spare: Option<(&Spare, &Caches)>,
        path: &Path,
        branch: Option<&str>,
        commit: &CommitId,
        frame: Frame,
    ) -> Result<Worktree> {
        let failed = || format!("could not make the worktree {}", path.display());
        self.make_room(path).wrap_err_with(failed)?;
        let earlier_tip = branch.map(|name| self.branch_tip(name)).transpose()?;
        let made = self.make_worktree(spare, path, branch, commit, frame);
        if made.is_err() {
            // The first error is the one to report, and the next attempt clears what is left.
            let _ = self.remove_worktree(path);
            if let (Some(branch), Some(None)) = (branch, earlier_tip) {
                let _ = self.delete_branch(branch);
            }
        }
        made.wrap_err_with(failed)
    }

    /// The worktree at `path`, if it is whole and belongs to this repository.
    pub fn worktree(&self, path: &Path) -> Option<Worktree> {
        let found = self.linked_at(path).or_else(|| self.relinked(path))?;
        found.git_dir.join(BASELINE).exists().then_some(found)
    }

    /// Removes the worktree at `path` with all its files, and no other worktree's entry. One that
    /// has lost its link to git may hold unsaved work, and is renamed to `<path>.kept-N` instead.
    pub fn remove_worktree(&self, path: &Path) -> Result<()> {
        let entries = self.entries_for(path);
        if entries.is_empty() && has_entries(path) {
            let path = path.display();
            bail!("{path} is not a worktree of this repository, so it was left as it is");
        }
        let is_ours = !self.belongs_elsewhere(path);
        let half_made = entries.iter().any(|entry| !entry.join(BASELINE).exists());
        if is_ours && !half_made && self.worktree(path).is_none() {
            set_aside(path)?;
        }
        for entry in &entries {
            remove(&entry.join(BASELINE))?;
            remove(&entry.join("modules"))?;
        }
        if is_ours {
            remove(path)?;
        }
        let _lock = self.lock_worktrees()?;
        entries.iter().try_for_each(|entry| {
            // Git skips an entry without this file, so the user's git never sees half of one.
            remove(&entry.join("gitdir"))?;
            remove(entry)
        })
    }

    fn make_room(&self, path: &Path) -> Result<()> {
        if self.belongs_elsewhere(path) {
            bail!("that is a worktree of another repository, of which this one may be a copy");
        }
        if self.entries_for(path).is_empty() {
            return set_aside(path);
        }
        self.remove_worktree(path)
    }

    /// A copy of a repository lists the original's worktrees as its own.
    fn belongs_elsewhere(&self, path: &Path) -> bool {
        let entries = resolved(&self.common_dir().join("worktrees"));
        path.join(".git").is_file() && git_dir_of(path).is_some_and(|dir| !dir.starts_with(entries))
    }

    /// Mends the link of a worktree whose repository was moved, as `git worktree repair` would.
    fn relinked(&self, path: &Path) -> Option<Worktree> {
        let dot_git = path.join(".git");
        if !dot_git.is_file() || git_dir_of(path).is_some() {
            return None;
        }
        let entry = self.entries_for(path).pop()?;
        let link = [b"gitdir: ", entry.as_os_str().as_bytes(), b"\n"].concat();
        fs::write(dot_git, link).ok()?;
        self.linked_at(path)
    }

    fn make_worktree(
        &self,
        spare: Option<(&Spare, &Caches)>,
        path: &Path,
        branch: Option<&str>,
        commit: &CommitId,
        frame: Frame,
    ) -> Result<Worktree> {
        // Run from the user's checkout, git gives the worktree the same sparse patterns.
        let git = self.git();
        let git = git.args(["worktree", "add", "--quiet", "--no-checkout"]);
        let git = match branch {
            Some(branch) => {
                break_stale_lock(&self.common_dir().join("refs/heads").join(branch));
                git.args(["--no-track", "-B", branch])
            }
            None => git.arg("--detach"),
        };
        let git = git.arg("--").arg(std::path::absolute(path)?).arg(commit);
        let lock = self.lock_worktrees()?;
        git.run()?;
        drop(lock);

        let worktree = self.linked_at(path);
        let worktree = worktree.ok_or_else(|| eyre!("it vanished while it was being made"))?;
        // git-crypt looks for its keys in each worktree's own git folder.
        let keys = self.common_dir().join("git-crypt");
        if keys.is_dir() {
            std::os::unix::fs::symlink("../../git-crypt", worktree.git_dir.join("git-crypt"))?;
        }
        match spare {
            Some((spare, caches)) => worktree.take_over(spare, caches, commit)?,
            None => {
                let (recorded, done) = at_once(
                    || worktree.record_settings(),
                    || worktree.check_out(None, commit),
                );
                done.and(recorded)?;
            }
        }
        worktree.update_submodules()?;
        let nothing = "0".repeat(self.empty_tree().len());
        Git::at(path)
            .with_hooks()
            .args(["hook", "run", "--ignore-missing", "post-checkout", "--"])
            .args([nothing.as_str(), commit, "1"])
            .guarded(|job| frame(&worktree, job))
            .wrap_err("the repository's post-checkout hook failed")?;
        worktree.install(&worktree.git_dir.join("index"))?;
        Ok(worktree)
    }

    fn linked_at(&self, path: &Path) -> Option<Worktree> {
        let git_dir = git_dir_of(path)?;
        let ours = git_dir.parent()? == self.common_dir().join("worktrees").canonicalize().ok()?;
        (ours && root_of(&git_dir)? == resolved(path)).then(|| Worktree {
            repo: self.clone(),
            path: path.to_owned(),
            git_dir,
        })
    }

    /// Git's entries for a worktree at `path`, whether or not the folder is still there.
    fn entries_for(&self, path: &Path) -> Vec<PathBuf> {
        // Git names an entry after its folder, with odd characters replaced and perhaps a number
        // added. Going by that saves reading every other worktree's.
        let letters = |path: &Path| {
            let name = path.file_name().unwrap_or_default().as_bytes();
            let plain = name
                .iter()
                .take_while(|it| it.is_ascii_alphanumeric() || **it == b'-');
            Vec::from_iter(plain.filter(|it| **it != b'-').copied())
        };
        let path = resolved(path);
        let (name, entries) = (letters(&path), self.worktree_entries());
        let named = entries.filter(|entry| letters(entry).starts_with(&name));
        named
            .filter(|entry| root_of(entry).as_ref() == Some(&path))
            .collect()
    }
}

fn set_aside(folder: &Path) -> Result<()> {
    let mut names = (1..).map(|n| folder.with_added_extension(format!("kept-{n}")));
    match names.find(|name| !name.exists()) {
        Some(aside) if has_entries(folder) => Ok(fs::rename(folder, aside)?),
        _ => Ok(()),
    }
}

/// Where an entry says that its worktree is.
fn root_of(entry: &Path) -> Option<PathBuf> {
    let dot_git = entry.join(path_line(&fs::read(entry.join("gitdir")).ok()?));
    let mut root = PathBuf::new();
    for part in dot_git.parent()?.components() {
        match part {
            Component::ParentDir => drop(root.pop()),
            part => root.push(part),
        }
    }
    Some(root)
}

/// `path` without links, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => resolved(parent).join(name),
            _ => path.to_owned(),
        })
}
