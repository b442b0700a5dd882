//! Learns from GitHub what became of open pull requests.

use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr};

use crate::forge::{self, PullState};
use crate::ids::TaskId;
use crate::runner::RepoContext;
use crate::store::{Journal, write_atomically};
use crate::task::{Event, Landing, Status, ref_for};

/// Asks about one task's pull request, unless that was done within `max_age`. Starts nothing.
pub fn refresh_pull_request(context: &RepoContext, id: &TaskId, max_age: Duration) -> Result<()> {
    let mut journal = Journal::open(&context.store, id)?;
    let task = journal.task();
    let stamp = context.store.task_dir(id).join("pull-request-checked");
    let age = stamp
        .metadata()
        .and_then(|meta| meta.modified())
        .ok()
        .and_then(|at| at.elapsed().ok());
    let Some(url) = task
        .pull_request
        .as_ref()
        .filter(|_| task.status == Status::PrOpen && age.is_none_or(|age| age >= max_age))
    else {
        return Ok(());
    };
    write_atomically(&stamp, b"")?;
    let state = forge::pull_request_state(&context.checkout_of(task), url)
        .wrap_err_with(|| format!("cannot ask about the pull request of {id}"))?;
    let events = match state {
        PullState::Open => return Ok(()),
        PullState::Merged { commit } => {
            let landing = commit.map(|commit| {
                Event::Landing(Landing {
                    onto: commit.clone(),
                    commit,
                })
            });
            landing
                .into_iter()
                .chain([Event::Stopped {
                    status: Status::Merged,
                    detail: None,
                }])
                .collect()
        }
        PullState::Closed => {
            if let Some(head) = &task.head {
                context.repo.pin(&ref_for(id, "discarded"), &head.id)?;
            }
            vec![Event::Stopped {
                status: Status::Discarded,
                detail: Some(format!("{url} was closed without merging")),
            }]
        }
    };
    journal.transact(|task| {
        Ok(if task.status == Status::PrOpen && task.runner.is_none() {
            events
        } else {
            Vec::new()
        })
    })
}

/// The same for every open one. Returns the first error, once all have had their turn.
pub fn refresh_pull_requests(context: &RepoContext, max_age: Duration) -> Result<()> {
    let rows = context.store.rows()?;
    let open = rows.iter().filter(|row| row.status == Status::PrOpen);
    let asked: Vec<_> = open
        .map(|row| refresh_pull_request(context, &row.id, max_age))
        .collect();
    asked.into_iter().collect()
}
