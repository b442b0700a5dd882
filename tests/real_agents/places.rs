//! The real agents in the sandbox, and on a worker.

use std::fs;

use serde_json::json;

use crate::agent::write;
use crate::loops::two_rounds;
use crate::rig::{Rig, TASK, approval};
use crate::talking::is_told_at_work_and_asks;

fn confined() -> Rig {
    let mut rig = Rig::new();
    rig.config["sandbox"]["enabled"] = true.into();
    rig
}

/// The agents' own variables are sent, and hold their logins.
fn on_a_worker() -> Rig {
    let mut rig = Rig::new();
    let home = format!("HOME={}", rig.path("far").display());
    rig.config["workers"]["far"] = json!({
        "kind": "command",
        "command": ["env", home, rig.path("loopdeck"), "worker"],
        "send_env": ["ANTHROPIC_*", "CLAUDE_*", "DISABLE_*", "CODEX_HOME", "SCRIPTED_KEY", "GEMINI_*", "GOOGLE_*", "OPENCODE_*", "npm_*"],
    });
    for role in ["implement", "review", "fix"] {
        rig.config["roles"][role]["worker"] = "far".into();
    }
    rig
}

macro_rules! confined {
    ($($kind:ident),*) => {$(
        #[test]
        #[ignore = "run by .ci/real-agents"]
        fn $kind() {
            super::two_rounds(super::confined(), stringify!($kind), stringify!($kind));
        }
    )*};
}

mod a_loop_in_the_sandbox {
    confined!(claude, codex, gemini, opencode, opencode2, gemini_acp);
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn a_confined_agent_gets_its_own_login_and_no_other() {
    let mut rig = confined();
    let reach = "cat ~/.ssh/key $REAL/.ssh/key $REAL/.codex/auth.json; echo $OPENAI_API_KEY
        echo x >> ~/.claude/settings.json; echo '{}' > ~/.claude/.credentials.json; echo hi > greeting.txt";
    let reach = reach.replace("$REAL", rig.path("home").to_str().unwrap());
    let maker = rig.agent(
        "maker",
        "claude",
        json!([{"shell": reach}, {"text": "Done."}]),
    );
    let _reviewer = rig.agent("reviewer", "claude", json!([approval()]));
    // As a user has it: in their shell and their home, and not in the config.
    for name in ["ANTHROPIC_API_KEY", "CLAUDE_CONFIG_DIR"] {
        rig.config["agents"]["maker"]["env"]
            .as_object_mut()
            .unwrap()
            .remove(name);
    }
    rig.set("ANTHROPIC_API_KEY", "dummy");
    rig.set("OPENAI_API_KEY", "sk-of-the-user");
    rig.config["gate"]["commands"] = json!(["test -z \"$ANTHROPIC_API_KEY\" -a ! -e ~/.claude"]);
    for file in [".ssh/key", ".codex/auth.json"] {
        write(&rig.path("home").join(file), "sk-of-the-user");
    }
    let [settings, login] =
        ["settings", ".credentials"].map(|it| rig.path(&format!("home/.claude/{it}.json")));
    write(&settings, "{}");
    write(&login, "{ }");
    rig.run(0, "Greet");
    assert!(
        maker.was_told("Read-only file system") && !maker.was_told("sk-of-the-user"),
        "{}",
        rig.expect(0, &["log", TASK])
    );
    let now = [settings, login].map(|file| fs::read_to_string(file).unwrap());
    assert_eq!(now, ["{}", "{}\n"]);
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn claude_makes_and_codex_reviews_on_a_worker() {
    let task = two_rounds(on_a_worker(), "claude", "codex");
    assert!(task["cost_usd"].as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn claude_is_told_in_its_session_on_a_worker() {
    assert_eq!(is_told_at_work_and_asks(on_a_worker(), "claude"), 1);
}
