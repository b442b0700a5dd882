//! What a task's rounds add up to: clean or not, the trend, the stop rules and the cautions.

use std::collections::BTreeSet;

use super::*;
use crate::review::{self, FindingId, FindingStatus, Point, Trend};
use crate::text::{one_line, truncate};

pub(super) const HAND_EDITS: &str = "the worktree holds edits that nobody has reviewed";

/// What follows a reviewed round.
#[derive(Clone, Debug, PartialEq)]
pub enum Judgement {
    Clean,
    /// Nothing blocks so far, and another review must say the same.
    Confirm,
    Stop(Reason, Option<String>),
    Remedy(RemedyKind),
    GoOn,
}

pub(super) fn edited_trend() -> Trend {
    Trend {
        kind: review::TrendKind::Unsettled,
        reason: "Edited by hand since its review".to_owned(),
    }
}

impl Round {
    pub fn is_clean(&self) -> bool {
        self.is_clean_so_far() && self.confirmed >= self.confirm && self.seats.is_empty()
    }

    pub fn awaits_confirming(&self) -> bool {
        self.is_clean_so_far() && !self.is_clean()
    }

    fn is_clean_so_far(&self) -> bool {
        self.gate
            .as_ref()
            .is_some_and(|gate| gate.is_green() && !gate.awaits_base_checks())
            && self
                .counts
                .as_ref()
                .is_some_and(|counts| matches!(counts.outcome, review::Outcome::Clean))
            && !self.awaits_proofs
            && !self.is_outdated
            && self.repair().is_none_or(|repair| !repair.large)
    }
}

impl Task {
    /// The head is a clean round's commit, and no work is pending.
    pub fn is_clean(&self) -> bool {
        self.state.pending_work.is_none() && self.rounds.last().is_some_and(Round::is_clean)
    }

    /// The rounds that the cap and the trend count.
    pub fn current_rounds(&self) -> &[Round] {
        self.rounds
            .get(self.state.trend_start as usize..)
            .unwrap_or_default()
    }

    pub(super) fn cap(&self) -> u32 {
        self.state
            .trend_start
            .saturating_add(self.policy.rules.max_rounds)
    }

    /// The number of the last round that may run.
    pub fn round_limit(&self) -> u32 {
        self.state.round_limit_override.unwrap_or(self.cap())
    }

    /// The rounds that the code of round `number` grew from, itself included.
    pub fn rounds_behind(&self, number: u32) -> &[Round] {
        let restarts = self
            .remedies_in_force()
            .filter(|it| it.kind == RemedyKind::Restart);
        let first = restarts.map(|it| it.round).rfind(|round| *round <= number);
        let range = first.unwrap_or(1) as usize - 1..number as usize;
        self.rounds.get(range).unwrap_or_default()
    }

    /// The current rounds, less those before a restart.
    pub(super) fn trend_rounds(&self) -> &[Round] {
        let rounds = self.rounds_behind(self.last_round_number());
        &rounds[rounds.partition_point(|it| it.number <= self.state.trend_start)..]
    }

    pub(super) fn points(&self) -> Vec<Point<'_>> {
        let rounds = self.trend_rounds().iter();
        rounds
            .filter_map(|round| {
                Some(Point {
                    round: round.number,
                    counts: round.counts.as_ref()?,
                    clean: round.is_clean() && round.number == self.last_round_number(),
                    follows_fix: round.work == Work::Fix,
                })
            })
            .collect()
    }

    /// Whether it ever thrashed, as its reviews had it then.
    pub fn has_thrashed(&self) -> bool {
        let thrashed_at = |last: &Round| {
            let rounds = self.rounds_behind(last.number).iter();
            let points = rounds.filter(|it| it.number > last.trend_start);
            let points = points.filter_map(|round| {
                let counts = round.counts_at_review.as_ref()?;
                Some(Point {
                    round: round.number,
                    counts,
                    clean: counts.outcome == review::Outcome::Clean,
                    follows_fix: round.work == Work::Fix,
                })
            });
            review::trend(&Vec::from_iter(points), None)
                .kind
                .is_thrash()
        };
        self.was_thrashing || self.trend().kind.is_thrash() || self.rounds.iter().any(thrashed_at)
    }

    pub fn trend(&self) -> Trend {
        match self.has_hand_edits {
            true => edited_trend(),
            false => review::trend(&self.points(), self.repeated_tree()),
        }
    }

    /// The last round and the earlier one whose tree its fix restored. A decision since then may
    /// have asked for just that.
    pub fn repeated_tree(&self) -> Option<(u32, u32)> {
        let (last, earlier) = self.trend_rounds().split_last()?;
        let same = earlier
            .iter()
            .filter(|round| round.decisions_seen == self.decisions.len())
            .find(|round| round.commit.tree == last.commit.tree)?;
        (last.work == Work::Fix && !last.is_clean_so_far()).then_some((last.number, same.number))
    }

    /// Applies the stop rules to a reviewed and gated round, the last.
    pub(super) fn judge(&self, round: &Round) -> Judgement {
        if round.is_clean() {
            return Judgement::Clean;
        }
        if round.awaits_confirming() {
            return Judgement::Confirm;
        }
        let state = &self.state;
        if round.number <= state.stop_acknowledged_round && round.number < self.round_limit() {
            return Judgement::GoOn;
        }
        if let Some(review::Outcome::NeedsHuman(why)) =
            round.counts.as_ref().map(|counts| &counts.outcome)
        {
            return Judgement::Stop(Reason::Discussion, Some(why.clone()));
        }
        let since_acknowledged = round.number.saturating_sub(state.stop_acknowledged_round);
        let stalled = review::rounds_without_new_low(&self.points()).min(since_acknowledged);
        let is_tail = stalled >= 2 && self.trend().kind == review::TrendKind::Unsettled;
        let patience = self.policy.rules.patience;
        if state
            .single_round
            .is_some_and(|single_round| round.number >= single_round)
        {
            Judgement::Stop(Reason::SingleRound, None)
        } else if let Some(remedy) = self.due_remedy() {
            Judgement::Remedy(remedy)
        } else if patience > 0 && stalled >= patience && !is_tail && !self.is_under_remedy() {
            Judgement::Stop(Reason::Thrash, self.why_no_remedy())
        } else if round.number >= self.round_limit() {
            Judgement::Stop(Reason::Cap, self.why_no_remedy())
        } else {
            Judgement::GoOn
        }
    }

    /// For a loop stopped short: the gated round with the fewest blockers, the latest in a tie.
    pub fn best_round(&self) -> Option<&Round> {
        if self.status.is_busy() || self.status.has_ended() || self.is_clean() {
            return None;
        }
        Self::best_of(self.current_rounds())
    }

    pub(super) fn best_of(rounds: &[Round]) -> Option<&Round> {
        let green = |round: &&Round| {
            round
                .gate_result()
                .is_some_and(|gate| gate != GateResult::Failed)
        };
        let reviewed = rounds.iter().filter(|round| round.counts.is_some());
        reviewed
            .filter(green)
            .rev()
            .min_by_key(|round| round.blocking_count())
    }

    /// What a person should know before the last round lands.
    pub fn cautions(&self) -> Vec<String> {
        match self.rounds.last() {
            Some(round) if round.reviewed.is_some() => self.cautions_for(round),
            _ => Vec::new(),
        }
    }

    pub fn cautions_for(&self, round: &Round) -> Vec<String> {
        let mut cautions = self.gate_cautions(round);
        if self.has_hand_edits && round.number == self.last_round_number() {
            cautions.insert(0, HAND_EDITS.to_owned());
        }
        if let Some((written_in, _)) = self
            .commit_message
            .as_ref()
            .filter(|it| it.0 < round.number)
        {
            cautions.push(format!(
                "your commit message was written for round {written_in}, and may no longer be true"
            ));
        }
        let protected = round
            .reviewed
            .as_ref()
            .map_or(&[][..], |reviewed| &reviewed.protected);
        if !protected.is_empty() {
            cautions.push(format!(
                "a protected path changed: {}",
                protected.join(", ")
            ));
        }
        let so_far = || self.rounds_behind(round.number).iter();
        if so_far()
            .filter_map(|round| round.reviewed.as_ref())
            .any(|reviewed| reviewed.tampered)
        {
            cautions.push("the reviewer made edits, which were set aside".to_owned());
        }
        let repaired: BTreeSet<&str> = so_far()
            .flat_map(|round| &round.repaired)
            .map(String::as_str)
            .collect();
        if !repaired.is_empty() {
            cautions.push(format!(
                "the reviewer made edits to {}",
                Vec::from_iter(repaired).join(", ")
            ));
        }
        let of_commit = self
            .commit_cautions
            .iter()
            .filter(|(commit, _)| *commit == round.commit.id);
        cautions.extend(of_commit.map(|(_, text)| text.clone()));
        for id in self.unconfirmed(round) {
            cautions.push(format!(
                "{id} is unconfirmed: it stopped blocking although its file did not change"
            ));
        }
        cautions.extend(self.verifying_cautions(round));
        cautions.extend(self.decision_cautions(round));
        cautions.extend(self.message_cautions(round));
        cautions.extend(self.attempt_cautions(round));
        for found in self.deferred(round) {
            let title = truncate(&one_line(&found.finding.title), 80);
            cautions.push(format!("{} is deferred, not fixed: {title}", found.id));
        }
        for id in self.absorbed(round) {
            cautions.push(format!(
                "a dismissal absorbed {id}, which the reviewer raised again"
            ));
        }
        let notices = self.notices.iter().filter(|notice| notice.caution);
        cautions.extend(notices.map(|notice| notice.text.clone()));
        cautions
    }

    /// Findings that, up to `last`, vanished unfixed and were not reported again.
    pub fn unconfirmed(&self, last: &Round) -> BTreeSet<FindingId> {
        let mut ids = BTreeSet::new();
        let behind = self.rounds_behind(last.number);
        for (round, counts) in behind
            .iter()
            .filter_map(|it| Some((it, it.counts.as_ref()?)))
        {
            for id in &counts.open {
                ids.remove(id);
            }
            ids.extend(&counts.unconfirmed);
            // Its code does not follow from the round before, so it was held against every round.
            if self.remedy_behind(round.number).is_some() {
                let earlier = &self.rounds[..round.number as usize - 1];
                let blocked =
                    |id: &&FindingId| earlier.iter().any(|it| it.open_findings().contains(id));
                let untouched = round.review().into_iter().flat_map(|it| &it.unconfirmed);
                ids.extend(
                    untouched
                        .filter(blocked)
                        .filter(|id| !counts.open.contains(id)),
                );
            }
        }
        // Asking again until a reviewer overlooks a blocker does not mend it.
        let given_up = &self.rounds[..behind.first().map_or(0, |it| it.number as usize - 1)];
        let same_code = (self.superseded.iter().chain(given_up))
            .filter(|old| old.commit.tree == last.commit.tree);
        ids.extend(
            same_code
                .filter_map(|old| old.counts.as_ref())
                .flat_map(|counts| &counts.open),
        );
        let is_open = |id: &FindingId| {
            last.counts
                .as_ref()
                .is_none_or(|counts| counts.open.contains(id))
        };
        ids.retain(|id| !is_open(id) && !self.dismissals.findings.contains_key(id));
        ids.retain(|id| last.proofs.get(id) != Some(&ProofState::Passing));
        ids
    }

    /// Findings of `round` that no person has read: only the matcher says that they are dismissed.
    fn absorbed(&self, round: &Round) -> Vec<FindingId> {
        let (Some(review), Some(counts)) = (round.review(), &round.counts) else {
            return Vec::new();
        };
        let dismissed_earlier = |id: &FindingId| {
            let note = self.dismissal_notes.get(&id.to_string());
            note.is_some_and(|note| note.round < round.number)
        };
        let findings = review.findings.iter().zip(&counts.statuses);
        findings
            .filter(|(found, status)| **status == FindingStatus::Dismissed && !found.is_unraised)
            .map(|(found, _)| found.id)
            .filter(dismissed_earlier)
            .collect()
    }

    pub fn may_auto_merge(&self) -> bool {
        let rules = &self.policy.rules;
        let is_trusted = rules.auto_merge && (rules.auto_merge_issues || !self.spec.from_strangers);
        (is_trusted && !self.was_undone || self.standing_approval.is_some())
            && self.is_clean()
            && self.cautions().is_empty()
    }

    /// What lands its last round with nobody there.
    pub fn automatic_approval(&self) -> Event {
        let standing = self.standing_approval.as_ref();
        Event::Approved {
            round: self.last_round_number(),
            lessons: standing.map(|it| it.lessons.clone()).unwrap_or_default(),
            subject: standing.and_then(|it| it.subject.clone()),
            resolve: standing.is_some(),
        }
    }
}
