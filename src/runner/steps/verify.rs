//! A fresh agent tries to refute each new blocker, in a workdir that is thrown away.

use color_eyre::eyre::{OptionExt, Result};

use super::agent_call::{Answer, Site, ask_at};
use super::prompt_context::{basics, findings_of, hand_over_diff};
use super::{StepContext, failed};
use crate::checks::is_test_file;
use crate::git::{Author, TreeChange};
use crate::ids::TreeId;
use crate::process::{Access, Log};
use crate::review::{self, FindingId};
use crate::runner::prompt::PromptContext;
use crate::task::{Outcome, ProofFiles, Reason, Verification, ref_for, short};
use crate::text::listed;
use crate::workdir::Kind;

pub fn run(step: &mut StepContext, log: &mut Log) -> Result<Outcome> {
    let round = step.task.rounds.last().ok_or_eyre("there is no round")?;
    let asked: Vec<FindingId> = step.task.to_verify(round).iter().map(|it| it.id).collect();
    let blockers = Vec::from_iter(round.counts.iter().flat_map(|it| it.open.clone()));
    let mut given = basics(step)?;
    given.diff = hand_over_diff(step, &step.change()?.patch)?;
    let is_among = |ids: &[FindingId], id: &str| ids.iter().any(|it| it.to_string() == id);
    (given.findings, given.other_findings) = (findings_of(&step.task, round, &[]).into_iter())
        .filter(|found| is_among(&blockers, &found.id))
        .partition(|found| is_among(&asked, &found.id));

    let (rulings, files) = match examine(step, &given, log)? {
        (Ok(said), written) => {
            let rulings = review::read_rulings(&String::from_utf8_lossy(&said), &asked, &blockers);
            let is_unruled = |id: &&FindingId| rulings.iter().all(|it| it.id != **id);
            let unruled = Vec::from_iter(asked.iter().filter(is_unruled).map(FindingId::to_string));
            if !unruled.is_empty() {
                let (round, ids) = (step.round(), listed(&unruled));
                step.notice(format!(
                    "the verifier of round {round} gave no clear ruling on {ids}"
                ))?;
            }
            let is_needed = rulings.iter().any(|it| it.proof.is_some());
            let files = written
                .filter(|_| is_needed)
                .map(|tree| keep(step, &tree, log));
            (rulings, files.transpose()?.flatten())
        }
        (
            Err(Outcome::Failed {
                message, reason, ..
            }),
            _,
        ) if reason != Reason::Worker => {
            log.line(&message);
            let round = step.round();
            step.notice(format!(
                "the verifier of round {round} failed, so its findings still block: {message}"
            ))?;
            (Vec::new(), None)
        }
        (Err(outcome), _) => return Ok(outcome),
    };
    step.save_and_reset("files that changed while the verifier worked were set aside")?;
    Ok(Outcome::Verified(Box::new(Verification {
        asked,
        rulings,
        files,
    })))
}

/// The agent's answer, and its workdir's files as it left them.
fn examine(
    step: &mut StepContext,
    given: &PromptContext,
    log: &mut Log,
) -> Result<(Answer, Option<TreeId>)> {
    let (context, head) = (step.task_context(), step.head()?.id);
    let schema = review::rulings_schema();
    if step.worker().is_some() {
        let site = Site::Worker(&head);
        let (answer, edits) = ask_at(step, site, given, Access::Write, Some(&schema), log)?;
        return Ok((answer, edits.map(|it| it.tree)));
    }
    let workdir = context.borrow(Kind::Trial, &head)?;
    let set_up = context.set_up_exactly(&workdir, &head, log)?;
    match set_up.failed {
        Some(command) if command.was_cancelled() => return Ok((Err(Outcome::Cancelled), None)),
        Some(command) => return Ok((Err(failed(Reason::Setup, command.to_string())), None)),
        None => {}
    }
    let base = step.repo().branch_tip(&step.task.spec.base)?;
    step.watch_shared()?;
    let site = Site::Here(workdir.path());
    let (answer, _) = ask_at(step, site, given, Access::Write, Some(&schema), log)?;
    step.note_shared_changes()?;
    step.check_base(base.as_ref())?;
    // Its rulings stand even if it has wrecked its workdir.
    let scan = workdir.scan(&set_up.never_commit);
    let scan = scan.inspect_err(|error| log.line(&format!("{error:#}")));
    Ok((answer, scan.ok().map(|scan| scan.tree)))
}

/// Pins the new files and tests in `written`. A proof that needs the code itself changed would
/// prove nothing about that code.
fn keep(step: &StepContext, written: &TreeId, log: &mut Log) -> Result<Option<ProofFiles>> {
    let (repo, head) = (step.repo(), step.head()?);
    let is_test =
        |it: &TreeChange| it.new.is_some() && (it.old.is_none() || is_test_file(&it.name()));
    let changes = repo.tree_changes(&head.tree, written)?;
    let (kept, dropped): (Vec<_>, Vec<_>) = changes.into_iter().partition(is_test);
    let names = |changes: &[TreeChange]| Vec::from_iter(changes.iter().map(TreeChange::name));
    if !dropped.is_empty() {
        let files = listed(&names(&dropped));
        log.line(&format!(
            "proofs run without the verifier's changes to {files}"
        ));
    }
    if kept.is_empty() {
        return Ok(None);
    }
    let paths = names(&kept);
    let edits: Vec<_> = kept.into_iter().map(|it| (it.path, it.new)).collect();
    let (tree, message) = (
        repo.tree_with(&head.tree, &edits)?,
        "Keep a verifier's proofs",
    );
    let commit = repo.commit_tree(&tree, &[&head.id], message, Author::Loopdeck)?;
    let pin = ref_for(step.task.id(), &format!("proofs-{}", short(&commit)));
    repo.pin(&pin, &commit)?;
    Ok(Some(ProofFiles { commit, paths }))
}
