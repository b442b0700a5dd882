mod guards;
mod harness;
mod screens;
mod steering;

use crossterm::event::{Event as Input, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};

use super::{Draft, Effect, Message};
use crate::deck::{Approve, Rerun};
use crate::ids::TaskId;
use crate::task::testing::commit;
use crate::task::{Commit, Event, RerunFrom};
use crate::tui::commands::Command;
use harness::{AppHarness, round};

fn approval(dashboard: &AppHarness, id: &str, force: bool, lessons: &[&str]) -> Command {
    let how = Approve {
        resolve: false,
        subject: None,
        commit: Some(dashboard.change.id.to_string()),
        round: None,
        force,
        lessons: lessons.iter().map(|id| id.to_string()).collect(),
    };
    Command::Approve { id: id.into(), how }
}

#[test]
fn one_key_lands_only_with_the_diff_on_screen() {
    let mut dashboard = AppHarness::busy();
    dashboard
        .select("add-retry")
        .keys("a")
        .shows("Land add-retry on main?")
        .keys("\n")
        .shows("Only y confirms");
    assert_eq!(dashboard.commands, []);
    dashboard.keys("\nda");
    assert_eq!(
        dashboard.commands,
        [approval(&dashboard, "add-retry", false, &[])]
    );
}

#[test]
fn a_caution_or_a_blocker_is_asked_about() {
    let mut dashboard = AppHarness::busy();
    let text = "a protected path changed".to_owned();
    dashboard.builder("add-retry").push([Event::Noticed {
        text,
        caution: true,
    }]);
    dashboard
        .select("add-retry")
        .keys("da")
        .shows("Land add-retry on main?");
    dashboard
        .keys("n")
        .select("csv-export")
        .keys("a")
        .shows("not clean: 5 blocking");
    assert_eq!(dashboard.commands, []);
    dashboard.keys(" y");
    assert_eq!(
        dashboard.commands,
        [approval(&dashboard, "csv-export", true, &["L1"])]
    );
}

#[test]
fn a_commit_that_is_not_on_screen_is_not_approved() {
    let mut dashboard = AppHarness::busy();
    dashboard.select("add-retry").keys("d");
    dashboard.sample.write("later.txt", "unread\n");
    let later = Commit {
        id: dashboard.sample.commit(),
        tree: "later".into(),
        ..dashboard.change.clone()
    };
    let builder = dashboard.builder("add-retry");
    builder
        .push([Event::Rejected {
            reasons: vec!["More".into()],
        }])
        .launch();
    round(builder, later.clone(), &[]);
    builder.stop();
    dashboard.publish("add-retry");
    dashboard
        .keys("a")
        .shows("Not landed: add-retry has moved on");
    assert_eq!(dashboard.commands, []);
    dashboard.keys("d").shows("later.txt").keys("a");
    assert!(
        matches!(&dashboard.commands[..], [Command::Approve { how, .. }] if how.commit == Some(later.id.into()))
    );
}

#[test]
fn a_diff_that_failed_to_load_is_not_approved() {
    let mut dashboard = AppHarness::empty();
    dashboard.change = commit("missing");
    dashboard.add("lost", "Lost", &[&[]]).stop();
    dashboard.load();
    dashboard
        .keys("da")
        .shows("Not landed: the diff did not load");
    assert_eq!(dashboard.commands, []);
}

#[test]
fn a_re_sort_keeps_the_selection_and_rings_once() {
    let mut dashboard = AppHarness::busy();
    dashboard.select("dark-mode");
    let (made, builder) = (commit("last"), dashboard.builder("rate-limit"));
    builder.push([Event::StepEnded {
        step: None,
        outcome: crate::task::Outcome::Cancelled,
        usage: None,
    }]);
    round(builder, made, &[]);
    builder.stop();
    dashboard.publish("rate-limit");
    dashboard.publish("rate-limit");
    assert_eq!(
        dashboard.effects,
        [Effect::Alert("rate-limit: Clean after 3 rounds".into())]
    );
    dashboard.keys("xy");
    assert_eq!(
        dashboard.commands,
        [Command::Kill(vec!["dark-mode".into()])]
    );
}

#[test]
fn comments_go_with_a_rejection_and_survive_a_refusal() {
    let mut dashboard = AppHarness::busy();
    dashboard
        .select("add-retry")
        .keys("dvcToo short\nrAdd a test\n");
    let comment = "src/lib.rs:3 (`let timeout = Duration::from_secs(10);`): Too short";
    let [Command::Comment { comment: saved, .. }, command] = &dashboard.commands[..] else {
        panic!("{:?}", dashboard.commands);
    };
    let wanted = Command::Reject {
        id: "add-retry".into(),
        reasons: vec!["Add a test".into(), comment.into()],
        comments: vec![saved.clone()],
    };
    assert_eq!(*command, wanted);
    dashboard.send(Message::Done(wanted, Err("the disk is full".into())));
    dashboard.shows("the disk is full").shows("Add a test");
    dashboard.keys("\x1b").shows("Too short");
}

#[test]
fn marked_tasks_are_steered_together() {
    let mut dashboard = AppHarness::busy();
    dashboard.keys("*a").shows("Land 1 task?").keys("yxy");
    let killed = ["search", "rate-limit", "dark-mode"]
        .map(TaskId::from)
        .into();
    let Command::Approve { id, how } = approval(&dashboard, "add-retry", false, &[]) else {
        unreachable!()
    };
    assert_eq!(
        dashboard.commands,
        [Command::ApproveAll(vec![(id, how)]), Command::Kill(killed)]
    );
}

#[test]
fn a_re_run_starts_from_the_round_on_screen() {
    let mut dashboard = AppHarness::busy();
    dashboard
        .select("csv-export")
        .keys("hhR\tl\tll\t\tUse a library\n");
    let how = Rerun {
        round: Some(2),
        from: RerunFrom::Review,
        agent: Some("codex".into()),
        note: Some("Use a library".into()),
        keep_going: false,
    };
    assert_eq!(
        dashboard.commands,
        [Command::Rerun {
            id: "csv-export".into(),
            how
        }]
    );
}

#[test]
fn a_superseded_round_can_be_read_and_not_landed() {
    let mut dashboard = AppHarness::busy();
    let rerun = Event::Rerun {
        round: 4,
        from: RerunFrom::Start,
        agent: None,
        note: None,
        keep_going: false,
    };
    dashboard.builder("csv-export").push([rerun]);
    dashboard.publish("csv-export");
    dashboard
        .select("csv-export")
        .keys("\t\nhhh")
        .shows("superseded round 4")
        .shows("BOM is added");
    dashboard.keys("a").shows("A superseded round cannot land");
}

#[test]
fn a_plan_is_edited_and_approved() {
    let mut dashboard = AppHarness::busy();
    dashboard.select("saved-carts").keys("e");
    let Some(Effect::EditText(draft @ Draft::Plan(_), _)) = dashboard.effects.pop() else {
        panic!("no editor was asked for");
    };
    dashboard.send(Message::Edited(draft, "Do less".into()));
    dashboard.keys("ay");
    let (id, text) = (TaskId::from("saved-carts"), "Do less".into());
    assert_eq!(
        dashboard.commands,
        [
            Command::EditPlan {
                id: id.clone(),
                text
            },
            Command::ApprovePlan {
                id,
                text: harness::PLAN.into()
            }
        ]
    );
}

#[test]
fn a_key_that_cannot_act_says_why() {
    let mut dashboard = AppHarness::busy();
    dashboard
        .select("rate-limit")
        .keys("a")
        .shows("rate-limit is running");
    dashboard
        .select("add-retry")
        .keys("x")
        .shows("there is nothing to kill");
    dashboard.keys("c").shows("That key works in the diff");
    AppHarness::empty().keys("d").shows("There is no task");
}

#[test]
fn a_paste_is_text_and_a_closed_form_keeps_it() {
    let mut dashboard = AppHarness::busy();
    let paste = || Message::Input(Input::Paste("xy\r\nsecond \x1b[2Jline".into()));
    dashboard.select("rate-limit").send(paste());
    dashboard.keys("n").send(paste());
    dashboard.keys("\x1bn\tIt works\n");
    let [Command::Add(task)] = &dashboard.commands[..] else {
        panic!("{:?}", dashboard.commands);
    };
    assert_eq!(task.text.as_deref(), Some("xy\nsecond line"));
    assert_eq!(task.criteria, ["It works"]);
}

#[test]
fn the_mouse_selects_and_scrolls() {
    let mut dashboard = AppHarness::busy();
    let mut mouse = |kind, row| {
        let modifiers = KeyModifiers::NONE;
        dashboard.send(Message::Input(Input::Mouse(MouseEvent {
            kind,
            column: 10,
            row,
            modifiers,
        })));
        dashboard.app.board.position()
    };
    assert_eq!(mouse(MouseEventKind::Down(MouseButton::Left), 5), Some(2));
    assert_eq!(mouse(MouseEventKind::ScrollDown, 5), Some(3));
}

#[test]
fn cautions_that_do_not_fit_are_not_hidden() {
    let mut dashboard = AppHarness::busy();
    let caution = |n| Event::Noticed {
        text: format!("caution {n}"),
        caution: true,
    };
    dashboard.builder("add-retry").push((1..=25).map(caution));
    dashboard
        .select("add-retry")
        .keys("a")
        .shows("Round 3, commit")
        .shows("more below");
    dashboard.keys("j").shows("caution 25");
}

#[test]
fn after_a_landing_the_next_ready_task_comes_first() {
    let mut dashboard = AppHarness::busy();
    dashboard.select("fix-typo").keys(".");
    assert_eq!(dashboard.app.selected.as_deref(), Some("add-retry"));
    dashboard.keys(".");
    assert_eq!(dashboard.app.selected.as_deref(), Some("csv-export"));
}
