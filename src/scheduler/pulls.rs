//! Learns from GitHub what became of pull requests.

use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr};
use jiff::{SignedDuration, Timestamp};

use crate::forge::PullState;
use crate::ids::TaskId;
use crate::runner::RepoContext;
use crate::store::{Journal, write_atomically};
use crate::task::{Amendment, Event, Landing, Reason, Row, Status, ref_for};

/// For how long a closed one is asked about, unless a person asks for it by name.
const REOPENING: SignedDuration = SignedDuration::from_hours(30 * 24);
const CLOSED_AGE: Duration = Duration::from_secs(600);

/// Asks about one task's pull request, unless that was done within `max_age`. True if the task
/// changed, so that something may be due to start.
pub fn refresh_pull_request(context: &RepoContext, id: &TaskId, max_age: Duration) -> Result<bool> {
    let stamp = context.store.task_dir(id).join("pull-request-checked");
    let checked = stamp.metadata().and_then(|meta| meta.modified()).ok();
    if checked
        .and_then(|at| at.elapsed().ok())
        .is_some_and(|age| age < max_age)
    {
        return Ok(false);
    }
    let mut journal = Journal::open(&context.store, id)?;
    let mut task = journal.task().clone();
    let is_asked = task.runner.is_none() && (task.status == Status::PrOpen || task.was_closed());
    let Some(url) = task.pull_request.clone().filter(|_| is_asked) else {
        return Ok(false);
    };
    write_atomically(&stamp, b"")?;
    // Following can be turned on, or off, for one that is open already.
    let today = context.landing_policy(&task).ok().flatten();
    let today = today.filter(|it| it.merge.follow != task.policy.merge.follow);
    task.policy = today.clone().unwrap_or(task.policy);
    let ask = || match task.policy.merge.follow {
        true => context
            .look_at_pull_request(&task)
            .map(|it| (it.state.clone(), Some(it))),
        false => Ok((context.pull_request_state(&task, &url)?, None)),
    };
    let cannot = || format!("cannot ask about the pull request of {id}");
    let events = match ask().wrap_err_with(cannot)? {
        (PullState::Open, _) if task.was_closed() => vec![Event::PullRequestOpened { url }],
        (PullState::Open, Some(pull)) => context.take_in(&task, &pull).wrap_err_with(cannot)?,
        (PullState::Merged { commit }, _) => {
            let landing = commit.map(|commit| Landing {
                onto: commit.clone(),
                commit,
                ..Landing::default()
            });
            let stop = Event::Stopped {
                status: Status::Merged,
                detail: None,
            };
            landing
                .map(Event::Landing)
                .into_iter()
                .chain([stop])
                .collect()
        }
        (PullState::Closed, _) if !task.was_closed() => {
            if let Some(head) = &task.head {
                context.repo.pin(&ref_for(id, "discarded"), &head.id)?;
            }
            vec![Event::Stopped {
                status: Status::Discarded,
                detail: Some(format!("{url} was closed without merging")),
            }]
        }
        _ => Vec::new(),
    };
    let configured = today.map(|it| Event::Configured(Box::new(it)));
    journal.transact(|now| {
        let events = configured.into_iter().chain(events);
        Ok(events
            .filter(|_| now.updated_at == task.updated_at)
            .collect())
    })?;
    if task.was_closed() && journal.task().status != Status::Discarded {
        wait_again_for(context, id)?;
    }
    Ok(journal.task().updated_at != task.updated_at)
}

/// Queues the tasks that stopped because the pull request of `id` was closed.
fn wait_again_for(context: &RepoContext, id: &TaskId) -> Result<()> {
    let stranded = Status::Attention(Reason::Dependency);
    for row in context.store.rows()? {
        if row.status == stranded && (row.waits_for.contains(id) || row.on.as_ref() == Some(id)) {
            Journal::open(&context.store, &row.id)?.transact(|task| {
                let again = Event::Amended(Amendment {
                    after: Some(task.spec.after.clone()),
                    ..Amendment::default()
                });
                Ok(Vec::from_iter((task.status == stranded).then_some(again)))
            })?;
        }
    }
    Ok(())
}

/// Its pull request is open, or was closed lately and may be reopened.
pub fn may_have_news(row: &Row) -> bool {
    row.status == Status::PrOpen
        || row.may_reopen && Timestamp::now().duration_since(row.updated_at) < REOPENING
}

/// The same for every one that may have news. Returns the first error, once all have had their turn.
pub fn refresh_pull_requests(context: &RepoContext, max_age: Duration) -> Result<()> {
    let ask = |row: Row| match row.status {
        Status::PrOpen => Some(refresh_pull_request(context, &row.id, max_age)),
        _ if may_have_news(&row) => {
            let age = if max_age.is_zero() {
                max_age
            } else {
                CLOSED_AGE
            };
            Some(refresh_pull_request(context, &row.id, age))
        }
        _ => None,
    };
    let asked = Vec::from_iter(context.store.rows()?.into_iter().filter_map(ask));
    if asked.iter().any(|it| matches!(it, Ok(true))) {
        super::dispatch(context)?;
    }
    asked.into_iter().try_for_each(|it| it.map(drop))
}

/// In the background, one is asked about less often the longer nothing has happened to it.
pub(super) fn follow_all(context: &RepoContext) -> Result<()> {
    let rows = context
        .store
        .active_rows()?
        .into_iter()
        .filter(|row| row.is_followed);
    let asked = Vec::from_iter(rows.map(|row| {
        let quiet = Timestamp::now()
            .duration_since(row.updated_at)
            .unsigned_abs();
        let age = (quiet / 10).clamp(Duration::from_secs(30), Duration::from_secs(600));
        refresh_pull_request(context, &row.id, age).map(drop)
    }));
    asked.into_iter().collect()
}
