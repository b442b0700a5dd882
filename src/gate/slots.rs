//! Waiting for a turn: at a lock, or among the gates that may run at once.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use color_eyre::eyre::Result;

use crate::process::{Cancel, Log};
use crate::store::{Lock, Store};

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

/// One of `slots` places. Only the first in line looks for one, and it gives way while a landing
/// stands in the other line. `None` when cancelled.
pub fn gate_slot(
    store: &Store,
    slots: usize,
    is_landing: bool,
    cancel: &Cancel,
    log: &mut Log,
) -> Result<Option<Lock>> {
    let landings = store.lock_path("gate-line-landing");
    let line = if is_landing {
        landings.clone()
    } else {
        store.lock_path("gate-line")
    };
    let Some(_first_in_line) = wait_for(&line, cancel)? else {
        return Ok(None);
    };
    let mut pause = SLOT_CHECK;
    loop {
        if is_landing || Lock::try_take(&landings)?.is_some() {
            for slot in 0..slots.max(1) {
                if let Some(lock) = Lock::try_take(&store.lock_path(&format!("gate-{slot}")))? {
                    return Ok(Some(lock));
                }
            }
        }
        if pause == SLOT_CHECK {
            log.line("(waited for other gates to finish)");
        }
        if cancel.sleep(pause) {
            return Ok(None);
        }
        pause = (pause + Duration::from_millis(1)).min(CANCEL_CHECK);
    }
}
