//! Tells the truth about a task whose runner died.

use color_eyre::eyre::{Report, Result};

use crate::ids::TaskId;
use crate::process;
use crate::runner::RepoContext;
use crate::store::{Journal, Lock};
use crate::task::{Event, Row, Status, Task};

/// The row as it is once a dead runner has been accounted for. Starts nothing.
pub fn checked(context: &RepoContext, row: Row) -> Row {
    let is_held = row.runner.is_some() || row.undoing;
    if !is_held || row.is_damaged() {
        return row;
    }
    // Whoever is recovering holds the run lock, and must not be taken for the runner.
    let _turn = Lock::wait(&context.store.recovery_lock(&row.id));
    if context.store.has_live_runner(&row.id).unwrap_or(true) {
        return row;
    }
    match recover(context, &row.id) {
        Ok(()) => context.store.row(&row.id).unwrap_or(row),
        // On a full disk the truth cannot be recorded, but it can still be told.
        Err(error) => as_if_recovered(context, &row.id, &error).map_or(row, |task| task.row()),
    }
}

/// The task that a recovery which failed with `error` would have left.
fn as_if_recovered(context: &RepoContext, id: &TaskId, error: &Report) -> Option<Task> {
    let mut task = Journal::open(&context.store, id).ok()?.into_task();
    let event = match context.base_holds(&task) {
        Ok(false) if task.undoing => Event::Undone {
            never_commit: task.never_commit.clone(),
        },
        _ => Event::Stopped {
            status: context
                .ended_as(&task)
                .ok()
                .flatten()
                .unwrap_or(Status::Interrupted),
            detail: Some(format!("{error:#}")),
        },
    };
    task.apply_unrecorded(event).ok().map(|()| task)
}

fn recover(context: &RepoContext, id: &TaskId) -> Result<()> {
    let mut journal = Journal::open(&context.store, id)?;
    let mut held = None;
    journal.transact(|task| {
        if task.runner.is_some() || task.undoing {
            held = Lock::try_take(&context.store.run_lock(id))?;
        }
        Ok(Vec::new())
    })?;
    if held.is_none() {
        return Ok(());
    }
    process::await_idle(&context.owner(journal.task()));
    let task = journal.task();
    // If these fail, the task's end and the next setup try again.
    let _ = context.release_borrowed(task);
    let _ = context.task_context(task).recover_shared();
    context.clear_scratch(task);
    (task.other_attempts()).for_each(|attempt| context.clear_scratch(&attempt));
    if task.undoing && !context.base_holds(task)? {
        return journal.append([Event::Undone {
            never_commit: task.never_commit.clone(),
        }]);
    }
    let ended = context.ended_as(task)?;
    if ended.is_some() {
        context.finish_landing(&mut journal)?;
    }
    journal.transact(|task| {
        // Free before the stop can be seen, or a prompt `resume` could launch no runner.
        drop(held);
        let stopped = if task.kill_requested {
            Status::Killed
        } else {
            Status::Interrupted
        };
        let spent = task.open_steps().filter_map(|step| {
            let usage = context.store.recover_spending(id, step)?;
            Some(Event::Spent {
                step: step.id,
                usage,
            })
        });
        let stop = Event::Stopped {
            status: ended.unwrap_or(stopped),
            detail: None,
        };
        Ok(spent.chain([stop]).collect())
    })
}
