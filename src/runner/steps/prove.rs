//! Runs the proofs that verifiers wrote, on the task's head with their files laid over it.

use std::collections::BTreeMap;

use color_eyre::eyre::{OptionExt, Result};

use super::StepContext;
use crate::checks::{has_failed, has_passed};
use crate::gate::{ProofRun, run_proofs};
use crate::git::Author;
use crate::ids::CommitId;
use crate::process::{Exit, HINT, Log};
use crate::review::FindingId;
use crate::task::{Outcome, Proof, ProofState};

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
    let mut results = BTreeMap::new();
    for (files, proofs) in by_files {
        let commands = Vec::from_iter(proofs.iter().map(|(_, proof)| proof.command.clone()));
        let runs = match task.needs_worktree(round) {
            // There any test would fail, whatever the code does.
            true => Some(Vec::new()),
            false => run_proofs(&context, &with_files(step, files)?, &commands, log)?,
        };
        let Some(runs) = runs else {
            return Ok(None);
        };
        for (at, (id, proof)) in proofs.into_iter().enumerate() {
            let unrun = (ProofState::Stale, "cannot run in a clean checkout");
            let (state, how) = runs.get(at).map_or(unrun, |run| judge(proof, run));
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

fn judge(proof: &Proof, ProofRun { exit, output }: &ProofRun) -> (ProofState, &'static str) {
    let files = proof.files.as_ref().map_or(&[][..], |it| &it.paths);
    match *exit {
        Exit::Code(0) if has_passed(output) => (ProofState::Passing, "passes"),
        Exit::Code(0) => (ProofState::Stale, "skipped a test, or ran none"),
        _ if output.lines().any(|it| it.starts_with(HINT)) => {
            (ProofState::Stale, "was stopped by the sandbox")
        }
        Exit::Code(code) if has_failed(&proof.command, code, output.trim_end(), files) => {
            (ProofState::Failing, "fails")
        }
        Exit::TimedOut => (ProofState::Stale, "timed out"),
        Exit::Signal(_) => (ProofState::Stale, "was killed"),
        _ => (ProofState::Stale, "did not start"),
    }
}
