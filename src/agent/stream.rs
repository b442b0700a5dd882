//! Reading an agent's events, one JSON object to a line, in bounded memory.

use std::ops::ControlFlow;

use serde_json::Value;

use super::transcript::Transcript;
use super::{Call, Failure, Reply};
use crate::process::{Exit, Log, Stream};
use crate::text::printable;

/// Room for the longest final message, escaped and given twice, as Claude Code gives it.
const EVENT_MIB: usize = 12;
const STDERR_BYTES: usize = 8 * 1024;

/// One agent's events. Those that it does not know, it ignores.
pub trait Dialect {
    fn event(&mut self, event: &Value, transcript: &mut Transcript);

    fn stderr(&mut self, _text: &str, _transcript: &mut Transcript) {}

    /// Called after the last event, for agents whose exit code says what went wrong.
    fn exited(&mut self, _exit: &Exit, _transcript: &mut Transcript) {}
}

pub struct Reader<'a> {
    call: &'a Call<'a>,
    dialect: Box<dyn Dialect>,
    transcript: Transcript<'a>,
    line: Vec<u8>,
    is_overlong: bool,
    stderr: Stderr,
}

impl<'a> Reader<'a> {
    pub fn new(call: &'a Call<'a>, dialect: Box<dyn Dialect>, log: &'a mut Log) -> Self {
        Self {
            call,
            dialect,
            transcript: Transcript::new(log, &call.job.cwd),
            line: Vec::new(),
            is_overlong: false,
            stderr: Stderr::default(),
        }
    }

    pub fn feed(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        if stream == Stream::Stderr {
            self.stderr.push(bytes);
            let text = String::from_utf8_lossy(bytes);
            self.dialect.stderr(&text, &mut self.transcript);
            return ControlFlow::Continue(());
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.is_overlong |= self.line.len() + piece.len() > EVENT_MIB << 20;
            if !self.is_overlong {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
        match self.transcript.stop {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if std::mem::take(&mut self.is_overlong) {
            let note = format!("left out an event of more than {EVENT_MIB} MiB");
            self.transcript.note(&note);
            // It may have been the final message, for which no earlier one may stand in.
            self.transcript.message.clear();
            return;
        }
        let line = String::from_utf8_lossy(&line);
        match serde_json::from_str(&line) {
            Ok(event) => self.dialect.event(&event, &mut self.transcript),
            Err(_) if line.starts_with('{') => {
                self.transcript
                    .note("left out an event that is not valid JSON");
                self.transcript.message.clear();
            }
            Err(_) => self.transcript.show(&line),
        }
    }

    pub fn finish(mut self, exit: &Exit) -> Reply {
        self.end_line();
        self.dialect.exited(exit, &mut self.transcript);
        let usage = self.transcript.usage(self.call.spec.price);
        let mut transcript = self.transcript;
        // A maker's work is in the worktree, so it may end in silence if it did anything at all.
        let may_be_silent = self.call.role.is_maker() && transcript.used_tools;
        let stopped = Failure::from_exit(exit).or(transcript.stop.take());
        let outcome = match (stopped, transcript.end.take()) {
            (Some(failure), _) | (None, Some(Err(failure))) => Err(failure),
            (None, Some(Ok(()))) if exit.success() => {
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
        Reply { usage, outcome }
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
        let is_error = |line: &&str| line.to_lowercase().starts_with("error");
        Failure::Other(match lines.clone().rfind(is_error).or(lines.next_back()) {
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
