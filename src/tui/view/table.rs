//! The table of tasks.

use std::collections::BTreeMap;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::{Look, gate_sign, state_style};
use crate::deck::split_id;
use crate::ids::TaskId;
use crate::review::TrendKind;
use crate::task::{Reason, Row, Status, place_to_land};
use crate::text::{count, dollars, one_line, short_duration};
use crate::tui::board::{Board, is_missing, is_moving, is_thrashing, state_word};
use crate::tui::keys::Action;
use crate::tui::lines::{self, Text, fit, safe};
use crate::tui::theme::glyph;

/// The cursor, the state's sign, and the mark of a task that has changed.
const GUTTER: usize = 3;
/// Less cuts most summaries before they have said anything.
const LEAST_FOR_NOW: usize = 22;
const ROUNDS_SHOWN: usize = 7;
/// Beyond this, spare width goes to titles that would be cut.
const ENOUGH_FOR_NOW: usize = 44;
const SILENCE_WORTH_SHOWING: u64 = 10;
const WORRYING_SILENCE: u64 = 120;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Column {
    Task,
    Title,
    State,
    Round,
    Blocking,
    Spark,
    Trend,
    Gate,
    Cost,
    Age,
    Now,
}

impl Column {
    fn heading(self) -> &'static str {
        match self {
            Self::Task => "TASK",
            Self::Title => "TITLE",
            Self::State => "STATE",
            Self::Round => "ROUND",
            Self::Blocking => "BLOCKING",
            Self::Spark => "",
            Self::Trend => "TREND",
            Self::Gate => "GATE",
            Self::Cost => "  COST",
            Self::Age => "AGE",
            Self::Now => "NOW",
        }
    }
}

/// The columns that fit, and the gap between them. The last takes what is left. A history of rounds
/// gets its room last, so that one long loop takes nothing from the other rows.
fn columns(board: &Board, width: usize) -> (Vec<(Column, usize)>, usize) {
    let widest = |measure: fn(&Row) -> usize| board.shown().map(measure).max().unwrap_or(0);
    let gap = if width >= 110 { 2 } else { 1 };
    let counts = widest(|row| {
        let digits = |count: &Option<usize>| count.unwrap_or(0).max(1).ilog10() as usize + 1;
        recent(row).iter().map(|count| digits(count) + 1).sum()
    });
    let title = widest(|row| width_of(&row.title));
    let mut columns = BTreeMap::from([
        (
            Column::Task,
            widest(|row| width_of(&row.id)).min(width / 4).max(4),
        ),
        (Column::State, 11),
        (Column::Blocking, 8),
    ]);
    let taken = columns.values().map(|width| width + gap).sum::<usize>();
    let mut left = width.saturating_sub(GUTTER + taken + 1);
    let for_now = LEAST_FOR_NOW.max(width / 4);
    // Each with the width that it comes to, and what it must leave.
    for (column, wanted, spare) in [
        (Column::Trend, 11, 0),
        (Column::Title, title.clamp(5, 8), LEAST_FOR_NOW),
        (
            Column::Title,
            title.clamp(5, (width / 6).max(16)),
            LEAST_FOR_NOW,
        ),
        (Column::Round, 5, for_now),
        (Column::Cost, 6, for_now),
        (Column::Age, 3, for_now),
        (Column::Gate, 4, for_now),
        (Column::Title, title.min(width / 4), for_now),
        (Column::Blocking, (counts + 1).min(17), for_now),
        (
            Column::Spark,
            widest(|row| recent(row).len()).max(3),
            for_now,
        ),
        (Column::Title, title, for_now.max(ENOUGH_FOR_NOW)),
    ] {
        let room = left.saturating_sub(spare);
        match columns.get_mut(&column) {
            Some(width) => {
                let more = wanted.saturating_sub(*width).min(room);
                (*width, left) = (*width + more, left - more);
            }
            None if room >= wanted + gap && wanted >= 3 => {
                left -= wanted + gap;
                columns.insert(column, wanted);
            }
            None => {}
        }
    }
    columns.extend((left >= 8).then_some((Column::Now, left)));
    (columns.into_iter().collect(), gap)
}

/// Every frame measures every row.
fn width_of(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.width()
    }
}

fn recent(row: &Row) -> &[Option<usize>] {
    &row.counts[row.counts.len().saturating_sub(ROUNDS_SHOWN)..]
}

pub fn draw(board: &mut Board, area: Rect, buf: &mut Buffer, look: &Look) {
    let theme = look.theme;
    let selected = board.position();
    let cursor = selected.map_or(0..0, |at| at..at + 1);
    board.height = usize::from(area.height.saturating_sub(1));
    let total = board.shown().len();
    board.top = lines::reveal(board.top, cursor, board.height, total);
    let (columns, gap) = columns(board, area.width.into());
    let across = |mut line: Text, cell: &dyn Fn(Column, usize) -> Text| {
        for &(column, width) in &columns {
            line.extend(fit(cell(column, width), width).spans);
            line.push_span(" ".repeat(gap));
        }
        line
    };
    let heading = |column: Column, _| Text::styled(column.heading(), theme.muted);
    let mut rows = vec![across(" ".repeat(GUTTER).into(), &heading)];
    for (at, row) in (board.top..).zip(board.on_screen()) {
        let chosen = Some(at) == selected;
        let cursor = if chosen { glyph::CURSOR } else { " " };
        let sign = match board.marked.contains(&row.id) {
            true => Span::styled(glyph::MARK, theme.key),
            false => sign(row, look),
        };
        let news = Span::styled(if board.is_new(row) { glyph::NEWS } else { " " }, theme.key);
        let gutter = vec![Span::styled(cursor, theme.accent), sign, news];
        let line = across(gutter.into(), &|column, width| match column {
            Column::Task if chosen => safe(&row.id, theme.key).into(),
            _ => cell(column, width, row, board, look),
        });
        rows.push(line.style(if chosen { theme.selected } else { Style::new() }));
    }
    if rows.len() == 1 {
        let why = match board.folded() {
            0 => "   No task matches the filter.".to_owned(),
            _ => format!(
                "   Every task has ended. {} shows them.",
                look.keys.name(Action::Fold)
            ),
        };
        rows.push(Text::styled(why, theme.muted));
    }
    lines::draw(&rows, area, buf);
}

fn sign(row: &Row, look: &Look) -> Span<'static> {
    let sign = match row.status {
        _ if is_thrashing(row) => "!",
        _ if row.has_hand_edits => "✎",
        Status::Attention(Reason::Question) => "?",
        Status::Running | Status::Merging if is_moving(row) => look.spinner(),
        Status::Queued | Status::Running | Status::Merging => glyph::RING,
        Status::Ready => glyph::DOT,
        Status::Attention(_) | Status::Interrupted => "!",
        Status::Parked(_) => "‖",
        Status::Killed => "■",
        Status::Merged | Status::PrOpen => glyph::TICK,
        Status::Discarded => glyph::CROSS,
    };
    Span::styled(sign, state_style(row, look.theme))
}

fn cell(column: Column, width: usize, row: &Row, board: &Board, look: &Look) -> Text {
    let theme = look.theme;
    let plain = match row.status.has_ended() {
        true => theme.muted,
        false => Style::new(),
    };
    let trend = match row.trend.kind {
        _ if row.status.has_ended() => theme.muted,
        TrendKind::Clean | TrendKind::Converging => theme.good,
        TrendKind::Early => theme.muted,
        TrendKind::Unsettled => theme.warning,
        _ => theme.bad,
    };
    let (text, style) = match column {
        Column::Task => (one_line(&row.id), plain),
        Column::Title => (one_line(&row.title), plain),
        Column::State => (state_word(row).to_owned(), state_style(row, theme)),
        Column::Round | Column::Trend if row.round == 0 => (String::new(), plain),
        Column::Round => (format!("{}/{}", row.round, row.round_limit), plain),
        Column::Blocking => return counts(row, width, trend, look),
        Column::Spark => (spark(recent(row)), trend),
        // Capitals on a solid ground show from afar, with or without colour.
        Column::Trend if row.trend.kind.is_thrash() && !row.status.has_ended() => {
            let name = row.trend.kind.name().to_uppercase();
            (format!("{name:^width$}"), theme.alarm)
        }
        Column::Trend => (row.trend.kind.name().to_owned(), trend),
        Column::Gate => return vec![" ".into(), gate_sign(row.gate, theme)].into(),
        Column::Cost => match row.usage.cost_usd {
            Some(usd) => (format!("{:>width$}", dollars(usd)), plain),
            None => (format!("{:>width$}", "–"), theme.muted),
        },
        Column::Age if is_missing(row) => (String::new(), plain),
        Column::Age => {
            let age = short_duration(look.since(row.added_at));
            let age = if age.ends_with('s') { "now" } else { &age };
            (format!("{age:>width$}"), theme.muted)
        }
        Column::Now => return now(row, width, board, look),
    };
    Text::styled(text, style)
}

/// The latest counts that fit, the last of them standing out.
fn counts(row: &Row, width: usize, trend: Style, look: &Look) -> Text {
    let latest = row.counts.iter().rposition(Option::is_some);
    let under_way =
        (row.round as usize > row.counts.len() && !row.status.has_ended()).then_some(None);
    let counts = [&row.counts, under_way.as_slice()].concat();
    let mut line = Text::default();
    for (at, count) in counts.iter().enumerate().rev().take(ROUNDS_SHOWN) {
        let text = count.map_or(glyph::SMALL_DOT.to_owned(), |count| count.to_string());
        let span = match Some(at) == latest {
            true => Span::styled(text, trend.not_dim().bold()),
            false if row.status.has_ended() => Span::styled(text, look.theme.muted),
            false => Span::raw(text),
        };
        if !line.spans.is_empty() {
            if line.width() + 1 + span.width() > width {
                break;
            }
            line.spans.insert(0, " ".into());
        }
        line.spans.insert(0, span);
    }
    if line.spans.len().div_ceil(2) < counts.len() {
        if line.width() >= width && line.spans.len() > 2 {
            line.spans.drain(..2);
        }
        line.spans.insert(0, Span::styled("…", look.theme.muted));
    }
    line
}

/// Only zero gets the lowest bar.
fn spark(counts: &[Option<usize>]) -> String {
    let highest = counts.iter().flatten().max().map_or(1, |&most| most.max(1));
    let bar = |count: &Option<usize>| match count {
        Some(count) => glyph::SPARKS[(count * 6).div_ceil(highest)],
        None => " ",
    };
    counts.iter().map(bar).collect()
}

fn now(row: &Row, width: usize, board: &Board, look: &Look) -> Text {
    let theme = look.theme;
    let mut notes: Vec<Span> = Vec::new();
    let mut silence = Span::default();
    let conflicts = board.conflicts.get(&row.id);
    let known = row.status.has_ended() || row.status == Status::Attention(Reason::Conflict);
    if let Some(others) = conflicts.filter(|_| !known) {
        let others = others.join(", ");
        let text = match width < 40 {
            true => format!("{} conflict", glyph::WARNING),
            false => format!("{} conflicts with {others}", glyph::WARNING),
        };
        notes.push(safe(&text, theme.warning));
    }
    let activity = board.activity.get(&row.id);
    let same_repository = board
        .all()
        .iter()
        .filter(|it| split_id(&it.id).0 == split_id(&row.id).0);
    match (row.status, activity, row.size, row.wake_at) {
        _ if let Some(place) = place_to_land(row, same_repository) => {
            notes.push(safe(&place, theme.muted));
        }
        _ if row.has_hand_edits => notes.push(safe(&row.summary, theme.warning)),
        (Status::Running | Status::Merging, Some(activity), ..) => {
            let quiet = look.since(activity.at.try_into().unwrap_or(look.now));
            if quiet.as_secs() >= SILENCE_WORTH_SHOWING {
                let worrying = quiet.as_secs() >= WORRYING_SILENCE;
                let style = if worrying { theme.warning } else { theme.muted };
                let word = if width >= 30 { "silent " } else { "" };
                silence = Span::styled(format!("{word}{}", short_duration(quiet)), style);
            }
            let line = activity.line.trim_start_matches("▸ ");
            notes.extend(row.whereabouts.iter().map(|it| safe(it, theme.muted)));
            match line {
                "" if row.whereabouts.is_some() => {}
                "" => notes.push(safe(&row.summary, Style::new())),
                line => notes.push(safe(line, Style::new())),
            }
        }
        (Status::Ready, ..) if row.refusal.is_some() => {
            let why = row.refusal.as_deref().unwrap_or_default();
            notes.push(safe(&format!("{} {why}", glyph::WARNING), theme.warning));
        }
        (Status::Ready, _, Some(size), _) => {
            if row.cautions > 0 {
                let text = format!("{} {}", glyph::WARNING, count(row.cautions, "caution"));
                notes.push(Span::styled(text, theme.warning));
            }
            let prefix = split_id(&row.id).0;
            let is_open = |id: &&TaskId| {
                board
                    .get(&format!("{prefix}{id}").into())
                    .is_some_and(|it| it.status != Status::Merged)
            };
            notes.extend(
                row.on
                    .iter()
                    .filter(is_open)
                    .map(|id| safe(&format!("on {id}"), theme.muted)),
            );
            let whole = size.to_string();
            notes.push(match whole.len() <= width {
                true => whole.into(),
                false => format!("+{} -{}", size.added, size.removed).into(),
            });
        }
        (Status::Parked(_), _, _, Some(wake)) => {
            let wait = wake.duration_since(look.now).try_into().unwrap_or_default();
            let text = format!("Resumes in {}", short_duration(wait));
            notes.push(Span::styled(text, theme.muted));
        }
        (Status::Attention(Reason::Thrash), ..) => {
            notes.push(safe(&row.trend.reason, Style::new()))
        }
        (status, ..) if status.needs_person() => notes.push(safe(&row.summary, Style::new())),
        _ => notes.push(safe(&row.summary, theme.muted)),
    }
    if is_thrashing(row) {
        notes.insert(0, safe(&row.trend.reason, theme.bad));
    }
    lines::spread(look.joined(notes), silence, width)
}
