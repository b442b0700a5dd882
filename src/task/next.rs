//! The loop: what a task does next, from its state alone.

use super::*;
use crate::ids::CommitId;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Never empty. They run side by side.
    Run(Vec<StepPlan>),
    /// Open a round that reviews the same commit again.
    Recheck,
    /// Every seat has answered: record this as the round's review.
    Merge(Box<Reviewed>),
    /// Record this, and ask again.
    Record(Event),
    Remedy(RemedyKind),
    Stop(Status, Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Setup,
    Plan,
    Make(Work),
    Gate(GateKind),
    BaseGate,
    Review,
    Verify,
    Prove,
    Arbitrate,
    Land,
}

/// A step that is due, as a value.
#[derive(Clone, Debug, PartialEq)]
pub struct StepPlan {
    pub step: Step,
    pub seat: u32,
    /// Of a step that comes before the choice among attempts.
    pub attempt: Option<u32>,
    pub agent: Option<AgentSpec>,
    /// What it starts from; a task's first setup has none.
    pub commit: Option<CommitId>,
    /// The worktree holds what an attempt that was cut short left.
    pub finds_unfinished_edits: bool,
}

impl StepPlan {
    pub fn started(&self) -> Event {
        let started = Event::StepStarted {
            kind: self.step.kind(),
            agent: self.agent.as_ref().map(|agent| agent.name.clone()),
            seat: self.seat,
        };
        started.in_attempt(self.attempt)
    }
}

impl Action {
    /// What kind of step is due.
    pub fn step(&self) -> Option<Step> {
        match self {
            Self::Run(plans) => plans.first().map(|plan| plan.step),
            _ => None,
        }
    }
}

impl Work {
    /// The step that does it, where an agent does.
    pub fn step(self) -> Option<StepKind> {
        match self {
            Self::Implement => Some(StepKind::Implement),
            Self::Fix | Self::FixGate | Self::FixMerge => Some(StepKind::Fix),
            Self::Resolve => Some(StepKind::Resolve),
            Self::Existing | Self::ByHand | Self::Recheck | Self::Feedback => None,
        }
    }
}

impl Step {
    pub fn kind(self) -> StepKind {
        match self {
            Self::Setup => StepKind::Setup,
            Self::Plan => StepKind::Plan,
            Self::Make(work) => work.step().unwrap_or(StepKind::Fix),
            Self::Gate(_) => StepKind::Gate,
            Self::BaseGate => StepKind::BaseGate,
            Self::Review => StepKind::Review,
            Self::Verify => StepKind::Verify,
            Self::Prove => StepKind::Prove,
            Self::Arbitrate => StepKind::Arbitrate,
            Self::Land => StepKind::Land,
        }
    }
}

fn attention(reason: Reason, detail: Option<String>) -> Action {
    Action::Stop(Status::Attention(reason), detail)
}

impl Task {
    pub fn next(&self) -> Action {
        if self.kill_requested {
            return Action::Stop(Status::Killed, None);
        }
        if self.has_open_attempts() {
            return self.next_in_attempts();
        }
        let mut seats = self.state.retries.iter();
        if let Some(stop) = seats.find_map(|(seat, it)| self.after_failure(*seat, it)) {
            return stop;
        }
        if let Some(question) = self
            .state
            .question
            .as_ref()
            .filter(|_| self.approval.is_none())
        {
            return attention(Reason::Question, Some(question.clone()));
        }
        if !self.set_up {
            return self.run(Step::Setup);
        }
        if self.approval.is_some() {
            return self.run(Step::Land);
        }
        if !self.state.dispute.is_empty() {
            return attention(Reason::Discussion, Some(self.dispute_in_words()));
        }
        if self.state.awaits_arbiter {
            return self.run(Step::Arbitrate);
        }
        match (self.state.pending_work, self.rounds.last()) {
            (None, _) if self.state.awaits_recheck => Action::Recheck,
            // An escalation went back to a round whose blockers have been dismissed since.
            (Some(Work::Fix), _)
                if !self.is_at_last_round()
                    && self.round_to_fix().and_then(Round::blocking_count) == Some(0) =>
            {
                Action::Recheck
            }
            (None, Some(round)) => self.continue_round(round),
            (pending_work, _) => self.before_making(pending_work.unwrap_or(Work::Implement)),
        }
    }

    pub(super) fn run(&self, step: Step) -> Action {
        Action::Run(vec![self.plan_step(step, 0)])
    }

    /// A plan for each seat that has not answered.
    fn review(&self, round: &Round) -> Action {
        let seats = self.due_seats(round).into_iter();
        let plans: Vec<_> = seats.map(|it| self.plan_step(Step::Review, it)).collect();
        match plans.is_empty().then(|| self.merged_review(round)) {
            Some(Some(merged)) => Action::Merge(Box::new(merged)),
            _ => Action::Run(plans),
        }
    }

    pub fn plan_step(&self, step: Step, seat: u32) -> StepPlan {
        let role = step.kind().role();
        StepPlan {
            step,
            seat,
            attempt: self.as_attempt(),
            agent: role.map(|role| self.agent_for(role, seat).clone()),
            commit: self.head.as_ref().map(|head| head.id.clone()),
            finds_unfinished_edits: self.worktree == WorktreeState::HalfDone,
        }
    }

    fn after_failure(&self, seat: u32, retries: &Retries) -> Option<Action> {
        let mut steps = self.own_steps().rev();
        let name = (steps.find(|step| step.seat == seat)).and_then(|step| step.seat_name.as_ref());
        let name = name.filter(|_| self.policy.roles.review_seats() > 1);
        let whose = name.map_or(String::new(), |name| format!("seat {name}: "));
        match retries.failure.as_ref()? {
            StepFailure::Failed {
                reason,
                message,
                fatal,
            } => (*fatal || retries.failures >= self.policy.rules.max_failures)
                .then(|| attention(*reason, Some(whose + message))),
            StepFailure::Limited(message) => Some(Action::Stop(
                Status::Parked(Pause::RateLimit),
                Some(message.clone()),
            )),
            StepFailure::OverBudget => Some(Action::Stop(
                Status::Parked(Pause::Budget),
                Some("the agent stopped at what was left of the budget".to_owned()),
            )),
        }
    }

    fn before_making(&self, work: Work) -> Action {
        let wants_plan = self.rounds.is_empty() && self.policy.rules.plan != PlanMode::Off;
        match self.plan.as_ref().map(|plan| plan.state) {
            None if wants_plan => self.run(Step::Plan),
            Some(PlanState::Rejected) => self.run(Step::Plan),
            Some(PlanState::Proposed) => attention(Reason::Plan, None),
            _ if self.wants_attempts() => Action::Record(Event::AttemptsBegan {
                count: self.attempts_wanted(),
            }),
            _ => self.run(Step::Make(work)),
        }
    }

    fn continue_round(&self, round: &Round) -> Action {
        if round.is_outdated {
            // A fixer that was cut short first finishes, so that no reviewer reads half a fix.
            return match self.worktree {
                WorktreeState::HalfDone => self.run(Step::Make(Work::Fix)),
                _ => Action::Recheck,
            };
        }
        let unreviewed = round.reviewed.is_none();
        if unreviewed
            && self.policy.rules.stop_on_repeat
            && self.state.repeat_acknowledged_round != round.number
            && self.repeated_tree().is_some()
        {
            return match self.due_remedy() {
                Some(remedy) => Action::Remedy(remedy),
                None => attention(Reason::Thrash, self.why_no_remedy()),
            };
        }
        if let Some(action) = self.next_gate(round) {
            return action;
        }
        let is_red = round.gate_result() == Some(GateResult::Failed);
        match (unreviewed, is_red) {
            (_, false) if round.awaits_proofs => self.run(Step::Prove),
            (false, false) if !self.to_verify(round).is_empty() => self.run(Step::Verify),
            (true, false) => self.review(round),
            (true, true) if self.state.red_gates >= self.policy.rules.max_failures => {
                attention(Reason::Gate, None)
            }
            (true, true) => self.run(Step::Make(Work::FixGate)),
            (false, _) => match self.judge(round) {
                Judgement::Clean => Action::Stop(Status::Ready, None),
                Judgement::Confirm => self.review(round),
                Judgement::Stop(reason, detail) => attention(reason, detail),
                Judgement::Remedy(remedy) => Action::Remedy(remedy),
                Judgement::GoOn if round.blocking_count() == Some(0) && !is_red => Action::Recheck,
                Judgement::GoOn => self.run(Step::Make(Work::Fix)),
            },
        }
    }

    fn dispute_in_words(&self) -> String {
        let disputed = self
            .state
            .dispute
            .iter()
            .filter(|fix| fix.outcome == crate::review::FixOutcome::Rejected);
        let cases = disputed.map(|fix| match &fix.reason {
            Some(reason) => format!("{}: {reason}", fix.id),
            None => fix.id.clone(),
        });
        format!(
            "the fixer disputes every finding ({})",
            cases.collect::<Vec<_>>().join("; ")
        )
    }

    /// The human's note is for the reviewer when only a review was asked for, else for the makers.
    pub fn note_for(&self, role: Role) -> Option<&str> {
        let review_only = self.rounds.last().is_some_and(|round| {
            let follows_an_edit = self
                .round(round.number - 1)
                .is_some_and(|it| it.is_outdated);
            round.work == Work::Recheck && !follows_an_edit
                || round.number == self.state.review_rerun_round
        });
        self.note
            .as_deref()
            .filter(|_| !matches!(role, Role::Review | Role::Verify) || review_only)
    }

    /// The agent for `role` now: a re-run's, or the policy's.
    pub fn agent_for(&self, role: Role, seat: u32) -> &AgentSpec {
        match &self.state.agent_override {
            Some(AgentOverride {
                round,
                is_for_reviewer,
                agent,
            }) if seat == 0
                && role != Role::Arbitrate
                && *is_for_reviewer == (role == Role::Review)
                && self
                    .last_reviewed()
                    .is_none_or(|reviewed| reviewed.number < *round) =>
            {
                agent
            }
            _ => &self.seat(role, seat).agent,
        }
    }

    /// The settings of `role` now.
    pub fn seat(&self, role: Role, seat: u32) -> &RolePolicy {
        match role == Role::Fix && self.is_escalated() {
            true => self.policy.roles.get(Role::Escalate),
            false => self.policy.roles.seat(role, seat),
        }
    }
}
