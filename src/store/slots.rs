//! Waiting for a turn: at a lock, or among the steps that may run at once.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use color_eyre::eyre::Result;

use super::Lock;
use crate::process::Cancel;

const CANCEL_CHECK: Duration = Duration::from_millis(200);
const SLOT_CHECK: Duration = Duration::from_millis(5);

/// `None` when cancelled.
pub fn wait_for(path: &Path, cancel: &Cancel) -> Result<Option<Lock>> {
    if let Some(lock) = Lock::try_take(path)? {
        return Ok(Some(lock));
    }
    let (sender, receiver) = mpsc::channel();
    let path = path.to_owned();
    std::thread::spawn(move || sender.send(Lock::wait(&path)));
    while !cancel.is_set() {
        match receiver.recv_timeout(CANCEL_CHECK) {
            Err(RecvTimeoutError::Timeout) => {}
            taken => return taken?.map(Some),
        }
    }
    Ok(None)
}

/// Steps that wait for one of several locks.
pub struct Line<'a> {
    /// Held by the first in line. Landings have a line of their own beside it.
    pub lock: PathBuf,
    pub is_landing: bool,
    pub cancel: &'a Cancel,
}

impl Line<'_> {
    /// The first of `slots` that is free, with its lock. Only the first in line looks for one, and
    /// it gives way while a landing waits. `None` when cancelled.
    pub fn take<T>(
        &self,
        slots: impl Fn() -> Vec<(T, PathBuf)>,
        on_waiting: impl FnOnce(),
    ) -> Result<Option<(T, Lock)>> {
        let mut landings = self.lock.clone();
        landings.as_mut_os_string().push("-landing");
        let line = if self.is_landing {
            &landings
        } else {
            &self.lock
        };
        let Some(_first_in_line) = wait_for(line, self.cancel)? else {
            return Ok(None);
        };
        let (mut pause, mut on_waiting) = (SLOT_CHECK, Some(on_waiting));
        loop {
            if self.is_landing || Lock::try_take(&landings)?.is_some() {
                for (slot, path) in slots() {
                    if let Some(lock) = Lock::try_take(&path)? {
                        return Ok(Some((slot, lock)));
                    }
                }
            }
            on_waiting.take().into_iter().for_each(|say| say());
            if self.cancel.sleep(pause) {
                return Ok(None);
            }
            pause = (pause + Duration::from_millis(1)).min(CANCEL_CHECK);
        }
    }
}
