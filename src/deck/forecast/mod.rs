//! Which open tasks will conflict with their base, or with each other.
//!
//! Changed line ranges answer that for plain edits of a text. A trial merge answers the rest:
//! renames, deletions, binary files and merge drivers.

mod hunks;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::Deck;
use crate::git::Repo;
use crate::git::read::{ChangedFile, Reader};
use crate::ids::{CommitId, TaskId};
use crate::task::{Commit, Row};
use hunks::{Blobs, Hunk};

/// How many pairs of commits one git compares before the clock is looked at.
const BATCH: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forecast {
    /// For each task with a conflict ahead: its base if that is with the base, then other tasks.
    pub conflicts: BTreeMap<TaskId, Vec<String>>,
    /// Something was not compared, for lack of time or because git failed.
    pub is_partial: bool,
    /// Another call goes on from where this one stopped.
    pub ran_out_of_time: bool,
}

/// Commits never change, so neither do these answers. `None` is an answer that git could not give.
#[derive(Default)]
pub(super) struct Cache {
    /// By the two commits.
    files: HashMap<[CommitId; 2], Option<Arc<Files>>>,
    /// A file that is no text has none.
    hunks: HashMap<Blobs, Option<Vec<Hunk>>>,
    /// By the two commits.
    merges: HashMap<[CommitId; 2], Option<bool>>,
}

/// A renamed file is under both its paths.
type Files = BTreeMap<PathBuf, ChangedFile>;

impl Deck {
    /// Asks git nothing new once `patience` has passed.
    pub fn forecast(&self, rows: &[Row], patience: Duration) -> Forecast {
        let mut by_base: BTreeMap<&str, Vec<(&TaskId, &Commit)>> = BTreeMap::new();
        // What a stacked task meets on the base is known once its parent is there.
        let unlanded = BTreeSet::from_iter(
            rows.iter()
                .filter(|it| it.status != crate::task::Status::Merged)
                .map(|it| &it.id),
        );
        let is_stacked = |row: &Row| row.on.as_ref().is_some_and(|it| unlanded.contains(it));
        for row in rows
            .iter()
            .filter(|row| !row.status.has_ended() && !is_stacked(row))
        {
            if let Some(head) = row.head.as_ref().filter(|head| head.id != head.merge_base) {
                by_base.entry(&row.base).or_default().push((&row.id, head));
            }
        }
        let mut cache = self
            .forecasts
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let mut forecaster = Forecaster {
            repo: &self.context.repo,
            reader: Reader::open(self.common_dir()),
            cache: &mut cache,
            deadline: Instant::now() + patience,
            forecast: Forecast::default(),
        };
        for (base, tasks) in by_base {
            // Without its base a task cannot land at all.
            if let Ok(Some(tip)) = self.context.repo.branch_tip(base) {
                let fetches = rows.iter().any(|it| it.fetches && it.base == base);
                let lag = fetches
                    .then(|| self.lag_of(base))
                    .flatten()
                    .filter(|it| it.ahead == 0);
                let fetched = lag.and_then(|it| self.context.repo.resolve(&it.upstream).ok()?);
                let tip = fetched.unwrap_or(tip);
                forecaster.compare(base, &tip, &tasks);
            }
        }
        forecaster.forecast
    }
}

struct Forecaster<'a> {
    repo: &'a Repo,
    reader: Reader,
    cache: &'a mut Cache,
    deadline: Instant,
    forecast: Forecast,
}

impl Forecaster<'_> {
    fn compare(&mut self, base: &str, tip: &CommitId, tasks: &[(&TaskId, &Commit)]) {
        // What each task changed, and what the base has changed since that task left it.
        let sides: Vec<[Arc<Files>; 2]> = (tasks.iter())
            .map(|(_, head)| [&head.id, tip].map(|to| self.files(&head.merge_base, to)))
            .collect();
        let mut by_file: BTreeMap<&Path, Vec<usize>> = BTreeMap::new();
        let (mut found, mut to_try) = (BTreeSet::new(), BTreeSet::new());
        for (task, [ours, since]) in sides.iter().enumerate() {
            ours.keys()
                .for_each(|path| by_file.entry(path).or_default().push(task));
            if may_clash_by_folder(ours, since) {
                to_try.insert((task, None));
            }
        }
        let mut by_unsettled: BTreeMap<&Path, Vec<usize>> = BTreeMap::new();
        for (task, [ours, _]) in sides.iter().enumerate() {
            for path in unsettled_paths(ours) {
                by_unsettled.entry(path).or_default().push(task);
            }
        }
        for (task, [ours, _]) in sides.iter().enumerate() {
            let folders = folders_added_to(ours).into_iter();
            let others = folders.filter_map(|it| by_unsettled.get(it)).flatten();
            let others = others.filter(|other| **other != task);
            to_try.extend(others.map(|&other| (task.max(other), Some(task.min(other)))));
        }
        by_file.retain(|path, all| all.len() > 1 || sides[all[0]][1].contains_key(*path));
        let drivers = self.repo.merge_drivers(tip, by_file.keys().copied());
        self.forecast.is_partial |= drivers.is_err();
        let drivers = drivers.unwrap_or_default();

        let mut unread = BTreeSet::new();
        for (path, task) in
            (by_file.iter()).flat_map(|(path, all)| all.iter().map(|it| (*path, *it)))
        {
            let head = tasks[task].1;
            for (files, to) in sides[task].iter().zip([&head.id, tip]) {
                let blobs = files.get(path).and_then(edited_blobs);
                if let Some(blobs) = blobs.filter(|it| !self.cache.hunks.contains_key(it)) {
                    unread.insert(([&head.merge_base, to], path, blobs));
                }
            }
        }
        self.read_hunks(Vec::from_iter(unread));

        for (path, touching) in by_file {
            let driver = drivers.get(path).map(String::as_str);
            let mut earlier: Vec<(usize, Option<Vec<Hunk>>)> = Vec::new();
            for task in touching {
                let [ours, since] = sides[task].each_ref().map(|files| match files.get(path) {
                    None => Some(Vec::new()),
                    Some(file) => self.hunks(file),
                });
                let mut weigh = |other, ours: &Option<Vec<Hunk>>, theirs: &Option<Vec<Hunk>>| {
                    match (driver, ours.as_ref().zip(theirs.as_ref())) {
                        (Some("union"), Some(_)) => false,
                        (None, Some((a, b))) => {
                            hunks::conflict(a, b) && found.insert((task, other))
                        }
                        _ => to_try.insert((task, other)),
                    };
                };
                if sides[task][1].contains_key(path) {
                    weigh(None, &ours, &since);
                }
                let on_tip = ours
                    .zip(since)
                    .map(|(ours, since)| hunks::after(&ours, &since));
                for (other, theirs) in &earlier {
                    weigh(Some(*other), &on_tip, theirs);
                }
                earlier.push((task, on_tip));
            }
        }
        for (task, other) in to_try {
            let onto = other.map_or(tip, |other| &tasks[other].1.id);
            if !found.contains(&(task, other)) && self.merge_conflicts(onto, &tasks[task].1.id) {
                found.insert((task, other));
            }
        }
        for (task, other) in found {
            let (id, conflicts) = (tasks[task].0, &mut self.forecast.conflicts);
            let other = other.map(|other| tasks[other].0);
            (conflicts.entry(id.clone()).or_default())
                .push(other.map_or(base, TaskId::as_str).into());
            if let Some(other) = other {
                conflicts
                    .entry(other.clone())
                    .or_default()
                    .push(id.to_string());
            }
        }
    }

    fn has_time(&mut self) -> bool {
        self.forecast.ran_out_of_time |= Instant::now() >= self.deadline;
        self.forecast.is_partial |= self.forecast.ran_out_of_time;
        !self.forecast.ran_out_of_time
    }

    fn files(&mut self, from: &CommitId, to: &CommitId) -> Arc<Files> {
        let key = [from, to].map(Clone::clone);
        if !self.cache.files.contains_key(&key) && self.has_time() {
            let by_path = |file: ChangedFile| {
                let old = file
                    .renamed_from()
                    .map(|old| (old.to_owned(), file.clone()));
                old.into_iter().chain([(file.path().to_owned(), file)])
            };
            let files = self.reader.changed_files(from, to).ok();
            let files = files.map(|all| Arc::new(all.into_iter().flat_map(by_path).collect()));
            self.cache.files.insert(key.clone(), files);
        }
        let files = self.cache.files.get(&key).cloned().flatten();
        self.forecast.is_partial |= files.is_none();
        files.unwrap_or_default()
    }

    fn read_hunks(&mut self, unread: Vec<([&CommitId; 2], &Path, Blobs)>) {
        for batch in unread.chunks(BATCH) {
            if !self.has_time() {
                return;
            }
            let commits = BTreeSet::from_iter(batch.iter().map(|it| it.0));
            let paths = BTreeSet::from_iter(batch.iter().map(|it| it.1));
            // What git cannot compare is left to a trial merge.
            let patch = self
                .repo
                .diffs_as_merged(commits, paths)
                .unwrap_or_default();
            let read = hunks::of(&patch);
            let asked = batch
                .iter()
                .map(|it| (it.2.clone(), read.get(&it.2).cloned()));
            self.cache.hunks.extend(asked);
        }
    }

    /// `None` unless it is added, or only lines of a text change.
    fn hunks(&self, file: &ChangedFile) -> Option<Vec<Hunk>> {
        match (file.before(), file.after()?) {
            (None, new) => Some(hunks::of_new_file((&new.id, new.mode))),
            _ => self.cache.hunks.get(&edited_blobs(file)?)?.clone(),
        }
    }

    fn merge_conflicts(&mut self, onto: &CommitId, commit: &CommitId) -> bool {
        let key = [onto, commit].map(Clone::clone);
        if !self.cache.merges.contains_key(&key) && self.has_time() {
            let merge_base = self.repo.merge_base(onto, commit).ok().flatten();
            let merged = merge_base.and_then(|base| self.repo.merge(&base, onto, commit).ok());
            let conflicts = merged.map(|merged| !merged.conflicts.is_empty());
            self.cache.merges.insert(key.clone(), conflicts);
        }
        let conflicts = self.cache.merges.get(&key).copied().flatten();
        self.forecast.is_partial |= conflicts.is_none();
        conflicts == Some(true)
    }
}

/// Those of a file of which only the content changes.
fn edited_blobs(file: &ChangedFile) -> Option<Blobs> {
    let (old, new) = (file.before()?, file.after()?);
    (new.mode.is_file() && (&old.path, old.mode) == (&new.path, new.mode))
        .then(|| [old.id.clone(), new.id.clone()])
}

/// One side adds a file in a folder that the other has moved files out of, or has made a file.
fn may_clash_by_folder(ours: &Files, theirs: &Files) -> bool {
    let one_way = |adding, other| !folders_added_to(adding).is_disjoint(&unsettled_paths(other));
    one_way(ours, theirs) || one_way(theirs, ours)
}

fn folders_added_to(files: &Files) -> BTreeSet<&Path> {
    let is_added = |file: &&ChangedFile| file.before().is_none_or(|old| old.path != file.path());
    let folders = (files.values().filter(is_added)).flat_map(|it| it.path().ancestors().skip(1));
    folders.filter(|it| it.parent().is_some()).collect()
}

/// The changed files, and the folders that files have moved out of.
fn unsettled_paths(files: &Files) -> BTreeSet<&Path> {
    let moved = files.values().filter_map(ChangedFile::renamed_from);
    let left = moved.flat_map(|old| old.ancestors().skip(1));
    left.chain(files.keys().map(PathBuf::as_path)).collect()
}
