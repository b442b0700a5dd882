//! Confines a job: what it sees of the disk, its home, its variables and the network.

mod bubblewrap;
mod hint;
mod home;
mod runtime;
mod settings;
mod variables;
mod view;

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr, bail};
use tempfile::TempDir;

pub use hint::HINT;
pub use variables::is_among;

use super::{Access, Cancel, Job, capture};
use crate::text::{one_line, truncate};
use view::View;

/// Made by the first command inside, so that a sandbox that fails is never taken for its job.
const STARTED: &str = ".started";
const TAIL_BYTES: usize = 32 * 1024;

#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    /// Holds the homes of the jobs in one workdir. Those that write share one.
    pub homes: PathBuf,
    /// Outlasts the homes.
    pub caches: PathBuf,
    /// Besides the user's home and the system's temporary folders.
    pub hidden: Vec<PathBuf>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Folders of programs, which are let in with the installations that they link to.
    pub programs: Vec<PathBuf>,
    /// Inside the workdir, and never to be changed or moved.
    pub pinned: Vec<PathBuf>,
    /// Shown in place of the workdir's `.git`, where the system can do that.
    pub git_link: Option<PathBuf>,
    /// Each is a place in the job's home, and what it leads to.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// Names, or their starts before a `*`.
    pub variables: Vec<String>,
    pub has_network: bool,
}

#[derive(Clone, Copy)]
enum Program {
    Bubblewrap,
    Runtime,
}

impl Program {
    fn of_this_system() -> Self {
        let is_chosen = env::var_os("LOOPDECK_SANDBOX").is_some_and(|it| it == "srt");
        match is_chosen || !cfg!(target_os = "linux") {
            true => Self::Runtime,
            false => Self::Bubblewrap,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Runtime => "sandbox-runtime",
        }
    }

    fn find(self) -> Result<PathBuf> {
        let (program, advice) = match self {
            Self::Bubblewrap => ("bwrap", "install the package bubblewrap"),
            Self::Runtime => ("srt", "run `npm install -g @anthropic-ai/sandbox-runtime`"),
        };
        match which::which(program) {
            Ok(path) => Ok(path),
            Err(_) => bail!("the sandbox cannot start: {program} was not found; {advice}"),
        }
    }
}

impl Sandbox {
    /// Runs a command that does nothing in a sandbox, and returns the name of its program.
    pub fn try_out() -> Result<&'static str> {
        let folder = tempfile::tempdir()?;
        let mut job = Job::shell("true", folder.path().join("work"), Duration::from_secs(30));
        fs::create_dir(&job.cwd)?;
        job.sandbox = Some(Self {
            homes: folder.path().join("homes"),
            caches: folder.path().join("caches"),
            ..Self::default()
        });
        let exit = capture(job, &Cancel::never())?.exit;
        if !exit.success() {
            bail!("the sandbox cannot run a command: it {exit}");
        }
        Ok(Program::of_this_system().name())
    }

    /// Lets in a path of the user's. One in their home is at the same place in the job's.
    pub fn let_in(&mut self, path: PathBuf, access: Access) {
        let inside = env::home_dir().and_then(|home| Some(path.strip_prefix(home).ok()?.into()));
        self.let_in_at(inside, path, access);
    }

    pub fn let_in_at(&mut self, in_home: Option<PathBuf>, path: PathBuf, access: Access) {
        if path.exists() {
            self.links.extend(in_home.map(|at| (at, path.clone())));
            match access {
                Access::ReadOnly => self.read.push(path),
                Access::Write => self.write.push(path),
            }
        }
    }

    /// Puts the sandbox's program in front of the job's command.
    pub(super) fn wrap(mut self, job: &mut Job) -> Result<Confined> {
        let program = Program::of_this_system();
        let path = program.find()?;
        let (home, own) = home::make(&mut self, job.access).wrap_err_with(|| {
            format!(
                "cannot make a home for the sandbox in {}",
                self.homes.display()
            )
        })?;
        let view = View::of(&self, job, &home);
        let command = job.argv.iter().map(|word| word.to_string_lossy() + " ");
        let confined = Confined {
            command: command.collect(),
            withheld: variables::filter(&self, job, &home),
            has_network: self.has_network,
            tail: Vec::new(),
            _own: own,
            view,
            home,
        };
        let start = ["/bin/sh", "-c", r#": >"$0" && exec "$@""#].map(Into::into);
        let marker = confined.home.join(STARTED).into();
        job.argv.splice(..0, start.into_iter().chain([marker]));
        match program {
            Program::Bubblewrap => bubblewrap::wrap(&path, &self, &confined.view, job),
            Program::Runtime => runtime::wrap(&path, &self, &confined, job)?,
        }
        Ok(confined)
    }
}

/// What is kept of a sandbox while its job runs, to explain a failure.
pub(super) struct Confined {
    view: View,
    home: PathBuf,
    /// The home, if it ends with the job.
    _own: Option<TempDir>,
    command: String,
    /// The names of the variables that the job does not get.
    withheld: Vec<String>,
    has_network: bool,
    tail: Vec<u8>,
}

impl Confined {
    pub fn hear(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
        (self.tail).drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    /// For a job that failed: a line for each setting that may mend that. An error if it never began.
    pub fn explain(&self) -> Result<String> {
        let output = String::from_utf8_lossy(&self.tail);
        if !self.home.join(STARTED).exists() {
            let words = truncate(&one_line(&output), 400);
            bail!("the sandbox cannot start: {words}");
        }
        Ok(hint::lines(self, &output))
    }
}

/// Without links, if it exists.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
