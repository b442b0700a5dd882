//! Running the user's commands for a task, into its log.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use color_eyre::eyre::{Result, eyre};

use super::TaskContext;
use crate::process::{self, Exit, Job, Log};
use crate::text::{one_line, truncate, without_controls};

/// The command that stopped a list of them.
#[derive(Clone, Debug)]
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
            log.line(&format!("$ {command}"));
            let job = Job::shell(command, workdir, limit.saturating_sub(start.elapsed()));
            let mark = log.mark();
            let exit = self.run_in_workdir(role, job, log)?;
            if !exit.success() {
                let output = without_controls(&log.since(mark));
                let line = output.lines().rfind(|line| !line.trim().is_empty());
                log.line(&ending(command, &exit));
                return Ok(Some(FailedCommand {
                    command: command.clone(),
                    exit,
                    last_words: truncate(&one_line(line.unwrap_or("it printed nothing")), 200),
                }));
            }
        }
        Ok(None)
    }

    /// For a job whose folder is a workdir, where it must find the project's code.
    pub fn run_in_workdir(&self, role: &str, mut job: Job, log: &mut Log) -> Result<Exit> {
        job.env = self.variables_for(&job.cwd)?;
        self.run(role, job, log)
    }

    pub fn run(&self, role: &str, mut job: Job, log: &mut Log) -> Result<Exit> {
        job.env.extend(self.env.iter().cloned());
        job.env.push(("LOOPDECK_ROLE".into(), role.into()));
        job.owner = Some(self.owner.clone());
        job.merge_stderr = true;
        let exit = process::run(job, &self.cancel, |_, bytes| {
            log.write(bytes);
            ControlFlow::Continue(())
        })?;
        match exit {
            // A shutdown signals the job and the runner alike, in no order.
            _ if !exit.success() && self.cancel.is_set() => Ok(Exit::Cancelled),
            // These say nothing about the code, so they must never make a gate red.
            Exit::Unguarded | Exit::NotStarted(_) => Err(eyre!("a {role} command {exit}")),
            _ => Ok(exit),
        }
    }
}
