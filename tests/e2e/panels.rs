//! Several reviewers of one commit, and the reviews that confirm a clean one.

use serde_json::{Value, json};

use crate::harness::*;

const PANEL: &str = "roles.review.panel = [{ name = 'a' }, { name = 'b', focus = 'THE-FOCUS' }]\n";

/// Each seat runs a script of its own, and `$T/seats` lists the calls.
fn with_seats(config: &str, scripts: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.config(config);
    let dispatch = "echo $LOOPDECK_SEAT >> $T/seats; . $T/scripts/seat-$LOOPDECK_SEAT.sh";
    project.script("review", dispatch);
    for (seat, script) in scripts {
        project.script(&format!("seat-{seat}"), script);
    }
    project
}

fn calls_of(project: &Project, seat: &str) -> usize {
    project
        .get("seats")
        .lines()
        .filter(|it| *it == seat)
        .count()
}

fn in_round_one(findings: Value) -> String {
    let first = json!({"verdict": "REQUEST_CHANGES", "findings": findings});
    format!(
        "if [ $LOOPDECK_ROUND = 1 ]; then\n{}\nelse\n{}\nfi",
        says(first),
        says(review(&[]))
    )
}

#[test]
fn seats_review_at_once_and_a_defect_counts_once_with_every_wording() {
    let leak = |severity, title| json!({"severity": severity, "title": title, "file": "work.txt", "line": 1});
    // Neither answers before the other has started.
    let meet = "touch $T/in.$LOOPDECK_SEAT; until [ -e $T/in.a -a -e $T/in.b ] || [ ! -d $T ]; do sleep 0.02; done\n";
    let a = meet.to_owned() + &in_round_one(json!([leak("NIT", "The socket leaks after errors")]));
    let b = json!([leak("CRITICAL", "An error leaks the socket"), defect(3)]);
    let project = with_seats(
        PANEL,
        &[("a", &a), ("b", &(meet.to_owned() + &in_round_one(b)))],
    );
    let task = project.run("t", "ready");
    assert_eq!(
        (counts(&task), &task["cautions"]),
        (json!([2, 0]), &json!([]))
    );
    let found = &task["rounds"][0]["findings"][0];
    assert_eq!(
        (&found["severity"], &found["raised_by"]),
        (&json!("CRITICAL"), &json!(["a", "b"]))
    );
    assert_eq!(
        found["wordings"][0]["title"],
        "The socket leaks after errors"
    );
    let fix = project.prompt("t", "fix", 1);
    assert_says(&fix, "An error leaks the socket");
    assert_says(
        &fix,
        "In the words of a at work.txt:1: The socket leaks after errors",
    );
    assert_eq!(
        project
            .ok(&["log", "t", "--prompt"])
            .matches("THE-FOCUS")
            .count(),
        2
    );
    let stats: Value = serde_json::from_str(&project.ok(&["stats", "--json"])).unwrap();
    let alone = ["a", "b"].map(|seat| stats["by_seat"][seat]["alone"].clone());
    assert_eq!(alone, [0, 1]);
}

#[test]
fn a_seat_that_fails_is_retried_alone_and_its_round_is_never_clean() {
    let project = with_seats(PANEL, &[("a", &says(review(&[]))), ("b", "exit 1")]);
    let task = project.run("t", "attention agent");
    assert_eq!(counts(&task), json!([null]));
    assert_says(task["summary"].as_str().unwrap(), "seat b");
    project
        .loopdeck(&["approve", "t"])
        .exits(1)
        .saying("not been reviewed");
    project.script("seat-b", &says(review(&[])));
    project.ok(&["resume", "t"]);
    project.settles("t", "ready");
    assert_eq!([calls_of(&project, "a"), calls_of(&project, "b")], [1, 4]);
}

#[test]
fn a_kill_keeps_the_answers_that_are_in_and_a_rerun_cannot_drop_their_blockers() {
    let b = format!("hold b\n{}", says(review(&[])));
    let project = with_seats(PANEL, &[("a", &says(review(&[1]))), ("b", &b)]);
    project.ok(&["add", "t", "--id", "t"]);
    project.held("b");
    eventually("a's answer", || {
        project.show("t")["summary"] == "Round 1: review by b (1 of 2 in)"
    });
    sigkill(project.runner("t").unwrap());
    project.settles("t", "interrupted");
    project.release("b");
    project.script("seat-a", &says(review(&[])));
    project.ok(&["rerun", "t", "--review-only"]);
    assert_says(
        &lines(&project.settles("t", "ready"), "cautions"),
        "did not count",
    );
}

#[test]
fn a_seat_that_edits_the_worktree_is_a_caution_even_if_it_fails() {
    let a = format!(
        "[ -e $T/once ] || {{ touch $T/once; echo x > work.txt; exit 1; }}\n{}",
        says(review(&[]))
    );
    let project = with_seats(PANEL, &[("a", &a), ("b", &says(review(&[])))]);
    assert_says(&lines(&project.run("t", "ready"), "cautions"), "made edits");
}

#[test]
fn a_clean_commit_is_confirmed_blind_and_a_late_blocker_counts_in_its_round() {
    let project = Project::new();
    project.config("loop = { confirm = 2, reviewer = 'informed' }");
    let script = format!(
        "if [ $N = 2 ]; then\n{}\nelse\n{}\nfi",
        says(review(&[1])),
        says(review(&[]))
    );
    project.script("review", &script);
    let task = project.run("t", "ready");
    assert_eq!(counts(&task), json!([1, 0]));
    assert_eq!(
        project.calls("t"),
        "implement review review fix review review review"
    );
    let is_informed = |call| {
        project
            .prompt("t", "review", call)
            .contains("The last review")
    };
    assert_eq!([3, 4, 5].map(is_informed), [true, false, false]);
}

#[test]
fn a_dismissal_does_not_stand_in_for_a_confirming_review() {
    let project = Project::new();
    project.config("loop = { confirm = 1, max_rounds = 1 }");
    project.reviews(&[&[1]]);
    project.run("t", "attention cap");
    project.ok(&["dismiss", "t", "F1", "--reason", "intended"]);
    project
        .loopdeck(&["approve", "t"])
        .exits(1)
        .saying("confirming review is missing");
    project.ok(&["resume", "t"]);
    let task = project.settles("t", "ready");
    assert_eq!(project.calls("t"), "implement review review");
    assert_says(&lines(&task, "cautions"), "a dismissal absorbed F1");
}

#[test]
fn a_wrong_panel_is_an_error_with_its_line() {
    let project = Project::new();
    for (second, message) in [
        (
            "agent = 'scrip'",
            "loopdeck.toml:4: unknown agent \"scrip\"",
        ),
        (
            "agent = 'Script'",
            "loopdeck.toml:3: the panel has a seat called",
        ),
        (
            "fokus = 'x'",
            "loopdeck.toml:4: unknown key `roles.review.panel.2.fokus`",
        ),
        (
            "name = 'b'\n[loop]\nreviewer = 'repair'",
            "a panel cannot repair",
        ),
    ] {
        let seat = "[[roles.review.panel]]";
        project.write(
            "loopdeck.toml",
            &format!("{seat}\nagent = 'script'\n{seat}\n{second}\n"),
        );
        project.loopdeck(&["add", "t"]).exits(1).saying(message);
    }
}

#[test]
fn the_thorough_preset_seats_one_agent_twice() {
    let project = Project::new();
    project.ok(&["run", "t", "--id", "t", "--preset", "thorough"]);
    let reviews = project.show("t")["rounds"][0]["reviews"].clone();
    let seats = Vec::from_iter(reviews.as_array().unwrap().iter().map(|it| &it["seat"]));
    assert_eq!(seats, ["logic", "fit", "logic", "fit"]);
}

const PRAISE: &str = "I read the whole change.\n\nThis is fine by me, and well tested.";

fn restating(prose: &str, quote: &str) -> Project {
    let project = Project::new();
    let restated = json!({"verdict": "APPROVE", "verdict_quote": quote, "findings": []});
    let script = format!(
        "if [ $N = 2 ]; then\n{}\nelse\n{}\nfi",
        says(restated),
        says(prose)
    );
    project.script("review", &script);
    project
}

#[test]
fn doubtful_prose_is_restated_with_quotes_that_are_checked() {
    let project = restating(PRAISE, "This is fine by me, and well tested");
    assert_eq!(project.run("t", "ready")["cautions"], json!([]));
    assert_says(&project.prompt("t", "review", 2), PRAISE);

    let project = restating(PRAISE, "I approve");
    project.run("t", "attention unreadable-review");
    let again = project.prompt("t", "review", 3);
    assert_says(&again, "the review does not say \"i approve\"");
    assert!(!again.contains("Restate"));
}

#[test]
fn a_clean_restatement_of_a_possible_blocker_is_a_caution() {
    let project = restating("Fine by me. The race is a blocker for later.", "Fine by me");
    assert_says(
        &lines(&project.run("t", "ready"), "cautions"),
        "a possible blocker",
    );
}

#[test]
fn an_answer_that_is_in_outlasts_any_change_to_the_config() {
    let late = format!(
        "if [ -e $T/again.$LOOPDECK_SEAT ]; then\nLATE\nelse touch $T/again.$LOOPDECK_SEAT\n{}\nfi",
        says(review(&[]))
    );
    let (a, b) = (
        late.replace("LATE", "exit 1"),
        late.replace("LATE", &says(review(&[1]))),
    );
    let stopped = || {
        let project = with_seats(&format!("{PANEL}loop.confirm = 1"), &[("a", &a), ("b", &b)]);
        project.run("t", "attention agent");
        assert_says(
            &project.ok(&["show", "t"]),
            "b: CRITICAL header written twice",
        );
        project.script("seat-b", &says(review(&[])));
        project.config("roles.review.panel = [{ name = 'b' }]");
        project
    };
    let project = stopped();
    project.ok(&["resume", "t"]);
    assert_eq!(counts(&project.settles("t", "ready")), json!([1, 0]));
    let project = stopped();
    project.ok(&["rerun", "t", "--review-only"]);
    assert_says(
        &lines(&project.settles("t", "ready"), "cautions"),
        "header written twice",
    );
}
