//! Keeping a worktree's files when it ends, so that the next one need only write what differs.

use std::fs;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, ensure};
use globset::{GlobBuilder, GlobSet};

use super::sweep::{Tracked, affecting_others};
use super::{BASELINE, Worktree, remove};
use crate::ids::CommitId;
use crate::threads::at_once;

/// The files of a worktree that has ended. Git no longer knows of them.
#[derive(Clone, Debug)]
pub struct Spare {
    pub files: PathBuf,
    /// Says which of the files are still as git wrote them.
    pub index: PathBuf,
}

impl Spare {
    /// What git wrote the files under.
    fn settings(&self) -> PathBuf {
        self.index.with_extension("settings")
    }

    /// Removes all but the files.
    pub fn forget(&self) -> Result<()> {
        remove(&self.index).and_then(|()| remove(&self.settings()))
    }
}

/// In the worktree's git folder: what git wrote its files under.
const SETTINGS: &str = "loopdeck-settings";

/// Folders that outlast a worktree, written as in `.gitignore`.
pub struct Caches {
    whole: GlobSet,
    /// The folders on the way to one.
    pub(super) above: GlobSet,
}

impl Caches {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let (mut whole, mut above) = (GlobSet::builder(), GlobSet::builder());
        let glob = |pattern: &str| GlobBuilder::new(pattern).literal_separator(true).build();
        for pattern in patterns.iter().map(|it| it.trim_end_matches('/')) {
            let anchored = pattern.trim_start_matches("./").trim_start_matches('/');
            whole.add(match pattern.contains('/') {
                true => glob(anchored)?,
                false => glob(&format!("**/{pattern}"))?,
            });
            for (slash, _) in anchored.match_indices('/') {
                above.add(glob(&anchored[..slash])?);
            }
        }
        Ok(Self {
            whole: whole.build()?,
            above: above.build()?,
        })
    }

    pub fn holds(&self, folder: &Path) -> bool {
        self.whole.is_match(folder)
    }
}

impl Worktree {
    /// Ends the worktree. Of its files only the tracked ones and the caches are left, in `spare`.
    pub fn retire(&self, spare: &Spare, caches: &Caches) -> Result<()> {
        let index = self.private_index()?;
        let tracked = Tracked::of(&self.entries(&index)?, &self.path);
        Self::check_settings(&self.git_dir.join(SETTINGS), &self.settings()?)?;
        self.sweep(&tracked, caches)?;
        self.undo_chmods(&tracked)?;
        remove(&spare.files)?;
        fs::create_dir_all(spare.files.parent().unwrap_or(&spare.files))?;
        fs::rename(&self.path, &spare.files)?;
        fs::remove_file(spare.files.join(".git"))?;
        drop(index);
        fs::rename(self.git_dir.join(SETTINGS), spare.settings())?;
        fs::rename(self.git_dir.join(BASELINE), &spare.index)?;
        self.repo.remove_worktree(&self.path)
    }

    /// Fills a new, empty worktree from `spare`.
    pub(super) fn take_over(
        &self,
        spare: &Spare,
        caches: &Caches,
        commit: &CommitId,
    ) -> Result<()> {
        let index = self.git_dir.join("index");
        remove(&spare.files.join(".git"))?;
        fs::rename(self.path.join(".git"), spare.files.join(".git"))?;
        fs::rename(&spare.files, &self.path)?;
        fs::hard_link(&spare.index, &index)?;
        let look = || -> Result<_> {
            let now = Tracked::of(&self.entries_of(commit)?, &self.path);
            Self::check_settings(&spare.settings(), &self.record_settings()?)?;
            Ok((now, affecting_others(&self.entries(&spare.index)?)))
        };
        let (looked, checked_out) = at_once(look, || self.check_out(None, commit));
        let (tracked, before) = checked_out.and(looked)?;
        self.sweep(&tracked, caches)?;
        if tracked.affecting_others != before {
            remove(&index)?;
            self.check_out(None, commit)?;
        }
        spare.forget()
    }

    /// All that decides which files git writes, and how, besides the commit.
    fn settings(&self) -> Result<Vec<u8>> {
        let keys =
            r"^(core\.(autocrlf|eol|symlinks|filemode|attributesfile|sparsecheckout.*)$|filter\.)";
        let git = self.git().args(["config", "-z", "--get-regexp", keys]);
        let files = [
            self.git_dir.join("info/sparse-checkout"),
            self.repo.common_dir().join("info/attributes"),
        ];
        let [patterns, attributes] = files.map(|file| fs::read(file).unwrap_or_default());
        Ok([git.output()?.stdout, patterns, attributes].join(&0))
    }

    pub(super) fn record_settings(&self) -> Result<Vec<u8>> {
        let settings = self.settings()?;
        fs::write(self.git_dir.join(SETTINGS), &settings)?;
        Ok(settings)
    }

    /// Git would trust an index that says a file is as it should be, or is left out on purpose.
    fn check_settings(recorded: &Path, now: &[u8]) -> Result<()> {
        ensure!(fs::read(recorded)? == now, "git's settings have changed");
        Ok(())
    }

    fn entries(&self, index: &Path) -> Result<Vec<u8>> {
        self.git_on(index).args(["ls-files", "-z", "--stage"]).run()
    }

    fn entries_of(&self, commit: &CommitId) -> Result<Vec<u8>> {
        let git = self.git().args(["ls-tree", "-r", "-z"]);
        git.operands([commit]).run()
    }

    pub fn ignores_all_in(&self, folder: &Path) -> Result<bool> {
        let git = self.git().args(["check-ignore", "--no-index", "--"]);
        let any_file = Path::new(".").join(folder).join("any-file");
        Ok(git.arg(any_file).answer()?.is_some())
    }
}
