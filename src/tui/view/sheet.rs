//! Rows of text, some of which make up items that the cursor can stand on.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::review::{Finding, FindingId};
use crate::tui::lines::{self, Text};
use crate::tui::theme::{Theme, glyph};

/// A finding or a criterion.
#[derive(Clone, Debug, Default)]
pub struct Item {
    pub id: Option<String>,
    pub text: String,
    pub place: Option<(String, u32)>,
}

impl Item {
    pub fn finding(id: Option<FindingId>, finding: &Finding) -> Self {
        Self {
            id: id.map(String::from),
            text: finding.title.clone(),
            place: (finding.file.clone()).map(|file| (file, finding.line.unwrap_or(1))),
        }
    }
}

#[derive(Debug, Default)]
pub struct Sheet {
    pub rows: Vec<Text>,
    pub items: Vec<(Item, Range<usize>)>,
}

impl Sheet {
    pub fn new(rows: Vec<Text>) -> Self {
        let items = Vec::new();
        Self { rows, items }
    }

    fn gap(&mut self) {
        if !self.rows.is_empty() {
            self.rows.push(Text::default());
        }
    }

    pub fn heading(&mut self, text: &str, theme: &Theme) {
        self.gap();
        self.rows
            .push(Text::styled(format!(" {text}"), theme.strong));
    }

    pub fn note(&mut self, text: &str, theme: &Theme) {
        self.rows
            .push(Text::styled(format!(" {text}"), theme.muted));
    }

    pub fn item(&mut self, item: Item, rows: Vec<Text>) {
        if rows.len() > 1 {
            self.gap();
        }
        self.tight_item(item, rows);
    }

    pub fn tight_item(&mut self, item: Item, rows: Vec<Text>) {
        let start = self.rows.len();
        self.rows.extend(rows);
        self.items.push((item, start..self.rows.len()));
    }
}

/// A sheet on screen: how far it is scrolled, and which item has the cursor.
#[derive(Debug, Default)]
pub struct Pane {
    sheet: Sheet,
    area: Rect,
    /// The sheet is still right for `area`. A long one is slow to lay out.
    fresh: bool,
    top: usize,
    cursor: usize,
}

impl Pane {
    pub fn item(&self) -> Option<&Item> {
        Some(&self.sheet.items.get(self.cursor)?.0)
    }

    fn height(&self) -> usize {
        self.area.height.into()
    }

    /// One step goes to the next item once all of this one has been seen; more than one scrolls.
    pub fn scroll(&mut self, by: isize) {
        let (items, height) = (&self.sheet.items, self.height());
        let unseen = items.get(self.cursor).is_none_or(|(_, rows)| match by {
            1 => rows.end > self.top + height,
            -1 => rows.start < self.top,
            _ => true,
        });
        let next = self.cursor.checked_add_signed(by);
        match next.and_then(|next| Some((next, items.get(next)?))) {
            Some((next, (_, rows))) if !unseen => {
                self.cursor = next;
                self.top = lines::reveal(self.top, rows.clone(), height, self.sheet.rows.len());
            }
            _ => {
                let last = self.sheet.rows.len().saturating_sub(height);
                self.top = self.top.saturating_add_signed(by).min(last);
                let mut rows = items.iter().map(|(_, rows)| rows);
                let cursor = match by {
                    -1..=1 => None,
                    2.. if self.top == last => items.len().checked_sub(1),
                    _ => rows.position(|rows| rows.end > self.top),
                };
                self.cursor = cursor.unwrap_or(self.cursor);
            }
        }
    }

    /// Puts the cursor on the item at a point of the screen.
    pub fn click(&mut self, x: u16, y: u16) -> Option<&Item> {
        if !self.area.contains((x, y).into()) {
            return None;
        }
        let row = self.top + usize::from(y - self.area.y);
        self.cursor = (self.sheet.items.iter()).position(|(_, rows)| rows.contains(&row))?;
        self.item()
    }

    pub fn contains(&self, point: Position) -> bool {
        self.area.contains(point)
    }

    /// There are rows below the screen.
    pub fn more(&self) -> bool {
        self.top + self.height() < self.sheet.rows.len()
    }

    pub fn forget(&mut self) {
        self.fresh = false;
    }

    /// Calls `sheet` only if the last one will not do.
    pub fn lay_out(&mut self, area: Rect, sheet: impl FnOnce() -> Sheet) {
        if !self.fresh || area.as_size() != self.area.as_size() {
            self.sheet = sheet();
        }
        (self.area, self.fresh) = (area, true);
    }

    pub fn draw(&mut self, cursor: bool, buf: &mut Buffer, theme: &Theme) {
        let area = self.area;
        let Sheet { rows, items } = &self.sheet;
        self.top = self.top.min(rows.len().saturating_sub(self.height()));
        self.cursor = self.cursor.min(items.len().saturating_sub(1));
        lines::draw(&rows[self.top..], area, buf);
        if let Some((_, chosen)) = items.get(self.cursor).filter(|_| cursor) {
            for (_, row) in (self.top..)
                .zip(area.rows())
                .filter(|(at, _)| chosen.contains(at))
            {
                buf.set_style(row, theme.selected);
                buf.set_stringn(row.x, row.y, glyph::CURSOR, row.width.into(), theme.accent);
            }
        }
    }
}
