//! `loopdeck calibrate`.

use serde_json::{Value, json};

use crate::harness::*;

/// Reports the line of the new file that lacks what every true one has.
const SHARP: &str = r#"
file=$(git diff --name-only HEAD^); found=
grep -q 'count == 0' $file || found="{\"severity\": \"CRITICAL\", \"title\": \"wrong\", \"file\": \"$file\", \"line\": 2}"
echo "{\"verdict\": \"APPROVE\", \"findings\": [$found]}""#;

fn with_history(commits: usize) -> Project {
    let project = Project::new();
    for n in 0..commits {
        project.commit(
            &format!("f{n}.go"),
            &format!("func f{n}() bool {{\n\treturn count == 0\n}}\n"),
        );
    }
    project
}

fn score(of: &Value) -> Value {
    ["seeded", "caught", "controls", "false_alarms", "failed"]
        .map(|it| of[it].clone())
        .into()
}

#[test]
fn each_seat_and_the_panel_are_scored_and_nothing_is_left_behind() {
    let project = with_history(8);
    project.config(
        "roles.review.panel = [{ name = 'sharp' }, { name = 'blind' }, { name = 'noisy' }]",
    );
    project.script("review", ". $T/scripts/$LOOPDECK_SEAT.sh");
    project.script("sharp", SHARP);
    project.script("blind", &says(review(&[])));
    project.script("noisy", &says(review(&[1])));
    let state =
        || project.sh("git for-each-ref; git worktree list; git count-objects; git status -s");
    let before = state();
    let args = ["calibrate", "--yes", "--json", "--seed", "7"];
    let measured: Value = serde_json::from_str(&project.ok(&args)).unwrap();
    let scores = Vec::from_iter(measured["reviewers"].as_array().unwrap().iter().map(score));
    assert_eq!(
        json!(scores),
        json!([[6, 6, 2, 0, 0], [6, 0, 2, 0, 0], [6, 0, 2, 2, 0]])
    );
    assert_eq!(score(&measured["panel"]), json!([6, 6, 2, 2, 0]));
    assert_eq!(
        measured,
        serde_json::from_str::<Value>(&project.ok(&args)).unwrap()
    );
    assert_eq!(
        (state(), project.ok(&["list", "--json"]).trim()),
        (before, "[]")
    );
    assert_says(&project.ok(&["stats"]), "100% (61-100%)");
}

#[test]
fn nothing_that_the_reviewer_can_reach_gives_the_seed_away() {
    let project = with_history(1);
    let look = "{ env; pwd; git log --all --reflog -p; git cat-file --batch-all-objects --batch; cat .git/config; } > $T/seen";
    project.script("review", &format!("{look}; pwd > $T/place\n{SHARP}"));
    assert_says(
        &project.ok(&["calibrate", "--yes", "--cases", "1"]),
        "1 of 1",
    );
    let seen = std::fs::read(project.root.join("seen")).unwrap();
    let seen =
        String::from_utf8_lossy(&seen).to_lowercase() + &project.prompt("change", "review", 1);
    assert_says(&seen, "count != 0");
    for secret in ["count == 0", "seed", "calibrat", "shop/.git"] {
        assert!(!seen.contains(secret), "{secret}");
    }
    assert!(!std::path::Path::new(project.get("place").trim()).exists());
}

#[test]
fn it_spends_nothing_without_history_or_consent() {
    let project = with_history(3);
    project
        .loopdeck(&["calibrate", "--yes"])
        .exits(1)
        .saying("too little history");
    project
        .loopdeck(&["calibrate", "--cases", "3"])
        .exits(1)
        .saying("nothing was spent");
    assert!(!project.root.join("calls").exists());
    project.sh(&format!("echo y | {LOOPDECK} calibrate --cases 2"));
    assert_eq!(project.calls("change"), "review review");
}

#[test]
fn a_review_that_fails_is_neither_a_catch_nor_a_miss() {
    let project = with_history(2);
    project.script("review", "exit 1");
    let ran = project
        .loopdeck(&["calibrate", "--yes", "--json", "--cases", "2"])
        .exits(1);
    let measured: Value = serde_json::from_str(&ran.out).unwrap();
    assert_eq!(score(&measured["panel"]), json!([0, 0, 0, 0, 2]));
}

#[test]
fn an_interrupt_ends_the_reviewer_and_removes_the_replay() {
    let project = with_history(2);
    project.script("review", "pwd > $T/place; hold r");
    let mut command = project.command(LOOPDECK);
    command.args(["calibrate", "--yes", "--cases", "2"]);
    let quiet = std::process::Stdio::null;
    let mut child = command.stdout(quiet()).stderr(quiet()).spawn().unwrap();
    let reviewer = project.held("r");
    project.sh(&format!("kill -TERM {}", child.id()));
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(!is_alive(reviewer) && !std::path::Path::new(project.get("place").trim()).exists());
    assert_eq!(project.calls("change"), "review");
}
