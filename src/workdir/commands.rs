//! Running the user's commands for a task, into its log.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use color_eyre::eyre::{Result, eyre};
use serde::{Deserialize, Serialize};

use super::TaskContext;
use crate::process::{self, Access, Exit, HINT, Job, Log};
use crate::store::{stable_hash, write_atomically};
use crate::text::{one_line, truncate, without_controls};

/// The command that stopped a list of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedCommand {
    pub command: String,
    pub exit: Exit,
    /// The last line that it printed.
    pub last_words: String,
}

impl FailedCommand {
    pub fn was_cancelled(&self) -> bool {
        self.exit == Exit::Cancelled
    }
}

impl std::fmt::Display for FailedCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}: {}",
            ending(&self.command, &self.exit),
            self.last_words
        )
    }
}

fn ending(command: &str, exit: &Exit) -> String {
    format!("`{}` {exit}", truncate(&one_line(command), 80))
}

impl TaskContext {
    /// Runs shell commands in turn until one fails. They share the time limit.
    pub fn run_commands(
        &self,
        role: &str,
        commands: &[String],
        workdir: &Path,
        limit: Duration,
        log: &mut Log,
    ) -> Result<Option<FailedCommand>> {
        let start = Instant::now();
        for command in commands {
            let left = limit.saturating_sub(start.elapsed());
            let (exit, output) = self.run_command(role, command, workdir, left, log)?;
            if !exit.success() {
                let output = without_controls(&output);
                let line = output.lines().rfind(|line| !line.trim().is_empty());
                return Ok(Some(FailedCommand {
                    command: command.clone(),
                    exit,
                    last_words: truncate(&one_line(line.unwrap_or("it printed nothing")), 200),
                }));
            }
        }
        Ok(None)
    }

    /// How one shell command ended, and the end of what it printed.
    pub fn run_command(
        &self,
        role: &str,
        command: &str,
        workdir: &Path,
        limit: Duration,
        log: &mut Log,
    ) -> Result<(Exit, String)> {
        log.line(&format!("$ {command}"));
        let (job, mark) = (self.job(role, workdir, Access::Write, limit)?, log.mark());
        let exit = self.run(job.running(["/bin/sh", "-c", command]), log)?;
        let output = log.since(mark);
        if !exit.success() {
            log.line(&ending(command, &exit));
            self.report_hints(&output)?;
        }
        Ok((exit, output))
    }

    /// Has the task say, once, which setting would let a failed command through the sandbox.
    pub fn report_hints(&self, output: &str) -> Result<()> {
        let lines = output.lines().rev().take(4);
        for hint in lines.filter(|it| self.policy.sandbox.enabled && it.starts_with(HINT)) {
            let text = truncate(&one_line(&hint.replacen("The", "the", 1)), 300);
            let file = (self.store.unreported_dir(&self.task)).join(stable_hash(text.as_bytes()));
            write_atomically(&file, text.as_bytes())?;
        }
        Ok(())
    }

    /// The frame of every process of a step, agent or command: its folder, its rights, its
    /// environment, its owner and its sandbox.
    pub fn job(&self, role: &str, folder: &Path, access: Access, limit: Duration) -> Result<Job> {
        let mut job = Job::new([""; 0], folder, limit);
        // One that only reads runs nothing of the project's, and must not start from its files.
        if access == Access::Write {
            job.env = self.variables_for(folder)?;
        }
        job.env.extend(self.env.iter().cloned());
        job.env.push(("LOOPDECK_ROLE".into(), role.into()));
        (job.access, job.owner) = (access, Some(self.owner.clone()));
        (self.pool()).confine(&mut job, &self.policy, self.checkout.as_deref())?;
        if let Some(sandbox) = &mut job.sandbox {
            sandbox.has_network |= role == "setup";
        }
        Ok(job)
    }

    pub fn run(&self, mut job: Job, log: &mut Log) -> Result<Exit> {
        job.merge_stderr = true;
        let exit = process::run(job, &self.cancel, |_, bytes| {
            log.write(bytes);
            ControlFlow::Continue(())
        })?;
        match exit {
            // A shutdown signals the job and the runner alike, in no order.
            _ if !exit.success() && self.cancel.is_set() => Ok(Exit::Cancelled),
            // These say nothing about the code, so they must never make a gate red.
            Exit::Unguarded | Exit::NotStarted(_) => Err(eyre!("a command {exit}")),
            _ => Ok(exit),
        }
    }
}
