//! The gate's part of the loop: which run comes next, and what each result means.

use super::fold::Inconsistent;
use super::*;
use crate::ids::StepId;

/// What is known of a round's commit from gating it.
#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    /// Where it ran: never [`GateKind::BaseChecks`].
    pub kind: GateKind,
    pub result: GateResult,
    /// [`Policy::gate_settings`] at the time.
    pub settings: String,
    /// The step whose log holds its output.
    pub step: StepId,
    pub cautions: Vec<String>,
    /// What the task's worktree held besides the commit.
    pub left_out: LeftOut,
    /// Of a red gate, once it has been tried there.
    pub passes_in_worktree: Option<bool>,
    /// It was red a second time, after passing in the worktree.
    pub is_confirmed: bool,
    /// The base's tests and gate scripts that the commit changes.
    pub edited_checks: Vec<String>,
    /// Whether it is green with those put back, and the step that found out.
    pub with_base_checks: Option<(bool, StepId)>,
}

/// A commit that failed the gate.
#[derive(Clone, Debug)]
pub struct RedCommit {
    pub commit: Commit,
    pub settings: String,
}

impl Gate {
    pub fn is_green(&self) -> bool {
        self.result != GateResult::Failed
    }

    pub(super) fn awaits_base_checks(&self) -> bool {
        self.is_green() && !self.edited_checks.is_empty() && self.with_base_checks.is_none()
    }

    /// The step in which the commit failed the base's checks, if it did.
    pub fn failed_base_checks(&self) -> Option<StepId> {
        self.with_base_checks.filter(|it| !it.0).map(|it| it.1)
    }
}

impl Round {
    /// What belongs beside its diff, though it is no caution.
    pub fn remark(&self) -> Option<String> {
        let gate = self.gate.as_ref()?;
        gate.failed_base_checks().map(|_| {
            let files = crate::text::listed(&gate.edited_checks);
            format!("the gate is red with the base's {files} put back")
        })
    }
}

impl Task {
    pub(super) fn take_gate_run(&mut self, run: GateRun, step: StepId) -> Result<(), Inconsistent> {
        let settings = self.policy.gate_settings(&self.policy.gate.commands);
        let (is_green, base_fails) = (run.result != GateResult::Failed, self.base_fails());
        let round = self.rounds.last_mut().ok_or("a gate has no round")?;
        let is_first = round.gate.is_none();
        match (run.kind, &mut round.gate) {
            (GateKind::BaseChecks, None) => return Err("a gate is run again before it has run"),
            (GateKind::BaseChecks, Some(gate)) => {
                gate.with_base_checks = Some((is_green, step));
                gate.cautions.extend(run.cautions);
            }
            (GateKind::Worktree, Some(gate)) if !base_fails => {
                gate.passes_in_worktree = Some(is_green)
            }
            (GateKind::Clean, Some(gate)) if !is_green => {
                (gate.is_confirmed, gate.step) = (true, step)
            }
            (kind, gate) => {
                self.state.needs_worktree |= kind == GateKind::Worktree && is_green && !is_first;
                *gate = Some(Gate {
                    kind,
                    result: run.result,
                    settings: settings.clone(),
                    step,
                    cautions: run.cautions,
                    left_out: run.left_out,
                    passes_in_worktree: None,
                    is_confirmed: false,
                    edited_checks: run.edited_checks,
                    with_base_checks: None,
                });
            }
        }
        if is_first && !is_green {
            let commit = round.commit.clone();
            self.state.red_gates += 1;
            self.red_commits.push(RedCommit { commit, settings });
        }
        Ok(())
    }

    /// Whether the last round's merge base passes in a clean checkout, if that is known.
    fn base_passes(&self) -> Option<bool> {
        let (merge_base, green) = self.state.base_gate.as_ref()?;
        let is_current = *green || !self.state.base_is_in_doubt;
        (is_current && *merge_base == self.rounds.last()?.commit.merge_base).then_some(*green)
    }

    /// The base is no measure of what should pass in a clean checkout.
    pub fn base_fails(&self) -> bool {
        self.base_passes()
            .map_or(self.spec.red_base, |green| !green)
    }

    /// The round's verdict comes from the task's worktree, and so must its landing's.
    pub fn needs_worktree(&self, round: &Round) -> bool {
        let is_there = |gate: &Gate| gate.kind == GateKind::Worktree;
        self.state.needs_worktree
            && self.policy.gate.worker.is_none()
            && round.gate.as_ref().is_some_and(is_there)
    }

    /// `None` once the round's gate is settled, red or green.
    pub(super) fn next_gate(&self, round: &Round) -> Option<Action> {
        let run = |kind| Some(self.run(Step::Gate(kind)));
        let Some(gate) = &round.gate else {
            return run(GateKind::Clean);
        };
        if gate.is_green() {
            return run(GateKind::BaseChecks).filter(|_| gate.awaits_base_checks());
        }
        let state = &self.state;
        let base_can_stop_it =
            round.reviewed.is_none() && !state.ignores_red_base && !state.needs_worktree;
        // The task's worktree is on this machine, where a worker's gate never runs.
        let is_unexplained = gate.kind == GateKind::Clean
            && gate.passes_in_worktree.is_none()
            && self.policy.gate.worker.is_none();
        let worktree_may_differ = !gate.left_out.is_empty() || state.needs_worktree;
        let try_worktree = is_unexplained && worktree_may_differ;
        match self.base_passes() {
            None if base_can_stop_it || try_worktree && !self.spec.red_base => {
                Some(self.run(Step::BaseGate))
            }
            _ if try_worktree => run(GateKind::Worktree),
            Some(false) if base_can_stop_it && is_unexplained => run(GateKind::Worktree),
            Some(false) if base_can_stop_it => {
                Some(Action::Stop(Status::Attention(Reason::BaseGate), None))
            }
            // A flaky test looks the same as a missing file.
            _ if gate.passes_in_worktree == Some(true) && !gate.is_confirmed => {
                run(GateKind::Clean)
            }
            _ => None,
        }
    }

    pub(super) fn gate_cautions(&self, round: &Round) -> Vec<String> {
        let Some(gate) = &round.gate else {
            return Vec::new();
        };
        let was_red =
            |red: &RedCommit| red.commit.tree == round.commit.tree && red.settings == gate.settings;
        let is_flaky = gate.kind == GateKind::Clean && self.red_commits.iter().any(was_red);
        let own = match gate.result {
            GateResult::None => Some("no gate ran"),
            GateResult::PassedOnRetry => Some("the gate passed only on a retry"),
            GateResult::Passed if is_flaky => {
                Some("the gate was red, then green, on the same code")
            }
            GateResult::Passed | GateResult::Failed => None,
        };
        let own = own.map(str::to_owned).into_iter();
        own.chain(gate.cautions.iter().cloned()).collect()
    }

    /// The base may be red only because nothing installs its dependencies.
    pub fn may_lack_setup(&self) -> bool {
        self.status == Status::Attention(Reason::BaseGate) && self.policy.worktree.setup.is_empty()
    }

    /// It was approved, and only its base is in the way.
    pub fn waits_for_base(&self) -> bool {
        self.status == Status::Attention(Reason::BaseGate)
            && self
                .steps
                .last()
                .is_some_and(|it| it.kind == StepKind::Land)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::testing::{TaskBuilder, policy};

    const FLAKY: &str = "the gate was red, then green, on the same code";

    /// A first commit that is red in a clean checkout, beside an ignored file.
    fn red_beside_a_fixture() -> TaskBuilder {
        let mut builder = TaskBuilder::new("t", &[], policy());
        builder.launch().make("one", Vec::new());
        builder.gate(false, |run| run.left_out.own.push("data/".to_owned()));
        builder
    }

    #[track_caller]
    fn assert_due(builder: &TaskBuilder, step: Step) {
        assert_eq!(builder.task.next().step(), Some(step));
    }

    fn resume(builder: &mut TaskBuilder) {
        let (rounds, note) = (None, None);
        builder.push([Event::Resumed { rounds, note }]).launch();
    }

    #[test]
    fn passing_only_in_the_worktree_is_red_while_the_base_passes_without_it() {
        let mut builder = red_beside_a_fixture();
        builder.step(Outcome::BaseGated { green: true });
        assert_due(&builder, Step::Gate(GateKind::Worktree));
        builder.gate(true, |_| {});
        assert_due(&builder, Step::Gate(GateKind::Clean));
        builder.gate(false, |_| {});
        assert_due(&builder, Step::Make(Work::FixGate));
        assert_eq!(builder.task.state.red_gates, 1);
        builder
            .make("two", Vec::new())
            .gate(true, |_| {})
            .review(&[]);
        assert_eq!(
            (builder.stop(), builder.task.cautions()),
            (Status::Ready, vec![])
        );
    }

    #[test]
    fn a_flaky_gate_is_not_taken_for_a_missing_file() {
        let mut builder = red_beside_a_fixture();
        builder.step(Outcome::BaseGated { green: true });
        builder.gate(true, |_| {}).gate(true, |_| {}).review(&[]);
        assert_eq!(builder.task.cautions(), [FLAKY]);
    }

    #[test]
    fn where_the_base_fails_too_the_worktree_decides_and_later_reds_go_to_the_fixer() {
        let mut builder = red_beside_a_fixture();
        builder.step(Outcome::BaseGated { green: false });
        builder.gate(true, |run| run.cautions.push("no setup".to_owned()));
        builder.review(&["no backoff"]);
        assert_eq!(builder.task.cautions(), ["no setup"]);
        assert!(builder.task.needs_worktree(&builder.task.rounds[0]));
        builder
            .make("two", Vec::new())
            .gate(false, |_| {})
            .gate(false, |_| {});
        assert_due(&builder, Step::Make(Work::FixGate));
    }

    #[test]
    fn a_red_base_is_asked_again_once_a_person_has_sent_the_task_on() {
        let mut builder = red_beside_a_fixture();
        builder
            .step(Outcome::BaseGated { green: false })
            .gate(false, |_| {});
        assert_eq!(builder.stop(), Status::Attention(Reason::BaseGate));
        resume(&mut builder);
        builder.gate(false, |run| run.left_out.own.push("data/".to_owned()));
        assert_due(&builder, Step::BaseGate);
    }

    #[test]
    fn red_then_green_is_a_caution_unless_the_settings_changed() {
        for (setup, cautions) in [(vec![], vec![FLAKY]), (vec!["make".to_owned()], vec![])] {
            let mut builder = TaskBuilder::new("t", &[], policy());
            builder.launch().make("one", Vec::new()).gate(false, |_| {});
            builder.step(Outcome::BaseGated { green: true });
            let mut today = policy();
            today.worktree.setup = setup;
            builder.push([Event::Configured(Box::new(today))]);
            // The fixer goes somewhere else and comes back.
            builder.make("two", Vec::new()).gate(false, |_| {});
            builder
                .make("one", Vec::new())
                .gate(true, |_| {})
                .review(&[]);
            assert_eq!(builder.task.cautions(), cautions);
        }
    }

    #[test]
    fn edited_checks_are_tried_before_the_review_and_failing_them_is_only_a_remark() {
        let mut builder = TaskBuilder::new("t", &[], policy());
        builder.launch().make("one", Vec::new());
        builder.gate(true, |run| run.edited_checks.push("test.sh".to_owned()));
        assert_due(&builder, Step::Gate(GateKind::BaseChecks));
        builder.gate(false, |_| {}).review(&[]);
        assert_eq!(
            (builder.stop(), builder.task.cautions()),
            (Status::Ready, vec![])
        );
        assert!(builder.task.rounds[0].remark().unwrap().contains("test.sh"));
    }
}
