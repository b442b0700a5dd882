//! A file of tasks: one in Markdown, or a list in TOML.

use serde::Deserialize;

use super::markdown::Outline;
use super::shape::{self, Fields, Shape};
use super::{Draft, structured};
use crate::ids::TaskId;
use crate::text::{decode, one_line};

/// Room for an export with years of closed issues.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

const TEXTS: Shape = Shape::OneOrMore(&Shape::Text);
const BODY: Shape = Shape::Parsed(|_| Ok(()));
const ENTRY: Shape = Shape::Table(&[
    ("id", Shape::Text),
    (
        "issue",
        Shape::Whole {
            min: 1,
            max: i32::MAX as i64,
        },
    ),
    ("title", Shape::Text),
    ("text", BODY),
    ("body", BODY),
    ("criteria", TEXTS),
    ("base", Shape::Text),
    ("preset", Shape::Text),
    ("after", TEXTS),
    ("on", Shape::Text),
    (
        "priority",
        Shape::Whole {
            min: i32::MIN as i64,
            max: i32::MAX as i64,
        },
    ),
    ("key", Shape::Text),
    ("red_base", Shape::Flag),
]);
const LIST: Fields = &[
    ("tasks", Shape::List(&ENTRY)),
    ("task", Shape::List(&ENTRY)),
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    id: Option<String>,
    issue: Option<u32>,
    title: Option<String>,
    #[serde(alias = "body")]
    text: String,
    criteria: Vec<String>,
    base: Option<String>,
    preset: Option<String>,
    after: Vec<String>,
    on: Option<String>,
    priority: i32,
    key: Option<String>,
    red_base: bool,
}

/// Reads every task or none. `name` is for messages, and its ending tells the format; without a
/// known ending the content does.
pub fn read_tasks(name: &str, bytes: &[u8]) -> Result<Vec<Draft>, String> {
    let (name, text) = text_of(name, bytes)?;
    let drafts = if is_toml(&name, &text) {
        read_list(&name, &text)?
    } else if let Some(kind) = structured::kind(&name, &text) {
        return Err(format!(
            "{name} holds {kind} that is not read as tasks; `add --file` takes Markdown, [[tasks]] in TOML, or a backlog of Ralph, Task Master, beads or Backlog.md"
        ));
    } else {
        let draft = Draft::from_markdown(None, &text);
        Vec::from_iter((!draft.title.is_empty()).then_some(draft))
    };
    if drafts.is_empty() {
        return Err(format!(
            "{name} holds no task; write one in Markdown, or several as [[tasks]] in TOML"
        ));
    }
    Ok(drafts)
}

pub fn check_size(name: &str, bytes: u64) -> Result<(), String> {
    if bytes > MAX_FILE_BYTES {
        let (name, most) = (one_line(name), MAX_FILE_BYTES >> 20);
        return Err(format!(
            "{name} is larger than {most} MiB, which is too much for a file of tasks"
        ));
    }
    Ok(())
}

/// The name, fit to print, and the text.
pub fn text_of(name: &str, bytes: &[u8]) -> Result<(String, String), String> {
    check_size(name, bytes.len() as u64)?;
    let name = one_line(name);
    let text = decode(bytes).map_err(|why| format!("{name} {why}"))?;
    Ok((name, text))
}

/// What to say of a Markdown file that was read as one task, and may be a list of them.
pub fn split_hint(name: &str, bytes: &[u8]) -> Option<String> {
    let (name, text) = text_of(name, bytes).ok()?;
    (!is_toml(&name, &text) && Outline::read(&text).is_checklist).then(|| {
        format!("{name} is one task, and its tick boxes, ticked or not, are the criteria; --split makes a task of each open one")
    })
}

fn is_toml(name: &str, text: &str) -> bool {
    match structured::ending(name).as_str() {
        "toml" => true,
        _ if structured::is_markdown(name) => false,
        _ => {
            let mut lines = text.lines().map(str::trim);
            let first = lines.find(|line| !line.is_empty() && !line.starts_with('#'));
            let first = first.unwrap_or_default().replace(' ', "").to_lowercase();
            ["[[task", "[task]", "[tasks]", "tasks=["]
                .iter()
                .any(|start| first.starts_with(start))
        }
    }
}

fn read_list(name: &str, text: &str) -> Result<Vec<Draft>, String> {
    let checked = shape::check(text, LIST);
    if !checked.problems.is_empty() {
        let problems = checked.problems.iter();
        let lines = problems.map(|problem| format!("{name}:{}: {}", problem.line, problem.message));
        return Err(lines.collect::<Vec<_>>().join("\n"));
    }
    let mut entries = Vec::new();
    for (key, list) in &checked.table {
        for (number, entry) in (1..).zip(list.as_array().into_iter().flatten()) {
            entries.push((checked.lines[&format!("{key}.{number}")], entry));
        }
    }
    entries.sort_by_key(|(line, _)| *line);
    let mut drafts: Vec<Draft> = Vec::new();
    for (number, (line, entry)) in (1..).zip(entries) {
        let draft = read_entry(entry, &drafts)
            .map_err(|why| format!("{name}:{line}: task {number} {}", one_line(&why)))?;
        drafts.push(draft);
    }
    Ok(drafts)
}

/// The error completes "task 2 ...".
fn read_entry(entry: &toml::Value, earlier: &[Draft]) -> Result<Draft, String> {
    if entry.get("text").is_some() && entry.get("body").is_some() {
        return Err("has both `text` and `body`; keep one".into());
    }
    let mut entry =
        Entry::deserialize(entry.clone()).map_err(|error| format!("is wrong: {error}"))?;
    let mut draft = Draft::from_markdown(entry.title.as_deref(), &entry.text);
    match (entry.issue, draft.title.is_empty()) {
        (None, true) => return Err("has no `title`, `text` or `issue`".into()),
        (Some(_), false) => {
            return Err(
                "takes its title and text from its `issue`, so it cannot have its own".into(),
            );
        }
        _ => {}
    }
    entry.key = entry
        .key
        .or(entry.issue.map(|number| format!("issue-{number}")));
    for (number, other) in (1..).zip(earlier) {
        for (field, mine, theirs) in [
            ("id", entry.id.as_deref(), other.id.as_deref()),
            ("key", entry.key.as_deref(), other.key.as_deref()),
        ] {
            if let Some(value) = mine.filter(|_| mine == theirs) {
                return Err(format!(
                    "has the {field} \"{value}\", which task {number} has too"
                ));
            }
        }
    }
    draft.add_criteria(entry.criteria);
    Ok(Draft {
        id: entry.id.map(TaskId::from),
        issue: entry.issue,
        base: entry.base,
        preset: entry.preset,
        after: entry.after.into_iter().map(TaskId::from).collect(),
        on: entry.on.map(TaskId::from),
        key: entry.key,
        priority: entry.priority,
        red_base: entry.red_base,
        ..draft
    })
}
