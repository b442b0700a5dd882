//! The part of the fold that follows a person's steering: resume, reject and re-run.

use jiff::Timestamp;

use super::fold::Inconsistent;
use super::*;

impl Task {
    pub(super) fn requeue(&mut self, at: Timestamp) {
        self.status = Status::Queued;
        self.detail = None;
        self.queued_at = at;
        self.wake_at = None;
        (self.approval, self.was_undone) = (None, false);
        let state = &mut self.state;
        state.red_gates = 0;
        state.base_is_in_doubt = true;
        state.dispute.clear();
        for state in self.states() {
            state.retries.clear();
            state.unanswered = state.question.take().or(state.unanswered.take());
        }
    }

    /// The cap and the trend count from the next round.
    pub(super) fn restart_trend(&mut self) {
        self.state.trend_start = self.last_round_number();
        self.state.round_limit_override = None;
        self.state.single_round = None;
    }

    pub(super) fn resume(&mut self, rounds: Option<u32>, note: Option<String>, at: Timestamp) {
        let (stopped_as, approval) = (self.status, self.approval.take());
        let repeats = self.repeated_tree().is_some();
        let only_waited = self.waits_for_base();
        self.requeue(at);
        self.note = note.or(self.note.take());
        if approval.is_some() {
            self.approval = approval;
            self.status = Status::Merging;
            return;
        }
        let reviewed = self.last_reviewed().map_or(0, |round| round.number);
        match stopped_as {
            _ if only_waited => {}
            Status::Ready if !self.waiting_messages().is_empty() => {
                self.restart_trend();
                self.state.pending_work = Some(Work::Implement);
                self.state.delivers_after = Some(self.last_round_number());
            }
            Status::Attention(reason @ (Reason::Conflict | Reason::MergeGate)) => {
                self.restart_trend();
                self.state.pending_work = Some(if reason == Reason::Conflict {
                    Work::Resolve
                } else {
                    Work::FixMerge
                });
            }
            Status::Attention(reason @ (Reason::Gate | Reason::BaseGate)) => {
                // The cause may have been outside the change, and a gate costs no money.
                self.state.ignores_red_base |= reason == Reason::BaseGate;
                if let Some(round) = self.rounds.last_mut() {
                    round.gate = None;
                }
            }
            Status::Attention(Reason::Dependency) => self.state.ignores_dependencies = true,
            Status::Attention(reason) if reason.follows_from_review() => {
                self.state.stop_acknowledged_round = reviewed;
                self.state.single_round = None;
                if repeats {
                    self.state.repeat_acknowledged_round = self.last_round_number();
                }
                self.state.round_limit_override =
                    Some(self.round_limit().max(self.cap()).max(reviewed + 1));
            }
            _ => {}
        }
        if let Some(more) = rounds {
            self.state.round_limit_override = Some(reviewed.saturating_add(more));
            self.state.single_round = None;
        }
    }

    pub(super) fn reject(&mut self, reasons: Vec<String>, at: Timestamp) {
        self.requeue(at);
        self.restart_trend();
        self.state.pending_work = Some(Work::Implement);
        (self.state.awaits_arbiter, self.state.delivers_after) = (false, None);
        (self.standing_approval, self.state.taken_over) = (None, None);
        self.rejected_at = self.head.clone();
        self.note = None;
        let source = format!("your rejection of round {}", self.last_round_number());
        self.propose_lessons(reasons.clone(), &source);
        self.add_criteria(reasons, true);
    }

    /// Sets round `number` and all after it aside. Returns whether its commit stays, in which
    /// case the re-run's agent is the reviewer.
    pub(super) fn supersede(&mut self, number: u32, from: RerunFrom) -> Result<bool, Inconsistent> {
        self.standing_approval = None;
        self.set_worktree_state(WorktreeState::Stale);
        let Some(mut round) = self.round(number).cloned() else {
            // A round that never got as far as a commit simply starts again.
            return match number == self.last_round_number() + 1 {
                true => Ok(false),
                false => Err("a re-run has no round"),
            };
        };
        self.superseded
            .extend(self.rounds.drain(number as usize - 1..));
        let is_remade = from == RerunFrom::Start && round.work.step().is_some();
        (self.proofs).retain(|_, proof| proof.round + u32::from(is_remade) <= number);
        for note in self.dismissal_notes.values_mut() {
            note.round = note.round.min(number - 1);
        }
        for remedy in &mut self.remedies {
            remedy.is_superseded |= remedy.attempt == self.attempt && remedy.round > number;
        }
        let state = &mut self.state;
        (state.awaits_arbiter, state.awaits_recheck) = (false, false);
        state.edited_round = state.edited_round.map(|it| it.min(number));
        (state.trend_start, state.delivers_after) = (round.trend_start, None);
        state.stop_acknowledged_round = state.stop_acknowledged_round.min(number - 1);
        if is_remade {
            state.pending_work = Some(round.work);
            state.unfinished_reviews.clear();
            (state.repeat_acknowledged_round, state.review_rerun_round) = (0, 0);
            self.head = Some(round.from);
            self.take_messages_back(number - 1);
            return Ok(false);
        }
        state.pending_work = None;
        (state.repeat_acknowledged_round, state.review_rerun_round) = (number, number);
        (round.reviewed, round.counts, round.counts_at_review) = (None, None, None);
        round.seats.clear();
        round.is_outdated = false;
        if from != RerunFrom::Review {
            round.gate = None;
            round.proofs.clear();
            round.awaits_proofs = !self.proofs.is_empty();
        }
        self.head = Some(round.commit.clone());
        self.rounds.push(round);
        self.take_messages_back(number);
        Ok(true)
    }
}
