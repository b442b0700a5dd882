//! Draws lines of code: numbers, signs, colours, changed words and wrapping.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};

use super::cells::{Cell, cells};
use super::file::File;
use super::rows::{Kind, Line};
use super::search::Query;
use super::syntax::Token;
use super::{Side, words};
use crate::git::read::TextDiff;
use crate::tui::theme::Theme;

pub const BY_REVIEWER: &str = "✎";

/// How lines are fitted to their columns.
#[derive(Clone, Copy)]
pub struct Fit {
    pub split: bool,
    /// 1 when lines are not wrapped.
    pub most_rows: usize,
    pub skip: usize,
    pub wrap: bool,
}

/// One side of a row, or the whole of a unified one.
pub struct Pane {
    pub side: Side,
    /// `None` opposite a line that has no partner.
    pub line: Option<usize>,
    numbers: Vec<Option<usize>>,
    digits: usize,
    x: u16,
    width: u16,
}

impl Pane {
    /// Each number and a space, then the sign and a space.
    fn gutter(&self) -> usize {
        self.numbers.len() * (self.digits + 1) + 2
    }

    fn columns(&self) -> usize {
        usize::from(self.width).saturating_sub(self.gutter())
    }
}

/// A row of code in a given width.
pub struct Code<'a> {
    diff: &'a TextDiff,
    line: Line,
    fit: Fit,
    pub panes: Vec<Pane>,
}

/// What colours a pane.
pub struct Paint<'a> {
    pub theme: &'a Theme,
    pub syntax: &'a [(usize, Token)],
    pub query: Option<&'a Query>,
    pub by_reviewer: bool,
    pub selected: bool,
}

struct Folded<'a> {
    rows: Vec<Vec<Cell<'a>>>,
    cut_left: bool,
    cut_right: bool,
}

impl<'a> Code<'a> {
    pub fn new(file: &'a File, line: Line, width: u16, fit: Fit) -> Option<Self> {
        let diff = file.lines()?;
        let digits = (diff.old.len().max(diff.new.len()).max(100).ilog10() + 1) as usize;
        let pane = |side, numbers: &[Side], x, width| Pane {
            side,
            line: line.on(side),
            numbers: numbers.iter().map(|side| line.on(*side)).collect(),
            digits,
            x,
            width,
        };
        let half = width.saturating_sub(1) / 2;
        let (side, _) = line.subject();
        let panes = match (fit.split, width) {
            (true, _) => vec![
                pane(Side::Old, &[Side::Old], 0, half),
                pane(
                    Side::New,
                    &[Side::New],
                    half + 1,
                    width.saturating_sub(half + 1),
                ),
            ],
            (false, ..20) => vec![pane(side, &[], 0, width)],
            (false, ..60) => vec![pane(side, &[side], 0, width)],
            (false, _) => vec![pane(side, &[Side::Old, Side::New], 0, width)],
        };
        Some(Self {
            diff,
            line,
            fit,
            panes,
        })
    }

    pub fn height(&self) -> usize {
        let heights = self.panes.iter().map(|pane| self.fold(pane).rows.len());
        heights.max().unwrap_or(1)
    }

    /// A carriage return at the end is shown unless it is how both versions end their lines.
    fn text(&self, side: Side, line: usize) -> &'a [u8] {
        let mut versions = [&self.diff.old, &self.diff.new].into_iter();
        let usual = versions.all(|text| text.is_empty() || text.line(0).ends_with(b"\r"));
        let text = side.of(self.diff).line(line);
        text.strip_suffix(b"\r").filter(|_| usual).unwrap_or(text)
    }

    fn fold(&self, pane: &Pane) -> Folded<'a> {
        let text = pane.line.map_or(&[][..], |line| self.text(pane.side, line));
        let from = |skip| fold(text, skip, pane.columns(), self.fit.most_rows);
        if !self.fit.wrap {
            return from(self.fit.skip);
        }
        // With wrapping on, only a line too long even for that scrolls sideways.
        match from(0) {
            whole if !whole.cut_right || self.fit.skip == 0 => whole,
            _ => from(self.fit.skip),
        }
    }

    fn changed_words(&self, side: Side) -> Vec<Range<usize>> {
        let (Some(old), Some(new)) = (self.line.old, self.line.new) else {
            return Vec::new();
        };
        if self.line.kind == Kind::Context {
            return Vec::new();
        }
        let [old, new] = words::changed(self.text(Side::Old, old), self.text(Side::New, new));
        side.pick(old, new)
    }

    /// Draws a pane of the row that has `area`. True if the line goes on past what was drawn.
    pub fn draw(&self, pane: &Pane, paint: &Paint<'_>, area: Rect, buf: &mut Buffer) -> bool {
        let theme = paint.theme;
        if pane.x > 0 && pane.x <= area.width {
            for y in area.top()..area.bottom() {
                buf.set_string(area.x + pane.x - 1, y, "│", theme.border);
            }
        }
        let area = Rect::new(area.x + pane.x, area.y, pane.width, area.height);
        let Some(line) = pane.line.filter(|_| !area.is_empty()) else {
            return false;
        };
        let (sign, base, gutter, word) = match (self.line.kind, pane.side) {
            (Kind::Context, _) => (
                " ",
                theme.diff_context,
                theme.diff_line_number,
                Style::new(),
            ),
            (_, Side::Old) => (
                "-",
                theme.diff_removed,
                theme.diff_removed_gutter,
                theme.diff_removed_word,
            ),
            (_, Side::New) => (
                "+",
                theme.diff_added,
                theme.diff_added_gutter,
                theme.diff_added_word,
            ),
        };
        let mut ground = Style::new();
        ground.bg = base.bg;
        buf.set_style(area, ground);

        let folded = self.fold(pane);
        let digits = pane.digits;
        let number = |n: &Option<usize>| n.map_or(String::new(), |n| (n + 1).to_string());
        let numbers = pane
            .numbers
            .iter()
            .map(|n| format!("{:>digits$} ", number(n)));
        let label = numbers.collect::<String>() + sign;
        let gutter = match paint.selected {
            true => gutter.remove_modifier(Modifier::DIM).patch(theme.selected),
            false => gutter,
        };
        let room = usize::from(area.width);
        let (after, _) = buf.set_stringn(area.x, area.y, &label, room, gutter);
        if paint.by_reviewer && after < area.right() {
            buf.set_string(after, area.y, BY_REVIEWER, theme.warning);
        }
        if pane.columns() < 2 {
            return false;
        }

        let mut drawn = folded.rows.iter().flatten().map(|cell| cell.at);
        let first = drawn.next().unwrap_or(0);
        let hits = paint.query.map_or(Vec::new(), |query| {
            let starts =
                first.saturating_sub(query.text.len())..drawn.next_back().unwrap_or(first) + 1;
            query.hits(self.text(pane.side, line), starts).collect()
        });
        let words = self.changed_words(pane.side);
        let style = |cell: &Cell<'_>| {
            let covers = |ranges: &[Range<usize>]| ranges.iter().any(|r| r.contains(&cell.at));
            let mut style = syntax_style(paint, cell.at);
            // Where dimness is what marks a line as unchanged, a changed comment cannot have it.
            if theme.diff_context.add_modifier.contains(Modifier::DIM) {
                style = style.remove_modifier(Modifier::DIM);
            }
            style = style.patch(base);
            let overlays = [
                (covers(&words), word),
                (cell.escaped, theme.warning.add_modifier(Modifier::REVERSED)),
                (covers(&hits), theme.matched),
            ];
            for (_, overlay) in overlays.into_iter().filter(|(applies, _)| *applies) {
                style = style.remove_modifier(Modifier::DIM).patch(overlay);
            }
            style
        };
        let left = area.x + pane.gutter() as u16;
        let mut last = area.y;
        for (y, row) in (area.top()..area.bottom()).zip(&folded.rows) {
            if y > area.y {
                buf.set_string(area.x, y, format!("{:>1$}", "↪", label.len()), gutter);
            }
            let mut x = left;
            for cell in row {
                buf[(x, y)].set_symbol(&cell.symbol).set_style(style(cell));
                x += cell.width as u16;
            }
            last = y;
        }
        if folded.cut_left && !paint.by_reviewer {
            buf.set_string(left - 1, area.y, "‹", theme.accent);
        }
        if folded.cut_right {
            buf.set_string(area.right() - 1, last, "›", theme.accent);
        }
        folded.cut_right
    }
}

fn syntax_style(paint: &Paint<'_>, at: usize) -> Style {
    let stretch = paint.syntax.partition_point(|(end, _)| *end <= at);
    match paint
        .syntax
        .get(stretch)
        .map_or(Token::Plain, |(_, token)| *token)
    {
        Token::Plain => Style::new(),
        Token::Keyword => paint.theme.syntax_keyword,
        Token::String => paint.theme.syntax_string,
        Token::Comment => paint.theme.syntax_comment,
        Token::Number => paint.theme.syntax_number,
        Token::Function => paint.theme.syntax_function,
        Token::Type => paint.theme.syntax_type,
    }
}

/// Reads no more of the line than it skips and shows.
fn fold(text: &[u8], skip: usize, columns: usize, most_rows: usize) -> Folded<'_> {
    let mut folded = Folded {
        rows: Vec::new(),
        cut_left: skip > 0 && !text.is_empty(),
        cut_right: false,
    };
    let mut cells = cells(text);
    cells.skip_columns(skip);
    let (mut row, mut used) = (Vec::<Cell<'_>>::new(), 0);
    for cell in cells.take_while(|_| columns >= 2) {
        if used + cell.width > columns {
            if folded.rows.len() + 1 >= most_rows {
                // The last column is for the sign that there is more.
                row.pop_if(|_| used == columns);
                folded.cut_right = true;
                break;
            }
            let carried = row.split_off(break_point(&row, &cell));
            used = carried.iter().map(|cell| cell.width).sum();
            folded.rows.push(std::mem::replace(&mut row, carried));
        }
        used += cell.width;
        row.push(cell);
    }
    folded.rows.push(row);
    folded
}

/// How much of a full row stays on it: a short word is not cut in two.
fn break_point(row: &[Cell<'_>], next: &Cell<'_>) -> usize {
    let in_word = |cell: &Cell<'_>| {
        (cell.symbol.bytes()).all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let word = row.iter().rev().take_while(|cell| in_word(cell)).count();
    match in_word(next) && word <= row.len() / 3 {
        true => row.len() - word,
        false => row.len(),
    }
}
