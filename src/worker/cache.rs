//! What a worker keeps of a repository between steps: its objects, and a pool of warm workdirs.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use color_eyre::eyre::{OptionExt, Result, WrapErr, bail, ensure};
use jiff::Timestamp;

use super::receive;
use crate::config::dirs;
use crate::git::{Refs, Repo, remove};
use crate::ids::{CommitId, TaskId};
use crate::process::{self, Cancel, Owner};
use crate::remote::link::{Incoming, Outgoing};
use crate::remote::protocol::{Message, Place, Request};
use crate::store::{Lock, Store, make_parent, stable_hash, write_atomically};
use crate::task::{ref_for, short};
use crate::workdir::{Kind, TaskContext};

const REPOSITORY: &str = "repository.git";
/// A file in that, made last and removed when damage is found.
const WHOLE: &str = "whole";
/// Pins the commits that both machines have, so that a pack can leave their objects out.
const SHARED: &str = "refs/shared/";
/// At twice this many pins, the older half go.
const PINS_KEPT: usize = 64;

/// One step's use of the cache. Any number may be open at once.
pub struct Session {
    pub context: TaskContext,
    /// For the files that were sent, which may be keys.
    files: PathBuf,
    _locks: [Lock; 2],
}

impl Session {
    pub fn open(cache: Option<PathBuf>, request: &Request) -> Result<Self> {
        let cache = cache.map_or_else(|| dirs::data().map(|it| it.join("worker")), Ok)?;
        let root = inside(&std::path::absolute(cache)?, request.repository.as_ref())?;
        let common = root.join(REPOSITORY);
        let in_use = use_or_make(&root, request)
            .wrap_err_with(|| format!("cannot make its cache in {}", root.display()))?;
        let (store, is_sha256) = (Store::new(&common), request.commit.len() == 64);
        let (task, own) = first_free(&store)?;
        let mut policy = request.policy.clone();
        policy.worktree.root = root.join("workdirs");
        policy.worktree.copy.clear();
        // Room for each kind, and for those that are still on their way back.
        policy.worktree.pool.get_or_insert(policy.max_parallel + 4);
        // The other machine counts the steps.
        policy.gate.max_parallel = 1000;
        let session = Self {
            files: root.join("files").join(task.as_str()),
            _locks: [own, in_use],
            context: TaskContext {
                repo: Repo::known(common, None, is_sha256),
                owner: Owner {
                    marker: stable_hash(store.task_dir(&task).as_os_str().as_bytes()),
                    lock: store.step_lock(&task),
                },
                env: (request
                    .env
                    .iter()
                    .map(|it| (it.0.clone().into(), it.1.clone().into())))
                .collect(),
                base: String::new(),
                checkout: None,
                cancel: Cancel::never(),
                locate: None,
                store,
                task,
                policy,
            },
        };
        session.clear_up()?;
        Ok(session)
    }

    /// After an earlier session of this name that was killed.
    fn clear_up(&self) -> Result<()> {
        let (context, pool) = (&self.context, self.context.pool());
        process::await_idle(&context.owner);
        let lent = [
            pool.borrowed_by(&context.task)?,
            pool.held_by(&context.task, Kind::Work)?,
        ];
        (lent.iter().flatten()).try_for_each(|path| pool.release(path, &context.policy))?;
        remove(&context.store.unreported_dir(&context.task))?;
        remove(&self.files)
    }

    /// Those that were sent.
    pub fn remove_files(&self) {
        let _ = remove(&self.files);
    }

    /// The next session that is alone makes the cache anew.
    pub fn condemn(&self) -> Result<()> {
        remove(&self.folder().join(WHOLE))
    }

    pub fn forget_unsent(&self, task: &TaskId, made: &CommitId) -> Result<()> {
        (self.context.repo).set_refs([(&*unsent_pin(task, made), None)])
    }

    /// Takes a workdir's files out of the pool, less `never_commit`, and returns where they are.
    pub fn keep_files(
        &self,
        workdir: &Path,
        task: &TaskId,
        never_commit: &[PathBuf],
    ) -> Result<PathBuf> {
        let name = format!("{task}-{}", Timestamp::now().as_millisecond());
        let kept = inside(&self.folder().with_file_name("kept"), name.as_ref())?;
        make_parent(&kept)?;
        fs::rename(workdir, &kept)?;
        let is_link = |it: &Path| it.starts_with(&kept) && it.is_symlink();
        let others = never_commit
            .iter()
            .map(|it| kept.join(it))
            .chain([kept.join(".git")]);
        (others.filter(|path| !path.ancestors().skip(1).any(is_link)))
            .try_for_each(|path| remove(&path))?;
        Ok(kept)
    }

    pub fn folder(&self) -> &Path {
        self.context.repo.common_dir()
    }

    /// Each is in a folder of its own, since an agent keeps files beside its scratch folder.
    pub fn place(&self, place: Place) -> PathBuf {
        self.files.join(match place {
            Place::Workdir => "copied/files",
            Place::Scratch => "scratch/files",
            Place::Program => "program/files",
        })
    }

    /// Takes in the commit and the files.
    pub fn receive(&mut self, request: &Request, from: &Incoming, to: &Outgoing) -> Result<()> {
        let repo = &self.context.repo;
        let mut had = repo.refs(&[])?;
        had.retain(|name, _| !name.starts_with("refs/loopdeck/"));
        to.send(&Message::Has(had.clone()));
        let mut pack = tempfile::tempfile_in(repo.common_dir())?;
        if receive_file(from, &mut pack)? > 0 {
            repo.unpack(pack, false)?;
        }
        self.keep_refs(request, &had)?;
        for sent in &request.files {
            let path = inside(&self.place(sent.place), &sent.name)?;
            make_parent(&path)?;
            let mut options = File::options();
            let file = options.write(true).create_new(true).mode(sent.mode & 0o777);
            receive_file(from, &mut file.open(&path)?)?;
        }
        let copied = self.place(Place::Workdir);
        if copied.exists() {
            // They go into a workdir as those of a user's checkout do.
            Repo::init(&copied, false, false)?;
            self.context.checkout = Some(copied);
            self.context.policy.worktree.copy = vec!["*".into()];
        }
        Ok(())
    }

    fn keep_refs(&self, request: &Request, had: &Refs) -> Result<()> {
        let repo = &self.context.repo;
        if had.values().all(|id| *id != request.commit) {
            repo.pin(&shared_pin(&request.commit), &request.commit)?;
        }
        let moved = request
            .refs
            .iter()
            .filter(|(name, id)| had.get(*name) != Some(id));
        let mut edits = Vec::from_iter(moved.map(|(name, id)| (name.as_str(), Some(id))));
        let pins = Vec::from_iter(had.keys().filter(|name| name.starts_with(SHARED)));
        let is_crowded = pins.len() >= 2 * PINS_KEPT;
        let old = pins.iter().rev().skip(PINS_KEPT).filter(|_| is_crowded);
        edits.extend(old.map(|name| (name.as_str(), None)));
        // A step can do without these, and another session may be doing the same.
        if !edits.is_empty() && repo.set_refs(edits).is_ok() && is_crowded {
            let _ = repo.tidy();
        }
        Ok(())
    }
}

/// Makes the cache if it is not whole, and returns a share in its use.
fn use_or_make(root: &Path, request: &Request) -> Result<Lock> {
    let beside = |ending| root.with_added_extension(ending);
    let (_alone, common) = (Lock::wait(&beside("lock"))?, root.join(REPOSITORY));
    if !common.join(WHOLE).exists() {
        let unused = Lock::try_take(&beside("in-use"))?;
        let _unused = unused.ok_or_eyre("it is damaged, and steps still use it")?;
        if root.exists() {
            // It may hold edits that were never sent.
            remove(&beside("damaged"))?;
            fs::rename(root, beside("damaged"))?;
        }
        make_parent(&common)?;
        Repo::init(&common, true, request.commit.len() == 64)?;
        if !request.shallow.is_empty() {
            fs::write(common.join("shallow"), &request.shallow)?;
        }
        // Filters are the other machine's business, whatever this one has installed.
        write_atomically(&common.join("info/attributes"), b"* -filter\n")?;
        fs::write(common.join(WHOLE), "")?;
    }
    Lock::share(&beside("in-use"))
}

pub fn unsent_pin(task: &TaskId, made: &CommitId) -> String {
    ref_for(task, &format!("unsent-{}", short(made)))
}

pub fn shared_pin(commit: &CommitId) -> String {
    format!("{SHARED}{}-{commit}", Timestamp::now().as_millisecond())
}

/// Sessions own workdirs and processes under these names, in place of tasks.
fn first_free(store: &Store) -> Result<(TaskId, Lock)> {
    for number in 1.. {
        let name = TaskId::from(format!("session-{number}"));
        if let Some(lock) = Lock::try_take(&store.run_lock(&name))? {
            return Ok((name, lock));
        }
    }
    bail!("every session is in use")
}

fn inside(folder: &Path, name: &Path) -> Result<PathBuf> {
    let is_plain = name
        .components()
        .all(|part| matches!(part, Component::Normal(_)));
    ensure!(
        is_plain && name.file_name().is_some(),
        "{} is no plain name",
        name.display()
    );
    Ok(folder.join(name))
}

/// Returns its size.
fn receive_file(from: &Incoming, file: &mut File) -> Result<usize> {
    let mut size = 0;
    loop {
        match receive(from)? {
            Message::Bytes(bytes) => {
                file.write_all(&bytes.0)?;
                size += bytes.0.len();
            }
            Message::End => return Ok(size),
            _ => bail!("a file was cut off"),
        }
    }
}
