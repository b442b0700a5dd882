//! Typing ahead, the morning's news, long histories, and diffs that move.

use jiff::SignedDuration;

use super::harness::{AppHarness, round};
use crate::task::testing::commit;
use crate::task::{Commit, LastLook, Row};
use crate::tui::app::Message;
use crate::tui::commands::{Command, NewTask};

fn lands(dashboard: &AppHarness) -> bool {
    dashboard
        .commands
        .iter()
        .any(|it| matches!(it, Command::Approve { .. } | Command::ApproveAll(_)))
}

#[test]
fn no_word_lands_a_task_from_the_list_or_the_diff() {
    let words = [
        "ay", "ayy", "a y", "okay", "say", "maybe", "today", "and", "panda", "idea.", "*ay", "my",
        "da",
    ];
    for (word, opens) in words.into_iter().flat_map(|word| [(word, ""), (word, "d")]) {
        let mut dashboard = AppHarness::busy();
        dashboard
            .select("add-retry")
            .keys(opens)
            .burst(word)
            .send(Message::Paused);
        assert!(!lands(&dashboard), "{word:?} after {opens:?}");
    }
}

#[test]
fn a_key_that_is_meant_lands() {
    for bursts in [
        &["a", "y"][..],
        &["ay", "y"],
        &["d", "a"],
        &["d", "aJ"],
        &["/retry\nd", "a"],
    ] {
        let mut dashboard = AppHarness::busy();
        dashboard.select("add-retry");
        bursts
            .iter()
            .for_each(|keys| dashboard.burst(keys).send(Message::Paused));
        assert!(lands(&dashboard), "{bursts:?}");
    }
}

#[test]
fn what_happens_while_a_dashboard_is_left_open_is_news() {
    let mut dashboard = AppHarness::busy();
    dashboard
        .app
        .board
        .looks
        .insert(String::new(), LastLook::default());
    dashboard
        .shows("So far: 1 landed, 1 ready, 2 stopped")
        .keys("\x1b");
    assert!(!dashboard.screen().contains("landed"));

    let later = dashboard.app.now + SignedDuration::from_hours(1);
    let builder = dashboard.builder("rate-limit");
    builder.task.steps.pop();
    round(builder, commit("last"), &[]);
    builder.stop();
    let row = Row {
        updated_at: later,
        ..builder.task.row()
    };
    dashboard
        .app
        .update(Message::Changed(vec![(row.id.clone(), Some(row))]), later);
    dashboard
        .shows("0 landed, 1 ready, 0 stopped, $0.22 spent")
        .shows("●*rate-limit");
    dashboard
        .select("add-retry")
        .keys("j")
        .shows("● rate-limit");
}

#[test]
fn one_long_history_takes_nothing_from_titles_or_summaries() {
    for (width, title) in [(80, ""), (160, "Keep carts between visits")] {
        let mut dashboard = AppHarness::busy();
        dashboard.size = (width, 24);
        let long = Row {
            counts: (100..140).map(Some).collect(),
            ..dashboard.builder("csv-export").task.row()
        };
        dashboard.send(Message::Changed(vec![(long.id.clone(), Some(long))]));
        dashboard
            .shows(title)
            .shows("A plan waits for your")
            .shows("138 139");
    }
}

#[test]
fn a_live_diff_keeps_the_readers_place() {
    let mut dashboard = AppHarness::busy();
    let edit = |dashboard: &mut AppHarness, file: &str| {
        dashboard.sample.write(file, "one\ntwo\n");
        let live = Commit {
            id: dashboard.sample.commit(),
            tree: file.into(),
            ..dashboard.change.clone()
        };
        let row = dashboard.builder("rate-limit").task.row();
        dashboard.send(Message::Live(Box::new(row), Some(live.clone())));
        dashboard.until_diff_is_of(&live.id);
        dashboard.app.diff().unwrap().view.cursor()
    };
    dashboard.select("rate-limit").keys("d");
    edit(&mut dashboard, "zz.txt");
    let before = dashboard
        .keys("G")
        .shows("Unfinished work")
        .app
        .diff()
        .unwrap()
        .view
        .cursor();
    let after = edit(&mut dashboard, "aa.txt");
    assert_eq!(before.map(|it| it.name()).as_deref(), Some("zz.txt:2"));
    assert_eq!(after.map(|it| it.name()).as_deref(), Some("zz.txt:2"));
    assert!(!dashboard.keys("<").screen().contains("zz.txt"));
}

#[test]
fn the_form_takes_all_that_add_does() {
    let mut dashboard = AppHarness::empty();
    dashboard.keys("nCheck\t\t\t\t\tone\t\t\t\ta b.rs, src\t\t\t-2\tmine\tk\t \n");
    let wanted = NewTask {
        text: Some("Check".into()),
        on: Some("one".into()),
        paths: vec!["a b.rs".into(), "src".into()],
        priority: Some(-2),
        id: Some("mine".into()),
        key: Some("k".into()),
        red_base: true,
        ..NewTask::default()
    };
    assert_eq!(dashboard.commands, [Command::Add(wanted.into())]);
}
