//! One changed file, and what the user has done with it.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::cells::spelled;
use super::loader::Loaded;
use super::rows::{Layout, Row};
use super::{Side, flags};
use crate::git::read::{ChangedFile, Entry, Mode, Text, TextDiff};

impl Side {
    pub fn pick<T>(self, old: T, new: T) -> T {
        match self {
            Self::Old => old,
            Self::New => new,
        }
    }

    pub fn of(self, diff: &TextDiff) -> &Text {
        self.pick(&diff.old, &diff.new)
    }
}

pub fn shown_path(path: &Path) -> String {
    spelled(path.as_os_str().as_bytes(), usize::MAX)
}

pub struct File {
    pub change: ChangedFile,
    /// The path, safe to draw.
    pub name: String,
    pub loaded: Option<Result<Arc<Loaded>, String>>,
    pub folded: bool,
    pub protected: bool,
    /// Indices of the document's notes.
    pub notes: Vec<usize>,
    /// Unchanged lines that the user has asked to see.
    pub revealed: Vec<Range<usize>>,
    /// From the header to a closing blank, whether or not the file is folded.
    pub rows: Vec<Row>,
    /// `rows` must be laid out again.
    pub stale: bool,
}

impl File {
    pub fn content(&self) -> Option<&Arc<Loaded>> {
        self.loaded.as_ref()?.as_ref().ok()
    }

    pub fn is_loading(&self) -> bool {
        self.loaded.is_none() || self.content().is_some_and(|loaded| loaded.is_preview)
    }

    /// The text, if the file is shown line by line.
    pub fn lines(&self) -> Option<&TextDiff> {
        let described = self.is_only(Mode::Symlink) || self.is_only(Mode::Submodule);
        self.content()?.text().filter(|_| !described)
    }

    pub fn is_only(&self, mode: Mode) -> bool {
        let mut sides = self.change.before().into_iter().chain(self.change.after());
        sides.all(|entry| entry.mode == mode)
    }

    /// A file that has only one side gets the whole width.
    pub fn is_split(&self, layout: Layout) -> bool {
        layout.split && matches!(self.change, ChangedFile::Modified { .. })
    }

    /// The file was a test and is gone, or has moved to where it is no test.
    pub fn drops_test_file(&self) -> bool {
        let is_test = |entry: &Entry| flags::is_test_file(&entry.path);
        self.change.before().is_some_and(is_test) && !self.change.after().is_some_and(is_test)
    }

    pub fn tests_removed(&self) -> usize {
        self.content().map_or(0, |loaded| loaded.tests_removed)
    }

    pub fn visible_rows(&self) -> &[Row] {
        match self.folded {
            true => &[Row::Header, Row::Blank],
            false => &self.rows,
        }
    }
}
