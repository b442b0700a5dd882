//! `loopdeck init`, in a script and on a terminal.

use crate::config::{USER_CONFIG, install_claude};
use crate::harness::*;
use crate::pty::Terminal;

fn written(project: &Project) -> toml::Table {
    project.read("loopdeck.toml").parse().unwrap()
}

/// The agents `claude` and `script`, and a base that follows `upstream`.
fn with_choices() -> Project {
    let project = Project::new();
    install_claude(&project, true);
    project.sh(r#"git init -q --bare "$T/remote.git"; git remote add upstream "$T/remote.git"; git push -qu upstream main"#);
    project
}

fn answering(project: &Project, answers: &[(&str, &str)]) -> Terminal {
    let mut terminal = Terminal::run(project, &[LOOPDECK, "init"], &[]);
    for (question, answer) in answers {
        terminal.until(question, |screen| {
            let text = screen.contents();
            text.lines().last().is_some_and(|it| it.contains(question))
        });
        terminal.types(answer);
    }
    terminal
}

#[test]
fn init_writes_what_it_finds_and_never_overwrites() {
    let project = Project::new();
    project.put(USER_CONFIG, "");
    install_claude(&project, true);
    project.commit("src/Cargo.toml", "");
    project.commit("Cargo.toml", "[package]\n");
    let in_subfolder = project
        .command(LOOPDECK)
        .arg("init")
        .current_dir(project.repo.join("src"))
        .output();
    Ran::from(in_subfolder.unwrap())
        .exits(0)
        .saying("agent: claude")
        .saying("gate: cargo test");
    let written: toml::Table = project.read("loopdeck.toml").parse().unwrap();
    assert_eq!(
        written,
        "agent = 'claude'\ngate.commands = ['cargo test']\nmerge.batch = 8\n[worktree]\n[sandbox]"
            .parse()
            .unwrap()
    );

    project.config("# mine");
    project
        .loopdeck(&["init"])
        .exits(1)
        .saying("was left as it is");
    assert_eq!(project.read("loopdeck.toml"), "# mine");
}

#[test]
fn init_leaves_the_users_own_agent_in_force() {
    let project = Project::new();
    install_claude(&project, true);
    project.loopdeck(&["init"]).exits(0).saying("agent: script");
    project.run("a", "ready");
}

#[test]
fn answers_as_people_type_them_become_the_file() {
    let project = with_choices();
    let answers = [
        ("name [script]", "7\r"),
        ("Type a number from 1 to 2", " Claude\r"),
        ("name [default]", "1\r"),
        ("name [claude]", "script\r"),
        ("runs the tests? [true]", "grep -q \"a\\b\" x\r"),
        ("in a day? [no limit]", "12,50\r"),
        ("Type an amount", "$12.50\r"),
        ("name [fetch]", "pr\r"),
    ];
    answering(&project, &answers)
        .sees("agent: claude, reviewed afresh by script")
        .sees("2 agent calls if it is clean at once, about 6")
        .sees("cannot be enforced for script")
        .exits(0);
    let wanted = r#"
        agent = "claude"
        preset = "adversarial"
        roles.review.agent = "script"
        limits.day_usd = 12.5
        gate.commands = ['grep -q "a\b" x']
        merge = { strategy = "pr", remote = "upstream", fetch = true, batch = 8 }
        worktree = {}
        sandbox = {}"#;
    assert_eq!(written(&project), wanted.parse().unwrap());
}

#[test]
fn enter_alone_writes_what_a_script_gets() {
    let project = with_choices();
    answering(&project, &[("name [script]", &"\r".repeat(6))]).exits(0);
    let asked = project.read("loopdeck.toml");
    project.sh("rm loopdeck.toml");
    Terminal::run(&project, &[LOOPDECK, "init", "--no-questions"], &[]).exits(0);
    assert_eq!(asked, project.read("loopdeck.toml"));
    answering(&project, &[]).sees("left as it is").exits(1);
}

#[test]
fn leaving_halfway_writes_nothing() {
    for key in ["\x03", "\x04"] {
        let project = with_choices();
        answering(
            &project,
            &[("name [script]", "\r"), ("name [default]", key)],
        )
        .exits(1);
        assert_eq!(project.git(&["status", "--short"]), "");
    }
}

#[test]
fn the_calls_that_it_foretells_are_the_calls_that_are_made() {
    let project = Project::new();
    let answers = [("name [default]", "thorough\r"), ("tests?", "\r\r")];
    answering(&project, &answers)
        .sees("5 agent calls if it is clean at once, about 33")
        .exits(0);
    project.run("quick", "ready");
    assert_eq!(project.calls("quick").split(' ').count(), 5);

    // A new low in every round, and a new finding for the verifier.
    let rounds = Vec::from_iter((0..7).map(|it| Vec::from_iter((it..6).chain([7 + it]))));
    project.reviews(&Vec::from_iter(rounds.iter().map(Vec::as_slice)));
    let ruling = r#"{"id": "F1", "verdict": "unsure", "reason": "no idea"}"#;
    let first = r#"$(sed -n 's/^## \(F[0-9]*\) .*/\1/p' $T/prompts/slow.verify.$N | head -1)"#;
    let answer = format!("{{\"findings\": [{ruling}]}}").replace("F1", first);
    project.script("verify", &format!("cat <<END\n{answer}\nEND"));
    project.run("slow", "ready");
    assert_eq!(project.calls("slow").split(' ').count(), 33);
}

#[test]
fn it_offers_what_the_users_own_config_says_and_an_answer_overrides_that() {
    for (own, way) in [("push = true", "[push]"), ("strategy = 'pr'", "[pr]")] {
        let project = with_choices();
        let more = format!("[roles.review]\nagent = 'claude'\n[merge]\nbatch = 2\n{own}\n");
        project.put(USER_CONFIG, &(project.get(USER_CONFIG) + &more));
        let answers = [
            ("name [script]", "\r"),
            ("name [default]", "\r"),
            ("name [claude]", "script\r"),
            ("tests? [true]", "y\r"),
            ("Type a command", "none\r"),
            ("in a day?", "\r"),
            (way, "fetch\r"),
        ];
        answering(&project, &answers).exits(0);
        assert_eq!(written(&project)["merge"].get("batch"), None);
        let task = project.run("one", "ready");
        assert_eq!(task["rounds"][0]["gate"], "none");
        (project.loopdeck(&["approve", "one"]).exits(0)).saying("1 commit to push");
    }
}

#[test]
fn what_the_old_preset_set_is_not_offered_under_the_new_one() {
    let project = with_choices();
    let own = format!(
        "preset = 'ship'\npresets.ship.merge.push = true\n{}",
        project.get(USER_CONFIG)
    );
    project.put(USER_CONFIG, &own);
    let answers = [
        ("name [script]", "\r"),
        ("name [ship]", "default\r\r\r\r"),
        ("name [fetch]", "push\r"),
    ];
    answering(&project, &answers).exits(0);
    assert_eq!(written(&project)["merge"]["push"].as_bool(), Some(true));
}
