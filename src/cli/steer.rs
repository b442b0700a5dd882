//! The commands that talk to a task's agents, or change what they are asked for.

use std::io::Write;

use color_eyre::eyre::{Report, Result, eyre};

use super::args;
use super::output::say;
use crate::deck::Deck;
use crate::ids::TaskId;
use crate::intake::{from_editable, to_editable};
use crate::process::{self, Cancel};
use crate::task::Amendment;
use crate::text::{decode, printable};

/// A refusal that also says where the text is, so that nobody has to write it again.
fn keeping(text: &[u8]) -> impl Fn(Report) -> Report {
    move |error| match text.trim_ascii() {
        [] => error,
        _ => eyre!("{error:#}; {}", process::keep_text(text)),
    }
}

/// Has the user change `text` in their editor, and gives the result to `take`.
pub fn in_editor<T>(text: &str, take: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let saved = process::edit_text(text)?;
    let text = decode(&saved).map_err(|why| eyre!("what the editor saved {why}"));
    text.and_then(|text| take(&text)).map_err(keeping(&saved))
}

pub fn tell(deck: &Deck, id: &TaskId, text: &str, now: bool) -> Result<()> {
    let told = deck.tell(id, text, now).map_err(keeping(text.as_bytes()))?;
    say(format!(
        "{id}: {}",
        told.in_words(&format!("`loopdeck resume {id}`"))
    ));
    Ok(())
}

pub fn ask(deck: &Deck, id: &TaskId, text: &str, out: &mut impl Write) -> Result<()> {
    let answer = deck.ask(id, text, None, &Cancel::on_signals()?)?;
    Ok(writeln!(out, "{}", printable(&answer))?)
}

pub fn edit(deck: &Deck, args: args::Edit) -> Result<()> {
    let id = &args.id;
    let wanted = Amendment {
        text: args.text,
        criteria: Some(args.criteria).filter(|it| args.no_criteria || !it.is_empty()),
        after: Some(args.after).filter(|it| args.no_after || !it.is_empty()),
        priority: args.priority,
    };
    let outcome = if wanted == Amendment::default() {
        let task = deck.task(id)?;
        task.check_amendable().map_err(|why| eyre!(why))?;
        let was = task.amendable();
        in_editor(&to_editable(&was), |text| {
            // Only what was changed there, since the task may have gained criteria meanwhile.
            deck.edit(
                id,
                &from_editable(text).map_err(|why| eyre!(why))?.beyond(&was),
            )
        })?
    } else {
        let texts = wanted.text.iter().chain(wanted.criteria.iter().flatten());
        let texts = Vec::from_iter(texts.cloned()).join("\n");
        deck.edit(id, &wanted).map_err(keeping(texts.as_bytes()))?
    };
    say(format!("{id}: {outcome}"));
    Ok(())
}

pub fn take_over(deck: &Deck, id: &TaskId) -> Result<()> {
    // Ctrl-C is for the program that has the terminal.
    Cancel::on_signals()?;
    match deck.take_over(id, |text| say(text))? {
        true => say(format!(
            "{id}: the edits are committed, gated and reviewed next"
        )),
        false => {
            say(format!("{id}: nothing was changed"));
            super::act::report(&deck.with_hand_edits(deck.task(id)?));
        }
    }
    Ok(())
}
