//! Pure: tasks as people write them, and the schedules that add them.

mod backlog;
mod draft;
mod editable;
mod front_matter;
mod list;
mod markdown;
mod schedule;
pub mod shape;
mod structured;
#[cfg(test)]
mod tests;

pub use backlog::Backlog;
pub use draft::Draft;
pub use editable::{from_editable, to_editable};
pub use front_matter::without_front_matter;
use list::text_of;
pub use list::{MAX_FILE_BYTES, check_size, read_tasks, split_hint};
pub use schedule::Schedule;
