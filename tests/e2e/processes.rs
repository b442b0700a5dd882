//! No process outlives its step, and no step takes more than its share of memory or disk.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::*;
use crate::surviving::{HOLD, hook, spawn};

/// One task for each kind of job, named after the role in which it misbehaves.
const ROLES: [&str; 4] = ["setup", "implement", "gate", "review"];

/// Leaves a plain child, one in a session of its own, and a double-forked one with no environment.
/// All are deaf to every signal but SIGKILL, and hold the step's output open.
const STRAYS: &str = r#"
if [ "$LOOPDECK_TASK" = "$LOOPDECK_ROLE" ]; then
    trap '' INT TERM HUP
    pids="$T/pids.$LOOPDECK_TASK"
    sleep 200 & echo $! >> "$pids"
    if command -v setsid > /dev/null; then
        setsid sleep 200 & echo $! >> "$pids"
        (setsid env -i "$T/bin/sleep" 200 & echo $! >> "$pids")
    fi
    printf '%s\n' $$ $PPID >> "$pids"
    hold "$LOOPDECK_TASK"
fi
"#;

fn with_strays(timeout: &str) -> Project {
    let project = Project::new();
    project.put("strays.sh", &format!("{HOLD}{STRAYS}"));
    let strays = r#". "$T/strays.sh""#;
    project.script("implement", &format!("{strays}; echo done > work.txt"));
    project.script("review", &format!("{strays}\n{}", says(review(&[]))));
    project.config(&format!(
        "loop.max_failures = 1\nlimits.step_timeout = '{timeout}'\nworktree.setup = ['{strays}']\n\
         gate = {{ commands = ['{strays}'], timeout = '{timeout}' }}"
    ));
    project
}

fn all_held() -> Project {
    let project = with_strays("10m");
    for id in ROLES {
        project.ok(&["add", id, "--id", id]);
    }
    for id in ROLES {
        project.held(id);
    }
    assert!(survivors(&project, &ROLES) >= 3 * ROLES.len());
    project
}

/// How many of the processes that those tasks noted are alive, by one call of `ps`.
fn survivors(project: &Project, ids: &[&str]) -> usize {
    let noted = |id: &&str| project.get(format!("pids.{id}"));
    let pids: String = ids.iter().map(noted).collect();
    let mut ps = project.command("ps");
    ps.args(["-o", "stat=", "-p", &pids.trim().replace('\n', ",")]);
    let ran = Ran::from(ps.output().unwrap());
    assert_eq!(ran.err, "");
    ran.out
        .lines()
        .filter(|state| !state.trim().starts_with('Z'))
        .count()
}

fn none_survives(project: &Project) -> bool {
    survivors(project, &ROLES) == 0
}

fn kill_runners(project: &Project) {
    for id in ROLES {
        sigkill(project.runner(id).unwrap());
    }
}

#[test]
fn nothing_outlives_a_step_that_ends_by_itself() {
    let project = all_held();
    ROLES.iter().for_each(|id| project.release(id));
    project.ok(&["wait"]);
    assert!(none_survives(&project));
}

#[test]
fn nothing_outlives_a_kill() {
    let project = all_held();
    project.ok(&["kill", "--all"]);
    assert!(none_survives(&project));
    for id in ROLES {
        assert_eq!(project.state(id), "killed");
    }
}

#[test]
fn nothing_outlives_its_runner_though_no_command_is_run() {
    let project = all_held();
    kill_runners(&project);
    eventually("every process ends", || none_survives(&project));
}

#[test]
fn what_outlives_the_runner_and_both_guards_ends_at_the_next_command() {
    let project = Project::new();
    project.script("implement", "sleep 200 & echo $! > $T/child; hold agent");
    project.ok(&["add", "t"]);
    let parent = |pid: i32| {
        project
            .sh(&format!("ps -o ppid= -p {pid}"))
            .trim()
            .parse()
            .unwrap()
    };
    let inner: i32 = parent(project.held("agent"));
    let all = [project.runner("t").unwrap(), parent(inner), inner];
    // Frozen first, so that none has time to act on another's death.
    for signal in ["STOP", "KILL"] {
        project.sh(&format!("kill -{signal} {} {} {}", all[0], all[1], all[2]));
    }
    eventually("all three die", || !all.into_iter().any(is_alive));
    let child = project.get("child").trim().parse().unwrap();
    assert!(is_alive(child));
    assert_eq!(project.state("t"), "interrupted");
    assert!(!is_alive(child));
}

#[test]
fn a_post_checkout_hook_does_not_outlive_its_runner() {
    let project = Project::new();
    hook(&project, "post-checkout", "once hook");
    project.ok(&["add", "t"]);
    let slow_hook = project.held("hook");
    sigkill(project.runner("t").unwrap());
    eventually("the hook ends", || !is_alive(slow_hook));
    project.ok(&["resume", "t"]);
    project.settles("t", "ready");
}

#[test]
fn nothing_outlives_a_kill_whose_runner_is_frozen() {
    let project = with_strays("10m");
    project.ok(&["add", "Hang", "--id", "implement"]);
    project.held("implement");
    let runner = project.runner("implement").unwrap();
    let pid = rustix::process::Pid::from_raw(runner).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::STOP).unwrap();
    project.ok(&["kill", "implement"]);
    assert!(none_survives(&project) && !is_alive(runner));
    assert_eq!(project.state("implement"), "killed");
}

#[test]
#[ignore = "it is timed, so it needs a machine that is not overloaded"]
fn every_way_of_stopping_takes_under_five_seconds() {
    let freeze_and_kill = |project: &Project| {
        for id in ROLES {
            let pid = rustix::process::Pid::from_raw(project.runner(id).unwrap()).unwrap();
            rustix::process::kill_process(pid, rustix::process::Signal::STOP).unwrap();
        }
        project.ok(&["kill", "--all"]);
    };
    type Stop = fn(&Project);
    let ways: [(&str, Stop); 3] = [
        ("kill", |project| drop(project.ok(&["kill", "--all"]))),
        ("SIGKILL of the runners", kill_runners),
        ("kill with frozen runners", freeze_and_kill),
    ];
    for (way, stop) in ways {
        let project = all_held();
        let start = Instant::now();
        stop(&project);
        eventually("every process ends", || none_survives(&project));
        println!("{way}: {:.1?}", start.elapsed());
        assert!(start.elapsed() < Duration::from_secs(5), "{way}");
    }
}

#[test]
fn nothing_outlives_a_time_out() {
    let project = with_strays("2s");
    for id in ROLES {
        project.ok(&["add", id, "--id", id, "--red-base"]);
    }
    project.loopdeck(&["wait"]).exits(3);
    assert!(none_survives(&project));
    // On a busy machine an earlier step of a task may be the one that runs out of time.
    for id in ROLES {
        let log = project.ok(&["log", id]);
        assert!(project.state(id).starts_with("attention"), "{log}");
        assert!(
            log.contains("timed out") || log.contains("step_timeout"),
            "{log}"
        );
    }
}

#[test]
fn a_reused_pid_is_never_signalled() {
    let project = Project::new();
    project.script("implement", "hold agent");
    project.ok(&["add", "Hang", "--id", "t"]);
    let (agent, runner) = (project.held("agent"), project.runner("t").unwrap());
    sigkill(runner);
    eventually("they end", || !is_alive(runner) && !is_alive(agent));

    let mut bystander = project.command("sleep").arg("200").spawn().unwrap();
    let journal = project.records("t").join("journal.jsonl");
    let reused = project.get(&journal).replace(
        &format!("\"pid\":{runner},"),
        &format!("\"pid\":{},", bystander.id()),
    );
    project.put(&journal, &reused);
    assert_eq!(project.runner("t"), Some(bystander.id() as i32));
    // With the lock held the runner seems alive, so `kill` gets as far as its signal.
    let lock = fs::File::open(project.records("t").join("run.lock")).unwrap();
    lock.lock().unwrap();
    let kill = spawn(&project, &["kill", "t"]);
    eventually("the request", || {
        project.get(&journal).contains("kill-requested")
    });
    lock.unlock().unwrap();
    kill.wait().exits(0);

    assert_eq!(project.state("t"), "killed");
    assert!(is_alive(bystander.id() as i32));
    bystander.kill().unwrap();
    bystander.wait().unwrap();
}

#[test]
fn an_agent_need_not_read_a_long_prompt() {
    let project = Project::new();
    let deaf = json!(["sh", "-c", "echo done > work.txt"]);
    project.config(&format!(
        "roles.implement.agent = 'deaf'\nagents.deaf = {{ kind = 'command', command = {deaf} }}"
    ));
    let task = format!("# Long\n\n{}", "More than a pipe holds.\n".repeat(20_000));
    project.put("task.md", &task);
    project.ok(&["add", "--file", "../task.md", "--id", "t"]);
    project.settles("t", "ready");
}

/// The agent and the gate each print `mib` MiB with no line break.
fn floods(mib: u64) {
    const MIB: u64 = 1 << 20;
    let project = Project::new();
    let flood = format!("head -c {} /dev/zero; echo; echo last words", mib * MIB);
    project.script("implement", &format!("{flood}; echo done > work.txt"));
    project.script("review", &format!("hold review\n{}", says(review(&[]))));
    project.config(&format!("gate.commands = ['{flood}']"));
    project.ok(&["add", "Flood", "--id", "t"]);
    let size = |file: &str| {
        let path = project.records("t").join(file);
        path.metadata().map_or(0, |file| file.len())
    };
    eventually("the gate starts", || size("steps/003-gate.log") > 0);
    project.held("review");

    if cfg!(target_os = "linux") {
        let status = project.get(format!("/proc/{}/status", project.runner("t").unwrap()));
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kib: u64 = peak.unwrap().trim_end_matches("kB").trim().parse().unwrap();
        println!("{mib} MiB twice: the runner's peak is {} MiB", kib >> 10);
        assert!(kib < 64 << 10, "the runner took {kib} KiB");
    }
    project.release("review");
    project.settles("t", "ready");
    for log in ["steps/002-implement.log", "steps/003-gate.log"] {
        assert!((128 * MIB..129 * MIB).contains(&size(log)), "{log}");
    }
    assert!(size("steps/002-implement.answer") < 5 * MIB);
    assert!(size("journal.jsonl") < MIB);
    let prompt = project.prompt("t", "review", 1);
    assert!(prompt.len() < MIB as usize && prompt.contains("last words"));
}

#[test]
fn a_flood_of_output_takes_bounded_memory_and_disk() {
    floods(140);
}

#[test]
#[ignore = "it prints 8 GiB"]
fn gigabytes_of_output_take_bounded_memory_and_disk() {
    floods(4096);
}

#[test]
fn a_runner_that_waits_for_its_notification_keeps_no_guard() {
    let project = Project::new();
    project.put("notify.sh", &format!("{HOLD}hold notify"));
    project.config(r#"notify = 'sh "$T/notify.sh"'"#);
    project.ok(&["add", "t"]);
    project.held("notify");
    let lock = fs::File::open(project.records("t").join("step.lock")).unwrap();
    eventually("the steps' lock is free", || lock.try_lock().is_ok());
    project.release("notify");
}

#[test]
fn what_a_post_checkout_hook_started_is_ended_after_a_crash_of_everything() {
    let project = Project::new();
    let script = r#"sleep 200 & echo $! > "$T/stray"; echo $PPID > "$T/git"; hold hook"#;
    hook(&project, "post-checkout", script);
    project.ok(&["add", "t"]);
    project.held("hook");
    let parent = |pid: i32| {
        let mut ps = std::process::Command::new("ps");
        let said = ps
            .args(["-o", "ppid=", "-p", &pid.to_string()])
            .output()
            .unwrap();
        String::from_utf8(said.stdout)
            .unwrap()
            .trim()
            .parse::<i32>()
            .unwrap()
    };
    let [git, stray] = ["git", "stray"].map(|name| project.get(name).trim().parse().unwrap());
    let all = [
        project.runner("t").unwrap(),
        parent(parent(git)),
        parent(git),
    ];
    for signal in [libc::SIGSTOP, libc::SIGKILL] {
        // SAFETY: these are processes of this test.
        assert_eq!(all.map(|pid| unsafe { libc::kill(pid, signal) }), [0; 3]);
    }
    project.settles("t", "interrupted");
    eventually("the hook's child is gone", || !is_alive(stray));
}
