//! Tasks that released versions stored must go on opening. `docs/storage.md` says how to add some.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::*;
use crate::surviving::{HOLD, kill_runner, spawn};

/// Each is the id of a stored task: its state, and its reason if it has one.
const STATES: &str = "queued running ready killed interrupted merging merged pr-open discarded \
    parked-budget parked-rate-limit attention-cap attention-thrash attention-base-gate \
    attention-discussion attention-gate attention-setup attention-agent attention-unreadable-review \
    attention-no-change attention-plan attention-single-round attention-conflict \
    attention-merge-gate attention-dependency attention-error";

/// A task that has been steered in every way, and ends `ready`.
const STEERED: &str = "ready-steered";

/// One that took in a mended base, had a second review of the same commit, and has a caution.
const MENDED: &str = "ready-mended";

/// From format 2: one that was gated in each way.
const GATED: &str = "ready-gated";

/// From format 2: one with a panel, a refuted and a proved finding, and a confirming review.
const VERIFIED: &str = "ready-verified";

/// From format 2: one with two attempts, a decision and every remedy.
const RESCUED: &str = "ready-rescued";

/// Stands for the folder that the tasks were made in.
const NEUTRAL_ROOT: &str = "/srv/example";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

fn ids() -> impl Iterator<Item = &'static str> {
    STATES.split_whitespace().chain([STEERED, MENDED])
}

/// Later versions may add fields, and may change nothing else.
#[track_caller]
fn assert_holds(actual: &Value, expected: &Value, place: &str) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            for (name, expected) in expected {
                let place = format!("{place}.{name}");
                assert!(actual.contains_key(name), "{place} is gone");
                assert_holds(&actual[name], expected, &place);
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_holds(actual, expected, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(actual, expected, "{place}"),
    }
}

#[test]
fn a_task_of_each_state_in_format_1_opens_whole() {
    assert_open_whole("format-1", ids());
}

#[test]
fn a_task_of_each_state_in_format_2_opens_whole() {
    assert_open_whole("format-2", ids().chain([GATED, VERIFIED, RESCUED]));
}

fn assert_open_whole(format: &str, ids: impl Iterator<Item = &'static str>) {
    let (project, folder) = (Project::new(), fixtures().join(format));
    let tasks = project.records("");
    for id in ids {
        let journal = fs::read_to_string(folder.join(format!("{id}.jsonl"))).unwrap();
        project.put(tasks.join(id).join("journal.jsonl"), &journal);
        // As their runners would hold it.
        let lock = fs::File::create(tasks.join(id).join("run.lock")).unwrap();
        if ["running", "merging"].contains(&id) {
            lock.lock().unwrap();
        }
        let expected = fs::read(folder.join(format!("{id}.json"))).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        assert_holds(&project.show(id), &expected, id);
        let summary = expected["summary"].as_str().unwrap();
        assert!(project.ok(&["show", id]).contains(summary), "{id}");
        assert_eq!(project.get(tasks.join(id).join("journal.jsonl")), journal);
    }
}

/// Brings the task `id` to the state that it is named after.
fn reach(project: &Project, id: &str) {
    let add = |more: &[&str]| project.ok(&[&["add", "Add retry", "--id", id], more].concat());
    let run = || {
        add(&[]);
        project.loopdeck(&["wait", id]);
    };
    let hang = || {
        project.script("fix", "echo half >> work.txt; hold agent");
        project.reviews(&[&[0]]);
        add(&[]);
        project.held("agent");
    };
    let claude_says = |stream: &str| {
        let stream = fixtures().join(format!("streams/claude-{stream}.jsonl"));
        project.put("stream", &fs::read_to_string(stream).unwrap());
        "agent = 'claude'\nagents.claude.command = ['sh', '-c', 'cat $T/stream; exit 1']\n"
    };
    match id {
        "running" => return hang(),
        "killed" => {
            hang();
            project.ok(&["kill", id]);
        }
        "interrupted" => {
            hang();
            kill_runner(project, id);
        }
        "queued" | "attention-dependency" => {
            project.run("first", "ready");
            add(&["--after", "first"]);
            if id != "queued" {
                project.ok(&["reject", "first", "--discard"]);
            }
        }
        "merging" => {
            project.put("gate.sh", &format!("{HOLD}hold gate"));
            project.config("merge.gate = ['. $T/gate.sh']");
            run();
            spawn(project, &["approve", id]);
            project.held("gate");
            return;
        }
        "merged" => {
            project.reviews(&[&[0, 1, 2], &[1], &[]]);
            run();
            project.ok(&["approve", id]);
        }
        "pr-open" => {
            let gh = r#"#!/bin/sh
                case $2 in list) echo '[]';; view) echo '{"state": "OPEN"}';;
                create) cat > /dev/null; echo https://example.com/shop/pull/7;; esac"#;
            project.put("bin/gh", gh);
            let runnable = fs::Permissions::from_mode(0o755);
            fs::set_permissions(project.root.join("bin/gh"), runnable).unwrap();
            project.git(&["clone", "-q", "--bare", ".", "../origin.git"]);
            project.git(&["remote", "add", "origin", "../origin.git"]);
            project.config("merge.strategy = 'pr'");
            run();
            project.ok(&["approve", id]);
        }
        "discarded" => {
            run();
            project.ok(&["reject", id, "--discard"]);
        }
        "attention-single-round" => {
            run();
            project.reviews(&[&[0]]);
            project.ok(&["rerun", id, "--review-only"]);
        }
        "attention-conflict" | "attention-merge-gate" => {
            project.config("gate.commands = ['test ! -e later.txt || test ! -e work.txt']");
            run();
            let conflicts = id == "attention-conflict";
            project.commit(if conflicts { "work.txt" } else { "later.txt" }, "theirs\n");
            project.loopdeck(&["approve", id]);
        }
        STEERED => steer(project, id),
        GATED => {
            project.commit(".gitignore", "deps\n");
            project.commit("check.sh", "test -e deps && test ! -e new\n");
            project.config("gate.commands = ['sh check.sh']");
            project.script(
                "implement",
                "touch deps new; echo 'test -e deps' > check.sh",
            );
            add(&[]);
        }
        VERIFIED => {
            project.config("loop = { verify = true, confirm = 1 }\nroles.review.panel = [{ name = 'a' }, { name = 'b' }]");
            project.reviews(&[&[1, 2], &[]]);
            let rulings = json!({"findings": [
                {"id": "F1", "verdict": "confirmed", "reason": "I ran it", "proof": "sh proof.sh"},
                {"id": "F2", "verdict": "refuted", "reason": "line 3 sets it"},
            ]});
            let proof = "echo 'grep -q fix work.txt' > proof.sh";
            project.script("verify", &format!("{proof}\n{}", says(rulings)));
            run();
        }
        RESCUED => {
            project.config(
                "loop = { attempts = 2, max_rounds = 3 }\nagents.script.tiers.strong = 'big'",
            );
            project.reviews(&[&[0], &[1], &[0], &[0], &[0], &[0], &[0], &[0], &[0]]);
            project.script("arbitrate", "echo Escape them.");
            run();
            project.ok(&["decide", id, "Keep the header."]);
            for remedy in ["arbitrate", "narrow", "escalate", "restart"] {
                project.ok(&["rescue", id, "--with", remedy]);
                project.loopdeck(&["wait", id]);
            }
        }
        MENDED => {
            project.config("gate.commands = ['test -e mended && echo checked >> README.md']");
            let doubt = json!({"verdict": "NEEDS_DISCUSSION", "findings": []});
            project.script("review.1", &says(doubt));
            run();
            project.commit("mended", "");
            project.ok(&["resume", id]);
            project.settles(id, "attention discussion");
            project.ok(&["resume", id]);
        }
        _ => {
            match id {
                "ready" => project.reviews(&[&[0], &[]]),
                "parked-budget" => {
                    project.config(&format!("{}limits.task_usd = 0.5", claude_says("budget")))
                }
                "parked-rate-limit" => {
                    project.config(claude_says("usagelimit"));
                    add(&[]);
                    return eventually("it parks", || project.state(id) == "parked rate-limit");
                }
                "attention-cap" => {
                    project.config("loop.max_rounds = 2");
                    project.reviews(&[&[0, 1], &[1]]);
                }
                "attention-thrash" => project.reviews(&[&[0], &[1], &[0], &[1]]),
                "attention-base-gate" => project.config("gate.commands = ['false']"),
                "attention-discussion" => {
                    project.reviews(&[&[0]]);
                    let fixes = json!([{"id": "F1", "outcome": "rejected", "reason": "they are"}]);
                    project.script("fix", &says(json!({"fixes": fixes})));
                }
                "attention-gate" => project.config("gate.commands = ['test ! -e work.txt']"),
                "attention-setup" => project.config("worktree.setup = ['echo no network; false']"),
                "attention-agent" => project.script("implement", "echo out of memory >&2; exit 1"),
                "attention-unreadable-review" => project.script("review", "echo '{\"verdict\":'"),
                "attention-no-change" => project.script("implement", "true"),
                "attention-plan" => with_plan(project),
                "attention-error" => project.config("gate.commands = ['kill -9 $PPID; sleep 200']"),
                _ => panic!("nothing leads to {id}"),
            }
            add(&[]);
        }
    }
    project.loopdeck(&["wait", id]);
}

fn with_plan(project: &Project) {
    project.config("loop.plan = 'ask'");
    project.script("plan", "echo 'Wrap the call in a loop.'");
}

fn steer(project: &Project, id: &str) {
    with_plan(project);
    project.put("plan.md", "Wrap the call in a loop, with backoff.");
    project.reviews(&[&[0], &[]]);
    let graded = json!([{"id": "AC1", "status": "met", "evidence": "work.txt:1"}]);
    let approval = says(json!({"verdict": "APPROVE", "criteria": graded, "findings": []}));
    project.script("review", &approval);
    let tell = |command: &str| {
        project.ok(&command.replace("ID", id).split(' ').collect::<Vec<_>>());
        project.loopdeck(&["wait", id]);
    };
    tell("add Retry --id ID --key nightly");
    tell("reject ID --reason Shorter");
    tell("plan ID --file ../plan.md");
    tell("approve ID");
    tell("dismiss ID F1 --reason Harmless");
    tell("dismiss ID F1 --undo");
    project.config("loop.max_rounds = 7");
    tell("reject ID --reason Log");
    tell("rerun ID --agent script --note Again");
    project.put(project.worktree(id).join("by-hand.txt"), "edited\n");
    tell("resume ID");
    tell("approve ID --lesson L1");
    tell("undo ID");
}

#[test]
#[ignore = "it makes fixtures for a new format, under the build folder"]
fn every_state_can_be_reached_and_stored() {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stored");
    fs::create_dir_all(&out).unwrap();
    let store = |id: &str| {
        let project = Project::new();
        reach(&project, id);
        let state = project.state(id).replace(' ', "-");
        let mut task = project.show(id);
        let is_ready = [STEERED, MENDED, GATED, VERIFIED, RESCUED].contains(&id);
        assert_eq!(state, if is_ready { "ready" } else { id }, "{task}");
        // A fixture has no worktree.
        task["worktree"] = Value::Null;
        let journal = project.get(project.records(id).join("journal.jsonl"));
        for (ending, text) in [("jsonl", journal), ("json", format!("{task:#}\n"))] {
            let text = text.replace(project.root.to_str().unwrap(), NEUTRAL_ROOT);
            fs::write(out.join(format!("{id}.{ending}")), text).unwrap();
        }
    };
    std::thread::scope(|scope| {
        ids()
            .chain([GATED, VERIFIED, RESCUED])
            .for_each(|id| drop(scope.spawn(move || store(id))))
    });
    println!("wrote {}", out.display());
}
