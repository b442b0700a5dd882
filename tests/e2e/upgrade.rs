//! Tasks that the released binary began go on under this one. `.ci/released` runs these.

use crate::harness::*;

fn released(project: &Project, args: &[&str]) -> Ran {
    let binary = std::env::var_os("LOOPDECK_RELEASED").expect("run this with .ci/released");
    let output = project.command(binary).args(args).output();
    output.unwrap().into()
}

#[test]
#[ignore = "needs the released binary"]
fn a_released_runner_and_this_binary_work_on_one_task() {
    let project = Project::new();
    project.reviews(&[&[0, 1], &[1], &[]]);
    project.script("fix", "hold fix$N; echo $N >> work.txt");
    released(&project, &["add", "t"]).exits(0);
    project.held("fix1");
    project.ok(&["dismiss", "t", "F1", "--reason", "harmless"]);
    project.release("fix1");
    // The released runner has read that line, and has gone on for another round.
    project.held("fix2");
    assert!(project.worktree("t").ends_with("t"));
    project.ok(&["kill", "t"]);
    project.release("fix3");
    project.ok(&["resume", "t"]);
    let task = project.settles("t", "ready");
    assert_eq!(counts(&task), serde_json::json!([1, 1, 0]));
    project.ok(&["approve", "t"]);
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}

#[test]
#[ignore = "needs the released binary"]
fn what_was_ready_is_gated_in_a_clean_checkout_before_it_lands() {
    for (gate, code) in [("[ ! -e work.txt ] || [ -e deps ]", 3), ("[ -e deps ]", 0)] {
        let project = Project::new();
        project.commit(".gitignore", "deps\n");
        project.config(&format!("gate.commands = ['{gate}']"));
        project.script("implement", "touch deps work.txt");
        released(&project, &["run", "t"]).exits(0);
        project.loopdeck(&["approve", "t"]).exits(code);
    }
}

#[test]
#[ignore = "needs the released binary"]
fn the_released_binary_leaves_a_reused_workdir_alone() {
    let project = Project::new();
    project.run("a", "ready");
    project.ok(&["approve", "a"]);
    project.run("b", "ready");
    released(&project, &["clean"]);
    released(&project, &["show", "b"])
        .exits(1)
        .saying("upgrade loopdeck");
    assert!(project.worktree("b").join("work.txt").exists());
}
