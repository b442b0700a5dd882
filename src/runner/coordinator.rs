//! The loop of one runner, and the only code of it that writes the journal.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;

use color_eyre::eyre::{Result, eyre};

use super::admission::{self, Admission, Admitted};
use super::handle::{Cache, TaskHandle};
use super::notify::Notifier;
use super::steps::{self, StepResult, Stop};
use super::{RepoContext, auto_merge};
use crate::ids::{StepId, TaskId};
use crate::process::{self, Cancel, Log};
use crate::store::{Journal, make_parent};
use crate::task::{
    Action, Admit, AgentKind, Commit, Event, GateKind, Location, Outcome, Pause, Reason,
    RemedyKind, Status, Step, StepPlan, Task,
};

/// Works on the task until it stops. The result must be waited for before the process ends.
/// `slots_freed` is called when the task goes on with fewer slots than it had.
pub fn run(
    context: &RepoContext,
    id: &TaskId,
    cancel: &Cancel,
    slots_freed: &dyn Fn(),
) -> Result<Notifier> {
    let mut journal = Journal::open(&context.store, id)?;
    // Waits for the launcher, which records this process while it holds the journal.
    journal.transact(|_| Ok(Vec::new()))?;
    let runner = journal.task().runner;
    let mut coordinator = Coordinator {
        context,
        cancel,
        cache: &Cache::default(),
        journal,
        notifier: Notifier::default(),
    };
    if runner.is_some_and(|runner| runner.pid.cast_unsigned() == std::process::id())
        && let Err(error) = coordinator.work(slots_freed)
    {
        coordinator.fail_task(format!("{error:#}"))?;
    }
    Ok(coordinator.notifier)
}

struct Coordinator<'a> {
    context: &'a RepoContext,
    cancel: &'a Cancel,
    cache: &'a Cache,
    journal: Journal,
    notifier: Notifier,
}

/// From a step's thread.
enum Message {
    Record(Event, Sender<Result<()>>),
    Located(StepId, Location),
    Ended(StepId, StepResult),
}

impl Coordinator<'_> {
    fn task(&self) -> &Task {
        self.journal.task()
    }

    fn work(&mut self, slots_freed: &dyn Fn()) -> Result<()> {
        process::await_idle(&self.context.owner(self.task()));
        self.take_stock()?;
        let mut was_thrashing = self.task().trend().kind.is_thrash();
        loop {
            self.journal.refresh()?;
            let slots = self.task().slots();
            if self.follow_parent()? {
                continue;
            }
            let stop = match self.task().next() {
                Action::Run(_) | Action::Recheck | Action::Remedy(_) if self.cancel.is_set() => {
                    Some((Status::Interrupted, None))
                }
                Action::Run(plans) => self.carry_out(plans)?,
                Action::Recheck => self.journal.append([Event::Rechecked]).map(|()| None)?,
                Action::Merge(review) => {
                    self.record(Event::ReviewsMerged(review)).map(|()| None)?
                }
                Action::Record(event) => self.record(event).map(|()| None)?,
                Action::Remedy(_) if let Some(why) = self.context.exhausted(self.task()) => {
                    Some((Status::Parked(Pause::Budget), Some(why)))
                }
                Action::Remedy(kind) => self.begin_remedy(kind).map(|()| None)?,
                Action::Stop(..) if self.stop_as_due()? => return Ok(()),
                Action::Stop(..) => None,
            };
            let task = self.task();
            if task.slots() < slots {
                slots_freed();
            }
            // A count that a verifier has yet to see may still fall.
            let is_counted = task
                .rounds
                .last()
                .is_none_or(|it| task.to_verify(it).is_empty());
            let is_thrashing = if is_counted {
                task.trend().kind.is_thrash()
            } else {
                was_thrashing
            };
            if is_thrashing && !was_thrashing {
                self.notifier.of_thrash(self.context, self.journal.task());
            }
            was_thrashing = is_thrashing;
            if let Some(stop) = stop {
                return self.stop(stop);
            }
        }
    }

    /// Before a gate or a verdict, moves a stacked task onto its parent's latest work. True if it did.
    fn follow_parent(&mut self) -> Result<bool> {
        let task = self.task();
        let is_due = task.parent().is_some()
            && !task.has_open_attempts()
            && match task.next() {
                Action::Stop(Status::Ready, _) => true,
                next => next.step() == Some(Step::Gate(GateKind::Clean)),
            };
        let Some(tip) = is_due
            .then(|| self.context.moved_parent(task))
            .transpose()?
            .flatten()
        else {
            return Ok(false);
        };
        match self.with_handle(None, |handle| admission::moved_onto(handle, tip))? {
            Some(commit) => self.rebase(commit, None)?,
            None => self.journal.append([Event::ParentConflicts])?,
        }
        Ok(true)
    }

    fn rebase(&mut self, commit: Commit, attempt: Option<u32>) -> Result<()> {
        self.with_handle(attempt, |handle| {
            handle.save_and_reset("edits made between steps were set aside")
        })?;
        self.journal
            .append([Event::Rebased(commit).in_attempt(attempt)])?;
        self.with_handle(attempt, |handle| handle.restore_head())?;
        self.journal.append([Event::Restored.in_attempt(attempt)])
    }

    /// Brings each worktree in step with the journal.
    fn take_stock(&mut self) -> Result<()> {
        let (task, mut lines) = (self.task(), Vec::new());
        let is_open = task.has_open_attempts();
        lines.extend(task.other_attempts().map(|it| it.attempt));
        lines.extend((!is_open).then_some(None));
        for attempt in lines {
            let events = self.with_handle(attempt, |handle| match attempt {
                Some(_) if !is_open => handle.give_back(),
                _ => handle
                    .note_shared_changes()
                    .and_then(|()| handle.take_stock()),
            })?;
            (self.journal).append(events.into_iter().map(|it| it.in_attempt(attempt)))?;
        }
        let task = self.task();
        let chosen = task.rounds.last().filter(|_| task.attempt.is_some());
        match chosen.and_then(|round| round.review()) {
            Some(review) => self.context.write_review(task, review),
            None => Ok(()),
        }
    }

    /// Decided under the journal's lock, since a dismissal may just have made it needless.
    fn begin_remedy(&mut self, kind: RemedyKind) -> Result<()> {
        let began = self.context.begin_remedy(self.task(), kind, false)?;
        self.journal.transact(|task| {
            Ok(Vec::from_iter(
                (task.next() == Action::Remedy(kind)).then_some(began),
            ))
        })?;
        self.take_stock()
    }

    fn record(&mut self, event: Event) -> Result<()> {
        let (attempt, inner) = match &event {
            Event::InAttempt { attempt, event } => (Some(*attempt), &**event),
            event => (None, event),
        };
        if let Event::ReviewsMerged(merged) = inner {
            (self.context).write_review(&self.view(attempt)?, &merged.review)?;
            return self.journal.append_unflushed([event]);
        }
        self.journal.append([event])?;
        self.take_stock()
    }

    /// The task as it is in `attempt`.
    fn view(&self, attempt: Option<u32>) -> Result<Task> {
        match attempt {
            Some(number) => self.task().in_attempt(number).map_err(|why| eyre!(why)),
            None => Ok(self.task().clone()),
        }
    }

    /// For work between steps, on this thread.
    fn with_handle<T>(
        &mut self,
        attempt: Option<u32>,
        work: impl FnOnce(&mut TaskHandle) -> Result<T>,
    ) -> Result<T> {
        work(&mut TaskHandle {
            context: self.context,
            cancel: self.cancel,
            cache: self.cache,
            task: self.view(attempt)?,
            locate: None,
            record: &mut |event| self.journal.append([event]),
        })
    }

    fn carry_out(&mut self, plans: Vec<StepPlan>) -> Result<Option<Stop>> {
        let waiting = self.task().plans_in_waiting();
        let agents = plans
            .iter()
            .chain(&waiting)
            .filter_map(|plan| plan.agent.as_ref());
        // A command agent reports nothing that a budget counts.
        let at_once = agents
            .filter(|it| it.kind != AgentKind::Command)
            .count()
            .max(1);
        let mut admitted = Vec::new();
        for plan in plans {
            let attempt = plan.attempt;
            match self.with_handle(attempt, |handle| admission::admit(handle, plan, at_once))? {
                Admission::Start(step) => admitted.push(*step),
                Admission::Skip { plan, why, outcome } => self.skip(&plan, &why, *outcome)?,
                Admission::Stop(status, detail) => return Ok(Some((status, Some(detail)))),
                Admission::Rebase(commit) => return self.rebase(commit, attempt).map(|()| None),
            }
        }
        match admitted.is_empty() {
            true => Ok(None),
            false => self.run_steps(admitted),
        }
    }

    /// The log comes before the step's start is recorded, so that whoever sees the step finds it.
    fn open_log(&self, plan: &StepPlan, step: StepId) -> Result<Log> {
        let stem = plan.step.kind().file_stem(step);
        let path = self.context.store.step_file(self.task().id(), &stem, "log");
        make_parent(&path)?;
        Log::create(path)
    }

    fn skip(&mut self, plan: &StepPlan, why: &str, outcome: Outcome) -> Result<()> {
        let step = self.task().next_step_id();
        self.open_log(plan, step)?.line(why);
        let ended = Event::StepEnded {
            step: Some(step),
            outcome,
            usage: None,
        };
        self.journal
            .append_unflushed([plan.started(), ended.in_attempt(plan.attempt)])
    }

    /// Returns when all have ended.
    fn run_steps(&mut self, admitted: Vec<Admitted>) -> Result<Option<Stop>> {
        let (mut started, mut step) = (Vec::new(), self.task().next_step_id());
        for one in admitted {
            started.push((step, self.open_log(&one.plan, step)?, one));
            step = step.next();
        }
        (self.journal).append_unflushed(started.iter().map(|(.., one)| one.plan.started()))?;
        self.journal.flush()?;
        let (context, cancel, cache) = (self.context, self.cancel, self.cache);
        let (sender, messages) = mpsc::channel();
        thread::scope(|scope| {
            for (step, log, admitted) in started {
                let (sender, task) = (sender.clone(), self.view(admitted.plan.attempt)?);
                thread::Builder::new().spawn_scoped(scope, move || {
                    let moves = sender.clone();
                    let locate = move |location| drop(moves.send(Message::Located(step, location)));
                    let handle = TaskHandle {
                        context,
                        cancel,
                        cache,
                        task,
                        locate: Some(Arc::new(locate)),
                        record: &mut |event| have_recorded(&sender, event),
                    };
                    let result = steps::run(handle, step, admitted, log);
                    let _ = sender.send(Message::Ended(step, result));
                })?;
            }
            drop(sender);
            self.journal.cache_row();
            // An error leaves the other steps to end, and to be recorded.
            let mut outcome = Ok(None);
            for message in messages {
                match message {
                    Message::Record(event, done) => drop(done.send(self.journal.append([event]))),
                    // It is only shown, so it is worth neither a flush nor a failure.
                    Message::Located(step, location) => {
                        let _ =
                            (self.journal).append_unflushed([Event::Located { step, location }]);
                        self.journal.cache_row();
                    }
                    Message::Ended(step, result) => {
                        let ended = self.record_end(step, result);
                        outcome = outcome.and_then(|stop| Ok(stop.or(ended?)));
                    }
                }
            }
            outcome
        })
    }

    fn record_end(&mut self, step: StepId, result: StepResult) -> Result<Option<Stop>> {
        let StepResult {
            outcome,
            usage,
            events,
            stop,
        } = result;
        let attempt = self.task().step(step).and_then(|it| it.attempt);
        let (outcome, error) = match outcome {
            Ok(outcome) => (outcome, None),
            // An attempt that has wrecked its worktree fails alone.
            Err(error) => (
                internal_failure(format!("{error:#}")),
                attempt.is_none().then_some(error),
            ),
        };
        let ended = Event::StepEnded {
            step: Some(step),
            outcome,
            usage,
        };
        match stop.as_ref().map(|stop| stop.0).filter(|it| it.has_ended()) {
            Some(status) => {
                let merged = (status == Status::Merged).then_some(Event::Merged);
                self.journal.append(merged.into_iter().chain([ended]))?;
                self.context.finish_landing(&mut self.journal)?;
            }
            // The next step's start, or the stop, flushes it before anything depends on it.
            None => {
                let events = [ended].into_iter().chain(events);
                (self.journal).append_unflushed(events.map(|it| it.in_attempt(attempt)))?;
            }
        }
        error.map_or(Ok(stop), Err)
    }

    /// Decides under the journal's lock, so that a dismissal or its undoing is never missed.
    fn stop_as_due(&mut self) -> Result<bool> {
        let task = self.task();
        if task.policy.memory.admit == Admit::Auto && !task.kill_requested {
            let all: Vec<String> = task.lessons.iter().map(|it| it.id.clone()).collect();
            (self.context).admit(&mut self.journal, &all, "automatically")?;
        }
        let settings = self.with_handle(None, auto_merge::todays_settings)?;
        let may_land = settings.is_some();
        self.journal.append(settings.unwrap_or_default())?;
        self.journal.transact(|task| {
            let Action::Stop(status, detail) = task.next() else {
                return Ok(Vec::new());
            };
            let lands = may_land && status == Status::Ready && task.may_auto_merge();
            let approval = lands.then(|| task.automatic_approval());
            let stopped = Event::Stopped { status, detail };
            Ok([stopped].into_iter().chain(approval).collect())
        })?;
        self.notifier.of_stop(self.context, self.journal.task());
        Ok(self.task().runner.is_none())
    }

    fn stop(&mut self, (status, detail): Stop) -> Result<()> {
        self.journal
            .transact(|task| Ok(vec![stop_event(task, (status, detail))]))?;
        self.notifier.of_stop(self.context, self.journal.task());
        Ok(())
    }

    /// git or the disk failed. A landing may have happened all the same.
    fn fail_task(&mut self, message: String) -> Result<()> {
        eprintln!("{message}");
        let ended = self.context.ended_as(self.task())?;
        let status = ended.unwrap_or(Status::Attention(Reason::Error));
        self.stop((status, Some(message)))
    }
}

/// A stop as `merging` gives an approved task back to the merge queue.
pub(super) fn stop_event(task: &Task, (status, detail): Stop) -> Event {
    match status {
        Status::Interrupted | Status::Merging if task.kill_requested => Event::Stopped {
            status: Status::Killed,
            detail,
        },
        Status::Merging => Event::Released,
        status => Event::Stopped { status, detail },
    }
}

fn have_recorded(coordinator: &Sender<Message>, event: Event) -> Result<()> {
    let (done, answer) = mpsc::channel();
    let _ = coordinator.send(Message::Record(event, done));
    answer.recv().map_err(|_| eyre!("the runner has stopped"))?
}

fn internal_failure(message: String) -> Outcome {
    Outcome::Failed {
        reason: Reason::Error,
        message,
        fatal: true,
    }
}
