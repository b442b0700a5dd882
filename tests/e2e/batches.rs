//! Approvals that share a gate.

use std::process::Stdio;

use crate::harness::*;
use crate::pty::Terminal;

/// Each task is ready and has added `ID.txt`. From now on the gate is `gate`, and counts its runs.
fn ready(ids: &[&str], gate: &str) -> Project {
    let project = Project::new();
    project.config("merge.batch = 8\ngate.commands = ['sh $T/gate']");
    project.put("gate", "");
    project.script("implement", "echo $LOOPDECK_TASK > $LOOPDECK_TASK.txt");
    ids.iter().for_each(|id| drop(project.ok(&["add", id])));
    ids.iter().for_each(|id| drop(project.settles(id, "ready")));
    project.put("gate", &format!("echo >> \"$T/gates\"\n{gate}"));
    project
}

fn landed(project: &Project) -> String {
    project.sh("git log --reverse --format=%s | tail -n +2 | tr '\\n' ' '")
}

const ALL: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

#[test]
fn a_batch_lands_in_order_with_one_commit_each_and_one_gate() {
    let project = ready(&ALL[..4], "");
    project.ok(&["approve", "c", "a", "d", "b"]);
    assert_eq!(landed(&project), "c a d b");
    assert_eq!(project.get("gates").lines().count(), 1);
    assert_eq!(
        project.git(&["show", "--format=", "--name-only", "main^"]),
        "d.txt"
    );
    assert_eq!(
        project.git(&["branch", "--format=%(refname:short)"]),
        "main"
    );
}

#[test]
fn a_red_batch_is_halved_until_only_the_culprits_stop() {
    let project = ready(
        &ALL,
        "! { test -e a.txt && test -e c.txt; } && ! { test -e b.txt && test -e h.txt; }",
    );
    let ran = project
        .loopdeck(&[&["approve"], &ALL[..]].concat())
        .exits(3);
    assert_eq!(landed(&project), "a b d e f g");
    for id in ["c", "h"] {
        assert_eq!(project.state(id), "attention merge-gate");
        assert_says(&ran.err, &format!("{id}: attention (merge-gate)"));
    }
}

#[test]
fn undo_gates_the_tip_that_it_would_expose() {
    let project = ready(&ALL[..3], "test ! -e a.txt || test -e b.txt");
    project.ok(&["approve", "a", "b", "c"]);
    project.ok(&["undo", "c"]);
    assert_eq!(project.get("gates").lines().count(), 2);
    project
        .loopdeck(&["undo", "b"])
        .exits(1)
        .saying("fails the gate");
    assert_eq!(
        (landed(&project), project.state("b")),
        ("a b".into(), "merged".into())
    );
}

#[test]
fn a_kill_stops_one_of_a_batch_and_a_crash_loses_none() {
    let hold = r#"echo $$ > "$T/new"; mv "$T/new" "$T/held.gate"; while [ ! -e "$T/go.gate" ] && [ -d "$T" ]; do sleep 0.02; done"#;
    for victim in ["a", "b", "the runner"] {
        let project = ready(&ALL[..3], hold);
        let mut approving = project.command(LOOPDECK);
        let mut approving = approving
            .args(["approve", "a", "b", "c"])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let gate = project.held("gate");
        match victim {
            "the runner" => sigkill(project.runner("a").unwrap()),
            id => drop(project.ok(&["kill", id])),
        }
        eventually("the gate ends", || !is_alive(gate));
        project.release("gate");
        approving.wait().unwrap();
        if victim == "the runner" {
            assert_eq!(landed(&project), "");
            project.ok(&["resume", "--all"]);
        }
        let others = Vec::from_iter(["a", "b", "c"].into_iter().filter(|id| *id != victim));
        others
            .iter()
            .for_each(|id| drop(project.settles(id, "merged")));
        assert_eq!(landed(&project), others.join(" "));
    }
}

fn conflicting() -> Project {
    let project = Project::new();
    project.config("merge.batch = 8");
    project.run("one", "ready");
    project.run("two", "ready");
    project.script("resolve", "echo both > work.txt");
    project
}

#[test]
fn approve_names_conflicts_first_and_resolves_them_if_asked() {
    let project = conflicting();
    project
        .loopdeck(&["approve", "one", "two"])
        .exits(3)
        .saying("will conflict with");
    assert_eq!(project.state("two"), "attention conflict");
    project.ok(&["approve", "two", "--resolve"]);
    assert_eq!(project.calls("two"), "implement review resolve review");
    assert_eq!(
        (landed(&project), project.read("work.txt")),
        ("one two".into(), "both\n".into())
    );
}

#[test]
fn a_resolution_with_a_caution_waits_for_a_person() {
    let project = conflicting();
    project.script("resolve", "echo both > work.txt; hold resolve");
    let mut approving = project.command(LOOPDECK);
    let mut approving = approving
        .args(["approve", "one", "two", "--resolve"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    project.held("resolve");
    project.ok(&["tell", "two", "too late for the resolver"]);
    project.release("resolve");
    assert!(!approving.wait().unwrap().success());
    project.settles("two", "ready");
    assert_eq!(landed(&project), "one");
}

#[test]
fn the_dashboard_lands_in_bulk_and_reports_each_outcome() {
    let project = conflicting();
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("conflict")
        .types("  a")
        .sees("Land 2 tasks?")
        .sees("will conflict with");
    terminal
        .confirms()
        .sees("Merged into main")
        .sees("Conflicts with main");
    assert_eq!(landed(&project).split(' ').count(), 1);
    terminal
        .sees("u takes")
        .types("u")
        .sees(" cancel ")
        .confirms();
    terminal.sees("is taken back off main");
    assert_eq!(landed(&project), "");
}

#[test]
fn a_task_that_was_approved_in_another_environment_is_gated_in_that() {
    let hold =
        r#"touch "$T/held.gate"; while [ ! -e "$T/go.gate" ] && [ -d "$T" ]; do sleep 0.02; done"#;
    let project = ready(
        &ALL[..3],
        &format!("{hold}\ntest -z \"$STRICT\" || test ! -e c.txt"),
    );
    project.commit("other", "");
    let approvals = [("a", ""), ("b", ""), ("c", "1")].map(|(id, strict)| {
        let mut approving = project.command(LOOPDECK);
        let approving = approving
            .args(["approve", id])
            .env("STRICT", strict)
            .stderr(Stdio::null())
            .spawn();
        eventually("it is queued", || {
            project.state(id) == "merging" && project.root.join("held.gate").exists()
        });
        approving.unwrap()
    });
    project.release("gate");
    assert_eq!(
        approvals.map(|mut it| it.wait().unwrap().code()),
        [0, 0, 3].map(Some)
    );
}

#[test]
fn only_the_last_round_can_be_resolved() {
    let project = Project::new();
    project.reviews(&[&[0]]);
    project.run("one", "ready");
    project
        .loopdeck(&["approve", "one", "--round", "1", "--force", "--resolve"])
        .exits(1)
        .saying("last round");
}
