//! The command line: arguments in, verbs called, results printed.

mod act;
mod approve;
mod args;
mod calibrate;
mod clean;
mod diff;
mod init;
mod install;
mod json;
mod list;
mod log;
mod output;
mod setup;
mod show;
mod stats;
mod steer;
mod trend;

use std::collections::BTreeSet;
use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use color_eyre::eyre::{Result, WrapErr, ensure};

use crate::deck::{Deck, Decks, split_id};
use crate::git::NoRepository;
use crate::ids::TaskId;
use crate::text::{listed, one_line};
use args::{Cli, Command, TaskCommand};

/// The exit codes that scripts rely on. clap gives 2 for wrong usage.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    StoppedShort = 3,
    TimedOut = 4,
}

pub fn main() -> ExitCode {
    install::complete_if_asked();
    let cli = Cli::parse();
    let mut out = output::stdout();
    let exit = match run(cli, &mut out).and_then(|exit| Ok(out.flush().map(|()| exit)?)) {
        Ok(exit) => exit,
        // The reader has what it wanted, as with `| head`.
        Err(error) if output::is_closed_pipe(&error) => Exit::Done,
        Err(error) => {
            let _ = out.flush();
            output::error(&error);
            Exit::Failed
        }
    };
    ExitCode::from(exit as u8)
}

fn open_deck() -> Result<Deck> {
    Deck::open(&std::env::current_dir().wrap_err("cannot find the current folder")?)
}

/// All the user's repositories if they ask for that, or if they are in none and that may do.
fn open_decks(all: bool, may_be_outside: bool) -> Result<Decks> {
    match open_deck() {
        Ok(deck) if !all => Ok(Decks::one(deck)),
        Err(error) if !(all || may_be_outside && error.is::<NoRepository>()) => Err(error),
        Err(error) if !all => Some(Decks::all(None)?)
            .filter(|it| !it.all.is_empty())
            .ok_or(error),
        here => Decks::all(here.ok()),
    }
}

/// This repository, or the one that the ids name as `--all-repos` prints them. They lose that part.
fn deck_of(ids: Vec<&mut TaskId>) -> Result<Deck> {
    let mut prefixes = BTreeSet::new();
    for id in &ids {
        prefixes.insert(split_id(id).0.to_owned());
    }
    let Some(prefix) = prefixes.last().filter(|it| !it.is_empty()) else {
        return open_deck();
    };
    ensure!(
        prefixes.len() == 1,
        "name the tasks of one repository at a time, all in the same way"
    );
    let decks = open_decks(true, true)?;
    let known = Vec::from_iter(decks.all.iter().map(|it| it.prefix.clone()));
    ensure!(
        known.contains(prefix),
        "there is no task {}; the ids of your repositories start with: {}",
        one_line(ids[0]),
        listed(&known)
    );
    output::note_qualified(ids.iter().map(|it| (*it).clone()).collect());
    let deck = decks.find(ids[0])?.0.clone();
    ids.into_iter().for_each(|id| *id = split_id(id).1);
    Ok(deck)
}

fn run(cli: Cli, out: &mut impl Write) -> Result<Exit> {
    match cli.command {
        None => crate::tui::run(open_decks(cli.all_repos, true)?, None)?,
        Some(Command::Task(command)) => match *command {
            TaskCommand::List { json, all_repos } => {
                list::run(&open_decks(all_repos, false)?, json, out)?
            }
            mut command => return run_in(&deck_of(command.ids())?, command, out),
        },
        Some(Command::Forget { path }) => crate::deck::forget(&path)?,
        Some(Command::Worker { cache }) => crate::worker::serve(cache)?,
        Some(Command::Demo { speed }) => crate::demo::run(speed)?,
        Some(Command::Completions { shell }) => install::completions(&shell, out)?,
        Some(Command::Trend { files, json }) => {
            return Ok(if trend::run(&files, json, out)? {
                Exit::Done
            } else {
                Exit::Failed
            });
        }
        Some(Command::Man) => install::man_page(out)?,
    }
    Ok(Exit::Done)
}

fn run_in(deck: &Deck, command: TaskCommand, out: &mut impl Write) -> Result<Exit> {
    match command {
        TaskCommand::Add(new) => drop(act::add(deck, new, out)?),
        TaskCommand::Run { new, timeout } => {
            // With no id it would wait for every task.
            let ids = act::add(deck, new, out)?;
            if !ids.is_empty() {
                return act::wait(deck, &ids, timeout);
            }
        }
        TaskCommand::Wait { ids, timeout } => return act::wait(deck, &ids, timeout),
        TaskCommand::List { .. } => unreachable!("it may need no repository, so `run` has it"),
        TaskCommand::Tell { id, text, now } => steer::tell(deck, &id, &text, now)?,
        TaskCommand::Ask { id, text } => steer::ask(deck, &id, &text, out)?,
        TaskCommand::Edit(args) => steer::edit(deck, args)?,
        TaskCommand::Takeover { id } => steer::take_over(deck, &id)?,
        TaskCommand::Restore { id } => act::report(&deck.undiscard(&id)?),
        TaskCommand::Show { id, attempt, json } => show::run(deck, &id, attempt, json, out)?,
        TaskCommand::Diff(args) => diff::run(deck, &args, out)?,
        TaskCommand::Log(args) => log::run(deck, &args, out)?,
        TaskCommand::Path { id } => show::path(deck, &id, out)?,
        TaskCommand::Plan(args) => act::plan(deck, &args, out)?,
        TaskCommand::Approve(args) => return approve::run(deck, args),
        TaskCommand::Reject(args) => act::reject(deck, &args)?,
        TaskCommand::Kill(which) => act::kill(deck, which)?,
        TaskCommand::Resume(args) => return act::resume(deck, args),
        TaskCommand::Rerun(args) => act::rerun(deck, args)?,
        TaskCommand::Dismiss(args) => act::dismiss(deck, &args)?,
        TaskCommand::Rescue(args) => act::rescue(deck, &args)?,
        TaskCommand::Decide { id, text } => act::decide(deck, &id, &text)?,
        TaskCommand::Choose { id, attempt } => act::choose(deck, &id, attempt)?,
        TaskCommand::Undo { id } => {
            let task = deck.undo(&id)?;
            output::say(format!("{id} is taken back off {}", task.spec.base));
            output::state(&task.row());
        }
        TaskCommand::Clean { dry_run, pool } => return clean::run(deck, dry_run, pool, out),
        TaskCommand::Stats { json } => stats::run(deck, json, out)?,
        TaskCommand::Calibrate(args) => return calibrate::run(deck, &args, out),
        TaskCommand::Init { no_questions } => init::run(deck, no_questions)?,
        TaskCommand::Doctor { json } => return setup::doctor(deck, json, out),
        TaskCommand::Tick { now } => return setup::tick(deck, now.as_deref(), out),
        TaskCommand::Memory => show::memory(deck, out)?,
    }
    Ok(Exit::Done)
}
