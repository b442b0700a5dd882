//! The approvals that one runner lands together. It holds the others as their runner too, so a kill
//! or a crash finds each of them as it would find a task that lands alone.

use std::collections::BTreeMap;

use color_eyre::eyre::Result;

use super::{StepContext, Stop};
use crate::ids::{StepId, TaskId};
use crate::process::{self, Log};
use crate::runner::coordinator::stop_event;
use crate::runner::handle::TaskHandle;
use crate::runner::notify::Notifier;
use crate::store::{Journal, Lock, make_parent};
use crate::task::{Event, Outcome, Row, Status, Step, StepKind, Strategy, Task, WorktreeState};

struct Other {
    journal: Journal,
    step: StepId,
    log: Log,
    running: Lock,
}

/// Its members are numbered in the order of their approval. The step's own task is the first.
pub struct Batch<'a, 'b> {
    pub step: &'a mut StepContext<'b>,
    log: &'a mut Log,
    own_outcome: Option<Outcome>,
    /// Absent once it has ended.
    others: Vec<Option<Other>>,
    notifier: Notifier,
}

/// Whether one gate, run as `first` would run it, says as much about `task` as its own.
fn shares_a_gate(first: &Task, task: &Task) -> bool {
    let round = task.approval.as_ref().and_then(|it| task.round(it.round));
    let (ours, theirs) = (&first.policy, &task.policy);
    round.is_some_and(|round| !task.needs_worktree(round))
        && theirs.merge.strategy != Strategy::Pr
        && (&ours.merge, &ours.gate, &ours.worktree)
            == (&theirs.merge, &theirs.gate, &theirs.worktree)
        && first.spec.checkout == task.spec.checkout
}

impl<'a, 'b> Batch<'a, 'b> {
    pub fn gather(step: &'a mut StepContext<'b>, log: &'a mut Log) -> Result<Self> {
        let (task, mut others) = (&step.task, Vec::new());
        let room = task.policy.merge.batch as usize - 1;
        if room > 0 && shares_a_gate(task, task) {
            let waits = |row: &Row| {
                row.status == Status::Merging && row.base == task.spec.base && row.runner.is_none()
            };
            let mut queue = step.context.store.active_rows()?;
            queue.retain(waits);
            queue.sort_by(|a, b| (a.queued_at, &a.id).cmp(&(b.queued_at, &b.id)));
            // One that cannot join keeps its place, so none after it joins either.
            others.extend(
                queue
                    .iter()
                    .take(room)
                    .map_while(|row| claim(step, &row.id).ok()?)
                    .map(Some),
            );
        }
        Ok(Self {
            step,
            log,
            own_outcome: None,
            others,
            notifier: Notifier::default(),
        })
    }

    pub fn members(&self) -> std::ops::RangeInclusive<usize> {
        0..=self.others.len()
    }

    pub fn task(&self, member: usize) -> &Task {
        let other = member
            .checked_sub(1)
            .and_then(|at| self.others[at].as_ref());
        other.map_or(&self.step.task, |it| it.journal.task())
    }

    pub fn with<T>(
        &mut self,
        member: usize,
        work: impl FnOnce(&mut TaskHandle, &mut Log) -> T,
    ) -> T {
        let Some(Other { journal, log, .. }) = member
            .checked_sub(1)
            .and_then(|at| self.others[at].as_mut())
        else {
            return work(self.step, self.log);
        };
        let mut handle = TaskHandle {
            context: self.step.context,
            cancel: self.step.cancel,
            cache: self.step.cache,
            task: journal.task().clone(),
            locate: self.step.locate.clone(),
            record: &mut |event| journal.append([event]),
        };
        work(&mut handle, log)
    }

    /// Whether a person has asked for any of them to be killed, which stops this runner.
    pub fn has_a_kill(&mut self) -> bool {
        let own = self.step.context.task(self.step.task.id());
        let mut others = self.others.iter_mut().flatten();
        own.is_ok_and(|it| it.kill_requested)
            || others.any(|it| it.journal.refresh().is_ok() && it.journal.task().kill_requested)
    }

    pub fn end(&mut self, member: usize, outcome: Outcome, stop: Stop) -> Result<()> {
        let Some(at) = member.checked_sub(1) else {
            (self.own_outcome, self.step.stop) = (Some(outcome), Some(stop));
            return Ok(());
        };
        self.with(member, |handle, _| handle.note_shared_changes())?;
        let (context, Some(mut other)) = (self.step.context, self.others[at].take()) else {
            return Ok(());
        };
        // It may hold this task's step lock.
        process::end_spare_guard();
        let ended = Event::StepEnded {
            step: Some(other.step),
            outcome,
            usage: None,
        };
        let merged = (stop.0 == Status::Merged).then_some(Event::Merged);
        other
            .journal
            .append_unflushed(merged.into_iter().chain([ended]))?;
        if stop.0.has_ended() {
            other.journal.flush()?;
            context.finish_landing(&mut other.journal)?;
        }
        other.journal.transact(|task| {
            drop(other.running);
            Ok(vec![stop_event(task, stop)])
        })?;
        self.notifier.of_stop(context, other.journal.task());
        Ok(())
    }

    pub fn finish(self) -> Outcome {
        self.notifier.wait();
        self.own_outcome.unwrap_or(Outcome::Cancelled)
    }
}

fn claim(step: &StepContext, id: &TaskId) -> Result<Option<Other>> {
    let (context, mut claimed) = (step.context, None);
    let mut journal = Journal::open(&context.store, id)?;
    // The gate and the hooks run in the first task's. A shell changes these few by itself.
    let environment = |id: &TaskId| {
        let mut all = BTreeMap::from_iter(context.store.environment(id)?);
        all.retain(|name, _| !["_", "SHLVL", "PWD", "OLDPWD"].iter().any(|it| name == it));
        Some(all)
    };
    journal.transact(|task| {
        let is_due = task.status == Status::Merging
            && task.runner.is_none()
            && task.next().step() == Some(Step::Land)
            && task.worktree == WorktreeState::Current
            && context.worktree_of(task).is_some()
            && shares_a_gate(&step.task, task)
            && environment(id) == environment(step.task.id());
        let running = is_due
            .then(|| Lock::try_take(&context.store.run_lock(id)))
            .transpose()?;
        let (Some(running), Some(runner)) = (running.flatten(), step.task.runner) else {
            return Ok(Vec::new());
        };
        let number = task.next_step_id();
        let log = context
            .store
            .step_file(id, &StepKind::Land.file_stem(number), "log");
        make_parent(&log)?;
        claimed = Some((number, Log::create(log)?, running));
        context.store.note_runner(id, runner);
        Ok(vec![
            Event::Launched(runner),
            task.plan_step(Step::Land, 0).started(),
        ])
    })?;
    Ok(claimed.map(|(step, log, running)| Other {
        journal,
        step,
        log,
        running,
    }))
}
