//! Lays a file out as rows: changes with their context, gaps, notes and plain facts.

use std::collections::HashMap;
use std::ops::Range;

use ratatui::text::Line as Styled;

use super::cells::spelled;
use super::file::File;
use super::marks::Note;
use super::rows::{Kind, Layout, Line, NoteRow, Row};
use super::{Side, words};
use crate::git::read::{ChangedFile, Content, Entry, Mode, Sizes, TextDiff};
use crate::text::printable;
use crate::tui::lines::wrap;

const CONTEXT: usize = 3;
/// How far notes and facts stand from the left edge.
pub const INDENT: usize = 2;
const WIDEST_NOTE: usize = 100;
/// From this width on, half is enough for a note.
const NOTES_BESIDE_FROM: usize = 100;

/// A note that does not sit at its line says where it belongs.
pub fn note_rows(index: usize, note: &Note, at_its_line: bool, columns: Range<usize>) -> Vec<Row> {
    let width = columns
        .len()
        .saturating_sub(INDENT + 2)
        .clamp(8, WIDEST_NOTE);
    let place = note.place().filter(|_| !at_its_line);
    let place = place.map(|place| format!(" · {place}")).unwrap_or_default();
    let title = format!("{}  {}{place}", note.label, note.title);
    let detail = printable(note.detail.trim()).replace('\t', "    ");
    let paragraphs = [(title.as_str(), false)].into_iter();
    let paragraphs = paragraphs.chain(detail.lines().map(|line| (line, true)));
    let wrapped = paragraphs.flat_map(|(text, is_detail)| {
        let rows = wrap(&Styled::raw(text), width).into_iter();
        rows.map(move |row| (row.to_string(), is_detail))
    });
    let row = |(part, (text, is_detail))| {
        Row::Note(NoteRow {
            note: index,
            part,
            indent: columns.start + INDENT,
            is_detail,
            text,
        })
    };
    wrapped.enumerate().map(row).collect()
}

pub fn file_rows(file: &File, notes: &[Note], layout: Layout) -> Vec<Row> {
    let mut rows = vec![Row::Header];
    rows.extend(facts(file).into_iter().map(Row::Fact));
    let text = file.lines();
    let mut anchored = HashMap::<_, Vec<Row>>::new();
    for &index in &file.notes {
        let note = &notes[index];
        let exists = |(side, line): &(Side, usize)| text.is_some_and(|t| *line < side.of(t).len());
        let line = note.line.filter(exists);
        let halved = file.is_split(layout) && layout.width >= NOTES_BESIDE_FROM;
        let half = layout.width / 2;
        let columns = match line {
            Some((side, _)) if halved => side.pick(0..half, half..layout.width),
            _ => 0..layout.width,
        };
        let drawn = note_rows(index, note, line == note.line, columns);
        match line {
            Some(line) => anchored.entry(line).or_default().extend(drawn),
            None => rows.extend(drawn),
        }
    }
    if let Some(diff) = text {
        let noted = anchored.keys().filter_map(|&(side, line)| match side {
            Side::Old => diff.follow(line),
            Side::New => Some(line),
        });
        let mut shown: Vec<_> = noted.map(|line| around(line..line + 1)).collect();
        shown.extend(diff.changes.iter().map(|change| around(change.new.clone())));
        // A gap of one line at either end would save nothing.
        shown.extend([0..0, diff.new.len()..diff.new.len()]);
        shown.extend(file.revealed.iter().cloned());
        let body = Body {
            diff,
            split: file.is_split(layout),
            shown: merged(shown),
            anchored,
            rows: &mut rows,
        };
        body.build();
    }
    rows.push(Row::Blank);
    rows
}

pub fn around(lines: Range<usize>) -> Range<usize> {
    lines.start.saturating_sub(CONTEXT)..lines.end + CONTEXT
}

/// In order, and joined wherever a gap's row would hide no more than its own height.
fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let joins = next.start <= last.end + 1;
        last.end = if joins {
            last.end.max(next.end)
        } else {
            last.end
        };
        joins
    });
    ranges
}

struct Body<'a> {
    diff: &'a TextDiff,
    split: bool,
    /// Lines of the new file.
    shown: Vec<Range<usize>>,
    anchored: HashMap<(Side, usize), Vec<Row>>,
    rows: &'a mut Vec<Row>,
}

impl Body<'_> {
    fn build(mut self) {
        let (mut old, mut new) = (0, 0);
        for change in &self.diff.changes {
            self.unchanged(old, new..change.new.start);
            let pairs = words::align(self.diff, change);
            let kinds: &[Kind] = match self.split {
                true => &[Kind::Pair],
                false => &[Kind::Removed, Kind::Added],
            };
            let mut starts_change = true;
            for &kind in kinds {
                for &(old, new) in &pairs {
                    let line = Line {
                        kind,
                        old,
                        new,
                        starts_change,
                    };
                    if line.on(Side::Old).or(line.on(Side::New)).is_some() {
                        self.push(line);
                        starts_change = false;
                    }
                }
            }
            (old, new) = (change.old.end, change.new.end);
        }
        self.unchanged(old, new..self.diff.new.len());
    }

    fn unchanged(&mut self, first_old: usize, lines: Range<usize>) {
        let mut next = lines.start;
        while next < lines.end {
            let ahead = self.shown.partition_point(|range| range.end <= next);
            let shown = self
                .shown
                .get(ahead)
                .cloned()
                .unwrap_or(lines.end..lines.end);
            let shown = shown.start.clamp(next, lines.end)..shown.end.min(lines.end);
            if next < shown.start {
                self.rows.push(Row::Gap(next..shown.start));
            }
            next = shown.end;
            for line in shown {
                self.push(Line {
                    kind: Kind::Context,
                    old: Some(first_old + line - lines.start),
                    new: Some(line),
                    starts_change: false,
                });
            }
        }
    }

    fn push(&mut self, line: Line) {
        self.rows.push(Row::Line(line));
        if self.anchored.is_empty() {
            return;
        }
        for side in [Side::Old, Side::New] {
            let notes = line.on(side).and_then(|n| self.anchored.remove(&(side, n)));
            self.rows.extend(notes.into_iter().flatten());
        }
    }
}

fn facts(file: &File) -> Vec<String> {
    let mut facts = Vec::new();
    if let ChangedFile::Modified { old, new } = &file.change
        && old.mode != new.mode
    {
        facts.push(match (old.mode, new.mode) {
            (Mode::File, Mode::Executable) => "Made executable (644 → 755)".to_owned(),
            (Mode::Executable, Mode::File) => "No longer executable (755 → 644)".to_owned(),
            (old, new) => format!("Was a {}, is now a {}", noun(old), noun(new)),
        });
    }
    let loaded = match &file.loaded {
        None => return vec!["Loading…".to_owned()],
        Some(Err(reason)) => return vec![format!("Not loaded: {reason}")],
        Some(Ok(loaded)) => loaded,
    };
    let sizes = |Sizes { old, new }: Sizes| both(&file.change, |_, side| size(side.pick(old, new)));
    match &loaded.content {
        Content::Binary(bytes) => facts.push(format!("Binary file, {}", sizes(*bytes))),
        Content::TooLarge(bytes) => facts.push(format!("Too large to show, {}", sizes(*bytes))),
        Content::Text(_) if file.is_only(Mode::Submodule) => {
            let commits = both(&file.change, |entry, _| format!("{:.10}", entry.id));
            facts.push(format!("Submodule at commit {commits}"));
        }
        Content::Text(diff) if file.is_only(Mode::Symlink) => {
            let targets = both(&file.change, |_, side| {
                let text = side.of(diff);
                let lines = (0..text.len()).map(|line| spelled(text.line(line), 500));
                lines.collect::<Vec<_>>().join("^J")
            });
            facts.push(format!("Symbolic link to {targets}"));
        }
        Content::Text(diff) if diff.old.is_empty() && diff.new.is_empty() => {
            facts.push("Empty file".to_owned());
        }
        Content::Text(diff) => {
            match (
                diff.old.lacks_final_newline(),
                diff.new.lacks_final_newline(),
            ) {
                (false, true) => facts.push("No newline at the end".to_owned()),
                (true, false) if !diff.new.is_empty() => {
                    facts.push("Now ends with a newline".to_owned());
                }
                _ => {}
            }
        }
    }
    facts
}

/// "old → new", or the one side that exists.
fn both(change: &ChangedFile, describe: impl Fn(&Entry, Side) -> String) -> String {
    let old = change.before().map(|entry| describe(entry, Side::Old));
    let new = change.after().map(|entry| describe(entry, Side::New));
    let mut sides: Vec<_> = old.into_iter().chain(new).collect();
    sides.dedup();
    sides.join(" → ")
}

fn noun(mode: Mode) -> &'static str {
    match mode {
        Mode::File | Mode::Executable => "file",
        Mode::Symlink => "symbolic link",
        Mode::Submodule => "submodule",
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        ..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
