//! What a person has written on diffs and not sent, and when they last looked at the tasks.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use color_eyre::eyre::Result;
use serde::{Deserialize, Serialize};

use super::{Lock, Store, files};
use crate::ids::{CommitId, TaskId};
use crate::task::LastLook;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    pub place: Place,
    pub text: String,
    pub kind: CommentKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CommentKind {
    /// A rejection makes it a criterion.
    Change,
    Question {
        answer: Option<String>,
    },
}

impl Comment {
    pub fn is_question(&self) -> bool {
        self.kind != CommentKind::Change
    }

    /// A line has room for one of each kind.
    pub fn replaces(&self, other: &Self) -> bool {
        self.place == other.place && self.is_question() == other.is_question()
    }

    /// With no text, it only removes the one that it replaces.
    pub fn put_in(&self, comments: &mut Vec<Self>) {
        comments.retain(|other| !self.replaces(other));
        comments.extend((!self.text.is_empty()).then(|| self.clone()));
    }
}

/// A line of the diff, or a whole file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    /// From 1; in the old file if the line is `removed`.
    pub line: Option<u32>,
    pub removed: bool,
    /// Printable, on one line, and cut if it is very long.
    pub text: String,
    /// The commit whose file has that line.
    pub commit: CommitId,
}

impl Place {
    pub fn name(&self) -> String {
        match self.line {
            Some(line) => format!("{}:{line}", self.file),
            None => self.file.clone(),
        }
    }
}

impl Store {
    fn comments_dir(&self) -> PathBuf {
        self.root.join("comments")
    }

    pub fn comments_on(&self, id: &TaskId) -> Vec<Comment> {
        let bytes = fs::read(self.comments_dir().join(id.as_str())).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn comments(&self) -> HashMap<TaskId, Vec<Comment>> {
        let ids = files::names_in(&self.comments_dir()).unwrap_or_default();
        let ids = ids.into_iter().map(TaskId::from);
        ids.map(|id| (id.clone(), self.comments_on(&id))).collect()
    }

    /// Under a lock, since another dashboard may be writing on the same diff.
    pub fn change_comments(
        &self,
        id: &TaskId,
        change: impl FnOnce(&mut Vec<Comment>),
    ) -> Result<()> {
        let _alone = Lock::wait(&self.lock_path("comments"))?;
        let (mut comments, file) = (self.comments_on(id), self.comments_dir().join(id.as_str()));
        change(&mut comments);
        match comments.is_empty() {
            true => crate::git::remove(&file),
            false => files::write_durably(&file, &serde_json::to_vec(&comments)?),
        }
    }

    pub fn last_look(&self) -> LastLook {
        let bytes = fs::read(self.root.join("last-look.json")).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// If this fails, more is news than need be.
    pub fn note_look(&self, look: &LastLook) {
        if let (true, Ok(json)) = (self.root.is_dir(), serde_json::to_vec(look)) {
            let _ = files::write_cache(&self.root.join("last-look.json"), &json);
        }
    }
}
