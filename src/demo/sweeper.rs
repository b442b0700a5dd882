//! Removes the demo however it ends. A process in a session of its own waits for a pipe from the
//! demo to close, which it does on quitting, on any signal and on a crash alike.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use color_eyre::eyre::{OptionExt, Result, WrapErr, bail, ensure};

use super::PROJECT;
use crate::deck::Deck;
use crate::process::{ProcessId, own_command};
use crate::store::Store;
use crate::task::RunnerId;

pub const SWEEP_COMMAND: &str = "__demo-sweep";
const PREFIX: &str = "loopdeck-demo-";
const PATIENCE: Duration = Duration::from_secs(10);

/// The demo's folder, and the process that will remove it.
pub struct Scratch {
    path: PathBuf,
    sweeper: Child,
}

impl Scratch {
    pub fn create() -> Result<Self> {
        let folder = tempfile::TempDir::with_prefix(PREFIX)
            .wrap_err("cannot make a temporary folder for the demo; check TMPDIR")?;
        let path = folder.path().canonicalize()?;
        let mut command = own_command();
        command.arg(SWEEP_COMMAND).current_dir(&path);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        let sweeper = command
            .spawn()
            .wrap_err("cannot start the demo's sweeper")?;
        let _swept_from_now_on = folder.keep();
        Ok(Self { path, sweeper })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns when the demo's processes and files are gone.
    pub fn remove(self) -> Result<()> {
        let ended = self.sweeper.wait_with_output()?;
        ensure!(
            ended.status.success(),
            "cannot remove the demo, so delete {} yourself: {}",
            self.path.display(),
            String::from_utf8_lossy(&ended.stderr).trim()
        );
        Ok(())
    }
}

/// Runs in the scratch folder.
pub fn sweeper_main() -> Result<()> {
    let scratch = env::current_dir()?;
    let name = scratch.file_name().and_then(|name| name.to_str());
    name.filter(|name| name.starts_with(PREFIX))
        .ok_or_eyre("only `loopdeck demo` can start its sweeper")?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    let stopped = retry(|| stop_tasks(&scratch.join(PROJECT)));
    // A git that the demo started may still be writing, and then the folder will not go at once.
    retry(|| Ok(fs::remove_dir_all(&scratch)?)).and(stopped)
}

fn retry(attempt: impl Fn() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(10)),
            outcome => return outcome,
        }
    }
}

fn stop_tasks(project: &Path) -> Result<()> {
    // Without this check, a half-made demo would lead git to a repository further up.
    if !Store::new(&project.join(".git")).root().exists() {
        return Ok(());
    }
    let deck = Deck::open(project)?;
    let rows = deck.rows()?;
    deck.kill(&rows.iter().map(|row| row.id.clone()).collect::<Vec<_>>())?;
    // A runner's last act is to run the scheduler, which would make its folders again.
    let is_alive = |RunnerId { pid, started }| ProcessId { pid, started }.is_running();
    retry(
        || match rows.iter().filter_map(|row| row.runner).any(is_alive) {
            true => bail!("one of its runners does not end"),
            false => Ok(()),
        },
    )
}
