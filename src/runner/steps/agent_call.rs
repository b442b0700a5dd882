//! One agent call, and what each way of failing means for the loop.

use std::fs;
use std::path::Path;

use color_eyre::eyre::{OptionExt, Result, WrapErr};
use jiff::{SignedDuration, Timestamp};

use super::inbox::Inbox;
use super::{StepContext, failed};
use crate::agent::{self, Call, Failure};
use crate::process::{Access, Log};
use crate::runner::admission::{Availability, at_its_limit, available_agent, local};
use crate::runner::prompt::{self, PromptContext};
use crate::task::{AgentSpec, Outcome, Reason, Role};
use crate::text::listed;
use crate::threads::at_once;

/// For a usage limit that names no time.
const UNKNOWN_RESET: SignedDuration = SignedDuration::from_mins(30);
const FIRST_BACKOFF: SignedDuration = SignedDuration::from_secs(5);
/// The waits double, so together they last about 85 minutes.
const MAX_BACKOFFS: u32 = 10;

/// The agent's final message, or the outcome of a call that gave none.
pub type Answer = Result<Vec<u8>, Outcome>;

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
    let worktree = step.worktree()?;
    ask_in(step, worktree.path(), given, access, schema, log)
}

pub fn ask_in(
    step: &mut StepContext,
    folder: &Path,
    given: &PromptContext,
    access: Access,
    schema: Option<&str>,
    log: &mut Log,
) -> Result<Answer> {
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
    let mut job = (step.task_context()).job(role.name(), folder, access, timeout)?;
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
    let (kept, reply) = at_once(
        || fs::write(&prompt_file, &prompt),
        || agent::call(call, log, step.cancel),
    );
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
    step.messages_given = inbox.map_or(0, Inbox::given);
    (step.usage, step.words) = (Some(reply.usage), reply.words);
    closed?;
    if let Some(text) = refused.filter(|text| step.task.notices.iter().all(|it| it.text != *text)) {
        step.notice(text)?;
    }
    kept.wrap_err_with(|| format!("cannot write {}", prompt_file.display()))?;
    match reply.outcome {
        Ok(answer) => {
            fs::write(&answer_file, &answer)
                .wrap_err_with(|| format!("cannot write {}", answer_file.display()))?;
            Ok(Ok(answer))
        }
        Err(failure) => outcome_of(step, failure).map(Err),
    }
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
