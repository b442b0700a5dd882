//! A base that other people push to.

use crate::harness::*;
use crate::pty::Terminal;

/// A project whose `main` tracks the bare `$T/remote.git`, and a teammate's clone in `$T/mate`.
fn team(config: &str) -> Project {
    let project = Project::new();
    project.sh(
        r#"git init -q --bare -b main "$T/remote.git"; git remote add origin "$T/remote.git"
           git push -qu origin main; git clone -q "$T/remote.git" "$T/mate"
           echo loopdeck.toml >> .git/info/exclude"#,
    );
    project.config(config);
    project.script("implement", "echo $LOOPDECK_TASK > $LOOPDECK_TASK.txt");
    project
}

fn mate_pushes(file: &str) -> String {
    format!(
        r#"(unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE; cd "$T/mate"; git pull -q --rebase; echo mate >> {file}; git add .; git commit -qm "Mate writes {file}"; git push -q)"#
    )
}

fn on_remote(project: &Project, command: &str) -> String {
    project.sh(&format!(r#"cd "$T/remote.git"; {command}"#))
}

fn remote_hook(project: &Project, name: &str, body: &str) {
    project.put(
        format!("remote.git/hooks/{name}"),
        &format!("#!/bin/sh\n{body}\n"),
    );
    on_remote(project, &format!("chmod +x hooks/{name}"));
}

#[test]
fn a_base_that_is_behind_is_named_everywhere() {
    let project = team("");
    project.sh(&mate_pushes("theirs"));
    project.git(&["fetch", "-q"]);
    let lag = "main is 1 commit behind origin/main";
    project.loopdeck(&["add", "one"]).exits(0).saying(lag);
    project.settles("one", "ready");
    assert_says(&project.loopdeck(&["doctor"]).out, lag);
    Terminal::dashboard(&project).sees("1 behind origin/main");
    project.loopdeck(&["approve", "one"]).exits(0).saying(lag);
    assert_eq!(project.read("theirs"), "");
}

#[test]
fn init_fetches_only_where_there_is_an_upstream() {
    for (project, fetches) in [(team(""), true), (Project::new(), false)] {
        project.sh("rm -f loopdeck.toml");
        project.ok(&["init"]);
        let written = project.read("loopdeck.toml");
        assert_eq!(written.contains("\nfetch = true"), fetches, "{written}");
        assert_says(&written, "\nbatch = 8");
    }
}

#[test]
fn with_fetch_a_task_starts_from_and_lands_on_the_later_tip() {
    let project = team("merge.fetch = true");
    project.sh(&mate_pushes("first"));
    project.run("one", "ready");
    assert!(project.worktree("one").join("first").exists());
    project.sh(&mate_pushes("second"));
    project.ok(&["approve", "one"]);
    assert_eq!(
        project.git(&["rev-parse", "main^"]),
        on_remote(&project, "git rev-parse main")
    );
    assert_eq!(project.read("second"), "mate\n");

    project.run("two", "ready");
    assert!(project.worktree("two").join("one.txt").exists());
    project.sh(&mate_pushes("third"));
    project
        .loopdeck(&["approve", "two"])
        .exits(1)
        .saying("have diverged");
    assert_eq!(project.state("two"), "ready");
    project.ok(&["add", "three"]);
    let stopped = project.settles("three", "attention setup");
    assert_says(stopped["summary"].as_str().unwrap(), "have diverged");
    assert_eq!(project.calls("three"), "");

    // The rebase makes the commit of `one` anew.
    project.git(&["pull", "-q", "--rebase"]);
    project.ok(&["add", "four", "--after", "one"]);
    project.settles("four", "ready");
    project.config("merge.push = true");
    project
        .loopdeck(&["approve", "two", "four"])
        .exits(0)
        .saying("pushed to origin/main");
}

#[test]
fn a_landed_task_is_recognised_after_a_squash_with_another_message() {
    let project = team("");
    for id in ["one", "two"] {
        project.run(id, "ready");
        project.ok(&["approve", id]);
    }
    project.sh("git reset -q --soft origin/main; git commit -qm 'Both (#7)'");
    project.ok(&["add", "three", "--after", "one"]);
    project.settles("three", "ready");
    project.sh("git reset -q --hard origin/main");
    project
        .loopdeck(&["approve", "three"])
        .exits(1)
        .saying("does not hold it");
}

#[test]
fn a_push_that_loses_the_race_is_merged_and_gated_again() {
    let project = team("merge.push = true\ngate.commands = ['sh $T/gate']");
    project.put("gate", "test ! -e breaks");
    project.run("one", "ready");
    project.run("two", "ready");
    let race = |file| {
        format!(
            "test -e \"$T/{file}\" && exit 0\ntouch \"$T/{file}\"\n{}",
            mate_pushes(file)
        )
    };
    project.hook("pre-push", &race("harmless"));
    project.ok(&["approve", "one"]);
    assert_eq!(
        on_remote(&project, "git log -2 --format=%s"),
        "one\nMate writes harmless"
    );
    assert_eq!(
        project.git(&["rev-parse", "main"]),
        on_remote(&project, "git rev-parse main")
    );
    project
        .loopdeck(&["undo", "one"])
        .exits(1)
        .saying("has been pushed");

    project.hook("pre-push", &race("breaks"));
    project.loopdeck(&["approve", "two"]).exits(3);
    assert_eq!(
        on_remote(&project, "git log -1 --format=%s"),
        "Mate writes breaks"
    );
    assert_eq!(project.git(&["rev-list", "origin/main..main"]), "");
}

#[test]
fn a_push_that_cannot_be_made_names_the_cause_and_changes_nothing() {
    let project = team("merge.push = true");
    project.run("one", "ready");
    let refused = |cause: &str| {
        let before = project.git(&["rev-parse", "main"]);
        project.loopdeck(&["approve", "one"]).exits(1).saying(cause);
        assert_eq!(project.state("one"), "ready");
        assert_eq!(project.git(&["rev-parse", "main"]), before);
    };
    remote_hook(&project, "pre-receive", "echo protected branch; exit 1");
    refused("protected branch");
    on_remote(&project, "rm hooks/pre-receive");

    project.sh(r#"mv "$T/remote.git" "$T/away""#);
    refused("cannot fetch origin/main");
    let offline = project.run("two", "ready");
    assert_says(&lines(&offline, "notices"), "what was last fetched");
    project.sh(r#"mv "$T/away" "$T/remote.git""#);

    project.commit("private", "not for the team\n");
    refused("loopdeck did not land");
    project.git(&["reset", "-q", "--hard", "origin/main"]);
    project.ok(&["approve", "one"]);
    assert_eq!(
        on_remote(&project, "git ls-tree --name-only main"),
        "README.md\none.txt"
    );
}

#[test]
fn a_remote_that_wants_a_login_is_never_asked_for_one() {
    use std::io::{Read, Write};
    let project = team("merge.push = true");
    project.run("one", "ready");
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/shop.git", server.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            let _ = client.write_all(b"HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"git\"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
    });
    project.git(&["remote", "set-url", "origin", &url]);
    project
        .loopdeck(&["approve", "one"])
        .exits(1)
        .saying("could not read Username");
    assert_eq!(project.state("one"), "ready");
}

#[test]
fn a_crash_around_a_push_lands_each_task_once() {
    for hook in ["pre-receive", "post-receive"] {
        let project = team("merge = { push = true, batch = 8 }");
        let ids = ["a", "b", "c"];
        ids.iter().for_each(|id| drop(project.run(id, "ready")));
        remote_hook(
            &project,
            hook,
            r#"echo $$ > "$T/held.push"; while [ ! -e "$T/go.push" ] && [ -d "$T" ]; do sleep 0.02; done"#,
        );
        let mut approving = project.command(LOOPDECK);
        let mut approving = approving
            .args(["approve", "a", "b", "c"])
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap();
        eventually("the push", || !project.get("held.push").is_empty());
        let pushing = project.held("push");
        sigkill(project.runner("a").unwrap());
        eventually("the push ends", || !is_alive(pushing));
        project.release("push");
        approving.wait().unwrap();
        project.loopdeck(&["resume", "--all"]);
        ids.iter()
            .for_each(|id| drop(project.settles(id, "merged")));
        assert_eq!(
            on_remote(&project, "git log --format=%s"),
            "c\nb\na\nWrite README.md",
            "{hook}"
        );
        assert_eq!(project.git(&["rev-list", "origin/main...main"]), "");
    }
}

#[test]
fn thirty_tasks_land_while_a_teammate_pushes_and_every_pushed_tip_was_gated() {
    let project = team(
        "limits.max_parallel = 6\nmerge = { push = true, batch = 4 }\ngate.commands = ['sh $T/gate']",
    );
    // The teammate pushes during some gates and just before some pushes, by a seeded draw.
    project.put("draw", &format!(
        "echo >> \"$T/draws\"; n=$(wc -l < \"$T/draws\")\nif [ $(( (n * n * 7919 + 13) % 101 % 4 )) = 0 ]; then {}; fi",
        mate_pushes("theirs")
    ));
    let check = "for f in t*.txt; do test \"$(cat $f).txt\" = $f || exit 1; done";
    project.put("gate", &format!("{check}\ngit rev-parse HEAD^{{tree}} >> \"$T/gated\"\nif [ -e \"$T/landing\" ]; then sh \"$T/draw\"; fi"));
    let ids = Vec::from_iter((0..30).map(|n| format!("t{n}")));
    let entry = |id: &String| format!("[[tasks]]\nid = '{id}'\ntitle = '{id}'\n");
    project.put("tasks.toml", &String::from_iter(ids.iter().map(entry)));
    project.ok(&["run", "--file", "../tasks.toml"]);
    project.hook("pre-push", "sh \"$T/draw\"");
    remote_hook(
        &project,
        "post-receive",
        r#"read old new ref; git log -1 --format='%H %T %s' $new >> "$T/pushed""#,
    );
    project.put("landing", "");
    project.ok(&[
        &["approve"],
        &Vec::from_iter(ids.iter().map(String::as_str))[..],
    ]
    .concat());

    let subjects = on_remote(&project, "git log --reverse --format=%s");
    assert_eq!(
        Vec::from_iter(subjects.lines().filter(|it| it.starts_with('t'))),
        ids
    );
    let pushed = project.get("pushed");
    let (theirs, ours): (Vec<_>, Vec<_>) = pushed.lines().partition(|it| it.contains("Mate"));
    assert!(theirs.len() >= 3 && ours.len() >= 8, "{pushed}");
    for tip in ours {
        let [commit, tree, _] = Vec::from_iter(tip.split(' '))[..] else {
            panic!("{tip}")
        };
        assert_says(&project.get("gated"), tree);
        project.sh(&format!(r#"cd "$T"; rm -rf fresh; git clone -q remote.git fresh; cd fresh; git checkout -q {commit}; {check}"#));
    }
}

#[test]
fn squashing_a_branch_keeps_its_authors() {
    let project = Project::new();
    project.sh(
        "git switch -qc theirs; for who in Ada Test Bo Ada; do echo $who >> names; git add names
         git commit -qm more --author \"$who <$(echo $who | tr A-Z a-z)@example.com>\"; done; git switch -q main",
    );
    project.ok(&["run", "--branch", "theirs", "--id", "one"]);
    project.ok(&["approve", "one"]);
    assert_eq!(
        project.git(&["log", "-1", "--format=%(trailers)"]),
        "Loopdeck-Task: one\nCo-authored-by: Ada <ada@example.com>\nCo-authored-by: Bo <bo@example.com>"
    );
}

#[test]
fn a_kill_after_the_push_has_arrived_tells_the_truth() {
    let project = team("merge = { push = true, batch = 8 }");
    project.run("a", "ready");
    project.run("b", "ready");
    remote_hook(
        &project,
        "post-receive",
        r#"echo $$ > "$T/held.push"; while [ -d "$T" ]; do sleep 0.02; done"#,
    );
    let mut approving = project.command(LOOPDECK);
    let mut approving = approving
        .args(["approve", "a", "b"])
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    eventually("the push", || !project.get("held.push").is_empty());
    project.ok(&["kill", "b"]);
    assert!(approving.wait().unwrap().success());
    assert_eq!(project.git(&["log", "-2", "--format=%s"]), "b\na");
}

#[test]
fn a_branch_is_never_pushed_to_an_upstream_of_another_name() {
    let project = team("merge.push = true");
    project.git(&["switch", "-qc", "idea", "origin/main"]);
    project.run("one", "ready");
    project
        .loopdeck(&["approve", "one"])
        .exits(1)
        .saying("has another name");
    project.git(&["push", "-qu", "origin", "idea"]);
    project.ok(&["approve", "one"]);
    assert_eq!(
        on_remote(&project, "git log -1 --format=%s main"),
        "Write README.md"
    );
}

#[test]
fn a_merge_never_pushes_a_commit_that_was_taken_off_the_base() {
    let project = team("merge = { push = true, strategy = 'merge' }");
    project.commit("private", "not for the team\n");
    project.run("one", "ready");
    project.git(&["reset", "-q", "--hard", "origin/main"]);
    project.sh(&mate_pushes("one.txt"));
    project.script("resolve", "echo both > one.txt");
    project
        .loopdeck(&["approve", "one", "--resolve"])
        .exits(1)
        .saying("squash");
    assert_eq!(
        on_remote(&project, "git log -1 --format=%s"),
        "Mate writes one.txt"
    );
}

#[test]
fn a_merge_never_pushes_what_only_its_parent_stood_on() {
    let project = team("merge.push = true");
    project.commit("secret", "");
    project.run("parent", "ready");
    project.ok(&["add", "child", "--id", "child", "--on", "parent"]);
    project.settles("child", "ready");
    project.git(&["reset", "-q", "--hard", "origin/main"]);
    project.ok(&["approve", "parent"]);
    project.settles("child", "ready");
    project.config("merge = { push = true, strategy = 'merge' }");
    (project.loopdeck(&["approve", "child"]).exits(1)).saying("a merge would push that");
}

/// Kills the task while its push waits, and returns the command that makes that push arrive.
fn with_a_push_cut_off() -> (Project, &'static str) {
    let project = team("merge.push = true");
    project.run("one", "ready");
    let waits = r#"touch "$T/pushing"; while [ -d "$T" ]; do sleep 0.02; done"#;
    remote_hook(&project, "pre-receive", waits);
    let mut approving = project.command(LOOPDECK);
    let approving = approving
        .args(["approve", "one"])
        .stderr(std::process::Stdio::null());
    let mut approving = approving.spawn().unwrap();
    eventually("the push", || project.root.join("pushing").exists());
    project.ok(&["kill", "one"]);
    approving.wait().unwrap();
    remote_hook(&project, "pre-receive", "true");
    (
        project,
        r#"git push -q "$T/remote.git" refs/loopdeck/one/landed:main"#,
    )
}

#[test]
fn a_push_that_arrives_after_its_kill_is_found_before_the_task_is_changed() {
    for more in [&["--discard"][..], &["--reason", "Drop it"]] {
        let (project, arrive) = with_a_push_cut_off();
        project.sh(arrive);
        let rejected = project.loopdeck(&[&["reject", "one"], more].concat());
        rejected.exits(1).saying("it is pushed");
        assert_eq!(project.state("one"), "merged");
    }
}

#[test]
fn a_push_that_arrives_after_a_later_round_stops_that_round_from_landing() {
    let (project, arrive) = with_a_push_cut_off();
    let met = r#"{"verdict": "APPROVE", "findings": [], "criteria": [{"id": "AC1", "status": "met", "evidence": "good.txt"}]}"#;
    project.script("review", &says(met));
    project.script("implement", "mv one.txt good.txt");
    project.ok(&["reject", "one", "--reason", "Rename it"]);
    project.settles("one", "ready");
    project.sh(arrive);
    (project.loopdeck(&["approve", "one"]).exits(1)).saying("pushed after all");
    project.sh("git pull -q; git revert --no-edit HEAD; git push -q");
    project.ok(&["approve", "one"]);
    let files = on_remote(&project, "git ls-tree --name-only main");
    assert_eq!(files, "README.md\ngood.txt");
}

#[test]
fn what_waits_to_be_pushed_is_counted_and_a_landing_says_if_it_will_push() {
    let project = team("merge.fetch = true");
    for id in ["one", "two", "three"] {
        project.ok(&["run", id, "--preset", "default"]);
    }
    (project.loopdeck(&["approve", "one"]).exits(0)).saying("main has 1 commit to push");
    project.config("merge.push = true");
    let mut terminal = Terminal::dashboard(&project);
    terminal.sees("1 to push").sees("a approve").types("a");
    terminal.sees("on main, and push it?").pauses().types("n");
    terminal
        .sees("a approve")
        .types("*a")
        .sees("Land and push 2 tasks?")
        .confirms();
    terminal.until("nothing to push", |it| {
        it.contents().contains("3 merged") && !it.contents().contains("to push")
    });
}

#[test]
fn a_refused_undo_names_what_would_work() {
    let project = team("merge.fetch = true");
    for id in ["one", "two"] {
        project.run(id, "ready");
        project.ok(&["approve", id]);
    }
    (project.loopdeck(&["undo", "one"]).exits(1)).saying("or undo two first");
    project.sh(&mate_pushes("theirs"));
    project.git(&["pull", "-q", "--rebase"]);
    let remade = project.git(&["rev-parse", "--short=8", "main~"]);
    let refused = project.loopdeck(&["undo", "one"]).exits(1);
    assert!(
        refused
            .err
            .ends_with(&format!("`git revert {remade}` takes it back\n"))
    );
}
