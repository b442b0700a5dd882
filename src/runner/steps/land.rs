//! The landing step. It makes a commit of each approval in its batch, one on the other, and gates the
//! last. If that is red it gates half as many, until the culprit is alone.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use color_eyre::eyre::{OptionExt, Result};

use super::batch::Batch;
use super::{StepContext, Stop, gate, publish, pull_request};
use crate::ids::{CommitId, TaskId};
use crate::landing::{self, Approval, Candidate, LandError};
use crate::process::Log;
use crate::runner::handle::{Progress, TaskHandle};
use crate::runner::{RepoContext, message};
use crate::task::{Outcome, Reason, Round, Source, Status, Strategy, Task, short};

/// How often a landing starts again because the base moved under it. A team moves it more often.
const MAX_RESTARTS: usize = 3;
const MAX_PUSH_RESTARTS: usize = 10;

pub fn run(step: &mut StepContext, log: &mut Log) -> Result<Outcome> {
    let batch = Batch::gather(step, log)?;
    let mut queue = Queue {
        waiting: batch.members().collect(),
        batch,
        suspects: 0,
        prepared: BTreeMap::new(),
    };
    let mut restarts = 0;
    let merge = &queue.batch.task(0).policy.merge;
    let most = if merge.pushes() {
        MAX_PUSH_RESTARTS
    } else {
        MAX_RESTARTS
    };
    while let Some(&first) = queue.waiting.front() {
        let tried = queue.try_next();
        // It may have landed before a crash, or in spite of an error.
        let (context, task) = (queue.batch.step.context, queue.batch.task(first));
        match tried {
            _ if context.ended_as(task)?.is_some() => queue.end_those_landed()?,
            Err(LandError::BaseMoved) if restarts < most => {
                restarts += 1;
                queue
                    .batch
                    .step
                    .cancel
                    .sleep(Duration::from_millis(20) * restarts as u32);
                continue;
            }
            Err(LandError::Cancelled) => queue.give_up()?,
            Err(error) => queue.stop_first(error, most)?,
            Ok(()) => {}
        }
        restarts = 0;
    }
    Ok(queue.batch.finish())
}

struct Queue<'a, 'b> {
    batch: Batch<'a, 'b>,
    waiting: VecDeque<usize>,
    /// This many of the first hold one that does not pass; 0 if none is known.
    suspects: usize,
    /// Kept, so that halving a batch runs no hook again.
    prepared: BTreeMap<usize, Candidate>,
}

impl Queue<'_, '_> {
    /// An error is that of the first that waits.
    fn try_next(&mut self) -> Result<(), LandError> {
        let first = self.waiting[0];
        let cancel = self.batch.step.cancel;
        let or_cancelled = |error| {
            if cancel.is_set() {
                LandError::Cancelled
            } else {
                error
            }
        };
        let target = self
            .batch
            .with(first, publish::target)
            .map_err(or_cancelled)?;
        if self
            .batch
            .step
            .context
            .ended_as(self.batch.task(first))?
            .is_some()
        {
            // It was pushed before a crash.
            return match self.batch.task(first).policy.merge.pushes() {
                true => self.batch.with(first, |task, log| {
                    publish::move_base(task, &target, &target.base, log)
                }),
                false => Ok(()),
            };
        }
        let width = match self.suspects {
            0 => self.waiting.len(),
            suspects => (suspects / 2).max(1),
        };
        let (mut members, mut candidates) = (Vec::new(), Vec::<Candidate>::new());
        for member in Vec::from_iter(self.waiting.iter().copied().take(width)) {
            let onto = candidates.last().map_or(&target.onto, |it| &it.commit);
            match self.prepare(member, onto, &members, &target) {
                Ok(candidate) => candidates.push(candidate),
                Err(error) if members.is_empty() => return Err(error),
                // One before it may be at fault, and may never land. It is the first of the next try.
                Err(_) => break,
            }
            members.push(member);
        }
        if !self.check(&members, &mut candidates, &target)? {
            self.suspects = members.len();
            return Ok(());
        }
        if cancel.is_set() {
            return Err(LandError::Cancelled);
        }
        match self.batch.task(first).policy.merge.strategy {
            Strategy::Pr => (self.batch).with(first, |task, log| {
                pull_request::push(task, &candidates[0], &target, log)
            }),
            _ => publish::all(&mut self.batch, &members, &candidates, &target),
        }
        .map_err(or_cancelled)
    }

    fn prepare(
        &mut self,
        member: usize,
        onto: &CommitId,
        before: &[usize],
        target: &publish::Target,
    ) -> Result<Candidate, LandError> {
        if let Some(known) = self.prepared.get(&member).filter(|it| it.onto == *onto) {
            return Ok(known.clone());
        }
        let before = Vec::from_iter(before.iter().map(|it| self.batch.task(*it).id().clone()));
        let candidate = self.batch.with(member, |handle, log| {
            let (context, task) = (handle.context, handle.task.clone());
            let needed = task.needs().filter(|id: &&TaskId| !before.contains(id));
            if let Some(why) = context.lacks(&task, &target.base, needed)? {
                return Err(LandError::Refused(why));
            }
            publish::check_history(handle, onto)?;
            let approval = approval_of(handle, &task, target)?;
            let commit = short(&approval.round.commit.id);
            log.line(&format!(
                "merging {commit} onto {} at {}",
                approval.base,
                short(onto)
            ));
            handle.save_and_reset("edits made during the landing were set aside")?;
            let candidate = landing::prepare(&handle.task_context(), onto, &approval, log);
            handle.come_back("files that changed during the landing were set aside")?;
            candidate
        })?;
        self.prepared.insert(member, candidate.clone());
        Ok(candidate)
    }

    /// False if several do not pass together.
    fn check(
        &mut self,
        members: &[usize],
        candidates: &mut [Candidate],
        target: &publish::Target,
    ) -> Result<bool, LandError> {
        let tasks = Vec::from_iter(members.iter().map(|it| self.batch.task(*it).clone()));
        let (last, mut approvals) = (tasks[tasks.len() - 1].id(), Vec::new());
        for (member, task) in members.iter().zip(&tasks) {
            approvals.push(self.batch.with(*member, |handle, log| {
                if members.len() > 1 {
                    log.line(&format!(
                        "gated with {} others; the output is in the log of {last}",
                        members.len() - 1
                    ));
                }
                approval_of(handle, task, target)
            })?);
        }
        self.batch.with(members[members.len() - 1], |handle, log| {
            let context = handle.task_context();
            let ([approval], [candidate]) = (&approvals[..], &mut *candidates) else {
                return landing::check_together(&context, &approvals, candidates, log);
            };
            let checked = landing::check(&context, approval, candidate, log);
            handle.come_back("files that changed during the landing were set aside")?;
            checked.map(|()| true)
        })
    }

    /// Whatever was reported, only the base or the forge says that a task has landed.
    fn end_those_landed(&mut self) -> Result<()> {
        let context = self.batch.step.context;
        while let Some(&member) = self.waiting.front()
            && let Some(status) = context.ended_as(self.batch.task(member))?
        {
            self.batch.end(member, Outcome::Finished, (status, None))?;
            self.waiting.pop_front();
            self.suspects = self.suspects.saturating_sub(1);
        }
        Ok(())
    }

    /// A kill is meant for one, and the others go back to the merge queue.
    fn give_up(&mut self) -> Result<()> {
        let status = if self.batch.has_a_kill() {
            Status::Merging
        } else {
            Status::Interrupted
        };
        let mut members = std::mem::take(&mut self.waiting).into_iter();
        members.try_for_each(|member| self.batch.end(member, Outcome::Cancelled, (status, None)))
    }

    fn stop_first(&mut self, error: LandError, restarts: usize) -> Result<()> {
        let member = self
            .waiting
            .pop_front()
            .ok_or_eyre("nothing waits to land")?;
        // On a red base every batch is red, so the rest are tried one by one.
        self.suspects = usize::from(matches!(error, LandError::Stopped(Reason::BaseGate, _)));
        let (outcome, stop) = self
            .batch
            .with(member, |task, log| stop_for(task, error, restarts, log))?;
        self.batch.end(member, outcome, stop)
    }
}

pub fn approved_round(task: &Task) -> Result<&Round> {
    let round = task.approval.as_ref().and_then(|it| task.round(it.round));
    round.ok_or_eyre("nothing is approved")
}

fn approval_of<'a>(
    handle: &TaskHandle,
    task: &'a Task,
    target: &publish::Target,
) -> Result<Approval<'a>> {
    let round = approved_round(task)?;
    let shared = target
        .is_pull_request
        .then(|| handle.repo().merge_base(&round.commit.id, &target.onto));
    Ok(Approval {
        round,
        message: commit_message(handle.context, task, round)?,
        cautions: task.cautions_for(round),
        base: if target.is_pull_request {
            "its pull request"
        } else {
            &task.spec.base
        },
        shared: shared.transpose()?.flatten(),
        branch: task.branch(),
        worktree: handle.worktree()?,
        never_commit: &task.never_commit,
        needs_worktree: task.needs_worktree(round),
        red_trees: gate::red_trees(handle)?,
        may_be_automatic: task.may_auto_merge(),
    })
}

/// A squash would otherwise pass a branch off as the user's own work.
fn commit_message(context: &RepoContext, task: &Task, round: &Round) -> Result<String> {
    let message = message::landing_commit(task, round);
    match (&task.spec.source, task.rounds.first()) {
        (Source::Branch { commit, .. }, Some(first))
            if task.policy.merge.strategy != Strategy::Merge =>
        {
            let authors = context.repo.authors(&first.from.merge_base, commit)?;
            Ok(message::with_authors(
                message,
                &authors,
                &context.repo.identity().unwrap_or_default(),
            ))
        }
        _ => Ok(message),
    }
}

fn stop_for(
    handle: &mut TaskHandle,
    error: LandError,
    restarts: usize,
    log: &mut Log,
) -> Result<(Outcome, Stop)> {
    let task = handle.task.clone();
    let (base, commit) = (&task.spec.base, &approved_round(&task)?.commit.id);
    let attention = |reason, why| Ok((Outcome::Finished, (Status::Attention(reason), Some(why))));
    let mut caution = |text| {
        handle.report(Progress::Caution {
            commit: commit.clone(),
            text,
        })
    };
    let why = match error {
        LandError::Stopped(reason, why) => return attention(reason, why),
        LandError::Red => {
            // Should it pass on another try, whoever approves it again has been told.
            caution(format!(
                "the gate has been red on this commit merged with {base}"
            ))?;
            return attention(
                Reason::MergeGate,
                "the gate is red on the merged tree".to_owned(),
            );
        }
        LandError::Cautions(cautions) => {
            cautions.iter().cloned().try_for_each(caution)?;
            format!("{}; approve it again to accept that", cautions.join("; "))
        }
        LandError::Refused(why) => why,
        LandError::BaseMoved | LandError::Cancelled => format!(
            "{base} moved under each of {} attempts; approve it again when the branch is quieter",
            restarts + 1
        ),
    };
    log.line(&why);
    let before = task
        .approval
        .clone()
        .ok_or_eyre("nothing is approved")?
        .before;
    let (notice, status, detail) = Task::after_refusal(before, &why);
    if task.notices.last().is_none_or(|last| last.text != notice) {
        handle.notice(notice)?;
    }
    Ok((Outcome::Refused(why), (status, detail)))
}
