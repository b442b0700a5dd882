//! Messages and questions, with makers that can be talked to and one that cannot.

use serde_json::json;

use crate::agent::{holds, write};
use crate::rig::{Rig, TASK, approval};

/// Gives how often the implementer was started.
pub fn is_told_at_work_and_asks(mut rig: Rig, kind: &str) -> usize {
    let (held, go) = (rig.path("tmp/held"), rig.path("tmp/go"));
    let hold = format!(
        "echo helo > greeting.txt; touch {}; until [ -e {} ]; do sleep 0.1; done",
        held.display(),
        go.display()
    );
    let maker = rig.agent(
        "maker",
        kind,
        json!([
            {"shell": hold},
            {"text": "I have read that.\nNEEDS_ANSWER: Which language?"},
            {"shell": "echo hallo >> greeting.txt"},
            {"text": "HEADS-UP: it is German now."},
        ]),
    );
    let reviewer = rig.agent(
        "reviewer",
        "claude",
        json!([approval(), {"text": "It greets twice."}]),
    );
    rig.expect(0, &["add", "Greet", "--id", TASK]);
    rig.wait_for(|_| held.exists());
    rig.expect(0, &["tell", TASK, "Mind the zebra", "--now"]);
    rig.wait_for(|_| rig.expect(0, &["log", TASK]).contains("Mind the zebra"));
    write(&go, "");
    rig.expect(3, &["wait", TASK]);
    assert_eq!(rig.task()["question"], "Which language?");
    let told = maker.requests()[1]["body"].to_string();
    assert_eq!(told.matches("Mind the zebra").count(), 1);
    let prompts = rig.expect(0, &["log", TASK, "--prompt"]);

    rig.expect(0, &["tell", TASK, "The one of Goethe"]);
    rig.expect(0, &["wait", TASK]);
    for words in ["Mind the zebra", "Which language?", "The one of Goethe"] {
        assert!(
            holds(&maker.requests()[2], words) && !reviewer.was_told(words),
            "{words}"
        );
    }
    let task = rig.task();
    let report = "I have read that.\n\nLater: HEADS-UP: it is German now.";
    assert_eq!(task["report"], report);
    assert_eq!(task["cautions"], json!([]));
    assert!(rig.expect(0, &["diff", TASK]).contains("+helo\n+hallo"));
    assert_eq!(
        rig.expect(0, &["ask", TASK, "How often?"]),
        "It greets twice.\n"
    );
    prompts.matches("# Your role: implement").count()
}

macro_rules! starts {
    ($($kind:ident: $count:literal,)*) => {$(
        #[test]
        #[ignore = "run by .ci/real-agents"]
        fn $kind() {
            assert_eq!(is_told_at_work_and_asks(Rig::new(), stringify!($kind)), $count);
        }
    )*};
}

starts! {
    claude: 1,
    claude_oldest: 1,
    gemini_acp: 1,
    opencode_acp: 1,
    codex: 2,
}
