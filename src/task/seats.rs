//! Several reviews of one commit: a panel's seats side by side, and confirming reviews after them.

use super::fold::Inconsistent;
use super::*;
use crate::ids::StepId;
use crate::review::Reviewer;
use crate::text::one_line;

impl Task {
    /// The seats that have not answered the review under way.
    pub(super) fn due_seats(&self, round: &Round) -> Vec<u32> {
        let roles = &self.policy.roles;
        let has_answered = |seat: &u32| {
            let name = roles.seat(Role::Review, *seat).seat_name();
            round.seats.iter().any(|(answered, _)| answered == name)
        };
        // With confirming turned off halfway, the answers that are in still count.
        let is_wanted = round.reviewed.is_none() || round.confirmed < round.confirm;
        let seats = 0..roles.review_seats();
        seats
            .filter(|seat| is_wanted && !has_answered(seat))
            .collect()
    }

    /// The last round has had its review, so one that runs now confirms it.
    pub fn is_confirming(&self) -> bool {
        self.rounds.last().is_some_and(|it| it.reviewed.is_some())
    }

    /// Whether the review under way is the round's own as it stands, with nothing to merge.
    pub fn reviews_alone(&self) -> bool {
        let is_first = |round: &Round| round.reviewed.is_none() && round.seats.is_empty();
        self.policy.roles.review_seats() == 1 && self.rounds.last().is_some_and(is_first)
    }

    /// What a review by `agent` in this seat is signed with.
    pub(super) fn signature(&self, seat: u32, agent: &str) -> String {
        let policy = self.policy.roles.seat(Role::Review, seat);
        let is_own = *self.agent_for(Role::Review, seat) == policy.agent;
        (policy.name.clone().filter(|_| is_own)).unwrap_or_else(|| agent.to_owned())
    }

    pub(super) fn take_review(
        &mut self,
        mut reviewed: Reviewed,
        step: StepId,
    ) -> Result<(), Inconsistent> {
        let step = self.step(step).ok_or("a review has no step")?;
        reviewed.review.reviewers = vec![Reviewer {
            seat: step.seat_name.clone().unwrap_or_default(),
            verdict: reviewed.review.verdict,
        }];
        let name = self.policy.roles.seat(Role::Review, step.seat).seat_name();
        let name = name.to_owned();
        let given = self.decisions.iter().filter(|it| it.next_step <= step.id);
        let (given, round) = (given.count(), self.last_round_mut()?);
        if round.seats.is_empty() || given < round.decisions_seen {
            round.decisions_seen = given;
        }
        if self.reviews_alone() {
            return self.take_merged(reviewed);
        }
        let answer = (name, reviewed);
        self.last_round_mut()?.seats.push(answer);
        Ok(())
    }

    /// The round's review with every answer that is in. It is recorded, so that a better matcher
    /// never renumbers a finding.
    pub(super) fn merged_review(&self, round: &Round) -> Option<Reviewed> {
        let mut answers: Vec<_> = round.seats.iter().collect();
        let seats: Vec<_> = self.policy.roles.reviewers().collect();
        answers.sort_by_key(|(name, _)| seats.iter().position(|it| it.seat_name() == name));
        let answers = answers.into_iter().map(|(_, answer)| answer);
        let all = round.reviewed.iter().chain(answers).cloned();
        all.reduce(|mut merged, other| {
            let blocking = &self.policy.rules.blocking;
            (merged.review).merge(other.review, self.next_finding_id(), blocking);
            merged.tampered |= other.tampered;
            merged
        })
    }

    pub(super) fn take_merged(&mut self, reviewed: Reviewed) -> Result<(), Inconsistent> {
        self.state.unfinished_reviews.clear();
        let (rules, number) = (self.policy.rules.clone(), self.last_round_number());
        if let Some(before) = self.last_round_mut()?.reviewed.take() {
            // The person who dismissed a finding has not read what a later review adds to it.
            for found in &reviewed.review.findings {
                if (found.wordings.iter()).any(|it| it.by >= before.review.reviewers.len())
                    && let Some(note) = self.dismissal_notes.get_mut(&found.id.to_string())
                {
                    note.round = note.round.min(number - 1);
                }
            }
            self.last_round_mut()?.confirmed += 1;
        } else {
            if let Some(repair) = &reviewed.repair {
                self.amend_round(repair.commit.clone())?;
            }
            let dismissals = self.dismissals.clone();
            let round = self.last_round_mut()?;
            round.dismissals_at_review = dismissals;
            let repaired = reviewed.repair.iter().flat_map(|it| it.lines.keys());
            round.repaired.extend(repaired.cloned());
            (round.confirmed, round.confirm) = (0, rules.confirm);
        }
        let round = self.last_round_mut()?;
        round.seats.clear();
        (round.reviewed, round.blocking) = (Some(reviewed), rules.blocking);
        self.apply_evidence();
        Ok(())
    }

    /// The reviews that ended without counting, for `seat` to be compared with. The first seat takes
    /// those of seats that are gone.
    pub fn uncounted_reviews(&self, seat: u32) -> impl Iterator<Item = &StepRecord> {
        let is_for_seat = move |step: &&StepRecord| {
            let name = step.seat_name.as_deref();
            let mut seats = self.policy.roles.reviewers();
            let answers = self
                .rounds
                .last()
                .into_iter()
                .flat_map(|round| &round.seats);
            let mut answered = answers.flat_map(|(_, answer)| &answer.review.reviewers);
            step.ended_at.is_some()
                && seats
                    .position(|it| Some(it.seat_name()) == name)
                    .unwrap_or(0)
                    == seat as usize
                && (step.failure.is_some() || !answered.any(|it| Some(&*it.seat) == name))
        };
        let steps = self.state.unfinished_reviews.iter();
        steps.filter_map(|id| self.step(*id)).filter(is_for_seat)
    }

    /// The findings of answers that wait for the other seats', a line for each.
    pub fn unmerged_findings(&self) -> Vec<String> {
        let answers = self
            .rounds
            .last()
            .into_iter()
            .flat_map(|round| &round.seats);
        let lines = answers.flat_map(|(seat, answer)| {
            let findings = answer.review.findings.iter().map(|it| &it.finding);
            findings
                .map(move |it| format!("{seat}: {} {}", it.severity.name(), one_line(&it.title)))
        });
        lines.collect()
    }

    /// Who reviews now and who has answered, if there is more to say than "review".
    pub(super) fn review_progress(&self) -> Option<String> {
        let round = self.rounds.last()?;
        let confirming = (round.reviewed.is_some() && round.confirmed < round.confirm).then(|| {
            format!(
                "confirming review {} of {}",
                round.confirmed + 1,
                round.confirm
            )
        });
        let at_work: Vec<_> =
            (self.open_steps().filter_map(|it| it.seat_name.as_deref())).collect();
        if self.policy.roles.review_seats() == 1 || at_work.is_empty() {
            return confirming;
        }
        let what = confirming.as_deref().unwrap_or("review");
        let answered = match round.seats.len() {
            0 => String::new(),
            seats => format!(" ({seats} of {} in)", self.policy.roles.review_seats()),
        };
        Some(format!("{what} by {}{answered}", at_work.join(", ")))
    }
}
