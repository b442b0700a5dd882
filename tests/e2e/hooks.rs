//! What lands is what was approved, whatever the user's commit hooks do.

use crate::harness::*;
use crate::surviving::{HOLD, kill_runner, spawn};

const TO_OWN_ROOT: &str = r#"cd "$(dirname "$0")/..""#;

/// With a tracked `.githooks/NAME`, and a task that appends to `a.txt` and is ready.
fn hooked(name: &str, body: &str) -> Project {
    let project = with_hook(name, body);
    project.run("t", "ready");
    project
}

fn with_hook(name: &str, body: &str) -> Project {
    let project = Project::new();
    project.git(&["config", "core.hooksPath", ".githooks"]);
    project.hook(name, body);
    project.sh(
        "echo one > a.txt; echo two > b.txt; mkdir tools; touch tools/x
                git add -A; git commit -qnm hooks",
    );
    project.script("implement", "echo 'agent  ' >> a.txt");
    project
}

#[test]
fn a_hook_runs_in_a_worktree_on_the_tasks_branch_and_never_sees_the_users_draft() {
    for absolute in [false, true] {
        let body = format!("{TO_OWN_ROOT}; git add -u; git symbolic-ref --short HEAD > $T/branch");
        let project = hooked("pre-commit", &body);
        if absolute {
            project.sh(r#"git config core.hooksPath "$PWD/.githooks""#);
        }
        project.write("b.txt", "draft\n");
        project.ok(&["approve", "t"]);
        assert_eq!(project.git(&["show", "--format=", "--name-only"]), "a.txt");
        assert_eq!(project.get("branch"), "loopdeck/t\n");
        assert_eq!(project.read("b.txt"), "draft\n");
    }
}

#[test]
fn an_emptied_commit_a_stray_deletion_or_the_users_content_stops_the_landing() {
    for (body, reason) in [
        ("git reset -q", "emptied the commit"),
        ("git checkout -q HEAD -- .", "emptied the commit"),
        ("cd tools && git add -u", "which the change does not touch"),
        ("git rm -q b.txt", "deleted b.txt"),
        (": > b.txt; git add b.txt", "deleted b.txt"),
        (
            "cd $T/shop; git add b.txt",
            "b.txt as it is in your checkout",
        ),
        (
            "cp $T/shop/b.txt .; git add b.txt",
            "b.txt as it is in your checkout",
        ),
        (
            "git update-index --cacheinfo 100644,$(git rev-parse HEAD:b.txt),a.txt",
            "a.txt from outside",
        ),
    ] {
        let project = hooked("pre-commit", body);
        project.write("b.txt", "draft\n");
        let before = project.git(&["rev-parse", "main"]);
        project.loopdeck(&["approve", "t"]).exits(1).saying(reason);
        assert_eq!(project.git(&["rev-parse", "main"]), before);
        let task = project.show("t");
        assert_says(task["summary"].as_str().unwrap(), reason);
        assert_eq!(
            project.git(&["rev-parse", "loopdeck/t"]),
            task["head"].as_str().unwrap()
        );
    }
}

#[test]
fn what_a_hook_mends_or_generates_is_taken_up_gated_and_noted() {
    let mend = "sed 's/ *$//' a.txt > new; mv new a.txt; echo made > index.txt";
    for end in ["git add -A", "git diff --quiet", "git add index.txt"] {
        let project = with_hook("pre-commit", &format!("{mend}; {end}"));
        project.config("gate.commands = ['git write-tree > $T/gated']");
        project.run("t", "ready");
        let landed = project.loopdeck(&["approve", "t"]).exits(0);
        landed.saying("a commit hook changed a.txt, index.txt");
        assert_eq!(project.read("a.txt"), "one\nagent\n");
        assert_eq!(
            project.get("gated").trim(),
            project.git(&["rev-parse", "main^{tree}"])
        );
    }
}

#[test]
fn a_hook_that_undoes_approved_work_or_copies_a_draft_needs_a_second_approval() {
    for (body, caution) in [
        (
            "git checkout -q HEAD -- a.txt",
            "takes back the change to a.txt",
        ),
        (
            "tail -n 1 $T/shop/b.txt >> a.txt; git add a.txt",
            "uncommitted in your checkout",
        ),
    ] {
        let project = with_hook("pre-commit", body);
        project.script("implement", "echo agent >> a.txt; touch new");
        project.run("t", "ready");
        project.write("b.txt", "two\na private draft\n");
        project.loopdeck(&["approve", "t"]).exits(1).saying(caution);
        assert_eq!(project.state("t"), "ready");
        assert_says(&lines(&project.show("t"), "cautions"), caution);
        project.ok(&["approve", "t"]);
    }
}

#[test]
fn a_new_file_that_a_passing_hook_does_not_stage_stays_out() {
    let project = hooked("pre-commit", "echo 98 > coverage.txt");
    project
        .loopdeck(&["approve", "t"])
        .exits(0)
        .saying("made coverage.txt");
    assert_eq!(project.git(&["show", "--format=", "--name-only"]), "a.txt");
}

#[test]
fn a_hook_that_keeps_changing_files_gets_one_more_try_and_its_words_are_shown() {
    let project = hooked(
        "pre-commit",
        "echo x | cat >> a.txt; echo >> $T/tries; echo 'line 2 is ugly' >&2; false",
    );
    project
        .loopdeck(&["approve", "t"])
        .exits(3)
        .saying("line 2 is ugly");
    assert_eq!(project.get("tries"), "\n\n");
}

#[test]
fn an_agent_cannot_switch_off_a_hook_its_script_or_its_settings() {
    let body = "sh scripts/lint.sh && grep -q lenient .lintstagedrc* || exit 1";
    for edit in [
        "echo 'exit 0' > .githooks/pre-commit",
        "chmod -x .githooks/pre-commit",
        "echo lenient > .lintstagedrc",
        "echo lenient > .lintstagedrc.json",
        "echo 'echo lenient > .lintstagedrc' > scripts/lint.sh",
    ] {
        let project = with_hook("pre-commit", body);
        project.write("scripts/lint.sh", "true\n");
        project.sh("echo strict > .lintstagedrc; git add -A; git commit -qnm lint");
        project.script("implement", &format!("touch new; {edit}"));
        assert_says(
            &lines(&project.run("t", "ready"), "cautions"),
            "changes the commit hooks",
        );
        project
            .loopdeck(&["approve", "t"])
            .exits(3)
            .saying("a commit hook refused");
    }
}

#[test]
fn an_approved_change_to_a_hook_lands_whole() {
    let project = with_hook("commit-msg", r#"echo "Change-Id: I1" >> "$1""#);
    project.script("implement", "echo 'exit 1' >> .githooks/commit-msg");
    let head = project.run("t", "ready")["head"]
        .as_str()
        .unwrap()
        .to_owned();
    project.ok(&["approve", "t"]);
    assert_eq!(project.git(&["diff", &head, "main"]), "");
    assert!(
        project
            .git(&["log", "-1", "--format=%B"])
            .ends_with("Change-Id: I1")
    );
}

#[test]
fn generated_hooks_are_the_users_and_find_todays_dependencies() {
    let project = Project::new();
    project.write(".husky/pre-commit", "cat deps/lock > $T/saw\n");
    project.sh(
        "echo 1 > lock; echo deps > .gitignore; git add -A; git commit -qm husky
                git config core.hooksPath .husky/_",
    );
    project.hook("pre-commit", r#"sh "$(dirname "$0")/../pre-commit""#);
    project.write(".husky/_/.gitignore", "*\n");
    project.config("worktree.setup = ['mkdir deps; cp lock deps', 'mkdir .husky/_; touch .husky/_/pre-commit']");
    project.run("t", "ready");
    project.sh("echo 2 > lock; git commit -qanm upgrade");
    project.ok(&["approve", "t"]);
    assert_eq!(project.get("saw"), "2\n");
}

#[test]
fn the_body_is_wrapped_but_for_code_and_links() {
    let project = Project::new();
    let (code, link) = (
        "x ".repeat(50) + "y",
        format!("https://example.com/{}", "a-".repeat(40)),
    );
    let prose = "Uploads fail now and then. ".repeat(6);
    let text = format!("feat: retry\n\n{prose}{link}\n\n```\n{code}\n```");
    project.ok(&["run", &text, "--id", "t"]);
    project.ok(&["approve", "t"]);
    let message = project.git(&["log", "-1", "--format=%B"]);
    let long: Vec<&str> = message.lines().filter(|line| line.len() > 72).collect();
    assert_eq!(long, [&link, &code]);
    assert_says(&message.replace('\n', " "), &prose);
}

#[test]
fn a_runner_killed_in_a_hook_leaves_a_task_that_lands_or_is_discarded() {
    for verb in [&["resume", "t"][..], &["reject", "t", "--discard"]] {
        let project = hooked(
            "pre-commit",
            &format!("{HOLD}[ -z $LOOPDECK_TASK ] || once hook"),
        );
        let approval = spawn(&project, &["approve", "t"]);
        project.held("hook");
        kill_runner(&project, "t");
        approval.wait();
        project.ok(verb);
        project.loopdeck(&["wait", "t"]);
        assert_eq!(project.read("a.txt").contains("agent"), verb[0] == "resume");
        assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
        assert_eq!(project.git(&["branch", "--list", "loopdeck/*"]), "");
    }
}

#[test]
#[ignore = "needs git 2.54"]
fn hooks_set_in_config_run() {
    let project = Project::new();
    project.git(&["config", "hook.lint.event", "pre-commit"]);
    project.git(&[
        "config",
        "hook.lint.command",
        "echo no work allowed; test ! -e work.txt",
    ]);
    project.run("t", "ready");
    project
        .loopdeck(&["approve", "t"])
        .exits(3)
        .saying("no work allowed");
    project.script(
        "implement",
        "touch other; git config --remove-section hook.lint",
    );
    assert_says(
        &lines(&project.run("u", "ready"), "cautions"),
        "git hooks changed",
    );
}
