//! The JSON of `show` and `list`. Scripts are written against it: add fields, never rename one.

use serde_json::{Value, json};

use crate::deck::Deck;
use crate::review::{self, FindingId};
use crate::task::{
    AttemptSummary, Criterion, Lesson, PlanState, Round, Row, Status, StepKind, StepRecord, Task,
};

/// `task` is absent when its journal is damaged, and `deck` when its repository is gone.
pub fn task(deck: Option<&Deck>, row: &Row, task: Option<&Task>, with_findings: bool) -> Value {
    let step = row.step.filter(|_| row.status == Status::Running);
    let is_attempt = task.is_some_and(|task| task.is_attempt);
    let rounds = |task: &Task, rounds: &[Round]| -> Vec<Value> {
        rounds
            .iter()
            .map(|one| round(task, one, with_findings))
            .collect()
    };
    let list = |of: &dyn Fn(&Task) -> Vec<Value>| task.map(of).unwrap_or_default();
    json!({
        "id": row.id,
        "title": row.title,
        "state": if is_attempt { "not-chosen" } else { row.status.name() },
        "reason": row.status.reason().filter(|_| !is_attempt),
        "step": step.map(name_of),
        "steps": list(&|task| task.open_steps().filter(|_| row.runner.is_some()).map(running).collect()),
        "summary": row.summary,
        "base": task.map(|task| &task.spec.base),
        "branch": crate::task::branch_for(&row.id),
        "worktree": task.and_then(|task| deck?.worktree_of(task)).map(|path| path.to_string_lossy().into_owned()),
        "head": row.head.as_ref().map(|head| &head.id),
        "cautions": task.map(Task::cautions).unwrap_or_default(),
        "criteria": list(&|task| task.criteria.iter().map(|one| criterion(task, one)).collect()),
        "rounds": list(&|task| rounds(task, &task.rounds)),
        "trend": row.trend,
        "cost_usd": row.usage.cost_usd,
        "tokens": row.usage.tokens,
        "cost_is_partial": task.is_some_and(Task::cost_is_partial),
        "preset": task.map(|task| &task.policy.preset),
        "after": task.map_or(&[][..], |task| &task.spec.after),
        "on": task.and_then(|task| task.spec.on.as_ref()),
        "checks": task.and_then(|task| task.checks),
        "priority": row.priority,
        "report": task.and_then(Task::report),
        "question": task.and_then(Task::question),
        "messages": list(&|task| task.messages.iter().enumerate().map(|(at, it)| json!({"text": it.text, "answers": it.answers, "delivered": at < task.state.messages_given})).collect()),
        "edited": row.has_hand_edits,
        "added_at": row.added_at,
        "updated_at": row.updated_at,
        "resumes_at": row.wake_at.filter(|_| row.status.is_busy()),
        "remedies": list(&|task| task.remedies.iter().map(|it| json!({"kind": it.kind, "round": it.round, "helped": task.has_helped(it)})).collect()),
        "decisions": task.map(Task::all_decisions).unwrap_or_default(),
        "attempts": list(&|task| task.attempt_summaries().iter().map(attempt).collect()),
        "best_round": task.and_then(Task::best_round).map(|round| round.number),
        "superseded": list(&|task| rounds(task, &task.superseded)),
        "plan": task.and_then(|task| task.plan.as_ref()).map(|plan| json!({"text": plan.text, "approved": plan.state == PlanState::Approved})),
        "lessons": list(&|task| task.lessons.iter().map(lesson).collect()),
        "notices": list(&|task| task.notices.iter().map(|notice| json!(notice.text)).collect()),
        "merged_commit": task.and_then(|task| task.landing.as_ref()).filter(|_| row.status == Status::Merged).map(|landing| &landing.commit),
        "pull_request": task.and_then(|task| task.pull_request.as_ref()),
    })
}

fn name_of(step: StepKind) -> &'static str {
    match step {
        StepKind::BaseGate => "gate",
        step => step.name(),
    }
}

fn running(step: &StepRecord) -> Value {
    let location = step.location.as_ref();
    json!({
        "kind": name_of(step.kind),
        "agent": step.agent,
        "worker": location.map(|it| &it.worker),
        "host": location.and_then(|it| it.host.as_ref()),
        "waiting": location.is_some_and(|it| it.is_waiting),
    })
}

fn lesson(lesson: &Lesson) -> Value {
    json!({"id": lesson.id, "text": lesson.text, "source": lesson.source, "admitted": lesson.admitted})
}

fn attempt(attempt: &AttemptSummary) -> Value {
    json!({
        "number": attempt.number,
        "commit": attempt.commit.as_ref().map(|commit| &commit.id),
        "gate": attempt.gate.map(|gate| gate.name()),
        "blocking": attempt.blocking,
        "chosen": attempt.is_chosen,
        "size": attempt.size,
        "cost_usd": attempt.usage.cost_usd,
        "failure": attempt.failure,
    })
}

fn criterion(task: &Task, criterion: &Criterion) -> Value {
    let grade = task.grade_of(&criterion.id);
    let status = match task.dismissals.criteria.contains(&criterion.id) {
        true => Some("dismissed"),
        false => grade.map(|grade| grade.status.name()),
    };
    json!({"id": criterion.id, "text": criterion.text, "status": status, "evidence": grade.and_then(|grade| grade.evidence.as_ref())})
}

fn round(task: &Task, round: &Round, with_findings: bool) -> Value {
    let (counts, gate) = (round.counts.as_ref(), round.gate.as_ref());
    let mut value = json!({
        "number": round.number,
        "commit": round.commit.id,
        "gate": round.gate_result().map(|gate| gate.name()),
        "verdict": round.review().map(|review| review.verdict),
        "reviews": round.review().map_or(&[][..], |review| &review.reviewers),
        "blocking": counts.map(|counts| counts.blocking),
        "blocking_at_review": round.blocking_at_review(),
        "new": counts.map(|counts| counts.new),
        "carried": counts.map(|counts| counts.carried),
        "returned": counts.map(|counts| counts.returned),
        "resolved": counts.map(|counts| counts.resolved.len()),
        "unconfirmed": counts.map_or(&[] as &[FindingId], |counts| &counts.unconfirmed),
        "fixes": round.fixes,
        "proofs": round.proofs,
        "edited_checks": gate.map_or(&[][..], |gate| &gate.edited_checks),
        "gate_with_base_checks": gate.and_then(|gate| gate.with_base_checks).map(|(green, _)| if green { "passed" } else { "failed" }),
    });
    if with_findings {
        let reviewed = round.review().zip(counts);
        let mut findings = reviewed.map_or(Vec::new(), |it| review::findings_json(it.0, it.1));
        let tracked = round.review().into_iter().flat_map(|it| &it.findings);
        for (finding, found) in findings.iter_mut().zip(tracked) {
            let proof = task.proof_of(found.id);
            finding["proof"] = json!(proof.map(|(_, state)| state));
            finding["proof_command"] = json!(proof.map(|(proof, _)| &proof.command));
        }
        value["findings"] = findings.into();
        value["repairs"] = json!(round.review().map_or(&[][..], |review| &review.repairs));
    }
    value
}
