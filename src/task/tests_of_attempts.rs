use super::testing::{TaskBuilder, commit, finding, policy};
use super::*;

/// What an attempt comes to.
#[derive(Clone, Copy)]
enum Fate {
    Fails,
    Red,
    Unreadable,
    /// Its blockers, and the lines that it adds.
    Reviewed(usize, u32),
}

fn outcome(builder: &TaskBuilder, plan: &StepPlan, fate: Fate) -> Outcome {
    let failed = |reason| Outcome::Failed {
        reason,
        message: "no".to_owned(),
        fatal: false,
    };
    match (plan.step, fate) {
        (Step::Setup, _) => Outcome::SetUp {
            never_commit: Vec::new(),
        },
        (Step::Make(_), Fate::Fails) => failed(Reason::Agent),
        (Step::Make(work), _) => Outcome::Made {
            work,
            commit: commit(&format!("attempt{}", plan.attempt.unwrap())),
            fixes: Vec::new(),
            lessons: Vec::new(),
        },
        (Step::BaseGate, _) => Outcome::BaseGated { green: true },
        (Step::Gate(kind), Fate::Red) => {
            Outcome::GateRan(Box::new(GateRun::new(kind, GateResult::Failed)))
        }
        (Step::Gate(kind), _) => Outcome::GateRan(Box::new(GateRun::new(kind, GateResult::Passed))),
        (_, Fate::Reviewed(blockers, added)) => {
            let titles = ["quotes unescaped", "header doubled"];
            let mut reviewed =
                builder.reviewed(titles[..blockers].iter().map(|it| finding(it)).collect());
            reviewed.size.added = added;
            Outcome::Reviewed(Box::new(reviewed))
        }
        _ => failed(Reason::UnreadableReview),
    }
}

/// Plays until one is chosen or the task stops.
fn played(fates: &[Fate], max_parallel: usize) -> TaskBuilder {
    let mut policy = Policy {
        max_parallel,
        ..policy()
    };
    policy.rules.attempts = fates.len() as u32;
    let mut builder = TaskBuilder::new("task", &[], policy);
    builder.launch();
    while builder.task.attempt.is_none() {
        match builder.task.next() {
            Action::Record(event) => drop(builder.push([event])),
            Action::Run(plans) => {
                assert!(plans.len() <= max_parallel);
                let mut step = builder.task.next_step_id();
                builder.begin();
                for plan in plans {
                    let outcome =
                        outcome(&builder, &plan, fates[plan.attempt.unwrap() as usize - 1]);
                    let ended = Event::StepEnded {
                        step: Some(step),
                        outcome,
                        usage: None,
                    };
                    builder.push([ended.in_attempt(plan.attempt)]);
                    step = step.next();
                }
            }
            _ => break,
        }
    }
    builder
}

fn choose(builder: &mut TaskBuilder, attempt: u32) -> &mut TaskBuilder {
    let events = builder.task.decide_choose(attempt).unwrap();
    builder.push(events).launch()
}

#[test]
fn a_green_gate_wins_then_the_fewest_blockers_then_the_smaller_diff() {
    use Fate::*;
    for (fates, chosen) in [
        (&[Red, Reviewed(2, 9), Fails][..], 2),
        (&[Reviewed(2, 1), Reviewed(1, 99)], 2),
        (&[Reviewed(1, 50), Reviewed(1, 20), Reviewed(1, 30)], 2),
        (&[Unreadable, Reviewed(2, 9)], 2),
        (&[Red, Unreadable], 2),
        (&[Fails, Red, Red], 2),
        (&[Reviewed(0, 5), Reviewed(0, 5)], 1),
    ] {
        for max_parallel in [1, 2, 4] {
            let task = played(fates, max_parallel).task;
            assert_eq!((task.attempt, task.slots()), (Some(chosen), 1));
            assert_eq!(task.head, Some(commit(&format!("attempt{chosen}"))));
        }
    }
}

#[test]
fn only_the_chosen_attempt_is_fixed_and_the_task_fails_only_if_all_do() {
    let red = played(&[Fate::Red, Fate::Red], 4).task;
    assert!(red.steps.iter().all(|step| step.kind != StepKind::Fix));
    assert_eq!(red.next().step(), Some(Step::Make(Work::FixGate)));

    let mut builder = played(&[Fate::Fails, Fate::Fails], 4);
    assert_eq!(builder.stop(), Status::Attention(Reason::Agent));
    assert!(builder.task.summary().contains("every attempt failed"));
    builder.push([Event::Resumed {
        rounds: None,
        note: None,
    }]);
    assert!(matches!(builder.task.next(), Action::Run(plans) if plans.len() == 2));
}

#[test]
fn each_attempt_keeps_its_own_rounds_and_dismissals() {
    let mut builder = played(
        &[Fate::Reviewed(1, 5), Fate::Reviewed(2, 5), Fate::Fails],
        4,
    );
    builder.round(&["quotes unescaped"]);
    let dismissed = builder.task.decide_dismiss("F1", Some("fine")).unwrap();
    assert_eq!(builder.push(dismissed).stop(), Status::Ready);
    for refused in [0, 1, 3, 4] {
        assert!(builder.task.decide_choose(refused).is_err());
    }
    assert_eq!(choose(&mut builder, 2).task.row().counts, [Some(2)]);
    assert!(builder.task.workspace.is_some());
    assert_eq!(choose(&mut builder, 1).stop(), Status::Ready);
    assert_eq!(builder.task.last_round_number(), 2);
    let refolded = Task::from_records(builder.records.clone()).unwrap();
    assert_eq!(format!("{refolded:?}"), format!("{:?}", builder.task));
}

#[test]
fn a_dismissed_criterion_is_the_tasks_in_every_attempt() {
    let mut builder = played(&[Fate::Reviewed(1, 5), Fate::Reviewed(2, 5)], 4);
    let (id, reason) = ("AC1".to_owned(), "fine".to_owned());
    builder.push([Event::Dismissed { id, reason }]);
    let other = builder.task.in_attempt(2).unwrap();
    assert!(other.dismissals.criteria.contains("AC1") && other.all_decisions().len() == 1);
    assert_eq!(other.summary(), "Attempt 2, not chosen");
}

#[test]
fn a_rejection_holds_for_an_attempt_that_is_chosen_later() {
    let mut builder = played(&[Fate::Reviewed(0, 5), Fate::Reviewed(0, 9)], 4);
    builder.stop();
    let rejected = builder
        .task
        .decide_reject(&["no floats".to_owned()])
        .unwrap();
    builder.push(rejected);
    let task = &choose(&mut builder, 2).task;
    assert!(!task.is_clean());
    assert_eq!(task.next().step(), Some(Step::Make(Work::Implement)));
}
