//! Workdirs: checkouts that a task borrows from a pool, makes ready, and runs commands in.

mod build_scripts;
mod cargo;
mod commands;
mod isolation;
mod node;
mod places;
mod pool;
mod python;
mod sandbox;
mod setup;
mod shared;
mod snapshot;

use std::ffi::OsString;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use color_eyre::eyre::Result;

pub use commands::FailedCommand;
pub use pool::{Kind, Pool};
pub use sandbox::with_hooks;
pub use setup::copy_in;
pub use shared::SharedState;

use crate::git::{Repo, Worktree};
use crate::ids::{CommitId, TaskId};
use crate::process::{Cancel, Owner};
use crate::store::Store;
use crate::task::{Location, Policy};

/// Is told where a step is, each time that it moves on another machine.
pub type Locate = Arc<dyn Fn(Location) + Send + Sync>;

/// What the commands of one task's step need, in whichever workdir they run.
pub struct TaskContext {
    pub repo: Repo,
    pub store: Store,
    pub task: TaskId,
    pub policy: Policy,
    /// The branch that the task lands on.
    pub base: String,
    /// The user's checkout. A bare repository has none.
    pub checkout: Option<PathBuf>,
    /// The task's own variables, but for its role.
    pub env: Vec<(OsString, OsString)>,
    pub owner: Owner,
    pub cancel: Cancel,
    pub locate: Option<Locate>,
}

/// A detached checkout for one step. It goes back to the pool when dropped.
pub struct Borrowed<'a> {
    context: &'a TaskContext,
    worktree: Worktree,
}

impl TaskContext {
    pub fn pool(&self) -> Pool {
        Pool::new(&self.repo, &self.store)
    }

    /// Holds the files of `commit` and the caches, and is not set up yet.
    pub fn borrow(&self, kind: Kind, commit: &CommitId) -> Result<Borrowed<'_>> {
        let pool = self.pool();
        let path = pool.claim(kind, &self.task, &self.policy)?;
        let worktree = pool.check_out(&path, None, commit, &self.policy, Some(&self.owner));
        Ok(Borrowed {
            context: self,
            worktree: worktree.inspect_err(|_| drop(pool.release(&path, &self.policy)))?,
        })
    }
}

impl Deref for Borrowed<'_> {
    type Target = Worktree;

    fn deref(&self) -> &Worktree {
        &self.worktree
    }
}

impl Drop for Borrowed<'_> {
    fn drop(&mut self) {
        let context = self.context;
        // It stays the task's, and is released again when that ends.
        if let Err(error) = context.pool().release(self.path(), &context.policy) {
            eprintln!("{error:#}");
        }
    }
}
