//! Stacked bars, counts and the findings-by-round grid, as lines of text.

use std::io::IsTerminal;

use crossterm::style::{Color, Stylize};
use unicode_width::UnicodeWidthStr;

use super::Round;
use crate::cli::output::wants_colour;
use crate::review::chart::{self, History, Layer, Sign};
use crate::review::{FindingStatus, Severity, Trend, TrendKind};
use crate::text::{count, one_line, truncate};

const BAR_ROWS: usize = 8;
const GRID_ROWS: usize = 40;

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
            colour: wants_colour(&std::io::stdout()),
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
        let stacks: Vec<Vec<Layer>> = (rounds.iter())
            .map(|round| {
                round
                    .counts()
                    .map_or_else(Vec::new, |counts| chart::bar(counts, most, height))
            })
            .collect();
        let fill =
            |layer: Layer, width| self.paint(&layer.fill().repeat(width), layer_colour(layer));
        let mut legend = (Layer::ALL.into_iter().rev())
            .filter(|layer| stacks.iter().flatten().any(|used| used == layer))
            .map(|layer| format!("   {} {}", fill(layer, 1), layer.name()));
        let mut lines = Vec::new();
        for row in (0..=height).rev() {
            let mut line = " ".repeat(6);
            for (round, stack) in rounds.iter().zip(&stacks) {
                line += &match stack.get(row) {
                    Some(layer) => format!(" {}", fill(*layer, width)),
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

    fn grid(&self, rounds: &[Round]) -> Vec<String> {
        let width = rounds.len().to_string().len();
        let rounds = Self::latest(rounds, self.columns.saturating_sub(50), width + 1);
        let blocking = &Severity::BLOCKING_BY_DEFAULT[..];
        let reviewed = (rounds.iter().map(|round| round.read.as_ref().ok()))
            .map(|read| read.map(|(review, counts)| (review, counts, blocking)));
        let rows = chart::histories(&reviewed.collect::<Vec<_>>());
        let Some(id_width) = rows.iter().map(|row| row.found.id.to_string().len()).max() else {
            return Vec::new();
        };

        let numbers: String = rounds
            .iter()
            .map(|round| format!(" {:>width$}", round.number))
            .collect();
        let lead = id_width + 12;
        let room = self.columns.saturating_sub(lead + numbers.len() + 2);
        let mut lines = vec![self.paint(&format!("{:lead$}{numbers}", "FINDING"), Color::DarkGrey)];
        let sign = |sign: Sign, width: usize| {
            self.paint(&format!("{:>width$}", sign.glyph()), sign_colour(sign))
        };
        for History { found, signs, .. } in rows.iter().take(GRID_ROWS) {
            let (id, latest) = (found.id, &found.finding);
            let cell = |(round, mark): (&Round, &Sign)| match round.read {
                Ok(_) => format!(" {}", sign(*mark, width)),
                Err(_) => " ".repeat(width + 1),
            };
            let marks: String = rounds.iter().zip(signs).map(cell).collect();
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
        let statuses = [
            FindingStatus::New,
            FindingStatus::Carried,
            FindingStatus::Returned,
        ];
        let legend = statuses
            .map(Sign::Reported)
            .into_iter()
            .chain([Sign::Resolved]);
        let legend: Vec<_> = legend
            .map(|it| format!("{} {}", sign(it, 1), it.name()))
            .collect();
        lines.extend([String::new(), legend.join("   ")]);
        lines
    }
}

fn layer_colour(layer: Layer) -> Color {
    match layer {
        Layer::New => Color::Red,
        Layer::Carried => Color::Yellow,
        Layer::Returned => Color::Magenta,
        Layer::Unmet => Color::Cyan,
    }
}

fn sign_colour(sign: Sign) -> Color {
    match sign {
        Sign::Reported(FindingStatus::New) => layer_colour(Layer::New),
        Sign::Reported(FindingStatus::Carried) | Sign::Unconfirmed => layer_colour(Layer::Carried),
        Sign::Reported(FindingStatus::Returned) => layer_colour(Layer::Returned),
        Sign::Resolved => Color::Green,
        Sign::Reported(_) | Sign::Absent => Color::DarkGrey,
    }
}
