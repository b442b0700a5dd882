//! Getting rid of a task whose journal is damaged.

use color_eyre::eyre::Result;

use super::Deck;
use crate::git::{Author, Worktree};
use crate::ids::{CommitId, TaskId};
use crate::store::{Damaged, Journal};
use crate::task::{branch_for, ref_for};
use crate::workdir::Kind;

impl Deck {
    /// Stops the task, keeps its work under refs, and moves its records aside. Returns what to
    /// tell the user; `None`, with nothing done, unless the journal is damaged.
    pub fn discard_if_damaged(&self, id: &TaskId) -> Result<Option<Vec<String>>> {
        let (repo, store) = (&self.context.repo, &self.context.store);
        if !store.exists(id) || !Journal::open(store, id).is_err_and(|error| error.is::<Damaged>())
        {
            return Ok(None);
        }
        self.kill(&[id.to_owned()])?;
        let branch = branch_for(id);
        if let Some(tip) = repo.branch_tip(&branch)? {
            self.keep(id, &tip)?;
        }
        let mut left = Vec::new();
        let pool = self.context.pool();
        for checkout in pool.borrowed_by(id)? {
            pool.remove(&checkout)?;
        }
        let mut worktrees = repo.worktrees_named(id)?;
        worktrees.retain(|it| pool.owner(it.path()).is_none());
        let lent = pool.held_by(id, Kind::Work)?;
        worktrees.extend(lent.iter().filter_map(|path| repo.worktree(path)));
        for worktree in worktrees {
            // Only the journal knew which new files are work and which are copied secrets.
            if worktree.untracked()?.is_empty() {
                self.keep_edits(id, &worktree)?;
                pool.remove(worktree.path())?;
            } else {
                left.push(format!(
                    "{} holds files that are in no commit, so it was left, with the branch {branch}; take what you need, then `git worktree remove --force` it",
                    worktree.path().display()
                ));
            }
        }
        // A later task of the same id must not be taken for the owner of what was left.
        lent.iter().try_for_each(|path| pool.disown(path))?;
        if left.is_empty()
            && let Err(error) = repo.delete_branch(&branch)
        {
            left.push(format!("the branch {branch} was left: {error:#}"));
        }
        let aside = store.set_aside(id)?;
        self.schedule()?;
        let done = format!(
            "{id} is discarded. Its damaged records are in {}; `git for-each-ref {}` lists its commits, and `git branch NAME REF` brings one back",
            aside.display(),
            ref_for(id, "")
        );
        Ok(Some([done].into_iter().chain(left).collect()))
    }

    fn keep_edits(&self, id: &TaskId, worktree: &Worktree) -> Result<()> {
        let (repo, scan) = (&self.context.repo, worktree.scan(&[])?);
        match scan.head.as_ref() {
            Some(head) if repo.tree_of(head)? == scan.tree => self.keep(id, head),
            head => {
                let message = format!("Save the worktree of {id}");
                let saved =
                    repo.commit_tree(&scan.tree, head.as_slice(), &message, Author::Loopdeck)?;
                self.keep(id, &saved)
            }
        }
    }

    fn keep(&self, id: &TaskId, commit: &CommitId) -> Result<()> {
        self.context.keep(id, commit).map(drop)
    }
}
