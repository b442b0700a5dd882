//! A task that lands by itself does so under today's settings, as one that a person approves.

use color_eyre::eyre::Result;

use super::Runner;
use crate::task::{Action, Event, Status};
use crate::text::listed;

impl Runner {
    /// False if the task is not about to land by itself, or today's settings cannot be read.
    pub(super) fn take_up_landing_settings(&mut self) -> Result<bool> {
        let task = self.task();
        if !task.may_auto_merge() || !matches!(task.next(), Action::Stop(Status::Ready, _)) {
            return Ok(false);
        }
        let today = match self.site.landing_policy(task) {
            Ok(None) => return Ok(true),
            Ok(Some(today)) => today,
            Err(error) => {
                self.notice(format!("not landed: {error:#}"), false)?;
                return Ok(false);
            }
        };
        self.journal.append([Event::Configured(Box::new(today))])?;
        let files = self.change()?.files;
        let protected = self.protected_among(&files)?;
        if !protected.is_empty() {
            let text = format!("a protected path changed: {}", listed(&protected));
            self.caution(self.head()?.id, text)?;
        }
        Ok(true)
    }
}
