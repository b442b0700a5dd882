//! All that leaves this machine for a step, besides git's objects.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr, bail};

use super::protocol::{AgentWork, Place, Request, SentFile, Work};
use crate::agent::Call;
use crate::git::files_matching;
use crate::ids::CommitId;
use crate::process::{Access, Log, is_among};
use crate::store::stable_hash;
use crate::task::{AgentSpec, Worker};
use crate::workdir::TaskContext;

const MAX_SENT_MIB: u64 = 1024;

/// A request, and where each of its files is on this machine.
pub struct Parcel {
    pub request: Request,
    pub sources: Vec<PathBuf>,
}

impl Parcel {
    pub fn new(
        context: &TaskContext,
        worker: &Worker,
        commit: &CommitId,
        work: Work,
    ) -> Result<Self> {
        let (repo, base, policy) = (
            &context.repo,
            &context.base,
            context.policy.for_worker(worker),
        );
        let names = ["heads", "remotes/*"].map(|kind| format!("refs/{kind}/{base}"));
        let (shallow, root) = (repo.shallow(), &policy.worktree.root);
        // A cache holds the history down to where the clone's ends, and so is that clone's.
        let hash = stable_hash(format!("{} {shallow}", commit.len()).as_bytes());
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let sandbox = &policy.sandbox;
        let mut env = sent_variables(worker);
        env.retain(|name, _| {
            !sandbox.enabled || is_among(name.as_ref(), sandbox.env.iter().map(String::as_str))
        });
        let is_read_only = matches!(&work, Work::Agent(it) if it.access == Access::ReadOnly);
        let mut parcel = Self {
            request: Request {
                repository: format!("{name}-{}", &hash[..4]),
                shallow,
                commit: commit.clone(),
                refs: repo.refs(&[&names[..], &["refs/tags".into()]].concat())?,
                task: context.task.clone(),
                env: env.into_iter().chain(as_text(&context.env)).collect(),
                files: Vec::new(),
                policy,
                work,
            },
            sources: Vec::new(),
        };
        if let Some(checkout) = context.checkout.as_ref().filter(|_| !is_read_only) {
            for name in files_matching(checkout, &worker.send_files)? {
                parcel.add(Place::Workdir, checkout, name)?;
            }
        }
        Ok(parcel)
    }

    /// `never_commit` are files of this machine's worktree, which the agent's must not replace.
    pub fn for_agent(
        context: &TaskContext,
        worker: &Worker,
        commit: &CommitId,
        call: &Call,
        never_commit: &[PathBuf],
        log: &mut Log,
    ) -> Result<Self> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let checkout = call.checkout.unwrap_or(context.repo.common_dir());
        let spec = as_sent(call.spec, worker);
        for name in call
            .spec
            .env
            .keys()
            .filter(|it| !spec.env.contains_key(*it))
        {
            log.line(&format!(
                "{name} stays here, since the worker's `send_env` does not name it"
            ));
        }
        let work = AgentWork {
            spec,
            role: call.role,
            access: call.job.access,
            prompt: call.prompt.to_owned(),
            schema: call.schema.map(str::to_owned),
            workdir: text(&call.job.cwd),
            scratch: text(call.scratch),
            checkout: text(checkout),
            never_commit: never_commit.to_vec(),
            usd_left: call.usd_left,
            tokens_left: call.tokens_left,
            listens: call.inbox.is_some(),
        };
        let mut parcel = Self::new(context, worker, commit, Work::Agent(Box::new(work)))?;
        parcel.request.env.extend(as_text(&call.job.env));
        for entry in fs::read_dir(call.scratch)? {
            parcel.add(Place::Scratch, call.scratch, entry?.file_name().into())?;
        }
        for name in own_files(call.spec, checkout) {
            let is_tracked = !context.repo.paths_at("HEAD", &[text(name)])?.is_empty();
            if !is_tracked
                && !files_matching(checkout, &worker.send_files)?
                    .iter()
                    .any(|it| it == name)
            {
                bail!(
                    "{} runs {}, which git does not track; commit it, or name it in the worker's `send_files`",
                    call.spec.name,
                    name.display()
                );
            }
            parcel.add(Place::Program, checkout, name.into())?;
        }
        Ok(parcel)
    }

    /// A link could lead to any file of the user's, so none is sent.
    fn add(&mut self, place: Place, folder: &Path, name: PathBuf) -> Result<()> {
        let source = folder.join(&name);
        let found = (source.symlink_metadata())
            .wrap_err_with(|| format!("cannot read {}", source.display()))?;
        if found.len() >> 20 >= MAX_SENT_MIB {
            bail!(
                "{} is too large to send to a worker: the limit is {MAX_SENT_MIB} MiB",
                name.display()
            );
        }
        if found.is_file() {
            let mode = found.permissions().mode();
            self.request.files.push(SentFile { place, name, mode });
            self.sources.push(source);
        }
        Ok(())
    }
}

/// The agent with no variable but those that `send_env` names, be they the config's or the user's.
pub fn as_sent(spec: &AgentSpec, worker: &Worker) -> AgentSpec {
    let mut env = sent_variables(worker);
    env.extend(
        spec.env
            .clone()
            .into_iter()
            .filter(|(name, _)| is_sent(worker, name)),
    );
    AgentSpec {
        env,
        ..spec.clone()
    }
}

/// The words of the agent's command that are files of the checkout, from its root.
pub fn own_files<'a>(spec: &'a AgentSpec, checkout: &Path) -> impl Iterator<Item = &'a Path> {
    let files = spec.command.iter().map(Path::new).filter(|it| it.is_file());
    files.filter_map(move |file| file.strip_prefix(checkout).ok())
}

fn is_sent(worker: &Worker, name: &str) -> bool {
    is_among(name.as_ref(), worker.send_env.iter().map(String::as_str))
}

fn sent_variables(worker: &Worker) -> BTreeMap<String, String> {
    let all = Vec::from_iter(env::vars_os());
    as_text(&all)
        .filter(|(name, _)| is_sent(worker, name))
        .collect()
}

fn as_text(variables: &[(OsString, OsString)]) -> impl Iterator<Item = (String, String)> {
    let text = |it: &OsString| it.to_string_lossy().into_owned();
    variables
        .iter()
        .map(move |(name, value)| (text(name), text(value)))
}
