//! Runs the git program, shielded from the caller's environment.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use color_eyre::eyre::{Report, Result, WrapErr, eyre};

use crate::process::{self, Cancel, Exit, Job};

/// Variables that would change the meaning of git's arguments.
const INHERITED: [&str; 8] = [
    "GIT_ATTR_SOURCE",
    "GIT_CONFIG",
    "GIT_DIFF_OPTS",
    "GIT_EXTERNAL_DIFF",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
];

/// No process is left behind, results are on disk on return, and a busy ref is waited for.
pub(super) const SETTINGS: [&str; 7] = [
    "gc.auto=0",
    "maintenance.auto=false",
    "core.fsmonitor=false",
    "core.fsync=committed,reference",
    "core.filesRefLockTimeout=2000",
    "core.packedRefsTimeout=10000",
    "reftable.lockTimeout=10000",
];

/// One call of git.
pub(super) struct Git {
    command: Command,
    args: Vec<OsString>,
    input: Option<Vec<u8>>,
    hooks: bool,
}

/// What a call left behind.
pub(super) struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub(super) stderr: Vec<u8>,
    verb: String,
}

impl Git {
    pub fn at(folder: &Path) -> Self {
        let mut command = Command::new("git");
        command.current_dir(folder).stdin(Stdio::null());
        for name in INHERITED.iter().chain(&process::GIT_LOCATION) {
            command.env_remove(name);
        }
        command.envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GCM_INTERACTIVE", "never"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("LANGUAGE", "en"),
        ]);
        #[cfg(test)]
        command.envs(super::tests::ISOLATION);
        let git = Self {
            command,
            args: Vec::new(),
            input: None,
            hooks: false,
        };
        SETTINGS.iter().fold(git, Self::config)
    }

    pub fn config(mut self, setting: impl AsRef<OsStr>) -> Self {
        self.command.arg("-c").arg(setting);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        args.into_iter().fold(self, Self::arg)
    }

    /// Arguments that must never be read as options.
    pub fn operands(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arg("--end-of-options").args(args)
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(bytes.into());
        self
    }

    pub fn reading(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    /// Runs the user's hooks, which are otherwise off.
    pub fn with_hooks(mut self) -> Self {
        self.hooks = true;
        self
    }

    /// The standard output of a call that must succeed.
    pub fn run(self) -> Result<Vec<u8>> {
        self.output()?.checked()
    }

    pub fn line(self) -> Result<String> {
        Ok(line(&self.run()?))
    }

    /// For questions that git answers with exit code 1 when the answer is no.
    pub fn answer(self) -> Result<Option<String>> {
        let output = self.output()?;
        match output.status.code() {
            Some(1) => Ok(None),
            _ => Ok(Some(line(&output.checked()?))),
        }
    }

    pub fn output(mut self) -> Result<Output> {
        let mut stdout = Vec::new();
        let output = self.pipe(&mut stdout)?;
        Ok(Output { stdout, ..output })
    }

    /// For a caller that keeps git running and talks to it.
    pub fn into_command(mut self) -> Command {
        self.finish();
        self.command
    }

    pub fn stream(mut self, to: &mut impl Write) -> Result<()> {
        self.pipe(to)?.checked().map(drop)
    }

    /// Runs in a session of its own, with no terminal to prompt on, and prints to a file. So neither
    /// our death nor a signal to our group stops git halfway, and a hook's daemon cannot block us.
    pub fn detached(mut self, hold: Option<&File>) -> Result<Output> {
        let verb = self.finish();
        let mut log = tempfile::tempfile().wrap_err("could not make a temporary file")?;
        // Room is taken now, so that git can still say that it filled the disk.
        log.write_all(&[0; 4096])
            .and_then(|()| log.rewind())
            .wrap_err("could not write a temporary file")?;
        if let Some(hold) = hold {
            self.command.stdin(hold.try_clone()?);
        }
        self.command.stdout(log.try_clone()?);
        self.command.stderr(log.try_clone()?);
        // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
        unsafe {
            self.command
                .pre_exec(|| Ok(rustix::process::setsid().map(drop)?));
        }
        let status = self.command.status().map_err(|e| self.not_started(e))?;
        let mut stderr = Vec::new();
        let length = log.stream_position()?;
        log.rewind()?;
        log.take(length).read_to_end(&mut stderr)?;
        Ok(Output {
            status,
            stdout: Vec::new(),
            stderr,
            verb,
        })
    }

    /// Runs as a step's job does: nothing that it starts outlives it, or us.
    pub fn guarded(mut self, frame: impl FnOnce(&mut Job) -> Result<()>) -> Result<()> {
        let verb = self.finish();
        let argv = [self.command.get_program()]
            .into_iter()
            .chain(self.command.get_args());
        let folder = self.command.get_current_dir().unwrap_or(Path::new("."));
        let mut job = Job::new(argv, folder, Duration::MAX);
        job.merge_stderr = true;
        for (name, value) in self.command.get_envs() {
            match value {
                Some(value) => job.env.push((name.into(), value.into())),
                None => job.env_remove.push(name.into()),
            }
        }
        frame(&mut job)?;
        let ran = process::capture(job, &Cancel::never())?;
        let Exit::Code(code) = ran.exit else {
            return Err(eyre!("git {verb} {}", ran.exit));
        };
        let output = Output {
            status: ExitStatus::from_raw(code << 8),
            stdout: Vec::new(),
            stderr: ran.stdout,
            verb,
        };
        output.checked().map(drop)
    }

    fn pipe(&mut self, to: &mut impl Write) -> Result<Output> {
        let verb = self.finish();
        if self.input.is_some() {
            self.command.stdin(Stdio::piped());
        }
        self.command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.command.spawn().map_err(|e| self.not_started(e))?;
        let feed = child.stdin.take().zip(self.input.take());
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let mut complaints = Vec::new();
        let copied = std::thread::scope(|scope| {
            if let Some((mut stdin, input)) = feed {
                // A git that stops reading says why in its exit code.
                scope.spawn(move || stdin.write_all(&input));
            }
            scope.spawn(|| stderr.map(|mut pipe| pipe.read_to_end(&mut complaints)));
            stdout.map(|mut pipe| io::copy(&mut pipe, to)).transpose()
        });
        let status = child.wait()?;
        copied?;
        Ok(Output {
            status,
            stdout: Vec::new(),
            stderr: complaints,
            verb,
        })
    }

    /// Completes the command line and returns the subcommand's name.
    fn finish(&mut self) -> String {
        if !self.hooks {
            self.command.args(["-c", "core.hooksPath=/dev/null"]);
        }
        self.command.args(&self.args);
        let verb = self.args.first().map(|verb| verb.to_string_lossy());
        verb.unwrap_or_default().into_owned()
    }

    fn not_started(&self, error: io::Error) -> Report {
        match self.command.get_current_dir() {
            Some(folder) if !folder.is_dir() => {
                eyre!("the folder {} does not exist", folder.display())
            }
            _ if error.kind() == io::ErrorKind::NotFound => {
                eyre!("git was not found on PATH; install it and try again")
            }
            _ => eyre!("could not start git: {error}"),
        }
    }
}

impl Output {
    pub fn checked(self) -> Result<Vec<u8>> {
        if self.status.success() {
            Ok(self.stdout)
        } else {
            Err(eyre!("git {} failed: {}", self.verb, self.complaint()))
        }
    }

    /// What git said, on one line, without its prefixes and hints.
    pub fn complaint(&self) -> String {
        let text = String::from_utf8_lossy(&self.stderr);
        let lines: Vec<&str> = text
            .lines()
            .map(|line| line.trim().trim_start_matches("fatal: "))
            .map(|line| line.trim_start_matches("error: "))
            .filter(|line| !line.is_empty() && !line.starts_with("hint:") && *line != "Aborting")
            .collect();
        if lines.is_empty() {
            self.status.to_string()
        } else {
            lines.join(" ")
        }
    }
}

pub(super) fn line(bytes: &[u8]) -> String {
    text(bytes.strip_suffix(b"\n").unwrap_or(bytes))
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub(super) fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

pub(super) fn path_line(bytes: &[u8]) -> PathBuf {
    path(bytes.strip_suffix(b"\n").unwrap_or(bytes))
}

/// The records of `-z` output.
pub(super) fn records(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split(|&byte| byte == 0)
        .filter(|record| !record.is_empty())
}
