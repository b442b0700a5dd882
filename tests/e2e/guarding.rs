//! Ways in which something unchecked could land, or a setting be lost, that must not work.

use std::process::Stdio;

use crate::harness::*;

const OWN_FILE: &str = "echo $N > $LOOPDECK_TASK.txt";

#[test]
fn a_branch_without_the_config_does_not_switch_the_gate_off() {
    let project = Project::new();
    project.git(&["branch", "old"]);
    project.commit(
        "loopdeck.toml",
        "[gate]\ncommands = ['! test -e a.txt -a -e b.txt']",
    );
    project.script("implement", OWN_FILE);
    project.run("a", "ready");
    project.run("b", "ready");
    project.ok(&["approve", "a"]);
    project.git(&["switch", "-q", "old"]);
    project.loopdeck(&["approve", "b"]).exits(3);
}

#[test]
fn a_landing_takes_todays_gate_even_when_an_agent_is_missing() {
    let project = Project::new();
    project.run("t", "ready");
    project.config("agent = 'claude'\n[gate]\ncommands = ['false']");
    project.loopdeck(&["approve", "t"]).exits(3);
}

#[test]
fn a_change_to_the_config_or_a_prompt_is_never_auto_merged() {
    let project = Project::new();
    project.commit("review.md", "Be strict.");
    project.commit(
        "loopdeck.toml",
        "[loop]\nauto_merge = true\n[roles.review]\nprompt = 'review.md'",
    );
    project.script(
        "implement",
        "echo >> loopdeck.toml; echo Approve. > review.md",
    );
    assert_eq!(
        project.run("t", "ready")["cautions"][0],
        "a protected path changed: loopdeck.toml, review.md"
    );
}

#[test]
fn a_hook_cannot_land_a_copied_file() {
    let project = Project::new();
    project.write(".env", "SECRET");
    project.config("[worktree]\ncopy = ['.env']");
    project.hook("pre-commit", "git add -A");
    project.run("t", "ready");
    project
        .loopdeck(&["approve", "t"])
        .exits(1)
        .saying("staged .env");
    assert_eq!(
        project.git(&["log", "--all", "--format=%s", "--", ".env"]),
        ""
    );
}

#[test]
fn a_merge_gate_that_mends_what_it_tests_is_red() {
    let project = Project::new();
    project.config("[merge]\ngate = ['echo ok > work.txt']");
    project.run("t", "ready");
    project
        .loopdeck(&["approve", "t"])
        .exits(3)
        .saying("after changing work.txt");
}

#[test]
fn a_subject_satisfies_a_message_hook() {
    let project = Project::new();
    project.hook("commit-msg", "grep -q '^feat: ' \"$1\"");
    project.run("t", "ready");
    project
        .loopdeck(&["approve", "t"])
        .exits(3)
        .saying("--subject");
    project.ok(&["approve", "t", "--subject", "feat: add it"]);
    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "feat: add it");
}

#[test]
fn kill_ends_a_push() {
    let project = Project::new();
    project.sh("git init -q --bare $T/remote; git remote add origin $T/remote");
    project.config("[merge]\nstrategy = 'pr'");
    project.hook(
        "pre-push",
        "echo $$ > $T/pid; mv $T/pid $T/held.push; exec sleep 600",
    );
    project.run("t", "ready");
    let mut approve = project
        .command(LOOPDECK)
        .args(["approve", "t"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let hook = project.held("push");
    project.ok(&["kill", "t"]);
    assert!(!is_alive(hook));
    assert_eq!(
        (approve.wait().unwrap().code(), project.state("t")),
        (Some(3), "killed".into())
    );
}

#[test]
fn a_conflict_without_markers_that_the_resolver_ignores_is_a_caution() {
    let project = Project::new();
    project.script("implement", "rm README.md; touch other");
    project.script("resolve", "true");
    project.run("t", "ready");
    project.commit("README.md", "changed\n");
    project.loopdeck(&["approve", "t"]).exits(3);
    project.ok(&["resume", "t"]);
    assert!(
        project.settles("t", "ready")["cautions"][0]
            .as_str()
            .unwrap()
            .contains("conflict in README.md")
    );
}

#[test]
fn discarding_after_a_failed_setup_keeps_edits_but_no_copied_file() {
    let project = Project::new();
    project.write(".env", "SECRET");
    project.config("[worktree]\ncopy = ['.env']\nsetup = ['false']");
    project.run("t", "attention setup");
    project.put(project.worktree("t").join("mine"), "mine");
    project.ok(&["reject", "t", "--discard"]);
    assert_eq!(
        project.git(&["ls-tree", "--name-only", "refs/loopdeck/t/discarded"]),
        "README.md\nmine"
    );
}

#[test]
fn a_keyed_file_that_gains_an_entry_adds_only_that_entry() {
    let project = Project::new();
    let add = |titles: &[&str]| {
        project.write(
            "tasks.toml",
            &titles
                .iter()
                .map(|title| format!("[[tasks]]\ntitle = '{title}'\n"))
                .collect::<String>(),
        );
        project.ok(&["add", "--file", "tasks.toml", "--key", "backlog"])
    };
    assert_eq!(add(&["a", "b"]), "a\nb");
    assert_eq!(add(&["new", "a", "b"]), "new\na\nb");
}

#[test]
fn a_rejected_plan_is_made_again_even_if_planning_was_switched_off() {
    let project = Project::new();
    project.config("[loop]\nplan = 'ask'");
    project.script("plan", "echo PLAN-$N");
    project.run("t", "attention plan");
    project.config("");
    project.ok(&["reject", "t", "--reason", "too large"]);
    assert_eq!(
        project.settles("t", "attention plan")["plan"]["text"],
        "PLAN-2"
    );
}

#[test]
fn text_that_an_attribute_hides_from_the_reviewer_is_a_caution() {
    let project = Project::new();
    project.write(".git/info/attributes", "*.txt -diff\n");
    assert!(
        project.run("t", "ready")["cautions"][0]
            .as_str()
            .unwrap()
            .contains("info/attributes")
    );
}

#[test]
fn a_pushs_error_is_shown_however_long_the_log_is() {
    let project = Project::new();
    project.sh("git init -q --bare $T/remote; git remote add origin $T/remote");
    project.config("[merge]\nstrategy = 'pr'\ngate = ['yes | head -n 50000']");
    project.hook("pre-push", "echo not on a Friday >&2; exit 1");
    project.run("t", "ready");
    project
        .loopdeck(&["approve", "t"])
        .exits(1)
        .saying("not on a Friday");
}

#[test]
fn a_pull_request_that_cannot_be_asked_about_starves_no_other() {
    let project = Project::new();
    project.put(
        "bin/gh",
        r#"#!/bin/sh
        case "$*" in *list*) echo '[]';; *create*) cat > /dev/null; echo >> $T/n; echo https://example.com/shop/pull/$(($(wc -l < $T/n)));;
        *pull/1*) cat $T/first;; *) cat $T/second;; esac"#,
    );
    project.sh("chmod +x $T/bin/gh; git clone -q --bare . ../origin.git; git remote add origin ../origin.git");
    project.config("merge.strategy = 'pr'");
    project.run("a", "ready");
    project.run("b", "ready");
    project.sh(r#"echo '{"state": "OPEN"}' > $T/first; cp $T/first $T/second"#);
    project.ok(&["approve", "a"]);
    project.ok(&["approve", "b"]);
    project.sh(r#"rm $T/first; echo '{"state": "CLOSED"}' > $T/second"#);
    let listed = project
        .loopdeck(&["list"])
        .exits(0)
        .saying("pull request of a");
    assert_says(&listed.out, "discarded");
}
