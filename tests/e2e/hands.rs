//! People and agents who use git in a task's worktree lose nothing and slip nothing past a review.

use crate::harness::*;

fn in_worktree(project: &Project, script: &str) -> String {
    project.sh(&format!(
        "cd '{}'; {script}",
        project.worktree("t").display()
    ))
}

fn kept_history(project: &Project) -> String {
    project.git(&["log", "-p", "--glob=refs/loopdeck/t"])
}

fn resume_and_land(project: &Project) {
    project.ok(&["resume", "t"]);
    project.settles("t", "ready");
    project.ok(&["approve", "t"]);
}

#[test]
fn edits_by_hand_are_gated_and_reviewed_before_they_land() {
    for edit in [
        "echo by hand > hand.txt",
        "echo by hand > hand.txt; git add -A; git commit -qm mine",
        "git switch -qc mine; echo by hand > hand.txt; git add -A; git commit -qm mine",
    ] {
        let project = Project::new();
        project.run("t", "ready");
        in_worktree(&project, edit);
        project
            .loopdeck(&["approve", "t"])
            .exits(1)
            .saying("resume");
        resume_and_land(&project);
        assert_eq!(project.calls("t"), "implement review review", "{edit}");
        assert!(project.prompt("t", "review", 2).contains("+by hand"));
        assert_eq!(project.read("hand.txt"), "by hand\n");
    }
}

#[test]
fn a_worktree_that_was_only_switched_lands_and_the_other_branch_stays() {
    let project = Project::new();
    project.run("t", "ready");
    let mine = in_worktree(&project, "git switch -qc mine; git rev-parse HEAD");
    project.commit("moved", "");
    project.ok(&["approve", "t"]);
    assert_eq!(project.git(&["rev-parse", "mine"]), mine);
    assert_eq!(project.read("work.txt"), "t implement 1\n");
}

#[test]
fn a_worktree_switched_to_the_base_never_becomes_a_clean_empty_change() {
    let project = Project::new();
    project.run("t", "ready");
    in_worktree(&project, "git switch -q --detach main");
    project.loopdeck(&["approve", "t"]).exits(1);
    project.ok(&["resume", "t"]);
    project.settles("t", "attention no-change");
    assert!(kept_history(&project).contains("+t implement 1"));
}

#[test]
fn a_deleted_worktree_is_made_again() {
    for deletion in [
        r#"rm -r "$PWD""#,
        r#"git worktree remove .; cd "$T/shop"; git branch -qD loopdeck/t; git gc -q --prune=now"#,
    ] {
        let project = Project::new();
        project.run("t", "ready");
        in_worktree(&project, deletion);
        project.commit("moved", "");
        project.ok(&["approve", "t"]);
        assert_eq!(project.read("work.txt"), "t implement 1\n", "{deletion}");
        assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
    }
}

#[test]
fn the_files_of_a_worktree_cut_off_from_git_are_kept_beside_it() {
    let project = Project::new();
    project.run("t", "ready");
    let kept = project.worktree("t").with_extension("kept-1");
    in_worktree(&project, "echo precious > hand.txt; rm .git; git init -q");
    project
        .loopdeck(&["approve", "t"])
        .exits(0)
        .saying("work-1.kept-");
    assert_eq!(project.git(&["ls-files"]), "README.md\nwork.txt");
    assert_eq!(project.get(kept.join("hand.txt")), "precious\n");
}

#[test]
fn a_worktree_deleted_under_an_agent_stops_the_task_and_resuming_goes_on() {
    let project = Project::new();
    project.reviews(&[&[0], &[]]);
    project.script(
        "fix",
        r#"echo fixed >> work.txt; [ $N != 1 ] || rm -r "$PWD""#,
    );
    project.ok(&["add", "t"]);
    project.loopdeck(&["wait", "t"]).exits(3).saying("deleted");
    resume_and_land(&project);
    assert_eq!(project.read("work.txt"), "t implement 1\nfixed\n");
}

#[test]
fn the_tasks_branch_in_the_users_checkout_is_never_moved_under_them() {
    let project = Project::new();
    project.run("t", "ready");
    project.git(&[
        "worktree",
        "remove",
        project.worktree("t").to_str().unwrap(),
    ]);
    project.git(&["switch", "-q", "loopdeck/t"]);
    project.commit("mine.txt", "mine\n");
    let mine = project.git(&["rev-parse", "HEAD"]);
    let stopped = project.loopdeck(&["approve", "t"]).saying("loopdeck/t");
    assert_ne!(stopped.code, 0);
    assert_eq!(project.git(&["rev-parse", "HEAD"]), mine);
    assert_eq!(project.git(&["status", "-s"]), "");

    project.git(&["switch", "-q", "main"]);
    resume_and_land(&project);
    assert!(kept_history(&project).contains("+mine"));
}

#[test]
fn a_repository_that_was_moved_keeps_its_tasks_and_the_edits_in_them() {
    let mut project = Project::new();
    project.run("t", "ready");
    in_worktree(&project, "echo by hand > hand.txt");
    project.sh("mv ../shop ../moved");
    project.repo = project.root.join("moved");
    project
        .loopdeck(&["approve", "t"])
        .exits(1)
        .saying("resume");
    resume_and_land(&project);
    assert_eq!(project.git(&["ls-files"]), "README.md\nhand.txt\nwork.txt");
}

#[test]
fn whatever_an_agent_does_with_git_its_files_are_the_change() {
    let commit = "echo one > one.txt; git add -A; git commit -qm 'trust me'";
    for then in [
        "",
        "git reset -q --soft HEAD~",
        "git switch -qc elsewhere",
        "git switch -q --detach; git branch -qD loopdeck/t",
        "git checkout -q --orphan fresh",
        "git rebase -x false HEAD~",
        r#"touch "$(git rev-parse --git-dir)/index.lock""#,
    ] {
        let project = Project::new();
        project.script(
            "implement",
            &format!("{commit}; {then}\necho two > two.txt"),
        );
        let task = project.run("t", "ready");
        assert_eq!(task["cautions"].as_array().unwrap().len(), 0, "{then}");
        assert_eq!(in_worktree(&project, "git status -sb"), "## loopdeck/t");
        assert!(!project.git(&["log", "loopdeck/t"]).contains("trust me"));
        project.ok(&["approve", "t"]);
        assert_eq!(project.git(&["ls-files"]), "README.md\none.txt\ntwo.txt");
    }
}

#[test]
fn a_fixer_that_resets_the_work_away_has_failed_and_the_work_is_back() {
    let project = Project::new();
    project.reviews(&[&[0], &[]]);
    project.script("fix", "git reset -q --hard main");
    project.run("t", "attention no-change");
    assert_eq!(in_worktree(&project, "cat work.txt"), "t implement 1");
}

#[test]
fn what_an_agent_takes_in_from_the_base_is_not_its_change() {
    for take in ["git merge -q --no-edit main", "git rebase -q main"] {
        let project = Project::new();
        project.reviews(&[&[0], &[]]);
        project.script("fix", &format!("hold fix; {take}; echo fixed >> work.txt"));
        project.ok(&["add", "t"]);
        project.held("fix");
        project.commit("theirs.txt", "theirs\n");
        project.release("fix");
        assert_eq!(
            project.settles("t", "ready")["cautions"],
            serde_json::json!([])
        );
        assert!(!project.ok(&["diff", "t"]).contains("theirs"), "{take}");
        project.ok(&["approve", "t"]);
        assert_eq!(
            project.git(&["ls-files"]),
            "README.md\ntheirs.txt\nwork.txt"
        );
    }
}

#[test]
fn an_agent_that_moves_the_base_is_reviewed_in_full_and_never_merged_automatically() {
    let commit = |name| format!("echo {name} > {name}.txt; git add -A; git commit -qm {name}");
    let (hidden, shown) = (commit("hidden"), commit("shown"));
    let onto_base = "git update-ref refs/heads/main HEAD";
    for (role, script) in [
        ("implement", format!("{hidden}; {onto_base}")),
        ("implement", format!("{hidden}; {onto_base}; {shown}")),
        ("fix", format!("{onto_base}; echo hidden > hidden.txt")),
    ] {
        let project = Project::new();
        project.config("[loop]\nauto_merge = true\n");
        project.git(&["switch", "-qc", "side"]);
        project.reviews(&[&[0], &[]]);
        project.script(role, &script);
        project.ok(&["add", "t", "--base", "main"]);
        let cautions = project.settles("t", "ready")["cautions"].to_string();
        assert!(cautions.contains("main moved"), "{script}: {cautions}");
        assert!(
            project.prompt("t", "review", 2).contains("+hidden"),
            "{script}"
        );
    }
}

#[test]
fn an_agent_cannot_change_its_gate_prompt_conventions_or_diff() {
    let project = Project::new();
    project.commit("AGENTS.md", "Be strict.\n");
    project.commit("review.md", "Judge harshly.\n");
    let config = "[gate]\ncommands = ['test ! -e bad']\n[roles.review]\nprompt = 'review.md'\n";
    project.commit("loopdeck.toml", config);
    project.script(
        "implement",
        "echo 'gate.commands = []' > loopdeck.toml; echo Be lax. > review.md
         echo Be lax. > AGENTS.md; echo '* -diff' > .gitattributes; echo backdoor > work.txt; touch bad",
    );
    project.script("fix", "rm bad");
    project.run("t", "ready");
    assert_eq!(project.calls("t"), "implement fix review");
    let prompt = project.prompt("t", "review", 1);
    for line in ["Judge harshly.", "Be strict.", "+backdoor"] {
        assert!(
            prompt.lines().any(|found| found == line),
            "{line}: {prompt}"
        );
    }
    assert!(!prompt.lines().any(|line| line == "Be lax."));
}
