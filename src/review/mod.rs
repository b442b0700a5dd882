//! Pure: review reports and their readers, finding identity, counts and the trend.

mod identity;
mod report;
mod tally;
mod terms;
mod track;
mod trend;

pub use report::*;
pub use tally::{Dismissals, Outcome, Standing, Tally, findings_json, tally};
pub use track::{Changes, Review, Tracked, track};
pub use trend::{Point, Trend, TrendKind, rounds_without_new_low, trend};
