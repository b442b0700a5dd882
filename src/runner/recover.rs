//! Tells the truth about a task whose runner died.

use color_eyre::eyre::{Report, Result};

use super::RepoContext;
use crate::process;
use crate::store::{Journal, Lock};
use crate::task::{Event, Row, Status, Task};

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

    pub(super) fn finish_landing(&self, journal: &mut Journal) -> Result<()> {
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

    /// The row as it is once a dead runner has been accounted for. Starts nothing.
    pub fn checked(&self, row: Row) -> Row {
        let is_held = row.runner.is_some() || row.undoing;
        if !is_held || row.is_damaged() {
            return row;
        }
        // Whoever is recovering holds the run lock, and must not be taken for the runner.
        let _turn = Lock::wait(&self.store.recovery_lock(&row.id));
        if self.store.has_live_runner(&row.id).unwrap_or(true) {
            return row;
        }
        match self.recover(&row.id) {
            Ok(()) => self.store.row(&row.id).unwrap_or(row),
            // On a full disk the truth cannot be recorded, but it can still be told.
            Err(error) => self
                .as_if_recovered(&row.id, &error)
                .map_or(row, |task| task.row()),
        }
    }

    /// The task that a recovery which failed with `error` would have left.
    fn as_if_recovered(&self, id: &str, error: &Report) -> Option<Task> {
        let mut task = Journal::open(&self.store, id).ok()?.into_task();
        let event = match self.base_holds(&task) {
            Ok(false) if task.undoing => Event::Undone {
                never_commit: task.never_commit.clone(),
            },
            _ => Event::Stopped {
                status: self
                    .ended_as(&task)
                    .ok()
                    .flatten()
                    .unwrap_or(Status::Interrupted),
                detail: Some(format!("{error:#}")),
            },
        };
        task.apply_unrecorded(event).ok().map(|()| task)
    }

    fn recover(&self, id: &str) -> Result<()> {
        let mut journal = Journal::open(&self.store, id)?;
        let mut held = None;
        journal.transact(|task| {
            if task.runner.is_some() || task.undoing {
                held = Lock::try_take(&self.store.run_lock(id))?;
            }
            Ok(Vec::new())
        })?;
        if held.is_none() {
            return Ok(());
        }
        process::await_idle(&self.owner(journal.task()));
        let task = journal.task();
        // If these fail, the task's end and the next setup try again.
        let _ = self.release_gates(task);
        let _ = self.context(task).recover_shared();
        if task.undoing && !self.base_holds(task)? {
            return journal.append([Event::Undone {
                never_commit: task.never_commit.clone(),
            }]);
        }
        let ended = self.ended_as(task)?;
        if ended.is_some() {
            self.finish_landing(&mut journal)?;
        }
        journal.transact(|task| {
            // Free before the stop can be seen, or a prompt `resume` could launch no runner.
            drop(held);
            let stopped = if task.kill_requested {
                Status::Killed
            } else {
                Status::Interrupted
            };
            Ok(vec![Event::Stopped {
                status: ended.unwrap_or(stopped),
                detail: None,
            }])
        })
    }
}
