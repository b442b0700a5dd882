//! One replayed change, and one seat's review of it, asked for as in a task's first round.

use std::fs;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{OptionExt, Result};

use super::{Case, Run};
use crate::agent::{self, Call, Failure};
use crate::git::{Diff, FileStat};
use crate::process::{Access, Job, Log};
use crate::review::{self, Report};
use crate::runner::prompt::{self, PromptContext, PromptFile};
use crate::task::{AgentKind, Role, RolePolicy, Usage};

/// What agents and the day's ledger are told that the task is called.
const TASK: &str = "change";

pub struct Change {
    checkout: PathBuf,
    scratch: PathBuf,
    message: String,
    conventions: Vec<PromptFile>,
    diff: Diff,
}

impl Change {
    pub fn replay(run: &Run, case: &Case, folder: &Path) -> Result<Self> {
        let (repo, checkout) = (&run.context.repo, folder.join("work").join(run.project));
        fs::create_dir_all(&checkout)?;
        let edit = case
            .planted
            .as_ref()
            .map(|it| (&it.path, &it.entry, it.text.as_str()));
        let copy = repo.replay(&checkout, &case.commit, edit)?;
        let base = copy.resolve("main^")?.ok_or_eyre("a replay has no base")?;
        Ok(Self {
            scratch: folder.join("scratch"),
            message: repo.read_commit(&case.commit)?.1,
            conventions: prompt::conventions(&copy, &base, &run.policy.conventions)?,
            diff: copy.diff(&base, "main")?,
            checkout,
        })
    }
}

pub struct Seat<'a> {
    pub run: &'a Run<'a>,
    pub change: &'a Change,
    pub policy: &'a RolePolicy,
    pub number: usize,
}

#[derive(Debug)]
pub struct Answer {
    /// Or why there is none.
    pub report: Result<Report, String>,
    pub usage: Usage,
    /// Another call would fail in the same way.
    pub is_fatal: bool,
}

impl Seat<'_> {
    pub fn review(&self) -> Result<Answer> {
        let (change, blocking) = (self.change, &self.run.policy.rules.blocking);
        let scratch = change.scratch.join(self.number.to_string());
        fs::create_dir_all(&scratch)?;
        let mut given = PromptContext {
            round: 1,
            task: change.message.clone(),
            conventions: change.conventions.clone(),
            changed_files: change.diff.files.iter().map(FileStat::to_string).collect(),
            diff: prompt::hand_over(
                &change.diff.patch,
                self.policy.agent.kind,
                &scratch.join("change.diff"),
                prompt::MAX_INLINE_DIFF,
            )?,
            blocking: blocking.iter().map(|severity| severity.name()).collect(),
            focus: self.policy.focus.clone().unwrap_or_default(),
            ..PromptContext::default()
        };
        let mut usage = Usage::default();
        let mut said = self.ask(&given, &scratch, &mut usage)?;
        let doubtful = |said: &Vec<u8>| review::doubtful_prose(said, &[], blocking);
        if let Some(prose) = said.as_ref().ok().and_then(doubtful) {
            given.ask_to_restate(prose, self.policy.agent.kind);
            said = self.ask(&given, &scratch, &mut usage)?;
        }
        let is_fatal = matches!(
            said,
            Err(Failure::Login(_)
                | Failure::Missing(_)
                | Failure::UsageLimit { .. }
                | Failure::Cancelled)
        );
        let read = |said: Vec<u8>| given.read_review(&said, &[], blocking);
        let mut report = said.map_err(|failure| failure.to_string()).and_then(read);
        if let Ok(report) = &mut report {
            report.relative_to(&change.checkout.to_string_lossy());
        }
        Ok(Answer {
            report,
            usage,
            is_fatal,
        })
    }

    fn ask(
        &self,
        given: &PromptContext,
        scratch: &Path,
        usage: &mut Usage,
    ) -> Result<Result<Vec<u8>, Failure>> {
        let Run {
            context,
            policy,
            cancel,
            ..
        } = self.run;
        let mut job = Job::new([""; 0], &self.change.checkout, policy.step_timeout);
        let variables = [
            ("LOOPDECK_TASK", TASK),
            ("LOOPDECK_ROLE", "review"),
            ("LOOPDECK_ROUND", "1"),
            ("LOOPDECK_PORT", "0"),
            ("LOOPDECK_SEAT", self.policy.seat_name()),
        ];
        job.env = variables
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        job.access = Access::ReadOnly;
        (context.pool()).confine(&mut job, policy, None)?;
        let paid = policy
            .roles
            .reviewers()
            .filter(|it| it.agent.kind != AgentKind::Command);
        let (budget, shares) = (policy.budget, paid.count().max(1));
        let today = budget
            .day_usd
            .map(|limit| limit - context.store.spent_today().unwrap_or(0.0));
        let call = Call {
            checkout: context.repo.checkout(),
            inbox: None,
            on_spending: &|_| {},
            spec: &self.policy.agent,
            role: Role::Review,
            job,
            prompt: &prompt::render(Role::Review, self.policy.prompt.as_ref(), given)?,
            schema: Some(&given.review_schema()),
            scratch,
            usd_left: (today.into_iter().chain(budget.task_usd).reduce(f64::min))
                .map(|usd| usd / shares as f64),
            tokens_left: budget.task_tokens.map(|it| it.div_ceil(shares as u64)),
        };
        let reply = agent::call(call, &mut Log::create("/dev/null")?, cancel)?;
        usage.add(reply.usage);
        if let Some(usd) = reply.usage.cost_usd {
            context.store.record_spend(&TASK.into(), usd)?;
        }
        Ok(reply.outcome)
    }
}
