//! `loopdeck diff`.

use std::io::{self, IsTerminal, Write};

use color_eyre::eyre::Result;

use super::args;
use super::output::{BAD, BOLD, BUSY, GOOD, PLAIN, paint, say};
use crate::deck::{Deck, Span};
use crate::text::printable;

pub fn run(deck: &Deck, args: &args::Diff, out: &mut impl Write) -> Result<()> {
    let mut task = deck.attempt(&args.id, args.attempt)?;
    if args.live {
        task.head = deck.live(&task, None)?.or(task.head);
    } else if args.round.is_none()
        && (task.has_maker_at_work() || deck.live(&task, None).is_ok_and(|it| it.is_some()))
    {
        say("note: this is the last commit; --live adds what the worktree holds beyond it");
    }
    if task.has_open_attempts() {
        say("note: no attempt is chosen yet; --attempt N shows one");
    }
    let span = match args.round {
        Some(number) => Span::Round(number),
        None if args.since_rejection => Span::SinceRejection,
        None => Span::Whole,
    };
    let round = args
        .round
        .map_or(task.rounds.last(), |number| task.round(number));
    if let Some(remark) = round.and_then(|round| round.remark()) {
        say(format!("note: {remark}"));
    }
    if args.raw && !io::stdout().is_terminal() {
        return deck.write_diff(&task, span, out);
    }
    let mut shown = Shown {
        out,
        line: Vec::new(),
        in_hunk: false,
    };
    deck.write_diff(&task, span, &mut shown)
}

/// Colours a patch, and shows its control characters without obeying or hiding them.
struct Shown<'a, W> {
    out: &'a mut W,
    line: Vec<u8>,
    in_hunk: bool,
}

impl<W: Write> Shown<'_, W> {
    fn end_line(&mut self) -> io::Result<()> {
        let line = String::from_utf8_lossy(&self.line);
        let (line, ending) = line
            .strip_suffix("\r\n")
            .map_or((line.trim_end_matches('\n'), "\n"), |line| (line, "\r\n"));
        self.in_hunk = line.starts_with("@@") || self.in_hunk && !line.starts_with("diff ");
        let style = match line.as_bytes().first() {
            _ if !self.in_hunk => BOLD,
            Some(b'+') => GOOD,
            Some(b'-') => BAD,
            Some(b'@') => BUSY,
            _ => PLAIN,
        };
        let visible = printable(&line.replace('\x1b', "^[").replace('\r', "^M"));
        write!(self.out, "{}{ending}", paint(style, visible))?;
        self.line.clear();
        Ok(())
    }
}

impl<W: Write> Write for Shown<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.end_line()?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
