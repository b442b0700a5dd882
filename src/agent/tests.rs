//! Scripts stand in for the agents, mostly by replaying what the real programs printed.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::AgentKind::{Claude, Codex, Command, Gemini, Opencode};
use super::*;
use crate::process::Owner;
use crate::task::Price;
use std::time::Duration;

const STREAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/streams");

struct Bench {
    folder: TempDir,
    spec: AgentSpec,
    role: Role,
    prompt: String,
    usd_left: Option<f64>,
    tokens_left: Option<u64>,
    timeout: Duration,
}

impl Bench {
    fn new(kind: AgentKind, script: &str) -> Self {
        let script = &match kind {
            Opencode => format!("[ \"$1\" != --version ] || exec echo 1.19.5\n{script}"),
            _ => script.to_owned(),
        };
        let folder = TempDir::new().unwrap();
        let home = folder.path().display().to_string();
        let env = [("HOME", &*home), ("GEMINI_CLI_HOME", ""), ("S", STREAMS)];
        Self {
            spec: AgentSpec {
                name: format!("{kind:?}").to_lowercase(),
                kind,
                command: ["sh", "-c", script, "agent"].map(String::from).into(),
                env: env.map(|(name, value)| (name.into(), value.into())).into(),
                model: None,
                effort: None,
                price: None,
                allow: Vec::new(),
                permission_mode: None,
            },
            folder,
            role: Role::Implement,
            prompt: "Do the task.".into(),
            usd_left: None,
            tokens_left: None,
            timeout: Duration::from_secs(60),
        }
    }

    /// Prints a captured stream as if it were made in this worktree, and exits with `code`.
    fn replay(kind: AgentKind, case: &str, code: i32) -> Self {
        let stream = format!("{kind:?}-{case}").to_lowercase();
        let script = format!("sed \"s|/repo|$PWD|g\" \"$S/{stream}.jsonl\"; exit {code}");
        Self::new(kind, &script)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn run(&self) -> Reply {
        let request = Call {
            inbox: None,
            spec: &self.spec,
            role: self.role,
            job: Job {
                access: match self.role {
                    Role::Review => Access::ReadOnly,
                    _ => Access::Write,
                },
                owner: Some(Owner {
                    marker: self.path("").display().to_string(),
                    lock: self.path("lock"),
                }),
                ..Job::new([""; 0], self.folder.path(), self.timeout)
            },
            prompt: &self.prompt,
            schema: None,
            checkout: None,
            on_spending: &|_| {},
            scratch: &self.path("scratch"),
            usd_left: self.usd_left,
            tokens_left: self.tokens_left,
        };
        let mut log = Log::create(self.path("log")).unwrap();
        call(request, &mut log, &Cancel::never()).unwrap()
    }

    fn answer(&self) -> String {
        String::from_utf8(self.run().outcome.unwrap()).unwrap()
    }

    fn failure(&self) -> Failure {
        self.run().outcome.unwrap_err()
    }
}

const BUILT_IN: [AgentKind; 4] = [Claude, Codex, Gemini, Opencode];

#[test]
fn an_edit_gives_the_last_message_the_usage_and_the_same_log_from_every_agent() {
    for (kind, cost) in BUILT_IN.into_iter().zip([Some(15), None, None, Some(11)]) {
        let bench = Bench::replay(kind, "edit", 0);
        let reply = bench.run();
        assert_eq!(reply.outcome.unwrap(), b"Done.");
        assert_eq!(reply.usage.tokens, Some(3150));
        let mills = reply.usage.cost_usd.map(|usd| (usd * 1e3).round() as u32);
        assert_eq!(mills, cost);
        let log = bench.read("log");
        let lines: Vec<&str> = log.lines().filter(|line| !line.starts_with(' ')).collect();
        let tools = ["▸ Write hello.txt", "▸ Bash echo x > shell.txt"];
        assert_eq!(lines, ["Writing the file.", tools[0], tools[1], "Done."]);
    }
}

#[test]
fn a_review_is_the_final_message_alone() {
    for kind in BUILT_IN {
        let answer = Bench::replay(kind, "review", 0).answer();
        let review: serde_json::Value = serde_json::from_str(&answer).unwrap();
        assert_eq!(review["verdict"], "request_changes");
    }
    assert_eq!(Bench::replay(Claude, "review-missing", 0).answer(), "Done.");
}

#[test]
fn tokens_are_priced_only_where_the_agent_gives_no_cost() {
    let cost = |kind| {
        let mut bench = Bench::replay(kind, "edit", 0);
        bench.spec.price = Some(Price {
            input: 100.0,
            output: 1000.0,
            cached_input: None,
        });
        bench.run().usage.cost_usd
    };
    assert_eq!(
        [Claude, Codex, Gemini].map(cost),
        [0.015, 0.45, 0.45].map(Some)
    );
}

#[test]
fn a_login_failure_says_how_to_log_in() {
    for (kind, code) in BUILT_IN.into_iter().zip([1, 1, 145, 1]) {
        let failure = Bench::replay(kind, "auth", code).failure();
        let how = failure::how_to_log_in(kind);
        assert!(
            matches!(&failure, Failure::Login(text) if text.ends_with(how)),
            "{failure:?}"
        );
    }
}

#[test]
fn claude_is_not_left_to_retry_a_failed_login() {
    let script = "grep -m3 api_retry \"$S/claude-auth.jsonl\"; exec sleep 300";
    assert!(matches!(
        Bench::new(Claude, script).failure(),
        Failure::Login(_)
    ));
}

#[test]
fn a_busy_provider_is_not_a_usage_limit() {
    let cases = [
        (Claude, "overloaded", 1),
        (Claude, "ratelimit", 1),
        (Codex, "overloaded", 1),
        (Codex, "ratelimit", 1),
        (Gemini, "ratelimit", 173),
        (Opencode, "ratelimit", 1),
    ];
    for (kind, case, code) in cases {
        let failure = Bench::replay(kind, case, code).failure();
        assert!(matches!(failure, Failure::Overloaded(_)), "{failure:?}");
    }
}

#[test]
fn a_usage_limit_gives_its_reset_where_the_agent_does() {
    let until = |kind, code| match Bench::replay(kind, "usagelimit", code).failure() {
        Failure::UsageLimit { until, .. } => until,
        other => panic!("{other:?}"),
    };
    assert_eq!(until(Claude, 1).unwrap().as_second(), 1_900_000_000);
    let local = until(Codex, 1)
        .unwrap()
        .to_zoned_datetime(jiff::tz::TimeZone::system());
    assert_eq!(local.datetime().to_string(), "2030-03-17T17:47:00");
    assert_eq!(until(Gemini, 173), None);
}

#[test]
fn words_in_an_answer_are_never_taken_for_a_limit() {
    let words = "You have hit your usage limit. 401 429";
    for kind in BUILT_IN {
        let stream = format!("{kind:?}-edit").to_lowercase();
        let script = format!("sed 's/Done\\./{words}/' \"$S/{stream}.jsonl\"");
        assert_eq!(Bench::new(kind, &script).answer(), words);
    }
}

#[test]
fn the_exit_code_and_the_last_event_must_both_say_success() {
    let mut benches = vec![
        Bench::replay(Claude, "sigint", 0),
        Bench::replay(Claude, "maxturns", 1),
        Bench::replay(Gemini, "empty", 0),
        Bench::replay(Gemini, "maxturns", 53),
    ];
    for kind in BUILT_IN {
        let stream = format!("{kind:?}-review").to_lowercase();
        benches.push(Bench::new(kind, &format!("sed '$d' \"$S/{stream}.jsonl\"")));
        benches.push(Bench::replay(kind, "review", 1));
    }
    for bench in benches {
        let failure = bench.failure();
        assert!(matches!(failure, Failure::Other(_)), "{failure:?}");
    }
}

#[test]
fn a_message_from_before_the_last_tool_call_is_not_an_answer() {
    for kind in BUILT_IN {
        let stream = format!("{kind:?}-edit").to_lowercase();
        let mut bench = Bench::new(kind, &format!("sed 's/Done\\.//' \"$S/{stream}.jsonl\""));
        assert_eq!(bench.answer(), "");
        bench.role = Role::Review;
        assert!(bench.failure().to_string().contains("empty answer"));
    }
}

#[test]
fn budgets_are_passed_on_or_enforced() {
    let script = "echo \"$@\" >args; cat \"$S/claude-budget.jsonl\"; exit 1";
    let mut bench = Bench::new(Claude, script);
    bench.usd_left = Some(0.5);
    let reply = bench.run();
    assert_eq!(reply.outcome, Err(Failure::Budget));
    assert_eq!(reply.usage.tokens, Some(202_000));
    assert!(bench.read("args").contains("--max-budget-usd 0.5000"));

    let script = "grep -v '\"type\":\"result\"' \"$S/claude-edit.jsonl\"; exec sleep 300";
    let mut bench = Bench::new(Claude, script);
    bench.tokens_left = Some(7);
    assert_eq!(bench.failure(), Failure::Budget);

    let script = "head -4 \"$S/opencode-edit.jsonl\"; exec sleep 300";
    let mut bench = Bench::new(Opencode, script);
    bench.usd_left = Some(0.001);
    assert_eq!(bench.failure(), Failure::Budget);
}

#[test]
fn a_time_out_keeps_the_usage_seen_so_far() {
    let script = "head -4 \"$S/opencode-edit.jsonl\"; exec sleep 300";
    let mut bench = Bench::new(Opencode, script);
    bench.timeout = Duration::from_secs(1);
    let reply = bench.run();
    assert_eq!(reply.outcome, Err(Failure::TimedOut));
    assert_eq!(reply.usage.tokens, Some(1050));
}

#[test]
fn unknown_broken_and_huge_events_are_passed_over() {
    let noise = r#"echo '{"type":"new"}'; echo '[1]'; echo '{"type":"result","x'; echo hello
        head -c 13000000 /dev/zero; echo"#;
    let bench = Bench::new(Codex, &format!("{noise}; cat \"$S/codex-edit.jsonl\""));
    assert_eq!(bench.answer(), "Done.");
    assert!(
        bench
            .read("log")
            .contains("hello\n! left out an event of more than")
    );
}

#[test]
fn a_refused_tool_call_shows_in_the_log() {
    let bench = Bench::replay(Claude, "denied", 0);
    assert_eq!(bench.run().refused[0], "Write hello.txt");
    let refusal = "▸ Write hello.txt\n    ✗ Claude requested permissions to write to hello.txt";
    assert!(bench.read("log").contains(refusal));
}

#[test]
fn a_prompt_is_never_run_as_a_command_nor_cut() {
    let mut bench = Bench::new(Claude, "cat >prompt");
    bench.prompt = "/cost".into();
    bench.run();
    assert_eq!(bench.read("prompt"), "Your instructions:\n\n/cost");

    let mut bench = Bench::new(Codex, "cat >prompt; cat scratch/*/prompt.md >whole");
    bench.prompt = "x".repeat(codex::PROMPT_LIMIT + 1);
    bench.run();
    assert!(bench.read("prompt").contains("/prompt.md"));
    assert!(bench.read("whole") == bench.prompt);
    assert_eq!(fs::read_dir(bench.path("scratch")).unwrap().count(), 0);
}

#[test]
fn a_gemini_reviewer_keeps_the_login_and_loses_memory_and_hooks() {
    let script = "cd \"$GEMINI_CLI_HOME/.gemini\"; { ls; cat *.json; } >\"$HOME/seen\"";
    let mut bench = Bench::new(Gemini, script);
    bench.role = Role::Review;
    let users = bench.path(".gemini");
    fs::create_dir_all(users.join("tmp/memory")).unwrap();
    fs::write(users.join("oauth_creds.json"), "the-login").unwrap();
    let settings = r#"{"hooks": {"a": "the-hook"}, /* why */ "model": "the-model"}"#;
    fs::write(users.join("settings.json"), settings).unwrap();
    bench.run();
    let seen = bench.read("seen");
    let has = |word| seen.contains(word);
    assert!(has("the-login") && has("the-model") && !has("the-hook") && !has("tmp"));
    assert_eq!(bench.read(".gemini/oauth_creds.json"), "the-login");
}

#[test]
fn a_command_answers_on_stdout() {
    assert_eq!(
        Bench::new(Command, "echo busy >&2; cat").answer(),
        "Do the task."
    );
    let flood = Bench::new(Command, "head -c 9000000 /dev/zero").answer();
    assert_eq!(flood.len(), MESSAGE_BYTES);
    let failure = Bench::new(Command, "echo fine; printf '\\033[2Jno key' >&2; exit 3").failure();
    assert_eq!(
        failure.to_string(),
        "command failed: it exited with code 3: no key"
    );
}

#[test]
fn a_missing_agent_is_named_by_a_call_and_by_a_check() {
    let mut bench = Bench::new(Codex, "");
    bench.spec.command = vec!["codex".into()];
    let nowhere = bench.path("bin").display().to_string();
    bench.spec.env.insert("PATH".into(), nowhere);
    let advice = "codex cannot be started (codex was not found); \
                  install it with `npm install -g @openai/codex`";
    assert_eq!(bench.failure(), Failure::Missing(advice.into()));
    assert_eq!(
        check(&bench.spec, bench.folder.path())
            .unwrap_err()
            .to_string(),
        advice
    );
}

#[test]
fn a_check_reads_version_and_login_and_never_runs_a_command_agent() {
    let script = r#"case $1 in --version) echo '2.1.3 (Claude Code)';;
        *) echo '{"loggedIn": false}'; exit 1;; esac"#;
    let health = check(&Bench::new(Claude, script).spec, Path::new("/nowhere")).unwrap();
    assert_eq!(health.version.unwrap().to_string(), "2.1.3");
    assert!(matches!(health.login, Login::No(how) if how.contains("claude auth login")));

    let bench = Bench::new(Command, "touch \"$HOME/ran\"");
    assert_eq!(
        check(&bench.spec, bench.folder.path()).unwrap().login,
        Login::Unknown
    );
    assert!(!bench.path("ran").exists());
}

#[test]
fn a_failure_shows_the_line_that_names_an_unknown_flag() {
    for said in [
        "ERRORS\n  Unrecognized flag: --pure in command run\n  See the help",
        "error: unexpected argument '--pure' found\n\nUsage: codex\nerror reports go to us",
        "Invalid values:\n  Argument: --pure\nUsage: gemini\nOptions:\n  --help",
        "Usage: it\nOptions:\n  --help\n\nMissing: --pure",
        "Unknown arguments: --pure\nUsage: gemini [options]\n  --help",
    ] {
        let failure = Bench::new(Codex, &format!("echo \"{said}\" >&2; exit 1")).failure();
        assert!(failure.to_string().contains("--pure"), "{failure}");
    }
}
