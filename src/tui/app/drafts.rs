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
    Comment(TaskId, Place),
    Rejection(TaskId),
    Resume(Vec<TaskId>),
    Rerun(TaskId),
    Decision(TaskId),
    Dismissal { id: TaskId, subject: String },
}

impl Topic {
    fn of(purpose: &Purpose) -> Option<Self> {
        Some(match purpose {
            Purpose::Comment(id, place) => Self::Comment(id.clone(), place.clone()),
            Purpose::Command(Command::Add(_)) => Self::NewTask,
            Purpose::Command(Command::Reject { id, .. }) => Self::Rejection(id.clone()),
            Purpose::Command(Command::Resume { ids, .. }) => Self::Resume(ids.clone()),
            Purpose::Command(Command::Rerun { id, .. }) => Self::Rerun(id.clone()),
            Purpose::Command(Command::Decide { id, .. }) => Self::Decision(id.clone()),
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
            Self::Comment(id, place) => format!("a comment on {} in {id}", place.name()),
            Self::Rejection(id) => format!("a rejection of {id}"),
            Self::Resume(ids) => format!("more rounds for {}", ids.join(", ")),
            Self::Rerun(id) => format!("a note for a re-run of {id}"),
            Self::Decision(id) => format!("a decision for {id}"),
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
