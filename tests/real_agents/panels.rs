//! Real agents and ruff as a panel, a proof in pytest, and ruff measured on a published project.

use serde_json::{Value, json};

use crate::agent::holds;
use crate::registries;
use crate::rig::{Rig, TASK, approval};

/// With ruff and pytest on its PATH, and ruff as an agent.
fn with_python_tools() -> Rig {
    let mut rig = Rig::new();
    registries::connect(&mut rig);
    let install =
        r#""$PYTHON" -m venv ../tools; ../tools/bin/pip install -q ruff==0.16.9 pytest==8.4.2"#;
    rig.shell(install).unwrap();
    rig.put_on_path(&rig.path("tools/bin"));
    let ruff = "ruff check --isolated --select=F --no-cache --exit-zero --output-format=sarif";
    rig.config["agents"]["ruff"] = json!({"command": Vec::from_iter(ruff.split(' '))});
    rig
}

fn review(grade: &str, findings: Value) -> Value {
    let verdict = if findings == json!([]) {
        "APPROVE"
    } else {
        "REQUEST_CHANGES"
    };
    let criteria = json!([{"id": "AC1", "status": grade, "evidence": "mean.py:4"}]);
    json!({"json": {"verdict": verdict, "criteria": criteria, "findings": findings}})
}

fn finding(severity: &str, title: &str, line: u32) -> Value {
    json!({"severity": severity, "title": title, "detail": null, "file": "mean.py", "line": line, "criterion": null})
}

fn ruling(id: &str, verdict: &str, proof: Option<&str>) -> Value {
    json!({"id": id, "verdict": verdict, "reason": "I ran it.", "proof": proof, "same_as": null})
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn two_agents_and_ruff_review_and_a_pytest_test_proves_a_finding() {
    let mut rig = with_python_tools();
    let start = "echo 'def test_nothing(): pass' > test_start.py; echo __pycache__ > .gitignore
        git add .; git commit -qm Tests";
    rig.shell(start).unwrap();
    rig.config["gate"]["commands"] = json!(["python3 -m pytest -q"]);
    rig.config["loop"]["verify"] = true.into();
    rig.config["roles"] = json!({
        "review": {"panel": [{"agent": "one"}, {"agent": "two"}, {"agent": "ruff"}]},
        "verify": {"agent": "verifier"},
    });
    let code = "import os\n\ndef mean(xs):\n    return sum(xs) / len(xs)\n";
    let maker = json!([
        {"write": ["mean.py", code]},
        {"text": "Done."},
        {"shell": "sed -i.old '/import os/d' mean.py; rm mean.py.old"},
        {"text": "Done."},
        {"shell": "echo 'def mean(xs): return sum(xs) / len(xs) if xs else 0' > mean.py"},
        {"text": "Done."},
    ]);
    let _maker = rig.agent("maker", "claude", maker);
    let clean = review("met", json!([]));
    let empty = finding("SHOULD-FIX", "An empty list divides by zero", 4);
    let first = json!([review("met", json!([empty])), clean, clean]);
    let one = rig.agent("one", "claude", first);
    let findings = json!([
        finding("CRITICAL", "Division by zero when the list is empty", 4),
        finding("SHOULD-FIX", "The result is truncated to a whole number", 4),
    ]);
    let two = rig.agent(
        "two",
        "codex",
        json!([review("met", findings), clean, clean]),
    );
    let test = "from mean import mean\n\ndef test_empty():\n    assert mean([]) == 0\n";
    let rulings = [
        ruling("F1", "confirmed", Some("python3 -m pytest -q test_f1.py")),
        ruling("F2", "refuted", None),
        ruling("F3", "confirmed", None),
    ];
    let script = json!([{"write": ["test_f1.py", test]}, {"json": {"findings": rulings}}]);
    let verifier = rig.agent("verifier", "claude", script);

    rig.expect(
        0,
        &[
            "run",
            "Add mean()",
            "--id",
            TASK,
            "--criterion",
            "It averages",
        ],
    );
    let task = rig.task();
    let of_each = |list: &Value, key: &str| {
        Value::from_iter(list.as_array().unwrap().iter().map(|it| it[key].clone()))
    };
    // The first fix satisfies every reviewer, and not the proof.
    assert_eq!(
        of_each(&task["rounds"], "blocking"),
        json!([2, 1, 0]),
        "{task:#}"
    );
    let found = &task["rounds"][0]["findings"];
    assert_eq!(
        of_each(found, "raised_by"),
        json!([["one", "two"], ["two"], ["ruff"]])
    );
    assert_eq!(of_each(found, "status"), json!(["new", "refuted", "new"]));
    assert_eq!(of_each(found, "proof"), json!(["passing", null, null]));
    assert_eq!(
        (&task["criteria"][0]["status"], &task["cautions"]),
        (&json!("met"), &json!([]))
    );
    assert!(holds(
        &verifier.requests()[0],
        "An empty list divides by zero"
    ));
    assert!(
        !two.requests()
            .iter()
            .any(|it| holds(it, "An empty list divides"))
    );
    assert!(
        !one.requests()
            .iter()
            .any(|it| holds(it, "truncated to a whole"))
    );
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn an_approval_in_prose_is_restated_and_not_reviewed_again() {
    let mut rig = Rig::new();
    let maker = json!([{"write": ["greeting.txt", "hello\n"]}, {"text": "Done."}]);
    let _maker = rig.agent("maker", "claude", maker);
    let mut restated = approval();
    restated["json"]["verdict_quote"] = "I am happy to see it land.".into();
    let script = json!([{"text": "A tidy change. I am happy to see it land."}, restated]);
    let reviewer = rig.agent("reviewer", "codex", script);
    assert_eq!(rig.run(0, "Greet")["cautions"], json!([]));
    let last = reviewer.requests().pop().unwrap();
    assert!(holds(&last, "Restate your review") && !holds(&last, "+hello"));
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn ruff_catches_wrong_names_in_flask_and_misses_flipped_comparisons() {
    let mut rig = with_python_tools();
    rig.config["agent"] = "ruff".into();
    rig.config["roles"] = json!({});
    // Each module is a commit. ruff faults the one that only re-exports names.
    let history = r#"pip install -q --no-deps --no-compile --target ../flask flask==3.1.0
        for file in $(cd ../flask && find flask -name '*.py' ! -name __init__.py | sort); do
            mkdir -p "$(dirname "$file")"; cp "../flask/$file" "$file"
            git add "$file"; git commit -qm "Add $file"
        done"#;
    rig.shell(history).unwrap();
    let printed = rig.expect(0, &["calibrate", "--yes", "--json", "--seed", "1"]);
    let ruff = &serde_json::from_str::<Value>(&printed).unwrap()["reviewers"][0];
    let of =
        |kind: &str| ["seeded", "caught"].map(|it| ruff["by_defect"][kind][it].as_u64().unwrap());
    let (names, flips) = (of("wrong-name"), of("flipped-comparison"));
    assert!(names[0] >= 2 && names[1] == names[0], "{printed}");
    assert!(flips[0] >= 2 && flips[1] == 0, "{printed}");
    assert_eq!(
        (&ruff["false_alarms"], &ruff["failed"]),
        (&json!(0), &json!(0))
    );
}
