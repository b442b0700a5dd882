//! The slow reads, which run git or ask GitHub, on a thread of their own.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::app::Message;
use super::background::MessageSender;
use super::settings::Choices;
use crate::deck::{Decks, Forecast};
use crate::task::{Row, Status};

/// Forecasts may take a fifth of the time, so that they never slow the loops.
const WORK: Duration = Duration::from_millis(400);
const REST: Duration = Duration::from_millis(1_600);
const PULL_REQUEST_AGE: Duration = Duration::from_secs(120);

pub enum SlowRefresh {
    /// The config or the checked-out branch may have changed.
    Choices,
    /// The open tasks, of which one or a base has moved.
    Tasks(Vec<Row>),
}

#[derive(Default)]
struct Known {
    rows: Vec<Row>,
    sent: Forecast,
    is_due: bool,
    is_reconfigured: bool,
}

/// A request names its repository's prefix. Those that pile up while it works count as one.
pub fn run(decks: &Decks, requests: &Receiver<(String, SlowRefresh)>, sender: &MessageSender) {
    let mut all = BTreeMap::<String, Known>::new();
    loop {
        let wait = match all.values().any(|it| it.is_due) {
            true => Duration::ZERO,
            false => PULL_REQUEST_AGE,
        };
        let first = match requests.recv_timeout(wait) {
            Err(RecvTimeoutError::Disconnected) => return,
            request => request.ok(),
        };
        for (prefix, request) in first.into_iter().chain(requests.try_iter()) {
            let known = all.entry(prefix).or_default();
            match request {
                SlowRefresh::Choices => known.is_reconfigured = true,
                SlowRefresh::Tasks(open) => (known.rows, known.is_due) = (open, true),
            }
        }
        let (start, due) = (Instant::now(), all.values().filter(|it| it.is_due).count());
        for repository in &decks.all {
            let prefix = &repository.prefix;
            let (Some(deck), Some(known)) = (&repository.deck, all.get_mut(prefix)) else {
                continue;
            };
            if std::mem::take(&mut known.is_reconfigured) {
                let _ = sender.send(Message::Choices(prefix.clone(), Choices::load(deck)));
            }
            if known.is_due && (due == 1 || start.elapsed() < WORK) {
                let forecast = deck.forecast(&known.rows, WORK);
                known.is_due = forecast.ran_out_of_time;
                if forecast != known.sent {
                    known.sent = forecast.clone();
                    let _ = sender.send(Message::Forecast(prefix.clone(), forecast));
                }
            }
            let has_pull_request = known
                .rows
                .iter()
                .any(|row| row.status == Status::PrOpen || row.may_reopen);
            if has_pull_request && let Err(error) = deck.refresh_pull_requests(PULL_REQUEST_AGE) {
                let _ = sender.send(Message::Problem(format!("{error:#}")));
            }
        }
        thread::sleep(REST);
    }
}
