//! Finding a task's processes again after whatever watched them has died.

use std::fs::{File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::table;

/// The variable that marks a step's processes: `<owner's marker>/<step>/`.
pub(super) const MARKER: &str = "LOOPDECK_STEP";

/// Longer than a guard takes to end the most stubborn job.
const GUARD_WAIT: Duration = Duration::from_secs(4);

/// A process that SIGKILL has not ended by then is stuck in the kernel, or is another user's.
pub(super) const KILL_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Owner {
    /// Unique to the task; it is put in the environment of the task's jobs.
    pub marker: String,
    /// Locked until a job's whole tree is gone, even if the job's caller dies first.
    pub lock: PathBuf,
}

/// Returns when no process of `owner`'s earlier jobs is left. Not for use while one should run.
pub fn await_idle(owner: &Owner) {
    let lock = match File::options().write(true).open(&owner.lock) {
        Ok(lock) => lock,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return,
        Err(_) => return kill_marked(&format!("{}/", owner.marker)),
    };
    let start = Instant::now();
    while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < GUARD_WAIT {
        std::thread::sleep(Duration::from_millis(5));
    }
    if start.elapsed() >= GUARD_WAIT || !is_swept(&lock) {
        kill_marked(&format!("{}/", owner.marker));
        let _ = lock.set_len(0);
    }
    let _ = lock.unlock();
}

/// A guard's hold on its owner's lock. The file is empty unless a job may still have processes,
/// which spares `await_idle` a search of the process table.
pub(super) struct Hold {
    lock: File,
    was_swept: bool,
}

impl Hold {
    pub fn take(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        let lock = options.append(true).create(true).mode(0o600).open(path)?;
        lock.lock_shared()?;
        let was_swept = is_swept(&lock);
        lock.set_len(1)?;
        Ok(Self { lock, was_swept })
    }

    pub fn mark_swept(&self) {
        // Not while another job of the owner holds it too.
        if self.was_swept && self.lock.try_lock().is_ok() {
            let _ = self.lock.set_len(0);
        }
    }
}

fn is_swept(lock: &File) -> bool {
    lock.metadata().is_ok_and(|file| file.len() == 0)
}

pub(super) fn step_marker(owner: Option<&Owner>) -> String {
    let owner = owner.map_or("", |owner| &owner.marker);
    let step = RandomState::new().hash_one(std::process::id());
    format!("{owner}/{step:016x}/")
}

/// Kills every process whose marker starts with `prefix`, and their descendants.
pub(super) fn kill_marked(prefix: &str) {
    let start = Instant::now();
    while signal_tree(None, Some(prefix), Signal::KILL) && start.elapsed() < KILL_WAIT {
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Signals the descendants of `root`, and marked processes with theirs. False if there were none.
pub(super) fn signal_tree(root: Option<i32>, marker: Option<&str>, signal: Signal) -> bool {
    let own = std::process::id().cast_signed();
    let wanted = marker.map(|prefix| format!("{MARKER}={prefix}").into_bytes());
    let is_marked = |pid| {
        wanted.as_ref().is_some_and(|wanted| {
            let environment = table::environment(pid);
            (environment.split(|&byte| byte == 0)).any(|entry| entry.starts_with(wanted))
        })
    };
    let (mut found, mut rest): (Vec<_>, Vec<_>) = table::pids()
        .into_iter()
        .filter(|&pid| pid != own)
        .filter_map(table::entry)
        .partition(|entry| Some(entry.parent) == root || is_marked(entry.id.pid));
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|entry| entry.id.pid) {
        found.extend(rest.extract_if(.., |entry| entry.parent == parent));
        next += 1;
    }
    // A zombie is signalled too: it may be a process whose other threads still run.
    for entry in &found {
        entry.id.signal(signal);
    }
    found.iter().any(|entry| !entry.is_zombie)
}
