//! An agent on a worker. Its edits are put in the task's worktree, so that the step takes them as it
//! would a local agent's.

use color_eyre::eyre::{OptionExt, Result};

use super::StepContext;
use super::agent_call::{Answer, Site, ask_at};
use crate::checks::ignored_sources;
use crate::git::{Author, TreeChange};
use crate::process::{Access, Log};
use crate::runner::prompt::PromptContext;
use crate::task::{Outcome, Reason};
use crate::text::listed;

pub fn ask(
    step: &mut StepContext,
    given: &PromptContext,
    access: Access,
    schema: Option<&str>,
    log: &mut Log,
) -> Result<Answer> {
    let (repo, worktree) = (step.repo(), step.worktree()?);
    let mut start = step
        .plan
        .commit
        .clone()
        .ok_or_eyre("the step has no commit")?;
    let has_edits = access == Access::Write && step.plan.finds_unfinished_edits;
    let unfinished = has_edits.then(|| step.scan()).transpose()?;
    if let Some(scan) = &unfinished {
        start = repo.commit_tree(&scan.tree, &[&start], "Unfinished edits", Author::Loopdeck)?;
    }
    let site = Site::Worker(&start);
    let (answer, edits) = ask_at(step, site, given, access, schema, log)?;
    let Some(edits) = edits else {
        return Ok(answer);
    };
    let (from, cache) = (repo.tree_of(&start)?, step.cache);
    let _turn = cache.worktree_turn.lock();
    let (tree, garbled) = worktree.through_filters(&from, &edits.tree)?;
    if !garbled.is_empty() {
        let commit = repo.commit_tree(&tree, &[&start], "A worker's edits", Author::Loopdeck)?;
        let (files, kept) = (
            listed(&garbled),
            step.context.keep(step.task.id(), &commit)?,
        );
        return Ok(Err(Outcome::Failed {
            reason: Reason::Worker,
            message: format!(
                "the agent changed {files}, which a worker has only as git stores it, before its filter. Run this role on this machine; those edits are kept as {kept}"
            ),
            fatal: true,
        }));
    }
    if worktree.apply(unfinished.as_ref(), &from, &tree).is_err() {
        let here = step.scan()?;
        if here.tree != from {
            step.save(
                &here,
                "edits made here while a worker had the task were set aside",
            )?;
        }
        worktree.apply(Some(&here), &here.tree, &tree)?;
    }
    let changes = repo.tree_changes(&step.head()?.merge_base, &tree)?;
    let changed = Vec::from_iter(changes.iter().map(TreeChange::name));
    let mut lost = ignored_sources(&edits.untracked, &changed);
    lost.retain(|file| !changed.contains(file));
    if !lost.is_empty() {
        let files = listed(&lost);
        step.warn(format!(
            "git ignores these files, so they stayed on the worker: {files}"
        ))?;
    }
    Ok(answer)
}
