//! Finds the place in a workdir that a path into the user's checkout stands for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::TaskContext;

pub(super) type Variables = Vec<(OsString, OsString)>;

/// A workdir, seen from the user's checkout.
pub(super) struct Places<'a> {
    pub context: &'a TaskContext,
    pub workdir: &'a Path,
}

impl Places<'_> {
    /// Where `path` is from the project's root, if it is in the user's checkout or another workdir
    /// and is no installed dependency.
    pub fn in_project(&self, path: &Path) -> Option<PathBuf> {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (path, workdir) = (real(path), real(self.workdir));
        if !path.is_absolute() || path.starts_with(&workdir) {
            return None;
        }
        let inside: PathBuf = match path.strip_prefix(workdir.parent()?) {
            Ok(in_pool) => in_pool.iter().skip(1).collect(),
            Err(_) => path
                .strip_prefix(self.context.checkout.as_ref()?)
                .ok()?
                .into(),
        };
        let mut folders = path.ancestors().take(inside.iter().count());
        let is_installed = |folder: &Path| folder.ends_with("node_modules") || is_venv(folder);
        (!folders.any(is_installed)).then_some(inside)
    }

    /// The workdir's counterpart of the project's code at `path`, even if the task has deleted it.
    pub fn moved(&self, path: &Path) -> Option<PathBuf> {
        let inside = self.in_project(path)?;
        let moved: PathBuf = self.workdir.join(&inside).components().collect();
        let is_tracked = || {
            let tracked = (self.context.repo).paths_at("HEAD", &[inside.display().to_string()]);
            tracked.is_ok_and(|files| !files.is_empty())
        };
        (moved.exists() || is_tracked()).then_some(moved)
    }
}

pub(super) fn is_venv(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file()
}
