//! A task before it is added.

use super::markdown::Outline;
use crate::ids::TaskId;
use crate::text::one_line;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Draft {
    pub id: Option<TaskId>,
    pub title: String,
    /// The whole task as agents read it, title included.
    pub text: String,
    pub criteria: Vec<String>,
    pub base: Option<String>,
    pub preset: Option<String>,
    pub attempts: Option<u32>,
    pub after: Vec<TaskId>,
    /// More tasks to start after, by their keys, since they may have no id yet.
    pub after_keys: Vec<String>,
    /// The task to stack it on.
    pub on: Option<TaskId>,
    pub priority: i32,
    pub key: Option<String>,
    /// Its key names an item of a backlog, and must not be replaced.
    pub is_from_backlog: bool,
    pub red_base: bool,
    /// The GitHub issue that gives the title, the text and the first criteria, once it is read.
    pub issue: Option<u32>,
    /// What a trigger's earlier cycles did.
    pub history: String,
}

impl Draft {
    /// The first line, whole, is the title.
    pub fn from_text(text: &str) -> Self {
        let text = text.replace("\r\n", "\n").trim().to_owned();
        Self {
            title: one_line(text.lines().next().unwrap_or_default()),
            text,
            ..Self::default()
        }
    }

    /// Without a `title`, the body's first line gives one. Comments are dropped: a reader of the
    /// rendered page never saw them, so an agent must not act on them.
    pub fn from_markdown(title: Option<&str>, body: &str) -> Self {
        let outline = Outline::read(body);
        let given = title.map(one_line).filter(|title| !title.is_empty());
        let (title, text) = match given.or(outline.front_title) {
            Some(title) => {
                let text = format!("{title}\n\n{}", outline.text);
                (title, text.trim_end().to_owned())
            }
            None => (outline.first_line, outline.text),
        };
        Self {
            title,
            text,
            criteria: outline.criteria,
            ..Self::default()
        }
    }

    pub(super) fn add_criteria(&mut self, more: Vec<String>) {
        for criterion in more.iter().map(|text| one_line(text)) {
            if !self.criteria.contains(&criterion) {
                self.criteria.push(criterion);
            }
        }
    }
}
