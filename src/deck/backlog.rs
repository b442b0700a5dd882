//! Changing what is to be done, and when.

use color_eyre::eyre::{Result, WrapErr, bail};

use super::{Deck, allowed};
use crate::forge::{self, PullState};
use crate::ids::TaskId;
use crate::store::{Journal, Lock};
use crate::task::{Amendment, Event, Reason, Status, Task, WorktreeState, cycle_through, ref_for};

impl Deck {
    /// Says what came of it. A running task whose wording changes is stopped, and goes on from there.
    pub fn edit(&self, id: &TaskId, wanted: &Amendment) -> Result<&'static str> {
        let task = self.task(id)?;
        let change = allowed(task.check_amendment(wanted))?;
        if change == Amendment::default() {
            return Ok("nothing was changed");
        }
        // Two edits at once could close a cycle between them.
        let _alone = Lock::wait(&self.context.store.lock_path("add"))?;
        self.check_after(id, change.after.as_deref().unwrap_or_default())?;
        let is_stopped_for_it = change.rewords() && task.status == Status::Running;
        if !is_stopped_for_it && !task.goes_on_after(&change) {
            self.journal(id)?
                .transact(|task| allowed(task.decide_amend(&change)))?;
            self.schedule()?;
            return Ok(match task.status.is_busy() || !change.rewords() {
                true => "changed",
                false => "changed; it stays stopped until you resume it",
            });
        }
        self.reconfigured(&task)?;
        // So that a running task keeps its slot.
        let no_launches = Lock::wait(&self.context.store.lock_path("schedule"))?;
        if is_stopped_for_it {
            self.stop(std::slice::from_ref(id), Some(&no_launches))?;
        }
        let changed = self.steer_unscheduled(id, |task| {
            let mut events = allowed(task.decide_amend(&change))?;
            if is_stopped_for_it && task.status == Status::Killed {
                let (rounds, note) = (None, None);
                events.extend([Event::Resumed { rounds, note }, Event::StartedNow]);
            }
            Ok(events)
        });
        drop(no_launches);
        changed.and(self.schedule())?;
        Ok(match task.status {
            Status::Ready => "changed; it goes back to review",
            Status::Running => "changed; its step starts again with that, and keeps its edits",
            _ => "changed; it goes on",
        })
    }

    fn check_after(&self, id: &TaskId, after: &[TaskId]) -> Result<()> {
        if let Some(unknown) = after.iter().find(|it| !self.context.store.exists(it)) {
            return Err(self.unknown(unknown));
        }
        let waits_of = |id: &TaskId| {
            let row = self.row(id);
            row.map(|row| [row.waits_for, Vec::from_iter(row.on)].concat())
                .unwrap_or_default()
        };
        match cycle_through(id, after, waits_of) {
            Some(cycle) => bail!(
                "that is a cycle, so these could never start: {}",
                cycle.join(" after ")
            ),
            None => Ok(()),
        }
    }

    pub fn set_commit_message(&self, id: &TaskId, text: &str) -> Result<()> {
        self.journal(id)?
            .transact(|task| allowed(task.decide_commit_message(text)))
    }

    /// Starts a queued task, even past `max_parallel`. One that has just started is left alone.
    pub fn start_now(&self, id: &TaskId) -> Result<()> {
        self.journal(id)?.transact(|task| {
            if task.runner.is_some() || task.status == Status::Merging {
                return Ok(Vec::new());
            }
            let mut unmerged = task.row().waits_for;
            unmerged.retain(|it| {
                self.context
                    .store
                    .row(it)
                    .is_none_or(|row| row.status != Status::Merged)
            });
            allowed(task.decide_start_now(&unmerged))
        })?;
        self.schedule()
    }

    /// Brings a discarded task back as it was, with its worktree and what that held.
    pub fn undiscard(&self, id: &TaskId) -> Result<Task> {
        let mut journal = self.journal(id)?;
        allowed(journal.task().check_discarded())?;
        let alone = Lock::wait(&self.context.store.run_lock(id))?;
        journal.refresh()?;
        let had_work = allowed(journal.task().check_discarded())?.worktree != WorktreeState::Stale;
        if let Some(url) = journal
            .task()
            .pull_request
            .clone()
            .filter(|_| journal.task().was_closed())
        {
            if forge::pull_request_state(self.checkout(), &url)? == PullState::Closed {
                bail!("{url} is closed; reopen it first");
            }
            journal.append([Event::PullRequestOpened { url }])?;
            return self.wait_again_for(id).map(|()| journal.into_task());
        }
        let saved = self.context.repo.resolve(&ref_for(id, "discarded"))?;
        let never_commit = match journal.task().has_open_attempts() {
            true => Vec::new(),
            false => (self.bring_worktree_back(&mut journal, saved.filter(|_| had_work)))
                .wrap_err_with(|| {
                    format!("{id} stays discarded, since its worktree cannot be made")
                })?,
        };
        journal.append([Event::Undiscarded { never_commit }])?;
        drop(alone);
        self.wait_again_for(id)?;
        Ok(self.with_hand_edits(journal.into_task()))
    }

    /// Queues the tasks that stopped because they came after a discarded one.
    fn wait_again_for(&self, id: &TaskId) -> Result<()> {
        let is_stranded = |status| status == Status::Attention(Reason::Dependency);
        for row in self.context.store.rows()? {
            if is_stranded(row.status)
                && (row.waits_for.contains(id) || row.on.as_ref() == Some(id))
            {
                self.queue(&mut Journal::open(&self.context.store, &row.id)?, |task| {
                    let after = Some(task.spec.after.clone());
                    let again = Event::Amended(Amendment {
                        after,
                        ..Amendment::default()
                    });
                    Ok(Vec::from_iter(is_stranded(task.status).then_some(again)))
                })?;
            }
        }
        self.schedule()
    }
}
