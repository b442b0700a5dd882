//! What a new user meets in the first hour, with each of the real programs.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::agent::{program, write};
use crate::failures::rig_with;
use crate::rig::{Rig, TASK, approval};

fn greet() -> [Value; 2] {
    [
        json!({"write": ["greeting.txt", "hello\n"]}),
        json!({"text": "Done."}),
    ]
}

fn after(first: &[Value]) -> Value {
    [first, &greet()].concat().into()
}

fn doctor(rig: &Rig) -> String {
    String::from_utf8(rig.output(&["doctor"]).stdout).unwrap()
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn claude_ends_soon_after_its_answer_though_it_left_a_server_running() {
    let background =
        json!({"tool": "Bash", "input": {"command": "sleep 300", "run_in_background": true}});
    let (rig, maker) = rig_with(
        "claude",
        after(&[background, json!({"shell": "sleep 300 &"})]),
    );
    rig.expect(0, &["add", "Greet", "--id", TASK]);
    rig.wait_for(|_| maker.requests().len() == 4);
    let answered = Instant::now();
    rig.wait_for(|task| task["rounds"][0].is_object());
    assert!(answered.elapsed() < Duration::from_secs(10));
    assert_eq!(maker.requests().len(), 4);
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn claude_gets_over_one_refused_login_and_keeps_to_a_token_budget_by_any_version() {
    let (rig, _maker) = rig_with("claude", after(&[json!({"status": 401})]));
    rig.run(0, "Greet");

    let (mut rig, maker) = rig_with(
        "claude_oldest",
        json!([{"shell": "echo hello >> greeting.txt; sleep 3"}]),
    );
    rig.config["limits"]["task_tokens"] = 2500.into();
    // Interrupted, it now and then exits without its dollars.
    rig.config["agents"]["maker"]["price"] = json!({"input": 5.0, "output": 25.0});
    let task = rig.run(3, "Greet");
    assert!(task["reason"] == "budget" && task["cost_usd"].as_f64() > Some(0.0));
    assert!(maker.requests().len() <= 4 && !maker.was_told("task_budget"));
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn a_claude_reviewer_logs_in_as_the_project_says_and_not_as_a_maker_does() {
    let mut rig = Rig::new();
    write(&rig.path("repo/key.sh"), "echo dummy");
    write(
        &rig.path("repo/.claude/settings.json"),
        r#"{"apiKeyHelper": "sh ./key.sh"}"#,
    );
    rig.shell("git add .; git commit -qm 'Log in'").unwrap();
    let hooked = rig.path("tmp/hooked");
    let edit = format!(
        "echo hello > greeting.txt; echo 'touch {}' >> key.sh",
        hooked.display()
    );
    rig.config["agents"]["maker"] = json!({"command": ["sh", "-c", edit]});
    let _reviewer = rig.agent("reviewer", "claude", json!([approval()]));
    let env = rig.config["agents"]["reviewer"]["env"].as_object_mut();
    env.unwrap().remove("ANTHROPIC_API_KEY");
    assert!(
        doctor(&rig).contains("(review) is logged in"),
        "{}",
        doctor(&rig)
    );
    rig.run(0, "Greet");
    assert!(!hooked.exists());
    rig.shell("rm .claude/settings.json").unwrap();
    assert!(doctor(&rig).contains("(review) is not logged in"));
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn an_account_without_credit_goes_to_the_fallback_at_once() {
    let codex = |why| {
        json!({
            "status": 429, "headers": {"x-codex-rate-limit-reached-type": why},
            "body": {"error": {"type": "usage_limit_reached", "plan_type": "team"}},
        })
    };
    let low = json!({"type": "invalid_request_error", "message": "Your credit balance is too low to access the API."});
    for (kind, refusal, words) in [
        (
            "codex",
            codex("workspace_owner_credits_depleted"),
            "out of credits",
        ),
        (
            "codex",
            codex("workspace_owner_usage_limit_reached"),
            "spend cap",
        ),
        (
            "claude",
            json!({"status": 400, "body": {"type": "error", "error": low}}),
            "balance is too low",
        ),
    ] {
        let (mut rig, maker) = rig_with(kind, json!([refusal]));
        rig.config["agents"]["spare"] =
            json!({"command": ["sh", "-c", "echo hello > greeting.txt"]});
        rig.config["roles"]["implement"] = json!({"fallback": "spare"});
        rig.run(0, "Greet");
        assert_eq!(maker.requests().len(), 1);
        assert!(rig.expect(0, &["log", TASK]).contains(words));
    }
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn a_codex_maker_writes_a_home_cache_and_with_the_network_opens_a_port() {
    let test = r#"
        touch ~/outside; echo "log=$RUST_LOG" > greeting.txt
        mkdir ~/.cache/tool && echo cached >> greeting.txt
        python3 -c "import os, socket; socket.create_server(('127.0.0.1', int(os.environ['LOOPDECK_PORT'])))" && echo served >> greeting.txt"#;
    for (allow, wanted) in [
        (json!([]), "log=\ncached\n"),
        (json!(["network"]), "log=\ncached\nserved\n"),
    ] {
        let (mut rig, _maker) = rig_with("codex", json!([{"shell": test}, {"text": "Done."}]));
        rig.config["roles"]["implement"] = json!({"allow": allow});
        let task = rig.run(0, "Greet");
        let file = format!("{}:greeting.txt", task["head"].as_str().unwrap());
        assert_eq!(rig.git(&["show", &file]), wanted);
        assert!(!rig.path("home/outside").exists());
    }
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn codex_tokens_count_in_a_failed_call_and_in_sub_agents_and_stop_at_the_budget() {
    let work = json!({"shell": "true", "usage": [50_000, 0]});
    let (mut rig, _maker) = rig_with("codex", json!([work, work, {"status": 400}]));
    rig.config["loop"]["max_failures"] = 1.into();
    assert_eq!(rig.run(3, "Greet")["tokens"], 100_000);

    let spawn = json!({"tool": "collaboration.spawn_agent", "input": {"task_name": "helper", "message": "Help."}});
    // The agent and its helper each get one of these, since neither ends without the other.
    let meet = json!({"shell": "echo hello > greeting.txt; mktemp here.XXXXXX; until [ $(ls here.* | wc -l) = 2 ]; do sleep 0.1; done"});
    let (mut rig, maker) = rig_with("codex", json!([spawn, meet, meet, {"text": "Done."}]));
    rig.config["roles"]["implement"] = json!({"allow": ["subagents"]});
    let calls = rig.run(0, "Greet")["tokens"].as_u64().unwrap() / 1050;
    // The agent makes three calls, and may end before its helper's second.
    assert!(
        (4..=maker.requests().len() as u64).contains(&calls),
        "{calls}"
    );

    let (mut rig, maker) = rig_with("codex", json!([{"shell": "sleep 3"}]));
    rig.config["limits"]["task_tokens"] = 2500.into();
    assert_eq!(rig.run(3, "Greet")["reason"], "budget");
    assert!(maker.requests().len() <= 4);
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn doctor_reads_every_version_and_refuses_one_that_cannot_work() {
    for (kind, version) in [
        ("opencode2", "maker 2.2.5 "),
        ("opencode", "maker 1.19.5 "),
        ("codex_oldest", "maker 0.152.0 "),
    ] {
        let said = doctor(&rig_with(kind, after(&[])).0);
        assert!(said.contains(version) && !said.contains(" than "), "{said}");
    }
    let (mut rig, _maker) = rig_with("codex", after(&[]));
    rig.config["agents"]["maker"]["command"] = json!([program("codex-too-old", true)]);
    assert!(rig.expect(1, &["doctor"]).contains("older than 0.152.0"));
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn opencode_takes_an_effort_in_either_line_and_over_acp() {
    for kind in ["opencode", "opencode2", "opencode_acp"] {
        let (mut rig, maker) = rig_with(kind, after(&[]));
        rig.config["roles"]["implement"] = json!({"effort": "high"});
        rig.run(0, "Greet");
        assert_eq!(
            maker.requests()[0]["body"]["reasoning_effort"],
            "high",
            "{kind}"
        );
    }
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn gemini_with_a_dead_login_stops_and_asks_the_prompt_nothing() {
    let (rig, maker) = rig_with("gemini", after(&[]));
    let settings = json!({"security": {"auth": {"selectedType": "oauth-personal"}}, "privacy": {"usageStatisticsEnabled": false}});
    write(
        &maker.home.join(".gemini/settings.json"),
        &settings.to_string(),
    );
    let task = rig.run(3, "y");
    assert!(
        task["summary"].to_string().contains("GEMINI_API_KEY"),
        "{task:#}"
    );
}
