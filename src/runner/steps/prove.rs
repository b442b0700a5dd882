//! Runs the proofs that verifiers wrote, on the task's head with their files laid over it.

use std::collections::BTreeMap;

use color_eyre::eyre::{OptionExt, Result};

use super::StepContext;
use crate::checks::{has_failed, has_passed};
use crate::gate::Gate;
use crate::git::{Author, Worktree};
use crate::ids::CommitId;
use crate::process::{Exit, Log};
use crate::review::FindingId;
use crate::task::{Outcome, Proof, ProofState};
use crate::text::without_controls;
use crate::workdir::{Kind, TaskContext};

pub fn run(step: &mut StepContext, log: &mut Log) -> Result<Outcome> {
    let results = run_all(step, log)?;
    step.save_and_reset("files that changed while proofs ran were set aside")?;
    Ok(results.map_or(Outcome::Cancelled, Outcome::Proved))
}

/// `None` when cancelled.
fn run_all(
    step: &mut StepContext,
    log: &mut Log,
) -> Result<Option<BTreeMap<FindingId, ProofState>>> {
    let (context, task) = (step.task_context(), step.task.clone());
    let round = task.rounds.last().ok_or_eyre("there is no round")?;
    let mut by_files: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (id, proof) in task.due_proofs(round) {
        let files = proof.files.as_ref().map(|files| &files.commit);
        by_files.entry(files).or_default().push((id, proof));
    }
    let gate = Gate {
        context: &context,
        commands: &[],
        is_landing: false,
    };
    let Some(_slot) = gate.slot(log)? else {
        return Ok(None);
    };
    let mut results = BTreeMap::new();
    for (files, proofs) in by_files {
        let commit = with_files(step, files)?;
        let workdir = context.borrow(Kind::Trial, &commit)?;
        let set_up = context.set_up_exactly(&workdir, &commit, log)?;
        // There any test would fail, whatever the code does.
        let can_run = set_up.failed.is_none() && !task.needs_worktree(round);
        for (id, proof) in proofs {
            log.line(&format!("the proof of {id}:"));
            let (state, how) = match can_run {
                true => run_one(&context, &workdir, proof, log)?,
                false => (ProofState::Stale, "cannot run in a clean checkout"),
            };
            if context.cancel.is_set() {
                return Ok(None);
            }
            let is_void = !proof.is_believed && state != ProofState::Failing;
            let so = if is_void {
                ", so it proves nothing"
            } else {
                ""
            };
            let text = format!("the proof of {id} {how}{so}");
            log.line(&text);
            if is_void {
                step.notice(text)?;
            }
            results.insert(id, state);
            workdir.restore(None, &commit, &set_up.never_commit)?;
        }
    }
    Ok(Some(results))
}

/// The head, with what the commit `files` changed in place of its own.
fn with_files(step: &StepContext, files: Option<&CommitId>) -> Result<CommitId> {
    let (repo, head) = (step.repo(), step.head()?);
    let Some(files) = files else {
        return Ok(head.id);
    };
    let changes = repo.tree_changes(&format!("{files}^"), files)?;
    let edits: Vec<_> = changes.into_iter().map(|it| (it.path, it.new)).collect();
    let tree = repo.tree_with(&head.tree, &edits)?;
    repo.commit_tree(&tree, &[&head.id], "Add the proofs", Author::Loopdeck)
}

fn run_one(
    context: &TaskContext,
    workdir: &Worktree,
    proof: &Proof,
    log: &mut Log,
) -> Result<(ProofState, &'static str)> {
    let (commands, limit) = ([proof.command.clone()], context.policy.gate.timeout);
    let mark = log.mark() + format!("$ {}\n", proof.command).len() as u64;
    let failed = context.run_commands("proof", &commands, workdir.path(), limit, log)?;
    let output = without_controls(&log.since(mark));
    let Some(failed) = failed else {
        return Ok(match has_passed(&output) {
            true => (ProofState::Passing, "passes"),
            false => (ProofState::Stale, "skipped a test, or ran none"),
        });
    };
    let files = proof.files.as_ref().map_or(&[][..], |it| &it.paths);
    // The last line is the log's own, and quotes the command.
    let output = output.trim_end().rsplit_once('\n').map_or("", |it| it.0);
    Ok(match failed.exit {
        Exit::Code(code) if has_failed(&proof.command, code, output, files) => {
            (ProofState::Failing, "fails")
        }
        Exit::TimedOut => (ProofState::Stale, "timed out"),
        Exit::Signal(_) => (ProofState::Stale, "was killed"),
        _ => (ProofState::Stale, "did not start"),
    })
}
