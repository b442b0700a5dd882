//! Commits as `git commit` would in a plain worktree, under the hooks that the base has.

use std::path::PathBuf;

use color_eyre::eyre::{Result, WrapErr};

use super::hook_edits::HookRun;
use super::{Approval, Candidate, LandError, set_up, visit};
use crate::checks::Checks;
use crate::gate::revert_checks;
use crate::git::{Author, Entry, Hooks, Repo, Worktree, files_to_copy};
use crate::ids::{CommitId, TreeId};
use crate::process::{Access, Exit, Log};
use crate::task::Reason;
use crate::text::{listed, one_line, truncate, without_controls};
use crate::workdir::{Kind, TaskContext, with_hooks};

const QUOTED_LINES: usize = 8;

/// What `tree` does to the hooks of `base`: each path, with its entry there and in `tree`.
fn hook_edits(
    repo: &Repo,
    hooks: &Hooks,
    base: &CommitId,
    tree: &TreeId,
) -> Result<Vec<(PathBuf, [Option<Entry>; 2])>> {
    let folder = hooks.project_folder().map(|it| it.display().to_string());
    let checks = Checks::of_hooks(folder, &hooks.commands, |path| repo.text_at(base, path));
    let reverted = revert_checks(repo, &checks, &repo.tree_changes(base, tree)?)?.into_iter();
    Ok(reverted
        .map(|it| (it.change.path, [it.entry, it.change.new]))
        .collect())
}

/// The files of the user's commit hooks that `tree` changes.
pub fn edited_hooks(context: &TaskContext, base: &CommitId, tree: &TreeId) -> Result<Vec<String>> {
    let (repo, hooks) = (&context.repo, context.users_hooks(base)?);
    if hooks.commands.is_empty() {
        return Ok(Vec::new());
    }
    let edits = hook_edits(repo, &hooks, base, tree)?;
    Ok(edits.iter().map(|it| it.0.display().to_string()).collect())
}

/// Commits `tree` on `parents`. `None` if the user has no hooks.
pub fn commit(
    context: &TaskContext,
    approval: &Approval,
    parents: &[&CommitId],
    tree: &TreeId,
    candidate: &mut Candidate,
    log: &mut Log,
) -> Result<Option<CommitId>, LandError> {
    let (repo, onto) = (&context.repo, parents[0]);
    let hooks = context.users_hooks(onto)?;
    if hooks.commands.is_empty() {
        return Ok(None);
    }
    // The change's edits to the hooks wait outside while they run, so none is switched off.
    let edits = hook_edits(repo, &hooks, onto, tree)?;
    let side = |side: usize| -> Vec<_> {
        let entries = edits.iter();
        entries
            .map(|(path, both)| (path.clone(), both[side].clone()))
            .collect()
    };
    let staged = repo.tree_with(tree, &side(0))?;
    let draft = repo.commit_tree(&staged, parents, "Run the hooks", Author::Loopdeck)?;
    let clean;
    let (worktree, mut never_commit) = if approval.needs_worktree {
        (&approval.worktree, visit(context, approval, &draft, log)?)
    } else {
        clean = context.borrow(Kind::Gate, &draft)?;
        approval.worktree.detach()?;
        (&*clean, set_up(context, &clean, &draft, log)?)
    };
    // Those that git does not track, such as husky's, are the user's and not what setup generated.
    if let (Some(checkout), Some(folder)) = (&context.checkout, hooks.project_folder()) {
        let mut files = files_to_copy(checkout, &[format!("/{}/", folder.display())])?;
        files.retain(|file| file.starts_with(folder));
        never_commit.extend(worktree.copy_in(checkout, &files)?);
    }
    let run = Run {
        context,
        approval,
        worktree,
        hooks: &hooks,
        parents,
        never_commit: &never_commit,
    };
    let commit = run.commit(&staged, log)?;
    let (made_on, message) = repo.read_commit(&commit)?;
    if made_on.iter().ne(parents.iter().copied()) {
        let why = "a commit hook made other commits or moved the branch";
        return Err(LandError::Refused(why.to_owned()));
    }
    let (committed, files) = (repo.tree_of(&commit)?, worktree.scan(&never_commit)?.tree);
    // A new file that a passing hook did not stage is most likely a cache or a report.
    let (mended, new): (Vec<_>, Vec<_>) = (repo.tree_changes(&committed, &files)?.into_iter())
        .filter(|it| it.new.is_some())
        .partition(|it| it.old.is_some());
    let written = repo.tree_changes(&staged, &files)?;
    let mended = mended
        .into_iter()
        .filter(|it| written.iter().any(|other| other.path == it.path));
    let mended: Vec<_> = mended.map(|it| (it.path, it.new)).collect();
    let hooked = HookRun {
        onto,
        approved: &staged,
        committed: &repo.tree_with(&committed, &mended)?,
        files: &files,
        never_commit: &never_commit,
    };
    if let Some(why) = hooked.objection(context)? {
        return Err(LandError::Refused(why));
    }
    candidate.cautions.extend(hooked.cautions(context)?);
    if !new.is_empty() {
        let files = listed(&new.iter().map(|it| it.name()).collect::<Vec<_>>());
        let text = format!("a commit hook made {files} and did not stage it, so it did not land");
        candidate.notices.push(text);
    }
    // In a sandbox git has no key to sign with.
    if edits.is_empty() && mended.is_empty() && !context.policy.sandbox.enabled {
        return Ok(Some(commit));
    }
    let whole = repo.tree_with(hooked.committed, &side(1))?;
    Ok(Some(repo.commit_tree(
        &whole,
        parents,
        &message,
        Author::User,
    )?))
}

struct Run<'a> {
    context: &'a TaskContext,
    approval: &'a Approval<'a>,
    worktree: &'a Worktree,
    hooks: &'a Hooks,
    parents: &'a [&'a CommitId],
    never_commit: &'a [PathBuf],
}

impl Run<'_> {
    /// A hook that mends files often fails for having done so, and gets one more try with them.
    fn commit(&self, tree: &TreeId, log: &mut Log) -> Result<CommitId, LandError> {
        let mut tried = self.try_commit(tree, log)?;
        if tried.is_err() {
            let mended = self.worktree.scan(self.never_commit)?.tree;
            if mended != *tree {
                log.line("the hook changed files; committing again with them");
                tried = self.try_commit(&mended, log)?;
            }
        }
        match tried {
            Ok(commit) => Ok(commit),
            Err(words) => Err(LandError::Stopped(
                Reason::MergeGate,
                format!(
                    "a commit hook refused it: {words} (if it objects to the message, approve with --subject)"
                ),
            )),
        }
    }

    /// The commit, or what a hook said if it refused.
    fn try_commit(
        &self,
        tree: &TreeId,
        log: &mut Log,
    ) -> Result<Result<CommitId, String>, LandError> {
        let (worktree, approval) = (self.worktree, self.approval);
        let (onto, second) = (self.parents[0], self.parents.get(1).copied());
        worktree.stage_landing(&approval.branch, onto, tree, second, self.never_commit)?;
        let message = self
            .context
            .store
            .task_dir(&self.context.task)
            .join("message");
        std::fs::write(&message, &approval.message).wrap_err("cannot write the commit message")?;
        let folder = self.hooks.folder_in(worktree.path());
        let limit = self.context.policy.gate.timeout;
        let job = (self.context).job("gate", worktree.path(), Access::Write, limit)?;
        let mut job = job.running(worktree.commit_argv(&folder, &message));
        let private = with_hooks(&mut job, &folder);
        self.context.settle_hooks()?;
        log.line("$ git commit");
        let mark = log.mark();
        Ok(match (self.context.run(job, log)?, private) {
            (Exit::Code(0), Some(git)) => {
                Ok(worktree.take_commit(&git, &approval.branch, self.parents)?)
            }
            (Exit::Code(0), None) => Ok(worktree.head()?),
            (Exit::Cancelled, _) => return Err(LandError::Cancelled),
            (Exit::Code(_), _) => Err(last_words(&log.since(mark))),
            (exit, _) => Err(format!("it {exit}")),
        })
    }
}

/// The end of a hook's output, less the checks that passed.
fn last_words(output: &str) -> String {
    let output = without_controls(output);
    let has_passed = |line: &str| line.ends_with("Passed") || line.ends_with("Skipped");
    let lines = output.lines().map(str::trim);
    let lines = lines.filter(|line| !line.is_empty() && !has_passed(line));
    let (mut said, mut room) = (Vec::new(), 280_usize);
    for line in lines.rev().take(QUOTED_LINES) {
        let line = truncate(&one_line(&line.replace("....", "")), 140);
        let Some(left) = room.checked_sub(line.chars().count() + 3) else {
            break;
        };
        room = left;
        said.insert(0, line);
    }
    match said.is_empty() {
        true => "it printed nothing".to_owned(),
        false => format!("\"{}\"", said.join(" / ")),
    }
}
