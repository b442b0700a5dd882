//! Any program as an agent: the prompt on stdin, the answer on stdout, and exit 0 for success.

use std::ops::ControlFlow;

use color_eyre::eyre::Result;

use super::stream::Stderr;
use super::{Call, Failure, MESSAGE_BYTES, Reply};
use crate::process::{self, Cancel, Job, Log, Stream};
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
    let mut message = Vec::new();
    let mut stderr = Stderr::default();
    let exit = process::run(job, cancel, |stream, bytes| {
        log.write(bytes);
        match stream {
            Stream::Stdout => {
                let room = MESSAGE_BYTES - message.len();
                message.extend_from_slice(&bytes[..bytes.len().min(room)]);
            }
            Stream::Stderr => stderr.push(bytes),
        }
        ControlFlow::Continue(())
    })?;
    let outcome = match exit.success() {
        true => Ok(message),
        false => Err(Failure::from_exit(&exit).unwrap_or_else(|| stderr.failure(&exit))),
    };
    Ok(Reply {
        usage: Usage::default(),
        refused: Vec::new(),
        words: String::new(),
        outcome: outcome.map_err(|failure| failure.explained(call.spec)),
    })
}
