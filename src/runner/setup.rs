//! Makes a task's worktree ready for agents.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use color_eyre::eyre::{Result, eyre};

use super::{Flow, Runner, failed};
use crate::git::Worktree;
use crate::process::{self, Exit, Job, Log};
use crate::task::{
    Commit, Event, Outcome, Reason, Source, Status, StepKind, Workspace, ref_for, short,
};
use crate::text::{one_line, truncate};

const MAX_LISTED_FILES: usize = 1000;

/// The command that stopped a list of them, and how it ended.
pub(super) struct Stopper {
    pub command: String,
    pub exit: Exit,
}

impl Stopper {
    pub fn into_outcome(self, log: &Log) -> Outcome {
        match self.exit {
            Exit::Cancelled => Outcome::Cancelled,
            _ => failed(Reason::Setup, format!("{self}: {}", last_words(log))),
        }
    }
}

impl std::fmt::Display for Stopper {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "`{}` {}",
            truncate(&one_line(&self.command), 80),
            self.exit
        )
    }
}

/// The last line that a command printed, before the log's own line on how it ended.
fn last_words(log: &Log) -> String {
    let tail = log.tail();
    let line = tail
        .lines()
        .rev()
        .filter(|line| !line.trim().is_empty())
        .nth(1);
    line.filter(|line| !line.starts_with("$ "))
        .map_or("it printed nothing".to_owned(), |line| {
            truncate(&one_line(line), 200)
        })
}

impl Runner {
    pub(super) fn set_up(&mut self) -> Result<Flow> {
        if self.task().head.is_none()
            && !self.task().course.dependencies_excused
            && let Some(why) = self.site.missing_dependency(self.task())?
        {
            return Ok(Flow::Stop(Status::Attention(Reason::Dependency), Some(why)));
        }
        let mut log = self.begin(StepKind::Setup, None)?;
        let outcome = self.make_ready(&mut log).unwrap_or_else(|error| {
            log.line(&format!("{error:#}"));
            failed(Reason::Setup, format!("{error:#}"))
        });
        self.end(outcome)
    }

    fn make_ready(&mut self, log: &mut Log) -> Result<Outcome> {
        let path = self.place()?;
        let left_over = self.site.worktree_of(self.task());
        let worktree = match left_over.clone() {
            Some(worktree) => worktree,
            None => self.add_worktree(&path)?,
        };
        log.line(&format!("worktree {}", path.display()));
        let mut keep_out = self.site.copy_in(self.task(), &worktree)?;
        if left_over.is_some() {
            self.set_aside(
                &worktree,
                &keep_out,
                "what an earlier setup left was set aside",
            )?;
        }
        if !self.task().policy.worktree.setup.is_empty() {
            if let Some(stopper) = self.run_setup(&path, log)? {
                return Ok(stopper.into_outcome(log));
            }
            // File by file where that is practical, so that a maker's work in a new folder is committed.
            let made = worktree.untracked_files()?;
            keep_out.extend(if made.len() <= MAX_LISTED_FILES {
                made
            } else {
                worktree.untracked()?
            });
            keep_out.sort();
            keep_out.dedup();
            self.set_aside(
                &worktree,
                &keep_out,
                "setup changed tracked files, which was set aside",
            )?;
        }
        Ok(Outcome::SetUp { keep_out })
    }

    /// The branch may have been committed to since its worktree was lost.
    fn add_worktree(&mut self, path: &Path) -> Result<Worktree> {
        let (repo, branch, head) = (self.site.repo.clone(), self.task().branch(), self.head()?);
        if let Some(tip) = repo.branch_tip(&branch)?.filter(|tip| *tip != head.id) {
            let name = ref_for(self.task().id(), &format!("saved-{}", short(&tip)));
            repo.pin(&name, &tip)?;
            self.notice(
                format!(
                    "{branch} was not at the task's last commit; where it was is kept as {name}"
                ),
                false,
            )?;
        }
        repo.add_worktree(path, Some(&branch), &head.id)
    }

    fn set_aside(
        &mut self,
        worktree: &Worktree,
        keep_out: &[std::path::PathBuf],
        what: &str,
    ) -> Result<()> {
        if self.save(&worktree.scan(keep_out)?, what)? {
            worktree.restore(Some(&self.task().branch()), &self.head()?.id, keep_out)?;
        }
        Ok(())
    }

    /// Chooses the folder, the ports and the first commit, and records them.
    fn place(&mut self) -> Result<std::path::PathBuf> {
        let task = self.task();
        let start = match &task.head {
            Some(head) => head.clone(),
            None => self.first_commit()?,
        };
        let port = self
            .site
            .account()?
            .claim_ports(&self.site.store.task_dir(task.id()))?;
        let path = task.workspace.as_ref().map_or_else(
            || task.policy.worktree.root.join(task.id()),
            |known| known.path.clone(),
        );
        self.journal.append([Event::Placed {
            workspace: Workspace {
                path: path.clone(),
                port,
            },
            start,
        }])?;
        Ok(path)
    }

    fn first_commit(&self) -> Result<Commit> {
        let (repo, spec) = (&self.site.repo, &self.task().spec);
        let tip = repo
            .branch_tip(&spec.base)?
            .ok_or_else(|| eyre!("the base branch {} no longer exists", spec.base))?;
        let (id, fork) = match &spec.source {
            Source::Branch { name, commit } => {
                let fork = repo
                    .merge_base(commit, &tip)?
                    .ok_or_else(|| eyre!("{name} shares no history with {}", spec.base))?;
                (commit.clone(), fork)
            }
            _ => (tip.clone(), tip),
        };
        Ok(Commit {
            tree: repo.tree_of(&id)?,
            id,
            fork,
        })
    }

    pub(super) fn run_setup(&self, folder: &Path, log: &mut Log) -> Result<Option<Stopper>> {
        let policy = &self.task().policy;
        self.run_commands(
            "setup",
            &policy.worktree.setup,
            folder,
            policy.step_timeout,
            log,
        )
    }

    /// Runs shell commands in turn until one fails. They share the time limit.
    pub(super) fn run_commands(
        &self,
        role: &str,
        commands: &[String],
        folder: &Path,
        limit: Duration,
        log: &mut Log,
    ) -> Result<Option<Stopper>> {
        let start = Instant::now();
        for command in commands {
            log.line(&format!("$ {command}"));
            let exit = self.run_logged(
                role,
                Job::shell(command, folder, limit.saturating_sub(start.elapsed())),
                log,
            )?;
            if !exit.success() {
                let stopper = Stopper {
                    command: command.clone(),
                    exit,
                };
                log.line(&stopper.to_string());
                return Ok(Some(stopper));
            }
        }
        Ok(None)
    }

    pub(super) fn run_logged(&self, role: &str, mut job: Job, log: &mut Log) -> Result<Exit> {
        job.env = self.environment(role);
        job.owner = Some(self.site.owner(self.task()));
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
