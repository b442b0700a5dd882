//! Budgets, usage limits and login failures, with a script that speaks Claude Code's stream.

use serde_json::{Value, json};

use crate::harness::*;

const LOGIN: &str = include_str!("../fixtures/streams/claude-auth.jsonl");
const OVERLOAD: &str = include_str!("../fixtures/streams/claude-overloaded.jsonl");
const USAGE_LIMIT: &str = include_str!("../fixtures/streams/claude-usagelimit.jsonl");

/// Makers are a `claude` agent whose program is the harness's script. Its stdin stays open.
fn configure(project: &Project, more: &str) {
    let command = json!(["sh", project.root.join("agent.sh")]);
    project.config(&format!("{more}\n[agents.paid]\nkind = 'claude'\ncommand = {command}\nenv.READ = 'head -n 1'\n[roles.fix]\nagent = 'paid'\n[roles.implement]\nagent = 'paid'\n"));
}

/// A change that costs a dollar and 1,000 tokens.
fn paid_work() -> String {
    let usage = json!({"m": {"inputTokens": 900, "outputTokens": 100}});
    let result = json!({"type": "result", "subtype": "success", "is_error": false, "result": "Done.", "num_turns": 1, "total_cost_usd": 1.0, "modelUsage": usage});
    format!(
        "echo \"$*\" >> $T/arguments; echo $N >> $LOOPDECK_TASK\n{}",
        says(result)
    )
}

fn paying(limits: &str) -> Project {
    let project = Project::new();
    configure(&project, limits);
    project.script("implement", &paid_work());
    project.script("fix", &paid_work());
    project
}

#[test]
fn a_task_budget_parks_the_loop_and_raising_it_resumes() {
    let project = paying("[limits]\ntask_usd = 1.5");
    project.reviews(&[&[0, 1], &[0], &[]]);
    project.loopdeck(&["add", "t"]).exits(0).saying("script");
    let task = project.settles("t", "parked budget");
    assert_eq!(
        (&task["cost_usd"], &task["tokens"], &task["cost_is_partial"]),
        (&json!(2.0), &json!(2000), &json!(true))
    );
    assert!(
        project
            .get("arguments")
            .lines()
            .nth(1)
            .unwrap()
            .contains("--max-budget-usd 0.5")
    );
    project.ok(&["resume", "t"]);
    project.settles("t", "parked budget");
    assert_eq!(project.calls("t"), "implement review fix");

    configure(&project, "[limits]\ntask_usd = 9.0");
    assert_eq!(counts(&project.settles("t", "ready")), json!([2, 1, 0]));
}

#[test]
fn attempts_share_the_budget_and_go_on_when_it_is_raised() {
    let project = paying("loop.attempts = 2\nlimits.task_usd = 1.5");
    let task = project.run("t", "parked budget");
    let arguments = project.get("arguments");
    assert_eq!(arguments.matches("--max-budget-usd 0.75").count(), 2);
    assert_eq!(task["attempts"][1]["cost_usd"], 1.0);
    configure(&project, "loop.attempts = 2\nlimits.task_usd = 9.0");
    project.settles("t", "ready");
    assert_eq!(project.calls("t"), "implement implement review review");
}

#[test]
fn a_remedy_waits_at_the_budget_and_a_rescue_says_what_it_would_cost() {
    let config = "loop.remedies = ['restart']\nlimits.task_usd";
    let project = paying(&format!("{config} = 2.5"));
    project.reviews(&[&[0], &[0], &[0]]);
    project.run("t", "parked budget");
    assert_eq!(project.show("t")["remedies"], json!([]));
    let offer = || project.loopdeck(&["rescue", "t", "--dry-run", "--with", "restart"]);
    offer().exits(1).saying("no budget left");
    configure(&project, &format!("{config} = 3.5"));
    offer().exits(0).saying("$2.00 or more");
    project.script("review.4", &says(review(&[1])));
    project.settles("t", "parked budget");
    configure(&project, &format!("{config} = 9.0"));
    assert_eq!(project.settles("t", "ready")["remedies"][0]["helped"], true);
}

#[test]
fn token_and_day_budgets_park_too() {
    let project = paying("[limits]\ntask_tokens = 1000");
    assert!(
        project.run("tokens", "parked budget")["summary"]
            .as_str()
            .unwrap()
            .contains("task_tokens")
    );
    project.ok(&["kill", "tokens"]);
    configure(&project, "[limits]\nday_usd = 1.0");
    assert!(
        project.run("day", "parked budget")["summary"]
            .as_str()
            .unwrap()
            .contains("day_usd")
    );
    assert_eq!(project.calls("day"), "");
}

/// Hits the usage limit on the first call of all, with its reset `seconds` ahead.
fn limited_once(project: &Project, seconds: u32) {
    project.put("limit.jsonl", USAGE_LIMIT);
    let limit = format!(
        "touch $T/limited; sed \"s/1900000000/$(($(date +%s) + {seconds}))/\" $T/limit.jsonl; exit 1"
    );
    project.script(
        "implement",
        &format!("[ -e $T/limited ] || {{ {limit}; }}\n{}", paid_work()),
    );
}

#[test]
fn a_usage_limit_parks_every_task_on_that_agent_and_spends_no_round() {
    let project = paying("");
    limited_once(&project, 3600);
    for id in ["one", "two"] {
        project.ok(&["add", id]);
        eventually("it parks", || project.state(id) == "parked rate-limit");
        assert_eq!(counts(&project.show(id)), json!([]));
    }
    assert_eq!(project.calls("two"), "");
    project.ok(&["resume", "two"]);
    project.settles("two", "ready");
}

#[test]
fn a_usage_limit_lifts_by_itself_with_no_command_run() {
    let project = paying("");
    limited_once(&project, 4);
    project.ok(&["add", "t"]);
    eventually("the review after the limit", || {
        project.calls("t") == "implement implement review"
    });
    assert_eq!(counts(&project.settles("t", "ready")), json!([0]));
}

#[test]
fn a_fallback_takes_over_from_an_agent_at_its_limit() {
    let project = paying("");
    project.config(&(project.read("loopdeck.toml") + "fallback = 'script'"));
    limited_once(&project, 3600);
    project.run("t", "ready");
    let stats: Value = serde_json::from_str(&project.ok(&["stats", "--json"])).unwrap();
    assert_eq!(
        (
            &stats["by_agent"]["paid"]["calls"],
            &stats["by_agent"]["script"]["calls"]
        ),
        (&json!(1), &json!(2))
    );
}

#[test]
fn a_login_failure_stops_at_once_and_overload_backs_off() {
    let project = paying("");
    project.script("implement", &format!("{}exit 1", says(LOGIN)));
    let summary = project.run("login", "attention agent")["summary"].to_string();
    assert!(summary.contains("login"), "{summary}");
    assert_eq!(project.calls("login"), "implement");

    project.script("implement", &format!("{}exit 1", says(OVERLOAD)));
    project.ok(&["add", "busy"]);
    eventually("it backs off", || {
        project.show("busy")["resumes_at"].is_string()
    });
}

#[test]
fn a_finding_about_rate_limits_is_an_ordinary_finding() {
    let project = Project::new();
    let finding = json!({"severity": "CRITICAL", "title": "429 rate limit: You've hit your usage limit is ignored", "file": "work.txt"});
    project.script(
        "review.1",
        &says(json!({"verdict": "REQUEST_CHANGES", "findings": [finding]})),
    );
    assert_eq!(counts(&project.run("t", "ready")), json!([1, 0]));
}

#[test]
fn the_sleeper_outlives_a_dispatch_that_fails() {
    let project = paying("");
    limited_once(&project, 3);
    project.ok(&["add", "broken"]);
    eventually("it parks", || {
        project.state("broken") == "parked rate-limit"
    });
    // From its time on, every dispatch fails to start it.
    let log = project.records("broken").join("runner.log");
    std::fs::remove_file(&log).unwrap();
    std::fs::create_dir(&log).unwrap();
    eventually("the error", || {
        project
            .read(".git/loopdeck/sleeper.log")
            .contains("runner.log")
    });
    std::fs::remove_dir(&log).unwrap();
    eventually("the review, with no command run", || {
        project.calls("broken").ends_with("review")
    });
}

#[test]
fn the_limit_on_parallel_tasks_is_todays_whichever_task_came_last() {
    let project = Project::new();
    project.config("limits.max_parallel = 8\nmerge.gate = ['sh $T/agent.sh']");
    project.script("gate", "hold landing");
    project.run("old", "ready");
    project.config(&project.read("loopdeck.toml").replace('8', "1"));
    project.script("implement", "hold $LOOPDECK_TASK; touch new");
    for id in ["a", "b", "c"] {
        project.ok(&["add", id]);
    }
    project.held("a");
    let approval = crate::surviving::spawn(&project, &["approve", "old"]);
    project.held("landing");
    assert_eq!(
        [project.state("b"), project.state("c")],
        ["queued", "queued"]
    );
    project.release("landing");
    approval.wait().exits(0);
}

#[test]
fn a_wrapper_that_reads_its_stdin_to_the_end_is_not_left_waiting() {
    let project = paying("");
    project.config(&project.read("loopdeck.toml").replace("head -n 1", "cat"));
    project.run("one", "ready");
    assert_says(&project.prompt("one", "implement", 1), "Your role");
}
