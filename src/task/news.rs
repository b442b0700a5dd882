//! What has happened since a person last looked.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::*;
use crate::text::dollars;

/// The default is never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LastLook {
    pub at: Timestamp,
    /// What all tasks had cost by then.
    pub spent: f64,
}

impl LastLook {
    pub fn of<'a>(rows: impl Iterator<Item = &'a Row>, at: Timestamp) -> Self {
        let spent = rows.filter_map(|row| row.usage.cost_usd).sum();
        Self { at, spent }
    }

    /// A task at work changes all the time, so it is news only once it has stopped.
    pub fn has_missed(&self, row: &Row) -> bool {
        row.updated_at > self.at && !row.status.is_busy()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct News {
    pub landed: usize,
    pub ready: usize,
    pub stopped: usize,
    pub spent: f64,
}

impl News {
    /// Adds what one repository's tasks did.
    pub fn add<'a>(&mut self, rows: impl Iterator<Item = &'a Row> + Clone, last: &LastLook) {
        for row in rows.clone().filter(|row| last.has_missed(row)) {
            match row.status {
                Status::Merged | Status::PrOpen => self.landed += 1,
                Status::Ready => self.ready += 1,
                Status::Discarded | Status::Attention(Reason::Missing) => {}
                _ => self.stopped += 1,
            }
        }
        self.spent += (LastLook::of(rows, last.at).spent - last.spent).max(0.0);
    }

    /// "Since 18:02: 3 landed, 2 ready, 1 stopped, $4.20 spent", unless no task has stopped.
    pub fn in_words(
        &self,
        since: Timestamp,
        now: Timestamp,
        zone: Option<&TimeZone>,
    ) -> Option<String> {
        let Self {
            landed,
            ready,
            stopped,
            spent,
        } = *self;
        if landed + ready + stopped == 0 {
            return None;
        }
        let local = |zone: &TimeZone| [since, now].map(|it| it.to_zoned_datetime(zone.clone()));
        let since = match (zone.map(local), now.duration_since(since).as_hours()) {
            _ if since == Timestamp::default() => "So far".to_owned(),
            (None, _) => "Since you looked".to_owned(),
            (Some([then, now]), _) if then.date() == now.date() => {
                then.strftime("Since %R").to_string()
            }
            (Some([then, _]), ..144) => then.strftime("Since %a %R").to_string(),
            (Some([then, _]), _) => then.strftime("Since %F").to_string(),
        };
        // Sums of the same costs in another order differ in their last digits.
        let spent = (spent > 1e-6).then(|| format!(", {} spent", dollars(spent)));
        let spent = spent.unwrap_or_default();
        Some(format!(
            "{since}: {landed} landed, {ready} ready, {stopped} stopped{spent}"
        ))
    }
}
