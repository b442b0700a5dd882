//! Chooses a host of a worker. Its slots, and its failures, are shared by all of a user's tasks.

use std::path::PathBuf;
use std::time::Duration;

use color_eyre::eyre::Result;

use crate::config::dirs;
use crate::process::Cancel;
use crate::store::{Account, Line, Lock, write_atomically};
use crate::task::Worker;

/// A host that has failed gets no step for this long, unless every other has failed since.
const AVOIDED: Duration = Duration::from_secs(120);
/// The least time from a host's failure to its next try.
const PAUSE: Duration = Duration::from_secs(2);

pub struct Hosts<'a> {
    account: Account,
    worker: &'a Worker,
    /// Tells it from other workers, in whichever repository.
    key: String,
}

impl<'a> Hosts<'a> {
    pub fn of(name: &str, worker: &'a Worker) -> Result<Self> {
        let (hosts, command) = (&worker.hosts, &worker.command);
        let cluster = (&worker.context, &worker.namespace);
        Ok(Self {
            account: Account::new(dirs::state()?),
            key: format!("{name} {hosts:?} {command:?} {cluster:?}"),
            worker,
        })
    }

    /// A host that is not among `tried`, with one of its slots. `None` when cancelled.
    pub fn take(
        &self,
        tried: &[Option<&str>],
        is_landing: bool,
        cancel: &Cancel,
    ) -> Result<Option<(Option<&'a str>, Lock)>> {
        let line = Line {
            lock: self.account.worker_file(&self.key, "line"),
            is_landing,
            cancel,
        };
        let taken = line.take(|| self.slots(tried), || {})?;
        let age = taken.as_ref().and_then(|(host, _)| self.failed_ago(*host));
        Ok(taken.filter(|_| !cancel.sleep(PAUSE.saturating_sub(age.unwrap_or(PAUSE)))))
    }

    fn slots(&self, tried: &[Option<&str>]) -> Vec<(Option<&'a str>, PathBuf)> {
        let turn = self.worker.hosts.len().max(1);
        let mut slots = Vec::from_iter(self.worker.slots().into_iter().enumerate());
        if slots.iter().any(|(_, host)| !tried.contains(host)) {
            slots.retain(|(_, host)| !tried.contains(host));
        }
        let rested = |host| {
            self.failed_ago(host)
                .map_or(AVOIDED, |age| age.min(AVOIDED))
        };
        let best = slots.iter().map(|(_, host)| (rested(*host), *host)).max();
        slots.retain(|(_, host)| rested(*host) == AVOIDED || best.is_some_and(|it| it.1 == *host));
        let with_lock = |(slot, host)| (host, self.file(host, &format!("slot-{}", slot / turn)));
        slots.into_iter().map(with_lock).collect()
    }

    fn file(&self, host: Option<&str>, ending: &str) -> PathBuf {
        self.account.worker_file(host.unwrap_or(&self.key), ending)
    }

    fn failed_ago(&self, host: Option<&str>) -> Option<Duration> {
        let failed = self.file(host, "failed").metadata().ok()?.modified().ok()?;
        Some(failed.elapsed().unwrap_or_default())
    }

    pub fn note_failure(&self, host: Option<&str>) -> Result<()> {
        write_atomically(&self.file(host, "failed"), b"")
    }

    pub fn note_success(&self, host: Option<&str>) {
        let _ = std::fs::remove_file(self.file(host, "failed"));
    }
}
