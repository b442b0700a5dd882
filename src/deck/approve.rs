//! Approving a change or a plan, and taking a landing back.

use color_eyre::eyre::{Result, bail, eyre};

use super::{Deck, allowed};
use crate::git::Advance;
use crate::ids::{CommitId, TaskId};
use crate::store::{Journal, Lock};
use crate::task::{Event, Status, StepKind, Task, WorktreeState, short};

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
}

impl Deck {
    /// Returns the task once it has landed or been stopped; a refusal is an error. For a task that
    /// waits with a plan, it approves the plan and returns at once.
    pub fn approve(&self, id: &TaskId, how: &Approve) -> Result<Task> {
        let task = self.task(id)?;
        if task.waits_with_plan() && how.commit.is_none() && how.round.is_none() {
            self.approve_plan(id, None)?;
            return self.task(id);
        }
        self.queue_approval(id, how)?;
        self.await_landing(id)
    }

    /// Puts the task in the merge queue, and returns at once.
    pub fn queue_approval(&self, id: &TaskId, how: &Approve) -> Result<()> {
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
        self.schedule()
    }

    fn record_approval(&self, journal: &mut Journal, how: &Approve) -> Result<()> {
        let decide = |task: &Task| -> Result<Event> {
            let round =
                allowed(task.approvable(how.round, how.commit.as_deref(), how.force))?.number;
            Ok(Event::Approved {
                round,
                lessons: allowed(task.check_lessons(&how.lessons))?,
                subject: how
                    .subject
                    .clone()
                    .filter(|subject| !subject.trim().is_empty()),
            })
        };
        let task = journal.task();
        let id = task.id();
        decide(task)?;
        if how.round.is_none() && self.is_edited(task)? {
            bail!(
                "the worktree of {id} holds edits that nobody has reviewed, so nothing was landed; `loopdeck resume {id}` has them committed, gated and reviewed"
            );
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
                row.status != Status::Merging && (row.runner.is_none() || !row.status.has_ended())
            })
        })?;
        let task = self.task(id)?;
        let refusal = task
            .steps
            .last()
            .filter(|step| step.kind == StepKind::Land)
            .and_then(|step| step.failure.as_ref());
        match refusal {
            Some(why) if !task.status.has_ended() => bail!(
                "{id} was not landed, and is still {}: {why}",
                task.status.label()
            ),
            _ => Ok(task),
        }
    }

    /// The worktree's files differ from the task's head.
    pub(super) fn is_edited(&self, task: &Task) -> Result<bool> {
        match (self.context.worktree_of(task), &task.head, task.worktree) {
            (Some(worktree), Some(head), WorktreeState::Current | WorktreeState::HalfDone) => {
                Ok(worktree.scan(&task.never_commit)?.tree != head.tree)
            }
            _ => Ok(false),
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
        let moved_on = || {
            eyre!(
                "{base} has moved on since {id} landed, so nothing was undone; `git revert {}` takes it back",
                short(&landing.commit)
            )
        };
        if repo.branch_tip(&base)?.as_ref() != Some(&landing.commit) {
            return Err(moved_on());
        }
        if landing.onto != landing.commit && repo.is_pushed(&landing.commit)? {
            bail!(
                "{} has been pushed, so nothing was undone; `git revert {0}` takes it back",
                short(&landing.commit)
            );
        }
        // Held so that others can tell an undo under way from one that crashed.
        let running = Lock::wait(&store.run_lock(id))?;
        journal.transact(|task| allowed(task.undoable()).map(|_| vec![Event::Undoing]))?;
        let moved = Lock::wait(&store.base_lock())
            .and_then(|moving| repo.retreat(&base, &landing.commit, &landing.onto, moving.file()));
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
        Ok(journal.into_task())
    }

    /// With the files of `saved`, or else of the task's head. Gives what must never be committed.
    pub(super) fn bring_worktree_back(
        &self,
        journal: &mut Journal,
        saved: Option<CommitId>,
    ) -> Option<Vec<std::path::PathBuf>> {
        if journal.task().worktree != WorktreeState::Missing {
            return Some(journal.task().never_commit.clone());
        }
        let start = journal.task().head.clone()?;
        let workspace = self.context.place(journal.task()).ok()?;
        let (path, head) = (workspace.path.clone(), saved.unwrap_or(start.id.clone()));
        journal.append([Event::Placed { workspace, start }]).ok()?;
        let (pool, task) = (self.context.pool(), journal.task());
        // Someone may have made a branch of that name since.
        if let Some(tip) = self.context.repo.branch_tip(&task.branch()).ok()? {
            self.context.keep(task.id(), &tip).ok()?;
        }
        let worktree =
            (pool.check_out(&path, Some(&task.branch()), &head, &task.policy, None)).ok()?;
        // Copied files that the journal does not know of could be committed.
        self.context
            .copy_in(task, &worktree)
            .inspect_err(|_| drop(pool.release(&path, &task.policy)))
            .ok()
    }
}
