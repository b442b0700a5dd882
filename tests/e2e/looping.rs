//! The loop, from a task's text to its landing.

use serde_json::json;

use crate::harness::*;

#[test]
fn three_one_zero_is_clean_after_three_rounds_and_lands() {
    let project = Project::new();
    project.reviews(&[&[0, 1, 2], &[1], &[]]);
    assert_eq!(project.ok(&["run", "Add retry"]), "add-retry");
    let task = project.show("add-retry");
    assert_eq!(task["summary"], "Clean after 3 rounds");
    assert_eq!(counts(&task), json!([3, 1, 0]));
    assert_eq!(task["trend"]["kind"], "clean");
    assert_eq!(
        (&task["cautions"], &task["cost_usd"]),
        (&json!([]), &json!(null))
    );
    assert_eq!(task["rounds"][1]["findings"][0]["id"], "F2");
    assert_eq!(task["rounds"][1]["findings"][0]["status"], "carried");
    assert_eq!(
        project.git(&["log", "--format=%s", "main..loopdeck/add-retry"]),
        "Fix F2\nFix F1, F2, F3\nAdd retry"
    );
    let records = project.records("add-retry");
    assert!(
        project
            .get(records.join("rounds/1/REVIEW.md"))
            .contains("header written twice")
    );
    assert!(
        project
            .get(records.join("rounds/2/FIX-LOG.md"))
            .contains("F3")
    );

    let worktree = project.worktree("add-retry");
    project.ok(&[
        "approve",
        "add-retry",
        "--commit",
        task["head"].as_str().unwrap(),
    ]);
    assert_eq!(project.state("add-retry"), "merged");
    assert_eq!(project.read("work.txt").lines().count(), 3);
    assert_eq!(
        project.git(&["log", "--format=%s by %an", "-2"]),
        "Add retry by Test\nWrite README.md by Test"
    );
    assert_eq!(project.git(&["ls-files"]), "README.md\nwork.txt");
    assert!(!worktree.exists());
    assert_eq!(
        project.git(&["branch", "--format=%(refname:short)"]),
        "main"
    );
}
