//! Pure: review reports and their readers, finding identity, counts and the trend.

mod report;

pub use report::*;
