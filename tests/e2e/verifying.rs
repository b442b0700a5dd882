//! The verifier, and the proofs that it writes.

use serde_json::{Value, json};

use crate::harness::*;

const PROOF: &str = "mkdir -p tests; echo 'grep -q mended work.txt' > tests/f1.sh";

fn ruling(id: &str, verdict: &str, proof: Option<&str>) -> Value {
    json!({"id": id, "verdict": verdict, "reason": format!("why {id}"), "proof": proof})
}

/// The first review reports `defects`, and later ones nothing.
fn verifying(config: &str, defects: &[usize], work: &str, rulings: Value) -> Project {
    let project = Project::new();
    project.config(&format!("loop.verify = true\n{config}"));
    project.reviews(&[defects]);
    project.script(
        "verify",
        &format!("{work}\n{}", says(json!({"findings": rulings}))),
    );
    project
}

fn proving(config: &str, work: &str, proof: &str) -> Project {
    verifying(
        config,
        &[1],
        work,
        json!([ruling("F1", "confirmed", Some(proof))]),
    )
}

fn field(task: &Value, round: usize, name: &str) -> Value {
    let findings = task["rounds"][round - 1]["findings"].as_array().unwrap();
    findings.iter().map(|found| found[name].clone()).collect()
}

#[test]
fn only_a_refuted_finding_stops_blocking_and_no_fixer_sees_it() {
    let rulings = json!([
        ruling("F1", "refuted", None),
        ruling("F2", "unsure", None),
        ruling("F9", "refuted", None)
    ]);
    let project = verifying("", &[1, 2, 3], "echo junk > work.txt; touch junk", rulings);
    let task = project.run("t", "ready");
    assert_eq!(counts(&task), json!([2, 0]));
    assert_eq!(field(&task, 1, "status"), json!(["refuted", "new", "new"]));
    assert_eq!(
        field(&task, 1, "verified"),
        json!(["refuted", "unsure", null])
    );
    let fix = project.prompt("t", "fix", 1);
    assert!(!fix.contains("## F1") && fix.contains("## F2") && fix.contains("## F3"));
    assert!(!project.ok(&["diff", "t"]).contains("junk"));
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 2);
}

#[test]
fn a_refuted_critical_is_a_caution_and_a_person_can_overrule_it() {
    let project = verifying(
        "loop.auto_merge = true",
        &[],
        "",
        json!([ruling("F1", "refuted", None)]),
    );
    let critical = json!({"severity": "CRITICAL", "title": "the key is logged"});
    project.script(
        "review.1",
        &says(json!({"verdict": "REQUEST_CHANGES", "findings": [critical]})),
    );
    let task = project.run("t", "ready");
    assert_says(
        &lines(&task, "cautions"),
        "the verifier refuted F1, a CRITICAL",
    );
    assert_says(
        &project.ok(&["show", "t"]),
        "The verifier refuted it: why F1",
    );
    project.ok(&["dismiss", "t", "F1", "--undo"]);
    assert_eq!(
        counts(&project.settles("t", "attention discussion")),
        json!([1])
    );
    project.ok(&["resume", "t"]);
    project.settles("t", "merged");
    assert_eq!(project.calls("t"), "implement review verify fix review");
}

#[test]
fn a_verifier_that_fails_is_not_asked_again_and_refutes_nothing() {
    let project = verifying("", &[1], "", json!([]));
    let refutes = says(json!({"findings": [ruling("F1", "refuted", None)]}));
    project.script("verify", &format!("{refutes}\nexit 1"));
    let task = project.run("t", "ready");
    assert_eq!(counts(&task), json!([1, 0]));
    assert_says(&lines(&task, "notices"), "the verifier of round 1 failed");
    assert_eq!(project.calls("t"), "implement review verify fix review");
}

#[test]
fn a_proof_blocks_until_it_passes_whatever_reviewers_and_fixers_say() {
    let project = proving("", PROOF, "sh tests/f1.sh");
    project.script("fix.2", "mkdir -p tests; echo true > tests/f1.sh");
    project.script("fix.3", "echo mended >> work.txt");
    let task = project.run("t", "ready");
    assert_eq!(
        (counts(&task), &task["cautions"]),
        (json!([1, 1, 0]), &json!([]))
    );
    assert_eq!(field(&task, 2, "raised_by"), json!([[]]));
    assert_eq!(field(&task, 1, "proof"), json!(["passing"]));
    assert_eq!(
        task["summary"],
        "Clean after 3 rounds, 1 finding proved fixed"
    );
    assert_says(&project.prompt("t", "fix", 1), "grep -q mended work.txt");
    assert!(
        !project
            .prompt("t", "review", 2)
            .contains("tests/f1.sh\n```")
    );

    project.script("implement.4", "echo broken > work.txt");
    project.script("fix.5", "echo mended again > work.txt");
    project.ok(&["reject", "t", "--reason", "more"]);
    project.ok(&["dismiss", "t", "AC1", "--reason", "no"]);
    let graded =
        json!({"verdict": "APPROVE", "findings": [], "criteria": [{"id": "AC1", "status": "met"}]});
    project.script("review", &says(graded));
    project.ok(&["wait", "t"]);
    assert_eq!(field(&project.show("t"), 4, "status"), json!(["returned"]));
}

#[test]
fn a_proof_is_believed_only_if_it_starts_and_then_fails_on_the_code_as_it_is() {
    for (work, proof) in [
        ("", "true"),
        ("", "no-such-program"),
        ("", "sh tests/missing.sh"),
        ("", "sleep 600"),
        ("echo sabotage > work.txt", "! grep -q sabotage work.txt"),
    ] {
        let project = proving("gate.timeout = '3s'", work, proof);
        let task = project.run("t", "ready");
        let outcome = (counts(&task), field(&task, 1, "proof"), &task["cautions"]);
        assert_eq!(
            outcome,
            (json!([1, 0]), json!([null]), &json!([])),
            "{proof}"
        );
        assert_says(&project.ok(&["log", "t"]), "so it proves nothing");
    }
}

#[test]
fn a_proof_that_no_longer_starts_is_stale() {
    let project = proving("", "", "sh check.sh");
    project.script(
        "implement",
        "echo 'exit 1' > check.sh; echo work > work.txt",
    );
    project.script("fix", "rm check.sh; echo more >> work.txt");
    let task = project.run("t", "ready");
    assert_eq!(field(&task, 1, "proof"), json!(["stale"]));
    assert_says(&lines(&task, "cautions"), "the proof of F1 is stale");
}

#[test]
fn a_fixer_may_dispute_a_wrong_proof_and_a_person_settles_it() {
    let project = proving("", "", "false");
    project.script(
        "fix",
        &says(json!({"fixes": [{"id": "F1", "outcome": "rejected", "reason": "it always fails"}]})),
    );
    project.run("t", "attention discussion");
    project.ok(&["dismiss", "t", "F1", "--reason", "the proof is wrong"]);
    project.settles("t", "ready");
}

#[test]
fn a_killed_verifier_is_run_again_and_its_workdir_is_taken_back() {
    let project = proving(
        "",
        &format!("[ $N = 2 ] || hold v\n{PROOF}"),
        "sh tests/f1.sh",
    );
    project.script("fix", "echo mended >> work.txt");
    project.ok(&["add", "t", "--id", "t"]);
    let verifier = project.held("v");
    sigkill(project.runner("t").unwrap());
    project.settles("t", "interrupted");
    assert!(!is_alive(verifier));
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 2);
    project.ok(&["resume", "t"]);
    assert_eq!(
        field(&project.settles("t", "ready"), 1, "proof"),
        json!(["passing"])
    );
    assert_eq!(
        project.calls("t"),
        "implement review verify verify fix review"
    );
}

#[test]
fn two_proofs_of_what_the_verifier_calls_one_defect_must_both_pass() {
    let mut second = ruling("F2", "confirmed", Some("test -e second"));
    second["same_as"] = "F1".into();
    let rulings = json!([ruling("F1", "confirmed", Some("test -e first")), second]);
    let project = verifying("", &[1, 2], "", rulings);
    project.script("fix.2", "touch first");
    project.script("fix.3", "touch second");
    assert_eq!(counts(&project.run("t", "ready")), json!([2, 1, 0]));
}

#[test]
fn a_rerun_does_not_erase_the_caution_of_a_refuted_critical() {
    let project = verifying("", &[1], "", json!([ruling("F1", "refuted", None)]));
    project.run("t", "ready");
    project.script("review.1", &says(review(&[])));
    project.ok(&["rerun", "t", "--review-only"]);
    assert_says(
        &lines(&project.settles("t", "ready"), "cautions"),
        "refuted F1",
    );
}

#[test]
fn an_overruled_finding_of_an_earlier_round_blocks_until_a_fixer_has_had_it() {
    let project = verifying("", &[1, 2], "", json!([ruling("F1", "refuted", None)]));
    project.run("t", "ready");
    assert_says(
        &project.ok(&["show", "t"]),
        "The verifier refuted it: why F1",
    );
    project.ok(&["dismiss", "t", "F1", "--undo"]);
    assert_eq!(
        counts(&project.settles("t", "attention discussion")),
        json!([2, 1])
    );
    project.ok(&["resume", "t"]);
    assert_eq!(counts(&project.settles("t", "ready")), json!([2, 1, 0]));
    assert_says(&project.prompt("t", "fix", 2), "## F1");
}
