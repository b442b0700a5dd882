//! Removing all that is neither tracked nor an ignored cache. Unlike `git clean`, that includes
//! read-only folders, the files of submodules, and a `.git` among tracked files.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use color_eyre::eyre::Result;
use rustc_hash::FxHashSet;

use super::{Caches, Worktree, remove};
use crate::git::command::{path, records};

/// A path from the root. A folder's ends with a slash, and the root's is empty.
type Name = Vec<u8>;

pub(super) struct Tracked {
    names: FxHashSet<Name>,
    /// The folders that hold something else, at any depth.
    with_strays: FxHashSet<Name>,
    pub attributes: Vec<Vec<u8>>,
}

impl Tracked {
    /// `entries` is a listing by `ls-files --stage` or `ls-tree`. Git may be checking them out in
    /// `root` meanwhile, since that adds no strays.
    pub fn of(entries: &[u8], root: &Path) -> Self {
        let mut names = FxHashSet::default();
        for (_, file) in ids_and_names(entries) {
            names.insert(file.to_vec());
            folders_of(file).all(|folder| names.insert(folder.to_vec()));
        }
        let is_plain = |folder: &[u8]| -> io::Result<bool> {
            let whole = root.join(OsStr::from_bytes(folder));
            for entry in fs::read_dir(&whole)? {
                if !names.contains(&name_of(folder, &entry?)?) {
                    return Ok(false);
                }
            }
            Ok(whole.metadata()?.permissions().mode() & 0o700 == 0o700)
        };
        let with_strays = (names.iter())
            .filter(|name| name.ends_with(b"/") && !is_plain(name).unwrap_or(false))
            .flat_map(|folder| folders_of(folder).map(Vec::from))
            .collect();
        Self {
            names,
            with_strays,
            attributes: attributes(entries),
        }
    }
}

impl Worktree {
    pub(super) fn sweep(&self, tracked: &Tracked, caches: &Caches) -> Result<()> {
        let mut pending = vec![Name::new()];
        while let Some(folder) = pending.pop() {
            let whole = self.path.join(OsStr::from_bytes(&folder));
            let mode = whole.metadata()?.permissions().mode();
            if mode & 0o700 != 0o700 {
                fs::set_permissions(&whole, fs::Permissions::from_mode(mode | 0o700))?;
            }
            for entry in fs::read_dir(whole)? {
                let entry = entry?;
                let name = name_of(&folder, &entry)?;
                let is_tracked = tracked.names.contains(&name);
                let Some(bare) = name.strip_suffix(b"/") else {
                    if !is_tracked && name != b".git" {
                        remove(&entry.path())?;
                    }
                    continue;
                };
                let relative = path(bare);
                if is_tracked && !tracked.with_strays.contains(&name)
                    || caches.holds(&relative) && self.ignores_all_in(&relative)?
                {
                    continue;
                }
                let is_submodule = tracked.names.contains(bare);
                match is_tracked || is_submodule || caches.above.is_match(&relative) {
                    true => pending.push(name),
                    false => remove(&entry.path())?,
                }
            }
        }
        Ok(())
    }
}

fn name_of(folder: &[u8], entry: &fs::DirEntry) -> io::Result<Name> {
    let slash: &[u8] = if entry.file_type()?.is_dir() {
        b"/"
    } else {
        b""
    };
    Ok([folder, entry.file_name().as_bytes(), slash].concat())
}

/// Innermost first. A folder is among its own.
fn folders_of(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let slashes = (0..name.len()).rev().filter(|&at| name[at] == b'/');
    slashes.map(|at| &name[..=at])
}

/// In both listings, the id is the longest word before the tab.
fn ids_and_names(entries: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    records(entries).filter_map(|entry| {
        let (words, name) = entry.split_at(entry.iter().position(|&byte| byte == b'\t')?);
        let id = (words.split(|&byte| byte == b' ')).max_by_key(|word| word.len())?;
        Some((id, &name[1..]))
    })
}

/// Each `.gitattributes`, by its id and name.
pub(super) fn attributes(entries: &[u8]) -> Vec<Vec<u8>> {
    (ids_and_names(entries).filter(|(_, name)| name.ends_with(b".gitattributes")))
        .map(|(id, name)| [id, name].concat())
        .collect()
}
