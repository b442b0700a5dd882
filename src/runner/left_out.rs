//! Finds work that a maker left where no commit takes it. The gate sees such a file, and the base
//! never will.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;
use jiff::Timestamp;

use super::Runner;
use crate::git::FileStat;

/// An ignored folder with more in it than this is taken for build output or dependencies.
const MAX_ENTRIES: usize = 30;

impl Runner {
    /// Copied or set-up files that a maker changed, and ignored ones that it wrote which are of the
    /// same kind as the files in its diff.
    pub(super) fn left_out(&self, changed: &[FileStat]) -> Result<Vec<String>> {
        let worktree = self.worktree()?;
        let kinds: HashSet<_> = changed
            .iter()
            .filter_map(|file| Path::new(&file.path).extension())
            .collect();
        let within = |paths: &[PathBuf]| -> Vec<PathBuf> {
            paths
                .iter()
                .flat_map(|path| few_files(&worktree.path().join(path)))
                .collect()
        };
        let mut files = within(&worktree.ignored()?);
        files.retain(|file| file.extension().is_some_and(|kind| kinds.contains(kind)));
        files.extend(within(&self.task().keep_out));
        files.retain(|file| self.a_maker_wrote(file));
        files.sort();
        files.dedup();
        Ok(files
            .iter()
            .filter_map(|file| {
                Some(
                    file.strip_prefix(worktree.path())
                        .ok()?
                        .display()
                        .to_string(),
                )
            })
            .collect())
    }

    fn a_maker_wrote(&self, file: &Path) -> bool {
        let written = file
            .symlink_metadata()
            .and_then(|meta| meta.modified())
            .ok();
        let Some(written) = written.and_then(|time| Timestamp::try_from(time).ok()) else {
            return false;
        };
        // From the end of the step before, because files are stamped by a clock that lags a little.
        self.task().steps.windows(2).any(|pair| {
            let from = pair[0].ended_at.unwrap_or(pair[1].started_at);
            pair[1].kind.makes_changes()
                && from < written
                && pair[1].ended_at.is_none_or(|end| written <= end)
        })
    }
}

/// The files at or under `path`; none if there are many.
fn few_files(path: &Path) -> Vec<PathBuf> {
    let (mut pending, mut files, mut seen) = (vec![path.to_owned()], Vec::new(), 0);
    while let Some(path) = pending.pop() {
        seen += 1;
        if seen > MAX_ENTRIES {
            return Vec::new();
        }
        match path.symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
            true => pending.extend(
                fs::read_dir(path)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .take(MAX_ENTRIES)
                    .map(|entry| entry.path()),
            ),
            false => files.push(path),
        }
    }
    files
}
