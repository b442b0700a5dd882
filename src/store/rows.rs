//! Each task's [`Row`], cached so that listing and scheduling fold no journal, and the set of
//! tasks that the scheduler must look at. Both can be rebuilt from the journals.

use std::fs::{self, File};
use std::path::PathBuf;

use color_eyre::eyre::{Result, WrapErr};
use jiff::Timestamp;
use rustc_hash::FxHashSet;

use super::journal::Stamp;
use super::{Journal, Lock, Store, files};
use crate::ids::TaskId;
use crate::task::{Row, RunnerId, check_id};
use crate::threads::each_at_once;

/// When more rows than this had to be read one by one, the file of all rows is written again.
const MOST_MISSES: usize = 64;

/// Another release may derive a row differently.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

impl Store {
    fn row_path(&self, id: &TaskId) -> PathBuf {
        self.rows_dir().join(format!("{id}.json"))
    }

    fn active_path(&self, id: &TaskId) -> PathBuf {
        self.root.join("active").join(id.as_str())
    }

    /// A cache that cannot be written only costs time.
    pub(super) fn cache_row(&self, row: &Row, stamp: Stamp) {
        let _ = files::write_cache(&self.row_path(&row.id), &encode(stamp, row));
    }

    /// `None` if there is no such task. A damaged journal gives a row that says so.
    pub fn row(&self, id: &TaskId) -> Option<Row> {
        Some(self.stamped_row(id)?.1)
    }

    fn stamped_row(&self, id: &TaskId) -> Option<(Stamp, Row)> {
        let stamp = self.stamp(id)?;
        let json = fs::read_to_string(self.row_path(id)).unwrap_or_default();
        if let Some(cached) = decode(&json).filter(|it| it.0 == stamp) {
            return Some(cached);
        }
        let row = match Journal::open(self, id) {
            Ok(journal) => {
                let row = journal.task().row();
                self.cache_row(&row, stamp);
                row
            }
            Err(error) => Row {
                runner: self.noted_runner(id),
                ..Row::damaged(
                    id,
                    format!("{error:#}"),
                    Timestamp::from_second(stamp.1).unwrap_or_default(),
                )
            },
        };
        Some((stamp, row))
    }

    fn stamp(&self, id: &TaskId) -> Option<Stamp> {
        check_id(id).ok()?;
        Stamp::of(&self.journal_path(id)).ok()
    }

    /// Every task, oldest first. Opening a file takes longer than reading a row, so those that
    /// have not changed come from one file of all rows.
    pub fn rows(&self) -> Result<Vec<Row>> {
        let path = self.root.join("all-rows.jsonl");
        let (all, mut ids) = (fs::read_to_string(&path).unwrap_or_default(), self.ids()?);
        let current = |line: &&str| {
            let cached = decode(line).filter(|(stamp, row)| self.stamp(&row.id) == Some(*stamp));
            cached.map(Box::new)
        };
        let mut rows = each_at_once(&Vec::from_iter(all.lines()), current);
        let known = FxHashSet::from_iter(rows.iter().flatten().map(|it| &it.1.id));
        ids.retain(|id| !known.contains(id));
        rows.extend(each_at_once(&ids, |id| self.stamped_row(id).map(Box::new)));
        let mut rows = Vec::from_iter(rows.into_iter().flatten());
        rows.sort_by_key(|it| it.1.added_at);

        let lasts = |row: &Row| !row.status.is_busy() && !row.is_damaged();
        let missed = FxHashSet::from_iter(&ids);
        let misses = (rows.iter()).filter(|it| missed.contains(&it.1.id) && lasts(&it.1));
        if misses.count() > MOST_MISSES {
            let lasting = rows.iter().filter(|it| lasts(&it.1));
            let lines = Vec::from_iter(lasting.map(|it| encode(it.0, &it.1)));
            let _ = files::write_cache(&path, &lines.join(&b'\n'));
        }
        Ok(rows.into_iter().map(|it| it.1).collect())
    }

    /// The tasks that are [`Row::is_scheduled`], without reading any that has ended.
    pub fn active_rows(&self) -> Result<Vec<Row>> {
        let ids = files::names_in(&self.root.join("active"))?;
        Ok(ids
            .into_iter()
            .filter_map(|id| self.row(&id.into()))
            .filter(Row::is_scheduled)
            .collect())
    }

    /// Comes before the append that makes it true, so that a crash never hides a task.
    pub(super) fn mark_active(&self, id: &TaskId) -> Result<()> {
        let path = self.active_path(id);
        if !path.exists() {
            files::make_parent(&path)
                .and_then(|_| File::create(&path))
                .wrap_err_with(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    pub(super) fn mark_idle(&self, id: &TaskId) {
        let _ = fs::remove_file(self.active_path(id));
    }

    /// Keeps a copy outside the journal, so that the runner can be killed whatever becomes of that.
    pub fn note_runner(&self, id: &TaskId, runner: RunnerId) {
        let _ = fs::write(
            self.run_lock(id),
            format!("{} {}", runner.pid, runner.started),
        );
    }

    fn noted_runner(&self, id: &TaskId) -> Option<RunnerId> {
        let note = fs::read_to_string(self.run_lock(id)).ok()?;
        let (pid, started) = note.split_once(' ')?;
        let runner = RunnerId {
            pid: pid.parse().ok()?,
            started: started.parse().ok()?,
        };
        self.has_live_runner(id).ok()?.then_some(runner)
    }

    /// Moves a task's folder out of the deck, and says where to.
    pub fn set_aside(&self, id: &TaskId) -> Result<PathBuf> {
        let mut aside = self.root.join("damaged").join(id.as_str());
        for number in 2.. {
            if !aside.exists() {
                break;
            }
            aside.set_file_name(format!("{id}-{number}"));
        }
        files::make_parent(&aside)
            .and_then(|_| fs::rename(self.task_dir(id), &aside))
            .wrap_err_with(|| format!("cannot move the records of {id} to {}", aside.display()))?;
        self.mark_idle(id);
        let _ = fs::remove_file(self.row_path(id));
        Ok(aside)
    }

    /// Whether a process holds the task's run lock. Asking takes that lock for a moment, so it is
    /// done under the journal's lock, where no launch can mistake it for a runner.
    pub fn has_live_runner(&self, id: &TaskId) -> Result<bool> {
        let _journal = self.lock_journal(id)?;
        Ok(Lock::try_take(&self.run_lock(id))?.is_none())
    }
}

/// Fields that are absent or false are left out, since reading them is most of a first frame's time.
fn encode(stamp: Stamp, row: &Row) -> Vec<u8> {
    let mut row = serde_json::to_value(row).unwrap_or_default();
    if let Some(fields) = row.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != false);
    }
    serde_json::to_vec(&(RELEASE, stamp, row)).unwrap_or_default()
}

fn decode(json: &str) -> Option<(Stamp, Row)> {
    match serde_json::from_str(json) {
        Ok((RELEASE, stamp, row)) => Some((stamp, row)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::testing::{TaskBuilder, policy};
    use crate::task::{Event, Status};

    #[test]
    fn the_file_of_all_rows_hides_no_change() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path());
        let add = |id: &str| {
            let mut builder = TaskBuilder::new(id, &[], policy());
            builder.launch().round(&[]).stop();
            let line = |it| serde_json::to_string(it).unwrap() + "\n";
            let text = String::from_iter(builder.records.iter().map(line));
            files::write_atomically(&store.journal_path(&id.into()), text.as_bytes()).unwrap();
        };
        (0..=MOST_MISSES).for_each(|number| add(&format!("task-{number}")));
        store.rows().unwrap();
        fs::remove_dir_all(store.rows_dir()).unwrap();
        assert_eq!(store.rows().unwrap().len(), MOST_MISSES + 1);
        assert!(!store.rows_dir().exists(), "a journal was read again");

        let reasons = vec!["no".to_owned()];
        let mut rejected = Journal::open(&store, &"task-1".into()).unwrap();
        rejected.append([Event::Rejected { reasons }]).unwrap();
        fs::write(store.journal_path(&"task-2".into()), "damage\n").unwrap();
        fs::remove_dir_all(store.task_dir(&"task-3".into())).unwrap();
        add("late");
        let path = store.root.join("all-rows.jsonl");
        let all = fs::read(&path).unwrap();
        for length in [all.len(), all.len() - 9, 0] {
            fs::write(&path, &all[..length]).unwrap();
            let rows = store.rows().unwrap();
            let status = |id: &str| Some(rows.iter().find(|it| *it.id == *id)?.status);
            assert_eq!(rows.len(), MOST_MISSES + 1);
            assert_eq!(status("task-1"), Some(Status::Queued));
            assert_ne!(status("task-2"), Some(Status::Ready));
            assert_eq!(
                [status("task-3"), status("late")],
                [None, Some(Status::Ready)]
            );
        }
    }
}
