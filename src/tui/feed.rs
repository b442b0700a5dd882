//! Reads the stores for the dashboard. notify's events are hints; a slow poll catches what they
//! miss, and runners that died without a word. One thread and one watcher serve every repository.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use color_eyre::eyre::Result;
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::app::{Message, Start};
use super::background::MessageSender;
use super::reader::{BUSY_POLL, Reader, changed_at};
use super::settings::{Settings, themes_folder};
use super::slow_refresh;
use super::view::TICK;
use crate::config::dirs;
use crate::deck::{Decks, Repository, split_id};
use crate::ids::TaskId;
use crate::task::LastLook;
use crate::threads::each_at_once;

const IDLE_POLL: Duration = Duration::from_secs(3);

pub enum Hint {
    /// The first frame is drawn. Other hints wait for this one.
    Begin,
    /// The running tasks whose activity is wanted.
    Watch(Vec<TaskId>),
    Theme(String),
    /// A cached row was written.
    Row(PathBuf),
    Looked(HashMap<String, LastLook>),
    Settings,
    Stop,
}

pub struct Feed(Sender<Hint>);

impl Feed {
    /// Also gives what the first frame needs.
    pub fn start(decks: &Decks, sender: MessageSender) -> Result<(Self, [Message; 2])> {
        let (hints, inbox) = mpsc::channel();
        let (slow_refresh, requests) = mpsc::channel();
        let started = each_at_once(&decks.all, |repository| {
            let deck = repository.deck.as_ref()?;
            Some(Reader::start(repository, deck, &sender, &slow_refresh))
        });
        let (mut start, mut readers) = (Start::default(), Vec::new());
        for (repository, started) in decks.all.iter().zip(started) {
            let (prefix, mut rows) = (&repository.prefix, vec![repository.missing_row(None)]);
            match started.zip(repository.deck.as_ref()) {
                Some((Ok((reader, read)), deck)) => {
                    let comments = deck.store().comments().into_iter();
                    (start.comments)
                        .extend(comments.map(|(id, it)| (repository.qualified(&id), it)));
                    start.looks.insert(prefix.clone(), deck.store().last_look());
                    start
                        .spent
                        .extend(reader.spent.map(|usd| (prefix.clone(), usd)));
                    readers.push(reader);
                    rows = read;
                }
                Some((Err(error), _)) if !decks.is_all => return Err(error),
                Some((Err(error), _)) => {
                    rows = vec![repository.missing_row(Some(&format!("{error:#}")))]
                }
                None => {}
            }
            if !prefix.is_empty() {
                (rows.iter_mut()).for_each(|row| row.id = repository.qualified(&row.id));
            }
            match start.rows.is_empty() {
                true => start.rows = rows,
                false => start.rows.append(&mut rows),
            }
        }
        let mut feeder = Feeder {
            readers,
            sender: sender.clone(),
            checkout: decks.here.as_ref().map(|deck| deck.checkout().to_owned()),
            trial_theme: None,
            theme_name: String::new(),
            settings_changed: Vec::new(),
        };
        let first = [
            Message::Settings(feeder.settings()),
            Message::Start(Box::new(start)),
        ];
        let (own_hints, decks) = (hints.clone(), decks.clone());
        thread::Builder::new().spawn(move || feeder.run(&inbox, own_hints))?;
        thread::Builder::new().spawn(move || slow_refresh::run(&decks, &requests, &sender))?;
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

struct Feeder {
    readers: Vec<Reader>,
    sender: MessageSender,
    /// The one that the dashboard was opened in, whose config may set the theme and the keys.
    checkout: Option<PathBuf>,
    trial_theme: Option<String>,
    theme_name: String,
    settings_changed: Vec<Option<SystemTime>>,
}

impl Feeder {
    fn watch(&self, hints: Sender<Hint>) -> Option<RecommendedWatcher> {
        let on_event = move |event: notify::Result<notify::Event>| {
            for path in event.into_iter().flat_map(|event| event.paths) {
                let _ = match path.extension().and_then(|it| it.to_str()) {
                    Some("json") => hints.send(Hint::Row(path)),
                    Some("toml") => hints.send(Hint::Settings),
                    _ => continue,
                };
            }
        };
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let mut watcher = RecommendedWatcher::new(on_event, config).ok()?;
        for folder in dirs::config().ok().into_iter().chain(themes_folder()) {
            let _ = watcher.watch(&folder, RecursiveMode::NonRecursive);
        }
        for reader in &self.readers {
            watcher
                .watch(&reader.rows_dir, RecursiveMode::NonRecursive)
                .ok()?;
        }
        Some(watcher)
    }

    fn run(mut self, inbox: &Receiver<Hint>, hints: Sender<Hint>) {
        let mut early = Vec::new();
        for hint in inbox {
            match hint {
                Hint::Begin => break,
                Hint::Stop => return,
                hint => early.push(hint),
            }
        }
        let watcher = self.watch(hints);
        // The first poll finds what changed before the watch began.
        let (mut next_poll, mut ticked) = (Instant::now(), Instant::now());
        self.readers.iter().for_each(Reader::remember);
        loop {
            let is_watching = self.readers.iter().any(|it| !it.watched.is_empty());
            let next_tick = is_watching.then(|| ticked + TICK);
            if watcher.is_none() || self.readers.iter().any(Reader::is_busy) {
                next_poll = next_poll.min(Instant::now() + BUSY_POLL);
            }
            let due = next_tick.map_or(next_poll, |tick| tick.min(next_poll));
            let first = match inbox.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Err(RecvTimeoutError::Disconnected) => return,
                hint => hint.ok(),
            };

            let (mut written, mut restyle) = (BTreeSet::new(), false);
            for hint in early.drain(..).chain(first).chain(inbox.try_iter()) {
                match hint {
                    Hint::Watch(running) => {
                        for reader in &mut self.readers {
                            let own = running.iter().map(split_id);
                            let own = own.filter(|it| it.0 == reader.repository.prefix);
                            reader.watched = own.map(|it| it.1).collect();
                        }
                    }
                    Hint::Row(path) => drop(written.insert(path)),
                    Hint::Looked(looks) => {
                        note_looks(self.readers.iter().map(|it| &it.repository), &looks)
                    }
                    Hint::Theme(name) => (self.trial_theme, restyle) = (Some(name), true),
                    Hint::Settings => restyle = true,
                    Hint::Begin => {}
                    Hint::Stop => return,
                }
            }
            for reader in &mut self.readers {
                let own = written
                    .iter()
                    .filter(|it| it.parent() == Some(&reader.rows_dir));
                let ids = BTreeSet::from_iter(
                    own.filter_map(|it| Some(it.file_stem()?.to_str()?.into())),
                );
                if !ids.is_empty() {
                    reader.refresh(ids);
                }
            }
            if Instant::now() >= next_poll {
                next_poll = Instant::now() + IDLE_POLL;
                restyle |= self.settings_changed != self.settings_stamp();
                self.readers
                    .iter_mut()
                    .for_each(|reader| restyle |= reader.poll());
            }
            if restyle {
                let settings = Message::Settings(self.settings());
                let _ = self.sender.send(settings);
                self.readers.iter().for_each(Reader::reconfigure);
            }
            if next_tick.is_some_and(|tick| Instant::now() >= tick) {
                ticked = Instant::now();
                self.readers.iter_mut().for_each(Reader::send_activity);
            }
        }
    }

    fn settings(&mut self) -> Box<Settings> {
        // No file lies under that, so outside a repository only the user's own config counts.
        let checkout = self.checkout.clone().unwrap_or("/nonexistent".into());
        let settings = Settings::load(&checkout, self.trial_theme.as_deref());
        self.theme_name.clone_from(&settings.theme_name);
        self.settings_changed = self.settings_stamp();
        Box::new(settings)
    }

    fn settings_stamp(&self) -> Vec<Option<SystemTime>> {
        let files = [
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

pub fn note_looks<'a>(
    all: impl Iterator<Item = &'a Repository>,
    looks: &HashMap<String, LastLook>,
) {
    for repository in all {
        if let (Some(deck), Some(look)) = (&repository.deck, looks.get(&repository.prefix)) {
            deck.store().note_look(look);
        }
    }
}
