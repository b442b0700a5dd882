//! `loopdeck worker`: runs one step for another machine, which it talks to over stdin and stdout.
//! It decides nothing, and keeps only a cache.

mod agent;
mod cache;
mod faults;
mod listener;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use color_eyre::eyre::{Result, bail, ensure};
use serde::Serialize;

use crate::gate::{Gate, run_proofs};
use crate::process::{self, Cancel, Log};
use crate::remote::link::{self, Broken, Incoming, Outgoing};
use crate::remote::protocol::{Message, Request, VERSION, Work};
use crate::workdir::Kind;
use cache::Session;
use listener::Listener;

/// With no heartbeat for this long, the step is ended.
const PATIENCE: Duration = Duration::from_secs(20);
/// A pod starts before anyone is attached to it.
const HELLO_LIMIT: Duration = Duration::from_secs(90);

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
    if version != VERSION {
        // The other machine says so, and hangs up.
        while !matches!(incoming.next(), Err(Broken::Closed | Broken::Silent(_))) {}
        bail!("the other machine has loopdeck {version}");
    }
    let (listener, mut session) = (Listener::new()?, None);
    let request = match receive(&incoming)? {
        Message::Request(request) => request,
        Message::Check(asked) => {
            answer(&outgoing, &faults::check_up(&asked))?;
            return listener.listen(incoming).map(|()| listener.await_hang_up());
        }
        _ => bail!("no request came"),
    };
    let received = Session::open(cache, &request).and_then(|opened| {
        let session = session.insert(opened);
        session.receive(&request, &incoming, &outgoing)?;
        session.context.cancel = Cancel::on_signals()?;
        Ok(&*session)
    });
    listener.listen(incoming)?;
    let done = received.and_then(|session| work(session, &request, &listener, &outgoing));
    process::end_spare_guard();
    if let Err(error) = done {
        let cause = session.as_ref().and_then(|it| faults::of_cache(it, &error));
        outgoing.send(&Message::Failed(cause.unwrap_or(format!("{error:#}"))));
    }
    session.iter().for_each(Session::remove_files);
    // A launcher may lose what a worker wrote just before it exited.
    listener.await_hang_up();
    match session.zip(listener.arrived()) {
        Some((session, made)) => session.forget_unsent(&request.task, &made),
        None => Ok(()),
    }
}

fn receive(incoming: &Incoming) -> Result<Message> {
    loop {
        if let Some(message) = incoming.next()? {
            return Ok(message);
        }
    }
}

/// Runs the step and answers, unless this machine is at fault.
fn work(
    session: &Session,
    request: &Request,
    listener: &Listener,
    outgoing: &Outgoing,
) -> Result<()> {
    let (context, commit) = (&session.context, &request.commit);
    let log = &mut Log::to(outgoing.clone());
    let check = |has_failed: bool, commands: &[String], log: &Log| {
        let is_stopped = context.cancel.is_set() && !listener.was_told_to_stop();
        ensure!(
            !is_stopped,
            "it was stopped there by a signal, as when a machine shuts down"
        );
        let commands = [&context.policy.worktree.setup, commands].concat();
        match has_failed {
            true => faults::refuse_own(session.folder(), &commands, &log.since(0)),
            false => Ok(()),
        }
    };
    match &request.work {
        Work::Gate(commands) => {
            let gate = Gate {
                context,
                commands,
                is_landing: false,
            };
            let verdict = gate.in_clean_checkout(commit, log)?;
            check(
                verdict.as_ref().is_some_and(|it| !it.is_green()),
                commands,
                log,
            )?;
            answer(outgoing, &verdict)
        }
        Work::Proofs(commands) => {
            let runs = run_proofs(context, commit, commands, log)?;
            check(true, &[], log).and_then(|()| answer(outgoing, &runs))
        }
        Work::Agent(work) => {
            let kind = if work.role.is_maker() {
                Kind::Work
            } else {
                Kind::Trial
            };
            let workdir = context.borrow(kind, commit)?;
            let step = agent::Step {
                session,
                request,
                work,
                workdir: &workdir,
                listener,
                outgoing,
            };
            let (said, made) = step.run(log)?;
            check(!agent::has_succeeded(said.as_ref()), &[], log)?;
            answer(outgoing, &said)?;
            // Nobody waits for this, or for the workdir's return to the pool.
            if let Some((scan, made)) = made {
                let _ = workdir.adopt(&scan, None, &made, &cache::shared_pin(&made));
            }
            Ok(())
        }
    }
}

fn answer(outgoing: &Outgoing, answer: &impl Serialize) -> Result<()> {
    outgoing.send(&Message::Answer(serde_json::to_string(answer)?));
    Ok(())
}
