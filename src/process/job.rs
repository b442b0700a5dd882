//! What to run, and how it ended.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Owner, Sandbox};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    ReadOnly,
    Write,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub argv: Vec<OsString>,
    pub cwd: PathBuf,
    /// What it may do in `cwd`.
    pub access: Access,
    /// Added to this process's environment, after `env_remove` is taken from it.
    pub env: Vec<(OsString, OsString)>,
    pub env_remove: Vec<OsString>,
    pub stdin: Vec<u8>,
    /// Its [`Peer`](super::Peer) has more to say after `stdin`.
    pub keeps_stdin: bool,
    pub timeout: Duration,
    pub owner: Option<Owner>,
    /// Both streams share one pipe, so their order is kept. All of it arrives as `Stream::Stdout`.
    pub merge_stderr: bool,
    pub sandbox: Option<Sandbox>,
}

impl Job {
    pub fn new(
        argv: impl IntoIterator<Item = impl Into<OsString>>,
        cwd: impl Into<PathBuf>,
        timeout: Duration,
    ) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            cwd: cwd.into(),
            access: Access::Write,
            env: Vec::new(),
            env_remove: Vec::new(),
            stdin: Vec::new(),
            keeps_stdin: false,
            timeout,
            owner: None,
            merge_stderr: false,
            sandbox: None,
        }
    }

    /// `sh -c command`, with stderr merged into stdout.
    pub fn shell(command: &str, cwd: impl Into<PathBuf>, timeout: Duration) -> Self {
        Self {
            merge_stderr: true,
            ..Self::new(["/bin/sh", "-c", command], cwd, timeout)
        }
    }

    /// The same job with this command.
    pub fn running(self, argv: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self { argv, ..self }
    }

    pub(super) fn program(&self) -> String {
        let program = self.argv.first().map(|name| name.to_string_lossy());
        program.unwrap_or_default().into_owned()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
    Cancelled,
    /// The output callback asked for it.
    Stopped,
    /// Its guard was killed or told to stop, and the job went with it.
    Unguarded,
    NotStarted(String),
}

impl Exit {
    pub fn success(&self) -> bool {
        *self == Self::Code(0)
    }
}

/// Reads after the name of what ran: "the gate {exit}".
impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(signal) => match signal_hook::low_level::signal_name(*signal) {
                Some(name) => write!(f, "was ended by {name}"),
                None => write!(f, "was ended by signal {signal}"),
            },
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled => f.write_str("was cancelled"),
            Self::Stopped => f.write_str("was stopped"),
            Self::Unguarded => f.write_str("was ended because its guard process was killed"),
            Self::NotStarted(why) => write!(f, "could not start: {why}"),
        }
    }
}
