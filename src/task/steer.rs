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
        self.approval = None;
        let course = &mut self.course;
        (course.failures, course.overloads, course.red_gates) = (0, 0, 0);
        course.setback = None;
        course.base_is_in_doubt = true;
        course.dispute.clear();
    }

    /// The cap and the trend count from the next round.
    pub(super) fn start_afresh(&mut self) {
        self.course.fresh_after = self.last_round_number();
        self.course.granted = None;
        self.course.single = None;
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
            Status::Attention(reason @ (Reason::Conflict | Reason::MergeGate)) => {
                self.start_afresh();
                self.course.owed = Some(if reason == Reason::Conflict {
                    Work::Resolve
                } else {
                    Work::FixMerge
                });
            }
            Status::Attention(reason @ (Reason::Gate | Reason::BaseGate)) => {
                // The cause may have been outside the change, and a gate costs no money.
                self.course.base_excused |= reason == Reason::BaseGate;
                if let Some(round) = self.rounds.last_mut() {
                    round.gate = None;
                }
            }
            Status::Attention(Reason::Dependency) => self.course.dependencies_excused = true,
            Status::Attention(reason) if reason.follows_from_review() => {
                self.course.excused = reviewed;
                self.course.single = None;
                if repeats {
                    self.course.repeat_excused = self.last_round_number();
                }
                self.course.granted = Some(self.round_limit().max(self.cap()).max(reviewed + 1));
            }
            _ => {}
        }
        if let Some(more) = rounds {
            self.course.granted = Some(reviewed.saturating_add(more));
            self.course.single = None;
        }
    }

    pub(super) fn reject(&mut self, reasons: Vec<String>, at: Timestamp) {
        self.requeue(at);
        self.start_afresh();
        self.course.owed = Some(Work::Implement);
        self.rejected_at = self.head.clone();
        self.note = None;
        let source = format!("your rejection of round {}", self.last_round_number());
        self.propose_lessons(reasons.clone(), &source);
        self.add_criteria(reasons, true);
    }

    /// Sets round `number` and all after it aside. Returns whether its commit stays, in which
    /// case the re-run's agent is the reviewer.
    pub(super) fn supersede(&mut self, number: u32, from: RerunFrom) -> Result<bool, Inconsistent> {
        self.set_files(Files::Stale);
        let Some(mut round) = self.round(number).cloned() else {
            // A round that never got as far as a commit simply starts again.
            return match number == self.last_round_number() + 1 {
                true => Ok(false),
                false => Err("a re-run has no round"),
            };
        };
        self.superseded
            .extend(self.rounds.drain(number as usize - 1..));
        for note in self.dismissal_notes.values_mut() {
            note.round = note.round.min(number - 1);
        }
        let course = &mut self.course;
        course.fresh_after = round.fresh_after;
        course.excused = course.excused.min(number - 1);
        if from == RerunFrom::Start && round.work.step().is_some() {
            course.owed = Some(round.work);
            course.unfinished_reviews.clear();
            (course.repeat_excused, course.review_rerun) = (0, 0);
            self.head = Some(round.from);
            return Ok(false);
        }
        course.owed = None;
        (course.repeat_excused, course.review_rerun) = (number, number);
        (round.reviewed, round.tally) = (None, None);
        if from != RerunFrom::Review {
            round.gate = None;
        }
        self.head = Some(round.commit.clone());
        self.rounds.push(round);
        Ok(true)
    }
}
