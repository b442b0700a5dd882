//! `loopdeck clean`.

use std::io::Write;

use color_eyre::eyre::Result;

use super::{Exit, output};
use crate::deck::Deck;
use crate::task::ref_for;
use crate::text::count;

pub fn run(deck: &Deck, dry_run: bool, with_pool: bool, out: &mut impl Write) -> Result<Exit> {
    let cleaned = deck.clean(dry_run, with_pool)?;
    writeln!(
        out,
        "Disk used: {} in worktrees, {} in the pool, {} in journals and logs",
        size(cleaned.worktrees),
        size(cleaned.pool),
        size(cleaned.store)
    )?;
    let verb = if dry_run { "Would free" } else { "Freed" };
    for (id, bytes) in &cleaned.freed {
        writeln!(out, "{verb} {} from {id}", size(*bytes))?;
    }
    if cleaned.freed.is_empty() {
        writeln!(
            out,
            "No ended task holds anything; open tasks are never cleaned"
        )?;
    }
    let (idle, bytes) = (count(cleaned.idle, "idle workdir"), size(cleaned.pool));
    match (cleaned.idle, with_pool) {
        (0, _) => {}
        (_, true) => writeln!(out, "{verb} {bytes} from {idle}")?,
        (_, false) => writeln!(
            out,
            "The pool keeps {idle} warm; `loopdeck clean --pool` frees {bytes}"
        )?,
    }
    let refs = ref_for(&"ID".into(), "");
    writeln!(
        out,
        "Commits are kept: `git for-each-ref {refs}` lists a task's, and `git branch NAME REF` brings one back"
    )?;
    cleaned
        .problems
        .iter()
        .for_each(|problem| output::warn(problem));
    Ok(if cleaned.problems.is_empty() {
        Exit::Done
    } else {
        Exit::Failed
    })
}

fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}
