//! The messages that come while a maker is at work.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicUsize, Ordering};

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
    /// How many of the task's messages the maker has been given.
    given: AtomicUsize,
}

impl<'a> Inbox<'a> {
    /// `task` is what the maker's prompt was made from.
    pub fn open(store: &'a Store, task: &'a Task) -> Result<Self> {
        Ok(Self {
            nudges: Nudges::listen()?,
            store,
            task,
            given: task.messages.len().into(),
        })
    }

    pub fn given(self) -> usize {
        self.given.into_inner()
    }
}

impl agent::Inbox for Inbox<'_> {
    fn fd(&self) -> BorrowedFd<'_> {
        self.nudges.fd()
    }

    fn take(&self) -> Option<(String, String)> {
        self.nudges.clear();
        let task = Journal::open(self.store, self.task.id()).ok()?.into_task();
        let fresh = task.messages.get(self.given.load(Ordering::Relaxed)..)?;
        // Those before it go with it, so that they keep their order.
        let fresh = &fresh[..=fresh.iter().rposition(|it| it.is_urgent)?];
        let words = prompt::interruption(fresh).ok()?;
        self.given.fetch_add(fresh.len(), Ordering::Relaxed);
        let texts = Vec::from_iter(fresh.iter().map(|it| one_line(&it.text)));
        Some((words, truncate(&texts.join("; "), 160)))
    }

    fn pass(&self) {
        self.nudges.clear();
    }
}
