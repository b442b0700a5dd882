//! What was typed into forms that were closed unsent.

use super::dialog::Purpose;
use crate::ids::TaskId;
use crate::tui::commands::Command;
use crate::tui::diff::Place;
use crate::tui::form::Form;

/// What a draft is for: it comes back in the next form with the same topic.
#[derive(Debug, PartialEq)]
enum Topic {
    NewTask,
    FollowUp(String),
    Message(TaskId),
    Edit(TaskId),
    CommitMessage(TaskId),
    Comment(TaskId, Place),
    Rejection(TaskId),
    Resume(Vec<TaskId>),
    Rerun(TaskId),
    Dismissal { id: TaskId, subject: String },
}

impl Topic {
    fn of(purpose: &Purpose) -> Option<Self> {
        Some(match purpose {
            Purpose::Command(Command::Comment { id, comment }) => {
                Self::Comment(id.clone(), comment.place.clone())
            }
            Purpose::Command(Command::Add(new)) => match &new.finding {
                Some(finding) => Self::FollowUp(format!("{}{finding}", new.repository)),
                None => Self::NewTask,
            },
            Purpose::Command(Command::Tell { id, .. }) => Self::Message(id.clone()),
            Purpose::Command(Command::Edit { id, .. }) => Self::Edit(id.clone()),
            Purpose::Command(Command::SetCommitMessage { id, .. }) => {
                Self::CommitMessage(id.clone())
            }
            Purpose::Command(Command::Reject { id, .. }) => Self::Rejection(id.clone()),
            Purpose::Command(Command::Resume { ids, .. }) => Self::Resume(ids.clone()),
            Purpose::Command(Command::Rerun { id, .. }) => Self::Rerun(id.clone()),
            Purpose::Command(Command::Dismiss { id, subject, .. }) => Self::Dismissal {
                id: id.clone(),
                subject: subject.clone(),
            },
            _ => return None,
        })
    }

    fn name(&self) -> String {
        match self {
            Self::NewTask => "a new task".to_owned(),
            Self::FollowUp(finding) => format!("a task from {finding}"),
            Self::Message(id) => format!("a message for {id}"),
            Self::Edit(id) => format!("an edit of {id}"),
            Self::CommitMessage(id) => format!("a commit message for {id}"),
            Self::Comment(id, place) => format!("a comment on {} in {id}", place.name()),
            Self::Rejection(id) => format!("a rejection of {id}"),
            Self::Resume(ids) => format!("more rounds for {}", ids.join(", ")),
            Self::Rerun(id) => format!("a note for a re-run of {id}"),
            Self::Dismissal { id, subject } => format!("a dismissal of {subject} in {id}"),
        }
    }
}

#[derive(Default)]
pub struct Drafts {
    kept: Vec<(Topic, Form)>,
    /// Closed while their verbs ran, which may yet be refused.
    sent: Vec<(Command, Topic, Form)>,
}

impl Drafts {
    /// False if there was nothing to keep.
    pub fn keep(&mut self, purpose: &Purpose, form: Form, sent: Option<Command>) -> bool {
        let Some(topic) = Topic::of(purpose).filter(|_| form.has_text()) else {
            return false;
        };
        match sent {
            Some(command) => self.sent.push((command, topic, form)),
            None => self.kept.push((topic, form)),
        }
        true
    }

    pub fn restore(&mut self, purpose: &Purpose, form: &mut Form) {
        let topic = Topic::of(purpose).filter(|_| !form.is_question());
        let mut topics = self.kept.iter().map(|(topic, _)| Some(topic));
        if let Some(at) = topics.rposition(|it| it == topic.as_ref()) {
            let (topic, draft) = self.kept.remove(at);
            // A re-run's choices follow the round on screen.
            form.refill(draft, topic == Topic::NewTask);
        }
    }

    /// Takes a verb's answer. True if its form has become a draft.
    pub fn settle(&mut self, command: &Command, refused: bool) -> bool {
        let Some(at) = self.sent.iter().position(|(sent, ..)| sent == command) else {
            return false;
        };
        let (_, topic, form) = self.sent.remove(at);
        self.kept.extend(refused.then_some((topic, form)));
        refused
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        let sent = self.sent.iter().map(|(_, topic, _)| topic);
        let kept = self.kept.iter().map(|(topic, _)| topic);
        kept.chain(sent).map(Topic::name)
    }
}
