//! Formats with a file for each task: Backlog.md's, and Task Master's task_NNN.txt or .md.

use super::{Backlog, Item, State};
use crate::intake::markdown::criteria_in;
use crate::intake::{Draft, front_matter};

pub const DEFAULT_TAG: &str = "master";
const OPENING: &str = "# Task ID:";

pub fn read(name: &str, text: &str) -> Option<Backlog> {
    task_master(name, text).or_else(|| backlog_md(text))
}

fn backlog_md(text: &str) -> Option<Backlog> {
    let front = front_matter::split(text).0;
    let words = |key| front_matter::words(front, key);
    let one = |key| Some(words(key)?.join(" ")).filter(|it| !it.is_empty());
    let (id, status) = (one("id")?, one("status")?);
    // Many kinds of page have an id and a status.
    let is_task = id.to_lowercase().starts_with("task-")
        || words("dependencies").or(words("created_date")).is_some();
    let after = words("dependencies").unwrap_or_default();
    let mut draft = Draft::from_markdown(None, text);
    for criterion in &mut draft.criteria {
        let (first, rest) = criterion.split_once(' ').unwrap_or_default();
        if first
            .strip_prefix('#')
            .is_some_and(|it| it.parse::<u32>().is_ok())
        {
            *criterion = rest.to_owned();
        }
    }
    is_task.then(|| Backlog {
        in_folder: Some(""),
        items: vec![Item {
            id,
            draft,
            state: State::of(&status, !after.is_empty()),
            priority: one("priority").unwrap_or_default(),
            after,
            parent: one("parent_task_id"),
            ..Item::default()
        }],
        ..Backlog::default()
    })
}

fn task_master(name: &str, text: &str) -> Option<Backlog> {
    let tasks = text.trim_start().strip_prefix(OPENING)?;
    let stem = name
        .rsplit('/')
        .next()?
        .rsplit_once('.')
        .unwrap_or_default()
        .0;
    let tag = stem.strip_prefix("task_").and_then(|it| it.split_once('_'));
    let opening = format!("\n{OPENING}");
    Some(Backlog {
        name: tag.map_or(DEFAULT_TAG, |(_, tag)| tag).into(),
        // They are made from that file, and hold the same tasks.
        in_folder: Some("tasks.json"),
        items: tasks.split(&opening).map(task).collect::<Option<_>>()?,
        ..Backlog::default()
    })
}

/// `text` starts with the id.
fn task(text: &str) -> Option<Item> {
    let (id, text) = text.split_once('\n')?;
    let (id, lines) = (id.trim(), Vec::from_iter(text.lines()));
    let find = |name| lines.iter().position(|line| field(line, name).is_some());
    let start = find("Description")
        .or(find("Details"))
        .unwrap_or(lines.len());
    let value = |name| lines[..start].iter().find_map(|line| field(line, name));
    let starts_subtasks = |line: &&str| matches!(line.trim(), "# Subtasks:" | "## Subtasks");
    let end = lines
        .iter()
        .position(starts_subtasks)
        .unwrap_or(lines.len());
    let mut body = lines[start..].to_vec();
    if let Some(first) = body.first_mut() {
        *first = field(first, "Description").unwrap_or(first);
    }
    let mut draft = Draft::from_markdown(Some(value("Title")?), &body.join("\n"));
    if let Some(at) = find("Test Strategy").filter(|at| *at < end) {
        let first = field(lines[at], "Test Strategy")?;
        let mut tests = criteria_in(&format!("{first}\n{}", lines[at + 1..end].join("\n")));
        tests.retain(|it| !it.starts_with("No test strategy"));
        draft.add_criteria(tests);
    }
    let named = value("Dependencies").unwrap_or_default().split(',');
    let named = named.filter(|it| !it.contains(['✓', '✅']));
    let after = named.filter_map(|it| {
        it.split_whitespace()
            .find(|it| it.contains(char::is_alphanumeric))
    });
    let after = after.filter(|it| !it.eq_ignore_ascii_case("none"));
    let after = after.map(|it| if id.contains('.') { it } else { task_of(it) });
    let after = Vec::from_iter(after.map(String::from));
    Some(Item {
        id: id.into(),
        draft,
        state: State::of(value("Status").unwrap_or_default(), !after.is_empty()),
        priority: value("Priority").unwrap_or_default().into(),
        after,
        ..Item::default()
    })
}

/// The value of "# Name: value" or "**Name:** value".
fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let line = line.strip_prefix("# ").or(line.strip_prefix("**"))?;
    let value = line.strip_prefix(name)?.strip_prefix(':')?;
    Some(value.strip_prefix("**").unwrap_or(value).trim())
}

/// Subtask 3.2 is done as part of task 3.
pub fn task_of(id: &str) -> &str {
    id.split_once('.').map_or(id, |(task, _)| task)
}
