//! The environment that a task runs with, while it waits for no person.
//!
//! It holds secrets, so its file is among the user's own, and the task's folder has only a link.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr};

use super::{Store, files};
use crate::ids::TaskId;

/// Of a link beside each file, back to the task's folder.
const TASK: &str = "task";

impl Store {
    fn environment_link(&self, id: &TaskId) -> PathBuf {
        self.task_dir(id).join("environment")
    }

    /// Keeps this process's environment in `folder`, for the task's runners.
    pub fn keep_environment(&self, id: &TaskId, folder: &Path) -> Result<()> {
        let (link, task) = (self.environment_link(id), self.task_dir(id));
        let file = folder.join(files::stable_hash(task.as_os_str().as_bytes()));
        let entries = std::env::vars_os()
            .flat_map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
        self.drop_environment(id);
        let keep = || -> std::io::Result<()> {
            files::make_parent(&link).and(files::make_parent(&file))?;
            let _ = fs::remove_file(file.with_extension(TASK));
            symlink(&task, file.with_extension(TASK))?;
            symlink(&file, &link)?;
            files::write_cache(&file, &Vec::from_iter(entries))
        };
        keep().wrap_err_with(|| format!("cannot write {}", file.display()))
    }

    pub fn environment(&self, id: &TaskId) -> Option<Vec<(OsString, OsString)>> {
        let bytes = fs::read(self.environment_link(id)).ok()?;
        let entry = |entry: &[u8]| {
            let at = entry.iter().position(|byte| *byte == b'=')?;
            let [name, value] = [&entry[..at], &entry[at + 1..]].map(OsStr::from_bytes);
            Some((name.to_owned(), value.to_owned()))
        };
        // A power cut can leave the file empty.
        let entries = bytes.strip_suffix(b"\0")?.split(|byte| *byte == 0);
        Some(entries.filter_map(entry).collect())
    }

    pub fn drop_environment(&self, id: &TaskId) {
        let link = self.environment_link(id);
        // An agent can write the link, so only a file that names this task is removed.
        if let Ok(file) = fs::read_link(&link) {
            if fs::read_link(file.with_extension(TASK)).is_ok_and(|it| it == self.task_dir(id)) {
                remove(&file);
            }
            let _ = fs::remove_file(link);
        }
    }
}

fn remove(file: &Path) {
    let _ = fs::remove_file(file);
    let _ = fs::remove_file(file.with_extension(TASK));
}

/// Removes those in `folder` whose tasks, or whole repositories, have been deleted.
pub fn sweep_environments(folder: &Path) {
    for name in files::names_in(folder).unwrap_or_default() {
        let link = folder.join(name);
        if link.extension() == Some(TASK.as_ref()) && !link.exists() {
            remove(&link.with_extension(""));
        }
    }
}
