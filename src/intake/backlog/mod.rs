//! Backlogs that other tools keep. Each format is read into items, and `plan` makes tasks of those.

mod checklist;
mod json;
mod order;
mod plan;
mod task_file;
#[cfg(test)]
mod tests;

use super::{Draft, structured, text_of};
use crate::text::one_line;

#[derive(Debug, Default, PartialEq)]
pub struct Backlog {
    /// What tells it from another in the same file: Ralph's branch, Task Master's tag.
    name: String,
    /// For a format that has a file for each item: what stands for the backlog in their folder.
    pub in_folder: Option<&'static str>,
    items: Vec<Item>,
    notes: Vec<String>,
}

#[derive(Debug, Default, PartialEq)]
struct Item {
    id: String,
    draft: Draft,
    state: State,
    /// As it is written.
    priority: String,
    after: Vec<String>,
    /// What comes before it by its place in a list alone.
    follows: Vec<String>,
    parent: Option<String>,
    /// It is in a file beside the one to be added, and is read only to settle dependencies.
    is_beside: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum State {
    #[default]
    Open,
    Done,
    /// An epic or a heading, whose work is that of the items under it.
    Group,
    /// Not done, and not to be started. The words complete "3 ...".
    Aside(String),
}

impl State {
    /// A status that is not known here is a column of someone's board, and so open.
    fn of(status: &str, has_dependencies: bool) -> Self {
        let word = status.to_lowercase();
        match word.replace(|c: char| !c.is_alphabetic(), "").as_str() {
            "done" | "closed" | "complete" | "completed" | "cancelled" | "canceled" | "wontdo"
            | "wontfix" | "archived" | "tombstone" => Self::Done,
            "blocked" if has_dependencies => Self::Open,
            "review" | "inreview" => Self::Aside("in review".into()),
            word @ ("blocked" | "deferred" | "draft" | "pinned") => Self::Aside(word.into()),
            _ => Self::Open,
        }
    }
}

impl Backlog {
    /// `None` for a file that is no backlog. `tag` chooses among Task Master's tags.
    pub fn read(
        name: &str,
        bytes: &[u8],
        split: bool,
        tag: Option<&str>,
    ) -> Result<Option<Self>, String> {
        let (name, text) = text_of(name, bytes)?;
        let read = match structured::json(&name, &text)? {
            Some(values) => json::read(&values, text.trim().lines().count(), tag),
            None => match task_file::read(&name, &text) {
                None if split && structured::kind(&name, &text).is_none() => {
                    checklist::read(&text).map(Some)
                }
                read => Ok(read),
            },
        };
        read.map_err(|why| format!("{name}: {}", one_line(&why)))
    }

    /// The backlog that a folder's files make up, from those that have the first one's format and
    /// tag. With `chosen`, the rest only settle its dependencies.
    pub fn of_files(chosen: Option<Self>, files: Vec<Self>, tag: Option<&str>) -> Option<Self> {
        let is_beside = chosen.is_some();
        let mut files = files.into_iter().filter(|it| it.in_folder.is_some());
        let mut whole = chosen.or_else(|| files.find(|it| tag.is_none_or(|tag| it.name == tag)))?;
        for file in files {
            if (&file.name, file.in_folder) == (&whole.name, whole.in_folder) {
                let items = file.items.into_iter();
                whole.items.extend(items.map(|it| Item { is_beside, ..it }));
            } else if !is_beside && tag.is_none() && whole.notes.is_empty() {
                let note = "left out the files of other tags; FOLDER#TAG reads those of one";
                whole.notes.push(note.into());
            }
        }
        Some(whole)
    }

    /// Task files spell one id in several ways: "task-7.1" is "BACK-7.01".
    fn plain(&self, id: &str) -> String {
        let id = id.to_lowercase();
        let number = id.rsplit('-').next().unwrap_or_default();
        let parts = number.split('.').map(|part| part.parse::<u64>().ok());
        match parts
            .map(|it| Some(it?.to_string()))
            .collect::<Option<Vec<_>>>()
        {
            Some(parts) if self.in_folder.is_some() && !id.starts_with("draft") => parts.join("."),
            _ => id,
        }
    }
}
