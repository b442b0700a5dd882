//! Tasks that build on each other before any has landed.

use crate::harness::*;
use crate::pty::Terminal;

/// `one` is ready, and `two` is ready on it.
fn pair() -> Project {
    let project = Project::new();
    project.config("gate.commands = ['sh $T/gate']");
    project.put("gate", "");
    project.script("implement", "echo $LOOPDECK_TASK $N >> $LOOPDECK_TASK.txt");
    project.run("one", "ready");
    project.ok(&["run", "two", "--on", "one"]);
    project
}

fn follows(project: &Project, id: &str, file: &str, content: &str) {
    eventually("the child follows", || {
        project.get(project.worktree(id).join(file)) == content && project.state(id) == "ready"
    });
}

#[test]
fn a_chain_of_five_is_ready_with_nobody_there_and_lands_in_order() {
    let project = Project::new();
    project.config("merge.batch = 8");
    let entry = |n: u32| match n {
        1 => "[[tasks]]\nid = 's1'\ntitle = 's1'\n".to_owned(),
        _ => format!(
            "[[tasks]]\nid = 's{n}'\ntitle = 's{n}'\non = 's{}'\n",
            n - 1
        ),
    };
    project.put("chain.toml", &String::from_iter((1..=5).rev().map(entry)));
    project.ok(&["add", "--file", "../chain.toml"]);
    // No command runs meanwhile, since any would start what is due.
    eventually("the last is reviewed", || {
        project.calls("s5") == "implement review"
    });
    assert_eq!(project.settles("s5", "ready")["on"], "s4");
    let reviewed = project.prompt("s5", "review", 1);
    assert!(reviewed.contains("+s5 implement") && !reviewed.contains("+s4 implement"));
    let listed = project.ok(&["list"]);
    assert!(
        listed.contains("on s4") && !listed.contains("conflict"),
        "{listed}"
    );

    project
        .loopdeck(&["approve", "s2"])
        .exits(1)
        .saying("land that first");
    project.ok(&["approve", "s5", "s4", "s3", "s2", "s1"]);
    assert_eq!(
        project.git(&["log", "-5", "--format=%s"]),
        "s5\ns4\ns3\ns2\ns1"
    );
    assert_eq!(project.read("work.txt").lines().count(), 5);
}

#[test]
fn a_child_follows_its_parent_and_is_gated_again() {
    let project = pair();
    project.ok(&["run", "three", "--on", "two"]);
    project.ok(&["tell", "one", "more"]);
    project.ok(&["resume", "one"]);
    follows(&project, "three", "one.txt", "one 1\none 2\n");
    assert_eq!(project.calls("two"), "implement review");
    assert!(!project.ok(&["diff", "two"]).contains("one.txt"));

    project.ok(&["approve", "one"]);
    project.ok(&["approve", "two"]);
    project.ok(&["approve", "three"]);
    assert_eq!(
        project.git(&["show", "--format=", "--name-only", "main^"]),
        "two.txt"
    );
}

#[test]
fn a_child_that_its_changed_parent_breaks_is_no_longer_clean() {
    let project = pair();
    project.put(
        "gate",
        "test ! -e two.txt || ! grep -q edit one.txt || test -e mended",
    );
    project.script("fix", "touch mended");
    project.put(project.worktree("one").join("one.txt"), "edit\n");
    project.ok(&["resume", "one"]);
    eventually("the child is mended", || {
        project.calls("two") == "implement review fix review"
    });
    project.settles("two", "ready");
}

#[test]
fn a_conflict_with_a_changed_parent_is_resolved_and_reviewed() {
    let project = Project::new();
    project.run("one", "ready");
    project.ok(&["run", "two", "--on", "one"]);
    project.script("resolve", "printf 'mine\\ntwo\\n' > work.txt");
    project.put(project.worktree("one").join("work.txt"), "mine\n");
    project.ok(&["resume", "one"]);
    eventually("it is resolved", || {
        project.calls("two") == "implement review resolve review"
    });
    project.settles("two", "ready");
    project.ok(&["approve", "one", "two"]);
    assert_eq!(project.read("work.txt"), "mine\ntwo\n");
}

#[test]
fn a_child_never_lands_without_its_parent() {
    let project = pair();
    project.ok(&["approve", "one"]);
    project.ok(&["run", "later", "--after", "one"]);
    project.settles("two", "ready");
    project.ok(&["undo", "one"]);
    for child in ["two", "later"] {
        project.settles(child, "ready");
        project
            .loopdeck(&["approve", child, "--force"])
            .exits(1)
            .saying("builds on one");
    }
    project.ok(&["reject", "one", "--discard"]);
    project
        .loopdeck(&["approve", "two"])
        .exits(1)
        .saying("discarded");
    project
        .loopdeck(&["add", "x", "--on", "one"])
        .exits(1)
        .saying("is discarded");
    assert_eq!(project.git(&["log", "--format=%s"]), "Write README.md");

    project.ok(&["restore", "one"]);
    project.ok(&["approve", "one", "two", "later"]);
    assert_eq!(
        project.read("one.txt") + &project.read("two.txt"),
        "one 1\ntwo 1\n"
    );
}

#[test]
fn a_parent_must_exist_and_share_the_base() {
    let project = Project::new();
    project.git(&["branch", "release"]);
    project.ok(&["run", "one", "--base", "release"]);
    project
        .loopdeck(&["add", "x", "--on", "none"])
        .exits(1)
        .saying("no task none");
    project
        .loopdeck(&["add", "x", "--on", "one", "--base", "main"])
        .exits(1)
        .saying("one lands on release");
    project
        .loopdeck(&["add", "x", "--id", "x", "--on", "x"])
        .exits(1)
        .saying("cycle");

    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("Clean after")
        .types("n")
        .sees("New task")
        .types("two\t\t\t\t\tone\r");
    terminal.sees("2 ready");
    let child = project.show("two");
    assert_eq!(
        (&child["on"], &child["base"]),
        (&"one".into(), &"release".into())
    );
}

#[test]
fn a_reverted_parent_holds_its_child_back_until_it_is_there_again() {
    let project = pair();
    project.ok(&["approve", "one"]);
    project.settles("two", "ready");
    let by_hand = "git revert -n HEAD; git commit -qm 'Back it out'";
    for revert in ["git revert --no-edit HEAD", by_hand] {
        project.sh(revert);
        project
            .loopdeck(&["approve", "two"])
            .exits(1)
            .saying("reverted");
        project.sh(revert);
    }
    project.ok(&["approve", "two"]);
}

#[test]
fn a_fix_made_while_following_is_not_approved_unseen() {
    let project = pair();
    project.put(
        "gate",
        "test ! -e two.txt || test ! -e other || test -e mended",
    );
    project.script("fix", "hold fix; touch mended");
    project.commit("other", "");
    project.ok(&["approve", "one"]);
    project.loopdeck(&["approve", "two"]).exits(1);
    project.release("fix");
    project.settles("two", "ready");
}

#[test]
fn an_undone_child_does_not_land_again_by_itself() {
    let project = Project::new();
    project.config("loop.auto_merge = true\nmerge.gate = ['sh $T/gate']");
    // The parent's landing lasts until the child waits behind it, so the child never follows.
    let is_approved = format!(
        "grep -qs approved {}/journal.jsonl",
        project.records("two").display()
    );
    project.put(
        "gate",
        &format!("until {is_approved} || [ ! -d \"$T\" ]; do sleep 0.02; done"),
    );
    project.ok(&["add", "one"]);
    project.ok(&["add", "two", "--on", "one"]);
    project.settles("two", "merged");
    project.ok(&["undo", "two"]);
    project.ok(&["tick"]);
    project.settles("two", "ready");
}
