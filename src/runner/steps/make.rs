//! The steps that change the code: implement, fix and resolve.

use color_eyre::eyre::{OptionExt, Result};

use super::agent_call::ask;
use super::history::{fixes_tried, what_went_wrong};
use super::prompt_context::{
    basics, files_in_full, findings_of, hand_over_diff, output_of, proof_files, unmet_of,
};
use super::{StepContext, failed};
use crate::git::Scan;
use crate::ids::{CommitId, TreeId};
use crate::process::{Access, Log};
use crate::review::{self, FixNote};
use crate::runner::admission::TrialMerge;
use crate::runner::handle::{Progress, TaskHandle};
use crate::runner::message;
use crate::runner::prompt::PromptContext;
use crate::store::write_atomically;
use crate::task::{
    Commit, Event, GateResult, Outcome, Reason, RemedyKind, StepFailure, Work, question_in,
    report_of, without_question,
};
use crate::threads::at_once;

pub fn run(
    step: &mut StepContext,
    work: Work,
    trial_merge: Option<&TrialMerge>,
    log: &mut Log,
) -> Result<Outcome> {
    let base = step.repo().branch_tip(&step.task.spec.base)?;
    if let Some(merge) = trial_merge {
        step.worktree()?
            .restore(None, &merge.draft, &step.task.never_commit)?;
    }
    if step.plan.agent.is_none() {
        log.line("the change now merges without a conflict");
        return take_work(step, work, trial_merge, &step.scan()?, "", Vec::new());
    }
    let given = maker_prompt(step, work, trial_merge)?;
    step.watch_shared()?;
    let repo = step.repo();
    let ((), answer) = at_once(
        || repo.learn_identities(),
        || ask(step, &given, Access::Write, None, log),
    );
    let answer = answer?.map(|said| String::from_utf8_lossy(&said).into_owned());
    let question = answer.as_ref().ok().and_then(|said| question_in(said));
    let (scan, fixes) = step.scan_while(|step| {
        step.note_shared_changes()?;
        step.check_base(base.as_ref())?;
        match (work, &answer) {
            (Work::Fix, Ok(said)) if question.is_none() => log_fixes(step, said),
            _ => Ok(Vec::new()),
        }
    });
    let fixes = fixes?;
    if let (Work::Implement, Ok(said)) = (work, &answer) {
        record_report(step, without_question(said));
    }
    let said = match question.map_or(answer, |question| Err(Outcome::Asked(question))) {
        Ok(said) => said,
        Err(outcome) => {
            return step
                .save(&scan?, "unfinished edits were saved")
                .map(|_| outcome);
        }
    };
    let outcome = take_work(step, work, trial_merge, &scan?, &said, fixes)?;
    let messages = step.messages_given;
    if !matches!(outcome, Outcome::Failed { .. }) && messages > step.task.state.messages_given {
        step.events.push(Event::Delivered { messages });
    }
    Ok(outcome)
}

fn record_report(step: &mut StepContext, said: &str) {
    let earlier = step.task.report();
    // One that only gets a message or an answer leaves the earlier work, and so its report, standing.
    let goes_on = step.task.only_delivers() || step.task.state.has_half_a_report;
    let report = match earlier.filter(|_| goes_on) {
        Some(earlier) if said.trim().is_empty() => report_of(earlier),
        Some(earlier) => report_of(&format!("{earlier}\n\nLater: {}", said.trim())),
        None => report_of(said),
    };
    // An empty one is recorded only to end an earlier one's claim.
    if let Some(text) = report.or(earlier.map(|_| String::new())) {
        step.events.push(Event::Reported {
            step: step.id,
            text,
        });
    }
}

/// What a maker should know of a try at this step that did not count.
fn unfinished_attempt(step: &StepContext, starts_again: bool) -> String {
    match &step.task.retries(step.plan.seat).failure {
        Some(StepFailure::Failed { reason: Reason::NoChange | Reason::Conflict, message, .. }) => {
            format!("The last try at this step did not count: {message}.")
        }
        _ if step.plan.finds_unfinished_edits && !starts_again => {
            "A try at this step was cut short. Any uncommitted edits in the worktree are its: check them, and finish the work.".to_owned()
        }
        _ => String::new(),
    }
}

fn maker_prompt(
    step: &mut StepContext,
    work: Work,
    trial_merge: Option<&TrialMerge>,
) -> Result<PromptContext> {
    let mut given = basics(step)?;
    given.unfinished = unfinished_attempt(step, trial_merge.is_some());
    let (task, repo, head) = (&step.task, step.repo(), step.head()?);
    match (work, trial_merge) {
        (Work::Resolve, Some(trial_merge)) => {
            given.conflicts = trial_merge.merged.conflicts.clone();
            given.task_commits = repo.log(&head.merge_base, &head.id)?;
            given.base_commits = repo.log(&head.merge_base, &trial_merge.theirs)?;
        }
        (Work::FixMerge, Some(trial_merge)) => {
            given.gate_output = task
                .state
                .merge_failure
                .map(|red| output_of(step, red))
                .unwrap_or_default();
            given.diff = hand_over_diff(
                step,
                &repo
                    .diff(&trial_merge.base, &trial_merge.merged.tree)?
                    .patch,
            )?;
        }
        (Work::Fix | Work::FixGate, _) => {
            let round = match work {
                Work::Fix => task.round_to_fix(),
                _ => task.rounds.last(),
            };
            let round = round.ok_or_eyre("there is no round to fix")?;
            if let Some(gate) = round
                .gate
                .as_ref()
                .filter(|gate| gate.result == GateResult::Failed)
            {
                given.gate_output = output_of(step, gate.step);
                if gate.passes_in_worktree == Some(true) {
                    given.passes_only_here = true;
                    given.left_out = gate.left_out.own.clone();
                    given.provided = gate.left_out.provided.clone();
                }
            }
            given.findings = findings_of(task, round, &[]);
            for finding in &mut given.findings {
                finding.history = task.history_of(&finding.id);
            }
            given.earlier_fixes = fixes_tried(step, round)?;
            given.takes_over = task.pending_remedy(RemedyKind::Escalate).is_some();
            given.proof_files = proof_files(step, round)?;
            given.unmet = unmet_of(task, round)
                .map(|it| {
                    [vec![message::grade(it)], task.history_of(&it.id)]
                        .concat()
                        .join("\n  - ")
                })
                .collect();
            let mut named: Vec<String> = round
                .to_fix()
                .iter()
                .filter_map(|found| found.finding.file.clone())
                .collect();
            let mut seen = std::collections::HashSet::new();
            named.retain(|path| seen.insert(path.clone()));
            given.files = files_in_full(step, &named)?;
            let patch = step.change()?.patch;
            given.diff = hand_over_diff(step, &patch)?;
        }
        _ => {
            given.only_delivers = task.only_delivers();
            if let Some(restart) = task.pending_remedy(RemedyKind::Restart) {
                given.restart = restart.cause.clone();
                given.went_wrong = what_went_wrong(task);
                if let Some(last) = task.last_reviewed() {
                    given.proof_files = proof_files(step, last)?;
                }
            }
        }
    }
    Ok(given)
}

/// Commits what a maker did, if it did anything that can be reviewed.
fn take_work(
    step: &mut StepContext,
    work: Work,
    trial_merge: Option<&TrialMerge>,
    scan: &Scan,
    said: &str,
    fixes: Vec<FixNote>,
) -> Result<Outcome> {
    let head = step.head()?;
    if let Some(trial_merge) = trial_merge {
        let marked = step
            .repo()
            .conflict_markers(&trial_merge.base, &scan.tree)?;
        let left: Vec<&str> = marked
            .iter()
            .filter(|path| trial_merge.merged.conflicts.contains(path))
            .map(String::as_str)
            .collect();
        if !left.is_empty() {
            return reject_attempt(
                step,
                failed(
                    Reason::Conflict,
                    format!("conflict markers remain in {}", left.join(", ")),
                ),
            );
        }
    }
    if let Some(TrialMerge { merged, .. }) = trial_merge {
        // Binary and deleted files carry no markers, so leaving them alone picks a side unseen.
        let touched = step.repo().altered(&merged.tree, &scan.tree)?;
        let left: Vec<&str> = merged
            .conflicts
            .iter()
            .filter(|path| !touched.contains(path))
            .map(String::as_str)
            .collect();
        if !left.is_empty() {
            step.warn(format!(
                "the conflict in {} was left as git had it, which keeps only one side",
                left.join(", ")
            ))?;
        }
    }
    let before = trial_merge.map_or(&head.tree, |trial_merge| &trial_merge.merged.tree);
    if scan.tree == *before && work != Work::Resolve {
        return reject_attempt(
            step,
            match step.task.disputes_all(&fixes)
                || work == Work::Fix && step.task.has_new_decision()
            {
                true => Outcome::Disputed(fixes),
                false if step.task.only_delivers() => Outcome::Unchanged,
                false if matches!(work, Work::FixGate | Work::FixMerge) => failed(
                    Reason::NoChange,
                    "the gate is red, and the agent changed no file to mend it",
                ),
                false => failed(Reason::NoChange, "the agent changed no file"),
            },
        );
    }
    if scan.tree
        == tree_of_base(
            step,
            trial_merge.map_or(&head.merge_base, |trial_merge| &trial_merge.base),
        )?
    {
        return reject_attempt(
            step,
            failed(
                Reason::NoChange,
                "the agent undid the whole change, and an empty diff cannot be reviewed",
            ),
        );
    }
    let text = message::round_commit(&step.task, work, step.round(), &fixes);
    let mut commit = commit_and_diff(step, scan, &text, trial_merge.map(|it| &it.theirs))?;
    commit.merge_base = trial_merge.map_or(commit.merge_base, |it| it.base.clone());
    Ok(Outcome::Made {
        work,
        commit,
        fixes,
        lessons: review::read_lessons(said),
    })
}

/// Meanwhile another git makes the diff that the next agent will need.
fn commit_and_diff(
    step: &mut StepContext,
    scan: &Scan,
    message: &str,
    merged: Option<&CommitId>,
) -> Result<Commit> {
    let merge_base = merged.map_or(step.head()?.merge_base, CommitId::clone);
    let (cache, repo) = (step.cache, step.repo());
    // If this fails, whoever needs the diff tries again and reports why.
    let diff = || drop(cache.diff(repo, &merge_base, &scan.tree));
    at_once(diff, || step.commit(scan, message, merged)).1
}

fn reject_attempt(step: &mut StepContext, outcome: Outcome) -> Result<Outcome> {
    step.save_and_reset("a try that did not count was set aside")?;
    step.report(Progress::Restored)?;
    Ok(outcome)
}

fn tree_of_base(step: &StepContext, commit: &CommitId) -> Result<TreeId> {
    let starts = step
        .task
        .rounds
        .iter()
        .map(|round| &round.from)
        .chain(&step.task.head);
    match starts.into_iter().find(|known| known.id == *commit) {
        Some(known) => Ok(known.tree.clone()),
        None => step.repo().tree_of(commit),
    }
}

/// Reads the fixer's account of each finding, and writes it out for people.
fn log_fixes(step: &TaskHandle, said: &str) -> Result<Vec<FixNote>> {
    let (task, number) = (&step.task, step.round());
    let round = task.round_to_fix().ok_or_eyre("there is no round to fix")?;
    let fixes = round.account_of(&review::read_fixes(said));
    let path = (step.context.store).round_file(task.id(), number, "FIX-LOG.md");
    write_atomically(&path, message::fix_log(task, number, &fixes).as_bytes())?;
    Ok(fixes)
}
