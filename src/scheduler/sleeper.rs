//! The one process of a repository that lives while something waits on the clock.

use std::ffi::OsStr;
use std::time::Duration;

use color_eyre::eyre::Result;
use jiff::Timestamp;

use super::{dispatch, open_log, pulls};
use crate::process::{self, Cancel};
use crate::runner::RepoContext;
use crate::store::Lock;
use crate::task::{Pause, Row, Status};

pub const SLEEP_COMMAND: &str = "__sleep";

/// The sleeper looks this often, for an earlier time to wake and for a clock that jumped.
const LONGEST_NAP: Duration = Duration::from_secs(5);

pub(super) fn keep_one(context: &RepoContext) -> Result<()> {
    if let Some(lock) = Lock::try_take(&context.store.lock_path("sleeper"))? {
        let log = open_log(&context.store.root().join("sleeper.log"))?;
        let (args, cwd) = ([OsStr::new(SLEEP_COMMAND)], context.repo.common_dir());
        process::spawn_detached(&args, cwd, None, lock.into_file(), log)?;
    }
    Ok(())
}

pub fn sleeper_main() -> Result<()> {
    let cancel = Cancel::on_signals()?;
    let lock = Lock::held(process::inherited_lock()?);
    let context = RepoContext::discover(&std::env::current_dir()?)?;
    let mut last_error = String::new();
    let mut log = |error: color_eyre::Report| {
        let error = format!("{error:#}");
        if std::mem::replace(&mut last_error, error.clone()) != error {
            eprintln!("{error}");
        }
    };
    loop {
        // GitHub's trouble is no reason to stay, to leave, or to let a task sleep on.
        pulls::follow_all(&context).unwrap_or_else(&mut log);
        let nap = match dispatch(&context) {
            Ok(Some(at)) => at
                .duration_since(Timestamp::now())
                .try_into()
                .unwrap_or_default(),
            Ok(None) => break,
            // One task's trouble, or a passing one, must not leave the others parked.
            Err(error) if has_parked_tasks(&context) => {
                log(error);
                LONGEST_NAP
            }
            Err(error) => return Err(error),
        };
        if cancel.sleep(nap.min(LONGEST_NAP)) {
            return Ok(());
        }
    }
    // Someone may have just parked a task and taken this process for its sleeper.
    drop(lock);
    dispatch(&context).map(drop)
}

fn has_parked_tasks(context: &RepoContext) -> bool {
    let is_parked = |row: &Row| row.status == Status::Parked(Pause::RateLimit) || row.is_followed;
    let rows = context.store.active_rows();
    rows.map_or(true, |rows| rows.iter().any(is_parked))
}
