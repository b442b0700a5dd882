//! Which open tasks will conflict with their base, or with each other.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use super::Deck;
use crate::git::Repo;
use crate::task::{Commit, Row};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forecast {
    /// The files that conflict with the base as it is now.
    pub base: Vec<String>,
    /// The open tasks that it conflicts with.
    pub tasks: Vec<String>,
}

/// Commits never change, so neither do these answers.
#[derive(Default)]
pub(super) struct Cache {
    files: HashMap<String, BTreeSet<String>>,
    conflicts: HashMap<(String, String), Vec<String>>,
}

impl Deck {
    /// The tasks among `rows` with a conflict ahead, as far as `patience` allows, and whether that
    /// is all of them. Another call goes on from there.
    pub fn forecast(&self, rows: &[Row], patience: Duration) -> (BTreeMap<String, Forecast>, bool) {
        let mut cache = self.merges.lock().unwrap_or_else(PoisonError::into_inner);
        let mut trial = Trial {
            repo: &self.context.repo,
            cache: &mut cache,
            deadline: Instant::now() + patience,
            complete: true,
        };
        let open: Vec<(&Row, &Commit)> = rows
            .iter()
            .filter(|row| !row.status.has_ended())
            .filter_map(|row| {
                Some((
                    row,
                    row.head
                        .as_ref()
                        .filter(|head| head.id != head.merge_base)?,
                ))
            })
            .collect();
        let mut found: BTreeMap<String, Forecast> = BTreeMap::new();
        let mut tips = HashMap::new();
        for (row, head) in &open {
            let tip = tips
                .entry(&row.base)
                .or_insert_with(|| self.context.repo.branch_tip(&row.base).ok().flatten());
            if let Some(tip) = tip.as_ref().filter(|tip| **tip != head.merge_base) {
                let files = trial.conflicts(tip, head, |_| Some(head.merge_base.clone()));
                if !files.is_empty() {
                    found.entry(row.id.clone()).or_default().base = files;
                }
            }
        }
        for (a, b) in trial.overlapping(&open) {
            let ((one, ours), (other, theirs)) = (open[a], open[b]);
            let shared = |repo: &Repo| match ours.merge_base == theirs.merge_base {
                true => Some(ours.merge_base.clone()),
                false => repo.merge_base(&ours.id, &theirs.id).ok().flatten(),
            };
            if !trial.conflicts(&ours.id, theirs, shared).is_empty() {
                found
                    .entry(one.id.clone())
                    .or_default()
                    .tasks
                    .push(other.id.clone());
                found
                    .entry(other.id.clone())
                    .or_default()
                    .tasks
                    .push(one.id.clone());
            }
        }
        (found, trial.complete)
    }
}

struct Trial<'a> {
    repo: &'a Repo,
    cache: &'a mut Cache,
    deadline: Instant,
    complete: bool,
}

impl Trial<'_> {
    fn has_time(&mut self) -> bool {
        self.complete &= Instant::now() < self.deadline;
        self.complete
    }

    fn conflicts(
        &mut self,
        onto: &str,
        head: &Commit,
        merge_base: impl FnOnce(&Repo) -> Option<String>,
    ) -> Vec<String> {
        let key = (onto.to_owned(), head.id.clone());
        if !self.cache.conflicts.contains_key(&key) && self.has_time() {
            let merged = merge_base(self.repo)
                .and_then(|merge_base| self.repo.merge(&merge_base, onto, &head.id).ok());
            self.cache.conflicts.insert(
                key.clone(),
                merged.map(|merged| merged.conflicts).unwrap_or_default(),
            );
        }
        self.cache.conflicts.get(&key).cloned().unwrap_or_default()
    }

    /// The pairs, by index, that change the same file for the same base.
    fn overlapping(&mut self, open: &[(&Row, &Commit)]) -> BTreeSet<(usize, usize)> {
        for (_, head) in open {
            if open.len() > 1 && !self.cache.files.contains_key(&head.id) && self.has_time() {
                let changes = self
                    .repo
                    .changes(&head.merge_base, &head.id)
                    .unwrap_or_default();
                self.cache.files.insert(
                    head.id.clone(),
                    changes
                        .files
                        .into_keys()
                        .chain(changes.renames.into_keys())
                        .collect(),
                );
            }
        }
        let mut touching: HashMap<(&str, &str), Vec<usize>> = HashMap::new();
        let mut pairs = BTreeSet::new();
        for (index, (row, head)) in open.iter().enumerate() {
            for file in self.cache.files.get(&head.id).into_iter().flatten() {
                let earlier = touching.entry((&row.base, file)).or_default();
                pairs.extend(earlier.iter().map(|other| (*other, index)));
                earlier.push(index);
            }
        }
        pairs
    }
}
