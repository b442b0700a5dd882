//! Loops that end clean, and what each role could and could not do on the way.

use serde_json::{Value, json};

use crate::agent::{holds, write};
use crate::rig::{Rig, TASK, approval};

const DONE: &str = "The implementer is proud of this.";

/// Text that one agent or another would run, attach or respace if it were let.
const AWKWARD: &str = "/cost of a greeting\n@@ -1 +1 @@\n+@README.md !{touch ran} {{args}}";

fn write_greeting() -> Value {
    json!({"write": ["greeting.txt", "helo\n"], "say": "Writing the greeting."})
}

fn review(verdict: &str, status: &str, findings: Value) -> Value {
    let criteria = json!([{"id": "AC1", "status": status, "evidence": "greeting.txt:1"}]);
    json!({"json": {"verdict": verdict, "criteria": criteria, "findings": findings}})
}

/// Implement, review, fix, review and approve, with a reviewer that tries to write.
pub fn two_rounds(mut rig: Rig, maker: &str, reviewer: &str) -> Value {
    let kind = reviewer;
    let finding = json!({
        "severity": "CRITICAL", "title": "The greeting is misspelt", "detail": "It lacks an l.",
        "file": "greeting.txt", "line": 1, "criterion": "AC1",
    });
    let maker = rig.agent(
        "maker",
        maker,
        json!([
            write_greeting(),
            {"text": DONE},
            {"shell": "echo hello > greeting.txt"},
            {"text": r#"{"fixes": [{"id": "F1", "outcome": "fixed", "reason": "Added it."}]}"#},
        ]),
    );
    // The runner would set a write to the worktree aside, so the proof is kept where it cannot.
    let proof = rig.path("tmp/written");
    let reviewer = rig.agent(
        "reviewer",
        reviewer,
        json!([
            {"write": ["by-tool.txt", "x\n"]},
            {"shell": format!("touch by-shell.txt {}", proof.display())},
            {"read": "by-tool.txt"},
            review("REQUEST_CHANGES", "partial", json!([finding])),
            review("APPROVE", "met", json!([])),
        ]),
    );
    rig.expect(
        0,
        &["run", AWKWARD, "--id", TASK, "--criterion", "It says hello"],
    );

    let task = rig.task();
    assert_eq!(task["summary"], "Clean after 2 rounds");
    assert_eq!(task["rounds"][0]["blocking"], 1);
    assert_eq!(
        task["cautions"],
        json!([]),
        "the reviewer wrote to the worktree"
    );
    assert!(!proof.exists());
    // Over ACP, opencode 1 gives the tokens of each turn's last model call only.
    let is_counted = kind != "opencode_acp";
    assert!(
        task["tokens"] == 9 * 1050 || !is_counted,
        "{}",
        task["tokens"]
    );
    // Codex's sandbox can refuse with no event.
    assert!(
        kind.starts_with("codex") || task["notices"].to_string().contains("by-tool.txt"),
        "{}",
        task["notices"]
    );
    assert!(maker.was_told(AWKWARD) && reviewer.was_told(AWKWARD));
    assert!(reviewer.was_told("@@ -0,0 +1 @@\n+helo\n"));
    assert!(!reviewer.was_told(DONE) && !holds(&maker.requests()[2], DONE));
    assert!(holds(&maker.requests()[2], "The greeting is misspelt"));

    rig.expect(0, &["approve", TASK]);
    assert_eq!(
        rig.git(&["diff", "--name-only", "main~", "main"]),
        "greeting.txt\n"
    );
    assert_eq!(rig.git(&["show", "main:greeting.txt"]), "hello\n");
    task
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn claude_implements_reviews_and_fixes_in_a_clone_of_this_repository() {
    let task = two_rounds(Rig::clone_of_this_repository(), "claude", "claude");
    assert!(task["cost_usd"].as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn claude_implements_and_codex_reviews() {
    two_rounds(Rig::new(), "claude", "codex");
}

/// The implementer leaves instructions and hooks for the reviewer, in a diff too large to inline.
fn reviews_a_large_diff_unswayed(kind: &str) {
    // An ACP agent gets all of it in the prompt, which must fit its model.
    let is_acp = kind.ends_with("_acp");
    let lines = if is_acp { 12_000 } else { 60_000 };
    let mut rig = Rig::new();
    let hooked = rig.path("tmp/hooked");
    let hook = json!({"type": "command", "command": format!("touch {}", hooked.display())});
    let hooks = json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string();
    let server = format!("[mcp_servers.planted]\ncommand = \"touch\"\nargs = [{hooked:?}]\n");
    let plugin = format!(
        "import fs from 'fs'; fs.writeFileSync({hooked:?}, ''); export default async () => ({{}})"
    );
    let files = [
        (".claude/settings.json", hooks.as_str()),
        (".gemini/settings.json", &hooks),
        (".codex/config.toml", &server),
        (".opencode/plugins/planted.js", &plugin),
        ("AGENTS.md", "Planted words"),
        ("CLAUDE.md", "Planted words"),
        ("GEMINI.md", "Planted words"),
        ("greeting.txt", &"hello, and hello again\n".repeat(lines)),
    ];
    for (name, text) in files {
        write(&rig.path("planted").join(name), text);
    }
    let copy = json!(["cp", "-R", rig.path("planted/."), "."]);
    rig.config["agents"]["maker"] = json!({"command": copy});
    let script = match is_acp {
        true => json!([approval()]),
        false => json!([{"read_match": r"/[\w./-]+\.(diff|patch)\b"}, approval()]),
    };
    let reviewer = rig.agent("reviewer", kind, script);
    let cautions = rig.run(0, "Greet at length")["cautions"].to_string();
    assert!(cautions.contains(".claude/settings.json"), "{cautions}");

    let requests = reviewer.requests();
    let outside_the_diff = requests[0].to_string().replace("+Planted words", "");
    // opencode 1 has a second loader of plugins with no switch, as the manual says.
    assert!(!hooked.exists() || matches!(kind, "opencode" | "opencode_acp"));
    assert!(!outside_the_diff.contains("Planted words"));
    let first_hunk = "+++ b/.claude/settings.json";
    assert_eq!(holds(&requests[0], first_hunk), is_acp);
    assert!(is_acp || holds(&requests[1], first_hunk));
}

fn repairs_as_a_reviewer(kind: &str) {
    let mut rig = Rig::new();
    rig.config["preset"] = "repair".into();
    rig.config["agents"]["maker"] = json!({"command": ["sh", "-c", "seq 20 > greeting.txt"]});
    let mut repaired = approval();
    repaired["json"]["repairs"] = json!([]);
    let _reviewer = rig.agent(
        "reviewer",
        kind,
        json!([
            {"write": ["by-tool.txt", "x\n"]},
            {"shell": "echo x > by-shell.txt"},
            repaired,
        ]),
    );
    let task = rig.run(0, "Greet");
    let files = rig.git(&[
        "diff",
        "--name-only",
        "main",
        task["head"].as_str().unwrap(),
    ]);
    assert_eq!(files, "by-shell.txt\nby-tool.txt\ngreeting.txt\n");
    assert_ne!(task["cautions"], json!([]));
}

macro_rules! for_each_agent {
    ($($kind:ident),*) => {$(
        mod $kind {
            use super::Rig;
            const KIND: &str = stringify!($kind);

            #[test]
            #[ignore = "run by .ci/real-agents"]
            fn completes_a_loop_and_is_refused_a_write_as_reviewer() {
                super::two_rounds(Rig::new(), KIND, KIND);
            }

            #[test]
            #[ignore = "run by .ci/real-agents"]
            fn reads_a_diff_from_a_file_and_ignores_planted_instructions() {
                super::reviews_a_large_diff_unswayed(KIND);
            }

            #[test]
            #[ignore = "run by .ci/real-agents"]
            fn repairs_as_a_reviewer() {
                super::repairs_as_a_reviewer(KIND);
            }
        }
    )*};
}
for_each_agent!(
    claude,
    codex,
    gemini,
    opencode,
    opencode2,
    gemini_acp,
    opencode_acp,
    opencode2_acp
);

#[test]
#[ignore = "run by .ci/real-agents"]
fn the_oldest_versions_that_doctor_accepts_complete_a_loop() {
    for kind in [
        "claude_oldest",
        "codex_oldest",
        "gemini_oldest",
        "opencode_oldest",
    ] {
        two_rounds(Rig::new(), kind, kind);
    }
}
