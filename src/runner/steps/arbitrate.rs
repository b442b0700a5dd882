//! A fresh agent settles findings that undo each other.

use color_eyre::eyre::Result;

use super::agent_call::ask;
use super::history::{fixes_in, past_findings};
use super::prompt_context::{basics, hand_over_diff};
use super::{StepContext, failed};
use crate::process::{Access, Log};
use crate::task::{MAX_DECISION_BYTES, Outcome, Reason};

pub fn run(step: &mut StepContext, log: &mut Log) -> Result<Outcome> {
    let mut given = basics(step)?;
    if let Some(oscillation) = step.task.oscillation() {
        given.findings = past_findings(&step.task, oscillation.findings);
        given.earlier_fixes = fixes_in(step, oscillation.fixes)?;
    }
    given.diff = hand_over_diff(step, &step.change()?.patch)?;
    let answer = ask(step, &given, Access::ReadOnly, None, log)?;
    step.save_and_reset("the arbiter changed files, which was set aside")?;
    Ok(match answer.as_deref().map(<[u8]>::trim_ascii) {
        Ok([]) => failed(Reason::Agent, "the arbiter answered with nothing"),
        Ok(text) if text.len() > MAX_DECISION_BYTES => failed(
            Reason::Agent,
            "the arbiter's decision is longer than 16 KiB",
        ),
        Ok(text) => Outcome::Arbitrated(String::from_utf8_lossy(text).into_owned()),
        Err(outcome) => outcome.clone(),
    })
}
