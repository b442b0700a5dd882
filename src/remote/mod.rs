//! Has a worker run a gate, proofs or an agent. The `worker` module is the other end.

mod connection;
mod exchange;
mod hosts;
mod kubernetes;
pub mod link;
pub mod protocol;
mod request;
mod ssh;

use std::path::{Path, PathBuf};
use std::time::Duration;

use color_eyre::eyre::{OptionExt, Result, WrapErr, bail, eyre};
use serde::de::DeserializeOwned;

pub use protocol::{Checkup, Questions, Work};
pub use request::own_files;

use crate::agent::{Call, Failure, Reply};
use crate::ids::{CommitId, TreeId};
use crate::process::{Cancel, Log};
use crate::task::{Reason, Usage, Worker};
use crate::workdir::TaskContext;
use connection::Route;
use exchange::{Exchange, Seen};
use protocol::{AgentAnswer, Message};
use request::Parcel;

/// For `doctor`, which cannot wait for a place in a queue.
const CHECK_LIMIT: Duration = Duration::from_secs(90);

/// No host ran the step to its end. That says nothing about the code.
#[derive(Debug)]
pub struct WorkerFailed(pub String);

impl std::fmt::Display for WorkerFailed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WorkerFailed {}

fn worker_of<'a>(context: &'a TaskContext, name: &str) -> Result<&'a Worker> {
    let worker = context.policy.workers.get(name);
    worker.ok_or_else(|| eyre!("there is no worker \"{name}\" in the task's settings"))
}

fn exchange<'a>(context: &'a TaskContext, name: &'a str, parcel: Parcel) -> Result<Exchange<'a>> {
    Ok(Exchange {
        context,
        name,
        worker: worker_of(context, name)?,
        request: parcel.request,
        sources: parcel.sources,
        is_landing: false,
        inbox: None,
        on_spending: &|_| {},
        seen: Seen::default(),
    })
}

/// Runs a gate or proofs on `commit`. `None` when cancelled.
pub fn check<A: DeserializeOwned>(
    context: &TaskContext,
    name: &str,
    commit: &CommitId,
    work: Work,
    is_landing: bool,
    log: &mut Log,
) -> Result<Option<A>> {
    let parcel = Parcel::new(context, worker_of(context, name)?, commit, work)?;
    let (mut exchange, mark) = (exchange(context, name, parcel)?, log.mark());
    exchange.is_landing = is_landing;
    let answer = exchange.run(log)?;
    context.report_hints(&log.since(mark))?;
    Ok(answer)
}

/// How an agent's call on a worker went.
pub struct Called {
    /// With what it is known to have spent, whatever happened.
    pub reply: Reply,
    /// What kept the agent from running to its end, if that was not its own doing.
    pub obstacle: Option<(Reason, String)>,
    /// The files as it left them, if it changed any.
    pub tree: Option<TreeId>,
    /// Its new files, those that git ignores included.
    pub untracked: Vec<String>,
    /// It had begun, and whatever it changed has not come back.
    pub is_cut_off: bool,
}

/// Runs an agent in a checkout of `commit`. Of the call's job, only the folder's name, the rights
/// and the variables count.
pub fn call(
    context: &TaskContext,
    name: &str,
    commit: &CommitId,
    call: &Call,
    never_commit: &[PathBuf],
    log: &mut Log,
) -> Result<Called> {
    let worker = worker_of(context, name)?;
    let parcel = Parcel::for_agent(context, worker, commit, call, never_commit, log)?;
    let mut exchange = exchange(context, name, parcel)?;
    (exchange.inbox, exchange.on_spending) = (call.inbox, call.on_spending);
    let (answer, seen) = (exchange.run(log), exchange.seen);
    let mut called = Called {
        reply: Reply {
            usage: seen.usage,
            refused: Vec::new(),
            words: String::new(),
            outcome: Err(Failure::Cancelled),
        },
        obstacle: None,
        is_cut_off: !seen.has_said_why
            && seen.has_begun
            && seen.tree.is_none()
            && !matches!(answer, Ok(Some(_))),
        tree: seen.tree,
        untracked: Vec::new(),
    };
    match answer {
        Ok(None) => {}
        Ok(Some(AgentAnswer::SetupFailed(failed))) => {
            called.obstacle = Some((Reason::Setup, format!("on {name}: {failed}")));
        }
        Ok(Some(AgentAnswer::Ran {
            reply,
            told,
            untracked,
            stuck,
        })) => {
            (told..seen.told).for_each(|_| call.inbox.iter().for_each(|it| it.put_back()));
            (called.reply, called.untracked) = (reply, untracked);
            called.obstacle = stuck.map(|why| (Reason::Error, format!("on {name}: {why}")));
        }
        Err(error) => called.obstacle = Some((Reason::Worker, error.downcast::<WorkerFailed>()?.0)),
    }
    let Usage { cost_usd, .. } = &mut called.reply.usage;
    *cost_usd = cost_usd.map(|usd| usd.max(0.0));
    Ok(called)
}

/// Asks one host about itself. It runs no step.
pub fn check_up(
    worker: &Worker,
    host: Option<&str>,
    mut asked: Questions,
    checkout: &Path,
) -> Result<Checkup> {
    let route = Route {
        worker,
        host,
        checkout,
        task: "doctor",
        time_limit: CHECK_LIMIT,
        queue_limit: CHECK_LIMIT,
        cancel: &Cancel::never(),
    };
    asked.agents = Vec::from_iter(asked.agents.iter().map(|it| request::as_sent(it, worker)));
    let question = Message::Check(asked);
    let connection = route.connect(&question, &mut Log::to(std::io::sink()))?;
    let mut connection = connection.ok_or_eyre("it was stopped")?;
    loop {
        match connection.incoming.next() {
            Ok(Some(Message::Answer(text))) => {
                connection.close();
                return serde_json::from_str(&text).wrap_err("its answer cannot be read");
            }
            Ok(Some(Message::Failed(why))) => bail!(why),
            Ok(_) => {}
            Err(broken) => return Err(connection.explain(broken.into())),
        }
    }
}
