//! Runs the commands that prove findings, where and as a gate runs.

use color_eyre::eyre::Result;
use serde::{Deserialize, Serialize};

use super::Gate;
use crate::ids::CommitId;
use crate::process::{Exit, Log};
use crate::remote::{self, Work};
use crate::text::without_controls;
use crate::workdir::{Kind, TaskContext};

#[derive(Serialize, Deserialize)]
pub struct ProofRun {
    pub exit: Exit,
    pub output: String,
}

/// Each of `commands` finds the files of `commit`. There are no runs if setup fails, since any test
/// would then fail. `None` when cancelled.
pub fn run_proofs(
    context: &TaskContext,
    commit: &CommitId,
    commands: &[String],
    log: &mut Log,
) -> Result<Option<Vec<ProofRun>>> {
    if let Some(worker) = &context.policy.gate.worker {
        let work = Work::Proofs(commands.to_vec());
        return remote::check(context, worker, commit, work, false, log);
    }
    let gate = Gate {
        context,
        commands,
        is_landing: false,
    };
    let Some(_slot) = gate.slot(log)? else {
        return Ok(None);
    };
    let workdir = context.borrow(Kind::Trial, commit)?;
    let set_up = context.set_up_exactly(&workdir, commit, log)?;
    let (mut runs, limit) = (Vec::new(), context.policy.gate.timeout);
    for command in commands.iter().filter(|_| set_up.failed.is_none()) {
        let (exit, output) = context.run_command("proof", command, workdir.path(), limit, log)?;
        let output = without_controls(&output);
        runs.push(ProofRun { exit, output });
        workdir.restore(None, commit, &set_up.never_commit)?;
    }
    Ok(Some(runs).filter(|_| !context.cancel.is_set()))
}
