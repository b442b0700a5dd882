use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::testing::{TaskBuilder, commit, finding, policy};
use super::*;
use crate::review::{FixNote, FixOutcome, Severity, TrendKind, Verdict};

const A: &str = "quotes unescaped";
const B: &str = "header doubled";
const C: &str = "timeout ignored";

fn started(change: impl FnOnce(&mut LoopRules)) -> TaskBuilder {
    let mut policy = policy();
    change(&mut policy.rules);
    let mut builder = TaskBuilder::new("task", &[], policy);
    builder.launch();
    builder
}

fn attention(reason: Reason) -> Status {
    Status::Attention(reason)
}

fn resume(builder: &mut TaskBuilder, rounds: Option<u32>) {
    let events = builder.task.decide_resume(rounds, None, false).unwrap();
    builder.push(events).launch();
}

fn dismiss(builder: &mut TaskBuilder, id: &str, reason: Option<&str>) -> Status {
    let events = builder.task.decide_dismiss(id, reason).unwrap();
    builder.push(events).task.status
}

fn rerun(round: u32, from: RerunFrom, keep_going: bool) -> [Event; 1] {
    [Event::Rerun {
        round,
        from,
        agent: None,
        note: None,
        keep_going,
    }]
}

fn failure(reason: Reason) -> Outcome {
    Outcome::Failed {
        reason,
        message: "no".to_owned(),
        fatal: false,
    }
}

#[test]
fn thrash_wins_a_tie_with_the_cap() {
    let mut builder = started(|rules| rules.max_rounds = 4);
    builder.round(&[A]).round(&[A]).round(&[A]).round(&[A]);
    assert_eq!(builder.stop(), attention(Reason::Thrash));
    assert_eq!(builder.task.trend().kind, TrendKind::Stuck);
}

#[test]
fn a_resumed_thrash_gets_its_patience_again() {
    let mut builder = started(|rules| (rules.patience, rules.max_rounds) = (2, 20));
    builder.round(&[A]).round(&[A]).round(&[A]).stop();
    resume(&mut builder, None);
    assert_eq!(
        builder.round(&[A]).task.next().step(),
        Some(Step::Make(Work::Fix))
    );
    assert_eq!(builder.round(&[A]).stop(), attention(Reason::Thrash));
}

#[test]
fn resuming_at_the_cap_allows_one_round_or_as_many_as_asked() {
    let mut builder = started(|rules| (rules.patience, rules.max_rounds) = (0, 1));
    builder.round(&[A, B]).stop();
    assert_eq!(
        builder.task.summary(),
        "Stopped at 1 round, 2 issues remain"
    );
    resume(&mut builder, None);
    assert_eq!(builder.round(&[A]).stop(), attention(Reason::Cap));
    resume(&mut builder, Some(2));
    assert_eq!(
        builder.round(&[A]).round(&[A]).stop(),
        attention(Reason::Cap)
    );
    assert_eq!(
        builder.task.summary(),
        "Stopped at 4 rounds, 1 issue remains"
    );
}

#[test]
fn a_repeated_tree_stops_before_its_gate_and_is_reviewed_on_resume() {
    let mut builder = started(|_| {});
    let first = builder.round(&[A]).task.rounds[0].commit.tree.clone();
    assert_eq!(
        builder.round(&[B]).make(&first, Vec::new()).stop(),
        attention(Reason::Thrash)
    );
    assert_eq!(builder.task.trend().kind, TrendKind::Oscillating);
    assert_eq!(builder.task.row().counts, [Some(1), Some(1), None]);
    resume(&mut builder, None);
    assert_eq!(
        builder.task.next().step(),
        Some(Step::Gate(GateKind::Clean))
    );
}

#[test]
fn a_rejection_starts_the_cap_and_the_trend_afresh() {
    let mut builder = started(|rules| rules.max_rounds = 2);
    builder.round(&[A]).round(&[]).stop();
    let events = builder
        .task
        .decide_reject(&["use the helper".to_owned()])
        .unwrap();
    builder.push(events).launch();
    assert!(!builder.task.is_clean());
    assert_eq!(
        builder.task.next().step(),
        Some(Step::Make(Work::Implement))
    );
    assert_eq!(builder.round(&[B]).task.trend().kind, TrendKind::Early);
    assert_eq!(builder.round(&[B]).stop(), attention(Reason::Cap));
    assert_eq!(
        (
            builder.task.rounds.len(),
            builder.task.criteria[0].id.as_str()
        ),
        (4, "AC1")
    );
}

#[test]
fn a_rejected_round_is_no_longer_clean_enough_to_land() {
    let mut builder = started(|_| {});
    builder.round(&[]).stop();
    builder.push([Event::Rejected {
        reasons: vec!["no".to_owned()],
    }]);
    builder.push([Event::Stopped {
        status: Status::Killed,
        detail: None,
    }]);
    assert!(
        builder
            .task
            .approvable(None, None, false)
            .unwrap_err()
            .contains("you rejected it")
    );
}

#[test]
fn re_running_a_round_from_before_a_rejection_grades_the_new_criterion() {
    let mut builder = started(|_| {});
    builder.round(&[A]).round(&[]).stop();
    builder
        .push([Event::Rejected {
            reasons: vec!["no".to_owned()],
        }])
        .launch()
        .round(&[])
        .stop();
    builder.push(rerun(2, RerunFrom::Review, false)).launch();
    assert_eq!(builder.review(&[]).stop(), Status::Ready);
    assert!(builder.task.approvable(None, None, false).is_ok());
    assert_eq!(
        (builder.task.rounds.len(), builder.task.superseded.len()),
        (2, 2)
    );
}

#[test]
fn a_rerun_restores_the_start_and_stops_after_one_round() {
    let mut builder = started(|_| {});
    builder.round(&[A, B]).round(&[A]).round(&[]).stop();
    let start = builder.task.rounds[0].commit.clone();
    builder.push(rerun(2, RerunFrom::Start, false));
    assert_eq!(builder.task.head, Some(start));
    assert_eq!(
        builder.launch().round(&[C]).stop(),
        attention(Reason::SingleRound)
    );
    assert_eq!(builder.task.row().counts, [Some(2), Some(1)]);
    resume(&mut builder, None);
    assert_eq!(builder.round(&[]).stop(), Status::Ready);
}

#[test]
fn failures_count_only_in_a_row() {
    let mut builder = started(|_| {});
    builder
        .step(failure(Reason::Agent))
        .step(failure(Reason::Agent))
        .make("one", Vec::new());
    builder.step(Outcome::Gated(GateResult::Passed));
    for _ in 0..3 {
        builder.step(failure(Reason::UnreadableReview));
    }
    assert_eq!(builder.stop(), attention(Reason::UnreadableReview));
    assert_eq!(builder.task.row().counts, [None]);
}

#[test]
fn approve_with_blockers_is_not_clean_and_discussion_goes_to_the_human() {
    for (verdict, titles, next) in [
        (Verdict::Approve, &[A][..], None),
        (Verdict::NeedsDiscussion, &[A], Some(Reason::Discussion)),
        (Verdict::RequestChanges, &[], Some(Reason::Discussion)),
    ] {
        let mut builder = started(|_| {});
        builder
            .make("one", Vec::new())
            .step(Outcome::Gated(GateResult::Passed));
        let mut reviewed = builder.reviewed(titles.iter().map(|title| finding(title)).collect());
        reviewed.review.verdict = verdict;
        builder.step(Outcome::Reviewed(Box::new(reviewed)));
        match next {
            Some(reason) => assert_eq!(builder.stop(), attention(reason)),
            None => assert_eq!(builder.task.next().step(), Some(Step::Make(Work::Fix))),
        }
    }
}

#[test]
fn dismissing_the_last_blocker_makes_it_ready_and_restoring_takes_that_back() {
    let mut builder = started(|rules| rules.max_rounds = 1);
    builder.round(&[A, B]).stop();
    assert_eq!(
        dismiss(&mut builder, "f1", Some("fine")),
        attention(Reason::Cap)
    );
    assert_eq!(dismiss(&mut builder, "F2", Some("fine")), Status::Ready);
    assert_eq!(builder.task.cautions(), [""; 0]);
    assert_eq!(dismiss(&mut builder, "F2", None), attention(Reason::Cap));
    assert!(builder.task.decide_dismiss("F9", Some("fine")).is_err());
}

#[test]
fn a_dismissal_that_absorbs_a_finding_is_a_caution_and_blocks_auto_merge() {
    let mut builder = started(|rules| rules.auto_merge = true);
    builder.round(&[A, B]);
    dismiss(&mut builder, "F1", Some("fine"));
    assert_eq!(builder.round(&[A]).stop(), Status::Ready);
    assert!(builder.task.cautions()[0].contains("absorbed F1"));
    assert!(!builder.task.may_auto_merge());
}

#[test]
fn disputing_every_blocker_counts_even_if_a_nit_was_fixed() {
    let mut builder = started(|_| {});
    builder
        .make("one", Vec::new())
        .step(Outcome::Gated(GateResult::Passed));
    let nit = crate::review::Finding {
        severity: Severity::Nit,
        ..finding(B)
    };
    let reviewed = builder.reviewed(vec![finding(A), nit]);
    builder.step(Outcome::Reviewed(Box::new(reviewed)));
    let note = |id: &str, outcome| FixNote {
        id: id.to_owned(),
        outcome,
        reason: None,
    };
    builder.make(
        "two",
        vec![
            note("F1", FixOutcome::Rejected),
            note("F2", FixOutcome::Fixed),
        ],
    );
    assert_eq!(builder.stop(), attention(Reason::Discussion));
}

#[test]
fn a_large_repair_is_never_clean_even_at_the_cap() {
    let mut builder = started(|rules| rules.max_rounds = 1);
    builder
        .make("one", Vec::new())
        .step(Outcome::Gated(GateResult::Passed));
    let repair = Repair {
        before: commit("one").id,
        commit: commit("two"),
        lines: Default::default(),
        large: true,
    };
    let reviewed = Reviewed {
        repair: Some(repair),
        ..builder.reviewed(Vec::new())
    };
    builder
        .step(Outcome::Reviewed(Box::new(reviewed)))
        .step(Outcome::Gated(GateResult::Passed));
    assert_eq!(builder.stop(), attention(Reason::Cap));
    resume(&mut builder, None);
    assert_eq!(builder.task.next(), Action::Recheck);
}

#[test]
fn the_best_round_has_the_fewest_blockers() {
    let mut builder = started(|rules| rules.max_rounds = 3);
    builder.round(&[A, B]).round(&[A]).round(&[A, B, C]).stop();
    assert_eq!(builder.task.best_round().map(|round| round.number), Some(2));
}

fn row(id: &str, status: Status, second: i64) -> Row {
    let queued_at = Timestamp::from_second(second).unwrap();
    let runner = (status == Status::Running).then_some(RunnerId { pid: 1, started: 1 });
    Row {
        status,
        queued_at,
        runner,
        max_parallel: 2,
        ..TaskBuilder::new(id, &[], policy()).task.row()
    }
}

fn launch(id: &str) -> Move {
    Move::Launch(id.into())
}

#[test]
fn free_slots_go_to_the_oldest_that_can_start() {
    let blocked = Row {
        waits_for: vec!["running".into()],
        ..row("blocked", Status::Queued, 1)
    };
    let rows = [
        row("late", Status::Queued, 3),
        row("running", Status::Running, 0),
        blocked,
        row("early", Status::Queued, 2),
    ];
    assert_eq!(
        schedule(
            &rows,
            rows[0].max_parallel,
            |_| Some(Status::Running),
            Timestamp::UNIX_EPOCH
        ),
        [launch("early")]
    );
}

#[test]
fn a_task_with_attempts_waits_for_all_its_slots_and_is_not_overtaken() {
    let wide = |status| Row {
        extra_slots: 2,
        ..row("wide", status, 1)
    };
    let moves = |rows: &[Row], most| schedule(rows, most, |_| None, Timestamp::UNIX_EPOCH);
    let (running, late) = (
        row("running", Status::Running, 0),
        row("late", Status::Queued, 2),
    );
    assert_eq!(moves(&[running, wide(Status::Queued), late.clone()], 3), []);
    assert_eq!(
        moves(&[wide(Status::Queued), late.clone()], 2),
        [launch("wide")]
    );
    assert_eq!(moves(&[wide(Status::Running), late.clone()], 3), []);
    assert_eq!(moves(&[wide(Status::Running), late], 4), [launch("late")]);
}

#[test]
fn landings_go_one_at_a_time_and_take_no_slot() {
    let mut rows = vec![
        row("a", Status::Running, 0),
        row("b", Status::Running, 0),
        row("second", Status::Merging, 2),
        row("first", Status::Merging, 1),
    ];
    assert_eq!(
        schedule(&rows, rows[0].max_parallel, |_| None, Timestamp::UNIX_EPOCH),
        [launch("first")]
    );
    rows[2].runner = rows[0].runner;
    assert_eq!(
        schedule(&rows, rows[0].max_parallel, |_| None, Timestamp::UNIX_EPOCH),
        []
    );
}

#[test]
fn a_rate_limit_is_waited_out() {
    let at = Timestamp::UNIX_EPOCH + SignedDuration::from_mins(5);
    let rows = [Row {
        wake_at: Some(at),
        ..row("a", Status::Parked(Pause::RateLimit), 0)
    }];
    assert_eq!(
        schedule(&rows, rows[0].max_parallel, |_| None, Timestamp::UNIX_EPOCH),
        [Move::WakeAt(at)]
    );
    assert_eq!(
        schedule(&rows, rows[0].max_parallel, |_| None, at),
        [launch("a")]
    );
}

/// Plays what the loop asks for, with `choice` standing for the agents and the person.
fn play_one(builder: &mut TaskBuilder, choice: u8) {
    let task = &builder.task;
    let titles = &[A, B, C][..usize::from(choice % 4)];
    if task.status == Status::Queued {
        builder.launch();
    } else if task.runner.is_none() {
        let from = [RerunFrom::Start, RerunFrom::Gate, RerunFrom::Review][usize::from(choice % 3)];
        let decision = match choice / 4 % 5 {
            0 => task.decide_resume((choice > 127).then_some(2), None, false),
            1 => task.decide_reject(&["again".to_owned()]),
            2 => task
                .rerun_target(Some(u32::from(choice % 4)), from)
                .map(|(round, _)| rerun(round, from, choice > 127).into()),
            3 => task.decide_dismiss(&format!("F{}", choice % 4), Some("fine")),
            _ => task.decide_dismiss(&format!("F{}", choice % 4), None),
        };
        builder.push(decision.unwrap_or_default());
    } else {
        match (task.next(), task.next().step()) {
            (Action::Stop(..), _) => _ = builder.stop(),
            (Action::Merge(review), _) => _ = builder.push([Event::ReviewsMerged(review)]),
            (Action::Recheck, _) => _ = builder.push([Event::Rechecked]),
            (_, Some(_)) if choice > 245 => {
                _ = builder.begin().push([Event::Stopped {
                    status: Status::Interrupted,
                    detail: None,
                }])
            }
            (_, Some(Step::Make(_) | Step::Review)) if choice > 220 => {
                _ = builder.step(failure(Reason::Agent))
            }
            (_, Some(Step::Make(_))) => {
                _ = builder.make(&format!("tree{}", choice % 16), Vec::new())
            }
            (_, Some(Step::Gate(_))) => {
                _ = builder.gate(choice < 180, |run| {
                    run.left_out
                        .own
                        .extend((choice & 1 == 1).then(|| "data/".to_owned()));
                    run.edited_checks
                        .extend((choice & 2 == 2).then(|| "test.sh".to_owned()));
                })
            }
            (_, Some(Step::BaseGate)) => {
                _ = builder.step(Outcome::BaseGated { green: choice > 60 })
            }
            (_, Some(Step::Review)) => _ = builder.review(titles),
            other => panic!("{other:?} is never due here"),
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn ready_always_means_that_the_head_was_gated_and_reviewed_clean(choices in prop::collection::vec(any::<u8>(), 80)) {
        let mut builder = started(|_| {});
        for choice in choices {
            play_one(&mut builder, choice);
            let task = &builder.task;
            if task.status == Status::Ready {
                let last = task.rounds.last().unwrap();
                prop_assert_eq!(Some(&last.commit), task.head.as_ref());
                prop_assert_eq!((last.gate_result(), last.blocking_count()), (Some(GateResult::Passed), Some(0)));
                prop_assert_eq!(last.review().unwrap().criteria.len(), task.criteria.len());
                let gate = last.gate.as_ref().unwrap();
                prop_assert!(gate.edited_checks.is_empty() || gate.with_base_checks.is_some());
                prop_assert!(gate.kind == GateKind::Clean || task.needs_worktree(last));
            }
        }
        let refolded = Task::from_records(builder.records.clone()).unwrap();
        prop_assert_eq!(format!("{refolded:?}"), format!("{:?}", builder.task));
    }
}

#[test]
fn a_blocker_that_a_second_review_of_the_same_code_drops_is_unconfirmed() {
    let mut builder = started(|rules| (rules.max_rounds, rules.auto_merge) = (1, true));
    builder.round(&[A]).stop();
    builder.push(rerun(1, RerunFrom::Review, false)).launch();
    assert_eq!(builder.review(&[]).stop(), Status::Ready);
    assert!(builder.task.cautions()[0].starts_with("F1 is unconfirmed"));
    assert!(!builder.task.may_auto_merge());
}

#[test]
fn a_reviewers_edits_stay_a_caution_in_later_rounds_and_re_runs() {
    let mut builder = started(|_| {});
    builder
        .make("one", Vec::new())
        .step(Outcome::Gated(GateResult::Passed));
    let lines = [("a.rs".to_owned(), Vec::new())].into();
    let repair = Repair {
        before: commit("one").id,
        commit: commit("two"),
        lines,
        large: false,
    };
    let reviewed = Reviewed {
        repair: Some(repair),
        ..builder.reviewed(vec![finding(A)])
    };
    builder
        .step(Outcome::Reviewed(Box::new(reviewed)))
        .step(Outcome::Gated(GateResult::Passed));
    builder.round(&[]).stop();
    assert_eq!(builder.task.cautions(), ["the reviewer made edits to a.rs"]);
    builder
        .push(rerun(1, RerunFrom::Review, false))
        .launch()
        .review(&[]);
    assert_eq!(
        builder.task.cautions()[0],
        "the reviewer made edits to a.rs"
    );
}
