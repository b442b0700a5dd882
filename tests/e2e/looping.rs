//! The loop, from a task's text to its landing.

use serde_json::json;

use crate::harness::*;

#[test]
fn three_one_zero_is_clean_after_three_rounds_and_lands() {
    let project = Project::new();
    project.reviews(&[&[0, 1, 2], &[1], &[]]);
    assert_eq!(project.ok(&["run", "Add retry"]), "add-retry");
    let task = project.show("add-retry");
    assert_eq!(task["summary"], "Clean after 3 rounds");
    assert_eq!(counts(&task), json!([3, 1, 0]));
    assert_eq!(task["trend"]["kind"], "clean");
    assert_eq!(
        (&task["cautions"], &task["cost_usd"]),
        (&json!([]), &json!(null))
    );
    assert_eq!(task["rounds"][1]["findings"][0]["id"], "F2");
    assert_eq!(task["rounds"][1]["findings"][0]["status"], "carried");
    assert_eq!(
        project.git(&["log", "--format=%s", "main..loopdeck/add-retry"]),
        "Fix F2\nFix F1, F2, F3\nAdd retry"
    );
    let records = project.records("add-retry");
    assert!(
        project
            .get(records.join("rounds/1/REVIEW.md"))
            .contains("header written twice")
    );
    assert!(
        project
            .get(records.join("rounds/2/FIX-LOG.md"))
            .contains("F3")
    );

    let worktree = project.worktree("add-retry");
    project.ok(&[
        "approve",
        "add-retry",
        "--commit",
        task["head"].as_str().unwrap(),
    ]);
    assert_eq!(project.state("add-retry"), "merged");
    assert_eq!(project.read("work.txt").lines().count(), 3);
    assert_eq!(
        project.git(&["log", "--format=%s by %an", "-2"]),
        "Add retry by Test\nWrite README.md by Test"
    );
    assert_eq!(project.git(&["ls-files"]), "README.md\nwork.txt");
    assert!(!worktree.exists());
    assert_eq!(
        project.git(&["branch", "--format=%(refname:short)"]),
        "main"
    );
}

#[test]
fn the_cap_stops_a_loop_and_only_force_lands_its_best_round() {
    let project = Project::new();
    project.config("[loop]\nmax_rounds = 3");
    project.reviews(&[&[0, 1, 2], &[0], &[0, 3]]);
    let task = project.run("capped", "attention cap");
    assert_eq!(task["summary"], "Stopped at 3 rounds, 2 issues remain");
    assert_eq!(task["best_round"], 2);
    project
        .loopdeck(&["approve", "capped"])
        .exits(1)
        .saying("--force");
    project
        .loopdeck(&["approve", "capped", "--force", "--commit", "0123abcd"])
        .exits(1)
        .saying("moved on");
    assert_eq!(project.show("capped"), task);
    project.ok(&["approve", "capped", "--round", "2", "--force"]);
    assert_eq!(
        project.read("work.txt"),
        "capped implement 1\ncapped fix 1\n"
    );
}

#[test]
fn no_word_of_a_maker_reaches_the_reviewer_or_the_fixer() {
    let project = Project::new();
    project.commit("AGENTS.md", "BASE-RULE\n");
    project.script("implement", "echo one > work.txt; git add work.txt; git commit -qm SECRET-commit; echo SECRET-out; echo SECRET-err >&2");
    project.script(
        "fix",
        &format!(
            "echo OWN-RULE > AGENTS.md\n{}",
            says(json!({"fixes": [{"id": "F1", "outcome": "fixed", "reason": "SECRET-fix"}]}))
        ),
    );
    let looks = "git log --format=%B >> \"$T/history\"\n";
    let graded = |defects: &[usize]| {
        let mut review = review(defects);
        review["criteria"] = json!([{"id": "AC1", "status": "met", "evidence": "work.txt:1"}]);
        format!("{looks}{}", says(review))
    };
    project.script("review.1", &graded(&[0]));
    project.script("review.2", &graded(&[]));
    project.config("[gate]\ncommands = ['echo GATE-$((6 * 7))']");
    project.ok(&[
        "run",
        "THE-TASK",
        "--id",
        "t",
        "--criterion",
        "THE-CRITERION",
    ]);

    let (review, fix) = (
        project.prompt("t", "review", 2),
        project.prompt("t", "fix", 1),
    );
    for text in [
        &project.prompt("t", "review", 1),
        &review,
        &fix,
        &project.get("history"),
    ] {
        assert!(!text.contains("SECRET"), "{text}");
    }
    for given in [
        "THE-TASK",
        "AC1: THE-CRITERION",
        "+one",
        "GATE-42",
        "## AGENTS.md\n\n```\nBASE-RULE",
    ] {
        assert!(review.contains(given), "{given} is not in {review}");
    }
    assert!(
        !review.contains("quotes are not escaped"),
        "the reviewer is not blind"
    );
    for given in [
        "F1 CRITICAL at work.txt:1: quotes are not escaped",
        "THE-CRITERION",
        "+one",
        "BASE-RULE",
    ] {
        assert!(fix.contains(given), "{given} is not in {fix}");
    }
}

#[test]
fn a_red_gate_goes_to_the_fixer_inside_its_round() {
    let project = Project::new();
    project
        .config("[gate]\ncommands = ['if [ -e broken ]; then echo RAW-$((6 * 7)) >&2; false; fi']");
    project.script("implement", "touch broken work.txt");
    project.script("fix", "rm broken");
    let task = project.run("red", "ready");
    assert_eq!(project.calls("red"), "implement fix review");
    assert_eq!(
        (counts(&task), &task["rounds"][0]["gate"]),
        (json!([0]), &json!("passed"))
    );
    assert!(project.prompt("red", "fix", 1).contains("RAW-42"));
}

#[test]
fn a_gate_that_stays_red_is_never_reviewed() {
    let project = Project::new();
    project.config("[gate]\ncommands = ['[ ! -e work.txt ]']");
    let task = project.run("red", "attention gate");
    assert_eq!(project.calls("red"), "implement fix fix");
    assert_eq!(
        (counts(&task), &task["rounds"][0]["gate"]),
        (json!([null]), &json!("failed"))
    );
    project.loopdeck(&["approve", "red", "--force"]).exits(3);
    assert_eq!(project.state("red"), "attention merge-gate");
}

#[test]
fn a_red_base_is_gated_anew_for_each_task_and_stops_tasks_until_they_are_resumed() {
    let project = Project::new();
    project
        .config("[gate]\ncommands = ['[ -e work.txt ] || echo base >> $T/gates; [ -e mended ]']");
    project.script("fix", "touch mended");
    project.run("one", "attention base-gate");
    project.run("two", "attention base-gate");
    assert_eq!(
        (project.get("gates"), project.calls("one")),
        ("base\nbase\n".into(), "implement".into())
    );
    project.ok(&["resume", "one"]);
    project.settles("one", "ready");
    project.ok(&["run", "three", "--red-base"]);
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 4);
}

#[test]
fn cautions_keep_a_clean_task_from_merging_itself() {
    let project = Project::new();
    let cases = [
        ("none", "[gate]\ncommands = []", "no gate ran"),
        (
            "flaky",
            "[gate]\nretries = 1\ncommands = ['[ -e $T/ran ] || { touch $T/ran; false; }']",
            "retry",
        ),
        (
            "guarded",
            "protected = ['*.txt']",
            "protected path changed: work.txt",
        ),
    ];
    for (id, config, caution) in cases {
        project.config(&format!("[loop]\nauto_merge = true\n{config}"));
        let task = project.run(id, "ready");
        assert!(
            task["cautions"][0].as_str().unwrap().contains(caution),
            "{task}"
        );
    }
    project.config("[loop]\nauto_merge = true");
    project.run("plain", "merged");
    assert_eq!(project.read("work.txt"), "plain implement 1\n");
}

#[test]
fn a_reviewers_unlicensed_edits_are_set_aside() {
    let project = Project::new();
    project.script(
        "review",
        &format!(
            "echo meddled >> work.txt; touch extra\n{}",
            says(review(&[]))
        ),
    );
    let task = project.run("t", "ready");
    assert!(
        task["cautions"][0]
            .as_str()
            .unwrap()
            .contains("reviewer made edits")
    );
    assert_eq!(
        project.get(project.worktree("t").join("work.txt")),
        "t implement 1\n"
    );
    let saved = project.git(&[
        "for-each-ref",
        "--format=%(refname)",
        "refs/loopdeck/t/saved-*",
    ]);
    assert!(task["notices"][0].as_str().unwrap().contains(&saved));
    assert!(
        project
            .git(&["show", &format!("{saved}:work.txt")])
            .ends_with("meddled")
    );
}

#[test]
fn failed_steps_are_never_rounds() {
    let project = Project::new();
    project.config("[loop]\nmax_failures = 2");
    project.script("implement", "echo All done.");
    assert_eq!(
        counts(&project.run("idle", "attention no-change")),
        json!([])
    );
    assert_eq!(project.calls("idle"), "implement implement");
    project.script("implement", "echo half > work.txt; exit 7");
    assert_eq!(
        counts(&project.run("crashes", "attention agent")),
        json!([])
    );
    project.script("implement", "echo whole > work.txt");
    project.script("review", &format!("{}exit 1", says(review(&[]))));
    assert_eq!(
        counts(&project.run("exits", "attention agent")),
        json!([null])
    );
    project.config("[loop]\nmax_failures = 1\n[limits]\nstep_timeout = '1s'");
    project.script("implement", "sleep 600");
    let summary = project.run("hangs", "attention agent")["summary"].to_string();
    assert!(summary.contains("time"), "{summary}");
}

#[test]
fn an_unreadable_review_is_asked_for_again_and_then_handed_over() {
    let project = Project::new();
    project.script(
        "review",
        &says(r#"{"verdict": "APPROVE", "findings": [{"severity": "CRIT"#),
    );
    assert_eq!(
        counts(&project.run("t", "attention unreadable-review")),
        json!([null])
    );
    assert_eq!(project.calls("t"), "implement review review review");
    assert!(
        !project
            .prompt("t", "review", 1)
            .contains("could not be read")
    );
    assert!(
        project
            .prompt("t", "review", 2)
            .contains("could not be read")
    );
    assert!(
        project
            .ok(&["show", "t"])
            .contains(r#"[{"severity": "CRIT"#)
    );
}

#[test]
fn eight_loops_run_at_once_on_their_own_ports_and_the_rest_queue_in_order() {
    let project = Project::new();
    project.config("[limits]\nmax_parallel = 8");
    project.script(
        "implement",
        "echo $LOOPDECK_PORT > $T/port.$LOOPDECK_TASK; hold $LOOPDECK_TASK; touch $LOOPDECK_TASK",
    );
    let ids: Vec<String> = (0..10)
        .map(|n| project.ok(&["add", &format!("t{n}")]))
        .collect();
    for id in &ids[..8] {
        project.held(id);
    }
    let mut ports: Vec<u32> = ids[..8]
        .iter()
        .map(|id| project.get(format!("port.{id}")).trim().parse().unwrap())
        .collect();
    ports.sort();
    assert!(
        ports.windows(2).all(|pair| pair[1] - pair[0] >= 10),
        "{ports:?}"
    );
    assert_eq!(
        (project.state("t8"), &project.show("t8")["worktree"]),
        ("queued".into(), &json!(null))
    );
    assert_eq!(project.show("t0")["step"], "implement");
    project
        .loopdeck(&["wait", "t0", "--timeout", "1s"])
        .exits(4);

    project.release("t3");
    project.held("t8");
    assert_eq!(project.state("t9"), "queued");
    ids.iter().for_each(|id| project.release(id));
    project.ok(&["wait"]);
    let list: serde_json::Value = serde_json::from_str(&project.ok(&["list", "--json"])).unwrap();
    let ready = list
        .as_array()
        .unwrap()
        .iter()
        .filter(|task| task["state"] == "ready" && task["rounds"][0].get("findings").is_none());
    assert_eq!(ready.count(), 10);
}

#[test]
fn copied_files_and_what_setup_or_the_gate_leaves_are_never_committed() {
    let project = Project::new();
    project.write(".env", "KEY=1\n");
    project.write("local.json", "{}\n");
    project.write(".worktreeinclude", "local.json\n");
    project.config("[worktree]\ncopy = ['.env']\nsetup = ['mkdir deps; echo $LOOPDECK_ROLE > deps/a']\n[gate]\ncommands = ['touch report; test -e deps/a']");
    project.script(
        "implement",
        "cat .env local.json deps/a > work.txt; git add -A",
    );
    project.reviews(&[&[0], &[]]);
    project.run("t", "ready");
    project.ok(&["approve", "t"]);
    assert_eq!(project.git(&["ls-files"]), "README.md\nwork.txt");
    assert!(project.read("work.txt").starts_with("KEY=1\n{}\nsetup\n"));

    project.config("[worktree]\nsetup = ['echo no registry; false']");
    assert!(
        project.run("u", "attention setup")["summary"]
            .as_str()
            .unwrap()
            .contains("no registry")
    );
    assert_eq!(project.calls("u"), "");
}

#[test]
fn a_diff_too_large_for_a_prompt_is_handed_over_whole_as_a_file() {
    let project = Project::new();
    project.script(
        "implement",
        "yes 'a line of the large file' | head -n 20000 > work.txt; echo THE-END >> work.txt",
    );
    let read = "cp \"$(grep 'change.diff$' $T/prompts/t.review.1)\" $T/handed\n";
    project.script("review", &format!("{read}{}", says(review(&[]))));
    project.run("t", "ready");
    assert!(project.prompt("t", "review", 1).len() < 20_000);
    assert!(project.get("handed").ends_with("+THE-END\n"));
}

#[test]
fn notify_is_told_of_thrash_and_of_the_stop() {
    let project = Project::new();
    project.config("notify = 'echo \"$LOOPDECK_TASK $LOOPDECK_EVENT $LOOPDECK_STATE $LOOPDECK_REASON\" >> $T/notified'");
    project.script("review", &says(review(&[0])));
    project.run("t", "attention thrash");
    eventually("both notifications", || {
        project.get("notified").lines().count() == 2
    });
    let notified = project.get("notified");
    assert!(
        notified.contains("t thrash running \n")
            && notified.contains("t stopped attention thrash\n"),
        "{notified}"
    );
}

#[test]
fn work_that_would_not_land_is_a_caution() {
    let project = Project::new();
    project.commit(".gitignore", "lib/\nbuild/\n*.log\n");
    project.config("[loop]\nauto_merge = true\n[worktree]\nsetup = ['mkdir migrations; touch migrations/.stamp deps.lock']");
    project.script(
        "implement",
        "mkdir lib build; touch lib/new.sh build/all.sh run.sh debug.log migrations/1.sql",
    );
    let caution = project.run("hidden", "ready")["cautions"].to_string();
    assert!(
        caution.ends_with("will not land: lib/new.sh\"]"),
        "{caution}"
    );
    assert!(project.ok(&["diff", "hidden"]).contains("migrations/1.sql"));

    project.config(
        "[loop]\nauto_merge = true\n[gate]\ncommands = ['echo formatted > work.txt; touch report']",
    );
    project.script("implement", "echo ugly > work.txt");
    assert!(
        project.run("mended", "ready")["cautions"][0]
            .as_str()
            .unwrap()
            .contains("after changing work.txt,")
    );
}

#[test]
fn mending_a_red_base_frees_the_task() {
    let project = Project::new();
    project.config("[gate]\ncommands = ['test -e mended']");
    project.run("t", "attention base-gate");
    project.commit("mended", "");
    project.ok(&["resume", "t"]);
    assert_eq!(counts(&project.settles("t", "ready")), json!([0]));
    assert_eq!(project.calls("t"), "implement review");
    assert!(!project.ok(&["diff", "t"]).contains("mended"));
}
