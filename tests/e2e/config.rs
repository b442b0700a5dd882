//! Settings, `init` and `doctor`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::harness::*;

pub const USER_CONFIG: &str = "home/.config/loopdeck/config.toml";

/// A `claude` that answers what `doctor` asks, and nothing else.
pub fn install_claude(project: &Project, logged_in: bool) {
    let script = format!(
        "#!/bin/sh\ncase \"$*\" in\n--version) echo '2.1.358 (Claude Code)';;\n\
         *'auth status') echo '{{\"loggedIn\": {logged_in}}}';;\n*) exit 9;;\nesac\n"
    );
    project.put("bin/claude", &script);
    fs::set_permissions(
        project.root.join("bin/claude"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
}

/// Each check as "status name: detail".
fn doctor(project: &Project, code: i32) -> String {
    let out = project.loopdeck(&["doctor", "--json"]).exits(code).out;
    let checks: Vec<Value> = serde_json::from_str(&out).unwrap();
    let line = |check: &Value| {
        let [status, name, detail] =
            ["status", "name", "detail"].map(|field| check[field].as_str().unwrap());
        format!("{status} {name}: {detail}\n")
    };
    checks.iter().map(line).collect()
}

#[track_caller]
fn assert_lines(report: &str, starts: &[&str]) {
    for start in starts {
        assert!(
            report.lines().any(|line| line.starts_with(start)),
            "no {start:?} in:\n{report}"
        );
    }
}

#[test]
fn a_wrong_config_is_one_clear_message_and_nothing_is_made() {
    let project = Project::new();
    for (config, message) in [
        (
            "[loop]\nmax_round = 3",
            "loopdeck.toml:2: unknown key `loop.max_round`; did you mean `loop.max_rounds`?",
        ),
        (
            "\n[merge]\nstrategy = 'sqash'",
            "loopdeck.toml:3: `merge.strategy` must be one of",
        ),
        ("[gate", "loopdeck.toml:1: not valid TOML"),
        ("agent = 'scrpit'", "did you mean \"script\"?"),
        ("agent = 'codex'", "codex is not on the PATH"),
        ("base = 'trunk'", "the base trunk is not a local branch"),
    ] {
        project.config(config);
        let ran = project
            .loopdeck(&["add", "Add retry"])
            .exits(1)
            .saying(message);
        assert_eq!((ran.out.as_str(), ran.err.lines().count()), ("", 1));
        assert_eq!(project.ok(&["list", "--json"]), "[]");
    }
    assert_eq!(
        project.git(&["for-each-ref", "--format=%(refname)"]),
        "refs/heads/main"
    );
}

#[test]
fn the_repository_outranks_the_user_and_the_flag_outranks_both() {
    let project = Project::new();
    project.put(
        USER_CONFIG,
        &format!("loop.max_rounds = 1\n{}", project.get(USER_CONFIG)),
    );
    project.config("\u{feff}[Loop]\r\nmax_rounds = 2\r\n[ui]\r\nmouse = 'broken'\r\n");
    project.script("review", &says(review(&[0])));
    assert_eq!(
        counts(&project.run("plain", "attention cap"))
            .as_array()
            .unwrap()
            .len(),
        2
    );
    project.ok(&["add", "flagged", "--preset", "adversarial"]);
    assert_eq!(
        counts(&project.settles("flagged", "attention cap"))
            .as_array()
            .unwrap()
            .len(),
        3
    );
}

#[test]
fn an_agent_can_change_neither_the_config_nor_the_reviewer() {
    let project = Project::new();
    project.commit("review.sh", &says(review(&[0])));
    project.commit(
        "loopdeck.toml",
        "loop.max_rounds = 1\nroles.review.agent = 'own'\nagents.own.command = ['sh', './review.sh']",
    );
    project.put("lenient.sh", &says(review(&[])));
    project.script(
        "implement",
        "cp \"$T/lenient.sh\" review.sh; echo 'loop.blocking = []' > loopdeck.toml",
    );
    project.run("cheat", "attention cap");
}

#[test]
fn with_no_config_add_says_what_it_picked() {
    let project = Project::new();
    project.put(USER_CONFIG, "");
    project
        .loopdeck(&["add", "a"])
        .exits(1)
        .saying("no coding agent was found");
    install_claude(&project, true);
    project.commit("go.mod", "module shop\n");
    project
        .loopdeck(&["add", "a"])
        .exits(0)
        .saying("uses claude")
        .saying("`go test ./...`");
}

#[test]
fn doctor_reports_each_part_and_runs_none_of_the_work() {
    let project = Project::new();
    install_claude(&project, true);
    project.config(
        "roles.review.agent = 'claude'\nlimits.task_usd = 5\nui.theme = 'plaid'\nworktree.setup = ['touch \"$T/ran\"']\n\
         gate.commands = ['touch \"$T/ran\"', 'CI=1 tox -q']\n\
         [[triggers]]\nname = 'nightly'\nschedule = '@daily'\ncommand = 'touch \"$T/ran\"'",
    );
    assert_lines(
        &doctor(&project, 0),
        &[
            "ok git: version ",
            "ok identity: Test <test@example.com>",
            "ok base: main",
            "warning config: ",
            "ok agent: script (implement, fix, resolve) is installed",
            "ok agent: claude 2.1.358 (review) is logged in",
            "warning agent: The money budget cannot be enforced for script",
            "ok gate: `touch",
            "warning gate: `CI=1 tox -q`, but tox was not found",
            "ok trigger: nightly is due",
        ],
    );
    assert!(project.ok(&["doctor"]).contains("is logged in"));
    project.ok(&["list"]);
    assert!(!project.root.join("ran").exists() && project.get("calls").is_empty());
}

#[test]
fn doctor_fails_on_what_would_stop_work() {
    let project = Project::new();
    install_claude(&project, false);
    for (config, problem) in [
        (
            "agent = 'claude'",
            "problem agent: claude 2.1.358 (implement, review, fix, resolve) is not logged in",
        ),
        (
            "agent = 'gemini'",
            "problem agent: the agent \"gemini\" is not installed",
        ),
        ("agnet = 'claude'", "problem config: "),
        ("base = 'trunk'", "problem base: the base trunk"),
        (
            "merge.strategy = 'pr'",
            "problem github: there is no remote origin",
        ),
    ] {
        project.config(config);
        assert_lines(&doctor(&project, 1), &[problem]);
    }
    project.config("");
    project.put("home/.gitconfig", "[user]\nuseConfigOnly = true\n");
    assert_lines(&doctor(&project, 1), &["problem identity: "]);
}

#[test]
fn doctor_names_the_setup_that_a_lock_file_calls_for() {
    let project = Project::new();
    project.commit("uv.lock", "");
    assert_says(&doctor(&project, 0), "`uv sync --frozen`");
    project.config("worktree.setup = ['true']");
    assert!(!doctor(&project, 0).contains("uv sync"));
}
