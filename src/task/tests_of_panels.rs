//! Panels, confirming reviews and verifiers, played with no process.

use super::testing::{self, TaskBuilder, policy};
use super::*;
use crate::ids::StepId;
use crate::review::{
    CriterionGrade, Finding, FindingId, Grade, Ruled, Ruling, Severity, Verdict, Verified,
};

fn finding(title: &str) -> Finding {
    Finding {
        file: None,
        line: None,
        ..testing::finding(title)
    }
}

/// Two seats have started on the first commit.
fn reviewing(change: impl FnOnce(&mut LoopRules)) -> TaskBuilder {
    let mut policy = policy();
    change(&mut policy.rules);
    let mut second = policy.roles.review.clone();
    (policy.roles.review.name, second.name) = (Some("a".into()), Some("b".into()));
    policy.roles.more_reviewers.push(second);
    let mut builder = TaskBuilder::new("t", &["it retries"], policy);
    builder
        .launch()
        .make("one", Vec::new())
        .gate(true, |_| {})
        .begin();
    builder
}

fn end(builder: &mut TaskBuilder, seat: u32, outcome: Outcome) {
    let step: Option<StepId> = builder
        .task
        .open_steps()
        .find(|it| it.seat == seat)
        .map(|it| it.id);
    let usage = None;
    builder.push([Event::StepEnded {
        step,
        outcome,
        usage,
    }]);
    if let Action::Merge(review) = builder.task.next() {
        builder.push([Event::ReviewsMerged(review)]);
    }
}

fn answer(
    builder: &mut TaskBuilder,
    seat: u32,
    findings: Vec<Finding>,
    change: impl FnOnce(&mut Reviewed),
) {
    let mut reviewed = builder.reviewed(findings);
    change(&mut reviewed);
    end(builder, seat, Outcome::Reviewed(Box::new(reviewed)));
}

fn both(builder: &mut TaskBuilder, a: &[&str], b: &[&str]) {
    // The second ends first, which must make no difference.
    for (seat, titles) in [(1, b), (0, a)] {
        answer(
            builder,
            seat,
            titles.iter().map(|it| finding(it)).collect(),
            |_| {},
        );
    }
}

fn due(builder: &TaskBuilder) -> Vec<(Step, u32)> {
    match builder.task.next() {
        Action::Run(plans) => plans.iter().map(|plan| (plan.step, plan.seat)).collect(),
        other => panic!("{other:?}"),
    }
}

fn open(builder: &TaskBuilder) -> Vec<u32> {
    let counts = builder.task.rounds.last().unwrap().counts.as_ref().unwrap();
    counts.open.iter().map(|id| id.0).collect()
}

fn verify(builder: &mut TaskBuilder, rulings: &[(u32, Ruling, Option<u32>)]) {
    assert_eq!(due(builder), [(Step::Verify, 0)]);
    let task = &builder.task;
    let asked = task
        .to_verify(task.rounds.last().unwrap())
        .iter()
        .map(|it| it.id)
        .collect();
    let ruled = |&(id, verdict, same_as): &(u32, Ruling, Option<u32>)| Ruled {
        id: FindingId(id),
        verified: Verified {
            verdict,
            reason: "because".to_owned(),
        },
        proof: None,
        same_as: same_as.map(FindingId),
    };
    let (rulings, files) = (rulings.iter().map(ruled).collect(), None);
    builder.step(Outcome::Verified(Box::new(Verification {
        asked,
        rulings,
        files,
    })));
}

#[test]
fn of_two_steps_at_once_only_the_unfinished_one_is_resumed() {
    for finished in [0, 1] {
        let mut builder = reviewing(|_| {});
        assert_eq!(builder.task.open_steps().count(), 2);
        answer(&mut builder, finished, vec![finding("no backoff")], |_| {});
        let (status, detail) = (Status::Interrupted, None);
        builder.push([Event::Stopped { status, detail }]);
        assert_eq!(builder.task.rounds[0].blocking_count(), None);

        builder.task = Task::from_records(builder.records.clone()).unwrap();
        let (rounds, note) = (None, None);
        builder.push([Event::Resumed { rounds, note }]).launch();
        assert_eq!(due(&builder), [(Step::Review, 1 - finished)]);
        answer(
            builder.begin(),
            1 - finished,
            vec![finding("socket leaks")],
            |_| {},
        );
        assert_eq!(open(&builder), [1, 2]);
    }
}

#[test]
fn one_seats_success_does_not_excuse_anothers_failures() {
    let mut builder = reviewing(|_| {});
    let failure = || Outcome::Failed {
        reason: Reason::Agent,
        message: "it crashed".to_owned(),
        fatal: false,
    };
    end(&mut builder, 1, failure());
    answer(&mut builder, 0, Vec::new(), |_| {});
    assert_eq!(due(&builder), [(Step::Review, 1)]);
    builder.step(failure()).step(failure());
    assert_eq!(builder.stop(), Status::Attention(Reason::Agent));
}

#[test]
fn a_review_of_an_old_commit_is_not_restated_for_a_new_one() {
    let mut builder = reviewing(|_| {});
    let (reason, message, fatal) = (Reason::UnreadableReview, "in doubt".to_owned(), false);
    end(
        &mut builder,
        1,
        Outcome::Failed {
            reason,
            message,
            fatal,
        },
    );
    answer(&mut builder, 0, Vec::new(), |_| {});
    assert!(builder.task.retries(1).failure.is_some());
    let mut edited = builder.task.head.clone().unwrap();
    edited.id = "edited".into();
    builder.push([Event::Edited(edited)]).gate(true, |_| {});
    assert_eq!(builder.task.retries(1).failure, None);
    assert_eq!(due(&builder), [(Step::Review, 0), (Step::Review, 1)]);
}

#[test]
fn a_defect_keeps_its_id_whichever_seat_raises_it_next() {
    let mut builder = reviewing(|_| {});
    both(
        &mut builder,
        &["socket leaks after errors"],
        &["password appears in logs", "errors leak the socket"],
    );
    assert_eq!(open(&builder), [1, 2]);
    builder.make("two", Vec::new()).gate(true, |_| {}).begin();
    both(
        &mut builder,
        &["cache ignores locale", "password appears in logs"],
        &["errors leak the socket"],
    );
    assert_eq!(open(&builder), [3, 2, 1]);
}

#[test]
fn a_criterion_takes_its_worst_grade_among_seats_that_can_grade() {
    let graded = |status, evidence: &str| {
        let (id, evidence) = ("AC1".to_owned(), Some(evidence.to_owned()));
        CriterionGrade {
            id,
            status,
            evidence,
        }
    };
    let (linter, met) = (
        graded(Grade::Unverifiable, CriterionGrade::NO_GRADER),
        graded(Grade::Met, "a"),
    );
    let (unsure, partial) = (
        graded(Grade::Unverifiable, "b"),
        graded(Grade::Partial, "c"),
    );
    for (better, worse) in [(&linter, &met), (&met, &unsure), (&unsure, &partial)] {
        for grades in [[better, worse], [worse, better]] {
            let mut builder = reviewing(|_| {});
            for (seat, grade) in (0..).zip(grades) {
                answer(&mut builder, seat, Vec::new(), |it| {
                    it.review.criteria = vec![grade.clone()]
                });
            }
            assert_eq!(builder.task.grade_of("AC1"), Some(worse));
        }
    }
}

#[test]
fn merging_never_turns_a_blocker_into_something_that_does_not_block() {
    let mut builder = reviewing(|rules| rules.blocking = vec![Severity::Question]);
    for (seat, severity) in [(0, Severity::Nit), (1, Severity::Question)] {
        answer(
            &mut builder,
            seat,
            vec![Finding {
                severity,
                ..finding("why no backoff")
            }],
            |_| {},
        );
    }
    assert_eq!(open(&builder), [1]);
}

#[test]
fn one_seats_dismissed_blocker_does_not_explain_anothers_request_for_changes() {
    let mut builder = reviewing(|_| {});
    answer(&mut builder, 0, vec![finding("no backoff")], |_| {});
    answer(&mut builder, 1, Vec::new(), |it| {
        it.review.verdict = Verdict::RequestChanges
    });
    builder.push(builder.task.decide_dismiss("F1", Some("fine")).unwrap());
    assert_eq!(builder.stop(), Status::Attention(Reason::Discussion));
}

#[test]
fn a_refutation_does_not_cover_a_wording_that_comes_after_it() {
    let mut builder = reviewing(|rules| (rules.verify, rules.confirm) = (true, 1));
    both(&mut builder, &["socket leaks after errors"], &[]);
    verify(&mut builder, &[(1, Ruling::Refuted, None)]);
    assert!(open(&builder).is_empty() && !builder.task.is_clean());
    builder.begin();
    // As the runner does, which leaves the round's own review out of the matching.
    for (seat, findings) in [(0, vec![]), (1, vec![finding("errors leak the socket")])] {
        answer(&mut builder, seat, findings, |it| {
            it.review.findings.iter_mut().for_each(|it| it.id.0 = 2)
        });
    }
    assert_eq!(open(&builder), [1]);
    verify(&mut builder, &[(1, Ruling::Refuted, None)]);
    assert_eq!(builder.stop(), Status::Ready);
}

#[test]
fn findings_that_the_verifier_joins_are_refuted_only_together() {
    for (second, left) in [(Ruling::Refuted, vec![]), (Ruling::Unsure, vec![1])] {
        let mut builder = reviewing(|rules| rules.verify = true);
        both(&mut builder, &["no backoff"], &["cache ignores locale"]);
        verify(
            &mut builder,
            &[(1, Ruling::Refuted, Some(2)), (2, second, Some(1))],
        );
        let task = &builder.task;
        let review = task.rounds[0].review().unwrap();
        assert_eq!(
            (review.findings.len(), open(&builder).len()),
            (1, left.len())
        );
        assert_eq!(review.raised_by(&review.findings[0]).len(), 2);
        assert_eq!(task.next_finding_id(), FindingId(3));
    }
}

#[test]
fn only_new_blockers_are_verified() {
    let mut builder = reviewing(|rules| rules.verify = true);
    both(&mut builder, &["no backoff"], &[]);
    verify(&mut builder, &[(1, Ruling::Confirmed, None)]);
    builder.make("two", Vec::new()).gate(true, |_| {}).begin();
    both(&mut builder, &["no backoff"], &[]);
    assert_eq!(due(&builder), [(Step::Make(Work::Fix), 0)]);
}
