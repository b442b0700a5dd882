//! Pure: tasks as people write them, and the schedules that add them.

mod draft;
mod editable;
mod front_matter;
mod list;
mod markdown;
mod schedule;
pub mod shape;
#[cfg(test)]
mod tests;

pub use draft::Draft;
pub use editable::{from_editable, to_editable};
pub use front_matter::without_front_matter;
pub use list::read_tasks;
pub use schedule::Schedule;
