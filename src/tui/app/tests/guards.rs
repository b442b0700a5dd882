//! Nothing acts unseen, and nothing that was typed is lost.

use super::approval;
use super::shop::{AppHarness, round};
use crate::task::{Commit, Event};
use crate::tui::app::{Effect, Message};
use crate::tui::orders::{NewTask, Order, Report};

/// Takes add-retry to another clean commit, in which every line has moved.
fn move_on(shop: &mut AppHarness) {
    shop.sample.write("src/lib.rs", "one\ntwo\nthree\nfour\n");
    let later = Commit {
        id: shop.sample.commit(),
        tree: "later".into(),
        ..shop.change.clone()
    };
    let reasons = vec!["More".into()];
    let play = shop.play("add-retry");
    play.push([Event::Rejected { reasons }]).launch();
    round(play, later, &[]);
    play.stop();
    shop.publish("add-retry");
}

fn three_ready() -> AppHarness {
    let mut shop = AppHarness::empty();
    for id in ["a", "b", "c"] {
        shop.add(id, "A task", &[&[]]).stop();
    }
    shop.load();
    shop
}

#[test]
fn a_comment_can_be_made_on_every_row_of_a_diff() {
    for down in 0..25 {
        let mut shop = AppHarness::busy();
        shop.select("csv-export").keys("d").keys(&"j".repeat(down));
        shop.keys("calways\n").shows("comment");
        assert_eq!(shop.orders, []);
        assert_eq!(shop.app.comments["csv-export"][0].text, "always");
    }
}

#[test]
fn a_comment_on_a_file_names_no_line() {
    let mut shop = AppHarness::busy();
    shop.select("add-retry").keys("dcSay more\nr");
    shop.shows("• README.md: Say more");
}

#[test]
fn words_after_a_refused_key_or_a_question_do_nothing() {
    for (id, keys) in [
        ("csv-export", "cay"),
        ("csv-export", "Day"),
        ("csv-export", "always"),
        ("rate-limit", "rxy"),
        ("fix-typo", "dcuy"),
    ] {
        let mut shop = AppHarness::busy();
        shop.select(id).keys(keys).shows("Nothing was done");
        assert_eq!(shop.orders, [], "{keys}");
        assert!(shop.keys("\n").app.overlay.is_none());
    }
}

#[test]
fn a_plan_is_approved_as_it_was_when_asked_about() {
    let mut shop = AppHarness::busy();
    shop.select("saved-carts").keys("a");
    shop.play("saved-carts")
        .push([Event::PlanEdited("Drop the table".into())]);
    shop.publish("saved-carts");
    let Some(Order::ApprovePlan { text, .. }) = shop.keys("y").orders.pop() else {
        panic!("no plan was approved");
    };
    let task = &shop.play("saved-carts").task;
    assert!(task.decide_approve_plan(Some(&text)).is_err());
    assert!(task.decide_approve_plan(Some("Drop the table")).is_ok());
}

#[test]
fn a_previewed_diff_asks_and_is_never_swapped() {
    let mut shop = AppHarness::busy();
    shop.size = (80, 40);
    shop.select("add-retry")
        .keys("\t\t\ta")
        .shows("Land add-retry on main?");
    move_on(shop.keys("n"));
    shop.keys("a").shows("Not landed: add-retry has moved on");
    assert_eq!(shop.orders, []);
}

#[test]
fn a_part_of_the_change_or_no_room_for_it_asks() {
    let mut shop = AppHarness::busy();
    move_on(&mut shop);
    for scope in ["dba", "nba"] {
        shop.select("add-retry")
            .keys(scope)
            .shows("only a part of the change");
    }
    shop.size = (80, 6);
    shop.keys("nba").size = (80, 24);
    shop.shows("no room to show the diff");
    assert_eq!(shop.orders, []);
}

#[test]
fn each_form_keeps_its_own_draft() {
    for open in ["r", "dc", "+\t", "R\t\t\t\t", "\t\nD", "n"] {
        let mut shop = AppHarness::busy();
        shop.select("csv-export")
            .keys(open)
            .keys("Half a thought\x1b");
        let key = open
            .trim_end_matches('\t')
            .chars()
            .last()
            .unwrap()
            .to_string();
        assert!(!shop.select("add-retry").keys("r").screen().contains("Half"));
        shop.keys("\x1b")
            .select("csv-export")
            .keys("q")
            .shows("Your draft of");
        shop.keys("n").keys(&key).shows("Half a thought");
        assert_eq!(shop.effects, []);
    }
}

#[test]
fn a_form_closed_at_work_keeps_its_text_only_if_it_is_refused() {
    let mut shop = AppHarness::busy();
    let order = shop.keys("nA wish list\n\x1b").orders.remove(0);
    shop.send(Message::Done(order.clone(), Err("no such base".into())));
    shop.shows("no such base").keys("n").shows("A wish list");
    shop.keys("\n\x1b")
        .send(Message::Done(order, Ok(Report::default())));
    assert_eq!(shop.keys("q").effects, [Effect::Quit]);
}

#[test]
fn the_form_takes_an_issue_or_a_branch() {
    let mut shop = AppHarness::empty();
    shop.keys("n\t\t\t\t\t42\n\x1bnCheck it\t\t\t\t\t\t\ttopic\n");
    let issue = NewTask {
        issue: Some("42".into()),
        ..NewTask::default()
    };
    let branch = NewTask {
        text: Some("Check it".into()),
        branch: Some("topic".into()),
        ..NewTask::default()
    };
    assert_eq!(shop.orders, [issue, branch].map(|it| Order::Add(it.into())));
}

#[test]
fn a_task_with_unsent_comments_does_not_land_in_bulk() {
    let mut shop = three_ready();
    shop.select("b")
        .keys("dcNot yet\n\x1b*a")
        .shows("for your unsent comments: b");
    let order = shop.keys("y").orders.remove(0);
    assert_eq!(order.tasks(), ["a", "c"]);
}

#[test]
fn a_hidden_mark_is_named_and_asked_about() {
    let mut shop = AppHarness::busy();
    shop.select("csv-export").keys(" /retry\n");
    for key in ["x", "a", "C"] {
        shop.keys(key).shows("hidden by the filter: csv-export");
    }
    assert_eq!(shop.orders, []);
    assert_eq!(shop.keys("y").orders[0].tasks(), ["csv-export"]);
}

#[test]
fn a_comment_on_an_earlier_commit_is_outdated() {
    let mut shop = AppHarness::busy();
    shop.size = (160, 45);
    shop.select("add-retry").keys("dvcToo short\n");
    move_on(&mut shop);
    assert!(!shop.screen().contains("outdated"));
    shop.keys("d")
        .shows("You (outdated)")
        .shows("from_secs(10)");
    shop.keys("r")
        .shows("src/lib.rs:3 of the earlier commit c0ffee99");
    shop.keys("\x1b/Too short\nc");
    shop.shows("╭ src/lib.rs:3");
}

#[test]
fn landing_and_moving_on_clears_the_ready_tasks() {
    let mut shop = three_ready();
    shop.keys("d");
    for id in ["a", "b", "c"] {
        let expected = approval(&shop, id, false, &[]);
        assert_eq!(shop.keys("a").orders.pop(), Some(expected));
        let (round, lessons) = (1, Vec::new());
        shop.play(id).push([Event::Approved {
            round,
            lessons,
            subject: None,
        }]);
        shop.publish(id);
        shop.keys("J");
    }
}
