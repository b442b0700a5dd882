//! Copies of this program that go on after their parent has quit.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;

use color_eyre::eyre::{OptionExt, Result, WrapErr, ensure};

use super::owner::MARKER;
use super::{ProcessId, own_command};

/// Starts this program in a session of its own.
///
/// `lock` must be locked already. It becomes the child's stdin, so it is never free in between.
/// Without an `environment` it inherits ours.
pub fn spawn_detached(
    args: &[&OsStr],
    cwd: &Path,
    environment: Option<Vec<(OsString, OsString)>>,
    lock: File,
    log: File,
) -> Result<ProcessId> {
    let failed = "cannot start a background loopdeck process";
    let mut command = own_command();
    if let Some(variables) = environment {
        command.env_clear().envs(variables);
    }
    command.args(args).current_dir(cwd).env_remove(MARKER);
    command.env("PWD", cwd).stdin(lock);
    command
        .stdout(log.try_clone().wrap_err(failed)?)
        .stderr(log);
    // A pipe inherited from a script would keep that script waiting for as long as the child runs.
    let inherited = open_descriptors();
    // SAFETY: the closure makes only system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            for &fd in &inherited {
                libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            rustix::process::setsid()?;
            Ok(())
        });
    }
    let mut child = command.spawn().wrap_err(failed)?;
    let id = ProcessId::of(child.id());
    // Should no thread be available, the cost is one zombie until this process ends.
    let _ = std::thread::Builder::new()
        .stack_size(64 * 1024)
        .spawn(move || child.wait());
    id.ok_or_eyre("cannot read the process table; is /proc mounted?")
}

/// In a process made by `spawn_detached`: takes the lock from stdin, so no child inherits it.
pub fn inherited_lock() -> Result<File> {
    let failed = "cannot take over the lock from the parent process";
    let lock = File::from(io::stdin().as_fd().try_clone_to_owned().wrap_err(failed)?);
    ensure!(
        lock.metadata().is_ok_and(|file| file.is_file()),
        "this command is for loopdeck's own use; see `loopdeck --help`"
    );
    let null = File::open("/dev/null").wrap_err(failed)?;
    rustix::stdio::dup2_stdin(null).wrap_err(failed)?;
    Ok(lock)
}

fn open_descriptors() -> Vec<i32> {
    let entries = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&fd| fd > 2)
        .collect()
}
