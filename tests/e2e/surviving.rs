//! SIGKILL at each kind of step, and the other accidents of a long night.

mod damage;
mod full_disk;
mod races;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use crate::harness::*;

/// The agents' `hold`, for gates, setup and hooks. `once` holds only the first time, and notes the guard.
pub const HOLD: &str = r#"
hold() { echo $$ > "$T/held.$1.new"; mv "$T/held.$1.new" "$T/held.$1"; while [ ! -e "$T/go.$1" ] && [ -d "$T" ]; do sleep 0.02; done; }
once() { [ -e "$T/held.$1" ] || { echo $PPID > "$T/guard.$1"; hold "$1"; }; }
"#;

/// A command that has not been waited for.
pub struct Started(Child);

impl Started {
    pub fn of(command: &mut Command) -> Self {
        let command = command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(command.spawn().unwrap())
    }

    pub fn wait(self) -> Ran {
        self.0.wait_with_output().unwrap().into()
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }
}

pub fn spawn(project: &Project, args: &[&str]) -> Started {
    Started::of(project.command(LOOPDECK).args(args))
}

pub fn kill_runner(project: &Project, id: &str) {
    let runner = project.runner(id).unwrap();
    sigkill(runner);
    eventually("the runner dies", || !is_alive(runner));
}

pub fn hook(project: &Project, name: &str, body: &str) {
    let path = project.repo.join(".git/hooks").join(name);
    project.put(&path, &format!("#!/bin/sh\n{HOLD}{body}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Holds git after it has changed the files and before it moves `main`.
const WHILE_MAIN_MOVES: &str =
    r#"if [ "$1" = prepared ] && grep -q ' refs/heads/main$'; then once moving; fi"#;

/// Whether a ref under `prefix` holds that text.
fn is_pinned(project: &Project, prefix: &str, text: &str) -> bool {
    let refs = project.git(&["for-each-ref", "--format=%(refname)", prefix]);
    refs.lines().any(|name| {
        let mut grep = project.command("git");
        grep.args(["grep", "-qF", text, name]);
        grep.status().unwrap().success()
    })
}

/// A task that goes through every kind of step, and holds at the first try of each.
fn with_every_step() -> Project {
    let project = Project::new();
    project.config(
        "loop.plan = 'auto'\nworktree.setup = ['. $T/setup.sh']\ngate.commands = ['. $T/gate.sh']",
    );
    project.put("setup.sh", &format!("{HOLD}once setup"));
    let gate = "if [ ! -e work.txt ]; then once base-gate
        else once gate; [ -e mended ]; fi";
    project.put("gate.sh", &format!("{HOLD}{gate}"));
    let maker = |name: &str, rest: &str| {
        let half = format!("[ -e $T/held.{name} ] || echo 'half of {name}' >> draft.txt");
        format!("{HOLD}{half}; once {name}; rm -f draft.txt; {rest}")
    };
    project.script("plan", &format!("{HOLD}once plan; echo 'The plan'"));
    project.script("implement", &maker("implement", "echo one > work.txt"));
    project.script("fix.1", &maker("fix-gate", "touch mended"));
    project.script("fix.2", &maker("fix", "echo two > work.txt"));
    project.script("resolve", &maker("resolve", "echo both > work.txt"));
    let first = format!("{HOLD}once review\n{}", says(review(&[0])));
    project.script("review.1", &first);
    project
}

/// Calls `strike` as each step holds; it must get the task going again. Every agent is then paid
/// twice for the step that was struck, and once for each other.
fn strike_every_step(strike: impl Fn(&Project, &str, i32)) {
    let project = with_every_step();
    let at = |step: &str| {
        let job = project.held(step);
        strike(&project, step, job);
        eventually("the job ends", || !is_alive(job));
    };
    project.ok(&["add", "Survive", "--id", "t"]);
    let steps = "setup plan implement gate base-gate fix-gate review fix";
    steps.split(' ').for_each(at);
    let task = project.settles("t", "ready");
    assert_eq!(counts(&task), serde_json::json!([1, 0]));

    project.commit("work.txt", "theirs\n");
    project.loopdeck(&["approve", "t"]).exits(3);
    project.ok(&["resume", "t"]);
    at("resolve");
    project.settles("t", "ready");
    assert_eq!(
        project.calls("t"),
        "plan plan implement implement fix fix review review fix fix review resolve resolve review"
    );
    for maker in ["implement", "fix-gate", "fix", "resolve"] {
        let half = format!("half of {maker}");
        assert!(is_pinned(&project, "refs/loopdeck/t", &half), "{half}");
    }
    project.ok(&["approve", "t"]);
    assert_eq!(project.read("work.txt"), "both\n");
}

#[test]
fn a_runner_killed_at_any_step_is_interrupted_and_resumes_there() {
    strike_every_step(|project, step, job| {
        kill_runner(project, "t");
        let task = project.show("t");
        assert_eq!(task["state"], "interrupted", "{step}");
        assert!(!is_alive(job), "{step}");
        let at = format!("Interrupted at {} ", step.replace("fix-gate", "fix"));
        assert!(task["summary"].as_str().unwrap().starts_with(&at), "{task}");
        project.ok(&["resume", "t"]);
    });
}

#[test]
fn an_agent_or_setup_that_is_killed_is_tried_again() {
    strike_every_step(|project, step, job| match step {
        "gate" | "base-gate" => project.release(step),
        _ => sigkill(job),
    });
}

#[test]
fn a_guard_that_is_killed_never_makes_a_gate_red() {
    strike_every_step(|project, step, _| {
        sigkill(project.get(format!("guard.{step}")).trim().parse().unwrap());
        if step == "gate" {
            let task = project.settles("t", "attention error");
            assert!(task["rounds"][0]["gate"].is_null(), "{task}");
            project.ok(&["resume", "t"]);
        }
    });
}

#[test]
fn every_command_that_looks_while_another_recovers_tells_the_truth() {
    let project = Project::new();
    project.script("implement", "trap '' INT TERM; hold agent");
    project.ok(&["add", "Hang", "--id", "t"]);
    project.held("agent");
    kill_runner(&project, "t");
    let looks = [(); 3].map(|()| spawn(&project, &["show", "t", "--json"]));
    for look in looks {
        assert_eq!(state_in(look), "interrupted");
    }
}

fn state_in(show: Started) -> String {
    let task: serde_json::Value = serde_json::from_str(&show.wait().exits(0).out).unwrap();
    task["state"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_landed_once(project: &Project, worktree: &std::path::Path) {
    let task = project.show("t");
    assert_eq!(task["state"], "merged");
    assert_eq!(task["merged_commit"], project.git(&["rev-parse", "main"]));
    let log = project.git(&["log", "--format=%s", "main", "--", "work.txt"]);
    assert_eq!(log, "t");
    assert_eq!(project.git(&["status", "-s", "-uno"]), "");
    assert_eq!(project.calls("t"), "implement review");
    assert!(!worktree.exists());
}

#[test]
fn a_landing_killed_before_the_base_moves_is_interrupted_and_resumes() {
    let project = Project::new();
    let gate = format!("{HOLD}[ ! -e later.txt ] || once merge-gate");
    project.put("gate.sh", &gate);
    project.config("gate.commands = ['. $T/gate.sh']");
    project.run("t", "ready");
    project.commit("later.txt", "later\n");
    hook(&project, "pre-commit", "once hook");
    let (worktree, base) = (project.worktree("t"), project.git(&["rev-parse", "main"]));
    let approve = spawn(&project, &["approve", "t"]);
    project.held("hook");
    kill_runner(&project, "t");
    approve.wait().exits(3).saying("interrupted");

    project.ok(&["resume", "t"]);
    project.held("merge-gate");
    kill_runner(&project, "t");
    assert_eq!(project.state("t"), "interrupted");
    assert_eq!(project.git(&["rev-parse", "main"]), base);
    project.ok(&["resume", "t"]);
    project.settles("t", "merged");
    assert_landed_once(&project, &worktree);
}

/// Asks for the state while git is held, and lets git go once the question has been taken up.
fn state_once_git_is_done(project: &Project) -> String {
    let mut show = spawn(project, &["show", "t", "--json"]);
    let turn = project.records("t").join("recover.lock");
    eventually("`show` answers or waits", || {
        show.has_ended() || fs::File::open(&turn).is_ok_and(|lock| lock.try_lock().is_err())
    });
    project.release("moving");
    state_in(show)
}

#[test]
fn a_landing_killed_while_git_moves_the_base_is_merged() {
    let project = Project::new();
    project.run("t", "ready");
    let worktree = project.worktree("t");
    hook(&project, "reference-transaction", WHILE_MAIN_MOVES);
    let mut approve = spawn(&project, &["approve", "t"]);
    project.held("moving");
    approve.0.kill().unwrap();
    approve.wait();
    kill_runner(&project, "t");
    assert_eq!(state_once_git_is_done(&project), "merged");
    assert_landed_once(&project, &worktree);
}

#[test]
fn a_landing_killed_in_a_slow_post_merge_hook_is_merged_at_once() {
    let project = Project::new();
    project.run("t", "ready");
    let worktree = project.worktree("t");
    hook(&project, "post-merge", "hold hook");
    let mut approve = spawn(&project, &["approve", "t"]);
    project.held("hook");
    kill_runner(&project, "t");
    eventually("`approve` returns", || approve.has_ended());
    approve.wait().exits(0);
    assert_landed_once(&project, &worktree);
    project.release("hook");
}

#[test]
fn an_undo_killed_while_git_moves_the_base_is_undone() {
    let project = Project::new();
    let base = project.git(&["rev-parse", "main"]);
    project.run("t", "ready");
    let worktree = project.worktree("t");
    project.ok(&["approve", "t"]);
    hook(&project, "reference-transaction", WHILE_MAIN_MOVES);
    let mut undo = spawn(&project, &["undo", "t"]);
    project.held("moving");
    undo.0.kill().unwrap();
    undo.wait();
    assert_eq!(state_once_git_is_done(&project), "ready");
    assert_eq!(project.git(&["rev-parse", "main"]), base);
    project.ok(&["approve", "t"]);
    assert_landed_once(&project, &worktree);
}

#[test]
fn an_undo_killed_before_the_base_moves_is_still_merged() {
    let project = Project::new();
    project.run("t", "ready");
    let worktree = project.worktree("t");
    project.ok(&["approve", "t"]);
    let turn = fs::File::open(project.repo.join(".git/loopdeck/locks/base")).unwrap();
    turn.lock().unwrap();
    let mut undo = spawn(&project, &["undo", "t"]);
    let journal = project.records("t").join("journal.jsonl");
    eventually("it begins", || project.get(&journal).contains("undoing"));
    undo.0.kill().unwrap();
    undo.wait();
    turn.unlock().unwrap();
    assert_landed_once(&project, &worktree);
    project.ok(&["undo", "t"]);
    assert_eq!(project.state("t"), "ready");
}

#[test]
fn loops_go_on_when_the_binary_is_replaced() {
    let project = Project::new();
    project.config("limits.max_parallel = 1");
    project.script("implement", "hold agent; echo done > work.txt");
    // Written by another process: a file that one of our threads has open cannot be run.
    let install = |from: &str| {
        let script = r#"cp "$0" ../new && mv ../new ../loopdeck"#;
        let mut command = project.command("sh");
        assert!(
            command
                .args(["-c", script, from])
                .status()
                .unwrap()
                .success()
        );
    };
    install(LOOPDECK);
    for id in ["first", "second"] {
        let mut add = project.command(project.root.join("loopdeck"));
        Started::of(add.args(["add", id])).wait().exits(0);
    }
    project.held("agent");
    // Linux goes on with the running version, so there the new file need not even work.
    install(match cfg!(target_os = "linux") {
        true => "../bin/false",
        false => LOOPDECK,
    });
    project.release("agent");
    // Looking starts nothing, so the second task is started by the first's runner.
    eventually("both are ready", || project.state("second") == "ready");
    assert_eq!(project.state("first"), "ready");
}

#[test]
fn killing_a_runners_whole_group_leaves_git_no_lock() {
    let project = Project::new();
    project.run("t", "ready");
    // This git takes its time while it holds the lock that every deletion of a branch needs.
    let (git, lock) = (
        which::which("git").unwrap(),
        "$T/shop/.git/packed-refs.lock",
    );
    let slow = format!(
        "case \"$*\" in *'branch --quiet -D'*) : > {lock}; once deleting; rm {lock};; esac"
    );
    project.sh("rm $T/bin/git");
    project.put(
        "bin/git",
        &format!("#!/bin/sh\n{HOLD}{slow}\nexec {} \"$@\"", git.display()),
    );
    project.sh("chmod +x $T/bin/git");
    let approving = spawn(&project, &["approve", "t"]);
    project.held("deleting");
    let runner = rustix::process::Pid::from_raw(project.runner("t").unwrap()).unwrap();
    rustix::process::kill_process_group(runner, rustix::process::Signal::KILL).unwrap();
    project.release("deleting");
    approving.wait().exits(0);
    eventually("the lock is gone", || {
        !project.repo.join(".git/packed-refs.lock").exists()
    });
    assert_eq!(project.git(&["branch", "--list", "loopdeck/*"]), "");
    assert_eq!(lines(&project.show("t"), "notices"), "");
}
