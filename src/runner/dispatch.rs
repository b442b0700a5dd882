//! Carries out the scheduler's decisions. Whoever adds or ends something calls it; no daemon does.

use std::ffi::OsStr;
use std::fs::File;
use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr};
use jiff::Timestamp;

use super::RepoContext;

use crate::process::{self, Cancel};
use crate::store::{Journal, Lock};
use crate::task::{self, Event, Move, Pause, Policy, Reason, Row, RunnerId, Status};

pub const RUN_COMMAND: &str = "__run";
pub const SLEEP_COMMAND: &str = "__sleep";

/// The sleeper looks this often, for an earlier time to wake and for a clock that jumped.
const LONGEST_NAP: Duration = Duration::from_secs(5);

impl RepoContext {
    /// Starts what can start. Returns when to look again, if anything waits on the clock.
    pub fn dispatch(&self) -> Result<Option<Timestamp>> {
        if !self.store.root().exists() {
            return Ok(None);
        }
        let _alone = Lock::wait(&self.store.lock_path("schedule"))?;
        let rows = self.store.active_rows()?.into_iter();
        let rows: Vec<Row> = rows
            .map(|row| self.with_raised_budget(self.checked(row)))
            .filter(|row| row.is_active() && !row.is_damaged())
            .collect();
        let status_of = |id: &str| self.store.row(id).map(|row| row.status);
        let (mut wake_at, mut first_error) = (None, None);
        for next in task::schedule(&rows, status_of, Timestamp::now()) {
            let done = match next {
                Move::Launch(id) => self.launch(&id),
                Move::DependencyLost { id, why } => self.stop_for_dependency(&id, why),
                Move::WakeAt(at) => {
                    wake_at = Some(at);
                    self.keep_a_sleeper()
                }
            };
            first_error = first_error.or(done.err());
        }
        first_error.map_or(Ok(wake_at), Err)
    }

    /// The run lock passes from here to the runner, so the task is never running without it.
    fn launch(&self, id: &str) -> Result<()> {
        let mut started = None;
        let recorded = Journal::open(&self.store, id)?.transact(|task| {
            if !task.status.is_busy() || task.runner.is_some() {
                return Ok(Vec::new());
            }
            // Its last runner is still leaving, and dispatches once it has.
            let Some(lock) = Lock::try_take(&self.store.run_lock(id))? else {
                return Ok(Vec::new());
            };
            let args = [RUN_COMMAND, id].map(OsStr::new);
            let log = open_log(&self.store.task_dir(id).join("runner.log"))?;
            Ok(vec![match process::spawn_detached(
                &args,
                &self.checkout_of(task),
                lock.into_file(),
                log,
            ) {
                Ok(runner) => {
                    started = Some(runner);
                    let runner = RunnerId {
                        pid: runner.pid,
                        started: runner.started,
                    };
                    self.store.note_runner(id, runner);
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

    fn stop_for_dependency(&self, id: &str, why: String) -> Result<()> {
        let mut journal = Journal::open(&self.store, id)?;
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
    fn with_raised_budget(&self, row: Row) -> Row {
        if row.status != Status::Parked(Pause::Budget) {
            return row;
        }
        let resumed = Journal::open(&self.store, &row.id).and_then(|mut journal| {
            journal.transact(|task| {
                let budget = self
                    .config_of(task)?
                    .map_or(task.policy.budget, |config| config.budget());
                let has_room = task
                    .exhausted(budget, self.store.spent_today().unwrap_or(0.0))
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

    fn keep_a_sleeper(&self) -> Result<()> {
        if let Some(lock) = Lock::try_take(&self.store.lock_path("sleeper"))? {
            let log = open_log(&self.store.root().join("sleeper.log"))?;
            process::spawn_detached(
                &[OsStr::new(SLEEP_COMMAND)],
                self.repo.common_dir(),
                lock.into_file(),
                log,
            )?;
        }
        Ok(())
    }
}

fn open_log(path: &std::path::Path) -> Result<File> {
    File::options()
        .append(true)
        .create(true)
        .open(path)
        .wrap_err_with(|| format!("cannot open {}", path.display()))
}

/// The one process of a repository that lives while something waits on the clock.
pub fn sleeper_main() -> Result<()> {
    let cancel = Cancel::on_signals()?;
    let lock = Lock::held(process::inherited_lock()?);
    let site = RepoContext::discover(&std::env::current_dir()?)?;
    while let Some(at) = site.dispatch()? {
        let left = Duration::try_from(at.duration_since(Timestamp::now())).unwrap_or_default();
        if cancel.sleep(left.min(LONGEST_NAP)) {
            return Ok(());
        }
    }
    // Someone may have just parked a task and taken this process for its sleeper.
    drop(lock);
    site.dispatch().map(drop)
}
