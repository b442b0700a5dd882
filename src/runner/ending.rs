//! Whether a task has ended, and what follows its end. Runners, verbs and recovery share these.

use color_eyre::eyre::Result;

use super::RepoContext;
use crate::landing;
use crate::process::Cancel;
use crate::store::{Journal, Lock};
use crate::task::{Event, Landing, Status, Task};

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

    /// A push that a kill cut off may have arrived since. Records that, and returns whether it has.
    pub fn catch_up_with_push(&self, journal: &mut Journal) -> Result<bool> {
        let task = journal.task();
        let was_pushing = task
            .landing
            .as_ref()
            .is_some_and(|it| it.pushed_to.is_some());
        if !was_pushing || task.status.has_ended() || task.runner.is_some() {
            return Ok(false);
        }
        // If the remote cannot say, the next landing looks again.
        if let Some(upstream) = self.upstream_of(task)? {
            let _ = self.fetch(task, &upstream, &Cancel::never());
        }
        if !self.base_holds(task)? {
            return Ok(false);
        }
        let merged = Event::Stopped {
            status: Status::Merged,
            detail: None,
        };
        journal.transact(|task| Ok(Vec::from_iter(task.runner.is_none().then_some(merged))))?;
        let (task, repo) = (journal.task(), &self.repo);
        let (base, local) = (&task.spec.base, self.local_tip(task)?);
        if let Some(Landing { commit, .. }) = &task.landing
            && !repo.is_ancestor(commit, &local)?
            && landing::publish(&self.task_context(task), base, &local, commit).is_err()
        {
            journal.append([Event::Noticed {
                text: format!(
                    "it is pushed, but your {base} was left as it was; `git pull` brings it in"
                ),
                caution: false,
            }])?;
        }
        self.finish_landing(journal).map(|()| true)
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
