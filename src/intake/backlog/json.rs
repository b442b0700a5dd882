//! Ralph's prd.json, Task Master's tasks.json and beads' issues.jsonl.

use serde_json::Value;

use super::task_file::{DEFAULT_TAG, task_of};
use super::{Backlog, Item, State};
use crate::intake::Draft;
use crate::intake::markdown::criteria_in;
use crate::text::{listed, without_controls};

/// Fields that go into a task's text, with their headings.
const PROSE: [(&str, &str); 5] = [
    ("description", ""),
    ("details", ""),
    ("design", "Design:\n\n"),
    ("notes", "Notes:\n\n"),
    ("testStrategy", "Test strategy:\n\n"),
];
const CRITERIA: [&str; 5] = [
    "acceptanceCriteria",
    "acceptance_criteria",
    "acceptance",
    "steps",
    "testStrategy",
];
const GROUPS: [&str; 4] = ["epic", "milestone", "molecule", "convoy"];
/// Kinds of bead that agents and their tools keep for themselves.
const RECORDS: [&str; 9] = [
    "message",
    "gate",
    "event",
    "decision",
    "merge-request",
    "agent",
    "role",
    "rig",
    "slot",
];

/// `lines` is how many the values took: beads writes one on each.
pub fn read(values: &[Value], lines: usize, tag: Option<&str>) -> Result<Option<Backlog>, String> {
    let has = |list: &[Value], field: &str| list.iter().any(|it| it.get(field).is_some());
    let records = match values {
        [Value::Array(list)] => list.as_slice(),
        [root] if has(values, "userStories") => return ralph(root, list(&root["userStories"])),
        [root]
            if ["passes", "status"]
                .iter()
                .any(|it| has(list(&root["stories"]), it)) =>
        {
            return ralph(root, list(&root["stories"]));
        }
        [root] if has(list(&root["tasks"]), "status") => {
            return task_master(&[(DEFAULT_TAG, list(&root["tasks"]))], tag);
        }
        [Value::Object(tags)] if tags.values().any(|it| has(list(&it["tasks"]), "status")) => {
            let tags = tags
                .iter()
                .map(|(name, it)| (name.as_str(), list(&it["tasks"])));
            return task_master(&Vec::from_iter(tags.filter(|it| !it.1.is_empty())), tag);
        }
        _ => values,
    };
    let is_lines = values[0].is_object() && (values.len() > 1 || lines == 1);
    if has(records, "passes") {
        ralph(&Value::Null, records)
    } else if has(records, "issue_type")
        || is_lines
            && has(records, "status")
            && has(records, "title")
            && records[0]["id"].is_string()
    {
        // An export may hold memories too.
        let issues = records
            .iter()
            .filter(|it| it.get("_type").is_none_or(|it| it == "issue"));
        backlog(String::new(), issues.map(bead))
    } else {
        Ok(None)
    }
}

fn backlog(
    name: String,
    items: impl Iterator<Item = Result<Item, String>>,
) -> Result<Option<Backlog>, String> {
    let items = (1..)
        .zip(items)
        .map(|(n, it)| it.map_err(|why| format!("item {n} {why}")));
    Ok(Some(Backlog {
        name,
        items: items.collect::<Result<_, _>>()?,
        ..Backlog::default()
    }))
}

fn ralph(root: &Value, stories: &[Value]) -> Result<Option<Backlog>, String> {
    let names = ["branchName", "name", "project"].map(|field| text(&root[field]));
    let name = names.into_iter().find(|it| !it.is_empty());
    let story = |story: &Value| {
        let after = ["dependsOn", "depends_on", "dependencies"].map(|it| texts(&story[it]));
        let mut item = item(story, after.concat())?;
        let whole = text(&root["description"]);
        if !whole.is_empty() {
            item.draft.text += &format!("\n\nThis task is one part of: {whole}");
        }
        Ok(item)
    };
    backlog(name.unwrap_or_default(), stories.iter().map(story))
}

/// Tags are often copies of one another, so only one is read.
fn task_master(tags: &[(&str, &[Value])], wanted: Option<&str>) -> Result<Option<Backlog>, String> {
    let chosen = tags.iter().find(|it| it.0 == wanted.unwrap_or(DEFAULT_TAG));
    let chosen = chosen.or(tags.first().filter(|_| wanted.is_none()));
    let others = tags.iter().filter(|it| Some(it.0) != chosen.map(|it| it.0));
    let others = listed(&Vec::from_iter(others.map(|it| it.0.to_owned())));
    let Some(&(name, tasks)) = chosen else {
        let wanted = wanted.unwrap_or_default();
        return Err(format!(
            "there is no task under the tag {wanted}; there are: {others}"
        ));
    };
    let is_done = |subtask: &Value| State::of(&text(&subtask["status"]), true) == State::Done;
    let done_subtasks = Vec::from_iter(tasks.iter().flat_map(|task| {
        let done = list(&task["subtasks"]).iter().filter(|it| is_done(it));
        done.map(|it| format!("{}.{}", text(&task["id"]), text(&it["id"])))
    }));
    let is_task = |id: &str| tasks.iter().any(|it| text(&it["id"]) == id);
    let task = |task: &Value| {
        let subtasks = Vec::from_iter(list(&task["subtasks"]).iter().filter(|it| !is_done(it)));
        // A subtask names its siblings by a bare number, and those of another task as "3.2".
        let further = subtasks.iter().flat_map(|it| texts(&it["dependencies"]));
        let after = texts(&task["dependencies"]).into_iter();
        let after = after.chain(further.filter(|id| id.contains('.')));
        let after = after.filter(|id| !done_subtasks.contains(id));
        let after = after.map(|id| {
            if is_task(&id) {
                id
            } else {
                task_of(&id).into()
            }
        });
        let mut item = item(task, after.filter(|id| *id != text(&task["id"])).collect())?;
        for subtask in subtasks {
            let title = subtask
                .as_str()
                .map_or_else(|| text(&subtask["title"]), String::from);
            let part = format!("\n\n## Subtask: {title}\n\n{}", prose(subtask));
            item.draft.text += part.trim_end();
        }
        Ok(item)
    };
    let mut read = backlog(name.into(), tasks.iter().map(task))?;
    if let Some(read) = read
        .as_mut()
        .filter(|_| wanted.is_none() && !others.is_empty())
    {
        read.notes.push(format!(
            "read the tag {name}, and not {others}; FILE#TAG reads another"
        ));
    }
    Ok(read)
}

fn bead(issue: &Value) -> Result<Item, String> {
    let linked = |kinds: &[&str]| {
        let links = list(&issue["dependencies"]).iter();
        let links = links.filter(|it| kinds.contains(&it["type"].as_str().unwrap_or("blocks")));
        Vec::from_iter(links.map(|it| text(it.get("depends_on_id").unwrap_or(it))))
    };
    let mut item = item(issue, linked(&["blocks", "waits-for"]))?;
    item.parent = linked(&["parent-child"]).pop();
    let kind = text(&issue["issue_type"]);
    let is_marked = ["ephemeral", "is_template", "pinned"]
        .iter()
        .any(|it| issue[it] == true);
    // One waits for another project, the other for a failure.
    let cannot_start = item.after.iter().any(|id| id.starts_with("external:"))
        || !linked(&["conditional-blocks"]).is_empty();
    item.state = match item.state {
        State::Open if is_marked || RECORDS.contains(&kind.as_str()) => {
            State::Aside("of beads' own records".into())
        }
        State::Open if cannot_start => State::Aside("blocked".into()),
        State::Open if GROUPS.contains(&kind.as_str()) => State::Group,
        state => state,
    };
    Ok(item)
}

/// What the formats have in common. The error completes "item 2 ...".
fn item(value: &Value, after: Vec<String>) -> Result<Item, String> {
    let state = match &value["passes"] {
        Value::Bool(true) => State::Done,
        Value::Bool(false) | Value::Null => State::of(&text(&value["status"]), !after.is_empty()),
        other => return Err(format!("has `passes` set to {other}, not true or false")),
    };
    let mut draft = Draft::from_markdown(value["title"].as_str(), &prose(value));
    if draft.title.is_empty() && state != State::Done {
        return Err("has no `title`".into());
    }
    for field in CRITERIA {
        draft.add_criteria(match &value[field] {
            Value::String(written) => criteria_in(written),
            other => texts(other),
        });
    }
    Ok(Item {
        id: texts(&value["id"]).pop().unwrap_or(draft.title.clone()),
        draft,
        state,
        priority: text(&value["priority"]),
        after,
        ..Item::default()
    })
}

fn prose(value: &Value) -> String {
    let parts = PROSE.map(|(field, heading)| (heading, texts(&value[field]).join("\n")));
    let parts = parts.iter().filter(|(_, text)| !text.is_empty());
    Vec::from_iter(parts.map(|(heading, text)| format!("{heading}{text}"))).join("\n\n")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Models write these files, and give a number for a string, or one value for a list.
fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // Without the ".0" that some writers give a whole number.
        Value::Number(n) if n.is_f64() => n.as_f64().unwrap_or_default().to_string(),
        Value::String(text) => without_controls(text).trim().to_owned(),
        other => ["text", "criterion", "description"]
            .iter()
            .find_map(|field| other.get(field))
            .map_or_else(|| other.to_string(), text),
    }
}

fn texts(value: &Value) -> Vec<String> {
    let values = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    values
        .iter()
        .map(text)
        .filter(|it| !it.is_empty())
        .collect()
}
