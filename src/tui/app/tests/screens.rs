//! Each screen and state, narrow and wide.

use super::harness::AppHarness;
use crate::task::*;
use crate::tui::app::Message;
use crate::tui::theme::{Depth, Theme};

/// A name, the task to select, and the keys that lead to the screen.
pub const SCREENS: [(&str, &str, &str); 20] = [
    ("list", "csv-export", ""),
    ("running", "rate-limit", ""),
    ("filtered", "csv-export", "/running\n*"),
    ("rounds", "csv-export", "\nh"),
    ("findings", "csv-export", "\t\n"),
    ("criteria", "add-retry", "\t\t\n"),
    ("diff", "add-retry", "d"),
    ("diff_with_findings", "csv-export", "\t\n\n"),
    ("log", "rate-limit", "L"),
    ("prompt", "rate-limit", "Lp"),
    ("plan", "saved-carts", "\n"),
    ("help", "add-retry", "?"),
    ("new_task", "add-retry", "nAdd a wish list"),
    ("approve", "csv-export", "a"),
    ("reject", "add-retry", "dvcMake it a setting\nr"),
    ("rerun", "csv-export", "R"),
    ("more_rounds", "csv-export", "+"),
    ("kill", "rate-limit", "x"),
    ("refusal", "rate-limit", "r"),
    ("dismiss", "csv-export", "\t\nD"),
];

fn snapshots(name: &str, dashboard: &mut AppHarness) {
    for size in [(80, 24), (160, 45)] {
        dashboard.size = size;
        insta::assert_snapshot!(format!("{name}_{}x{}", size.0, size.1), dashboard.screen());
    }
}

#[test]
fn every_screen() {
    for (name, task, keys) in SCREENS {
        snapshots(name, AppHarness::busy().select(task).keys(keys));
    }
}

#[test]
fn a_short_preview_keeps_the_axis_and_the_finding_in_the_headline() {
    let mut dashboard = AppHarness::busy();
    dashboard.size = (80, 18);
    dashboard
        .select("csv-export")
        .shows("ROUND")
        .shows("r1  r2  r3  r4")
        .shows("F2   ● ✓ · ↺");
    dashboard.size = (60, 15);
    dashboard.shows("Tasks · Export orders");
}

#[test]
fn a_task_that_nothing_blocked_has_no_chart() {
    let mut dashboard = AppHarness::empty();
    let title = "A title that is a good deal longer than a fifth of a wide screen";
    dashboard.add("easy", title, &[&[]]).stop();
    dashboard.load();
    assert!(!dashboard.shows("gate passed").screen().contains("carried"));
    dashboard.size = (200, 50);
    assert_eq!(dashboard.screen().matches(title).count(), 2);
}

#[test]
fn welcome() {
    snapshots("welcome", &mut AppHarness::empty());
}

#[test]
fn statistics() {
    let mut dashboard = AppHarness::busy();
    let mut stats = Stats::default();
    dashboard
        .builders
        .iter()
        .for_each(|builder| stats.add(&builder.task));
    dashboard.send(Message::Stats(Ok(Box::new(stats))));
    snapshots("statistics", &mut dashboard);
}

#[test]
fn every_state() {
    use Reason::*;
    let stops = [
        Cap,
        BaseGate,
        Discussion,
        Gate,
        Setup,
        Agent,
        UnreadableReview,
        NoChange,
        SingleRound,
        Conflict,
        MergeGate,
        Dependency,
        Error,
    ];
    let others = [
        Status::Parked(Pause::Budget),
        Status::Parked(Pause::RateLimit),
        Status::Killed,
        Status::Interrupted,
        Status::Merging,
        Status::PrOpen,
        Status::Discarded,
    ];
    let mut dashboard = AppHarness::empty();
    for status in stops.map(Status::Attention).into_iter().chain(others) {
        let id = status.reason().unwrap_or(status.name());
        dashboard.add(id, "A task", &[&[0]]).push([Event::Stopped {
            status,
            detail: None,
        }]);
    }
    dashboard.load();
    snapshots("states", &mut dashboard);
    dashboard.keys("G");
    snapshots("states_end", &mut dashboard);
}

#[test]
fn ascii_only_loses_no_symbol() {
    for (name, task, keys) in SCREENS {
        let mut dashboard = AppHarness::busy();
        dashboard.select(task).keys(keys);
        let question_marks = dashboard.screen().matches(['?', '搜', '索']).count();
        dashboard.app.settings.theme = Theme::standard(Depth::NoColour, true).into();
        let screen = dashboard.screen();
        assert!(screen.is_ascii(), "{name}:\n{screen}");
        assert_eq!(
            screen.matches('?').count(),
            question_marks,
            "{name}:\n{screen}"
        );
    }
}

#[test]
fn every_screen_survives_any_size() {
    for (_, task, keys) in SCREENS {
        let mut dashboard = AppHarness::busy();
        dashboard.select(task).keys(keys);
        for width in [0, 1, 2, 3, 7, 20, 41, 151, 300] {
            for height in [0, 1, 2, 3, 5, 9, 17] {
                dashboard.size = (width, height);
                assert!(!dashboard.screen().contains('\x1b'));
            }
        }
    }
}
