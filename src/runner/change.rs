//! The task's whole change, from the merge base, worked out once for each commit.

use std::thread;

use color_eyre::eyre::Result;

use super::Runner;
use crate::git::{Diff, Scan};
use crate::task::Commit;

/// A longer patch is not worth its memory while agents run.
const MAX_KEPT: usize = 256 * 1024;

pub(super) struct Change {
    fork: String,
    tree: String,
    diff: Diff,
}

impl Runner {
    pub(super) fn change(&mut self) -> Result<Diff> {
        let Commit { fork, tree, .. } = self.head()?;
        let diff = match self.change.take() {
            Some(known) if known.fork == fork && known.tree == tree => known.diff,
            _ => self.site.repo.diff(&fork, &tree)?,
        };
        self.change = (diff.patch.len() <= MAX_KEPT).then(|| Change {
            fork,
            tree,
            diff: diff.clone(),
        });
        Ok(diff)
    }

    /// Commits a maker's work. Meanwhile another git makes the diff that the next agent will need.
    pub(super) fn commit_and_diff(
        &mut self,
        scan: &Scan,
        message: &str,
        merged: Option<&str>,
    ) -> Result<Commit> {
        let fork = merged.map_or(self.head()?.fork, str::to_owned);
        let (repo, tree) = (self.site.repo.clone(), scan.tree.clone());
        let diffing = thread::Builder::new().spawn(move || {
            let diff = repo.diff(&fork, &tree).ok()?;
            Some(Change { fork, tree, diff })
        });
        let commit = self.commit(scan, message, merged);
        // If it failed, `change` tries again and reports why.
        self.change = diffing.ok().and_then(|thread| thread.join().ok()?);
        commit
    }
}
