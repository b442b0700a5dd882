//! The landing step: has `landing` try, and records what came of it.

use color_eyre::eyre::{OptionExt, Result};

use super::{Flow, Runner, message};
use crate::landing::{self, Approval, Candidate, LandError};
use crate::process::Log;
use crate::task::{
    Event, Landing, Outcome, Reason, Round, Status, StepKind, Strategy, Task, ref_for, short,
};
use crate::workdir::TaskContext;

/// How often a landing starts again because the base moved under it.
const MAX_RESTARTS: usize = 3;

impl Runner {
    pub(super) fn land(&mut self) -> Result<Flow> {
        let approval = self
            .task()
            .approval
            .clone()
            .ok_or_eyre("nothing is approved")?;
        let round = self
            .task()
            .round(approval.round)
            .cloned()
            .ok_or_eyre("the approved round is gone")?;
        let mut log = self.begin(StepKind::Land, None)?;
        let mut landed = Err(LandError::BaseMoved);
        for _ in 0..=MAX_RESTARTS {
            if matches!(landed, Err(LandError::BaseMoved))
                && self.site.ended_as(self.task())?.is_none()
            {
                landed = self.try_landing(&round, &mut log);
            }
        }
        // Whatever was reported, only the base or the forge says that it landed.
        if let Some(status) = self.site.ended_as(self.task())? {
            let finished = Event::StepEnded {
                outcome: Outcome::Finished,
                usage: None,
            };
            self.journal.append(
                (status == Status::Merged)
                    .then_some(Event::Merged)
                    .into_iter()
                    .chain([finished]),
            )?;
            self.site.finish_landing(&mut self.journal)?;
            return Ok(Flow::Stop(status, None));
        }
        let base = self.task().spec.base.clone();
        let (reason, why) = match landed {
            Err(LandError::Cancelled) => {
                self.end(Outcome::Cancelled)?;
                return Ok(Flow::Stop(Status::Interrupted, None));
            }
            Err(LandError::Stopped(reason, why)) => (Some(reason), why),
            Err(LandError::Red) => {
                // Should it pass on another try, whoever approves it again has been told.
                let text = format!("the gate has been red on this commit merged with {base}");
                self.caution(round.commit.id, text)?;
                let why = "the gate is red on the merged tree".to_owned();
                (Some(Reason::MergeGate), why)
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
            drop(log);
            self.end(Outcome::Finished)?;
            return Ok(Flow::Stop(Status::Attention(reason), Some(why)));
        }
        log.line(&why);
        drop(log);
        let (notice, status, detail) = Task::after_refusal(approval.before, &why);
        self.journal.append([notice])?;
        self.end(Outcome::Refused(why))?;
        Ok(Flow::Stop(status, detail))
    }

    fn try_landing(&mut self, round: &Round, log: &mut Log) -> Result<(), LandError> {
        let (context, base) = (self.context(), self.task().spec.base.clone());
        let onto = (context.repo.branch_tip(&base)?).ok_or_else(|| {
            LandError::Refused(format!("the base branch {base} no longer exists"))
        })?;
        log.line(&format!(
            "merging {} onto {base} at {}",
            short(&round.commit.id),
            short(&onto)
        ));
        self.save_and_reset("edits made during the landing were set aside")?;
        let checked = self.checked_candidate(&context, round, &onto, log);
        self.come_back("files that changed during the landing were set aside")?;
        let candidate = checked?;
        if self.cancel.is_set() {
            return Err(LandError::Cancelled);
        }
        let notices = candidate.notices.iter().map(|text| Event::Noticed {
            text: text.clone(),
            caution: false,
        });
        let landing = Event::Landing(Landing {
            onto: onto.clone(),
            commit: candidate.commit.clone(),
        });
        if candidate.commit == onto {
            return Ok(self.journal.append(notices.chain([landing]))?);
        }
        (context.repo).pin(&ref_for(self.task().id(), "landed"), &candidate.commit)?;
        if context.policy.merge.strategy == Strategy::Pr {
            self.journal.append(notices)?;
            return match self.open_pull_request(round, &candidate.commit, log) {
                Err(_) if self.cancel.is_set() => Err(LandError::Cancelled),
                opened => Ok(opened?),
            };
        }
        self.journal.append(notices.chain([landing]))?;
        landing::publish(&context, &base, &candidate, log)
    }

    fn checked_candidate(
        &self,
        context: &TaskContext,
        round: &Round,
        onto: &str,
        log: &mut Log,
    ) -> Result<Candidate, LandError> {
        let task = self.task();
        let approval = Approval {
            round,
            message: message::landing_commit(task, round),
            cautions: task.cautions_for(round),
            base: &task.spec.base,
            branch: task.branch(),
            worktree: self.worktree()?,
            never_commit: &task.never_commit,
            needs_worktree: task.needs_worktree(round),
        };
        let mut candidate = landing::prepare(context, onto, &approval, log)?;
        landing::check(context, &approval, &mut candidate, log)?;
        Ok(candidate)
    }
}
