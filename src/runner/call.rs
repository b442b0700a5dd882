//! One agent call, within the budgets and the account's usage limits.

use std::fs;

use color_eyre::eyre::{OptionExt, Result, WrapErr};
use jiff::{SignedDuration, Timestamp};

use super::prompt::{self, PromptContext};
use super::{Flow, Runner, failed};
use crate::agent::{self, Access, Call, Failure};
use crate::process::Log;
use crate::store::make_parent;
use crate::task::{AgentSpec, Outcome, Pause, Reason, Role, Status, StepKind};

/// For a usage limit that names no time.
const UNKNOWN_RESET: SignedDuration = SignedDuration::from_mins(30);
const FIRST_BACKOFF: SignedDuration = SignedDuration::from_secs(5);
/// The waits double, so together they last about 85 minutes.
const MAX_BACKOFFS: u32 = 10;

/// A started step whose agent has not been called yet.
pub(super) struct Turn {
    pub role: Role,
    pub agent: AgentSpec,
    pub log: Log,
}

/// The agent's final message, or the outcome of a call that gave none.
pub(super) type Answer = Result<Vec<u8>, Outcome>;

impl Runner {
    /// Starts an agent's step and hands it to `body`, unless the task must wait.
    pub(super) fn agent_step(
        &mut self,
        kind: StepKind,
        body: impl FnOnce(&mut Self, &mut Turn) -> Result<Outcome>,
    ) -> Result<Flow> {
        let role = kind.role().ok_or_eyre("that step has no agent")?;
        if let Some(why) = self
            .task()
            .exhausted(self.task().policy.budget, self.spent_today())
        {
            return Ok(Flow::Stop(Status::Parked(Pause::Budget), Some(why)));
        }
        let agent = match self.available_agent(role)? {
            Ok(agent) => agent,
            Err(until) => {
                let message = format!(
                    "{} is at its usage limit until {}",
                    self.task().agent_for(role).name,
                    local(until)
                );
                self.begin(kind, None)?.line(&message);
                return self.end(Outcome::Limited {
                    until: Some(until),
                    message,
                    overloaded: false,
                });
            }
        };
        let log = self.begin(kind, Some(agent.name.clone()))?;
        // Emptied, so that no role finds what was left for another.
        let scratch = self.scratch();
        let _ = fs::remove_dir_all(&scratch);
        make_parent(&scratch.join("file"))
            .wrap_err_with(|| format!("cannot make {}", scratch.display()))?;
        let mut turn = Turn { role, agent, log };
        let outcome = body(self, &mut turn)?;
        if let Outcome::Failed { message, .. } | Outcome::Limited { message, .. } = &outcome {
            turn.log.line(message);
        }
        drop(turn);
        self.end(outcome)
    }

    fn spent_today(&self) -> f64 {
        let is_limited = self.task().policy.budget.day_usd.is_some();
        is_limited
            .then(|| self.site.store.spent_today())
            .flatten()
            .unwrap_or(0.0)
    }

    /// The role's agent or its fallback; or when the first of them is free again.
    fn available_agent(&self, role: Role) -> Result<Result<AgentSpec, Timestamp>> {
        let (task, account) = (self.task(), self.site.account()?);
        let mut soonest = Timestamp::MAX;
        for agent in [task.agent_for(role)]
            .into_iter()
            .chain(&task.policy.roles.get(role).fallback)
        {
            match account.limited_until(&agent.name) {
                None => return Ok(Ok(agent.clone())),
                Some(until) => soonest = soonest.min(until),
            }
        }
        Ok(Err(soonest))
    }

    pub(super) fn ask(
        &mut self,
        turn: &mut Turn,
        brief: &PromptContext,
        access: Access,
        schema: Option<&str>,
    ) -> Result<Answer> {
        let task = self.task();
        let prompt = prompt::render(
            turn.role,
            task.policy.roles.get(turn.role).prompt.as_ref(),
            brief,
        )?;
        let step = task.open_step().ok_or_eyre("no step is open")?;
        let (store, id) = (self.site.store.clone(), task.id().to_owned());
        let (prompt_file, answer_file) = (store.prompt_of(&id, step), store.answer_of(&id, step));
        fs::write(&prompt_file, &prompt)
            .wrap_err_with(|| format!("cannot write {}", prompt_file.display()))?;
        let worktree = self.worktree()?;
        let mut env = self.environment(turn.role.name());
        // One that only reads runs nothing of the project's, and must not start from its files.
        if access == Access::Write {
            let inside = self.context().variables_for(worktree.path())?.into_iter();
            env.extend(inside.filter(|it| !turn.agent.env.contains_key(&*it.0.to_string_lossy())));
        }
        let call = Call {
            spec: &turn.agent,
            role: turn.role,
            access,
            prompt: &prompt,
            schema,
            worktree: worktree.path(),
            scratch: &self.scratch(),
            env,
            timeout: task.policy.step_timeout,
            usd_left: task.usd_left(self.spent_today()),
            tokens_left: task.tokens_left(),
            owner: self.site.owner(task),
        };
        let reply = agent::call(call, &mut turn.log, &self.cancel)?;
        self.usage = Some(reply.usage);
        if let Some(usd) = reply.usage.cost_usd {
            store.record_spend(&id, usd)?;
        }
        match reply.outcome {
            Ok(answer) => {
                fs::write(&answer_file, &answer)
                    .wrap_err_with(|| format!("cannot write {}", answer_file.display()))?;
                Ok(Ok(answer))
            }
            Err(failure) => self.outcome_of(failure, turn).map(Err),
        }
    }

    fn outcome_of(&self, failure: Failure, turn: &Turn) -> Result<Outcome> {
        let message = failure.to_string();
        let (now, overloads) = (Timestamp::now(), self.task().state.overloads);
        Ok(match failure {
            Failure::Cancelled => Outcome::Cancelled,
            Failure::Budget => Outcome::OverBudget,
            Failure::UsageLimit { until, .. } => {
                // A time already past would have us ask again at once, for ever.
                let until = until
                    .filter(|until| *until > now)
                    .unwrap_or(now + UNKNOWN_RESET);
                self.site.account()?.record_limit(&turn.agent.name, until)?;
                let message = format!(
                    "{} is at its usage limit until {}",
                    turn.agent.name,
                    local(until)
                );
                Outcome::Limited {
                    until: self.available_agent(turn.role)?.err(),
                    message,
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
}

fn local(time: Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%F %T")
        .to_string()
}
