//! A task runs with the environment of the command that added or resumed it.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::harness::*;

fn with_key(project: &Project, key: &str, args: &[&str]) {
    Ran::from(
        project
            .command(LOOPDECK)
            .env("KEY", key)
            .args(args)
            .output()
            .unwrap(),
    )
    .exits(0);
}

fn kept(project: &Project) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(project.root.join("home/.local/state/loopdeck/environments"));
    let paths = entries.unwrap().map(|it| it.unwrap().path());
    paths.filter(|it| !it.is_symlink()).collect()
}

/// The task `first` runs, with the only slot, until it is released.
fn busy() -> Project {
    let project = Project::new();
    project.config(
        "limits.max_parallel = 1\ngate.commands = ['echo \"$LOOPDECK_TASK gate $KEY\" >> $T/keys']",
    );
    let work = "echo \"$LOOPDECK_TASK ${KEY-none}\" >> $T/keys; hold $LOOPDECK_TASK; echo $N > $LOOPDECK_TASK.txt";
    project.script("implement", work);
    with_key(&project, "secret-one", &["add", "first"]);
    project.held("first");
    project
}

#[test]
fn a_queued_task_gets_its_own_keys_which_are_private_and_dropped_when_it_stops() {
    let project = busy();
    with_key(&project, "secret two=\n2", &["add", "second"]);
    project.ok(&["add", "third"]);
    for file in kept(&project) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    assert_eq!(kept(&project).len(), 3);
    assert_eq!(project.sh("grep -rl secret .git || true"), "");
    ["first", "second", "third"]
        .iter()
        .for_each(|it| project.release(it));
    project.ok(&["wait"]);
    let keys = project.get("keys");
    for line in [
        "second secret two=\n2\n",
        "second gate secret two=",
        "third none\n",
    ] {
        assert_says(&keys, line);
    }
    assert!(kept(&project).is_empty());
}

#[test]
fn resuming_brings_the_new_environment_and_a_crash_drops_the_old() {
    let project = busy();
    sigkill(project.runner("first").unwrap());
    project.settles("first", "interrupted");
    assert!(kept(&project).is_empty());
    project
        .loopdeck(&["reject", "first", "--reason", "refused"])
        .exits(1);
    assert!(kept(&project).is_empty());
    project.ok(&["add", "second"]);
    with_key(&project, "renewed", &["resume", "first"]);
    ["first", "second"]
        .iter()
        .for_each(|it| project.release(it));
    project.settles("first", "ready");
    assert_says(&project.get("keys"), "first renewed\n");
}

#[test]
fn without_its_file_a_task_inherits_and_a_deleted_tasks_file_is_swept() {
    let project = busy();
    with_key(&project, "lost", &["add", "second"]);
    with_key(&project, "orphan", &["add", "gone"]);
    project.sh(
        "rm \"$(readlink .git/loopdeck/tasks/second/environment)\"; rm -r .git/loopdeck/tasks/gone",
    );
    with_key(&project, "later", &["add", "third", "--after", "first"]);
    assert!(
        kept(&project)
            .iter()
            .all(|it| !project.get(it).contains("orphan"))
    );
    ["first", "second"]
        .iter()
        .for_each(|it| project.release(it));
    project.held("second");
    assert_says(&project.get("keys"), "second secret-one\n");
}
