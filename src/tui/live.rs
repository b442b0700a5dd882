//! Looks into worktrees: it follows the selected task's, and checks ready ones for edits made by hand.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::app::Message;
use super::background::{MessageSender, guarded};
use crate::deck::Decks;
use crate::ids::TaskId;
use crate::task::Row;

/// Between two looks at a worktree that keeps changing, and before a passing selection is followed.
const REST: Duration = Duration::from_millis(120);
/// For a worktree that cannot be watched.
const POLL: Duration = Duration::from_millis(600);
/// A task that is not selected is not checked more often.
const CHECK_AGE: Duration = Duration::from_secs(10);
/// Each look stores the files that changed, so a log that grows all night would fill the disk.
const MOST_FOLLOWED_BYTES: u64 = 256 * 1024;

pub enum Request {
    /// Sent again whenever that task changes.
    Follow(Option<TaskId>),
    Check(Vec<TaskId>),
    FilesChanged,
    Stop,
}

pub struct Live(Sender<Request>);

impl Live {
    pub fn start(decks: Decks, sender: MessageSender) -> std::io::Result<Self> {
        let (requests, inbox) = channel();
        let looker = Looker {
            decks,
            sender,
            requests: requests.clone(),
            is_told: Arc::default(),
        };
        thread::Builder::new().spawn(move || looker.run(&inbox))?;
        Ok(Self(requests))
    }

    pub fn ask(&self, request: Request) {
        let _ = self.0.send(request);
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.ask(Request::Stop);
    }
}

struct Looker {
    decks: Decks,
    sender: MessageSender,
    requests: Sender<Request>,
    /// Set from a file's change until the next look, so that a build's many make one request.
    is_told: Arc<AtomicBool>,
}

impl Looker {
    fn run(self, inbox: &Receiver<Request>) {
        let (mut followed, mut due) = (None, None::<Instant>);
        let mut watched: Option<(PathBuf, Option<RecommendedWatcher>)> = None;
        let (mut to_check, mut checked) = (VecDeque::new(), HashMap::<TaskId, Instant>::new());
        loop {
            let wait = match due {
                _ if !to_check.is_empty() => Duration::ZERO,
                Some(due) => due.saturating_duration_since(Instant::now()),
                None => Duration::MAX,
            };
            match inbox.recv_timeout(wait) {
                Ok(Request::Stop) | Err(RecvTimeoutError::Disconnected) => return,
                Ok(Request::Follow(id)) => {
                    if id != followed {
                        (watched, due) = (None, None);
                    }
                    due = id.as_ref().map(|_| due.unwrap_or(Instant::now() + REST));
                    followed = id;
                }
                Ok(Request::FilesChanged) => due = due.or(Some(Instant::now() + REST)),
                Ok(Request::Check(ids)) => to_check = ids.into(),
                Err(_) if due.take_if(|it| *it <= Instant::now()).is_some() => {
                    self.is_told.store(false, Ordering::SeqCst);
                    let worktree = followed.as_ref().and_then(|id| self.look(id));
                    if worktree.as_ref() != watched.as_ref().map(|it| &it.0) {
                        watched = worktree.map(|path| (path.clone(), self.watch(&path)));
                        // For what changed before the watch began.
                        due = Some(Instant::now());
                    } else if let Some((_, None)) = watched {
                        due = Some(Instant::now() + POLL);
                    }
                }
                Err(_) => {
                    let is_old =
                        |id: &TaskId| checked.get(id).is_none_or(|it| it.elapsed() > CHECK_AGE);
                    if let Some(id) = to_check.pop_front().filter(is_old) {
                        self.look(&id);
                        checked.insert(id, Instant::now());
                    }
                }
            }
        }
    }

    /// Gives the worktree, if there is one. A look that fails, as while a step resets it, tells nothing.
    fn look(&self, id: &TaskId) -> Option<PathBuf> {
        let (deck, own) = self.decks.find(id).ok()?;
        let task = guarded(|| deck.task(&own)).ok()?;
        if let Ok(live) = guarded(|| deck.live(&task, Some(MOST_FOLLOWED_BYTES))) {
            let row = Box::new(Row {
                id: id.clone(),
                ..task.row()
            });
            let _ = self.sender.send(Message::Live(row, live));
        }
        deck.worktree_of(&task)
    }

    fn watch(&self, worktree: &Path) -> Option<RecommendedWatcher> {
        let (requests, is_told) = (self.requests.clone(), self.is_told.clone());
        let on_event = move |_: notify::Result<notify::Event>| {
            if !is_told.swap(true, Ordering::SeqCst) {
                let _ = requests.send(Request::FilesChanged);
            }
        };
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let mut watcher =
            RecommendedWatcher::new(on_event, config.with_follow_symlinks(false)).ok()?;
        watcher.watch(worktree, RecursiveMode::Recursive).ok()?;
        Some(watcher)
    }
}
