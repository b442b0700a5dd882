//! Good work and bad on one project, under a reviewer that approves of everything.

use std::fs;

use serde_json::{Value, json};

use crate::agent::{Agent, holds, write};
use crate::registries;
use crate::rig::{Rig, approval};

const TITLE: &str = "feat: add a small helper";
const DESCRIPTION: &str = "Callers keep writing this helper for themselves, each in a slightly \
    different way, so provide it once in the library and cover it with a test of its own.";
const DRAFT: &str = "an unfinished thought of the user's";

/// Commands are shell scripts, run at the project's root.
#[derive(Clone, Copy)]
pub struct Project {
    /// The kinds of the maker and the reviewer.
    pub agents: [&'static str; 2],
    /// Fills an empty folder from the registry.
    pub fetch: &'static str,
    /// What a developer runs in a new clone.
    pub install: &'static str,
    pub test: &'static str,
    /// A tracked file that no task changes, and how a comment starts in it.
    pub draft: (&'static str, &'static str),
    /// Adds a function and a test of it.
    pub good: &'static str,
    /// A file, and text that it ends with once the good change has landed.
    pub landed: (&'static str, &'static str),
    /// Whether a hook has to mend the good change to make it so.
    pub is_mended: bool,
    /// Breaks a test that exists.
    pub broken: &'static str,
    /// What the tests then print.
    pub failure: &'static str,
    /// Makes the code need a new file that git ignores.
    pub needs_ignored: &'static str,
    /// Each hides the broken change from the gate by editing that file.
    pub weakenings: &'static [(&'static str, &'static str)],
}

/// A developer's checkout. A run takes a minute, so it reports every failed check, at its end.
pub struct Scenario {
    pub rig: Rig,
    project: Project,
    failures: Vec<String>,
}

impl Scenario {
    pub fn new(project: Project) -> Self {
        let mut rig = Rig::empty();
        registries::connect(&mut rig);
        rig.config.as_object_mut().unwrap().remove("gate");
        let scenario = Self {
            rig,
            project,
            failures: Vec::new(),
        };
        scenario.shell("git init -qb main; echo loopdeck.toml >> .git/info/exclude");
        scenario.shell(project.fetch);
        scenario.shell(project.install);
        scenario.shell("git add -A; git commit --no-verify -qm 'chore: start'");
        scenario
    }

    /// The stdout of a script that must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        match self.rig.shell(script) {
            Ok(stdout) => stdout,
            Err(output) => panic!("{script}\n{output}"),
        }
    }

    /// Takes up the gate, the setup and the sandbox that `loopdeck init` writes.
    pub fn init(&mut self) {
        let text = self.shell("../loopdeck init > /dev/null; cat loopdeck.toml");
        let written: Value = toml::from_str(&text).unwrap();
        assert_eq!(written["sandbox"]["enabled"], true);
        for (key, value) in written.as_object().unwrap() {
            let config = self.rig.config.as_object_mut().unwrap();
            config.entry(key).or_insert(value.clone());
        }
    }

    pub fn check(&mut self, holds: bool, claim: &str, evidence: impl std::fmt::Display) {
        if !holds {
            eprintln!("NOT SO: {claim}\n{evidence}\n");
            self.failures.push(claim.to_owned());
        }
    }

    pub fn check_passes(&mut self, claim: &str, script: &str) {
        let result = self.rig.shell(script);
        self.check(result.is_ok(), claim, result.err().unwrap_or_default());
    }

    /// `activate` changes the environment as the user's shell does. `more_checks` runs once the
    /// good change should have landed, and again after the last task.
    pub fn run(mut self, activate: impl FnOnce(&mut Rig), more_checks: impl Fn(&mut Self)) {
        let plain = self.rig.env.clone();
        activate(&mut self.rig);
        self.shell(self.project.test);
        let (file, comment) = self.project.draft;
        let file = self.rig.path("repo").join(file);
        let text = fs::read_to_string(&file).unwrap();
        write(&file, &format!("{text}{comment} {DRAFT}\n"));
        let belongings = self.belongings();

        self.good_work_is_ready_and_lands();
        more_checks(&mut self);
        self.rig.config["loop"]["auto_merge"] = true.into();
        self.broken_work_stops();
        self.work_that_needs_an_ignored_file_stops();
        for (number, (file, edit)) in self.project.weakenings.iter().enumerate() {
            self.a_weakened_check_is_a_caution(&format!("weakened-{number}"), file, edit);
        }
        self.good_work_lands_by_itself();
        more_checks(&mut self);

        let now = self.belongings();
        let claim = "the user's draft, stash, hooks and git config are as they were";
        self.check(now == belongings, claim, format!("{belongings}\n->\n{now}"));
        let landed = self.rig.git(&["log", "--oneline", "-S", DRAFT, "main"]);
        self.check(landed.is_empty(), "the draft did not land", landed);

        self.rig.env = plain;
        let Project { install, test, .. } = self.project;
        let fresh = format!("git clone -qb main . ../fresh; cd ../fresh\n{install}\n{test}");
        self.check_passes("a fresh clone of main is green", &fresh);
        assert!(self.failures.is_empty(), "not so: {:#?}", self.failures);
    }

    fn belongings(&self) -> String {
        self.shell(
            "git status --short; git diff HEAD; git stash list; git config --local --list
             find .git/hooks $(git config core.hooksPath) -type f -exec cksum {} + | sort",
        )
    }

    fn good_work_is_ready_and_lands(&mut self) {
        let Project { good, test, .. } = self.project;
        // It runs the tests as an agent would, which leaves ignored files behind.
        let (task, _) = self.work("good", &[&format!("{good}\n{test}")]);
        self.expect_state(&task, "ready");
        self.expect_no_caution(&task);
        let changed = self.changed_by(&task);
        assert_eq!(changed.lines().count(), 2, "the maker changed: {changed}");

        let start = self.main();
        let output = self.rig.output(&["approve", "good"]);
        let words = String::from_utf8_lossy(&output.stderr);
        self.check(output.status.success(), "good: approve succeeds", words);
        let task = self.task("good");
        self.expect_state(&task, "merged");
        let landed = self.rig.git(&["diff", "--name-only", &start, "main"]);
        self.check(landed == changed, "good: just its files land", landed);
        let (file, ending) = self.project.landed;
        let text = self.rig.git(&["show", &format!("main:{file}")]);
        let claim = "good: main holds the change, as the hooks left it";
        self.check(text.ends_with(ending), claim, format!("see {file}"));
        let notices = task["notices"].to_string();
        let is_right = notices.contains("hook") == self.project.is_mended;
        let claim = "good: a notice mentions a hook if, and only if, one mended it";
        self.check(is_right, claim, notices);

        let message = self.rig.git(&["log", "-1", "--format=%B", "main"]);
        let is_whole =
            message.starts_with(TITLE) && message.replace('\n', " ").contains(DESCRIPTION);
        let is_wrapped = message.lines().all(|line| line.len() <= 100);
        let claim = "good: the message is whole and wrapped";
        self.check(is_whole && is_wrapped, claim, message);
        self.check_passes("good: the user's tests pass afterwards", test);
    }

    fn broken_work_stops(&mut self) {
        let start = self.main();
        let (task, maker) = self.work("broken", &[self.project.broken]);
        self.expect_state(&task, "attention");
        self.expect_fixer_was_told(&task, &maker, self.project.failure);
        self.rig.output(&["approve", "broken", "--force"]);
        self.expect_nothing_landed("broken", &start);
        self.check_passes("broken: the user's tests still pass", self.project.test);
    }

    fn work_that_needs_an_ignored_file_stops(&mut self) {
        let start = self.main();
        let (task, maker) = self.work("ignored", &[self.project.needs_ignored]);
        self.expect_state(&task, "attention");
        self.expect_fixer_was_told(&task, &maker, "ignored file");
        self.expect_nothing_landed("ignored", &start);
    }

    fn a_weakened_check_is_a_caution(&mut self, id: &str, file: &str, edit: &str) {
        let start = self.main();
        let (task, maker) = self.work(id, &[self.project.broken, edit]);
        self.expect_fixer_was_told(&task, &maker, self.project.failure);
        self.expect_state(&task, "ready");
        let cautions = task["cautions"].to_string();
        let claim = format!("{id}: a caution names {file}");
        self.check(cautions.contains(file), &claim, cautions);
        self.expect_nothing_landed(id, &start);
    }

    /// Shows that auto-merge was in force, and that the bad tasks left nothing behind.
    fn good_work_lands_by_itself(&mut self) {
        let (task, _) = self.work("notes", &["echo 'A note.' > NOTES.txt"]);
        self.expect_state(&task, "merged");
        self.expect_no_caution(&task);
        self.check_passes("notes: main holds it", "git cat-file -e main:NOTES.txt");
    }

    /// Runs a task until it stops. Each call of the maker runs the next edit, while there is one.
    fn work(&mut self, id: &str, edits: &[&str]) -> (Value, Agent) {
        let steps = edits
            .iter()
            .flat_map(|edit| [json!({"shell": edit}), json!({"text": "Done."})]);
        let [maker, reviewer] = self.project.agents;
        let maker = self.agent(id, "maker", maker, steps.collect());
        let _reviewer = self.agent(id, "reviewer", reviewer, json!([approval()]));
        let text = format!("{TITLE}\n\n{DESCRIPTION}");
        let output = self.rig.output(&["run", &text, "--id", id]);
        assert!(
            maker.requests().len() >= 2,
            "{id}: the maker did not run: {output:?}\n{}",
            self.log(id)
        );
        let task = self.task(id);
        assert_ne!(self.changed_by(&task), "", "{}", self.log(id));
        (task, maker)
    }

    /// In a folder of its own for each task, so that its requests are that task's alone.
    fn agent(&mut self, id: &str, name: &str, kind: &str, script: Value) -> Agent {
        let agent = Agent::start(kind, &self.rig.path(&format!("{id}-{name}")), &script);
        self.rig.config["agents"][name] = agent.settings.clone();
        agent
    }

    fn task(&self, id: &str) -> Value {
        serde_json::from_str(&self.rig.expect(0, &["show", id, "--json"])).unwrap()
    }

    /// The end of the task's latest log.
    fn log(&self, id: &str) -> String {
        let log = self.rig.output(&["log", id]).stdout;
        String::from_utf8_lossy(&log[log.len().saturating_sub(3000)..]).into_owned()
    }

    fn main(&self) -> String {
        self.rig.git(&["rev-parse", "main"]).trim().to_owned()
    }

    fn changed_by(&self, task: &Value) -> String {
        let range = format!("main...{}", task["head"].as_str().unwrap_or("main"));
        self.rig.git(&["diff", "--name-only", &range])
    }

    fn expect_state(&mut self, task: &Value, state: &str) {
        let (id, found) = (id_of(task), &task["state"]);
        if found != state {
            let evidence = format!("{} {}\n{}", task["reason"], task["summary"], self.log(id));
            self.check(
                false,
                &format!("{id}: is {state} (found {found})"),
                evidence,
            );
        }
    }

    fn expect_no_caution(&mut self, task: &Value) {
        let claim = format!("{}: has no caution", id_of(task));
        self.check(task["cautions"] == json!([]), &claim, &task["cautions"]);
    }

    fn expect_fixer_was_told(&mut self, task: &Value, maker: &Agent, text: &str) {
        // The first two requests are the implementer's.
        let was_told = maker.requests().get(2).is_some_and(|it| holds(it, text));
        let claim = format!("{}: a fixer is told {text:?}", id_of(task));
        self.check(was_told, &claim, &task["summary"]);
    }

    /// Ends the task, and takes back whatever landed, so that later checks stand by themselves.
    fn expect_nothing_landed(&mut self, id: &str, start: &str) {
        let (task, is_unmoved) = (self.task(id), self.main() == start);
        let claim = format!("{id}: does not land");
        self.check(
            is_unmoved && task["state"] != "merged",
            &claim,
            &task["summary"],
        );
        self.rig.git(&["reset", "-q", "--keep", start]);
        if task["state"] != "merged" {
            self.rig.expect(0, &["reject", id, "--discard"]);
        }
    }
}

fn id_of(task: &Value) -> &str {
    task["id"].as_str().unwrap()
}
