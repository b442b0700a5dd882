//! Remedies for thrash: which one fits, when it starts, what it changes, and whether it helped.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fold::Inconsistent;
use super::*;
use crate::ids::StepId;
use crate::review::{self, FindingId, FindingStatus, Tracked, TrendKind};

/// The rounds that a remedy gets to show a new low.
pub const REMEDY_ROUNDS: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RemedyKind {
    Escalate,
    Arbitrate,
    Narrow,
    Restart,
}

impl RemedyKind {
    pub const ALL: [Self; 4] = [Self::Escalate, Self::Arbitrate, Self::Narrow, Self::Restart];

    pub fn name(self) -> &'static str {
        match self {
            Self::Escalate => "escalate",
            Self::Arbitrate => "arbitrate",
            Self::Narrow => "narrow",
            Self::Restart => "restart",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Remedy {
    pub kind: RemedyKind,
    /// The first round under it.
    pub round: u32,
    /// The round whose code it goes on from, or gives up.
    pub from_round: u32,
    /// The trend's evidence when it began.
    pub cause: String,
    pub first_step: StepId,
    pub attempt: Option<u32>,
    /// A re-run went back to before it, or a person decided before the arbiter did.
    pub is_superseded: bool,
    /// The lowest count before it.
    lowest: usize,
}

impl Remedy {
    /// Those that it is judged by. A new implementer's first round is no fix, so it gets one more.
    fn rounds(&self) -> Range<u32> {
        self.round..self.round + REMEDY_ROUNDS + u32::from(self.kind == RemedyKind::Restart)
    }
}

/// Findings that undo each other, and the two fixes that did so.
pub struct Oscillation<'a> {
    pub findings: BTreeSet<FindingId>,
    pub fixes: [&'a Round; 2],
}

impl Task {
    pub fn remedies_in_force(&self) -> impl DoubleEndedIterator<Item = &Remedy> {
        (self.remedies.iter()).filter(|it| !it.is_superseded && it.attempt == self.attempt)
    }

    pub(super) fn last_remedy(&self) -> Option<&Remedy> {
        self.remedies_in_force().next_back()
    }

    pub(super) fn is_escalated(&self) -> bool {
        (self.remedies_in_force()).any(|it| it.kind == RemedyKind::Escalate)
    }

    /// New work of an implementer's gets whole reviews again.
    pub fn is_narrowed(&self) -> bool {
        let narrow = (self.remedies_in_force()).rfind(|it| it.kind == RemedyKind::Narrow);
        narrow.is_some_and(|narrow| {
            let mut since = self.rounds.iter().skip(narrow.round as usize - 1);
            since.all(|round| round.work != Work::Implement)
        })
    }

    /// The escalation or restart that chose what round `number` starts from.
    pub fn remedy_behind(&self, number: u32) -> Option<&Remedy> {
        let moves = |kind| matches!(kind, RemedyKind::Escalate | RemedyKind::Restart);
        (self.remedies_in_force()).rfind(|it| it.round == number && moves(it.kind))
    }

    /// The one that the next maker carries out, if it is of that kind.
    pub fn pending_remedy(&self, kind: RemedyKind) -> Option<&Remedy> {
        (self.remedy_behind(self.last_round_number() + 1)).filter(|it| it.kind == kind)
    }

    /// The last remedy has not had its rounds yet.
    pub(super) fn is_under_remedy(&self) -> bool {
        let reviewed = self.last_reviewed().map_or(0, |round| round.number);
        self.last_remedy().is_some_and(|it| {
            it.round > self.state.trend_start && reviewed + 1 < it.round + REMEDY_ROUNDS
        })
    }

    pub(super) fn remedy_at_work(&self) -> Option<RemedyKind> {
        let is_at_work = self.status.is_busy() && self.approval.is_none() && self.is_under_remedy();
        self.last_remedy().filter(|_| is_at_work).map(|it| it.kind)
    }

    /// The remedy for what the trend shows, tried or not.
    fn diagnosis(&self) -> Option<RemedyKind> {
        match self.trend().kind {
            TrendKind::Stuck => Some(RemedyKind::Escalate),
            TrendKind::Oscillating => Some(RemedyKind::Arbitrate),
            TrendKind::Churning => Some(RemedyKind::Narrow),
            _ => self.has_survivor().then_some(RemedyKind::Escalate),
        }
    }

    fn has_survivor(&self) -> bool {
        !review::survivors(&self.points()).is_empty()
    }

    /// The remedies worth trying now, the best first. Only thrash is worth giving up the work.
    fn candidates(&self) -> Vec<RemedyKind> {
        let survivor = self.has_survivor().then_some(RemedyKind::Escalate);
        let restart = self.trend().kind.is_thrash().then_some(RemedyKind::Restart);
        let mut all = Vec::from_iter([self.diagnosis(), survivor, restart].into_iter().flatten());
        all.dedup();
        all
    }

    /// What `rescue` applies unless it is told otherwise.
    pub fn fitting_remedy(&self) -> Option<RemedyKind> {
        if self.is_under_remedy() && self.repeated_tree().is_none() {
            return None;
        }
        let candidates = self.candidates();
        let is_untried = |kind: &&RemedyKind| self.remedies_in_force().all(|it| it.kind != **kind);
        let untried = candidates.iter().find(is_untried);
        let again = candidates.last().filter(|it| **it == RemedyKind::Restart);
        untried.or(again).copied()
    }

    /// The candidates that may start by themselves, if a round is left for one.
    fn automatic_candidates(&self) -> Vec<RemedyKind> {
        let has_room = self.last_round_number() < self.round_limit();
        let is_waiting = self.is_under_remedy() && self.repeated_tree().is_none();
        if self.policy.rules.remedies.is_empty()
            || !has_room
            || is_waiting
            || self.state.single_round.is_some()
        {
            return Vec::new();
        }
        let mut kinds = self.candidates();
        kinds.retain(|kind| {
            self.policy.rules.remedies.contains(kind)
                && self.remedies.iter().all(|it| it.kind != *kind)
        });
        kinds
    }

    pub(super) fn due_remedy(&self) -> Option<RemedyKind> {
        let mut kinds = self.automatic_candidates().into_iter();
        kinds.find(|kind| self.check_remedy(*kind).is_ok())
    }

    /// Why a remedy that is configured, and fits, does not start.
    pub fn why_no_remedy(&self) -> Option<String> {
        let mut kinds = self.automatic_candidates().into_iter();
        kinds.find_map(|kind| self.check_remedy(kind).err())
    }

    /// An error says why it cannot apply.
    pub fn check_remedy(&self, kind: RemedyKind) -> Result<(), String> {
        let roles = &self.policy.roles;
        let why = match kind {
            _ if self.points().is_empty() => "there is no review to go by".to_owned(),
            _ if self.state.pending_work.is_some_and(|it| it != Work::Fix) => {
                "its next round is no fix, and must be reviewed first".to_owned()
            }
            _ if self
                .points()
                .last()
                .is_some_and(|it| it.counts.blocking == 0)
                && self.repeated_tree().is_none() =>
            {
                "nothing blocks".to_owned()
            }
            RemedyKind::Escalate if self.is_escalated() => {
                "the stronger fixer has taken over already".to_owned()
            }
            RemedyKind::Escalate
                if !roles
                    .get(Role::Escalate)
                    .agent
                    .differs_from(&roles.fix.agent) =>
            {
                format!(
                    "there is no stronger model than {}; name one under [roles.escalate]",
                    roles.fix.agent.in_words()
                )
            }
            RemedyKind::Arbitrate if self.oscillation().is_none() => {
                "no finding has returned".to_owned()
            }
            RemedyKind::Narrow if self.is_narrowed() => {
                "its reviews are narrowed already".to_owned()
            }
            RemedyKind::Restart
                if matches!(self.spec.source, Source::Branch { .. } | Source::Paths(_)) =>
            {
                "the task reviews existing work, which no implementer can make again".to_owned()
            }
            _ => return Ok(()),
        };
        Err(format!("{} cannot apply: {why}", kind.name()))
    }

    /// The latest, by a tree that was put back or else by a finding that returned.
    pub fn oscillation(&self) -> Option<Oscillation<'_>> {
        let mut counts = self.trend_rounds().iter().rev().flat_map(|it| &it.counts);
        let fixes = match self.repeated_tree() {
            Some((last, earlier)) => [self.round(earlier + 1)?, self.round(last)?],
            None => self.undoing_fixes(*counts.find_map(|it| it.came_back.first())?)?,
        };
        // What each of the two fixes was for, less what stayed open throughout.
        let [first, second] = fixes.map(|fix| {
            let before = self.round(fix.number - 1);
            BTreeSet::from_iter(before.map_or(&[][..], Round::open_findings).iter().copied())
        });
        let findings = match &first ^ &second {
            findings if findings.is_empty() => first,
            findings => findings,
        };
        Some(Oscillation { findings, fixes })
    }

    /// Where an escalation goes on from: never before a person's own edits.
    pub fn escalation_start(&self) -> Option<&Round> {
        let rounds = self.trend_rounds();
        let rounds =
            &rounds[rounds.partition_point(|it| Some(it.number) < self.state.edited_round)..];
        let best = Self::best_of(rounds).filter(|it| it.blocking_count() != Some(0));
        best.or(self.last_reviewed())
    }

    pub(super) fn begin_remedy(
        &mut self,
        kind: RemedyKind,
        by_user: bool,
        start: Option<Commit>,
        at: Timestamp,
    ) -> Result<(), Inconsistent> {
        let reviewed = self.last_reviewed().ok_or("a remedy has no review")?;
        let (last, trend) = (self.last_round_number(), self.trend());
        let (round, from) = match kind {
            RemedyKind::Escalate => (last + 1, self.escalation_start().unwrap_or(reviewed)),
            RemedyKind::Restart => (last + 1, reviewed),
            RemedyKind::Arbitrate | RemedyKind::Narrow => (reviewed.number + 1, reviewed),
        };
        let (work, head) = match kind {
            RemedyKind::Escalate if from.number < last => {
                (Some(Work::Fix), Some(from.commit.clone()))
            }
            RemedyKind::Restart => (Some(Work::Implement), start),
            _ => (self.state.pending_work, self.head.clone()),
        };
        let head = head.ok_or("a remedy has no commit")?;
        let counts = self.trend_rounds().iter().filter_map(Round::blocking_count);
        let remedy = Remedy {
            kind,
            round,
            from_round: from.number,
            cause: format!("{}: {}", trend.kind.name(), trend.reason),
            first_step: self.next_step_id(),
            attempt: self.attempt,
            is_superseded: false,
            lowest: counts.min().unwrap_or_default(),
        };
        let kept = if kind == RemedyKind::Restart {
            0
        } else {
            from.number
        };
        let moves = self.head.as_ref() != Some(&head);
        if let Some(edited) = (self.state.edited_round).take_if(|it| moves && *it > kept) {
            let text = format!(
                "{} left out the edits made by hand in round {edited}",
                kind.name()
            );
            self.notices.push(Notice {
                at,
                text,
                caution: true,
            });
        }
        if moves {
            self.take_messages_back(kept);
        }
        self.remedies.push(remedy);
        self.was_thrashing |= trend.kind.is_thrash();
        let would_mislead =
            kind == RemedyKind::Arbitrate && self.worktree == WorktreeState::HalfDone;
        if moves || would_mislead {
            self.set_worktree_state(WorktreeState::Stale);
        }
        self.head = Some(head);
        if by_user {
            self.requeue(at);
            let limit = self.round_limit().max(round - 1 + REMEDY_ROUNDS);
            self.state.round_limit_override = Some(limit);
            (self.state.single_round, self.state.agent_override) = (None, None);
        }
        let state = &mut self.state;
        (state.pending_work, state.awaits_arbiter) = (work, kind == RemedyKind::Arbitrate);
        (
            state.stop_acknowledged_round,
            state.repeat_acknowledged_round,
        ) = (round - 1, last);
        Ok(())
    }

    /// The remedy that came after this one, if any.
    fn successor(&self, remedy: &Remedy) -> Option<&Remedy> {
        let mut later = self
            .remedies
            .iter()
            .skip_while(|it| !std::ptr::eq(*it, remedy));
        later.nth(1)
    }

    /// Whether one of its rounds reached a new low. Unknown while they are not over.
    pub fn has_helped(&self, remedy: &Remedy) -> Option<bool> {
        if remedy.is_superseded {
            return None;
        }
        let next = self
            .successor(remedy)
            .filter(|it| it.attempt == remedy.attempt);
        let is_own = |round: &&Round| {
            remedy.rounds().contains(&round.number) && next.is_none_or(|it| round.number < it.round)
        };
        let own = self.rounds_of(remedy.attempt).iter().filter(is_own);
        let counts = Vec::from_iter(own.filter_map(Round::blocking_at_review));
        let has_helped = *counts.iter().min()? < remedy.lowest.max(1);
        let is_over = counts.len() == remedy.rounds().len()
            || next.is_some()
            || self.status.has_ended()
            || matches!(self.status, Status::Attention(why) if why.follows_from_review());
        (has_helped || is_over).then_some(has_helped)
    }

    /// What was spent in its rounds.
    pub fn usage_of_remedy(&self, remedy: &Remedy) -> Usage {
        let next = self.successor(remedy).map(|it| it.first_step);
        let steps = self.steps.iter().filter(|step| {
            step.id >= remedy.first_step
                && step.round < remedy.rounds().end
                && next.is_none_or(|next| step.id < next)
        });
        Usage::of(steps)
    }

    /// The findings whose last report, up to `round`, stands deferred.
    pub fn deferred<'a>(&'a self, round: &'a Round) -> Vec<&'a Tracked> {
        // Asking again until a reviewer overlooks one does not mend it.
        let same_code = (self.superseded.iter()).filter(|it| it.commit.tree == round.commit.tree);
        let rounds = same_code.chain(self.rounds_behind(round.number));
        let last = BTreeMap::from_iter(rounds.flat_map(Round::findings).map(|it| (it.0.id, it)));
        let stands = |(found, status): &(&Tracked, FindingStatus)| {
            *status == FindingStatus::Deferred && !self.dismissals.findings.contains_key(&found.id)
        };
        last.into_values().filter(stands).map(|it| it.0).collect()
    }

    /// Whether it is refuted or deferred, which a person can overrule.
    pub fn is_set_aside(&self, id: FindingId) -> bool {
        let deferred = self.last_reviewed().map(|round| self.deferred(round));
        self.is_refuted(id) || deferred.iter().flatten().any(|found| found.id == id)
    }
}
