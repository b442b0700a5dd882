//! Nothing acts unseen, and nothing that was typed is lost.

use super::approval;
use super::harness::{AppHarness, round};
use crate::task::{Commit, Event};
use crate::tui::app::{Effect, Message};
use crate::tui::commands::{Command, NewTask, Report};

/// Takes add-retry to another clean commit, in which every line has moved.
fn move_on(dashboard: &mut AppHarness) {
    dashboard
        .sample
        .write("src/lib.rs", "one\ntwo\nthree\nfour\n");
    let later = Commit {
        id: dashboard.sample.commit(),
        tree: "later".into(),
        ..dashboard.change.clone()
    };
    let reasons = vec!["More".into()];
    let builder = dashboard.builder("add-retry");
    builder.push([Event::Rejected { reasons }]).launch();
    round(builder, later, &[]);
    builder.stop();
    dashboard.publish("add-retry");
}

fn three_ready() -> AppHarness {
    let mut dashboard = AppHarness::empty();
    for id in ["a", "b", "c"] {
        dashboard.add(id, "A task", &[&[]]).stop();
    }
    dashboard.load();
    dashboard
}

#[test]
fn a_comment_can_be_made_on_every_row_of_a_diff() {
    for down in 0..25 {
        let mut dashboard = AppHarness::busy();
        dashboard
            .select("csv-export")
            .keys("d")
            .keys(&"j".repeat(down));
        dashboard.keys("calways\n").shows("comment");
        assert!(matches!(dashboard.commands[..], [Command::Comment { .. }]));
        assert_eq!(dashboard.app.comments["csv-export"][0].text, "always");
    }
}

#[test]
fn a_comment_on_a_file_names_no_line() {
    let mut dashboard = AppHarness::busy();
    dashboard.select("add-retry").keys("dcSay more\nr");
    dashboard.shows("• README.md: Say more");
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
        let mut dashboard = AppHarness::busy();
        dashboard.select(id).keys(keys).shows("Nothing was done");
        assert_eq!(dashboard.commands, [], "{keys}");
        assert!(dashboard.keys("\n").app.overlay.is_none());
    }
}

#[test]
fn a_plan_is_approved_as_it_was_when_asked_about() {
    let mut dashboard = AppHarness::busy();
    dashboard.select("saved-carts").keys("a");
    dashboard
        .builder("saved-carts")
        .push([Event::PlanEdited("Drop the table".into())]);
    dashboard.publish("saved-carts");
    let Some(Command::ApprovePlan { text, .. }) = dashboard.keys("y").commands.pop() else {
        panic!("no plan was approved");
    };
    let task = &dashboard.builder("saved-carts").task;
    assert!(task.decide_approve_plan(Some(&text)).is_err());
    assert!(task.decide_approve_plan(Some("Drop the table")).is_ok());
}

#[test]
fn a_previewed_diff_asks_and_is_never_swapped() {
    let mut dashboard = AppHarness::busy();
    dashboard.size = (80, 40);
    dashboard
        .select("add-retry")
        .keys("\t\t\ta")
        .shows("Land add-retry on main?");
    move_on(dashboard.keys("n"));
    dashboard
        .keys("a")
        .shows("Not landed: add-retry has moved on");
    assert_eq!(dashboard.commands, []);
}

#[test]
fn a_part_of_the_change_or_no_room_for_it_asks() {
    let mut dashboard = AppHarness::busy();
    move_on(&mut dashboard);
    for scope in ["dba", "nba"] {
        dashboard
            .select("add-retry")
            .keys(scope)
            .shows("only a part of the change");
    }
    dashboard.size = (80, 6);
    dashboard.keys("nba").size = (80, 24);
    dashboard.shows("no room to show the diff");
    assert_eq!(dashboard.commands, []);
}

#[test]
fn each_form_keeps_its_own_draft() {
    for open in ["r", "dc", "+\t", "R\t\t\t\t", "\t\nD", "n"] {
        let mut dashboard = AppHarness::busy();
        dashboard
            .select("csv-export")
            .keys(open)
            .keys("Half a thought\x1b");
        let key = open
            .trim_end_matches('\t')
            .chars()
            .last()
            .unwrap()
            .to_string();
        assert!(
            !dashboard
                .select("add-retry")
                .keys("r")
                .screen()
                .contains("Half")
        );
        dashboard
            .keys("\x1b")
            .select("csv-export")
            .keys("q")
            .shows("Your draft of");
        dashboard.keys("n").keys(&key).shows("Half a thought");
        assert_eq!(dashboard.effects, []);
    }
}

#[test]
fn a_form_closed_at_work_keeps_its_text_only_if_it_is_refused() {
    let mut dashboard = AppHarness::busy();
    let command = dashboard.keys("nA wish list\n\x1b").commands.remove(0);
    dashboard.send(Message::Done(command.clone(), Err("no such base".into())));
    dashboard
        .shows("no such base")
        .keys("n")
        .shows("A wish list");
    dashboard
        .keys("\n\x1b")
        .send(Message::Done(command, Ok(Report::default())));
    assert_eq!(
        dashboard.keys("q").effects,
        [Effect::Quit { to_others: false }]
    );
}

#[test]
fn the_form_takes_an_issue_or_a_branch() {
    let mut dashboard = AppHarness::empty();
    dashboard.keys("n\t\t\t\t\t\t42\n\x1bnCheck it\t\t\t\t\t\t\t\ttopic\n");
    let issue = NewTask {
        issue: Some("42".into()),
        ..NewTask::default()
    };
    let branch = NewTask {
        text: Some("Check it".into()),
        branch: Some("topic".into()),
        ..NewTask::default()
    };
    assert_eq!(
        dashboard.commands,
        [issue, branch].map(|it| Command::Add(it.into()))
    );
}

#[test]
fn a_task_with_unsent_comments_does_not_land_in_bulk() {
    let mut dashboard = three_ready();
    dashboard
        .select("b")
        .keys("dcNot yet\n\x1b*a")
        .shows("for your unsent comments: b");
    let command = dashboard.keys("y").commands.remove(1);
    assert_eq!(command.tasks(), [&"a", &"c"]);
}

#[test]
fn a_hidden_mark_is_named_and_asked_about() {
    let mut dashboard = AppHarness::busy();
    dashboard.select("csv-export").keys(" /retry\n");
    for key in ["x", "a", "C"] {
        dashboard
            .keys(key)
            .shows("hidden by the filter: csv-export");
    }
    assert_eq!(dashboard.commands, []);
    assert_eq!(dashboard.keys("y").commands[0].tasks(), [&"csv-export"]);
}

#[test]
fn a_comment_on_an_earlier_commit_is_outdated() {
    let mut dashboard = AppHarness::busy();
    dashboard.size = (160, 45);
    dashboard.select("add-retry").keys("dvcToo short\n");
    move_on(&mut dashboard);
    assert!(!dashboard.screen().contains("outdated"));
    dashboard
        .keys("d")
        .shows("You (outdated)")
        .shows("from_secs(10)");
    dashboard
        .keys("r")
        .shows("src/lib.rs:3 of the earlier commit c0ffee99");
    dashboard.keys("\x1b/Too short\nc");
    dashboard.shows("╭ src/lib.rs:3");
}

#[test]
fn landing_and_moving_on_clears_the_ready_tasks() {
    let mut dashboard = three_ready();
    dashboard.keys("d");
    for id in ["a", "b", "c"] {
        let expected = approval(&dashboard, id, false, &[]);
        assert_eq!(dashboard.keys("a").commands.pop(), Some(expected));
        let (round, lessons) = (1, Vec::new());
        dashboard.builder(id).push([Event::Approved {
            round,
            lessons,
            resolve: false,
            subject: None,
        }]);
        dashboard.publish(id);
        dashboard.keys("J");
    }
}
