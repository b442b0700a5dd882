//! The guard: `loopdeck __guard LOCK`, which gets its job over a socket that is its stdin.
//!
//! It forks, so that it is two processes: the inner runs the job, and the outer waits for the
//! inner. On Linux both adopt orphans, so whichever of them is killed, the other ends the tree.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};
use serde::{Deserialize, Serialize};
use signal_hook::consts::SIGCHLD;

use super::cancel::readable;
use super::owner::{Hold, KILL_WAIT, MARKER, signal_tree};
use super::{Cancel, Exit, table};

pub const GUARD_COMMAND: &str = "__guard";

/// Follows the job's exit on the socket once none of its processes is left.
pub(super) const ALL_ENDED: &[u8] = b"\n";

/// What a guard is told first. The job's stdin follows.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Launch {
    pub argv: Vec<OsString>,
    pub cwd: OsString,
    /// Applied in order. `None` removes a variable.
    pub env: Vec<(OsString, Option<OsString>)>,
    pub merge_stderr: bool,
    /// More of its stdin follows, in messages, until an empty one.
    #[serde(default)]
    pub keeps_stdin: bool,
    /// Its first process is a sandbox, which would end the job at once if it were interrupted.
    #[serde(default)]
    pub is_confined: bool,
}

impl Launch {
    fn command(&self) -> Option<Command> {
        let (program, args) = self.argv.split_first()?;
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.cwd);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if self.merge_stderr {
            command.stderr(io::stdout());
        }
        Some(command)
    }
}

/// SIGINT comes first because agents answer it with what they have spent.
const INTERRUPT_GRACE: Duration = Duration::from_millis(1500);
const TERMINATE_GRACE: Duration = Duration::from_millis(500);

/// `args` are those after `__guard`. The process must not have started a thread.
pub fn guard_main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let args: Vec<OsString> = args.into_iter().collect();
    match guard(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "loopdeck: a step's guard failed: {error}");
            ExitCode::FAILURE
        }
    }
}

fn guard(args: &[OsString]) -> io::Result<()> {
    // Out of reach of the terminal, and of signals to the caller's group.
    rustix::process::setsid()?;
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (lock, argv) = args.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let lock = Some(Path::new(lock)).filter(|path| !path.as_os_str().is_empty());
    let hold = match lock.map(Hold::take).transpose() {
        Ok(hold) => hold,
        Err(error) => {
            let why = format!("the task's lock file cannot be written ({error})");
            receive_job(&control, argv)?;
            return report(&control, &Exit::NotStarted(why));
        }
    };
    table::rename_guard();
    let (outer_gone, outer_alive) = io::pipe()?;
    table::adopt_orphans()?;
    // SAFETY: there is only one thread, so the child may do all that the parent could.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            drop(outer_alive);
            match receive_job(&control, argv) {
                // A spare that was never needed.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
                Err(error) => Err(error),
                Ok((launch, stdin)) => supervise(&launch, stdin, &control, &outer_gone),
            }
        }
        inner => {
            let inner = Pid::from_raw(inner);
            while let Err(Errno::INTR) = rustix::process::waitpid(inner, WaitOptions::empty()) {}
            if Tree::new()?.end()
                && let Some(hold) = hold
            {
                hold.mark_swept();
            }
            Ok(())
        }
    }
}

fn receive_job(control: &UnixStream, argv: &[OsString]) -> io::Result<(Launch, Vec<u8>)> {
    let launch = match argv {
        [] => serde_json::from_slice(&receive(control)?)?,
        // From a runner of the first release, which can outlive an upgrade.
        argv => Launch {
            argv: argv.to_vec(),
            cwd: ".".into(),
            ..Launch::default()
        },
    };
    Ok((launch, receive(control)?))
}

fn receive(mut control: &UnixStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    control.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    let mut bytes = Vec::new();
    if control.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

/// The messages that follow, and a pipe that is readable once the socket has been closed. They are
/// taken as they come, so that a job which does not read never blocks the caller.
fn listen(control: &UnixStream) -> io::Result<(Receiver<Vec<u8>>, PipeReader)> {
    let (control, (closed, open)) = (control.try_clone()?, io::pipe()?);
    let (sender, messages) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        while let Ok(message) = receive(&control) {
            let _ = sender.send(message);
        }
        drop(open);
    })?;
    Ok((messages, closed))
}

fn report(mut control: &UnixStream, exit: &Exit) -> io::Result<()> {
    // A caller that has died needs no report.
    let _ = control.write_all(&serde_json::to_vec(exit)?);
    Ok(())
}

fn supervise(
    launch: &Launch,
    stdin: Vec<u8>,
    mut control: &UnixStream,
    outer_gone: &PipeReader,
) -> io::Result<()> {
    table::adopt_orphans()?;
    let signalled = Cancel::on_signals()?;
    let (more_stdin, closed) = launch
        .keeps_stdin
        .then(|| listen(control))
        .transpose()?
        .unzip();
    let stops = [
        Some(closed.as_ref().map_or(control.as_fd(), AsFd::as_fd)),
        Some(outer_gone.as_fd()),
        signalled.fd(),
    ];
    if readable(stops, Duration::ZERO).contains(&true) {
        return Ok(());
    }
    let Some(mut command) = launch.command() else {
        return report(control, &Exit::NotStarted("the command is empty".into()));
    };
    let input = match stdin.is_empty() && !launch.keeps_stdin {
        true => Stdio::null(),
        false => Stdio::piped(),
    };
    let mut tree = Tree::new()?;
    table::end_with_parent(&mut command);
    let mut child = match command.stdin(input).process_group(0).spawn() {
        Ok(child) => child,
        Err(error) => {
            let program = command.get_program().display();
            let why = match error.kind() {
                io::ErrorKind::NotFound => format!("{program} was not found"),
                _ => format!("{program}: {error}"),
            };
            return report(control, &Exit::NotStarted(why));
        }
    };
    let leader = Pid::from_child(&child);
    tree.leader = Some(leader);
    if let Some(mut pipe) = child.stdin.take() {
        // On a thread, because the job may never read it.
        let more = more_stdin.into_iter().flatten();
        let mut parts = [stdin]
            .into_iter()
            .chain(more.take_while(|it| !it.is_empty()));
        std::thread::Builder::new().spawn(move || parts.try_for_each(|it| pipe.write_all(&it)))?;
    }

    tree.wait_until(stops, Duration::MAX, |tree| tree.exit.is_some());
    if let Some(exit) = &tree.exit {
        report(control, exit)?;
    } else {
        // The leader has not been reaped, so its id is still this group's.
        match launch.is_confined {
            true => drop(signal_tree(Some(leader.as_raw_pid()), None, Signal::INT)),
            false => drop(kill_process_group(leader, Signal::INT)),
        }
        tree.wait_until([None; 3], INTERRUPT_GRACE, |tree| tree.exit.is_some());
        report(control, &Exit::Unguarded)?;
    }
    if !table::ADOPTS_ORPHANS {
        // An id is not reused while its group has members.
        let _ = kill_process_group(leader, Signal::TERM);
    }
    // Elsewhere only the outer guard finds the orphans.
    if tree.end() && table::ADOPTS_ORPHANS {
        let _ = control.write_all(ALL_ENDED);
    }
    Ok(())
}

/// The processes below this one.
struct Tree {
    leader: Option<Pid>,
    exit: Option<Exit>,
    has_children: bool,
    child_ended: UnixStream,
}

impl Tree {
    fn new() -> io::Result<Self> {
        let (child_ended, waker) = UnixStream::pair()?;
        child_ended.set_nonblocking(true)?;
        signal_hook::low_level::pipe::register(SIGCHLD, waker)?;
        Ok(Self {
            leader: None,
            exit: None,
            has_children: true,
            child_ended,
        })
    }

    fn reap(&mut self) {
        let _ = self.child_ended.read(&mut [0; 256]);
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if Some(pid) == self.leader => {
                    let signal = status.terminating_signal().map(Exit::Signal);
                    self.exit = status.exit_status().map(Exit::Code).or(signal);
                    self.leader = None;
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                waited => return self.has_children = waited.is_ok(),
            }
        }
    }

    /// Reaps children until `done`, until one of `stops` is readable, or until the time is up.
    fn wait_until(
        &mut self,
        [a, b, c]: [Option<BorrowedFd<'_>>; 3],
        limit: Duration,
        done: impl Fn(&Self) -> bool,
    ) {
        let start = Instant::now();
        loop {
            self.reap();
            let left = limit.saturating_sub(start.elapsed());
            if done(self) || left.is_zero() {
                return;
            }
            let [_, stops @ ..] = readable([Some(self.child_ended.as_fd()), a, b, c], left);
            if stops.contains(&true) {
                return;
            }
        }
    }

    /// Ends whatever is left, gently at first. False if something could not be ended.
    fn end(&mut self) -> bool {
        let start = Instant::now();
        let mut signal = Signal::TERM;
        let mut grace = TERMINATE_GRACE;
        while self.signal_all(signal) {
            if start.elapsed() > KILL_WAIT {
                return false;
            }
            let gone = |tree: &Self| table::ADOPTS_ORPHANS && !tree.has_children;
            self.wait_until([None; 3], grace, gone);
            (signal, grace) = (Signal::KILL, Duration::from_millis(10));
        }
        true
    }

    /// False if there was nothing to signal.
    fn signal_all(&mut self, signal: Signal) -> bool {
        self.reap();
        let own = Some(std::process::id().cast_signed());
        if table::ADOPTS_ORPHANS {
            // With no child there is no descendant, so the usual exit costs no search.
            if self.has_children {
                signal_tree(own, None, signal);
            }
            return self.has_children;
        }
        // The inner guard must not take the outer for a stray, so only the outer goes by marker.
        let is_outer = rustix::process::getsid(None) == Ok(rustix::process::getpid());
        let marker = std::env::var(MARKER).ok().filter(|_| is_outer);
        signal_tree(own, marker.as_deref(), signal)
    }
}

/// A test binary has no `main` of ours, so there the guard starts before the test harness does.
#[cfg(test)]
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static GUARD_IN_TESTS: extern "C" fn() = {
    extern "C" fn start() {
        let mut args = std::env::args_os().skip(1);
        if args.next().is_some_and(|word| word == GUARD_COMMAND) {
            // SAFETY: this is what Rust's runtime does before `main`.
            unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
            std::process::exit(i32::from(guard_main(args) != ExitCode::SUCCESS));
        }
    }
    start
};
