//! Writes that fail part-way.

use std::os::unix::process::CommandExt;

use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::Value;

use super::*;

/// No file that the command or its descendants write can grow past `bytes`.
fn limited(project: &Project, bytes: usize, args: &[&str]) -> Ran {
    let bytes = Some(bytes as u64);
    let limit = Rlimit {
        current: bytes,
        maximum: bytes,
    };
    let mut command = project.command(LOOPDECK);
    // SAFETY: two system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            Ok(setrlimit(Resource::Fsize, limit)?)
        });
    }
    Started::of(command.args(args)).wait()
}

/// One look could fall between a runner and its successor.
fn await_no_runner(project: &Project, id: &str) {
    let runner = format!("{LOOPDECK} __run {id}");
    let is_absent = |_| {
        let ps = project.command("ps").args(["-Aww", "-o", "args="]).output();
        !Ran::from(ps.unwrap())
            .out
            .lines()
            .any(|line| line == runner)
    };
    eventually("no runner is left", || (0..3).all(is_absent));
}

/// With room again, takes the task to `merged` as a user would.
#[track_caller]
fn finish(project: &Project, id: &str) {
    for _ in 0..4 {
        project.loopdeck(&["wait", id, "--timeout", "120s"]);
        let task = project.show(id);
        let file = format!("{id}.txt");
        let landings = project.git(&["log", "--format=%h", "main", "--", &file]);
        let is_merged = task["state"] == "merged";
        assert_eq!(landings.lines().count(), usize::from(is_merged), "{task}");
        assert_eq!(project.git(&["status", "-s"]), "", "{task}");
        match task["state"].as_str().unwrap() {
            "merged" => return assert_eq!(project.read(&file), "done\n"),
            "ready" => project.ok(&["approve", id]),
            _ => project.ok(&["resume", id]),
        };
    }
    panic!("{id} never merged: {}", project.show(id));
}

fn landing_by_itself() -> Project {
    let project = Project::new();
    project.commit("loopdeck.toml", "loop.auto_merge = true");
    project.script("implement", "echo done > $LOOPDECK_TASK.txt");
    project
}

#[test]
fn a_journal_that_fills_up_in_any_line_loses_nothing() {
    let project = landing_by_itself();
    // The long key makes the journal the first file to reach the limit.
    let add = |id: &str, limit: usize| {
        let key = id.repeat(5_000);
        limited(&project, limit, &["add", id, "--key", &key])
    };
    add("full-00", 1 << 30).exits(0);
    project.settles("full-00", "merged");
    let whole = project.get(project.records("full-00").join("journal.jsonl"));
    let mut lines = whole.split_inclusive('\n').map(str::len);
    let mut written = lines.next().unwrap();
    add("nothing", written / 2).exits(1).saying("cannot write");
    assert!(!project.ok(&["list"]).contains("nothing"));

    for (index, line) in lines.enumerate() {
        let (id, limit) = (format!("full-{:02}", index + 1), written + line / 2);
        written += line;
        add(&id, limit);
        await_no_runner(&project, &id);
        let listed = limited(&project, limit, &["list", "--json"]).exits(0).out;
        let listed: Vec<Value> = serde_json::from_str(&listed).unwrap();
        let has_landed = project.repo.join(format!("{id}.txt")).exists();
        let state = listed.last().unwrap()["state"].as_str().unwrap();
        assert!(!["running", "ready"].contains(&state), "{id} is {state}");
        assert_eq!(state == "merged", has_landed, "{id} is {state}");
        finish(&project, &id);
    }
}

#[test]
fn a_kill_that_cannot_be_recorded_still_stops_the_agent() {
    let project = Project::new();
    project.script("implement", "hold agent");
    project.ok(&["add", "t"]);
    let agent = project.held("agent");
    let killed = limited(&project, 0, &["kill", "t"]).exits(1);
    killed.saying("cannot append");
    assert!(!is_alive(agent));
    assert_eq!(project.state("t"), "interrupted");
}

#[test]
fn a_landing_that_does_not_fit_leaves_the_checkout_as_it_was() {
    let project = Project::new();
    for file in ["edited.txt", "removed.txt", "mine.txt"] {
        project.commit(file, "old\n");
    }
    let implement =
        "echo new > edited.txt; rm removed.txt; mkdir new; head -c 900000 /dev/zero > new/big";
    project.script("implement", implement);
    project.run("t", "ready");
    project.write("mine.txt", "unsaved work\n");
    let refused = limited(&project, 100_000, &["approve", "t"]).exits(1);
    refused.saying("new/big");
    assert_eq!(project.state("t"), "ready");
    assert_eq!(project.git(&["status", "-s"]), " M mine.txt");
    assert!(!project.repo.join("new").exists());
    project.ok(&["approve", "t"]);
    assert_eq!(project.read("edited.txt"), "new\n");
    assert_eq!(project.read("mine.txt"), "unsaved work\n");
}

/// Takes all the room but `pages` of 4 KiB.
#[cfg(target_os = "linux")]
fn fill(ballast: &std::path::Path, pages: u64) {
    use std::io::Write;

    let mut file = fs::File::create(ballast).unwrap();
    while file.write_all(&[1; 4096]).is_ok() {}
    let length = file.metadata().unwrap().len();
    file.set_len(length - pages * 4096).unwrap();
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "it needs `unshare` and the right to mount in a user namespace"]
fn a_disk_that_fills_up_at_any_point_loses_nothing() {
    const INSIDE: &str = "LOOPDECK_TEST_ON_TMPFS";
    if std::env::var_os(INSIDE).is_none() {
        let disk = tempfile::tempdir().unwrap();
        let mount = r#"mount -t tmpfs -o size=16m tmpfs "$TMPDIR" && exec "$@""#;
        let mut again = Command::new("unshare");
        again.args(["--map-root-user", "--mount", "sh", "-c", mount, "sh"]);
        again.arg(std::env::current_exe().unwrap());
        let this = std::thread::current();
        again.args(["--ignored", "--exact", this.name().unwrap()]);
        again.env("TMPDIR", disk.path()).env(INSIDE, "1");
        let ran = Started::of(&mut again).wait().exits(0);
        return assert!(ran.out.contains("1 passed"), "{}", ran.out);
    }
    let mut first_to_fit = None;
    for pages in 0..200 {
        let (project, id) = (landing_by_itself(), format!("disk-{pages}"));
        let ballast = project.root.join("ballast");
        fill(&ballast, pages);
        project.loopdeck(&["add", &id]);
        await_no_runner(&project, &id);
        let listed: Vec<Value> = serde_json::from_str(&project.ok(&["list", "--json"])).unwrap();
        fs::remove_file(ballast).unwrap();
        let Some(task) = listed.first() else {
            continue;
        };
        assert_ne!(task["state"], "running", "{task}");
        finish(&project, &id);
        project.git(&["fsck", "--no-dangling"]);
        if task["state"] == "merged" && pages > *first_to_fit.get_or_insert(pages) + 4 {
            return;
        }
    }
    panic!("no task fitted");
}
