//! The slow reads, which run git or ask GitHub, on a thread of their own.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::app::Message;
use super::background::MessageSender;
use super::settings::Choices;
use crate::deck::{Deck, Forecast};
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

/// Requests that pile up while it works count as one.
pub fn run(deck: &Deck, requests: &Receiver<SlowRefresh>, sender: &MessageSender) {
    let mut rows: Vec<Row> = Vec::new();
    let mut sent = Forecast::default();
    let mut is_done = true;
    loop {
        let wait = match is_done {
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
                SlowRefresh::Choices => reconfigured = true,
                SlowRefresh::Tasks(open) => (rows, is_done) = (open, false),
            }
        }
        if reconfigured {
            let _ = sender.send(Message::Choices(Choices::load(deck)));
        }
        if !is_done {
            let forecast = deck.forecast(&rows, WORK);
            is_done = !forecast.ran_out_of_time;
            if forecast != sent {
                sent = forecast.clone();
                let _ = sender.send(Message::Forecast(forecast));
            }
        }
        let has_pull_request = rows.iter().any(|row| row.status == Status::PrOpen);
        if has_pull_request && let Err(error) = deck.refresh_pull_requests(PULL_REQUEST_AGE) {
            let _ = sender.send(Message::Problem(format!("{error:#}")));
        }
        thread::sleep(REST);
    }
}
