//! Keeps up with one repository's tasks, for the feed.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::time::{Duration, SystemTime};

use super::app::Message;
use super::background::{MessageSender, guarded};
use super::slow_refresh::SlowRefresh;
use crate::config::FILE_NAME;
use crate::deck::{Activity, Deck, Repository};
use crate::ids::TaskId;
use crate::task::{Pause, Row, Status};

pub const BUSY_POLL: Duration = Duration::from_secs(1);
/// Beyond this many, the active tasks take turns at being asked whether their runner lives.
const MOST_POLLED: usize = 100;

pub fn changed_at(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|meta| meta.modified()).ok()
}

/// Its ids are the repository's own, and those that it sends are the board's.
pub struct Reader {
    pub repository: Repository,
    deck: Deck,
    sender: MessageSender,
    known: HashMap<TaskId, Row>,
    pub watched: Vec<TaskId>,
    activity: HashMap<TaskId, Activity>,
    pub rows_dir: PathBuf,
    rows_changed: Option<SystemTime>,
    config_changed: Option<SystemTime>,
    branches_changed: Vec<Option<SystemTime>>,
    pub spent: Option<f64>,
    is_gone: bool,
    polls: usize,
    slow_refresh: Sender<(String, SlowRefresh)>,
}

impl Reader {
    /// Also gives the rows that it starts from.
    pub fn start(
        repository: &Repository,
        deck: &Deck,
        sender: &MessageSender,
        slow_refresh: &Sender<(String, SlowRefresh)>,
    ) -> color_eyre::Result<(Self, Vec<Row>)> {
        let rows_dir = deck.rows_dir()?;
        let rows_changed = changed_at(&rows_dir);
        let rows = deck.rows()?;
        let reader = Self {
            known: rows
                .iter()
                .map(|row| (row.id.clone(), row.clone()))
                .collect(),
            rows_dir,
            rows_changed,
            watched: Vec::new(),
            activity: HashMap::new(),
            config_changed: changed_at(&deck.checkout().join(FILE_NAME)),
            branches_changed: Vec::new(),
            spent: deck.spent_today(),
            is_gone: false,
            polls: 0,
            slow_refresh: slow_refresh.clone(),
            repository: repository.clone(),
            deck: deck.clone(),
            sender: sender.clone(),
        };
        Ok((reader, rows))
    }

    pub fn is_busy(&self) -> bool {
        self.known.values().any(Row::is_active)
    }

    /// For one whose tasks an earlier release added, or that has moved here.
    pub fn remember(&self) {
        if !self.known.is_empty() {
            self.deck.remember();
        }
    }

    /// Looks for what no event has told. True if its config has changed.
    pub fn poll(&mut self) -> bool {
        let ids = self.worth_polling();
        self.refresh(ids.into_iter().collect());
        self.check_branches();
        self.check_spend();
        let now = changed_at(&self.deck.checkout().join(FILE_NAME));
        std::mem::replace(&mut self.config_changed, now) != now
    }

    pub fn reconfigure(&self) {
        self.ask_slowly(SlowRefresh::Choices);
        // A budget may have been raised.
        if (self.known.values()).any(|row| row.status == Status::Parked(Pause::Budget)) {
            self.schedule();
        }
    }

    fn ask_slowly(&self, what: SlowRefresh) {
        let _ = self
            .slow_refresh
            .send((self.repository.prefix.clone(), what));
    }

    fn send(&self, message: Message) {
        let _ = self.sender.send(message);
    }

    /// The active tasks, and any whose row was written, added or removed since the last poll.
    fn worth_polling(&mut self) -> Vec<TaskId> {
        let active = self.known.values().filter(|row| row.is_active());
        let turns = active.clone().count().div_ceil(MOST_POLLED).max(1);
        self.polls += 1;
        let active = active.skip(self.polls % turns).step_by(turns);
        let mut ids: Vec<_> = active.map(|row| row.id.clone()).collect();
        let folder = &self.rows_dir;
        let before = std::mem::replace(&mut self.rows_changed, changed_at(folder));
        if before != self.rows_changed {
            // A row is written a moment before it is renamed into the folder.
            let since = before.and_then(|time| time.checked_sub(BUSY_POLL));
            let mut gone: BTreeSet<_> = self.known.keys().cloned().collect();
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let name = entry.file_name();
                if let Some(id) = name.to_str().and_then(|name| name.strip_suffix(".json"))
                    && (!gone.remove(id) || changed_at(&entry.path()) >= since)
                {
                    ids.push(id.into());
                }
            }
            ids.extend(gone);
        }
        ids
    }

    pub fn refresh(&mut self, ids: BTreeSet<TaskId>) {
        let state = |row: &Row| (row.updated_at, row.status, row.summary.clone());
        let landing = |row: &Row| (row.head.clone(), row.status.has_ended());
        let (mut changes, mut moved, mut left, mut died) = (Vec::new(), false, false, false);
        for id in ids {
            let (old, new) = (self.known.remove(&id), self.deck.row(&id));
            moved |= old.as_ref().map(landing) != new.as_ref().map(landing);
            let has_left = old.as_ref().is_some_and(|row| row.runner.is_some())
                && new.as_ref().is_some_and(|row| row.runner.is_none());
            left |= has_left;
            died |= has_left
                && new
                    .as_ref()
                    .is_some_and(|it| it.status == Status::Interrupted);
            self.known.extend(new.clone().map(|row| (id.clone(), row)));
            if old.as_ref().map(state) != new.as_ref().map(state) {
                self.activity.remove(&id);
                let id = self.repository.qualified(&id);
                changes.push((id.clone(), new.map(|row| Row { id, ..row })));
            }
        }
        let was_gone = std::mem::replace(&mut self.is_gone, !self.deck.common_dir().is_dir());
        if was_gone != self.is_gone {
            let id = TaskId::from(self.repository.prefix.clone());
            let row = Row {
                id: id.clone(),
                ..self.repository.missing_row(None)
            };
            changes.push((id, self.is_gone.then_some(row)));
        }
        if !changes.is_empty() {
            self.send(Message::Changed(changes));
            self.check_spend();
        }
        if moved {
            self.forecast_again();
        }
        // The last runner may be killed between its stop and starting the next.
        if died || left && self.known.values().all(|row| row.runner.is_none()) {
            self.schedule();
        }
    }

    /// Starts what was left waiting with no runner to start it.
    fn schedule(&self) {
        if let Err(problem) = guarded(|| self.deck.schedule()) {
            self.send(Message::Problem(problem));
        }
    }

    fn forecast_again(&self) {
        let ended = |row: &&Row| {
            matches!(row.status, Status::Merged | Status::Discarded) && !row.may_reopen
        };
        let mut open: Vec<_> = self
            .known
            .values()
            .filter(|row| !ended(row))
            .cloned()
            .collect();
        open.sort_by_key(|row| row.added_at);
        self.ask_slowly(SlowRefresh::Tasks(open));
    }

    pub fn send_activity(&mut self) {
        let rows = self.watched.iter().filter_map(|id| self.known.get(id));
        let mut news = Vec::new();
        for row in rows {
            let activity = self.deck.activity(row).unwrap_or_else(|| Activity {
                line: String::new(),
                at: row.updated_at.try_into().unwrap_or(SystemTime::UNIX_EPOCH),
            });
            if self
                .activity
                .insert(row.id.clone(), activity.clone())
                .as_ref()
                != Some(&activity)
            {
                news.push((self.repository.qualified(&row.id), activity));
            }
        }
        if !news.is_empty() {
            self.send(Message::Activity(news));
        }
    }

    fn check_spend(&mut self) {
        let spent = self.deck.spent_today();
        if std::mem::replace(&mut self.spent, spent) != spent {
            self.send(Message::Spent(self.repository.prefix.clone(), spent));
        }
    }

    /// A base that moves changes the forecasts.
    fn check_branches(&mut self) {
        let common_dir = self.deck.common_dir();
        let open = self.known.values().filter(|row| !row.status.has_ended());
        let bases: BTreeSet<&str> = open.map(|row| row.base.as_str()).collect();
        // `release/1.0` is in a folder of its own, whose changes `refs/heads` does not show.
        let bases = bases.iter().map(|base| format!("refs/heads/{base}"));
        let places: Vec<_> = ([
            "HEAD",
            "refs/heads",
            "reftable",
            "FETCH_HEAD",
            "refs/remotes/origin",
        ]
        .map(String::from)
        .into_iter())
        .chain(bases)
        .map(|name| changed_at(&common_dir.join(name)))
        .collect();
        if self.branches_changed != places {
            self.branches_changed = places;
            self.ask_slowly(SlowRefresh::Choices);
            self.forecast_again();
        }
    }
}
