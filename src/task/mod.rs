//! Pure: a task's events, the state folded from them, its next step, and the scheduler.

mod policy;

pub use policy::*;
