//! Stopping loops and sending them on again.

use std::time::{Duration, Instant};

use color_eyre::eyre::{Result, bail, eyre};

use super::{Deck, allowed};
use crate::ids::TaskId;
use crate::process::{ProcessId, await_idle};
use crate::store::{Journal, Lock};
use crate::task::{Event, Pause, RerunFrom, Status, Task, ref_for};

/// A runner ends its step's processes sooner than this. One that has not is stuck, and is killed.
/// Its guard then needs up to 2 s more, and `kill` has 5 s in all.
const RUNNER_GRACE: Duration = Duration::from_millis(2_800);
/// For one that waits for a worker to send an agent's edits back.
const WORKER_GRACE: Duration = Duration::from_secs(15);
const KILL_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct Rerun {
    /// The last, if not given.
    pub round: Option<u32>,
    pub from: RerunFrom,
    pub agent: Option<String>,
    pub note: Option<String>,
    /// Go on looping after that round.
    pub keep_going: bool,
}

/// The task as it is once `configured` has been recorded.
pub(super) fn under(task: &Task, configured: Option<Event>) -> Result<Task> {
    let mut task = task.clone();
    if let Some(event) = configured {
        task.apply_unrecorded(event).map_err(|why| eyre!(why))?;
    }
    Ok(task)
}

impl Deck {
    /// Records a decision that starts work, under today's config.
    pub(super) fn steer(
        &self,
        id: &TaskId,
        decide: impl Fn(&Task) -> Result<Vec<Event>>,
    ) -> Result<()> {
        self.steer_unscheduled(id, decide)?;
        self.schedule()
    }

    pub(super) fn steer_unscheduled(
        &self,
        id: &TaskId,
        decide: impl Fn(&Task) -> Result<Vec<Event>>,
    ) -> Result<()> {
        let mut journal = self.journal(id)?;
        self.context.catch_up_with_push(&mut journal)?;
        // A refusal says more than a fault in the config.
        let configured = (self.reconfigured(journal.task()))
            .or_else(|fault| decide(journal.task()).and(Err(fault)))?;
        self.queue(&mut journal, |task| {
            let decided = decide(&under(task, configured.clone())?)?;
            Ok(configured.into_iter().chain(decided).collect())
        })
    }

    /// The reasons become criteria. For a task that waits with a plan, they go to the planner.
    pub fn reject(&self, id: &TaskId, reasons: &[String]) -> Result<()> {
        self.steer(id, |task| allowed(task.decide_reject(reasons)))
    }

    /// `rounds` allows that many more.
    pub fn resume(&self, id: &TaskId, rounds: Option<u32>, note: Option<String>) -> Result<()> {
        let mut journal = self.journal(id)?;
        if self.context.catch_up_with_push(&mut journal)? {
            return self.schedule();
        }
        let task = journal.task().clone();
        // `takeover` was killed before it could say so.
        if task.status == Status::Ready && self.context.is_left_as_it_was(&task)? {
            let _alone = self.lock_against_takeover(id)?;
            journal.append([Event::HandedBack])?;
            if task.waiting_messages().is_empty() {
                return Ok(());
            }
        }
        let edited = task.status == Status::Ready && self.context.is_edited(&task)?;
        if task.status == Status::Parked(Pause::RateLimit) {
            // The user may know better, having changed plan or account.
            let account = self.context.account()?;
            let seats = task.policy.roles.all().map(|(_, seat)| &seat.agent);
            let stand_in = task.state.agent_override.iter().map(|it| &it.agent);
            (seats.chain(stand_in)).for_each(|agent| account.forget_limit(&agent.name));
        }
        self.steer(id, |task| {
            allowed(task.decide_resume(rounds, note.clone(), edited))
        })
    }

    /// Starts the tasks that stopped because what they come after had not been pulled, if it has been.
    pub(super) fn start_after_pull(&self) -> Result<()> {
        for row in self
            .context
            .store
            .rows()?
            .iter()
            .filter(|row| row.status == Status::Attention(crate::task::Reason::Dependency))
        {
            if self
                .context
                .missing_dependency(&self.task(&row.id)?)
                .is_ok_and(|why| why.is_none())
            {
                self.resume(&row.id, None, None)?;
            }
        }
        Ok(())
    }

    /// A running task is stopped first. Returns the round's number.
    pub fn rerun(&self, id: &TaskId, how: &Rerun) -> Result<u32> {
        let task = self.task(id)?;
        if task.status != Status::Running {
            allowed(task.check_steerable())?;
        }
        let (round, role) = allowed(task.rerun_target(how.round, how.from))?;
        let config = crate::config::Config::load(
            &self.context.checkout_of(&task),
            task.spec.preset.as_deref(),
        )?;
        let agent = how
            .agent
            .as_ref()
            .map(|name| config.agent_for(role, name))
            .transpose()?
            .map(Box::new);
        self.reconfigured(&task)?;
        self.stop_if_running(&task)?;
        self.steer(id, |task| {
            allowed(
                task.check_steerable()
                    .and_then(|()| task.rerun_target(Some(round), how.from)),
            )?;
            Ok(vec![Event::Rerun {
                round,
                from: how.from,
                agent: agent.clone(),
                note: how.note.clone(),
                keep_going: how.keep_going,
            }])
        })?;
        Ok(round)
    }

    /// `what` is a finding's or a criterion's id.
    pub fn dismiss(&self, id: &TaskId, what: &str, reason: &str) -> Result<Task> {
        self.record_dismissal(id, what, Some(reason))
    }

    pub fn restore(&self, id: &TaskId, what: &str) -> Result<Task> {
        self.record_dismissal(id, what, None)
    }

    fn record_dismissal(&self, id: &TaskId, what: &str, reason: Option<&str>) -> Result<Task> {
        let mut journal = self.journal(id)?;
        journal.transact(|task| allowed(task.decide_dismiss(what, reason)))?;
        Ok(journal.into_task())
    }

    /// Returns when their processes are gone, with the ids of those that had anything to stop.
    pub fn kill(&self, ids: &[TaskId]) -> Result<Vec<TaskId>> {
        let stopped = self.stop(ids, None)?;
        self.schedule()?;
        Ok(stopped)
    }

    /// With the scheduler's lock in `held`, nothing is started in the slots that come free.
    pub(super) fn stop(&self, ids: &[TaskId], held: Option<&Lock>) -> Result<Vec<TaskId>> {
        let (mut stopped, mut runners, mut first_error) = (Vec::new(), Vec::new(), None);
        let (mut journals, mut unreadable) = (Vec::new(), Vec::new());
        for id in ids {
            let row = self.row(id).ok_or_else(|| self.unknown(id))?;
            match Journal::open(&self.context.store, id) {
                Ok(journal) => journals.push(journal),
                Err(_) => {
                    stopped.extend(row.runner.map(|_| id.clone()));
                    runners.extend(row.runner.map(|runner| (id.clone(), runner)));
                    unreadable.push(id);
                }
            }
        }
        // Otherwise the first to stop would start one that is next to be killed.
        let no_launches = held
            .is_none()
            .then(|| Lock::wait(&self.context.store.lock_path("schedule")));
        for journal in &mut journals {
            let mut had_work = false;
            let recorded = journal.transact(|task| {
                let events = task.decide_kill();
                had_work = !events.is_empty();
                Ok(events)
            });
            // Even if a full disk keeps it from the journal, the spending must stop.
            first_error = first_error.or(recorded.err());
            let task = journal.task();
            if had_work {
                stopped.push(task.id().to_owned());
                runners.extend(task.runner.map(|runner| (task.id().to_owned(), runner)));
            }
        }
        drop(no_launches);
        let process = |runner: &crate::task::RunnerId| ProcessId {
            pid: runner.pid,
            started: runner.started,
        };
        runners
            .iter()
            .for_each(|(_, runner)| process(runner).terminate());
        let start = Instant::now();
        while !runners.is_empty() {
            std::thread::sleep(Duration::from_millis(10));
            runners
                .retain(|(id, runner)| self.row(id).is_some_and(|row| row.runner == Some(*runner)));
            let is_late = |id: &TaskId| {
                let is_remote = || self.row(id).is_some_and(|row| row.whereabouts.is_some());
                start.elapsed() > RUNNER_GRACE && (start.elapsed() > WORKER_GRACE || !is_remote())
            };
            let late = runners.iter().filter(|(id, _)| is_late(id));
            late.for_each(|(_, runner)| process(runner).kill_group());
            if let Some((id, runner)) = runners.first().filter(|_| start.elapsed() > KILL_LIMIT) {
                bail!(
                    "the runner of {id}, process {}, does not end even after SIGKILL",
                    runner.pid
                );
            }
        }
        // No recovery runs for these, and that is what waits for a killed runner's step.
        for id in unreadable {
            await_idle(&self.context.owner_by_id(id));
        }
        first_error.map_or(Ok(stopped), Err)
    }

    /// Ends a task without landing it. Its worktree goes; its work stays under a ref.
    pub fn discard(&self, id: &TaskId, lessons: &[String]) -> Result<Task> {
        let task = self.task(id)?;
        let lessons = allowed(task.check_lessons(lessons))?;
        if task.status.has_ended() {
            allowed(task.check_steerable())?;
        }
        self.kill(&[id.to_owned()])?;
        let mut journal = self.journal(id)?;
        self.context.catch_up_with_push(&mut journal)?;
        journal.transact(|task| {
            allowed(task.check_steerable())?;
            self.lock_against_takeover(id)?;
            if let Some(head) = &task.head {
                // A failure to save is reported, and the worktree kept, when it is cleared away.
                let saved = self.context.save_worktree(task).unwrap_or_default();
                let saved = saved.and_then(|name| self.context.repo.resolve(&name).ok()?);
                self.context.repo.pin(
                    &ref_for(id, "discarded"),
                    saved.as_ref().unwrap_or(&head.id),
                )?;
            }
            Ok(vec![Event::Stopped {
                status: Status::Discarded,
                detail: None,
            }])
        })?;
        self.context
            .finish(&mut journal, &lessons, "as its task was discarded")?;
        self.schedule()?;
        Ok(journal.into_task())
    }
}
