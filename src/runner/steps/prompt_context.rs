//! Gathers what the prompts are made from.

use std::collections::BTreeMap;
use std::fs;

use color_eyre::eyre::Result;

use super::StepContext;
use super::agent_call::role_and_agent;
use crate::checks::tests_that_ran;
use crate::ids::{CommitId, StepId};
use crate::review::{FixNote, Ruling, Tracked};
use crate::runner::handle::TaskHandle;
use crate::runner::prompt::{self, PromptContext, PromptCriterion, PromptFile, PromptFinding};
use crate::store;
use crate::task::{ProofState, Role, Round, Task};

/// For all the files that one prompt shows whole.
const MAX_INLINE_FILES: usize = 128 * 1024;
const MAX_GATE_OUTPUT: u64 = 64 * 1024;
const MAX_SEARCHED_OUTPUT: u64 = 4 * 1024 * 1024;

/// The parts that need no more than the task.
pub fn basics(step: &StepContext) -> Result<PromptContext> {
    basics_for(step, role_and_agent(step)?.0)
}

pub fn basics_for(step: &TaskHandle, role: Role) -> Result<PromptContext> {
    let conventions = conventions(step)?;
    let task = &step.task;
    let criteria = task.criteria.iter().map(|criterion| PromptCriterion {
        id: criterion.id.clone(),
        text: criterion.text.clone(),
        waived: task.dismissals.criteria.contains(&criterion.id),
    });
    let rejections = task
        .live_criteria()
        .filter(|criterion| criterion.from_rejection);
    let memory = task.policy.memory.max_bytes;
    Ok(PromptContext {
        round: step.round(),
        task: match (role, task.spec.history.as_str()) {
            (Role::Plan | Role::Implement, history) if !history.is_empty() => {
                format!("{}\n\n{history}", task.spec.text)
            }
            _ => task.spec.text.clone(),
        },
        // The reviewer grades a waived criterion too, so that restoring it needs no new review.
        criteria: criteria
            .filter(|criterion| role == Role::Review || !criterion.waived)
            .collect(),
        rejections: rejections
            .map(|criterion| format!("{}: {}", criterion.id, criterion.text))
            .collect(),
        plan: task.approved_plan().unwrap_or_default().to_owned(),
        note: task.note_for(role).unwrap_or_default().to_owned(),
        messages: task.waiting_messages().to_vec(),
        unanswered: task.state.unanswered.clone().unwrap_or_default(),
        decisions: task.all_decisions(),
        gate_commands: match role {
            Role::Review => Vec::new(),
            _ => task.policy.gate.commands.clone(),
        },
        conventions,
        memory: step
            .context
            .store
            .memory()
            .for_prompt(memory)
            .unwrap_or_default(),
        may_teach: memory > 0,
        ..PromptContext::default()
    })
}

/// From the base branch: a maker can edit the worktree's copy.
fn conventions(step: &TaskHandle) -> Result<Vec<PromptFile>> {
    if let Some(known) = step.cache.conventions.get() {
        return Ok(known.clone());
    }
    let (repo, task) = (step.repo(), &step.task);
    let base = repo
        .branch_tip(&task.spec.base)?
        .unwrap_or(step.head()?.merge_base);
    let files = prompt::conventions(repo, &base, &task.policy.conventions)?;
    Ok(step.cache.conventions.get_or_init(|| files).clone())
}

pub fn hand_over_diff(step: &StepContext, patch: &str) -> Result<String> {
    hand_over(step, patch, "change.diff", prompt::MAX_INLINE_DIFF)
}

/// A patch of more than `limit` bytes goes in a file called `name`.
pub fn hand_over(step: &StepContext, patch: &str, name: &str, limit: usize) -> Result<String> {
    let (agent, file) = (role_and_agent(step)?.1.kind, step.scratch().join(name));
    prompt::hand_over(patch, agent, &file, limit)
}

/// Those of `paths` that exist at the head, with as many texts as fit.
pub fn files_in_full(step: &StepContext, paths: &[String]) -> Result<Vec<PromptFile>> {
    files_at(step, &step.head()?.id, paths)
}

/// What the proofs that fail in `round` need.
pub fn proof_files(step: &StepContext, round: &Round) -> Result<Vec<PromptFile>> {
    let proofs = round
        .to_fix()
        .into_iter()
        .filter_map(|it| step.task.proof_of(it.id));
    let failing = proofs.filter(|(_, state)| *state == ProofState::Failing);
    let kept: BTreeMap<_, _> = failing
        .filter_map(|(proof, _)| proof.files.as_ref())
        .map(|files| (&files.commit, &files.paths))
        .collect();
    let mut all = Vec::new();
    for (commit, paths) in kept {
        all.extend(files_at(step, commit, paths)?);
    }
    Ok(all)
}

fn files_at(step: &StepContext, commit: &CommitId, paths: &[String]) -> Result<Vec<PromptFile>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let mut room = MAX_INLINE_FILES;
    let describe = |(path, bytes): (String, Vec<u8>)| {
        let text = String::from_utf8(bytes)
            .ok()
            .filter(|text| text.len() <= room && !text.contains('\0'));
        room -= text.as_ref().map_or(0, String::len);
        PromptFile { path, text }
    };
    Ok(step
        .repo()
        .files_at(commit, paths)?
        .into_iter()
        .map(describe)
        .collect())
}

/// The end of what a step printed, as it printed it.
pub fn output_of(step: &StepContext, earlier: StepId) -> String {
    excerpt(step, earlier, MAX_GATE_OUTPUT, |text, skipped| {
        let cut = (skipped > 0).then(|| format!("the first {skipped} bytes are"));
        (text, cut)
    })
}

/// As much of a green gate's output as shows which tests ran, above all those in `patch`.
pub fn tests_run_in(step: &StepContext, gate: StepId, patch: &str) -> String {
    excerpt(step, gate, MAX_SEARCHED_OUTPUT, |text, skipped| {
        let kept = tests_that_ran(&text, patch);
        let is_cut = skipped > 0 || kept.lines().count() < text.lines().count();
        (
            kept,
            is_cut.then(|| "the gate passed, so most lines are".to_owned()),
        )
    })
}

/// `cut` gets the end of the step's log and how much came before, and says what it left out.
fn excerpt(
    step: &StepContext,
    earlier: StepId,
    limit: u64,
    cut: impl FnOnce(String, u64) -> (String, Option<String>),
) -> String {
    let Some(earlier) = step.task.step(earlier) else {
        return String::new();
    };
    let log = step.context.store.log_of(step.task.id(), earlier);
    match store::tail(&log, limit).map(|(text, skipped)| cut(text, skipped)) {
        Ok((text, None)) => text,
        Ok((text, Some(what))) => {
            let whole = step.scratch().join(format!("gate-{}.log", earlier.id));
            let place = fs::hard_link(&log, &whole)
                .or_else(|_| fs::copy(&log, &whole).map(drop))
                .map_or(log, |()| whole);
            let place = place.display();
            format!("[{what} left out here; all of it is in {place}]\n{text}")
        }
        Err(error) => format!("[its output cannot be read: {error}]"),
    }
}

/// The open findings of `round`, with the fixer's account of each where there is one.
pub fn findings_of(task: &Task, round: &Round, fixes: &[FixNote]) -> Vec<PromptFinding> {
    let with_account = |found: &Tracked| PromptFinding {
        fix: (fixes.iter().find(|fix| fix.id == found.id.to_string())).map(FixNote::in_words),
        ..describe(task, round, found)
    };
    round.to_fix().into_iter().map(with_account).collect()
}

pub fn describe(task: &Task, round: &Round, found: &Tracked) -> PromptFinding {
    PromptFinding {
        id: found.id.to_string(),
        severity: found.finding.severity.name(),
        blocking: round.blocking.contains(&found.finding.severity),
        title: found.finding.title.clone(),
        detail: round.review().and_then(|review| review.full_detail(found)),
        place: found.finding.place(),
        fix: None,
        history: Vec::new(),
        confirmed: (found.verified.as_ref())
            .filter(|it| it.verdict == Ruling::Confirmed)
            .map(|it| it.reason.clone()),
        proof: (task.proof_of(found.id))
            .filter(|(_, state)| *state == ProofState::Failing)
            .map(|(proof, _)| proof.command.clone()),
    }
}

/// The grades of the criteria that `round` left unmet, less those that have been removed since.
pub fn unmet_of<'a>(
    task: &'a Task,
    round: &'a Round,
) -> impl Iterator<Item = &'a crate::review::CriterionGrade> {
    let grades = round.review().into_iter().flat_map(|it| &it.criteria);
    grades.filter(|it| {
        round.unmet().contains(&it.id) && task.criteria.iter().any(|own| own.id == it.id)
    })
}
