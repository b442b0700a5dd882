//! Several commands at once.

use std::collections::BTreeSet;

use super::*;

fn at_once(project: &Project, times: usize, args: &[&str]) -> Vec<Ran> {
    let started: Vec<Started> = (0..times).map(|_| spawn(project, args)).collect();
    started.into_iter().map(Started::wait).collect()
}

fn ids_from(adds: Vec<Ran>) -> BTreeSet<String> {
    let id = |add: Ran| add.exits(0).out.trim().to_owned();
    adds.into_iter().map(id).collect()
}

#[test]
fn fifty_adds_at_once_all_run_and_keep_to_the_limit() {
    let project = Project::new();
    project.config("gate.commands = []\nlimits.max_parallel = 8");
    let implement = "touch $T/busy/$$; ls $T/busy | wc -l >> $T/crowd
        echo $LOOPDECK_PORT >> $T/ports; echo done > work.txt; rm $T/busy/$$";
    project.put("busy/.keep", "");
    project.script("implement", implement);
    let ids = ids_from(at_once(&project, 50, &["add", "Same title"]));
    assert_eq!(ids.len(), 50);
    project.ok(&["wait", "--timeout", "10m"]);
    for id in &ids {
        assert_eq!(project.calls(id), "implement review");
    }
    let numbers = |file: &str| -> BTreeSet<u32> {
        let text = project.get(file);
        let numbers = text.split_whitespace().map(|word| word.parse().unwrap());
        numbers.collect()
    };
    assert_eq!(numbers("ports").len(), 50);
    assert!(numbers("crowd").last().unwrap() <= &8);
}

#[test]
fn adds_with_one_key_make_one_task() {
    let project = Project::new();
    let ids = ids_from(at_once(&project, 12, &["add", "Once", "--key", "k"]));
    assert_eq!(Vec::from_iter(ids), ["once"]);
    project.settles("once", "ready");
    assert_eq!(project.get("calls").lines().count(), 2);
}

#[test]
fn approvals_at_once_land_once_and_undos_at_once_undo_once() {
    let project = Project::new();
    let base = project.git(&["rev-parse", "main"]);
    project.run("t", "ready");
    let worktree = project.worktree("t");
    let codes = |verb: &str| {
        let ran = at_once(&project, 4, &[verb, "t"]);
        let mut codes: Vec<i32> = ran.iter().map(|ran| ran.code).collect();
        codes.sort();
        codes
    };
    assert_eq!(codes("approve"), [0, 1, 1, 1]);
    assert_landed_once(&project, &worktree);
    assert_eq!(codes("undo"), [0, 1, 1, 1]);
    assert_eq!(project.state("t"), "ready");
    assert_eq!(project.git(&["rev-parse", "main"]), base);
}

#[test]
fn kills_racing_resumes_never_run_two_agents_or_strand_the_task() {
    let project = Project::new();
    let implement = r#"for pid in $(cat $T/agents); do ! kill -0 $pid 2>/dev/null || touch $T/overlap; done
        echo $$ >> $T/agents; hold agent; echo done > work.txt"#;
    project.put("agents", "");
    project.script("implement", implement);
    project.ok(&["add", "Race", "--id", "t"]);
    project.held("agent");
    std::thread::scope(|scope| {
        for verb in ["kill", "resume", "kill", "resume"] {
            let project = &project;
            scope.spawn(move || {
                for _ in 0..8 {
                    let ran = project.loopdeck(&[verb, "t"]);
                    let is_refused = verb == "resume" && ran.err.contains("t is ");
                    assert!(ran.code == 0 || is_refused, "{verb}: {}", ran.err);
                }
            });
        }
    });
    if project.state("t") == "killed" {
        project.ok(&["resume", "t"]);
    }
    project.release("agent");
    // Not `wait`, which would itself start a task that had been left in the queue.
    eventually("it is ready", || project.state("t") == "ready");
    assert!(!project.root.join("overlap").exists());
}
