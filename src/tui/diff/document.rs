//! All the files of a change as one run of rows.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::cells::spelled;
use super::file::{File, shown_path};
use super::layout::{file_rows, note_rows};
use super::loader::Loaded;
use super::marks::{Marks, Note};
use super::rows::{Layout, Row};
use super::{Place, Side, Source, flags};
use crate::git::read::ChangedFile;
use crate::task::protected_paths;

/// The list at the start names at most this many files, to leave room for the first of them.
const MOST_LISTED: usize = 6;
const LONGEST_QUOTE: usize = 200;

/// A row, in terms that outlast a new layout.
pub struct Anchor {
    file: Option<usize>,
    offset: usize,
    row: Row,
}

#[derive(Default)]
pub struct Document {
    pub files: Vec<File>,
    pub notes: Vec<Note>,
    pub layout: Layout,
    /// Rows before the first file: the list of files, and notes that belong to none of them.
    pub opening: Vec<Row>,
    pub is_listed: bool,
    pub by_reviewer: HashMap<PathBuf, BTreeSet<usize>>,
    strays: Vec<usize>,
    /// The row that each file starts at.
    starts: Vec<usize>,
    len: usize,
}

impl Document {
    pub fn list(&mut self, changes: Vec<ChangedFile>, marks: &Marks) {
        let file = |change: ChangedFile| File {
            name: shown_path(change.path()),
            folded: flags::is_lock_file(change.path()),
            change,
            loaded: None,
            protected: false,
            notes: Vec::new(),
            revealed: Vec::new(),
            rows: Vec::new(),
            stale: true,
        };
        self.files = changes.into_iter().map(file).collect();
        self.is_listed = true;
        self.mark(marks);
    }

    pub fn load(&mut self, file: usize, loaded: Result<Arc<Loaded>, String>) {
        let file = &mut self.files[file];
        file.folded &= loaded.is_ok();
        (file.loaded, file.stale) = (Some(loaded), true);
    }

    pub fn attribute(&mut self, lines: HashMap<PathBuf, BTreeSet<usize>>) {
        self.by_reviewer = lines;
    }

    pub fn mark(&mut self, marks: &Marks) {
        if !self.is_listed {
            return;
        }
        // The config has checked the globs.
        let protected = protected_paths(&marks.protected).unwrap_or_default();
        let mut had_notes = Vec::new();
        for file in &mut self.files {
            let mut sides = file.change.before().into_iter().chain(file.change.after());
            file.protected = sides.any(|entry| protected.is_match(&entry.path));
            had_notes.push(!file.notes.is_empty());
            file.stale |= !file.notes.is_empty();
            file.notes.clear();
        }
        self.notes = marks.notes();
        self.strays.clear();
        for (index, note) in self.notes.iter().enumerate() {
            let Some(at) = note.file.as_ref().and_then(|path| self.file_named(path)) else {
                self.strays.push(index);
                continue;
            };
            let file = &mut self.files[at];
            file.notes.push(index);
            file.folded &= had_notes[at];
            file.stale = true;
        }
    }

    pub fn reveal(&mut self, file: usize, lines: Range<usize>) {
        self.files[file].revealed.push(lines);
        self.files[file].stale = true;
    }

    pub fn set_layout(&mut self, layout: Layout) {
        for file in &mut self.files {
            file.stale |= !file.notes.is_empty() || layout.split != self.layout.split;
        }
        self.layout = layout;
    }

    /// Brings the rows up to date after any of the changes above.
    pub fn refresh(&mut self) {
        self.opening = self.opening_rows();
        self.starts.clear();
        self.len = self.opening.len();
        for file in &mut self.files {
            if std::mem::take(&mut file.stale) {
                file.rows = file_rows(file, &self.notes, self.layout);
            }
            self.starts.push(self.len);
            self.len += file.visible_rows().len();
        }
        // The last blank separates nothing.
        self.len = self.len.saturating_sub(1);
    }

    fn opening_rows(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        let count = self.files.len();
        if self.layout.lists_files && count > 1 {
            let listed = if count > MOST_LISTED {
                MOST_LISTED - 1
            } else {
                count
            };
            rows.extend((0..listed).map(Row::Listed));
            rows.extend((listed < count).then_some(Row::Unlisted(count - listed)));
            rows.push(Row::Blank);
        }
        for &index in &self.strays {
            rows.extend(note_rows(
                index,
                &self.notes[index],
                false,
                0..self.layout.width,
            ));
        }
        rows.extend((!self.strays.is_empty()).then_some(Row::Blank));
        rows
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The file that a row belongs to; `None` in the opening.
    pub fn file_at(&self, row: usize) -> Option<usize> {
        (self.starts.partition_point(|start| *start <= row)).checked_sub(1)
    }

    pub fn start_of(&self, file: Option<usize>) -> usize {
        file.map_or(0, |file| self.starts[file])
    }

    fn visible_rows(&self, file: Option<usize>) -> &[Row] {
        file.map_or(&self.opening, |file| self.files[file].visible_rows())
    }

    pub fn row(&self, row: usize) -> &Row {
        let file = self.file_at(row);
        (self.visible_rows(file).get(row - self.start_of(file))).unwrap_or(&Row::Blank)
    }

    /// Reviewers write paths in several ways: relative, absolute, as in a diff, or just the name.
    pub fn file_named(&self, path: &str) -> Option<usize> {
        let named = |path: &str| self.files.iter().position(|file| file.name == path);
        let path = spelled(path.trim().as_bytes(), usize::MAX);
        let prefixed = || (["./", "a/", "b/"].iter()).find_map(|p| named(path.strip_prefix(p)?));
        let absolute = || {
            let mut tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
            tails.find_map(named).filter(|_| path.starts_with('/'))
        };
        let only_ending = || {
            let ending = format!("/{path}");
            let mut found =
                (0..self.files.len()).filter(|i| self.files[*i].name.ends_with(&ending));
            found.next().filter(|_| found.next().is_none())
        };
        (named(&path).or_else(prefixed).or_else(absolute)).or_else(only_ending)
    }

    pub fn place(&self, row: usize, source: &Source) -> Option<Place> {
        let file = &self.files[self.file_at(row)?];
        let mut upwards = (0..=row).rev().map(|row| self.row(row));
        let Row::Line(line) = upwards.find(|row| !matches!(row, Row::Note(_)))? else {
            return None;
        };
        let (side, line) = line.subject();
        let text = side.of(file.lines()?).line(line).trim_ascii();
        Some(Place {
            file: file.name.clone(),
            line: Some(u32::try_from(line + 1).ok()?),
            commit: source.holder(side == Side::Old).to_owned(),
            removed: side == Side::Old,
            text: spelled(text, LONGEST_QUOTE),
        })
    }

    /// Whether the line of a place in another commit is here too, with the same number and text.
    pub fn still_has(&self, place: &Place) -> bool {
        let side = if place.removed { Side::Old } else { Side::New };
        let text = || {
            let file = self.files.iter().find(|it| it.name == place.file)?;
            let (lines, at) = (
                side.of(file.lines()?),
                (place.line? as usize).checked_sub(1)?,
            );
            (at < lines.len()).then(|| spelled(lines.line(at).trim_ascii(), LONGEST_QUOTE))
        };
        !place.text.is_empty() && text().as_ref() == Some(&place.text)
    }

    pub fn anchor(&self, row: usize) -> Option<Anchor> {
        let file = self.file_at(row);
        (row < self.len).then(|| Anchor {
            file,
            offset: row - self.start_of(file),
            row: self.row(row).clone(),
        })
    }

    /// Takes over what the user did with an earlier state of the same change.
    pub fn look_like(&mut self, earlier: &Self) {
        self.layout = earlier.layout;
        let by_name: HashMap<_, _> = earlier.files.iter().map(|it| (&it.name, it)).collect();
        for file in &mut self.files {
            file.folded = by_name.get(&file.name).map_or(file.folded, |it| it.folded);
            file.stale = true;
        }
    }

    /// The row that is here what `row` is in that earlier state.
    pub fn row_like(&self, row: usize, earlier: &Self) -> usize {
        let same_file = |mut anchor: Anchor| {
            let name = &earlier.files[anchor.file?].name;
            anchor.file = Some(self.files.iter().position(|it| it.name == *name)?);
            Some(self.find(&anchor))
        };
        let found = earlier.anchor(row).filter(|_| row > 0).and_then(same_file);
        found.unwrap_or(row).min(self.len.saturating_sub(1))
    }

    /// The row that shows what `anchor` did, or one near where it was.
    pub fn find(&self, anchor: &Anchor) -> usize {
        let rows = self.visible_rows(anchor.file);
        let same = |row: &Row| match (&anchor.row, row) {
            (Row::Line(was), Row::Line(is)) => {
                let (side, line) = was.subject();
                is.on(side) == Some(line)
            }
            (Row::Note(was), Row::Note(is)) => (was.note, was.part) == (is.note, is.part),
            (was, is) => was == is,
        };
        let offset = match rows.get(anchor.offset) {
            Some(row) if same(row) => Some(anchor.offset),
            _ => rows.iter().position(same),
        };
        let nearby = anchor.offset.min(rows.len().saturating_sub(2));
        (self.start_of(anchor.file) + offset.unwrap_or(nearby)).min(self.len.saturating_sub(1))
    }
}
