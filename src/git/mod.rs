//! The repository: the git program writes, git2 reads.

mod base;
mod checkouts;
mod command;
mod diff;
mod half_written;
mod handles;
mod hooks;
mod objects;
mod quick_writes;
pub mod read;
mod remotes;
mod replay;
mod repo;
#[cfg(test)]
mod tests;
mod transfer;
mod trees;
mod version;
mod worktree;

pub use base::Advance;
pub use diff::{Diff, FileStat};
pub use hooks::Hooks;
pub use objects::{Author, Merged};
pub use remotes::{Lag, Upstream};
pub use repo::{NoRepository, Repo};
pub use transfer::Refs;
pub use trees::{Entry, TreeChange};
pub use version::check_version;
pub use worktree::{
    Caches, PrivateGit, Scan, Spare, Worktree, files_matching, files_to_copy, remove,
};
