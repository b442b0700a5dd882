//! Waiting for loops.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use color_eyre::eyre::Result;

use super::Deck;
use crate::ids::TaskId;
use crate::task::{Row, can_go_on};

const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A runner that is killed outright starts no successor, so a waiter does.
const SCHEDULE_EVERY: Duration = Duration::from_secs(1);

pub struct Waited {
    pub rows: Vec<Row>,
    pub timed_out: bool,
}

impl Deck {
    /// Until none of `ids` can go on without a person; with none given, every task that has not
    /// ended. `progress` hears of each change.
    pub fn wait(
        &self,
        ids: &[TaskId],
        timeout: Option<Duration>,
        mut progress: impl FnMut(&Row),
    ) -> Result<Waited> {
        let mut rows: BTreeMap<TaskId, Row> = BTreeMap::new();
        for id in ids {
            rows.insert(id.clone(), self.row(id).ok_or_else(|| self.unknown(id))?);
        }
        if ids.is_empty() {
            let open = self
                .rows()?
                .into_iter()
                .filter(|row| !row.status.has_ended() || row.runner.is_some());
            rows.extend(open.map(|row| (row.id.clone(), row)));
        }
        self.schedule()?;
        let mut is_settled = || {
            if ids.is_empty() {
                let rows_now = self.context.store.active_rows().unwrap_or_default();
                for row in rows_now.into_iter().filter(Row::is_active) {
                    rows.entry(row.id.clone()).or_insert(row);
                }
            }
            for known in rows.values_mut() {
                if let Some(row) = self.row(&known.id) {
                    if (row.status, &row.summary, &row.counts)
                        != (known.status, &known.summary, &known.counts)
                    {
                        progress(&row);
                    }
                    *known = row;
                }
            }
            !rows.values().any(|row| can_go_on(row, &|id| self.row(id)))
        };
        // A task that has just stopped may not have woken those that are stacked on it yet.
        let settled = self.poll(timeout, || {
            is_settled() && {
                let _ = self.schedule();
                is_settled()
            }
        })?;
        let mut rows: Vec<Row> = rows.into_values().collect();
        rows.sort_by_key(|row| row.added_at);
        Ok(Waited {
            rows,
            timed_out: !settled,
        })
    }

    /// False if the time ran out before `is_done`.
    pub(super) fn poll(
        &self,
        timeout: Option<Duration>,
        mut is_done: impl FnMut() -> bool,
    ) -> Result<bool> {
        let (start, mut scheduled, mut pause) = (Instant::now(), Instant::now(), FIRST_PAUSE);
        loop {
            let looked = Instant::now();
            if is_done() {
                return Ok(true);
            }
            if timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
                return Ok(false);
            }
            if scheduled.elapsed() >= SCHEDULE_EVERY {
                self.schedule()?;
                scheduled = Instant::now();
            }
            // With a thousand tasks a look is slow, and their loops need the processor more.
            std::thread::sleep(pause.max((looked.elapsed() * 9).min(SCHEDULE_EVERY)));
            pause = (pause + pause / 8).min(LONGEST_PAUSE);
        }
    }
}
