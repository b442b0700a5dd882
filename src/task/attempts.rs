//! Several implementers side by side, and the choice of the one that goes on.
//!
//! An attempt is the part of a task that belongs to one line of work. Swapped into the task, it
//! is folded and stepped by the same code as any other.

use std::collections::BTreeMap;
use std::mem::swap;
use std::path::PathBuf;

use jiff::Timestamp;

use super::decide::Allowed;
use super::fold::Inconsistent;
use super::*;
use crate::review::{Dismissals, FindingId};
use crate::text::{count, dollars, one_line};

pub const MAX_ATTEMPTS: u32 = 16;

/// The fields are [`Task`]'s. While an attempt is the task's own, its entry here means nothing.
#[derive(Clone, Debug)]
pub struct Attempt {
    workspace: Option<Workspace>,
    worktree: WorktreeState,
    set_up: bool,
    never_commit: Vec<PathBuf>,
    head: Option<Commit>,
    rounds: Vec<Round>,
    superseded: Vec<Round>,
    dismissals: Dismissals,
    dismissal_notes: BTreeMap<String, DismissalNote>,
    proofs: BTreeMap<FindingId, Proof>,
    state: LoopState,
}

/// One attempt's first round, to compare it by.
pub struct AttemptSummary {
    pub number: u32,
    pub is_chosen: bool,
    pub commit: Option<Commit>,
    pub gate: Option<GateResult>,
    pub blocking: Option<usize>,
    pub size: Option<Size>,
    pub usage: Usage,
    /// Why its last step failed.
    pub failure: Option<String>,
}

impl AttemptSummary {
    /// "gate passed, 2 blocking, +40 -2 in 3 files, $0.31".
    pub fn in_words(&self) -> String {
        let gate = self.gate.map(|gate| match gate {
            GateResult::None => "no gate".to_owned(),
            gate => format!("gate {}", gate.name()),
        });
        let parts = [
            self.commit.is_none().then(|| "no commit".to_owned()),
            gate,
            match self.blocking {
                Some(blocking) => Some(format!("{blocking} blocking")),
                None => self.commit.as_ref().map(|_| "not reviewed".to_owned()),
            },
            self.size.map(|size| size.to_string()),
            self.usage.cost_usd.map(dollars),
            self.failure.as_deref().map(one_line),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }
}

impl Event {
    pub fn in_attempt(self, attempt: Option<u32>) -> Self {
        match attempt {
            Some(attempt) => Self::InAttempt {
                attempt,
                event: Box::new(self),
            },
            None => self,
        }
    }
}

impl Task {
    pub(super) fn attempts_wanted(&self) -> u32 {
        self.spec.attempts.unwrap_or(self.policy.rules.attempts)
    }

    /// Several are asked for, and no implementer has started.
    pub(super) fn wants_attempts(&self) -> bool {
        self.attempts_wanted() > 1
            && self.attempts.is_empty()
            && self.rounds.is_empty()
            && self.state.pending_work == Some(Work::Implement)
            && !self.steps.iter().any(|step| step.kind.makes_changes())
    }

    /// They have begun, and none is chosen yet.
    pub fn has_open_attempts(&self) -> bool {
        !self.attempts.is_empty() && self.attempt.is_none()
    }

    /// The number of the attempt that this is a view of.
    pub fn as_attempt(&self) -> Option<u32> {
        self.attempt.filter(|_| self.is_attempt)
    }

    /// How many of `max_parallel` it takes up.
    pub fn slots(&self) -> usize {
        let wanted = match self.has_open_attempts() {
            true => self.attempts.len(),
            false if self.wants_attempts() => self.attempts_wanted() as usize,
            false => 1,
        };
        wanted.min(self.policy.max_parallel)
    }

    /// The branch in its worktree. Only one worktree can have it, so further attempts have none.
    pub fn worktree_branch(&self) -> Option<String> {
        (!self.is_attempt || self.attempt == Some(1)).then(|| self.branch())
    }

    /// The first goes on in the task's worktree.
    pub(super) fn begin_attempts(&mut self, count: u32) {
        let attempt = |is_first: bool| Attempt {
            workspace: self.workspace.clone().filter(|_| is_first),
            worktree: if is_first {
                self.worktree
            } else {
                WorktreeState::Missing
            },
            set_up: is_first && self.set_up,
            never_commit: self.never_commit.clone(),
            head: self.head.clone(),
            rounds: Vec::new(),
            superseded: Vec::new(),
            dismissals: Dismissals::default(),
            dismissal_notes: BTreeMap::new(),
            proofs: BTreeMap::new(),
            state: self.state.clone(),
        };
        self.attempts = (1..=count).map(|number| attempt(number == 1)).collect();
    }

    /// Its own, and each attempt's.
    pub(super) fn states(&mut self) -> impl Iterator<Item = &mut LoopState> {
        let others = self.attempts.iter_mut().map(|it| &mut it.state);
        others.chain([&mut self.state])
    }

    /// Every review so far, in any attempt, was of another wording of the task.
    pub(super) fn outdate_reviews(&mut self) {
        let others = self.attempts.iter_mut().flat_map(|it| &mut it.rounds);
        for round in others.chain(&mut self.rounds) {
            round.is_outdated = round.reviewed.is_some();
            round.seats.clear();
        }
    }

    /// They went back to the pool, and may be another attempt's by now.
    pub(super) fn forget_workdirs_of_attempts(&mut self) {
        for attempt in &mut self.attempts {
            (attempt.workspace, attempt.worktree, attempt.set_up) =
                (None, WorktreeState::Missing, false);
        }
    }

    fn swap_workdir(&mut self, number: u32) {
        let other = &mut self.attempts[number as usize - 1];
        swap(&mut self.workspace, &mut other.workspace);
        swap(&mut self.worktree, &mut other.worktree);
        swap(&mut self.set_up, &mut other.set_up);
        swap(&mut self.never_commit, &mut other.never_commit);
    }

    fn swap_attempt(&mut self, number: u32) {
        self.swap_workdir(number);
        let other = &mut self.attempts[number as usize - 1];
        swap(&mut self.head, &mut other.head);
        swap(&mut self.rounds, &mut other.rounds);
        swap(&mut self.superseded, &mut other.superseded);
        swap(
            &mut self.dismissals.findings,
            &mut other.dismissals.findings,
        );
        swap(
            &mut self.dismissals.overruled,
            &mut other.dismissals.overruled,
        );
        // Findings are an attempt's own, and criteria the task's.
        let of_findings =
            (self.dismissal_notes).extract_if(.., |id, _| id.parse::<FindingId>().is_ok());
        let of_findings = of_findings.collect();
        (self.dismissal_notes).extend(std::mem::replace(&mut other.dismissal_notes, of_findings));
        swap(&mut self.proofs, &mut other.proofs);
        swap(&mut self.state, &mut other.state);
    }

    pub fn attempt_numbers(&self) -> std::ops::RangeInclusive<u32> {
        1..=self.attempts.len() as u32
    }

    /// The task as it is in one attempt.
    pub fn in_attempt(&self, number: u32) -> Result<Self, String> {
        let (id, all) = (self.id(), self.attempts.len());
        if !self.attempt_numbers().contains(&number) {
            return Err(match all {
                0 => format!(
                    "{id} has one implementer, so no attempts to compare; `add --attempts N` starts several"
                ),
                _ => format!("{id} has no attempt {number}: its last is {all}"),
            });
        }
        let mut view = self.clone();
        if self.attempt != Some(number) {
            view.swap_attempt(number);
            (view.attempt, view.is_attempt) = (Some(number), true);
            view.recount();
        }
        Ok(view)
    }

    /// Each attempt but the chosen one.
    pub fn other_attempts(&self) -> impl Iterator<Item = Self> {
        let numbers = self
            .attempt_numbers()
            .filter(|it| Some(*it) != self.attempt);
        numbers.filter_map(|number| self.in_attempt(number).ok())
    }

    pub fn rounds_of(&self, attempt: Option<u32>) -> &[Round] {
        let other = attempt.filter(|_| attempt != self.attempt);
        let other = other.and_then(|number| self.attempts.get(number as usize - 1));
        other.map_or(&self.rounds, |it| &it.rounds)
    }

    /// Every commit that a round has, in any attempt. All are pinned.
    pub fn commits(&self) -> impl Iterator<Item = &Commit> {
        let others = (self.attempts.iter()).flat_map(|it| it.rounds.iter().chain(&it.superseded));
        let rounds = self.rounds.iter().chain(&self.superseded).chain(others);
        rounds.map(|round| &round.commit)
    }

    pub(super) fn apply_in_attempt(
        &mut self,
        number: u32,
        event: Event,
        at: Timestamp,
    ) -> Result<(), Inconsistent> {
        if !self.attempt_numbers().contains(&number) || self.attempt == Some(number) {
            return Err("an event has no attempt");
        }
        let event = match event {
            Event::Noticed { text, caution } => Event::Noticed {
                text: format!("attempt {number}: {text}"),
                caution,
            },
            event => event,
        };
        let is_given_back = event == Event::WorktreeGone && self.attempt.is_some();
        let chosen = self.attempt.replace(number);
        self.swap_attempt(number);
        self.is_attempt = true;
        let applied = self.apply(event, at);
        self.recount();
        self.workspace.take_if(|_| is_given_back);
        self.swap_attempt(number);
        (self.attempt, self.is_attempt) = (chosen, false);
        applied
    }

    /// The attempts keep in step, so that each step gets its share of the budget when it starts. An
    /// error is what must come before any step.
    fn due_in_attempts(&self) -> Result<Vec<Vec<StepPlan>>, Box<Action>> {
        let mut waiting: Vec<(u8, Vec<StepPlan>)> = Vec::new();
        for view in self.other_attempts() {
            let is_reviewed = view.last_reviewed().is_some();
            match view.next() {
                Action::Run(plans) => {
                    let stage = match plans[0].step {
                        Step::Setup => 0,
                        Step::Make(Work::Implement) => 1,
                        Step::Gate(_) | Step::BaseGate => 2,
                        Step::Review if !is_reviewed => 3,
                        _ => continue,
                    };
                    waiting.push((stage, plans));
                }
                Action::Merge(review) => {
                    return Err(Box::new(Action::Record(
                        Event::ReviewsMerged(review).in_attempt(view.attempt),
                    )));
                }
                stop @ Action::Stop(Status::Parked(_), _) => return Err(Box::new(stop)),
                // One answer goes to them all, so all are asked.
                Action::Stop(asks @ Status::Attention(Reason::Question), _) => {
                    let mut all = Vec::from_iter(
                        self.attempts
                            .iter()
                            .filter_map(|it| it.state.question.as_deref()),
                    );
                    all.dedup();
                    return Err(Box::new(Action::Stop(asks, Some(all.join("\n\n")))));
                }
                _ => {}
            }
        }
        let first = waiting.iter().map(|(stage, _)| *stage).min();
        let due = waiting.into_iter().filter(|it| Some(it.0) == first);
        Ok(due.map(|(_, plans)| plans).collect())
    }

    /// The steps that are due in attempts which wait for a slot. They too get a share of the budget.
    pub fn plans_in_waiting(&self) -> Vec<StepPlan> {
        let due = self
            .has_open_attempts()
            .then(|| self.due_in_attempts().ok());
        due.flatten()
            .into_iter()
            .flatten()
            .skip(self.slots())
            .flatten()
            .collect()
    }

    pub(super) fn next_in_attempts(&self) -> Action {
        let plans: Vec<_> = match self.due_in_attempts() {
            Ok(due) => due.into_iter().take(self.slots()).flatten().collect(),
            Err(first) => return *first,
        };
        if !plans.is_empty() {
            return Action::Run(plans);
        }
        match self.best_attempt() {
            Some(attempt) => Action::Record(Event::Chosen {
                attempt,
                by_user: false,
            }),
            None => match self.other_attempts().next().map(|view| view.next()) {
                Some(Action::Stop(status, why)) => {
                    let why = why.map(|why| format!("every attempt failed; the first: {why}"));
                    Action::Stop(status, why)
                }
                _ => Action::Stop(Status::Attention(Reason::Agent), None),
            },
        }
    }

    /// A green gate, then the fewest blockers, then an approval, then no doubt about the
    /// gate, then the smallest diff.
    fn best_attempt(&self) -> Option<u32> {
        let rank = |number: u32| {
            let round = self.rounds_of(Some(number)).first()?;
            let size = round.reviewed.as_ref().map(|it| it.size);
            let counts = round.counts.as_ref();
            Some((
                !round.gate.as_ref().is_some_and(Gate::is_green),
                round.blocking_count().unwrap_or(usize::MAX),
                counts.is_none_or(|it| it.outcome != crate::review::Outcome::Clean),
                !self.gate_cautions(round).is_empty(),
                size.map(|it| u64::from(it.added) + u64::from(it.removed)),
                number,
            ))
        };
        Some(self.attempt_numbers().filter_map(rank).min()?.5)
    }

    /// A running task may be sent another way too, once it has been stopped.
    pub fn decide_choose(&self, attempt: u32) -> Allowed {
        if self.status != Status::Running {
            self.check_steerable()?;
        }
        let view = self.in_attempt(attempt)?;
        if self.attempt == Some(attempt) {
            return Err(format!(
                "{} goes on from attempt {attempt} already",
                self.id()
            ));
        }
        if view.rounds.is_empty() {
            return Err(format!("attempt {attempt} of {} made no commit", self.id()));
        }
        let by_user = true;
        Ok(vec![Event::Chosen { attempt, by_user }])
    }

    pub(super) fn choose(
        &mut self,
        number: u32,
        by_user: bool,
        at: Timestamp,
    ) -> Result<(), Inconsistent> {
        if !self.attempt_numbers().contains(&number) || self.attempt == Some(number) {
            return Err("a choice has no attempt");
        }
        self.was_thrashing = self.has_thrashed();
        let (allowed, earlier) = (
            self.state.round_limit_override,
            self.attempt.replace(number),
        );
        if let Some(earlier) = earlier {
            self.swap_attempt(earlier);
        }
        self.swap_attempt(number);
        match earlier {
            Some(earlier) if self.workspace.is_none() => self.swap_workdir(earlier),
            Some(_) => {}
            None => self.state.round_limit_override = allowed,
        }
        self.set_worktree_state(WorktreeState::Stale);
        if by_user {
            self.requeue(at);
        }
        // Whichever attempt was rejected, the reasons are the task's.
        let is_graded = |criterion: &Criterion| self.grade_of(&criterion.id).is_some();
        if (self.live_criteria()).any(|it| it.from_rejection && !is_graded(it)) {
            self.restart_trend();
            self.state.pending_work = Some(Work::Implement);
        }
        Ok(())
    }

    /// Asking several reviewers until one overlooks a blocker does not mend it.
    pub(super) fn attempt_cautions(&self, round: &Round) -> Vec<String> {
        let others = self
            .attempt_numbers()
            .filter(|it| Some(*it) != self.attempt && !self.is_attempt);
        let doubt = |number| {
            let mut rounds = self.rounds_of(Some(number)).iter();
            let same = rounds.rfind(|it| it.commit.tree == round.commit.tree)?;
            let blocking = same
                .blocking_count()
                .filter(|it| Some(*it) > round.blocking_count())?;
            Some(format!(
                "attempt {number} has the same code, and its review found {blocking} blocking"
            ))
        };
        others.filter_map(doubt).collect()
    }

    pub fn attempt_summaries(&self) -> Vec<AttemptSummary> {
        let summary = |number: u32| {
            let round = self.rounds_of(Some(number)).first();
            let steps = || self.steps.iter().filter(|it| it.attempt == Some(number));
            let is_reviewed = round.is_some_and(|it| it.reviewed.is_some());
            AttemptSummary {
                number,
                is_chosen: self.attempt == Some(number),
                commit: round.map(|it| it.commit.clone()),
                gate: round.and_then(Round::gate_result),
                blocking: round.and_then(Round::blocking_at_review),
                size: round.and_then(|it| Some(it.reviewed.as_ref()?.size)),
                usage: Usage::of(steps()),
                failure: (steps().next_back().filter(|_| !is_reviewed))
                    .and_then(|it| it.failure.clone()),
            }
        };
        self.attempt_numbers().map(summary).collect()
    }

    /// "implement, 3 attempts".
    pub(super) fn attempts_progress(&self, step: StepKind) -> Option<String> {
        let all = count(self.attempts.len(), "attempt");
        self.has_open_attempts()
            .then(|| format!("{}, {all}", step.name()))
    }
}
