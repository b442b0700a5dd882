//! A process id that is safe to keep.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde::{Deserialize, Serialize};

use super::table;

/// One process, told apart by its start from any later one with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: i32,
    /// Only ever compared for equality.
    pub started: u64,
}

/// A row of the system's process table.
pub(super) struct Entry {
    pub id: ProcessId,
    pub parent: i32,
    pub is_zombie: bool,
}

impl ProcessId {
    pub fn of(pid: u32) -> Option<Self> {
        table::entry(pid.cast_signed()).map(|entry| entry.id)
    }

    /// False for a zombie too.
    pub fn is_running(self) -> bool {
        table::entry(self.pid).is_some_and(|entry| entry.id == self && !entry.is_zombie)
    }

    /// Sends SIGTERM, if the process still exists.
    pub fn terminate(self) {
        self.signal(Signal::TERM);
    }

    /// Sends SIGKILL to the process and the group that it leads, if the process still exists.
    pub fn kill_group(self) {
        if let Some(pid) = self.verified() {
            let _ = kill_process_group(pid, Signal::KILL);
            self.signal(Signal::KILL);
        }
    }

    pub(super) fn signal(self, signal: Signal) {
        // A handle opened before the check leaves no moment in which the pid could be reused.
        #[cfg(target_os = "linux")]
        if let Some(pid) = self.verified()
            && let Ok(handle) =
                rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty())
            && self.verified().is_some()
            && rustix::process::pidfd_send_signal(handle, signal).is_ok()
        {
            return;
        }
        if let Some(pid) = self.verified() {
            let _ = kill_process(pid, signal);
        }
    }

    fn verified(self) -> Option<Pid> {
        // To `kill`, group 1 means every process.
        let is_same = self.pid > 1 && table::entry(self.pid)?.id == self;
        is_same.then(|| Pid::from_raw(self.pid))?
    }
}
