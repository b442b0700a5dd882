//! The kinds of row that a diff is shown in.

use std::ops::Range;

use super::Side;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Row {
    Blank,
    /// A file in the list at the start.
    Listed(usize),
    /// How many files that list leaves out.
    Unlisted(usize),
    Header,
    /// Something true of the file that its lines do not show.
    Fact(String),
    /// Unchanged lines of the new file that are not shown.
    Gap(Range<usize>),
    Line(Line),
    Note(NoteRow),
}

/// `old` and `new` count from 0. On a removed or added line, the other is the line it pairs with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub kind: Kind,
    pub old: Option<usize>,
    pub new: Option<usize>,
    pub starts_change: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Context,
    Removed,
    Added,
    /// Side by side: a removed line, an added line or both.
    Pair,
}

impl Line {
    /// The line's number on `side`, if this row shows that side.
    pub fn on(&self, side: Side) -> Option<usize> {
        match (side, self.kind) {
            (Side::Old, Kind::Added) | (Side::New, Kind::Removed) => None,
            (Side::Old, _) => self.old,
            (Side::New, _) => self.new,
        }
    }

    /// What the row is mainly about: its new line, or else its old one.
    pub fn subject(&self) -> (Side, usize) {
        match self.on(Side::New) {
            Some(line) => (Side::New, line),
            None => (Side::Old, self.old.unwrap_or(0)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoteRow {
    pub note: usize,
    /// Which of the note's rows this is.
    pub part: usize,
    pub indent: usize,
    pub is_detail: bool,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub split: bool,
    /// No file list stands beside the diff, so one opens it.
    pub lists_files: bool,
    pub width: usize,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            split: false,
            lists_files: false,
            width: 78,
        }
    }
}
