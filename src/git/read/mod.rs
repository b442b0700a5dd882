//! Reads the change between two commits for the diff viewer, a file at a time.
//!
//! libgit2 lists and loads wherever it can. Where it cannot (reftable, SHA-256, objects that a
//! partial clone lacks), the git program does. Lines are compared by libgit2 either way.
//! Attributes are not consulted, so a change cannot hide itself by marking a file `-diff`.

mod library;
mod lines;
mod program;
#[cfg(test)]
pub mod sample;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr};

use library::Library;
pub use lines::{Change, Text, TextDiff};
use program::Program;

/// A larger file is described and not loaded.
const MAX_BYTES: u64 = 64 << 20;
/// git's own rule: a file is binary if a NUL comes this early.
const BINARY_PROBE: usize = 8000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    File,
    Executable,
    Symlink,
    Submodule,
}

impl Mode {
    pub fn is_file(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }

    fn from_bits(bits: u32) -> Self {
        match bits & 0o170_000 {
            0o120_000 => Self::Symlink,
            0o160_000 => Self::Submodule,
            _ if bits & 0o100 != 0 => Self::Executable,
            _ => Self::File,
        }
    }
}

/// A file as one commit has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: PathBuf,
    pub mode: Mode,
    /// The blob, or a submodule's commit.
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChangedFile {
    Added(Entry),
    Deleted(Entry),
    /// The content, the mode, the path or several of them differ.
    Modified {
        old: Entry,
        new: Entry,
    },
}

impl ChangedFile {
    pub fn before(&self) -> Option<&Entry> {
        match self {
            Self::Deleted(old) | Self::Modified { old, .. } => Some(old),
            Self::Added(_) => None,
        }
    }

    pub fn after(&self) -> Option<&Entry> {
        match self {
            Self::Added(new) | Self::Modified { new, .. } => Some(new),
            Self::Deleted(_) => None,
        }
    }

    /// The path after the change, or the one that was deleted.
    pub fn path(&self) -> &Path {
        match self {
            Self::Added(entry) | Self::Deleted(entry) | Self::Modified { new: entry, .. } => {
                &entry.path
            }
        }
    }

    pub fn renamed_from(&self) -> Option<&Path> {
        let old = self.before()?.path.as_path();
        (old != self.path()).then_some(old)
    }
}

#[derive(Debug)]
pub enum Content {
    /// A symlink's text is its target, and a submodule's is its commit.
    Text(TextDiff),
    Binary(Sizes),
    TooLarge(Sizes),
}

/// In bytes; 0 on a side where the file does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    pub old: u64,
    pub new: u64,
}

enum Blob {
    Bytes(Vec<u8>),
    TooLarge(u64),
}

impl Blob {
    fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::TooLarge(size) => *size,
        }
    }
}

pub struct Reader {
    library: Option<Library>,
    program: Program,
}

impl Reader {
    pub fn open(common_dir: &Path) -> Self {
        Self {
            library: Library::open(common_dir).ok(),
            program: Program::new(common_dir),
        }
    }

    /// The files that differ between two commits, in path order, with renames paired.
    pub fn changed_files(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>> {
        let listed = self.library.as_ref().map(|library| library.list(from, to));
        let mut files = match listed {
            Some(Ok(files)) => files,
            _ => self.program.list(from, to).wrap_err_with(|| {
                format!("cannot list the changes between {from:.10} and {to:.10}")
            })?,
        };
        files.sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
        Ok(files)
    }

    pub fn load(&mut self, file: &ChangedFile) -> Result<Content> {
        self.load_with_preview(file, drop)
    }

    /// Where the comparison will take long, `preview` first gets that of the file's start.
    pub fn load_with_preview(
        &mut self,
        file: &ChangedFile,
        preview: impl FnOnce(TextDiff),
    ) -> Result<Content> {
        let (old, new) = (self.blob(file.before())?, self.blob(file.after())?);
        let sizes = Sizes {
            old: old.size(),
            new: new.size(),
        };
        let is_binary = |bytes: &[u8]| bytes[..bytes.len().min(BINARY_PROBE)].contains(&0);
        Ok(match (old, new) {
            (Blob::Bytes(old), Blob::Bytes(new)) if is_binary(&old) || is_binary(&new) => {
                Content::Binary(sizes)
            }
            (Blob::Bytes(old), Blob::Bytes(new)) => {
                if let Some(start) = TextDiff::preview(&old, &new) {
                    preview(start);
                }
                Content::Text(TextDiff::between(old, new)?)
            }
            _ => Content::TooLarge(sizes),
        })
    }

    /// The lines that the change `from`..`to` wrote and that the commit `later` still has, by
    /// their paths and places (from 0) in `later`.
    pub fn lines_written(
        &mut self,
        from: &str,
        to: &str,
        later: &str,
    ) -> Result<HashMap<PathBuf, Vec<usize>>> {
        let since = self.changed_files(to, later)?;
        let mut written = HashMap::new();
        for file in self.changed_files(from, to)? {
            let Content::Text(diff) = self.load(&file)? else {
                continue;
            };
            let lines = diff.changes.iter().flat_map(|change| change.new.clone());
            let was_here = |next: &&ChangedFile| next.before() == file.after();
            match since
                .iter()
                .find(was_here)
                .filter(|_| file.after().is_some())
            {
                None => written.insert(file.path().to_owned(), lines.collect()),
                Some(next) => match self.load(next)? {
                    Content::Text(moved) => {
                        let kept = lines.filter_map(|line| moved.follow(line));
                        written.insert(next.path().to_owned(), kept.collect())
                    }
                    _ => None,
                },
            };
        }
        Ok(written)
    }

    fn blob(&mut self, entry: Option<&Entry>) -> Result<Blob> {
        let Some(entry) = entry else {
            return Ok(Blob::Bytes(Vec::new()));
        };
        if entry.mode == Mode::Submodule {
            return Ok(Blob::Bytes(entry.id.clone().into_bytes()));
        }
        match self.library.as_ref().map(|library| library.blob(&entry.id)) {
            Some(Ok(blob)) => Ok(blob),
            _ => self
                .program
                .blob(&entry.id)
                .wrap_err_with(|| format!("cannot read {}", entry.path.display())),
        }
    }
}
