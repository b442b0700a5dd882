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
    pub affecting_others: Vec<Vec<u8>>,
}

impl Tracked {
    /// `entries` is a listing by `ls-files --stage` or `ls-tree`. Git may be checking them out in
    /// `root` meanwhile, since that adds no strays.
    pub fn of(entries: &[u8], root: &Path) -> Self {
        let mut names = FxHashSet::default();
        for (_, file) in headers_and_names(entries) {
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
            affecting_others: affecting_others(entries),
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

    /// Git heeds only a file's executable bit. One with other permissions is removed, to be written
    /// anew, and a folder gets them back. Call it after `sweep`, which leaves no link on a path.
    pub(super) fn undo_chmods(&self, tracked: &Tracked) -> Result<()> {
        let usual = self.path.join(".git").metadata()?.permissions().mode() & 0o666;
        let executable = usual | (usual & 0o444) >> 2;
        let inside = tracked.names.iter().map(|name| self.path.join(path(name)));
        for whole in inside.chain([self.path.clone()]) {
            let Ok(found) = whole.symlink_metadata() else {
                continue;
            };
            let mode = found.permissions().mode();
            if found.is_file() && ![usual, executable].contains(&(mode & 0o777)) {
                fs::remove_file(whole)?;
            } else if found.is_dir() && mode & 0o777 != executable {
                let mode = mode & 0o7000 | executable;
                fs::set_permissions(whole, fs::Permissions::from_mode(mode))?;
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

fn headers_and_names(entries: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    records(entries).filter_map(|entry| {
        let (header, name) = entry.split_at(entry.iter().position(|&byte| byte == b'\t')?);
        Some((header, &name[1..]))
    })
}

/// The entries whose change calls for writing every file anew: git leaves a file as it was
/// converted under old attributes, and a build tool looks at the time of a link's target.
pub(super) fn affecting_others(entries: &[u8]) -> Vec<Vec<u8>> {
    (headers_and_names(entries))
        .filter(|(header, name)| header.starts_with(b"120000") || name.ends_with(b".gitattributes"))
        .map(|(header, name)| {
            // The longest word, in both listings.
            let id = (header.split(|&byte| byte == b' ')).max_by_key(|word| word.len());
            [id.unwrap_or_default(), name].concat()
        })
        .collect()
}
