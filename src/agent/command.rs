//! Any program as an agent: the prompt on stdin, the answer on stdout, and exit 0 for success.

use std::ops::ControlFlow;
use std::os::fd::BorrowedFd;

use color_eyre::eyre::Result;

use super::stream::{RESTARTS, Stderr};
use super::{Call, Failure, MESSAGE_BYTES, Reply};
use crate::process::{self, Cancel, Exit, Job, Log, Peer, Stream};
use crate::task::Usage;

pub fn run(call: &Call, mut job: Job, log: &mut Log, cancel: &Cancel) -> Result<Reply> {
    let settings = [
        ("LOOPDECK_MODEL", &call.spec.model),
        ("LOOPDECK_EFFORT", &call.spec.effort),
    ];
    for (name, value) in settings {
        match value {
            Some(value) => job.env.push((name.into(), value.into())),
            None => job.env_remove.push(name.into()),
        }
    }
    let mut script = Script {
        call,
        log,
        message: Vec::new(),
        stderr: Stderr::default(),
    };
    let exit = process::run_with(job, cancel, &mut script)?;
    let Script {
        message, stderr, ..
    } = script;
    let outcome = match exit.success() {
        true => Ok(message),
        false if exit == Exit::Stopped => Err(Failure::Cancelled),
        false => Err(Failure::from_exit(&exit).unwrap_or_else(|| stderr.failure(&exit))),
    };
    Ok(Reply {
        usage: Usage::default(),
        refused: Vec::new(),
        words: String::new(),
        outcome: outcome.map_err(|failure| failure.explained(call.spec)),
    })
}

struct Script<'a> {
    call: &'a Call<'a>,
    log: &'a mut Log,
    message: Vec<u8>,
    stderr: Stderr,
}

impl Peer for Script<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> ControlFlow<()> {
        self.log.write(bytes);
        match stream {
            Stream::Stdout => {
                let room = MESSAGE_BYTES - self.message.len();
                (self.message).extend_from_slice(&bytes[..bytes.len().min(room)]);
            }
            Stream::Stderr => self.stderr.push(bytes),
        }
        ControlFlow::Continue(())
    }

    fn news(&self) -> Option<BorrowedFd<'_>> {
        self.call.inbox.map(|inbox| inbox.fd())
    }

    fn take_news(&mut self) -> ControlFlow<()> {
        let Some((_, brief)) = self.call.inbox.and_then(|inbox| inbox.take()) else {
            return ControlFlow::Continue(());
        };
        self.log.line(&format!("! {RESTARTS}: {brief}"));
        ControlFlow::Break(())
    }
}
