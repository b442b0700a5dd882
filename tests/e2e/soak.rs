//! Waves of tasks under random methods, killed at random points until they have landed.
//! `.ci/soak` runs the long form, and `LOOPDECK_TEST_SEED` picks other waves.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::crashes::{Dice, events_in, seed};
use crate::harness::*;
use crate::surviving::{Started, spawn};

/// Each wave is sure to have one of these, in turn, and may have the others.
const KINDS: [&str; 7] = [
    "seats", "verify", "attempts", "remedy", "batch", "push", "worker",
];
const TASKS: [&str; 3] = ["one", "two", "three"];
/// `two` and `three` may each add a rival. Each is green alone, and together they are red.
const GATE: &str = "sleep 200 & test ! -e rival-two || test ! -e rival-three";
/// Stuck, oscillating and churning, each for long enough that a restart follows its remedy.
const THRASH: [&[&[usize]]; 3] = [
    &[&[0], &[0], &[0], &[0], &[0], &[0]],
    &[&[0], &[1], &[0], &[1]],
    &[&[0], &[1], &[2], &[3]],
];

type Kills = BTreeMap<String, usize>;

struct Wave {
    project: Project,
    dice: Dice,
    has: Vec<&'static str>,
    has_rivals: bool,
    journals: PathBuf,
    approving: Option<Started>,
    /// By what was under way; a kill counts once under "all".
    kills: Kills,
}

impl Wave {
    fn new(seed: u64, number: usize) -> Self {
        let (project, mut dice) = (Project::new(), Dice(seed << 32 | number as u64));
        let sure = KINDS[number % KINDS.len()];
        let mut has = Vec::from(KINDS);
        has.retain(|it| *it == sure || dice.below(4) == 0);
        // A proof that still fails would change the trend that a remedy needs.
        if has.contains(&"verify") && has.contains(&"remedy") {
            has.retain(|it| *it != ["verify", "remedy"][usize::from(sure == "verify")]);
        }
        let strategy = ["squash", "merge"][dice.below(2) as usize];
        let mut config = format!(
            "gate.commands = ['{GATE}']\nworktree.setup = ['true']\nmerge.strategy = '{strategy}'
             loop.max_rounds = 12\nloop.max_failures = 100\nlimits.max_parallel = 6\n"
        );
        for kind in &has {
            config += &match *kind {
                "seats" => "roles.review.panel = [{name = 'a'}, {name = 'b'}]\nloop.confirm = 1".into(),
                "verify" => "loop.verify = true".into(),
                "attempts" => "loop.attempts = 2".into(),
                "remedy" => "agents.script.tiers.strong = 'big'\nloop.remedies = ['escalate', 'arbitrate', 'narrow', 'restart']".into(),
                "batch" => "merge.batch = 8".into(),
                "push" => "merge.push = true".into(),
                _ => format!(
                    "workers.far = {{ kind = 'command', command = {}, send_env = ['T'], max_parallel = 6 }}
                     gate.worker = 'far'\nroles.implement.worker = 'far'\nroles.review.worker = 'far'\nroles.fix.worker = 'far'",
                    json!([LOOPDECK, "worker", "--cache", project.root.join("far")])
                ),
            };
            config += "\n";
        }
        project.config(&config);
        project.sh(r#"echo loopdeck.toml >> .git/info/exclude
            git init -q --bare -b main "$T/remote.git"; git -C "$T/remote.git" config core.logAllRefUpdates true
            git remote add origin "$T/remote.git"; git push -qu origin main; git clone -q "$T/remote.git" "$T/mate"
            printf '#!/bin/sh\nrm -f "$T/pushing"\n' > "$T/remote.git/hooks/post-update"
            printf '#!/bin/sh\n: > "$T/pushing"; sleep 0.03\n' > "$T/remote.git/hooks/pre-receive"; chmod +x "$T"/remote.git/hooks/p*"#);

        let has_rivals = dice.below(2) == 0;
        let rival = if has_rivals {
            "touch rival-$LOOPDECK_TASK"
        } else {
            ""
        };
        let make = format!("sleep 200 & echo round $LOOPDECK_ROUND > $LOOPDECK_TASK.txt; {rival}");
        project.script("implement", &make);
        project.script("fix", &make);
        project.script("arbitrate", "echo Keep both.");
        project.reviews(match has.contains(&"remedy") {
            true => THRASH[dice.below(3) as usize],
            false => &[&[0]],
        });
        let note = r#"echo "$LOOPDECK_TASK $(cat $LOOPDECK_TASK.txt)" >> $T/passed"#;
        project.script("review", &format!("{note}\n{}", says(review(&[]))));
        let proof = r#"mkdir -p tests; echo "! grep -q 'round 1' $LOOPDECK_TASK.txt" > tests/$LOOPDECK_TASK.sh
            echo '{"findings": [{"id": "F1", "verdict": "confirmed", "reason": "I ran it", "proof": "sh tests/'$LOOPDECK_TASK'.sh"}]}'"#;
        project.script("verify", proof);
        Self {
            journals: project.records(""),
            project,
            dice,
            has,
            has_rivals,
            approving: None,
            kills: Kills::new(),
        }
    }

    fn events(&self, id: &str) -> Vec<Value> {
        events_in(
            &self
                .project
                .get(self.journals.join(id).join("journal.jsonl")),
        )
    }

    /// Each process that this wave has started, however indirectly, with its arguments.
    fn processes(&self) -> Vec<(i32, String)> {
        let mark = format!("T={}", self.project.root.display());
        let ours = |entry: fs::DirEntry| {
            let read = |name| fs::read_to_string(entry.path().join(name)).ok();
            let pid = entry.file_name().to_str()?.parse().ok()?;
            (read("environ")?.split('\0').any(|it| it == mark))
                .then_some((pid, read("cmdline")?.replace('\0', " ")))
        };
        Vec::from_iter(fs::read_dir("/proc").unwrap().flatten().filter_map(ours))
    }

    /// Lets the task write a few lines and go on for a moment, then kills its runner, or its
    /// runner with all its git processes, or a worker.
    fn strike(&mut self, task: &Value) {
        let id = task["id"].as_str().unwrap();
        let (is_landing, pushing) = (
            task["state"] == "merging",
            self.project.root.join("pushing"),
        );
        let at_push = is_landing && self.has.contains(&"push") && self.dice.below(3) > 0;
        let _ = fs::remove_file(&pushing);
        let more = if is_landing { 0 } else { self.dice.below(3) };
        let enough = self.events(id).len() + more as usize;
        let (name, processes) = (format!(" __run {id} "), self.processes());
        let Some(&(runner, _)) = processes.iter().find(|it| it.1.ends_with(&name)) else {
            // A killed runner starts no successor, and `list` starts nothing.
            return drop(self.project.ok(&["tick"]));
        };
        let lives = || fs::read(format!("/proc/{runner}/cmdline")).is_ok_and(|it| !it.is_empty());
        while lives() && (self.events(id).len() < enough || at_push && !pushing.exists()) {
            thread::sleep(Duration::from_millis(2));
        }
        // This is where the kill falls, not a wait for anything.
        let longest = match (is_landing, at_push) {
            (_, true) => 10_000,
            // It grows, or on a slow machine no landing would ever get to its end.
            (true, _) => 200_000 + 40_000 * *self.kills.get("land").unwrap_or(&0) as u64,
            _ => 30_000,
        };
        thread::sleep(Duration::from_micros(self.dice.below(longest)));
        let mut workers = self.processes();
        workers.retain(|it| it.1.contains(" worker --cache "));
        let mut labels = self.under_way(id);
        labels.extend((at_push && pushing.exists()).then(|| "push".to_owned()));
        match (self.dice.below(5), workers.first()) {
            _ if !lives() => return,
            (0, Some(worker)) => {
                sigkill(worker.0);
                labels = vec!["the worker itself".into()];
            }
            (1, _) => drop(kill_process_group(
                Pid::from_raw(runner).unwrap(),
                Signal::KILL,
            )),
            _ => sigkill(runner),
        }
        for label in labels.into_iter().chain(["all".to_owned()]) {
            *self.kills.entry(label).or_default() += 1;
        }
    }

    fn under_way(&self, id: &str) -> Vec<String> {
        let events = self.events(id);
        let Some(step) = events
            .iter()
            .rev()
            .find_map(|it| find(it, "step-started").pop())
        else {
            return Vec::new();
        };
        let (kind, has) = (step["kind"].as_str().unwrap(), |it| self.has.contains(&it));
        let landing = |id: &&&str| {
            let events = self.events(id);
            events
                .last()
                .is_some_and(|it| it["step-started"]["kind"] == "land")
        };
        let labels = [
            (kind, true),
            ("seats", kind == "review" && has("seats")),
            (
                "attempts",
                step.get("attempt").is_some_and(|it| !it.is_null())
                    || events.last().unwrap().get("in-attempt").is_some(),
            ),
            (
                "remedy",
                kind != "land" && events.iter().any(|it| it.get("remedy-began").is_some()),
            ),
            (
                "batch",
                kind == "land" && TASKS.iter().filter(landing).count() > 1,
            ),
            (
                "worker",
                has("worker") && ["implement", "gate", "review", "fix"].contains(&kind),
            ),
        ];
        Vec::from_iter(labels.iter().filter(|it| it.1).map(|it| it.0.to_owned()))
    }

    /// Does what a person would in the morning. True when every task has ended.
    fn turn(&mut self) -> bool {
        let project = &self.project;
        let tasks: Vec<Value> = serde_json::from_str(&project.ok(&["list", "--json"])).unwrap();
        let with = |states: &[&str]| {
            Vec::from_iter(
                tasks
                    .iter()
                    .filter(|it| states.iter().any(|state| it["state"] == *state)),
            )
        };
        let mut resume = vec!["resume"];
        for task in with(&["interrupted", "attention"]) {
            let id = task["id"].as_str().unwrap();
            match task["reason"].as_str() {
                None | Some("worker") => resume.push(id),
                Some("merge-gate") if self.has_rivals => {
                    drop(project.ok(&["reject", id, "--discard"]))
                }
                _ => panic!(
                    "{:?} stopped wrongly: {task}\n{}",
                    self.has,
                    project.ok(&["log", id])
                ),
            }
        }
        if resume.len() > 1 {
            // It refuses one that has been found to have landed meanwhile.
            project.loopdeck(&resume);
        }
        let (ready, ended) = (with(&["ready"]), with(&["merged", "discarded"]));
        if ready.len() + ended.len() == TASKS.len()
            && !ready.is_empty()
            && self.approving.as_mut().is_none_or(Started::has_ended)
        {
            if let Some(refused) = self.approving.take().map(Started::wait) {
                assert_ne!(refused.code, 1, "{:?}: {}", self.has, refused.err);
            } else if self.has.contains(&"push") {
                project.sh("cd $T/mate; echo more >> README.md; git commit -qam More; git push -q");
            } else {
                project.commit("README.md", "So that the landing has to merge and gate.");
            }
            let ids = ready.iter().map(|it| it["id"].as_str().unwrap());
            let args = Vec::from_iter(["approve"].into_iter().chain(ids));
            self.approving = Some(spawn(project, &args));
        }
        let mut running = with(&["running", "merging"]);
        // Of those in line to land, only the first has a runner.
        let runners = self.processes();
        let has_runner = |task: &&Value| {
            let name = format!(" __run {} ", task["id"].as_str().unwrap());
            runners.iter().any(|it| it.1.ends_with(&name))
        };
        if running.iter().any(has_runner) {
            running.retain(has_runner);
        }
        if !running.is_empty() {
            let at = self.dice.below(running.len() as u64) as usize;
            self.strike(running[at]);
        }
        ended.len() == TASKS.len()
    }

    fn play(mut self) -> Kills {
        for id in TASKS {
            self.project.ok(&["add", id]);
        }
        let start = Instant::now();
        while !self.turn() {
            let list = || self.project.ok(&["list"]);
            assert!(
                start.elapsed().as_secs() < 600,
                "{:?}\n{}",
                self.has,
                list()
            );
        }
        self.approving.take().map(Started::wait);
        let start = Instant::now();
        while let left @ [_, ..] = &self.processes()[..] {
            assert!(start.elapsed().as_secs() < 30, "strays: {left:?}");
            thread::sleep(Duration::from_millis(10));
        }
        self.check();
        self.kills
    }

    fn check(&self) {
        let (project, has) = (&self.project, &self.has);
        let base = match has.contains(&"push") {
            true => "git -C $T/remote.git",
            false => "git",
        };
        let kept = project.git(&["rev-list", "--glob=refs/loopdeck"]);
        let mut landed = 0;
        for id in TASKS {
            let (task, events) = (project.show(id), self.events(id));
            let made = Vec::from_iter(events.iter().flat_map(|it| find(it, "made")));
            let commits = Vec::from_iter(made.iter().filter_map(|it| it["commit"]["id"].as_str()));
            assert!(commits.len() >= 2, "{has:?}: {id} made {made:?}");
            for commit in commits {
                assert!(kept.contains(commit), "{has:?}: {commit} of {id} is lost");
            }
            let log =
                format!("{base} log --first-parent --format=%H --grep '^Loopdeck-Task: {id}' main");
            let merged = task["merged_commit"].as_str().unwrap_or_default();
            assert_eq!(project.sh(&log), merged, "{has:?}: {task}");
            if !merged.is_empty() {
                let text = project.sh(&format!("{base} show main:{id}.txt"));
                assert_says(&project.get("passed"), &format!("{id} {text}\n"));
                landed += 1;
            }
        }
        assert_eq!(landed, TASKS.len() - usize::from(self.has_rivals));
        for git in ["git", "git -C $T/remote.git"] {
            let each = format!("{git} ls-tree --name-only $tip rival-two rival-three | wc -l");
            let rivals = project.sh(&format!(
                "for tip in $({git} rev-list -g main); do {each}; done"
            ));
            assert!(!rivals.contains('2'), "{has:?}: the base has been red");
        }
        project.git(&["fsck", "--no-dangling"]);
        assert_eq!(project.git(&["status", "--short"]), "", "{has:?}");
        let branches = project.git(&["branch", "--format=%(refname)"]);
        let notices = TASKS.map(|id| lines(&project.show(id), "notices"));
        assert_eq!(branches, "refs/heads/main", "{has:?}: {notices:?}");
        let worktrees = project.git(&["worktree", "list"]);
        assert_eq!(worktrees.lines().count(), 1, "{has:?}: {worktrees}");
    }
}

/// Every value of that key, at any depth.
fn find<'a>(value: &'a Value, key: &str) -> Vec<&'a Value> {
    let inner = value.as_object().into_iter().flat_map(|it| it.values());
    Vec::from_iter((value.get(key).into_iter()).chain(inner.flat_map(|it| find(it, key))))
}

/// Until there have been that many kills, and some in each kind of step.
fn soak(kills: usize, threads: usize) {
    let (total, waves) = (Mutex::new(Kills::new()), Mutex::new(0..));
    let is_enough = || {
        let total = total.lock().unwrap();
        total.get("all") >= Some(&kills) && KINDS.iter().all(|it| total.contains_key(*it))
    };
    let failed = Mutex::new(Vec::new());
    let work = || {
        while !is_enough() && failed.lock().unwrap().is_empty() {
            let number = waves.lock().unwrap().next().unwrap();
            assert!(
                number < 50 + kills,
                "some kind of step is never hit: {total:?}"
            );
            match std::panic::catch_unwind(|| Wave::new(seed(), number).play()) {
                Err(_) => failed.lock().unwrap().push(number),
                Ok(kills) => kills.into_iter().for_each(|(label, count)| {
                    *total.lock().unwrap().entry(label).or_default() += count;
                }),
            }
        }
    };
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let (total, waves) = (total.into_inner().unwrap(), waves.into_inner().unwrap());
    println!("seed {}, {} waves, kills: {total:?}", seed(), waves.start);
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "these waves failed");
}

#[test]
fn a_short_soak_loses_nothing() {
    soak(50, 1);
}

#[test]
#[ignore = "run by .ci/soak"]
fn two_thousand_kills_lose_nothing() {
    soak(2000, 2);
}
