//! Gives a workdir what `worktree.copy` and `worktree.setup` provide.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use color_eyre::eyre::Result;
use serde::{Deserialize, Serialize};

use super::{FailedCommand, TaskContext, cargo, python};
use crate::checks::{is_setup_input, with_scripts};
use crate::git::{Caches, Worktree, files_to_copy, remove};
use crate::ids::CommitId;
use crate::process::Log;
use crate::store::write_atomically;
use crate::task::{LeftOut, Policy};
use crate::text::os_path;

const MAX_LISTED_FILES: usize = 1000;
const MAX_NAMED_FILES: usize = 5;
const MAX_LEFT_OUT: usize = 40;

pub struct SetUp {
    /// Copied files, and what setup left that git does not ignore.
    pub never_commit: Vec<PathBuf>,
    pub failed: Option<FailedCommand>,
}

/// The last setup of a workdir.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    commands: Vec<String>,
    copy: Vec<String>,
    commit: CommitId,
    /// What was untracked when it began.
    #[serde(with = "os_path::list")]
    before: Vec<PathBuf>,
    /// What it added to that.
    #[serde(with = "os_path::list")]
    made: Vec<PathBuf>,
    /// What it left in the venv that stands in for the user's.
    #[serde(default)]
    packages: Vec<String>,
    has_ended: bool,
}

/// Brings `worktree.copy` and `.worktreeinclude` files into a worktree.
pub fn copy_in(
    worktree: &Worktree,
    checkout: Option<&Path>,
    policy: &Policy,
) -> Result<Vec<PathBuf>> {
    checkout.map_or(Ok(Vec::new()), |checkout| {
        worktree.copy_in(checkout, &files_to_copy(checkout, &policy.worktree.copy)?)
    })
}

impl TaskContext {
    /// Sets up a worktree that holds `commit`, after removing what an earlier setup made there.
    /// Setup may have changed tracked files, which is the caller's to undo.
    pub fn set_up(&self, worktree: &Worktree, commit: &CommitId, log: &mut Log) -> Result<SetUp> {
        let (policy, checkout) = (&self.policy.worktree, self.checkout.as_deref());
        self.undo_setup(worktree)?;
        let mut never_commit = copy_in(worktree, checkout, &self.policy)?;
        let mut record = Record {
            commands: policy.setup.clone(),
            copy: policy.copy.clone(),
            commit: commit.to_owned(),
            ..Record::default()
        };
        if cargo::is_redirected(worktree.path()) {
            never_commit.push(cargo::TARGET.into());
        }
        let mut failed = None;
        if !policy.setup.is_empty() {
            record.before = worktree.extras()?;
            self.write_record(worktree, &record)?;
            failed = self.guarding_shared(log, |log| self.run_setup(worktree, log))?;
            record.made = worktree.extras()?;
            record.made.retain(|path| !record.before.contains(path));
            // File by file where that is practical, so that a maker's work in a new folder is committed.
            let made = worktree.untracked_files()?;
            never_commit.extend(match made.len() <= MAX_LISTED_FILES {
                true => made,
                false => worktree.untracked()?,
            });
        }
        let has_extras = !never_commit.is_empty() || !record.made.is_empty();
        never_commit.extend(self.point_inside(worktree, has_extras)?);
        record.has_ended = !failed.as_ref().is_some_and(FailedCommand::was_cancelled);
        record.packages = python::installed(&self.places(worktree.path()));
        self.write_record(worktree, &record)?;
        never_commit.sort();
        never_commit.dedup();
        Ok(SetUp {
            never_commit,
            failed,
        })
    }

    /// The same, with every tracked file as in `commit` afterwards. For a detached worktree that
    /// holds nobody's work.
    pub fn set_up_exactly(
        &self,
        worktree: &Worktree,
        commit: &CommitId,
        log: &mut Log,
    ) -> Result<SetUp> {
        let set_up = self.set_up(worktree, commit, log)?;
        if !self.policy.worktree.setup.is_empty()
            && worktree.scan(&set_up.never_commit)?.tree != self.repo.tree_of(commit)?
        {
            log.line("setup changed tracked files, which were put back");
            worktree.restore(None, commit, &set_up.never_commit)?;
        }
        Ok(set_up)
    }

    fn run_setup(&self, worktree: &Worktree, log: &mut Log) -> Result<Option<FailedCommand>> {
        let start = Instant::now();
        for command in self.policy.worktree.setup.chunks(1) {
            // An earlier command may have linked something of the user's, for this one to write in.
            self.relink(worktree)?;
            let left = self.policy.step_timeout.saturating_sub(start.elapsed());
            let failed = self.run_commands("setup", command, worktree.path(), left, log)?;
            if failed.is_some() {
                return Ok(failed);
            }
            if cargo::may_copy_a_build(&command[0]) {
                worktree.touch_all()?;
            }
        }
        Ok(None)
    }

    fn undo_setup(&self, worktree: &Worktree) -> Result<()> {
        let Some(mut record) = self.record(worktree) else {
            return Ok(());
        };
        // A folder that has since gained tracked files is no longer among these.
        let extras = worktree.extras()?;
        if !record.has_ended {
            record.made = extras.clone();
            record.made.retain(|path| !record.before.contains(path));
        }
        let caches = Caches::new(&self.policy.worktree.cache)?;
        let is_made = |path: &&PathBuf| record.made.iter().any(|made| path.starts_with(made));
        (extras.iter().filter(is_made))
            .map(|path| (path, worktree.path().join(path)))
            .filter(|(path, whole)| !caches.holds(path) || whole.is_symlink())
            .try_for_each(|(_, whole)| remove(&whole))
    }

    /// Whether the worktree was set up for other settings or other dependencies than `commit`'s.
    pub fn is_setup_stale(&self, worktree: &Worktree, commit: &CommitId) -> Result<bool> {
        let (Some(record), policy) = (self.record(worktree), &self.policy.worktree) else {
            return Ok(false);
        };
        if !record.has_ended || record.commands != policy.setup || record.copy != policy.copy {
            return Ok(true);
        }
        if policy.setup.is_empty() {
            return Ok(false);
        }
        // The commit may have been a draft that git has since collected.
        let changes = self.repo.tree_changes(&record.commit, commit);
        let setup = with_scripts(&policy.setup, |path| self.repo.text_at(commit, path));
        Ok(changes.map_or(true, |changes| {
            (changes.iter()).any(|change| is_setup_input(&change.name(), &setup))
        }))
    }

    /// `provided` are the files that were copied in.
    pub fn left_out(&self, worktree: &Worktree, provided: &[PathBuf]) -> Result<LeftOut> {
        let record = self.record(worktree).unwrap_or_default();
        let caches = Caches::new(&self.policy.worktree.cache)?;
        let mut lists = [Vec::new(), Vec::new()];
        for path in worktree.extras()?.iter().filter(|it| !caches.holds(it)) {
            let is_provided =
                record.made.contains(path) || provided.iter().any(|it| it.starts_with(path));
            lists[usize::from(is_provided)].extend(spelled_out(worktree.path(), path));
        }
        let packages = python::installed(&self.places(worktree.path())).into_iter();
        let added = packages.filter(|name| !record.packages.contains(name));
        lists[0].extend(added.map(|name| format!("{name}, installed with pip")));
        let [own, provided] = lists.map(|list| list.into_iter().take(MAX_LEFT_OUT).collect());
        Ok(LeftOut { own, provided })
    }

    fn record(&self, worktree: &Worktree) -> Option<Record> {
        let bytes = fs::read(self.pool().record(worktree.path(), "setup")).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    fn write_record(&self, worktree: &Worktree, record: &Record) -> Result<()> {
        let file = self.pool().record(worktree.path(), "setup");
        write_atomically(&file, &serde_json::to_vec(record)?)
    }
}

/// A small folder by what is in it, and any other as "folder/".
fn spelled_out(root: &Path, path: &Path) -> Vec<String> {
    let whole = root.join(path);
    let Some(entries) = fs::read_dir(&whole).ok().filter(|_| !whole.is_symlink()) else {
        return vec![path.display().to_string()];
    };
    let entries: Vec<_> = entries.flatten().take(MAX_NAMED_FILES + 1).collect();
    let is_flat = entries.iter().all(|entry| !entry.path().is_dir());
    if entries.is_empty() || entries.len() > MAX_NAMED_FILES || !is_flat {
        return vec![format!("{}/", path.display())];
    }
    let name = |entry: &fs::DirEntry| path.join(entry.file_name()).display().to_string();
    let mut names: Vec<String> = entries.iter().map(name).collect();
    names.sort();
    names
}
