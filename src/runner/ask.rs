//! Has an agent answer a person's question about a task's change. It runs in the process that asks,
//! in a checkout of its own, and writes nothing to the task.

use std::path::Path;

use color_eyre::eyre::{Result, bail, eyre};

use super::RepoContext;
use super::handle::{Cache, TaskHandle};
use super::prompt::{self, MAX_INLINE_DIFF};
use super::steps::prompt_context::{basics_for, describe};
use crate::agent::{self, Call, Failure, Reply};
use crate::git::FileStat;
use crate::ids::TaskId;
use crate::process::{self, Access, Cancel, Log};
use crate::remote;
use crate::store::Lock;
use crate::task::{Budget, Commit, Role, RolePolicy, Task};
use crate::text::dollars;
use crate::workdir::{Kind, TaskContext};

/// Owns the checkout and the processes, in place of a task that may end meanwhile. No id has a dot.
const OWNER: &str = ".ask";

pub struct Question<'a> {
    pub text: &'a str,
    pub commit: &'a Commit,
    pub seat: &'a RolePolicy,
    pub budget: Budget,
}

impl RepoContext {
    pub fn answer(&self, task: &Task, question: &Question, cancel: &Cancel) -> Result<String> {
        let (owner, spec) = (TaskId::from(OWNER), &question.seat.agent);
        let _one_at_a_time = Lock::wait(&self.store.run_lock(&owner))?;
        let spent = self.store.spent_today().unwrap_or(0.0);
        if let Some(limit) = question.budget.day_usd.filter(|limit| spent >= *limit) {
            let (spent, limit) = (dollars(spent), dollars(limit));
            bail!("{spent} is spent today, and day_usd is {limit}; raise it under [limits]");
        }
        let handle = TaskHandle {
            context: self,
            cancel,
            cache: &Cache::default(),
            task: task.clone(),
            locate: None,
            record: &mut |_| Ok(()),
        };
        let mut context = TaskContext {
            owner: self.owner_by_id(&owner),
            task: owner.clone(),
            ..handle.task_context()
        };
        // The seat is today's, and so may its worker be.
        let today = self
            .config_of(task)?
            .map(|it| it.for_landing(&task.policy).workers);
        context.policy.workers.extend(today.unwrap_or_default());
        // What a killed question left.
        process::await_idle(&context.owner);
        for path in self.pool().borrowed_by(&owner)? {
            self.pool().release(&path, &task.policy)?;
        }
        let worker = question.seat.worker.as_ref();
        let checkout = (worker.is_none()).then(|| context.borrow(Kind::Trial, &question.commit.id));
        let checkout = checkout.transpose()?;
        let scratch = tempfile::tempdir()?;
        let files = scratch.path().join("files");
        std::fs::create_dir(&files)?;

        let diff = self
            .repo
            .diff(&question.commit.merge_base, &question.commit.tree)?;
        let mut given = basics_for(&handle, Role::Ask)?;
        (given.question, given.note) = (question.text.to_owned(), String::new());
        given.changed_files = diff.files.iter().map(FileStat::to_string).collect();
        let file = files.join("change.diff");
        given.diff = prompt::hand_over(&diff.patch, spec.kind, &file, MAX_INLINE_DIFF)?;
        if let Some(round) = task.rounds.iter().rfind(|it| it.commit == *question.commit) {
            let open = round.findings().filter(|(_, status)| status.is_open());
            given.findings = open
                .map(|(found, _)| describe(task, round, found))
                .collect();
        }
        let for_day = question.budget.day_usd.map(|limit| limit - spent);
        let call = Call {
            spec,
            role: Role::Ask,
            job: context.job(
                "ask",
                checkout.as_ref().map_or(Path::new("."), |it| it.path()),
                Access::ReadOnly,
                task.policy.step_timeout,
            )?,
            prompt: &prompt::render(Role::Ask, question.seat.prompt.as_ref(), &given)?,
            schema: None,
            scratch: &files,
            checkout: context.checkout.as_deref(),
            usd_left: for_day
                .into_iter()
                .chain(question.budget.task_usd)
                .reduce(f64::min),
            tokens_left: question.budget.task_tokens,
            inbox: None,
            on_spending: &|_| {},
        };
        let log = &mut Log::create("/dev/null")?;
        let reply = match worker {
            None => agent::call(call, log, cancel),
            Some(name) => {
                remote::call(&context, name, &question.commit.id, &call, &[], log).map(|it| {
                    let failure = it.obstacle.map(|(_, why)| Err(Failure::Other(why)));
                    let outcome = failure.unwrap_or(it.reply.outcome);
                    Reply {
                        outcome,
                        ..it.reply
                    }
                })
            }
        };
        process::end_spare_guard();
        let reply = reply?;
        if let Some(usd) = reply.usage.cost_usd {
            self.store.record_spend(task.id(), usd)?;
        }
        let said = reply
            .outcome
            .map_err(|failure| eyre!("no answer: {failure}"))?;
        match String::from_utf8_lossy(&said).trim() {
            "" => bail!("no answer: {} said nothing", spec.name),
            answer => Ok(answer.to_owned()),
        }
    }
}
