//! Gets a stopped task's worktree ready for a person, and briefs the program that they work with.

use std::time::Duration;

use color_eyre::eyre::{Result, eyre};

use super::RepoContext;
use super::handle::{Cache, TaskHandle};
use super::prompt;
use super::steps::prompt_context::{basics_for, findings_of, unmet_of};
use crate::agent;
use crate::git::FileStat;
use crate::process::{Access, Cancel, Job};
use crate::store::{Journal, tail, write_atomically};
use crate::task::{Event, GateResult, Role, Task, WorktreeState};

const GATE_OUTPUT: u64 = 8 * 1024;

impl RepoContext {
    /// It is taken over, and the person has made no change that could be reviewed.
    pub fn is_left_as_it_was(&self, task: &Task) -> Result<bool> {
        let (Some((_, before)), Some(worktree)) = (&task.state.taken_over, self.worktree_of(task))
        else {
            return Ok(false);
        };
        let tree = worktree.scan(&task.never_commit)?.tree;
        Ok(tree == *before || task.head.as_ref().is_some_and(|it| it.tree == tree))
    }

    /// The job to run on the terminal, and whether it is an agent. If not, its command is left to
    /// the caller.
    pub fn take_over(&self, journal: &mut Journal) -> Result<(Job, bool)> {
        let task = journal.task().clone();
        let mut handle = TaskHandle {
            context: self,
            cancel: &Cancel::never(),
            cache: &Cache::default(),
            task: task.clone(),
            locate: None,
            record: &mut |event| journal.append([event]),
        };
        handle.note_shared_changes()?;
        if task.worktree == WorktreeState::Stale {
            handle.save_and_reset("what the worktree held was set aside")?;
        }
        let mut given = basics_for(&handle, Role::Fix)?;
        let tree = handle.scan()?.tree;
        let now = self.repo.diff(&handle.head()?.merge_base, &tree)?;
        given.changed_files = now.files.iter().map(FileStat::to_string).collect();
        given.question = task.question().unwrap_or_default().to_owned();
        if let Some(round) = task.last_reviewed() {
            given.findings = findings_of(&task, round, &[]);
            given.unmet = unmet_of(&task, round).map(super::message::grade).collect();
        }
        let gate = task.rounds.last().and_then(|round| round.gate.as_ref());
        let red = gate.filter(|it| it.result == GateResult::Failed);
        if let Some(step) = red.and_then(|gate| task.step(gate.step)) {
            let output = tail(&self.store.log_of(task.id(), step), GATE_OUTPUT);
            given.gate_output = output.map(|(text, _)| text).unwrap_or_default();
        }
        let brief = prompt::brief(&given)?;
        let file = self.store.task_dir(task.id()).join("steps/takeover.md");
        write_atomically(&file, brief.as_bytes())?;

        let (worktree, context) = (handle.worktree()?, handle.task_context());
        let mut job = context.job(
            "takeover",
            worktree.path(),
            Access::Write,
            Duration::from_secs(30),
        )?;
        // A person is there, and works with their own rights.
        job.sandbox = None;
        job.env.push(("LOOPDECK_BRIEF".into(), file.clone().into()));
        let role = if task.rounds.is_empty() {
            Role::Implement
        } else {
            Role::Fix
        };
        let own = agent::interactive(&task.seat(role, 0).agent, &job, &brief, &file)?;
        handle.watch_shared()?;
        journal.transact(|task| {
            task.check_steerable().map_err(|why| eyre!(why))?;
            Ok(vec![Event::TakenOver { tree }])
        })?;
        Ok(own.map_or((job, false), |own| (own, true)))
    }
}
