//! This machine's side of one step on a worker. Nothing that comes back is trusted.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use color_eyre::eyre::{OptionExt, Result, WrapErr, bail, ensure};
use serde::de::DeserializeOwned;

use super::WorkerFailed;
use super::connection::{Connection, Route};
use super::hosts::Hosts;
use super::protocol::{Message, Request};
use crate::agent::Inbox;
use crate::ids::{CommitId, TreeId};
use crate::process::{Log, is_readable};
use crate::task::{Location, Usage, Worker};
use crate::text::{one_line, truncate};
use crate::workdir::TaskContext;

/// How long a worker has to hand over an agent's edits, once it is told to stop.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
const MAX_RESULT_MIB: usize = 2048;

pub struct Exchange<'a> {
    pub context: &'a TaskContext,
    pub name: &'a str,
    pub worker: &'a Worker,
    pub request: Request,
    /// Where each of the request's files is.
    pub sources: Vec<PathBuf>,
    pub is_landing: bool,
    pub inbox: Option<&'a dyn Inbox>,
    pub on_spending: &'a (dyn Fn(Usage) + Sync),
    pub seen: Seen,
}

/// What is known of a step, also after it has failed.
#[derive(Default)]
pub struct Seen {
    pub has_begun: bool,
    /// The worker lived to report its failure, and so to send what it had.
    pub has_said_why: bool,
    pub usage: Usage,
    /// How many messages were passed on.
    pub told: usize,
    /// The files as an agent left them, if it changed any.
    pub tree: Option<TreeId>,
}

impl Exchange<'_> {
    /// Tries the hosts until one begins the work. A landing has no later try, so it goes on after
    /// that too. `None` when cancelled.
    pub fn run<A: DeserializeOwned>(&mut self, log: &mut Log) -> Result<Option<A>> {
        let (context, hosts) = (self.context, Hosts::of(self.name, self.worker)?);
        let least = if self.is_landing {
            context.policy.rules.max_failures
        } else {
            1
        };
        let tries = self.worker.hosts.len().max(least as usize);
        let (mut tried, mut causes) = (Vec::new(), Vec::new());
        while tried.len() < tries && (self.is_landing || !self.seen.has_begun) {
            if self.is_landing {
                self.locate(Location::awaited(self.name));
            }
            let Some((host, _slot)) = hosts.take(&tried, self.is_landing, &context.cancel)? else {
                return Ok(None);
            };
            match self.on(host, log) {
                Ok(answer) => {
                    hosts.note_success(host);
                    return Ok(answer);
                }
                Err(_) if context.cancel.is_set() => return Ok(None),
                Err(error) => {
                    let name = self.location(host.map(str::to_owned)).name();
                    let cause = format!(
                        "{name}: {}",
                        truncate(&one_line(&format!("{error:#}")), 500)
                    );
                    log.line(&cause);
                    hosts.note_failure(host)?;
                    causes.extend(Some(cause).filter(|it| !causes.contains(it)));
                    tried.push(host);
                }
            }
        }
        Err(WorkerFailed(causes.join("; ")).into())
    }

    fn location(&self, host: Option<String>) -> Location {
        Location {
            worker: self.name.to_owned(),
            host,
            is_waiting: false,
        }
    }

    fn locate(&self, location: Location) {
        if let Some(locate) = &self.context.locate {
            locate(location);
        }
    }

    fn on<A: DeserializeOwned>(&mut self, host: Option<&str>, log: &mut Log) -> Result<Option<A>> {
        let context = self.context;
        let route = Route {
            worker: self.worker,
            host,
            checkout: context
                .checkout
                .as_deref()
                .unwrap_or(context.repo.common_dir()),
            task: &context.task,
            time_limit: self.request.time_limit(),
            queue_limit: Duration::MAX,
            cancel: &context.cancel,
        };
        let request = Message::Request(Box::new(self.request.clone()));
        let Some(mut connection) = route.connect(&request, log)? else {
            return Ok(None);
        };
        let location = self.location(connection.host.clone());
        log.line(&format!("running {location}"));
        self.locate(location);
        let answer =
            (self.converse(&connection, log)).map_err(|error| connection.explain(error))?;
        connection.close();
        let answer: Option<A> =
            serde_json::from_str(&answer).wrap_err("its answer cannot be read")?;
        ensure!(
            answer.is_some() || context.cancel.is_set(),
            "it gave the step up"
        );
        Ok(answer)
    }

    /// Returns the answer's text.
    fn converse(&mut self, connection: &Connection, log: &mut Log) -> Result<String> {
        let (start, limit) = (Instant::now(), self.request.time_limit());
        let (mut stopped, mut pack, mut size) = (None::<Instant>, None::<File>, 0);
        self.seen.has_begun = false;
        loop {
            ensure!(start.elapsed() < limit, "it ran past every time limit");
            match stopped {
                Some(at) => ensure!(at.elapsed() < STOP_PATIENCE, "it did not stop"),
                None if self.context.cancel.is_set() => {
                    ensure!(self.seen.has_begun, "it was stopped");
                    connection.outgoing.send(&Message::Stop);
                    stopped = Some(Instant::now());
                }
                None if self.seen.has_begun => self.pass_on_news(connection),
                None => {}
            }
            match connection.incoming.next()? {
                None | Some(Message::End) => {}
                Some(Message::Has(refs)) if !self.seen.has_begun => {
                    self.send_what_is_missing(connection, &Vec::from_iter(refs.values()))?;
                    self.seen.has_begun = true;
                }
                Some(Message::Log(bytes)) => log.write(&bytes.0),
                Some(Message::Spent(usage)) => {
                    self.seen.usage = usage;
                    (self.on_spending)(usage);
                }
                Some(Message::Bytes(bytes)) => {
                    size += bytes.0.len();
                    ensure!(
                        size >> 20 < MAX_RESULT_MIB,
                        "its result is over {MAX_RESULT_MIB} MiB"
                    );
                    let file = pack.take().map_or_else(tempfile::tempfile, Ok)?;
                    pack.insert(file).write_all(&bytes.0)?;
                }
                Some(Message::Made(commit)) => {
                    let tree = self.take_result(pack.take(), &commit);
                    self.seen.tree = Some(tree.wrap_err("its result was refused")?);
                    connection.outgoing.send(&Message::Arrived(commit));
                }
                Some(Message::Answer(text)) if self.seen.has_begun => return Ok(text),
                Some(Message::Failed(why)) => {
                    self.seen.has_said_why = true;
                    bail!(why)
                }
                Some(_) => bail!("it spoke out of turn"),
            }
        }
    }

    fn pass_on_news(&mut self, connection: &Connection) {
        let inbox = self.inbox.filter(|inbox| is_readable(inbox.fd()));
        if let Some((words, brief)) = inbox.and_then(|inbox| inbox.take()) {
            connection.outgoing.send(&Message::Tell(words, brief));
            self.seen.told += 1;
        }
    }

    fn send_what_is_missing(&self, connection: &Connection, had: &[&CommitId]) -> Result<()> {
        let (request, outgoing) = (&self.request, &connection.outgoing);
        let may_go_on = || -> Result<()> {
            ensure!(!self.context.cancel.is_set(), "it was stopped");
            Ok(connection.incoming.check()?)
        };
        let known = std::collections::HashSet::<_>::from_iter(had);
        let wanted = request.refs.values().chain([&request.commit]);
        match &Vec::from_iter(wanted.filter(|id| !known.contains(id)))[..] {
            [] => outgoing.send(&Message::End),
            wanted => outgoing.send_file(self.context.repo.pack(wanted, had)?, may_go_on)?,
        }
        for source in &self.sources {
            let file =
                File::open(source).wrap_err_with(|| format!("cannot read {}", source.display()))?;
            outgoing.send_file(file, may_go_on)?;
        }
        Ok(())
    }

    /// Only the commit's files are used, so its author, its message and its history say nothing.
    fn take_result(&self, pack: Option<File>, commit: &CommitId) -> Result<TreeId> {
        let repo = &self.context.repo;
        ensure!(commit.is_well_formed(), "it names no commit");
        repo.unpack(pack.ok_or_eyre("no objects came with it")?, true)?;
        let is_on_top = repo.read_commit(commit)?.0 == [self.request.commit.clone()];
        ensure!(is_on_top, "it is not made on the commit that was sent");
        repo.tree_of(commit)
    }
}
