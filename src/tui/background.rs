//! What every thread behind the dashboard needs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use color_eyre::eyre::{Result, eyre};
use tokio::sync::mpsc::UnboundedSender;

use super::app::Message;

pub type MessageSender = UnboundedSender<Message>;

/// Turns an error, or a panic, into words for the screen.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Err(eyre!(
            "a fault in loopdeck itself: {}",
            text.unwrap_or("no details")
        ))
    });
    outcome.map_err(|error| format!("{error:#}"))
}
