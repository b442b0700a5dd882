//! Lands an approved commit: merged onto today's base, committed as the user, gated, and only then
//! made the base's tip or a pull request.

use color_eyre::eyre::{OptionExt, Result};

use super::{Flow, Runner};
use crate::git::Advance;
use crate::process::Log;
use crate::store::Lock;
use crate::task::{
    Event, Landing, Outcome, Reason, Round, Status, StepKind, Strategy, ref_for, short,
};

/// How often a landing starts again because the base moved under it.
const MAX_RESTARTS: usize = 3;

/// Why an attempt did not land.
pub(super) enum Halt {
    BaseMoved,
    Cancelled,
    /// Nothing is wrong with the change: the task stays as it was.
    Refused(String),
    Stopped(Reason, String),
}

/// Before the base has moved, any failure is a refusal.
impl From<color_eyre::Report> for Halt {
    fn from(error: color_eyre::Report) -> Self {
        Self::Refused(format!("{error:#}"))
    }
}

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
        let mut landed = Err(Halt::BaseMoved);
        for _ in 0..=MAX_RESTARTS {
            if matches!(landed, Err(Halt::BaseMoved)) && self.site.ended_as(self.task())?.is_none()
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
        let base = &self.task().spec.base;
        let (outcome, status, detail) = match landed {
            Err(Halt::Cancelled) => (Outcome::Cancelled, Status::Interrupted, None),
            Err(Halt::Stopped(reason, why)) => {
                (Outcome::Finished, Status::Attention(reason), Some(why))
            }
            Err(Halt::Refused(why)) => {
                (Outcome::Refused(why), approval.before.0, approval.before.1)
            }
            Ok(()) | Err(Halt::BaseMoved) => {
                let why = format!(
                    "{base} moved under each of {} attempts; approve it again when the branch is quieter",
                    MAX_RESTARTS + 1
                );
                (Outcome::Refused(why), approval.before.0, approval.before.1)
            }
        };
        if let Outcome::Refused(why) = &outcome {
            log.line(why);
            self.notice(format!("not landed: {why}"), false)?;
        }
        drop(log);
        self.end(outcome)?;
        Ok(Flow::Stop(status, detail))
    }

    fn try_landing(&mut self, round: &Round, log: &mut Log) -> Result<(), Halt> {
        let (repo, base) = (self.site.repo.clone(), self.task().spec.base.clone());
        let onto = repo
            .branch_tip(&base)?
            .ok_or_else(|| Halt::Refused(format!("the base branch {base} no longer exists")))?;
        log.line(&format!(
            "merging {} onto {base} at {}",
            short(&round.commit.id),
            short(&onto)
        ));
        let tree = self.merged_tree(round, &onto)?;
        if tree == repo.tree_of(&onto)? {
            self.notice(
                format!("{base} already held this change, so nothing was added to it"),
                false,
            )?;
            return Ok(self.journal.append([Event::Landing(Landing {
                commit: onto.clone(),
                onto,
            })])?);
        }
        let commit = self.checked_commit(round, &onto, &tree, log)?;
        if self.cancel.is_set() {
            return Err(Halt::Cancelled);
        }
        repo.pin(&ref_for(self.task().id(), "landed"), &commit)?;
        if self.task().policy.merge.strategy == Strategy::Pr {
            return self
                .open_pull_request(round, &commit, log)
                .map_err(|error| {
                    if self.cancel.is_set() {
                        Halt::Cancelled
                    } else {
                        error.into()
                    }
                });
        }
        self.journal.append([Event::Landing(Landing {
            onto: onto.clone(),
            commit: commit.clone(),
        })])?;
        let moving = Lock::wait(&self.site.base_lock())?;
        match repo.advance(&base, &onto, &commit, moving.file())? {
            Advance::Done => {
                log.line(&format!("{base} is now at {}", short(&commit)));
                Ok(())
            }
            Advance::Moved => Err(Halt::BaseMoved),
            Advance::Refused(why) => Err(Halt::Refused(why)),
        }
    }

    fn merged_tree(&self, round: &Round, onto: &str) -> Result<String, Halt> {
        let (repo, commit) = (&self.site.repo, &round.commit);
        let tree = if commit.fork == onto {
            commit.tree.clone()
        } else {
            let merged = repo.merge(&commit.fork, onto, &commit.id)?;
            if !merged.conflicts.is_empty() {
                return Err(Halt::Stopped(
                    Reason::Conflict,
                    format!("both changed {}", merged.conflicts.join(", ")),
                ));
            }
            merged.tree
        };
        self.check_for_markers(onto, &tree)?;
        Ok(tree)
    }

    pub(super) fn check_for_markers(&self, onto: &str, tree: &str) -> Result<(), Halt> {
        let marked = self.site.repo.conflict_markers(onto, tree)?;
        if !marked.is_empty() {
            let files = marked.join(", ");
            return Err(Halt::Refused(format!(
                "it would land conflict markers in {files}; reject it, or remove them in its worktree and resume"
            )));
        }
        Ok(())
    }
}
