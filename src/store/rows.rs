//! Each task's [`Row`], cached so that listing and scheduling fold no journal, and the set of
//! tasks that the scheduler must look at. Both can be rebuilt from the journals.

use std::fs::{self, File};
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::thread;

use color_eyre::eyre::{Result, WrapErr};
use jiff::Timestamp;

use super::journal::Stamp;
use super::{Journal, Lock, Store, files};
use crate::ids::TaskId;
use crate::task::{Row, RunnerId, check_id};

/// Fewer are not worth starting a thread for.
const ROWS_PER_THREAD: usize = 256;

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
        if let Ok(json) = serde_json::to_vec(&(RELEASE, stamp, row)) {
            let _ = files::write_cache(&self.row_path(&row.id), &json);
        }
    }

    /// `None` if there is no such task. A damaged journal gives a row that says so.
    pub fn row(&self, id: &TaskId) -> Option<Row> {
        check_id(id).ok()?;
        let stamp = Stamp::of(&self.journal_path(id)).ok()?;
        let json = fs::read(self.row_path(id)).unwrap_or_default();
        if let Ok((RELEASE, cached_at, row)) = serde_json::from_slice::<(&str, Stamp, Row)>(&json)
            && cached_at == stamp
        {
            return Some(row);
        }
        Some(match Journal::open(self, id) {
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
        })
    }

    /// Every task, oldest first.
    pub fn rows(&self) -> Result<Vec<Row>> {
        let ids = self.ids()?;
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let mut shares = ids.chunks(ids.len().div_ceil(cores).max(ROWS_PER_THREAD));
        let read =
            |ids: &[TaskId]| -> Vec<Row> { ids.iter().filter_map(|id| self.row(id)).collect() };
        let mut rows = thread::scope(|scope| {
            let own = shares.next().unwrap_or_default();
            let others: Vec<_> = shares.map(|ids| scope.spawn(move || read(ids))).collect();
            let mut rows = read(own);
            for other in others {
                rows.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
            }
            rows
        });
        rows.sort_by_cached_key(|row| row.added_at);
        Ok(rows)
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
