use jiff::Timestamp;

use super::testing::{TaskBuilder, commit, policy};
use super::*;
use crate::ids::TaskId;

fn started(criteria: &[&str]) -> TaskBuilder {
    let mut builder = TaskBuilder::new("one", criteria, policy());
    builder.launch();
    builder
}

fn ready(criteria: &[&str]) -> TaskBuilder {
    let mut builder = started(criteria);
    assert_eq!(builder.round(&[]).stop(), Status::Ready);
    builder
}

fn tell(builder: &mut TaskBuilder, text: &str) {
    let events = builder.task.decide_tell(text, false).unwrap();
    builder.push(events);
}

fn waiting(builder: &TaskBuilder) -> Vec<&str> {
    let messages = builder.task.waiting_messages().iter();
    messages.map(|it| it.text.as_str()).collect()
}

fn resume(builder: &mut TaskBuilder) -> &mut TaskBuilder {
    let events = builder.task.decide_resume(None, None, false).unwrap();
    builder.push(events).launch()
}

fn with_criteria(texts: &[&str]) -> Amendment {
    Amendment {
        criteria: Some(texts.iter().map(|it| it.to_string()).collect()),
        ..Amendment::default()
    }
}

fn amend(builder: &mut TaskBuilder, change: Amendment) {
    let events = builder.task.decide_amend(&change).unwrap();
    builder.push(events);
}

#[test]
fn a_message_waits_until_a_maker_has_finished_with_it() {
    let mut builder = started(&[]);
    tell(&mut builder, "first");
    builder.step(Outcome::Cancelled);
    assert_eq!(waiting(&builder), ["first"]);
    tell(&mut builder, "late");
    builder
        .make("a", Vec::new())
        .push([Event::Delivered { messages: 1 }]);
    builder
        .step(Outcome::Gated(GateResult::Passed))
        .review(&[])
        .stop();
    assert_eq!(waiting(&builder), ["late"]);
    assert_eq!(
        builder.task.cautions(),
        ["no maker has acted on your message: late"]
    );
    builder.task.policy.rules.auto_merge = true;
    assert!(!builder.task.may_auto_merge());

    resume(&mut builder);
    assert!(builder.task.only_delivers());
    builder
        .step(Outcome::Unchanged)
        .push([Event::Delivered { messages: 2 }]);
    assert_eq!(builder.stop(), Status::Ready);
    assert!(builder.task.may_auto_merge());
    assert_eq!(builder.task.trend().kind, crate::review::TrendKind::Clean);
}

#[test]
fn work_that_is_given_up_gives_its_messages_back() {
    let mut builder = started(&[]);
    builder.round(&["quotes unescaped"]);
    tell(&mut builder, "for the fixer");
    builder
        .make("b", Vec::new())
        .push([Event::Delivered { messages: 1 }]);
    builder
        .step(Outcome::Gated(GateResult::Passed))
        .review(&[])
        .stop();
    assert_eq!(builder.task.cautions(), [""; 0]);
    assert_eq!(builder.task.cautions_for(&builder.task.rounds[0]).len(), 1);
    let rerun = |from| Event::Rerun {
        round: 2,
        from,
        agent: None,
        note: None,
        keep_going: false,
    };
    builder.push([rerun(RerunFrom::Review)]);
    assert_eq!(waiting(&builder), [""; 0]);
    builder.push([rerun(RerunFrom::Start)]);
    assert_eq!(waiting(&builder), ["for the fixer"]);
}

#[test]
fn a_question_is_no_failure_and_only_what_follows_it_is_an_answer() {
    let mut builder = started(&[]);
    for round in 0..5 {
        builder.step(Outcome::Asked(format!("Which {round}?")));
        tell(&mut builder, "sent before the stop");
        assert_eq!(builder.stop(), Status::Attention(Reason::Question));
        assert_eq!(builder.task.question(), Some(&*format!("Which {round}?")));
        tell(&mut builder, "That one");
        assert_eq!(builder.task.status, Status::Queued);
        builder.launch();
        assert!(
            builder
                .task
                .plan_step(Step::Make(Work::Implement), 0)
                .finds_unfinished_edits
        );
    }
    let answers = builder.task.messages.iter().map(|it| it.answers.as_deref());
    assert_eq!(Vec::from_iter(answers.take(2)), [None, Some("Which 0?")]);
    assert_eq!(builder.task.state.unanswered, None);

    builder.step(Outcome::Asked("And this?".into())).stop();
    assert_eq!(
        resume(&mut builder).task.state.unanswered.as_deref(),
        Some("And this?")
    );
    assert_eq!(builder.round(&[]).task.state.unanswered, None);
}

#[test]
fn new_criteria_outdate_every_review_and_no_id_is_used_again() {
    let mut builder = ready(&["kept", "dropped"]);
    amend(&mut builder, with_criteria(&["new", " kept "]));
    let ids = Vec::from_iter(builder.task.criteria.iter().map(|it| it.id.as_str()));
    assert_eq!(ids, ["AC3", "AC1"]);
    assert_eq!(builder.task.status, Status::Queued);
    assert_eq!(builder.task.next(), Action::Recheck);
    let killed = builder.task.decide_kill();
    builder.push(killed);
    let refusal = builder.task.approvable(Some(1), None, false).unwrap_err();
    assert!(
        refusal.contains("has changed since its review"),
        "{refusal}"
    );
    resume(&mut builder).push([Event::Rechecked]).review(&[]);
    assert_eq!(builder.stop(), Status::Ready);
}

#[test]
fn a_priority_or_the_same_words_leave_a_clean_task_clean() {
    let mut builder = ready(&["kept"]);
    let same = Amendment {
        priority: Some(3),
        ..builder.task.amendable()
    };
    amend(&mut builder, same);
    assert_eq!(
        (builder.task.status, builder.task.spec.priority),
        (Status::Ready, 3)
    );
    assert!(builder.task.is_clean());
}

#[test]
fn a_persons_edits_stand_in_for_the_maker_that_they_took_over_from() {
    let mut builder = started(&[]);
    builder.begin().push([Event::Stopped {
        status: Status::Killed,
        detail: None,
    }]);
    builder.push([Event::TakenOver {
        tree: "before".into(),
    }]);
    resume(&mut builder).push([Event::Edited(commit("by hand"))]);
    assert_eq!(builder.task.rounds[0].work, Work::ByHand);
    assert_eq!(
        builder.task.next().step(),
        Some(Step::Gate(GateKind::Clean))
    );
}

fn queued(id: &str, priority: i32) -> Row {
    Row {
        priority,
        ..TaskBuilder::new(id, &[], policy()).task.row()
    }
}

#[test]
fn a_higher_priority_starts_first_and_now_needs_no_slot() {
    let launched = |rows: &[Row], slots| schedule(rows, slots, |_| None, Timestamp::default());
    let mut rows = [queued("a", 0), queued("b", 2), queued("c", -1)];
    assert_eq!(
        launched(&rows, 2),
        ["b", "a"].map(|id| Move::Launch(id.into()))
    );
    (rows[0].status, rows[2].starts_now) = (Status::Running, true);
    assert_eq!(launched(&rows, 1), [Move::Launch("c".into())]);
}

#[test]
fn a_cycle_is_named() {
    let waits = |id: &TaskId| match id.as_str() {
        "b" => vec!["d".into(), "c".into()],
        "c" => vec!["a".into()],
        _ => Vec::new(),
    };
    let cycle = cycle_through(&"a".into(), &["b".into()], waits);
    assert_eq!(cycle.unwrap().join(" "), "a b c a");
    assert_eq!(cycle_through(&"e".into(), &["b".into()], waits), None);
}

#[test]
fn a_waiting_landing_knows_its_place() {
    let mut rows = Vec::from_iter((10..32).map(|id| Row {
        status: Status::Merging,
        ..queued(&id.to_string(), 0)
    }));
    rows[21].runner = Some(RunnerId { pid: 1, started: 1 });
    let place = |at: usize| place_to_land(&rows[at], rows.iter());
    assert_eq!(place(21), None);
    for (at, nth) in [(0, "2nd"), (1, "3rd"), (9, "11th"), (19, "21st")] {
        assert_eq!(place(at).unwrap(), format!("{nth} in line to land on main"));
    }
}

#[test]
fn the_news_counts_what_has_stopped_since_the_last_look() {
    let at = |hours: i64| Timestamp::from_second(1_800_000_000 + hours * 3600).unwrap();
    let row = |status, hour, usd| Row {
        status,
        updated_at: at(hour),
        usage: Usage {
            cost_usd: Some(usd),
            tokens: None,
        },
        ..queued("a", 0)
    };
    let rows = [
        row(Status::Ready, 0, 1.0),
        row(Status::Ready, 12, 2.0),
        row(Status::Merged, 13, 0.5),
        row(Status::Attention(Reason::Cap), 14, 0.25),
        row(Status::Running, 15, 0.25),
    ];
    let (mut news, last) = (
        News::default(),
        LastLook {
            at: at(10),
            spent: 1.5,
        },
    );
    let words = |news: News| news.in_words(last.at, at(23), Some(&jiff::tz::TimeZone::UTC));
    assert_eq!(words(news), None);
    news.add(rows.iter(), &last);
    assert_eq!(
        words(news).unwrap(),
        "Since Fri 18:00: 1 landed, 1 ready, 1 stopped, $2.50 spent"
    );
}
