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
        task.apply_records(records)?;
        Ok(task)
    }

    /// Folds further records of the same journal.
    pub fn apply_records(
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

    /// Folds an event that the journal does not hold.
    pub fn apply_unrecorded(&mut self, event: Event) -> Result<(), Inconsistent> {
        self.apply_records([Record::new(self.updated_at, vec![event])])
    }

    fn new(spec: Spec, policy: Policy, at: Timestamp) -> Self {
        let pending_work = match spec.source {
            Source::Text | Source::Issue { .. } => Some(Work::Implement),
            Source::Branch { .. } | Source::Paths(_) => None,
        };
        Self {
            state: LoopState {
                pending_work,
                ignores_red_base: spec.red_base,
                ..LoopState::default()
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
            starts_now: false,
            workspace: None,
            worktree: WorktreeState::Missing,
            set_up: false,
            never_commit: Vec::new(),
            head: None,
            has_hand_edits: false,
            criteria: Vec::new(),
            criteria_made: 0,
            messages: Vec::new(),
            plan: None,
            plan_objections: Vec::new(),
            rounds: Vec::new(),
            superseded: Vec::new(),
            steps: Vec::new(),
            dismissals: review::Dismissals::default(),
            dismissal_notes: Default::default(),
            proofs: Default::default(),
            decisions: Vec::new(),
            remedies: Vec::new(),
            was_thrashing: false,
            attempts: Vec::new(),
            attempt: None,
            is_attempt: false,
            rejected_at: None,
            note: None,
            notices: Vec::new(),
            commit_cautions: Default::default(),
            red_commits: Vec::new(),
            lessons: Vec::new(),
            usage: Usage::default(),
            commit_message: None,
            discarded: None,
            approval: None,
            landing: None,
            undoing: false,
            pull_request: None,
            checks: None,
            feedback: Vec::new(),
            is_following: false,
            was_undone: false,
            standing_approval: None,
        }
    }

    pub(super) fn apply(&mut self, event: Event, at: Timestamp) -> Result<(), Inconsistent> {
        match event {
            Event::Added { .. } => return Err("it holds two tasks"),
            Event::Configured(policy) => {
                if let Some(round) = self.rounds.last_mut() {
                    round.confirm = round.confirm.min(policy.rules.confirm);
                }
                self.policy = *policy;
            }
            Event::ReviewsMerged(reviewed) => self.take_merged(*reviewed)?,
            Event::RemedyBegan {
                kind,
                by_user,
                start,
            } => self.begin_remedy(kind, by_user, start, at)?,
            Event::AttemptsBegan { count } => self.begin_attempts(count),
            Event::InAttempt { attempt, event } => self.apply_in_attempt(attempt, *event, at)?,
            Event::Chosen { attempt, by_user } => self.choose(attempt, by_user, at)?,
            Event::Decided { text } => self.take_decision(text, Decider::User),
            Event::Told { text, now } => self.take_message(text, now),
            Event::Delivered { messages } => self.take_delivery(messages),
            Event::Reported { step, text } => {
                let round = self.last_round_number();
                let step = self.steps.iter_mut().find(|it| it.id == step);
                step.ok_or("a report has no step")?.report = Some((round, text));
            }
            Event::Amended(change) => self.amend(change, at),
            Event::CommitMessageSet { text } => {
                self.commit_message = Some((self.last_round_number(), text))
            }
            Event::StartedNow => self.starts_now = true,
            Event::TakenOver { tree } => {
                self.state.taken_over.get_or_insert((self.worktree, tree));
                self.set_worktree_state(WorktreeState::Current);
            }
            Event::HandedBack => {
                if let Some((WorktreeState::HalfDone, _)) = self.state.taken_over.take() {
                    self.set_worktree_state(WorktreeState::HalfDone);
                }
            }
            Event::Undiscarded { never_commit } => self.undiscard(never_commit)?,
            Event::Launched(runner) => {
                (self.runner, self.starts_now) = (Some(runner), false);
                self.wake_at = None;
                self.detail = None;
                if self.status != Status::Merging {
                    self.status = Status::Running;
                }
                for seat in self.states().flat_map(|state| state.retries.values_mut()) {
                    seat.failure
                        .take_if(|it| matches!(it, StepFailure::Limited(_)));
                }
            }
            Event::Placed { workspace, start } => {
                self.workspace = Some(workspace);
                let is_first = self.head.is_none();
                self.head = Some(start.clone());
                if is_first && self.state.pending_work.is_none() {
                    self.open_round(Work::Existing, start)?;
                }
            }
            Event::StepStarted { kind, agent, seat } => self.start_step(kind, agent, seat, at),
            Event::StepEnded {
                step,
                outcome,
                usage,
            } => self.end_step(step, outcome, usage, at)?,
            Event::Spent { step, usage } => {
                let step = self.steps.iter_mut().find(|it| it.id == step);
                step.ok_or("a cost has no step")?.usage = Some(usage);
                self.usage.add(usage);
            }
            Event::Edited(commit) => self.take_edit(commit)?,
            Event::Rebased(commit) => {
                self.set_worktree_state(WorktreeState::Stale);
                self.carry_cautions(&commit);
                self.amend_round(commit)?;
            }
            Event::Cautioned { commit, text } => {
                self.commit_cautions.insert((commit, text));
            }
            Event::Located { step, location } => self.locate(step, location)?,
            Event::Restored => self.set_worktree_state(WorktreeState::Current),
            Event::WorktreeGone => (self.worktree, self.set_up) = (WorktreeState::Missing, false),
            Event::Rechecked => {
                let last = self.round_to_fix().ok_or("a recheck has no round")?;
                let commit = self.head.clone().ok_or("a recheck has no commit")?;
                let gate = last.gate.clone().filter(|_| last.commit == commit);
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
                self.was_thrashing = self.has_thrashed();
                let overrides_reviewer = self.supersede(round, from)?;
                self.state.agent_override = agent.map(|agent| AgentOverride {
                    round,
                    is_for_reviewer: overrides_reviewer,
                    agent: *agent,
                });
                self.state.single_round = (!keep_going).then_some(round);
                self.note = note;
            }
            Event::Dismissed { id, reason } => self.dismiss(id, reason)?,
            Event::Undismissed { id, reopens } => {
                if let Ok(finding) = id.parse()
                    && (self.dismissals.findings.remove(&finding).is_none() || reopens)
                {
                    self.overrule(finding);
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
            Event::Approved {
                round,
                lessons,
                subject,
                resolve,
            } => {
                self.round(round).ok_or("an approval has no round")?;
                let before = (self.status, self.detail.take());
                self.approval = Some(Approval {
                    round,
                    lessons,
                    subject,
                    resolve,
                    before,
                });
                self.status = Status::Merging;
                self.queued_at = at;
                self.state.retries.clear();
            }
            Event::Released => {
                self.runner = None;
                self.drop_landing();
            }
            Event::ParentMoved => self.follow_parent(at),
            Event::ParentConflicts => {
                self.restart_trend();
                (self.state.pending_work, self.is_following) = (Some(Work::Resolve), false);
            }
            Event::Checked(checks) => self.checks = Some(checks),
            Event::SentBack(back) => self.send_back(*back, at)?,
            Event::Landing(landing) => self.landing = Some(landing),
            Event::Merged => self.status = Status::Merged,
            Event::PullRequestOpened { url } => {
                self.pull_request = Some(url);
                (self.status, self.detail, self.discarded) = (Status::PrOpen, None, None);
            }
            Event::Undoing => self.undoing = true,
            Event::Undone { never_commit } => {
                (self.worktree, self.never_commit) = (WorktreeState::Current, never_commit);
                let approval = self.approval.take().ok_or("an undo has no approval")?;
                self.landing = None;
                (self.undoing, self.was_undone) = (false, true);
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

    /// Only a finished setup brings missing files back.
    pub(super) fn set_worktree_state(&mut self, files: WorktreeState) {
        if self.worktree != WorktreeState::Missing {
            self.worktree = files;
        }
    }

    pub(super) fn add_criteria(&mut self, texts: Vec<String>, from_rejection: bool) {
        for text in texts {
            self.criteria_made += 1;
            let id = format!("AC{}", self.criteria_made);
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

    fn stop(&mut self, status: Status, detail: Option<String>, at: Timestamp) {
        for step in &mut self.steps {
            step.ended_at.get_or_insert(at);
        }
        self.was_thrashing |= status == Status::Attention(Reason::Thrash);
        if status == Status::Attention(Reason::MergeGate) && self.status == Status::Merging {
            self.state.merge_failure = self.steps.last().map(|step| step.id);
        }
        if status == Status::Discarded && self.status != status {
            self.discarded = Some(Discarded {
                status: self.status,
                detail: self.detail.clone(),
                worktree: self.worktree,
            });
        }
        let conflicts = status == Status::Attention(Reason::Conflict) && !self.kill_requested;
        let resolving = self.approval.clone().filter(|it| it.resolve && conflicts);
        // A crash or a usage limit is no verdict on it.
        (self.standing_approval)
            .take_if(|_| !matches!(status, Status::Interrupted | Status::Parked(_)));
        self.is_following = false;
        // An interrupted landing is still approved: `resume` finishes it.
        if !matches!(
            status,
            Status::Interrupted | Status::Merged | Status::PrOpen
        ) {
            self.approval = None;
            self.drop_landing();
        }
        self.status = status;
        self.detail = detail;
        self.runner = None;
        (self.kill_requested, self.starts_now) = (false, false);
        self.undoing = false;
        if resolving.is_some() {
            self.resume(None, None, at);
            self.standing_approval = resolving;
        }
    }

    /// A push that seemed to fail may have arrived. The next fetch tells, so its commit is remembered.
    fn drop_landing(&mut self) {
        self.landing.take_if(|it| it.pushed_to.is_none());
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
        let steps_before = self.steps.len();
        self.dismissal_notes.insert(
            id,
            DismissalNote {
                reason,
                round,
                steps_before,
            },
        );
        Ok(())
    }

    pub(super) fn recount(&mut self) {
        let count = |is_today: bool| {
            let reviews = self.rounds.iter().filter_map(|round| {
                let dismissals = match is_today {
                    true => &self.dismissals,
                    false => &round.dismissals_at_review,
                };
                Some((round.review()?, round.blocking.as_slice(), dismissals))
            });
            review::count_rounds(&Vec::from_iter(reviews))
        };
        let both = count(true).into_iter().zip(count(false));
        let reviewed = self.rounds.iter_mut().filter(|it| it.reviewed.is_some());
        for (round, (today, then)) in reviewed.zip(both) {
            (round.counts, round.counts_at_review) = (Some(today), Some(then));
        }
    }
}

fn changes_counts(event: &Event) -> bool {
    matches!(
        event,
        Event::StepEnded {
            outcome: Outcome::Reviewed(_) | Outcome::Verified(_) | Outcome::Proved(_),
            ..
        } | Event::ReviewsMerged(_)
            | Event::Chosen { .. }
            | Event::SentBack(_)
            | Event::Dismissed { .. }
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
        Event::Edited(_)
            | Event::RemedyBegan { .. }
            | Event::Chosen { .. }
            | Event::Resumed { .. }
            | Event::Rerun { .. }
            | Event::Undone { .. }
    )
}
