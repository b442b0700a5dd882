//! A damaged journal fails its own task and nothing else.

use serde_json::Value;

use super::*;

/// Spoils the first line in place, as a bad sector would.
fn damage(project: &Project, id: &str) {
    use std::os::unix::fs::FileExt;
    let journal = project.records(id).join("journal.jsonl");
    let journal = fs::File::options().write(true).open(journal).unwrap();
    journal.write_all_at(&[0; 16], 40).unwrap();
}

fn listed(project: &Project, id: &str) -> Option<Value> {
    let tasks: Vec<Value> = serde_json::from_str(&project.ok(&["list", "--json"])).unwrap();
    tasks.into_iter().find(|task| task["id"] == id)
}

#[test]
fn a_damaged_task_fails_alone_and_can_be_discarded_with_its_work_kept() {
    let project = Project::new();
    let head = project.run("t", "ready")["head"].clone();
    let worktree = project.worktree("t");
    project.ok(&["add", "Later", "--id", "later", "--after", "t"]);
    project.put(worktree.join("work.txt"), "edited by hand\n");
    damage(&project, "t");
    let journal = fs::read(project.records("t").join("journal.jsonl")).unwrap();

    assert_eq!(listed(&project, "t").unwrap()["reason"], "damaged");
    for verb in ["show", "approve", "resume"] {
        let ran = project.loopdeck(&[verb, "t"]).exits(1);
        ran.saying("damaged (line 1").saying("reject t --discard");
    }
    project.loopdeck(&["wait", "t"]).exits(3);
    project.run("other", "ready");
    project.ok(&["approve", "other"]);
    project.ok(&["stats"]);
    project.ok(&["clean"]);

    let discarded = project.loopdeck(&["reject", "t", "--discard"]).exits(0);
    discarded.saying("loopdeck/damaged/t");
    assert_eq!(listed(&project, "t"), None);
    let aside = project.repo.join(".git/loopdeck/damaged/t/journal.jsonl");
    assert_eq!(fs::read(aside).unwrap(), journal);
    assert!(!worktree.exists());
    project.git(&["gc", "-q", "--prune=now"]);
    let holding = format!("--contains={}", head.as_str().unwrap());
    assert_ne!(project.git(&["for-each-ref", &holding]), "");
    assert!(is_pinned(&project, "refs/loopdeck/t", "edited by hand"));
    assert_eq!(project.state("later"), "attention dependency");
    project.run("t", "ready");
}

#[test]
fn discarding_a_damaged_task_neither_commits_nor_removes_files_that_may_be_secrets() {
    let project = Project::new();
    project.write(".env", "TOKEN=secret\n");
    project.config("worktree.copy = ['.env']");
    project.run("t", "ready");
    let worktree = project.worktree("t");
    damage(&project, "t");
    let discarded = project.loopdeck(&["reject", "t", "--discard"]).exits(0);
    discarded.saying("git worktree remove");
    assert_eq!(listed(&project, "t"), None);
    assert!(worktree.join(".env").exists());
    assert!(!is_pinned(&project, "refs", "TOKEN=secret"));
}

#[test]
fn the_runner_of_a_damaged_task_can_be_killed() {
    let project = Project::new();
    project.script("implement", "hold $LOOPDECK_TASK");
    let mut processes = Vec::new();
    for id in ["named", "discarded", "spoilt", "whole"] {
        project.ok(&["add", id]);
        processes.push(project.held(id));
    }
    project.put(project.records("named").join("journal.jsonl"), "");
    damage(&project, "discarded");
    damage(&project, "spoilt");
    let alive = || -> Vec<bool> { processes.iter().map(|pid| is_alive(*pid)).collect() };

    project.ok(&["kill", "named"]);
    assert_eq!(alive(), [false, true, true, true]);
    project.ok(&["reject", "discarded", "--discard"]);
    assert_eq!(alive(), [false, false, true, true]);
    project.ok(&["kill", "--all"]);
    assert_eq!(alive(), [false; 4]);
    assert_eq!(project.state("whole"), "killed");
    assert_eq!(listed(&project, "spoilt").unwrap()["reason"], "damaged");
}

#[test]
fn a_runner_stops_spending_once_its_journal_is_damaged() {
    let project = Project::new();
    project.script("implement", "hold agent; echo precious > work.txt");
    project.ok(&["add", "t"]);
    project.held("agent");
    let runner = project.runner("t").unwrap();
    damage(&project, "t");
    project.release("agent");
    eventually("the runner ends", || !is_alive(runner));
    assert_eq!(project.calls("t"), "implement");
    assert!(project.ok(&["list"]).contains("damaged"));
    assert!(is_pinned(&project, "refs/loopdeck/t", "precious"));
}

#[test]
fn a_task_of_a_newer_format_is_left_as_it_is() {
    let project = Project::new();
    project.run("t", "ready");
    let path = project.records("t").join("journal.jsonl");
    let newer = project.get(&path) + "{\"format\":999}\n";
    project.put(&path, &newer);
    let refused = project.loopdeck(&["reject", "t", "--discard"]).exits(1);
    refused.saying("upgrade loopdeck");
    assert_eq!(project.get(&path), newer);
}
