//! One thread's view of a task, and its way to tell the coordinator something.

use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use color_eyre::eyre::{OptionExt, Result, eyre};

use super::RepoContext;
use super::prompt::PromptFile;
use crate::git::{Diff, Repo};
use crate::ids::{CommitId, TreeId};
use crate::process::Cancel;
use crate::task::{Commit, Event, Landing, Task, Workspace};
use crate::workdir::{Locate, TaskContext};

/// A longer patch is not worth its memory while agents run.
const MAX_KEPT_PATCH: usize = 256 * 1024;

/// What cannot wait for a step's end, because a crash must not lose it.
pub enum Progress {
    Notice {
        text: String,
        caution: bool,
    },
    /// Something that a person should know before `commit` lands.
    Caution {
        commit: CommitId,
        text: String,
    },
    /// The worktree is about to be made.
    Placed {
        workspace: Workspace,
        start: Commit,
    },
    Restored,
    /// The base is about to move.
    Landing(Landing),
    PullRequestOpened {
        url: String,
    },
}

impl From<Progress> for Event {
    fn from(progress: Progress) -> Self {
        match progress {
            Progress::Notice { text, caution } => Self::Noticed { text, caution },
            Progress::Caution { commit, text } => Self::Cautioned { commit, text },
            Progress::Placed { workspace, start } => Self::Placed { workspace, start },
            Progress::Restored => Self::Restored,
            Progress::Landing(landing) => Self::Landing(landing),
            Progress::PullRequestOpened { url } => Self::PullRequestOpened { url },
        }
    }
}

/// What one runner works out once, for all its steps.
#[derive(Default)]
pub struct Cache {
    pub conventions: OnceLock<Vec<PromptFile>>,
    /// By the merge base and the names of conventions files.
    pub instructions: Last<(CommitId, Vec<String>), Vec<String>>,
    /// By its merge base and tree.
    change: Last<(CommitId, TreeId), Diff>,
    /// Steps that run at once share the worktree, and take turns to check and restore it.
    pub worktree_turn: Mutex<()>,
    /// Likewise for the notices that wait to be recorded.
    pub notices_turn: Mutex<()>,
}

impl Cache {
    pub fn diff(&self, repo: &Repo, merge_base: &CommitId, tree: &TreeId) -> Result<Diff> {
        let key = (merge_base.clone(), tree.clone());
        let diff = self.change.get(key, || repo.diff(merge_base, tree))?;
        if diff.patch.len() > MAX_KEPT_PATCH {
            *self.change.lock() = None;
        }
        Ok(diff)
    }
}

/// The last answer, with what it was the answer to.
pub struct Last<K, V>(Mutex<Option<(K, V)>>);

impl<K, V> Default for Last<K, V> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<K: PartialEq, V: Clone> Last<K, V> {
    pub fn get(&self, key: K, work_out: impl FnOnce() -> Result<V>) -> Result<V> {
        let mut known = self.lock();
        let answer = match known.take() {
            Some((of, answer)) if of == key => answer,
            _ => work_out()?,
        };
        Ok(known.insert((key, answer)).1.clone())
    }

    fn lock(&self) -> MutexGuard<'_, Option<(K, V)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct TaskHandle<'a> {
    pub context: &'a RepoContext,
    pub cancel: &'a Cancel,
    pub cache: &'a Cache,
    /// As it was when the handle was made, with what has been reported through it.
    pub task: Task,
    pub locate: Option<Locate>,
    /// Returns once the coordinator has recorded the event.
    pub record: &'a mut (dyn FnMut(Event) -> Result<()> + Send),
}

impl<'a> TaskHandle<'a> {
    pub fn report(&mut self, progress: Progress) -> Result<()> {
        let event = Event::from(progress);
        (self.record)(event.clone().in_attempt(self.task.as_attempt()))?;
        self.task.apply_unrecorded(event).map_err(|why| eyre!(why))
    }

    pub fn notice(&mut self, text: String) -> Result<()> {
        let caution = false;
        self.report(Progress::Notice { text, caution })
    }

    /// A caution that stays with the task, whichever commit lands.
    pub fn warn(&mut self, text: String) -> Result<()> {
        let caution = true;
        self.report(Progress::Notice { text, caution })
    }

    pub fn repo(&self) -> &'a Repo {
        &self.context.repo
    }

    pub fn head(&self) -> Result<Commit> {
        let head = self.task.head.clone();
        head.ok_or_eyre("the task has no commit yet")
    }

    pub fn round(&self) -> u32 {
        round_of(&self.task)
    }

    /// The task's whole change, from the merge base.
    pub fn change(&self) -> Result<Diff> {
        let head = self.head()?;
        self.cache.diff(self.repo(), &head.merge_base, &head.tree)
    }

    /// For running the task's commands.
    pub fn task_context(&self) -> TaskContext {
        TaskContext {
            env: variables_of(&self.task),
            cancel: self.cancel.clone(),
            locate: self.locate.clone(),
            ..self.context.task_context(&self.task)
        }
    }

    /// For setting up the task's worktree, which needs no commands if all its agents are elsewhere.
    pub fn setup_context(&self) -> TaskContext {
        let mut context = self.task_context();
        if !context.policy.works_here() {
            context.policy.worktree.setup.clear();
        }
        context
    }
}

fn round_of(task: &Task) -> u32 {
    let open = task.open_step();
    open.map_or(task.current_round(), |step| step.round).max(1)
}

/// What agents, gates and setup find in their environment, besides their role.
pub fn variables_of(task: &Task) -> Vec<(OsString, OsString)> {
    let port = task.workspace.as_ref().map_or(0, |it| it.port);
    [
        ("LOOPDECK_TASK", task.id().to_string()),
        ("LOOPDECK_ROUND", round_of(task).to_string()),
        ("LOOPDECK_ATTEMPT", task.attempt.unwrap_or(1).to_string()),
        ("LOOPDECK_PORT", port.to_string()),
    ]
    .map(|(name, value)| (name.into(), value.into()))
    .into()
}
