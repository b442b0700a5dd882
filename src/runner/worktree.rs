//! Keeps a task's worktree and its journal in step, and loses nothing that is found there.

use color_eyre::eyre::{Result, eyre};

use super::handle::{Progress, TaskHandle};
use crate::git::{Author, Scan, Worktree};
use crate::ids::CommitId;
use crate::store::{names_in, write_atomically};
use crate::task::{Commit, Event, WorktreeState, ref_for, short};
use crate::threads::at_once;
use crate::workdir::SharedState;

impl TaskHandle<'_> {
    pub fn worktree(&self) -> Result<Worktree> {
        self.context.worktree_of(&self.task).ok_or_else(|| {
            eyre!("its worktree was deleted or damaged; every commit is kept, and resuming makes the worktree again")
        })
    }

    pub fn scan(&self) -> Result<Scan> {
        self.worktree()?.scan(&self.task.never_commit)
    }

    pub fn scan_while<T: Send>(
        &mut self,
        meanwhile: impl FnOnce(&mut Self) -> T + Send,
    ) -> (Result<Scan>, T) {
        let (worktree, never_commit) = (self.worktree(), self.task.never_commit.clone());
        let (done, scan) = at_once(|| meanwhile(self), || worktree?.scan(&never_commit));
        (scan, done)
    }

    fn is_at_head(&self, scan: &Scan) -> Result<bool> {
        let head = self.head()?;
        Ok(scan.tree == head.tree
            && scan.head == Some(head.id)
            && scan.branch == self.task.worktree_branch())
    }

    /// Looks at what happened in the worktree while no runner was there, and returns the events
    /// that account for it.
    pub fn take_stock(&mut self) -> Result<Vec<Event>> {
        self.context.clear_scratch(&self.task);
        // `takeover` was killed before it could say so.
        if self.context.is_left_as_it_was(&self.task)? {
            self.task
                .apply_unrecorded(Event::HandedBack)
                .map_err(|why| eyre!(why))?;
            return Ok([vec![Event::HandedBack], self.take_stock()?].concat());
        }
        let files = self.task.worktree;
        if files == WorktreeState::Missing {
            return Ok(Vec::new());
        }
        if self.context.worktree_of(&self.task).is_none() {
            let mut text =
                "the worktree was gone, and is made again from the task's last commit".to_owned();
            if let Some(left) = self.context.workdir_of(&self.task).filter(|it| it.exists()) {
                text += &format!("; any files left in it move to {}.kept-N", left.display());
            }
            return Ok(vec![
                Event::WorktreeGone,
                Event::Noticed {
                    text,
                    caution: false,
                },
            ]);
        }
        // What is approved is a commit: later edits must not ride along.
        if files == WorktreeState::Stale || self.task.approval.is_some() {
            self.save_and_reset("what the worktree held was set aside")?;
            return Ok(vec![Event::Restored]);
        }
        let scan = self.scan()?;
        if files == WorktreeState::HalfDone {
            return self
                .save(
                    &scan,
                    "unfinished edits were saved, and the next try builds on them",
                )
                .map(|_| Vec::new());
        }
        if scan.tree == self.head()?.tree {
            return self
                .save_and_reset("the worktree had been switched or committed in")
                .map(|_| Vec::new());
        }
        let commit = self.commit(&scan, "Take in edits made by hand", None)?;
        let text = "edits made in the worktree were committed, to be gated and reviewed".to_owned();
        Ok(vec![
            Event::Edited(commit),
            Event::Noticed {
                text,
                caution: false,
            },
        ])
    }

    /// Frees the workdir of an attempt that was not chosen.
    pub fn give_back(&mut self) -> Result<Vec<Event>> {
        self.note_shared_changes()?;
        let Some(workspace) = self.task.workspace.clone() else {
            return Ok(Vec::new());
        };
        if let Some(name) = self.context.save_worktree(&self.task)? {
            self.notice(format!("what its worktree held is kept as {name}"))?;
        }
        self.context.release_workspace(&self.task, &workspace)?;
        Ok(vec![Event::WorktreeGone])
    }

    /// Pins what `scan` holds beyond the head, and tells the user where. Returns whether it did.
    pub fn save(&mut self, scan: &Scan, what: &str) -> Result<bool> {
        let Some(name) = self.context.save(&self.task, scan)? else {
            return Ok(false);
        };
        self.notice(format!(
            "{what}: `git diff {} {name}` shows it",
            short(&self.head()?.id)
        ))?;
        Ok(true)
    }

    /// Sets any change aside and restores the head. Returns whether there was one.
    pub fn save_and_reset(&mut self, what: &str) -> Result<bool> {
        self.save_and_reset_from(&self.scan()?, what)
    }

    pub fn save_and_reset_from(&mut self, scan: &Scan, what: &str) -> Result<bool> {
        if self.is_at_head(scan)? {
            return Ok(false);
        }
        let saved = self.save(scan, what)?;
        self.restore_head()?;
        Ok(saved)
    }

    /// Restores the head after another commit was checked out. Someone may have edited that.
    pub fn come_back(&mut self, what: &str) -> Result<()> {
        let scan = self.scan()?;
        if self.is_at_head(&scan)? {
            return Ok(());
        }
        let visited = scan.head.as_ref().map(|it| self.repo().tree_of(it));
        if scan.tree != self.head()?.tree && Some(&scan.tree) != visited.transpose()?.as_ref() {
            self.save(&scan, what)?;
        }
        self.restore_head()
    }

    pub fn restore_head(&self) -> Result<()> {
        self.worktree()?.restore(
            self.task.worktree_branch().as_deref(),
            &self.head()?.id,
            &self.task.never_commit,
        )
    }

    /// Commits the scanned files on top of the head, and of `merged`, a later commit of the base.
    /// An agent's own commits are kept out of the history, where a reviewer could read their words.
    pub fn commit(
        &mut self,
        scan: &Scan,
        message: &str,
        merged: Option<&CommitId>,
    ) -> Result<Commit> {
        let head = self.head()?;
        let brought_in = match merged {
            Some(base) => Some(base.to_owned()),
            None => self.keep_foreign_commits(scan, &head)?,
        };
        let brought_in = brought_in.filter(|base| *base != head.merge_base);
        let parents: Vec<&CommitId> = [&head.id].into_iter().chain(&brought_in).collect();
        let id = self
            .repo()
            .commit_tree(&scan.tree, &parents, message, Author::Loopdeck)?;
        let pin = ref_for(
            self.task.id(),
            &format!("step-{}-{}", self.task.steps.len(), short(&id)),
        );
        self.worktree()?
            .adopt(scan, self.task.worktree_branch().as_deref(), &id, &pin)?;
        Ok(Commit {
            id,
            tree: scan.tree.clone(),
            merge_base: brought_in.unwrap_or(head.merge_base),
        })
    }

    /// Pins commits that someone else made in the worktree. Returns the later commit of the base
    /// that they merged or rebased onto, whose changes are not the task's.
    fn keep_foreign_commits(&mut self, scan: &Scan, head: &Commit) -> Result<Option<CommitId>> {
        let Some(theirs) = scan.head.as_ref().filter(|commit| **commit != head.id) else {
            return Ok(None);
        };
        let (repo, task) = (self.repo(), &self.task);
        self.context.keep(task.id(), theirs)?;
        let Ok(tip) = self.context.base_tip(task).or(self.context.local_tip(task)) else {
            return Ok(None);
        };
        let Some(shared) = repo
            .merge_base(theirs, &tip)?
            .filter(|c| *c != head.merge_base)
        else {
            return Ok(None);
        };
        // Work that an agent put on the base itself must stay in the reviewer's diff.
        let is_others = repo.is_ancestor(&head.merge_base, &shared)?
            && !self.holds_work(&head.merge_base, &shared)?;
        Ok(is_others.then_some(shared))
    }

    /// Records the hooks and the stash, for [`Self::note_shared_changes`] after any end of the step.
    pub fn watch_shared(&self) -> Result<()> {
        let state = serde_json::to_vec(&self.task_context().shared_state()?)?;
        write_atomically(
            &self
                .context
                .store
                .before_maker_file(self.task.id(), self.task.as_attempt()),
            &state,
        )
    }

    pub fn note_shared_changes(&mut self) -> Result<()> {
        let turn = self.cache.notices_turn.lock();
        let unreported = self.context.store.unreported_dir(self.task.id());
        for file in names_in(&unreported)?.iter().map(|it| unreported.join(it)) {
            let text = std::fs::read_to_string(&file)?;
            if self.task.notices.iter().all(|it| !it.text.ends_with(&text)) {
                self.notice(text)?;
            }
            crate::git::remove(&file)?;
        }
        drop(turn);
        let (store, task) = (&self.context.store, &self.task);
        let file = store.before_maker_file(task.id(), task.as_attempt());
        let Ok(bytes) = std::fs::read(&file) else {
            return Ok(());
        };
        let copies = store.task_dir(task.id()).join(format!(
            "hooks-{}",
            task.own_steps().next_back().map_or(0, |it| it.id.0)
        ));
        if let Ok(before) = serde_json::from_slice::<SharedState>(&bytes) {
            for (text, caution) in self.task_context().keep_changed(&before, &copies)? {
                self.report(Progress::Notice { text, caution })?;
            }
        }
        crate::git::remove(&file)
    }

    /// Raises a caution if this task's work has reached the base since it was at `before`.
    pub fn check_base(&mut self, before: Option<&CommitId>) -> Result<()> {
        let base = &self.task.spec.base;
        let (Some(before), Some(tip)) = (before, self.repo().branch_tip(base)?) else {
            return Ok(());
        };
        if tip == *before || !self.holds_work(before, &tip)? {
            return Ok(());
        }
        let text = format!(
            "{base} moved from {} to {} while the agent worked, and holds unapproved commits of this task: see `git reflog {base}`",
            short(before),
            short(&tip)
        );
        self.warn(text)
    }

    /// Whether a commit of this task, or one made in its worktree, lies in `from..to`.
    fn holds_work(&self, from: &CommitId, to: &CommitId) -> Result<bool> {
        let task = &self.task;
        let rounds = task.rounds.iter().map(|round| &round.commit);
        let ours = rounds
            .chain(&task.head)
            .filter(|commit| commit.id != commit.merge_base);
        let mut work = self.worktree()?.commits_made()?;
        work.extend(ours.map(|commit| commit.id.clone()));
        let between = self.repo().commits(from, to)?;
        Ok(between.iter().any(|commit| work.contains(commit)))
    }
}
