//! Lays the screen out.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::Span;
use ratatui::widgets::Widget;

use super::{App, Areas, Overlay};
use crate::text::{count, one_line, truncate};
use crate::tui::board::{Board, Sort};
use crate::tui::keys::{Action, hint_line};
use crate::tui::lines::{self, Text};
use crate::tui::theme::glyph;
use crate::tui::view::{Look, Pane, Sheet, pages, table};

/// Below this height the list has the screen to itself.
const ROOM_FOR_BOTH: u16 = 14;
/// The table's heading and borders.
const TABLE_TRIM: usize = 3;
const HELP: &str = "Keys";
const OUTCOMES_WIDTH: u16 = 100;
const REFUSAL_WIDTH: u16 = 64;
const WELCOME_WIDTH: u16 = 64;

impl App {
    pub fn draw(&mut self, buf: &mut Buffer) {
        let (theme, keys) = (self.settings.theme.clone(), self.settings.keys.clone());
        let look = &Look {
            theme: &theme,
            keys: &keys,
            now: self.now,
        };
        let width = usize::from(buf.area.width);
        buf.set_style(buf.area, theme.text);
        let mut top = vec![
            self.repositories
                .header()
                .line(self.board.all(), width, look),
        ];
        if let Some(banner) = &self.banner {
            let rows = lines::paragraphs(&banner(self.board.all()), theme.warning, 1, width);
            top.extend(rows.into_iter().take(2));
        }
        if let Some(news) = (!self.opened).then(|| self.news()).flatten() {
            let news = vec![
                Span::styled(format!(" {} ", glyph::NEWS), theme.key),
                Span::styled(news, theme.strong),
            ];
            let hint = hint_line(&[(keys.name(Action::Back), "seen")], &theme);
            top.push(lines::spread(news, hint, width));
        }
        let bottom = self.footer(width, look);
        let [header, body, footer] = Layout::vertical([
            Constraint::Length(top.len() as u16),
            Constraint::Fill(1),
            Constraint::Length(bottom.len() as u16),
        ])
        .areas(buf.area);
        lines::draw(&top, header, buf);
        lines::draw(&bottom, footer, buf);
        self.areas = Areas::default();
        self.draw_body(body, buf, look);
        self.draw_overlay(footer, buf, look);
        theme.finish(buf);
    }

    fn draw_body(&mut self, body: Rect, buf: &mut Buffer, look: &Look) {
        if self.board.all().is_empty() {
            let area = body.inner(Margin::new(2, 0));
            let area = area.centered_horizontally(Constraint::Length(WELCOME_WIDTH));
            let rows = pages::welcome(
                &self.repositories.choices(None).setup,
                area.width.into(),
                look,
            );
            let area = area.centered_vertically(Constraint::Length(rows.len() as u16));
            return lines::draw(&rows, area, buf);
        }
        let height = match body.height {
            _ if self.opened => 0,
            all @ ..ROOM_FOR_BOTH => all,
            all => ((self.board.all().len() - self.board.folded()).max(3) + TABLE_TRIM)
                .min(usize::from(all / 2)) as u16,
        };
        let [list, detail] =
            Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(body);
        self.board.height = 0;
        if !list.is_empty() {
            let block = lines::frame(true, look.theme);
            self.areas.table = block.inner(list);
            table::draw(&mut self.board, self.areas.table, buf, look);
            let mut title = vec![Span::styled(" Tasks ", look.theme.strong)];
            title.extend(list_notes(&self.board, look));
            if let (true, Some(row)) = (detail.is_empty(), self.board.selected()) {
                title.push(format!("· {} ", one_line(&row.title)).into());
            }
            let place = self.board.position().map_or(0, |at| at + 1);
            let place = format!(" {place} of {} ", self.board.shown().len());
            let place = Text::styled(place, look.theme.muted).right_aligned();
            let folded = match self.board.folded() {
                0 => Text::default(),
                ended => hint_line(
                    &[(
                        look.keys.name(Action::Fold),
                        &format!("shows {ended} ended"),
                    )],
                    look.theme,
                ),
            };
            block
                .title(title)
                .title_bottom(folded)
                .title_bottom(place)
                .render(list, buf);
        }
        if !detail.is_empty() {
            self.draw_detail(detail, buf, look);
        }
    }

    fn draw_overlay(&mut self, footer: Rect, buf: &mut Buffer, look: &Look) {
        match &mut self.overlay {
            None => {}
            Some(Overlay::Dialog(dialog)) => dialog.form.draw(buf, look.keys, look.theme),
            Some(Overlay::Refusal(why)) => draw_refusal(why, buf, look),
            Some(Overlay::Help(pane)) => {
                let one = pages::HELP_COLUMN as u16;
                let room = lines::popup_width(3 * one, buf.area);
                let columns = if room < one { room } else { room - room % one };
                let rows = pages::help(columns.into(), look);
                draw_page(HELP, rows, columns, pane, buf, look);
            }
            Some(Overlay::Outcomes(title, outcomes, pane)) => {
                let width = lines::popup_width(OUTCOMES_WIDTH, buf.area).into();
                let row =
                    |text: &String| lines::hanging(vec!["• ".into()], one_line(text).into(), width);
                draw_page(
                    title,
                    outcomes.iter().flat_map(row).collect(),
                    OUTCOMES_WIDTH,
                    pane,
                    buf,
                    look,
                );
            }
            Some(Overlay::Actions(list)) => list.draw(buf, look),
            Some(Overlay::Stats(stats, pane)) => {
                draw_page("Statistics", pages::stats(stats, look), 66, pane, buf, look);
            }
            Some(Overlay::Find(input)) => {
                let [_, line] =
                    Layout::horizontal([Constraint::Length(9), Constraint::Fill(1)]).areas(footer);
                input.draw(true, line, buf, look.theme);
            }
        }
    }
}

fn list_notes(board: &Board, look: &Look) -> Vec<Span<'static>> {
    let notes = [
        (!board.filter().is_empty()).then(|| format!("/{}", truncate(board.filter(), 30))),
        (board.sort() != Sort::Need).then(|| format!("by {}", board.sort().name())),
        (!board.marked.is_empty()).then(|| format!("{} marked", count(board.marked.len(), "task"))),
    ];
    let note = |text| Span::styled(format!("· {text} "), look.theme.accent);
    notes.into_iter().flatten().map(note).collect()
}

fn draw_refusal(why: &str, buf: &mut Buffer, look: &Look) {
    let width = lines::popup_width(REFUSAL_WIDTH, buf.area).into();
    let words = lines::paragraphs(why, look.theme.warning, 0, width);
    let rows = [vec![Text::default()], words, vec![Text::default()]].concat();
    let keys = [Action::Send, Action::Cancel].map(|action| look.keys.name(action));
    let hints = hint_line(&[(keys.join(" or "), "close")], look.theme);
    let size = (REFUSAL_WIDTH, rows.len());
    let area = lines::popup("Nothing was done", hints, size, buf, look.theme);
    lines::draw(&rows, area, buf);
}

fn draw_page(
    title: &str,
    rows: Vec<Text>,
    columns: u16,
    pane: &mut Pane,
    buf: &mut Buffer,
    look: &Look,
) {
    let key = |action| look.keys.name(action);
    let mut hints = vec![(key(Action::Back), "close")];
    hints.extend((title == HELP).then(|| (key(Action::Actions), "search")));
    if rows.len() + 2 > usize::from(buf.area.height) {
        hints.push((
            format!("{}/{}", key(Action::Down), key(Action::Up)),
            "scroll",
        ));
    }
    let hints = hint_line(&hints, look.theme);
    let area = lines::popup(title, hints, (columns, rows.len()), buf, look.theme);
    pane.forget();
    pane.lay_out(area, || Sheet::new(rows));
    pane.draw(false, buf, look.theme);
}
