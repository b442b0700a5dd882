//! What a person does to a loop: reject, kill, resume, re-run and dismiss.

use serde_json::{Value, json};

use crate::harness::*;

fn graded(defects: &[usize], status: &str) -> String {
    let mut review = review(defects);
    review["criteria"] = json!([{"id": "AC1", "status": status, "evidence": "work.txt:1"}]);
    says(review)
}

#[test]
fn a_rejection_becomes_a_criterion_that_every_later_round_is_graded_on() {
    let project = Project::new();
    project.run("t", "ready");
    project.script("review.2", &graded(&[], "not_addressed"));
    project.script("review.3", &graded(&[], "met"));
    project.ok(&["reject", "t", "--reason", "keep the old flag"]);
    let task = project.settles("t", "ready");
    assert_eq!(
        project.calls("t"),
        "implement review implement review fix review"
    );
    assert_eq!(counts(&task), json!([0, 1, 0]));
    assert_eq!(
        task["criteria"],
        json!([{"id": "AC1", "text": "keep the old flag", "status": "met", "evidence": "work.txt:1"}])
    );
    for (role, call) in [("implement", 2), ("fix", 1), ("review", 3)] {
        assert!(
            project
                .prompt("t", role, call)
                .contains("AC1: keep the old flag")
        );
    }
    assert!(
        !project
            .ok(&["diff", "t", "--since-rejection"])
            .contains("+t implement 1")
    );
}

#[test]
fn kill_ends_the_agent_keeps_its_edits_and_resume_goes_on() {
    let project = Project::new();
    project.reviews(&[&[0], &[]]);
    project.script("fix", "echo half >> work.txt; hold fix");
    project.ok(&["add", "t"]);
    let agent = project.held("fix");
    project.ok(&["kill", "t"]);
    assert!(!is_alive(agent));
    assert_eq!(counts(&project.settles("t", "killed")), json!([1]));

    project.script("fix", "echo rest >> work.txt");
    project.ok(&["resume", "--all"]);
    project.settles("t", "ready");
    assert_eq!(project.calls("t"), "implement review fix fix review");
    assert!(
        project
            .ok(&["diff", "t", "--round", "2"])
            .ends_with("+half\n+rest")
    );
}

#[test]
fn a_rerun_repeats_one_round_from_its_start_and_keeps_the_old_attempts() {
    let project = Project::new();
    project.reviews(&[&[0, 1], &[0], &[]]);
    let before = project.run("t", "ready");
    project.ok(&["rerun", "t", "--round", "2", "--note", "THE-NOTE"]);
    let task = project.settles("t", "attention single-round");
    assert_eq!(counts(&task), json!([2, 1]));
    assert_eq!(
        project.get(project.worktree("t").join("work.txt")),
        "t implement 1\nt fix 3\n"
    );
    assert!(project.prompt("t", "fix", 3).contains("THE-NOTE"));
    assert!(!project.prompt("t", "review", 4).contains("THE-NOTE"));
    assert_eq!(task["superseded"][1]["commit"], before["head"]);
    assert_ne!(
        project.git(&[
            "for-each-ref",
            "--contains",
            before["head"].as_str().unwrap()
        ]),
        ""
    );

    project.ok(&["rerun", "t", "--continue"]);
    assert_eq!(counts(&project.settles("t", "ready")), json!([2, 1, 0]));
    project
        .loopdeck(&["rerun", "t", "--round", "9"])
        .exits(1)
        .saying("no round 9");
}

#[test]
fn a_review_or_a_gate_can_be_repeated_on_the_same_commit() {
    let project = Project::new();
    project.put(
        "second.sh",
        &format!("cat > $T/second\n{}", says(review(&[4]))),
    );
    let second = json!(["sh", project.root.join("second.sh")]);
    project.config(&format!("[gate]\ncommands = ['echo >> $T/gates']\n[agents.second]\nkind = 'command'\ncommand = {second}"));
    let head = project.run("t", "ready")["head"].clone();
    project.ok(&[
        "rerun",
        "t",
        "--review-only",
        "--agent",
        "second",
        "--note",
        "THE-NOTE",
    ]);
    let task = project.settles("t", "attention single-round");
    assert_eq!(
        (&task["head"], counts(&task), project.get("gates")),
        (&head, json!([1]), "\n".into())
    );
    assert!(project.get("second").contains("THE-NOTE"));
    project.ok(&["rerun", "t", "--gate-only"]);
    assert_eq!(
        (&project.settles("t", "ready")["head"], project.get("gates")),
        (&head, "\n\n".into())
    );
    assert_eq!(project.calls("t"), "implement review review");
}

#[test]
fn nearly_all_new_findings_are_churn_and_stop_after_patience() {
    let project = Project::new();
    project.config("[loop]\nmax_rounds = 27");
    project.reviews(&[&[0, 1], &[2, 3], &[4, 5], &[6, 7]]);
    let task = project.run("t", "attention thrash");
    assert_eq!(
        (counts(&task), &task["trend"]["kind"]),
        (json!([2, 2, 2, 2]), &json!("churning"))
    );
}

#[test]
fn fixing_and_reverting_stops_before_another_review_is_paid_for() {
    let project = Project::new();
    project.script("implement", "echo a > work.txt");
    project.script("fix.2", "echo b > work.txt");
    project.script("fix.3", "echo a > work.txt");
    project.reviews(&[&[0], &[1]]);
    let task = project.run("t", "attention thrash");
    assert_eq!(
        (counts(&task), &task["trend"]["kind"]),
        (json!([1, 1, null]), &json!("oscillating"))
    );
    assert_eq!(project.calls("t"), "implement review fix review fix");
}

fn at(file: &str, line: u32, title: &str) -> String {
    says(
        json!({"verdict": "REQUEST_CHANGES", "findings": [{"severity": "CRITICAL", "title": title, "file": file, "line": line}]}),
    )
}

#[test]
fn a_finding_on_fixed_lines_is_marked_and_one_that_vanishes_unfixed_is_a_caution() {
    let project = Project::new();
    project.script("review.1", &at("README.md", 1, "install steps are wrong"));
    project.script("review.2", &at("work.txt", 2, "socket leaks"));
    let task = project.run("t", "ready");
    assert_eq!(task["rounds"][1]["findings"][0]["on_fixed_lines"], true);
    assert_eq!(task["cautions"].as_array().unwrap().len(), 1);
    project
        .loopdeck(&["approve", "t"])
        .exits(0)
        .saying("F1 is unconfirmed");
}

#[test]
fn a_dismissed_finding_stays_dismissed_in_other_words() {
    let project = Project::new();
    project.config("[loop]\nmax_rounds = 1");
    project.script(
        "review",
        &at("work.txt", 1, "Quotes in field values are not escaped"),
    );
    project.run("t", "attention cap");
    project.ok(&["dismiss", "t", "F1", "--reason", "no field holds one"]);
    assert_eq!(
        (project.state("t"), counts(&project.show("t"))),
        ("ready".into(), json!([0]))
    );

    project.script(
        "review",
        &at("work.txt", 3, "Field values with quotes lack escaping"),
    );
    project.ok(&["rerun", "t", "--review-only"]);
    let task = project.settles("t", "ready");
    assert!(
        task["cautions"][0]
            .as_str()
            .unwrap()
            .contains("absorbed F1"),
        "{task}"
    );
    project.ok(&["dismiss", "t", "F1", "--undo"]);
    assert_eq!(counts(&project.show("t")), json!([1]));
    project.loopdeck(&["approve", "t"]).exits(1);
}

#[test]
fn a_criterion_can_be_dismissed_while_the_loop_runs() {
    let project = Project::new();
    project.script(
        "review",
        &format!("hold review\n{}", graded(&[], "not_addressed")),
    );
    project.ok(&["add", "t", "--criterion", "works on Windows"]);
    project.held("review");
    project.ok(&["dismiss", "t", "AC1", "--reason", "not supported"]);
    project.release("review");
    assert_eq!(
        project.settles("t", "ready")["criteria"][0]["status"],
        "dismissed"
    );
}

#[test]
fn a_fixer_that_disputes_everything_or_changes_nothing_stops_the_loop() {
    let project = Project::new();
    project.script("review", &says(review(&[0])));
    project.script(
        "fix",
        &says(
            json!({"fixes": [{"id": "F1", "outcome": "rejected", "reason": "the caller escapes"}]}),
        ),
    );
    let task = project.run("disputed", "attention discussion");
    assert!(
        task["summary"]
            .as_str()
            .unwrap()
            .contains("F1: the caller escapes")
    );
    assert_eq!(project.calls("disputed"), "implement review fix");
    project.ok(&["dismiss", "disputed", "F1", "--reason", "it does"]);
    assert_eq!(project.state("disputed"), "ready");

    project.script("fix", "echo Fixed them all.");
    assert_eq!(
        counts(&project.run("idle", "attention no-change")),
        json!([1])
    );
}

#[test]
fn bad_input_gets_one_message_and_makes_nothing() {
    let project = Project::without_repository();
    project
        .loopdeck(&["add", "t"])
        .exits(1)
        .saying("git repository");
    project.git(&["init", "-q", "-b", "main"]);
    project.loopdeck(&["add", "t"]).exits(1).saying("no commit");
    project.commit("README.md", "# shop\n");
    project
        .loopdeck(&["add", "t", "--base", "mian"])
        .exits(1)
        .saying("mian is not a local branch");
    project.loopdeck(&["add", " "]).exits(1).saying("empty");
    project
        .loopdeck(&["add", "t", "--id", "../up"])
        .exits(1)
        .saying("cannot be a task id");
    project.loopdeck(&["add"]).exits(2);
    project.config("agent = 'claude'");
    project.loopdeck(&["add", "t"]).exits(1).saying("claude");
    assert!(!project.repo.join(".git/loopdeck").exists());
    assert_eq!(
        serde_json::from_str::<Value>(&project.ok(&["list", "--json"])).unwrap(),
        json!([])
    );

    project.config("");
    project.run("add-retry", "ready");
    for verb in [
        "show", "diff", "log", "path", "approve", "kill", "resume", "rerun", "undo", "wait",
    ] {
        project
            .loopdeck(&[verb, "add-retyr"])
            .exits(1)
            .saying("did you mean add-retry?");
    }
}

#[test]
fn titles_in_any_script_get_usable_and_distinct_ids() {
    let project = Project::new();
    let ids = ["重试上传", "重试上传", "🙂", "!!!"].map(|title| project.ok(&["add", title]));
    assert_eq!(
        ids[..2],
        ["zhong-shi-shang-chuan", "zhong-shi-shang-chuan-2"]
    );
    project.ok(&["wait"]);
    assert_eq!(project.show(&ids[1])["title"], "重试上传");
    assert_eq!(project.show(&ids[3])["branch"], "loopdeck/task");
}

#[test]
fn no_command_passes_an_escape_sequence_on() {
    let project = Project::new();
    let hostile = "\u{1b}]0;title\u{7}\u{1b}[2J\u{9b}1m\u{202e}x";
    project.config("[loop]\nmax_rounds = 1");
    project.script(
        "implement",
        &format!("echo '{hostile}' > work.txt; echo '{hostile}'"),
    );
    project.script("review", &at("work.txt", 1, hostile));
    project.ok(&["add", &format!("Title {hostile}"), "--id", "t"]);
    let commands: [&[&str]; 8] = [
        &["wait"],
        &["list"],
        &["list", "--json"],
        &["show", "t"],
        &["show", "t", "--json"],
        &["diff", "t"],
        &["log", "t"],
        &["log", "t", "--prompt"],
    ];
    for command in commands {
        let ran = project.loopdeck(command);
        let printed = ran.out + &ran.err;
        assert!(
            !printed.is_empty() && !printed.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']),
            "{command:?}: {printed:?}"
        );
    }
    assert!(project.ok(&["diff", "t"]).contains("<U+202E>"));
}
