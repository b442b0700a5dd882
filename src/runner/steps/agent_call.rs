//! One agent call, and what each way of failing means for the loop.

use std::fs;
use std::path::Path;

use color_eyre::eyre::{OptionExt, Result, WrapErr};
use jiff::{SignedDuration, Timestamp};

use super::inbox::Inbox;
use super::{StepContext, elsewhere, failed};
use crate::agent::{self, Call, Failure};
use crate::ids::{CommitId, TreeId};
use crate::process::{Access, Job, Log};
use crate::remote;
use crate::runner::admission::{Availability, at_its_limit, available_agent, local};
use crate::runner::prompt::{self, PromptContext};
use crate::task::{AgentSpec, Outcome, Reason, Role, ref_for};
use crate::text::listed;
use crate::threads::at_once;

/// For a usage limit that names no time.
const UNKNOWN_RESET: SignedDuration = SignedDuration::from_mins(30);
const FIRST_BACKOFF: SignedDuration = SignedDuration::from_secs(5);
/// The waits double, so together they last about 85 minutes.
const MAX_BACKOFFS: u32 = 10;

/// The agent's final message, or the outcome of a call that gave none.
pub type Answer = Result<Vec<u8>, Outcome>;

#[derive(Clone, Copy)]
pub enum Site<'a> {
    Here(&'a Path),
    /// In a checkout of this commit, on the worker of the step's role.
    Worker(&'a CommitId),
}

/// What an agent on a worker changed.
pub struct Edits {
    pub tree: TreeId,
    /// Its new files, those that git ignores included.
    pub untracked: Vec<String>,
}

pub fn role_and_agent<'a>(step: &'a StepContext) -> Result<(Role, &'a AgentSpec)> {
    let both = step.plan.step.kind().role().zip(step.plan.agent.as_ref());
    both.ok_or_eyre("that step has no agent")
}

pub fn ask(
    step: &mut StepContext,
    given: &PromptContext,
    access: Access,
    schema: Option<&str>,
    log: &mut Log,
) -> Result<Answer> {
    if step.worker().is_some() {
        return elsewhere::ask(step, given, access, schema, log);
    }
    let worktree = step.worktree()?;
    Ok(ask_at(
        step,
        Site::Here(worktree.path()),
        given,
        access,
        schema,
        log,
    )?
    .0)
}

pub fn ask_at(
    step: &mut StepContext,
    site: Site,
    given: &PromptContext,
    access: Access,
    schema: Option<&str>,
    log: &mut Log,
) -> Result<(Answer, Option<Edits>)> {
    let ((role, agent), task, store) = (role_and_agent(step)?, &step.task, &step.context.store);
    let custom = task.seat(role, step.plan.seat).prompt.as_ref();
    let prompt = prompt::render(role, custom, given)?;
    let record = task.step(step.id).ok_or_eyre("the step has not started")?;
    let (prompt_file, answer_file) = (
        store.prompt_of(task.id(), record),
        store.answer_of(task.id(), record),
    );
    let scratch = step.scratch();
    let timeout = task.policy.step_timeout;
    let context = step.task_context();
    let mut job = match site {
        Site::Here(folder) => context.job(role.name(), folder, access, timeout)?,
        Site::Worker(_) => Job {
            access,
            ..Job::new([""; 0], step.worktree()?.path(), timeout)
        },
    };
    let seat = record.seat_name.iter();
    (job.env).extend(seat.map(|name| ("LOOPDECK_SEAT".into(), name.into())));
    let checkout = step.context.files_of(task);
    let inbox = role
        .is_maker()
        .then(|| Inbox::open(store, task))
        .transpose()?;
    let call = Call {
        inbox: inbox.as_ref().map(|it| it as _),
        checkout: checkout.as_deref(),
        on_spending: &|usage| store.note_spending(task.id(), record, usage, false),
        spec: agent,
        role,
        prompt: &prompt,
        schema,
        scratch: &scratch,
        job,
        usd_left: step.allowance.usd,
        tokens_left: step.allowance.tokens,
    };
    let (mut obstacle, mut edits, mut is_cut_off) = (None, None, false);
    let run = || match (site, step.worker()) {
        (Site::Worker(commit), Some(worker)) => {
            let called = remote::call(&context, worker, commit, &call, &task.never_commit, log)?;
            let untracked = called.untracked;
            is_cut_off = called.is_cut_off && role.is_maker();
            (obstacle, edits) = (
                called.obstacle,
                called.tree.map(|tree| Edits { tree, untracked }),
            );
            Ok(called.reply)
        }
        _ => agent::call(call, log, step.cancel),
    };
    let (kept, reply) = at_once(|| fs::write(&prompt_file, &prompt), run);
    let reply = reply?;
    let closed = store.close_spending(task.id(), record, reply.usage);
    let refused = (!reply.refused.is_empty()).then(|| {
        let (keys, more) = match role.is_maker() {
            true => ("`allow` or `permission_mode`", "more"),
            false => ("`allow`", "more tools, but none that edits"),
        };
        format!(
            "in round {}, {} was refused: {}; {keys} under [roles.{}] gives it {more}",
            step.round(),
            agent.name,
            listed(&reply.refused),
            role.name()
        )
    });
    step.messages_given = inbox.map_or(0, |inbox| inbox.given());
    (step.usage, step.words) = (Some(reply.usage), reply.words);
    closed?;
    let unsent = is_cut_off.then(|| {
        let refs = ref_for(step.task.id(), "");
        format!("a maker on a worker was cut off; any edits of that try are in that host's cache, under {refs}")
    });
    for text in refused.into_iter().chain(unsent) {
        if step.task.notices.iter().all(|it| it.text != text) {
            step.notice(text)?;
        }
    }
    kept.wrap_err_with(|| format!("cannot write {}", prompt_file.display()))?;
    let answer = match reply.outcome {
        _ if let Some((reason, message)) = obstacle => Err(Outcome::Failed {
            reason,
            message,
            fatal: reason == Reason::Error,
        }),
        Ok(answer) => {
            fs::write(&answer_file, &answer)
                .wrap_err_with(|| format!("cannot write {}", answer_file.display()))?;
            Ok(answer)
        }
        Err(failure) => Err(outcome_of(step, failure)?),
    };
    Ok((answer, edits))
}

fn outcome_of(step: &StepContext, failure: Failure) -> Result<Outcome> {
    let ((role, agent), seat) = (role_and_agent(step)?, step.plan.seat);
    let (message, now) = (failure.to_string(), Timestamp::now());
    let overloads = step.task.retries(seat).overloads;
    Ok(match failure {
        Failure::Cancelled => Outcome::Cancelled,
        Failure::Budget => Outcome::OverBudget,
        Failure::UsageLimit {
            until,
            message: words,
        } => {
            // A time already past would have us ask again at once, for ever.
            let until = until.filter(|it| *it > now).unwrap_or(now + UNKNOWN_RESET);
            step.context.account()?.record_limit(&agent.name, until)?;
            Outcome::Limited {
                until: match available_agent(step.context, &step.task, role, seat)? {
                    Availability::Now(_) => None,
                    Availability::At(time) => Some(time),
                },
                message: format!("{} ({words})", at_its_limit(agent, until)),
                overloaded: false,
            }
        }
        Failure::Overloaded(_) if overloads < MAX_BACKOFFS => {
            let until = now + FIRST_BACKOFF * (1 << overloads);
            Outcome::Limited {
                until: Some(until),
                message: format!("{message}; trying again at {}", local(until)),
                overloaded: true,
            }
        }
        Failure::Login(_) | Failure::Missing(_) | Failure::Overloaded(_) => Outcome::Failed {
            reason: Reason::Agent,
            message,
            fatal: true,
        },
        Failure::TimedOut | Failure::Other(_) => failed(Reason::Agent, message),
    })
}
