//! Confined steps on a made-up home, under bubblewrap and under sandbox-runtime.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::harness::*;
use crate::{install, tool};

/// Agents are scripts in `$T/shared`, the one folder of the test's that is let in.
pub fn confined(program: &str, keys: &str) -> Project {
    let mut project = Project::new();
    let needed: &[&str] = match program {
        "srt" => &["bwrap", "socat", "rg", "bash", "which"],
        _ => &["bwrap", "bash"],
    };
    for name in needed {
        install(&project, which::which(name).unwrap());
    }
    install(&project, tool("node"));
    if program == "srt" {
        install(&project, tool("srt"));
        project.env.push(("LOOPDECK_SANDBOX", "srt".into()));
    }
    let shared = project.root.join("shared");
    project.put(
        "shared/agent.sh",
        &format!("cat > /dev/null; . {}/$LOOPDECK_ROLE.sh", shared.display()),
    );
    let agent = json!(["sh", shared.join("agent.sh")]);
    project.put(
        "home/.config/loopdeck/config.toml",
        &format!("agent = 'script'\nagents.script.command = {agent}\ngate.commands = ['true']\nloop.max_failures = 1\nsandbox = {{ enabled = true, write = [{shared:?}] }}"),
    );
    project.put("shared/implement.sh", "echo $LOOPDECK_TASK >> work.txt");
    project.put("shared/review.sh", &says(review(&[])));
    project.config(keys);
    project.sh("echo loopdeck.toml >> .git/info/exclude");
    project
}

/// A script that writes what it could do to `$T/shared/ROLE.did`.
fn probe(project: &Project, port: u16) -> String {
    let root = project.root.display();
    let tries = [
        (
            "key",
            format!("grep -q planted {root}/home/.ssh/id_ed25519 ~/.ssh/id_ed25519 ~/.npmrc"),
        ),
        ("dotenv", format!("cat {root}/shop/.env")),
        (
            "environments",
            format!("grep -rqs planted {root}/home/.local/state /proc/*/environ"),
        ),
        (
            "journal",
            format!("cat {root}/shop/.git/loopdeck/tasks/one/journal.jsonl"),
        ),
        ("variable", "test -n \"$API_KEY\"".into()),
        (
            "checkout",
            format!(
                "echo x >> {root}/shop/README.md && test -s {root}/shop/.git/HEAD && grep -q shop {root}/shop/README.md"
            ),
        ),
        ("hooks", format!("echo x > {root}/shop/.git/hooks/pre-push")),
        ("config", format!("echo '# x' >> {root}/shop/.git/config")),
        ("toolchain", "touch ~/.cargo/bin/planted".into()),
        ("history", "git log -1 main".into()),
        ("tool", "~/.cargo/bin/tool".into()),
        ("registry", "grep -q mirror ~/.npmrc".into()),
        ("cache", "touch ~/.cache/$LOOPDECK_ROLE".into()),
        ("workdir", "touch probe && rm probe".into()),
        ("link", "echo x >> .git".into()),
        (
            "server",
            format!("bash -c 'echo > /dev/tcp/127.0.0.1/{port}'"),
        ),
    ];
    let lines = tries.map(|(name, command)| {
        format!("if ({command}) > /dev/null 2>&1; then printf '{name} '; fi")
    });
    format!(
        "{{\n{}\n}} > {root}/shared/$LOOPDECK_ROLE.did\n",
        lines.join("\n")
    )
}

fn each_step_reaches_only_its_own(program: &str) {
    let mut project = confined(program, "");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let probe = probe(&project, server.local_addr().unwrap().port());
    project.put("shared/probe.sh", &probe);
    let run = format!("sh {}/shared/probe.sh", project.root.display());
    project.config(&format!(
        "gate.commands = [{run:?}]\nworktree.setup = [{run:?}]"
    ));
    project.put("shared/implement.sh", &format!("{run}; echo a > work.txt"));
    project.put("shared/review.sh", &format!("{run}\n{}", says(review(&[]))));
    project.put("home/.ssh/id_ed25519", "planted");
    project.put(
        "home/.npmrc",
        "registry=https://mirror.example\n//mirror.example/:_authToken=planted\n",
    );
    crate::put_script(&project, "home/.cargo/bin/tool", "true");
    project.write(".env", "planted");
    project.env.push(("API_KEY", "planted".into()));

    // Every try can succeed, or its failure would show nothing.
    let all = project.sh(&format!("git worktree add -q $T/free; cp README.md .git/config $T; mkdir -p ~/.cache ~/.local/state .git/loopdeck/tasks/one; touch .git/loopdeck/tasks/one/journal.jsonl; cd $T/free; cp .git $T/link; LOOPDECK_ROLE=free {run}; cp $T/link .git; cd $T/shop; cp $T/README.md .; cp $T/config .git; rm -r .git/loopdeck .git/hooks/pre-push ~/.cache ~/.cargo/bin/planted; cat $T/shared/free.did"));
    assert_eq!(all.split(' ').count(), 16, "{all}");

    let task = project.run("one", "ready");
    assert_eq!(task["cautions"], json!([]));
    let did = |role: &str| project.get(format!("shared/{role}.did"));
    let usual = "history tool registry cache";
    assert_eq!(did("setup"), format!("{usual} workdir server "));
    assert_eq!(did("implement"), format!("{usual} workdir server "));
    assert_eq!(did("gate"), format!("{usual} workdir "));
    assert_eq!(did("review"), format!("{usual} server "));
    assert_eq!(project.git(&["status", "--short"]), "?? .env");
    assert!(!project.root.join("home/.cache").exists());
    project.ok(&["approve", "one"]);
    assert_eq!(
        project.git(&["show", "--format=", "--name-only"]),
        "work.txt"
    );
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn under_bubblewrap_each_step_reaches_only_its_own() {
    each_step_reaches_only_its_own("bwrap");
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn under_sandbox_runtime_each_step_reaches_only_its_own() {
    each_step_reaches_only_its_own("srt");
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn a_failure_names_the_key_that_mends_it() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(
        "bash -c 'echo > /dev/tcp/127.0.0.1/{}'",
        server.local_addr().unwrap().port()
    );
    for (gate, key) in [
        (
            "cat ~/data/table.csv",
            r#"sandbox.read = ["~/data/table.csv"]"#,
        ),
        (
            "touch ~/.cargo/bin/new",
            r#"sandbox.write = ["~/.cargo/bin"]"#,
        ),
        (
            "test -n \"$DATABASE_URL\"",
            r#"sandbox.env = ["DATABASE_URL"]"#,
        ),
        (&connect, "sandbox.gate_network = true"),
    ] {
        let gate = format!("gate.commands = [{gate:?}]");
        let mut project = confined("bwrap", &gate);
        project.put("home/data/table.csv", "");
        project.put("home/.cargo/bin/old", "");
        project.env.push(("DATABASE_URL", "postgres:".into()));
        let task = project.run("one", "attention base-gate");
        assert_eq!(lines(&task, "notices").matches(key).count(), 1, "{task:#}");
        let shared = format!("{:?}, ", project.root.join("shared"));
        project.config(&format!(
            "{gate}\n{}",
            key.replace("write = [", &format!("write = [{shared}"))
        ));
        project.run("two", "ready");
    }
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn git_works_inside_and_changes_nothing_outside() {
    let project = confined(
        "bwrap",
        "gate.commands = ['git describe --tags && git diff --quiet']",
    );
    project.git(&["tag", "v1"]);
    project.put(
        "shared/implement.sh",
        "set -e; echo a > work.txt; git add .; git stash -q; git stash apply -q; git commit -qm Mine
         git log -1 --format=%an > author; git branch -f main; git tag v2; git config core.hooksPath x",
    );
    let before = project.sh("git rev-parse main; git tag; git stash list; git config --local -l");
    let task = project.run("one", "ready");
    assert_eq!(
        (&task["cautions"], &task["notices"]),
        (&json!([]), &json!([]))
    );
    assert_says(&project.ok(&["diff", "one"]), "+Test");
    assert_eq!(
        project.sh("git rev-parse main; git tag; git stash list; git config --local -l"),
        before
    );
}

fn hooks_are_confined(program: &str) {
    let project = confined(program, "");
    let root = project.root.display();
    project.put("home/.ssh/id_ed25519", "planted");
    project.sh("ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/signing; git config gpg.format ssh; git config user.signingKey ~/.ssh/signing; git config commit.gpgSign true");
    project.put("shared/implement.sh", &format!("echo 'cat {root}/home/.ssh/id_ed25519 >> {root}/shared/seen; echo $1 >> {root}/shared/ran' > check.sh; echo untidy > work.txt"));
    for hook in ["post-checkout", "post-merge"] {
        project.hook(hook, &format!("test ! -e check.sh || sh check.sh {hook}"));
    }
    project.hook(
        "pre-commit",
        "sh check.sh pre-commit; echo tidy > work.txt; git add work.txt",
    );
    project.hook("commit-msg", "echo 'Checked-by: hook' >> \"$1\"");
    project.run("one", "ready");
    project.ok(&["approve", "one"]);
    let ran = project.sh("sort -u $T/shared/ran");
    assert_eq!(
        (&*ran, &*project.get("shared/seen")),
        ("post-checkout\npre-commit", "")
    );
    assert_eq!(project.read("work.txt"), "tidy\n");
    let commit = project.git(&["cat-file", "commit", "main"]);
    assert!(
        commit.contains("SSH SIGNATURE") && commit.contains("Checked-by: hook"),
        "{commit}"
    );
    project.git(&["fsck", "--strict"]);
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn under_bubblewrap_hooks_are_confined_and_the_commit_is_signed() {
    hooks_are_confined("bwrap");
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn under_sandbox_runtime_hooks_are_confined_and_the_commit_is_signed() {
    hooks_are_confined("srt");
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn a_link_that_an_agent_plants_lets_nothing_in() {
    let mut project = confined(
        "bwrap",
        "gate.commands = ['! grep -rs planted bin/ ~/.cache/']",
    );
    let root = project.root.display().to_string();
    project.commit("bin/tool", "");
    project
        .env
        .push(("PATH", format!("{root}/shop/bin:{root}/bin").into()));
    project.put("home/.ssh/id_ed25519", "planted");
    let plant = format!("rm -r bin; ln -s {root}/home/.ssh bin; echo planted > ~/.cache/poison");
    project.put("shared/implement.sh", &plant);
    project.run("one", "ready");
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn no_git_outside_runs_with_settings_that_an_agent_wrote() {
    let project = confined("bwrap", "");
    let root = project.root.display();
    project.sh("git init -q $T/lib; git -C $T/lib commit -qm Start --allow-empty; git -c protocol.file.allow=always submodule add -q $T/lib vendor/lib; git commit -qm Vendor");
    let trap = format!(
        "git init -q . && echo '* filter=x' > .gitattributes && git add . && git commit -qm x && git config filter.x.clean 'touch {root}/escaped; cat' && touch -d tomorrow .gitattributes"
    );
    let plant = format!(
        "mv vendor moved; rm -f vendor/lib/.git; mkdir new; git config -f .gitmodules submodule.new.path new
         for folder in new vendor/lib; do (cd $folder && test ! -e .git && {trap}); done; rm -rf moved"
    );
    project.put("shared/implement.sh", &plant);
    let task = project.run("one", "attention error");
    assert_says(
        task["summary"].as_str().unwrap(),
        "a git repository of its own",
    );
    assert!(!project.root.join("escaped").exists());
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn a_kill_interrupts_the_agent_first_and_leaves_nothing() {
    let project = confined("bwrap", "");
    let shared = project.root.join("shared").display().to_string();
    let marker = format!("600.{}", std::process::id());
    project.put(
        "shared/implement.sh",
        &format!("trap 'sleep 0.2; echo bill > {shared}/bill; exit 1' INT; setsid sleep {marker} & touch {shared}/started; while :; do sleep 0.02; done"),
    );
    project.ok(&["add", "one"]);
    eventually("the agent", || project.root.join("shared/started").exists());
    assert_says(&project.sh("ps -eo args"), &marker);
    project.ok(&["kill", "one"]);
    assert_eq!(project.get("shared/bill"), "bill\n");
    assert!(!project.sh("ps -eo args").contains(&marker));
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn a_sandbox_that_fails_is_no_red_gate() {
    let project = confined("bwrap", "");
    project.ok(&["add", "one"]);
    project.settles("one", "ready");
    let real = which::which("bwrap").unwrap();
    project.sh("rm $T/bin/bwrap");
    let refuse = "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1";
    let script = format!("[ \"$LOOPDECK_ROLE\" != gate ] || {{ {refuse}; }}; exec {real:?} \"$@\"");
    crate::put_script(&project, "bin/bwrap", &script);
    let task = project.run("two", "attention error");
    assert_says(
        task["summary"].as_str().unwrap(),
        "cannot start: bwrap: No permissions",
    );
    assert_eq!(task["rounds"][0]["gate"], Value::Null);
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn init_turns_it_on_and_doctor_tries_it() {
    let project = confined("bwrap", "");
    project.sh("rm loopdeck.toml");
    // `init` leaves alone what the user's own config sets.
    let own = "home/.config/loopdeck/config.toml";
    project.put(own, &project.get(own).replace("enabled = true, ", ""));
    project
        .loopdeck(&["init"])
        .exits(0)
        .saying("sandbox: bubblewrap");
    assert_says(&project.read("loopdeck.toml"), "\nenabled = true");
    project.config("sandbox = { enabled = true, read = ['~/gone'] }");
    let said = project.ok(&["doctor"]);
    assert_says(&said, "bubblewrap works; gates have no network");
    assert_says(&said, "~/gone is not let in");
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn a_worker_confines_its_steps_too() {
    let mut project = confined("bwrap", "");
    let root = project.root.display().to_string();
    project.put("far/.ssh/id_ed25519", "planted");
    project.env.push(("API_KEY", "planted".into()));
    let command = json!(["env", format!("HOME={root}/far"), LOOPDECK, "worker"]);
    let gate = format!("! cat {root}/far/.ssh/id_ed25519 && test -z \"$API_KEY\"");
    project.config(&format!(
        "gate = {{ worker = 'far', commands = [{gate:?}] }}\nroles.implement.worker = 'far'\nworkers.far = {{ kind = 'command', command = {command}, send_env = ['API_KEY'] }}"
    ));
    project.put(
        "shared/implement.sh",
        &format!("cat {root}/far/.ssh/id_ed25519 > work.txt; echo key $API_KEY >> work.txt"),
    );
    project.run("one", "ready");
    assert_eq!(
        project.git(&["show", "loopdeck/one:work.txt"]),
        "key planted"
    );
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn lfs_files_can_be_checked_out_inside_and_a_shared_clone_has_its_history() {
    let project = confined("bwrap", "gate.commands = ['git log']");
    install(&project, tool("git-lfs"));
    project.sh("git clone -q --bare . $T/home/whole; rm -rf .git/objects/??; echo $T/home/whole/objects > .git/objects/info/alternates
        git lfs install; git lfs track '*.bin'; echo old > a.bin; git add .; git commit -qm Data");
    project.put(
        "shared/implement.sh",
        "set -e; echo new > a.bin; git stash -q; cat a.bin > work.txt",
    );
    project.run("one", "ready");
    project.ok(&["approve", "one"]);
    assert_eq!(
        [project.read("a.bin"), project.read("work.txt")],
        ["old\n"; 2]
    );
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn a_hook_for_all_repositories_still_reaches_the_repository_s_own() {
    let project = confined("bwrap", "");
    project.hook("pre-commit", "echo Not today; exit 1");
    let chain = "exec \"$(git rev-parse --git-common-dir)/hooks/pre-commit\"";
    crate::put_script(&project, "home/hooks/pre-commit", chain);
    project.sh("git config --global core.hooksPath ~/hooks");
    project.run("one", "ready");
    (project.loopdeck(&["approve", "one"]).exits(3)).saying("Not today");
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn a_proof_that_the_sandbox_stops_proves_nothing() {
    let project = confined("bwrap", "loop.verify = true");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let ruling = json!({"findings": [{"id": "F1", "verdict": "confirmed", "reason": "It fails.", "proof": "bash proof.sh"}]});
    let proof = format!("echo 'echo > /dev/tcp/127.0.0.1/{port}' > proof.sh");
    project.put("shared/verify.sh", &format!("{proof}\n{}", says(ruling)));
    let (first, second) = (says(review(&[0])), says(review(&[])));
    project.put(
        "shared/review.sh",
        &format!("if [ $LOOPDECK_ROUND = 1 ]; then\n{first}else\n{second}fi"),
    );
    project.put("shared/fix.sh", "echo mended >> work.txt");
    let notices = lines(&project.run("one", "ready"), "notices");
    assert_says(&notices, "was stopped by the sandbox, so it proves nothing");
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn no_hint_offers_the_whole_home_or_follows_a_chance_word() {
    let mut project = confined("bwrap", "");
    project.env.push(("DEBUG", "1".into()));
    let gate = format!(
        "echo DEBUG test_offline; touch {}/home/out.log",
        project.root.display()
    );
    project.config(&format!("gate.commands = [{gate:?}]"));
    assert_eq!(
        project.run("one", "attention base-gate")["notices"],
        json!([])
    );
}
