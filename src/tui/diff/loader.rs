//! The threads that read the repository for a view.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use color_eyre::eyre::Report;

use super::{LoadState, Source, Wake, flags};
use crate::git::Repo;
use crate::git::read::{ChangedFile, Content, Entry, Mode, Reader, TextDiff};
use crate::ids::CommitId;
use crate::text::one_line;

/// A file's content, with what takes a pass over it to know.
pub struct Loaded {
    pub content: Content,
    pub added: usize,
    pub removed: usize,
    pub tests_removed: usize,
    /// Only the start of the file; the whole follows.
    pub is_preview: bool,
}

impl Loaded {
    fn new(file: &ChangedFile, content: Content) -> Self {
        let is_submodule = |entry: &Entry| entry.mode == Mode::Submodule;
        let has_lines = !file
            .before()
            .into_iter()
            .chain(file.after())
            .all(is_submodule);
        let (added, removed, tests_removed) = match &content {
            Content::Text(diff) if has_lines => (
                diff.changes.iter().map(|change| change.new.len()).sum(),
                diff.changes.iter().map(|change| change.old.len()).sum(),
                flags::tests_removed(diff),
            ),
            _ => (0, 0, 0),
        };
        Self {
            content,
            added,
            removed,
            tests_removed,
            is_preview: false,
        }
    }

    pub fn text(&self) -> Option<&TextDiff> {
        match &self.content {
            Content::Text(diff) => Some(diff),
            Content::Binary(_) | Content::TooLarge(_) => None,
        }
    }
}

pub type Edits = Vec<(CommitId, CommitId)>;

pub enum Update {
    Listed(Vec<ChangedFile>),
    Loaded(usize, Result<Arc<Loaded>, String>),
    /// The lines that these edits wrote.
    Traced(Edits, HashMap<PathBuf, BTreeSet<usize>>),
    Ended(LoadState),
}

#[derive(Clone)]
struct Outbox {
    sender: Sender<Update>,
    /// Set from a wake until the poll that answers it, so a thousand files need few frames.
    woken: Arc<AtomicBool>,
    wake: Wake,
}

impl Outbox {
    /// False once the view is gone.
    fn send(&self, news: Update) -> bool {
        let delivered = self.sender.send(news).is_ok();
        if delivered && !self.woken.swap(true, Ordering::SeqCst) {
            (self.wake)();
        }
        delivered
    }

    fn spawn(&self, work: impl FnOnce(&Self) + Send + 'static) {
        let outbox = self.clone();
        if let Err(error) = thread::Builder::new().spawn(move || work(&outbox)) {
            let reason = format!("cannot start a thread to read the diff: {error}");
            self.send(Update::Ended(LoadState::Failed(reason)));
        }
    }
}

pub struct Loader {
    source: Source,
    outbox: Outbox,
    inbox: Receiver<Update>,
    wanted: Arc<AtomicUsize>,
}

impl Loader {
    pub fn start(source: Source, wake: Wake) -> Self {
        let (sender, inbox) = channel();
        let outbox = Outbox {
            sender,
            woken: Arc::default(),
            wake,
        };
        let wanted = Arc::<AtomicUsize>::default();
        let (what, first) = (source.clone(), wanted.clone());
        outbox.spawn(move |outbox| {
            outbox.send(Update::Ended(load(&what, &first, outbox)));
        });
        Self {
            source,
            outbox,
            inbox,
            wanted,
        }
    }

    /// Files are read from this one on.
    pub fn prefer(&self, file: usize) {
        self.wanted.store(file, Ordering::Relaxed);
    }

    pub fn trace(&self, edits: Edits) {
        let source = self.source.clone();
        self.outbox.spawn(move |outbox| {
            let mut reader = Reader::open(&source.common_dir);
            let mut lines = HashMap::<_, BTreeSet<_>>::new();
            // An edit that cannot be read goes unmarked; the task's cautions still name it.
            let traced = (edits.iter()).flat_map(|(a, b)| reader.lines_written(a, b, &source.to));
            for (path, written) in traced.flatten() {
                lines.entry(path).or_default().extend(written);
            }
            outbox.send(Update::Traced(edits, lines));
        });
    }

    pub fn poll(&self) -> Vec<Update> {
        self.outbox.woken.store(false, Ordering::SeqCst);
        self.inbox.try_iter().collect()
    }
}

fn load(source: &Source, wanted: &AtomicUsize, outbox: &Outbox) -> LoadState {
    let words = |error: Report| one_line(&format!("{error:#}"));
    let mut reader = Reader::open(&source.common_dir);
    let from = match &source.merge_bases {
        Some((old, new)) => Repo::discover(&source.common_dir)
            .and_then(|repo| Ok(repo.draft_merge(old, new, &source.from)?.0)),
        None => Ok(source.from.clone()),
    };
    let files = match from.and_then(|from| reader.changed_files(&from, &source.to)) {
        Ok(files) => files,
        Err(error) => return LoadState::Failed(words(error)),
    };
    // No wake yet: the first file follows at once, and one frame shows both.
    outbox.sender.send(Update::Listed(files.clone())).ok();
    let mut waiting: BTreeSet<_> = (0..files.len()).collect();
    let mut end = LoadState::Loaded;
    loop {
        let next = waiting.range(wanted.load(Ordering::Relaxed)..).next();
        let Some(&index) = next.or(waiting.first()) else {
            return end;
        };
        waiting.remove(&index);
        let file = &files[index];
        let content = reader.load_with_preview(file, |start| {
            let mut preview = Loaded::new(file, Content::Text(start));
            preview.is_preview = true;
            outbox.send(Update::Loaded(index, Ok(Arc::new(preview))));
        });
        let content = content.map_err(words);
        if let Err(reason) = &content {
            end = LoadState::Failed(reason.clone());
        }
        let loaded = content.map(|content| Arc::new(Loaded::new(file, content)));
        if !outbox.send(Update::Loaded(index, loaded)) {
            return LoadState::Loading;
        }
    }
}
