//! Data goes to stdout and messages to stderr, in colour only on a terminal.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::OnceLock;

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};
use color_eyre::eyre::Result;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::deck::split_id;
use crate::ids::TaskId;
use crate::task::{Row, Status};
use crate::text::{changes_direction, one_line, printable};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const BUSY: Style = AnsiColor::Cyan.on_default();

static NAMED: OnceLock<Vec<TaskId>> = OnceLock::new();

/// The person has typed these ids, each with its repository.
pub fn note_qualified(ids: Vec<TaskId>) {
    NAMED.get_or_init(|| ids);
}

/// Gives the commands that `text` suggests those ids too, so that they work where this one did.
pub fn as_typed(text: &str) -> String {
    let qualified = |part: &str| {
        let mut words = Vec::from_iter(part.strip_prefix("loopdeck ")?.split(' '));
        let own = words.get_mut(1)?;
        *own = NAMED.get()?.iter().find(|it| *split_id(it).1 == **own)?;
        Some(format!("loopdeck {}", words.join(" ")))
    };
    let parts = text
        .split('`')
        .map(|part| qualified(part).unwrap_or(part.to_owned()));
    Vec::from_iter(parts).join("`")
}

pub fn stdout() -> impl Write {
    BufWriter::new(io::stdout())
}

pub fn wants_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

fn styled(is_coloured: bool, style: Style, text: impl Display) -> String {
    if is_coloured {
        format!("{style}{text}{style:#}")
    } else {
        text.to_string()
    }
}

/// `text` for stdout.
pub fn paint(style: Style, text: impl Display) -> String {
    static COLOUR: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| wants_colour(&io::stdout()));
    styled(*COLOUR, style, text)
}

pub fn style_of(status: Status) -> Style {
    match status {
        Status::Ready | Status::Merged | Status::PrOpen => GOOD,
        Status::Attention(_) | Status::Interrupted => BAD,
        Status::Parked(_) | Status::Killed => WARNING,
        Status::Running | Status::Merging => BUSY,
        Status::Queued | Status::Discarded => DIM,
    }
}

/// A message for a person. Nobody may be reading, and that is no error.
pub fn say(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&as_typed(&text.to_string())));
}

/// The line that is typed after the prompt, or `None` at the end of input.
pub fn ask(prompt: &str) -> io::Result<Option<String>> {
    let _ = write!(io::stderr(), "{} ", printable(prompt));
    let mut answer = String::new();
    let length = io::stdin().read_line(&mut answer)?;
    if !answer.ends_with('\n') {
        say("");
    }
    Ok((length > 0).then(|| answer.trim().to_owned()))
}

fn say_as(style: Style, label: &str, text: &str) {
    let _ = writeln!(
        io::stderr(),
        "{} {}",
        styled(wants_colour(&io::stderr()), style, label),
        printable(&as_typed(text))
    );
}

pub fn error(error: &color_eyre::Report) {
    say_as(BAD.bold(), "error:", &format!("{error:#}"));
}

pub fn warn(text: &str) {
    say_as(WARNING, "warning:", text);
}

/// Where a task stands, in one line.
pub fn state(row: &Row) {
    let counts = if row.counts.is_empty() {
        String::new()
    } else {
        format!(" [blocking: {}]", counts(row))
    };
    say_as(
        style_of(row.status),
        &format!("{}: {}:", row.id, row.status.label()),
        &format!("{}{counts}", row.summary),
    );
}

/// "3 1 0"; a round that is not reviewed yet is "?".
pub fn counts(row: &Row) -> String {
    let count = |count: &Option<usize>| count.map_or("?".to_owned(), |count| count.to_string());
    row.counts.iter().map(count).collect::<Vec<_>>().join(" ")
}

pub fn is_closed_pipe(error: &color_eyre::Report) -> bool {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

pub fn json(out: &mut impl Write, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value)?;
    Ok(writeln!(out, "{}", safe_json(&text))?)
}

/// JSON itself escapes only the first 32 control characters, and a terminal obeys more.
pub fn safe_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            c if ('\u{7f}'..='\u{9f}').contains(&c) || changes_direction(c) => {
                safe += &format!("\\u{:04x}", u32::from(c))
            }
            c => safe.push(c),
        }
    }
    safe
}

pub type Cell = (Style, String);

pub fn plain(text: impl Display) -> Cell {
    (PLAIN, text.to_string())
}

/// Columns as wide as their widest cell. An empty heading list prints none.
pub fn table(
    out: &mut impl Write,
    indent: &str,
    headings: &[&str],
    rows: Vec<Vec<Cell>>,
) -> io::Result<()> {
    let heading: Vec<Cell> = headings
        .iter()
        .map(|heading| (DIM, heading.to_string()))
        .collect();
    let mut rows: Vec<Vec<Cell>> = [heading]
        .into_iter()
        .filter(|row| !row.is_empty())
        .chain(rows)
        .collect();
    let mut widths: Vec<usize> = Vec::new();
    for row in &mut rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, (_, text)) in widths.iter_mut().zip(row) {
            *text = one_line(text);
            *width = text.width().max(*width);
        }
    }
    for row in rows {
        let cells = row.iter().zip(&widths).map(|((style, text), width)| {
            paint(*style, text) + &" ".repeat(width - text.width() + 2)
        });
        writeln!(out, "{indent}{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}
