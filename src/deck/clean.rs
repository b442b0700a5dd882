//! Frees the disk that ended tasks still use.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use color_eyre::eyre::{Result, WrapErr};

use super::Deck;
use crate::ids::TaskId;
use crate::task::{Task, WorktreeState};

/// Sizes are in bytes, from before anything was removed.
#[derive(Debug, Default)]
pub struct Cleaned {
    pub worktrees: u64,
    pub store: u64,
    /// How many workdirs are kept warm, and their size.
    pub idle: usize,
    pub pool: u64,
    /// Each ended task that held something, and how much.
    pub freed: Vec<(TaskId, u64)>,
    pub problems: Vec<String>,
}

impl Deck {
    /// Removes the logs, prompts and leftover worktrees of ended tasks. Their journals, reviews and
    /// commits stay, and open tasks are not touched. Idle workdirs, and the sandbox's caches, go
    /// only `with_pool`.
    pub fn clean(&self, dry_run: bool, with_pool: bool) -> Result<Cleaned> {
        let pool = self.context.pool();
        let (idle, mut caches) = (pool.idle()?, pool.caches()?);
        // A step may be using them.
        if self.rows()?.iter().any(|row| row.runner.is_some()) {
            caches.clear();
        }
        let spares = idle.iter().map(|it| pool.spare(it).files);
        let mut cleaned = Cleaned {
            idle: idle.len(),
            pool: spares.chain(caches.clone()).map(|it| disk_used(&it)).sum(),
            store: disk_used(self.context.store.root()),
            ..Cleaned::default()
        };
        for task in self
            .rows()?
            .iter()
            .filter_map(|row| self.task(&row.id).ok())
        {
            let worktree = self
                .context
                .worktree_of(&task)
                .map_or(0, |worktree| disk_used(worktree.path()));
            cleaned.worktrees += worktree;
            let steps = self.files_of(task.id()).join("steps");
            let size = worktree + disk_used(&steps);
            if !task.status.has_ended() || task.runner.is_some() || size == 0 {
                continue;
            }
            match if dry_run {
                Ok(())
            } else {
                self.clean_task(&task, &steps)
            } {
                Ok(()) => cleaned.freed.push((task.id().to_owned(), size)),
                Err(error) => cleaned.problems.push(format!("{}: {error:#}", task.id())),
            }
        }
        if with_pool && !dry_run {
            pool.shrink(0)?;
            caches.iter().try_for_each(|it| crate::git::remove(it))?;
        }
        Ok(cleaned)
    }

    fn clean_task(&self, task: &Task, steps: &Path) -> Result<()> {
        self.journal(task.id())?.transact(|task| {
            let has_leftovers =
                task.worktree != WorktreeState::Missing || self.context.worktree_of(task).is_some();
            match task.status.has_ended() && !task.undoing && has_leftovers {
                true => self.context.release_workdir(task),
                false => Ok(Vec::new()),
            }
        })?;
        if steps.exists() {
            fs::remove_dir_all(steps)
                .wrap_err_with(|| format!("cannot remove {}", steps.display()))?;
        }
        Ok(())
    }
}

/// Links are not followed.
fn disk_used(path: &Path) -> u64 {
    let Ok(meta) = path.symlink_metadata() else {
        return 0;
    };
    let inside = meta
        .is_dir()
        .then(|| fs::read_dir(path).ok())
        .flatten()
        .into_iter()
        .flatten()
        .flatten();
    meta.blocks() * 512 + inside.map(|entry| disk_used(&entry.path())).sum::<u64>()
}
