//! The gate that lets a commit land runs in a clean checkout, and blames the right party.

use crate::harness::*;
use crate::surviving::kill_runner;

const FLAKY: &str = "red, then green";

/// The gate is this script, which can `hold` like an agent. `$N` counts the task's gates.
fn gated_by(script: &str, config: &str) -> Project {
    let project = Project::new();
    project.commit(".gitignore", "data/\n.env\ndeps/\nloopdeck.toml\n");
    project.script("gate", script);
    project.config(&format!("gate.commands = ['sh \"$T/agent.sh\"']\n{config}"));
    project
}

#[test]
fn what_no_commit_holds_is_red_and_the_fixer_is_told_which_it_is() {
    for (needs, make, named) in [
        (
            "-s data/n.csv",
            "mkdir data; echo 3 > data/n.csv",
            "- data/n.csv\n",
        ),
        ("-d empty", "mkdir empty", "- empty/\n"),
        (
            "-s .env",
            "echo N=3 > .env",
            "made to them here:\n\n- .env\n",
        ),
    ] {
        let gate = format!("[ ! -e uses ] || [ {needs} ]");
        let project = gated_by(&gate, "loop.auto_merge = true\nworktree.copy = ['.env']");
        project.write(".env", "");
        project.script("implement", &format!("{make}; touch uses"));
        project.script("fix", "mv uses does-without");
        assert_eq!(lines(&project.run("t", "merged"), "cautions"), "");
        let told = project.prompt("t", "fix", 1);
        assert_says(&told, "They pass in this worktree");
        assert_says(&told, named);
        assert_eq!(project.git(&["ls-files", "uses"]), "");
    }
}

#[test]
fn good_work_is_gated_once_where_no_agent_has_been_and_its_build_output_is_no_caution() {
    let project = gated_by("pwd >> $T/gated; [ ! -e data ]", "");
    project.script(
        "implement",
        "pwd >> $T/made; mkdir data; touch data/log $LOOPDECK_TASK.txt",
    );
    for id in ["a", "b"] {
        assert_eq!(lines(&project.run(id, "ready"), "cautions"), "");
        project.ok(&["approve", id]);
        assert_eq!(project.calls(id), "implement gate review");
    }
    assert_says(&project.prompt("a", "review", 1), "will not land\n");
    assert!(
        project
            .get("made")
            .lines()
            .all(|it| !project.get("gated").contains(it))
    );
}

#[test]
fn a_green_result_is_reused_until_a_person_asks_again() {
    let project = gated_by("true", "");
    project.run("t", "ready");
    let gates = || project.calls("t").matches("gate").count();
    project.ok(&["rerun", "t", "--review-only"]);
    project.settles("t", "ready");
    project.commit("moved", "");
    project.write("work.txt", "in the way\n");
    for _ in 0..2 {
        project.loopdeck(&["approve", "t"]).exits(1);
        assert_eq!(gates(), 2);
    }
    project.ok(&["rerun", "t", "--gate-only"]);
    project.settles("t", "ready");
    project.sh("rm work.txt");
    project.ok(&["approve", "t"]);
    assert_eq!(gates(), 4);
}

#[test]
fn a_project_that_cannot_pass_in_a_clean_checkout_lands_with_a_caution_until_it_has_setup() {
    let project = gated_by(
        "[ -e deps/installed ] && [ ! -e bad ]",
        "loop.auto_merge = true",
    );
    project.hook("pre-commit", "test -e deps/installed");
    project.script(
        "implement",
        "mkdir deps; touch deps/installed $LOOPDECK_TASK",
    );
    for id in ["a", "b", "c"] {
        let caution = lines(&project.run(id, "ready"), "cautions");
        assert_says(
            &caution,
            "worktree.setup or worktree.copy provide deps/installed",
        );
    }
    project.ok(&["approve", "a"]);
    project.sh("touch bad; git add bad; git commit -qnm break");
    project.loopdeck(&["approve", "b"]).exits(3);
    project.sh("git rm -q bad; git commit -qnm mend");
    project.ok(&["approve", "b"]);

    let setup = "worktree.setup = ['mkdir -p deps; touch deps/installed']";
    project.config(&format!("{}\n{setup}", project.read("loopdeck.toml")));
    project.ok(&["rerun", "c", "--gate-only"]);
    project.settles("c", "merged");
}

#[test]
fn red_then_green_on_the_same_code_is_a_caution_by_any_route() {
    for verb in [&["resume", "t"][..], &["rerun", "t", "--gate-only"]] {
        let config = "loop = { auto_merge = true, max_failures = 1 }";
        let project = gated_by("[ ! -e work.txt ] || [ -e $T/up ]", config);
        project.run("t", "attention gate");
        project.put("up", "");
        project.ok(verb);
        assert_says(&lines(&project.settles("t", "ready"), "cautions"), FLAKY);
        assert_says(
            &project.ok(&["list"]),
            "caution: the gate was red, then green",
        );
    }
    let project = gated_by("[ ! -e moved ] || [ ! -e work.txt ] || [ -e $T/up ]", "");
    project.run("t", "ready");
    project.commit("moved", "");
    project.loopdeck(&["approve", "t"]).exits(3);
    project.put("up", "");
    project
        .loopdeck(&["approve", "t"])
        .exits(0)
        .saying("has been red");
}

#[test]
fn a_red_base_holds_a_landing_without_blame_and_it_lands_once_that_is_mended() {
    let project = gated_by("[ ! -e broken ]", "");
    project.run("t", "ready");
    project.commit("broken", "");
    project
        .loopdeck(&["approve", "t"])
        .exits(3)
        .saying("once main is mended");
    assert_eq!(project.state("t"), "attention base-gate");
    project.ok(&["resume", "t"]);
    project.settles("t", "ready");
    project.loopdeck(&["approve", "t"]).exits(3);
    project.sh("git rm -q broken; git commit -qm mend");
    project.ok(&["approve", "t"]);
    assert_eq!(project.calls("t").replace(" gate", ""), "implement review");
    assert_eq!(lines(&project.show("t"), "cautions"), "");
}

#[test]
fn an_outage_is_charged_neither_to_a_landing_nor_to_the_base_for_good() {
    let project = gated_by("[ -e $T/up ] && [ ! -e bad ]", "");
    project.run("during", "attention base-gate");
    project.put("up", "");
    project.script("implement", "touch bad");
    project.script("fix", "mv bad good");
    project.run("after", "ready");
    project.sh("rm $T/up");
    project.config(&format!(
        "{}\nmerge.gate = ['sh \"$T/agent.sh\" landing']",
        project.read("loopdeck.toml")
    ));
    project.loopdeck(&["approve", "after"]).exits(3);
    assert_eq!(project.state("after"), "attention base-gate");
}

#[test]
fn auto_merge_lands_under_todays_settings() {
    let auto = "loop.auto_merge = true";
    for (today, state) in [
        (
            format!("{auto}\ngate.commands = ['[ ! -e work.txt ]']"),
            "attention merge-gate",
        ),
        (format!("{auto}\nloop.protected = ['work.txt']"), "ready"),
        (format!("{auto}\nno such key"), "ready"),
        (String::new(), "ready"),
        (
            format!("{auto}\ngate.commands = ['[ -e work.txt ]']"),
            "merged",
        ),
    ] {
        let project = Project::new();
        project.config(auto);
        project.script("review", &format!("hold review\n{}", says(review(&[]))));
        project.ok(&["add", "t"]);
        project.held("review");
        project.config(&today);
        project.release("review");
        project.settles("t", state);
    }
}

#[test]
fn a_refused_landing_leaves_its_reason_on_the_task() {
    let project = Project::new();
    project.run("t", "ready");
    project.write("work.txt", "mine\n");
    project.loopdeck(&["approve", "t"]).exits(1);
    assert_says(&project.ok(&["list"]), "not landed: ");
    project.put(project.worktree("t").join("more"), "");
    project.loopdeck(&["approve", "t"]).exits(1);
    let summary = project.show("t")["summary"].to_string();
    assert_says(
        &summary,
        "its review: not landed: the worktree of t holds edits",
    );
    assert_eq!(project.state("t"), "ready");
}

#[test]
fn a_blocker_in_a_review_that_did_not_count_is_a_caution_unless_the_next_repeats_it() {
    let whole = review(&[0]).to_string();
    for unfinished in [
        format!("{}exit 1", says(&whole)),
        says(&whole[..whole.len() - 30]),
        says(format!("{whole}\n{}", review(&[]))),
        format!("{}hold review", says(&whole)),
    ] {
        for (next, state) in [(&[][..], "ready"), (&[1], "ready"), (&[0], "merged")] {
            let project = Project::new();
            project.config("loop.auto_merge = true");
            let second = says(review(next));
            project.script(
                "review.1",
                &format!("if [ $N = 1 ]; then\n{unfinished}\nelse\n{second}fi"),
            );
            project.ok(&["add", "t"]);
            if unfinished.ends_with("hold review") {
                project.held("review");
                eventually("the log", || project.ok(&["log", "t"]).contains("quotes"));
                kill_runner(&project, "t");
                project.ok(&["resume", "t"]);
            }
            let cautions = lines(&project.settles("t", state), "cautions");
            assert_eq!(
                cautions.contains("quotes are not"),
                state == "ready",
                "{cautions}"
            );
        }
    }
}

#[test]
fn a_blocker_is_not_fixed_by_white_space_or_a_mode() {
    for fix in ["echo >> work.txt", "chmod +x work.txt"] {
        let project = Project::new();
        project.reviews(&[&[0], &[]]);
        project.script("fix", fix);
        assert_says(
            &lines(&project.run("t", "ready"), "cautions"),
            "F1 is unconfirmed",
        );
    }
}

#[test]
fn a_dismissal_skips_no_other_caution() {
    let project = gated_by("true", "loop.max_rounds = 1");
    project.script("implement", "mkdir data; touch data/lost.txt work.txt");
    project.reviews(&[&[0]]);
    project.run("t", "attention cap");
    let dismissed = project.loopdeck(&["dismiss", "t", "F1", "--reason", "fine"]);
    dismissed.exits(0).saying("will not land: data/lost.txt");
}

#[test]
fn a_config_in_a_subfolder_is_not_passed_over_in_silence() {
    let mut project = Project::new();
    project.commit("web/loopdeck.toml", "gate.commands = ['false']");
    project.repo.push("web");
    project
        .loopdeck(&["add", "t"])
        .exits(0)
        .saying("web/loopdeck.toml is not read");
    assert_says(&project.ok(&["doctor"]), "web/loopdeck.toml is not read");
}

#[test]
fn a_merge_gate_that_passes_on_a_retry_stops_an_automatic_landing() {
    let project = Project::new();
    project.config(
        "loop.auto_merge = true\ngate.retries = 1\nmerge.gate = ['[ -e $T/up ] || ! touch $T/up']",
    );
    assert_says(
        &lines(&project.run("t", "ready"), "cautions"),
        "only on a retry",
    );
    project.ok(&["approve", "t"]);
}

#[test]
fn a_setup_that_fails_only_in_a_clean_checkout_falls_back_with_a_caution() {
    let project = gated_by("true", "worktree.setup = ['[ ! -e $T/offline ]']");
    project.script("implement", "touch new $T/offline");
    assert_says(
        &lines(&project.run("t", "ready"), "cautions"),
        "setup fails in a clean checkout",
    );
    project.commit("moved", "");
    project.ok(&["approve", "t"]);
}

#[test]
fn show_names_the_tests_that_stopped_a_task() {
    let project = Project::new();
    project.config("gate.commands = ['test ! -e work.txt || { yes noise | head -999; echo FAILED test_$((6 * 7)); false; }']");
    project.run("breaks", "attention gate");
    let shown = project.ok(&["show", "breaks"]);
    assert_says(&shown, "FAILED test_42");
    assert!(shown.lines().count() < 50, "{shown}");
    (project.loopdeck(&["stop", "bre"]).exits(1)).saying("did you mean breaks?");

    project.ok(&["reject", "breaks", "--discard"]);
    project.ok(&["clean"]);
    let said = project
        .loopdeck(&["log", "breaks"])
        .saying("have no log")
        .err;
    assert_eq!(said.lines().count(), 1);
}
