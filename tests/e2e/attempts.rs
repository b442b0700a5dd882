//! Several implementers side by side.

use serde_json::{Value, json};

use crate::harness::*;
use crate::pty::Terminal;

const WRITE: &str = "echo attempt $LOOPDECK_ATTEMPT > work.txt";
const HOLD: &str = "echo half $LOOPDECK_ATTEMPT > half.txt; hold a$LOOPDECK_ATTEMPT; rm half.txt";

/// In round 1, attempt 1 has two blockers and the others have one.
fn project(config: &str, before_writing: &str) -> Project {
    let project = Project::new();
    project.config(config);
    project.script("implement", &format!("{before_writing}\n{WRITE}"));
    let (two, one) = (says(review(&[0, 1])), says(review(&[2])));
    let own = "grep -q \"attempt $LOOPDECK_ATTEMPT\" work.txt || exit 1";
    project.script(
        "review.1",
        &format!("{own}\nif [ $LOOPDECK_ATTEMPT = 1 ]; then\n{two}else\n{one}fi"),
    );
    project
}

fn attempts(task: &Value) -> Value {
    let all = task["attempts"].as_array().unwrap().iter();
    all.map(|it| json!([it["gate"], it["blocking"], it["chosen"]]))
        .collect()
}

fn worktrees(project: &Project) -> usize {
    project.git(&["worktree", "list"]).lines().count() - 1
}

#[test]
fn they_work_side_by_side_and_the_best_goes_on_while_one_fails_and_one_is_red() {
    let work = format!(
        "echo $PWD $LOOPDECK_PORT >> $T/places; {HOLD}; [ $LOOPDECK_ATTEMPT != 4 ] || exit 1"
    );
    let project = project(
        "gate.commands = ['[ $LOOPDECK_ATTEMPT != 3 ] || [ ! -e work.txt ]']\nloop.max_failures = 1",
        &work,
    );
    project.ok(&["add", "t", "--attempts", "4"]);
    for attempt in 1..=4 {
        project.held(&format!("a{attempt}"));
    }
    let places = project.get("places");
    assert_eq!(
        std::collections::BTreeSet::from_iter(places.split_whitespace()).len(),
        8
    );
    (1..=4).for_each(|attempt| project.release(&format!("a{attempt}")));
    let task = project.settles("t", "ready");
    assert_eq!(
        attempts(&task),
        json!([
            ["passed", 2, false],
            ["passed", 1, true],
            ["failed", null, false],
            [null, null, false]
        ])
    );
    assert_eq!((counts(&task), worktrees(&project)), (json!([1, 0]), 1));
    assert_says(&project.ok(&["diff", "t", "--attempt", "3"]), "+attempt 3");
    assert_says(
        &project.ok(&["show", "t", "--attempt", "1"]),
        "header written twice",
    );
    project.ok(&["approve", "t"]);
    assert_eq!(project.read("work.txt"), "attempt 2\nt fix 1\n");
    assert_eq!(
        project.git(&["branch", "--format=%(refname:short)"]),
        "main"
    );
}

#[test]
fn a_person_compares_them_and_chooses_another_and_back() {
    let project = project("loop.attempts = 2", "");
    project.run("t", "ready");
    for refused in ["0", "2", "3"] {
        project.loopdeck(&["choose", "t", refused]).exits(1);
    }
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("ready")
        .types("d")
        .sees("attempt 2")
        .types("<<")
        .sees("attempt 1");
    terminal.types("a").sees("not the chosen one");
    terminal
        .types("A")
        .sees("header written twice")
        .types("\r")
        .sees("goes on from attempt 1");
    assert_eq!(counts(&project.settles("t", "ready")), json!([2, 0]));
    let work = || project.get(project.worktree("t").join("work.txt"));
    assert_eq!(work(), "attempt 1\nt fix 2\n");

    project.put(project.worktree("t").join("mine.txt"), "by hand");
    project.ok(&["choose", "t", "2"]);
    assert_says(
        &lines(&project.settles("t", "ready"), "notices"),
        "set aside",
    );
    assert_eq!(work(), "attempt 2\nt fix 1\n");
    assert_eq!(project.calls("t").matches("review").count(), 4);
}

#[test]
fn they_count_against_max_parallel_until_one_is_chosen() {
    let project = project(
        "limits.max_parallel = 2",
        "[ $LOOPDECK_TASK != t ] || hold a$LOOPDECK_ATTEMPT",
    );
    project.script(
        "fix",
        "[ $LOOPDECK_TASK != t ] || hold fix; echo fixed >> work.txt",
    );
    project.ok(&["add", "t", "--attempts", "3"]);
    project.ok(&["add", "other"]);
    for attempt in ["a1", "a2"] {
        project.held(attempt);
    }
    assert_eq!(
        (project.calls("t"), project.state("other")),
        ("implement implement".into(), "queued".into())
    );
    ["a1", "a2", "a3"].iter().for_each(|it| project.release(it));
    project.held("fix");
    project.settles("other", "ready");
}

#[test]
fn a_kill_and_a_crash_lose_no_attempts_work() {
    let project = project("loop.attempts = 3", HOLD);
    project.release("a3");
    project.ok(&["add", "t"]);
    let agents = ["a1", "a2"].map(|it| project.held(it));
    eventually("attempt 3 commits", || {
        project.show("t")["attempts"][2]["commit"].is_string()
    });
    project.ok(&["kill", "t"]);
    assert!(!agents.into_iter().any(is_alive));
    project
        .loopdeck(&["rerun", "t"])
        .exits(1)
        .saying("attempts");
    project.sh("rm $T/held.a1 $T/held.a2");
    project.ok(&["resume", "t"]);
    let agents = ["a1", "a2"].map(|it| project.held(it));
    sigkill(project.runner("t").unwrap());
    project.settles("t", "interrupted");
    assert!(!agents.into_iter().any(is_alive));

    project.ok(&["choose", "t", "3"]);
    project.settles("t", "ready");
    assert_eq!(
        (
            project.calls("t").matches("implement").count(),
            worktrees(&project)
        ),
        (5, 1)
    );
    let kept = project.git(&["log", "-p", "--glob=refs/loopdeck"]);
    assert!(kept.contains("+half 1") && kept.contains("+half 2"));
}

#[test]
fn discarding_in_the_middle_keeps_every_edit_and_no_worktree() {
    let project = project("loop.attempts = 2", HOLD);
    project.ok(&["add", "t"]);
    project.held("a1");
    project.held("a2");
    sigkill(project.runner("t").unwrap());
    project.ok(&["reject", "t", "--discard"]);
    let kept = project.git(&["log", "-p", "--glob=refs/loopdeck"]);
    assert!(kept.contains("+half 1") && kept.contains("+half 2"));
    assert_eq!(worktrees(&project), 0);
}

#[test]
fn an_attempt_that_wrecks_its_worktree_fails_alone() {
    let project = project("loop.attempts = 2", "[ $LOOPDECK_ATTEMPT = 2 ] || rm .git");
    assert_eq!(
        attempts(&project.run("t", "ready"))[1],
        json!(["passed", 1, true])
    );
    project.ok(&["approve", "t"]);
}

#[test]
fn the_same_code_passing_one_review_and_not_another_is_a_caution() {
    let project = project("loop = { attempts = 2, auto_merge = true }", "");
    project.script("implement", "echo same > work.txt");
    let (blocks, approves) = (says(review(&[0])), says(review(&[])));
    project.script(
        "review.1",
        &format!("if [ $LOOPDECK_ATTEMPT = 1 ]; then\n{blocks}else\n{approves}fi"),
    );
    assert_says(
        &lines(&project.run("t", "ready"), "cautions"),
        "attempt 1 has the same code",
    );
}

#[test]
fn attempts_are_refused_where_they_mean_nothing() {
    let project = project("", "");
    project.loopdeck(&["add", "t", "--attempts", "0"]).exits(2);
    project
        .loopdeck(&["add", "--paths", "README.md", "--attempts", "2"])
        .exits(1)
        .saying("existing work");
    assert_eq!(project.run("t", "ready")["attempts"], json!([]));
    project
        .loopdeck(&["choose", "t", "2"])
        .exits(1)
        .saying("one implementer");
}
