//! The steps that change the code: implement, fix and resolve.

use color_eyre::eyre::{OptionExt, Result, eyre};

use super::brief::findings_of;
use super::call::Turn;
use super::prompt::PromptContext;
use super::{Flow, Runner, failed, message};
use crate::agent::Access;
use crate::git::{Author, Merged, Scan};
use crate::review::{self, FixNote};
use crate::store::write_atomically;
use crate::task::{GateResult, Outcome, Reason, Step, StepFailure, StepKind, Work, WorktreeState};

/// The task's change applied to today's base.
struct TrialMerge {
    base: String,
    merged: Merged,
}

impl Runner {
    pub(super) fn make(&mut self, work: Work) -> Result<Flow> {
        let base = self.site.repo.branch_tip(&self.task().spec.base)?;
        let trial_merge = matches!(work, Work::Resolve | Work::FixMerge)
            .then(|| self.merge_with_base(base.clone()))
            .transpose()?;
        let work = match &trial_merge {
            Some(trial_merge) if !trial_merge.merged.conflicts.is_empty() => Work::Resolve,
            Some(trial_merge) if work == Work::Resolve => {
                return self.take_clean_merge(trial_merge);
            }
            _ => work,
        };
        let unfinished = self.unfinished_attempt(trial_merge.is_some());
        let draft = trial_merge.as_ref().map(|it| self.draft(it)).transpose()?;
        // Conflict markers in a lock file would fail it.
        if work != Work::Resolve {
            self.refresh_setup(&draft.clone().unwrap_or(self.head()?.id))?;
        }
        self.agent_step(Step::Make(work).kind(), |runner, turn| {
            if let Some(draft) = &draft {
                runner.check_out(draft)?;
            }
            let brief = PromptContext {
                unfinished,
                ..runner.maker_brief(work, trial_merge.as_ref(), turn)?
            };
            runner.watch_shared()?;
            let answer = runner.ask(turn, &brief, Access::Write, None)?;
            runner.note_shared_changes()?;
            runner.check_base(base.as_deref())?;
            let scan = runner.scan()?;
            match answer {
                Ok(said) => runner.take_work(
                    work,
                    trial_merge.as_ref(),
                    &scan,
                    &String::from_utf8_lossy(&said),
                ),
                Err(outcome) => runner
                    .save(&scan, "unfinished edits were saved")
                    .map(|_| outcome),
            }
        })
    }

    fn merge_with_base(&self, base: Option<String>) -> Result<TrialMerge> {
        let head = self.head()?;
        let base = base
            .ok_or_else(|| eyre!("the base branch {} no longer exists", self.task().spec.base))?;
        Ok(TrialMerge {
            merged: self.site.repo.merge(&head.merge_base, &base, &head.id)?,
            base,
        })
    }

    fn draft(&self, trial_merge: &TrialMerge) -> Result<String> {
        let head = self.head()?;
        let (tree, parents) = (
            &trial_merge.merged.tree,
            [head.id.as_str(), &trial_merge.base],
        );
        (self.site.repo).commit_tree(tree, &parents, "Unfinished merge", Author::Loopdeck)
    }

    fn check_out(&self, draft: &str) -> Result<()> {
        self.worktree()?
            .restore(None, draft, &self.task().never_commit)
    }

    /// The base has moved again and the conflict is gone, so no agent is needed.
    fn take_clean_merge(&mut self, trial_merge: &TrialMerge) -> Result<Flow> {
        self.begin(StepKind::Resolve, None)?
            .line("the change now merges without a conflict");
        self.check_out(&self.draft(trial_merge)?)?;
        let outcome = self.take_work(Work::Resolve, Some(trial_merge), &self.scan()?, "")?;
        self.end(outcome)
    }

    /// What a maker should know of an attempt at this step that did not count.
    fn unfinished_attempt(&self, starts_again: bool) -> String {
        match &self.task().state.failure {
            Some(StepFailure::Failed { reason: Reason::NoChange | Reason::Conflict, message, .. }) => {
                format!("The last attempt at this step did not count: {message}.")
            }
            _ if self.task().worktree == WorktreeState::HalfDone && !starts_again => {
                "An attempt at this step was cut short. Any uncommitted edits in the worktree are its: check them, and finish the work.".to_owned()
            }
            _ => String::new(),
        }
    }

    fn maker_brief(
        &mut self,
        work: Work,
        trial_merge: Option<&TrialMerge>,
        turn: &Turn,
    ) -> Result<PromptContext> {
        let mut brief = self.brief(turn.role)?;
        let (task, repo, head) = (self.task(), &self.site.repo, self.head()?);
        match (work, trial_merge) {
            (Work::Resolve, Some(trial_merge)) => {
                brief.conflicts = trial_merge.merged.conflicts.clone();
                brief.task_commits = repo.log(&head.merge_base, &head.id)?;
                brief.base_commits = repo.log(&head.merge_base, &trial_merge.base)?;
            }
            (Work::FixMerge, Some(trial_merge)) => {
                brief.gate_output = task
                    .state
                    .merge_failure
                    .map(|step| self.output_of(step))
                    .unwrap_or_default();
                brief.diff = self.hand_over_diff(
                    &repo
                        .diff(&trial_merge.base, &trial_merge.merged.tree)?
                        .patch,
                    &turn.agent,
                )?;
            }
            (Work::Fix | Work::FixGate, _) => {
                let round = task.rounds.last().ok_or_eyre("there is no round to fix")?;
                if let Some(gate) = round
                    .gate
                    .as_ref()
                    .filter(|gate| gate.result == GateResult::Failed)
                {
                    brief.gate_output = self.output_of(gate.step);
                    if gate.passes_in_worktree == Some(true) {
                        brief.passes_only_here = true;
                        brief.left_out = gate.left_out.own.clone();
                        brief.provided = gate.left_out.provided.clone();
                    }
                }
                brief.findings = findings_of(round, &[]);
                let grades = round
                    .review()
                    .into_iter()
                    .flat_map(|review| &review.criteria);
                brief.unmet = grades
                    .filter(|grade| round.unmet().contains(&grade.id))
                    .map(message::grade)
                    .collect();
                let mut named: Vec<String> = round
                    .to_fix()
                    .iter()
                    .filter_map(|found| found.finding.file.clone())
                    .collect();
                let mut seen = std::collections::HashSet::new();
                named.retain(|path| seen.insert(path.clone()));
                brief.files = self.files_in_full(&named)?;
                let patch = self.change()?.patch;
                brief.diff = self.hand_over_diff(&patch, &turn.agent)?;
            }
            _ => {}
        }
        Ok(brief)
    }

    /// Commits what a maker did, if it did anything that can be reviewed.
    fn take_work(
        &mut self,
        work: Work,
        trial_merge: Option<&TrialMerge>,
        scan: &Scan,
        said: &str,
    ) -> Result<Outcome> {
        let head = self.head()?;
        let fixes = match (work, self.task().rounds.last()) {
            (Work::Fix, Some(round)) => round.account_of(&review::read_fixes(said)),
            _ => Vec::new(),
        };
        if work == Work::Fix {
            self.write_fix_log(&fixes)?;
        }
        if let Some(trial_merge) = trial_merge {
            let marked = self
                .site
                .repo
                .conflict_markers(&trial_merge.base, &scan.tree)?;
            let left: Vec<&str> = marked
                .iter()
                .filter(|path| trial_merge.merged.conflicts.contains(path))
                .map(String::as_str)
                .collect();
            if !left.is_empty() {
                return self.reject_attempt(failed(
                    Reason::Conflict,
                    format!("conflict markers remain in {}", left.join(", ")),
                ));
            }
        }
        if let Some(TrialMerge { merged, .. }) = trial_merge {
            // Binary and deleted files carry no markers, so leaving them alone picks a side unseen.
            let touched = self.site.repo.altered(&merged.tree, &scan.tree)?;
            let left: Vec<&str> = merged
                .conflicts
                .iter()
                .filter(|path| !touched.contains(path))
                .map(String::as_str)
                .collect();
            if !left.is_empty() {
                self.notice(
                    format!(
                        "the conflict in {} was left as git had it, which keeps only one side",
                        left.join(", ")
                    ),
                    true,
                )?;
            }
        }
        let before = trial_merge.map_or(&head.tree, |trial_merge| &trial_merge.merged.tree);
        if scan.tree == *before && work != Work::Resolve {
            return self.reject_attempt(match self.task().disputes_all(&fixes) {
                true => Outcome::Disputed(fixes),
                false => failed(Reason::NoChange, "the agent changed no file"),
            });
        }
        if scan.tree
            == self.tree_of_base(
                trial_merge.map_or(&head.merge_base, |trial_merge| &trial_merge.base),
            )?
        {
            return self.reject_attempt(failed(
                Reason::NoChange,
                "the agent undid the whole change, and an empty diff cannot be reviewed",
            ));
        }
        let text = message::round_commit(self.task(), work, self.round(), &fixes);
        let commit = self.commit_and_diff(
            scan,
            &text,
            trial_merge.map(|trial_merge| trial_merge.base.as_str()),
        )?;
        Ok(Outcome::Made {
            work,
            commit,
            fixes,
            lessons: review::read_lessons(said),
        })
    }

    fn reject_attempt(&mut self, outcome: Outcome) -> Result<Outcome> {
        self.save_and_reset("an attempt that did not count was set aside")?;
        self.journal.append([crate::task::Event::Restored])?;
        Ok(outcome)
    }

    fn tree_of_base(&self, commit: &str) -> Result<String> {
        let starts = self
            .task()
            .rounds
            .iter()
            .map(|round| &round.from)
            .chain(&self.task().head);
        match starts.into_iter().find(|known| known.id == commit) {
            Some(known) => Ok(known.tree.clone()),
            None => self.site.repo.tree_of(commit),
        }
    }

    fn write_fix_log(&self, fixes: &[FixNote]) -> Result<()> {
        let path = self
            .site
            .store
            .round_file(self.task().id(), self.round(), "FIX-LOG.md");
        write_atomically(
            &path,
            message::fix_log(self.task(), self.round(), fixes).as_bytes(),
        )
    }
}
