//! Lands an approved commit: merged onto today's base, committed as the user, gated, and only then
//! made the base's tip or a pull request.

use color_eyre::eyre::{OptionExt, Result, WrapErr};

use super::{Flow, Runner, message};
use crate::forge::{self, PullRequest};
use crate::git::{Advance, Author};
use crate::process::{Exit, Job, Log};
use crate::store::{Lock, make_parent};
use crate::task::{
    Event, GateResult, Landing, Outcome, Reason, Round, Status, StepKind, Strategy, ref_for, short,
};

/// How often a landing starts again because the base moved under it.
const MAX_RESTARTS: usize = 3;

/// Why an attempt did not land.
enum Halt {
    BaseMoved,
    Cancelled,
    /// Nothing is wrong with the change: the task stays as it was.
    Refused(String),
    Stopped(Reason, String),
}

/// Before the base has moved, any failure is a refusal.
impl From<color_eyre::Report> for Halt {
    fn from(error: color_eyre::Report) -> Self {
        Self::Refused(format!("{error:#}"))
    }
}

impl Runner {
    pub(super) fn land(&mut self) -> Result<Flow> {
        let approval = self
            .task()
            .approval
            .clone()
            .ok_or_eyre("nothing is approved")?;
        let round = self
            .task()
            .round(approval.round)
            .cloned()
            .ok_or_eyre("the approved round is gone")?;
        let mut log = self.begin(StepKind::Land, None)?;
        let mut landed = Err(Halt::BaseMoved);
        for _ in 0..=MAX_RESTARTS {
            if matches!(landed, Err(Halt::BaseMoved)) && self.site.ended_as(self.task())?.is_none()
            {
                landed = self.try_landing(&round, &mut log);
            }
        }
        // Whatever was reported, only the base or the forge says that it landed.
        if let Some(status) = self.site.ended_as(self.task())? {
            let finished = Event::StepEnded {
                outcome: Outcome::Finished,
                usage: None,
            };
            self.journal.append(
                (status == Status::Merged)
                    .then_some(Event::Merged)
                    .into_iter()
                    .chain([finished]),
            )?;
            self.site.finish_landing(&mut self.journal)?;
            return Ok(Flow::Stop(status, None));
        }
        let base = &self.task().spec.base;
        let (outcome, status, detail) = match landed {
            Err(Halt::Cancelled) => (Outcome::Cancelled, Status::Interrupted, None),
            Err(Halt::Stopped(reason, why)) => {
                (Outcome::Finished, Status::Attention(reason), Some(why))
            }
            Err(Halt::Refused(why)) => {
                (Outcome::Refused(why), approval.before.0, approval.before.1)
            }
            Ok(()) | Err(Halt::BaseMoved) => {
                let why = format!(
                    "{base} moved under each of {} attempts; approve it again when the branch is quieter",
                    MAX_RESTARTS + 1
                );
                (Outcome::Refused(why), approval.before.0, approval.before.1)
            }
        };
        if let Outcome::Refused(why) = &outcome {
            log.line(why);
            self.notice(format!("not landed: {why}"), false)?;
        }
        drop(log);
        self.end(outcome)?;
        Ok(Flow::Stop(status, detail))
    }

    fn try_landing(&mut self, round: &Round, log: &mut Log) -> Result<(), Halt> {
        let (repo, base) = (self.site.repo.clone(), self.task().spec.base.clone());
        let onto = repo
            .branch_tip(&base)?
            .ok_or_else(|| Halt::Refused(format!("the base branch {base} no longer exists")))?;
        log.line(&format!(
            "merging {} onto {base} at {}",
            short(&round.commit.id),
            short(&onto)
        ));
        let tree = self.merged_tree(round, &onto)?;
        if tree == repo.tree_of(&onto)? {
            self.notice(
                format!("{base} already held this change, so nothing was added to it"),
                false,
            )?;
            return Ok(self.journal.append([Event::Landing(Landing {
                commit: onto.clone(),
                onto,
            })])?);
        }
        let commit = self.checked_commit(round, &onto, &tree, log)?;
        if self.cancel.is_set() {
            return Err(Halt::Cancelled);
        }
        repo.pin(&ref_for(self.task().id(), "landed"), &commit)?;
        if self.task().policy.merge.strategy == Strategy::Pr {
            return Ok(self.open_pull_request(round, &commit, log)?);
        }
        self.journal.append([Event::Landing(Landing {
            onto: onto.clone(),
            commit: commit.clone(),
        })])?;
        let moving = Lock::wait(&self.site.base_lock())?;
        match repo.advance(&base, &onto, &commit, moving.file())? {
            Advance::Done => {
                log.line(&format!("{base} is now at {}", short(&commit)));
                Ok(())
            }
            Advance::Moved => Err(Halt::BaseMoved),
            Advance::Refused(why) => Err(Halt::Refused(why)),
        }
    }

    fn merged_tree(&self, round: &Round, onto: &str) -> Result<String, Halt> {
        let (repo, commit) = (&self.site.repo, &round.commit);
        let tree = if commit.fork == onto {
            commit.tree.clone()
        } else {
            let merged = repo.merge(&commit.fork, onto, &commit.id)?;
            if !merged.conflicts.is_empty() {
                return Err(Halt::Stopped(
                    Reason::Conflict,
                    format!("both changed {}", merged.conflicts.join(", ")),
                ));
            }
            merged.tree
        };
        let marked = repo.conflict_markers(onto, &tree)?;
        if !marked.is_empty() {
            let files = marked.join(", ");
            return Err(Halt::Refused(format!(
                "it would land conflict markers in {files}; reject it, or remove them in its worktree and resume"
            )));
        }
        Ok(tree)
    }

    /// The commit that would land, once the user's hooks and the gate have passed its very tree.
    fn checked_commit(
        &mut self,
        round: &Round,
        onto: &str,
        tree: &str,
        log: &mut Log,
    ) -> Result<String, Halt> {
        let repo = &self.site.repo;
        let keeps_history = self.task().policy.merge.strategy == Strategy::Merge;
        if keeps_history && !repo.is_ancestor(&round.commit.fork, onto)? {
            let why = "the base was rewritten since the task began, and a merge would bring back its old commits; land it with strategy = \"squash\"";
            return Err(Halt::Refused(why.to_owned()));
        }
        let second_parent = keeps_history.then_some(round.commit.id.as_str());
        let parents: Vec<&str> = [onto].into_iter().chain(second_parent).collect();
        let text = message::landing_commit(self.task(), round);
        // Made first even when hooks will remake it: a missing identity or key is no red gate.
        let commit = repo.commit_tree(tree, &parents, &text, Author::User)?;
        let worktree = self.worktree()?;
        let has_hooks = worktree.has_commit_hooks()?;
        if !has_hooks && !self.needs_gate(round, tree) {
            return Ok(commit);
        }
        self.tidy("edits made during the landing were set aside")?;
        let keep_out = self.task().keep_out.clone();
        let check = || {
            let commit = if has_hooks {
                worktree.stage_landing(onto, tree, second_parent, &keep_out)?;
                self.commit_with_hooks(&text, log)?
            } else {
                commit
            };
            // A hook may have changed files, and what it left unstaged does not land.
            let tree = self.site.repo.tree_of(&commit)?;
            if self.needs_gate(round, &tree) {
                worktree.restore(None, &commit, &keep_out)?;
                self.gate_merge(tree != round.commit.tree, log)?;
            }
            Ok(commit)
        };
        let checked = check();
        // Someone may have been editing here while the gate ran.
        let scan = self.scan()?;
        let landing_tree = checked
            .as_ref()
            .ok()
            .and_then(|commit| self.site.repo.tree_of(commit).ok());
        if scan.tree != landing_tree.as_deref().unwrap_or(tree) {
            self.save(
                &scan,
                "files that changed during the landing were set aside",
            )?;
        }
        self.restore_head()?;
        checked
    }

    fn landing_gate(&self) -> &[String] {
        let policy = &self.task().policy;
        policy.merge.gate.as_ref().unwrap_or(&policy.gate.commands)
    }

    /// Only the same commands having passed on the same tree excuses it. `--force` does not.
    fn needs_gate(&self, round: &Round, tree: &str) -> bool {
        let passed = round.gate.as_ref().is_some_and(|gate| {
            gate.result != GateResult::Failed && gate.commands == self.landing_gate()
        });
        !self.landing_gate().is_empty() && (!passed || round.commit.tree != tree)
    }

    fn commit_with_hooks(&self, text: &str, log: &mut Log) -> Result<String, Halt> {
        let (worktree, file) = (self.worktree()?, self.scratch().join("message"));
        make_parent(&file)
            .and_then(|_| std::fs::write(&file, text))
            .wrap_err("cannot write the commit message")?;
        log.line("$ git commit");
        let mut job = Job::new(
            worktree.commit_argv(&file),
            worktree.path(),
            self.task().policy.gate.timeout,
        );
        job.merge_stderr = true;
        match self.run_logged("gate", job, log)? {
            exit if exit.success() => Ok(worktree.head()?),
            Exit::Cancelled => Err(Halt::Cancelled),
            exit => Err(Halt::Stopped(
                Reason::MergeGate,
                format!("a commit hook refused it: `git commit` {exit}"),
            )),
        }
    }

    fn gate_merge(&self, has_new_files: bool, log: &mut Log) -> Result<(), Halt> {
        let worktree = self.worktree()?;
        // The base may have brought new dependencies.
        if has_new_files && let Some(stopper) = self.run_setup(worktree.path(), log)? {
            return Err(match stopper.exit {
                Exit::Cancelled => Halt::Cancelled,
                _ => Halt::Stopped(Reason::MergeGate, format!("setup failed: {stopper}")),
            });
        }
        match self.run_gate(self.landing_gate(), worktree.path(), log)? {
            None => Err(Halt::Cancelled),
            Some(GateResult::Failed) => Err(Halt::Stopped(
                Reason::MergeGate,
                "the gate is red on the merged tree".to_owned(),
            )),
            Some(_) => Ok(()),
        }
    }

    fn open_pull_request(&mut self, round: &Round, commit: &str, log: &mut Log) -> Result<()> {
        let task = self.task();
        let request = PullRequest {
            fork_owner: forge::fork_owner(&self.site.repo.remotes()?, &task.policy.merge.remote),
            branch: task.branch(),
            base: task.spec.base.clone(),
            title: crate::text::one_line(&task.spec.title),
            body: message::pull_request(task, round),
        };
        log.line(&format!(
            "pushing {} to {}",
            request.branch, task.policy.merge.remote
        ));
        self.site
            .repo
            .push(&task.policy.merge.remote, commit, &request.branch)?;
        let url = forge::open_pull_request(&self.site.checkout_of(task), &request)?;
        log.line(&url);
        self.journal.append([Event::PullRequestOpened { url }])
    }
}
