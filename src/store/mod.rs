//! Everything loopdeck keeps on disk, under `<git common dir>/loopdeck/`. `docs/storage.md` has the layout.

mod account;
mod comments;
mod environment;
mod files;
mod journal;
mod ledger;
mod lock;
mod memory;
mod rows;
mod slots;
mod triggers;

use std::fs;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;

pub use account::{Account, KnownRepository};
pub use comments::{Comment, CommentKind, Place};
pub use environment::sweep_environments;
pub use files::{make_parent, names_in, stable_hash, tail, write_atomically, write_durably};
pub use journal::{Damaged, Journal};
pub use lock::Lock;
pub use memory::Memory;
pub use slots::{Line, wait_for};
pub use triggers::{Adding, TriggerState};

use crate::ids::{CommitId, TaskId};
use crate::task::{StepRecord, check_id};

#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    /// Nothing is made until something is written.
    pub fn new(common_dir: &Path) -> Self {
        Self {
            root: common_dir.join("loopdeck"),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn task_dir(&self, id: &TaskId) -> PathBuf {
        self.root.join("tasks").join(id.as_str())
    }

    pub fn rows_dir(&self) -> PathBuf {
        self.root.join("rows")
    }

    fn journal_path(&self, id: &TaskId) -> PathBuf {
        self.task_dir(id).join("journal.jsonl")
    }

    pub fn exists(&self, id: &TaskId) -> bool {
        check_id(id).is_ok() && self.journal_path(id).exists()
    }

    /// Every task's id, in no order. A folder without a journal yet may be among them.
    pub fn ids(&self) -> Result<Vec<TaskId>> {
        let names = files::names_in(&self.root.join("tasks"))?;
        Ok(names.into_iter().map(TaskId::from).collect())
    }

    /// A step's `log`, `prompt.md` or `answer`, by the step's file stem.
    pub fn step_file(&self, id: &TaskId, stem: &str, ending: &str) -> PathBuf {
        self.task_dir(id)
            .join("steps")
            .join(format!("{stem}.{ending}"))
    }

    pub fn log_of(&self, id: &TaskId, step: &StepRecord) -> PathBuf {
        self.step_file(id, &step.kind.file_stem(step.id), "log")
    }

    pub fn prompt_of(&self, id: &TaskId, step: &StepRecord) -> PathBuf {
        self.step_file(id, &step.kind.file_stem(step.id), "prompt.md")
    }

    /// The agent's final message, as it gave it.
    pub fn answer_of(&self, id: &TaskId, step: &StepRecord) -> PathBuf {
        self.step_file(id, &step.kind.file_stem(step.id), "answer")
    }

    /// A round's `REVIEW.md` or `FIX-LOG.md`.
    pub fn round_file(&self, id: &TaskId, round: u32, name: &str) -> PathBuf {
        self.task_dir(id)
            .join("rounds")
            .join(round.to_string())
            .join(name)
    }

    /// Held by a task's runner for as long as it lives.
    pub fn run_lock(&self, id: &TaskId) -> PathBuf {
        self.task_dir(id).join("run.lock")
    }

    /// Held while asking whether a task's runner has died, and while accounting for that.
    pub fn recovery_lock(&self, id: &TaskId) -> PathBuf {
        self.task_dir(id).join("recover.lock")
    }

    /// Held while a person works in the task's worktree in a maker's place.
    pub fn takeover_lock(&self, id: &TaskId) -> PathBuf {
        self.task_dir(id).join("takeover.lock")
    }

    /// Held until every process of a task's step is gone.
    pub fn step_lock(&self, id: &TaskId) -> PathBuf {
        self.task_dir(id).join("step.lock")
    }

    /// A lock that the whole repository shares.
    pub fn lock_path(&self, name: &str) -> PathBuf {
        self.root.join("locks").join(name)
    }

    /// Held, by git itself, while a base branch moves.
    pub fn base_lock(&self) -> PathBuf {
        self.lock_path("base")
    }

    pub fn memory(&self) -> Memory {
        Memory::new(self.root.join("memory"), self.lock_path("memory"))
    }

    fn key_path(&self, key: &str) -> PathBuf {
        self.root.join("keys").join(stable_hash(key.as_bytes()))
    }

    /// The task that was added with this `--key`.
    pub fn task_with_key(&self, key: &str) -> Option<TaskId> {
        let id = TaskId::from(fs::read_to_string(self.key_path(key)).ok()?);
        // The index is written first, so a crash can leave it naming no task or a later namesake.
        let is_stale = !self.exists(&id)
            || Journal::open(self, &id)
                .is_ok_and(|journal| journal.task().spec.key.as_deref() != Some(key));
        (!is_stale).then_some(id)
    }

    /// The outcome of a gate on the base, by commit and settings, shared by all tasks.
    pub fn base_gate_file(&self, commit: &CommitId, settings: &str) -> PathBuf {
        let name = format!("{commit}-{}", stable_hash(settings.as_bytes()));
        self.root.join("base-gates").join(name)
    }

    /// Exists once a landing of the task has passed its gate on what `key` describes.
    pub fn green_landing_file(&self, id: &TaskId, key: &str) -> PathBuf {
        let name = format!("green-{}", stable_hash(key.as_bytes()));
        self.task_dir(id).join("steps").join(name)
    }

    /// Holds a marker for each workdir.
    pub fn workdirs_dir(&self) -> PathBuf {
        self.root.join("workdirs")
    }

    /// The user's hooks as they were before the setups that are running.
    pub fn before_setup_file(&self) -> PathBuf {
        self.root.join("before-setup.json")
    }

    /// The hooks and the stash as they were before the maker that is running.
    pub fn before_maker_file(&self, id: &TaskId, attempt: Option<u32>) -> PathBuf {
        self.attempt_dir(id, attempt).join("before-maker.json")
    }

    /// What is an attempt's own while it runs beside others. With no attempt, the task's folder.
    pub fn attempt_dir(&self, id: &TaskId, attempt: Option<u32>) -> PathBuf {
        let task = self.task_dir(id);
        attempt.map_or(task.clone(), |it| task.join(format!("attempts/{it}")))
    }

    /// Notices that wait for the task's runner to record them, one to a file.
    pub fn unreported_dir(&self, id: &TaskId) -> PathBuf {
        self.task_dir(id).join("unreported")
    }
}
