//! A program that leads to another machine, such as ssh.
//!
//! It has no guard, which would end the connection that ssh keeps for the next step. Its far end
//! stops by itself once its stdin closes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{Exit, GIT_LOCATION, table};

/// Long enough for a worker on this machine to end its step.
const TERMINATE_GRACE: Duration = Duration::from_secs(4);
const STDERR_BYTES: usize = 2048;

pub struct Launcher {
    child: Child,
    /// A file, since a connection that is kept would hold a pipe open.
    stderr: File,
    heard: u64,
}

impl Launcher {
    /// It is told to stop if the thread that starts it ends.
    pub fn start(command: &mut Command) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        let stderr = tempfile::tempfile()?;
        for name in GIT_LOCATION {
            command.env_remove(name);
        }
        table::end_with_parent(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command
            .stderr(stderr.try_clone()?)
            .process_group(0)
            .spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((
            Self {
                child,
                stderr,
                heard: 0,
            },
            stdin,
            stdout,
        ))
    }

    /// How it ended, if it does within `limit`.
    pub fn exit_within(&mut self, limit: Duration) -> Option<Exit> {
        let start = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait().ok()? {
                return (status.code().map(Exit::Code)).or(status.signal().map(Exit::Signal));
            } else if start.elapsed() >= limit {
                return None;
            }
            std::thread::sleep(Duration::from_millis(1) + start.elapsed() / 16);
        }
    }

    /// The end of its stderr.
    pub fn last_words(&self) -> String {
        let length = self.stderr.metadata().map_or(0, |it| it.len());
        let start = length.saturating_sub(STDERR_BYTES as u64);
        String::from_utf8_lossy(&self.read_from(start)).into_owned()
    }

    /// What it has written to stderr since the last call.
    pub fn news(&mut self) -> Vec<u8> {
        let bytes = self.read_from(self.heard);
        self.heard += bytes.len() as u64;
        bytes
    }

    fn read_from(&self, start: u64) -> Vec<u8> {
        let mut bytes = vec![0; STDERR_BYTES];
        let length = self.stderr.read_at(&mut bytes, start).unwrap_or(0);
        bytes.truncate(length);
        bytes
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            if self.exit_within(Duration::ZERO).is_none() {
                let _ = kill_process_group(Pid::from_child(&self.child), signal);
                self.exit_within(TERMINATE_GRACE);
            }
        }
    }
}
