//! Starts, wakes and recovers runners, and asks after pull requests. Whoever adds or ends something
//! calls it; no daemon does. The decisions are `task::schedule`'s.

mod pulls;
mod recover;
mod sleeper;

use std::ffi::OsStr;
use std::fs::File;

use color_eyre::eyre::{Result, WrapErr};
use jiff::Timestamp;

pub use pulls::{may_have_news, refresh_pull_request, refresh_pull_requests};
pub use recover::checked;
pub use sleeper::{SLEEP_COMMAND, sleeper_main};

use crate::ids::TaskId;
use crate::process::{self, Cancel};
use crate::runner::{self, RepoContext};
use crate::store::{Journal, Lock};
use crate::task::{self, Event, Move, Pause, Policy, Reason, Row, RunnerId, Status};

pub const RUN_COMMAND: &str = "__run";

/// The process that [`dispatch`] starts for a task, with the task's run lock as its stdin.
pub fn runner_main(id: &TaskId) -> Result<()> {
    let cancel = Cancel::on_signals()?;
    let lock = Lock::held(process::inherited_lock()?);
    let context = RepoContext::discover(&std::env::current_dir()?)?;
    // What cannot be started now is tried again when this runner ends.
    let ran = runner::run(&context, id, &cancel, &|| drop(dispatch(&context)));
    process::end_spare_guard();
    // The slot is free only now, whether or not the journal could say so.
    drop(lock);
    let dispatched = dispatch(&context);
    ran?.wait();
    dispatched.map(drop)
}

/// Starts what can start. Returns when to look again, if anything waits on the clock.
pub fn dispatch(context: &RepoContext) -> Result<Option<Timestamp>> {
    if !context.store.root().exists() {
        return Ok(None);
    }
    let _alone = Lock::wait(&context.store.lock_path("schedule"))?;
    let rows = context.store.active_rows()?.into_iter();
    let rows: Vec<Row> = rows
        .map(|row| with_raised_budget(context, checked(context, row)))
        .map(|row| with_moved_parent(context, row))
        .filter(|row| row.is_scheduled() && !row.is_damaged())
        .collect();
    let status_of = |id: &TaskId| context.store.row(id).map(|row| row.status);
    let (mut wake_at, mut first_error) = (None, None);
    for next in task::schedule(
        &rows,
        max_parallel(context, &rows),
        status_of,
        Timestamp::now(),
    ) {
        let done = match next {
            Move::Launch(id) => launch(context, &id),
            Move::DependencyLost { id, why } => stop_for_dependency(context, &id, why),
            Move::WakeAt(at) => {
                wake_at = Some(at);
                sleeper::keep_one(context)
            }
        };
        first_error = first_error.or(done.err());
    }
    first_error.map_or(Ok(wake_at), Err)
}

/// The run lock passes from here to the runner, so the task is never running without it.
fn launch(context: &RepoContext, id: &TaskId) -> Result<()> {
    let mut started = None;
    let recorded = Journal::open(&context.store, id)?.transact(|task| {
        if !task.status.is_busy() || task.runner.is_some() {
            return Ok(Vec::new());
        }
        // Its last runner is still leaving, and dispatches once it has.
        let Some(lock) = Lock::try_take(&context.store.run_lock(id))? else {
            return Ok(Vec::new());
        };
        let args = [RUN_COMMAND, id].map(OsStr::new);
        let log = open_log(&context.store.task_dir(id).join("runner.log"))?;
        Ok(vec![match process::spawn_detached(
            &args,
            &context.checkout_of(task),
            context.store.environment(id),
            lock.into_file(),
            log,
        ) {
            Ok(runner) => {
                started = Some(runner);
                let runner = RunnerId {
                    pid: runner.pid,
                    started: runner.started,
                };
                context.store.note_runner(id, runner);
                Event::Launched(runner)
            }
            Err(error) => Event::Stopped {
                status: Status::Attention(Reason::Error),
                detail: Some(format!("{error:#}")),
            },
        }])
    });
    // Left alone it would dispatch as it leaves, and so start its like for as long as the disk is full.
    if let (Err(_), Some(runner)) = (&recorded, started) {
        runner.kill_group();
    }
    recorded
}

fn stop_for_dependency(context: &RepoContext, id: &TaskId, why: String) -> Result<()> {
    let mut journal = Journal::open(&context.store, id)?;
    let stop = Event::Stopped {
        status: Status::Attention(Reason::Dependency),
        detail: Some(why),
    };
    journal.transact(|task| {
        Ok((task.status == Status::Queued)
            .then_some(stop)
            .into_iter()
            .collect())
    })
}

/// A task parked at a budget goes on once the config allows more. A new day alone does not
/// restart spending.
fn with_raised_budget(context: &RepoContext, row: Row) -> Row {
    if row.status != Status::Parked(Pause::Budget) {
        return row;
    }
    let resumed = Journal::open(&context.store, &row.id).and_then(|mut journal| {
        journal.transact(|task| {
            let budget = context
                .config_of(task)?
                .map_or(task.policy.budget, |config| config.budget());
            let has_room = task
                .exhausted(budget, context.store.spent_today().unwrap_or(0.0))
                .is_none();
            if task.status != row.status || budget == task.policy.budget || !has_room {
                return Ok(Vec::new());
            }
            let policy = Box::new(Policy {
                budget,
                ..task.policy.clone()
            });
            Ok(vec![
                Event::Configured(policy),
                Event::Resumed {
                    rounds: None,
                    note: None,
                },
            ])
        })?;
        Ok(journal.task().row())
    });
    resumed.unwrap_or(row)
}

/// A ready task follows the task that it is stacked on, but not over edits made by hand.
fn with_moved_parent(context: &RepoContext, row: Row) -> Row {
    let Some(parent) = row.on.as_ref().filter(|_| row.status == Status::Ready) else {
        return row;
    };
    let stands_on = row.head.as_ref().map(|it| &it.merge_base);
    let is_in_place =
        |it: Row| it.status != Status::Merged && it.head.as_ref().map(|it| &it.id) == stands_on;
    if context.store.row(parent).is_none_or(is_in_place) {
        return row;
    }
    let followed = Journal::open(&context.store, &row.id).and_then(|mut journal| {
        journal.transact(|task| {
            let is_due = task.status == Status::Ready
                && context.moved_parent(task)?.is_some()
                && Lock::try_take(&context.store.takeover_lock(task.id()))?.is_some()
                && !context.is_edited(task)?;
            Ok(Vec::from_iter(is_due.then_some(Event::ParentMoved)))
        })?;
        Ok(journal.task().row())
    });
    followed.unwrap_or(row)
}

/// As the config says today, under the preset of the task that last joined the queue.
fn max_parallel(context: &RepoContext, active: &[Row]) -> usize {
    let in_line = active
        .iter()
        .filter(|row| row.is_active() && row.status != Status::Merging);
    let Some(newest) = in_line.max_by_key(|row| (row.queued_at, &row.id)) else {
        return 0;
    };
    let today = || context.config_of(Journal::open(&context.store, &newest.id)?.task());
    let config = today().ok().flatten();
    config.map_or(newest.max_parallel, |config| config.max_parallel())
}

fn open_log(path: &std::path::Path) -> Result<File> {
    File::options()
        .append(true)
        .create(true)
        .open(path)
        .wrap_err_with(|| format!("cannot open {}", path.display()))
}
