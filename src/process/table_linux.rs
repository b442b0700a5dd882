//! The process table on Linux.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;
use std::{fs, io};

use rustix::process::{Signal, set_parent_process_death_signal};

use super::id::{Entry, ProcessId};

pub const ADOPTS_ORPHANS: bool = true;

/// Start times count from boot, so they are offset by a number that each boot draws at random.
static BOOT: LazyLock<u64> = LazyLock::new(|| {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let digits = id.get(..8).unwrap_or_default();
    u64::from_str_radix(digits, 16).unwrap_or_default() << 16
});

/// Makes this process the parent of any descendant whose own parent ends.
pub fn adopt_orphans() -> io::Result<()> {
    let own = rustix::process::getpid();
    Ok(rustix::process::set_child_subreaper(Some(own))?)
}

/// Lets a guard outlive `killall -9 loopdeck`, which is when it is needed most.
pub fn rename_guard() {
    // SAFETY: the name is a C string, and it is copied.
    unsafe { libc::prctl(libc::PR_SET_NAME, c"step-guard".as_ptr()) };
}

/// The last resort, for when a runner and both halves of its guard are killed at once.
pub fn end_with_parent(command: &mut Command) {
    let ask = || Ok(set_parent_process_death_signal(Some(Signal::TERM))?);
    // SAFETY: one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(ask) };
}

pub fn pids() -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

pub fn entry(pid: i32) -> Option<Entry> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes in brackets and may hold any bytes, brackets included.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    let is_zombie = matches!(fields.next()?, "Z" | "X");
    let parent = fields.next()?.parse().ok()?;
    let started = *BOOT + fields.nth(17)?.parse::<u64>().ok()?;
    Some(Entry {
        id: ProcessId { pid, started },
        parent,
        is_zombie,
    })
}

/// The variables that the process started with, separated by NUL; empty if they cannot be read.
pub fn environment(pid: i32) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/environ")).unwrap_or_default()
}
