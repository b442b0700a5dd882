//! Runs the user's `notify` command. It is told through its environment, never through its text.

use std::time::Duration;

use super::Runner;
use crate::process::{self, Cancel, Job};
use crate::task::{Action, Status};
use crate::text::one_line;

const TIME_LIMIT: Duration = Duration::from_secs(30);

impl Runner {
    pub(super) fn notify_of_stop(&mut self) {
        let task = self.task();
        if task.runner.is_none() && task.status.needs_person() {
            self.notify("stopped", task.summary());
        }
    }

    /// A loop that stops now is announced by that.
    pub(super) fn notify_of_thrash(&mut self) {
        let task = self.task();
        if !matches!(task.next(), Action::Stop(Status::Attention(_), _)) {
            let trend = task.trend();
            self.notify(
                "thrash",
                format!("Thrash, {}: {}", trend.kind.name(), trend.reason),
            );
        }
    }

    /// On a thread, so that a slow command holds up no loop.
    fn notify(&mut self, event: &str, summary: String) {
        let task = self.task();
        let Some(command) = &task.policy.notify else {
            return;
        };
        let mut job = Job::shell(command, self.site.checkout_of(task), TIME_LIMIT);
        job.env = self.environment("notify");
        let facts = [
            ("LOOPDECK_EVENT", event),
            ("LOOPDECK_TITLE", &one_line(&task.spec.title)),
            ("LOOPDECK_STATE", task.status.name()),
            ("LOOPDECK_REASON", task.status.reason().unwrap_or_default()),
            ("LOOPDECK_SUMMARY", &one_line(&summary)),
        ]
        .map(|(name, value)| (name.into(), crate::text::truncate(value, 1000).into()));
        job.env.extend(facts);
        self.notifiers.push(std::thread::spawn(move || {
            match process::capture(job, &Cancel::never()) {
                Ok(ran) if ran.exit.success() => {}
                Ok(ran) => eprintln!(
                    "the notify command {}: {}",
                    ran.exit,
                    String::from_utf8_lossy(&ran.stdout)
                ),
                Err(error) => eprintln!("the notify command failed: {error:#}"),
            }
        }));
    }
}
