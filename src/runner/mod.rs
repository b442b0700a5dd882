//! Carries out a task's next step and records what happened, in a process of the task's own.

mod auto_merge;
mod brief;
mod call;
mod change;
mod dispatch;
mod gate;
mod land;
mod make;
mod message;
mod notify;
mod plan;
mod prompt;
mod pull_request;
mod recover;
mod review;
mod setup;
mod site;
mod worktree;

use std::ffi::OsString;
use std::thread::JoinHandle;

use color_eyre::eyre::{OptionExt, Result};

pub use dispatch::{RUN_COMMAND, SLEEP_COMMAND, sleeper_main};
pub use prompt::check as check_prompts;
pub use site::RepoContext;

use crate::process::{self, Cancel, Log};
use crate::store::{Journal, Lock};
use crate::task::{
    Action, Admit, Commit, Event, Outcome, Reason, Status, Step, StepKind, Task, Usage,
};
use crate::workdir;

/// The process that [`RepoContext::dispatch`] starts for a task, with the task's run lock as its stdin.
pub fn runner_main(id: &str) -> Result<()> {
    let cancel = Cancel::on_signals()?;
    let lock = Lock::held(process::inherited_lock()?);
    let site = RepoContext::discover(&std::env::current_dir()?)?;
    let ran = Runner::run(&site, id, cancel);
    // The slot is free only now, whether or not the journal could say so.
    drop(lock);
    let dispatched = site.dispatch();
    for notifier in ran? {
        let _ = notifier.join();
    }
    dispatched.map(drop)
}

struct Runner {
    site: RepoContext,
    journal: Journal,
    cancel: Cancel,
    /// What the open step's agent used, kept here so that no later error loses it.
    usage: Option<Usage>,
    conventions: Option<Vec<prompt::PromptFile>>,
    change: Option<change::Change>,
    notifiers: Vec<JoinHandle<()>>,
}

/// Whether the loop goes on after a step.
enum Flow {
    Continue,
    Stop(Status, Option<String>),
}

impl Runner {
    fn run(site: &RepoContext, id: &str, cancel: Cancel) -> Result<Vec<JoinHandle<()>>> {
        let mut journal = Journal::open(&site.store, id)?;
        // Waits for the launcher, which records this process while it holds the journal.
        journal.transact(|_| Ok(Vec::new()))?;
        if journal
            .task()
            .runner
            .is_none_or(|runner| runner.pid as u32 != std::process::id())
        {
            return Ok(Vec::new());
        }
        let mut runner = Self {
            site: site.clone(),
            journal,
            cancel,
            usage: None,
            conventions: None,
            change: None,
            notifiers: Vec::new(),
        };
        if let Err(error) = runner.work() {
            runner.fail_task(format!("{error:#}"))?;
        }
        Ok(runner.notifiers)
    }

    fn work(&mut self) -> Result<()> {
        process::await_idle(&self.site.owner(self.task()));
        self.sync_worktree()?;
        self.note_shared_changes()?;
        loop {
            self.journal.refresh()?;
            let flow = match self.task().next() {
                Action::Run(_) | Action::Recheck if self.cancel.is_set() => {
                    Flow::Stop(Status::Interrupted, None)
                }
                Action::Run(step) => self.carry_out(step)?,
                Action::Recheck => self
                    .journal
                    .append([Event::Rechecked])
                    .map(|()| Flow::Continue)?,
                Action::Stop(..) if self.stop_as_due()? => return Ok(()),
                Action::Stop(..) => Flow::Continue,
            };
            if let Flow::Stop(status, detail) = flow {
                return self.stop(status, detail);
            }
        }
    }

    fn carry_out(&mut self, step: Step) -> Result<Flow> {
        match step {
            Step::Setup => self.set_up(),
            Step::Plan => self.plan(),
            Step::Make(work) => self.make(work),
            Step::Gate(kind) => self.gate(kind),
            Step::BaseGate => self.gate_base(),
            Step::Review => self.review(),
            Step::Land => self.land(),
        }
    }

    /// Decides under the journal's lock, so that a dismissal or its undoing is never missed.
    fn stop_as_due(&mut self) -> Result<bool> {
        if self.task().policy.memory.admit == Admit::Auto && !self.task().kill_requested {
            let all: Vec<String> = self
                .task()
                .lessons
                .iter()
                .map(|lesson| lesson.id.clone())
                .collect();
            self.site.admit(&mut self.journal, &all, "automatically")?;
        }
        let may_land = self.take_up_landing_settings()?;
        self.journal.transact(|task| {
            let Action::Stop(status, detail) = task.next() else {
                return Ok(Vec::new());
            };
            let lands = may_land && status == Status::Ready && task.may_auto_merge();
            let approval = lands.then(|| Event::Approved {
                round: task.last_round_number(),
                lessons: Vec::new(),
                subject: None,
            });
            Ok([Event::Stopped { status, detail }]
                .into_iter()
                .chain(approval)
                .collect())
        })?;
        self.notify_of_stop();
        Ok(self.task().runner.is_none())
    }

    fn stop(&mut self, status: Status, detail: Option<String>) -> Result<()> {
        self.journal.transact(|task| {
            let killed = status == Status::Interrupted && task.kill_requested;
            Ok(vec![Event::Stopped {
                status: if killed { Status::Killed } else { status },
                detail,
            }])
        })?;
        self.notify_of_stop();
        Ok(())
    }

    /// git or the disk failed. A landing may have happened all the same.
    fn fail_task(&mut self, message: String) -> Result<()> {
        eprintln!("{message}");
        if self.task().open_step().is_some() {
            self.end(Outcome::Failed {
                reason: Reason::Error,
                message: message.clone(),
                fatal: true,
            })?;
        }
        let status = self
            .site
            .ended_as(self.task())?
            .unwrap_or(Status::Attention(Reason::Error));
        self.stop(status, Some(message))
    }

    fn task(&self) -> &Task {
        self.journal.task()
    }

    fn head(&self) -> Result<Commit> {
        self.task()
            .head
            .clone()
            .ok_or_eyre("the task has no commit yet")
    }

    fn round(&self) -> u32 {
        self.task()
            .open_step()
            .map_or(self.task().current_round(), |step| step.round)
            .max(1)
    }

    /// Records a step's start, and opens its log.
    fn begin(&mut self, kind: StepKind, agent: Option<String>) -> Result<Log> {
        // The log comes first, so that whoever sees the step finds it.
        let stem = kind.file_stem(self.task().steps.len() as u32 + 1);
        let path = self.site.store.step_file(self.task().id(), &stem, "log");
        crate::store::make_parent(&path)?;
        let log = Log::create(path)?;
        self.journal.append([Event::StepStarted { kind, agent }])?;
        Ok(log)
    }

    fn end(&mut self, outcome: Outcome) -> Result<Flow> {
        self.journal.append([Event::StepEnded {
            outcome,
            usage: self.usage,
        }])?;
        self.usage = None;
        Ok(Flow::Continue)
    }

    fn notice(&mut self, text: String, caution: bool) -> Result<()> {
        self.journal.append([Event::Noticed { text, caution }])
    }

    /// Something that a person should know before `commit` lands.
    fn caution(&mut self, commit: String, text: String) -> Result<()> {
        self.journal.append([Event::Cautioned { commit, text }])
    }

    /// What agents, gates and setup find in their environment, besides their role.
    fn variables(&self) -> Vec<(OsString, OsString)> {
        let port = self
            .task()
            .workspace
            .as_ref()
            .map_or(0, |workspace| workspace.port);
        [
            ("LOOPDECK_TASK", self.task().id().to_owned()),
            ("LOOPDECK_ROUND", self.round().to_string()),
            ("LOOPDECK_PORT", port.to_string()),
        ]
        .map(|(name, value)| (name.into(), value.into()))
        .into()
    }

    fn environment(&self, role: &str) -> Vec<(OsString, OsString)> {
        [
            self.variables(),
            vec![("LOOPDECK_ROLE".into(), role.into())],
        ]
        .concat()
    }

    /// For the step that is open.
    fn context(&self) -> workdir::TaskContext {
        workdir::TaskContext {
            env: self.variables(),
            cancel: self.cancel.clone(),
            ..self.site.context(self.task())
        }
    }
}

fn failed(reason: Reason, message: impl Into<String>) -> Outcome {
    Outcome::Failed {
        reason,
        message: message.into(),
        fatal: false,
    }
}
