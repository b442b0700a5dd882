//! Gathers what earlier rounds tried, for those who must do better.

use std::collections::{BTreeMap, BTreeSet};

use color_eyre::eyre::Result;

use super::StepContext;
use super::prompt_context::{describe, hand_over};
use crate::review::FindingId;
use crate::runner::prompt::{PromptFinding, PromptFix};
use crate::task::{Round, Task, Work, short};

/// How many failed fixes a fixer is shown, besides those that undid each other.
const MAX_FAILED_FIXES: usize = 3;
const MAX_INLINE_FIX: usize = 16 * 1024;

/// Each as it last blocked.
pub fn past_findings(task: &Task, ids: impl IntoIterator<Item = FindingId>) -> Vec<PromptFinding> {
    let find = |id: FindingId| {
        let round = task
            .rounds
            .iter()
            .rfind(|it| it.open_findings().contains(&id))?;
        let (found, _) = round.findings().find(|(found, _)| found.id == id)?;
        Some(PromptFinding {
            history: task.history_of(&id.to_string()),
            ..describe(task, round, found)
        })
    };
    ids.into_iter().filter_map(find).collect()
}

/// Everything that blocked the work which a restart gives up.
pub fn what_went_wrong(task: &Task) -> Vec<PromptFinding> {
    let rounds = task.rounds_behind(task.last_round_number()).iter();
    past_findings(
        task,
        BTreeSet::from_iter(rounds.flat_map(Round::open_findings).copied()),
    )
}

/// The fixes that failed to mend what blocks `round`, and those that undid each other.
pub fn fixes_tried(step: &StepContext, round: &Round) -> Result<Vec<PromptFix>> {
    let (task, open) = (&step.task, round.open_findings());
    let blockers = open
        .iter()
        .map(ToString::to_string)
        .chain(round.unmet().iter().cloned());
    let blockers = Vec::from_iter(blockers);
    let was_for_one = |it: &&Round| it.fixes.iter().any(|fix| blockers.contains(&fix.id));
    let failed = task.rounds_behind(task.last_round_number()).iter().rev();
    let failed = failed.filter(was_for_one).take(MAX_FAILED_FIXES);
    let undoing = open
        .iter()
        .filter_map(|id| task.undoing_fixes(*id))
        .flatten();
    fixes_in(step, failed.chain(undoing))
}

/// Oldest first, and each once.
pub fn fixes_in<'a>(
    step: &StepContext,
    rounds: impl IntoIterator<Item = &'a Round>,
) -> Result<Vec<PromptFix>> {
    let fixes = rounds.into_iter().filter(|round| round.work == Work::Fix);
    let show = |(number, round): (u32, &Round)| {
        let patch = step.repo().diff(&round.from.id, &round.commit.id)?.patch;
        Ok(PromptFix {
            round: number,
            commit: short(&round.commit.id).to_owned(),
            ids: round.fixes.iter().map(|fix| fix.id.clone()).collect(),
            diff: hand_over(
                step,
                &patch,
                &format!("round-{number}.diff"),
                MAX_INLINE_FIX,
            )?,
        })
    };
    let by_number = BTreeMap::from_iter(fixes.map(|round| (round.number, round)));
    by_number.into_iter().map(show).collect()
}
