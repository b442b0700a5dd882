//! Stacked bars, counts and the findings-by-round grid, as lines of text.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use crossterm::style::{Color, Stylize};
use unicode_width::UnicodeWidthStr;

use super::Round;
use crate::review::{Finding, FindingId, FindingStatus, RoundCounts, Severity, Trend, TrendKind};
use crate::text::{count, one_line, truncate};

const BAR_ROWS: usize = 8;
const GRID_ROWS: usize = 40;
/// From the bottom of a bar to its top.
const LAYERS: [(&str, &str, Color); 4] = [
    ("▒", "carried", Color::Yellow),
    ("▚", "returned", Color::Magenta),
    ("█", "new", Color::Red),
    ("░", "unmet criteria", Color::Cyan),
];

pub struct Screen {
    pub columns: usize,
    pub colour: bool,
}

impl Screen {
    pub fn of_stdout() -> Self {
        let terminal = std::io::stdout().is_terminal();
        let size = terminal
            .then(crossterm::terminal::size)
            .and_then(Result::ok);
        Self {
            columns: size
                .map(|(columns, _)| columns.into())
                .filter(|columns| *columns > 0)
                .unwrap_or(100),
            colour: terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        }
    }

    fn paint(&self, text: &str, colour: Color) -> String {
        match self.colour {
            true => text.with(colour).to_string(),
            false => text.to_owned(),
        }
    }

    pub(super) fn chart(&self, rounds: &[Round], trend: &Trend) -> String {
        let (name, colour) = match trend.kind {
            kind if kind.is_thrash() => (format!("! THRASH, {}", kind.name()), Color::Red),
            kind @ (TrendKind::Clean | TrendKind::Converging) => (kind.name().into(), Color::Green),
            kind => (kind.name().into(), Color::Yellow),
        };
        let headline = vec![format!("{}: {}", self.paint(&name, colour), trend.reason)];
        let parts = [
            headline,
            self.bars(rounds),
            self.table(rounds),
            self.grid(rounds),
        ];
        let parts = parts.iter().filter(|lines| !lines.is_empty());
        let text = |lines: &Vec<String>| {
            lines
                .iter()
                .map(|line| format!("{}\n", line.trim_end()))
                .collect()
        };
        parts.map(text).collect::<Vec<String>>().join("\n")
    }

    /// The latest rounds that fit in `columns`, at `each` columns a round.
    fn latest(rounds: &[Round], columns: usize, each: usize) -> &[Round] {
        &rounds[rounds.len().saturating_sub((columns / each).max(1))..]
    }

    fn bars(&self, rounds: &[Round]) -> Vec<String> {
        let most = rounds
            .iter()
            .filter_map(Round::counts)
            .map(|counts| counts.blocking)
            .max();
        let Some(most @ 1..) = most else {
            return Vec::new();
        };
        let width = most.max(rounds.len()).to_string().len().max(2);
        let rounds = Self::latest(rounds, self.columns.saturating_sub(30), width + 1);
        let height = most.min(BAR_ROWS);
        let stacks: Vec<Vec<usize>> = (rounds.iter())
            .map(|round| {
                round
                    .counts()
                    .map_or_else(Vec::new, |counts| stack(counts, most, height))
            })
            .collect();
        let mut legend = (LAYERS.iter().enumerate().rev())
            .filter(|(layer, _)| stacks.iter().flatten().any(|used| used == layer))
            .map(|(_, (glyph, name, colour))| format!("   {} {name}", self.paint(glyph, *colour)));
        let mut lines = Vec::new();
        for row in (0..=height).rev() {
            let mut line = " ".repeat(6);
            for (round, stack) in rounds.iter().zip(&stacks) {
                line += &match stack.get(row).map(|layer| LAYERS[*layer]) {
                    Some((glyph, _, colour)) => {
                        format!(" {}", self.paint(&glyph.repeat(width), colour))
                    }
                    None if row == stack.len() => {
                        let count = round
                            .counts()
                            .map_or("?".into(), |counts| counts.blocking.to_string());
                        format!(" {count:>width$}")
                    }
                    None => " ".repeat(width + 1),
                };
            }
            lines.push(line + &legend.next().unwrap_or_default());
        }
        let numbers: String = rounds
            .iter()
            .map(|round| format!(" {:>width$}", round.number))
            .collect();
        lines.push(format!(
            "      {}{}",
            "─".repeat(numbers.len() + 1),
            legend.collect::<String>()
        ));
        lines.push(format!("round {numbers}"));
        lines
    }

    fn table(&self, rounds: &[Round]) -> Vec<String> {
        let header = "ROUND  VERDICT           BLOCKING  NEW  CARRIED  RETURNED  RESOLVED  FILE";
        let rows = rounds.iter().map(|round| {
            let (verdict, [blocking, new, carried, returned, resolved]) = match &round.read {
                Ok((review, t)) => {
                    let counts = [t.blocking, t.new, t.carried, t.returned, t.resolved.len()];
                    (review.verdict.name(), counts.map(|count| count.to_string()))
                }
                Err(_) => ("unreadable", ["?"; 5].map(String::from)),
            };
            let (number, file) = (round.number, one_line(&round.file));
            format!("{number:>5}  {verdict:<16}  {blocking:>8}  {new:>3}  {carried:>7}  {returned:>8}  {resolved:>8}  {file}")
        });
        [self.paint(header, Color::DarkGrey)]
            .into_iter()
            .chain(rows)
            .collect()
    }

    /// A row for each finding that ever blocked: those still open first, then by severity.
    fn grid(&self, rounds: &[Round]) -> Vec<String> {
        let width = rounds.len().to_string().len();
        let rounds = Self::latest(rounds, self.columns.saturating_sub(50), width + 1);
        let mut histories: BTreeMap<FindingId, History> = BTreeMap::new();
        for (at, round) in rounds.iter().enumerate() {
            let Ok((review, counts)) = &round.read else {
                continue;
            };
            for (tracked, standing) in review.findings.iter().zip(&counts.statuses) {
                let latest = &tracked.finding;
                let blank = || History {
                    latest,
                    marks: vec![ABSENT; rounds.len()],
                };
                let history = histories.entry(tracked.id).or_insert_with(blank);
                history.latest = latest;
                history.marks[at] = match standing {
                    _ if !Severity::BLOCKING_BY_DEFAULT.contains(&latest.severity) => MINOR,
                    FindingStatus::Returned => RETURNED,
                    _ => OPEN,
                };
            }
            for id in &counts.resolved {
                histories
                    .entry(*id)
                    .and_modify(|history| history.marks[at] = RESOLVED);
            }
        }
        let blocks = |mark: &Mark| [OPEN, RETURNED].contains(mark);
        let mut rows: Vec<_> = histories
            .iter()
            .filter(|(_, history)| history.marks.iter().any(blocks))
            .collect();
        rows.sort_by_key(|(_, history)| {
            (
                !history.marks.last().is_some_and(blocks),
                history.latest.severity,
            )
        });
        let Some(id_width) = rows.iter().map(|(id, _)| id.to_string().len()).max() else {
            return Vec::new();
        };

        let numbers: String = rounds
            .iter()
            .map(|round| format!(" {:>width$}", round.number))
            .collect();
        let lead = id_width + 12;
        let room = self.columns.saturating_sub(lead + numbers.len() + 2);
        let mut lines = vec![self.paint(&format!("{:lead$}{numbers}", "FINDING"), Color::DarkGrey)];
        for (id, History { latest, marks }) in rows.iter().take(GRID_ROWS) {
            let cell = |(round, (glyph, _, colour)): (&Round, &Mark)| {
                let glyph = if round.read.is_ok() { glyph } else { "?" };
                format!(" {}", self.paint(&format!("{glyph:>width$}"), *colour))
            };
            let marks: String = rounds.iter().zip(marks).map(cell).collect();
            let place = latest.place().unwrap_or_default();
            let place = truncate(
                &one_line(place.rsplit('/').next().unwrap_or_default()),
                room / 2,
            );
            let title = truncate(
                &one_line(&latest.title),
                room.saturating_sub(place.width() + 2),
            );
            let (severity, place) = (latest.severity.name(), self.paint(&place, Color::DarkGrey));
            lines.push(format!(
                "{id:<id_width$} {severity:<11}{marks}  {title}  {place}"
            ));
        }
        if rows.len() > GRID_ROWS {
            lines.push(format!(
                "and {}; --json lists all",
                count(rows.len() - GRID_ROWS, "more finding")
            ));
        }
        let legend = [OPEN, RETURNED, RESOLVED, MINOR]
            .map(|(glyph, name, colour)| format!("{} {name}", self.paint(glyph, colour)));
        lines.extend([String::new(), legend.join("   ")]);
        lines
    }
}

type Mark = (&'static str, &'static str, Color);

const OPEN: Mark = ("●", "open", Color::Red);
const RETURNED: Mark = ("↺", "returned", Color::Magenta);
const RESOLVED: Mark = ("✓", "resolved", Color::Green);
const MINOR: Mark = ("○", "not blocking", Color::DarkGrey);
const ABSENT: Mark = ("·", "absent", Color::DarkGrey);

struct History<'a> {
    latest: &'a Finding,
    marks: Vec<Mark>,
}

/// The layer of each cell of a bar, from the bottom. Scaled down, a thin layer keeps a cell if it can.
fn stack(counts: &RoundCounts, most: usize, height: usize) -> Vec<usize> {
    let sizes = [
        counts.carried,
        counts.returned,
        counts.new,
        counts.unmet.len(),
    ];
    let mut cells = sizes.map(|size| (size * height).div_ceil(most));
    while cells.iter().sum::<usize>() > (counts.blocking * height).div_ceil(most) {
        cells
            .iter_mut()
            .max()
            .into_iter()
            .for_each(|thickest| *thickest -= 1);
    }
    (0..LAYERS.len())
        .flat_map(|layer| std::iter::repeat_n(layer, cells[layer]))
        .collect()
}
