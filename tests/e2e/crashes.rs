//! Runners killed at random points of whole loops and landings. `LOOPDECK_TEST_SEED` picks other points.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;
use crate::surviving::{kill_runner, spawn};

/// Notes the job, its guard and a child that it abandons.
const LEAVE_A_CHILD: &str = r#"sleep 200 & printf "%s\n" $! $$ $PPID >> $T/pids"#;

pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = (self.0.wrapping_mul(6364136223846793005)).wrapping_add(1442695040888963407);
        (self.0 >> 33) % limit
    }
}

struct Trial {
    project: Project,
    dice: Dice,
    /// By the step that was last begun.
    kills: BTreeMap<String, usize>,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let project = Project::new();
        project.script(
            "implement",
            &format!("{LEAVE_A_CHILD}; echo one > $LOOPDECK_TASK.txt"),
        );
        project.script(
            "fix",
            &format!("{LEAVE_A_CHILD}; printf 'one\\ntwo\\n' > $LOOPDECK_TASK.txt"),
        );
        project.reviews(&[&[0], &[]]);
        Self {
            project,
            dice: Dice(seed),
            kills: BTreeMap::new(),
        }
    }

    fn events(&self, id: &str) -> Vec<Value> {
        let path = self.project.records(id).join("journal.jsonl");
        events_in(&self.project.get(path))
    }

    /// Lets the runner write a few lines and go on for a moment, then kills it if it is still there.
    fn strike(&mut self, id: &str, path: &std::path::Path, from: usize) {
        let events = || events_in(&self.project.get(path));
        let has = |events: &[Value], name: &str| events.iter().any(|one| one.get(name).is_some());
        eventually("a launch", || has(&events()[from..], "launched"));
        let enough = from + 2 + self.dice.below(8) as usize;
        while events().len() < enough && !has(&events()[from..], "stopped") {
            assert!(
                is_alive(self.project.runner(id).unwrap()) || has(&events()[from..], "stopped")
            );
            std::thread::sleep(Duration::from_millis(1));
        }
        // This is where the kill falls, not a wait for anything.
        std::thread::sleep(Duration::from_micros(self.dice.below(40_000)));
        if has(&events()[from..], "stopped") {
            return;
        }
        kill_runner(&self.project, id);
        let events = events();
        let mut steps = events.iter().rev();
        let step = steps.find_map(|event| event["step-started"]["kind"].as_str());
        *self.kills.entry(step.unwrap_or("none").into()).or_default() += 1;
    }

    fn assert_no_process_is_left(&self) {
        for pid in self.project.get("pids").lines() {
            eventually("a stray ends", || !is_alive(pid.parse().unwrap()));
        }
        self.project.put("pids", "");
    }

    fn assert_no_commit_is_lost(&self, id: &str) {
        let kept = self.project.git(&["rev-list", "--glob=refs/loopdeck"]);
        for event in self.events(id) {
            if let Some(commit) = event["step-ended"]["outcome"]["made"]["commit"]["id"].as_str() {
                assert!(kept.contains(commit), "{commit} of {id} is not pinned");
            }
        }
    }

    /// Takes one task from its text to the base, striking at every runner that it gets.
    fn carry(&mut self, id: &str) {
        let strategy = ["squash", "merge"][self.dice.below(2) as usize];
        self.project.config(&format!(
            "gate.commands = ['{LEAVE_A_CHILD}']\nworktree.setup = ['true']\nmerge.strategy = '{strategy}'"
        ));
        let (path, file) = (
            self.project.records(id).join("journal.jsonl"),
            format!("{id}.txt"),
        );
        let mut paid = BTreeMap::new();
        let mut verb = "add";
        loop {
            let from = self.events(id).len();
            let command = spawn(&self.project, &[verb, id]);
            self.strike(id, &path, from);
            self.assert_no_process_is_left();
            let (ran, task) = (command.wait(), self.project.show(id));
            assert!(
                ran.code == 0 || verb == "approve" && ran.code == 3,
                "{}",
                ran.err
            );

            let calls = self.project.get("calls");
            for round in task["rounds"].as_array().unwrap() {
                let maker = if round["number"] == 1 {
                    "implement"
                } else {
                    "fix"
                };
                let reviewer = round["verdict"].is_string().then_some("review");
                for role in [maker].into_iter().chain(reviewer) {
                    let call = format!("{id} {role} {}\n", round["number"]);
                    let times = calls.matches(&call).count();
                    assert_eq!(
                        *paid.entry(call).or_insert(times),
                        times,
                        "paid again: {task}"
                    );
                }
            }
            self.assert_no_commit_is_lost(id);
            let log = ["log", "--first-parent", "--format=%H", "main", "--", &file];
            let landings = self.project.git(&log);
            assert_eq!(
                landings,
                task["merged_commit"].as_str().unwrap_or(""),
                "{task}"
            );
            assert_eq!(self.project.git(&["status", "-s", "-uno"]), "");

            verb = match task["state"].as_str().unwrap() {
                "interrupted" => "resume",
                "ready" if !self.project.get(&path).contains("approved") => {
                    // So that the landing has to merge and gate.
                    self.project.commit("README.md", id);
                    "approve"
                }
                "merged" => {
                    assert_eq!(
                        (counts(&task), &task["worktree"]),
                        (json!([1, 0]), &json!(null))
                    );
                    return assert_eq!(self.project.read(&file), "one\ntwo\n");
                }
                _ => panic!("wrong state: {task}\n{}", self.project.ok(&["log", id])),
            };
        }
    }
}

pub fn events_in(journal: &str) -> Vec<Value> {
    let records = journal
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    let events = |line| serde_json::from_str::<Value>(line).unwrap()["events"].take();
    records
        .flat_map(|line| events(line).as_array().unwrap().clone())
        .collect()
}

pub fn seed() -> u64 {
    std::env::var("LOOPDECK_TEST_SEED").map_or(1, |seed| seed.parse().unwrap())
}

#[test]
fn a_few_random_kills_lose_nothing_and_pay_for_nothing_twice() {
    let seed = seed();
    let mut trial = Trial::new(seed);
    let mut tasks = 0;
    while trial.kills.values().sum::<usize>() < 8 {
        tasks += 1;
        trial.carry(&format!("task-{tasks}"));
    }
    println!("seed {seed}, {tasks} tasks, kills: {:?}", trial.kills);
    let project = &trial.project;
    project.git(&["fsck", "--no-dangling"]);
    assert_eq!(
        project.git(&["branch", "--format=%(refname)"]),
        "refs/heads/main"
    );
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
}
