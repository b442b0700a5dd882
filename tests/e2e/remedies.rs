//! Curing thrash. The agents here improve only if their prompts hold what a remedy promises.

use serde_json::{Value, json};

use crate::harness::*;

const STRONG: &str = "agents.script.tiers.strong = 'big'";
/// Whether this call's prompt holds some text.
const TOLD: &str = r#"told() { grep -qF -- "$1" "$T/prompts/$LOOPDECK_TASK.$LOOPDECK_ROLE.$N"; }"#;

fn script(project: &Project, role: &str, body: &str) {
    project.script(role, &format!("{TOLD}\n{body}"));
}

/// A reviewer that says `then` while `condition` holds, and `otherwise` after that.
fn review_if(condition: &str, then: Value, otherwise: &str) -> String {
    format!("if {condition}; then\n{}else\n{otherwise}fi\n", says(then))
}

/// The defect stays until `work.txt` says "mended".
fn stuck(config: &str) -> Project {
    let project = Project::new();
    project.config(config);
    let approves = says(review(&[]));
    script(
        &project,
        "review",
        &review_if("! grep -q mended work.txt", review(&[0]), &approves),
    );
    project
}

fn strong_fixer(project: &Project, first: &str) {
    let body = r#"
        echo "tweak $N" >> work.txt
        [ "$LOOPDECK_MODEL" = big ] && told 'You take over' && told 'Round 3: still open' &&
            told '+tweak 2' && told 'said: deferred: too hard' && echo mended >> work.txt
        echo '{"fixes": [{"id": "F1", "outcome": "deferred", "reason": "too hard"}]}'"#;
    script(project, "fix", &format!("{first}\n{body}"));
}

/// Each fix trades one defect for the other, until it is told how to mend both.
fn oscillating(config: &str) -> Project {
    let project = Project::new();
    project.config(config);
    project.script("implement", "echo left > work.txt");
    let fix = "if told 'use both'; then echo both; elif grep -q left work.txt; then echo right $N; else echo left $N; fi > new; mv new work.txt";
    script(&project, "fix", fix);
    let right = review_if(
        "grep -q right work.txt || ! told 'use both'",
        review(&[1]),
        &says(review(&[])),
    );
    script(
        &project,
        "review",
        &review_if("grep -q left work.txt", review(&[0]), &right),
    );
    let arbiter = "told 'quotes are not' && told 'header written' && told '+right 1' && told '+left 2' && echo 'use both'";
    script(&project, "arbitrate", arbiter);
    project
}

fn remedies(task: &Value) -> Value {
    let all = task["remedies"].as_array().unwrap().iter();
    all.map(|it| json!([it["kind"], it["round"], it["helped"]]))
        .collect()
}

#[test]
fn a_stuck_loop_is_escalated_to_a_fixer_that_knows_what_was_tried() {
    let project = stuck(&format!("loop.remedies = ['escalate']\n{STRONG}"));
    strong_fixer(&project, "");
    let task = project.run("t", "ready");
    assert_eq!(counts(&task), json!([1, 1, 1, 0]));
    assert_eq!(remedies(&task), json!([["escalate", 4, true]]));
    assert!(!project.prompt("t", "review", 4).contains("too hard"));
    let stats: Value = serde_json::from_str(&project.ok(&["stats", "--json"])).unwrap();
    assert_eq!(stats["total"]["thrash_rate"], 1.0);
    assert_eq!(stats["by_remedy"]["escalate"]["helped"], 1);
}

#[test]
fn an_escalation_starts_from_the_best_round_and_every_round_can_still_land() {
    let project = Project::new();
    project.config(&format!("loop.remedies = ['escalate']\n{STRONG}"));
    project.reviews(&[&[0, 1], &[0, 1, 2], &[0, 1, 2]]);
    let task = project.run("t", "ready");
    assert_eq!(
        project.get(project.worktree("t").join("work.txt")),
        "t implement 1\nt fix 3\n"
    );
    assert!(!project.prompt("t", "fix", 3).contains("## F3"));
    assert_eq!(lines(&task, "notices"), "");
    project.ok(&["approve", "t", "--round", "3", "--force"]);
    assert_eq!(
        project.read("work.txt"),
        "t implement 1\nt fix 1\nt fix 2\n"
    );
}

#[test]
fn edits_that_a_rescue_leaves_in_the_old_worktree_are_a_caution() {
    let project = Project::new();
    project.config("loop.max_rounds = 2");
    project.reviews(&[&[0], &[0]]);
    project.loopdeck(&["run", "t"]).exits(3);
    project.put(project.worktree("t").join("mine.txt"), "by hand");
    project.ok(&["rescue", "t", "--with", "restart"]);
    assert_says(
        &lines(&project.settles("t", "ready"), "cautions"),
        "restart left out the edits made by hand",
    );
}

#[test]
fn going_back_or_starting_again_mends_nothing_by_itself() {
    for remedy in ["escalate", "restart"] {
        let project = Project::new();
        project.config(&format!(
            "loop.remedies = ['{remedy}']\nloop.auto_merge = true\n{STRONG}"
        ));
        project.reviews(&[&[0, 1], &[0, 1, 2], &[0, 1, 2]]);
        project.script("implement", "echo same > work.txt; echo $N > other.txt");
        project.script("fix.4", "echo elsewhere > other.txt");
        assert_says(
            &lines(&project.run("t", "ready"), "cautions"),
            "F1 is unconfirmed",
        );
    }
}

#[test]
fn a_proof_outlives_a_restart_and_the_new_implementer_is_shown_it() {
    let project = Project::new();
    project.config("loop = { remedies = ['restart'], verify = true, max_rounds = 4 }");
    project.reviews(&[&[0]]);
    let ruling =
        json!({"id": "F1", "verdict": "confirmed", "reason": "ran it", "proof": "sh proof.sh"});
    let proof = "echo 'grep -q mended work.txt' > proof.sh";
    project.script(
        "verify",
        &format!("{proof}\n{}", says(json!({"findings": [ruling]}))),
    );
    assert_eq!(
        counts(&project.run("t", "attention cap")),
        json!([1, 1, 1, 1])
    );
    assert_says(&project.prompt("t", "implement", 2), "grep -q mended");
}

#[test]
fn both_sides_of_a_deletion_count_as_changed() {
    let project = Project::new();
    project.config("loop = { remedies = ['narrow'], max_rounds = 4 }");
    project.script("implement", "printf 'a\\nb\\nc\\nd\\ne\\n' > work.txt");
    project.script("fix.4", "grep -v '^c$' work.txt > new; mv new work.txt");
    project.reviews(&[&[0], &[1], &[2]]);
    let findings = [1, 2, 3, 4].map(|line| {
        json!({"severity": "SHOULD-FIX", "title": defect(line + 4)["title"], "file": "work.txt", "line": line})
    });
    project.script(
        "review.4",
        &says(json!({"verdict": "REQUEST_CHANGES", "findings": findings})),
    );
    let task = project.run("t", "attention cap");
    let statuses = task["rounds"][3]["findings"].as_array().unwrap().iter();
    let statuses = Value::from_iter(statuses.map(|it| it["status"].clone()));
    assert_eq!(statuses, json!(["deferred", "new", "new", "deferred"]));
}

#[test]
fn an_oscillation_is_settled_by_an_arbiter_who_sees_both_fixes() {
    let project = oscillating("loop.remedies = ['arbitrate']\nloop.auto_merge = true");
    let task = project.run("t", "ready");
    assert_eq!(remedies(&task), json!([["arbitrate", 4, true]]));
    assert_eq!(
        task["decisions"],
        json!([{"text": "use both", "by": "arbiter"}])
    );
    assert_eq!(lines(&task, "cautions"), "an arbiter decided: use both\n");
    let fixer = project.prompt("t", "fix", 3);
    for words in [
        "Round 3: brought back by the fix",
        "which was for F2",
        "+right 1",
        "+left 2",
    ] {
        assert_says(&fixer, words);
    }
}

#[test]
fn a_persons_decision_reaches_every_later_agent_whatever_its_template() {
    let project = oscillating("roles.review.prompt = 'mine.md'");
    project.write("mine.md", "Review {{ diff }}");
    project.run("t", "attention thrash");
    project.loopdeck(&["decide", "t", " "]).exits(1);
    project
        .loopdeck(&["decide", "t", "use both"])
        .exits(0)
        .saying("loopdeck resume t");
    project.ok(&["resume", "t"]);
    let task = project.settles("t", "ready");
    assert_eq!(
        task["decisions"],
        json!([{"text": "use both", "by": "user"}])
    );
    assert_eq!(
        (lines(&task, "cautions"), counts(&task)),
        (String::new(), json!([1, 1, 1, 1, 0]))
    );
}

#[test]
fn a_decision_for_the_code_as_it_is_gets_it_reviewed_again() {
    let project = Project::new();
    project.config("loop.max_rounds = 1");
    script(
        &project,
        "review",
        &review_if("! told 'quotes may stay'", review(&[0]), &says(review(&[]))),
    );
    project.script("fix", "true");
    project.run("t", "attention cap");
    project.ok(&["decide", "t", "quotes may stay"]);
    project.ok(&["resume", "t"]);
    project.settles("t", "ready");
    assert_eq!(project.calls("t"), "implement review fix review");
}

#[test]
fn a_churning_loop_is_narrowed_and_what_it_defers_is_a_caution() {
    let project = Project::new();
    project.config("loop.remedies = ['narrow']\nloop.max_rounds = 8\nloop.auto_merge = true");
    project.script("implement", "printf 'a\\nb\\nc\\nd\\n' > work.txt");
    let small = |n: usize, line: usize| {
        let mut found = defect(n);
        (found["severity"], found["line"]) = ("SHOULD-FIX".into(), line.into());
        found
    };
    let changes = |findings: &[Value]| json!({"verdict": "REQUEST_CHANGES", "findings": findings});
    project.reviews(&[&[0], &[1], &[2]]);
    // Line 7 is the third fix's.
    let narrowed =
        "told 'This review is narrowed' && told 'timeout never fires' && told 'What changed since'";
    let fourth = changes(&[small(3, 1), small(4, 7), defect(5)]);
    script(
        &project,
        "review.4",
        &review_if(narrowed, fourth, "exit 1\n"),
    );
    project.script("review.5", &says(changes(&[small(6, 2)])));
    let task = project.run("t", "ready");
    assert_eq!(counts(&task), json!([1, 1, 1, 2, 0]));
    assert_eq!(task["rounds"][3]["findings"][0]["status"], "deferred");
    assert_says(&lines(&task, "cautions"), "F4 is deferred");
    assert_says(&lines(&task, "cautions"), "F7 is deferred");
    assert!(!project.prompt("t", "fix", 4).contains("## F4"));
}

#[test]
fn when_a_remedy_fails_a_new_implementer_starts_from_the_base_told_what_went_wrong() {
    let project = stuck(&format!(
        "loop.remedies = ['escalate', 'restart']\nloop.max_rounds = 8\n{STRONG}"
    ));
    let implement = "if [ ! -e work.txt ] && told 'given up' && told 'quotes are not escaped'; then echo mended; else echo first; fi > new; mv new work.txt";
    script(&project, "implement", implement);
    let task = project.run("t", "ready");
    assert_eq!(counts(&task), json!([1, 1, 1, 1, 1, 0]));
    assert_eq!(
        remedies(&task),
        json!([["escalate", 4, false], ["restart", 6, true]])
    );
    assert_says(&project.ok(&["diff", "t", "--round", "5"]), "+t fix 4");
    project.ok(&["approve", "t"]);
    assert_eq!(project.read("work.txt"), "mended\n");
}

#[test]
fn a_rescue_that_cannot_apply_changes_nothing_and_one_that_can_takes_up_the_config() {
    let project = stuck("");
    strong_fixer(&project, "");
    project.run("t", "attention thrash");
    let journal = || project.get(project.records("t").join("journal.jsonl"));
    let before = journal();
    project
        .loopdeck(&["rescue", "t"])
        .exits(1)
        .saying("no stronger model");
    project
        .loopdeck(&["rescue", "t", "--with", "arbitrate"])
        .exits(1)
        .saying("no finding has returned");
    project
        .loopdeck(&["rescue", "t", "--with", "prayer"])
        .exits(2);
    project.config(STRONG);
    project
        .loopdeck(&["rescue", "t", "--dry-run"])
        .exits(0)
        .saying("script (big) takes over");
    assert_eq!(journal(), before);
    project.ok(&["rescue", "t"]);
    assert_eq!(
        remedies(&project.settles("t", "ready")),
        json!([["escalate", 5, true]])
    );
    project
        .loopdeck(&["rescue", "t"])
        .exits(1)
        .saying("needs no rescue");
}

#[test]
fn each_remedy_survives_a_kill_and_a_crash_in_its_first_step() {
    for (remedy, step) in [
        ("escalate", "fix.4"),
        ("arbitrate", "arbitrate.4"),
        ("narrow", "review.4"),
        ("restart", "implement.4"),
    ] {
        let project = Project::new();
        project.config(&format!("loop.remedies = ['{remedy}']\n{STRONG}"));
        match remedy {
            "arbitrate" => project.reviews(&[&[0], &[1], &[0]]),
            "narrow" => project.reviews(&[&[0], &[1], &[2]]),
            _ => project.reviews(&[&[0, 1], &[0, 1, 2], &[0, 1, 2]]),
        }
        project.script("arbitrate", "echo so be it");
        let role = step.trim_end_matches(".4");
        let held = "echo x >> $T/tries; hold try$(wc -l < $T/tries | tr -d ' ')";
        project.script(step, &format!("{held}\n. $T/scripts/{role}.sh"));
        project.ok(&["add", "t"]);
        let agent = project.held("try1");
        project.ok(&["kill", "t"]);
        assert!(!is_alive(agent));
        project.ok(&["resume", "t"]);
        project.held("try2");
        sigkill(project.runner("t").unwrap());
        project.settles("t", "interrupted");
        project.release("try3");
        project.ok(&["resume", "t"]);
        let task = project.settles("t", "ready");
        assert_eq!(remedies(&task), json!([[remedy, 4, true]]));
        let pinned = project.git(&["for-each-ref", "refs/loopdeck"]);
        for round in task["rounds"].as_array().unwrap() {
            assert_says(&pinned, round["commit"].as_str().unwrap());
        }
    }
}

#[test]
fn makers_get_the_task_and_the_gate_and_the_reviewer_only_the_tests_that_ran() {
    let project = Project::new();
    project.put(
        "gate.sh",
        "yes compiling | head -n 5000; echo test work ... ok; yes linking | head -n 5000",
    );
    project.config("gate.commands = ['sh $T/gate.sh']");
    project.reviews(&[&[0]]);
    project.script("implement", "echo work > work.txt; echo IMPLEMENTER-WORDS");
    project.ok(&["add", "Escape the CSV", "--id", "t"]);
    project.settles("t", "ready");
    for role in ["implement", "fix"] {
        let prompt = project.prompt("t", role, 1);
        for words in ["Escape the CSV", "sh $T/gate.sh", "git stash"] {
            assert_says(&prompt, words);
        }
        assert!(!prompt.contains("IMPLEMENTER-WORDS"));
    }
    let reviewer = project.prompt("t", "review", 1);
    assert!(reviewer.contains("test work ... ok") && !reviewer.contains("compiling"));
}

#[test]
fn after_a_conflict_the_rounds_diff_is_the_resolution() {
    let project = Project::new();
    project.script("resolve", "echo resolved > work.txt");
    let graded = |mut review: Value| {
        review["criteria"] = json!([{"id": "AC1", "status": "met"}]);
        says(review)
    };
    project.script("review.1", &graded(review(&[0])));
    project.script("review", &graded(review(&[])));
    project.ok(&["add", "t", "--criterion", "IT-WORKS"]);
    project.settles("t", "ready");
    project.commit("work.txt", "theirs\n");
    project.commit("unrelated.txt", "from the base\n");
    project.loopdeck(&["approve", "t"]).exits(3);
    project.ok(&["resume", "t"]);
    project.settles("t", "ready");
    assert_says(&project.prompt("t", "resolve", 1), "IT-WORKS");
    let diff = project.ok(&["diff", "t", "--round", "3"]);
    assert!(
        diff.contains("-theirs") && diff.contains("+resolved") && !diff.contains("unrelated"),
        "{diff}"
    );
    assert_says(&project.ok(&["list"]), "1 0 0");
    let mut terminal = crate::pty::Terminal::dashboard(&project);
    terminal
        .sees("1 0 0")
        .types("d")
        .sees("resolved")
        .types("b")
        .sees("<<<<<<<");
    assert!(!terminal.screen().contents().contains("unrelated"));
}

#[test]
fn a_message_to_a_loop_that_stopped_at_its_reviews_is_a_decision_and_sends_it_on() {
    let project = oscillating("loop.max_rounds = 2");
    project.run("t", "attention cap");
    let mut terminal = crate::pty::Terminal::dashboard(&project);
    terminal.sees("M decide").types("M").sees("as a decision");
    terminal.types("use both\r").sees("it goes on");
    let task = project.settles("t", "ready");
    assert_eq!(
        task["decisions"],
        json!([{"text": "use both", "by": "user"}])
    );
    assert_eq!(task["messages"], json!([]));
}
