//! Compares what the hooks committed with what was approved.

use std::path::PathBuf;

use color_eyre::eyre::Result;

use crate::git::{Repo, TreeChange};
use crate::workdir::TaskContext;

/// The trees round a run of the hooks.
pub struct HookRun<'a> {
    /// The commit that it lands on.
    pub onto: &'a str,
    pub approved: &'a str,
    pub committed: &'a str,
    /// The worktree's files afterwards.
    pub files: &'a str,
    pub never_commit: &'a [PathBuf],
}

impl HookRun<'_> {
    /// A hook may mend and generate files in the worktree. Returns why anything else must not land.
    pub fn objection(&self, context: &TaskContext) -> Result<Option<String>> {
        let repo = &context.repo;
        if self.committed == self.approved {
            return Ok(None);
        }
        if self.committed == repo.tree_of(self.onto)? {
            return Ok(Some("a commit hook emptied the commit".to_owned()));
        }
        let approved = repo.tree_changes(self.onto, self.approved)?;
        let landing = repo.tree_changes(self.onto, self.committed)?;
        let written = repo.tree_changes(self.approved, self.files)?;
        for change in repo.tree_changes(self.approved, self.committed)? {
            let is_in = |changes: &[TreeChange]| changes.iter().any(|it| it.path == change.path);
            let is_users = || {
                let users = context.checkout.as_ref();
                let id = users.and_then(|it| Repo::id_in_checkout(it, &change.path));
                is_in(&landing)
                    && change
                        .new
                        .as_ref()
                        .is_some_and(|new| Some(&new.id) == id.as_ref())
            };
            let is_provided = self
                .never_commit
                .iter()
                .any(|it| change.path.starts_with(it));
            let file = change.name();
            let what = match () {
                () if change.new.is_none() && !is_in(&approved) => {
                    format!("deleted {file}, which the change does not touch")
                }
                () if change.old.is_none() && is_provided => format!(
                    "staged {file}, which was copied or set up and must not land; add it to .gitignore"
                ),
                () if !change.changes_content() => continue,
                () if is_users() => format!("staged {file} as it is in your checkout"),
                () if !is_in(&written) => {
                    format!("staged {file} from outside the worktree that it ran in")
                }
                () => continue,
            };
            return Ok(Some(format!("a commit hook {what}")));
        }
        Ok(None)
    }
}
