//! Pure: review reports and their readers, finding identity, counts and the trend.

mod identity;
mod read;
mod report;
mod tally;
mod terms;
#[cfg(test)]
mod tests;
mod track;
mod trend;
mod write;

pub use read::{
    MAX_REVIEW_BYTES, dropped_blockers, read, read_fixes, read_lessons, read_under, schema,
};
pub use report::*;
pub use tally::{Dismissals, FindingStatus, Outcome, RoundCounts, findings_json, tally};
pub use track::{Changes, Review, Tracked, track};
pub use trend::{Point, Trend, TrendKind, rounds_without_new_low, trend};
pub use write::to_markdown;
