//! What a user's repositories share: usage limits, which belong to an account, ports, and the
//! list of those repositories.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Lock, files};
use crate::text::os_path;

const PORTS_PER_TASK: u16 = 10;
/// Below the range that the system hands out to clients.
const PORTS: std::ops::Range<u16> = 10_000..32_760;

/// One in which the user has added a task, with enough to open it without asking git.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownRepository {
    #[serde(with = "os_path")]
    pub common_dir: PathBuf,
    /// In a bare repository, its folder.
    #[serde(with = "os_path")]
    pub checkout: PathBuf,
    pub sha256: bool,
}

pub struct Account {
    dir: PathBuf,
}

impl Account {
    pub fn new(state_dir: PathBuf) -> Self {
        Self { dir: state_dir }
    }

    /// Holds the environments of the tasks that are under way.
    pub fn environments_dir(&self) -> PathBuf {
        self.dir.join("environments")
    }

    fn repository_path(&self, common_dir: &Path) -> PathBuf {
        let name = files::stable_hash(common_dir.as_os_str().as_bytes());
        self.dir.join("repositories").join(name)
    }

    pub fn remember(&self, repository: &KnownRepository) -> Result<()> {
        let (path, json) = (
            self.repository_path(&repository.common_dir),
            serde_json::to_vec(repository)?,
        );
        match fs::read(&path).is_ok_and(|known| known == json) {
            true => Ok(()),
            false => files::write_atomically(&path, &json),
        }
    }

    pub fn forget(&self, common_dir: &Path) -> Result<()> {
        crate::git::remove(&self.repository_path(common_dir))
    }

    pub fn repositories(&self) -> Result<Vec<KnownRepository>> {
        let folder = self.dir.join("repositories");
        let read = |name: String| serde_json::from_slice(&fs::read(folder.join(name)).ok()?).ok();
        Ok(files::names_in(&folder)?
            .into_iter()
            .filter_map(read)
            .collect())
    }

    fn limit_path(&self, agent: &str) -> PathBuf {
        self.dir
            .join("limits")
            .join(files::stable_hash(agent.as_bytes()))
    }

    /// When the agent's usage limit lifts, if it is at one now.
    pub fn limited_until(&self, agent: &str) -> Option<Timestamp> {
        let until: Timestamp = fs::read_to_string(self.limit_path(agent))
            .ok()?
            .parse()
            .ok()?;
        (until > Timestamp::now()).then_some(until)
    }

    pub fn record_limit(&self, agent: &str, until: Timestamp) -> Result<()> {
        files::write_atomically(&self.limit_path(agent), until.to_string().as_bytes())
    }

    pub fn forget_limit(&self, agent: &str) {
        let _ = fs::remove_file(self.limit_path(agent));
    }

    /// A file about a worker or one of its hosts: a lock, or the time of its last failure.
    pub fn worker_file(&self, of: &str, ending: &str) -> PathBuf {
        let name = format!("{}.{ending}", files::stable_hash(of.as_bytes()));
        self.dir.join("workers").join(name)
    }

    fn port_path(&self, port: u16) -> PathBuf {
        self.dir.join("ports").join(port.to_string())
    }

    /// The first of ten ports for the task kept in `task_dir`. A claim is a link to that folder,
    /// so it lapses when the repository is deleted.
    pub fn claim_ports(&self, task_dir: &Path) -> Result<u16> {
        let _lock = Lock::wait(&self.dir.join("ports").join("lock"))?;
        let blocks = PORTS.step_by(PORTS_PER_TASK.into());
        // Starting from a hash finds a free block at once, and the same one after a crash.
        let hash = files::stable_hash(task_dir.as_os_str().as_bytes());
        let start = usize::from_str_radix(&hash[..6], 16)? % blocks.len();
        for port in blocks.clone().cycle().skip(start).take(blocks.len()) {
            let claim = self.port_path(port);
            match fs::read_link(&claim) {
                Ok(owner) if owner == task_dir => return Ok(port),
                Ok(owner) if owner.exists() => continue,
                Ok(_) => fs::remove_file(&claim)?,
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(_) => continue,
            }
            std::os::unix::fs::symlink(task_dir, &claim)
                .wrap_err_with(|| format!("cannot write {}", claim.display()))?;
            return Ok(port);
        }
        bail!(
            "all {} blocks of ports belong to open tasks; approve or discard some",
            blocks.len()
        )
    }

    pub fn release_ports(&self, port: u16, task_dir: &Path) {
        let claim = self.port_path(port);
        if fs::read_link(&claim).is_ok_and(|owner| owner.starts_with(task_dir)) {
            let _ = fs::remove_file(claim);
        }
    }
}
