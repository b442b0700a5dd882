//! Running a job: the caller's side of the guard.

use std::io::{ErrorKind, Read};
use std::net::Shutdown;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use color_eyre::eyre::{Result, WrapErr, bail};

use super::cancel::readable;
use super::guard::ALL_ENDED;
use super::guarded::Guarded;
use super::sandbox::Confined;
use super::{Cancel, Exit, Job, Stream};

/// The most that `capture` keeps of both streams together.
const CAPTURE_MIB: usize = 32;

/// A guard that has not finished this long after being told to is killed with its job.
const GUARD_PATIENCE: Duration = Duration::from_millis(2500);

/// How long a job has to stop by itself once its peer has asked it to.
const ASKING_PATIENCE: Duration = Duration::from_millis(600);

/// The other end of a job's streams.
pub trait Peer {
    /// Gets the bytes as they come, and goes on getting them while a stopped job winds down.
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()>;

    /// What to write to a job that keeps its stdin.
    fn input(&mut self) -> Vec<u8> {
        Vec::new()
    }

    /// True once, when the job's stdin is to be closed. `waited` is the time since the job started.
    fn hangs_up(&mut self, _waited: Duration) -> bool {
        false
    }

    /// When, from the job's start, to ask [`Self::hangs_up`] again even if nothing happens.
    fn alarm(&self) -> Option<Duration> {
        None
    }

    /// Readable when there is news from elsewhere for [`Self::take_news`].
    fn news(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn take_news(&mut self) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// The job is to be stopped. True if it has been asked to, through `input`.
    fn ask_to_stop(&mut self) -> bool {
        false
    }

    /// A time limit shorter than the job's, for as long as it holds.
    fn patience(&mut self) -> Option<Duration> {
        None
    }
}

impl<F: FnMut(Stream, &[u8]) -> ControlFlow<()>> Peer for F {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        self(stream, bytes)
    }
}

/// Runs `job` and returns when no process that it started is left.
pub fn run(
    job: Job,
    cancel: &Cancel,
    mut output: impl FnMut(Stream, &[u8]) -> ControlFlow<()>,
) -> Result<Exit> {
    run_with(job, cancel, &mut output)
}

pub fn run_with(mut job: Job, cancel: &Cancel, peer: &mut dyn Peer) -> Result<Exit> {
    if cancel.is_set() {
        return Ok(Exit::Cancelled);
    }
    if !job.cwd.is_dir() {
        let why = format!("the folder {} is missing", job.cwd.display());
        return Ok(Exit::NotStarted(why));
    }
    let Some(sandbox) = job.sandbox.take() else {
        return run_guarded(job, cancel, peer, None);
    };
    let set = job.env.iter().rfind(|(name, _)| name == "PATH");
    let path = set.map(|it| it.1.clone()).or(std::env::var_os("PATH"));
    if which::which_in(job.program(), path, &job.cwd).is_err() {
        return Ok(Exit::NotStarted(format!("{} was not found", job.program())));
    }
    let mut confined = sandbox.wrap(&mut job)?;
    let exit = run_guarded(job, cancel, peer, Some(&mut confined))?;
    if matches!(exit, Exit::Code(1..)) && !cancel.is_set() {
        let hints = confined.explain()?;
        if !hints.is_empty() {
            let _ = peer.output(Stream::Stderr, format!("{hints}\n").as_bytes());
        }
    }
    Ok(exit)
}

fn run_guarded(
    job: Job,
    cancel: &Cancel,
    peer: &mut dyn Peer,
    mut confined: Option<&mut Confined>,
) -> Result<Exit> {
    let (program, timeout, owner) = (job.program(), job.timeout, job.owner.clone());
    let mut guarded = Guarded::start(job, confined.is_some())
        .wrap_err_with(|| format!("cannot start {program}"))?;
    let mut pass_on = |peer: &mut dyn Peer, stream, bytes: &[u8]| {
        confined.iter_mut().for_each(|it| it.hear(bytes));
        peer.output(stream, bytes).is_break()
    };
    let mut buffer = vec![0; 64 * 1024];
    let mut report = Vec::new();
    let mut stop: Option<Exit> = None;
    let (mut since, mut is_asking) = (Instant::now(), false);
    loop {
        let input = peer.input();
        if !input.is_empty() {
            // A guard that has gone shows below.
            let _ = guarded.send(&input);
        }
        if stop.is_none() && peer.hangs_up(since.elapsed()) {
            let _ = guarded.send(&[]);
        }
        let allowed = match stop {
            None => peer.patience().map_or(timeout, |it| it.min(timeout)),
            Some(_) if is_asking => ASKING_PATIENCE,
            Some(_) => GUARD_PATIENCE,
        };
        let [stdout, stderr] = guarded.pipes.each_ref().map(|pipe| pipe.fd());
        let control = Some(guarded.control.as_fd());
        let wake = cancel.fd().filter(|_| stop.is_none());
        let news = peer.news().filter(|_| stop.is_none() && report.is_empty());
        let alarm = peer.alarm().filter(|_| stop.is_none());
        let left = alarm
            .map_or(allowed, |it| it.min(allowed))
            .saturating_sub(since.elapsed());
        let [stdout, stderr, control, _, news] =
            readable([stdout, stderr, control, wake, news], left);

        let mut enough = false;
        for (pipe, ready) in guarded.pipes.iter_mut().zip([stdout, stderr]) {
            if ready && let Some(bytes) = pipe.read(&mut buffer) {
                enough |= pass_on(peer, pipe.stream, bytes);
            }
        }
        if news && !enough && !control && !cancel.is_set() {
            enough = peer.take_news().is_break();
        }
        let late = since.elapsed() >= allowed;
        if is_asking && (late || enough) {
            let _ = guarded.control.shutdown(Shutdown::Write);
            (since, is_asking) = (Instant::now(), false);
        } else if stop.is_some() && late {
            break;
        } else if stop.is_none() {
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
                (since, is_asking) = (Instant::now(), running && peer.ask_to_stop());
                if !is_asking {
                    let _ = guarded.control.shutdown(Shutdown::Write);
                }
            }
        }
        if control {
            match guarded.control.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => {
                    guarded.wait();
                    break;
                }
                Ok(length) => report.extend_from_slice(&buffer[..length]),
            }
            if report.ends_with(ALL_ENDED) {
                guarded.job_has_ended = true;
                break;
            }
        }
    }
    guarded.end_job();
    for pipe in &mut guarded.pipes {
        // Bounded, in case a process out of our reach has been handed the pipe.
        for _ in 0..64 {
            let [ready] = readable([pipe.fd()], Duration::ZERO);
            if ready && let Some(bytes) = pipe.read(&mut buffer) {
                if pass_on(peer, pipe.stream, bytes) {
                    stop.get_or_insert(Exit::Stopped);
                }
            } else {
                break;
            }
        }
    }
    guarded.replace(owner);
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
