//! Whether a task has ended, and what follows its end. Runners, verbs and recovery share these.

use color_eyre::eyre::Result;

use super::RepoContext;
use crate::store::{Journal, Lock};
use crate::task::{Event, Status, Task};

impl RepoContext {
    /// `merged` or `pr-open`, if the task has got that far, whatever its journal had time to say.
    pub fn ended_as(&self, task: &Task) -> Result<Option<Status>> {
        if task.status.has_ended() {
            return Ok(Some(task.status));
        }
        Ok(self.base_holds(task)?.then_some(Status::Merged))
    }

    pub fn base_holds(&self, task: &Task) -> Result<bool> {
        let Some(landing) = &task.landing else {
            return Ok(false);
        };
        if let Some(tracking) = &landing.pushed_to {
            let tip = self.repo.resolve(tracking)?;
            return tip.map_or(Ok(false), |tip| {
                self.repo.is_ancestor(&landing.commit, &tip)
            });
        }
        let holds = || match self.repo.branch_tip(&task.spec.base)? {
            Some(tip) => Ok(tip == landing.commit || self.repo.is_ancestor(&landing.commit, &tip)?),
            None => Ok(false),
        };
        // A move that has happened is final, however long the user's hooks go on after it.
        let once_moved = !task.undoing;
        if holds()? == once_moved {
            return Ok(once_moved);
        }
        let _at_rest = Lock::wait(&self.store.base_lock())?;
        holds()
    }

    pub fn finish_landing(&self, journal: &mut Journal) -> Result<()> {
        let lessons = journal
            .task()
            .approval
            .as_ref()
            .map(|approval| approval.lessons.clone())
            .unwrap_or_default();
        self.finish(journal, &lessons, "with its approval")
    }

    /// What follows a task's end. Failing at it does not undo that end, so it is only noted.
    pub fn finish(&self, journal: &mut Journal, lessons: &[String], admitted: &str) -> Result<()> {
        let events = self
            .admit(journal, lessons, admitted)
            .and_then(|()| self.release_workdir(journal.task()));
        journal.append(events.unwrap_or_else(|error| {
            let text = format!(
                "its worktree or branch is still there, and `loopdeck clean` tries again: {error:#}"
            );
            vec![Event::Noticed {
                text,
                caution: false,
            }]
        }))
    }
}
