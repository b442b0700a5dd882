//! What the dashboard lays over a diff.

use super::Side;
use crate::ids::CommitId;
use crate::review::{Finding, FindingId, Severity};
use crate::store::{Comment, CommentKind, Place};
use crate::task::short;
use crate::text::{one_line, truncate};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Marks {
    pub findings: Vec<FindingMark>,
    pub comments: Vec<Comment>,
    /// Comments on other commits. They stand at the head of their file, not at a line.
    pub outdated: Vec<Comment>,
    /// The questions that an agent is answering.
    pub asking: Vec<Place>,
    /// The globs of `loop.protected`.
    pub protected: Vec<String>,
    /// The commits before and after each edit that a reviewer made. Its lines are marked.
    pub reviewer_edits: Vec<(CommitId, CommitId)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FindingMark {
    pub id: FindingId,
    pub finding: Finding,
    /// A word or two to show beside it, such as "returned" or "dismissed".
    pub status: Option<String>,
    /// One that is not open is drawn faintly and without its detail.
    pub open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NoteKind {
    Open(Severity),
    Closed,
    Comment,
}

/// A finding or a comment, ready to be placed.
pub(super) struct Note {
    pub kind: NoteKind,
    pub label: String,
    pub title: String,
    pub detail: String,
    pub file: Option<String>,
    /// From 0.
    pub line: Option<(Side, usize)>,
}

impl Note {
    pub fn place(&self) -> Option<String> {
        let file = one_line(self.file.as_ref()?);
        Some(match self.line {
            Some((_, line)) => format!("{file}:{}", line + 1),
            None => file,
        })
    }
}

impl Marks {
    pub(super) fn notes(&self) -> Vec<Note> {
        let index = |line: u32| (line as usize).checked_sub(1);
        let findings = self.findings.iter().map(|mark| {
            let finding = &mark.finding;
            let status = (mark.status.as_ref())
                .map(|status| format!(" ({})", truncate(&one_line(status), 30)));
            let severity = finding.severity;
            Note {
                kind: match mark.open {
                    true => NoteKind::Open(severity),
                    false => NoteKind::Closed,
                },
                label: format!(
                    "{} {}{}",
                    mark.id,
                    severity.name(),
                    status.unwrap_or_default()
                ),
                title: one_line(&finding.title),
                detail: (finding.detail.clone().filter(|_| mark.open)).unwrap_or_default(),
                file: finding.file.clone(),
                line: finding.line.and_then(index).map(|line| (Side::New, line)),
            }
        });
        let note = |comment: &Comment, is_outdated: bool| {
            let Comment { place, text, kind } = comment;
            let (title, more) = text.split_once('\n').unwrap_or((text, ""));
            let made_on = is_outdated.then(|| {
                format!(
                    "Made on {} of {}\n{}",
                    place.name(),
                    short(&place.commit),
                    place.text
                )
            });
            let answer = match kind {
                CommentKind::Change => None,
                CommentKind::Question {
                    answer: Some(answer),
                } => Some(format!("Answer: {answer}")),
                _ if self.asking.contains(place) => Some("An agent is answering…".to_owned()),
                _ => Some("No answer came. Send it again to ask again.".to_owned()),
            };
            let detail = [
                Some(more.to_owned()).filter(|it| !it.is_empty()),
                made_on,
                answer,
            ];
            let who = if comment.is_question() {
                "You ask"
            } else {
                "You"
            };
            let side = if place.removed { Side::Old } else { Side::New };
            Note {
                kind: NoteKind::Comment,
                label: format!("{who}{}", if is_outdated { " (outdated)" } else { "" }),
                title: one_line(title),
                detail: Vec::from_iter(detail.into_iter().flatten()).join("\n"),
                file: Some(place.file.clone()),
                line: (place.line.filter(|_| !is_outdated).and_then(index))
                    .map(|line| (side, line)),
            }
        };
        let comments = self.comments.iter().map(|it| note(it, false));
        let outdated = self.outdated.iter().map(|it| note(it, true));
        findings.chain(comments).chain(outdated).collect()
    }

    /// The comment behind one of [`Self::notes`].
    pub(super) fn comment(&self, note: usize) -> Option<&Comment> {
        let at = note.checked_sub(self.findings.len())?;
        self.comments.iter().chain(&self.outdated).nth(at)
    }
}
