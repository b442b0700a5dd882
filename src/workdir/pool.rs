//! Who has which workdir, and the idle ones that are kept warm.
//!
//! Each workdir has a marker in the store: `NAME` while it is lent, `NAME.idle` while it is not.
//! An idle one's files wait in a folder beside it and come back to the same path, which caches
//! often name.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use color_eyre::eyre::{Result, WrapErr};
use serde::{Deserialize, Serialize};

use super::cargo;
use super::sandbox::{CACHES, HOMES, with_hooks};
use crate::git::{Caches, Repo, Spare, Worktree, remove};
use crate::ids::{CommitId, TaskId};
use crate::process::{Job, Owner};
use crate::store::{Lock, Store, names_in, write_durably};
use crate::task::Policy;
use crate::text::os_path;

/// A workdir keeps its kind for life, so nothing that an agent wrote reaches a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Work,
    Gate,
    /// For a verifier or its proofs.
    Trial,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Work => "work",
            Self::Gate => "gate",
            Self::Trial => "trial",
        }
    }

    pub(super) fn of(workdir: &Path) -> Option<Self> {
        let mut kinds = [Self::Work, Self::Gate, Self::Trial].into_iter();
        kinds.find(|kind| kind.fits(workdir))
    }

    fn fits(self, workdir: &Path) -> bool {
        (name_of(workdir).split_once('-')).is_some_and(|it| it.0 == self.name())
    }
}

#[derive(Serialize, Deserialize)]
struct Marker {
    #[serde(with = "os_path")]
    path: PathBuf,
    /// The task that has it, or had it last.
    owner: TaskId,
}

#[derive(Clone)]
pub struct Pool {
    pub(super) repo: Repo,
    pub(super) store: Store,
}

impl Pool {
    pub fn new(repo: &Repo, store: &Store) -> Self {
        Self {
            repo: repo.clone(),
            store: store.clone(),
        }
    }

    /// Makes a workdir the task's: a warm one if there is one. Its folder does not exist yet.
    pub fn claim(&self, kind: Kind, owner: &TaskId, policy: &Policy) -> Result<PathBuf> {
        let (_alone, root) = (self.lock()?, &policy.worktree.root);
        let fits =
            |path: &PathBuf| kind.fits(path) && path.parent() == Some(root) && !path.exists();
        let is_free = |path: &PathBuf| {
            fits(path)
                && ["", "idle"]
                    .iter()
                    .all(|it| !self.record(path, it).exists())
        };
        let fresh = (1..).map(|number| root.join(format!("{}-{number}", kind.name())));
        let warm = self.idle()?.into_iter().find(fits);
        let path = warm.or_else(|| fresh.into_iter().find(is_free));
        let marker = Marker {
            path: path.expect("the numbers never run out"),
            owner: owner.to_owned(),
        };
        remove(&self.record(&marker.path, "idle"))?;
        write_durably(
            &self.record(&marker.path, ""),
            &serde_json::to_vec(&marker)?,
        )?;
        Ok(marker.path)
    }

    /// Makes a claimed workdir a worktree at `commit`, on `branch` or detached.
    pub fn check_out(
        &self,
        path: &Path,
        branch: Option<&str>,
        commit: &CommitId,
        policy: &Policy,
        owner: Option<&Owner>,
    ) -> Result<Worktree> {
        let (spare, caches) = (self.spare(path), Caches::new(&policy.worktree.cache)?);
        self.forget_setup(path)?;
        // The `post-checkout` hook may run the commit's code.
        let hook = |worktree: &Worktree, job: &mut Job| {
            job.owner = owner.cloned();
            self.confine_in(Some(worktree), job, policy, None)?;
            if job.sandbox.is_some() {
                let folder = worktree.hooks_folder()?;
                let setting = format!("core.hooksPath={}", folder.display());
                job.argv.splice(1..1, ["-c".into(), setting.into()]);
                with_hooks(job, &folder);
            }
            Ok(())
        };
        if spare.files.is_dir() && spare.index.exists() {
            let warm = Some((&spare, &caches));
            // Whatever is wrong with the old files, new ones will do.
            if let Ok(worktree) = self.repo.add_worktree(warm, path, branch, commit, &hook) {
                if caches.holds(Path::new(cargo::TARGET)) && path.join("Cargo.toml").exists() {
                    cargo::remove_stale(&path.join(cargo::TARGET))?;
                }
                return Ok(worktree);
            }
        }
        self.drop_spare(path)?;
        let worktree = self.repo.add_worktree(None, path, branch, commit, &hook)?;
        self.share_cache(&worktree, &caches)?;
        Ok(worktree)
    }

    /// Where the disk has reflinks, a new workdir starts with the build of an idle gate's.
    fn share_cache(&self, worktree: &Worktree, caches: &Caches) -> Result<()> {
        let cache = Path::new(cargo::TARGET);
        if !caches.holds(cache) || !worktree.ignores_all_in(cache)? {
            return Ok(());
        }
        let alone = self.lock()?;
        let gates = self.idle()?.into_iter().filter(|it| Kind::Gate.fits(it));
        let mut builds = gates.map(|gate| self.spare(&gate).files.join(cache));
        let to = worktree.path().join(cache);
        let Some(from) = builds.find(|build| build.is_dir() && !to.exists()) else {
            return Ok(());
        };
        let linked = reflink_folder(&from, &to);
        drop(alone);
        match linked {
            Ok(()) => cargo::remove_stale(&to).and_then(|()| worktree.touch_all()),
            Err(_) => remove(&to),
        }
    }

    /// Ends the worktree at `path`, keeping it warm if the pool has room. Unsaved work is lost.
    pub fn release(&self, path: &Path, policy: &Policy) -> Result<()> {
        let (marker, room) = (self.record(path, ""), policy.pool_size());
        let retire = |worktree: Worktree| {
            worktree.retire(&self.spare(path), &Caches::new(&policy.worktree.cache)?)
        };
        let may_stay = room > 0 && self.owner(path).is_some();
        let whole = self.repo.worktree(path).filter(|_| may_stay);
        if whole.is_some_and(|worktree| retire(worktree).is_ok()) {
            self.forget_setup(path)?;
            let _alone = self.lock()?;
            fs::rename(&marker, self.record(path, "idle"))
                .wrap_err_with(|| format!("cannot rename {}", marker.display()))?;
        } else {
            self.remove(path)?;
        }
        self.shrink(room)
    }

    /// Ends the worktree at `path`, and keeps nothing.
    pub fn remove(&self, path: &Path) -> Result<()> {
        self.repo.remove_worktree(path)?;
        self.disown(path)
    }

    /// Forgets a lent workdir. Its path is not lent again while a folder is there.
    pub fn disown(&self, path: &Path) -> Result<()> {
        self.forget_setup(path)?;
        if self.owner(path).is_some() {
            self.drop_spare(path)?;
            remove(&self.record(path, ""))?;
        }
        Ok(())
    }

    /// Removes idle workdirs until `room` are left.
    pub fn shrink(&self, room: usize) -> Result<()> {
        let alone = self.lock()?;
        let mut idle = self.idle()?;
        // Every task waits for a gate, so one of those goes last.
        if let Some(gate) = idle.iter().position(|path| Kind::Gate.fits(path)) {
            idle[..=gate].rotate_right(1);
        }
        // Moved first, because removing takes long and others wait for the lock.
        let mut bins = Vec::new();
        for path in idle.iter().skip(room) {
            let (spare, bin) = (self.spare(path), beside(path, ".trash"));
            remove(&self.record(path, "idle"))?;
            spare.forget()?;
            if spare.files.exists() {
                fs::create_dir_all(&bin)?;
                let own = tempfile::tempdir_in(&bin)?.keep();
                fs::rename(&spare.files, own.join("files"))?;
                bins.push(bin);
            }
        }
        drop(alone);
        // With what a killed process left there. Another may be emptying the same.
        bins.iter().for_each(|bin| drop(remove(bin)));
        Ok(())
    }

    /// The task that has the workdir at `path`.
    pub fn owner(&self, path: &Path) -> Option<TaskId> {
        let marker = read(&self.record(path, ""))?;
        let is_same = marker.path == path || marker.path.canonicalize().is_ok_and(|it| it == path);
        is_same.then_some(marker.owner)
    }

    /// Those that hold nobody's work.
    pub fn borrowed_by(&self, task: &TaskId) -> Result<Vec<PathBuf>> {
        Ok([
            self.held_by(task, Kind::Gate)?,
            self.held_by(task, Kind::Trial)?,
        ]
        .concat())
    }

    pub fn held_by(&self, task: &TaskId, kind: Kind) -> Result<Vec<PathBuf>> {
        let folder = self.store.workdirs_dir();
        let names = names_in(&folder)?.into_iter();
        let lent = names.filter(|name| kind.fits(name.as_ref()) && !name.contains('.'));
        let markers = lent.filter_map(|name| read(&folder.join(name)));
        Ok((markers.filter(|it| it.owner == *task).map(|it| it.path)).collect())
    }

    /// The paths that idle workdirs are lent at, the last used first.
    pub fn idle(&self) -> Result<Vec<PathBuf>> {
        let folder = self.store.workdirs_dir();
        let names = names_in(&folder)?.into_iter();
        let mut idle: Vec<(SystemTime, PathBuf)> = (names.filter(|name| name.ends_with(".idle")))
            .filter_map(|name| {
                let marker = folder.join(name);
                Some((
                    marker.metadata().ok()?.modified().ok()?,
                    read(&marker)?.path,
                ))
            })
            .collect();
        idle.sort_by(|a, b| b.cmp(a));
        Ok(idle.into_iter().map(|(_, path)| path).collect())
    }

    /// The folders of the sandbox's caches, as far as an idle workdir says where they are.
    pub fn caches(&self) -> Result<Vec<PathBuf>> {
        let mut folders = Vec::from_iter(self.idle()?.iter().map(|it| it.with_file_name(CACHES)));
        folders.sort();
        folders.dedup();
        Ok(folders)
    }

    pub fn spare(&self, workdir: &Path) -> Spare {
        Spare {
            files: beside(workdir, ".idle"),
            index: self.record(workdir, "index"),
        }
    }

    fn drop_spare(&self, workdir: &Path) -> Result<()> {
        let spare = self.spare(workdir);
        spare.forget().and_then(|()| remove(&spare.files))
    }

    fn forget_setup(&self, workdir: &Path) -> Result<()> {
        let records = ["setup", "venvs"].map(|ending| self.record(workdir, ending));
        (records.iter().chain([&beside(workdir, HOMES)])).try_for_each(|path| remove(path))
    }

    /// A file about a workdir, where no agent is sent.
    pub(super) fn record(&self, workdir: &Path, ending: &str) -> PathBuf {
        let name = name_of(workdir);
        self.store
            .workdirs_dir()
            .join(name)
            .with_added_extension(ending)
    }

    fn lock(&self) -> Result<Lock> {
        Lock::wait(&self.store.lock_path("pool"))
    }
}

pub(super) fn beside(workdir: &Path, folder: &str) -> PathBuf {
    workdir.with_file_name(folder).join(name_of(workdir))
}

fn name_of(workdir: &Path) -> String {
    let name = workdir.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

fn read(marker: &Path) -> Option<Marker> {
    serde_json::from_slice(&fs::read(marker).ok()?).ok()
}

fn reflink_folder(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (meta, to) = (entry.metadata()?, to.join(entry.file_name()));
        if meta.is_dir() {
            reflink_folder(&entry.path(), &to)?;
        } else if meta.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, to)?;
        } else {
            reflink_copy::reflink(entry.path(), &to)?;
            fs::set_permissions(&to, meta.permissions())?;
            fs::File::open(to)?.set_modified(meta.modified()?)?;
        }
    }
    Ok(())
}
