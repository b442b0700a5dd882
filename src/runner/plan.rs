//! The planning step.

use color_eyre::eyre::Result;

use super::{Flow, Runner, failed};
use crate::agent::Access;
use crate::task::{Outcome, Reason, Role, StepKind};

/// A plan is kept in the journal and goes into every later prompt.
const MAX_PLAN_BYTES: usize = 256 * 1024;

impl Runner {
    pub(super) fn plan(&mut self) -> Result<Flow> {
        self.agent_step(StepKind::Plan, |runner, turn| {
            let mut brief = runner.brief(Role::Plan)?;
            let task = runner.task();
            brief.objections = task.plan_objections.clone();
            brief.plan = task
                .plan
                .as_ref()
                .map(|plan| plan.text.clone())
                .unwrap_or_default();
            let answer = runner.ask(turn, &brief, Access::ReadOnly, None)?;
            runner.save_and_reset("the planner changed files, which was set aside")?;
            Ok(match answer {
                Ok(plan) if plan.trim_ascii().is_empty() => {
                    failed(Reason::Agent, "the planner answered with nothing")
                }
                Ok(plan) if plan.len() > MAX_PLAN_BYTES => {
                    failed(Reason::Agent, "the plan is longer than 256 KiB")
                }
                Ok(plan) => {
                    Outcome::Planned(String::from_utf8_lossy(plan.trim_ascii()).into_owned())
                }
                Err(outcome) => outcome,
            })
        })
    }
}
