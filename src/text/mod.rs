//! Pure: text from outside, made fit to store, parse and show.

mod decode;
pub mod os_path;
mod safe;
mod words;

pub use decode::decode;
pub use safe::{changes_direction, one_line, printable, without_controls};
pub use words::{count, dollars, listed, short_duration, truncate};
