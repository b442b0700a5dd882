//! Keeping a worktree's files when it ends, so that the next one need only write what differs.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;
use globset::{GlobBuilder, GlobSet};
use rustc_hash::FxHashSet;

use super::{BASELINE, Worktree, remove};
use crate::git::command::{path, records};
use crate::ids::CommitId;
use crate::threads::at_once;

/// The files of a worktree that has ended. Git no longer knows of them.
#[derive(Clone, Debug)]
pub struct Spare {
    pub files: PathBuf,
    /// Says which of the files are still as git wrote them.
    pub index: PathBuf,
}

/// Folders that outlast a worktree, written as in `.gitignore`.
pub struct Caches {
    whole: GlobSet,
    /// The folders on the way to one.
    above: GlobSet,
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
        self.sweep(&self.entries(&index)?, caches)?;
        remove(&spare.files)?;
        fs::create_dir_all(spare.files.parent().unwrap_or(&spare.files))?;
        fs::rename(&self.path, &spare.files)?;
        fs::remove_file(spare.files.join(".git"))?;
        drop(index);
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
        let (listed, checked_out) = at_once(
            || (self.entries(&spare.index), self.entries_of(commit)),
            || self.check_out(None, commit),
        );
        let (before, entries) = (listed.0?, checked_out.and(listed.1)?);
        self.sweep(&entries, caches)?;
        // Git leaves an unchanged file as it was converted under the old attributes.
        if attributes(&before).ne(attributes(&entries)) {
            remove(&index)?;
            self.check_out(None, commit)?;
        }
        remove(&spare.index)
    }

    fn entries(&self, index: &Path) -> Result<Vec<u8>> {
        self.git_on(index).args(["ls-files", "-z", "--stage"]).run()
    }

    fn entries_of(&self, commit: &CommitId) -> Result<Vec<u8>> {
        let git = self.git().args(["ls-tree", "-r", "-z"]);
        git.operands([commit]).run()
    }

    /// Removes all that is neither tracked nor an ignored cache. Unlike `git clean`, that includes
    /// read-only folders, the files of submodules, and a `.git` among tracked files.
    fn sweep(&self, entries: &[u8], caches: &Caches) -> Result<()> {
        let files: FxHashSet<&[u8]> = ids_and_names(entries).map(|(_, name)| name).collect();
        let mut folders = FxHashSet::default();
        for mut name in files.iter().copied() {
            while let Some(slash) = name.iter().rposition(|&byte| byte == b'/')
                && folders.insert(&name[..slash])
            {
                name = &name[..slash];
            }
        }
        let mut pending = vec![Vec::new()];
        while let Some(folder) = pending.pop() {
            let whole = self.path.join(OsStr::from_bytes(&folder));
            let mode = whole.metadata()?.permissions().mode();
            if mode & 0o700 != 0o700 {
                fs::set_permissions(&whole, fs::Permissions::from_mode(mode | 0o700))?;
            }
            for entry in fs::read_dir(whole)? {
                let entry = entry?;
                let name = [&folder, entry.file_name().as_bytes()].concat();
                let is_folder = entry.file_type()?.is_dir();
                if name == b".git" || !is_folder && files.contains(&*name) {
                    continue;
                }
                let relative = path(&name);
                if is_folder && caches.holds(&relative) && self.ignores_all_in(&relative)? {
                    continue;
                }
                let is_known = folders.contains(&*name) || files.contains(&*name);
                match is_folder && (is_known || caches.above.is_match(&relative)) {
                    true => pending.push([&name[..], b"/"].concat()),
                    false => remove(&entry.path())?,
                }
            }
        }
        Ok(())
    }

    pub fn ignores_all_in(&self, folder: &Path) -> Result<bool> {
        let git = self.git().args(["check-ignore", "--no-index", "--"]);
        let any_file = Path::new(".").join(folder).join("any-file");
        Ok(git.arg(any_file).answer()?.is_some())
    }
}

/// Of a listing by `ls-files --stage` or `ls-tree`. In both, the id is the longest word before the tab.
fn ids_and_names(entries: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    records(entries).filter_map(|entry| {
        let (words, name) = entry.split_at(entry.iter().position(|&byte| byte == b'\t')?);
        let id = (words.split(|&byte| byte == b' ')).max_by_key(|word| word.len())?;
        Some((id, &name[1..]))
    })
}

fn attributes(entries: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    ids_and_names(entries).filter(|(_, name)| name.ends_with(b".gitattributes"))
}
