//! Puts a frame together: the summary, the file list and the rows that are in view.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout as Areas, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::Widget;

use super::code::{Code, Fit, Paint};
use super::labels::{Labels, tail};
use super::rows::{Kind, Layout, Line, Row};
use super::{DiffView, LoadState, Placement, Side};
use crate::text::{count, one_line};
use crate::tui::lines::{Text, mark, paragraphs, spread};
use crate::tui::theme::{Theme, glyph};

/// From these widths on there is room for the file list, and for two versions of the code.
const LIST_FROM: u16 = 120;
const SPLIT_FROM: u16 = 160;
/// Screen lines kept in view around the cursor.
const MARGIN: usize = 2;

impl DiffView {
    pub fn render(&mut self, area: Rect, buf: &mut Buffer, theme: &Theme) {
        let area = area.intersection(buf.area);
        let bar_height = u16::from(area.height >= 4);
        let [bar, rest] =
            Areas::vertical([Constraint::Length(bar_height), Constraint::Fill(1)]).areas(area);
        let files = self.document.files.len();
        let has_list = self.list.unwrap_or(area.width >= LIST_FROM && files > 1);
        let list_width = match has_list && files > 0 {
            true => self.list_width(area.width),
            false => 0,
        };
        let [list, body] =
            Areas::horizontal([Constraint::Length(list_width), Constraint::Fill(1)]).areas(rest);
        (self.screen.list, self.screen.body) = (list, body);
        self.screen.rows.clear();
        self.screen.cut_off = false;
        let layout = Layout {
            split: self.split.unwrap_or(body.width >= SPLIT_FROM),
            lists_files: !has_list && self.list.is_none(),
            width: self.row_width().into(),
        };
        if layout != self.document.layout {
            self.edit(|document| document.set_layout(layout));
        }
        if self.document.len() == 0 {
            return self.draw_empty(area, buf, theme);
        }
        if body.width < 2 || body.height == 0 {
            return;
        }
        self.settle();
        self.draw_body(buf, theme);
        self.draw_list(buf, theme);
        self.draw_bar(bar, buf, theme);
        self.colours.ask();
        if self.pending.is_none() {
            self.loader
                .prefer(self.document.file_at(self.top).unwrap_or(0));
        }
    }

    fn list_width(&self, available: u16) -> u16 {
        let longest = self.document.files.iter().map(|file| file.name.len()).max();
        let wanted = (longest.unwrap_or(0) + 20).clamp(24, 40) as u16;
        wanted.min((available / 4).max(30)).min(available / 2)
    }

    /// A line never takes more than half the screen; the rest is reached by scrolling sideways.
    pub(super) fn most_wraps(&self) -> usize {
        usize::from(self.screen.body.height / 2).max(1)
    }

    /// The columns between the cursor's on the left and a margin on the right.
    fn row_width(&self) -> u16 {
        self.screen.body.width.saturating_sub(2)
    }

    fn fit(&self, file: usize) -> Fit {
        Fit {
            split: self.document.files[file].is_split(self.document.layout),
            most_rows: if self.wrap { self.most_wraps() } else { 1 },
            skip: self.skip,
            wrap: self.wrap,
        }
    }

    fn height(&self, row: usize) -> usize {
        match (self.document.row(row), self.document.file_at(row)) {
            (Row::Line(line), Some(file)) if self.wrap => Code::new(
                &self.document.files[file],
                *line,
                self.row_width(),
                self.fit(file),
            )
            .map_or(1, |code| code.height()),
            _ => 1,
        }
    }

    /// The earliest row from which everything before `row` fits in `lines`.
    fn rows_above(&self, row: usize, mut lines: usize) -> usize {
        let fits = |above: &usize| {
            let left = lines.checked_sub(self.height(*above));
            lines = left.unwrap_or(0);
            left.is_some()
        };
        (0..row).rev().take_while(fits).last().unwrap_or(row)
    }

    /// Chooses the top row, so that the cursor is in view and the screen is full.
    fn settle(&mut self) {
        let lines = usize::from(self.screen.body.height);
        let margin = MARGIN.min(lines / 4);
        let spare = lines.saturating_sub(self.height(self.cursor));
        let earliest = self.rows_above(self.cursor, spare.saturating_sub(margin));
        let top = match std::mem::replace(&mut self.placement, Placement::Visible) {
            Placement::Visible if self.top == self.cursor && self.is_header(self.top) => self.top,
            Placement::Visible => self.top.min(self.rows_above(self.cursor, margin)),
            Placement::High => self.rows_above(self.cursor, lines / 3),
            Placement::Top => self.cursor,
        };
        self.top = (top.max(earliest)).min(self.rows_above(self.document.len(), lines));
    }

    fn is_header(&self, row: usize) -> bool {
        *self.document.row(row) == Row::Header
    }

    fn draw_body(&mut self, buf: &mut Buffer, theme: &Theme) {
        let body = self.screen.body;
        let mut y = body.y;
        for row in self.top..self.document.len() {
            let height = (self.height(row) as u16).min(body.bottom() - y);
            let area = Rect::new(body.x + 1, y, self.row_width(), height);
            match (self.document.row(row), self.document.file_at(row)) {
                (Row::Line(line), Some(file)) => {
                    self.draw_code((file, *line), row == self.cursor, area, buf, theme);
                }
                _ => {
                    if let Some(band) = theme.diff_file.bg.filter(|_| self.is_header(row)) {
                        buf.set_style(area, Style::new().bg(band));
                    }
                    self.words(row, theme).render(area, buf);
                    if row == self.cursor {
                        buf.set_style(area, theme.selected);
                    }
                }
            }
            for line in area.top()..area.bottom() {
                self.screen.rows.push(row);
                if row == self.cursor {
                    buf.set_string(body.x, line, glyph::CURSOR, theme.accent);
                }
            }
            y += height;
            if y == body.bottom() {
                break;
            }
        }
    }

    fn draw_code(
        &mut self,
        (index, line): (usize, Line),
        selected: bool,
        area: Rect,
        buf: &mut Buffer,
        theme: &Theme,
    ) {
        let file = &self.document.files[index];
        let code = Code::new(file, line, area.width, self.fit(index));
        let Some((code, loaded)) = code.zip(file.content()) else {
            return;
        };
        let path = file.change.path();
        let by_reviewer = self.document.by_reviewer.get(path);
        for pane in &code.panes {
            // An unchanged line is the same on both sides, so it is coloured once.
            let side = if line.kind == Kind::Context {
                Side::New
            } else {
                pane.side
            };
            let paint = Paint {
                theme,
                syntax: match line.on(side) {
                    Some(number) => self.colours.of((index, side, number), path, loaded),
                    None => &[],
                },
                query: self.query.as_ref(),
                by_reviewer: pane.side == Side::New
                    && (by_reviewer.zip(pane.line)).is_some_and(|(all, line)| all.contains(&line)),
                selected,
            };
            self.screen.cut_off |= code.draw(pane, &paint, area, buf);
        }
    }

    fn labels<'a>(&'a self, theme: &'a Theme) -> Labels<'a> {
        Labels {
            document: &self.document,
            theme,
        }
    }

    fn words(&self, row: usize, theme: &Theme) -> Text {
        let (labels, width) = (self.labels(theme), usize::from(self.row_width()));
        let files = &self.document.files;
        let file = self.document.file_at(row).map(|file| &files[file]);
        let text = match (self.document.row(row), file) {
            (Row::Listed(file), _) => {
                let width = width.min(usize::from(self.list_width(u16::MAX)) + 12);
                labels.listed(&files[*file], width)
            }
            (Row::Unlisted(more), _) => {
                Span::styled(format!("… and {}", count(*more, "more file")), theme.muted).into()
            }
            (Row::Note(note), _) => labels.note(note),
            (Row::Header, Some(file)) => labels.header(file, width),
            (Row::Fact(fact), Some(file)) => labels.fact(file, fact, width),
            (Row::Gap(lines), Some(file)) => labels.gap(file, lines, width),
            _ => Text::default(),
        };
        match &self.query {
            Some(query) => mark(&text, &query.text, theme.matched),
            None => text,
        }
    }

    fn draw_list(&mut self, buf: &mut Buffer, theme: &Theme) {
        let area = self.screen.list;
        if area.width < 4 {
            return;
        }
        let (files, lines) = (&self.document.files, usize::from(area.height));
        let current = self.document.file_at(self.cursor);
        let shown = current.unwrap_or(0);
        let first = (self.screen.first_listed).clamp((shown + 1).saturating_sub(lines), shown);
        self.screen.first_listed = first.min(files.len().saturating_sub(lines));
        for (index, y) in (self.screen.first_listed..).zip(area.top()..area.bottom()) {
            buf.set_string(area.right() - 1, y, "│", theme.border);
            let Some(file) = files.get(index) else {
                continue;
            };
            if current == Some(index) {
                buf.set_style(Rect::new(area.x, y, area.width - 1, 1), theme.selected);
                buf.set_string(area.x, y, glyph::FOLDED, theme.accent);
            }
            let row = Rect::new(area.x + 1, y, area.width - 3, 1);
            self.labels(theme)
                .listed(file, row.width.into())
                .render(row, buf);
        }
    }

    fn draw_bar(&self, area: Rect, buf: &mut Buffer, theme: &Theme) {
        let (files, width) = (&self.document.files, usize::from(area.width));
        let mut left = self.labels(theme).summary();
        let status = match (&self.notice, &self.state) {
            (Some(notice), _) => Some((notice.clone(), theme.warning)),
            (_, LoadState::Failed(_)) => Some((format!("{} incomplete", glyph::CROSS), theme.bad)),
            (_, LoadState::Loading) => Some(("loading…".to_owned(), theme.muted)),
            _ => (self.query.as_ref()).map(|q| (format!("/{}", one_line(&q.text)), theme.accent)),
        };
        if let Some((text, style)) = status {
            left.spans
                .insert(1, Span::styled(format!(" {text} "), style));
        }
        let mut right = Text::default();
        if let Some(file) = self.document.file_at(self.cursor) {
            let position = format!(" {}/{} ", file + 1, files.len());
            let room = width.saturating_sub(left.width() + position.len() + 2);
            // The name stays in view when its header has scrolled away.
            if self.document.start_of(Some(file)) < self.top {
                let name = tail(&files[file].name, room.max(width / 4));
                right.push_span(Span::styled(name, theme.strong));
            }
            right.push_span(Span::styled(position, theme.muted));
        }
        spread(left, right, width).render(area, buf);
    }

    fn draw_empty(&self, area: Rect, buf: &mut Buffer, theme: &Theme) {
        let (text, style) = match &self.state {
            LoadState::Loading => ("Loading the diff…".to_owned(), theme.muted),
            LoadState::Loaded => ("Nothing has changed.".to_owned(), theme.muted),
            LoadState::Failed(reason) => (format!("The diff did not load: {reason}"), theme.bad),
        };
        let lines = paragraphs(&text, style, 1, area.width.into());
        for (line, row) in lines.into_iter().zip(area.rows()) {
            line.render(row, buf);
        }
    }
}
