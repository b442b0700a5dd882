//! Lands what was approved: [`prepare`] makes the commit, [`check`] gates it, and [`publish`] moves
//! the base. Nothing here writes a journal.

mod hook_edits;
mod hooks;

use std::path::PathBuf;

use color_eyre::eyre::Result;
use jiff::Timestamp;

pub use hooks::edited_hooks;

use crate::gate::{self, BaseVerdict, Gate, Verdict};
use crate::git::{Advance, Author, Repo, Worktree};
use crate::process::Log;
use crate::store::{Lock, write_atomically};
use crate::task::{GateKind, GateResult, Reason, Round, Strategy, short};
use crate::text::listed;
use crate::workdir::TaskContext;

/// A round that a person, or `auto_merge`, has approved.
pub struct Approval<'a> {
    pub round: &'a Round,
    pub message: String,
    /// Those that it carried when it was approved.
    pub cautions: Vec<String>,
    pub base: &'a str,
    pub branch: String,
    /// The task's own, which the caller restores afterwards.
    pub worktree: Worktree,
    pub never_commit: &'a [PathBuf],
    /// The base cannot pass in a clean checkout, so hooks and gate run in the task's worktree.
    pub needs_worktree: bool,
}

/// A commit that the base could move to.
pub struct Candidate {
    pub onto: String,
    /// `onto` itself, if that holds the change already.
    pub commit: String,
    pub notices: Vec<String>,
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
    onto: &str,
    approval: &Approval,
    log: &mut Log,
) -> Result<Candidate, LandError> {
    let (repo, approved) = (&context.repo, &approval.round.commit);
    let mut candidate = Candidate {
        onto: onto.to_owned(),
        commit: onto.to_owned(),
        notices: Vec::new(),
    };
    let tree = match approved.merge_base == onto {
        true => approved.tree.clone(),
        false => merged_tree(repo, onto, approval)?,
    };
    refuse_markers(repo, onto, &tree)?;
    if tree == repo.tree_of(onto)? {
        let text = "already held this change, so nothing was added to it";
        candidate.notices.push(format!("{} {text}", approval.base));
        return Ok(candidate);
    }
    let keeps_history = context.policy.merge.strategy == Strategy::Merge;
    if keeps_history && !repo.is_ancestor(&approved.merge_base, onto)? {
        let why = "the base was rewritten since the task began, and a merge would bring back its old commits; land it with strategy = \"squash\"";
        return Err(LandError::Refused(why.to_owned()));
    }
    let second_parent = keeps_history.then_some(approved.id.as_str());
    let parents: Vec<&str> = [onto].into_iter().chain(second_parent).collect();
    // Made first even when hooks will remake it: a missing identity or key is no red gate.
    let plain = repo.commit_tree(&tree, &parents, &approval.message, Author::User)?;
    let hooked = hooks::commit(context, approval, &parents, &tree, log)?;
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

fn merged_tree(repo: &Repo, onto: &str, approval: &Approval) -> Result<String, LandError> {
    let approved = &approval.round.commit;
    let merged = repo.merge(&approved.merge_base, onto, &approved.id)?;
    match merged.conflicts.is_empty() {
        true => Ok(merged.tree),
        false => Err(LandError::Stopped(
            Reason::Conflict,
            format!("both changed {}", merged.conflicts.join(", ")),
        )),
    }
}

fn refuse_markers(repo: &Repo, onto: &str, tree: &str) -> Result<(), LandError> {
    match repo.conflict_markers(onto, tree)?.join(", ") {
        files if files.is_empty() => Ok(()),
        files => Err(LandError::Refused(format!(
            "it would land conflict markers in {files}; reject it, or remove them in its worktree and resume"
        ))),
    }
}

/// Gates the candidate, unless its tree has passed under the same settings. `--force` excuses nothing.
pub fn check(
    context: &TaskContext,
    approval: &Approval,
    candidate: &mut Candidate,
    log: &mut Log,
) -> Result<(), LandError> {
    let (policy, round) = (&context.policy, approval.round);
    let gate = Gate {
        context,
        commands: policy.merge.gate.as_ref().unwrap_or(&policy.gate.commands),
        is_landing: true,
    };
    let (tree, settings) = (
        context.repo.tree_of(&candidate.commit)?,
        policy.gate_settings(gate.commands),
    );
    let own = round.gate.as_ref();
    let passed_in_round = own.is_some_and(|own| {
        let was_clean = own.kind == GateKind::Clean || approval.needs_worktree;
        was_clean && own.is_green() && own.settings == settings && round.commit.tree == tree
    });
    // A person who has the round gated again gets its landing gated again.
    let key = format!("{tree} {:?} {settings}", own.map(|own| own.step));
    let passed_before = context.store.green_landing_file(&context.task, &key);
    if gate.commands.is_empty()
        || candidate.commit == candidate.onto
        || passed_in_round
        || passed_before.exists()
    {
        return Ok(());
    }
    let verdict = blame(&gate, approval, candidate, log)?;
    // Whoever approved it was told of the round's own.
    let mut new = (verdict.cautions.iter()).filter(|it| !approval.cautions.contains(it));
    if let Some(why) = new.next() {
        log.line(why);
        return Err(LandError::Stopped(Reason::MergeGate, why.clone()));
    }
    if verdict.result == GateResult::PassedOnRetry {
        let text = "the gate passed on the merged tree only on a retry";
        candidate.notices.push(text.to_owned());
    }
    Ok(write_atomically(&passed_before, b"")?)
}

/// A green verdict, or whose fault the red one is.
fn blame(
    gate: &Gate,
    approval: &Approval,
    candidate: &mut Candidate,
    log: &mut Log,
) -> Result<Verdict, LandError> {
    let in_worktree = |log: &mut Log| {
        let never_commit = visit(gate.context, approval, &candidate.commit, log)?;
        let verdict =
            gate.in_worktree(&approval.worktree, &candidate.commit, &never_commit, log)?;
        verdict.ok_or(LandError::Cancelled)
    };
    if approval.needs_worktree {
        return Some(in_worktree(log)?)
            .filter(Verdict::is_green)
            .ok_or(LandError::Red);
    }
    let verdict = gate.in_clean_checkout(&candidate.commit, log)?;
    let verdict = verdict.ok_or(LandError::Cancelled)?;
    if verdict.is_green() {
        return Ok(verdict);
    }
    let base = format!("{} at {}", approval.base, short(&candidate.onto));
    let why = match gate::check_base(gate, &candidate.onto, Timestamp::now(), log)? {
        BaseVerdict::Green => return Err(LandError::Red),
        BaseVerdict::Cancelled => return Err(LandError::Cancelled),
        BaseVerdict::Red => format!("{base} fails it"),
        BaseVerdict::SetupFailed(failed) => format!("setup fails on {base}: {failed}"),
    };
    // An earlier release gated only in the task's worktree, and the project may depend on that.
    let own = approval.round.gate.as_ref();
    if own.is_some_and(|own| own.kind == GateKind::Worktree && own.is_green())
        && let Some(verdict) = Some(in_worktree(log)?).filter(Verdict::is_green)
    {
        let text = format!("it was gated in its own worktree, since in a clean checkout {why}");
        candidate.notices.push(text);
        return Ok(verdict);
    }
    Err(LandError::Stopped(Reason::BaseGate, why))
}

/// Puts the task's own worktree at `commit`, with its dependencies. Returns what must not land.
fn visit(
    context: &TaskContext,
    approval: &Approval,
    commit: &str,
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
    commit: &str,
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

/// Moves the base to the candidate.
pub fn publish(
    context: &TaskContext,
    base: &str,
    candidate: &Candidate,
    log: &mut Log,
) -> Result<(), LandError> {
    let moving = Lock::wait(&context.store.base_lock())?;
    match (context.repo).advance(base, &candidate.onto, &candidate.commit, moving.file())? {
        Advance::Done => {
            log.line(&format!("{base} is now at {}", short(&candidate.commit)));
            Ok(())
        }
        Advance::Moved => Err(LandError::BaseMoved),
        Advance::Refused(why) => Err(LandError::Refused(why)),
    }
}
