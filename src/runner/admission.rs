//! Whether a planned step starts, by what the journal cannot know: the repository, the day's
//! spending and the account's usage limits.

use color_eyre::eyre::Result;
use jiff::Timestamp;

use super::RepoContext;
use super::handle::TaskHandle;
use crate::git::{Author, Merged};
use crate::ids::CommitId;
use crate::task::{
    AgentSpec, Allowance, Commit, GateKind, GateResult, Outcome, Pause, Reason, Role, Source,
    Status, Step, StepPlan, Task, Work, WorktreeState, ref_for, short,
};

pub enum Admission {
    Start(Box<Admitted>),
    /// It ends at once, with nothing run.
    Skip {
        plan: Box<StepPlan>,
        why: String,
        outcome: Box<Outcome>,
    },
    Stop(Status, String),
    /// The round's commit first takes in a later base.
    Rebase(Commit),
}

pub struct Admitted {
    pub plan: StepPlan,
    pub allowance: Allowance,
    pub trial_merge: Option<TrialMerge>,
}

/// The task's change applied to today's base.
pub struct TrialMerge {
    /// The merge base afterwards.
    pub base: CommitId,
    /// What is merged in, which is most often the same.
    pub theirs: CommitId,
    pub merged: Merged,
    /// A commit of that, conflict markers and all.
    pub draft: CommitId,
}

/// `at_once` steps share what is left of the budgets.
pub fn admit(handle: &TaskHandle, mut plan: StepPlan, at_once: usize) -> Result<Admission> {
    let (context, task) = (handle.context, &handle.task);
    let mut trial_merge = None;
    match plan.step {
        Step::Make(work @ (Work::Resolve | Work::FixMerge)) => {
            let merge = merge_with_base(handle)?;
            if !merge.merged.conflicts.is_empty() {
                plan = task.plan_step(Step::Make(Work::Resolve), plan.seat);
            } else if work == Work::Resolve {
                // The base has moved again and the conflict is gone.
                plan.agent = None;
            }
            plan.commit = Some(merge.draft.clone());
            trial_merge = Some(merge);
        }
        Step::Gate(kind) => {
            if kind == GateKind::Clean
                && let Some(commit) = with_mended_base(handle)?
            {
                return Ok(Admission::Rebase(commit));
            }
            if task.policy.gate.commands.is_empty() {
                let why = "no gate is configured".to_owned();
                let outcome = Box::new(Outcome::Gated(GateResult::None));
                return Ok(Admission::Skip {
                    plan: Box::new(plan),
                    why,
                    outcome,
                });
            }
        }
        Step::Review
            if handle.change()?.files.is_empty()
                && !matches!(task.spec.source, Source::Paths(_)) =>
        {
            let why = "the diff from the base is empty".to_owned();
            return Ok(Admission::Stop(Status::Attention(Reason::NoChange), why));
        }
        _ => {}
    }
    if needs_setup_first(handle, &plan)? {
        (plan.step, plan.agent, trial_merge) = (Step::Setup, None, None);
    }
    let is_limited = task.policy.budget.day_usd.is_some();
    let spent_today = is_limited.then(|| context.store.spent_today()).flatten();
    let spent_today = spent_today.unwrap_or(0.0);
    if let (Some(role), Some(agent)) = (plan.step.kind().role(), plan.agent.take()) {
        if let Some(why) = task.exhausted(task.policy.budget, spent_today) {
            return Ok(Admission::Stop(Status::Parked(Pause::Budget), why));
        }
        match available_agent(context, task, role, plan.seat)? {
            Availability::Now(agent) => plan.agent = Some(agent),
            Availability::At(until) => {
                let why = at_its_limit(&agent, until);
                let outcome = Box::new(Outcome::Limited {
                    until: Some(until),
                    message: why.clone(),
                    overloaded: false,
                });
                return Ok(Admission::Skip {
                    plan: Box::new(plan),
                    why,
                    outcome,
                });
            }
        }
    }
    Ok(Admission::Start(Box::new(Admitted {
        plan,
        allowance: task.allowance(spent_today, at_once),
        trial_merge,
    })))
}

fn merge_with_base(handle: &TaskHandle) -> Result<TrialMerge> {
    let (context, repo, head) = (handle.context, handle.repo(), handle.head()?);
    // What a teammate has pushed to its pull request comes first, if that is what conflicts.
    if let Some((shared, theirs)) = context.pushed_by_others(&handle.task, &head.id)? {
        let (draft, merged) = repo.draft_merge(&shared, &theirs, &head.id)?;
        if !merged.conflicts.is_empty() {
            let base = head.merge_base;
            return Ok(TrialMerge {
                base,
                theirs,
                merged,
                draft,
            });
        }
    }
    let base = context.foundation(&handle.task)?;
    let (draft, merged) = repo.draft_merge(&head.merge_base, &base, &head.id)?;
    Ok(TrialMerge {
        theirs: base.clone(),
        base,
        merged,
        draft,
    })
}

/// After a stop at a red base, the user has most likely mended that base.
fn with_mended_base(handle: &TaskHandle) -> Result<Option<Commit>> {
    let (task, head) = (&handle.task, handle.head()?);
    let was_red = task.state.base_gate == Some((head.merge_base.clone(), false));
    if !task.state.ignores_red_base || !was_red {
        return Ok(None);
    }
    match handle.context.foundation(task) {
        Ok(tip) if tip != head.merge_base => moved_onto(handle, tip),
        _ => Ok(None),
    }
}

/// The task's head with its change on `tip`, unless they conflict.
pub fn moved_onto(handle: &TaskHandle, tip: CommitId) -> Result<Option<Commit>> {
    let (repo, task, head) = (handle.repo(), &handle.task, handle.head()?);
    let merged = repo.merge(&head.merge_base, &tip, &head.id)?;
    if !merged.conflicts.is_empty() {
        return Ok(None);
    }
    let text = format!("Merge {}", task.parent().map_or(&*task.spec.base, |it| it));
    let id = repo.commit_tree(&merged.tree, &[&head.id, &tip], &text, Author::Loopdeck)?;
    repo.pin(&ref_for(task.id(), &format!("merge-{}", short(&id))), &id)?;
    Ok(Some(Commit {
        id,
        tree: merged.tree,
        merge_base: tip,
    }))
}

/// Whether a step that runs the project's code in the task's worktree would find old dependencies.
fn needs_setup_first(handle: &TaskHandle, plan: &StepPlan) -> Result<bool> {
    let runs_there = match plan.step {
        // Conflict markers in a lock file would fail it.
        Step::Make(work) => work != Work::Resolve,
        step => step == Step::Gate(GateKind::Worktree),
    };
    match &plan.commit {
        Some(commit) if runs_there && handle.task.worktree == WorktreeState::Current => {
            (handle.setup_context()).is_setup_stale(&handle.worktree()?, commit)
        }
        _ => Ok(false),
    }
}

pub enum Availability {
    Now(AgentSpec),
    /// When the agent or its fallback is free again.
    At(Timestamp),
}

/// The seat's agent, or its fallback while that is at its usage limit.
pub fn available_agent(
    context: &RepoContext,
    task: &Task,
    role: Role,
    seat: u32,
) -> Result<Availability> {
    let (account, mut soonest) = (context.account()?, Timestamp::MAX);
    let fallback = &task.seat(role, seat).fallback;
    for agent in [task.agent_for(role, seat)].into_iter().chain(fallback) {
        match account.limited_until(&agent.name) {
            None => return Ok(Availability::Now(agent.clone())),
            Some(until) => soonest = soonest.min(until),
        }
    }
    Ok(Availability::At(soonest))
}

pub fn at_its_limit(agent: &AgentSpec, until: Timestamp) -> String {
    format!(
        "{} is at its usage limit until {}",
        agent.name,
        local(until)
    )
}

pub fn local(time: Timestamp) -> String {
    let local = time.to_zoned_datetime(jiff::tz::TimeZone::system());
    local.strftime("%F %T").to_string()
}
