//! What sets each preset apart, and users' own prompts and memory.

use serde_json::json;

use crate::harness::*;

fn run_preset(project: &Project, preset: &str, state: &str) -> serde_json::Value {
    project.ok(&["add", "THE-TASK", "--id", "t", "--preset", preset]);
    project.settles("t", state)
}

fn fixer_says(reason: &str) -> String {
    format!(
        "echo $N >> work.txt\n{}",
        says(json!({"fixes": [{"id": "F1", "outcome": "fixed", "reason": reason}]}))
    )
}

#[test]
fn adversarial_is_blind_and_stops_after_two_fix_passes() {
    let project = Project::new();
    project.reviews(&[&[0, 1, 2], &[0, 1], &[0]]);
    project.script("fix", &fixer_says("FIXER-WORDS"));
    run_preset(&project, "adversarial", "attention cap");
    assert_eq!(project.calls("t"), "implement review fix review fix review");
    let prompt = project.prompt("t", "review", 3);
    assert!(!prompt.contains("quotes are not escaped") && !prompt.contains("FIXER-WORDS"));
}

#[test]
fn iterative_informs_the_reviewer_blocks_on_nits_and_runs_five_rounds() {
    let project = Project::new();
    let findings = json!([
        {"severity": "NIT", "title": "trailing space", "file": "work.txt", "line": 1},
        {"severity": "QUESTION", "title": "why this name", "file": "README.md", "line": 1},
    ]);
    project.script(
        "review",
        &says(json!({"verdict": "REQUEST_CHANGES", "findings": findings})),
    );
    project.script("implement", "echo a > work.txt; echo IMPLEMENTER-WORDS");
    project.script("fix", &fixer_says("FIXER-WORDS"));
    assert_eq!(
        counts(&run_preset(&project, "iterative", "attention cap")),
        json!([1, 1, 1, 1, 1])
    );
    let prompt = project.prompt("t", "review", 2);
    assert!(
        prompt.contains("F1 NIT at work.txt:1: trailing space")
            && prompt.contains("fixed: FIXER-WORDS"),
        "{prompt}"
    );
    assert!(!prompt.contains("IMPLEMENTER-WORDS"));
    assert!(project.prompt("t", "fix", 1).contains("NITs block too"));
}

#[test]
fn routed_waits_with_a_plan_that_the_human_can_reject_edit_and_approve() {
    let project = Project::new();
    project.script("plan", "touch stray; echo PLAN-$N");
    project.reviews(&[&[0], &[]]);
    run_preset(&project, "routed", "attention plan");
    project.loopdeck(&["resume", "t"]).exits(1).saying("plan");
    project.ok(&["reject", "t", "--reason", "THE-OBJECTION"]);
    assert_eq!(
        project.settles("t", "attention plan")["criteria"],
        json!([])
    );
    let replanning = project.prompt("t", "plan", 2);
    assert!(replanning.contains("PLAN-1") && replanning.contains("THE-OBJECTION"));
    assert_eq!(project.ok(&["plan", "t"]), "PLAN-2");

    let edit = project
        .command(LOOPDECK)
        .args(["plan", "t", "--edit"])
        .env("EDITOR", "echo MY-STEP >>")
        .output();
    Ran::from(edit.unwrap()).exits(0);
    project.ok(&["approve", "t"]);
    project.settles("t", "ready");
    assert_eq!(project.calls("t"), "plan plan implement review fix review");
    let has_plan = |role| project.prompt("t", role, 1).contains("PLAN-2MY-STEP");
    assert_eq!(
        ["implement", "review", "fix"].map(has_plan),
        [true, true, false]
    );
    assert!(!project.ok(&["diff", "t"]).contains("stray"));
}

#[test]
fn routed_runs_unattended_with_both_stops_off() {
    let project = Project::new();
    project.config("preset = 'routed'\n[loop]\nplan = 'auto'\nauto_merge = true");
    project.script("plan", "echo THE-PLAN");
    project.run("t", "merged");
    assert_eq!(project.calls("t"), "plan implement review");
}

fn repairing(edit: &str, defects: &[usize]) -> String {
    let mut review = review(defects);
    review["repairs"] =
        json!([{"severity": "SHOULD-FIX", "title": "off by one", "file": "work.txt", "line": 11}]);
    format!("{edit}\n{}", says(review))
}

fn with_ten_lines() -> Project {
    let project = Project::new();
    project.config("[gate]\ncommands = ['echo >> $T/gates; ! grep -q broken work.txt']");
    project.script("implement", "yes line | head -n 10 > work.txt");
    project
}

#[test]
fn a_small_repair_ends_the_loop_gated_and_marked() {
    let project = with_ten_lines();
    project.script("review", &repairing("echo mended >> work.txt", &[]));
    let task = run_preset(&project, "repair", "ready");
    assert_eq!(
        (project.calls("t"), project.get("gates")),
        ("implement review".into(), "\n\n".into())
    );
    assert_eq!(
        task["cautions"],
        json!(["the reviewer made edits to work.txt"])
    );
    assert_eq!(task["rounds"][0]["repairs"][0]["title"], "off by one");
    assert!(
        project
            .ok(&["show", "t"])
            .contains("it wrote work.txt, lines 11-11")
    );
    assert!(
        project
            .prompt("t", "review", 1)
            .contains("single run of the gate's commands")
    );
    let stats: serde_json::Value = serde_json::from_str(&project.ok(&["stats", "--json"])).unwrap();
    assert_eq!(stats["repairs"], json!({"ended_loop": 1, "bounced": 0}));
    assert_eq!(stats["by_preset"]["repair"]["rounds_to_clean"], 1.0);
    assert_eq!(
        (
            &stats["by_role"]["review"]["calls"],
            &stats["by_agent"]["script"]["cost_usd"]
        ),
        (&json!(1), &json!(null))
    );
}

#[test]
fn a_large_repair_gets_a_fresh_review() {
    let project = with_ten_lines();
    project.script(
        "review.1",
        &repairing("yes other | head -n 6 >> work.txt", &[]),
    );
    assert_eq!(
        counts(&run_preset(&project, "repair", "ready")),
        json!([0, 0])
    );
    assert_eq!(project.calls("t"), "implement review review");
    assert!(project.prompt("t", "review", 2).contains("+other"));
}

#[test]
fn a_repair_that_breaks_the_gate_or_bounces_goes_to_the_fixer() {
    let project = with_ten_lines();
    project.script("review.1", &repairing("echo broken >> work.txt", &[3]));
    project.script("fix", "yes line | head -n 11 > work.txt");
    run_preset(&project, "repair", "ready");
    assert_eq!(project.calls("t"), "implement review fix review");
    let prompt = project.prompt("t", "fix", 1);
    assert!(
        prompt.contains("The failing checks")
            && prompt.contains("password appears")
            && !prompt.contains("off by one")
    );
}

#[test]
fn users_define_presets_and_replace_prompts_with_templates_or_skills() {
    let project = Project::new();
    project.write("mine.md", "Build {{ task }} in round {{ round }}.");
    project.write(
        "strict/SKILL.md",
        "---\nname: strict\n---\nBe strict about ${{ matrix.os }}.\n",
    );
    project.config("[presets.mine.roles.implement]\nprompt = 'mine.md'\n[presets.mine.roles.review]\nprompt = 'strict/SKILL.md'");
    run_preset(&project, "mine", "ready");
    assert!(
        project
            .prompt("t", "implement", 1)
            .ends_with("Build THE-TASK in round 1.")
    );
    let prompt = project.prompt("t", "review", 1);
    assert!(
        prompt.contains("Be strict about ${{ matrix.os }}.")
            && prompt.contains("+t implement 1")
            && !prompt.contains("name: strict")
    );

    project.write("mine.md", "Build {{ tsak }}.");
    project
        .loopdeck(&["add", "u", "--preset", "mine"])
        .exits(1)
        .saying("`tsak`");
}

fn teaching(project: &Project) {
    project.script(
        "implement",
        &format!(
            "echo $N > $LOOPDECK_TASK\n{}",
            says(json!({"lessons": ["GOOD-LESSON", "BAD-LESSON"]}))
        ),
    );
}

#[test]
fn only_ticked_lessons_reach_later_makers_and_never_reviewers() {
    let project = Project::new();
    teaching(&project);
    assert_eq!(
        project.run("one", "ready")["lessons"][0]["text"],
        "GOOD-LESSON"
    );
    project.run("two", "ready");
    assert!(!project.prompt("two", "implement", 1).contains("-LESSON"));
    project
        .loopdeck(&["approve", "one", "--lesson", "L9"])
        .exits(1)
        .saying("no lesson L9");
    project.ok(&["approve", "one", "--lesson", "L1"]);
    project.script("implement", "touch more");
    project.ok(&["reject", "two", "--reason", "HUMAN-LESSON"]);
    project.ok(&["reject", "two", "--discard", "--lesson", "L3"]);

    project.reviews(&[&[0], &[]]);
    project.run("three", "ready");
    for maker in ["implement", "fix"] {
        let prompt = project.prompt("three", maker, 1);
        assert!(
            prompt.contains("GOOD-LESSON")
                && prompt.contains("HUMAN-LESSON")
                && !prompt.contains("BAD-LESSON")
        );
    }
    assert!(!project.prompt("three", "review", 1).contains("-LESSON"));
    assert!(
        project
            .read(".git/loopdeck/memory/good-lesson.md")
            .contains("the implementer in round 1 of task `one`")
    );
}

#[test]
fn unattended_loops_can_learn_and_the_index_is_bounded() {
    let project = Project::new();
    project.config("[memory]\nadmit = 'auto'\nmax_bytes = 60");
    teaching(&project);
    project.run("one", "ready");
    assert!(project.ok(&["memory"]).contains("GOOD-LESSON"));
    project.run("two", "ready");
    let prompt = project.prompt("two", "implement", 1);
    assert!(
        prompt.contains("BAD-LESSON")
            && !prompt.contains("GOOD-LESSON")
            && prompt.contains("left out")
    );
}
