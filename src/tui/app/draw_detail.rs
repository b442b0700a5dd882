//! Draws the selected task: its title, its tabs, and the tab in front.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::Span;
use ratatui::widgets::{Block, Borders, Widget};

use super::App;
use super::detail::{Detail, Scope, Tab};
use crate::task::{Reason, Row, Status, short};
use crate::text::{dollars, one_line, short_duration};
use crate::tui::board::is_missing;
use crate::tui::keys::Action;
use crate::tui::lines::{self, Text, safe, spread};
use crate::tui::view::{self, Look, about, findings, rounds, verdict};

/// From this width on, a panel stands beside the rounds and the diff.
const WIDE: u16 = 150;
const ROOM_FOR_A_RULE: u16 = 18;
/// Prose wider than this is hard to read.
const MEASURE: usize = 120;

impl App {
    pub(super) fn draw_detail(&mut self, area: Rect, buf: &mut Buffer, look: &Look) {
        let theme = look.theme;
        let block = lines::frame(self.opened, theme);
        let ruled = area.height >= ROOM_FOR_A_RULE;
        let [bar, rule, body] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Length(ruled.into()),
            Constraint::Fill(1),
        ])
        .areas(block.inner(area));
        Block::new()
            .borders(Borders::TOP)
            .border_style(theme.border)
            .render(rule, buf);
        let Some(row) = self.board.selected() else {
            return block.render(area, buf);
        };
        let block = block.title(title(row, area.width.saturating_sub(2).into(), look));
        let state = Span::styled(
            format!("{} ", crate::tui::board::state_word(row)),
            view::state_style(row, theme),
        );
        self.draw_tabs(state, bar, buf, look);
        self.areas.detail = body;
        let more = match self.detail.take() {
            Some(mut detail) => {
                self.draw_tab(&mut detail, body, buf, look);
                let more = detail.panes[self.tab as usize].more();
                self.detail = Some(detail);
                more && self.tab != Tab::Diff
            }
            None => {
                let mut why = self.unreadable.clone().unwrap_or_default();
                if let Some(row) = self.board.selected().filter(|it| is_missing(it)) {
                    why = format!(
                        "{}.\nIf it has moved, run `loopdeck` in it once. {} takes this row off the list.",
                        row.summary,
                        look.keys.name(Action::Discard)
                    );
                }
                lines::draw(
                    &lines::paragraphs(&why, theme.bad, 1, body.width.into()),
                    body,
                    buf,
                );
                false
            }
        };
        let more = Text::styled(if more { " more ↓ " } else { "" }, theme.muted);
        block.title_bottom(more.right_aligned()).render(area, buf);
    }

    fn draw_tabs(&mut self, state: Span<'static>, bar: Rect, buf: &mut Buffer, look: &Look) {
        let theme = look.theme;
        let has_plan = self
            .detail
            .as_ref()
            .is_some_and(|it| it.task.plan.is_some());
        let mut tabs = Text::from(" ");
        for tab in Tab::ALL {
            let name = if tab == Tab::Task && has_plan {
                "Plan"
            } else {
                tab.name()
            };
            let style = if tab == self.tab {
                theme.badge
            } else {
                theme.muted
            };
            let label = Span::styled(format!(" {name} "), style);
            let place = Rect::new(bar.x + tabs.width() as u16, bar.y, label.width() as u16, 1);
            self.areas.tabs.push((tab, place.intersection(bar)));
            tabs.push_span(label);
        }
        let mut notes = Vec::from_iter(
            self.detail
                .as_ref()
                .and_then(|it| viewing(it, self.tab, look)),
        );
        notes.extend(self.opened.then_some(state));
        let room = usize::from(bar.width).saturating_sub(tabs.width() + 1);
        while look.joined(notes.clone()).width() > room {
            notes.pop();
        }
        let mut notes = look.joined(notes);
        if notes
            .spans
            .last()
            .is_some_and(|last| !last.content.ends_with(' '))
        {
            notes.push_span(" ");
        }
        spread(tabs, notes, bar.width.into()).render(bar, buf);
    }

    fn draw_tab(&mut self, detail: &mut Detail, mut area: Rect, buf: &mut Buffer, look: &Look) {
        let wide = area.width >= WIDE;
        let log_explains = match detail.task.status {
            Status::Attention(Reason::Plan) => false,
            Status::Attention(reason) => !reason.follows_from_review(),
            status => matches!(
                status,
                Status::Running | Status::Merging | Status::Killed | Status::Interrupted
            ),
        };
        match self.tab {
            Tab::Log => detail.show_log(),
            Tab::Rounds if wide && log_explains => {
                detail.follow_steps();
                detail.show_log();
                draw_log(detail, split_off(&mut area, 40, buf, look), buf, look);
            }
            Tab::Rounds if wide && detail.round().is_some() => {
                detail.log = None;
                let side = split_off(&mut area, 30, buf, look);
                draw_sheet(detail, Tab::Diff, false, side, buf, look);
            }
            _ => detail.log = None,
        }
        match self.tab {
            Tab::Log => draw_log(detail, area, buf, look),
            Tab::Diff => {
                self.shows_panel = self.panel.unwrap_or(wide);
                draw_diff(detail, self.shows_panel, area, buf, look);
            }
            tab => draw_sheet(detail, tab, self.opened, area, buf, look),
        }
    }
}

/// For the diff, the sheet is the panel beside it.
fn draw_sheet(
    detail: &mut Detail,
    tab: Tab,
    cursor: bool,
    area: Rect,
    buf: &mut Buffer,
    look: &Look,
) {
    let mut pane = std::mem::take(&mut detail.panes[tab as usize]);
    let (task, width) = (detail.shown(), usize::from(area.width).saturating_sub(1));
    let (reviewed, measure) = (detail.reviewed_round(), width.min(MEASURE));
    pane.lay_out(area, || match tab {
        Tab::Rounds => rounds::sheet(task, detail.round(), (width, area.height.into()), look),
        Tab::Findings => findings::findings(task, reviewed, measure, look),
        Tab::Criteria => findings::criteria(task, reviewed, measure, look),
        Tab::Task => about::sheet(task, measure, look),
        Tab::Diff | Tab::Log => {
            let panel = |round| verdict::panel(task, round, width, look);
            detail.round().map(panel).unwrap_or_default()
        }
    });
    pane.draw(cursor, buf, look.theme);
    detail.panes[tab as usize] = pane;
}

fn title(row: &Row, width: usize, look: &Look) -> Text {
    let mut title = Text::from(vec![" ".into(), safe(&row.id, look.theme.key), " ".into()]);
    title.push_span(Span::styled(
        format!("{} ", one_line(&row.title)),
        look.theme.strong,
    ));
    match title.width() > width {
        true => lines::fit(title, width),
        false => title,
    }
}

/// Which round the tab shows, where that is not simply all of the latest.
fn viewing(detail: &Detail, tab: Tab, look: &Look) -> Option<Span<'static>> {
    if tab == Tab::Diff && detail.shown_live().is_some() {
        let since = if detail.scope == Scope::Round {
            ", since the last commit"
        } else {
            ""
        };
        return Some(Span::styled(format!("live{since}"), look.theme.warning));
    }
    let round = detail
        .round()
        .filter(|_| !matches!(tab, Tab::Log | Tab::Task))?;
    let number = round.number;
    let text = match (tab, detail.scope) {
        _ if let Some(attempt) = detail.other_attempt() => format!("attempt {attempt}, not chosen"),
        _ if detail.is_superseded() => format!("superseded round {number}"),
        (Tab::Diff, Scope::Round) => format!("round {number} alone"),
        (Tab::Diff, Scope::SinceRejection) => "since you rejected it".to_owned(),
        _ if detail.chosen_round().is_some() => format!("as of round {number}"),
        (Tab::Diff, Scope::Whole) => {
            let commit = &detail.diff.as_ref()?.view.source().to;
            return Some(Span::styled(short(commit).to_owned(), look.theme.muted));
        }
        _ => return None,
    };
    Some(Span::styled(text, look.theme.warning))
}

/// Takes a share of `area`, on its right, for a panel.
fn split_off(area: &mut Rect, percent: u16, buf: &mut Buffer, look: &Look) -> Rect {
    let width = (u32::from(area.width) * u32::from(percent) / 100).max(36) as u16;
    let [left, side] =
        Layout::horizontal([Constraint::Fill(1), Constraint::Length(width)]).areas(*area);
    let block = Block::new()
        .borders(Borders::LEFT)
        .border_style(look.theme.border);
    let inside = block.inner(side);
    block.render(side, buf);
    *area = left;
    inside
}

fn draw_diff(detail: &mut Detail, with_panel: bool, mut area: Rect, buf: &mut Buffer, look: &Look) {
    let theme = look.theme;
    let width = usize::from(area.width);
    let above = match (&detail.diff, detail.round()) {
        (Some(diff), _) if diff.outdated => {
            let key = look.keys.name(Action::Diff);
            let text = format!("The task has moved on from this commit. {key} shows the new one.");
            lines::paragraphs(&text, theme.warning.bold(), 1, width)
        }
        (Some(_), _) if detail.shown_live().is_some() => {
            let key = |action| look.keys.name(action);
            let text = match detail.task.status {
                _ if detail.task.has_open_attempts() => {
                    "Attempt 1, as it is now. No attempt is chosen yet.".to_owned()
                }
                Status::Running => format!(
                    "Unfinished work, as it is now. {} messages its maker.",
                    key(Action::Tell)
                ),
                Status::Ready => format!(
                    "Edits that nobody has reviewed. {} has them reviewed.",
                    key(Action::Resume)
                ),
                _ => "The worktree as it is now, with work that is in no round yet.".to_owned(),
            };
            lines::paragraphs(&text, theme.warning, 1, width)
        }
        (Some(_), Some(_)) if with_panel => {
            let side = split_off(&mut area, 24, buf, look);
            draw_sheet(detail, Tab::Diff, false, side, buf, look);
            Vec::new()
        }
        (Some(_), Some(round)) => verdict::strip(detail.shown(), round, width, look),
        _ if detail.task.has_open_attempts() => {
            let earlier = look.keys.name(Action::Earlier);
            vec![Text::styled(
                format!(" No attempt is chosen yet. {earlier} shows each."),
                theme.muted,
            )]
        }
        _ => vec![Text::styled(
            " There is no change to show yet.",
            theme.muted,
        )],
    };
    let [strip, rest] =
        Layout::vertical([Constraint::Length(above.len() as u16), Constraint::Fill(1)]).areas(area);
    lines::draw(&above, strip, buf);
    if let Some(diff) = &mut detail.diff {
        diff.view.render(rest, buf, theme);
        diff.no_room = rest.is_empty();
        diff.seen = diff.arrived && !diff.no_room;
    }
}

fn draw_log(detail: &mut Detail, area: Rect, buf: &mut Buffer, look: &Look) {
    let theme = look.theme;
    let area = area.inner(Margin::new(1, 0));
    let width = usize::from(area.width);
    let (Some(step), Some(log)) = (detail.step(), &detail.log) else {
        return Text::styled("No step has started yet.", theme.muted).render(area, buf);
    };
    let live = step.ended_at.is_none();
    let name = match (detail.prompt && step.agent.is_some(), step.kind.name()) {
        (true, name) => format!("prompt of {name}"),
        (false, name) if live => format!("{} {name}", look.spinner()),
        (false, name) => name.to_owned(),
    };
    let took = step
        .ended_at
        .unwrap_or(look.now)
        .duration_since(step.started_at);
    let mut facts = vec![format!("round {}", step.round.max(1))];
    facts.extend(step.by());
    let location = step.location.iter().filter(|it| live || !it.is_waiting);
    facts.extend(location.map(ToString::to_string));
    facts.push(short_duration(took.unsigned_abs()));
    facts.extend(step.usage.and_then(|usage| usage.cost_usd).map(dollars));
    let mut parts = vec![Span::styled(name, theme.strong)];
    parts.extend(facts.iter().map(|fact| safe(fact, theme.muted)));
    let (number, steps) = (step.id, detail.task.steps.len());
    let place = format!("{}  step {number}/{steps}", log.position(live));
    let mut above = vec![spread(
        look.joined(parts),
        Span::styled(place, theme.muted),
        width,
    )];
    let failure = step.failure.as_deref().unwrap_or_default();
    above.extend(
        lines::paragraphs(failure, theme.bad, 0, width)
            .into_iter()
            .take(3),
    );
    let [heading, rest] =
        Layout::vertical([Constraint::Length(above.len() as u16), Constraint::Fill(1)]).areas(area);
    lines::draw(&above, heading, buf);
    if let Some(log) = &mut detail.log {
        log.draw(rest, buf, theme);
    }
}
