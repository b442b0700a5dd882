//! Workdirs are reused with their caches, and with nothing else.

use crate::harness::*;
use crate::surviving::{HOLD, kill_runner};

const OWN_FILE: &str = "touch $LOOPDECK_TASK.txt";

fn cached(config: &str) -> Project {
    let project = Project::new();
    project.write("src/a.txt", "a\n");
    project.commit(".gitignore", "target/\n.next\n*.log\n.env\nloopdeck.toml\n");
    project.sh("git add src; git commit -qm src");
    project.config(&format!(
        "worktree.cache = ['target', 'web/.next/cache', 'empty']\n{config}"
    ));
    project.script("implement", OWN_FILE);
    project
}

#[test]
fn the_next_task_gets_the_same_path_and_its_caches_and_nothing_else() {
    let project = cached("");
    project.script(
        "implement",
        "mkdir -p target empty web/.next/cache ro/x; touch target/built a.log web/.next/page .env web/.next/cache/c
         touch ro/x/y.log; chmod 500 ro/x; git init -q src; echo changed > src/a.txt; touch new
         git update-index --skip-worktree README.md; echo x > README.md; git update-ref refs/worktree/x HEAD",
    );
    project.run("a", "ready");
    let path = project.worktree("a");
    project.ok(&["reject", "a", "--discard"]);
    assert!(!path.exists());
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);

    let look = "{ ls -A . src target web/.next; cat src/a.txt README.md; git for-each-ref refs/worktree; } > $T/saw";
    project.script("implement", &format!("{look}; {OWN_FILE}"));
    project.run("b", "ready");
    assert_eq!(project.worktree("b"), path);
    assert_eq!(
        project.get("saw").replace('\n', " "),
        ".: .git .gitignore README.md src target web  src: a.txt  target: built  web/.next: cache a # shop "
    );
    assert_eq!(
        project.git(&["diff", "--name-only", "main", "loopdeck/b"]),
        "b.txt"
    );

    // The first task no longer has a say in that folder.
    assert!(project.show("a")["worktree"].is_null());
    project.ok(&["clean"]);
    project.ok(&["approve", "b"]);
}

#[test]
fn a_gate_keeps_its_own_cache_and_never_gets_an_agents() {
    let project =
        cached("gate.commands = ['mkdir -p target; ls target >> $T/saw; touch target/gate']");
    project.script(
        "implement",
        &format!("mkdir -p target; touch target/agent; {OWN_FILE}"),
    );
    for id in ["a", "b", "c"] {
        project.run(id, "ready");
        project.ok(&["approve", id]);
    }
    assert_eq!(project.get("saw"), "gate\ngate\n");
}

#[test]
fn the_pool_keeps_as_many_as_it_is_told_and_clean_shows_and_frees_them() {
    for (size, kept) in [(0, ""), (1, "gate-1"), (9, "gate-1 work-1 work-2")] {
        let project = cached(&format!("worktree.pool = {size}"));
        project.run("a", "ready");
        project.run("b", "ready");
        let idle = project.worktree("a").with_file_name(".idle");
        let names = || project.sh(&format!("echo $(ls {} 2> /dev/null)", idle.display()));
        project.ok(&["approve", "a"]);
        project.ok(&["approve", "b"]);
        let said = project.ok(&["clean"]);
        assert_eq!(said.contains("idle workdir"), size > 0, "{said}");
        project.ok(&["clean", "--pool", "--dry-run"]);
        assert_eq!(names(), kept);
        project.ok(&["clean", "--pool"]);
        assert_eq!(names(), "");
        project.run("c", "ready");
    }
}

#[test]
fn a_spoilt_idle_workdir_is_mended_or_replaced() {
    for spoil in [
        "rm -r $idle/*",
        "for d in $idle/*; do echo bad > $d/src/a.txt; touch $d/stray.log; done",
        "for f in .git/loopdeck/workdirs/*.index; do echo junk > $f; done",
    ] {
        let project = cached("gate.commands = ['grep -qx a src/a.txt && [ ! -e stray.log ]']");
        project.run("a", "ready");
        let idle = project.worktree("a").with_file_name(".idle");
        project.ok(&["approve", "a"]);
        project.sh(&format!("idle={}; {spoil}", idle.display()));
        assert_eq!(lines(&project.run("b", "ready"), "cautions"), "");
        assert_eq!(
            project.git(&["diff", "--name-only", "main", "loopdeck/b"]),
            "b.txt"
        );
    }
}

#[test]
fn new_attributes_reach_files_that_did_not_change() {
    let project = cached("gate.commands = ['wc -c < src/a.txt >> $T/sizes']");
    project.run("a", "ready");
    project.commit(".gitattributes", "src/* text eol=crlf\n");
    project.run("b", "ready");
    assert_eq!(project.get("sizes").replace(' ', ""), "2\n3\n");
}

#[test]
fn undo_gets_a_workdir_although_its_old_one_is_anothers() {
    let project = cached("");
    project.run("a", "ready");
    let path = project.worktree("a");
    project.ok(&["approve", "a"]);
    project.run("b", "ready");
    project.ok(&["undo", "a"]);
    assert_eq!(project.worktree("b"), path);
    assert!(project.worktree("a").join("a.txt").exists() && path.join("b.txt").exists());
    project.ok(&["approve", "a"]);
    assert!(path.join("b.txt").exists());
}

#[test]
fn a_gates_workdir_comes_back_when_its_runner_is_killed() {
    let project = cached("gate.commands = ['. $T/gate.sh']");
    project.put(
        "gate.sh",
        &format!("{HOLD}pwd >> $T/where; [ ! -e x.log ] && touch x.log && once gate"),
    );
    project.ok(&["add", "t"]);
    project.held("gate");
    kill_runner(&project, "t");
    project.ok(&["resume", "t"]);
    assert_eq!(lines(&project.settles("t", "ready"), "cautions"), "");
    assert_eq!(project.sh("sort -u $T/where").lines().count(), 1);
}

#[test]
fn setup_runs_again_on_a_clean_folder_when_its_inputs_change() {
    let project = Project::new();
    project.commit(".gitignore", "deps/\n*.log\n");
    project.commit("pins", "1\n");
    project.config("worktree.setup = ['mkdir deps && cp pins deps && pwd >> $T/setups']");
    project.reviews(&[&[0], &[1], &[]]);
    project.script("implement", "echo 2 > pins; touch notes.log work.txt");
    project.script("fix", "test -e notes.log && cat deps/pins >> work.txt");
    assert_eq!(lines(&project.run("t", "ready"), "cautions"), "");
    assert_eq!(project.git(&["show", "loopdeck/t:work.txt"]), "2\n2");
    assert_eq!(project.get("setups").matches("work-1").count(), 2);
}

#[test]
fn a_change_that_breaks_setup_goes_to_the_fixer() {
    let project = Project::new();
    project.commit("pins", "good\n");
    project.config("worktree.setup = ['grep good pins || { echo no such version; false; }']");
    project.script("implement", "echo bad > pins");
    project.script("fix", "echo very good > pins");
    project.run("t", "ready");
    assert_says(&project.prompt("t", "fix", 1), "no such version");
}

#[test]
fn a_copy_keeps_its_time_and_is_never_newer_than_the_sources() {
    let gate = "[ src/a.txt -nt target/out ] && [ ! target/out -nt $T/shop/target/out ]";
    let project = cached(&format!(
        "worktree.copy = ['target']\ngate.commands = ['{gate}']"
    ));
    for id in ["cold", "warm"] {
        project.write("target/out", id);
        project.run(id, "ready");
        assert_eq!(project.calls(id), "implement review");
        project.ok(&["approve", id]);
    }
}

#[test]
fn a_command_in_a_workdir_uses_the_users_config() {
    let mut project = cached("");
    project.script(
        "implement",
        "echo 'agent = \"nobody\"' > loopdeck.toml; touch new",
    );
    project.run("t", "ready");
    project.repo = project.worktree("t");
    project.ok(&["doctor"]);
}

#[test]
fn init_writes_the_setup_for_each_lock_file() {
    let project = Project::new();
    project.write("uv.lock", "name = \"pytest\"\n");
    project.write("package.json", r#"{"devDependencies": {}}"#);
    project.write("package-lock.json", "{}");
    project.ok(&["init"]);
    assert_says(
        &project.read("loopdeck.toml"),
        r#"setup = ["uv sync --frozen", "npm ci"]"#,
    );
}

#[test]
fn a_reused_workdir_holds_exactly_the_new_commit() {
    let project = cached("");
    let odd = r#"mkdir -p 'a/é "b"/c' d/e kept; touch 'a/é "b"/c/é	f' d/e/f g kept/h"#;
    project.sh(&format!("{odd}; git add -A; git commit -qm odd"));
    project.run("a", "ready");
    let path = project.worktree("a");
    project.ok(&["reject", "a", "--discard"]);
    let idle = (path.with_file_name(".idle")).join(path.file_name().unwrap());
    project.sh(&format!(
        "(cd '{}'; touch d/e/stray.log; cd a/*/c; touch stray.log)
         git rm -qr d g; touch d; mkdir g; touch g/new; git add -A; git commit -qm kinds",
        idle.display()
    ));
    let look = "git status --porcelain --ignored > $T/saw";
    project.script("implement", &format!("{look}; {OWN_FILE}"));
    project.run("b", "ready");
    assert_eq!(project.worktree("b"), path);
    assert_eq!(project.get("saw"), "");
}

#[test]
fn a_reused_workdir_has_what_a_new_one_would() {
    let look = "{ ls -lA . src | cut -c1-10; cat src/a.txt README.md; } > $T/$LOOPDECK_TASK 2>&1";
    for (before, agent, between) in [
        (
            "git sparse-checkout set other",
            "",
            "git sparse-checkout disable",
        ),
        ("true", "git sparse-checkout set other", "true"),
        ("true", "", "git config core.autocrlf true"),
        ("true", "chmod 400 README.md; chmod 700 src", "true"),
    ] {
        let project = cached("");
        project.sh(before);
        project.script("implement", &format!("{agent}\n{OWN_FILE}"));
        project.run("first", "ready");
        project.ok(&["reject", "first", "--discard"]);
        project.sh(between);
        project.script("implement", &format!("{look}; {OWN_FILE}"));
        project.run("warm", "ready");
        project.run("cold", "ready");
        assert_eq!(
            project.get("warm"),
            project.get("cold"),
            "{before}; {agent}; {between}"
        );
    }
}
