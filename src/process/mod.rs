//! Child processes that never outlive their step, and detached copies of this program.
//!
//! A job runs under a guard, which is this program started as `loopdeck __guard`. The guard ends
//! the job's whole tree when the job exits, when asked to, or when its caller dies.

mod cancel;
mod detach;
mod editor;
mod guard;
mod guarded;
mod id;
mod job;
mod launcher;
mod log;
mod nudge;
mod own;
mod owner;
mod run;
mod sandbox;
#[cfg_attr(target_os = "linux", path = "table_linux.rs")]
#[cfg_attr(target_os = "macos", path = "table_macos.rs")]
mod table;
#[cfg(test)]
mod tests;

pub use cancel::{Cancel, is_readable};
pub use detach::{inherited_lock, spawn_detached};
pub use editor::{attend, edit, edit_text, keep_text};
pub use guard::{GUARD_COMMAND, guard_main};
pub use guarded::{GIT_LOCATION, end_spare_guard};
pub use id::ProcessId;
pub use job::{Access, Exit, Job, Stream};
pub use launcher::Launcher;
pub use log::Log;
pub use nudge::Nudges;
pub use own::{init, own_command};
pub use owner::{Owner, await_idle};
pub use run::{Captured, Peer, capture, run, run_with};
pub use sandbox::{HINT, Sandbox, is_among};
