//! The merge queue: only a tree that passed the gate lands, as the user's own commit.

use std::process::Stdio;

use crate::harness::*;

const OWN_FILE: &str = r#"echo "$LOOPDECK_TASK" > "$LOOPDECK_TASK.txt""#;

/// The gate is this script, which runs in the worktree and can `hold` like an agent.
fn set_gate(project: &Project, script: &str) {
    project.script("gate", script);
    project.config("[gate]\ncommands = ['sh \"$T/agent.sh\"']\n[limits]\nmax_parallel = 8\n");
}

fn tip(project: &Project) -> String {
    project.git(&["rev-parse", "main"])
}

#[test]
fn the_gate_runs_again_only_on_a_tree_that_it_has_not_passed() {
    let project = Project::new();
    project.script("implement", OWN_FILE);
    set_gate(&project, r#"git write-tree >> "$T/gated""#);
    project.run("a", "ready");
    project.run("b", "ready");
    project.ok(&["approve", "a"]);
    project.ok(&["approve", "b"]);
    assert_eq!(project.calls("a"), "implement gate review");
    assert_eq!(project.calls("b"), "implement gate review gate");
    let landed = project.git(&["rev-parse", "main^{tree}"]);
    assert_eq!(project.get("gated").lines().last(), Some(&*landed));
    assert_eq!(project.git(&["ls-files"]), "README.md\na.txt\nb.txt");
}

#[test]
fn of_two_that_fail_together_the_second_gets_the_failure_to_fix() {
    let project = Project::new();
    project.script("implement", OWN_FILE);
    set_gate(
        &project,
        "if [ -e a.txt ] && [ -e b.txt ]; then echo a and b clash; exit 1; fi",
    );
    project.run("a", "ready");
    project.run("b", "ready");
    project.ok(&["approve", "a"]);
    let green = tip(&project);
    project.loopdeck(&["approve", "b"]).exits(3);
    assert_eq!(project.state("b"), "attention merge-gate");
    assert_ne!(project.loopdeck(&["approve", "b", "--force"]).code, 0);
    assert_eq!(tip(&project), green);

    project.script("fix", "test -e a.txt && mv b.txt c.txt");
    project.ok(&["resume", "b"]);
    project.settles("b", "ready");
    assert!(project.prompt("b", "fix", 1).contains("a and b clash"));
    assert!(!project.ok(&["diff", "b"]).contains("a.txt"));
    project.ok(&["approve", "b"]);
    assert_eq!(project.git(&["ls-files"]), "README.md\na.txt\nc.txt");
}

#[test]
fn a_base_that_moves_during_the_gate_is_merged_again_three_times_at_most() {
    let project = Project::new();
    set_gate(
        &project,
        r#"if [ -e "$T/busy" ] && [ "$N" -le 6 ]; then
             cd "$T/shop"; echo $N > n.txt; git add n.txt; git commit -qm "Move $N"
           else git write-tree > "$T/gated"; fi"#,
    );
    project.run("t", "ready");
    project.commit("n.txt", "1\n");
    project.put("busy", "");
    project.loopdeck(&["approve", "t"]).exits(1).saying("moved");
    assert_eq!(project.state("t"), "ready");
    assert_eq!(project.read("n.txt"), "5\n");

    project.ok(&["approve", "t"]);
    assert_eq!(project.git(&["log", "-2", "--format=%s"]), "t\nMove 6");
    assert_eq!(
        project.get("gated").trim(),
        project.git(&["rev-parse", "main^{tree}"])
    );
}

#[test]
fn a_conflict_is_resolved_gated_reviewed_and_approved_anew() {
    let project = Project::new();
    project.run("a", "ready");
    project.run("b", "ready");
    project.ok(&["approve", "a"]);
    let before = tip(&project);
    project
        .loopdeck(&["approve", "b"])
        .exits(3)
        .saying("work.txt");
    assert_eq!(project.state("b"), "attention conflict");

    // The first attempt leaves the markers in.
    project.script(
        "resolve",
        "grep -q '^<<<<<<< ' work.txt || exit 1; [ $N = 1 ] || echo both > work.txt",
    );
    project.ok(&["resume", "b"]);
    project.settles("b", "ready");
    assert_eq!(
        project.calls("b"),
        "implement review resolve resolve review"
    );
    assert_eq!(tip(&project), before);
    project.ok(&["approve", "b"]);
    assert_eq!(project.read("work.txt"), "both\n");
    assert_eq!(project.git(&["rev-parse", "main^@"]), before);
}

#[test]
fn conflict_markers_never_land() {
    let project = Project::new();
    project.script(
        "implement",
        r"printf '<<<<<<< a\nx\n=======\ny\n>>>>>>> b\n' > work.txt",
    );
    project.run("t", "ready");
    let refused = project.loopdeck(&["approve", "t", "--force"]);
    refused.exits(1).saying("work.txt");
    assert_eq!(project.git(&["ls-files"]), "README.md");
}

#[test]
fn twenty_approvals_at_once_leave_every_commit_green() {
    let project = Project::new();
    // Tasks 0 to 3 write the same file. Any two of 4 to 7 fail the gate together.
    project.script(
        "implement",
        r#"case $LOOPDECK_TASK in t[0-3]) f=same ;; t[4-7]) f=$LOOPDECK_TASK.only ;; *) f=$LOOPDECK_TASK ;; esac
           echo $LOOPDECK_TASK > $f"#,
    );
    set_gate(&project, "set -- *.only; test $# = 1");
    let ids: Vec<String> = (0..20).map(|n| format!("t{n}")).collect();
    for id in &ids {
        project.ok(&["add", id]);
    }
    project.ok(&["wait"]);
    let approve = |id| {
        let mut command = project.command(LOOPDECK);
        command.args(["approve", id]).stdout(Stdio::piped());
        command.stderr(Stdio::piped()).spawn().unwrap()
    };
    let approvals: Vec<_> = ids.iter().map(String::as_str).map(approve).collect();
    let mut states = Vec::new();
    for (id, approval) in ids.iter().zip(approvals) {
        let ran = Ran::from(approval.wait_with_output().unwrap());
        let state = project.state(id);
        ran.exits(if state == "merged" { 0 } else { 3 });
        states.push(state);
    }
    let tally = |state| states.iter().filter(|found| *found == state).count();
    let outcomes = ["merged", "attention conflict", "attention merge-gate"];
    assert_eq!(outcomes.map(tally), [14, 3, 3]);
    let commits = project.git(&["rev-list", "main"]);
    assert_eq!(commits.lines().count(), 15);
    for commit in commits.lines() {
        let files = project.git(&["ls-tree", "--name-only", commit]);
        assert!(files.matches(".only").count() <= 1, "{files}");
    }
    assert_eq!(project.git(&["ls-files"]).lines().count(), 15);
    assert_eq!(project.git(&["status", "-s"]), "?? loopdeck.toml");
}

#[test]
fn approvals_land_in_the_order_given() {
    let project = Project::new();
    project.script("implement", OWN_FILE);
    set_gate(&project, r#"[ ! -e moved ] || hold queue"#);
    for id in ["a", "b", "c"] {
        project.run(id, "ready");
    }
    project.commit("moved", "");
    let approvals = ["c", "a", "b"].map(|id| {
        let mut command = project.command(LOOPDECK);
        let approval = command.args(["approve", id]).stderr(Stdio::null()).spawn();
        eventually("the approval", || project.state(id) == "merging");
        approval.unwrap()
    });
    project.release("queue");
    for mut approval in approvals {
        assert!(approval.wait().unwrap().success());
    }
    assert_eq!(project.git(&["log", "-3", "--format=%s"]), "b\na\nc");
}

#[test]
fn the_merge_strategy_keeps_the_rounds_with_or_without_hooks() {
    let project = Project::new();
    project.config("[merge]\nstrategy = 'merge'\n");
    project.script("implement", OWN_FILE);
    for id in ["plain", "hooked"] {
        let head = project.run(id, "ready")["head"]
            .as_str()
            .unwrap()
            .to_owned();
        let parents = format!("{}\n{head}", tip(&project));
        project.ok(&["approve", id]);
        assert_eq!(project.git(&["rev-parse", "main^@"]), parents);
        project.hook("pre-commit", "true");
    }
}

#[test]
fn a_failing_commit_hook_is_a_red_gate_and_a_passing_one_has_its_say() {
    let project = Project::new();
    project.hook(
        "pre-commit",
        "! git diff --cached | grep implement || { echo wrong word; exit 1; }",
    );
    project.hook("commit-msg", r#"echo "Change-Id: I1" >> "$1""#);
    project.hook("post-merge", r#"touch "$T/post-merge""#);
    project.run("t", "ready");
    project.loopdeck(&["approve", "t"]).exits(3).saying("hook");
    assert_eq!(project.state("t"), "attention merge-gate");
    assert_eq!(project.git(&["ls-files"]), "README.md");

    project.script("fix", "echo better > work.txt");
    project.ok(&["resume", "t"]);
    project.settles("t", "ready");
    assert!(project.prompt("t", "fix", 1).contains("wrong word"));
    project.ok(&["approve", "t"]);
    let message = project.git(&["log", "-1", "--format=%B"]);
    assert!(
        message.ends_with("Loopdeck-Task: t\nChange-Id: I1"),
        "{message}"
    );
    assert!(project.root.join("post-merge").exists());
}

#[test]
fn what_a_hook_changes_is_gated_before_it_lands() {
    let project = Project::new();
    set_gate(&project, "! grep -q broken work.txt");
    project.hook("pre-commit", "echo broken > work.txt; git add work.txt");
    project.run("t", "ready");
    project.loopdeck(&["approve", "t"]).exits(3);
    assert_eq!(project.git(&["ls-files"]), "README.md");
}

#[test]
fn an_agent_cannot_switch_off_a_tracked_hook() {
    let project = Project::new();
    project.git(&["config", "core.hooksPath", ".githooks"]);
    project.hook("pre-commit", "test ! -e work.txt");
    project.sh("git add -A; git commit -qm hooks");
    project.script("implement", "rm -r .githooks; echo x > work.txt");
    project.run("t", "ready");
    project.loopdeck(&["approve", "t"]).exits(3).saying("hook");
}

#[test]
fn a_missing_key_or_name_is_a_refusal() {
    let project = Project::new();
    project.put("home/.gitconfig", "[user]\nuseConfigOnly = true\n");
    project.run("t", "ready");
    project
        .loopdeck(&["approve", "t"])
        .exits(1)
        .saying("user.name");
    project.sh(
        r#"git config user.name Ada; git config user.email ada@example.com
                  git config gpg.format ssh; git config user.signingKey "$T/key"
                  git config commit.gpgSign true"#,
    );
    project.loopdeck(&["approve", "t"]).exits(1).saying("sign");
    assert_eq!(project.state("t"), "ready");
}

#[test]
#[ignore = "needs ssh-keygen"]
fn what_lands_is_signed_with_or_without_hooks() {
    let project = Project::new();
    project.run("t", "ready");
    project.sh(
        r#"git config user.name Ada; git config user.email ada@example.com
                  git config gpg.format ssh; git config user.signingKey "$T/key"
                  git config commit.gpgSign true"#,
    );
    project.sh(r#"ssh-keygen -q -t ed25519 -N '' -f "$T/key"
                  echo "ada@example.com $(cat "$T/key.pub")" > "$T/signers"
                  git config gpg.ssh.allowedSignersFile "$T/signers""#);
    project.ok(&["approve", "t"]);
    project.hook("pre-commit", "true");
    project.run("hooked", "ready");
    project.ok(&["approve", "hooked"]);
    let signed = project.git(&["log", "-2", "--format=%G? %an %cn"]);
    assert_eq!(signed, "G Ada Ada\nG Ada Ada");
}

#[test]
fn a_rewritten_base_does_not_get_its_old_commits_back() {
    let project = Project::new();
    project.commit("mistake.txt", "secret\n");
    project.run("t", "ready");
    project.git(&["reset", "-q", "--hard", "HEAD~"]);
    project.config("[merge]\nstrategy = 'merge'\n");
    project
        .loopdeck(&["approve", "t"])
        .exits(1)
        .saying("rewritten");
    project.config("");
    project.ok(&["approve", "t"]);
    assert_eq!(project.git(&["ls-files"]), "README.md\nwork.txt");
}

#[test]
fn a_missing_base_is_a_refusal_and_a_change_already_there_adds_nothing() {
    let project = Project::new();
    project.run("t", "ready");
    project.git(&["branch", "-m", "renamed"]);
    project.loopdeck(&["approve", "t"]).exits(1).saying("main");
    project.sh("git branch -m main; git merge -q --squash loopdeck/t; git commit -qm 'By hand'");
    let before = tip(&project);
    project.ok(&["approve", "t"]);
    assert_eq!(
        (project.state("t"), tip(&project)),
        ("merged".into(), before)
    );
}

#[test]
fn discarding_and_cleaning_keep_the_work_and_touch_nothing_of_the_users() {
    let project = Project::new();
    project.sh("git worktree add -q ../mine; git worktree add -q ../away; rm -r ../away");
    let head = project.run("t", "ready")["head"]
        .as_str()
        .unwrap()
        .to_owned();
    project.run("open", "ready");
    let worktree = project.worktree("t");
    project.put(worktree.join("by-hand.txt"), "precious\n");
    let said = project.loopdeck(&["reject", "t", "--discard"]).exits(0).err;
    assert_eq!(project.state("t"), "discarded");
    assert!(!worktree.exists());

    let cleaned = project.loopdeck(&["clean"]).exits(0);
    assert!((cleaned.out + &cleaned.err).contains(" kB"));
    project.sh("git reflog expire --expire=now --all; git -c gc.worktreePruneExpire=never gc -q --prune=now");
    project.git(&["cat-file", "-e", &head]);
    let saved = said.split(['`', ' ']).find(|word| word.contains("/saved-"));
    let saved = saved.unwrap_or_else(|| panic!("no way back in: {said}"));
    assert_eq!(
        project.git(&["show", &format!("{saved}:by-hand.txt")]),
        "precious"
    );
    assert_eq!(project.sh("ls .git/worktrees"), "away\nmine\nwork-2");
    project.ok(&["approve", "open"]);
}

#[test]
fn copied_files_are_never_committed() {
    let project = Project::new();
    project.commit(".gitignore", ".env\n");
    project.write(".env", "hunter2\n");
    project.write("local/key.pem", "hunter3\n");
    project.write(".worktreeinclude", "*.pem\n");
    project.config("[worktree]\ncopy = ['.env']\n[merge]\nstrategy = 'merge'\n");
    project.hook("pre-commit", "true");
    project.script(
        "implement",
        "grep -q hunter2 .env && grep -q hunter3 local/key.pem || exit 1
         echo x > work.txt; : > .gitignore; git add -A; git commit -qm everything",
    );
    project.run("t", "ready");
    project.ok(&["approve", "t"]);
    assert!(!project.git(&["log", "-p", "main"]).contains("hunter"));
    assert!(!project.prompt("t", "review", 1).contains("hunter"));
    assert_eq!(project.read(".env"), "hunter2\n");
}
