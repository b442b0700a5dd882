//! Runs the user's `notify` command. It is told through its environment, never through its text.

use std::thread::JoinHandle;
use std::time::Duration;

use super::RepoContext;
use super::handle::variables_of;
use crate::process::{self, Cancel, Job};
use crate::task::{Action, Status, Task};
use crate::text::{one_line, truncate};

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Each command runs on a thread, so that a slow one holds up no loop.
#[derive(Default)]
pub struct Notifier(Vec<JoinHandle<()>>);

impl Notifier {
    pub fn wait(self) {
        self.0.into_iter().for_each(|thread| drop(thread.join()));
    }

    pub(super) fn of_stop(&mut self, context: &RepoContext, task: &Task) {
        if task.runner.is_none() && task.status.needs_person() {
            self.notify(context, task, "stopped", &task.summary());
        }
    }

    /// A loop that stops now is announced by that.
    pub(super) fn of_thrash(&mut self, context: &RepoContext, task: &Task) {
        if !matches!(task.next(), Action::Stop(Status::Attention(_), _)) {
            let trend = task.trend();
            let summary = format!("Thrash, {}: {}", trend.kind.name(), trend.reason);
            self.notify(context, task, "thrash", &summary);
        }
    }

    fn notify(&mut self, context: &RepoContext, task: &Task, event: &str, summary: &str) {
        let Some(command) = &task.policy.notify else {
            return;
        };
        let mut job = Job::shell(command, context.checkout_of(task), TIME_LIMIT);
        job.env = variables_of(task);
        let facts = [
            ("LOOPDECK_ROLE", "notify"),
            ("LOOPDECK_EVENT", event),
            ("LOOPDECK_TITLE", &one_line(&task.spec.title)),
            ("LOOPDECK_STATE", task.status.name()),
            ("LOOPDECK_REASON", task.status.reason().unwrap_or_default()),
            ("LOOPDECK_SUMMARY", &one_line(summary)),
        ];
        job.env
            .extend(facts.map(|(name, value)| (name.into(), truncate(value, 1000).into())));
        self.0.push(std::thread::spawn(move || {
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
