//! Events in, state out.

use jiff::Timestamp;

use super::*;
use crate::review::{self, FindingId};

/// The journal holds an event that cannot follow the ones before it.
pub type Inconsistent = &'static str;

impl Task {
    /// Folds a whole journal.
    pub fn from_records(records: impl IntoIterator<Item = Record>) -> Result<Self, Inconsistent> {
        let mut records = records.into_iter();
        let first = records.next().ok_or("it is empty")?;
        let Ok(
            [
                Event::Added {
                    spec,
                    criteria,
                    policy,
                },
            ],
        ) = <[Event; 1]>::try_from(first.events)
        else {
            return Err("it does not begin with the task");
        };
        let mut task = Self::new(*spec, *policy, first.at);
        task.add_criteria(criteria, false);
        task.absorb(records)?;
        Ok(task)
    }

    /// Folds further records of the same journal.
    pub fn absorb(
        &mut self,
        records: impl IntoIterator<Item = Record>,
    ) -> Result<(), Inconsistent> {
        let mut counts_are_stale = false;
        for record in records {
            self.updated_at = record.at;
            for event in record.events {
                // Counting once for many events keeps a long journal's fold linear.
                if counts_are_stale && reads_counts(&event) {
                    self.recount();
                    counts_are_stale = false;
                }
                counts_are_stale |= changes_counts(&event);
                self.apply(event, record.at)?;
            }
        }
        if counts_are_stale {
            self.recount();
        }
        Ok(())
    }

    fn new(spec: Spec, policy: Policy, at: Timestamp) -> Self {
        let owed = match spec.source {
            Source::Text | Source::Issue { .. } => Some(Work::Implement),
            Source::Branch { .. } | Source::Paths(_) => None,
        };
        Self {
            course: Course {
                owed,
                base_excused: spec.red_base,
                ..Course::default()
            },
            spec,
            policy,
            status: Status::Queued,
            detail: None,
            added_at: at,
            updated_at: at,
            queued_at: at,
            wake_at: None,
            runner: None,
            kill_requested: false,
            workspace: None,
            files: Files::Missing,
            set_up: false,
            keep_out: Vec::new(),
            head: None,
            criteria: Vec::new(),
            plan: None,
            plan_objections: Vec::new(),
            rounds: Vec::new(),
            superseded: Vec::new(),
            steps: Vec::new(),
            dismissals: review::Dismissals::default(),
            dismissal_notes: Default::default(),
            rejected_at: None,
            note: None,
            notices: Vec::new(),
            lessons: Vec::new(),
            usage: Usage::default(),
            approval: None,
            landing: None,
            undoing: false,
            pull_request: None,
        }
    }

    fn apply(&mut self, event: Event, at: Timestamp) -> Result<(), Inconsistent> {
        match event {
            Event::Added { .. } => return Err("it holds two tasks"),
            Event::Configured(policy) => self.policy = *policy,
            Event::Launched(runner) => {
                self.runner = Some(runner);
                self.wake_at = None;
                self.detail = None;
                if self.status != Status::Merging {
                    self.status = Status::Running;
                }
                if matches!(self.course.setback, Some(Setback::Limited(_))) {
                    self.course.setback = None;
                }
            }
            Event::Placed { workspace, start } => {
                self.workspace = Some(workspace);
                let is_first = self.head.is_none();
                self.head = Some(start.clone());
                if is_first && self.course.owed.is_none() {
                    self.open_round(Work::Existing, start)?;
                }
            }
            Event::StepStarted { kind, agent } => self.start_step(kind, agent, at),
            Event::StepEnded { outcome, usage } => self.end_step(outcome, usage, at)?,
            Event::Edited(commit) => self.take_edit(commit)?,
            Event::Restored => self.set_files(Files::Current),
            Event::WorktreeGone => (self.files, self.set_up) = (Files::Missing, false),
            Event::Rechecked => {
                let last = self.rounds.last().ok_or("a recheck has no round")?;
                let (commit, gate) = (last.commit.clone(), last.gate.clone());
                self.open_round(Work::Recheck, commit)?.gate = gate;
            }
            Event::Noticed { text, caution } => self.notices.push(Notice { at, text, caution }),
            Event::Stopped { status, detail } => self.stop(status, detail, at),
            Event::KillRequested => self.kill_requested = true,
            Event::Resumed { rounds, note } => self.resume(rounds, note, at),
            Event::Rejected { reasons } => self.reject(reasons, at),
            Event::Rerun {
                round,
                from,
                agent,
                note,
                keep_going,
            } => {
                self.requeue(at);
                let stands_in_for_reviewer = self.supersede(round, from)?;
                self.course.stand_in = agent.map(|agent| (round, stands_in_for_reviewer, *agent));
                self.course.single = (!keep_going).then_some(round);
                self.note = note;
            }
            Event::Dismissed { id, reason } => self.dismiss(id, reason)?,
            Event::Undismissed { id } => {
                if let Ok(finding) = id.parse() {
                    self.dismissals.findings.remove(&finding);
                }
                self.dismissals.criteria.remove(&id);
                self.dismissal_notes.remove(&id);
            }
            Event::PlanEdited(text) => self.plan_mut()?.text = text,
            Event::PlanApproved => {
                self.plan_mut()?.state = PlanState::Approved;
                self.requeue(at);
            }
            Event::PlanRejected { reasons } => {
                self.plan_mut()?.state = PlanState::Rejected;
                self.plan_objections.extend(reasons);
                self.requeue(at);
            }
            Event::Learned { lessons } => {
                for lesson in &mut self.lessons {
                    lesson.admitted |= lessons.contains(&lesson.id);
                }
            }
            Event::Approved { round, lessons } => {
                self.round(round).ok_or("an approval has no round")?;
                let before = (self.status, self.detail.take());
                self.approval = Some(Approval {
                    round,
                    lessons,
                    before,
                });
                self.status = Status::Merging;
                self.queued_at = at;
                (self.course.failures, self.course.setback) = (0, None);
            }
            Event::Landing(landing) => self.landing = Some(landing),
            Event::Merged => self.status = Status::Merged,
            Event::PullRequestOpened { url } => {
                self.pull_request = Some(url);
                self.status = Status::PrOpen;
            }
            Event::Undoing => self.undoing = true,
            Event::Undone { keep_out } => {
                (self.files, self.keep_out) = (Files::Current, keep_out);
                let approval = self.approval.take().ok_or("an undo has no approval")?;
                self.landing = None;
                self.undoing = false;
                (self.status, self.detail) = match self.is_clean() {
                    true => (Status::Ready, None),
                    false => approval.before,
                };
            }
        }
        Ok(())
    }

    fn plan_mut(&mut self) -> Result<&mut Plan, Inconsistent> {
        self.plan
            .as_mut()
            .ok_or("a plan is decided before it is made")
    }

    fn last_round_mut(&mut self) -> Result<&mut Round, Inconsistent> {
        self.rounds.last_mut().ok_or("a step has no round")
    }

    /// Only a finished setup brings missing files back.
    pub(super) fn set_files(&mut self, files: Files) {
        if self.files != Files::Missing {
            self.files = files;
        }
    }

    pub(super) fn add_criteria(&mut self, texts: Vec<String>, from_rejection: bool) {
        for text in texts {
            let id = format!("AC{}", self.criteria.len() + 1);
            self.criteria.push(Criterion {
                id,
                text,
                from_rejection,
            });
        }
    }

    pub(super) fn propose_lessons(&mut self, texts: Vec<String>, source: &str) {
        for text in texts {
            if self.lessons.iter().all(|lesson| lesson.text != text) {
                let id = format!("L{}", self.lessons.len() + 1);
                self.lessons.push(Lesson {
                    id,
                    text,
                    source: source.to_owned(),
                    admitted: false,
                });
            }
        }
    }

    fn open_round(&mut self, work: Work, commit: Commit) -> Result<&mut Round, Inconsistent> {
        let from = self
            .head
            .replace(commit.clone())
            .ok_or("a round has no start")?;
        self.course.owed = None;
        self.course.red_gates = 0;
        self.rounds.push(Round {
            number: self.last_round_number() + 1,
            work,
            from,
            commit,
            fresh_after: self.course.fresh_after,
            fixes: Vec::new(),
            gate: None,
            reviewed: None,
            blocking: Vec::new(),
            tally: None,
        });
        self.last_round_mut()
    }

    /// A new commit for the last round, which must be gated anew.
    fn amend_round(&mut self, commit: Commit) -> Result<(), Inconsistent> {
        self.head = Some(commit.clone());
        let round = self.last_round_mut()?;
        round.commit = commit;
        round.gate = None;
        Ok(())
    }

    fn take_edit(&mut self, commit: Commit) -> Result<(), Inconsistent> {
        self.set_files(Files::Current);
        match self.rounds.last() {
            _ if self.course.owed.is_some() => self.head = Some(commit),
            Some(round) if round.reviewed.is_none() => self.amend_round(commit)?,
            _ => {
                if self.is_clean() {
                    self.start_afresh();
                }
                self.open_round(Work::ByHand, commit)?;
            }
        }
        Ok(())
    }

    fn start_step(&mut self, kind: StepKind, agent: Option<String>, at: Timestamp) {
        let last = self.last_round_number();
        let opens_round = self.course.owed.is_some()
            || kind.makes_changes()
                && self
                    .rounds
                    .last()
                    .is_none_or(|round| round.reviewed.is_some());
        let round = match &self.approval {
            Some(approval) => approval.round,
            None => last + u32::from(opens_round),
        };
        match kind {
            StepKind::BaseGate => {}
            // A merge is drafted anew for each attempt, so what one leaves is no start for the next.
            _ if matches!(self.course.owed, Some(Work::Resolve | Work::FixMerge)) => {
                self.set_files(Files::Stale)
            }
            _ if kind.makes_changes() => self.set_files(Files::HalfDone),
            _ => self.set_files(Files::Stale),
        }
        self.steps.push(StepRecord {
            number: self.steps.len() as u32 + 1,
            kind,
            round,
            agent,
            started_at: at,
            ended_at: None,
            usage: None,
            failure: None,
        });
    }

    fn end_step(
        &mut self,
        outcome: Outcome,
        usage: Option<Usage>,
        at: Timestamp,
    ) -> Result<(), Inconsistent> {
        let step = self
            .steps
            .last_mut()
            .ok_or("a step ends before it starts")?;
        step.ended_at = Some(at);
        step.usage = usage;
        step.failure = match &outcome {
            Outcome::Failed { message, .. }
            | Outcome::Limited { message, .. }
            | Outcome::Refused(message) => Some(message.clone()),
            _ => None,
        };
        let (number, kind) = (step.number, step.kind);
        self.usage.add(usage.unwrap_or_default());
        let broke_off = matches!(
            outcome,
            Outcome::Failed {
                reason: Reason::Error,
                ..
            }
        );
        if !kind.makes_changes()
            && !matches!(kind, StepKind::BaseGate | StepKind::Setup)
            && !broke_off
        {
            // The runner tidies the worktree before it records the end of such a step.
            self.set_files(Files::Current);
        }
        let course = &mut self.course;
        match outcome {
            Outcome::Failed {
                reason,
                message,
                fatal,
            } => {
                course.failures += 1;
                course.setback = Some(Setback::Failed {
                    reason,
                    message,
                    fatal,
                });
            }
            Outcome::Limited {
                until,
                message,
                overloaded,
            } => {
                course.overloads += u32::from(overloaded);
                course.setback = until.map(|_| Setback::Limited(message));
                self.wake_at = until;
            }
            Outcome::OverBudget => course.setback = Some(Setback::OverBudget),
            Outcome::Cancelled => {}
            success => {
                (course.failures, course.overloads, course.setback) = (0, 0, None);
                self.take_result(success, number)?;
            }
        }
        Ok(())
    }

    fn take_result(&mut self, outcome: Outcome, step: u32) -> Result<(), Inconsistent> {
        match outcome {
            Outcome::SetUp { keep_out } => {
                self.keep_out = keep_out;
                (self.files, self.set_up) = (Files::Current, true);
            }
            Outcome::Planned(text) => {
                let state = match self.policy.rules.plan {
                    PlanMode::Ask => PlanState::Proposed,
                    PlanMode::Auto | PlanMode::Off => PlanState::Approved,
                };
                self.plan = Some(Plan { text, state });
            }
            Outcome::Made {
                work,
                commit,
                fixes,
                lessons,
            } => {
                self.set_files(Files::Current);
                if work == Work::FixGate {
                    self.amend_round(commit)?;
                } else {
                    if work == Work::Fix && self.disputes_all(&fixes) {
                        self.course.dispute = fixes.clone();
                    }
                    self.open_round(work, commit)?.fixes = fixes;
                }
                let maker = if work == Work::Implement {
                    "implementer"
                } else {
                    "fixer"
                };
                let source = format!("the {maker} in round {}", self.last_round_number());
                self.propose_lessons(lessons, &source);
            }
            Outcome::Disputed(fixes) => {
                self.set_files(Files::Current);
                self.course.dispute = fixes;
            }
            Outcome::Gated(result) => {
                let commands = self.policy.gate.commands.clone();
                self.last_round_mut()?.gate = Some(Gate {
                    result,
                    commands,
                    step,
                });
                self.course.red_gates += u32::from(result == GateResult::Failed);
            }
            Outcome::BaseGated { green } => {
                let fork = self.last_round_mut()?.commit.fork.clone();
                self.course.base_gate = Some((fork, green));
            }
            Outcome::Reviewed(reviewed) => {
                if let Some(repair) = &reviewed.repair {
                    self.amend_round(repair.commit.clone())?;
                }
                let blocking = self.policy.rules.blocking.clone();
                let round = self.last_round_mut()?;
                round.reviewed = Some(*reviewed);
                round.blocking = blocking;
            }
            Outcome::Finished
            | Outcome::Refused(_)
            | Outcome::Failed { .. }
            | Outcome::Limited { .. }
            | Outcome::OverBudget
            | Outcome::Cancelled => {}
        }
        Ok(())
    }

    fn stop(&mut self, status: Status, detail: Option<String>, at: Timestamp) {
        if let Some(step) = self.steps.last_mut() {
            step.ended_at.get_or_insert(at);
        }
        if status == Status::Attention(Reason::MergeGate) && self.status == Status::Merging {
            self.course.merge_failure = self.steps.last().map(|step| step.number);
        }
        // An interrupted landing is still approved: `resume` finishes it.
        if !matches!(
            status,
            Status::Interrupted | Status::Merged | Status::PrOpen
        ) {
            self.approval = None;
            self.landing = None;
        }
        self.status = status;
        self.detail = detail;
        self.runner = None;
        self.kill_requested = false;
        self.undoing = false;
    }

    fn dismiss(&mut self, id: String, reason: String) -> Result<(), Inconsistent> {
        match id.parse::<FindingId>() {
            Ok(finding) => {
                let found = self.finding(finding).ok_or("a dismissal has no finding")?;
                self.dismissals
                    .findings
                    .insert(finding, found.finding.severity);
            }
            Err(_) => {
                self.dismissals.criteria.insert(id.clone());
            }
        }
        let round = self.last_reviewed().map_or(0, |round| round.number);
        self.dismissal_notes
            .insert(id, DismissalNote { reason, round });
        Ok(())
    }

    fn recount(&mut self) {
        let reviews: Vec<_> = self
            .rounds
            .iter()
            .filter_map(|round| Some((round.review()?, round.blocking.as_slice())))
            .collect();
        let mut tallies = review::tally(&reviews, &self.dismissals).into_iter();
        for round in self
            .rounds
            .iter_mut()
            .filter(|round| round.reviewed.is_some())
        {
            round.tally = tallies.next();
        }
    }
}

fn changes_counts(event: &Event) -> bool {
    matches!(
        event,
        Event::StepEnded {
            outcome: Outcome::Reviewed(_),
            ..
        } | Event::Dismissed { .. }
            | Event::Undismissed { .. }
    )
}

fn reads_counts(event: &Event) -> bool {
    if let Event::StepEnded {
        outcome: Outcome::Made { fixes, .. },
        ..
    } = event
    {
        return fixes
            .iter()
            .any(|fix| fix.outcome == review::FixOutcome::Rejected);
    }
    matches!(
        event,
        Event::Edited(_) | Event::Resumed { .. } | Event::Rerun { .. } | Event::Undone { .. }
    )
}
