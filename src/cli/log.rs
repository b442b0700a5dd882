//! `loopdeck log`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::Duration;

use color_eyre::eyre::{Result, bail};

use super::args;
use super::output::{self, BOLD, paint};
use crate::deck::Deck;
use crate::ids::{StepId, TaskId};
use crate::task::StepRecord;
use crate::text::{dollars, listed, printable};

const FOLLOW_PAUSE: Duration = Duration::from_millis(100);
/// A longer line is printed in pieces, so that memory stays bounded.
const MAX_PIECE: u64 = 1024 * 1024;

pub fn run(deck: &Deck, args: &args::Log, out: &mut impl Write) -> Result<()> {
    let id = &args.id;
    let mut task = deck.task(id)?;
    if let Some(number) = args
        .step
        .filter(|number| task.step(StepId(*number)).is_none())
    {
        bail!("{id} has no step {number}; it has {}", task.steps.len());
    }
    if task.steps.is_empty() && !args.follow {
        output::say(format!("{id} has not started"));
    }
    let mut missing = Vec::new();
    for number in (args.step.unwrap_or(1)..=args.step.unwrap_or(u32::MAX)).map(StepId) {
        while args.follow && task.step(number).is_none() && task.status.is_busy() {
            task = after_a_pause(deck, id, out)?;
        }
        let Some(step) = task.step(number).cloned() else {
            break;
        };
        let path = if args.prompt {
            deck.prompt_of(id, &step)
        } else {
            deck.log_of(id, &step)
        };
        let file = File::open(path);
        if args.prompt && file.is_err() && args.step.is_none() {
            continue;
        }
        if args.step.is_none() {
            writeln!(out, "{}", paint(BOLD, heading(&step)))?;
        }
        let Ok(file) = file else {
            missing.push(number.to_string());
            continue;
        };
        let mut lines = Lines {
            reader: BufReader::new(file),
            line: Vec::new(),
        };
        while args.follow && task.open_steps().any(|open| open.id == number) {
            lines.copy_to(out)?;
            task = after_a_pause(deck, id, out)?;
        }
        lines.copy_to(out)?;
        lines.finish(out)?;
    }
    out.flush()?;
    let what = if args.prompt { "prompt" } else { "log" };
    match &missing[..] {
        [] => {}
        [one] => output::say(format!("step {one} has no {what}, or it was cleaned")),
        many => output::say(format!(
            "steps {} have no {what}, or it was cleaned",
            listed(many)
        )),
    }
    Ok(())
}

fn after_a_pause(deck: &Deck, id: &TaskId, out: &mut impl Write) -> Result<crate::task::Task> {
    out.flush()?;
    std::thread::sleep(FOLLOW_PAUSE);
    deck.task(id)
}

fn heading(step: &StepRecord) -> String {
    let agent = step
        .by()
        .map(|agent| format!(" by {agent}"))
        .unwrap_or_default();
    let ran = step.location.as_ref().filter(|it| !it.is_waiting);
    let place = ran.map_or(String::new(), |it| format!(" {it}"));
    let cost = step
        .usage
        .and_then(|usage| usage.cost_usd)
        .map(|usd| format!(", {}", dollars(usd)))
        .unwrap_or_default();
    printable(&format!(
        "== step {}, round {}: {}{agent}{place}{cost}",
        step.id,
        step.round.max(1),
        step.what()
    ))
}

/// Whole lines only, since half an escape sequence or character cannot be made safe.
struct Lines {
    reader: BufReader<File>,
    line: Vec<u8>,
}

impl Lines {
    fn copy_to(&mut self, out: &mut impl Write) -> io::Result<()> {
        while self
            .reader
            .by_ref()
            .take(MAX_PIECE)
            .read_until(b'\n', &mut self.line)?
            > 0
        {
            if self.line.ends_with(b"\n") || self.line.len() as u64 >= MAX_PIECE {
                write!(out, "{}", printable(&String::from_utf8_lossy(&self.line)))?;
                self.line.clear();
            }
        }
        Ok(())
    }

    fn finish(self, out: &mut impl Write) -> io::Result<()> {
        match self.line.is_empty() {
            true => Ok(()),
            false => writeln!(out, "{}", printable(&String::from_utf8_lossy(&self.line))),
        }
    }
}
