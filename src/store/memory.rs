//! A repository's lessons: `INDEX.md`, which makers are given, and a short file for each.
//! People may edit both.

use std::fs;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;
use jiff::ZonedDateTime;

use super::{Lock, write_atomically};
use crate::ids::TaskId;
use crate::task::{Lesson, slug};
use crate::text::{decode, one_line, truncate};

const HEADING: &str = "# Lessons\n\n";
const INDEX_LINE_COLUMNS: usize = 400;

pub struct Memory {
    dir: PathBuf,
    lock: PathBuf,
}

impl Memory {
    pub(super) fn new(dir: PathBuf, lock: PathBuf) -> Self {
        Self { dir, lock }
    }

    pub fn index_path(&self) -> PathBuf {
        self.dir.join("INDEX.md")
    }

    pub fn index(&self) -> String {
        read(&self.index_path())
    }

    /// The index as a maker gets it: its newest lines that fit, with a word on what does not.
    pub fn for_prompt(&self, max_bytes: usize) -> Option<String> {
        let index = self.index();
        let lines: Vec<&str> = index
            .strip_prefix(HEADING)
            .unwrap_or(&index)
            .lines()
            .collect();
        let mut size = 0;
        let fits = |line: &&&str| {
            size += line.len() + 1;
            size <= max_bytes
        };
        let left_out = lines.len() - lines.iter().rev().take_while(fits).count();
        let kept = lines[left_out..].join("\n");
        match left_out {
            _ if kept.trim().is_empty() => None,
            0 => Some(kept),
            _ => Some(format!("({left_out} older lines are left out.)\n{kept}")),
        }
    }

    pub fn folder(&self) -> &std::path::Path {
        &self.dir
    }

    /// Adds a lesson, unless the index already says the same.
    pub fn admit(&self, lesson: &Lesson, task_id: &TaskId, by: &str) -> Result<()> {
        let _lock = Lock::wait(&self.lock)?;
        let entry = format!(
            "- {} (",
            truncate(&one_line(&lesson.text), INDEX_LINE_COLUMNS)
        );
        let mut index = self.index();
        if index.lines().any(|line| line.starts_with(&entry)) {
            return Ok(());
        }
        let stem = slug(&lesson.text);
        let mut names = (1..).map(|n| {
            if n == 1 {
                format!("{stem}.md")
            } else {
                format!("{stem}-{n}.md")
            }
        });
        let name = names
            .find(|name| name != "index.md" && !self.dir.join(name).exists())
            .unwrap_or_default();
        let today = ZonedDateTime::now().date();
        let page = format!(
            "{}\n\nFrom {} of task `{task_id}`. Admitted {by} on {today}.\n",
            lesson.text, lesson.source
        );
        write_atomically(&self.dir.join(&name), page.as_bytes())?;
        if index.is_empty() {
            index.push_str(HEADING);
        } else if !index.ends_with('\n') {
            index.push('\n');
        }
        index.push_str(&format!("{entry}[{task_id}]({name}))\n"));
        write_atomically(&self.index_path(), index.as_bytes())
    }
}

fn read(path: &Path) -> String {
    let bytes = fs::read(path).unwrap_or_default();
    decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned())
}
