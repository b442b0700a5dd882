//! What a task needs of other tasks: that the base holds them, or their commit to build on.

use color_eyre::eyre::{Result, eyre};

use super::RepoContext;
use super::message::trailer;
use crate::ids::{CommitId, TaskId};
use crate::store::Journal;
use crate::task::{Commit, Status, Task};

/// How many commits of the base are searched for a change whose message was rewritten.
const MOST_SEARCHED: usize = 100;

/// By the words that `git revert` writes, in one of `later` that is not reverted in turn.
fn is_reverted(commit: &CommitId, later: &[(CommitId, String)]) -> bool {
    let words = format!("This reverts commit {}", &commit[..7]);
    (later.iter()).any(|(revert, text)| text.contains(&words) && !is_reverted(revert, later))
}

impl RepoContext {
    pub fn task(&self, id: &TaskId) -> Result<Task> {
        Ok(Journal::open(&self.store, id)?.into_task())
    }

    /// Whether `tip` holds a landed task, even after a rebase or a squash has made its commit anew.
    pub fn holds(&self, tip: &CommitId, task: &Task) -> Result<bool> {
        let (repo, has_landed) = (&self.repo, self.ended_as(task)? == Some(Status::Merged));
        let (Some(landing), Some(head), true) = (&task.landing, &task.head, has_landed) else {
            return Ok(has_landed);
        };
        // A forge's commit may not have been fetched.
        let is_there = repo.is_ancestor(&landing.commit, tip).unwrap_or(false);
        let start = match is_there {
            true => Some(landing.commit.clone()),
            false => repo.merge_base(&head.merge_base, tip)?,
        };
        let since = start
            .map(|start| repo.line_of_commits(&start, tip))
            .transpose()?;
        let (since, trailer) = (since.unwrap_or_default(), trailer(task.id()));
        let named = since
            .iter()
            .filter(|(_, text)| text.lines().any(|line| line.trim_end().ends_with(&trailer)));
        let found = Vec::from_iter(
            named
                .map(|it| &it.0)
                .chain(is_there.then_some(&landing.commit)),
        );
        for commit in &found {
            if !is_reverted(commit, &since) && !self.is_backed_out(commit, tip)? {
                return Ok(true);
            }
        }
        let searched = if found.is_empty() { MOST_SEARCHED } else { 0 };
        let (from, to) = match landing.onto == landing.commit {
            true => (&head.merge_base, &head.id),
            false => (&landing.onto, &landing.commit),
        };
        for commit in [tip]
            .into_iter()
            .chain(since.iter().map(|it| &it.0).take(searched))
        {
            let merged = repo.merge(from, commit, to)?;
            if merged.conflicts.is_empty() && merged.tree == repo.tree_of(commit)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a commit changed something, and reverting it on `tip` would not.
    pub fn is_backed_out(&self, commit: &CommitId, tip: &CommitId) -> Result<bool> {
        let repo = &self.repo;
        let Some(before) = repo.read_commit(commit)?.0.into_iter().next() else {
            return Ok(false);
        };
        let reverted = repo.merge(commit, tip, &before)?;
        Ok(repo.tree_of(&before)? != repo.tree_of(commit)?
            && reverted.conflicts.is_empty()
            && reverted.tree == repo.tree_of(tip)?)
    }

    /// Why `tip` lacks one of `needed`, if it does.
    pub fn lacks<'a>(
        &self,
        task: &Task,
        tip: &CommitId,
        needed: impl Iterator<Item = &'a TaskId>,
    ) -> Result<Option<String>> {
        for id in needed {
            let (other, base) = (self.task(id)?, &task.spec.base);
            if !self.holds(tip, &other)? {
                return Ok(Some(match other.status {
                    Status::Merged => format!(
                        "{id} is merged, but the local {base} does not hold it yet; pull first, unless it has been reverted"
                    ),
                    Status::Discarded => format!(
                        "it builds on {id}, which is discarded; restore and land that first"
                    ),
                    status => format!(
                        "it builds on {id}, which is {}; land that first",
                        status.label()
                    ),
                }));
            }
        }
        Ok(None)
    }

    /// Why a task cannot start although those that it comes after have merged: they did so on
    /// GitHub and were not pulled, or into another branch.
    pub fn missing_dependency(&self, task: &Task) -> Result<Option<String>> {
        let has_merged = |id: &&TaskId| {
            self.store
                .row(id)
                .is_some_and(|it| it.status == Status::Merged)
        };
        let needed = Vec::from_iter(
            task.needs()
                .filter(|id| Some(*id) != task.parent() || has_merged(id)),
        );
        match needed.is_empty() {
            true => Ok(None),
            false => self.lacks(task, &self.base_tip(task)?, needed.into_iter()),
        }
    }

    /// What the task's change belongs on now: its parent's work until that has landed, or else the base.
    pub fn foundation(&self, task: &Task) -> Result<CommitId> {
        let parent = task.parent().map(|id| self.task(id)).transpose()?;
        match (parent.filter(|it| it.status != Status::Merged), &task.head) {
            (None, _) => self.base_tip(task),
            (Some(parent), Some(head)) if !parent.status.has_clean_head() => {
                Ok(head.merge_base.clone())
            }
            (Some(parent), _) => {
                (parent.head.map(|it| it.id)).ok_or_else(|| eyre!("its parent has no commit"))
            }
        }
    }

    /// That, as the start of new work.
    pub fn base_commit(&self, task: &Task) -> Result<Commit> {
        let id = self.foundation(task)?;
        Ok(Commit {
            tree: self.repo.tree_of(&id)?,
            merge_base: id.clone(),
            id,
        })
    }

    /// The commit that a stacked task must move onto, since its parent has changed or landed.
    pub fn moved_parent(&self, task: &Task) -> Result<Option<CommitId>> {
        let (Some(parent), Some(head)) = (task.parent(), &task.head) else {
            return Ok(None);
        };
        let (parent, repo, stands_on) = (self.task(parent)?, &self.repo, &head.merge_base);
        // A base that has diverged is named when the task is to land.
        let Ok(wanted) = self.foundation(task) else {
            return Ok(None);
        };
        let has_moved = match parent.status {
            _ if wanted == *stands_on => false,
            Status::Merged => {
                let is_parents = parent.commits().any(|it| it.id == *stands_on);
                (is_parents || !repo.is_ancestor(stands_on, &wanted)?)
                    && self.holds(&wanted, &parent)?
            }
            _ => repo.tree_of(&wanted)? != repo.tree_of(stands_on)?,
        };
        Ok(has_moved.then_some(wanted))
    }
}
