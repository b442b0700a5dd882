//! Hears the other machine while a step runs, and ends the step when that machine is gone.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use color_eyre::eyre::Result;
use rustix::process::{Signal, getpid, kill_process};

use crate::agent::Inbox;
use crate::ids::CommitId;
use crate::remote::link::Incoming;
use crate::remote::protocol::Message;

#[derive(Default)]
struct Heard {
    unread: VecDeque<(String, String)>,
    told: usize,
    was_told_to_stop: bool,
    has_hung_up: bool,
    arrived: Option<CommitId>,
}

pub struct Listener {
    heard: Arc<(Mutex<Heard>, Condvar)>,
    /// Holds a byte for each unread message.
    news: UnixStream,
    waker: UnixStream,
}

fn lock(heard: &Mutex<Heard>) -> MutexGuard<'_, Heard> {
    heard.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Listener {
    pub fn new() -> Result<Self> {
        let (news, waker) = UnixStream::pair()?;
        news.set_nonblocking(true)?;
        Ok(Self {
            heard: Arc::default(),
            news,
            waker,
        })
    }

    /// It ends a step as a signal would, so that one way of stopping serves for all.
    pub fn listen(&self, incoming: Incoming) -> Result<()> {
        let (shared, mut waker) = (Arc::clone(&self.heard), self.waker.try_clone()?);
        crate::process::Cancel::on_signals()?;
        std::thread::Builder::new().spawn(move || {
            while let Ok(message) = incoming.next() {
                match message {
                    Some(Message::Tell(words, brief)) => {
                        lock(&shared.0).unread.push_back((words, brief));
                        let _ = waker.write_all(b"x");
                    }
                    Some(Message::Arrived(made)) => lock(&shared.0).arrived = Some(made),
                    Some(Message::Stop) => {
                        lock(&shared.0).was_told_to_stop = true;
                        let _ = kill_process(getpid(), Signal::TERM);
                    }
                    _ => {}
                }
            }
            let _ = kill_process(getpid(), Signal::TERM);
            lock(&shared.0).has_hung_up = true;
            shared.1.notify_all();
        })?;
        Ok(())
    }

    pub fn was_told_to_stop(&self) -> bool {
        lock(&self.heard.0).was_told_to_stop
    }

    pub fn has_hung_up(&self) -> bool {
        lock(&self.heard.0).has_hung_up
    }

    pub fn await_hang_up(&self) {
        drop((self.heard.1).wait_while(lock(&self.heard.0), |it| !it.has_hung_up));
    }

    /// The commit of edits that the other machine has stored.
    pub fn arrived(&self) -> Option<CommitId> {
        lock(&self.heard.0).arrived.clone()
    }

    /// How many messages the agent has taken.
    pub fn told(&self) -> usize {
        lock(&self.heard.0).told
    }
}

impl Inbox for Listener {
    fn fd(&self) -> BorrowedFd<'_> {
        self.news.as_fd()
    }

    fn take(&self) -> Option<(String, String)> {
        self.pass();
        let mut heard = lock(&self.heard.0);
        let message = heard.unread.pop_front()?;
        heard.told += 1;
        Some(message)
    }

    fn pass(&self) {
        let _ = (&self.news).read(&mut [0]);
    }
}
