use std::fs;

use super::{Machine, assert_says};
use crate::task::{AgentKind, Role};

#[test]
fn an_agent_that_is_defined_but_not_chosen_is_named() {
    let machine = Machine::new("agents.mine.command = ['mine']");
    fs::remove_file(machine.path("bin/claude")).unwrap();
    machine.install("bin/mine");
    assert_says(&machine.error(), "Put agent = \"mine\"");
}

#[test]
fn an_installed_agent_is_picked_and_named() {
    let machine = Machine::new("");
    fs::remove_file(machine.path("bin/claude")).unwrap();
    assert_says(&machine.error(), "no coding agent was found");
    machine.install("bin/gemini");
    assert_eq!(machine.policy().roles.review.agent.kind, AgentKind::Gemini);
    assert_says(&machine.notes(), "uses gemini");
}

#[test]
fn only_roles_in_use_need_their_agent() {
    let machine = Machine::new("roles.plan.agent = 'codex'");
    assert!(machine.resolve(None).is_ok());
    let error = machine.resolve(Some("routed")).unwrap_err().to_string();
    assert_says(
        &error,
        "\"codex\" is not installed: codex is not on the PATH",
    );
}

#[test]
fn an_agents_own_path_decides_whether_it_is_installed() {
    let machine = Machine::new("");
    machine.install("opt/codex");
    let path = machine.path("opt");
    machine.write(
        "user/config.toml",
        format!("agent = 'codex'\nagents.codex.env.PATH = {path:?}"),
    );
    assert_eq!(machine.policy().roles.fix.agent.name, "codex");
    machine.write(
        "user/config.toml",
        format!("agent = 'claude'\nagents.claude.env.PATH = {path:?}"),
    );
    assert_says(&machine.error(), "not installed");
}

#[test]
fn relative_programs_and_scripts_come_from_the_checkout() {
    let machine = Machine::new(
        "roles.implement.agent = 'mine'\n\
         agents.mine.command = ['./run', './rules.py', './src', './absent', 'rules.py']",
    );
    assert_says(&machine.error(), "shop/run does not exist");
    for file in ["shop/run", "shop/rules.py", "shop/src/a.py"] {
        machine.write(file, "");
    }
    assert_says(&machine.error(), "is not executable");
    machine.install("shop/run");
    let full = |name| machine.path(name).to_str().unwrap().to_owned();
    let expected = [
        &full("shop/run"),
        &full("shop/rules.py"),
        "./src",
        "./absent",
        "rules.py",
    ];
    assert_eq!(machine.policy().roles.resolve.agent.command, expected);
}

#[test]
fn tiers_and_prices_follow_the_agent() {
    let machine = Machine::new(
        "preset = 'routed'\nagent = 'codex'\nroles.review.fallback = 'claude'\n\
         [agents.codex]\ntiers = { strong = 'big', cheap = 'small' }\n\
         price = { input = 4, output = 20 }\nprices.small = { input = 1, output = 5.5 }",
    );
    machine.install("bin/codex");
    let roles = machine.policy().roles;
    let chosen = |role| {
        let agent = &roles.get(role).agent;
        (
            agent.model.as_deref(),
            agent.effort.as_deref(),
            agent.price.unwrap().output,
        )
    };
    assert_eq!(chosen(Role::Plan), (Some("big"), Some("high"), 20.0));
    assert_eq!(chosen(Role::Fix), (Some("small"), None, 5.5));
    assert_eq!(chosen(Role::Resolve), (None, None, 20.0));
    assert_eq!(
        roles.review.fallback.unwrap().model.as_deref(),
        Some("opus")
    );
}

#[test]
fn one_vendors_model_never_reaches_another() {
    let machine = Machine::new("");
    machine.install("bin/codex");
    machine.write(
        "user/config.toml",
        "agent = 'claude'\nroles.review = { model = 'haiku', effort = 'max' }",
    );
    let config = machine.load(None).unwrap();
    assert_eq!(
        config
            .agent_for(Role::Review, "claude")
            .unwrap()
            .model
            .unwrap(),
        "haiku"
    );
    let other = config.agent_for(Role::Review, "codex").unwrap();
    assert_eq!((other.model, other.effort), (None, None));

    machine.write("shop/loopdeck.toml", "roles.review.agent = 'codex'");
    assert_eq!(machine.policy().roles.review.agent.model, None);
}

#[test]
fn what_cannot_be_enforced_or_routed_is_said() {
    let machine = Machine::new(
        "preset = 'routed'\nagent = 'opencode'\nroles.review.agent = 'codex'\nlimits.day_usd = 9",
    );
    machine.install("bin/codex");
    machine.install("bin/opencode");
    assert_says(
        &machine.notes(),
        "money budget cannot be enforced for codex",
    );
    assert_says(&machine.notes(), "agents.opencode.tiers");
    machine.write(
        "user/config.toml",
        "agents.codex.price = { input = 1, output = 2 }",
    );
    assert!(!machine.notes().contains("budget"));
}
