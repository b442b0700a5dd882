//! Runs an agent with this machine's login, and sends back the files that it changed.

use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, ensure};

use super::cache::{Session, shared_pin};
use super::listener::Listener;
use crate::agent::{self, Call, Inbox};
use crate::git::{Author, Worktree};
use crate::process::{Access, Log};
use crate::remote::link::Outgoing;
use crate::remote::protocol::{AgentAnswer, AgentWork, Message, Place, Request};
use crate::store::make_parent;
use crate::task::{Role, ref_for, short};
use crate::workdir::Kind;

/// `None` when cancelled before the agent started.
pub fn run(
    session: &Session,
    request: &Request,
    work: &AgentWork,
    listener: &Listener,
    outgoing: &Outgoing,
    log: &mut Log,
) -> Result<Option<AgentAnswer>> {
    let (context, commit) = (&session.context, &request.commit);
    let kind = if work.role.is_maker() {
        Kind::Work
    } else {
        Kind::Trial
    };
    let workdir = context.borrow(kind, commit)?;
    let mut never_commit = work.never_commit.clone();
    if work.access == Access::Write {
        let set_up = context.set_up_exactly(&workdir, commit, log)?;
        never_commit.extend(set_up.never_commit);
        match set_up.failed {
            Some(failed) if failed.was_cancelled() => return Ok(None),
            // The others may be here to mend that very failure.
            Some(failed) if matches!(work.role, Role::Implement | Role::Verify) => {
                return Ok(Some(AgentAnswer::SetupFailed(failed)));
            }
            _ => {}
        }
    }
    let (scratch, mut spec) = (session.place(Place::Scratch), work.spec.clone());
    make_parent(&scratch.join("file"))?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    for word in &mut spec.command {
        let own = Path::new(word).strip_prefix(&work.checkout).ok();
        let sent = own.map(|name| session.place(Place::Program).join(name));
        *word = sent
            .filter(|it| it.is_file())
            .map_or(word.clone(), |it| text(&it));
    }
    let limit = context.policy.step_timeout;
    let call = Call {
        spec: &spec,
        role: work.role,
        job: context.job(work.role.name(), workdir.path(), work.access, limit)?,
        prompt: &work.prompt.replace(&work.scratch, &text(&scratch)),
        schema: work.schema.as_deref(),
        scratch: &scratch,
        checkout: None,
        usd_left: work.usd_left,
        tokens_left: work.tokens_left,
        inbox: work.listens.then_some(listener as &dyn Inbox),
        on_spending: &|usage| outgoing.send(&Message::Spent(usage)),
    };
    let mut reply = agent::call(call, log, &context.cancel)?;
    // A finding may name its file by the whole path.
    if let Ok(said) = &mut reply.outcome
        && let Ok(words) = str::from_utf8(said)
    {
        let real = workdir.path().canonicalize()?;
        let [own, real] = [workdir.path(), &real].map(text);
        *said = words
            .replace(&real, &own)
            .replace(&own, &work.workdir)
            .into_bytes();
    }
    let has_changed = send_changes(
        session,
        request,
        &workdir,
        &never_commit,
        listener,
        outgoing,
    )?;
    Ok(Some(AgentAnswer::Ran {
        reply,
        told: listener.told(),
        left_out: match has_changed && kind == Kind::Work {
            true => context.left_out(&workdir, &never_commit)?.own,
            false => Vec::new(),
        },
    }))
}

pub fn has_succeeded(answer: Option<&AgentAnswer>) -> bool {
    matches!(answer, Some(AgentAnswer::Ran { reply, .. }) if reply.outcome.is_ok())
}

/// False if there are none. Those that cannot be sent stay pinned here.
fn send_changes(
    session: &Session,
    request: &Request,
    workdir: &Worktree,
    never_commit: &[PathBuf],
    listener: &Listener,
    outgoing: &Outgoing,
) -> Result<bool> {
    let (repo, start) = (&session.context.repo, &request.commit);
    let scan = workdir.scan(never_commit)?;
    if scan.tree == repo.tree_of(start)? {
        return Ok(false);
    }
    let message = format!("Save the worktree of {}", request.task);
    let made = repo.commit_tree(&scan.tree, &[start], &message, Author::Loopdeck)?;
    let is_connected = || -> Result<()> {
        ensure!(!listener.has_hung_up(), "the connection was lost");
        Ok(())
    };
    let sent = is_connected()
        .and_then(|()| outgoing.send_file(repo.pack(&[&made], &[start])?, is_connected));
    if sent.is_err() {
        let name = ref_for(&request.task, &format!("unsent-{}", short(&made)));
        repo.pin(&name, &made)?;
    }
    sent?;
    outgoing.send(&Message::Made(made.clone()));
    workdir.adopt(&scan, None, &made, &shared_pin(&made))?;
    Ok(true)
}
