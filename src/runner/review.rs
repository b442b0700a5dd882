//! The review step.

use std::path::Path;

use color_eyre::eyre::{OptionExt, Result};

use super::brief::findings_of;
use super::call::Turn;
use super::prompt::PromptContext;
use super::{Flow, Runner, failed};
use crate::agent::Access;
use crate::git::{Diff, FileStat};
use crate::review::{self, Report};
use crate::store::write_atomically;
use crate::task::{
    GateResult, Outcome, Reason, Repair, Reviewed, ReviewerMode, Role, Round, Size, Source, Status,
    StepFailure, StepKind,
};
use crate::text::listed;

/// How much of the end of its log is searched for a review that gave no final message.
const MAX_LOGGED_REVIEW: u64 = 256 * 1024;

impl Runner {
    pub(super) fn review(&mut self) -> Result<Flow> {
        let diff = self.change()?;
        if diff.files.is_empty() && !matches!(self.task().spec.source, Source::Paths(_)) {
            return Ok(Flow::Stop(
                Status::Attention(Reason::NoChange),
                Some("the diff from the base is empty".to_owned()),
            ));
        }
        let was_thrashing = self.task().trend().kind.is_thrash();
        let flow = self.agent_step(StepKind::Review, |runner, turn| {
            runner.have_reviewed(turn, diff)
        })?;
        if !was_thrashing && self.task().trend().kind.is_thrash() {
            self.notify_of_thrash();
        }
        Ok(flow)
    }

    fn have_reviewed(&mut self, turn: &mut Turn, mut diff: Diff) -> Result<Outcome> {
        let brief = self.reviewer_brief(turn, &diff)?;
        let access = if brief.may_repair {
            Access::Write
        } else {
            Access::ReadOnly
        };
        let base = self.site.repo.branch_tip(&self.task().spec.base)?;
        let answer = self.ask(
            turn,
            &brief,
            access,
            Some(&review::schema(brief.may_repair)),
        )?;
        self.check_base(base.as_deref())?;
        let report = answer.and_then(|said| self.read(&said));
        let (repair, tampered) = match report {
            Ok(_) if brief.may_repair => (self.take_repair(&mut diff)?, false),
            _ => (
                None,
                self.save_and_reset("the reviewer changed files, which was set aside")?,
            ),
        };
        let report = match report {
            Ok(report) => report,
            Err(outcome) => return Ok(outcome),
        };
        self.warn_of_dropped_blockers(&report)?;
        if self.site.repo.may_hide_text(&diff) {
            let text = "the reviewer may not have seen all of the diff: info/attributes in the git folder marks files as binary".to_owned();
            self.caution(self.head()?.id, text)?;
        }
        let review = self.track(report)?;
        let path = self
            .site
            .store
            .round_file(self.task().id(), self.round(), "REVIEW.md");
        write_atomically(&path, review::to_markdown(&review).as_bytes())?;
        let protected = self.protected_among(&diff.files)?;
        Ok(Outcome::Reviewed(Box::new(Reviewed {
            review,
            size: size_of(&diff.files),
            protected,
            repair,
            tampered,
        })))
    }

    fn reviewer_brief(&mut self, turn: &Turn, diff: &Diff) -> Result<PromptContext> {
        let mut brief = self.brief(Role::Review)?;
        let task = self.task();
        let round = task
            .rounds
            .last()
            .ok_or_eyre("there is no round to review")?;
        let describe = |file: &FileStat| {
            let from = file
                .old_path
                .as_ref()
                .map(|old| format!("{old} -> "))
                .unwrap_or_default();
            format!("{from}{} (+{} -{})", file.path, file.added, file.removed)
        };
        brief.changed_files = diff.files.iter().map(describe).collect();
        brief.diff = self.hand_over_diff(&diff.patch, &turn.agent)?;
        brief.blocking = task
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
            brief.gate_output = self.output_of(gate.step);
            brief.left_out = gate.left_out.own.clone();
            if let Some(step) = gate.failed_base_checks() {
                brief.edited_checks = gate.edited_checks.clone();
                brief.base_checks_output = self.output_of(step);
            }
        }
        if let Source::Paths(paths) = &task.spec.source {
            brief.files = self.files_in_full(&self.site.repo.paths_at(&round.commit.id, paths)?)?;
        }
        match (task.policy.rules.reviewer, task.last_reviewed()) {
            (ReviewerMode::Informed, Some(last)) => {
                brief.findings = findings_of(last, &round.fixes)
            }
            (ReviewerMode::Repair, _) => {
                (brief.may_repair, brief.gate_commands) = (true, task.policy.gate.commands.clone())
            }
            _ => {}
        }
        if let Some(StepFailure::Failed {
            reason: Reason::UnreadableReview,
            message,
            ..
        }) = &task.state.failure
        {
            brief.unreadable = message.clone();
        }
        Ok(brief)
    }

    fn read(&self, said: &[u8]) -> Result<Report, Outcome> {
        let criteria: Vec<String> = self
            .task()
            .criteria
            .iter()
            .map(|criterion| criterion.id.clone())
            .collect();
        let mut report = review::read_under(said, &criteria, &self.task().policy.rules.blocking)
            .map_err(|why| failed(Reason::UnreadableReview, why.to_string()))?;
        if let Some(workspace) = &self.task().workspace {
            for root in [workspace.path.clone()]
                .into_iter()
                .chain(workspace.path.canonicalize())
            {
                report.relative_to(&root.to_string_lossy());
            }
        }
        Ok(report)
    }

    /// A review that did not count may have named a blocker that this one leaves out.
    fn warn_of_dropped_blockers(&mut self, report: &Report) -> Result<()> {
        let (store, task) = (&self.site.store, self.task());
        let steps = task.state.unfinished_reviews.iter();
        let ended = steps.filter_map(|it| task.step(*it).filter(|it| it.ended_at.is_some()));
        let mut dropped: Vec<String> = ended
            .flat_map(|step| {
                let said = std::fs::read(store.answer_of(task.id(), step)).unwrap_or_else(|_| {
                    let logged =
                        crate::store::tail(&store.log_of(task.id(), step), MAX_LOGGED_REVIEW);
                    logged.unwrap_or_default().0.into_bytes()
                });
                review::dropped_blockers(&said, report, &task.policy.rules.blocking)
            })
            .collect();
        dropped.sort();
        dropped.dedup();
        if dropped.is_empty() {
            return Ok(());
        }
        let text = format!(
            "a review of round {} that did not count reported what the next one does not: {}",
            self.round(),
            listed(&dropped)
        );
        match task.notices.iter().any(|notice| notice.text == text) {
            true => Ok(()),
            false => self.notice(text, true),
        }
    }

    fn track(&self, report: Report) -> Result<review::Review> {
        let task = self.task();
        // Superseded attempts count, so that a dismissal outlives a re-run of the round it was made in.
        let earlier: Vec<_> = task
            .superseded
            .iter()
            .chain(&task.rounds)
            .filter_map(Round::review)
            .collect();
        let reviewed_last = task.last_reviewed().map(|round| {
            round
                .repair()
                .map_or(&round.commit.id, |repair| &repair.before)
        });
        // To the worktree's HEAD, which holds a repair: a finding that it mended is not unconfirmed.
        let now = match task.policy.rules.reviewer {
            ReviewerMode::Repair => self.worktree()?.head()?,
            _ => self.head()?.id,
        };
        let changes = reviewed_last
            .map(|then| self.site.repo.changes(then, &now))
            .transpose()?;
        Ok(review::track(
            report,
            &earlier,
            changes.as_ref(),
            task.next_finding_id(),
        ))
    }

    /// Commits a `repair` reviewer's edits, and brings `diff` up to date.
    fn take_repair(&mut self, diff: &mut Diff) -> Result<Option<Repair>> {
        let (before, scan) = (self.head()?, self.scan()?);
        if scan.tree == before.tree {
            self.save_and_reset("the reviewer made commits, which were set aside")?;
            return Ok(None);
        }
        let commit = self.commit(
            &scan,
            &format!("Take the reviewer's repairs in round {}", self.round()),
            None,
        )?;
        let repo = &self.site.repo;
        let edits = repo.diff(&before.id, &commit.id)?.files;
        let lines = |files: &[FileStat]| {
            files
                .iter()
                .map(|file| f64::from(file.added) + f64::from(file.removed))
                .sum::<f64>()
        };
        let limit = lines(&diff.files) * self.task().policy.rules.repair_share;
        *diff = repo.diff(&commit.merge_base, &commit.id)?;
        let large = lines(&edits) > limit || diff.files.is_empty();
        Ok(Some(Repair {
            lines: repo.changes(&before.id, &commit.id)?.files,
            before: before.id,
            commit,
            large,
        }))
    }

    pub(super) fn protected_among(&self, files: &[FileStat]) -> Result<Vec<String>> {
        let policy = &self.task().policy;
        let globs = crate::task::protected_paths(&policy.rules.protected)?;
        let paths = files
            .iter()
            .flat_map(|file| file.old_path.iter().chain([&file.path]));
        // Once landed, these would set the gate, prompts, rules and agents of every later task.
        let configures = |path: &String| {
            path == crate::config::FILE_NAME
                || policy.config_files.contains(path)
                || policy
                    .conventions
                    .iter()
                    .any(|name| Path::new(path).ends_with(name))
        };
        let mut protected: Vec<String> = paths
            .filter(|path| globs.is_match(path) || configures(path))
            .cloned()
            .collect();
        // A conventions file may be a link to the one that changed.
        let (repo, head) = (&self.site.repo, self.head()?);
        let before = repo.files_at(&head.merge_base, &policy.conventions)?;
        if protected.is_empty() && !before.is_empty() {
            let now = repo.files_at(&head.id, &policy.conventions)?;
            protected.extend(
                before
                    .into_iter()
                    .filter(|it| !now.contains(it))
                    .map(|it| it.0),
            );
        }
        Ok(protected)
    }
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
