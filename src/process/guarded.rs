//! The caller's hold on a guard process: starting it, giving it its job, and making sure it is gone.

use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::Mutex;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::guard::Launch;
use super::owner::{MARKER, kill_marked, step_marker};
use super::{GUARD_COMMAND, Job, Owner, Stream, own_command};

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

/// A guard that waits for the next job of the owner with this marker.
type Spare = (String, JoinHandle<io::Result<Guarded>>);

static SPARE: Mutex<Option<Spare>> = Mutex::new(None);

/// For a process that has run its last job. A spare holds its owner's lock until then.
pub fn end_spare_guard() {
    let spare = SPARE.lock().ok().and_then(|mut spare| spare.take());
    drop(spare.map(|(_, starting)| starting.join()));
}

pub struct Guarded {
    guard: Child,
    /// Carries the job to the guard and its exit back. Its end of file stops the job.
    pub control: UnixStream,
    pub pipes: [Pipe; 2],
    marker: String,
    /// No process of a job is left.
    pub job_has_ended: bool,
}

impl Guarded {
    pub fn start(job: Job, is_confined: bool) -> io::Result<Self> {
        let owner = job.owner.as_ref();
        let mut guarded = owner
            .and_then(Self::spare)
            .map_or_else(|| Self::spawn(owner), Ok)?;
        let cwd = std::path::absolute(&job.cwd)?.into_os_string();
        let removed = job.env_remove.into_iter().map(|name| (name, None));
        let own = [
            ("PWD".into(), cwd.clone()),
            (MARKER.into(), (&guarded.marker).into()),
        ];
        let set = job.env.into_iter().chain(own);
        let launch = Launch {
            argv: job.argv,
            cwd,
            env: removed
                .chain(set.map(|(name, value)| (name, Some(value))))
                .collect(),
            merge_stderr: job.merge_stderr,
            keeps_stdin: job.keeps_stdin,
            is_confined,
        };
        if job.merge_stderr {
            guarded.pipes[1].stream = Stream::Stdout;
        }
        guarded.job_has_ended = false;
        (guarded.control).set_write_timeout(Some(Duration::from_secs(60)))?;
        guarded.send(&serde_json::to_vec(&launch)?)?;
        guarded.send(&job.stdin)?;
        Ok(guarded)
    }

    pub fn send(&mut self, message: &[u8]) -> io::Result<()> {
        (self.control).write_all(&(message.len() as u64).to_le_bytes())?;
        self.control.write_all(message)
    }

    fn spawn(owner: Option<&Owner>) -> io::Result<Self> {
        let (control, guard_end) = UnixStream::pair()?;
        let ((stdout, stdout_end), (stderr, stderr_end)) = (io::pipe()?, io::pipe()?);
        let marker = step_marker(owner);
        let lock = owner.map(|it| std::path::absolute(&it.lock)).transpose()?;
        let mut command = own_command();
        for name in GIT_LOCATION {
            command.env_remove(name);
        }
        command.arg(GUARD_COMMAND).arg(lock.unwrap_or_default());
        command.env(MARKER, &marker);
        command.current_dir("/").stdin(OwnedFd::from(guard_end));
        let pipe = |stream, reader| Pipe {
            stream,
            reader: Some(reader),
        };
        Ok(Self {
            guard: command.stdout(stdout_end).stderr(stderr_end).spawn()?,
            control,
            pipes: [pipe(Stream::Stdout, stdout), pipe(Stream::Stderr, stderr)],
            marker,
            job_has_ended: true,
        })
    }

    fn spare(owner: &Owner) -> Option<Self> {
        let (_, starting) = SPARE.lock().ok()?.take_if(|it| it.0 == owner.marker)?;
        let mut spare = starting.join().ok()?.ok()?;
        matches!(spare.guard.try_wait(), Ok(None)).then_some(spare)
    }

    /// Lets this guard exit and starts the owner's next one, while the caller goes on.
    pub fn replace(self, owner: Option<Owner>) {
        let Some(owner) = owner else { return };
        let marker = owner.marker.clone();
        let starting = thread::Builder::new().spawn(move || {
            drop(self);
            Self::spawn(Some(&owner))
        });
        if let (Ok(starting), Ok(mut spare)) = (starting, SPARE.lock()) {
            *spare = Some((marker, starting));
        }
    }

    /// For a guard that has closed its socket.
    pub fn wait(&mut self) {
        self.job_has_ended = self.guard.wait().is_ok_and(|exit| exit.success());
    }

    /// Does the work of a guard that did not live to do it.
    pub fn end_job(&mut self) {
        if !std::mem::replace(&mut self.job_has_ended, true) {
            let _ = self.guard.kill();
            let _ = self.guard.wait();
            kill_marked(&self.marker);
        }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        self.end_job();
        let _ = self.control.shutdown(std::net::Shutdown::Write);
        let _ = self.guard.wait();
    }
}

pub struct Pipe {
    pub stream: Stream,
    /// `None` after its end of file.
    reader: Option<PipeReader>,
}

impl Pipe {
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.reader.as_ref().map(AsFd::as_fd)
    }

    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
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
