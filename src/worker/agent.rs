//! Runs an agent with this machine's login, and sends back the files that it changed.

use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, bail, ensure};

use super::cache::{Session, unsent_pin};
use super::listener::Listener;
use crate::agent::{self, Call, Failure, Inbox, Reply};
use crate::git::{Author, Scan, Worktree};
use crate::ids::CommitId;
use crate::process::{Access, Log};
use crate::remote::link::Outgoing;
use crate::remote::protocol::{AgentAnswer, AgentWork, Message, Place, Request};
use crate::store::make_parent;
use crate::task::Role;
use crate::threads::at_once;

pub struct Step<'a> {
    pub session: &'a Session,
    pub request: &'a Request,
    pub work: &'a AgentWork,
    pub workdir: &'a Worktree,
    pub listener: &'a Listener,
    pub outgoing: &'a Outgoing,
}

/// The files as an agent left them, and their commit.
type Made = (Scan, CommitId);

impl Step<'_> {
    /// There is no answer if it was cancelled before the agent started.
    pub fn run(&self, log: &mut Log) -> Result<(Option<AgentAnswer>, Option<Made>)> {
        let (context, work, workdir) = (&self.session.context, self.work, self.workdir);
        let mut never_commit = work.never_commit.clone();
        if work.access == Access::Write {
            let set_up = context.set_up_exactly(workdir, &self.request.commit, log)?;
            never_commit.extend(set_up.never_commit);
            match set_up.failed {
                Some(failed) if failed.was_cancelled() => return Ok((None, None)),
                // The others may be here to mend that very failure.
                Some(failed) if matches!(work.role, Role::Implement | Role::Verify) => {
                    return Ok((Some(AgentAnswer::SetupFailed(failed)), None));
                }
                _ => {}
            }
        }
        let reply = self.call(log)?;
        let untracked = || {
            work.role
                .is_maker()
                .then(|| context.left_out(workdir, &never_commit))
        };
        let (untracked, scan) = at_once(untracked, || workdir.scan(&never_commit));
        let (made, stuck) = match scan {
            Ok(scan) => (self.send(scan)?, None),
            // A verifier's rulings stand even if it has wrecked its workdir.
            Err(_) if work.role == Role::Verify => (None, None),
            Err(error) => (None, Some(self.keep(&format!("{error:#}"), &never_commit)?)),
        };
        // Another host may have the agent, or its login.
        if let Err(Failure::Missing(why) | Failure::Login(why)) = &reply.outcome {
            bail!(why.clone());
        }
        let answer = AgentAnswer::Ran {
            reply,
            told: self.listener.told(),
            untracked: untracked.and_then(Result::ok).unwrap_or_default().own,
            stuck,
        };
        Ok((Some(answer), made))
    }

    fn call(&self, log: &mut Log) -> Result<Reply> {
        let (session, work, folder) = (self.session, self.work, self.workdir.path());
        let (scratch, mut spec) = (session.place(Place::Scratch), work.spec.clone());
        make_parent(&scratch.join("file"))?;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        for word in &mut spec.command {
            let own = Path::new(word).strip_prefix(&work.checkout).ok();
            let sent = own.map(|name| session.place(Place::Program).join(name));
            *word = (sent.filter(|it| it.is_file())).map_or(word.clone(), |it| text(&it));
        }
        let (context, real) = (&session.context, folder.canonicalize()?);
        let call = Call {
            spec: &spec,
            role: work.role,
            job: context.job(
                work.role.name(),
                folder,
                work.access,
                context.policy.step_timeout,
            )?,
            prompt: &work.prompt.replace(&work.scratch, &text(&scratch)),
            schema: work.schema.as_deref(),
            scratch: &scratch,
            checkout: None,
            usd_left: work.usd_left,
            tokens_left: work.tokens_left,
            inbox: work.listens.then_some(self.listener as &dyn Inbox),
            on_spending: &|usage| self.outgoing.send(&Message::Spent(usage)),
        };
        let mut reply = agent::call(call, log, &context.cancel)?;
        // A finding may name its file by the whole path.
        if let Ok(said) = &mut reply.outcome
            && let Ok(words) = str::from_utf8(said)
        {
            let words = words.replace(&text(&real), &text(folder));
            *said = words.replace(&text(folder), &work.workdir).into_bytes();
        }
        Ok(reply)
    }

    /// They stay pinned here until the other machine says that it has them.
    fn send(&self, scan: Scan) -> Result<Option<Made>> {
        let (repo, Request { commit, task, .. }) = (&self.session.context.repo, self.request);
        if scan.tree == repo.tree_of(commit)? {
            return Ok(None);
        }
        let message = format!("Save the worktree of {task}");
        let made = repo.commit_tree(&scan.tree, &[commit], &message, Author::Loopdeck)?;
        let pin = || repo.pin(&unsent_pin(task, &made), &made);
        let (pinned, pack) = at_once(pin, || repo.pack(&[&made], &[commit]));
        self.outgoing.send_file(pinned.and(pack)?, || {
            ensure!(!self.listener.has_hung_up(), "the connection was lost");
            Ok(())
        })?;
        self.outgoing.send(&Message::Made(made.clone()));
        Ok(Some((scan, made)))
    }

    /// Moves files that cannot be committed out of the pool, and says why and where.
    fn keep(&self, why: &str, never_commit: &[PathBuf]) -> Result<String> {
        let folder = self.workdir.path();
        let kept = self
            .session
            .keep_files(folder, &self.request.task, never_commit)?;
        let (folder, kept) = (folder.to_string_lossy(), kept.to_string_lossy());
        Ok(format!(
            "{}; the agent's files are kept there in {kept}",
            why.replace(&*folder, &kept)
        ))
    }
}

pub fn has_succeeded(answer: Option<&AgentAnswer>) -> bool {
    matches!(answer, Some(AgentAnswer::Ran { reply, stuck: None, .. }) if reply.outcome.is_ok())
}
