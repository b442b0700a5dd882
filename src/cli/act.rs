//! The commands that change something.

use std::io::{IsTerminal, Read, Write};
use std::path::Path;
use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr, bail, eyre};

use super::output::{self, say};
use super::{Exit, args};
use crate::deck::{Deck, NewTasks, Origin, Rerun};
use crate::ids::TaskId;
use crate::process;
use crate::task::{Reason, RerunFrom, Row, Status, Task};
use crate::text::{decode, printable};

fn stdin() -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(crate::intake::MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .wrap_err("cannot read stdin")?;
    crate::intake::check_size("stdin", bytes.len() as u64)
        .map_err(|why| color_eyre::eyre::eyre!(why))?;
    Ok(bytes)
}

pub fn report(task: &Task) {
    output::state(&task.row());
    if task.status == Status::Ready {
        task.cautions()
            .iter()
            .for_each(|caution| say(format!("  caution: {caution}")));
    }
    if let Some(advice) = task.advice() {
        say(format!("  next: {}", advice.replace('\n', "\n    or: ")));
    }
}

pub fn add(deck: &Deck, new: args::New, out: &mut impl Write) -> Result<Vec<TaskId>> {
    let args::New {
        text,
        file,
        split,
        dry_run,
        issue,
        branch,
        paths,
        from,
        id,
        criteria,
        base,
        preset,
        attempts,
        after,
        on,
        priority,
        key,
        red_base,
    } = new;
    let origin = match (file, issue, branch) {
        (Some(file), ..) if file == Path::new("-") => Origin::Stdin(stdin()?),
        (Some(file), ..) => Origin::File(file),
        (_, Some(issue), _) => Origin::Issue(issue),
        (.., Some(name)) => Origin::Branch { name, text },
        _ if let Some(name) = from => Origin::Finding { name, text },
        _ if !paths.is_empty() => Origin::Paths { paths, text },
        _ => Origin::Text(text.unwrap_or_default()),
    };
    let added = deck.add(&NewTasks {
        origin,
        split,
        dry_run,
        id,
        criteria,
        base,
        preset,
        attempts,
        after,
        on,
        priority,
        key,
        red_base,
    })?;
    added.notes.iter().for_each(say);
    for line in &added.preview {
        writeln!(out, "{}", printable(line))?;
    }
    // The tasks exist whether or not anyone reads their ids, and `run` must still wait for them.
    let _ = added
        .ids
        .iter()
        .try_for_each(|id| writeln!(out, "{id}"))
        .and_then(|()| out.flush());
    Ok(added.ids)
}

pub fn wait(deck: &Deck, ids: &[TaskId], timeout: Option<Duration>) -> Result<Exit> {
    // A log file gets each review's count; only a terminal gets every step.
    let is_watched = std::io::stderr().is_terminal();
    let mut reviews = std::collections::HashMap::new();
    let waited = deck.wait(ids, timeout, |row| {
        let count = row.counts.iter().flatten().count();
        let has_new_review = reviews.insert(row.id.clone(), count).unwrap_or(0) != count;
        if row.status.is_busy() && (is_watched || has_new_review) {
            output::state(row);
        }
    })?;
    for row in &waited.rows {
        match deck.task(&row.id) {
            Ok(task) => report(&deck.with_hand_edits(task)),
            Err(_) => output::state(row),
        }
    }
    Ok(if waited.timed_out {
        say("the time is up; the loops go on");
        Exit::TimedOut
    } else if waited.rows.iter().all(|row| row.status.is_success()) {
        Exit::Done
    } else {
        Exit::StoppedShort
    })
}

pub fn say_new_notices(before: &Task, after: &Task) {
    after
        .notices
        .iter()
        .skip(before.notices.len())
        .for_each(|notice| say(format!("  {}", notice.text)));
}

pub fn reject(deck: &Deck, args: &args::Reject) -> Result<()> {
    if args.discard
        && let Some(told) = deck.discard_if_damaged(&args.id)?
    {
        told.iter().for_each(say);
        return Ok(());
    }
    let before = deck.task(&args.id)?;
    if args.discard {
        let task = deck.discard(&args.id, &args.lessons)?;
        report(&task);
        say_new_notices(&before, &task);
        return Ok(());
    }
    deck.reject(&args.id, &args.reasons)?;
    say(match before.waits_with_plan() {
        true => format!("{}: the planner goes again, with your reasons", args.id),
        false => format!(
            "{}: the implementer goes again, with your reasons as criteria",
            args.id
        ),
    });
    Ok(())
}

fn chosen(deck: &Deck, which: args::Which, applies: impl Fn(&Row) -> bool) -> Result<Vec<TaskId>> {
    if !which.all {
        return Ok(which.ids);
    }
    let ids: Vec<TaskId> = deck
        .rows()?
        .into_iter()
        .filter(applies)
        .map(|row| row.id)
        .collect();
    if ids.is_empty() {
        say("that applies to no task");
    }
    Ok(ids)
}

pub fn kill(deck: &Deck, which: args::Which) -> Result<()> {
    let ids = chosen(deck, which, Row::is_active)?;
    let stopped = deck.kill(&ids)?;
    for row in ids.iter().filter_map(|id| deck.row(id)) {
        match stopped.contains(&row.id) {
            true => output::state(&row),
            false => say(format!(
                "{} is {}, with nothing to stop",
                row.id,
                row.status.label()
            )),
        }
    }
    Ok(())
}

/// One task's refusal does not keep the others stopped.
pub fn resume(deck: &Deck, args: args::Resume) -> Result<Exit> {
    let mut exit = Exit::Done;
    // A question is sent on without its answer only by name.
    let asks = Status::Attention(Reason::Question);
    for id in chosen(deck, args.which, |row| {
        row.status.is_resumable() && row.status != asks
    })? {
        let is_queued = deck
            .row(&id)
            .is_some_and(|row| row.status == Status::Queued);
        let resumed = match args.now && is_queued && args.rounds.is_none() && args.note.is_none() {
            true => Ok(()),
            false => deck.resume(&id, args.rounds, args.note.clone()),
        };
        match resumed.and_then(|()| {
            if args.now {
                deck.start_now(&id)
            } else {
                Ok(())
            }
        }) {
            Ok(()) => say(format!(
                "{id}: {}",
                if args.now { "started" } else { "resumed" }
            )),
            Err(error) => {
                output::error(&error);
                exit = Exit::Failed;
            }
        }
    }
    Ok(exit)
}

pub fn rerun(deck: &Deck, args: args::Rerun) -> Result<()> {
    let from = match (args.review_only, args.gate_only) {
        (true, _) => RerunFrom::Review,
        (_, true) => RerunFrom::Gate,
        _ => RerunFrom::Start,
    };
    let round = deck.rerun(
        &args.id,
        &Rerun {
            round: args.round,
            from,
            agent: args.agent,
            note: args.note,
            keep_going: args.keep_going,
        },
    )?;
    say(format!("{}: round {round} runs again", args.id));
    Ok(())
}

pub fn dismiss(deck: &Deck, args: &args::Dismiss) -> Result<()> {
    report(&match &args.reason {
        Some(reason) => deck.dismiss(&args.id, &args.what, reason)?,
        None => deck.restore(&args.id, &args.what)?,
    });
    Ok(())
}

pub fn rescue(deck: &Deck, args: &args::Rescue) -> Result<()> {
    let offer = match args.dry_run {
        true => (deck.as_configured(&args.id)?.offer(args.with)).map_err(|why| eyre!(why))?,
        false => deck.rescue(&args.id, args.with)?,
    };
    let would = if args.dry_run { "would " } else { "" };
    say(format!("{}: {would}{offer}", args.id));
    Ok(())
}

pub fn decide(deck: &Deck, id: &TaskId, text: &str) -> Result<()> {
    let task = deck.decide(id, text)?;
    say(format!(
        "{id}: every later reviewer and maker is given that"
    ));
    match task.status {
        Status::Ready => say(format!(
            "  next: `loopdeck rerun {id} --review-only --continue` has it reviewed under that"
        )),
        status if status.is_resumable() => say(format!("  next: `loopdeck resume {id}` goes on")),
        _ => {}
    }
    Ok(())
}

pub fn choose(deck: &Deck, id: &TaskId, attempt: u32) -> Result<()> {
    deck.choose(id, attempt)?;
    say(format!("{id}: goes on from attempt {attempt}"));
    Ok(())
}

pub fn plan(deck: &Deck, args: &args::Plan, out: &mut impl Write) -> Result<()> {
    let task = deck.task(&args.id)?;
    let Some(plan) = &task.plan else {
        bail!(
            "{} has no plan; `plan = \"ask\"` under [loop] asks for one",
            args.id
        );
    };
    let bytes = match &args.file {
        Some(file) if file == Path::new("-") => stdin()?,
        Some(file) => {
            std::fs::read(file).wrap_err_with(|| format!("cannot read {}", file.display()))?
        }
        None if args.edit => {
            task.check_waits_with_plan().map_err(|why| eyre!(why))?;
            process::edit_text(&plan.text)?
        }
        None => return Ok(writeln!(out, "{}", printable(&plan.text))?),
    };
    let text = decode(&bytes).map_err(|why| eyre!("the new plan {why}; the old one was kept"));
    text.and_then(|text| deck.edit_plan(&args.id, &text))
        .map_err(|error| match args.edit {
            true => eyre!("{error:#}; {}", process::keep_text(&bytes)),
            false => error,
        })?;
    say(format!(
        "{0}: the plan is changed; `loopdeck approve {0}` starts the work",
        args.id
    ));
    Ok(())
}
