use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tempfile::tempdir;

use super::*;

const LONG: Duration = Duration::from_secs(60);

/// Starts children that hide in every way that the platform can see through, and writes their
/// pids to `pids`. All ignore the polite signals.
fn strays() -> String {
    let mut ways = vec!["", "nohup"];
    if cfg!(target_os = "linux") {
        ways.extend(["setsid", "setsid env -i"]);
    }
    let child = "/bin/sh -c 'trap \"\" TERM INT HUP; echo $$ >>pids; exec /bin/sleep 300'";
    let starts: String = (ways.iter().map(|way| format!("({way} {child} &)\n"))).collect();
    let count = ways.len();
    format!("echo $$ >pids\n{starts}until [ $(wc -l <pids) -gt {count} ]; do sleep 0.01; done\n")
}

fn is_alive(pid: &str) -> bool {
    table::entry(pid.trim().parse().unwrap()).is_some_and(|entry| !entry.is_zombie)
}

#[track_caller]
fn assert_all_gone(folder: &Path) {
    let pids = fs::read_to_string(folder.join("pids")).unwrap();
    assert!(pids.lines().count() >= 3);
    let alive: Vec<&str> = pids.lines().filter(|pid| is_alive(pid)).collect();
    assert!(alive.is_empty(), "still running: {alive:?}");
}

/// Runs `script` after starting the strays, and calls `then` with the first thing that it prints.
fn with_strays(
    script: &str,
    cancel: &Cancel,
    mut then: impl FnMut(&str) -> ControlFlow<()>,
) -> Exit {
    let folder = tempdir().unwrap();
    let job = Job::shell(&(strays() + script), folder.path(), LONG);
    let job = Job {
        merge_stderr: false,
        ..job
    };
    let mut is_first = true;
    let exit = run(job, cancel, |stream, bytes| {
        if stream == Stream::Stdout && std::mem::take(&mut is_first) {
            return then(str::from_utf8(bytes).unwrap().trim());
        }
        ControlFlow::Continue(())
    });
    assert_all_gone(folder.path());
    exit.unwrap()
}

fn shell(command: &str) -> Captured {
    capture(Job::shell(command, "/", LONG), &Cancel::never()).unwrap()
}

#[test]
fn exits_are_told_apart() {
    assert_eq!(shell("exit 7").exit, Exit::Code(7));
    assert_eq!(shell("kill -9 $$").exit, Exit::Signal(9));
    let start = |program, cwd| capture(Job::new([program], cwd, LONG), &Cancel::never());
    assert_eq!(
        start("no-such-program", "/").unwrap().exit.to_string(),
        "could not start: no-such-program was not found"
    );
    let exit = start("true", "/no/such/folder").unwrap().exit;
    assert!(matches!(exit, Exit::NotStarted(why) if why.contains("/no/such/folder")));
}

#[test]
fn a_shell_keeps_the_order_of_both_streams() {
    assert_eq!(shell("echo 1; echo 2 >&2; echo 3").stdout, b"1\n2\n3\n");
}

#[test]
fn large_input_arrives_whole_and_unread_input_does_not_block() {
    for (program, expected) in [("cat", 3 << 20), ("true", 0)] {
        let mut job = Job::new([program], "/", LONG);
        job.stdin = vec![b'x'; 3 << 20];
        let captured = capture(job, &Cancel::never()).unwrap();
        assert!(captured.exit.success());
        assert_eq!(captured.stdout.len(), expected);
    }
}

#[test]
fn the_environment_is_the_jobs() {
    let mut job = Job::new(["/usr/bin/env"], "/usr", LONG);
    job.env = vec![("ADDED".into(), "a b".into())];
    job.env_remove = vec!["PATH".into()];
    let listing = String::from_utf8(capture(job, &Cancel::never()).unwrap().stdout).unwrap();
    let has = |start: &str| listing.lines().any(|line| line.starts_with(start));
    assert!(has("ADDED=a b") && has("PWD=/usr") && !has("PATH="));
}

#[test]
fn endless_output_is_an_error_when_captured() {
    let job = Job::new(["cat", "/dev/zero"], "/", LONG);
    let error = capture(job, &Cancel::never()).unwrap_err();
    assert!(error.to_string().contains("more than 32 MiB"));
}

#[test]
fn nothing_survives_a_normal_exit() {
    let exit = with_strays("exit 0", &Cancel::never(), |_| ControlFlow::Continue(()));
    assert_eq!(exit, Exit::Code(0));
}

#[test]
fn nothing_survives_a_cancel_even_if_signals_are_ignored() {
    let (cancel, set) = Cancel::by_hand();
    let exit = with_strays("trap '' INT TERM; echo up; sleep 300", &cancel, |_| {
        set();
        ControlFlow::Continue(())
    });
    assert_eq!(exit, Exit::Cancelled);
    assert!(cancel.sleep(LONG));
}

#[test]
fn nothing_survives_a_stop_by_the_callback() {
    let stop = |_: &str| ControlFlow::Break(());
    let exit = with_strays("echo up; sleep 300", &Cancel::never(), stop);
    assert_eq!(exit, Exit::Stopped);
}

#[test]
fn nothing_survives_the_death_of_either_guard() {
    for outer in [false, true] {
        let exit = with_strays("echo $PPID; sleep 300", &Cancel::never(), |pid| {
            let inner = table::entry(pid.parse().unwrap()).unwrap();
            let victim = if outer { inner.parent } else { inner.id.pid };
            table::entry(victim).unwrap().id.signal(Signal::KILL);
            ControlFlow::Continue(())
        });
        assert_eq!(exit, Exit::Unguarded);
    }
}

#[test]
fn a_job_ends_even_if_both_guards_are_killed_at_once() {
    let folder = tempdir().unwrap();
    let script = "nohup sleep 300 >/dev/null 2>&1 & echo $! >pids; sleep 300 & echo $! >>pids
        echo $$ >>pids; echo $PPID; wait";
    let job = Job::shell(script, folder.path(), LONG);
    let exit = run(job, &Cancel::never(), |_, bytes| {
        let inner = str::from_utf8(bytes).unwrap().trim().parse().unwrap();
        let outer = table::entry(inner).unwrap().parent;
        table::entry(outer).unwrap().id.kill_group();
        ControlFlow::Continue(())
    });
    assert_eq!(exit.unwrap(), Exit::Unguarded);
    assert_all_gone(folder.path());
}

#[test]
fn a_time_out_ends_a_job_that_never_stops_printing() {
    let job = Job::new(["yes"], "/", Duration::from_millis(100));
    let exit = run(job, &Cancel::never(), |_, _| ControlFlow::Continue(()));
    assert_eq!(exit.unwrap(), Exit::TimedOut);
}

#[test]
fn last_words_after_an_interrupt_are_delivered() {
    let script = "trap 'echo spent; exit' INT; echo up; while :; do sleep 0.05; done";
    let mut seen = Vec::new();
    let exit = run(
        Job::shell(script, "/", LONG),
        &Cancel::never(),
        |_, bytes| {
            seen.extend_from_slice(bytes);
            ControlFlow::Break(())
        },
    );
    assert_eq!(exit.unwrap(), Exit::Stopped);
    assert!(seen.ends_with(b"spent\n"));
}

fn owner_in(folder: &Path) -> Owner {
    Owner {
        marker: folder.display().to_string(),
        lock: folder.join("lock"),
    }
}

/// The test starts itself again, to have a caller that it can kill.
#[test]
fn nothing_survives_the_death_of_the_caller() {
    const FOLDER: &str = "LOOPDECK_TEST_CALLER";
    if let Some(folder) = std::env::var_os(FOLDER) {
        let mut job = Job::shell(&(strays() + "touch up; sleep 300"), &folder, LONG);
        job.owner = Some(owner_in(Path::new(&folder)));
        capture(job, &Cancel::never()).unwrap();
        return;
    }
    let folder = tempdir().unwrap();
    let mut caller = own_command();
    caller.arg("nothing_survives_the_death_of_the_caller");
    caller.stdout(std::process::Stdio::null());
    let mut caller = caller.env(FOLDER, folder.path()).spawn().unwrap();
    let start = Instant::now();
    while !folder.path().join("up").exists() {
        assert!(start.elapsed() < LONG);
        std::thread::sleep(Duration::from_millis(5));
    }
    caller.kill().unwrap();
    caller.wait().unwrap();
    // With another marker, only the guard can have ended them.
    await_idle(&Owner {
        marker: "another".into(),
        ..owner_in(folder.path())
    });
    assert_all_gone(folder.path());
}

#[test]
fn await_idle_ends_only_its_owners_leftovers() {
    let folder = tempdir().unwrap();
    let owner = owner_in(folder.path());
    let start = |marker: &str| {
        let mut sleep = Command::new("sleep");
        let marker = format!("{marker}/1/");
        sleep.arg("300").env(owner::MARKER, marker).spawn().unwrap()
    };
    let mut ours = start(&owner.marker);
    let mut theirs = start(&format!("{}-2", owner.marker));
    drop(owner::Hold::take(&owner.lock).unwrap());
    await_idle(&owner);
    let survived = [&ours, &theirs].map(|child| is_alive(&child.id().to_string()));
    for child in [&mut ours, &mut theirs] {
        child.kill().unwrap();
        child.wait().unwrap();
    }
    assert_eq!(survived, [false, true]);
}

#[test]
fn a_reused_pid_is_never_signalled() {
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    let mut sleep = Command::new("sleep");
    let mut child = sleep.arg("300").process_group(0).spawn().unwrap();
    let id = ProcessId::of(child.id()).unwrap();
    let earlier = ProcessId {
        started: id.started - 1,
        ..id
    };
    earlier.kill_group();
    id.terminate();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn an_owners_next_job_gets_nothing_from_the_last() {
    let folder = tempdir().unwrap();
    let owner = owner_in(folder.path());
    let said = |env: Vec<_>| {
        let job = Job::shell(
            "echo ${ONCE-unset}; echo $LOOPDECK_STEP >&2",
            folder.path(),
            LONG,
        );
        let job = Job {
            env,
            owner: Some(owner.clone()),
            merge_stderr: false,
            ..job
        };
        capture(job, &Cancel::never()).unwrap()
    };
    let (first, second) = (said(vec![("ONCE".into(), "set".into())]), said(Vec::new()));
    assert_eq!(
        (&*first.stdout, &*second.stdout),
        (&b"set\n"[..], &b"unset\n"[..])
    );
    assert_ne!(first.stderr, second.stderr);
    end_spare_guard();
}

#[test]
fn a_guard_takes_its_job_as_arguments_too() {
    use std::io::{Read, Write};
    let (mut control, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    control.write_all(b"\x02\0\0\0\0\0\0\0hi").unwrap();
    let mut guard = own_command();
    guard
        .args([GUARD_COMMAND, "", "cat"])
        .stdin(std::os::fd::OwnedFd::from(theirs));
    assert_eq!(guard.output().unwrap().stdout, b"hi");
    drop(guard);
    let mut report = Vec::new();
    control.read_to_end(&mut report).unwrap();
    assert_eq!(
        serde_json::from_slice::<Exit>(&report).unwrap(),
        Exit::Code(0)
    );
}
