//! The verbs, one implementation for every front end. They block, and an error is the message
//! for the user.

mod add;
mod all;
mod approve;
mod backlog;
mod calibrate;
mod checkup;
mod clean;
mod damaged;
mod forecast;
mod look;
mod origin;
mod rescue;
mod setup;
mod steer;
mod talk;
mod triggers;
mod wait;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use color_eyre::eyre::{Result, eyre};

pub use all::{Decks, Repository, forget, split_id};
pub use approve::Approve;
pub use calibrate::CalibrationPlan;
pub use forecast::Forecast;
pub use look::{Activity, Comparison, Span};
pub use origin::{NewTasks, Origin};
pub use setup::Verdict;
pub use steer::Rerun;

use crate::config::{Config, FILE_NAME};
use crate::ids::TaskId;
use crate::runner::{RepoContext, check_prompts};
use crate::scheduler;
use crate::store::Journal;
use crate::task::{Event, Task};
use crate::text::{listed, one_line};

#[derive(Clone)]
pub struct Deck {
    context: RepoContext,
    /// Where relative paths start.
    cwd: PathBuf,
    forecasts: Arc<Mutex<forecast::Cache>>,
}

impl Deck {
    pub fn open(cwd: &Path) -> Result<Self> {
        let context = RepoContext::discover(cwd)?;
        Ok(Self::of(outside_task_worktrees(context)?, cwd))
    }

    fn of(context: RepoContext, cwd: &Path) -> Self {
        Self {
            context,
            cwd: cwd.to_owned(),
            forecasts: Arc::default(),
        }
    }

    /// The user's checkout, where `loopdeck.toml` is; in a bare repository, its folder.
    pub fn checkout(&self) -> &Path {
        self.context
            .repo
            .checkout()
            .unwrap_or(self.context.repo.common_dir())
    }

    pub fn config(&self) -> Result<Config> {
        Config::load(self.checkout(), None)
    }

    /// A config between here and the checkout's root, which a user may take to be in force.
    fn unread_config(&self) -> Option<String> {
        let here = self.cwd.canonicalize().ok()?;
        let folders = here.strip_prefix(self.checkout()).ok()?.ancestors();
        let mut files = (folders.filter(|it| it.parent().is_some())).map(|it| it.join(FILE_NAME));
        let file = files.find(|file| self.checkout().join(file).is_file())?;
        Some(format!(
            "{} is not read: loopdeck reads only the {FILE_NAME} at the root of the checkout.",
            one_line(&file.to_string_lossy())
        ))
    }

    /// Starts whatever can start. Every verb does so itself; a watcher calls it when a runner has
    /// died or a budget may have been raised.
    pub fn schedule(&self) -> Result<()> {
        scheduler::dispatch(&self.context).map(drop)
    }

    /// Asks about one task's pull request, unless that was done within `max_age`.
    pub fn refresh_pull_request(&self, id: &TaskId, max_age: Duration) -> Result<()> {
        self.row(id).ok_or_else(|| self.unknown(id))?;
        match scheduler::refresh_pull_request(&self.context, id, max_age)? {
            true => self.schedule(),
            false => Ok(()),
        }
    }

    pub fn refresh_pull_requests(&self, max_age: Duration) -> Result<()> {
        scheduler::refresh_pull_requests(&self.context, max_age)
    }

    /// Has the task run with this command's environment. Call it just before the task is queued.
    fn pass_on_environment(&self, id: &TaskId) -> Result<()> {
        let folder = self.context.account()?.environments_dir();
        self.context.store.keep_environment(id, &folder)
    }

    /// Records what queues the task. Nothing is kept for one that is not queued after all.
    fn queue(
        &self,
        journal: &mut Journal,
        decide: impl FnOnce(&Task) -> Result<Vec<Event>>,
    ) -> Result<()> {
        let queued = journal.transact(|task| {
            let events = decide(task)?;
            self.lock_against_takeover(task.id())?;
            self.pass_on_environment(task.id()).map(|()| events)
        });
        if queued.is_err() && !journal.task().status.is_busy() {
            self.context.store.drop_environment(journal.task().id());
        }
        queued
    }

    /// The journal, once a dead runner has been accounted for.
    fn journal(&self, id: &TaskId) -> Result<Journal> {
        self.row(id).ok_or_else(|| self.unknown(id))?;
        Journal::open(&self.context.store, id)
    }

    fn unknown(&self, id: &TaskId) -> color_eyre::Report {
        let ids = self.context.store.ids().unwrap_or_default();
        let likeness = |known: &TaskId| strsim::jaro_winkler(known, id);
        let nearest = ids.iter().filter(|known| likeness(known) > 0.8);
        let nearest = nearest.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let mut meant = Vec::from_iter(
            ids.iter()
                .filter(|it| !id.is_empty() && it.starts_with(id.as_str())),
        );
        meant.extend(nearest.filter(|_| meant.is_empty()));
        meant.sort();
        match Vec::from_iter(meant.iter().map(|it| it.to_string())) {
            meant if !meant.is_empty() && !ids.contains(id) => {
                let one_of = if meant.len() > 1 { "one of " } else { "" };
                let (id, meant) = (one_line(id), listed(&meant));
                eyre!("there is no task {id}; did you mean {one_of}{meant}?")
            }
            _ => eyre!(
                "there is no task {}; `loopdeck list` shows them all",
                one_line(id)
            ),
        }
    }

    /// The event that puts today's config in force, if it differs.
    fn reconfigured(&self, task: &Task) -> Result<Option<Event>> {
        let Some(config) = self.context.config_of(task)? else {
            return Ok(None);
        };
        let (policy, _notes) = config.policy(self.context.repo.common_dir())?;
        check_prompts(&policy)?;
        Ok((policy != task.policy).then(|| Event::Configured(Box::new(policy))))
    }
}

/// An agent can write the config in a task's worktree, so a command started there uses the
/// checkout that the task came from.
fn outside_task_worktrees(context: RepoContext) -> Result<RepoContext> {
    let Some(here) = context.repo.checkout() else {
        return Ok(context);
    };
    let task_called = |id: &TaskId| Some(Journal::open(&context.store, id).ok()?.into_task());
    let checkout = match context.pool().owner(here) {
        Some(id) => match task_called(&id) {
            Some(task) => Some(context.checkout_of(&task)),
            None => context
                .repo
                .main_checkout()?
                .or(Some(context.repo.common_dir().into())),
        },
        // Format 1 named a worktree after its task.
        None => (here.file_name().and_then(|name| name.to_str()))
            .map(TaskId::from)
            .filter(|id| context.store.exists(id))
            .and_then(|id| task_called(&id))
            .filter(|task| {
                let home = task.workspace.as_ref().and_then(|it| it.path.parent());
                let home = home.and_then(|it| it.canonicalize().ok());
                home.is_some_and(|home| here.starts_with(home)) && here != task.spec.checkout
            })
            .map(|task| context.checkout_of(&task)),
    };
    checkout.map_or(Ok(context.clone()), |checkout| {
        RepoContext::discover(&checkout)
    })
}

/// Makes a pure decision's refusal an error.
fn allowed<T>(decision: Result<T, String>) -> Result<T> {
    decision.map_err(|why| eyre!(why))
}
