//! Pure: review reports and their readers, finding identity, counts and the trend.

mod changes;
pub mod chart;
mod counts;
mod identity;
mod merge;
mod read;
mod report;
mod terms;
#[cfg(test)]
mod tests;
mod track;
mod trend;
mod write;

pub use changes::{Changes, same_file};
pub use counts::{Dismissals, FindingStatus, Outcome, RoundCounts, count_rounds, findings_json};
pub use read::{
    MAX_REVIEW_BYTES, doubtful_prose, dropped_blockers, is_restatement, possible_blocker, read,
    read_fixes, read_lessons, read_restated, read_rulings, read_under, restated_schema,
    rulings_schema, schema, taken_back,
};
pub use report::*;
pub use track::track;
pub use trend::{Point, Trend, TrendKind, rounds_without_new_low, survivors, trend};
pub use write::to_markdown;
