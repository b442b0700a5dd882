//! `loopdeck demo` on a pseudo-terminal.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;
use crate::pty::Terminal;

const FAST: &str = "1000";

struct Demo {
    terminal: Terminal,
    /// The user's side: a folder that is no repository, and a home.
    user: Project,
}

impl Demo {
    fn start(speed: &str) -> Self {
        let user = Project::without_repository();
        user.put("home/.config/loopdeck/config.toml", "not = [valid");
        user.put("home/.gitconfig", "[commit]\ngpgSign = true\n");
        let tmp = user.root.join("tmp dir");
        fs::create_dir(&tmp).unwrap();
        let argv = [LOOPDECK, "demo", "--speed", speed];
        let mut terminal = Terminal::run(&user, &argv, &[("TMPDIR", tmp.to_str().unwrap())]);
        terminal.sees("Demo: ");
        Self { terminal, user }
    }

    fn scratch(&self) -> Option<PathBuf> {
        entries(&self.user.root.join("tmp dir")).pop()
    }

    /// A command in the demo's repository, as from the dashboard's shell.
    fn loopdeck(&self, args: &[&str]) -> Ran {
        let scratch = self.scratch().unwrap();
        let mut command = self.user.command(LOOPDECK);
        command.args(args).current_dir(scratch.join("tea-shop"));
        command.env("GIT_CONFIG_GLOBAL", scratch.join("gitconfig"));
        for name in [
            "XDG_CONFIG_HOME",
            "XDG_DATA_HOME",
            "XDG_STATE_HOME",
            "TMPDIR",
        ] {
            command.env(name, scratch.join("tmp"));
        }
        command.output().unwrap().into()
    }

    /// Each round's blocking count and the trend, once the task has stopped.
    fn outcome(&self, id: &str) -> Value {
        self.loopdeck(&["wait", id, "--timeout", "120s"]);
        let shown = self.loopdeck(&["show", id, "--json"]).exits(0).out;
        let task: Value = serde_json::from_str(&shown).unwrap();
        json!([counts(&task), task["trend"]["kind"]])
    }

    fn runners(&self) -> Vec<i32> {
        let tasks = entries(&self.scratch().unwrap().join("tea-shop/.git/loopdeck/tasks"));
        let launched = |task: &PathBuf| {
            let journal = fs::read_to_string(task.join("journal.jsonl")).ok()?;
            journal.lines().find_map(|line| {
                let record: Value = serde_json::from_str(line).ok()?;
                i32::try_from(record["events"][0]["launched"]["pid"].as_i64()?).ok()
            })
        };
        tasks.iter().filter_map(launched).collect()
    }

    fn left_nothing(&self) {
        assert_eq!(self.scratch(), None);
        assert_eq!(entries(&self.user.root.join("home")).len(), 2);
        assert!(entries(&self.user.repo).is_empty());
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_tasks_play_out_and_one_lands_with_a_key() {
    let mut demo = Demo::start(FAST);
    for (id, outcome) in [
        ("round-tax", json!([[0], "clean"])),
        ("low-stock", json!([[1, 0], "clean"])),
        ("discount-codes", json!([[4, 2, 1, 0], "clean"])),
        ("csv-export", json!([[2, 3, 3, 4], "oscillating"])),
        ("order-lock", json!([[3, 3, 3, 3], "stuck"])),
        ("report-since", json!([[2, 2, 3, 3], "churning"])),
    ] {
        assert_eq!(demo.outcome(id), outcome, "{id}");
    }
    let shown = demo.loopdeck(&["show", "low-stock"]).exits(0).out;
    assert_says(&shown, "1 finding proved fixed");
    assert_says(&shown, "The verifier refuted it");
    let terminal = &mut demo.terminal;
    terminal.sees("3 ready").sees("OSCILLATING");
    terminal
        .types("/round-tax\r")
        .sees("Round tax to")
        .types("d");
    terminal
        .sees("+ 50) / 100")
        .types("a")
        .confirms()
        .sees("Merged into main");
    terminal.types("q").exits(0).is_restored();
    demo.left_nothing();
}

#[test]
fn following_its_guide_tells_the_whole_story() {
    let mut demo = Demo::start(FAST);
    demo.loopdeck(&["wait"]);
    let terminal = demo.terminal.sees("opening-hours has a question");
    terminal.types("/opening\r").sees("M answer").types("M");
    terminal.sees("Your answer").types("Nine to five\r");
    terminal.sees("goes on with your answer");
    terminal.sees("is getting nowhere. Go to it; H rescues it.");
    terminal.types("/\x1b").sees("round-tax");
    terminal
        .types("/order-lock\r")
        .sees("H rescues it: escalate")
        .types("H");
    terminal.sees("agent calls").types("\r").sees("it helped");
    terminal.types("/\x1b").sees("round-tax");
    terminal.sees("* and then a lands");
    terminal
        .types("*")
        .sees("7 tasks marked")
        .types("a")
        .sees(" cancel ");
    terminal.confirms().sees("that is the whole story");
    demo.loopdeck(&["wait"]);

    let shop = demo.scratch().unwrap().join("tea-shop");
    assert_eq!(demo.user.get(shop.join("data/hours.txt")), "Nine to five\n");
    let tasks: Vec<Value> = serde_json::from_str(&demo.loopdeck(&["list", "--json"]).out).unwrap();
    assert_eq!(tasks.iter().filter(|it| it["state"] == "merged").count(), 5);
    let asked = demo.loopdeck(&["ask", "csv-export", "Why?"]).exits(0);
    assert_says(&asked.out, "I am a script");
}

#[test]
fn one_key_rescues_each_kind_of_thrash() {
    let mut demo = Demo::start(FAST);
    for (id, remedy, counts) in [
        ("csv-export", "arbitrate", [2, 3, 3, 4, 0]),
        ("order-lock", "escalate", [3, 3, 3, 3, 0]),
        ("report-since", "narrow", [2, 2, 3, 3, 0]),
    ] {
        demo.outcome(id);
        let terminal = demo.terminal.types(&format!("/{id}\r"));
        terminal.sees(&format!("H rescues it: {remedy}")).types("H");
        terminal.sees("agent calls").types("\r");
        terminal.sees(&format!("{remedy} from round 5: it helped"));
        assert_eq!(demo.outcome(id), json!([counts, "clean"]));
        demo.terminal.types("/\x1b").sees("round-tax");
    }
}

#[test]
fn the_agents_answer_what_the_user_does() {
    let demo = Demo::start(FAST);
    let does = |args: &[&str]| demo.loopdeck(args).exits(0).out;
    does(&[
        "add",
        "Sell gift cards",
        "--id",
        "gifts",
        "--criterion",
        "they never expire",
    ]);
    assert_eq!(demo.outcome("gifts"), json!([[1, 0], "clean"]));

    does(&[
        "add",
        "Print labels",
        "--id",
        "labels",
        "--preset",
        "routed",
    ]);
    assert_eq!(demo.outcome("labels")[0], json!([]), "it waits with a plan");
    does(&["approve", "labels"]);
    assert_eq!(demo.outcome("labels"), json!([[1, 0], "clean"]));

    demo.outcome("round-tax");
    does(&["reject", "round-tax", "--reason", "name the 50"]);
    assert_eq!(demo.outcome("round-tax"), json!([[0, 0], "clean"]));
    assert!(does(&["diff", "round-tax"]).contains("AC2: name the 50"));

    demo.outcome("order-lock");
    does(&["resume", "order-lock"]);
    assert_eq!(
        demo.outcome("order-lock"),
        json!([[3, 3, 3, 3, 0], "clean"])
    );

    // A real agent's name must not reach the real agent, which this PATH does not have.
    demo.outcome("discount-codes");
    does(&[
        "rerun",
        "discount-codes",
        "--round",
        "2",
        "--agent",
        "claude",
    ]);
    assert_eq!(
        demo.outcome("discount-codes"),
        json!([[4, 2], "converging"])
    );

    for id in ["gifts", "round-tax", "order-lock"] {
        does(&["approve", id]);
    }
}

#[test]
fn no_signal_leaves_anything_behind() {
    for signal in [Signal::TERM, Signal::HUP, Signal::KILL] {
        let mut demo = Demo::start("1");
        demo.terminal.sees("Read ");
        let runners = demo.runners();
        assert_eq!(runners.len(), 6);
        demo.terminal.signal(signal);
        eventually("the sweep", || demo.scratch().is_none());
        assert!(!runners.into_iter().any(is_alive));
        demo.left_nothing();
    }
}

#[test]
fn without_a_terminal_it_says_so() {
    let ran = Project::without_repository().loopdeck(&["demo"]);
    assert_eq!(
        ran.exits(1).saying("needs a terminal").err.lines().count(),
        1
    );
}
