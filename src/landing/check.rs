//! Gates a candidate, and finds out whose fault a red gate is.

use jiff::Timestamp;

use super::{Approval, Candidate, LandError, visit};
use crate::gate::{self, BaseVerdict, EditedChecks, Gate, Verdict};
use crate::ids::{CommitId, TreeId};
use crate::process::Log;
use crate::store::write_atomically;
use crate::task::{Commit, GateKind, GateResult, Reason, short};
use crate::workdir::TaskContext;

const ON_A_RETRY: &str = "the gate passed on the merged tree only on a retry";

/// Gates the candidate, unless its tree has passed under the same settings. `--force` excuses nothing.
pub fn check(
    context: &TaskContext,
    approval: &Approval,
    candidate: &mut Candidate,
    log: &mut Log,
) -> Result<(), LandError> {
    let (policy, round) = (&context.policy, approval.round);
    let gate = Gate::of_landings(context);
    let (tree, settings) = (
        context.repo.tree_of(&candidate.commit)?,
        policy.gate_settings(gate.commands),
    );
    let own = round.gate.as_ref();
    let passed_in_round = own.is_some_and(|own| {
        let was_clean = own.kind == GateKind::Clean || approval.needs_worktree;
        was_clean && own.is_green() && own.settings == settings && round.commit.tree == tree
    });
    // A person who has the round gated again gets its landing gated again.
    let key = format!("{tree} {:?} {settings}", own.map(|own| own.step));
    let passed_before = context.store.green_landing_file(&context.task, &key);
    let is_due = !gate.commands.is_empty()
        && candidate.commit != candidate.onto
        && !passed_in_round
        && !passed_before.exists();
    if is_due {
        let mut run = GateRun {
            gate,
            approval,
            in_worktree: approval.needs_worktree,
        };
        run.gate_candidate(candidate, log)?;
        run.gate_with_base_checks(candidate, tree, log)?;
    }
    let mut new = candidate.cautions.clone();
    new.retain(|caution| !approval.cautions.contains(caution));
    match () {
        () if !new.is_empty() => Err(LandError::Cautions(new)),
        () if is_due => Ok(write_atomically(&passed_before, b"")?),
        () => Ok(()),
    }
}

/// Gates the last of `candidates`, each of which is made on the one before. False if that is not a
/// pass for each of them, beyond what its approval knew: [`check`] must then say whose fault it is.
pub fn check_together(
    context: &TaskContext,
    approvals: &[Approval],
    candidates: &mut [Candidate],
    log: &mut Log,
) -> Result<bool, LandError> {
    let (gate, Some(last)) = (Gate::of_landings(context), candidates.last()) else {
        return Ok(true);
    };
    if !gate.commands.is_empty() {
        let verdict = gate
            .in_clean_checkout(&last.commit, log)?
            .ok_or(LandError::Cancelled)?;
        let retried = verdict.result == GateResult::PassedOnRetry;
        if !verdict.is_green() || retried && approvals.iter().any(|it| it.may_be_automatic) {
            return Ok(false);
        }
        for (approval, candidate) in approvals.iter().zip(&mut *candidates) {
            candidate
                .cautions
                .extend(verdict.doubts.iter().chain(&verdict.altered).cloned());
            candidate
                .notices
                .extend(retried.then(|| ON_A_RETRY.to_owned()));
            let run = GateRun {
                gate: Gate::of_landings(context),
                approval,
                in_worktree: false,
            };
            run.gate_with_base_checks(candidate, context.repo.tree_of(&candidate.commit)?, log)?;
        }
    }
    let mut pairs = approvals.iter().zip(&*candidates);
    Ok(pairs.all(|(approval, it)| it.cautions.iter().all(|it| approval.cautions.contains(it))))
}

struct GateRun<'a> {
    gate: Gate<'a>,
    approval: &'a Approval<'a>,
    in_worktree: bool,
}

impl GateRun<'_> {
    fn on(&self, commit: &CommitId, log: &mut Log) -> Result<Verdict, LandError> {
        let verdict = if self.in_worktree {
            let never_commit = visit(self.gate.context, self.approval, commit, log)?;
            (self.gate).in_worktree(&self.approval.worktree, commit, &never_commit, log)?
        } else {
            self.gate.in_clean_checkout(commit, log)?
        };
        verdict.ok_or(LandError::Cancelled)
    }

    fn gate_candidate(
        &mut self,
        candidate: &mut Candidate,
        log: &mut Log,
    ) -> Result<(), LandError> {
        let base = format!("{} at {}", self.approval.base, short(&candidate.onto));
        let (mut verdict, mut weaknesses) = (self.on(&candidate.commit, log)?, Vec::new());
        if !verdict.is_green() && !self.in_worktree {
            let why = match gate::check_base(&self.gate, &candidate.onto, Timestamp::now(), log)? {
                BaseVerdict::Green => return Err(LandError::Red),
                BaseVerdict::Cancelled => return Err(LandError::Cancelled),
                BaseVerdict::Red => format!("{base} fails it"),
                BaseVerdict::SetupFailed(failed) => format!("setup fails on {base}: {failed}"),
            };
            let (context, approval) = (self.gate.context, self.approval);
            let is_bare = (context.left_out(&approval.worktree, approval.never_commit)?).is_empty();
            // An earlier release gated only in the task's worktree, and the project may depend on that.
            let was_there =
                (approval.round.gate.as_ref()).is_some_and(|it| it.kind == GateKind::Worktree);
            let is_elsewhere = context.policy.gate.worker.is_some();
            if is_elsewhere || is_bare && !was_there && verdict.failed_setup.is_none() {
                return Err(LandError::Stopped(Reason::BaseGate, why));
            }
            log.line("trying the task's worktree");
            self.in_worktree = true;
            verdict = self.on(&candidate.commit, log)?;
            let text = format!("it was gated in its own worktree, since in a clean checkout {why}");
            match was_there {
                true => weaknesses.push(text),
                false => candidate.cautions.push(text),
            }
        }
        if !verdict.is_green() {
            log.line(&format!("gating {base} without this task's change"));
            return Err(match self.on(&candidate.onto, log)?.is_green() {
                true => LandError::Red,
                false => LandError::Stopped(Reason::BaseGate, format!("{base} fails it")),
            });
        }
        if verdict.result == GateResult::PassedOnRetry {
            weaknesses.push(ON_A_RETRY.to_owned());
        }
        if let Some(why) = (verdict.altered).filter(|it| !self.approval.cautions.contains(it)) {
            return Err(LandError::Stopped(Reason::MergeGate, why));
        }
        candidate.cautions.extend(verdict.doubts);
        // A person has asked for the retries, or has approved what passed only in the worktree.
        match self.approval.may_be_automatic {
            true => candidate.cautions.extend(weaknesses),
            false => candidate.notices.extend(weaknesses),
        }
        Ok(())
    }

    /// The base may have gained checks since the round, and `merge.gate` may run others. They are
    /// tried only if failing them would be a new caution.
    fn gate_with_base_checks(
        &self,
        candidate: &mut Candidate,
        tree: TreeId,
        log: &mut Log,
    ) -> Result<(), LandError> {
        let commit = Commit {
            id: candidate.commit.clone(),
            tree,
            merge_base: candidate.onto.clone(),
        };
        let edited = EditedChecks::of(&self.gate.context.repo, &commit, self.gate.commands)?;
        if let Some(caution) = edited.caution(&self.approval.red_trees)?
            && !self.approval.cautions.contains(&caution)
            && !self.on(&edited.put_back(log)?, log)?.is_green()
        {
            candidate.cautions.push(caution);
        }
        Ok(())
    }
}
