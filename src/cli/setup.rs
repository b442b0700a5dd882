//! `doctor` and `tick`.

use std::io::Write;

use color_eyre::eyre::Result;

use super::Exit;
use super::output::{self, BAD, BOLD, GOOD, WARNING, plain, say};
use crate::deck::{Deck, Verdict};
use crate::text::count;
use crate::tui;

pub fn doctor(deck: &Deck, json: bool, out: &mut impl Write) -> Result<Exit> {
    let checks = deck.doctor(tui::settings_problems(deck.checkout()));
    if json {
        output::json(out, &checks)?;
    } else {
        let rows = checks.iter().map(|check| {
            let (style, word) = match check.status {
                Verdict::Ok => (GOOD, "ok"),
                Verdict::Warning => (WARNING, "warning"),
                Verdict::Problem => (BAD, "problem"),
            };
            vec![
                (style, word.to_owned()),
                (BOLD, check.name.to_owned()),
                plain(&check.detail),
            ]
        });
        output::table(out, "", &[], rows.collect())?;
    }
    out.flush()?;
    match checks
        .iter()
        .filter(|check| check.status == Verdict::Problem)
        .count()
    {
        0 => Ok(Exit::Done),
        problems => {
            say(format!("{} to fix", count(problems, "problem")));
            Ok(Exit::Failed)
        }
    }
}

/// Silent when there is nothing to do, because cron mails whatever is printed.
pub fn tick(deck: &Deck, now: Option<&str>, out: &mut impl Write) -> Result<Exit> {
    let ticked = deck.tick(now);
    ticked.notes.iter().for_each(say);
    ticked.failures.iter().for_each(output::error);
    for id in &ticked.added {
        writeln!(out, "{id}")?;
    }
    Ok(if ticked.failures.is_empty() {
        Exit::Done
    } else {
        Exit::Failed
    })
}
