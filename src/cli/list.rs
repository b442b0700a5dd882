//! `loopdeck list`.

use std::io::Write;
use std::time::Duration;

use color_eyre::eyre::Result;

use super::json;
use super::output::{self, BAD, BOLD, PLAIN, plain};
use crate::deck::Deck;
use crate::task::Row;
use crate::text::{dollars, one_line, truncate};

/// A list waits this long for trial merges; the dashboard finishes them in the background.
const FORECAST_TIME: Duration = Duration::from_secs(1);
/// So that a script which lists in a loop does not hammer GitHub.
const PULL_REQUEST_AGE: Duration = Duration::from_secs(30);

pub fn run(deck: &Deck, as_json: bool, out: &mut impl Write) -> Result<()> {
    if let Err(error) = deck.refresh_pull_requests(PULL_REQUEST_AGE) {
        output::warn(&format!("{error:#}"));
    }
    let rows = deck.rows()?;
    let forecast = deck.forecast(&rows, FORECAST_TIME);
    if forecast.is_partial {
        output::warn(
            "the conflict forecast is incomplete, so there may be more conflicts than are listed",
        );
    }
    if as_json {
        let one = |row: &Row| {
            let mut one = match deck.task(&row.id) {
                Ok(task) => json::task(deck, &task.row(), Some(&task), false),
                Err(_) => json::task(deck, row, None, false),
            };
            one["conflicts"] = forecast
                .conflicts
                .get(&row.id)
                .cloned()
                .unwrap_or_default()
                .into();
            one["conflicts_are_partial"] = forecast.is_partial.into();
            one
        };
        return output::json(out, &rows.iter().map(one).collect::<Vec<_>>());
    }
    if rows.is_empty() {
        output::say("No tasks yet. `loopdeck add \"what to do\"` starts one.");
        return Ok(());
    }
    let cells = |row: &Row| {
        let ahead = (forecast.conflicts.get(&row.id))
            .map(|others| format!("; will conflict with {}", truncate(&others.join(", "), 60)));
        let caution = match &row.cautions[..] {
            _ if row.status.has_ended() => String::new(),
            [] => String::new(),
            [only] => format!("; caution: {}", truncate(&one_line(only), 80)),
            [first, ..] => {
                let first = truncate(&one_line(first), 60);
                format!("; {} cautions: {first}; …", row.cautions.len())
            }
        };
        vec![
            (BOLD, row.id.to_string()),
            (output::style_of(row.status), row.status.label()),
            plain(format!("{}/{}", row.round, row.round_limit)),
            plain(output::counts(row)),
            (
                if row.trend.kind.is_thrash() {
                    BAD
                } else {
                    PLAIN
                },
                row.trend.kind.name().to_owned(),
            ),
            plain(row.usage.cost_usd.map_or("-".to_owned(), dollars)),
            plain(truncate(&row.summary, 80) + &caution + &ahead.unwrap_or_default()),
        ]
    };
    let headings = [
        "TASK", "STATE", "ROUND", "BLOCKING", "TREND", "COST", "SUMMARY",
    ];
    Ok(output::table(
        out,
        "",
        &headings,
        rows.iter().map(cells).collect(),
    )?)
}
