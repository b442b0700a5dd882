//! The planning step.

use color_eyre::eyre::Result;

use super::agent_call::ask;
use super::{StepContext, failed, prompt_context};
use crate::process::{Access, Log};
use crate::task::{Outcome, Reason};

/// A plan is kept in the journal and goes into every later prompt.
const MAX_PLAN_BYTES: usize = 256 * 1024;

pub fn run(step: &mut StepContext, log: &mut Log) -> Result<Outcome> {
    let mut given = prompt_context::basics(step)?;
    given.objections = step.task.plan_objections.clone();
    let rejected = step.task.plan.as_ref();
    given.plan = rejected.map(|plan| plan.text.clone()).unwrap_or_default();
    let answer = ask(step, &given, Access::ReadOnly, None, log)?;
    step.save_and_reset("the planner changed files, which was set aside")?;
    Ok(match answer {
        Ok(plan) if plan.trim_ascii().is_empty() => {
            failed(Reason::Agent, "the planner answered with nothing")
        }
        Ok(plan) if plan.len() > MAX_PLAN_BYTES => {
            failed(Reason::Agent, "the plan is longer than 256 KiB")
        }
        Ok(plan) => Outcome::Planned(String::from_utf8_lossy(plan.trim_ascii()).into_owned()),
        Err(outcome) => outcome,
    })
}
