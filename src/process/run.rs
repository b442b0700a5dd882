//! Running a job: the caller's side of the guard.

use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::net::Shutdown;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::{Duration, Instant};

use color_eyre::eyre::{Result, WrapErr, bail};

use super::cancel::readable;
use super::owner::{MARKER, kill_marked, step_marker};
use super::{Cancel, Exit, GUARD_COMMAND, Job, Stream, own_command};

/// The most that `capture` keeps of both streams together.
const CAPTURE_MIB: usize = 32;

/// A guard that has not finished this long after being told to is killed with its job.
const GUARD_PATIENCE: Duration = Duration::from_millis(2500);

/// Set when loopdeck is started from a git hook or alias; they would point a job at that checkout.
pub const GIT_LOCATION: [&str; 12] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_GRAFT_FILE",
    "GIT_SHALLOW_FILE",
];

/// Runs `job` and returns when no process that it started is left.
///
/// `output` gets the bytes as they come, and goes on getting them while a stopped job winds down.
pub fn run(
    job: Job,
    cancel: &Cancel,
    mut output: impl FnMut(Stream, &[u8]) -> ControlFlow<()>,
) -> Result<Exit> {
    if cancel.is_set() {
        return Ok(Exit::Cancelled);
    }
    if !job.cwd.is_dir() {
        let why = format!("the folder {} is missing", job.cwd.display());
        return Ok(Exit::NotStarted(why));
    }
    let (program, timeout) = (job.program(), job.timeout);
    let mut guarded = Guarded::start(job).wrap_err_with(|| format!("cannot start {program}"))?;
    let mut buffer = vec![0; 64 * 1024];
    let mut report = Vec::new();
    let mut stop: Option<Exit> = None;
    let (mut since, mut allowed) = (Instant::now(), timeout);
    loop {
        let [stdout, stderr] = guarded.pipes.each_ref().map(|pipe| pipe.fd());
        let control = Some(guarded.control.as_fd());
        let wake = cancel.fd().filter(|_| stop.is_none());
        let left = allowed.saturating_sub(since.elapsed());
        let [stdout, stderr, control, _] = readable([stdout, stderr, control, wake], left);

        let mut enough = false;
        for (pipe, ready) in guarded.pipes.iter_mut().zip([stdout, stderr]) {
            if ready && let Some(bytes) = pipe.read(&mut buffer) {
                enough |= output(pipe.stream, bytes).is_break();
            }
        }
        let late = since.elapsed() >= allowed;
        if stop.is_some() && late {
            break;
        }
        if stop.is_none() {
            // A job that has reported its exit is neither late nor cancelled.
            let running = report.is_empty() && !control;
            stop = match () {
                () if enough => Some(Exit::Stopped),
                () if running && cancel.is_set() => Some(Exit::Cancelled),
                () if running && late => Some(Exit::TimedOut),
                () if late || cancel.is_set() => serde_json::from_slice(&report).ok(),
                () => None,
            };
            if stop.is_some() {
                let _ = guarded.control.shutdown(Shutdown::Write);
                (since, allowed) = (Instant::now(), GUARD_PATIENCE);
            }
        }
        if control {
            match guarded.control.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => {
                    guarded.clean = guarded.guard.wait().is_ok_and(|exit| exit.success());
                    break;
                }
                Ok(length) => report.extend_from_slice(&buffer[..length]),
            }
        }
    }
    guarded.finish();
    for pipe in &mut guarded.pipes {
        // Bounded, in case a process out of our reach has been handed the pipe.
        for _ in 0..64 {
            let [ready] = readable([pipe.fd()], Duration::ZERO);
            if ready && let Some(bytes) = pipe.read(&mut buffer) {
                if output(pipe.stream, bytes).is_break() {
                    stop.get_or_insert(Exit::Stopped);
                }
            } else {
                break;
            }
        }
    }
    let reported = || serde_json::from_slice(&report).ok();
    // With no report, the guard was killed, and the job with it.
    Ok(stop.or_else(reported).unwrap_or(Exit::Unguarded))
}

#[derive(Debug)]
pub struct Captured {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Runs `job` and keeps its output. Too much output is an error, never a silent cut.
pub fn capture(job: Job, cancel: &Cancel) -> Result<Captured> {
    let program = job.program();
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let mut total = 0;
    let exit = run(job, cancel, |stream, bytes| {
        total += bytes.len();
        match stream {
            _ if total > CAPTURE_MIB << 20 => return ControlFlow::Break(()),
            Stream::Stdout => stdout.extend_from_slice(bytes),
            Stream::Stderr => stderr.extend_from_slice(bytes),
        }
        ControlFlow::Continue(())
    })?;
    if total > CAPTURE_MIB << 20 {
        bail!("{program} printed more than {CAPTURE_MIB} MiB, so it was stopped");
    }
    Ok(Captured {
        exit,
        stdout,
        stderr,
    })
}

struct Guarded {
    guard: Child,
    /// Carries the job's stdin to the guard and its exit back. Its end of file stops the job.
    control: UnixStream,
    pipes: [Pipe; 2],
    marker: String,
    /// Nothing is left of the guard or the job.
    clean: bool,
}

impl Guarded {
    fn start(job: Job) -> io::Result<Self> {
        let (control, guard_end) = UnixStream::pair()?;
        let (stdout, stdout_end) = io::pipe()?;
        let (stderr, stderr_end) = if job.merge_stderr {
            (None, stdout_end.try_clone()?)
        } else {
            io::pipe().map(|(reader, writer)| (Some(reader), writer))?
        };
        let cwd = std::path::absolute(&job.cwd)?;
        let lock = match &job.owner {
            Some(owner) => std::path::absolute(&owner.lock)?,
            None => Default::default(),
        };
        let marker = step_marker(job.owner.as_ref());

        let mut command = own_command();
        command.arg(GUARD_COMMAND).arg(lock).args(&job.argv);
        for name in GIT_LOCATION {
            command.env_remove(name);
        }
        for name in &job.env_remove {
            command.env_remove(name);
        }
        command.envs(job.env).env("PWD", &cwd).env(MARKER, &marker);
        command.current_dir(cwd).stdin(OwnedFd::from(guard_end));
        let guard = command.stdout(stdout_end).stderr(stderr_end).spawn()?;
        drop(command);

        let pipe = |stream, reader| Pipe { stream, reader };
        let mut guarded = Self {
            guard,
            control,
            pipes: [
                pipe(Stream::Stdout, Some(stdout)),
                pipe(Stream::Stderr, stderr),
            ],
            marker,
            clean: false,
        };
        let control = &mut guarded.control;
        control.set_write_timeout(Some(Duration::from_secs(60)))?;
        control.write_all(&(job.stdin.len() as u64).to_le_bytes())?;
        control.write_all(&job.stdin)?;
        Ok(guarded)
    }

    /// Does the work of a guard that did not live to do it.
    fn finish(&mut self) {
        if !std::mem::replace(&mut self.clean, true) {
            let _ = self.guard.kill();
            let _ = self.guard.wait();
            kill_marked(&self.marker);
        }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        self.finish();
    }
}

struct Pipe {
    stream: Stream,
    /// `None` after its end of file.
    reader: Option<PipeReader>,
}

impl Pipe {
    fn fd(&self) -> Option<std::os::fd::BorrowedFd<'_>> {
        self.reader.as_ref().map(AsFd::as_fd)
    }

    fn read<'a>(&mut self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        match self.reader.as_mut()?.read(buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Some(&[]),
            Ok(0) | Err(_) => {
                self.reader = None;
                None
            }
            Ok(length) => Some(&buffer[..length]),
        }
    }
}
