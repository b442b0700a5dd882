//! Makes the commit that lands, and has the user's hooks and the gate pass it.

use std::path::Path;

use color_eyre::eyre::{Result, WrapErr};

use super::land::Halt;
use super::{Runner, message};
use crate::git::Author;
use crate::process::{Exit, Job, Log};
use crate::store::make_parent;
use crate::task::{GateResult, Reason, Round, Strategy};

impl Runner {
    /// The commit that would land, once the user's hooks and the gate have passed its very tree.
    pub(super) fn checked_commit(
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
            let (staged, tree) = (tree, self.site.repo.tree_of(&commit)?);
            if tree != staged {
                self.check_for_markers(onto, &tree)?;
                self.check_kept_out(staged, &tree)?;
            }
            if self.needs_gate(round, &tree) {
                worktree.restore(None, &commit, &keep_out)?;
                self.gate_merge(round, tree != round.commit.tree, log)?;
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

    /// A hook that stages everything would publish copied secrets.
    fn check_kept_out(&self, staged: &str, committed: &str) -> Result<(), Halt> {
        let keep_out = &self.task().keep_out;
        let mut added = self.site.repo.altered(committed, staged)?;
        added.retain(|file| {
            keep_out
                .iter()
                .any(|kept| Path::new(file).starts_with(kept))
        });
        match added.first() {
            Some(file) => Err(Halt::Refused(format!(
                "a commit hook staged {file}, which was copied or set up and must not land; add it to .gitignore"
            ))),
            None => Ok(()),
        }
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
                format!(
                    "a commit hook refused it: `git commit` {exit}; if it objects to the message, approve with --subject"
                ),
            )),
        }
    }

    fn gate_merge(&self, round: &Round, has_new_files: bool, log: &mut Log) -> Result<(), Halt> {
        let worktree = self.worktree()?;
        // The base may have brought new dependencies.
        if has_new_files && let Some(stopper) = self.run_setup(worktree.path(), log)? {
            return Err(match stopper.exit {
                Exit::Cancelled => Halt::Cancelled,
                _ => Halt::Stopped(Reason::MergeGate, format!("setup failed: {stopper}")),
            });
        }
        let before = self.scan()?.tree;
        match self.run_gate(self.landing_gate(), worktree.path(), log)? {
            None => Err(Halt::Cancelled),
            Some(GateResult::Failed) => Err(Halt::Stopped(
                Reason::MergeGate,
                "the gate is red on the merged tree".to_owned(),
            )),
            Some(_) => self.check_unaltered(round, &before, log),
        }
    }

    /// A gate that mends what it then tests has not tested the commit. Where the round's own gate
    /// did the same, the person who approved it was told.
    fn check_unaltered(&self, round: &Round, before: &str, log: &mut Log) -> Result<(), Halt> {
        let altered = self.site.repo.altered(before, &self.scan()?.tree)?;
        let why = message::gate_altered(&altered);
        if altered.is_empty()
            || self
                .task()
                .commit_cautions
                .contains(&(round.commit.id.clone(), why.clone()))
        {
            return Ok(());
        }
        log.line(&why);
        Err(Halt::Stopped(Reason::MergeGate, why))
    }
}
