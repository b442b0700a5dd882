//! A task's append-only journal. Every write is a transaction under the journal's lock: read on,
//! decide, append one line, sync.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use color_eyre::eyre::{Result, WrapErr, eyre};
use jiff::Timestamp;
use serde::Deserialize;

use super::{Lock, Store, files};
use crate::ids::TaskId;
use crate::task::{Event, FORMAT, Record, Task, ref_for};

/// The state of a journal that a cached row is true of: its length and time of change.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct Stamp(u64, pub i64, i64);

impl Stamp {
    pub(super) fn of(journal: &Path) -> io::Result<Self> {
        let meta = fs::metadata(journal)?;
        Ok(Self(meta.len(), meta.mtime(), meta.mtime_nsec()))
    }

    pub(super) fn length(self) -> u64 {
        self.0
    }
}

pub struct Journal {
    store: Store,
    task: Task,
    /// How many bytes `task` is the fold of.
    read: u64,
    /// The file as it was just before that reading, or just after our own append.
    stamp: Stamp,
}

/// The error of a journal that was read and makes no sense, unlike one that is out of reach or newer.
#[derive(Debug)]
pub struct Damaged(String);

impl std::fmt::Display for Damaged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Damaged {}

impl Journal {
    /// Makes a task from its [`Event::Added`]. The caller has made sure that the id is free.
    pub fn create(store: &Store, added: Event) -> Result<()> {
        let record = Record::new(Timestamp::now(), vec![added]);
        let line = encode(&record)?;
        let task = Task::from_records([record]).map_err(|why| eyre!(why))?;
        if let Some(key) = &task.spec.key {
            files::write_atomically(&store.key_path(key), task.id().as_bytes())?;
        }
        store.mark_active(task.id())?;
        let path = store.journal_path(task.id());
        let write = || -> io::Result<()> {
            let dir = files::make_parent(&path)?;
            let mut file = tempfile::NamedTempFile::new_in(dir)?;
            file.write_all(&line)?;
            file.as_file().sync_data()?;
            file.persist_noclobber(&path)?;
            dir.ancestors()
                .take(2)
                .try_for_each(|dir| File::open(dir)?.sync_all())
        };
        write().wrap_err_with(|| format!("cannot write {}", path.display()))?;
        store.cache_row(&task.row(), Stamp::of(&path)?);
        Ok(())
    }

    pub fn open(store: &Store, id: &TaskId) -> Result<Self> {
        let path = store.journal_path(id);
        let load = || io::Result::Ok((Stamp::of(&path)?, fs::read(&path)?));
        let (stamp, bytes) = load().wrap_err_with(|| format!("cannot read {}", path.display()))?;
        let (records, read) = decode(&bytes).map_err(|error| match error {
            Undecodable::Newer(format) => eyre!(
                "task {id} is stored in format {format}, and this loopdeck reads up to {FORMAT}; it was left as it is: upgrade loopdeck"
            ),
            Undecodable::Line(line, error) => damaged(store, id, &format!("line {line}: {error}")),
        })?;
        let task = Task::from_records(records).map_err(|why| damaged(store, id, why))?;
        if task.id() != id {
            return Err(damaged(store, id, "it belongs to another task"));
        }
        Ok(Self {
            store: store.clone(),
            task,
            read: read as u64,
            stamp,
        })
    }

    pub fn task(&self) -> &Task {
        &self.task
    }

    pub fn into_task(self) -> Task {
        self.task
    }

    /// Takes in what others have appended. Any change has the whole file read again, so that nothing
    /// is ever appended to damage.
    pub fn refresh(&mut self) -> Result<()> {
        let id = self.task.id();
        let now = Stamp::of(&self.store.journal_path(id));
        if now.is_ok_and(|now| now == self.stamp && now.length() == self.read) {
            return Ok(());
        }
        let fresh = Self::open(&self.store, id)?;
        if fresh.read < self.read {
            return Err(damaged(&self.store, id, "it was cut short while in use"));
        }
        *self = fresh;
        Ok(())
    }

    pub fn append(&mut self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        self.transact(|_| Ok(events.into_iter().collect()))
    }

    /// Survives a kill, but a power cut only after [`Self::flush`] or a later line. For events that
    /// nothing is done on the strength of before then. The cached row waits too.
    pub fn append_unflushed(&mut self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        self.write(|_| Ok(events.into_iter().collect()), false)
    }

    /// Leaves the cached row to [`Self::cache_row`], so that what waits for the flush can go first.
    pub fn flush(&self) -> Result<()> {
        let path = self.store.journal_path(self.task.id());
        let flushed = File::open(&path).and_then(|file| file.sync_data());
        flushed.wrap_err_with(|| format!("cannot flush {}", path.display()))
    }

    pub fn cache_row(&self) {
        self.store.cache_row(&self.task.row(), self.stamp);
    }

    /// Appends what `decide` makes of the task as it is now. Nobody else writes in between.
    pub fn transact(&mut self, decide: impl FnOnce(&Task) -> Result<Vec<Event>>) -> Result<()> {
        self.write(decide, true)
    }

    fn write(
        &mut self,
        decide: impl FnOnce(&Task) -> Result<Vec<Event>>,
        flush: bool,
    ) -> Result<()> {
        let id = self.task.id().to_owned();
        let _lock = self.store.lock_journal(&id)?;
        self.refresh()?;
        let events = decide(&self.task)?;
        if events.is_empty() {
            return Ok(());
        }
        let record = Record::new(Timestamp::now(), events);
        let line = encode(&record)?;
        // Folded first, so that a line which could not be read back is never written.
        let mut after = self.task.clone();
        after
            .apply_records([record])
            .map_err(|why| eyre!("cannot record a step of {id}: {why}"))?;
        let row = after.row();
        if row.is_scheduled() {
            self.store.mark_active(&id)?;
        }
        let path = self.store.journal_path(&id);
        let file = File::options().append(true).open(&path);
        file.and_then(|file| self.write_line(file, &line))
            .and_then(|file| if flush { file.sync_data() } else { Ok(()) })
            .wrap_err_with(|| {
                format!(
                    "cannot append to {}; what it held is unharmed",
                    path.display()
                )
            })?;
        if self.task.status.is_busy() && !after.status.is_busy() {
            self.store.drop_environment(&id);
        }
        self.task = after;
        self.read += line.len() as u64;
        self.stamp = Stamp::of(&path)?;
        if flush {
            self.store.cache_row(&row, self.stamp);
        }
        if !row.is_scheduled() {
            self.store.mark_idle(&id);
        }
        Ok(())
    }

    fn write_line(&self, mut file: File, line: &[u8]) -> io::Result<File> {
        // Anything past the last whole line is a write that a crash or a full disk tore.
        if file.metadata()?.len() > self.read {
            file.set_len(self.read)?;
        }
        file.write_all(line)?;
        Ok(file)
    }
}

impl Store {
    pub(super) fn lock_journal(&self, id: &TaskId) -> Result<Lock> {
        let path = self.journal_path(id);
        let file = File::open(&path).and_then(|file| file.lock().map(|()| file));
        Ok(Lock::held(file.wrap_err_with(|| {
            format!("cannot lock {}", path.display())
        })?))
    }
}

fn encode(record: &Record) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(record)?;
    line.push(b'\n');
    Ok(line)
}

#[derive(Debug)]
enum Undecodable {
    Newer(u32),
    Line(usize, serde_json::Error),
}

/// The records of the whole lines, and their length in bytes. A torn last line is left out.
fn decode(bytes: &[u8]) -> Result<(Vec<Record>, usize), Undecodable> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let whole = bytes
        .iter()
        .rposition(|byte| *byte == b'\n')
        .map_or(0, |last| last + 1);
    let mut records = Vec::new();
    for (index, line) in bytes[..whole]
        .split_inclusive(|byte| *byte == b'\n')
        .enumerate()
    {
        match serde_json::from_slice::<Record>(line) {
            Ok(record) if record.format <= FORMAT => records.push(record),
            Ok(record) => return Err(Undecodable::Newer(record.format)),
            Err(error) => {
                return Err(match serde_json::from_slice::<Version>(line) {
                    Ok(Version { format }) if format > FORMAT => Undecodable::Newer(format),
                    _ => Undecodable::Line(index + 1, error),
                });
            }
        }
    }
    Ok((records, whole))
}

fn damaged(store: &Store, id: &TaskId, why: &str) -> color_eyre::Report {
    Damaged(format!(
        "the journal of {id} is damaged ({why}): {}. Its commits are kept: `git for-each-ref {}` lists them, and `loopdeck reject {id} --discard` sets the task aside",
        store.journal_path(id).display(),
        ref_for(id, "")
    )).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::testing::{TaskBuilder, policy};

    fn built() -> TaskBuilder {
        let mut builder = TaskBuilder::new("add-retry", &["retries 三次"], policy());
        builder.launch().round(&["no backoff"]).round(&[]).stop();
        builder
    }

    fn stored(bytes: &[u8]) -> (tempfile::TempDir, Store) {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::new(dir.path());
        files::write_atomically(&store.journal_path(&"add-retry".into()), bytes).unwrap();
        (dir, store)
    }

    fn bytes_of(builder: &TaskBuilder) -> Vec<u8> {
        builder
            .records
            .iter()
            .flat_map(|record| encode(record).unwrap())
            .collect()
    }

    #[test]
    fn a_journal_cut_at_any_byte_reads_as_its_whole_lines() {
        let builder = built();
        let bytes = bytes_of(&builder);
        for cut in 0..=bytes.len() {
            let (records, used) = decode(&bytes[..cut]).unwrap();
            let lines = bytes[..cut].iter().filter(|byte| **byte == b'\n').count();
            assert_eq!(records, builder.records[..lines]);
            if used == cut && lines > 0 {
                let task = Task::from_records(records).unwrap();
                assert_eq!(
                    task.status == crate::task::Status::Ready,
                    cut == bytes.len()
                );
            }
        }
    }

    #[test]
    fn an_append_replaces_a_torn_line() {
        let mut bytes = bytes_of(&built());
        bytes.extend(b"{\"format\":1,\"at\":\"20");
        let (_dir, store) = stored(&bytes);
        let notice = Event::Noticed {
            text: "after".to_owned(),
            caution: false,
        };
        Journal::open(&store, &"add-retry".into())
            .unwrap()
            .append([notice])
            .unwrap();
        assert_eq!(
            Journal::open(&store, &"add-retry".into())
                .unwrap()
                .task()
                .notices[0]
                .text,
            "after"
        );
    }

    #[test]
    fn a_newer_format_is_never_appended_to() {
        let (_dir, store) = stored(&bytes_of(&built()));
        let mut journal = Journal::open(&store, &"add-retry".into()).unwrap();
        let path = store.journal_path(&"add-retry".into());
        let newer = [
            fs::read(&path).unwrap(),
            b"{\"format\":99,\"what\":1}\n".to_vec(),
        ]
        .concat();
        fs::write(&path, &newer).unwrap();
        let error = journal.append([Event::KillRequested]).unwrap_err();
        assert!(error.to_string().contains("upgrade loopdeck"), "{error}");
        assert_eq!(fs::read(&path).unwrap(), newer);
    }

    #[test]
    fn damage_names_its_line() {
        let bytes =
            String::from_utf8(bytes_of(&built()))
                .unwrap()
                .replacen("launched", "l\0unched", 1);
        let (_dir, store) = stored(bytes.as_bytes());
        let error = Journal::open(&store, &"add-retry".into()).err().unwrap();
        assert!(error.to_string().contains("damaged (line 2"), "{error}");
    }
}
