//! The task's whole change, from the merge base, worked out once for each commit.

use std::thread;

use color_eyre::eyre::Result;

use super::Runner;
use crate::git::{Diff, Scan};
use crate::task::Commit;

/// A longer patch is not worth its memory while agents run.
const MAX_KEPT: usize = 256 * 1024;

pub(super) struct Change {
    merge_base: String,
    tree: String,
    diff: Diff,
}

impl Runner {
    pub(super) fn change(&mut self) -> Result<Diff> {
        let Commit {
            merge_base, tree, ..
        } = self.head()?;
        let diff = match self.change.take() {
            Some(known) if known.merge_base == merge_base && known.tree == tree => known.diff,
            _ => self.site.repo.diff(&merge_base, &tree)?,
        };
        self.change = (diff.patch.len() <= MAX_KEPT).then(|| Change {
            merge_base,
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
        let merge_base = merged.map_or(self.head()?.merge_base, str::to_owned);
        let (repo, tree) = (self.site.repo.clone(), scan.tree.clone());
        let diffing = thread::Builder::new().spawn(move || {
            let diff = repo.diff(&merge_base, &tree).ok()?;
            Some(Change {
                merge_base,
                tree,
                diff,
            })
        });
        let commit = self.commit(scan, message, merged);
        // If it failed, `change` tries again and reports why.
        self.change = diffing.ok().and_then(|thread| thread.join().ok()?);
        commit
    }
}
