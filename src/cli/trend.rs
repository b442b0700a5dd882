//! `loopdeck trend FILE...`: the counts and trend of review files, with no repository.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;
use crossterm::style::{Color, Stylize};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::review::{
    self, Dismissals, Finding, FindingId, Outcome, Point, Report, Review, Severity, Standing,
    Tally, Trend, TrendKind,
};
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

struct Round {
    number: u32,
    file: String,
    /// Or why the file is unreadable.
    read: Result<(Review, Tally), String>,
}

impl Round {
    fn tally(&self) -> Option<&Tally> {
        self.read.as_ref().ok().map(|(_, tally)| tally)
    }
}

/// Returns whether every file was readable.
pub fn run(files: &[PathBuf], json: bool, out: &mut impl Write) -> Result<bool> {
    let rounds = rounds(files);
    let trend = trend(&rounds);
    if json {
        let rounds: Vec<Value> = rounds.iter().map(round_json).collect();
        writeln!(out, "{:#}", json!({"rounds": rounds, "trend": trend}))?;
    } else {
        write!(out, "{}", Screen::of_stdout().chart(&rounds, &trend))?;
    }
    for round in &rounds {
        if let Err(cause) = &round.read {
            eprintln!(
                "{} is unreadable and left out of the trend: {cause}",
                one_line(&round.file)
            );
        }
    }
    Ok(rounds.iter().all(|round| round.read.is_ok()))
}

fn load(path: &Path) -> Result<Report, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| {
            file.take(review::MAX_REVIEW_BYTES as u64 + 1)
                .read_to_end(&mut bytes)
        })
        .map_err(|error| format!("it cannot be opened: {error}"))?;
    review::read(&bytes, &[]).map_err(|cause| cause.to_string())
}

fn rounds(files: &[PathBuf]) -> Vec<Round> {
    let (mut reviews, mut loaded, mut next_id) = (Vec::new(), Vec::new(), 1);
    for file in files {
        loaded.push(load(file).map(|report| {
            let earlier: Vec<&Review> = reviews.iter().collect();
            let review = review::track(report, &earlier, None, FindingId(next_id));
            next_id = review
                .findings
                .iter()
                .fold(next_id, |next, found| next.max(found.id.0 + 1));
            reviews.push(review);
            reviews.len() - 1
        }));
    }
    let blocking = &Severity::BLOCKING_BY_DEFAULT[..];
    let counted: Vec<_> = reviews.iter().map(|review| (review, blocking)).collect();
    let tallies = review::tally(&counted, &Dismissals::default());
    (files.iter().zip(loaded).zip(1..))
        .map(|((file, loaded), number)| Round {
            number,
            file: file.display().to_string(),
            read: loaded.map(|at| (reviews[at].clone(), tallies[at].clone())),
        })
        .collect()
}

fn trend(rounds: &[Round]) -> Trend {
    // A clean review says nothing about an unreadable one after it.
    let latest_is_known = rounds.last().is_some_and(|round| round.read.is_ok());
    let points: Vec<Point> = (rounds.iter())
        .filter_map(|round| {
            let tally = round.tally()?;
            let clean = latest_is_known && tally.outcome == Outcome::Clean;
            Some(Point {
                round: round.number,
                tally,
                clean,
            })
        })
        .collect();
    review::trend(&points, None)
}

fn round_json(round: &Round) -> Value {
    let (read, tally) = (round.read.as_ref().ok(), round.tally());
    let mut value = json!({
        "number": round.number,
        "file": round.file,
        "commit": null,
        "gate": "none",
        "verdict": read.map(|(review, _)| review.verdict),
        "blocking": tally.map(|tally| tally.blocking),
        "new": tally.map(|tally| tally.new),
        "carried": tally.map(|tally| tally.carried),
        "returned": tally.map(|tally| tally.returned),
        "resolved": tally.map(|tally| tally.resolved.len()),
        "criteria": read.map_or(&[][..], |(review, _)| &review.criteria),
        "findings": read.map_or_else(Vec::new, |(review, tally)| review::findings_json(review, tally)),
    });
    if let Err(cause) = &round.read {
        value["error"] = json!(cause);
    }
    value
}

struct Screen {
    columns: usize,
    colour: bool,
}

impl Screen {
    fn of_stdout() -> Self {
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

    fn chart(&self, rounds: &[Round], trend: &Trend) -> String {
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
            .filter_map(Round::tally)
            .map(|tally| tally.blocking)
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
                    .tally()
                    .map_or_else(Vec::new, |tally| stack(tally, most, height))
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
                            .tally()
                            .map_or("?".into(), |tally| tally.blocking.to_string());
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
            let Ok((review, tally)) = &round.read else {
                continue;
            };
            for (tracked, standing) in review.findings.iter().zip(&tally.standings) {
                let latest = &tracked.finding;
                let blank = || History {
                    latest,
                    marks: vec![ABSENT; rounds.len()],
                };
                let history = histories.entry(tracked.id).or_insert_with(blank);
                history.latest = latest;
                history.marks[at] = match standing {
                    _ if !Severity::BLOCKING_BY_DEFAULT.contains(&latest.severity) => MINOR,
                    Standing::Returned => RETURNED,
                    _ => OPEN,
                };
            }
            for id in &tally.resolved {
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
fn stack(tally: &Tally, most: usize, height: usize) -> Vec<usize> {
    let sizes = [tally.carried, tally.returned, tally.new, tally.unmet.len()];
    let mut cells = sizes.map(|size| (size * height).div_ceil(most));
    while cells.iter().sum::<usize>() > (tally.blocking * height).div_ceil(most) {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// One file for each review; a review is its findings' titles, and "?" is an unreadable one.
    fn rounds_of(reviews: &[&str]) -> Vec<Round> {
        let folder = tempfile::tempdir().unwrap();
        let write = |(titles, number): (&&str, u32)| {
            let path = folder.path().join(format!("r{number}.md"));
            let items: String = titles
                .split(", ")
                .map(|title| format!("- {title}\n"))
                .collect();
            let text = if *titles == "?" {
                String::new()
            } else {
                format!("## Critical\n{items}")
            };
            std::fs::write(&path, text).unwrap();
            path
        };
        let mut rounds = rounds(&reviews.iter().zip(1..).map(write).collect::<Vec<_>>());
        for round in &mut rounds {
            round.file = format!("r{}.md", round.number);
        }
        rounds
    }

    #[test]
    fn the_chart_shows_thrash_without_colour() {
        let rounds = rounds_of(&[
            "quotes not escaped, header written twice",
            "quotes not escaped, BOM on append",
            "?",
            "quotes not escaped, header written twice, dates lose their zone",
        ]);
        let screen = Screen {
            columns: 80,
            colour: false,
        };
        let expected = "\
! THRASH, oscillating: F2 returned in round 4

                 3   █ new
        2  2    ██   ▚ returned
       ██ ██    ▚▚   ▒ carried
       ██ ▒▒  ? ▒▒
      ─────────────
round   1  2  3  4

ROUND  VERDICT           BLOCKING  NEW  CARRIED  RETURNED  RESOLVED  FILE
    1  REQUEST_CHANGES          2    2        0         0         0  r1.md
    2  REQUEST_CHANGES          2    1        1         0         1  r2.md
    3  unreadable               ?    ?        ?         ?         ?  r3.md
    4  REQUEST_CHANGES          3    1        1         1         1  r4.md

FINDING        1 2 3 4
F1 CRITICAL    ● ● ? ●  quotes not escaped
F2 CRITICAL    ● ✓ ? ↺  header written twice
F4 CRITICAL    · · ? ●  dates lose their zone
F3 CRITICAL    · ● ? ✓  BOM on append

● open   ↺ returned   ✓ resolved   ○ not blocking
";
        assert_eq!(screen.chart(&rounds, &trend(&rounds)), expected);
    }

    #[test]
    fn an_unreadable_last_file_is_neither_zero_nor_clean() {
        assert_eq!(
            trend(&rounds_of(&["a leak", "None."])).kind,
            TrendKind::Clean
        );
        let rounds = rounds_of(&["a leak", "None.", "?"]);
        assert_ne!(trend(&rounds).kind, TrendKind::Clean);
        let (first, last) = (round_json(&rounds[0]), round_json(&rounds[2]));
        assert_eq!(
            (&first["findings"][0]["id"], &first["findings"][0]["status"]),
            (&json!("F1"), &json!("new"))
        );
        assert_eq!(
            (&last["blocking"], &last["error"]),
            (&Value::Null, &json!("it is empty"))
        );
    }
}
