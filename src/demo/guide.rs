//! The line under the demo's header, which says what to try next.

use crate::review::TrendKind;
use crate::task::{Reason, Row, Status};

/// Each fits 80 columns.
pub fn next_step(rows: &[Row]) -> String {
    let first = |status: Status| rows.iter().find(|row| row.status == status);
    let count = |test: fn(&Row) -> bool| rows.iter().filter(|row| test(row)).count();
    let is_rescued = |row: &Row| row.remedy.is_some() || row.counts.len() > THRASH_ROUNDS;
    let is_quiet = count(|row| matches!(row.status, Status::Queued | Status::Running)) == 0;
    let is_over = is_quiet && count(Row::is_plainly_ready) < 2;
    let step = if let Some(row) = first(Status::Attention(Reason::Question)) {
        format!(
            "{} has a question. Go to it with j and k; M answers.",
            row.id
        )
    } else if let Some(row) = first(Status::Attention(Reason::Thrash))
        && count(is_rescued) == 0
    {
        format!("{} is getting nowhere. Go to it; H rescues it.", row.id)
    } else if is_over && count(|row| row.status == Status::Merged) > 0 {
        "that is the whole story. n adds a task, ? lists every key, q quits.".to_owned()
    } else if is_quiet && count(Row::is_plainly_ready) > 1 {
        "d shows a diff. * and then a lands the ready tasks in one batch.".to_owned()
    } else if let Some(row) = rows.iter().find(|row| row.summary.contains("proved")) {
        format!(
            "a test proved a finding of {}. Its Findings tab has it.",
            row.id
        )
    } else if let Some(row) = rows
        .iter()
        .find(|row| row.counts.len() > 1 && row.trend.kind == TrendKind::Converging)
    {
        format!("{} is converging: each round has fewer blockers.", row.id)
    } else {
        "the agents are scripts. Watch BLOCKING: a loop is done at 0.".to_owned()
    };
    format!("Demo: {step}")
}

/// The round in which each of the scripts that thrash is stopped.
const THRASH_ROUNDS: usize = 4;
