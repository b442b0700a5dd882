//! A task that lands by itself does so under today's settings, as one that a person approves.

use color_eyre::eyre::Result;

use super::handle::TaskHandle;
use super::protected::protected_among;
use crate::task::{Action, Event, Status};
use crate::text::listed;

/// The events that put them in force. `None` if the task is not about to land by itself, or they
/// cannot be read.
pub fn todays_settings(handle: &mut TaskHandle) -> Result<Option<Vec<Event>>> {
    let task = &handle.task;
    if !task.may_auto_merge() || !matches!(task.next(), Action::Stop(Status::Ready, _)) {
        return Ok(None);
    }
    let today = match handle.context.landing_policy(task) {
        Ok(None) => return Ok(Some(Vec::new())),
        Ok(Some(today)) => today,
        Err(error) => {
            return handle
                .notice(format!("not landed: {error:#}"))
                .map(|()| None);
        }
    };
    let protected = protected_among(handle, &today, &handle.change()?.files)?;
    let commit = handle.head()?.id;
    let caution = (!protected.is_empty()).then(|| Event::Cautioned {
        commit,
        text: format!("a protected path changed: {}", listed(&protected)),
    });
    let configured = Event::Configured(Box::new(today));
    Ok(Some([configured].into_iter().chain(caution).collect()))
}
