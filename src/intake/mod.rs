//! Pure: tasks as people write them, and the schedules that add them.

mod draft;
mod list;
mod markdown;
mod schedule;
pub mod shape;
#[cfg(test)]
mod tests;

pub use draft::Draft;
pub use list::read_tasks;
pub use markdown::without_front_matter;
pub use schedule::Schedule;
