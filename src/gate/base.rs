//! Gates the base, to tell a task's fault from one that was there already.

use std::fs;

use color_eyre::eyre::Result;
use jiff::Timestamp;

use super::Gate;
use crate::ids::CommitId;
use crate::process::Log;
use crate::store::{wait_for, write_atomically};
use crate::task::short;
use crate::workdir::FailedCommand;

pub enum BaseVerdict {
    Green,
    Red,
    SetupFailed(FailedCommand),
    Cancelled,
}

/// Tasks share one verdict for each commit. A red one counts only if it was reached after `since`,
/// because an outage passes. For a landing, so does a green one, because an outage begins.
pub fn check_base(
    gate: &Gate,
    commit: &CommitId,
    since: Timestamp,
    log: &mut Log,
) -> Result<BaseVerdict> {
    let context = gate.context;
    let settings = context.policy.gate_settings(gate.commands);
    let file = context.store.base_gate_file(commit, &settings);
    let Some(_alone) = wait_for(&file.with_extension("lock"), &context.cancel)? else {
        return Ok(BaseVerdict::Cancelled);
    };
    let known = fs::read_to_string(&file).unwrap_or_default();
    if let [colour, task, at] = known.split(' ').collect::<Vec<_>>()[..]
        && (colour == "green" && !gate.is_landing
            || at.parse::<Timestamp>().is_ok_and(|at| at > since))
    {
        let commit = short(commit);
        log.line(&format!(
            "the gate is {colour} on {commit}, as found for {task}"
        ));
        return Ok(match colour {
            "green" => BaseVerdict::Green,
            _ => BaseVerdict::Red,
        });
    }
    log.line(&format!(
        "gating {} without this task's change",
        short(commit)
    ));
    let Some(verdict) = gate.in_clean_checkout(commit, log)? else {
        return Ok(BaseVerdict::Cancelled);
    };
    let (colour, found) = match (verdict.is_green(), verdict.failed_setup) {
        (_, Some(failed)) => return Ok(BaseVerdict::SetupFailed(failed)),
        (true, None) => ("green", BaseVerdict::Green),
        (false, None) => ("red", BaseVerdict::Red),
    };
    let line = format!("{colour} {} {}", context.task, Timestamp::now());
    write_atomically(&file, line.as_bytes())?;
    Ok(found)
}
