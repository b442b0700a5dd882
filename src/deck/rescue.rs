//! Helping a loop that does not get there by itself.

use color_eyre::eyre::{Result, bail, eyre};

use super::steer::under;
use super::{Deck, allowed};
use crate::ids::TaskId;
use crate::task::{Event, Offer, RemedyKind, Role, Status, Task, WorktreeState};

impl Deck {
    /// The task under today's config, which a rescue would take up.
    pub fn as_configured(&self, id: &TaskId) -> Result<Task> {
        let task = self.task(id)?;
        allowed(task.check_rescuable())?;
        let task = under(&task, self.reconfigured(&task)?)?;
        if let Some(why) = self.context.exhausted(&task) {
            bail!("{id} has no budget left for a remedy: {why}; raise it under [limits]");
        }
        Ok(task)
    }

    /// Applies the remedy `with`, or the one that fits. A running task is stopped first.
    pub fn rescue(&self, id: &TaskId, with: Option<RemedyKind>) -> Result<Offer> {
        let task = self.as_configured(id)?;
        let offer = allowed(task.offer(with))?;
        let role = match offer.kind {
            RemedyKind::Escalate => Role::Escalate,
            RemedyKind::Arbitrate => Role::Arbitrate,
            RemedyKind::Narrow => Role::Review,
            RemedyKind::Restart => Role::Implement,
        };
        if let Some(config) = self.context.config_of(&task)? {
            config.require_installed(&task.policy.roles.get(role).agent)?;
        }
        self.stop_if_running(&task)?;
        self.steer(id, |task| {
            allowed(task.check_steerable().and(task.offer(Some(offer.kind))))?;
            let began = self.context.begin_remedy(task, offer.kind, true)?;
            let mut after = task.clone();
            (after.apply_unrecorded(began.clone())).map_err(|why| eyre!(why))?;
            let drops_edits = task.worktree == WorktreeState::Current
                && after.worktree == WorktreeState::Stale
                && self.context.is_edited(task)?;
            let caution = drops_edits.then(|| Event::Noticed {
                text: format!(
                    "{} left out the edits made by hand in the worktree",
                    offer.kind.name()
                ),
                caution: true,
            });
            Ok([began].into_iter().chain(caution).collect())
        })?;
        Ok(offer)
    }

    /// Goes on from another attempt. A running task is stopped first.
    pub fn choose(&self, id: &TaskId, attempt: u32) -> Result<()> {
        let task = self.task(id)?;
        allowed(task.decide_choose(attempt))?;
        self.reconfigured(&task)?;
        self.stop_if_running(&task)?;
        self.steer(id, |task| {
            allowed(task.check_steerable().and(task.decide_choose(attempt)))
        })
    }

    /// Records a ruling for the agents to come. It starts nothing.
    pub fn decide(&self, id: &TaskId, text: &str) -> Result<Task> {
        let mut journal = self.journal(id)?;
        journal.transact(|task| allowed(task.record_decision(text)))?;
        Ok(journal.into_task())
    }

    pub(super) fn stop_if_running(&self, task: &Task) -> Result<()> {
        if task.status == Status::Running {
            self.kill(&[task.id().to_owned()])?;
        }
        Ok(())
    }
}
