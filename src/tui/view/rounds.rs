//! The Rounds tab: stacked bars of the blocking counts, and each finding followed across rounds.

use ratatui::style::Style;
use ratatui::text::Span;

use super::{Look, Sheet, finding_sign, gate_sign, severity_style};
use crate::review::FindingId;
use crate::review::FindingStatus;
use crate::review::chart::{self, History, Layer, Sign};
use crate::task::{Round, Task, Work, short};
use crate::text::{count, dollars, short_duration};
use crate::tui::lines::{self, Text, fit, safe};
use crate::tui::theme::{Theme, glyph};

/// Stands before the first round of a remedy.
pub const REMEDY: &str = "┆";

pub fn sheet(task: &Task, viewed: Option<&Round>, size: (usize, usize), look: &Look) -> Sheet {
    let (width, height) = size;
    let mut sheet = Sheet::new(super::verdict::headline(task, size, look));
    if task.last_reviewed().is_none() {
        sheet.rows.push(Text::default());
        let text = lines::paragraphs(&task.spec.text, look.theme.muted, 1, width);
        sheet.rows.extend(text);
    } else if let Some(round) = task.rounds.last().filter(|_| has_nothing_to_chart(task)) {
        let facts = super::verdict::facts(task, viewed.unwrap_or(round), width, look);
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
        let chart = chart(task, rounds, viewed, bars, width >= 100, look.theme);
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
        sheet
            .rows
            .extend([Text::default(), legend(task, look.theme)]);
    }
    attempts(task, &mut sheet, look);
    history(task, viewed, &mut sheet, look);
    steps(task, &mut sheet, look.theme);
    sheet
}

fn has_nothing_to_chart(task: &Task) -> bool {
    let mut counts = task.rounds.iter().filter_map(Round::blocking_at_review);
    counts.all(|blocking| blocking == 0)
}

fn layer_style(layer: Layer, theme: &Theme) -> Style {
    match layer {
        Layer::Returned => theme.returned,
        Layer::Carried => theme.carried,
        Layer::Unmet => theme.warning,
        Layer::New => theme.new,
    }
}

fn chart(
    task: &Task,
    rounds: &[Round],
    viewed: Option<u32>,
    rows: usize,
    wide: bool,
    theme: &Theme,
) -> Vec<Text> {
    let most = rounds.iter().filter_map(Round::blocking_at_review).max();
    let most = most.unwrap_or(0).max(1);
    // A whole number of rows for each finding, where there is room for that.
    let rows = match rows / most {
        0 => rows,
        each => each.min(2) * most,
    };
    let thickness = if wide { 4 } else { 3 };
    let mut chart = vec![Text::default(); rows + 2];
    for round in rounds {
        let cells = round
            .counts_at_review
            .iter()
            .flat_map(|it| chart::bar(it, most, rows));
        let brick = |it: Layer| Span::styled(it.fill().repeat(thickness), layer_style(it, theme));
        let mut column: Vec<Span> = cells.map(brick).collect();
        let (label, style) = match round.blocking_at_review() {
            Some(0) if round.is_clean() => (glyph::TICK.to_owned(), theme.good),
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
        let begins = task.remedies_in_force().any(|it| it.round == round.number);
        for (row, cell) in chart.iter_mut().zip(column) {
            row.push_span(Span::styled(
                if begins { REMEDY } else { " " },
                theme.accent,
            ));
            row.extend(fit(cell, thickness).spans);
        }
    }
    let next = rounds.last().map(|last| last.number + 1);
    let begins = task.remedies_in_force().any(|it| Some(it.round) == next);
    for row in &mut chart {
        row.push_span(Span::styled(
            if begins { REMEDY } else { " " },
            theme.accent,
        ));
    }
    chart
}

fn legend(task: &Task, theme: &Theme) -> Text {
    let both = |layer: Layer, status| {
        let signs = format!("{} {}", layer.fill(), Sign::Reported(status).glyph());
        (signs, layer.name(), layer_style(layer, theme))
    };
    let (unmet, resolved) = (Layer::Unmet, Sign::Resolved);
    let refuted = Sign::Reported(FindingStatus::Refuted);
    let counts = || task.rounds.iter().flat_map(|round| &round.counts);
    let has_refuted =
        |it: &crate::review::RoundCounts| it.statuses.contains(&FindingStatus::Refuted);
    let entries = [
        both(Layer::New, FindingStatus::New),
        both(Layer::Carried, FindingStatus::Carried),
        both(Layer::Returned, FindingStatus::Returned),
        // There is room for one of the two.
        match counts().any(has_refuted) && counts().all(|it| it.unmet.is_empty()) {
            true => (refuted.glyph().into(), refuted.name(), theme.muted),
            false => (unmet.fill().into(), unmet.name(), layer_style(unmet, theme)),
        },
        (resolved.glyph().into(), resolved.name(), theme.good),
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
    let reviewed = rounds
        .iter()
        .map(|it| Some((it.review()?, it.counts.as_ref()?, &it.blocking[..])));
    let mut followed = chart::histories(&reviewed.collect::<Vec<_>>());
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
    let words = evidence.split(|c: char| !c.is_alphanumeric());
    let named: Vec<FindingId> = words
        .filter(|word| word.starts_with('F'))
        .filter_map(|word| word.parse().ok())
        .collect();
    followed.sort_by_key(|history| !named.contains(&history.found.id));
    for History {
        found,
        signs,
        is_open,
    } in followed
    {
        let (style, severity) = match is_open {
            true => (Style::new(), severity_style(found.finding.severity, theme)),
            false => (theme.muted, theme.muted),
        };
        let mut row = Text::from(Span::styled(format!("{:<5}", found.id), severity));
        row.extend(
            signs
                .into_iter()
                .flat_map(|sign| fit(finding_sign(sign, theme), step).spans),
        );
        row.push_span(" ");
        let mut place = Vec::new();
        if width >= 80 {
            let name = found.finding.severity.name();
            row.push_span(Span::styled(format!("{name:<11}"), severity));
            place.extend(found.finding.place().map(|at| safe(&at, theme.muted)));
        }
        row.push_span(safe(&found.finding.title, style));
        let note = Span::styled("  in the last fix", theme.warning);
        if found.on_fixed_lines && is_open && row.width() + note.width() <= width {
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

fn attempts(task: &Task, sheet: &mut Sheet, look: &Look) {
    let theme = look.theme;
    if task.attempts.is_empty() || task.is_attempt {
        return;
    }
    sheet.heading("Attempts", theme);
    for attempt in task.attempt_summaries() {
        let mut notes = vec![safe(&attempt.in_words(), Style::new())];
        notes.extend((attempt.is_chosen).then(|| Span::styled("★ chosen", theme.accent)));
        let mut row = Text::from(Span::styled(format!(" {:<4}", attempt.number), theme.muted));
        row.extend(look.joined(notes).spans);
        sheet.rows.push(row);
    }
}

/// One line for each round, and for each that a re-run replaced.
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
        row.extend((step.attempt).map(|it| Span::styled(format!("attempt {it}  "), theme.muted)));
        let ran = step.location.iter().filter(|it| !it.is_waiting);
        let who = Vec::from_iter(step.by().into_iter().chain(ran.map(ToString::to_string)));
        row.extend((!who.is_empty()).then(|| safe(&who.join(" "), theme.muted)));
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
        Some(now) if let Some(then) = round.blocking_at_review().filter(|then| *then != now) => {
            format!("{then} blocking, now {now}").into()
        }
        _ if round.is_clean() => Span::styled("clean", theme.good),
        _ if round.awaits_confirming() => Span::styled("not confirmed yet", theme.warning),
        Some(blocking) => format!("{blocking} blocking").into(),
        None => count(review.findings.len(), "finding").into(),
    }];
    let changes = round.counts_at_review.iter().flat_map(|counts| {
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
        Work::Feedback => "feedback",
    }
}
