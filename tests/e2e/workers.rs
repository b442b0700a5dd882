//! Steps on a `command` worker, which is this machine with another home. `tests/real_tools` has ssh.

use serde_json::{Value, json};

use crate::harness::*;
use crate::pty::Terminal;

const EVERYTHING: &str = "gate.worker = 'far'
roles.plan.worker = 'far'
roles.implement.worker = 'far'
roles.review.worker = 'far'
roles.verify.worker = 'far'
roles.fix.worker = 'far'
roles.resolve.worker = 'far'";

/// Writes `$T/launch`, whose last line starts the worker. What it is sent is copied to `$T/sent`.
fn launch_with(project: &Project, lines: &str) {
    let script = format!(
        "echo $$ > $T/launcher; export HOME=$T/far PLACE=far\nserve() {{ {LOOPDECK} worker; }}\n{lines}"
    );
    project.put("launch", &script);
}

/// `$PLACE` is "far" in the steps that `keys` send to the worker.
fn with_worker(keys: &str, of_worker: &str) -> Project {
    let project = Project::new();
    launch_with(&project, &format!("exec {LOOPDECK} worker"));
    let command = json!(["sh", project.root.join("launch")]);
    project.config(&format!(
        "{keys}\n[workers.far]\nkind = 'command'\ncommand = {command}\nsend_env = ['T', 'SENT_*']\n{of_worker}"
    ));
    project.sh("echo loopdeck.toml >> .git/info/exclude");
    project
}

fn launcher(project: &Project) -> i32 {
    project.get("launcher").trim().parse().unwrap()
}

fn cache(project: &Project, git: &str) -> String {
    project.sh(&format!(
        "git -C $T/far/.local/share/loopdeck/worker/*/repository.git {git}"
    ))
}

#[test]
fn a_whole_loop_runs_there_and_lands_here() {
    let gate = "gate.commands = ['test $PLACE = far && test -e set-up && git rev-parse main v1']";
    let setup = "worktree.setup = ['test $PLACE = far && touch set-up']";
    let project = with_worker(
        &format!("{EVERYTHING}\n{gate}\n{setup}\nloop.plan = 'auto'"),
        "",
    );
    project.git(&["tag", "-am", "First", "v1"]);
    project.script("plan", "echo A plan from $PLACE");
    project.script(
        "implement",
        "echo $PLACE > work.txt; ln -s work.txt link; rm README.md",
    );
    project.script("fix", "echo mended $PLACE >> work.txt; chmod +x work.txt");
    let finding = r#"{"verdict": "REQUEST_CHANGES", "findings": [{"severity": "CRITICAL", "title": "It is terse", "file": "'$PWD'/work.txt", "line": 1}]}"#;
    project.script("review.1", &format!("echo '{finding}'"));
    let task = project.run("one", "ready");
    assert_eq!(
        (counts(&task), &task["cautions"]),
        (json!([1, 0]), &json!([]))
    );
    assert_eq!(task["rounds"][0]["findings"][0]["file"], "work.txt");
    assert_says(&project.prompt("one", "implement", 1), "A plan from far");
    assert_says(
        &project.ok(&["log", "one"]),
        "round 2: fix by script on far",
    );
    project.script("ask", "echo asked $PLACE");
    assert_eq!(project.ok(&["ask", "one", "Where?"]), "asked far");

    project.commit("other", "");
    project.ok(&["approve", "one"]);
    assert_eq!(project.read("work.txt"), "far\nmended far\n");
    let files = project.git(&["ls-tree", "--format=%(objectmode) %(path)", "main"]);
    assert_eq!(files, "120000 link\n100644 other\n100755 work.txt");
}

#[test]
fn only_what_the_config_names_leaves_this_machine() {
    let keys = format!(
        "{EVERYTHING}\nworktree.copy = ['.env', 'secret.pem']\nagents.script.env = {{ OWN_KEY = 'planted-1', SENT_OWN = 'own' }}\nnotify = ': planted-2'"
    );
    let mut project = with_worker(&keys, "send_files = ['.env']");
    launch_with(
        &project,
        "env > $T/sent; while read -r line; do printf '%s\\n' \"$line\" >> $T/sent; printf '%s\\n' \"$line\"; done | serve",
    );
    project
        .env
        .extend([("API_KEY", "planted-3".into()), ("SENT_KEY", "key".into())]);
    project.write(".env", "A=1\n");
    project.write("secret.pem", "planted-4");
    project.script(
        "implement",
        "{ cat .env; ls; echo $SENT_KEY $SENT_OWN; } > work.txt",
    );
    let task = project.run("one", "ready");
    let made = project.git(&[
        "show",
        &format!("{}:work.txt", task["head"].as_str().unwrap()),
    ]);
    assert_eq!(made, "A=1\nREADME.md\nwork.txt\nkey own");
    assert_eq!(
        project.git(&["diff", "--name-only", "main", "loopdeck/one"]),
        "work.txt"
    );
    let sent = project.get("sent");
    assert!(
        sent.contains("SENT_KEY") && !sent.contains("planted") && !sent.contains("cGxhbnRlZC00")
    );
    eventually("no sent file there", || {
        project
            .sh("ls -AR $T/far | grep -x .env || true")
            .is_empty()
    });
    assert_says(&project.ok(&["log", "one"]), "OWN_KEY stays here");
}

#[test]
fn a_second_step_is_sent_only_the_objects_that_it_lacks() {
    let project = with_worker("gate.worker = 'far'", "");
    launch_with(
        &project,
        "while read -r line; do printf '%s\\n' \"$line\" >> $T/sent; printf '%s\\n' \"$line\"; done | serve",
    );
    project.sh("head -c 300000 /dev/urandom > large; git add large; git commit -qm Large");
    project.run("one", "ready");
    assert!(project.get("sent").len() > 400_000);
    project.put("sent", "");
    project.run("two", "ready");
    assert!(project.get("sent").len() < 10_000);
    assert_eq!(
        project.sh("ls $T/far/.local/share/loopdeck/worker/*/workdirs/.idle"),
        "gate-1"
    );
}

#[test]
fn an_agent_s_script_goes_along_if_git_tracks_it_or_the_config_names_it() {
    let keys = "roles.review = { agent = 'own', worker = 'far' }\nagents.own.command = ['sh', './review.sh']";
    let project = with_worker(keys, "");
    project.write("review.sh", &format!("echo $0 >&2\n{}", says(review(&[]))));
    let task = project.run("one", "attention error");
    assert_says(
        task["summary"].as_str().unwrap(),
        "review.sh, which git does not track",
    );
    project.sh("git add review.sh; git commit -qm Review");
    project.run("two", "ready");
    assert_says(
        &project.ok(&["log", "two"]),
        "/far/.local/share/loopdeck/worker/",
    );
}

#[test]
fn a_large_diff_is_a_file_there() {
    let project = with_worker("roles.review.worker = 'far'", "");
    project.script(
        "implement",
        "awk 'BEGIN { for (i = 0; i < 90000; i++) print \"line\", i }' > work.txt",
    );
    let read = r#"grep -q "$LOOPDECK_SCRATCH/change.diff" $T/prompts/one.review.1 && grep -q '^+line 89999' "$LOOPDECK_SCRATCH/change.diff" || exit 1"#;
    project.script("review", &format!("{read}\n{}", says(review(&[]))));
    project.run("one", "ready");
}

#[test]
fn a_step_shows_where_it_runs_or_waits_and_its_log_is_live() {
    let project = with_worker("roles.implement.worker = 'far'", "max_parallel = 1");
    project.script(
        "implement",
        "echo thinking hard; hold $LOOPDECK_TASK; echo a > work.txt",
    );
    project.ok(&["add", "one"]);
    project.held("one");
    project.ok(&["add", "two"]);
    let step = |waiting| json!([{"kind": "implement", "agent": "script", "worker": "far", "host": null, "waiting": waiting}]);
    eventually("the second waits", || {
        project.show("two")["steps"] == step(true)
    });
    assert_eq!(project.show("one")["steps"], step(false));
    assert_says(&project.ok(&["list"]), "Round 1: implement waits for far");
    eventually("the log", || {
        project.ok(&["log", "one"]).contains("thinking hard")
    });
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .resize(160, 30)
        .sees("on far")
        .sees("waits for far")
        .sees("waiting")
        .sees("script on far");
    assert!(!project.root.join("held.two").exists());
    project.release("one");
    project.release("two");
    assert_eq!(project.settles("two", "ready")["steps"], json!([]));
}

#[test]
fn a_message_reaches_a_maker_there_once_and_its_edits_stay() {
    let project = with_worker("roles.implement.worker = 'far'", "");
    project.script(
        "implement",
        "echo try $N >> work.txt; [ $N = 2 ] || hold first",
    );
    project.ok(&["add", "one"]);
    let agent = project.held("first");
    project.ok(&["tell", "one", "Mind the zebra", "--now"]);
    let task = project.settles("one", "ready");
    assert!(!is_alive(agent));
    assert_eq!(
        project
            .prompt("one", "implement", 2)
            .matches("zebra")
            .count(),
        1
    );
    assert_eq!(task["messages"][0]["delivered"], true);
    assert_says(&project.ok(&["diff", "one"]), "+try 1\n+try 2");
}

#[test]
fn a_kill_ends_the_agent_there_and_brings_its_edits_back() {
    let project = with_worker("roles.implement.worker = 'far'", "");
    project.script(
        "implement",
        "echo try $N >> work.txt; [ $N = 2 ] || hold first",
    );
    project.ok(&["add", "one"]);
    let agent = project.held("first");
    project.ok(&["kill", "one"]);
    assert_eq!(project.state("one"), "killed");
    assert!(!is_alive(agent));
    eventually("the worker's end", || !is_alive(launcher(&project)));
    assert_eq!(cache(&project, "for-each-ref refs/loopdeck"), "");
    project.ok(&["resume", "one"]);
    project.settles("one", "ready");
    assert_says(&project.ok(&["diff", "one"]), "+try 1\n+try 2");
}

#[test]
fn when_the_runner_dies_the_agent_ends_and_its_edits_are_kept_there() {
    let project = with_worker("roles.implement.worker = 'far'", "");
    project.script(
        "implement",
        "echo try $N >> work.txt; [ $N = 2 ] || hold first",
    );
    project.ok(&["add", "one"]);
    let agent = project.held("first");
    sigkill(project.runner("one").unwrap());
    eventually("the end of all there", || {
        !is_alive(agent) && !is_alive(launcher(&project))
    });
    let kept = cache(
        &project,
        "for-each-ref --format='%(refname)' refs/loopdeck/one",
    );
    assert_eq!(cache(&project, &format!("show {kept}:work.txt")), "try 1");
    project.ok(&["resume", "one"]);
    project.settles("one", "ready");
}

#[test]
fn a_worker_that_dies_or_is_shut_down_is_a_failed_step_and_no_verdict() {
    let gate =
        r#"gate.commands = ['test -e $T/held.gate || { echo $$ > $T/held.gate; sleep 600; }']"#;
    let project = with_worker(&format!("{EVERYTHING}\n{gate}"), "");
    project.script(
        "implement",
        "echo try $N >> work.txt; [ $N = 2 ] || hold maker",
    );
    project.script(
        "review",
        &format!("[ $N = 2 ] || hold reviewer\n{}", says(review(&[]))),
    );
    project.ok(&["add", "one"]);
    for (step, signal) in [("maker", "TERM"), ("gate", "KILL"), ("reviewer", "KILL")] {
        eventually(step, || project.get(format!("held.{step}")).ends_with('\n'));
        let process = project.held(step);
        project.sh(&format!("kill -{signal} {}", launcher(&project)));
        eventually("its end", || !is_alive(process));
    }
    let task = project.settles("one", "ready");
    assert_eq!((counts(&task), &task["cautions"]), (json!([0]), &json!([])));
    assert_eq!(project.calls("one"), "implement implement review review");
    assert_says(&project.ok(&["diff", "one"]), "+try 1\n+try 2");
    let log = project.ok(&["log", "one"]);
    assert_says(&log, "far: it was stopped there by a signal");
    assert_says(
        &log,
        "far: the connection closed, and sh was ended by SIGKILL",
    );
}

#[test]
fn a_worker_that_cannot_serve_stops_the_task_with_the_cause_and_nothing_runs_here() {
    let keys = "gate = { worker = 'far', commands = ['touch $T/gated'] }\nloop.max_failures = 1";
    for (launch, cause) in [
        (
            "echo 'no route to host' >&2; exit 255",
            "sh exited with code 255: no route to host",
        ),
        (
            r#"echo Welcome; echo '{"hello": "0.0.1"}'; cat > /dev/null"#,
            "it has loopdeck 0.0.1, and this is",
        ),
        (
            "echo \"error: unrecognized subcommand 'worker'\" >&2; exit 2",
            "older than workers",
        ),
        ("touch $T/far; serve", "cannot make"),
    ] {
        let project = with_worker(keys, "");
        launch_with(&project, launch);
        let task = project.run("one", "attention worker");
        assert_says(task["summary"].as_str().unwrap(), cause);
        assert_eq!(task["rounds"][0]["gate"], Value::Null);
        assert!(!project.root.join("gated").exists());
    }
}

#[test]
fn a_landing_waits_for_its_worker_and_a_red_gate_is_never_tried_here() {
    let gate =
        "gate = { worker = 'far', commands = ['echo $PLACE >> $T/places; test ! -e $T/red'] }";
    let project = with_worker(&format!("{gate}\nloop.max_failures = 1"), "");
    project.script(
        "implement",
        "echo a > work.txt; echo x > .gitignore; touch x",
    );
    project.run("one", "ready");
    project.commit("other", "");
    launch_with(&project, "echo down >&2; exit 1");
    project
        .loopdeck(&["approve", "one"])
        .exits(1)
        .saying("down");
    assert_eq!(project.state("one"), "ready");
    launch_with(&project, "serve");
    project.put("red", "");
    project.loopdeck(&["approve", "one"]).exits(3);
    project.run("two", "attention base-gate");
    assert!(project.get("places").lines().all(|place| place == "far"));
}

#[test]
fn what_comes_back_is_checked_like_local_work() {
    let project = with_worker(EVERYTHING, "");
    project.commit(".gitignore", "gen_*\n");
    project.script("implement", "echo a > work.rs; echo b > gen_lost.rs");
    project.script(
        "review",
        &format!("echo mine >> work.rs\n{}", says(review(&[]))),
    );
    let task = project.run("one", "ready");
    assert_says(
        &lines(&task, "cautions"),
        "stayed on the worker: gen_lost.rs",
    );
    assert_says(
        &lines(&task, "notices"),
        "the reviewer changed files, which was set aside",
    );
    assert!(!project.ok(&["diff", "one"]).contains("mine"));
}

#[test]
fn a_result_that_is_not_what_it_claims_is_refused() {
    let project = with_worker("roles.implement.worker = 'far'\nloop.max_failures = 1", "");
    let base = project.git(&["rev-parse", "main"]);
    let forge = format!(
        r#"serve | while read -r line; do case $line in '{{"made"'*) echo '{{"made": "{base}"}}';; *) printf '%s\n' "$line";; esac; done"#
    );
    launch_with(&project, &forge);
    let task = project.run("one", "attention worker");
    assert_says(
        task["summary"].as_str().unwrap(),
        "not made on the commit that was sent",
    );
}

#[test]
fn edits_made_here_meanwhile_are_merged_or_kept() {
    let project = with_worker("roles.implement.worker = 'far'", "");
    project.script("implement", "echo theirs > README.md; hold $LOOPDECK_TASK");
    for (id, file) in [("apart", "notes.txt"), ("same", "README.md")] {
        project.ok(&["add", id]);
        project.held(id);
        project.put(project.worktree(id).join(file), "mine\n");
        project.release(id);
        let (task, diff) = (project.settles(id, "ready"), project.ok(&["diff", id]));
        assert_says(&diff, "+theirs");
        assert_eq!(diff.contains("+mine"), id == "apart");
        assert_eq!(lines(&task, "notices").contains("set aside"), id == "same");
    }
}

#[test]
fn a_conflict_is_resolved_there() {
    let project = with_worker(EVERYTHING, "");
    project.run("one", "ready");
    project.commit("work.txt", "theirs\n");
    project.script(
        "resolve",
        "grep -q '^<<<<<<<' work.txt && echo both $PLACE > work.txt",
    );
    project.ok(&["approve", "one", "--resolve"]);
    assert_eq!(project.read("work.txt"), "both far\n");
}

#[test]
fn a_finding_is_proved_there() {
    let project = with_worker(&format!("{EVERYTHING}\nloop.verify = true"), "");
    project.reviews(&[&[0]]);
    let ruling = json!({"findings": [{"id": "F1", "verdict": "confirmed", "reason": "It fails.", "proof": "sh proof.sh"}]});
    let proof = "echo $PLACE >> $T/places; grep -q fix work.txt || { echo FAILED; exit 1; }";
    project.script(
        "verify",
        &format!("echo '{proof}' > proof.sh\n{}", says(ruling)),
    );
    let task = project.run("one", "ready");
    let proofs = |round: usize| &task["rounds"][round]["proofs"]["F1"];
    assert_eq!(
        (proofs(0), proofs(1)),
        (&json!("failing"), &json!("passing"))
    );
    assert_eq!(project.get("places"), "far\nfar\n");
}

#[test]
fn shallow_and_sha256_repositories_work() {
    for make in [
        "git commit -qm Second --allow-empty; mv .git $T/whole; git clone -q --depth 1 file://$T/whole $T/new; mv $T/new/.git .",
        "rm -rf .git; git init -qb main --object-format=sha256; git add README.md; git commit -qm Start",
    ] {
        let project = with_worker(EVERYTHING, "");
        project.sh(make);
        project.run("one", "ready");
    }
}

#[test]
fn doctor_tries_each_worker_and_its_agents() {
    let project = with_worker("roles.review = { agent = 'codex', worker = 'far' }", "");
    let said = project.loopdeck(&["doctor"]).exits(1).out;
    assert_says(&said, "far: answers, with git ");
    assert_says(&said, "far: codex cannot be started (codex was not found)");
    launch_with(&project, "echo 'no route to host' >&2; exit 255");
    assert_says(
        &project.loopdeck(&["doctor"]).exits(1).out,
        "no route to host",
    );
}

#[test]
fn a_worker_s_mistakes_are_named_with_their_line() {
    let project = Project::new();
    for (config, words) in [
        ("gate.worker = 'far'", ":1: there is no worker \"far\""),
        ("[workers.far]\nhosts = ['a']", "needs a `kind`"),
        ("[workers.far]\nkind = 'ssh'", "`workers.far` needs `hosts`"),
        (
            "[workers.far]\nkind = 'ssh'\nhosts = ['-oProxyCommand=x']",
            ":3: `workers.far.hosts.1` is wrong",
        ),
        (
            "[workers.far]\nkind = 'ssh'\nhosts = ['a']\ncpu = 2",
            ":4: `workers.far.cpu` is for the kind \"kubernetes\"",
        ),
        (
            "roles.fix.worker = 'fra'\n[workers.far]\nkind = 'ssh'\nhosts = ['a']",
            "did you mean \"far\"",
        ),
        ("sandbox.env = ['A=1']", "give a variable's name"),
    ] {
        project.config(config);
        project.loopdeck(&["add", "one"]).exits(1).saying(words);
    }
}

#[test]
fn a_sandbox_that_cannot_start_runs_no_step() {
    let project = Project::new();
    project.ok(&["init"]);
    assert_says(&project.read("loopdeck.toml"), "\n# enabled = true");
    project.config("sandbox.enabled = true");
    assert_says(&project.loopdeck(&["doctor"]).exits(1).out, "was not found");
    let task = project.run("one", "attention setup");
    assert_says(
        task["summary"].as_str().unwrap(),
        "the sandbox cannot start",
    );
    assert_eq!(project.calls("one"), "");
}

#[test]
fn a_filtered_file_is_stored_through_its_filter_or_not_at_all() {
    let project = with_worker(EVERYTHING, "");
    project.sh("for way in clean smudge; do git config filter.crypt.$way 'tr a-z n-za-m'; done");
    project.commit(".gitattributes", "*.secret filter=crypt\n");
    project.commit("old.secret", "old\n");
    project.script(
        "implement",
        "echo new > new.secret; mv old.secret moved.secret",
    );
    let cautions = lines(&project.run("one", "ready"), "cautions");
    assert_says(&cautions, "ran on far without the content of old.secret");
    let stored = project.git(&[
        "show",
        "loopdeck/one:new.secret",
        "loopdeck/one:moved.secret",
    ]);
    assert_eq!(stored, "arj\nbyq");
    for (id, edit) in [
        ("two", "echo more >> old.secret"),
        ("three", "mv old.secret plain.txt"),
    ] {
        project.script("implement", edit);
        let task = project.run(id, "attention worker");
        assert_says(task["summary"].as_str().unwrap(), "changed old.secret");
        assert_eq!(project.calls(id), "implement");
    }
}

#[test]
fn a_gate_that_lacks_a_submodule_is_a_caution() {
    let project = with_worker("gate.worker = 'far'", "");
    project.sh("git init -q $T/lib; git -C $T/lib commit -qm Start --allow-empty; git -c protocol.file.allow=always submodule add -q $T/lib lib; git commit -qm Vendor");
    let cautions = lines(&project.run("one", "ready"), "cautions");
    assert_says(&cautions, "without the content of lib");
}

#[test]
fn files_that_cannot_be_committed_are_kept_there_and_the_agent_runs_once() {
    let project = with_worker("roles.implement.worker = 'far'", "");
    project.script("implement", "echo precious > work.txt; git init -q nested");
    let task = project.run("one", "attention error");
    assert_says(
        task["summary"].as_str().unwrap(),
        "a git repository of its own",
    );
    assert_eq!(project.calls("one"), "implement");
    let kept = "cat $T/far/.local/share/loopdeck/worker/*/kept/one-*/work.txt";
    assert_eq!(project.sh(kept), "precious");
}

#[test]
fn a_missing_program_is_the_host_s_fault() {
    let keys =
        "gate = { worker = 'far', commands = ['cd . && shop-tests --all'] }\nloop.max_failures = 1";
    let project = with_worker(keys, "");
    assert_says(
        &project.ok(&["doctor"]),
        "far: shop-tests is not on its PATH",
    );
    let task = project.run("one", "attention worker");
    assert_says(task["summary"].as_str().unwrap(), "shop-tests is not on");
}

#[test]
fn a_damaged_cache_is_made_anew() {
    let project = with_worker("gate.worker = 'far'", "");
    project.run("one", "ready");
    for (id, damage) in [("two", "rm -rf objects/??"), ("three", "rm -rf $PWD")] {
        eventually("the worker's end", || !is_alive(launcher(&project)));
        project.sh(&format!(
            "cd $T/far/.local/share/loopdeck/worker/*-????/repository.git; {damage}"
        ));
        project.run(id, "ready");
    }
}

#[test]
fn a_launcher_that_queues_is_heard_meanwhile() {
    let project = with_worker("gate.worker = 'far'", "");
    launch_with(
        &project,
        "echo queued >&2; until [ -e $T/go ] || [ ! -d $T ]; do sleep 0.02; done; serve",
    );
    project.ok(&["add", "one"]);
    eventually("its words", || {
        project.ok(&["log", "one"]).contains("queued")
    });
    project.put("go", "");
    project.settles("one", "ready");
}
