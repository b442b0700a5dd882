//! The slow reads, which run git or ask GitHub, on a thread of their own.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::app::Message;
use super::session::Post;
use super::settings::Choices;
use crate::deck::Deck;
use crate::task::{Row, Status};

/// Forecasts may take a fifth of the time, so that they never slow the loops.
const WORK: Duration = Duration::from_millis(400);
const REST: Duration = Duration::from_millis(1_600);
const PULL_REQUEST_AGE: Duration = Duration::from_secs(120);

pub enum Survey {
    /// The config or the checked-out branch may have changed.
    Choices,
    /// The open tasks, of which one or a base has moved.
    Tasks(Vec<Row>),
}

/// Requests that pile up while it works count as one.
pub fn run(deck: &Deck, requests: &Receiver<Survey>, post: &Post) {
    let mut rows: Vec<Row> = Vec::new();
    let mut sent = BTreeMap::new();
    let mut complete = true;
    loop {
        let wait = match complete {
            false => Duration::ZERO,
            true => PULL_REQUEST_AGE,
        };
        let first = match requests.recv_timeout(wait) {
            Err(RecvTimeoutError::Disconnected) => return,
            request => request.ok(),
        };
        let mut reconfigured = false;
        for request in first.into_iter().chain(requests.try_iter()) {
            match request {
                Survey::Choices => reconfigured = true,
                Survey::Tasks(open) => (rows, complete) = (open, false),
            }
        }
        if reconfigured {
            let _ = post.send(Message::Choices(Choices::load(deck)));
        }
        if !complete {
            let conflicts;
            (conflicts, complete) = conflicts_among(deck, &rows);
            if conflicts != sent {
                sent = conflicts.clone();
                let _ = post.send(Message::Conflicts(conflicts));
            }
        }
        let mut open = rows.iter().filter(|row| row.status == Status::PrOpen);
        if let Err(error) =
            open.try_for_each(|row| deck.refresh_pull_request(&row.id, PULL_REQUEST_AGE))
        {
            let _ = post.send(Message::Problem(format!("{error:#}")));
        }
        thread::sleep(REST);
    }
}

/// What each task will conflict with, and whether there was time to try everything.
fn conflicts_among(deck: &Deck, rows: &[Row]) -> (BTreeMap<String, Vec<String>>, bool) {
    let (mut forecasts, complete) = deck.forecast(rows, WORK);
    let conflicts = rows.iter().filter_map(|row| {
        let forecast = forecasts.remove(&row.id)?;
        let base = (!forecast.base.is_empty()).then(|| row.base.clone());
        Some((
            row.id.clone(),
            base.into_iter().chain(forecast.tasks).collect(),
        ))
    });
    (conflicts.collect(), complete)
}
