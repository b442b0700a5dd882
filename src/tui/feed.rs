//! Reads the store for the dashboard. notify's events are hints; a slow poll catches what they
//! miss, and runners that died without a word.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use color_eyre::eyre::Result;
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::app::Message;
use super::background::{MessageSender, guarded};
use super::settings::{Settings, themes_folder};
use super::slow_refresh::{self, SlowRefresh};
use super::view::{Header, TICK};
use crate::config::{FILE_NAME, dirs};
use crate::deck::{Activity, Deck};
use crate::ids::TaskId;
use crate::task::{Pause, Row, Status};

const BUSY_POLL: Duration = Duration::from_secs(1);
const IDLE_POLL: Duration = Duration::from_secs(3);

pub enum Hint {
    /// The running tasks whose activity is wanted.
    Watch(Vec<TaskId>),
    Theme(String),
    Task(TaskId),
    Settings,
    Stop,
}

pub struct Feed(Sender<Hint>);

impl Feed {
    /// Also gives what the first frame needs.
    pub fn start(deck: Deck, sender: MessageSender) -> Result<(Self, [Message; 3])> {
        let (hints, inbox) = mpsc::channel();
        let rows_dir = deck.rows_dir()?;
        let watcher = watch(&rows_dir, hints.clone());
        let (slow_refresh, requests) = mpsc::channel();
        let rows_changed = changed_at(&rows_dir);
        let rows = deck.rows()?;
        let mut reader = Reader {
            known: rows
                .iter()
                .map(|row| (row.id.clone(), row.clone()))
                .collect(),
            rows_dir,
            rows_changed,
            watched: Vec::new(),
            activity: HashMap::new(),
            trial_theme: None,
            theme_name: String::new(),
            settings_changed: Vec::new(),
            branches_changed: Vec::new(),
            spent: deck.spent_today(),
            slow_refresh,
            deck: deck.clone(),
            sender: sender.clone(),
        };
        let name = deck.checkout().file_name().unwrap_or_default();
        let first = [
            Message::Settings(reader.settings()),
            Message::Header(Header {
                repository: name.to_string_lossy().into_owned(),
                spent_today: reader.spent,
                ..Header::default()
            }),
            Message::Rows(rows),
        ];
        thread::Builder::new().spawn(move || reader.run(&inbox, watcher))?;
        thread::Builder::new().spawn(move || slow_refresh::run(&deck, &requests, &sender))?;
        Ok((Self(hints), first))
    }

    pub fn hint(&self, hint: Hint) {
        let _ = self.0.send(hint);
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.hint(Hint::Stop);
    }
}

fn watch(rows_dir: &Path, hints: Sender<Hint>) -> Option<RecommendedWatcher> {
    let on_event = move |event: notify::Result<notify::Event>| {
        for path in event.into_iter().flat_map(|event| event.paths) {
            let id = path.file_stem().and_then(|stem| stem.to_str());
            let hint = match (path.extension().and_then(|it| it.to_str()), id) {
                (Some("json"), Some(id)) => Hint::Task(id.into()),
                (Some("toml"), _) => Hint::Settings,
                _ => continue,
            };
            let _ = hints.send(hint);
        }
    };
    let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
    let mut watcher = RecommendedWatcher::new(on_event, config).ok()?;
    for folder in dirs::config().ok().into_iter().chain(themes_folder()) {
        let _ = watcher.watch(&folder, RecursiveMode::NonRecursive);
    }
    watcher.watch(rows_dir, RecursiveMode::NonRecursive).ok()?;
    Some(watcher)
}

fn changed_at(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|meta| meta.modified()).ok()
}

struct Reader {
    deck: Deck,
    sender: MessageSender,
    known: HashMap<TaskId, Row>,
    watched: Vec<TaskId>,
    activity: HashMap<TaskId, Activity>,
    trial_theme: Option<String>,
    theme_name: String,
    rows_dir: PathBuf,
    rows_changed: Option<SystemTime>,
    settings_changed: Vec<Option<SystemTime>>,
    branches_changed: Vec<Option<SystemTime>>,
    spent: Option<f64>,
    slow_refresh: Sender<SlowRefresh>,
}

impl Reader {
    fn run(mut self, inbox: &Receiver<Hint>, watcher: Option<RecommendedWatcher>) {
        let (mut polled, mut ticked) = (Instant::now(), Instant::now());
        self.check_branches();
        loop {
            let busy = watcher.is_none() || self.known.values().any(Row::is_active);
            let next_poll = polled + if busy { BUSY_POLL } else { IDLE_POLL };
            let next_tick = (!self.watched.is_empty()).then(|| ticked + TICK);
            let due = next_tick.map_or(next_poll, |tick| tick.min(next_poll));
            let first = match inbox.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Disconnected) => return,
                hint => hint.ok(),
            };

            let mut ids = BTreeSet::new();
            let mut restyle = false;
            for hint in first.into_iter().chain(inbox.try_iter()) {
                match hint {
                    Hint::Watch(running) => self.watched = running,
                    Hint::Task(id) => drop(ids.insert(id)),
                    Hint::Theme(name) => (self.trial_theme, restyle) = (Some(name), true),
                    Hint::Settings => restyle = true,
                    Hint::Stop => return,
                }
            }

            if Instant::now() >= next_poll {
                polled = Instant::now();
                ids.extend(self.worth_polling());
                restyle |= self.settings_changed != self.settings_stamp();
                self.check_branches();
                self.check_spend();
            }
            if restyle {
                let settings = self.settings();
                self.send(Message::Settings(settings));
                let _ = self.slow_refresh.send(SlowRefresh::Choices);
                // A budget may have been raised.
                if self
                    .known
                    .values()
                    .any(|row| row.status == Status::Parked(Pause::Budget))
                {
                    self.schedule();
                }
            }
            self.refresh(ids);
            if next_tick.is_some_and(|tick| Instant::now() >= tick) {
                ticked = Instant::now();
                self.send_activity();
            }
        }
    }

    fn send(&self, message: Message) {
        let _ = self.sender.send(message);
    }

    /// The active tasks, and any whose row was written, added or removed since the last poll.
    fn worth_polling(&mut self) -> Vec<TaskId> {
        let active = self.known.values().filter(|row| row.is_active());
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

    fn refresh(&mut self, ids: BTreeSet<TaskId>) {
        let state = |row: &Row| (row.updated_at, row.status, row.summary.clone());
        let landing = |row: &Row| (row.head.clone(), row.status.has_ended());
        let (mut changes, mut moved, mut died) = (Vec::new(), false, false);
        for id in ids {
            let (old, new) = (self.known.remove(&id), self.deck.row(&id));
            moved |= old.as_ref().map(landing) != new.as_ref().map(landing);
            died |= old.as_ref().is_some_and(|row| row.runner.is_some())
                && new
                    .as_ref()
                    .is_some_and(|row| row.status == Status::Interrupted);
            self.known.extend(new.clone().map(|row| (id.clone(), row)));
            if old.as_ref().map(state) != new.as_ref().map(state) {
                self.activity.remove(&id);
                changes.push((id, new));
            }
        }
        if !changes.is_empty() {
            self.send(Message::Changed(changes));
            self.check_spend();
        }
        if moved {
            self.forecast_again();
        }
        if died {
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
        let ended = |row: &&Row| matches!(row.status, Status::Merged | Status::Discarded);
        let mut open: Vec<_> = self
            .known
            .values()
            .filter(|row| !ended(row))
            .cloned()
            .collect();
        open.sort_by_key(|row| row.added_at);
        let _ = self.slow_refresh.send(SlowRefresh::Tasks(open));
    }

    fn send_activity(&mut self) {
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
                news.push((row.id.clone(), activity));
            }
        }
        if !news.is_empty() {
            self.send(Message::Activity(news));
        }
    }

    fn check_spend(&mut self) {
        let spent = self.deck.spent_today();
        if std::mem::replace(&mut self.spent, spent) != spent {
            self.send(Message::Spent(spent));
        }
    }

    /// A base that moves changes the forecasts.
    fn check_branches(&mut self) {
        let common_dir = self.deck.common_dir();
        let open = self.known.values().filter(|row| !row.status.has_ended());
        let bases: BTreeSet<&str> = open.map(|row| row.base.as_str()).collect();
        // `release/1.0` is in a folder of its own, whose changes `refs/heads` does not show.
        let bases = bases.iter().map(|base| format!("refs/heads/{base}"));
        let places: Vec<_> = (["HEAD", "refs/heads", "reftable"]
            .map(String::from)
            .into_iter())
        .chain(bases)
        .map(|name| changed_at(&common_dir.join(name)))
        .collect();
        if self.branches_changed != places {
            self.branches_changed = places;
            let _ = self.slow_refresh.send(SlowRefresh::Choices);
            self.forecast_again();
        }
    }

    fn settings(&mut self) -> Box<Settings> {
        let settings = Settings::load(self.deck.checkout(), self.trial_theme.as_deref());
        self.theme_name.clone_from(&settings.theme_name);
        self.settings_changed = self.settings_stamp();
        Box::new(settings)
    }

    fn settings_stamp(&self) -> Vec<Option<SystemTime>> {
        let files = [
            Some(self.deck.checkout().join(FILE_NAME)),
            dirs::config().ok().map(|folder| folder.join("config.toml")),
            themes_folder().map(|folder| folder.join(format!("{}.toml", self.theme_name))),
        ];
        files
            .iter()
            .flatten()
            .map(|file| changed_at(file))
            .collect()
    }
}
