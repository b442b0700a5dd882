//! The messages that come while a maker is at work.

use std::os::fd::BorrowedFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use color_eyre::eyre::Result;

use crate::agent;
use crate::process::Nudges;
use crate::runner::prompt;
use crate::store::{Journal, Store};
use crate::task::Task;
use crate::text::{one_line, truncate};

/// `tell` writes to the journal and then nudges the runner, so a lost nudge loses no message.
pub struct Inbox<'a> {
    nudges: Nudges,
    store: &'a Store,
    task: &'a Task,
    /// How many messages the maker got each time that it was interrupted.
    taken: Mutex<Vec<usize>>,
}

impl<'a> Inbox<'a> {
    /// `task` is what the maker's prompt was made from.
    pub fn open(store: &'a Store, task: &'a Task) -> Result<Self> {
        Ok(Self {
            nudges: Nudges::listen()?,
            store,
            task,
            taken: Mutex::default(),
        })
    }

    /// How many of the task's messages the maker has been given.
    pub fn given(&self) -> usize {
        self.task.messages.len() + self.taken().iter().sum::<usize>()
    }

    fn taken(&self) -> MutexGuard<'_, Vec<usize>> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl agent::Inbox for Inbox<'_> {
    fn fd(&self) -> BorrowedFd<'_> {
        self.nudges.fd()
    }

    fn take(&self) -> Option<(String, String)> {
        self.nudges.clear();
        let task = Journal::open(self.store, self.task.id()).ok()?.into_task();
        let fresh = task.messages.get(self.given()..)?;
        // Those before it go with it, so that they keep their order.
        let fresh = &fresh[..=fresh.iter().rposition(|it| it.is_urgent)?];
        let words = prompt::interruption(fresh).ok()?;
        self.taken().push(fresh.len());
        let texts = Vec::from_iter(fresh.iter().map(|it| one_line(&it.text)));
        Some((words, truncate(&texts.join("; "), 160)))
    }

    fn pass(&self) {
        self.nudges.clear();
    }

    fn put_back(&self) {
        self.taken().pop();
    }
}
