//! `loopdeck worker`: runs one step for another machine, which it talks to over stdin and stdout.
//! It decides nothing, and keeps only a cache.

mod agent;
mod cache;
mod listener;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use color_eyre::eyre::{Result, bail, ensure};
use serde::Serialize;

use crate::gate::{Gate, run_proofs};
use crate::git;
use crate::process::{self, Cancel, Log, Sandbox};
use crate::remote::link::{self, Incoming, Outgoing};
use crate::remote::protocol::{Checkup, Message, Request, VERSION, Work};
use crate::task::AgentSpec;
use cache::Session;
use listener::Listener;

/// With no heartbeat for this long, the step is ended.
const PATIENCE: Duration = Duration::from_secs(20);
/// A pod starts before anyone is attached to it.
const HELLO_LIMIT: Duration = Duration::from_secs(90);

/// With less free than this the disk counts as full, and with less than the second if a command
/// has said so: it may have removed what it could not finish.
const LITTLE_ROOM: [u64; 2] = [4 << 20, 1 << 30];

pub fn serve(cache: Option<PathBuf>) -> Result<()> {
    ensure!(
        !io::stdin().is_terminal(),
        "`loopdeck worker` is started by another loopdeck, over pipes; name this machine under [workers] there"
    );
    // Not `io::stdout`, whose lock a write to a dead connection would hold past the end.
    let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut incoming, outgoing) = link::open(io::stdin(), stdout, HELLO_LIMIT)?;
    let Message::Hello(version) = receive(&incoming)? else {
        bail!("what came is no greeting of loopdeck's");
    };
    outgoing.send(&Message::Hello(VERSION.into()));
    incoming.patience = PATIENCE;
    let listener = Listener::new()?;
    let mut incoming = Some(incoming);
    let answer = match version == VERSION {
        true => answer(&mut incoming, &outgoing, &listener, cache),
        false => Err(color_eyre::eyre::eyre!("this is loopdeck {VERSION}")),
    };
    process::end_spare_guard();
    outgoing.send(&answer.map_or_else(
        |error| Message::Failed(format!("{error:#}")),
        Message::Answer,
    ));
    // A launcher may lose what a worker wrote just before it exited.
    incoming
        .into_iter()
        .try_for_each(|it| listener.listen(it))?;
    listener.await_hang_up();
    Ok(())
}

fn receive(incoming: &Incoming) -> Result<Message> {
    loop {
        if let Some(message) = incoming.next()? {
            return Ok(message);
        }
    }
}

/// The listener takes `incoming` over once the step begins.
fn answer(
    incoming: &mut Option<Incoming>,
    outgoing: &Outgoing,
    listener: &Listener,
    cache: Option<PathBuf>,
) -> Result<String> {
    let from = incoming.as_ref().expect("nothing has taken it yet");
    let request = match receive(from)? {
        Message::Request(request) => request,
        Message::Check { agents, sandbox } => return json(&check_up(&agents, sandbox)),
        _ => bail!("no request came"),
    };
    let mut session = Session::open(cache, &request)?;
    let received = session.receive(&request, from, outgoing);
    received.or_else(|error| {
        refuse_a_full_disk(session.folder(), &format!("{error:#}")).and(Err(error))
    })?;
    session.context.cancel = Cancel::on_signals()?;
    incoming
        .take()
        .into_iter()
        .try_for_each(|it| listener.listen(it))?;
    let mut log = Log::to(outgoing.clone());
    let answer = work(&session, &request, listener, outgoing, &mut log);
    let is_stopped = session.context.cancel.is_set() && !listener.was_told_to_stop();
    ensure!(
        !is_stopped,
        "it was stopped there by a signal, as when a machine shuts down"
    );
    if !answer
        .as_ref()
        .is_ok_and(|(_, has_succeeded)| *has_succeeded)
    {
        refuse_a_full_disk(session.folder(), &log.since(0))?;
    }
    Ok(answer?.0)
}

/// The answer, and whether all went well.
fn work(
    session: &Session,
    request: &Request,
    listener: &Listener,
    outgoing: &Outgoing,
    log: &mut Log,
) -> Result<(String, bool)> {
    let (context, commit) = (&session.context, &request.commit);
    match &request.work {
        Work::Gate(commands) => {
            let gate = Gate {
                context,
                commands,
                is_landing: false,
            };
            let verdict = gate.in_clean_checkout(commit, log)?;
            Ok((json(&verdict)?, verdict.is_none_or(|it| it.is_green())))
        }
        Work::Proofs(commands) => Ok((json(&run_proofs(context, commit, commands, log)?)?, false)),
        Work::Agent(work) => {
            let answer = agent::run(session, request, work, listener, outgoing, log)?;
            Ok((json(&answer)?, agent::has_succeeded(answer.as_ref())))
        }
    }
}

fn json(answer: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(answer)?)
}

/// A step that failed on a full disk says nothing about the code.
fn refuse_a_full_disk(cache: &Path, said: &str) -> Result<()> {
    let least = LITTLE_ROOM[usize::from(said.contains("No space left on device"))];
    for folder in [cache, &std::env::temp_dir()] {
        let disk = rustix::fs::statvfs(folder)
            .ok()
            .filter(|it| it.f_blocks > 0);
        let is_full = disk.is_some_and(|it| it.f_bavail.saturating_mul(it.f_frsize) < least);
        ensure!(!is_full, "the disk that holds {} is full", folder.display());
    }
    Ok(())
}

fn check_up(agents: &[AgentSpec], sandbox: bool) -> Checkup {
    fn in_words<T>(found: Result<T>) -> Result<T, String> {
        found.map_err(|error| format!("{error:#}"))
    }
    let check = |spec| in_words(crate::agent::check(spec, Path::new("/")));
    Checkup {
        git: in_words(git::check_version().map(|it| it.to_string())),
        sandbox: sandbox.then(|| in_words(Sandbox::try_out().map(str::to_owned))),
        agents: agents.iter().map(check).collect(),
    }
}
