//! `loopdeck list`.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use color_eyre::eyre::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::json;
use super::output::{self, BAD, BOLD, PLAIN, WARNING, plain};
use crate::deck::{Decks, Repository};
use crate::ids::TaskId;
use crate::task::{News, Reason, Row, Status, Task, place_to_land};
use crate::text::{dollars, one_line, truncate};
use crate::threads::each_at_once;

/// A list waits this long for trial merges; the dashboard finishes them in the background.
const FORECAST_TIME: Duration = Duration::from_secs(1);
/// So that a script which lists in a loop does not hammer GitHub.
const PULL_REQUEST_AGE: Duration = Duration::from_secs(30);
const ROUNDS_LISTED: usize = 7;

/// A row, with all that is said beside it.
struct Listed<'a> {
    repository: &'a Repository,
    row: Row,
    conflicts: Option<Vec<String>>,
    /// As text, which is far smaller than the task that it is made from.
    json: Option<String>,
}

fn gather(repository: &Repository, as_json: bool) -> Vec<Listed<'_>> {
    let deck = repository.deck.as_ref();
    if let Some(Err(error)) = deck.map(|it| it.refresh_pull_requests(PULL_REQUEST_AGE)) {
        output::warn(&format!("{error:#}"));
    }
    let rows = repository.rows();
    let forecast = deck
        .map(|it| it.forecast(&rows, FORECAST_TIME))
        .unwrap_or_default();
    if forecast.is_partial {
        output::warn(
            "the conflict forecast is incomplete, so there may be more conflicts than are listed",
        );
    }
    each_at_once(&rows, |row| {
        let deck = deck.filter(|_| as_json || row.status == Status::Ready);
        let task = deck.and_then(|deck| Some(deck.with_hand_edits(deck.task(&row.id).ok()?)));
        let mut own = task.as_ref().map_or_else(|| row.clone(), Task::row);
        own.summary = place_to_land(&own, rows.iter()).unwrap_or(own.summary);
        let is_open = |id: &TaskId| {
            rows.iter()
                .any(|it| it.id == *id && it.status != Status::Merged)
        };
        if let Some(parent) = own
            .on
            .as_ref()
            .filter(|id| own.status == Status::Ready && is_open(id))
        {
            own.summary += &format!(", on {parent}");
        }
        let conflicts = forecast.conflicts.get(&row.id).cloned();
        let json = as_json.then(|| {
            let mut one = json::task(deck, &own, task.as_ref(), false);
            one["conflicts"] = conflicts.clone().unwrap_or_default().into();
            one["conflicts_are_partial"] = forecast.is_partial.into();
            one["repository"] = repository.checkout.to_string_lossy().into();
            format!("{one:#}").replace('\n', "\n  ")
        });
        Listed {
            repository,
            row: own,
            conflicts,
            json,
        }
    })
}

pub fn run(decks: &Decks, as_json: bool, out: &mut impl Write) -> Result<()> {
    let (mut all, mut news, mut since) = (Vec::new(), News::default(), Timestamp::MAX);
    for repository in &decks.all {
        let listed = match (&repository.deck, decks.is_all) {
            // Alone, a store that cannot be read is an error, and not a row.
            (Some(deck), false) => deck.ids().map(|_| gather(repository, as_json))?,
            _ => gather(repository, as_json),
        };
        if let (Some(deck), false) = (&repository.deck, listed.is_empty()) {
            let last = deck.store().last_look();
            news.add(listed.iter().map(|it| &it.row), &last);
            since = since.min(last.at);
            deck.remember();
        }
        all.extend(listed);
    }
    if as_json {
        let mut before = "[";
        for task in all.iter().filter_map(|it| it.json.as_ref()) {
            write!(out, "{before}\n  {}", output::safe_json(task))?;
            before = ",";
        }
        return Ok(writeln!(
            out,
            "{}",
            if all.is_empty() { "[]" } else { "\n]" }
        )?);
    }
    if all.is_empty() {
        output::say("No tasks yet. `loopdeck add \"what to do\"` starts one.");
        return Ok(());
    }
    if std::io::stderr().is_terminal() {
        let words = news.in_words(since, Timestamp::now(), Some(&TimeZone::system()));
        words.into_iter().for_each(output::say);
    }
    let cells = |Listed {
                     row,
                     repository,
                     conflicts,
                     ..
                 }: &Listed| {
        let is_known = row.status == Status::Attention(Reason::Conflict);
        let ahead = (conflicts.as_ref().filter(|_| !is_known))
            .map(|others| format!("; will conflict with {}", truncate(&others.join(", "), 60)));
        let caution = match (&row.first_caution, row.cautions) {
            _ if row.status.has_ended() => String::new(),
            _ if row.status == Status::Attention(Reason::Missing) => {
                "; `loopdeck forget PATH` removes this row".to_owned()
            }
            (None, _) => String::new(),
            (Some(only), 1) => format!("; caution: {}", truncate(&one_line(only), 80)),
            (Some(first), all) => {
                let first = truncate(&one_line(first), 60);
                format!("; {all} cautions: {first}; …")
            }
        };
        vec![
            (BOLD, repository.qualified(&row.id).to_string()),
            match row.has_hand_edits {
                true => (WARNING, "ready (edited)".to_owned()),
                false => (output::style_of(row.status), row.status.label()),
            },
            plain(format!("{}/{}", row.round, row.round_limit)),
            plain(latest_counts(row)),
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
        all.iter().map(cells).collect(),
    )?)
}

/// One long history would widen every row.
fn latest_counts(row: &Row) -> String {
    let all = output::counts(row);
    match all.rmatch_indices(' ').nth(ROUNDS_LISTED - 1) {
        Some((at, _)) => format!("…{}", &all[at..]),
        None => all,
    }
}
