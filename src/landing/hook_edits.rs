//! Compares what the hooks committed with what was approved.

use std::path::PathBuf;

use color_eyre::eyre::Result;

use crate::git::{Entry, Repo, TreeChange};
use crate::ids::{CommitId, TreeId};
use crate::workdir::TaskContext;

/// A shorter line could be anybody's.
const TELLING_LINE: usize = 8;

/// The trees round a run of the hooks.
pub struct HookRun<'a> {
    /// The commit that it lands on.
    pub onto: &'a CommitId,
    pub approved: &'a TreeId,
    pub committed: &'a TreeId,
    /// The worktree's files afterwards.
    pub files: &'a TreeId,
    pub never_commit: &'a [PathBuf],
}

impl HookRun<'_> {
    /// A hook may mend and generate files in the worktree. Returns why anything else must not land.
    pub fn objection(&self, context: &TaskContext) -> Result<Option<String>> {
        let repo = &context.repo;
        if self.committed == self.approved {
            return Ok(None);
        }
        if *self.committed == repo.tree_of(self.onto)? {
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
                () if !is_in(&approved) && is_emptied(repo, &change)? => {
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

    /// What a formatter or a generator might do, but a person should see first.
    pub fn cautions(&self, context: &TaskContext) -> Result<Vec<String>> {
        let (repo, mut cautions) = (&context.repo, Vec::new());
        let by_hooks = repo.tree_changes(self.approved, self.committed)?;
        if by_hooks.is_empty() {
            return Ok(cautions);
        }
        let approved = repo.edited_files(self.onto, self.approved)?;
        let landing = repo.tree_changes(self.onto, self.committed)?;
        let drafts = context.checkout.as_deref().map(Repo::uncommitted_lines);
        let drafts = drafts.transpose()?.unwrap_or_default();
        let drafts = drafts.iter().map(|line| without_spaces(line));
        let drafts: Vec<String> = drafts.filter(|line| line.len() >= TELLING_LINE).collect();
        let patch = without_spaces(&repo.diff(self.onto, self.approved)?.patch);
        for change in by_hooks {
            let file = change.name();
            let is_undone =
                !landing.iter().any(|it| it.path == change.path) || is_emptied(repo, &change)?;
            if is_undone && approved.iter().any(|it| it.path == file && !it.is_cosmetic) {
                cautions.push(format!("a commit hook takes back the change to {file}"));
            }
            let text = |entry: &Option<Entry>| -> Result<String> {
                let text = entry.as_ref().map(|it| repo.text_of(it)).transpose()?;
                Ok(without_spaces(&text.unwrap_or_default()))
            };
            let (old, new) = (text(&change.old)?, text(&change.new)?);
            let is_taken =
                |line: &String| new.contains(line) && !old.contains(line) && !patch.contains(line);
            if drafts.iter().any(is_taken) {
                cautions.push(format!(
                    "a commit hook writes lines into {file} that are uncommitted in your checkout"
                ));
            }
        }
        Ok(cautions)
    }
}

fn is_emptied(repo: &Repo, change: &TreeChange) -> Result<bool> {
    let has_text = |entry: &Entry| repo.text_of(entry).map(|text| !text.trim().is_empty());
    Ok(match (&change.old, &change.new) {
        (Some(old), Some(new)) => has_text(old)? && !has_text(new)?,
        (_, new) => new.is_none(),
    })
}

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}
