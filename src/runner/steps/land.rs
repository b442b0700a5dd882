//! The landing step: has `landing` try, and records what came of it.

use color_eyre::eyre::{OptionExt, Result};

use super::{StepContext, gate, pull_request};
use crate::ids::CommitId;
use crate::landing::{self, Approval, Candidate, LandError};
use crate::process::Log;
use crate::runner::handle::Progress;
use crate::runner::message;
use crate::task::{Landing, Outcome, Reason, Round, Status, Strategy, Task, ref_for, short};
use crate::workdir::TaskContext;

/// How often a landing starts again because the base moved under it.
const MAX_RESTARTS: usize = 3;

pub fn run(step: &mut StepContext, log: &mut Log) -> Result<Outcome> {
    let approval = step
        .task
        .approval
        .clone()
        .ok_or_eyre("nothing is approved")?;
    let round = step
        .task
        .round(approval.round)
        .cloned()
        .ok_or_eyre("the approved round is gone")?;
    let mut landed = Err(LandError::BaseMoved);
    for _ in 0..=MAX_RESTARTS {
        if matches!(landed, Err(LandError::BaseMoved))
            && step.context.ended_as(&step.task)?.is_none()
        {
            landed = try_landing(step, &round, log);
        }
    }
    // Whatever was reported, only the base or the forge says that it landed.
    if let Some(status) = step.context.ended_as(&step.task)? {
        step.stop = Some((status, None));
        return Ok(Outcome::Finished);
    }
    let base = step.task.spec.base.clone();
    let (reason, why) = match landed {
        Err(LandError::Cancelled) => {
            step.stop = Some((Status::Interrupted, None));
            return Ok(Outcome::Cancelled);
        }
        Err(LandError::Stopped(reason, why)) => (Some(reason), why),
        Err(LandError::Red) => {
            // Should it pass on another try, whoever approves it again has been told.
            let text = format!("the gate has been red on this commit merged with {base}");
            step.report(Progress::Caution {
                commit: round.commit.id,
                text,
            })?;
            let why = "the gate is red on the merged tree".to_owned();
            (Some(Reason::MergeGate), why)
        }
        Err(LandError::Cautions(cautions)) => {
            let why = format!("{}; approve it again to accept that", cautions.join("; "));
            for text in cautions {
                log.line(&text);
                let commit = round.commit.id.clone();
                step.report(Progress::Caution { commit, text })?;
            }
            (None, why)
        }
        Err(LandError::Refused(why)) => (None, why),
        Ok(()) | Err(LandError::BaseMoved) => {
            let why = format!(
                "{base} moved under each of {} attempts; approve it again when the branch is quieter",
                MAX_RESTARTS + 1
            );
            (None, why)
        }
    };
    if let Some(reason) = reason {
        step.stop = Some((Status::Attention(reason), Some(why)));
        return Ok(Outcome::Finished);
    }
    log.line(&why);
    let (notice, status, detail) = Task::after_refusal(approval.before, &why);
    if step
        .task
        .notices
        .last()
        .is_none_or(|last| last.text != notice)
    {
        step.notice(notice)?;
    }
    step.stop = Some((status, detail));
    Ok(Outcome::Refused(why))
}

fn try_landing(step: &mut StepContext, round: &Round, log: &mut Log) -> Result<(), LandError> {
    let (context, base) = (step.task_context(), step.task.spec.base.clone());
    let onto = (context.repo.branch_tip(&base)?)
        .ok_or_else(|| LandError::Refused(format!("the base branch {base} no longer exists")))?;
    log.line(&format!(
        "merging {} onto {base} at {}",
        short(&round.commit.id),
        short(&onto)
    ));
    step.save_and_reset("edits made during the landing were set aside")?;
    let checked = checked_candidate(step, &context, round, &onto, log);
    step.come_back("files that changed during the landing were set aside")?;
    let candidate = checked?;
    if step.cancel.is_set() {
        return Err(LandError::Cancelled);
    }
    for text in &candidate.notices {
        step.notice(text.clone())?;
    }
    let landing = Progress::Landing(Landing {
        onto: onto.clone(),
        commit: candidate.commit.clone(),
    });
    if candidate.commit == onto {
        return Ok(step.report(landing)?);
    }
    (context.repo).pin(&ref_for(step.task.id(), "landed"), &candidate.commit)?;
    if context.policy.merge.strategy == Strategy::Pr {
        return match pull_request::open(step, round, &candidate.commit, log) {
            Err(_) if step.cancel.is_set() => Err(LandError::Cancelled),
            opened => Ok(opened?),
        };
    }
    step.report(landing)?;
    landing::publish(&context, &base, &candidate, log)
}

fn checked_candidate(
    step: &StepContext,
    context: &TaskContext,
    round: &Round,
    onto: &CommitId,
    log: &mut Log,
) -> Result<Candidate, LandError> {
    let task = &step.task;
    let approval = Approval {
        round,
        message: message::landing_commit(task, round),
        cautions: task.cautions_for(round),
        base: &task.spec.base,
        branch: task.branch(),
        worktree: step.worktree()?,
        never_commit: &task.never_commit,
        needs_worktree: task.needs_worktree(round),
        red_trees: gate::red_trees(step)?,
        may_be_automatic: task.may_auto_merge(),
    };
    let mut candidate = landing::prepare(context, onto, &approval, log)?;
    landing::check(context, &approval, &mut candidate, log)?;
    Ok(candidate)
}
