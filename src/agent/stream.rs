//! Reading an agent's events, one JSON object to a line, in bounded memory.

use std::ops::ControlFlow;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use serde_json::Value;

use super::transcript::Transcript;
use super::{Call, Failure, Reply};
use crate::process::{Exit, HINT, Log, Peer, Stream};
use crate::task::Usage;
use crate::text::printable;

/// Room for the longest final message, escaped and given twice, as Claude Code gives it.
const EVENT_MIB: usize = 12;
const STDERR_BYTES: usize = 8 * 1024;
pub const RESTARTS: &str = "the step starts again with your message";
/// A wrapper that reads its stdin to the end before it starts the agent would wait for ever.
const FIRST_EVENT: Duration = Duration::from_secs(5);

/// One agent's events. Those that it does not know, it ignores.
pub trait Dialect {
    fn event(&mut self, event: &Value, transcript: &mut Transcript);

    /// A line of stdout that is no event.
    fn noise(&mut self, _what: &str, _transcript: &mut Transcript) {}

    /// False for a line that would explain no failure.
    fn stderr(&mut self, _line: &str, _transcript: &mut Transcript) -> bool {
        true
    }

    /// Called after the last event, for agents whose exit code says what went wrong.
    fn exited(&mut self, _exit: &Exit, _transcript: &mut Transcript) {}

    /// For an agent that is talked to, and that does not exit when it has answered.
    fn conversation(&mut self) -> Option<&mut Conversation> {
        None
    }

    /// For one that takes more while it works, and exits once its stdin is closed.
    fn open_stdin(&mut self) -> Option<&mut Vec<u8>> {
        None
    }

    /// Passes on a person's words. False if the agent cannot be talked to.
    fn tell(&mut self, _words: &str) -> bool {
        false
    }
}

#[derive(Default)]
pub struct Conversation {
    /// Yet to be written to the agent.
    pub unsent: Vec<u8>,
    /// What asks it to stop, while it is at work.
    pub cancel: Option<Vec<u8>>,
    /// A time limit for getting to work.
    pub patience: Option<Duration>,
}

pub struct Reader<'a> {
    call: &'a Call<'a>,
    dialect: Box<dyn Dialect>,
    transcript: Transcript<'a>,
    line: Vec<u8>,
    is_overlong: bool,
    stderr: Stderr,
    stderr_line: Vec<u8>,
    spent: Usage,
    has_heard: bool,
    has_hung_up: bool,
}

impl<'a> Reader<'a> {
    pub fn new(call: &'a Call<'a>, dialect: Box<dyn Dialect>, log: &'a mut Log) -> Self {
        Self {
            call,
            dialect,
            transcript: Transcript::new(log, call),
            line: Vec::new(),
            is_overlong: false,
            stderr: Stderr::default(),
            stderr_line: Vec::new(),
            spent: Usage::default(),
            has_heard: false,
            has_hung_up: false,
        }
    }

    fn read_stderr(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.stderr_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.stderr_line.len() > STDERR_BYTES {
                self.end_stderr_line();
            }
        }
    }

    fn end_stderr_line(&mut self) {
        let line = std::mem::take(&mut self.stderr_line);
        if (self.dialect).stderr(&String::from_utf8_lossy(&line), &mut self.transcript) {
            self.stderr.push(&line);
        }
    }

    fn read_stdout(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.is_overlong |= self.line.len() + piece.len() > EVENT_MIB << 20;
            if !self.is_overlong {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if std::mem::take(&mut self.is_overlong) {
            let note = format!("left out an event of more than {EVENT_MIB} MiB");
            self.transcript.note(&note);
            // It may have been the final message, for which no earlier one may stand in.
            self.transcript.message.clear();
            if self.dialect.conversation().is_some() {
                let why = format!("it sent a message of more than {EVENT_MIB} MiB");
                self.transcript.stop.get_or_insert(Failure::Other(why));
            }
            return;
        }
        let line = String::from_utf8_lossy(&line);
        match serde_json::from_str(&line) {
            Ok(event) => return self.dialect.event(&event, &mut self.transcript),
            Err(_) if line.trim().is_empty() => return,
            Err(_) if line.starts_with('{') => {
                self.transcript
                    .note("left out an event that is not valid JSON");
                self.transcript.message.clear();
            }
            Err(_) => self.transcript.show(&line),
        }
        self.dialect.noise(&line, &mut self.transcript);
    }

    fn note_spending(&mut self) {
        let spent = self.transcript.usage();
        if std::mem::replace(&mut self.spent, spent) != spent {
            (self.call.on_spending)(spent);
        }
    }

    pub fn finish(mut self, exit: &Exit) -> Reply {
        self.end_line();
        self.end_stderr_line();
        self.dialect.exited(exit, &mut self.transcript);
        self.note_spending();
        let is_waiting = self.patience().is_some();
        let has_ended_well = exit.success() || self.dialect.conversation().is_some();
        let mut transcript = self.transcript;
        // A maker's work is in the worktree, so it may end in silence if it did anything at all.
        let may_be_silent = self.call.role.is_maker() && transcript.used_tools;
        let stopped = match (exit, transcript.stop.take()) {
            // The dialect knows what it waited for.
            (Exit::TimedOut, Some(why)) if is_waiting => Some(why),
            (_, why) => Failure::from_exit(exit).or(why),
        };
        let outcome = match (stopped, transcript.end.take()) {
            (Some(failure), _) | (None, Some(Err(failure))) => Err(failure),
            (None, Some(Ok(()))) if has_ended_well => {
                match transcript.message.trim_ascii().is_empty() && !may_be_silent {
                    true => Err(Failure::Other("it gave an empty answer".into())),
                    false => Ok(std::mem::take(&mut transcript.message)),
                }
            }
            (None, None) if exit.success() => {
                Err(Failure::Other("its output ended before its answer".into()))
            }
            (None, _) => Err(self.stderr.failure(exit)),
        };
        if matches!(outcome, Err(Failure::Other(_))) {
            transcript.show(&self.stderr.text());
        }
        let outcome = outcome.map_err(|failure| failure.explained(self.call.spec));
        Reply {
            usage: self.spent,
            refused: transcript.refused,
            words: transcript.words,
            outcome,
        }
    }
}

impl Peer for Reader<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        self.has_heard |= stream == Stream::Stdout;
        match stream {
            Stream::Stdout => self.read_stdout(bytes),
            Stream::Stderr => self.read_stderr(bytes),
        }
        self.note_spending();
        let has_answered = self.dialect.conversation().is_some() && self.transcript.end.is_some();
        match has_answered || self.transcript.stop.is_some() {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    fn input(&mut self) -> Vec<u8> {
        if let Some(talk) = self.dialect.conversation() {
            return std::mem::take(&mut talk.unsent);
        }
        self.dialect
            .open_stdin()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    fn hangs_up(&mut self, waited: Duration) -> bool {
        let is_over = self.transcript.end.is_some() || !self.has_heard && waited >= FIRST_EVENT;
        is_over
            && !std::mem::replace(&mut self.has_hung_up, true)
            && self.dialect.open_stdin().is_some()
    }

    fn alarm(&self) -> Option<Duration> {
        (!self.has_heard && !self.has_hung_up).then_some(FIRST_EVENT)
    }

    fn news(&self) -> Option<BorrowedFd<'_>> {
        self.call.inbox.map(|inbox| inbox.fd())
    }

    fn take_news(&mut self) -> ControlFlow<()> {
        let Some(inbox) = self.call.inbox else {
            return ControlFlow::Continue(());
        };
        if self.transcript.end.is_some() {
            inbox.pass();
        } else if let Some((words, brief)) = inbox.take() {
            let is_deaf = self.has_hung_up && self.dialect.open_stdin().is_some();
            if is_deaf || !self.dialect.tell(&words) {
                self.transcript.note(&format!("{RESTARTS}: {brief}"));
                self.transcript.stop = Some(Failure::Cancelled);
                return ControlFlow::Break(());
            }
            self.transcript.note(&format!("you said: {brief}"));
        }
        ControlFlow::Continue(())
    }

    fn ask_to_stop(&mut self) -> bool {
        self.dialect.conversation().is_some_and(|talk| {
            let cancel = talk.cancel.take();
            cancel.map(|it| talk.unsent.extend(it)).is_some()
        })
    }

    fn patience(&mut self) -> Option<Duration> {
        self.dialect.conversation()?.patience
    }
}

/// The end of what an agent wrote to stderr.
#[derive(Default)]
pub struct Stderr(Vec<u8>);

impl Stderr {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        self.0.drain(..self.0.len().saturating_sub(STDERR_BYTES));
    }

    fn text(&self) -> String {
        printable(&String::from_utf8_lossy(&self.0))
    }

    /// The exit, with the line that best explains it: a usage text often follows the error.
    pub fn failure(&self, exit: &Exit) -> Failure {
        let text = self.text();
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let names_a_flag = |line: &&str| {
            let words = Vec::from_iter(line.split([' ', ':']).map(str::to_lowercase));
            words.windows(2).any(|pair| {
                matches!(&*pair[0], "unknown" | "unrecognized" | "unexpected")
                    && matches!(
                        pair[1].trim_end_matches('s'),
                        "flag" | "option" | "argument" | "feature"
                    )
            })
        };
        // One word alone is a heading.
        let is_error = |line: &&str| line.to_lowercase().starts_with("error") && line.contains(' ');
        let usage = lines.clone().position(|line| line.starts_with("Usage:"));
        let lists_flags = lines.clone().any(|line| line == "Options:");
        // A list of flags is indented, and what follows it is not.
        let ends_in_list = text
            .trim_end()
            .lines()
            .next_back()
            .is_some_and(|it| it.starts_with(' '));
        let last = match usage {
            _ if !ends_in_list => lines.clone().next_back(),
            Some(at @ 1..) => lines.clone().nth(at - 1),
            _ if lists_flags => Some("it printed its help, so check the flags in its `command`"),
            _ => lines.clone().next_back(),
        };
        let hint = lines.clone().rfind(|line| line.starts_with(HINT));
        let best = (hint.or(lines.clone().find(names_a_flag))).or(lines.rfind(is_error));
        Failure::Other(match best.or(last) {
            Some(line) => format!("it {exit}: {line}"),
            None => format!("it {exit}"),
        })
    }
}

/// A string field; empty if it is absent or something else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
