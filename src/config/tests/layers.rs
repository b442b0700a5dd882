use std::fs;

use super::{Machine, assert_says};
use crate::config::{Starter, TriggerSource, Ui};
use crate::review::Severity;
use crate::task::{PlanMode, ReviewerMode};

#[test]
fn a_preset_sits_below_its_own_layer_and_above_the_earlier_ones() {
    let machine = Machine::new("preset = 'iterative'\nloop.max_rounds = 7");
    machine.write("user/config.toml", "[loop]\npatience = 9\nmax_failures = 6");
    let rules = machine.policy().rules;
    assert_eq!(
        (rules.max_rounds, rules.patience, rules.max_failures),
        (7, 0, 6)
    );
    assert!(rules.blocking.contains(&Severity::Nit) && !rules.stop_on_repeat);

    let flagged = machine.resolve(Some("adversarial")).unwrap().0;
    assert_eq!(flagged.preset, "adversarial");
    assert_eq!((flagged.rules.max_rounds, flagged.rules.patience), (3, 9));
    assert_eq!(flagged.rules.blocking, Severity::BLOCKING_BY_DEFAULT);
}

#[test]
fn own_presets_build_on_others() {
    let machine = Machine::new(
        "preset = 'night'\n[presets.night]\npreset = 'routed'\nloop.max_rounds = 9\n\
         [presets.circle]\npreset = 'circle'",
    );
    machine.write(
        "user/presets/routed.toml",
        "preset = 'routed'\nloop.plan = 'auto'",
    );
    let policy = machine.policy();
    assert_eq!(
        (policy.rules.max_rounds, policy.rules.plan),
        (9, PlanMode::Auto)
    );
    assert_eq!(policy.roles.fix.agent.model.as_deref(), Some("sonnet"));
    assert_eq!(
        machine.load(None).unwrap().preset_names()[4..],
        ["repair", "thorough", "circle", "night"]
    );

    let circle = machine.load(Some("circle")).unwrap_err().to_string();
    assert_says(
        &circle,
        "loopdeck.toml:6: the preset \"circle\" builds on itself",
    );
    assert_says(
        &machine.load(Some("nite")).unwrap_err().to_string(),
        "did you mean \"night\"?",
    );
}

#[test]
fn each_mistake_is_told_with_its_file_line_and_remedy() {
    let trigger = "[[triggers]]\nname = 'a'\nschedule = '@daily'\n";
    let cases = [
        (
            "[loop]\nmax_round = 3",
            "2: unknown key `loop.max_round`; did you mean `loop.max_rounds`?",
        ),
        (
            "max_rounds = 3",
            "1: unknown key `max_rounds`; did you mean `loop.max_rounds`",
        ),
        (
            "[gate]\nagent = 'claude'",
            "2: unknown key `gate.agent`; `agent` belongs at the top",
        ),
        (
            "[roles.reviewer]",
            "1: unknown key `roles.reviewer`; did you mean `roles.review`?",
        ),
        (
            "[presets.a]\nlop.plan = 'ask'",
            "2: unknown key `presets.a.lop`; did you mean `presets.a.loop`?",
        ),
        (
            "\nloop.max_rounds = 0",
            "2: `loop.max_rounds` must be a whole number from 1 to 1000, not 0",
        ),
        (
            "loop.max_rounds = '3'",
            "1: `loop.max_rounds` must be a whole number",
        ),
        (
            "loop.repair_share = nan",
            "1: `loop.repair_share` must be a number from 0 to 1",
        ),
        (
            "limits.task_usd = -1",
            "1: `limits.task_usd` must be a number",
        ),
        (
            "loop.blocking = [\n'nit',\n'major']",
            "3: `loop.blocking.2` must be one of",
        ),
        (
            "loop.protected = ['a[']",
            "1: `loop.protected.1` is wrong: error parsing glob",
        ),
        (
            "gate.commands = 'make'",
            "1: `gate.commands` must be a list",
        ),
        ("gate.commands = [' ']", "1: `gate.commands.1` is empty"),
        (
            "gate.timeout = '0s'",
            "1: `gate.timeout` is wrong: a time limit must be above zero",
        ),
        ("merge.remote = '--all'", "1: `merge.remote` is wrong"),
        ("base = 'a'\nBase = 'b'", "1: `base` is set twice"),
        ("\n\nagent = claude", "3: not valid TOML"),
        (
            "agent =\u{a0}'claude'",
            "1: not valid TOML (a no-break space",
        ),
        ("agent = “claude”", "1: not valid TOML (curly quotes"),
        (
            "\npreset = 'repare'",
            "2: unknown preset \"repare\"; did you mean \"repair\"?",
        ),
        (
            "[roles.fix]\nagent = 'clade'",
            "2: unknown agent \"clade\"; did you mean \"claude\"?",
        ),
        ("roles.fix.fallback = 'x'", "1: unknown agent \"x\""),
        (
            "\n[agents.mine]\nkind = 'command'",
            "2: the agent \"mine\" needs a program",
        ),
        (
            "[agents.codex]\nprice.input = 1",
            "2: `agents.codex.price` needs both",
        ),
        ("\nroles.fix.prompt = 'gone.md'", "2: the prompt "),
        (
            "[triggers]\nname = 'a'",
            "1: `triggers` must be a list of tables",
        ),
        (
            "[[triggers]]\nschedule = '61 * * * *'",
            "2: `triggers.1.schedule` is wrong",
        ),
        ("[[triggers]]\ntask = 'a'", "1: trigger 1 needs a `name`"),
        (trigger, "1: trigger 1 needs either a `task` or a `command`"),
        (
            &format!("{trigger}task = 'a'\npreset = 'x'"),
            "5: unknown preset",
        ),
        (
            &format!("{trigger}task = 'a'\n").repeat(2),
            "5: trigger 2 repeats the name",
        ),
    ];
    for (config, expected) in cases {
        assert_says(
            &Machine::new(config).error(),
            &format!("shop/loopdeck.toml:{expected}"),
        );
    }
}

#[test]
fn a_file_saved_on_windows_in_other_letter_case_means_the_same() {
    let machine =
        Machine::new("preset = 'routed'\n[loop]\nreviewer = 'informed'\nblocking = ['nit']");
    let clean = machine.policy();
    assert_eq!(clean.rules.reviewer, ReviewerMode::Informed);
    let text =
        "\u{feff}Preset = 'Routed'\r\n[LOOP]\r\nReviewer = 'Informed'\r\nblocking = ['NIT']\r\n";
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    machine.write("shop/loopdeck.toml", wide);
    assert_eq!(machine.policy(), clean);
}

#[test]
fn the_dashboards_settings_and_the_loops_do_not_break_each_other() {
    let machine = Machine::new("[ui]\nmouse = 'no'\nascii = true\n[keys]\nquit = 'Q'\nkill = 3");
    machine.write(
        "user/config.toml",
        "ui.theme = 'paper'\nkeys.new = ['n', '+']",
    );
    assert!(machine.load(None).is_ok());
    machine.write(
        "user/config.toml",
        "typo = 1\nui.theme = 'paper'\nkeys.new = ['n', '+']",
    );
    let (ui, problems) = Ui::read(&[
        machine.path("user/config.toml"),
        machine.path("shop/loopdeck.toml"),
    ]);
    assert!(ui.theme == "paper" && ui.ascii && ui.mouse);
    assert_eq!(
        format!("{:?}", ui.keys),
        r#"{"new": ["n", "+"], "quit": ["Q"]}"#
    );
    assert_eq!(problems.len(), 2, "{problems:?}");
    assert_says(
        &problems[0],
        "loopdeck.toml:2: `ui.mouse` must be true or false",
    );
}

#[test]
fn a_repositorys_trigger_replaces_the_users_of_the_same_name() {
    let trigger =
        |name, source| format!("[[triggers]]\nname = '{name}'\nschedule = '@daily'\n{source}\n");
    let machine = Machine::new(&trigger("a", "command = 'ls'"));
    machine.write(
        "user/config.toml",
        trigger("a", "task = 'old'") + &trigger("b", "task = 'kept'"),
    );
    let config = machine.load(None).unwrap();
    let sources: Vec<_> = config
        .triggers()
        .iter()
        .map(|trigger| trigger.source.clone())
        .collect();
    assert_eq!(
        sources,
        [
            TriggerSource::Task("kept".into()),
            TriggerSource::Command("ls".into())
        ]
    );
}

#[test]
fn a_prompt_is_found_beside_the_file_that_names_it() {
    let machine = Machine::new("roles.fix.prompt = 'skills/fix'");
    machine.write("user/config.toml", "roles.review.prompt = 'review.md'");
    machine.write(
        "user/review.md",
        "---\r\nname: review\r\n---\r\nBe strict.\r\n",
    );
    machine.write("shop/skills/fix/SKILL.md", "Be brief.");
    let roles = machine.policy().roles;
    assert_eq!(roles.review.prompt.unwrap().text, "Be strict.");
    assert_eq!(roles.fix.prompt.unwrap().text, "Be brief.");
}

#[test]
fn the_gate_follows_the_projects_kind_and_the_starter_writes_it_down() {
    let npm = r#"{"scripts": {"test": "jest"}, "devDependencies": {}}"#;
    let unset = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    for (file, content, gate, note) in [
        ("Cargo.toml", "", Some("cargo test"), "runs `cargo test`"),
        (
            "Makefile",
            "all:\ncheck: all\n",
            Some("make check"),
            "going by Makefile",
        ),
        ("Makefile", "all:\n", None, "no tests run"),
        ("package.json", npm, Some("npm test"), "worktree.setup"),
        ("package.json", unset, None, "no tests run"),
    ] {
        let machine = Machine::new("");
        machine.write(&format!("shop/{file}"), content);
        assert_eq!(machine.policy().gate.commands, Vec::from_iter(gate));
        assert_says(&machine.notes(), note);

        let written = Starter::found(&machine.path("shop"), false, false).text();
        let written: Vec<_> = written
            .lines()
            .filter(|line| !line.starts_with("agent"))
            .collect();
        machine.write("shop/loopdeck.toml", written.join("\n"));
        fs::remove_file(machine.path("shop").join(file)).unwrap();
        assert_eq!(machine.policy().gate.commands, Vec::from_iter(gate));
    }
}

#[test]
fn each_repository_keeps_its_own_worktree_folder() {
    let machine = Machine::new("worktree.root = 'trees'");
    let config = machine.load(None).unwrap();
    let root = |common_dir: &str| config.policy(common_dir.as_ref()).unwrap().0.worktree.root;
    assert_eq!(
        root("/a/my shop/.git"),
        machine.path("shop/trees/my-shop-fa4b13603641")
    );
    assert_ne!(root("/a/my shop/.git"), root("/b/my shop/.git"));
}
