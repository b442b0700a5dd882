//! Changing tasks after they were added.

use serde_json::json;

use crate::harness::*;
use crate::pty::Terminal;

/// One slot, which the task `busy` holds.
fn with_a_queue() -> Project {
    let project = Project::new();
    project.config("limits.max_parallel = 1");
    project.script(
        "implement",
        "echo a > $LOOPDECK_TASK.txt; [ $LOOPDECK_TASK != busy ] || hold busy",
    );
    project.ok(&["add", "busy"]);
    project.held("busy");
    project
}

fn meets(ids: &[&str]) -> String {
    let criteria = Vec::from_iter(ids.iter().map(|id| json!({"id": id, "status": "met"})));
    says(json!({"verdict": "APPROVE", "criteria": criteria, "findings": []}))
}

#[test]
fn an_urgent_task_passes_the_chores() {
    let project = with_a_queue();
    for args in [
        &["low", "--priority", "-1"][..],
        &["chore"],
        &["raised"],
        &["urgent", "--priority", "5"],
        &["now"],
    ] {
        project.ok(&[&["add"], args].concat());
    }
    project.ok(&["edit", "raised", "--priority", "2"]);
    project.ok(&["resume", "now", "--now"]);
    assert_eq!(project.settles("now", "ready")["priority"], 0);
    project.release("busy");
    project.ok(&["wait"]);
    let calls = project.get("calls");
    let order = calls
        .lines()
        .filter_map(|line| line.strip_suffix(" implement 1"));
    assert_eq!(
        Vec::from_iter(order),
        ["busy", "now", "urgent", "raised", "chore", "low"]
    );
}

#[test]
fn a_bad_edit_is_refused_with_its_cause_and_changes_nothing() {
    let mut project = with_a_queue();
    project.env.push(("TMPDIR", project.root.clone()));
    project.ok(&["add", "one"]);
    project.ok(&["add", "two", "--after", "one"]);
    let before = project.show("one");
    for (args, cause) in [
        (
            &["one", "--after", "two", "--priority", "1"][..],
            "one after two after one",
        ),
        (&["one", "--after", "one"], "cycle"),
        (&["one", "--after", "tow"], "no task tow"),
        (&["one", "--text", " \n"], "empty"),
        (&["one", "--criterion", ""], "empty"),
        (&["busy", "--after", "one"], "it has started"),
    ] {
        project
            .loopdeck(&[&["edit"], args].concat())
            .exits(1)
            .saying(cause);
    }
    project
        .loopdeck(&["resume", "two", "--now"])
        .exits(1)
        .saying("waits for one");

    project.put("editor", r#"sed -i.old 's/after = .*/after = ["two"]/' "$1"; rm "$1.old"; echo Long thought >> "$1""#);
    project.env.push((
        "EDITOR",
        format!("sh {}/editor", project.root.display()).into(),
    ));
    let refused = project.loopdeck(&["edit", "one"]).exits(1).saying("cycle");
    assert_says(
        &project.get(refused.err.trim().rsplit_once("kept in ").unwrap().1),
        "Long thought",
    );
    assert_eq!(project.show("one"), before);

    project.ok(&["edit", "two", "--no-after"]);
    project.ok(&["edit", "one"]);
    assert_eq!(project.show("one")["after"], json!(["two"]));
    project.ok(&["reject", "two", "--discard"]);
    project
        .loopdeck(&["edit", "two", "--text", "Mine"])
        .exits(1)
        .saying("discarded")
        .saying("kept in");
}

#[test]
fn new_criteria_send_a_clean_task_back_to_review() {
    let project = Project::new();
    project.script("review", &meets(&["AC1"]));
    project.ok(&["add", "one", "--criterion", "It is quick"]);
    project.settles("one", "ready");
    project.script("review", &meets(&["AC2"]));
    project
        .loopdeck(&["edit", "one", "--criterion", "It is safe"])
        .exits(0)
        .saying("back to review");
    let task = project.settles("one", "ready");
    assert_eq!(project.calls("one"), "implement review review");
    assert_eq!(
        (&task["criteria"][0]["text"], &task["criteria"][0]["status"]),
        (&json!("It is safe"), &json!("met"))
    );
    assert!(!project.prompt("one", "review", 2).contains("It is quick"));
}

#[test]
fn new_words_reach_a_running_task() {
    let project = Project::new();
    project.script("implement", "echo try $N >> work.txt; [ $N = 2 ] || hold a");
    project.ok(&["add", "one"]);
    project.held("a");
    project.ok(&["edit", "one", "--text", "Export orders\n\nAs CSV."]);
    assert_eq!(project.settles("one", "ready")["title"], "Export orders");
    assert_says(&project.prompt("one", "implement", 2), "As CSV.");
    assert_says(&project.ok(&["diff", "one"]), "+try 1\n+try 2");
}

#[test]
fn a_discarded_task_comes_back_with_its_edits_and_what_waited_for_it() {
    let project = Project::new();
    let before = project.run("one", "ready");
    project.ok(&["add", "two", "--after", "one"]);
    project
        .loopdeck(&["restore", "one"])
        .exits(1)
        .saying("only a discarded task");
    project.put(project.worktree("one").join("mine.txt"), "by hand\n");
    project.ok(&["reject", "one", "--discard"]);
    project.settles("two", "attention dependency");
    project.ok(&["clean"]);
    project
        .loopdeck(&["restore", "one"])
        .exits(0)
        .saying("Edited by hand");
    assert_eq!(project.show("one")["head"], before["head"]);
    assert_eq!(project.state("two"), "queued");
    project.ok(&["resume", "one"]);
    project.settles("one", "ready");
    project.ok(&["approve", "one"]);
    assert_eq!(project.read("mine.txt"), "by hand\n");
    project.settles("two", "ready");
}

fn with_a_nit() -> Project {
    let project = Project::new();
    let nit = json!({"severity": "NIT", "title": "the name misleads", "detail": "Call it total.", "file": "work.txt", "line": 1});
    project.script(
        "review",
        &says(json!({"verdict": "APPROVE", "findings": [nit]})),
    );
    project.run("one", "ready");
    project
}

#[test]
fn a_finding_becomes_one_task_that_waits_for_its_code() {
    let project = with_a_nit();
    let id = project.ok(&["add", "--from", "one:f1"]);
    assert_eq!(project.ok(&["add", "--from", "one:F1"]), id);
    project
        .loopdeck(&["add", "--from", "one:F2"])
        .exits(1)
        .saying("no finding F2");
    project
        .loopdeck(&["add", "--from", "one"])
        .exits(1)
        .saying("ID:FINDING");
    assert_eq!(project.show(&id)["after"], json!(["one"]));
    project.ok(&["approve", "one"]);
    project.settles(&id, "ready");
    assert_says(
        &project.prompt(&id, "implement", 1),
        "Call it total.\n\nA reviewer raised this at work.txt:1",
    );
}

#[test]
fn the_backlog_is_changed_from_the_dashboard() {
    let project = with_a_queue();
    project.ok(&["add", "one"]);
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .types("j")
        .sees("start now")
        .types("E")
        .sees("Edit one")
        .types(" more\t\t7\tnobody\r");
    terminal
        .sees("no task nobody")
        .sees("one more")
        .types("\x7f\x7f\x7f\x7f\x7f\x7f\r")
        .sees("one: changed");
    terminal
        .sees("Priority 7")
        .types("X")
        .sees("Discard one?")
        .types("y")
        .sees("one: Discarded");
    terminal
        .sees("brings it back, with its work")
        .types("u")
        .sees("Restored one")
        .sees("Killed before it started");
    terminal.types("C").sees("waits for a slot");
    terminal.types("C").sees("Start one now?");
    terminal.confirms().sees("Started one");
    assert_eq!(project.settles("one", "ready")["title"], "one more");
    assert_eq!(project.state("busy"), "running");
}

#[test]
fn a_finding_becomes_a_task_from_the_dashboard() {
    let project = with_a_nit();
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("Clean after")
        .types("\t\r")
        .sees("make a task")
        .types("N")
        .sees("once one has landed");
    terminal.types("\t3\r").sees("Added the-name-misleads");
    assert_eq!(project.show("the-name-misleads")["priority"], 3);
}
