//! The part of the fold that follows a runner: steps start and end, and rounds come of them.

use jiff::Timestamp;

use super::fold::Inconsistent;
use super::*;
use crate::ids::StepId;

impl Task {
    pub(super) fn last_round_mut(&mut self) -> Result<&mut Round, Inconsistent> {
        self.rounds.last_mut().ok_or("a step has no round")
    }

    pub(super) fn open_round(
        &mut self,
        work: Work,
        commit: Commit,
    ) -> Result<&mut Round, Inconsistent> {
        let from = self
            .head
            .replace(commit.clone())
            .ok_or("a round has no start")?;
        self.state.pending_work = None;
        self.state.awaits_recheck = false;
        self.state.red_gates = 0;
        (self.landing, self.state.has_half_a_report) = (None, false);
        self.leave_commit();
        self.rounds.push(Round {
            number: self.last_round_number() + 1,
            work,
            from,
            commit,
            trend_start: self.state.trend_start,
            fixes: Vec::new(),
            gate: None,
            seats: Default::default(),
            reviewed: None,
            confirm: 0,
            confirmed: 0,
            proofs: Default::default(),
            awaits_proofs: !self.proofs.is_empty(),
            repaired: Vec::new(),
            blocking: Vec::new(),
            counts: None,
            dismissals_at_review: Default::default(),
            counts_at_review: None,
            decisions_seen: 0,
            messages_given: self.state.messages_given,
            is_outdated: false,
        });
        self.last_round_mut()
    }

    /// Drops what can be settled only on the old commit: a proof that was never tried, and a review
    /// that was still to be restated.
    fn leave_commit(&mut self) {
        self.proofs.retain(|_, proof| proof.is_believed);
        for seat in self.state.retries.values_mut() {
            seat.failure.take_if(|it| {
                matches!(
                    it,
                    StepFailure::Failed {
                        reason: Reason::UnreadableReview,
                        ..
                    }
                )
            });
        }
    }

    /// A new commit for the last round, which must be gated anew.
    pub(super) fn amend_round(&mut self, commit: Commit) -> Result<(), Inconsistent> {
        self.head = Some(commit.clone());
        self.leave_commit();
        let has_proofs = !self.proofs.is_empty();
        let round = self.last_round_mut()?;
        (round.commit, round.awaits_proofs) = (commit, has_proofs);
        round.proofs.clear();
        round.gate = None;
        round.seats.clear();
        Ok(())
    }

    pub(super) fn take_edit(&mut self, commit: Commit) -> Result<(), Inconsistent> {
        self.set_worktree_state(WorktreeState::Current);
        if self.state.taken_over.take().is_some() || self.only_delivers() {
            (self.state.pending_work, self.state.unanswered) = (None, None);
        }
        match self.rounds.last() {
            _ if self.state.pending_work.is_some() => self.head = Some(commit),
            Some(round) if round.reviewed.is_none() => self.amend_round(commit)?,
            _ => {
                if self.is_clean() {
                    self.restart_trend();
                }
                self.open_round(Work::ByHand, commit)?;
            }
        }
        let is_for_next = self.state.pending_work.is_some();
        self.state.edited_round = Some(self.last_round_number() + u32::from(is_for_next));
        Ok(())
    }

    pub(super) fn start_step(
        &mut self,
        kind: StepKind,
        agent: Option<String>,
        seat: u32,
        at: Timestamp,
    ) {
        self.state.taken_over = None;
        self.is_following &= agent.is_none();
        let last = self.last_round_number();
        let opens_round = self.state.pending_work.is_some()
            || (kind.makes_changes() || kind == StepKind::Arbitrate)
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
            StepKind::Setup if !self.set_up && self.worktree == WorktreeState::HalfDone => {}
            // A merge is drafted anew for each attempt, so what one leaves is no start for the next.
            _ if matches!(
                self.state.pending_work,
                Some(Work::Resolve | Work::FixMerge)
            ) =>
            {
                self.set_worktree_state(WorktreeState::Stale)
            }
            _ if kind.makes_changes() => self.set_worktree_state(WorktreeState::HalfDone),
            _ => self.set_worktree_state(WorktreeState::Stale),
        }
        let number = self.next_step_id();
        let mut seat_name = None;
        if kind == StepKind::Review {
            self.state.unfinished_reviews.push(number);
            seat_name = agent.as_ref().map(|agent| self.signature(seat, agent));
        }
        self.steps.push(StepRecord {
            id: number,
            kind,
            seat,
            attempt: self.as_attempt(),
            seat_name,
            round,
            agent,
            location: self.worker_for(kind, seat).map(Location::awaited),
            started_at: at,
            ended_at: None,
            usage: None,
            failure: None,
            report: None,
        });
    }

    pub(super) fn locate(&mut self, step: StepId, location: Location) -> Result<(), Inconsistent> {
        let step = self.steps.iter_mut().rfind(|it| it.id == step);
        step.ok_or("a step moves before it starts")?.location = Some(location);
        Ok(())
    }

    pub(super) fn end_step(
        &mut self,
        step: Option<StepId>,
        outcome: Outcome,
        usage: Option<Usage>,
        at: Timestamp,
    ) -> Result<(), Inconsistent> {
        let index = step
            .map_or(self.steps.len(), |it| it.0 as usize)
            .checked_sub(1);
        let step = index
            .and_then(|index| self.steps.get_mut(index))
            .ok_or("a step ends before it starts")?;
        step.ended_at = Some(at);
        step.usage = usage;
        step.failure = match &outcome {
            Outcome::Failed { message, .. }
            | Outcome::Limited { message, .. }
            | Outcome::Refused(message) => Some(message.clone()),
            _ => None,
        };
        let (number, kind, seat) = (step.id, step.kind, step.seat);
        self.usage.add(usage.unwrap_or_default());
        let is_internal_failure = matches!(
            outcome,
            Outcome::Failed {
                reason: Reason::Error,
                ..
            }
        );
        if !kind.makes_changes()
            && !matches!(kind, StepKind::BaseGate | StepKind::Setup)
            && !is_internal_failure
            && self.open_step().is_none()
        {
            // The runner tidies the worktree before it records the end of such a step.
            self.set_worktree_state(WorktreeState::Current);
        }
        let state = self.state.retries.entry(seat).or_default();
        match outcome {
            Outcome::Failed {
                reason,
                message,
                fatal,
            } => {
                state.failures += 1;
                state.failure = Some(StepFailure::Failed {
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
                state.overloads += u32::from(overloaded);
                state.failure = until.map(|_| StepFailure::Limited(message));
                self.wake_at = until;
            }
            Outcome::OverBudget => state.failure = Some(StepFailure::OverBudget),
            Outcome::Cancelled => {}
            success => {
                self.state.retries.remove(&seat);
                self.state.unanswered.take_if(|_| kind.makes_changes());
                self.take_result(success, number)?;
            }
        }
        Ok(())
    }

    fn take_result(&mut self, outcome: Outcome, step: StepId) -> Result<(), Inconsistent> {
        match outcome {
            Outcome::SetUp { never_commit } => {
                self.never_commit = never_commit;
                self.set_up = true;
                if self.worktree != WorktreeState::HalfDone {
                    self.worktree = WorktreeState::Current;
                }
            }
            Outcome::Planned(text) => {
                let state = match self.policy.rules.plan {
                    PlanMode::Auto => PlanState::Approved,
                    // With planning off, only a rejected plan is made again, and its critic wants to see it.
                    PlanMode::Ask | PlanMode::Off => PlanState::Proposed,
                };
                self.plan = Some(Plan { text, state });
            }
            Outcome::Made {
                work,
                commit,
                fixes,
                lessons,
            } => {
                self.set_worktree_state(WorktreeState::Current);
                if work == Work::FixGate {
                    self.amend_round(commit)?;
                } else {
                    if work == Work::Fix && self.disputes_all(&fixes) && !self.has_new_decision() {
                        self.state.dispute = fixes.clone();
                    }
                    let is_given = |id: String| fixes.iter().any(|fix| fix.id == id);
                    (self.state.owed_to_fixer).retain(|id, _| !is_given(id.to_string()));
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
                self.set_worktree_state(WorktreeState::Current);
                match self.has_new_decision() {
                    true => (self.state.awaits_recheck, self.state.pending_work) = (true, None),
                    false => self.state.dispute = fixes,
                }
            }
            Outcome::Asked(question) => {
                self.state.question = Some(question);
                self.state.has_half_a_report = self.state.pending_work == Some(Work::Implement);
            }
            Outcome::Unchanged => {
                self.set_worktree_state(WorktreeState::Current);
                self.state.pending_work = None;
                self.state.trend_start = self.last_round_mut()?.trend_start;
            }
            Outcome::Gated(result) => {
                self.take_gate_run(GateRun::new(GateKind::Worktree, result), step)?
            }
            Outcome::GateRan(run) => self.take_gate_run(*run, step)?,
            Outcome::BaseGated { green } => {
                let merge_base = self.last_round_mut()?.commit.merge_base.clone();
                self.state.base_gate = Some((merge_base, green));
                self.state.base_is_in_doubt = false;
            }
            Outcome::Reviewed(reviewed) => self.take_review(*reviewed, step)?,
            Outcome::Verified(said) => self.take_verification(*said)?,
            Outcome::Proved(results) => self.take_proofs(results)?,
            Outcome::Arbitrated(text) => self.take_decision(text, Decider::Arbiter),
            Outcome::Finished
            | Outcome::Refused(_)
            | Outcome::Failed { .. }
            | Outcome::Limited { .. }
            | Outcome::OverBudget
            | Outcome::Cancelled => {}
        }
        Ok(())
    }
}
