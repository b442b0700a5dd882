//! Lands what was approved: [`prepare`] makes the commit, [`check`] gates it, and [`publish`] moves
//! the base. Nothing here writes a journal.

mod check;
mod hook_edits;
mod hooks;

use std::path::PathBuf;

use color_eyre::eyre::Result;

pub use check::{check, check_together};
pub use hooks::edited_hooks;

use crate::git::{Advance, Author, Repo, Worktree};
use crate::ids::{CommitId, TreeId};
use crate::process::Log;
use crate::store::Lock;
use crate::task::{Reason, Round, Strategy, short};
use crate::text::listed;
use crate::workdir::TaskContext;

/// A round that a person, or `auto_merge`, has approved.
pub struct Approval<'a> {
    pub round: &'a Round,
    pub message: String,
    /// Those that it carried when it was approved.
    pub cautions: Vec<String>,
    /// What it lands on, in words.
    pub base: &'a str,
    /// Where it adds to its own pull request: the last commit that both have.
    pub shared: Option<CommitId>,
    pub branch: String,
    /// The task's own, which the caller restores afterwards.
    pub worktree: Worktree,
    pub never_commit: &'a [PathBuf],
    /// The base cannot pass in a clean checkout, so hooks and gate run in the task's worktree.
    pub needs_worktree: bool,
    /// The task's trees that have failed a gate.
    pub red_trees: Vec<TreeId>,
    /// Nobody may be watching.
    pub may_be_automatic: bool,
}

/// A commit that the base could move to.
#[derive(Clone)]
pub struct Candidate {
    pub onto: CommitId,
    /// `onto` itself, if that holds the change already.
    pub commit: CommitId,
    pub notices: Vec<String>,
    /// Found at the landing. One that the approval did not carry stops it.
    pub cautions: Vec<String>,
}

/// Why an attempt did not land.
pub enum LandError {
    BaseMoved,
    Cancelled,
    /// Nothing is wrong with the change: the task stays as it was.
    Refused(String),
    Stopped(Reason, String),
    /// The gate is red on the merged tree and green on the base.
    Red,
    /// Whoever approved it did not know these.
    Cautions(Vec<String>),
}

/// Before the base has moved, any failure is a refusal.
impl From<color_eyre::Report> for LandError {
    fn from(error: color_eyre::Report) -> Self {
        Self::Refused(format!("{error:#}"))
    }
}

/// Merges the approval onto a commit, and commits that as the user, with the user's hooks.
pub fn prepare(
    context: &TaskContext,
    onto: &CommitId,
    approval: &Approval,
    log: &mut Log,
) -> Result<Candidate, LandError> {
    let (repo, approved) = (&context.repo, &approval.round.commit);
    let mut candidate = Candidate {
        onto: onto.to_owned(),
        commit: onto.to_owned(),
        notices: Vec::new(),
        cautions: Vec::new(),
    };
    let from = approval.shared.as_ref().unwrap_or(&approved.merge_base);
    let tree = match from == onto {
        true => approved.tree.clone(),
        false => merged_tree(repo, from, onto, approval)?,
    };
    refuse_markers(repo, onto, &tree)?;
    // A pull request must be told of a base that was merged in, or it goes on conflicting.
    let later_base = match approval.shared {
        Some(_) if !repo.is_ancestor(&approved.merge_base, onto)? => Some(&approved.merge_base),
        _ => None,
    };
    if tree == repo.tree_of(onto)? && later_base.is_none() {
        let text = "already held this change, so nothing was added to it";
        candidate.notices.push(format!("{} {text}", approval.base));
        return Ok(candidate);
    }
    let keeps_history = context.policy.merge.strategy == Strategy::Merge;
    if keeps_history && !repo.is_ancestor(&approved.merge_base, onto)? {
        let why = "the base was rewritten since the task began, and a merge would bring back its old commits; land it with strategy = \"squash\"";
        return Err(LandError::Refused(why.to_owned()));
    }
    let second_parent = keeps_history.then_some(&approved.id).or(later_base);
    let parents: Vec<&CommitId> = [onto].into_iter().chain(second_parent).collect();
    // Made first even when hooks will remake it: a missing identity or key is no red gate.
    let plain = repo.commit_tree(&tree, &parents, &approval.message, Author::User)?;
    let hooked = hooks::commit(context, approval, &parents, &tree, &mut candidate, log)?;
    candidate.commit = hooked.unwrap_or(plain.clone());
    let changed = repo.tree_changes(&tree, &repo.tree_of(&candidate.commit)?)?;
    if !changed.is_empty() {
        refuse_markers(repo, onto, &candidate.commit)?;
        candidate.notices.push(format!(
            "a commit hook changed {}, which was taken up: `git diff {} {}` shows it",
            listed(&changed.iter().map(|it| it.name()).collect::<Vec<_>>()),
            short(&plain),
            short(&candidate.commit)
        ));
        let name = crate::task::ref_for(&context.task, "before-hooks");
        repo.pin(&name, &plain)?;
    }
    Ok(candidate)
}

fn merged_tree(
    repo: &Repo,
    from: &CommitId,
    onto: &CommitId,
    approval: &Approval,
) -> Result<TreeId, LandError> {
    let approved = &approval.round.commit;
    let merged = repo.merge(from, onto, &approved.id)?;
    match merged.conflicts.is_empty() {
        true => Ok(merged.tree),
        false => Err(LandError::Stopped(
            Reason::Conflict,
            format!("both changed {}", merged.conflicts.join(", ")),
        )),
    }
}

fn refuse_markers(repo: &Repo, onto: &CommitId, tree: &str) -> Result<(), LandError> {
    match repo.conflict_markers(onto, tree)?.join(", ") {
        files if files.is_empty() => Ok(()),
        files => Err(LandError::Refused(format!(
            "it would land conflict markers in {files}; reject it, or remove them in its worktree and resume"
        ))),
    }
}

/// Puts the task's own worktree at `commit`, with its dependencies. Returns what must not land.
fn visit(
    context: &TaskContext,
    approval: &Approval,
    commit: &CommitId,
    log: &mut Log,
) -> Result<Vec<PathBuf>, LandError> {
    let (worktree, mut never_commit) = (&approval.worktree, approval.never_commit.to_vec());
    worktree.restore(None, commit, &never_commit)?;
    if context.is_setup_stale(worktree, commit)? {
        never_commit.extend(set_up(context, worktree, commit, log)?);
    }
    Ok(never_commit)
}

fn set_up(
    context: &TaskContext,
    worktree: &Worktree,
    commit: &CommitId,
    log: &mut Log,
) -> Result<Vec<PathBuf>, LandError> {
    let set_up = context.set_up_exactly(worktree, commit, log)?;
    match set_up.failed {
        None => Ok(set_up.never_commit),
        Some(failed) if failed.was_cancelled() => Err(LandError::Cancelled),
        Some(failed) => Err(LandError::Refused(format!(
            "setup failed on the merged tree: {failed}"
        ))),
    }
}

/// Moves the local base.
pub fn publish(
    context: &TaskContext,
    base: &str,
    from: &CommitId,
    to: &CommitId,
) -> Result<(), LandError> {
    let moving = Lock::wait(&context.store.base_lock())?;
    let is_confined = context.policy.sandbox.enabled;
    match (context.repo).advance(base, from, to, moving.file(), is_confined)? {
        Advance::Done => Ok(()),
        Advance::Moved => Err(LandError::BaseMoved),
        Advance::Refused(why) => Err(LandError::Refused(why)),
    }
}
