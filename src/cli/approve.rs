//! `loopdeck approve`.

use std::collections::BTreeSet;
use std::time::Duration;

use color_eyre::eyre::{Result, bail};

use super::act::{report, say_new_notices};
use super::output::{self, say};
use super::steer::in_editor;
use super::{Exit, args};
use crate::deck::{Approve, Deck};
use crate::runner::landing_commit;
use crate::task::{Row, Task};
use crate::text::{count, one_line, truncate};

const FORECAST_TIME: Duration = Duration::from_secs(5);

/// One task's trouble does not keep the others from landing.
pub fn run(deck: &Deck, mut args: args::Approve) -> Result<Exit> {
    let mut seen = BTreeSet::new();
    args.ids.retain(|id| seen.insert(id.clone()));
    let is_bulk = args.ids.len() > 1;
    let is_for_one = args.commit.is_some() || args.round.is_some() || args.subject.is_some();
    if is_bulk && (is_for_one || args.edit || !args.lessons.is_empty()) {
        bail!(
            "--commit, --round, --subject, --edit and --lesson are for one task, so nothing was landed"
        );
    }
    let before = args
        .ids
        .iter()
        .map(|id| deck.task_to_approve(id))
        .collect::<Result<Vec<_>>>()?;
    let bases = BTreeSet::from_iter(before.iter().map(|task| &task.spec.base));
    (bases.iter().filter_map(|base| deck.lag_of(base)))
        .for_each(|lag| output::warn(&lag.to_string()));
    if is_bulk {
        let rows: Vec<Row> = before.iter().map(Task::row).collect();
        for (id, others) in deck.forecast(&rows, FORECAST_TIME).conflicts {
            output::warn(&format!("{id} will conflict with {}", others.join(", ")));
        }
    }
    let (mut plans, mut approvals) = (Vec::new(), Vec::new());
    for task in &before {
        match task.waits_with_plan() && args.commit.is_none() && args.round.is_none() {
            true => plans.push(task.id()),
            false => approvals.push((task.id().clone(), approval_of(deck, task, &args)?)),
        }
    }
    for id in plans {
        deck.approve_plan(id, None)?;
        say(format!("{id}: the plan is approved"));
    }
    let (mut landed, mut exit) = (0, Exit::Done);
    for ((id, _), queued) in approvals.iter().zip(deck.queue_approvals(&approvals)) {
        match queued.and_then(|()| deck.await_landing(id)) {
            Ok(task) => {
                report(&task);
                before
                    .iter()
                    .filter(|it| it.id() == id)
                    .for_each(|it| say_new_notices(it, &task));
                match task.status.has_ended() {
                    true => landed += 1,
                    false if exit == Exit::Done => exit = Exit::StoppedShort,
                    false => {}
                }
            }
            Err(error) => {
                output::error(&error);
                exit = Exit::Failed;
            }
        }
    }
    if is_bulk {
        say(format!("{landed} of {} landed", approvals.len()));
    }
    for base in bases.into_iter().filter(|_| landed > 0) {
        if let unpushed @ 1.. = deck.unpushed(base) {
            let unpushed = count(unpushed, "commit");
            say(format!(
                "{base} has {unpushed} to push; with `push = true` under [merge], landing does that"
            ));
        }
    }
    Ok(exit)
}

/// Also says what the person should know before it lands.
fn approval_of(deck: &Deck, task: &Task, args: &args::Approve) -> Result<Approve> {
    let mut how = Approve {
        commit: args.commit.clone(),
        round: args.round,
        force: args.force,
        lessons: args.lessons.clone(),
        subject: args.subject.clone(),
        resolve: args.resolve,
    };
    let Ok(round) = task.approvable(how.round, how.commit.as_deref(), how.force) else {
        return Ok(how);
    };
    let id = task.id();
    let whose = if args.ids.len() > 1 {
        format!("{id}: ")
    } else {
        String::new()
    };
    let mut warnings = task.cautions_for(round);
    let comments = deck.store().comments_on(id);
    if let unsent @ 1.. = comments.iter().filter(|it| !it.is_question()).count() {
        warnings.push(format!(
            "the dashboard holds {} of yours on it",
            count(unsent, "unsent comment")
        ));
    }
    warnings
        .iter()
        .for_each(|it| output::warn(&format!("{whose}{it}")));
    let report = task.report_until(round.number).map(|report| {
        format!(
            "The implementer's own report, unchecked: {}",
            truncate(&one_line(report), 400)
        )
    });
    (round.proved_in_words().into_iter().chain(report)).for_each(|it| say(format!("{whose}{it}")));
    if args.edit {
        in_editor(&landing_commit(task, round), |text| {
            deck.set_commit_message(id, text)
        })?;
        // The task may have moved on while the editor was open.
        how.commit = Some(round.commit.id.to_string());
    }
    Ok(how)
}
