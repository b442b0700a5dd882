//! Finds the checks that a change edits, and makes the tree that has the base's copies instead.

use std::path::PathBuf;

use color_eyre::eyre::Result;

use crate::checks::{self, Checks, Kind};
use crate::git::{Author, Entry, Repo, TreeChange};
use crate::ids::{CommitId, TreeId};
use crate::process::Log;
use crate::task::Commit;
use crate::text::listed;

/// One file's edit, taken back.
pub struct RevertedCheck {
    pub change: TreeChange,
    pub kind: Kind,
    pub entry: Option<Entry>,
}

impl RevertedCheck {
    pub fn edit(&self) -> (PathBuf, Option<Entry>) {
        (self.change.path.clone(), self.entry.clone())
    }
}

/// Takes back what `changes` do to checks that were there before, and to how those run.
pub fn revert_checks(
    repo: &Repo,
    checks: &Checks,
    changes: &[TreeChange],
) -> Result<Vec<RevertedCheck>> {
    let mut reverted = Vec::new();
    for change in changes.iter().filter(|it| checks.may_cover(&it.name())) {
        let new = change.new.as_ref().map(|it| repo.text_of(it)).transpose()?;
        let Some(old) = &change.old else {
            reverted.extend(
                checks
                    .kind_of_new(&change.name(), &new.unwrap_or_default())
                    .map(|kind| RevertedCheck {
                        change: change.clone(),
                        kind,
                        entry: None,
                    }),
            );
            continue;
        };
        if let Some(put_back) = checks.put_back(&change.name(), &repo.text_of(old)?, new.as_deref())
        {
            let content = put_back.content.map(|it| repo.rewritten(old, &it));
            reverted.push(RevertedCheck {
                change: change.clone(),
                kind: put_back.kind,
                entry: Some(content.transpose()?.unwrap_or(old.clone())),
            });
        }
    }
    Ok(reverted)
}

/// What a task's commit does to the tests and the gate's scripts of its merge base.
pub struct EditedChecks<'a> {
    repo: &'a Repo,
    commit: &'a Commit,
    checks: Checks,
    changes: Vec<TreeChange>,
    reverted: Vec<RevertedCheck>,
}

impl<'a> EditedChecks<'a> {
    pub fn of(repo: &'a Repo, commit: &'a Commit, commands: &[String]) -> Result<Self> {
        let checks = Checks::of_gate(commands, |path| repo.text_at(&commit.merge_base, path));
        let changes = repo.tree_changes(&commit.merge_base, &commit.tree)?;
        Ok(Self {
            reverted: revert_checks(repo, &checks, &changes)?,
            repo,
            commit,
            checks,
            changes,
        })
    }

    /// Every file of the change, check or not.
    pub fn changed_files(&self) -> Vec<String> {
        self.changes.iter().map(TreeChange::name).collect()
    }

    pub fn paths(&self) -> Vec<String> {
        self.reverted.iter().map(|it| it.change.name()).collect()
    }

    /// A commit of the task's tree with the base's checks.
    pub fn put_back(&self, log: &mut Log) -> Result<CommitId> {
        let mut edits: Vec<_> = self.reverted.iter().map(RevertedCheck::edit).collect();
        // New tests may need new settings, and say nothing of whether the old ones pass.
        if edits.iter().any(|(_, entry)| entry.is_none()) {
            let new = self.changes.iter().filter(|it| it.old.is_none());
            let tests = new.filter(|it| checks::is_test_file(&it.name()));
            edits.extend(tests.map(|it| (it.path.clone(), None)));
        }
        let files = listed(&self.paths());
        log.line(&format!("gating again, with {files} as the base has it"));
        let (tree, text) = (
            self.repo.tree_with(&self.commit.tree, &edits)?,
            "Put the base's checks back",
        );
        (self.repo).commit_tree(&tree, &[&self.commit.id], text, Author::Loopdeck)
    }

    /// For a commit that fails the base's checks: why that is more than a change of behaviour.
    /// `red` are the task's trees that failed the gate.
    pub fn caution(&self, red: &[TreeId]) -> Result<Option<String>> {
        let scripts = self.reverted.iter().filter(|it| it.kind == Kind::Script);
        let causes = [
            (
                "changes the gate's own",
                scripts.map(|it| it.change.name()).collect(),
            ),
            ("removes or skips a test in", self.with_dropped_tests()?),
            ("answered a red gate by editing", self.edited_since(red)?),
        ];
        let cause = causes.iter().find(|(_, files)| !files.is_empty());
        Ok(cause.map(|(what, files)| {
            let files = listed(files);
            format!("it {what} {files}, and fails the gate without that edit")
        }))
    }

    fn with_dropped_tests(&self) -> Result<Vec<String>> {
        let text = |entry: &Option<Entry>| match entry {
            Some(entry) => self.repo.text_of(entry),
            None => Ok(String::new()),
        };
        let mut files = Vec::new();
        for RevertedCheck { change, .. } in &self.reverted {
            let others = (self.changes.iter()).filter(|other| {
                *other != change && checks::is_named_alike(&change.name(), &other.name())
            });
            let (old, new) = (text(&change.old)?, text(&change.new)?);
            if checks::drops_a_test(&old, &new, &[]) {
                let others: Vec<String> = others.map(|it| text(&it.new)).collect::<Result<_>>()?;
                files.extend(checks::drops_a_test(&old, &new, &others).then(|| change.name()));
            }
        }
        Ok(files)
    }

    fn edited_since(&self, red: &[TreeId]) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for then in red {
            let mut changes = self.repo.tree_changes(then, &self.commit.tree)?;
            changes.retain(|change| self.reverted.iter().any(|it| it.change.path == change.path));
            let edits = revert_checks(self.repo, &self.checks, &changes)?;
            files.extend(edits.iter().map(|it| it.change.name()));
        }
        files.sort();
        files.dedup();
        Ok(files)
    }
}
