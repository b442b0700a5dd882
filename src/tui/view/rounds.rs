//! The Rounds tab: stacked bars of the blocking counts, and each finding followed across rounds.

use std::collections::BTreeMap;

use ratatui::style::Style;
use ratatui::text::Span;

use super::{Look, Sheet, gate_sign, severity_style};
use crate::review::{FindingId, FindingStatus, RoundCounts, Tracked};
use crate::task::{Round, Task, Work, short};
use crate::text::{count, dollars, short_duration};
use crate::tui::lines::{self, Text, fit, safe};
use crate::tui::theme::{Theme, glyph};

pub fn sheet(task: &Task, viewed: Option<&Round>, size: (usize, usize), look: &Look) -> Sheet {
    let (width, height) = size;
    let mut sheet = Sheet::new(super::standing::headline(task, width, look));
    if task.last_reviewed().is_none() {
        sheet.rows.push(Text::default());
        let text = lines::paragraphs(&task.spec.text, look.theme.muted, 1, width);
        sheet.rows.extend(text);
    } else if let Some(round) = task.rounds.last().filter(|_| has_nothing_to_chart(task)) {
        let facts = super::standing::facts(task, viewed.unwrap_or(round), width, look);
        sheet.rows.extend(facts);
    } else {
        // The window of rounds ends at the last one, unless an earlier one is being viewed.
        let room = (width / 14).max(2);
        let number = viewed.map_or(0, |round| round.number as usize);
        let start = task.rounds.len().saturating_sub(room);
        let rounds = &task.rounds[start.min(number.saturating_sub(1))..];
        let rounds = &rounds[..rounds.len().min(room)];
        let viewed = viewed.map(|round| round.number);
        let around = sheet.rows.len() + 7 + task.rounds.len();
        // A short pane gives up the gap and then the bars' height, to keep their counts and axis.
        if height >= sheet.rows.len() + 8 {
            sheet.rows.push(Text::default());
        }
        let fitting = height.saturating_sub(sheet.rows.len() + 2).max(1);
        let bars = height.saturating_sub(around).clamp(4, 10).min(fitting);
        let chart = chart(rounds, viewed, bars, width >= 100, look.theme);
        let chart_width = chart.iter().map(Text::width).max().unwrap_or(0) + 3;
        let grid = grid(
            rounds,
            &task.trend().reason,
            width.saturating_sub(chart_width),
            look.theme,
        );
        for at in 0..chart.len().max(grid.len()) {
            let mut row = fit(chart.get(at).cloned().unwrap_or_default(), chart_width);
            row.extend(grid.get(at).cloned().unwrap_or_default().spans);
            sheet.rows.push(row);
        }
        sheet.rows.extend([Text::default(), legend(look.theme)]);
    }
    history(task, viewed, &mut sheet, look);
    steps(task, &mut sheet, look.theme);
    sheet
}

fn has_nothing_to_chart(task: &Task) -> bool {
    let mut counts = task.rounds.iter().filter_map(Round::blocking_count);
    counts.all(|blocking| blocking == 0)
}

/// From the bottom of a bar up.
fn layers(counts: &RoundCounts, theme: &Theme) -> [(usize, &'static str, Style); 4] {
    [
        (counts.returned, "▚", theme.returned),
        (counts.carried, "▒", theme.carried),
        (counts.unmet.len(), "░", theme.warning),
        (counts.new, "█", theme.new),
    ]
}

fn chart(
    rounds: &[Round],
    viewed: Option<u32>,
    rows: usize,
    wide: bool,
    theme: &Theme,
) -> Vec<Text> {
    let most = rounds.iter().filter_map(Round::blocking_count).max();
    let most = most.unwrap_or(0).max(1);
    // A whole number of rows for each finding, where there is room for that.
    let rows = match rows / most {
        0 => rows,
        each => each.min(2) * most,
    };
    let thickness = if wide { 4 } else { 3 };
    let mut chart = vec![Text::from(" "); rows + 2];
    for round in rounds {
        let mut column: Vec<Span> = Vec::new();
        let mut below = 0;
        for (findings, fill, style) in round.counts.iter().flat_map(|counts| layers(counts, theme))
        {
            below += findings;
            let brick = Span::styled(fill.repeat(thickness), style);
            column.resize((below * rows).div_ceil(most), brick);
        }
        let (label, style) = match round.blocking_count() {
            _ if round.is_clean() => (glyph::TICK.to_owned(), theme.good),
            Some(blocking) => (blocking.to_string(), theme.strong),
            None => (glyph::SMALL_DOT.to_owned(), theme.muted),
        };
        column.push(Span::styled(format!("{label:^thickness$}"), style));
        column.resize(rows + 1, Span::default());
        column.reverse();
        let style = match viewed == Some(round.number) {
            true => theme.key,
            false => theme.muted,
        };
        let number = format!("{:^thickness$}", format!("r{}", round.number));
        column.push(Span::styled(number, style));
        for (row, cell) in chart.iter_mut().zip(column) {
            row.extend(fit(cell, thickness + 1).spans);
        }
    }
    chart
}

fn legend(theme: &Theme) -> Text {
    let entries = [
        ("█ ●", "new", theme.new),
        ("▒ ○", "carried", theme.carried),
        ("▚ ↺", "returned", theme.returned),
        ("░", "unmet criteria", theme.warning),
        (glyph::TICK, "resolved", theme.good),
    ];
    let spans = entries.into_iter().flat_map(|(signs, name, style)| {
        [
            Span::styled(format!(" {signs}"), style),
            Span::styled(format!(" {name}  "), theme.muted),
        ]
    });
    spans.collect()
}

/// The findings that `evidence` names come first, then the open ones.
fn grid(rounds: &[Round], evidence: &str, width: usize, theme: &Theme) -> Vec<Text> {
    let mut followed: BTreeMap<FindingId, (&Tracked, Vec<Span>)> = BTreeMap::new();
    let blank = vec![Span::styled(glyph::SMALL_DOT, theme.muted); rounds.len()];
    let mut open: &[FindingId] = &[];
    for (at, round) in rounds.iter().enumerate() {
        let (Some(review), Some(counts)) = (round.review(), &round.counts) else {
            continue;
        };
        for (found, standing) in review.findings.iter().zip(&counts.statuses) {
            if round.blocking.contains(&found.finding.severity) {
                let entry = followed.entry(found.id).or_insert((found, blank.clone()));
                entry.0 = found;
                entry.1[at] = standing_sign(*standing, theme);
            }
        }
        for id in &counts.resolved {
            if let Some((_, signs)) = followed.get_mut(id) {
                signs[at] = match counts.unconfirmed.contains(id) {
                    true => Span::styled("?", theme.warning),
                    false => Span::styled(glyph::TICK, theme.good),
                };
            }
        }
        open = &counts.open;
    }
    if followed.is_empty() {
        return vec![Span::styled("No finding has blocked.", theme.muted).into()];
    }
    let step = rounds
        .last()
        .map_or(1, |last| last.number.to_string().len())
        + 1;
    let numbers = rounds
        .iter()
        .map(|round| format!("{:<step$}", round.number));
    let heading = format!("     {} FINDING", numbers.collect::<String>());
    let mut rows = Vec::new();
    let mut followed: Vec<_> = followed.into_values().collect();
    let words = evidence.split(|c: char| !c.is_alphanumeric());
    let named: Vec<FindingId> = words
        .filter(|word| word.starts_with('F'))
        .filter_map(|word| word.parse().ok())
        .collect();
    followed.sort_by_key(|(found, _)| (!named.contains(&found.id), !open.contains(&found.id)));
    for (found, signs) in followed {
        let (style, severity) = match open.contains(&found.id) {
            true => (Style::new(), severity_style(found.finding.severity, theme)),
            false => (theme.muted, theme.muted),
        };
        let mut row = Text::from(Span::styled(format!("{:<5}", found.id), severity));
        row.extend(signs.into_iter().flat_map(|sign| fit(sign, step).spans));
        row.push_span(" ");
        let mut place = Vec::new();
        if width >= 80 {
            let name = found.finding.severity.name();
            row.push_span(Span::styled(format!("{name:<11}"), severity));
            place.extend(found.finding.place().map(|at| safe(&at, theme.muted)));
        }
        row.push_span(safe(&found.finding.title, style));
        let note = Span::styled("  in the last fix", theme.warning);
        if found.on_fixed_lines && open.contains(&found.id) && row.width() + note.width() <= width {
            row.push_span(note);
        }
        rows.push((row, Text::from(place)));
    }
    let widths = rows
        .iter()
        .map(|(row, place)| row.width() + 2 + place.width());
    let width = widths.fold(96, usize::max).min(width);
    let rows = rows
        .into_iter()
        .map(|(row, place)| lines::spread(row, place, width));
    std::iter::once(Span::styled(heading, theme.muted).into())
        .chain(rows)
        .collect()
}

pub fn standing_sign(standing: FindingStatus, theme: &Theme) -> Span<'static> {
    match standing {
        FindingStatus::New => Span::styled(glyph::DOT, theme.new),
        FindingStatus::Carried => Span::styled(glyph::RING, theme.carried),
        FindingStatus::Returned => Span::styled(glyph::RETURNED, theme.returned),
        FindingStatus::Dismissed => Span::styled("–", theme.muted),
    }
}

/// One line for each round, and for each attempt that a re-run replaced.
fn history(task: &Task, viewed: Option<&Round>, sheet: &mut Sheet, look: &Look) {
    let theme = look.theme;
    let best = task.best_round().map(|round| round.number);
    for (heading, rounds) in [("Rounds", &task.rounds), ("Superseded", &task.superseded)] {
        if !rounds.is_empty() {
            sheet.heading(heading, theme);
        }
        for round in rounds {
            let here = viewed.is_some_and(|viewed| std::ptr::eq(viewed, round));
            let mut notes = round_notes(round, theme);
            if best == Some(round.number) && std::ptr::eq(rounds, &task.rounds) {
                notes.push(Span::styled("★ best round", theme.accent));
            }
            let mut row = Text::from(vec![
                Span::styled(
                    format!(" r{:<3}", round.number),
                    if here { theme.key } else { theme.muted },
                ),
                format!("{:<10}", work_name(round.work)).into(),
                Span::styled(format!("{}  gate ", short(&round.commit.id)), theme.muted),
                gate_sign(round.gate_result(), theme),
                "  ".into(),
            ]);
            row.extend(look.joined(notes).spans);
            sheet.rows.push(row);
        }
    }
}

/// Where the time and the money went.
fn steps(task: &Task, sheet: &mut Sheet, theme: &Theme) {
    if !task.steps.is_empty() {
        sheet.heading("Steps", theme);
    }
    for step in &task.steps {
        let took = step
            .ended_at
            .map(|end| end.duration_since(step.started_at).unsigned_abs());
        let took = took.map_or("…".to_owned(), short_duration);
        let cost = step.usage.and_then(|usage| usage.cost_usd).map(dollars);
        let mut row = Text::from(vec![
            Span::styled(format!(" r{:<3}", step.round.max(1)), theme.muted),
            format!("{:<10}", step.kind.name()).into(),
            Span::styled(
                format!("{took:>4}{:>8}  ", cost.unwrap_or_default()),
                theme.muted,
            ),
        ]);
        row.extend(step.agent.as_deref().map(|agent| safe(agent, theme.muted)));
        if let Some(failure) = &step.failure {
            row.extend(["  ".into(), safe(failure, theme.bad)]);
        }
        sheet.rows.push(row);
    }
}

fn round_notes(round: &Round, theme: &Theme) -> Vec<Span<'static>> {
    let Some(review) = round.review() else {
        return vec![Span::styled("not reviewed", theme.muted)];
    };
    let mut notes = vec![match round.blocking_count() {
        _ if round.is_clean() => Span::styled("clean", theme.good),
        Some(blocking) => format!("{blocking} blocking").into(),
        None => count(review.findings.len(), "finding").into(),
    }];
    let changes = round.counts.iter().flat_map(|counts| {
        [
            (counts.new, "new"),
            (counts.carried, "carried"),
            (counts.returned, "returned"),
            (counts.resolved.len(), "resolved"),
            (review.repairs.len(), "repaired by the reviewer"),
        ]
    });
    let changes = changes.filter(|(number, _)| *number > 0);
    notes.extend(changes.map(|(n, what)| Span::styled(format!("{n} {what}"), theme.muted)));
    notes
}

fn work_name(work: Work) -> &'static str {
    match work {
        Work::Implement => "implement",
        Work::Fix | Work::FixGate | Work::FixMerge => "fix",
        Work::Resolve => "resolve",
        Work::Existing => "existing",
        Work::ByHand => "by hand",
        Work::Recheck => "recheck",
    }
}
