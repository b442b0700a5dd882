//! The rows that are words and not code: headers, gaps, notes, the file list and the summary.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::cells::spelled;
use super::code::BY_REVIEWER;
use super::document::Document;
use super::file::{File, shown_path};
use super::flags;
use super::layout::INDENT;
use super::marks::{Note, NoteKind};
use super::rows::NoteRow;
use crate::git::read::{ChangedFile, Mode};
use crate::review::Severity;
use crate::text::count;
use crate::tui::lines::{Text, fit, spread};
use crate::tui::theme::{Theme, glyph};

/// How far above a gap's end the enclosing function is looked for.
const HEADING_REACH: usize = 2_000;

type Spans = Vec<Span<'static>>;

pub struct Labels<'a> {
    pub document: &'a Document,
    pub theme: &'a Theme,
}

impl Labels<'_> {
    pub fn summary(&self) -> Text {
        let (files, theme) = (&self.document.files, self.theme);
        let loaded = || {
            files
                .iter()
                .filter_map(File::content)
                .filter(|l| !l.is_preview)
        };
        let mut spans = vec![Span::styled(
            format!(" {} ", count(files.len(), "file")),
            theme.strong,
        )];
        let (added, removed) = (loaded().map(|l| l.added), loaded().map(|l| l.removed));
        spans.extend(self.counts(added.sum(), removed.sum()));
        let protected = files.iter().filter(|file| file.protected).count();
        if protected > 0 {
            spans.push(self.flag(&format!("{protected} protected")));
        }
        if files
            .iter()
            .any(|f| f.drops_test_file() || f.tests_removed() > 0)
        {
            spans.push(self.flag("tests deleted"));
        }
        spans.extend(self.tally(self.document.notes.iter(), true));
        spans.into()
    }

    pub fn header(&self, file: &File, width: usize) -> Text {
        let theme = self.theme;
        let mut tags = Spans::new();
        let mut tag = |text: &str| tags.push(Span::styled(format!("  {text}"), theme.muted));
        match &file.change {
            ChangedFile::Added(new) if new.mode == Mode::Executable => tag("new, executable"),
            ChangedFile::Added(_) => tag("new"),
            ChangedFile::Deleted(_) => tag("deleted"),
            ChangedFile::Modified { .. } => {}
        }
        if flags::is_lock_file(file.change.path()) {
            tag("lock file");
        }
        if let Some(old) = file.change.renamed_from() {
            tag(&format!(
                "renamed from {}",
                tail(&shown_path(old), width / 3)
            ));
        }
        tags.splice(..0, self.warnings(file).iter().map(|text| self.flag(text)));
        let by_reviewer = self.document.by_reviewer.get(file.change.path());
        if let Some(lines) = by_reviewer.filter(|lines| !lines.is_empty()) {
            let text = format!(
                "  {BY_REVIEWER} {} by the reviewer",
                count(lines.len(), "line")
            );
            tags.push(Span::styled(text, theme.warning));
        }
        if file.folded {
            tags.extend(self.tally(self.notes_of(file), true));
        }

        let right = Text::from(self.file_counts(file));
        let room = width.saturating_sub(right.width() + 3);
        let tagged: usize = tags.iter().map(Span::width).sum();
        let name = tail(&file.name, room.saturating_sub(tagged).max(room / 2));
        let arrow = if file.folded {
            glyph::FOLDED
        } else {
            glyph::UNFOLDED
        };
        let mut left = Text::from(Span::styled(format!("{arrow} "), theme.accent));
        left.push_span(Span::styled(name, theme.diff_file));
        left.extend(tags);
        if let Some(rule) = width.checked_sub(left.width() + right.width() + 2) {
            left.push_span(Span::styled(format!(" {}", "─".repeat(rule)), theme.border));
        }
        spread(left, right, width)
    }

    /// A file's row in a list.
    pub fn listed(&self, file: &File, width: usize) -> Text {
        let theme = self.theme;
        let (letter, style) = match &file.change {
            ChangedFile::Added(_) => ("A ", theme.good),
            ChangedFile::Deleted(_) => ("D ", theme.bad),
            change if change.renamed_from().is_some() => ("R ", theme.accent),
            ChangedFile::Modified { .. } => ("M ", theme.warning),
        };
        let mut right = Text::default();
        if !self.warnings(file).is_empty() {
            right.push_span(Span::styled(glyph::WARNING, theme.warning));
        }
        right.extend(self.tally(self.notes_of(file), false));
        right.extend(self.file_counts(file));
        let name = tail(&file.name, width.saturating_sub(right.width() + 3));
        let (folder, base) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
        let left = vec![
            Span::styled(letter, style),
            Span::styled(folder.to_owned(), theme.muted),
            Span::raw(base.to_owned()),
        ];
        spread(left, right, width)
    }

    pub fn gap(&self, file: &File, lines: &Range<usize>, width: usize) -> Text {
        let hidden = format!("{:INDENT$}⋯ {}", "", count(lines.len(), "unchanged line"));
        let mut spans = vec![Span::styled(hidden, self.theme.muted)];
        let text = file.lines().map(|diff| &diff.new);
        // git's rule for a hunk's heading: the last line above that has a word at the margin.
        let at_margin = |line: &&[u8]| line.first().is_some_and(u8::is_ascii_alphabetic);
        let heading = text.filter(|text| lines.end < text.len()).and_then(|text| {
            let above = lines.clone().rev().take(HEADING_REACH);
            let found = above.map(|line| text.line(line)).find(at_margin);
            found.filter(|_| !at_margin(&text.line(lines.end)))
        });
        if let Some(heading) = heading {
            let heading = format!("  {}", spelled(heading.trim_ascii(), width));
            spans.push(Span::styled(heading, self.theme.diff_hunk));
        }
        fit(spans, width)
    }

    pub fn fact(&self, file: &File, fact: &str, width: usize) -> Text {
        let style = match file.loaded {
            None => self.theme.muted,
            Some(Ok(_)) => self.theme.diff_hunk,
            Some(Err(_)) => self.theme.bad,
        };
        fit(Span::styled(format!("{:INDENT$}{fact}", ""), style), width)
    }

    pub fn note(&self, row: &NoteRow) -> Text {
        let note = &self.document.notes[row.note];
        let tone = self.tone(note.kind);
        let mut spans = vec![Span::styled(" ".repeat(row.indent) + "┃ ", tone)];
        let mut text = row.text.as_str();
        if let Some(title) = text.strip_prefix(&note.label).filter(|_| row.part == 0) {
            spans.push(Span::styled(note.label.clone(), tone.bold()));
            text = title;
        }
        let style = match note.kind {
            NoteKind::Closed => self.theme.muted,
            NoteKind::Open(_) if !row.is_detail => self.theme.strong,
            NoteKind::Open(_) | NoteKind::Comment => Style::new(),
        };
        spans.push(Span::styled(text.to_owned(), style));
        spans.into()
    }

    fn tone(&self, kind: NoteKind) -> Style {
        match kind {
            NoteKind::Open(Severity::Critical) => self.theme.bad,
            NoteKind::Open(Severity::ShouldFix) => self.theme.warning,
            NoteKind::Open(Severity::Nit | Severity::Question) => self.theme.busy,
            NoteKind::Closed => self.theme.muted,
            NoteKind::Comment => self.theme.accent,
        }
    }

    fn notes_of<'a>(&'a self, file: &'a File) -> impl Iterator<Item = &'a Note> {
        file.notes.iter().map(|index| &self.document.notes[*index])
    }

    /// Open findings, in the colour of the worst, and comments.
    fn tally<'a>(&self, notes: impl Iterator<Item = &'a Note>, in_words: bool) -> Spans {
        let (mut severities, mut comments) = (Vec::new(), 0);
        for note in notes {
            match note.kind {
                NoteKind::Open(severity) => severities.push(severity),
                NoteKind::Comment => comments += 1,
                NoteKind::Closed => {}
            }
        }
        let span = |symbol, number, noun, kind| {
            let text = match in_words {
                true => format!("  {symbol} {}", count(number, noun)),
                false => format!(" {symbol}{number}"),
            };
            Span::styled(text, self.tone(kind))
        };
        let worst = severities.iter().min().copied().map(NoteKind::Open);
        let findings = worst.map(|worst| span(glyph::DOT, severities.len(), "finding", worst));
        let comments =
            (comments > 0).then(|| span(glyph::MARK, comments, "comment", NoteKind::Comment));
        findings.into_iter().chain(comments).collect()
    }

    fn warnings(&self, file: &File) -> Vec<String> {
        let tests = match (file.drops_test_file(), file.tests_removed()) {
            (true, _) if file.change.after().is_some() => Some("moved out of the tests".to_owned()),
            (true, _) => Some("tests".to_owned()),
            (false, 0) => None,
            (false, removed) => Some(format!("{} deleted", count(removed, "test"))),
        };
        let protected = file.protected.then(|| "protected".to_owned());
        protected.into_iter().chain(tests).collect()
    }

    fn flag(&self, text: &str) -> Span<'static> {
        Span::styled(format!("  {} {text}", glyph::WARNING), self.theme.warning)
    }

    fn file_counts(&self, file: &File) -> Spans {
        match &file.loaded {
            Some(Err(_)) => vec![Span::styled(format!(" {}", glyph::CROSS), self.theme.bad)],
            Some(Ok(loaded)) if loaded.text().is_none() => {
                vec![Span::styled(" bin", self.theme.muted)]
            }
            Some(Ok(loaded)) if !loaded.is_preview => self.counts(loaded.added, loaded.removed),
            _ => vec![Span::styled(" …", self.theme.muted)],
        }
    }

    fn counts(&self, added: usize, removed: usize) -> Spans {
        let sides = [
            ('+', added, self.theme.good),
            ('-', removed, self.theme.bad),
        ];
        let sides = sides.into_iter().filter(|(_, lines, _)| *lines > 0);
        (sides.map(|(sign, lines, style)| Span::styled(format!(" {sign}{lines}"), style))).collect()
    }
}

/// The end of a path says the most.
pub fn tail(path: &str, columns: usize) -> String {
    if path.width() <= columns {
        return path.to_owned();
    }
    let mut used = 1;
    let kept = path
        .grapheme_indices(true)
        .rev()
        .take_while(|(_, grapheme)| {
            used += grapheme.width();
            used <= columns
        });
    format!("…{}", &path[kept.last().map_or(path.len(), |(at, _)| at)..])
}
