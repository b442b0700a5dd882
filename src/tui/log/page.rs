//! Reads one screenful of a log. This is the part that runs off the drawing thread.

use std::io;
use std::path::PathBuf;
use std::sync::Weak;

use ansi_to_tui::IntoText;
use ratatui::text::Span;

use super::pieces::Pieces;
use crate::text::{printable, without_controls};
use crate::tui::lines::{Text, wrap};

/// A screen row: the byte at which its line starts, and which of that line's rows it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    line: u64,
    row: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub text: String,
    pub forward: bool,
    /// The line of the last hit; without one, the search starts at the top of the screen.
    pub after: Option<u64>,
    pub wanted: Wanted,
}

/// Holds for as long as the view keeps the other end.
#[derive(Clone, Debug)]
pub struct Wanted(pub Weak<()>);

impl PartialEq for Wanted {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub path: PathBuf,
    /// `None` is the last screenful.
    pub top: Option<Place>,
    pub scroll: isize,
    pub search: Option<Search>,
    pub width: usize,
    pub height: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    pub top: Place,
    pub rows: Vec<Text>,
    pub at_end: bool,
    /// How much of the file lies above the bottom of the screen.
    pub percent: u64,
    pub hit: Option<u64>,
}

impl Request {
    /// A step that has only just started may have no file yet; that is an empty page.
    pub fn read(&self) -> io::Result<Page> {
        match Pieces::open(&self.path) {
            Ok(pieces) => Reader(pieces, self.width).page(self),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Page {
                at_end: true,
                ..Page::default()
            }),
            Err(error) => Err(error),
        }
    }
}

/// A file, and the width that its lines wrap at.
struct Reader(Pieces, usize);

impl Reader {
    fn page(&mut self, request: &Request) -> io::Result<Page> {
        let len = self.0.len;
        let last_top = self.up(Place { line: len, row: 0 }, request.height)?;
        let mut top = request.top.unwrap_or(last_top).min(last_top);
        top = match request.scroll {
            rows @ ..0 => self.up(top, rows.unsigned_abs())?,
            rows => self.down(top, rows.unsigned_abs())?.1,
        };
        let mut hit = None;
        if let Some(search) = &request.search {
            hit = self.find(search, top.line)?;
            if let Some(line) = hit {
                let needle = search.text.to_ascii_lowercase();
                let holds = |row: &Text| row.to_string().to_ascii_lowercase().contains(&needle);
                let row = self.rows(line)?.0.iter().position(holds).unwrap_or(0);
                top = self.up(Place { line, row }, request.height / 4)?;
            }
        }
        let top = top.min(last_top);
        let (rows, bottom) = self.down(top, request.height)?;
        Ok(Page {
            top,
            rows,
            at_end: top == last_top,
            percent: (bottom.line * 100).checked_div(len).unwrap_or(100),
            hit,
        })
    }

    /// The rows of the line at `start`, and where the next line starts.
    fn rows(&mut self, start: u64) -> io::Result<(Vec<Text>, u64)> {
        let bytes = self.0.at(start)?;
        Ok((wrap(&styled(bytes), self.1), start + bytes.len() as u64))
    }

    fn up(&mut self, mut place: Place, mut count: usize) -> io::Result<Place> {
        while count > place.row && place.line > 0 {
            count -= place.row;
            place.line = self.0.before(place.line)?;
            place.row = self.rows(place.line)?.0.len();
        }
        place.row = place.row.saturating_sub(count);
        Ok(place)
    }

    /// Up to `count` rows from `place` on, and the place after them.
    fn down(&mut self, mut place: Place, count: usize) -> io::Result<(Vec<Text>, Place)> {
        let mut taken = Vec::new();
        while taken.len() < count && place.line < self.0.len {
            let (rows, next) = self.rows(place.line)?;
            let (total, wanted) = (rows.len(), count - taken.len());
            taken.extend(rows.into_iter().skip(place.row).take(wanted));
            place.row += wanted;
            if place.row >= total {
                place = Place { line: next, row: 0 };
            }
        }
        Ok((taken, place))
    }

    /// Goes once round the whole file.
    fn find(&mut self, search: &Search, top: u64) -> io::Result<Option<u64>> {
        let needle = search.text.to_ascii_lowercase();
        let len = self.0.len;
        let after = search.after.filter(|&line| line < len);
        let mut line = after.unwrap_or(top);
        let mut skip = after.is_some() || !search.forward;
        let mut searched = 0;
        while searched < len && search.wanted.0.strong_count() > 0 {
            let bytes = self.0.at(line)?;
            let size = bytes.len() as u64;
            if !std::mem::take(&mut skip) {
                let mut text = String::from_utf8_lossy(bytes).to_ascii_lowercase();
                if text.contains('\x1b') {
                    text = without_controls(&text);
                }
                if text.contains(&needle) {
                    return Ok(Some(line));
                }
                searched += size.max(1);
            }
            line = match search.forward {
                true => (line + size) % len,
                false => self.0.before(if line == 0 { len } else { line })?,
            };
        }
        Ok(None)
    }
}

/// Keeps a line's colours and drops every other control sequence.
fn styled(bytes: &[u8]) -> Text {
    let text = String::from_utf8_lossy(bytes);
    // A progress bar redraws itself after each carriage return: only its last state shows.
    let text = text.trim_end().rsplit('\r').next().unwrap_or_default();
    let text = text.replace('\t', "    ");
    let coloured = text.contains('\x1b').then(|| text.into_text().ok());
    let Some(coloured) = coloured.flatten() else {
        return printable(&text).into();
    };
    let spans = coloured.lines.into_iter().flat_map(|line| line.spans);
    spans
        .map(|Span { mut style, content }| {
            // "Default colour" means the theme's, not the terminal's.
            let chosen = |colour: &_| *colour != ratatui::style::Color::Reset;
            (style.fg, style.bg) = (style.fg.filter(chosen), style.bg.filter(chosen));
            Span::styled(printable(&content), style)
        })
        .collect()
}
