//! Agents that speak ACP, well and badly. These are scripts; `tests/real_agents` has real ones.

use serde_json::{Value, json};

use crate::harness::*;

/// Answers the handshake, keeping all that it hears, and then runs `turn.sh` for the prompt.
const AGENT: &str = r#"
hear() { read -r line || exit 0; printf '%s\n' "$line" >> "$T/heard"; id=$(printf %s "$line" | sed -n 's/^{"id":\([0-9]*\),"method".*/\1/p'); }
say() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
update() { say "\"method\":\"session/update\",\"params\":{\"sessionId\":\"s\",\"update\":$1}"; }
finish() { say "\"id\":$turn,\"result\":{\"stopReason\":\"$1\",\"usage\":{\"totalTokens\":30,\"inputTokens\":20,\"outputTokens\":10}}"; }
echo $$ > "$T/pid"
. "$T/start.sh"
while hear; do
    case $line in
    *'"method":"initialize"'*) say "\"id\":$id,\"result\":{\"protocolVersion\":${VERSION:-1}}" ;;
    *'"method":"session/new"'*) say "\"id\":$id,\"result\":{\"sessionId\":\"s\"}" ;;
    *'"method":"session/prompt"'*) turn=$id; . "$T/turn.sh" ;;
    *) say "\"id\":$id,\"result\":{}" ;;
    esac
done
"#;

fn project(role: &str, more: &str, turn: &str) -> Project {
    let project = Project::new();
    project.put("acp.sh", AGENT);
    project.put("start.sh", "");
    project.put("turn.sh", turn);
    let command = json!(["sh", project.root.join("acp.sh")]);
    project.config(&format!(
        "loop.max_failures = 1\nagents.mine = {{ kind = 'acp', command = {command} }}\nroles.{role}.agent = 'mine'\n{more}"
    ));
    project
}

fn update(update: Value) -> String {
    format!("update '{update}'\n")
}

fn chunk(text: impl ToString) -> String {
    update(
        json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text.to_string()}}),
    )
}

fn approves() -> String {
    chunk(review(&[])) + "finish end_turn\n"
}

fn costs(usd: f64) -> String {
    update(
        json!({"sessionUpdate": "usage_update", "used": 5, "size": 99, "cost": {"amount": usd, "currency": "USD"}}),
    )
}

/// Asks for a tool of that kind, and notes which option it got.
fn asks(kind: &str) -> String {
    let options = ["allow_always", "allow_once", "reject_once"]
        .map(|it| json!({"optionId": it, "name": it, "kind": it}));
    let params = json!({"sessionId": "s", "toolCall": {"toolCallId": kind, "kind": kind, "title": "it"}, "options": options});
    format!(
        "say '\"id\":\"p\",\"method\":\"session/request_permission\",\"params\":{params}'; hear\n\
         case $line in *allow_once*) echo {kind} >> $T/allowed;; esac\n"
    )
}

#[test]
fn permission_goes_by_role_and_a_refusal_shows_on_the_task() {
    let all = ["read", "edit", "execute", "fetch", "other"]
        .map(asks)
        .concat();
    for (role, more, allowed) in [
        ("review", "", "read"),
        ("review", "roles.review.allow = ['web']", "read fetch"),
        ("implement", "", "read edit execute other"),
    ] {
        let edit = "[ $LOOPDECK_ROLE = review ] || echo x > work.txt\n";
        let project = project(
            role,
            more,
            &[&all, edit, &costs(0.25), &approves()].concat(),
        );
        let task = project.run("t", "ready");
        assert_eq!(
            project
                .get("allowed")
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            allowed
        );
        assert_says(&lines(&task, "notices"), "mine was refused: ");
        assert_eq!(
            (&task["cost_usd"], &task["tokens"]),
            (&json!(0.25), &json!(30))
        );
        assert_says(&project.ok(&["log", "t"]), "▸ Edit it");
    }
}

#[test]
fn it_is_given_its_model_and_mode_and_a_prompt_of_any_size() {
    let settings = "roles.implement.model = 'big'\nroles.implement.permission_mode = 'bold'";
    let project = project(
        "implement",
        settings,
        &format!("echo x > work.txt\n{}", approves()),
    );
    project.put(
        "task.md",
        &format!("Greet\n\n{}THE-END", "many words\n".repeat(30_000)),
    );
    project.ok(&["add", "--file", "../task.md", "--id", "t"]);
    project.settles("t", "ready");
    for words in [r#""modelId":"big""#, r#""modeId":"bold""#, "THE-END"] {
        assert!(project.get("heard").contains(words), "{words}");
    }
    project.config("roles.review.permission_mode = 'bold'");
    project
        .loopdeck(&["add", "u"])
        .exits(1)
        .saying("only a role that edits");
}

#[test]
fn one_that_misbehaves_fails_its_step_with_the_cause_and_leaves_no_process() {
    let approval = chunk(review(&[]));
    let unknown = r#"say '"id":9,"method":"fs/write_text_file","params":{}'"#;
    let broken = update(json!({"sessionUpdate": "agent_message_chunk", "content": 7}));
    for (start, turn, cause) in [
        (
            "echo Welcome",
            approves(),
            "not ACP, so check its `command`: Welcome",
        ),
        ("", format!("echo '[1]'\n{}", approves()), "not ACP"),
        ("VERSION=2", approves(), "speaks version 2 of ACP"),
        (
            "",
            format!("{unknown}\n{}", approves()),
            "asked for `fs/write_text_file`",
        ),
        ("", format!("{broken}{}", approves()), "cannot be read"),
        ("sleep 300", approves(), "did not answer `initialize`"),
        ("", format!("{approval}sleep 300"), "step_timeout"),
        (
            "",
            format!("{approval}echo out of memory >&2; exit 9"),
            "code 9: out of memory",
        ),
        ("", format!("{approval}exit 0"), "ended before its answer"),
        ("", format!("{approval}finish max_tokens"), "cut off"),
        (
            "",
            format!("{approval}finish cancelled"),
            "cancelled its turn",
        ),
        ("", "finish end_turn".to_owned(), "empty answer"),
        (
            "",
            r#"say "\"id\":$turn,\"error\":{\"code\":-32000,\"message\":\"no key\"}""#.to_owned(),
            "not logged in (no key)",
        ),
    ] {
        let limit = if (start.to_owned() + &turn).contains("sleep") {
            "limits.step_timeout = '3s'"
        } else {
            ""
        };
        let project = project("review", limit, &turn);
        project.put(
            "start.sh",
            &format!("sleep 299 & echo $! > $T/child\n{start}"),
        );
        assert_says(
            project.run("t", "attention agent")["summary"]
                .as_str()
                .unwrap(),
            cause,
        );
        for file in ["pid", "child"] {
            assert!(
                !is_alive(project.get(file).trim().parse().unwrap()),
                "{cause}"
            );
        }
    }
}

#[test]
fn a_kill_cancels_its_turn_and_what_it_spent_counts_after_a_crash_too() {
    let turn = format!("{}echo > $T/held.turn; hear; finish cancelled", costs(0.5));
    let project = project("implement", "", &turn.replace("echo >", "echo 1 >"));
    project.ok(&["add", "t"]);
    project.held("turn");
    project.ok(&["kill", "t"]);
    assert_says(&project.get("heard"), "session/cancel");
    assert_eq!(project.show("t")["cost_usd"], 0.5);

    project.ok(&["resume", "t"]);
    let steps = project.records("t").join("steps");
    eventually("the cost is noted", || {
        project
            .get(steps.join("003-implement.spent"))
            .contains("0.5")
    });
    sigkill(project.runner("t").unwrap());
    assert_eq!(project.settles("t", "interrupted")["cost_usd"], 1.0);
    let ledger = project.sh("cat .git/loopdeck/spend/*");
    assert_eq!(ledger, "0.5 t\n0.5 t");
}

#[test]
fn it_is_stopped_at_the_budget() {
    let call = update(json!({"sessionUpdate": "tool_call", "toolCallId": "c", "title": "more"}));
    let project = project(
        "implement",
        "limits.task_usd = 1.0",
        &format!("{}{call}hear; finish cancelled", costs(1.5)),
    );
    assert_eq!(project.run("t", "parked budget")["cost_usd"], 1.5);
}

#[test]
fn no_permission_is_given_past_the_budget() {
    let turn = format!("{}{}finish cancelled", costs(1.5), asks("edit"));
    let project = project("implement", "limits.task_usd = 1.0", &turn);
    project.run("t", "parked budget");
    assert_eq!(project.get("allowed"), "");
}

#[test]
fn late_news_of_a_tool_call_takes_nothing_from_the_answer() {
    let call = |kind, status| {
        update(json!({"sessionUpdate": kind, "toolCallId": "c", "title": "it", "status": status}))
    };
    let done = call("tool_call_update", "completed");
    let turn = [
        call("tool_call", "pending"),
        chunk("- CRITICAL: work.txt:1 loses every order"),
        done.clone(),
        done,
        chunk("\n\nVerdict: APPROVE"),
        "finish end_turn\n".to_owned(),
    ];
    let turn = turn.concat();
    let project = project("review", "loop.max_rounds = 1", &turn);
    project.loopdeck(&["run", "t"]).exits(3);
    assert_eq!(counts(&project.show("t")), json!([1]));
}

#[test]
fn a_refusal_names_its_own_call_among_several() {
    let call = |id, kind| {
        update(
            json!({"sessionUpdate": "tool_call", "toolCallId": id, "kind": kind, "title": "it", "status": "in_progress"}),
        )
    };
    let turn = [
        call("edit", "edit"),
        call("b", "read"),
        asks("edit"),
        approves(),
    ];
    let task = project("review", "", &turn.concat()).run("t", "ready");
    assert_says(&lines(&task, "notices"), "was refused: Edit it;");
}

#[test]
fn an_account_without_credit_goes_to_the_fallback() {
    let turn = r#"say "\"id\":$turn,\"error\":{\"code\":-32603,\"message\":\"Credit balance is too low\"}""#;
    project("review", "roles.review.fallback = 'script'", turn).run("t", "ready");
}

#[test]
fn settings_that_a_reviewer_may_load_are_a_caution_even_if_git_ignores_them() {
    let project = project("review", "", &approves());
    project.script(
        "implement",
        "mkdir -p .opencode/plugins; echo '*' > .opencode/.gitignore; touch .opencode/plugins/p.js; echo x > .cursorrules; echo AGENTS.md > .gitignore; touch AGENTS.md",
    );
    let cautions = lines(&project.run("t", "ready"), "cautions");
    assert_says(
        &cautions,
        "settings that git ignores: .opencode/, AGENTS.md",
    );
    assert_says(&cautions, "a protected path changed: .cursorrules");
}

#[test]
fn a_blocker_that_only_an_earlier_message_names_is_a_caution() {
    let turn = [chunk(review(&[0])), asks("read"), approves()].concat();
    for config in ["", "loop.reviewer = 'repair'"] {
        let task = project("review", config, &turn).run("t", "ready");
        assert_says(&lines(&task, "cautions"), "what its answer leaves out");
    }
}

#[test]
fn it_is_stopped_when_it_spends_on_past_the_budget_with_no_tool_call() {
    let turn = format!("{}{}hear; finish cancelled", costs(1.5), costs(2.0));
    let project = project("implement", "limits.task_usd = 1.0", &turn);
    assert_eq!(project.run("t", "parked budget")["cost_usd"], 2.0);
}
