//! Gathers what the prompts are made from.

use std::fs;

use color_eyre::eyre::{Result, WrapErr};

use super::StepContext;
use super::agent_call::role_and_agent;
use crate::ids::StepId;
use crate::review::FixNote;
use crate::runner::prompt::{PromptContext, PromptCriterion, PromptFile, PromptFinding, fenced};
use crate::task::{Role, Round};
use crate::{agent, store};

/// A larger diff is handed over as a file.
const MAX_INLINE_DIFF: usize = 256 * 1024;
/// For all the files that one prompt shows whole.
const MAX_INLINE_FILES: usize = 128 * 1024;
const MAX_GATE_OUTPUT: u64 = 64 * 1024;

/// The parts that need no more than the task.
pub fn basics(step: &StepContext) -> Result<PromptContext> {
    let (role, _) = role_and_agent(step)?;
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
            (Role::Review | Role::Fix | Role::Resolve, _) | (_, "") => task.spec.text.clone(),
            (Role::Plan | Role::Implement, history) => {
                format!("{}\n\n{history}", task.spec.text)
            }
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
fn conventions(step: &StepContext) -> Result<Vec<PromptFile>> {
    if let Some(known) = step.cache.conventions.get() {
        return Ok(known.clone());
    }
    let (repo, task) = (step.repo(), &step.task);
    let base = repo
        .branch_tip(&task.spec.base)?
        .unwrap_or(step.head()?.merge_base);
    let mut files = repo.files_at(&base, &task.policy.conventions)?;
    // One is often a link to the other.
    files.dedup_by(|a, b| a.1 == b.1);
    let files = files.into_iter().map(|(path, bytes)| PromptFile {
        path,
        text: Some(String::from_utf8_lossy(&bytes).into_owned()),
    });
    Ok(step
        .cache
        .conventions
        .get_or_init(|| files.collect())
        .clone())
}

/// The patch in a fence or, where it cannot go in a prompt whole and unaltered, in a file.
pub fn hand_over_diff(step: &StepContext, patch: &str) -> Result<String> {
    if patch.is_empty() {
        return Ok(String::new());
    }
    if patch.len() <= MAX_INLINE_DIFF
        && agent::inlines_verbatim(role_and_agent(step)?.1.kind, patch)
    {
        return Ok(fenced(patch));
    }
    let path = step.scratch().join("change.diff");
    fs::write(&path, patch).wrap_err_with(|| format!("cannot write {}", path.display()))?;
    Ok(format!(
        "The diff has {} lines and is in this file. Read all of it:\n\n{}",
        patch.lines().count(),
        path.display()
    ))
}

/// Those of `paths` that exist at the head, with as many texts as fit.
pub fn files_in_full(step: &StepContext, paths: &[String]) -> Result<Vec<PromptFile>> {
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
        .files_at(&step.head()?.id, paths)?
        .into_iter()
        .map(describe)
        .collect())
}

/// The end of what a step printed, as it printed it.
pub fn output_of(step: &StepContext, earlier: StepId) -> String {
    let Some(earlier) = step.task.step(earlier) else {
        return String::new();
    };
    let log = step.context.store.log_of(step.task.id(), earlier);
    match store::tail(&log, MAX_GATE_OUTPUT) {
        Ok((text, 0)) => text,
        Ok((text, skipped)) => {
            let whole = step.scratch().join(format!("gate-{}.log", earlier.id));
            let place = fs::hard_link(&log, &whole)
                .or_else(|_| fs::copy(&log, &whole).map(drop))
                .map_or(log, |()| whole);
            format!(
                "[the first {skipped} bytes are left out here; all of it is in {}]\n{text}",
                place.display()
            )
        }
        Err(error) => format!("[its output cannot be read: {error}]"),
    }
}

/// The open findings of `round`, with the fixer's account of each where there is one.
pub fn findings_of(round: &Round, fixes: &[FixNote]) -> Vec<PromptFinding> {
    let describe = |found: &crate::review::Tracked| {
        let id = found.id.to_string();
        PromptFinding {
            fix: fixes
                .iter()
                .find(|fix| fix.id == id)
                .map(crate::runner::message::account),
            id,
            severity: found.finding.severity.name(),
            blocking: round.blocking.contains(&found.finding.severity),
            title: found.finding.title.clone(),
            detail: found.finding.detail.clone(),
            place: found.finding.place(),
        }
    };
    round.to_fix().into_iter().map(describe).collect()
}
