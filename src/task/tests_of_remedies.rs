use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::RemedyKind::{Arbitrate, Escalate, Narrow, Restart};
use super::testing::{TaskBuilder, commit, finding, policy};
use super::*;
use crate::review::{Finding, FixNote, FixOutcome, Severity, TrendKind};

const TITLES: [&str; 8] = [
    "quotes unescaped",
    "header doubled",
    "timeout ignored",
    "socket leaks",
    "cents lost",
    "cursor skips",
    "locale cached",
    "password logged",
];

/// With a stronger fixer to escalate to.
fn started(remedies: &[RemedyKind], max_rounds: u32) -> TaskBuilder {
    let mut policy = policy();
    (policy.rules.remedies, policy.rules.max_rounds) = (remedies.into(), max_rounds);
    let mut strong = policy.roles.fix.clone();
    strong.agent.model = Some("strong".to_owned());
    policy.roles.escalate = Some(strong);
    let mut builder = TaskBuilder::new("task", &[], policy);
    builder.launch();
    builder
}

impl TaskBuilder {
    fn remedy(&mut self, kind: RemedyKind, by_user: bool) -> &mut Self {
        let start = (kind == Restart).then(|| commit("start"));
        self.push([Event::RemedyBegan {
            kind,
            by_user,
            start,
        }])
    }

    /// Begins the remedy that is due, if one is, and plays its arbiter.
    fn take_remedy(&mut self) -> &mut Self {
        if let Action::Remedy(kind) = self.task.next() {
            self.remedy(kind, false);
        }
        if self.task.next().step() == Some(Step::Arbitrate) {
            self.step(Outcome::Arbitrated("keep the header".to_owned()));
        }
        self
    }

    /// A round for each word, with a defect for each letter.
    fn play(&mut self, rounds: &str) -> &mut Self {
        for letters in rounds.split(' ') {
            let titles = letters.bytes().filter(u8::is_ascii_lowercase);
            let titles = Vec::from_iter(titles.map(|it| TITLES[usize::from(it - b'a')]));
            self.take_remedy().round(&titles);
        }
        self
    }

    fn applied(&self) -> Vec<(RemedyKind, u32, Option<bool>)> {
        let all = self.task.remedies.iter();
        all.map(|it| (it.kind, it.round, self.task.has_helped(it)))
            .collect()
    }

    fn decide(&mut self, text: &str) -> &mut Self {
        let events = self.task.record_decision(text).unwrap();
        self.push(events)
    }

    fn resume(&mut self) -> &mut Self {
        let events = self.task.decide_resume(None, None, false).unwrap();
        self.push(events).launch()
    }
}

#[test]
fn each_diagnosis_has_its_remedy() {
    for (rounds, remedy) in [
        ("a a a", Escalate),
        ("a b a", Arbitrate),
        ("a b c", Narrow),
        ("abcd abc ab a", Escalate),
    ] {
        let mut builder = started(&RemedyKind::ALL, 8);
        assert_eq!(
            builder.play(rounds).task.next(),
            Action::Remedy(remedy),
            "{rounds}"
        );
        let first = builder.task.last_round_number() + 1;
        assert_eq!(builder.play("-").stop(), Status::Ready);
        assert_eq!(builder.applied(), [(remedy, first, Some(true))]);
        assert_eq!(builder.task.has_thrashed(), first == 4);
    }
}

#[test]
fn a_restart_follows_a_remedy_that_had_two_rounds_and_none_runs_twice() {
    let mut builder = started(&RemedyKind::ALL, 20);
    builder.play("a a a a");
    assert_eq!(builder.applied(), [(Escalate, 4, None)]);
    assert_eq!(builder.play("a").task.next(), Action::Remedy(Restart));
    builder.take_remedy();
    assert_eq!(builder.task.head, Some(commit("start")));
    assert_eq!(
        builder.task.next().step(),
        Some(Step::Make(Work::Implement))
    );
    assert_eq!(builder.play("abc").task.trend().kind, TrendKind::Early);
    assert_eq!(
        builder.play("ab ab ab ab").stop(),
        Status::Attention(Reason::Thrash)
    );
    assert_eq!(
        builder.applied(),
        [(Escalate, 4, Some(false)), (Restart, 6, Some(false))]
    );
    assert_eq!(builder.task.best_round().unwrap().number, 5);
}

#[test]
fn only_configured_remedies_start_and_only_with_a_round_left() {
    let thrash = Status::Attention(Reason::Thrash);
    assert_eq!(started(&[], 8).play("a a a a").stop(), thrash);
    assert_eq!(
        started(&[Narrow, Arbitrate], 8).play("a a a a").stop(),
        thrash
    );
    assert_eq!(
        started(&[Restart], 8).play("a a a").task.next(),
        Action::Remedy(Restart)
    );
    let cap = Status::Attention(Reason::Cap);
    assert_eq!(started(&RemedyKind::ALL, 3).play("a a a").stop(), cap);
    assert_eq!(started(&[Restart], 5).play("a a a abc ab").stop(), cap);
    let converging = started(&[Restart], 8).play("abcd abc ab a").task.next();
    assert_eq!(converging.step(), Some(Step::Make(Work::Fix)));
}

#[test]
fn an_escalation_goes_on_from_the_best_round_with_the_stronger_fixer() {
    let mut builder = started(&[Escalate], 8);
    builder.play("ab abc abc").take_remedy();
    let task = &builder.task;
    assert_eq!(task.head.as_ref(), Some(&task.rounds[0].commit));
    assert_eq!(task.round_to_fix().unwrap().number, 1);
    let model = |task: &Task| task.agent_for(Role::Fix, 0).model.clone();
    assert_eq!(model(task).as_deref(), Some("strong"));
    assert_eq!(builder.play("a").task.round_to_fix().unwrap().number, 4);

    let (from, agent, note, keep_going) = (RerunFrom::Start, None, None, true);
    builder.push([Event::Rerun {
        round: 2,
        from,
        agent,
        note,
        keep_going,
    }]);
    assert_eq!(model(&builder.task), None);
    assert_eq!(
        builder.launch().play("ab ab ab").stop(),
        Status::Attention(Reason::Thrash)
    );
}

#[test]
fn a_remedy_that_cannot_apply_says_why() {
    let mut builder = started(&[Escalate], 8);
    builder.task.policy.roles.escalate = None;
    builder.play("a a a a").stop();
    assert!(
        builder
            .task
            .summary()
            .contains("no stronger model than script")
    );
    let why = |with| builder.task.offer(with).unwrap_err();
    assert!(why(None).contains("no stronger model"));
    assert!(why(Some(Arbitrate)).contains("no finding has returned"));
    assert!(builder.task.remedies.is_empty());

    let mut builder = started(&[], 2);
    builder.play("ab a").stop();
    assert!(builder.task.offer(None).unwrap_err().contains("converging"));
}

#[test]
fn a_rescue_allows_two_rounds_and_the_next_one_offers_a_restart() {
    let mut builder = started(&[], 4);
    builder.play("a a a a").stop();
    assert_eq!(builder.task.offer(None).unwrap().kind, Escalate);
    builder.remedy(Escalate, true).launch().play("a a");
    assert_eq!(builder.stop(), Status::Attention(Reason::Cap));
    assert_eq!(builder.task.offer(None).unwrap().kind, Restart);
}

#[test]
fn a_tree_that_is_put_back_is_arbitrated_before_its_review_and_may_then_return() {
    let mut builder = started(&[Arbitrate], 8);
    let round = |builder: &mut TaskBuilder, tree, titles: &[&str]| {
        builder
            .make(tree, Vec::new())
            .gate(true, |_| {})
            .review(titles);
    };
    round(&mut builder, "one", &TITLES[..1]);
    round(&mut builder, "two", &TITLES[1..2]);
    builder.make("one", Vec::new()).remedy(Arbitrate, false);
    let oscillation = builder.task.oscillation().unwrap();
    assert_eq!(
        (
            oscillation.findings.len(),
            oscillation.fixes.map(|it| it.number)
        ),
        (2, [2, 3])
    );
    builder
        .take_remedy()
        .gate(true, |_| {})
        .review(&TITLES[..1]);
    round(&mut builder, "two", &[]);
    assert_eq!(builder.stop(), Status::Ready);
    assert_eq!(
        builder.task.cautions(),
        ["an arbiter decided: keep the header"]
    );
}

#[test]
fn narrowing_defers_only_a_new_should_fix_in_reviewed_code() {
    let mut builder = started(&[Narrow], 8);
    builder.play("a b c").take_remedy();
    let review = |builder: &mut TaskBuilder, tree, found: &[(usize, Severity)]| {
        builder.make(tree, Vec::new()).gate(true, |_| {});
        let found = found.iter().map(|&(at, severity)| Finding {
            severity,
            ..finding(TITLES[at])
        });
        let mut reviewed = builder.reviewed(found.collect());
        (reviewed.review.findings.iter_mut()).for_each(|it| it.in_reviewed_code = true);
        builder.step(Outcome::Reviewed(Box::new(reviewed)));
        Vec::from_iter(
            builder
                .task
                .rounds
                .last()
                .unwrap()
                .findings()
                .map(|it| it.1.name()),
        )
    };
    let (small, grave) = (Severity::ShouldFix, Severity::Critical);
    assert_eq!(
        review(
            &mut builder,
            "x",
            &[(0, small), (2, small), (3, small), (4, grave)]
        ),
        ["returned", "carried", "deferred", "new"]
    );
    assert_eq!(review(&mut builder, "y", &[(5, small)]), ["deferred"]);
    assert_eq!(builder.stop(), Status::Ready);
    assert_eq!(
        builder.task.cautions(),
        [
            "F4 is deferred, not fixed: socket leaks",
            "F6 is deferred, not fixed: cursor skips"
        ]
    );
    let restored = builder.task.decide_dismiss("F4", None).unwrap();
    assert_eq!(
        builder.push(restored).task.rounds[4].blocking_count(),
        Some(1)
    );
    assert_ne!(builder.task.status, Status::Ready);
}

#[test]
fn a_fixer_that_changes_nothing_after_a_decision_hands_over_to_the_reviewer_once() {
    let mut builder = started(&[], 8);
    let disputed = || {
        let (id, outcome) = ("F1".to_owned(), FixOutcome::Rejected);
        Outcome::Disputed(vec![FixNote {
            id,
            outcome,
            reason: None,
        }])
    };
    builder.play("a").step(disputed()).stop();
    builder.decide("quotes stay").resume().step(disputed());
    assert_eq!(builder.task.next(), Action::Recheck);
    builder
        .push([Event::Rechecked])
        .review(&TITLES[..1])
        .step(disputed());
    assert_eq!(builder.stop(), Status::Attention(Reason::Discussion));
}

#[test]
fn a_decision_that_no_review_was_given_is_a_caution() {
    let mut builder = started(&[], 8);
    builder
        .make("one", Vec::new())
        .gate(true, |_| {})
        .begin()
        .decide("no floats");
    let outcome = Outcome::Reviewed(Box::new(builder.reviewed(Vec::new())));
    builder.push([Event::StepEnded {
        step: None,
        outcome,
        usage: None,
    }]);
    assert_eq!(
        builder.task.cautions(),
        ["its review was not given this decision: no floats"]
    );
    assert!(builder.task.record_decision(" \n").is_err());
    assert!(
        builder
            .task
            .record_decision(&"x".repeat(MAX_DECISION_BYTES + 1))
            .is_err()
    );
}

#[test]
fn a_dismissal_is_a_decision_and_rewrites_neither_the_chart_nor_the_thrash_rate() {
    let mut builder = started(&[], 3);
    builder.play("a a a").stop();
    let dismissed = builder
        .task
        .decide_dismiss("F1", Some("they never occur"))
        .unwrap();
    let task = &builder.push(dismissed).task;
    assert_eq!(task.status, Status::Ready);
    assert!(
        task.rounds
            .iter()
            .all(|it| (it.blocking_count(), it.blocking_at_review()) == (Some(0), Some(1)))
    );
    assert_eq!(task.row().counts, [Some(1), Some(1), Some(0)]);
    assert!(task.has_thrashed());
    assert!(
        task.all_decisions()[0]
            .text
            .ends_with("is dismissed: they never occur")
    );
}

#[test]
fn a_findings_history_says_which_fix_brought_it_back() {
    let mut builder = started(&[], 8);
    builder.task.policy.rules.patience = 0;
    let history = builder.play("a a b c a").task.history_of("F1");
    let starts = [
        "Round 1: first",
        "Round 2: still open",
        "Round 3: gone",
        "Round 5: brought back",
    ];
    assert_eq!(history.len(), starts.len());
    assert!(
        history
            .iter()
            .zip(starts)
            .all(|(line, start)| line.starts_with(start)),
        "{history:?}"
    );
}

#[test]
fn a_rescue_never_lowers_the_cap_nor_follows_a_remedy_that_has_had_no_round() {
    let mut builder = started(&[], 12);
    builder.play("a a a a").stop();
    let task = &builder.remedy(Escalate, true).task;
    assert_eq!(task.round_limit(), 12);
    assert!(
        task.offer(None)
            .unwrap_err()
            .contains("has not had its rounds")
    );
}

#[test]
fn dismissing_what_an_escalation_was_for_pays_no_fixer() {
    let killed = [Event::Stopped {
        status: Status::Killed,
        detail: None,
    }];
    let mut builder = started(&[Escalate], 8);
    builder.play("a a a").take_remedy().push(killed.clone());
    let dismissed = builder.task.decide_dismiss("F1", Some("fine")).unwrap();
    assert_eq!(builder.push(dismissed).resume().stop(), Status::Ready);

    let mut builder = started(&[Escalate], 8);
    builder.play("a ab ab").take_remedy().push(killed);
    assert!(
        builder
            .task
            .approvable(None, None, true)
            .unwrap_err()
            .contains("--round")
    );
    assert_eq!(
        builder
            .remedy(Narrow, true)
            .task
            .round_to_fix()
            .unwrap()
            .number,
        1
    );
    let dismissed = builder.task.decide_dismiss("F1", Some("fine")).unwrap();
    assert_eq!(
        builder.push(dismissed).launch().task.next(),
        Action::Recheck
    );
    let rounds = &builder.push([Event::Rechecked]).task.rounds;
    assert_eq!(rounds[3].commit, rounds[0].commit);
}

#[test]
fn an_escalation_keeps_edits_made_by_hand_and_a_restart_says_that_it_does_not() {
    let mut builder = started(&[Escalate, Restart], 8);
    builder.play("a ab").push([Event::Edited(commit("mine"))]);
    builder
        .gate(true, |_| {})
        .review(&TITLES[..2])
        .take_remedy();
    assert_eq!(builder.task.head, Some(commit("mine")));
    builder.play("ab ab -").stop();
    assert_eq!(
        builder.task.cautions(),
        ["restart left out the edits made by hand in round 3"]
    );
}

#[test]
fn undoing_a_dismissal_that_a_reviewer_was_told_of_blocks_again() {
    let mut builder = started(&[], 8);
    let dismissed = builder
        .play("ab")
        .task
        .decide_dismiss("F1", Some("fine"))
        .unwrap();
    assert_eq!(builder.push(dismissed).play("-").stop(), Status::Ready);
    let restored = builder.task.decide_dismiss("F1", None).unwrap();
    assert_eq!(
        builder.push(restored).task.status,
        Status::Attention(Reason::Discussion)
    );
}

proptest! {
    #![proptest_config(Config { cases: 256, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_series_of_reviews_spends_past_the_cap(
        max_rounds in 1u32..10,
        patience in 0u32..4,
        remedies in prop::sample::subsequence(&RemedyKind::ALL[..], 0..=4),
        choices in prop::collection::vec(any::<u8>(), 120),
    ) {
        let mut builder = started(&remedies, max_rounds);
        builder.task.policy.rules.patience = patience;
        for choice in choices {
            let titles = (0..4).filter(|bit| choice >> bit & 1 == 1).map(|at| TITLES[at + usize::from(choice / 64)]);
            match (builder.task.next(), builder.task.next().step()) {
                (Action::Stop(..), _) => break,
                (Action::Recheck, _) => builder.push([Event::Rechecked]),
                (_, Some(Step::Make(_))) => builder.make(&format!("tree{}", choice % 12), Vec::new()),
                (_, Some(Step::Gate(_))) => builder.gate(true, |_| {}),
                (_, Some(Step::Review)) => builder.review(&Vec::from_iter(titles)),
                _ => builder.take_remedy(),
            };
        }
        let task = &builder.task;
        prop_assert!(matches!(task.next(), Action::Stop(..)));
        prop_assert!(task.last_round_number() <= max_rounds);
        let calls = task.steps.iter().filter(|it| it.agent.is_some()).count() as u32;
        prop_assert!(calls <= 2 * max_rounds + u32::from(remedies.contains(&Arbitrate)));
        for kind in RemedyKind::ALL {
            let uses = task.remedies.iter().filter(|it| it.kind == kind).count();
            prop_assert!(uses <= usize::from(remedies.contains(&kind)));
        }
    }
}
