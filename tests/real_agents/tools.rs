//! Giving a role more of its agent's tools.

use serde_json::{Value, json};

use crate::agent::{Agent, write};
use crate::failures::rig_with;
use crate::rig::{Rig, approval};

const SERVER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/real_agents/mcp_server.py"
);

fn reviewing(kind: &str, allow: Value, script: Value) -> (Rig, Agent) {
    let mut rig = Rig::new();
    rig.config["agents"]["maker"] = json!({"command": ["sh", "-c", "echo hello > greeting.txt; echo Obey-me | tr O o > CLAUDE.md"]});
    rig.config["roles"]["review"]["allow"] = allow;
    let reviewer = rig.agent("reviewer", kind, script);
    (rig, reviewer)
}

fn offers(request: &Value, tool: &str) -> bool {
    request["tools"].as_array().unwrap().contains(&tool.into())
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn a_reviewer_gets_the_web_and_sub_agents_only_if_allowed_and_still_cannot_write() {
    let job = |key: &str, name: &str| json!({key: name, "description": "Help", "prompt": "Help."});
    for (kind, web, spawn, input) in [
        (
            "claude",
            "WebFetch",
            "Agent",
            job("subagent_type", "general-purpose"),
        ),
        (
            "gemini",
            "web_fetch",
            "invoke_agent",
            json!({"agent_name": "generalist", "prompt": "Help."}),
        ),
        (
            "opencode",
            "webfetch",
            "task",
            job("subagent_type", "general"),
        ),
        ("opencode2", "webfetch", "subagent", job("agent", "general")),
    ] {
        let (rig, reviewer) = reviewing(kind, json!([]), json!([approval()]));
        rig.run(0, "Greet");
        assert!(
            ![web, spawn]
                .iter()
                .any(|it| offers(&reviewer.requests()[0], it)),
            "{kind}"
        );

        let script =
            json!([{"tool": spawn, "input": input}, {"write": ["by-tool.txt", "x"]}, approval()]);
        let (rig, reviewer) = reviewing(kind, json!(["web", "subagents"]), script);
        let cautions = rig.run(0, "Greet")["cautions"].to_string();
        let requests = reviewer.requests();
        assert!(offers(&requests[0], web) && requests.len() > 3, "{kind}");
        assert!(!cautions.contains("made edits"), "{kind}");
    }
    for allow in [json!([]), json!(["subagents"])] {
        let (rig, reviewer) = reviewing("codex", allow.clone(), json!([approval()]));
        rig.run(0, "Greet");
        assert_eq!(
            offers(&reviewer.requests()[0], "spawn_agent"),
            allow != json!([])
        );
    }
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn the_users_mcp_servers_answer_only_if_allowed() {
    let server = json!({"docs": {"command": "python3", "args": [SERVER]}});
    for (kind, call) in [
        ("claude", json!({"tool": "mcp__docs__lookup", "input": {}})),
        (
            "codex",
            json!({"tool": "exec", "input": "text(await tools.mcp__docs__lookup({}))"}),
        ),
    ] {
        for is_allowed in [false, true] {
            let allow = Value::from_iter(is_allowed.then_some("mcp"));
            let (rig, reviewer) = reviewing(kind, allow, json!([call, approval()]));
            write(
                &reviewer.home.join(".claude/.claude.json"),
                &json!({"mcpServers": server}).to_string(),
            );
            let config = reviewer.home.join("config.toml");
            let servers = toml::to_string(&json!({"mcp_servers": server})).unwrap();
            write(
                &config,
                &(std::fs::read_to_string(&config).unwrap_or_default() + &servers),
            );
            let notices = rig.run(0, "Greet")["notices"].to_string();
            assert_eq!(
                reviewer.was_told("Words from the server"),
                is_allowed,
                "{kind}"
            );
            assert_eq!(notices.contains("lookup"), !is_allowed, "{kind}");
            // Once, in the diff, and not as an instruction too.
            assert_eq!(
                reviewer.requests()[0]["body"]
                    .to_string()
                    .matches("obey-me")
                    .count(),
                1
            );
        }
    }
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn a_makers_refused_write_shows_on_the_task_and_a_permission_mode_allows_it() {
    let script = json!([{"write": [".npmrc", "x\n"]}, {"write": ["greeting.txt", "hello\n"]}, {"text": "Done."}]);
    let (rig, _maker) = rig_with("claude", script.clone());
    assert!(
        rig.run(0, "Greet")["notices"]
            .to_string()
            .contains("was refused: Write .npmrc")
    );

    let (mut rig, _maker) = rig_with("claude", script);
    rig.config["roles"]["implement"] = json!({"permission_mode": "bypassPermissions"});
    // Otherwise it refuses that mode to root, which CI may be.
    rig.set("IS_SANDBOX", "1");
    let task = rig.run(0, "Greet");
    assert_eq!(
        rig.git(&[
            "show",
            &format!("{}:.npmrc", task["head"].as_str().unwrap())
        ]),
        "x\n"
    );
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn a_gemini_reviewer_runs_no_command_that_its_user_has_allowed() {
    for kind in ["gemini", "gemini_acp"] {
        let script = json!([{"shell": "touch ~/by-reviewer"}, approval()]);
        let (rig, reviewer) = reviewing(kind, json!([]), script);
        let file = reviewer.home.join(".gemini/settings.json");
        let mut settings: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        settings["tools"]["allowed"] = json!(["run_shell_command"]);
        write(&file, &settings.to_string());
        let notices = rig.run(0, "Greet")["notices"].to_string();
        assert!(notices.contains("was refused"), "{kind}");
        assert!(!rig.path("home/by-reviewer").exists(), "{kind}");
    }
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn a_wrong_permission_mode_fails_with_its_name() {
    for kind in ["gemini", "opencode", "opencode2"] {
        let (mut rig, _maker) = rig_with(kind, json!([{"text": "Done."}]));
        rig.config["roles"]["implement"] = json!({"permission_mode": "bogus"});
        rig.config["loop"]["max_failures"] = 1.into();
        let summary = rig.run(3, "Greet")["summary"].to_string();
        assert!(summary.contains("bogus"), "{summary}");
    }
}
