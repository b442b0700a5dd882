//! The review step.

use color_eyre::eyre::{OptionExt, Result};

use super::agent_call::{ask, role_and_agent};
use super::prompt_context::{
    basics, files_in_full, findings_of, hand_over, hand_over_diff, output_of, tests_run_in,
};
use super::{StepContext, failed};
use crate::git::{Diff, FileStat, Repo, Scan};
use crate::process::{Access, Log};
use crate::review::{self, Changes, Report};
use crate::runner::handle::Progress;
use crate::runner::prompt::{BAD_RESTATEMENT, MAX_INLINE_DIFF, PromptContext};
use crate::runner::protected::{instructions, protected_among};
use crate::task::{
    GateResult, Outcome, Reason, Repair, Reviewed, ReviewerMode, Role, Round, Size, Source,
    StepFailure, StepRecord, Task,
};
use crate::text::listed;
use crate::threads::at_once;

/// How much of the end of its log is searched for a review that gave no final message.
const MAX_LOGGED_REVIEW: u64 = 256 * 1024;

pub fn run(step: &mut StepContext, log: &mut Log) -> Result<Outcome> {
    let mut diff = step.change()?;
    let given = reviewer_prompt(step, &diff)?;
    let access = if given.may_repair {
        Access::Write
    } else {
        Access::ReadOnly
    };
    let base = step.repo().branch_tip(&step.task.spec.base)?;
    let (repo, head, schema) = (step.repo(), step.head()?.id, given.review_schema());
    let reviewed_last = earlier_rounds(&step.task).last().map(|round| {
        let before_repair = round.repair().map(|repair| &repair.before);
        before_repair.unwrap_or(&round.commit.id).clone()
    });
    let changes_to = |now: &str| {
        reviewed_last
            .as_ref()
            .map(|then| changes(repo, then, now))
            .transpose()
    };
    let (cache, merge_base, policy) = (
        step.cache,
        step.head()?.merge_base,
        step.task.policy.clone(),
    );
    // Worked out while the agent reads, so that the fixer does not wait for it.
    let (since_last, answer) = at_once(
        || instructions(cache, repo, &merge_base, &policy).and_then(|_| changes_to(&head)),
        || ask(step, &given, access, Some(&schema), log),
    );
    let answer = answer?;
    let turn = cache.worktree_turn.lock();
    let (scan, checked) = step.scan_while(|step| step.check_base(base.as_ref()));
    let scan = checked.and(scan)?;
    let said = answer.clone().unwrap_or_default();
    let report = answer.and_then(|said| read(step, &given, &said));
    let (repair, tampered) = match report {
        Ok(_) if given.may_repair => (take_repair(step, &scan, &mut diff)?, false),
        _ => (
            None,
            step.save_and_reset_from(&scan, "the reviewer changed files, which was set aside")?,
        ),
    };
    drop(turn);
    if tampered && report.is_err() && step.task.policy.roles.review_seats() > 1 {
        let text = "a reviewer made edits, which other seats may have read".to_owned();
        let commit = head.clone();
        step.report(Progress::Caution { commit, text })?;
    }
    let report = match report {
        Ok(report) => report,
        Err(outcome) => return Ok(outcome),
    };
    warn_of_dropped_blockers(step, &said, &report)?;
    let unsaid = review::taken_back(&step.words, &report, &policy.rules.blocking);
    if !unsaid.is_empty() && repair.is_none() {
        let text = format!(
            "the reviewer reported earlier what its answer leaves out: {}",
            listed(&unsaid)
        );
        let commit = head.clone();
        step.report(Progress::Caution { commit, text })?;
    }
    if step.repo().may_hide_text(&diff) {
        let text = "the reviewer may not have seen all of the diff: info/attributes in the git folder marks files as binary".to_owned();
        let commit = head.clone();
        step.report(Progress::Caution { commit, text })?;
    }
    // To a repair's commit: a finding that it mended is not unconfirmed.
    let changes = repair
        .as_ref()
        .map_or(since_last, |it| changes_to(&it.commit.id))?;
    let mut review = track(step, report, changes.as_ref());
    if step.task.remedy_behind(step.round()).is_some() {
        for (round, earlier) in earlier_rounds(&step.task).filter_map(|it| Some((it, it.review()?)))
        {
            review.hold_against(earlier, &self::changes(repo, &round.commit.id, &head)?);
        }
    }
    if let Some(changes) = changes.filter(|_| step.task.is_narrowed()) {
        let exists = |file: &String| {
            diff.files
                .iter()
                .any(|it| review::same_file(&it.path, file))
                || repo.text_at(&head, file).is_some()
        };
        for found in &mut review.findings {
            let finding = &found.finding;
            found.in_reviewed_code =
                changes.leave_alone(finding) && finding.file.as_ref().is_some_and(exists);
        }
    }
    if step.task.reviews_alone() {
        step.context.write_review(&step.task, &review)?;
    }
    let protected = protected_among(step, &step.task.policy, &diff.files)?;
    Ok(Outcome::Reviewed(Box::new(Reviewed {
        review,
        size: size_of(&diff.files),
        protected,
        repair,
        tampered,
    })))
}

fn reviewer_prompt(step: &StepContext, diff: &Diff) -> Result<PromptContext> {
    let mut given = basics(step)?;
    let task = &step.task;
    let round = task
        .rounds
        .last()
        .ok_or_eyre("there is no round to review")?;
    given.changed_files = diff.files.iter().map(FileStat::to_string).collect();
    given.diff = hand_over_diff(step, &diff.patch)?;
    given.blocking = task
        .policy
        .rules
        .blocking
        .iter()
        .map(|severity| severity.name())
        .collect();
    if let Some(gate) = round
        .gate
        .as_ref()
        .filter(|gate| gate.result != GateResult::None)
    {
        given.gate_output = tests_run_in(step, gate.step, &diff.patch);
        given.left_out = gate.left_out.own.clone();
        if let Some(red) = gate.failed_base_checks() {
            given.edited_checks = gate.edited_checks.clone();
            given.base_checks_output = output_of(step, red);
        }
    }
    if let Source::Paths(paths) = &task.spec.source {
        given.files = files_in_full(step, &step.repo().paths_at(&round.commit.id, paths)?)?;
    }
    let seat = task.policy.roles.seat(Role::Review, step.plan.seat);
    given.focus = seat.focus.clone().unwrap_or_default();
    match (task.policy.rules.reviewer, task.last_reviewed()) {
        _ if task.is_confirming() => {}
        (ReviewerMode::Informed, Some(last)) => {
            given.findings = findings_of(task, last, &round.fixes)
        }
        (ReviewerMode::Repair, _) => {
            (given.may_repair, given.gate_commands) = (true, task.policy.gate.commands.clone())
        }
        _ => {}
    }
    if let Some(last) = earlier_rounds(task).last().filter(|_| task.is_narrowed()) {
        let fixes = step.repo().diff(&last.commit.id, &round.commit.id)?.patch;
        given.fixes_diff = hand_over(step, &fixes, "fixes.diff", MAX_INLINE_DIFF)?;
        given.is_narrowed = true;
        if given.findings.is_empty() {
            given.findings = findings_of(task, last, &[]);
        }
    }
    if let Some(StepFailure::Failed {
        reason: Reason::UnreadableReview,
        message,
        ..
    }) = &task.retries(step.plan.seat).failure
    {
        given.unreadable = message.clone();
        // A repair was set aside with its review, so what that review says no longer holds.
        if !given.may_repair
            && !message.starts_with(BAD_RESTATEMENT)
            && let Some(prose) = last_doubtful_prose(step)
        {
            given.ask_to_restate(prose, role_and_agent(step)?.1.kind);
        }
    }
    Ok(given)
}

fn criteria_ids(task: &Task) -> Vec<String> {
    task.criteria.iter().map(|it| it.id.clone()).collect()
}

/// This seat's last answer, if that is worth restating.
fn last_doubtful_prose(step: &StepContext) -> Option<String> {
    let task = &step.task;
    let of_seat = |it: &&StepRecord| it.seat == step.plan.seat && it.id != step.id;
    let last = task.own_steps().rfind(of_seat)?;
    let said = std::fs::read(step.context.store.answer_of(task.id(), last)).ok()?;
    review::doubtful_prose(&said, &criteria_ids(task), &task.policy.rules.blocking)
}

fn read(step: &StepContext, given: &PromptContext, said: &[u8]) -> Result<Report, Outcome> {
    let read = given.read_review(
        said,
        &criteria_ids(&step.task),
        &step.task.policy.rules.blocking,
    );
    let mut report = read.map_err(|why| failed(Reason::UnreadableReview, why))?;
    if let Some(workspace) = &step.task.workspace {
        for root in [workspace.path.clone()]
            .into_iter()
            .chain(workspace.path.canonicalize())
        {
            report.relative_to(&root.to_string_lossy());
        }
    }
    Ok(report)
}

/// A review that did not count may have named a blocker that this one, `said`, leaves out.
fn warn_of_dropped_blockers(step: &mut StepContext, said: &[u8], report: &Report) -> Result<()> {
    let (store, task) = (&step.context.store, &step.task);
    let blocking = &task.policy.rules.blocking;
    let mut dropped = Vec::new();
    for earlier in task.uncounted_reviews(step.plan.seat) {
        let then = std::fs::read(store.answer_of(task.id(), earlier)).unwrap_or_else(|_| {
            let logged = crate::store::tail(&store.log_of(task.id(), earlier), MAX_LOGGED_REVIEW);
            logged.unwrap_or_default().0.into_bytes()
        });
        let named = review::dropped_blockers(&then, report, blocking);
        let is_unread = named.is_empty() && store.answer_of(task.id(), earlier).exists();
        let prose =
            review::doubtful_prose(&then, &criteria_ids(task), blocking).filter(|_| is_unread);
        let hinted =
            prose.and_then(|prose| review::possible_blocker(&prose, said, report, blocking));
        dropped.extend(
            named
                .into_iter()
                .chain(hinted.map(|words| format!("a possible blocker, {words}"))),
        );
    }
    dropped.sort();
    dropped.dedup();
    let text = format!(
        "a review of round {} that did not count reported what the next one does not: {}",
        step.round(),
        listed(&dropped)
    );
    match dropped.is_empty() || task.notices.iter().any(|notice| notice.text == text) {
        true => Ok(()),
        false => step.warn(text),
    }
}

fn changes(repo: &Repo, from: &str, to: &str) -> Result<Changes> {
    let mut changes = Changes::default();
    for file in repo.edited_files(from, to)? {
        changes
            .renames
            .extend(file.old_path.map(|old| (old, file.path.clone())));
        changes
            .cosmetic
            .extend(file.is_cosmetic.then(|| file.path.clone()));
        changes.cuts.insert(file.path.clone(), file.cuts);
        changes.files.insert(file.path, file.lines);
    }
    Ok(changes)
}

/// The reviewed rounds before the one under review.
fn earlier_rounds(task: &Task) -> impl Iterator<Item = &Round> {
    let before = task
        .rounds
        .split_last()
        .map_or(&[][..], |(_, before)| before);
    before.iter().filter(|round| round.reviewed.is_some())
}

fn track(step: &StepContext, report: Report, changes: Option<&Changes>) -> review::Review {
    let task = &step.task;
    // Superseded rounds count, so that a dismissal outlives a re-run of the round it was made in.
    let rounds = task.superseded.iter().chain(earlier_rounds(task));
    let earlier: Vec<_> = rounds.filter_map(Round::review).collect();
    review::track(report, &earlier, changes, task.next_finding_id())
}

/// Commits a `repair` reviewer's edits, and brings `diff` up to date.
fn take_repair(step: &mut StepContext, scan: &Scan, diff: &mut Diff) -> Result<Option<Repair>> {
    let before = step.head()?;
    if scan.tree == before.tree {
        step.save_and_reset_from(scan, "the reviewer made commits, which were set aside")?;
        return Ok(None);
    }
    let text = format!("Take the reviewer's repairs in round {}", step.round());
    let commit = step.commit(scan, &text, None)?;
    let repo = step.repo();
    let edits = repo.diff(&before.id, &commit.id)?.files;
    let lines = |files: &[FileStat]| {
        files
            .iter()
            .map(|file| f64::from(file.added) + f64::from(file.removed))
            .sum::<f64>()
    };
    let limit = lines(&diff.files) * step.task.policy.rules.repair_share;
    *diff = repo.diff(&commit.merge_base, &commit.id)?;
    let large = lines(&edits) > limit || diff.files.is_empty();
    Ok(Some(Repair {
        lines: changes(repo, &before.id, &commit.id)?.files,
        before: before.id,
        commit,
        large,
    }))
}

fn size_of(files: &[FileStat]) -> Size {
    Size {
        files: files.len() as u32,
        added: files
            .iter()
            .fold(0, |sum, file| file.added.saturating_add(sum)),
        removed: files
            .iter()
            .fold(0, |sum, file| file.removed.saturating_add(sum)),
    }
}
