//! The loop of one runner, and the only code of it that writes the journal.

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
    Action, Admit, AgentKind, Event, Outcome, Reason, Reviewed, Status, StepPlan, Task,
};

/// Works on the task until it stops. The result must be waited for before the process ends.
pub fn run(context: &RepoContext, id: &TaskId, cancel: &Cancel) -> Result<Notifier> {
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
        && let Err(error) = coordinator.work()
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
    Ended(StepId, StepResult),
}

impl Coordinator<'_> {
    fn task(&self) -> &Task {
        self.journal.task()
    }

    fn work(&mut self) -> Result<()> {
        process::await_idle(&self.context.owner(self.task()));
        let events = self.with_handle(|handle| {
            handle.note_shared_changes()?;
            handle.take_stock()
        })?;
        self.journal.append(events)?;
        let mut was_thrashing = self.task().trend().kind.is_thrash();
        loop {
            self.journal.refresh()?;
            let stop = match self.task().next() {
                Action::Run(_) | Action::Recheck if self.cancel.is_set() => {
                    Some((Status::Interrupted, None))
                }
                Action::Run(plans) => self.carry_out(plans)?,
                Action::Recheck => self.journal.append([Event::Rechecked]).map(|()| None)?,
                Action::Merge(review) => self.record_merged(review).map(|()| None)?,
                Action::Stop(..) if self.stop_as_due()? => return Ok(()),
                Action::Stop(..) => None,
            };
            let task = self.task();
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

    /// For work between steps, on this thread.
    fn with_handle<T>(&mut self, work: impl FnOnce(&mut TaskHandle) -> Result<T>) -> Result<T> {
        work(&mut TaskHandle {
            context: self.context,
            cancel: self.cancel,
            cache: self.cache,
            task: self.journal.task().clone(),
            record: &mut |event| self.journal.append([event]),
        })
    }

    fn carry_out(&mut self, plans: Vec<StepPlan>) -> Result<Option<Stop>> {
        let agents = plans.iter().filter_map(|plan| plan.agent.as_ref());
        // A command agent reports nothing that a budget counts.
        let at_once = agents
            .filter(|it| it.kind != AgentKind::Command)
            .count()
            .max(1);
        let mut admitted = Vec::new();
        for plan in plans {
            match self.with_handle(|handle| admission::admit(handle, plan, at_once))? {
                Admission::Start(step) => admitted.push(*step),
                Admission::Skip { plan, why, outcome } => self.skip(&plan, &why, *outcome)?,
                Admission::Stop(status, detail) => return Ok(Some((status, Some(detail)))),
                Admission::Rebase(commit) => {
                    self.journal.append([Event::Rebased(commit)])?;
                    self.with_handle(|handle| handle.restore_head())?;
                    return self.journal.append([Event::Restored]).map(|()| None);
                }
            }
        }
        match admitted.is_empty() {
            true => Ok(None),
            false => self.run_steps(admitted),
        }
    }

    fn record_merged(&mut self, merged: Box<Reviewed>) -> Result<()> {
        (self.context).write_review(self.task(), &merged.review)?;
        (self.journal).append_unflushed([Event::ReviewsMerged(merged)])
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
        self.journal.append_unflushed([plan.started(), ended])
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
                let (sender, task) = (sender.clone(), self.task().clone());
                thread::Builder::new().spawn_scoped(scope, move || {
                    let handle = TaskHandle {
                        context,
                        cancel,
                        cache,
                        task,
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
            stop,
        } = result;
        let (outcome, error) = match outcome {
            Ok(outcome) => (outcome, None),
            Err(error) => (internal_failure(format!("{error:#}")), Some(error)),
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
            None => self.journal.append_unflushed([ended])?,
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
        let settings = self.with_handle(auto_merge::todays_settings)?;
        let may_land = settings.is_some();
        self.journal.append(settings.unwrap_or_default())?;
        self.journal.transact(|task| {
            let Action::Stop(status, detail) = task.next() else {
                return Ok(Vec::new());
            };
            let lands = may_land && status == Status::Ready && task.may_auto_merge();
            let approval = lands.then(|| Event::Approved {
                round: task.last_round_number(),
                lessons: Vec::new(),
                subject: None,
            });
            let stopped = Event::Stopped { status, detail };
            Ok([stopped].into_iter().chain(approval).collect())
        })?;
        self.notifier.of_stop(self.context, self.journal.task());
        Ok(self.task().runner.is_none())
    }

    fn stop(&mut self, (status, detail): Stop) -> Result<()> {
        self.journal.transact(|task| {
            let killed = status == Status::Interrupted && task.kill_requested;
            Ok(vec![Event::Stopped {
                status: if killed { Status::Killed } else { status },
                detail,
            }])
        })?;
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
