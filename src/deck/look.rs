//! Reading tasks. Nothing here runs a configured command.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use color_eyre::eyre::{Result, WrapErr, bail, eyre};

use super::{Deck, allowed};
use crate::git::Author;
use crate::ids::{CommitId, TaskId};
use crate::scheduler;
use crate::store::{self, Journal, Memory, Store};
use crate::task::{Commit, Event, Row, Stats, StepRecord, Task, WorktreeState};
use crate::text::{one_line, truncate};

/// The last thing that a step printed.
#[derive(Clone, Debug, PartialEq)]
pub struct Activity {
    pub line: String,
    pub at: SystemTime,
}

/// Which part of a task's change to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    Whole,
    Round(u32),
    SinceRejection,
}

/// Two commits to compare.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub from: CommitId,
    pub to: CommitId,
    /// The merge base of each, where the base was merged in between: what it brought is left out.
    pub merge_bases: Option<(CommitId, CommitId)>,
}

impl Comparison {
    /// From the merge base, if there is no `from`.
    pub fn of(from: Option<&Commit>, to: &Commit) -> Self {
        let moved = from.filter(|from| from.merge_base != to.merge_base);
        Self {
            from: from.map_or(&to.merge_base, |from| &from.id).clone(),
            to: to.id.clone(),
            merge_bases: moved.map(|from| (from.merge_base.clone(), to.merge_base.clone())),
        }
    }
}

impl Span {
    pub fn commits(self, task: &Task) -> Result<Comparison> {
        let Some(head) = &task.head else {
            bail!("{} has not started, so it has no diff yet", task.id());
        };
        Ok(match (self, &task.rejected_at) {
            (Self::Whole, _) => Comparison::of(None, head),
            (Self::SinceRejection, Some(rejected)) => Comparison::of(Some(rejected), head),
            (Self::SinceRejection, None) => bail!("{} has not been rejected", task.id()),
            (Self::Round(number), _) => {
                let round = allowed(task.chosen_round(Some(number)))?;
                Comparison::of((number > 1).then_some(&round.from), &round.commit)
            }
        })
    }
}

impl Deck {
    /// Every task, oldest first.
    pub fn rows(&self) -> Result<Vec<Row>> {
        Ok(self
            .context
            .store
            .rows()?
            .into_iter()
            .map(|row| scheduler::checked(&self.context, row))
            .collect())
    }

    /// Notices a runner that has died.
    pub fn row(&self, id: &TaskId) -> Option<Row> {
        self.context
            .store
            .row(id)
            .map(|row| scheduler::checked(&self.context, row))
    }

    pub fn task(&self, id: &TaskId) -> Result<Task> {
        let row = self.row(id).ok_or_else(|| self.unknown(id))?;
        let mut task = Journal::open(&self.context.store, id)?.into_task();
        // A runner's death that a full disk kept from the journal shows only in the row.
        if task.runner.is_some() && row.runner.is_none() && row.updated_at == task.updated_at {
            let stop = Event::Stopped {
                status: row.status,
                detail: None,
            };
            task.apply_unrecorded(stop).map_err(|why| eyre!(why))?;
        }
        Ok(task)
    }

    /// The task as it is in that attempt, or in the chosen one.
    pub fn attempt(&self, id: &TaskId, attempt: Option<u32>) -> Result<Task> {
        let task = self.task(id)?;
        match attempt {
            Some(number) => allowed(task.in_attempt(number)),
            None => Ok(task),
        }
    }

    pub fn ids(&self) -> Result<Vec<TaskId>> {
        self.context.store.ids()
    }

    /// Gets `<id>.json` renamed into it whenever a task changes. It is made here, to be watched.
    pub fn rows_dir(&self) -> Result<PathBuf> {
        let dir = self.context.store.rows_dir();
        store::make_parent(&dir.join("row"))
            .wrap_err_with(|| format!("cannot make {}", dir.display()))?;
        Ok(dir)
    }

    pub fn common_dir(&self) -> &Path {
        self.context.repo.common_dir()
    }

    /// The branch that a new task would land on, unless the config names one.
    pub fn default_base(&self) -> Result<String> {
        self.context.repo.default_base()
    }

    pub fn activity(&self, row: &Row) -> Option<Activity> {
        let log = self
            .context
            .store
            .step_file(&row.id, row.log.as_ref()?, "log");
        let at = log.metadata().ok()?.modified().ok()?;
        let (tail, _) = store::tail(&log, 2048).ok()?;
        let mut lines = tail.rsplit(['\n', '\r']).map(one_line);
        Some(Activity {
            line: truncate(
                &lines.find(|line| !line.is_empty()).unwrap_or_default(),
                300,
            ),
            at,
        })
    }

    pub fn log_of(&self, id: &TaskId, step: &StepRecord) -> PathBuf {
        self.context.store.log_of(id, step)
    }

    /// Exists for a step that called an agent.
    pub fn prompt_of(&self, id: &TaskId, step: &StepRecord) -> PathBuf {
        self.context.store.prompt_of(id, step)
    }

    /// The agent's final message, as it gave it.
    pub fn answer_of(&self, id: &TaskId, step: &StepRecord) -> PathBuf {
        self.context.store.answer_of(id, step)
    }

    /// Holds the journal, the logs, and each round's `REVIEW.md` and `FIX-LOG.md`.
    pub fn files_of(&self, id: &TaskId) -> PathBuf {
        self.context.store.task_dir(id)
    }

    /// The task's worktree, while it has one.
    pub fn worktree_of(&self, task: &Task) -> Option<PathBuf> {
        let path = self.context.workdir_of(task);
        path.filter(|path| path.is_dir()).map(Path::to_owned)
    }

    /// A commit of the task's worktree, if a maker or a person has changed that since the head. It
    /// is made without the worktree's index, and no ref holds it. Changes to files of more than
    /// `most_bytes` are only named.
    pub fn live(&self, task: &Task, most_bytes: Option<u64>) -> Result<Option<Commit>> {
        let (Some(worktree), Some(head)) = (self.context.worktree_of(task), &task.head) else {
            return Ok(None);
        };
        let is_merging = task.worktree == WorktreeState::Stale && task.has_maker_at_work();
        if !is_merging && matches!(task.worktree, WorktreeState::Missing | WorktreeState::Stale) {
            return Ok(None);
        }
        let (repo, tree) = (
            &self.context.repo,
            worktree.scan_up_to(&task.never_commit, most_bytes)?.tree,
        );
        if tree == head.tree {
            return Ok(None);
        }
        let base = is_merging.then(|| self.context.foundation(task).ok());
        Ok(Some(Commit {
            id: repo.commit_tree(&tree, &[&head.id], "Unfinished work", Author::Loopdeck)?,
            merge_base: base.flatten().unwrap_or(head.merge_base.clone()),
            tree,
        }))
    }

    pub fn store(&self) -> &Store {
        &self.context.store
    }

    pub fn write_diff(&self, task: &Task, span: Span, out: &mut impl Write) -> Result<()> {
        let (commits, repo) = (span.commits(task)?, &self.context.repo);
        let from = match &commits.merge_bases {
            Some((old, new)) => repo.draft_merge(old, new, &commits.from)?.0,
            None => commits.from,
        };
        repo.write_diff(&from, &commits.to, out)
    }

    /// In this repository; `None` when no agent has reported a cost today.
    pub fn spent_today(&self) -> Option<f64> {
        self.context.store.spent_today()
    }

    pub fn memory(&self) -> Memory {
        self.context.store.memory()
    }

    /// Over every task whose journal can be read.
    pub fn stats(&self) -> Result<Stats> {
        let mut stats = Stats {
            calibration: self.last_calibration(),
            ..Stats::default()
        };
        self.add_to(&mut stats).map(|()| stats)
    }

    pub fn add_to(&self, stats: &mut Stats) -> Result<()> {
        for task in self.ids()?.iter().filter_map(|id| self.task(id).ok()) {
            stats.add(&task);
        }
        Ok(())
    }
}
