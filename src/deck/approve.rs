//! Approving a change or a plan, and taking a landing back.

use std::collections::BTreeMap;

use color_eyre::eyre::{Report, Result, bail, eyre};

use super::{Deck, allowed};
use crate::gate::Gate;
use crate::git::Advance;
use crate::ids::{CommitId, TaskId};
use crate::process::{self, Log};
use crate::runner::{tasks_in, variables_of};
use crate::store::{Journal, Lock, make_parent};
use crate::task::{Event, Landing, Status, StepKind, Task, WorktreeState, short};
use crate::workdir::TaskContext;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Approve {
    /// The commit that the person looked at; the approval is refused if it is another.
    pub commit: Option<String>,
    pub round: Option<u32>,
    pub force: bool,
    /// Lessons to admit to the repository's memory once it has landed.
    pub lessons: Vec<String>,
    /// The first line of the commit's message, in place of the task's title.
    pub subject: Option<String>,
    /// Resolve a conflict, and land the result if it is clean with no caution.
    pub resolve: bool,
}

impl Deck {
    /// Puts the tasks in the merge queue together, so that they can share a gate, and each after
    /// those that it builds on. The results are in the order given.
    pub fn queue_approvals(&self, all: &[(TaskId, Approve)]) -> Vec<Result<()>> {
        let tasks = Vec::from_iter(all.iter().map(|(id, _)| self.task(id).ok()));
        let no_launches = Lock::wait(&self.context.store.lock_path("schedule"));
        let mut results = BTreeMap::new();
        while results.len() < all.len() {
            let left = Vec::from_iter((0..all.len()).filter(|at| !results.contains_key(at)));
            let needs = |at: usize| tasks[at].iter().flat_map(Task::needs);
            let is_free =
                |at: &&usize| needs(**at).all(|id| left.iter().all(|other| all[*other].0 != *id));
            let at = *left.iter().find(is_free).unwrap_or(&left[0]);
            results.insert(at, self.queue_approval(&all[at].0, &all[at].1));
        }
        drop(no_launches);
        let mut results = Vec::from_iter(results.into_values());
        if let (Err(error), Some(first)) =
            (self.schedule(), results.iter_mut().find(|it| it.is_ok()))
        {
            *first = Err(error);
        }
        results
    }

    /// A stacked task's parent may have landed a moment ago, and then it needs one gate to be ready again.
    pub fn task_to_approve(&self, id: &TaskId) -> Result<Task> {
        let before = self.task(id)?;
        if before.parent().is_none() {
            return Ok(before);
        }
        self.schedule()?;
        self.poll(None, || {
            self.task(id).is_ok_and(|it| !it.is_following)
                || self.row(id).is_none_or(|it| !it.status.is_busy())
        })?;
        let task = self.task(id)?;
        if task.rounds.len() != before.rounds.len() {
            bail!(
                "{id} has changed while it followed its parent, so nothing was landed; look at it again"
            );
        }
        Ok(task)
    }

    fn queue_approval(&self, id: &TaskId, how: &Approve) -> Result<()> {
        let mut journal = self.journal(id)?;
        if let Err(error) = self.record_approval(&mut journal, how) {
            // Among many approvals, a message that passes is easily missed.
            let _ = journal.transact(|task| {
                let before = (task.status, task.detail.clone());
                let (text, status, detail) = Task::after_refusal(before, &format!("{error:#}"));
                Ok(match status {
                    Status::Ready => vec![
                        Event::Noticed {
                            text,
                            caution: false,
                        },
                        Event::Stopped { status, detail },
                    ],
                    _ => Vec::new(),
                })
            });
            return Err(error);
        }
        Ok(())
    }

    fn record_approval(&self, journal: &mut Journal, how: &Approve) -> Result<()> {
        let decide = |task: &Task| -> Result<Event> {
            let round =
                allowed(task.approvable(how.round, how.commit.as_deref(), how.force))?.number;
            if how.resolve && round != task.last_round_number() {
                bail!(
                    "a resolver works on the last round, so --resolve cannot go with round {round}"
                );
            }
            Ok(Event::Approved {
                round,
                lessons: allowed(task.check_lessons(&how.lessons))?,
                subject: how
                    .subject
                    .clone()
                    .filter(|subject| !subject.trim().is_empty()),
                resolve: how.resolve,
            })
        };
        let task = journal.task();
        let id = task.id();
        decide(task)?;
        if how.round.is_none() && self.context.is_edited(task)? {
            bail!(
                "the worktree of {id} holds edits that nobody has reviewed, so nothing was landed; `loopdeck resume {id}` has them committed, gated and reviewed"
            );
        }
        for needed in task.needs().filter_map(|it| self.row(it)) {
            if !matches!(needed.status, Status::Merging | Status::Merged) {
                let restore = if needed.status == Status::Discarded {
                    "restore and "
                } else {
                    ""
                };
                bail!(
                    "{id} builds on {}, which is {}; {restore}land that first",
                    needed.id,
                    needed.status.label()
                );
            }
        }
        let policy = self.context.landing_policy(task)?;
        let configured = policy.map(|policy| Event::Configured(Box::new(policy)));
        self.queue(journal, |task| {
            Ok(configured.into_iter().chain([decide(task)?]).collect())
        })
    }

    /// Waits for a queued approval. A refusal is an error.
    pub fn await_landing(&self, id: &TaskId) -> Result<Task> {
        self.poll(None, || {
            self.row(id).is_none_or(|row| {
                let resolves = || self.task(id).is_ok_and(|it| it.standing_approval.is_some());
                row.status != Status::Merging
                    && !(matches!(row.status, Status::Queued | Status::Running) && resolves())
                    && (row.runner.is_none() || !row.status.has_ended())
            })
        })?;
        let task = self.task(id)?;
        let refusal = task
            .steps
            .last()
            .filter(|step| step.kind == StepKind::Land)
            .and_then(|step| step.failure.as_ref());
        match refusal {
            Some(why) if task.status.is_busy() => bail!("{id} was not landed: {why}"),
            Some(why) if !task.status.has_ended() => bail!(
                "{id} was not landed, and is still {}: {why}",
                task.status.label()
            ),
            _ => Ok(task),
        }
    }

    /// `seen` is the text that the person read; the approval is refused if the plan is another.
    pub fn approve_plan(&self, id: &TaskId, seen: Option<&str>) -> Result<()> {
        self.steer(id, |task| allowed(task.decide_approve_plan(seen)))
    }

    /// Replaces the text of a plan that waits for approval.
    pub fn edit_plan(&self, id: &TaskId, text: &str) -> Result<()> {
        if text.trim().is_empty() {
            bail!("the plan is empty, so the old one was kept");
        }
        self.journal(id)?.transact(|task| {
            allowed(task.check_waits_with_plan())?;
            Ok(vec![Event::PlanEdited(text.trim().to_owned())])
        })
    }

    /// Moves the base back to where it was before the task landed.
    pub fn undo(&self, id: &TaskId) -> Result<Task> {
        let (repo, store) = (&self.context.repo, &self.context.store);
        let mut journal = self.journal(id)?;
        let landing = allowed(journal.task().undoable())?.clone();
        let base = journal.task().spec.base.clone();
        let moved_on = || self.why_not_the_tip(id, &base, &landing);
        if landing.pushed_to.is_none() && repo.branch_tip(&base)?.as_ref() != Some(&landing.commit)
        {
            return Err(moved_on());
        }
        if landing.pushed_to.is_some()
            || landing.onto != landing.commit && repo.is_pushed(&landing.commit)?
        {
            bail!(
                "{} has been pushed, so nothing was undone; `git revert {0}` takes it back",
                short(&landing.commit)
            );
        }
        // Held so that others can tell an undo under way from one that crashed.
        let running = Lock::wait(&store.run_lock(id))?;
        if landing.is_on_ungated {
            self.gate_what_an_undo_exposes(journal.task(), &landing.onto)?;
        }
        journal.transact(|task| allowed(task.undoable()).map(|_| vec![Event::Undoing]))?;
        let is_confined = journal.task().policy.sandbox.enabled;
        let moved = Lock::wait(&store.base_lock()).and_then(|moving| {
            repo.retreat(
                &base,
                &landing.commit,
                &landing.onto,
                moving.file(),
                is_confined,
            )
        });
        let refusal = match moved {
            Ok(Advance::Done) => None,
            Ok(Advance::Moved) => Some(moved_on()),
            Ok(Advance::Refused(why)) => Some(eyre!("nothing was undone: {why}")),
            Err(error) => Some(error),
        };
        if let Some(refusal) = refusal {
            journal.append([Event::Stopped {
                status: Status::Merged,
                detail: None,
            }])?;
            return Err(refusal);
        }
        // Without its worktree the task is still whole: the next runner makes one.
        let never_commit = self
            .bring_worktree_back(&mut journal, None)
            .unwrap_or_default();
        journal.append([Event::Undone { never_commit }])?;
        drop(running);
        self.schedule()?;
        Ok(journal.into_task())
    }

    fn why_not_the_tip(&self, id: &TaskId, base: &str, landing: &Landing) -> Report {
        let repo = &self.context.repo;
        let tip = repo.branch_tip(base).ok().flatten();
        let since = tip.and_then(|tip| repo.line_of_commits(&landing.onto, &tip).ok());
        let since = since.unwrap_or_default();
        // A rebase may have made its commit anew.
        let own = (since.iter()).rfind(|it| tasks_in(&it.1).any(|it| it == *id));
        let own = own.map_or(&landing.commit, |it| &it.0);
        let is_undoable = |(commit, message): &(CommitId, String)| {
            let last = self.task(&tasks_in(message).last()?).ok()?;
            let is_tip = last.undoable().ok()?.commit == *commit && !repo.is_pushed(commit).ok()?;
            is_tip.then(|| format!(", or undo {} first", last.id()))
        };
        eyre!(
            "{base} has moved on since {id} landed, so nothing was undone; `git revert {}` takes it back{}",
            short(own),
            since.last().and_then(is_undoable).unwrap_or_default()
        )
    }

    /// Of a batch, only the last commit has been gated.
    fn gate_what_an_undo_exposes(&self, task: &Task, tip: &CommitId) -> Result<()> {
        let mut task = task.clone();
        task.policy = self.context.landing_policy(&task)?.unwrap_or(task.policy);
        self.context.release_borrowed(&task)?;
        let file = self.context.store.step_file(task.id(), "undo", "log");
        make_parent(&file)?;
        let context = TaskContext {
            env: variables_of(&task),
            ..self.context.task_context(&task)
        };
        let gate = Gate::of_landings(&context);
        if gate.commands.is_empty() {
            return Ok(());
        }
        let verdict = gate.in_clean_checkout(tip, &mut Log::create(&file)?);
        process::end_spare_guard();
        match verdict?.is_some_and(|it| it.is_green()) {
            true => Ok(()),
            false => bail!(
                "{} landed in a batch, and without it {} fails the gate, so nothing was undone; the output is in {}",
                task.id(),
                task.spec.base,
                file.display()
            ),
        }
    }

    /// With the files of `saved`, or else of the task's head. Gives what must never be committed.
    pub(super) fn bring_worktree_back(
        &self,
        journal: &mut Journal,
        saved: Option<CommitId>,
    ) -> Result<Vec<std::path::PathBuf>> {
        let task = journal.task();
        let Some(start) = task
            .head
            .clone()
            .filter(|_| task.worktree == WorktreeState::Missing)
        else {
            return Ok(task.never_commit.clone());
        };
        let workspace = self.context.place(task)?;
        let (path, head) = (workspace.path.clone(), saved.unwrap_or(start.id.clone()));
        journal.append([Event::Placed { workspace, start }])?;
        let (pool, task) = (self.context.pool(), journal.task());
        // Someone may have made a branch of that name since.
        if let Some(tip) = self.context.repo.branch_tip(&task.branch())? {
            self.context.keep(task.id(), &tip)?;
        }
        let worktree = pool.check_out(&path, Some(&task.branch()), &head, &task.policy, None)?;
        // Copied files that the journal does not know of could be committed.
        self.context
            .copy_in(task, &worktree)
            .inspect_err(|_| drop(pool.release(&path, &task.policy)))
    }
}
