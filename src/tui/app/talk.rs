//! Writing to a task's agents: a message, an answer, a decision, a comment or a question on the diff.

use super::dialog::label;
use super::{App, Effect, KeyResult};
use crate::store::{Comment, CommentKind};
use crate::task::Status;
use crate::tui::commands::{Command, Whom};
use crate::tui::form::{Form, Tone};
use crate::tui::keys::Action;

impl App {
    pub(super) fn message(&mut self) -> KeyResult {
        let task = &self.detail()?.task;
        task.check_tellable()?;
        // A loop that has stopped at its reviews goes round again unless the reviewers hear too.
        let is_dispute = matches!(task.status, Status::Attention(it) if it.follows_from_review());
        let (id, then_resume) = (task.id().to_owned(), task.status.is_resumable());
        let choices = &Whom::ALL[usize::from(!task.has_maker_at_work())..];
        let at = if is_dispute { choices.len() - 1 } else { 0 };
        let form = match task.question() {
            Some(question) => Form::new(format!("Answer {id}"), "answer")
                .say(Tone::Quoted, question)
                .input(label::MESSAGE, 3, "Your answer; the task then goes on"),
            None => Form::new(format!("A message for {id}"), "send")
                .say(Tone::Quiet, "Reviewers are given it only as a decision.")
                .input(label::MESSAGE, 3, "What should be known or done?"),
        };
        let names = choices.iter().map(|it| it.name().to_owned());
        let mut form = form.choice(label::WHOM, names.collect(), at);
        if then_resume && task.question().is_none() {
            let then = ["resume the loop", "leave it stopped"].map(str::to_owned);
            form = form.choice(label::THEN, then.into(), usize::from(!is_dispute));
        }
        let command = Command::Tell {
            id,
            text: String::new(),
            whom: choices[at],
            then_resume,
        };
        self.ask_for(form, command)
    }

    pub(super) fn take_over(&mut self) -> KeyResult {
        let task = &self.detail()?.task;
        task.check_can_take_over()?;
        let (id, is_running) = (task.id().to_owned(), task.status == Status::Running);
        let form = Form::new(format!("Take {id} over?"), "take over")
            .say(Tone::Plain, "The maker's own program, or your shell if it has none, opens in the worktree, with the task and its open findings. When you leave it, the edits are gated and reviewed.")
            .warn(is_running.then(|| "It is running, and will be stopped first.".to_owned()));
        self.ask_to(form, Effect::TakeOver(id))
    }

    /// Those on the selected task that a rejection would send.
    pub(super) fn requests(&self) -> Vec<Comment> {
        let all = self.selected.as_ref().and_then(|id| self.comments.get(id));
        all.into_iter()
            .flatten()
            .filter(|it| !it.is_question())
            .cloned()
            .collect()
    }

    pub(super) fn comment(&mut self, asks: bool) -> KeyResult {
        let place = self.diff()?.view.comment_place();
        let place = place.ok_or("The diff shows no file to comment on yet")?;
        let task = &self.detail()?.task;
        if task.status.has_ended() && !asks {
            task.check_steerable()?;
        }
        let id = task.id().to_owned();
        let kind = match asks {
            true => CommentKind::Question { answer: None },
            false => CommentKind::Change,
        };
        let comment = Comment {
            place,
            text: String::new(),
            kind,
        };
        let earlier = self
            .comments
            .get(&id)
            .into_iter()
            .flatten()
            .find(|it| comment.replaces(it));
        let (place, reject) = (&comment.place, self.settings.keys.name(Action::Reject));
        let (verb, hint) = match asks {
            true => (
                "ask",
                "What do you want to know? An agent answers here.".to_owned(),
            ),
            false => (
                "save",
                format!("What must change here? {reject} sends your comments."),
            ),
        };
        let form = Form::new(place.name(), verb)
            .say(
                Tone::Quiet,
                place.line.map_or("On the whole file", |_| &place.text),
            )
            .input(label::COMMENT, 3, &hint)
            .filled(earlier.map_or("", |it| &it.text));
        let kinds = ["a change request", "a question"].map(str::to_owned);
        let form = match earlier {
            None => form.choice(label::KIND, kinds.into(), asks.into()),
            Some(_) => form,
        };
        self.ask_for(form, Command::Comment { id, comment })
    }
}
