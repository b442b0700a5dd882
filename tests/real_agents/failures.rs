//! Login failures, limits and kills, as the real programs report them.

use serde_json::{Value, json};

use crate::agent::Agent;
use crate::rig::{Rig, TASK, approval};

/// 17 March 2030, 17:46:40 UTC.
const RESET: i64 = 1_900_000_000;

pub fn rig_with(kind: &str, script: Value) -> (Rig, Agent) {
    let mut rig = Rig::new();
    let approve = json!(["echo", approval()["json"].to_string()]);
    rig.config["agents"]["reviewer"] = json!({"command": approve});
    let maker = rig.agent("maker", kind, script);
    (rig, maker)
}

fn stops_at_a_failed_login(kind: &str, advice: &str) {
    let (rig, maker) = rig_with(kind, json!([{"status": 401}]));
    let task = rig.run(3, "Greet");
    assert_eq!([&task["state"], &task["reason"]], ["attention", "agent"]);
    assert!(task.to_string().contains(advice), "{task:#}");
    // Codex tries six times by itself; a second call would make that twelve.
    assert!(maker.requests().len() <= 6);
}

fn usage_limit(kind: &str) -> Value {
    match kind {
        "claude" => json!({"status": 429, "headers": {
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": RESET,
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
        }}),
        "gemini" => json!({"status": 429, "body": {"error": {
            "code": 429, "message": "Quota exceeded", "status": "RESOURCE_EXHAUSTED",
            "details": [{
                "@type": "type.googleapis.com/google.rpc.QuotaFailure",
                "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}],
            }],
        }}}),
        _ => json!({"status": 429, "headers": {"retry-after": 1}, "body": {"error": {
            "type": "usage_limit_reached", "message": "The usage limit has been reached",
            "plan_type": "plus", "resets_at": RESET,
        }}}),
    }
}

fn parks_at_a_usage_limit(kind: &str) {
    let (mut rig, _maker) = rig_with(kind, json!([usage_limit(kind)]));
    if kind == "claude" {
        // Only a subscription has usage limits.
        let env = rig.config["agents"]["maker"]["env"]
            .as_object_mut()
            .unwrap();
        let key = env.remove("ANTHROPIC_API_KEY").unwrap();
        env.insert("CLAUDE_CODE_OAUTH_TOKEN".into(), key);
    }
    rig.expect(0, &["add", "Greet", "--id", TASK]);
    let task = rig.wait_for(|task| task["reason"].is_string());
    assert_eq!([&task["state"], &task["reason"]], ["parked", "rate-limit"]);
    assert!(
        kind == "gemini" || task.to_string().contains("2030-03-17"),
        "{task:#}"
    );
}

/// The provider is down for longer than the agent's own retries last.
fn outlasts_an_overload(kind: &str, own_tries: usize) {
    let mut script = vec![json!({"status": 529, "headers": {"retry-after": 1}}); own_tries];
    script.extend([
        json!({"write": ["greeting.txt", "hello\n"]}),
        json!({"text": "Done."}),
    ]);
    let (rig, maker) = rig_with(kind, script.into());
    assert_eq!(rig.run(0, "Greet")["summary"], "Clean after 1 round");
    assert_eq!(maker.requests().len(), own_tries + 2);
}

fn leaves_nothing_running_after_a_kill(kind: &str) {
    // A lock shows whether the child lives even where it has a process namespace of its own.
    let hold = "import fcntl, time; f = open('held', 'w'); fcntl.flock(f, fcntl.LOCK_EX); \
                f.write('x'); f.flush(); time.sleep(300)";
    let script = json!([{"shell": format!("nohup python3 -c \"{hold}\" & sleep 300")}, {"shell": "sleep 300"}]);
    let (rig, _maker) = rig_with(kind, script);
    rig.expect(0, &["add", "Greet", "--id", TASK]);
    let held = |task: &Value| format!("{}/held", task["worktree"].as_str().unwrap_or("."));
    let task = rig.wait_for(|task| std::fs::read(held(task)).is_ok_and(|text| text == b"x"));
    let lock = std::fs::File::open(held(&task)).unwrap();
    assert!(lock.try_lock().is_err());
    rig.expect(0, &["kill", TASK]);
    assert!(lock.try_lock().is_ok());
    assert_eq!(rig.task()["state"], "killed");
}

macro_rules! for_each_agent {
    ($($kind:ident: $advice:literal, $own_tries:literal;)*) => {$(
        mod $kind {
            const KIND: &str = stringify!($kind);

            #[test]
            #[ignore = "run by .ci/real-agents"]
            fn stops_at_a_failed_login() {
                super::stops_at_a_failed_login(KIND, $advice);
            }

            #[test]
            #[ignore = "run by .ci/real-agents"]
            fn parks_at_a_usage_limit() {
                super::parks_at_a_usage_limit(KIND);
            }

            #[test]
            #[ignore = "run by .ci/real-agents"]
            fn outlasts_an_overload() {
                super::outlasts_an_overload(KIND, $own_tries);
            }

            #[test]
            #[ignore = "run by .ci/real-agents"]
            fn leaves_nothing_running_after_a_kill() {
                super::leaves_nothing_running_after_a_kill(KIND);
            }
        }
    )*};
}
for_each_agent! {
    claude: "claude auth login", 3;
    codex: "codex login", 6;
    gemini: "GEMINI_API_KEY", 2;
    opencode: "opencode auth login", 6;
    opencode2: "opencode auth login", 2;
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn an_acp_agent_stops_at_a_failed_login_and_leaves_nothing_after_a_kill() {
    for kind in ["gemini_acp", "opencode2_acp"] {
        stops_at_a_failed_login(kind, "not logged in");
    }
    for kind in ["gemini_acp", "opencode_acp", "opencode2_acp"] {
        leaves_nothing_running_after_a_kill(kind);
    }
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn claude_stops_at_the_money_cap_that_it_is_given() {
    let endless = json!([{"shell": "echo hello >> greeting.txt", "usage": [100_000, 1000]}]);
    let (mut rig, maker) = rig_with("claude", endless);
    rig.config["limits"]["task_usd"] = 0.5.into();
    let task = rig.run(3, "Greet");
    assert_eq!([&task["state"], &task["reason"]], ["parked", "budget"]);
    assert!(task["cost_usd"].as_f64().unwrap() > 0.5);
    assert_eq!(maker.requests().len(), 2);
}
