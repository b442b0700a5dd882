mod guards;
mod screens;
mod shop;

use crossterm::event::{Event as Input, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

use super::{Draft, Effect, Message};
use crate::deck::{Approve, Rerun};
use crate::task::testing::commit;
use crate::task::{Commit, Event, RerunFrom};
use crate::tui::orders::Order;
use shop::{AppHarness, round};

fn approval(shop: &AppHarness, id: &str, force: bool, lessons: &[&str]) -> Order {
    let how = Approve {
        subject: None,
        commit: Some(shop.change.id.clone()),
        round: None,
        force,
        lessons: lessons.iter().map(|id| id.to_string()).collect(),
    };
    Order::Approve { id: id.into(), how }
}

#[test]
fn one_key_lands_only_with_the_diff_on_screen() {
    let mut shop = AppHarness::busy();
    shop.select("add-retry")
        .keys("a")
        .shows("Land add-retry on main?")
        .keys("\n")
        .shows("Only y confirms");
    assert_eq!(shop.orders, []);
    shop.keys("\nda");
    assert_eq!(shop.orders, [approval(&shop, "add-retry", false, &[])]);
}

#[test]
fn a_caution_or_a_blocker_is_asked_about() {
    let mut shop = AppHarness::busy();
    let text = "a protected path changed".to_owned();
    shop.play("add-retry").push([Event::Noticed {
        text,
        caution: true,
    }]);
    shop.select("add-retry")
        .keys("da")
        .shows("Land add-retry on main?");
    shop.keys("n")
        .select("csv-export")
        .keys("a")
        .shows("not clean: 5 blocking");
    assert_eq!(shop.orders, []);
    shop.keys(" y");
    assert_eq!(shop.orders, [approval(&shop, "csv-export", true, &["L1"])]);
}

#[test]
fn a_commit_that_is_not_on_screen_is_not_approved() {
    let mut shop = AppHarness::busy();
    shop.select("add-retry").keys("d");
    shop.sample.write("later.txt", "unread\n");
    let later = Commit {
        id: shop.sample.commit(),
        tree: "later".into(),
        ..shop.change.clone()
    };
    let play = shop.play("add-retry");
    play.push([Event::Rejected {
        reasons: vec!["More".into()],
    }])
    .launch();
    round(play, later.clone(), &[]);
    play.stop();
    shop.publish("add-retry");
    shop.keys("a").shows("Not landed: add-retry has moved on");
    assert_eq!(shop.orders, []);
    shop.keys("d").shows("later.txt").keys("a");
    assert!(
        matches!(&shop.orders[..], [Order::Approve { how, .. }] if how.commit == Some(later.id))
    );
}

#[test]
fn a_diff_that_failed_to_load_is_not_approved() {
    let mut shop = AppHarness::empty();
    shop.change = commit("missing");
    shop.add("lost", "Lost", &[&[]]).stop();
    shop.load();
    shop.keys("da").shows("Not landed: the diff did not load");
    assert_eq!(shop.orders, []);
}

#[test]
fn a_re_sort_keeps_the_selection_and_rings_once() {
    let mut shop = AppHarness::busy();
    shop.select("dark-mode");
    let (made, play) = (commit("last"), shop.play("rate-limit"));
    play.push([Event::StepEnded {
        step: None,
        outcome: crate::task::Outcome::Cancelled,
        usage: None,
    }]);
    round(play, made, &[]);
    play.stop();
    shop.publish("rate-limit");
    shop.publish("rate-limit");
    assert_eq!(
        shop.effects,
        [Effect::Alert("rate-limit: Clean after 3 rounds".into())]
    );
    shop.keys("xy");
    assert_eq!(shop.orders, [Order::Kill(vec!["dark-mode".into()])]);
}

#[test]
fn comments_go_with_a_rejection_and_survive_a_refusal() {
    let mut shop = AppHarness::busy();
    shop.select("add-retry").keys("dvcToo short\nrAdd a test\n");
    let comment = "src/lib.rs:3 (`let timeout = Duration::from_secs(10);`): Too short";
    let order = Order::Reject {
        id: "add-retry".into(),
        reasons: vec!["Add a test".into(), comment.into()],
    };
    assert_eq!(shop.orders, std::slice::from_ref(&order));
    shop.send(Message::Done(order, Err("the disk is full".into())));
    shop.shows("the disk is full").shows("Add a test");
    shop.keys("\x1bq").shows("1 unsent comment will be lost");
    assert_eq!(shop.effects, []);
}

#[test]
fn marked_tasks_are_steered_together() {
    let mut shop = AppHarness::busy();
    shop.keys("*a").shows("Land 1 task?").keys("yxy");
    let killed = ["search", "rate-limit", "dark-mode"]
        .map(String::from)
        .into();
    let Order::Approve { id, how } = approval(&shop, "add-retry", false, &[]) else {
        unreachable!()
    };
    assert_eq!(
        shop.orders,
        [Order::ApproveAll(vec![(id, how)]), Order::Kill(killed)]
    );
}

#[test]
fn a_re_run_starts_from_the_round_on_screen() {
    let mut shop = AppHarness::busy();
    shop.select("csv-export")
        .keys("hhR\tl\tll\t\tUse a library\n");
    let how = Rerun {
        round: Some(2),
        from: RerunFrom::Review,
        agent: Some("codex".into()),
        note: Some("Use a library".into()),
        keep_going: false,
    };
    assert_eq!(
        shop.orders,
        [Order::Rerun {
            id: "csv-export".into(),
            how
        }]
    );
}

#[test]
fn a_superseded_attempt_can_be_read_and_not_landed() {
    let mut shop = AppHarness::busy();
    let rerun = Event::Rerun {
        round: 4,
        from: RerunFrom::Start,
        agent: None,
        note: None,
        keep_going: false,
    };
    shop.play("csv-export").push([rerun]);
    shop.publish("csv-export");
    shop.select("csv-export")
        .keys("\t\nhhh")
        .shows("superseded round 4")
        .shows("BOM is added");
    shop.keys("a").shows("A superseded attempt cannot land");
}

#[test]
fn a_plan_is_edited_and_approved() {
    let mut shop = AppHarness::busy();
    shop.select("saved-carts").keys("e");
    let Some(Effect::EditText(draft @ Draft::Plan(_), _)) = shop.effects.pop() else {
        panic!("no editor was asked for");
    };
    shop.send(Message::Edited(draft, "Do less".into()));
    shop.keys("ay");
    let (id, text) = ("saved-carts".to_owned(), "Do less".into());
    assert_eq!(
        shop.orders,
        [
            Order::EditPlan {
                id: id.clone(),
                text
            },
            Order::ApprovePlan {
                id,
                text: shop::PLAN.into()
            }
        ]
    );
}

#[test]
fn a_key_that_cannot_act_says_why() {
    let mut shop = AppHarness::busy();
    shop.select("rate-limit")
        .keys("a")
        .shows("rate-limit is running");
    shop.select("add-retry")
        .keys("x")
        .shows("there is nothing to kill");
    shop.keys("c").shows("That key works in the diff");
    AppHarness::empty().keys("d").shows("There is no task");
}

#[test]
fn a_paste_is_text_and_a_closed_form_keeps_it() {
    let mut shop = AppHarness::busy();
    let paste = || Message::Input(Input::Paste("xy\r\nsecond \x1b[2Jline".into()));
    shop.select("rate-limit").send(paste());
    shop.keys("n").send(paste());
    shop.keys("\x1bn\tIt works\n");
    let [Order::Add(task)] = &shop.orders[..] else {
        panic!("{:?}", shop.orders);
    };
    assert_eq!(task.text.as_deref(), Some("xy\nsecond line"));
    assert_eq!(task.criteria, ["It works"]);
}

#[test]
fn the_mouse_selects_and_scrolls() {
    let mut shop = AppHarness::busy();
    let mut mouse = |kind, row| {
        let modifiers = KeyModifiers::NONE;
        shop.send(Message::Input(Input::Mouse(MouseEvent {
            kind,
            column: 10,
            row,
            modifiers,
        })));
        shop.app.board.position()
    };
    assert_eq!(mouse(MouseEventKind::Down(MouseButton::Left), 5), Some(2));
    assert_eq!(mouse(MouseEventKind::ScrollDown, 5), Some(3));
}

#[test]
fn cautions_that_do_not_fit_are_not_hidden() {
    let mut shop = AppHarness::busy();
    let caution = |n| Event::Noticed {
        text: format!("caution {n}"),
        caution: true,
    };
    shop.play("add-retry").push((1..=25).map(caution));
    shop.select("add-retry")
        .keys("a")
        .shows("Round 3, commit")
        .shows("more below");
    shop.keys("j").shows("caution 25");
}

#[test]
fn after_a_landing_the_next_ready_task_comes_first() {
    let mut shop = AppHarness::busy();
    shop.select("fix-typo").keys(".");
    assert_eq!(shop.app.selected.as_deref(), Some("add-retry"));
    shop.keys(".");
    assert_eq!(shop.app.selected.as_deref(), Some("csv-export"));
}
