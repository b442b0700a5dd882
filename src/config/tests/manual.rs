//! Keeps config.example.toml and the manual true.

use std::collections::BTreeSet;

use toml::{Table, Value};

use super::{Machine, assert_says};
use crate::config::{Ui, keys};
use crate::intake::shape::{Fields, Shape};
use crate::task::Role;

const EXAMPLE: &str = include_str!("../../../config.example.toml");
const MANUAL: &str = include_str!("../../../docs/config.md");
const AUTOMATION: &str = include_str!("../../../docs/automation.md");

/// The example with its settings switched on.
fn uncommented() -> Vec<&'static str> {
    EXAMPLE
        .lines()
        .filter_map(|line| line.strip_prefix("# "))
        .collect()
}

/// Every key as the manual spells it, such as `roles.ROLE.model`.
fn all_keys() -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for (name, shape) in keys::FILE.iter().chain(keys::UI) {
        let mut add = |prefix: &str, fields: Fields| {
            all.extend(fields.iter().map(|(key, _)| format!("{prefix}.{key}")));
        };
        match (*name, shape) {
            ("presets", _) | (_, Shape::Skipped) => {}
            ("roles", Shape::Table([(_, Shape::Table(fields)), ..])) => add("roles.ROLE", fields),
            (_, Shape::Named(Shape::Table(fields))) => add(&format!("{name}.NAME"), fields),
            (_, Shape::Table(fields) | Shape::List(Shape::Table(fields))) => add(name, fields),
            (_, Shape::Named(_)) => drop(all.insert(format!("{name}.NAME"))),
            _ => drop(all.insert((*name).to_owned())),
        }
    }
    all.insert("roles.review.panel".to_owned());
    all
}

/// The values under a dotted key, where a part in capitals stands for any name.
fn lookup<'a>(document: &'a Value, key: &str) -> Vec<&'a Value> {
    key.split('.').fold(vec![document], |values, part| {
        let below = values.into_iter().flat_map(|value| match value {
            Value::Array(entries) => entries.iter().filter_map(|entry| entry.get(part)).collect(),
            Value::Table(table) if part == part.to_uppercase() => table.values().collect(),
            _ => Vec::from_iter(value.get(part)),
        });
        below.collect()
    })
}

/// The cells of each table row that starts with code, without their backticks.
fn rows(section: &str) -> Vec<Vec<&str>> {
    let rows = section.lines().filter_map(|line| line.strip_prefix("| `"));
    rows.map(|row| {
        row.split(" | ")
            .map(|cell| cell.trim_matches(['`', '|', ' ']))
            .collect()
    })
    .collect()
}

fn section<'a>(page: &'a str, heading: &str) -> &'a str {
    let (_, below) = page.split_once(&format!("\n## {heading}\n")).unwrap();
    below.split("\n## ").next().unwrap()
}

#[test]
fn the_example_is_all_comments_and_holds_every_key() {
    assert_eq!(EXAMPLE.parse::<Table>().unwrap(), Table::new());
    let text = uncommented().join("\n");
    let machine = Machine::new(&text);
    machine.load(Some("careful")).unwrap();
    assert_eq!(Ui::read(&[machine.path("shop/loopdeck.toml")]).1, [""; 0]);

    let example = Value::Table(text.parse().unwrap());
    for key in all_keys() {
        assert!(
            !lookup(&example, &key).is_empty(),
            "config.example.toml lacks {key}"
        );
    }
}

#[test]
fn values_that_are_not_marked_as_examples_are_the_defaults() {
    let mut lines = uncommented();
    lines.retain(|line| !line.ends_with("# example") && !line.starts_with("[agents."));
    let bare = "name = 'a'\nschedule = '@daily'\ntask = 'a'";
    let text = lines
        .join("\n")
        .replacen("[[triggers]]", "", 1)
        .replace("[[triggers]]", &format!("[[triggers]]\n{bare}"));
    let machine = Machine::new("");
    let settings = |text: &str| {
        machine.write("shop/loopdeck.toml", text);
        let triggers = format!("{:?}", machine.load(None).unwrap().triggers());
        (
            machine.policy(),
            triggers,
            Ui::read(&[machine.path("shop/loopdeck.toml")]),
        )
    };
    assert_eq!(settings(&text), settings(&format!("[[triggers]]\n{bare}")));
}

#[test]
fn the_manual_lists_exactly_the_keys_with_their_defaults() {
    let tables = ["Keys", "Roles", "Workers"]
        .map(|heading| rows(section(MANUAL, heading)))
        .concat();
    let mut listed: BTreeSet<_> = tables.iter().map(|row| row[0].to_owned()).collect();
    let agents = rows(section(MANUAL, "Agents"));
    listed.extend(
        agents
            .iter()
            .filter(|row| row.len() == 2)
            .map(|row| row[0].to_owned()),
    );
    listed.extend(
        rows(section(AUTOMATION, "Triggers"))
            .iter()
            .map(|row| format!("triggers.{}", row[0])),
    );
    assert_eq!(listed, all_keys());

    let mut lines = uncommented();
    lines.retain(|line| !line.ends_with("# example"));
    let defaults = Value::Table(lines.join("\n").parse().unwrap());
    for row in rows(section(MANUAL, "Keys")) {
        let stated = row[1].parse::<Value>().ok();
        assert_eq!(
            stated.as_ref(),
            lookup(&defaults, row[0]).pop(),
            "{}",
            row[0]
        );
    }
}

#[test]
fn the_manual_names_the_presets_and_the_tiers() {
    let machine = Machine::new("");
    let presets = rows(section(MANUAL, "Presets"));
    let presets: Vec<_> = presets.iter().map(|row| row[0]).collect();
    assert_eq!(machine.load(None).unwrap().preset_names(), presets);

    let routed = machine.load(Some("routed")).unwrap();
    for name in ["claude", "codex", "gemini"] {
        let [strong, cheap] = [Role::Plan, Role::Fix].map(|role| {
            routed
                .spec(&routed.role(role), name)
                .unwrap()
                .model
                .unwrap()
        });
        assert_says(MANUAL, &format!("| `{name}` | `{strong}` | `{cheap}` |"));
    }
}

#[test]
fn every_config_in_the_manual_loads() {
    let workdirs = include_str!("../../../docs/workdirs.md");
    let pages = format!("{MANUAL}{AUTOMATION}{workdirs}");
    let blocks = pages
        .split("```toml\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next());
    let configs: Vec<&str> = blocks.filter(|it| !it.starts_with("[[tasks]]")).collect();
    assert!(configs.len() >= 5, "{configs:?}");
    for block in configs {
        Machine::new(block).load(None).unwrap();
    }
}
