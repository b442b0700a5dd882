//! One run of `loopdeck worker`, from its launch to its end.

use std::env;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use color_eyre::eyre::{Report, Result, bail, eyre};

use super::kubernetes::{self, State};
use super::link::{self, Broken, Incoming, Outgoing};
use super::protocol::{Message, VERSION};
use super::ssh;
use crate::config::dirs;
use crate::process::{Cancel, Launcher, Log, is_among};
use crate::task::{Worker, WorkerKind};
use crate::text::{one_line, truncate};

/// Longer than a worker's own, so that its step has ended before another host takes it.
const PATIENCE: Duration = Duration::from_secs(25);
/// For a worker that is in no queue.
const HELLO_LIMIT: Duration = Duration::from_secs(60);
const EXIT_GRACE: Duration = Duration::from_secs(1);
const LONGEST_POLL: Duration = Duration::from_secs(10);

/// All that a `command` gets, besides `send_env`: `srun` would pass on every variable.
const LAUNCHER_VARIABLES: &str = "PATH HOME USER LOGNAME LANG TMPDIR XDG_* SSH_AUTH_SOCK \
    KRB5CCNAME KUBECONFIG DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH \
    DOCKER_TLS_VERIFY CONTAINER_HOST SLURM_CONF";

/// How to reach one host of a worker.
pub struct Route<'a> {
    pub worker: &'a Worker,
    pub host: Option<&'a str>,
    /// Where a `command` runs.
    pub checkout: &'a Path,
    pub task: &'a str,
    pub time_limit: Duration,
    /// How long it may wait in a queue on the far side.
    pub queue_limit: Duration,
    pub cancel: &'a Cancel,
}

pub struct Connection {
    pub incoming: Incoming,
    pub outgoing: Outgoing,
    /// The host, or the cluster's node.
    pub host: Option<String>,
    program: String,
    launcher: Launcher,
    /// Last, so that it is deleted after the worker has had its end.
    job: Option<kubernetes::Job>,
}

impl Route<'_> {
    /// Returns once a worker of this version has answered, with `first` on its way to it. `None`
    /// when cancelled.
    pub fn connect(&self, first: &Message, log: &mut Log) -> Result<Option<Connection>> {
        let (mut host, mut job, mut limit) = (self.host.map(str::to_owned), None, HELLO_LIMIT);
        let mut command = match (self.worker.kind, self.host) {
            (_, Some(host)) => ssh::command(host)?,
            (Some(WorkerKind::Kubernetes), _) => {
                let job = job.insert(kubernetes::Job::create(
                    self.worker,
                    self.task,
                    self.time_limit,
                )?);
                let Some((pod, node)) = self.await_pod(job, log)? else {
                    return Ok(None);
                };
                host = Some(node);
                job.attach(&pod)
            }
            _ => {
                limit = self.queue_limit;
                self.own_command()
            }
        };
        let program = command.get_program().to_string_lossy().into_owned();
        let (launcher, stdin, stdout) =
            Launcher::start(&mut command).map_err(|why| eyre!("cannot start {program}: {why}"))?;
        let (incoming, outgoing) = link::open(stdout, stdin, limit)?;
        outgoing.send(&Message::Hello(VERSION.into()));
        outgoing.send(first);
        let mut connection = Connection {
            incoming,
            outgoing,
            host,
            program,
            launcher,
            job,
        };
        while !self.cancel.is_set() {
            match connection.incoming.next() {
                Ok(Some(Message::Hello(version))) if version == VERSION => {
                    connection.incoming.patience = PATIENCE;
                    return Ok(Some(connection));
                }
                Ok(Some(Message::Hello(version))) => bail!(
                    "it has loopdeck {}, and this is {VERSION}; install the same on both",
                    truncate(&one_line(&version), 40)
                ),
                Ok(Some(_)) => bail!("it did not say which loopdeck it is"),
                Ok(None) => log.write(&connection.launcher.news()),
                Err(Broken::Noise(line)) => log.line(&line),
                Err(broken) => return Err(connection.explain(broken.into())),
            }
        }
        Ok(None)
    }

    fn own_command(&self) -> Command {
        let mut words = self.worker.command.iter().map(String::as_str);
        let mut command = match words.next().unwrap_or_default() {
            path if path.contains('/') => Command::new(dirs::resolve(path, self.checkout)),
            name => Command::new(name),
        };
        let sent = self.worker.send_env.iter().map(String::as_str);
        let allowed = LAUNCHER_VARIABLES.split_whitespace().chain(sent);
        command.args(words).current_dir(self.checkout).env_clear();
        command.envs(env::vars_os().filter(|(name, _)| is_among(name, allowed.clone())));
        command
    }

    /// Its name and its node. `None` when cancelled.
    fn await_pod(&self, job: &kubernetes::Job, log: &mut Log) -> Result<Option<(String, String)>> {
        let (start, mut told) = (Instant::now(), String::new());
        while !(self.cancel)
            .sleep((Duration::from_millis(250) + start.elapsed() / 8).min(LONGEST_POLL))
        {
            match job.state(self.cancel) {
                Ok(State::Running { pod, node }) => {
                    log.line(&format!("the pod is {pod}"));
                    return Ok(Some((pod, node)));
                }
                Ok(State::Waiting(why)) if start.elapsed() > self.queue_limit => {
                    bail!("its pod has not started yet. {why}")
                }
                Ok(State::Waiting(why)) if why.is_empty() || why == told => {}
                Ok(State::Waiting(why)) => {
                    log.line(&format!("the pod waits: {why}"));
                    told = why;
                }
                Ok(State::Ended(why)) => bail!(why),
                Err(_) if self.cancel.is_set() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

impl Connection {
    /// Adds what the cluster or the launcher knows of why the worker is gone.
    pub fn explain(&mut self, error: Report) -> Report {
        if let Some(Ok(State::Ended(why))) = self.job.as_ref().map(|it| it.state(&Cancel::never()))
            && !why.starts_with("its pod ended with code 0")
            && (error.is::<Broken>() || why.starts_with("its pod was"))
        {
            return eyre!(why);
        }
        let exit = (error.downcast_ref() == Some(&Broken::Closed))
            .then(|| self.launcher.exit_within(EXIT_GRACE));
        let Some(exit) = exit.flatten() else {
            return error;
        };
        let said = self.launcher.last_words();
        if said.contains("unrecognized subcommand 'worker'") {
            return eyre!("its loopdeck is older than workers; install {VERSION} there");
        }
        let said = truncate(&one_line(&said), 400);
        let colon = if said.is_empty() { "" } else { ": " };
        eyre!("{error}, and {} {exit}{colon}{said}", self.program)
    }

    /// For a worker that has answered. It exits by itself, once its workdir is back in the pool.
    pub fn close(mut self) {
        self.outgoing.close();
        let _ = self.outgoing.wait_for_room(0, || self.incoming.check());
        if self.job.is_some() {
            self.launcher.exit_within(EXIT_GRACE);
        } else {
            let _ = thread::Builder::new().spawn(move || self.launcher.exit_within(PATIENCE));
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.outgoing.close();
    }
}
