//! A form together with what it is for, from its keys to the answer of the verb.

use crossterm::event::KeyEvent;

use super::backlog::{read_edit, read_new_task};
use super::{App, Draft, Effect, KeyResult, Overlay};
use crate::deck::{Approve, Rerun};
use crate::store::CommentKind;
use crate::task::{RemedyKind, RerunFrom};
use crate::text::count;
use crate::tui::commands::{Command, Done, Whom};
use crate::tui::form::Form;
use crate::tui::keys::Action;
use crate::tui::view::Pane;

/// The labels of fields, by which their values are read back.
pub mod label {
    pub const TASK: &str = "Task";
    pub const CRITERIA: &str = "Criteria";
    pub const PRESET: &str = "Preset";
    pub const BASE: &str = "Base";
    pub const AFTER: &str = "After";
    pub const ISSUE: &str = "Issue";
    pub const FILE: &str = "File";
    pub const BRANCH: &str = "Branch";
    pub const REASON: &str = "Reason";
    pub const COMMENT: &str = "Comment";
    pub const NOTE: &str = "Note";
    pub const ROUND: &str = "Round";
    pub const ROUNDS: &str = "More rounds";
    pub const REPEAT: &str = "Repeat";
    pub const AGENT: &str = "Agent";
    pub const THEN: &str = "Then";
    pub const REMEDY: &str = "Remedy";
    pub const ATTEMPT: &str = "Attempt";
    pub const ATTEMPTS: &str = "Attempts";
    pub const MESSAGE: &str = "Message";
    pub const WHOM: &str = "For";
    pub const KIND: &str = "It is";
    pub const REPOSITORY: &str = "Repository";
    pub const PATHS: &str = "Paths";
    pub const FINDING: &str = "Finding";
    pub const PRIORITY: &str = "Priority";
    pub const ID: &str = "Id";
    pub const KEY: &str = "Key";
    pub const RED_BASE: &str = "Red base";
    pub const SPLIT: &str = "Split";
    pub const DRY_RUN: &str = "Dry run";
    pub const CONFLICTS: &str = "Conflicts";
    pub const ON: &str = "On";
    pub const LESSONS: &str = "Lessons";
}

/// The first option of a choice that may be left alone.
pub const AS_CONFIGURED: &str = "as configured";
pub const REPEATS: [(&str, RerunFrom); 3] = [
    ("the whole round", RerunFrom::Start),
    ("its review", RerunFrom::Review),
    ("its gate and review", RerunFrom::Gate),
];

pub enum Purpose {
    /// The form's fields complete it.
    Command(Command),
    Effect(Effect),
}

impl Purpose {
    fn moves_a_base(&self) -> bool {
        matches!(
            self,
            Self::Command(Command::Approve { .. } | Command::ApproveAll(_) | Command::Undo(_))
        )
    }
}

pub struct Dialog {
    pub form: Form,
    purpose: Purpose,
    sent: Option<Command>,
}

impl App {
    fn ask(&mut self, mut form: Form, purpose: Purpose) -> KeyResult {
        self.drafts.restore(&purpose, &mut form);
        let sent = None;
        self.overlay = Some(Overlay::Dialog(Box::new(Dialog {
            form,
            purpose,
            sent,
        })));
        Ok(())
    }

    pub(super) fn ask_for(&mut self, form: Form, command: Command) -> KeyResult {
        self.ask(form, Purpose::Command(command))
    }

    pub(super) fn ask_to(&mut self, form: Form, effect: Effect) -> KeyResult {
        self.ask(form, Purpose::Effect(effect))
    }

    pub(super) fn dialog_key(&mut self, action: Option<Action>, key: KeyEvent) -> KeyResult {
        let Some(Overlay::Dialog(mut dialog)) = self.overlay.take() else {
            return Ok(());
        };
        let form = &mut dialog.form;
        match action {
            Some(Action::Cancel | Action::No) => {
                let waiting = form.waiting;
                if self.drafts.keep(&dialog.purpose, dialog.form, dialog.sent) && !waiting {
                    self.tell("Your text is kept for when you open this form again");
                }
                return Ok(());
            }
            _ if form.waiting => {}
            // Neither Enter, too often pressed once more than was meant, nor a word that has a
            // `y` in it may confirm.
            None | Some(Action::Send | Action::NewLine | Action::EditField)
                if form.is_question() && !form.has_use_for(key) =>
            {
                let yes = self.settings.keys.name(Action::Yes);
                let why = format!("Only {yes} confirms, so the question was cancelled");
                self.overlay = Some(Overlay::Refusal(why));
                return Ok(());
            }
            Some(Action::Yes) if dialog.purpose.moves_a_base() && self.presence.typed > 1 => {
                let yes = self.settings.keys.name(Action::Yes);
                form.error = Some(format!(
                    "That came as fast as typing. Read this, then press {yes}."
                ));
            }
            Some(Action::Send | Action::Yes) => match self.send(&mut dialog) {
                Ok(()) if !dialog.form.waiting => return Ok(()),
                sent => dialog.form.error = sent.err(),
            },
            Some(Action::NextField) => form.move_focus(1),
            Some(Action::PreviousField) => form.move_focus(-1),
            Some(Action::NewLine) => form.new_line(),
            Some(Action::EditField) => {
                let text = form.focused_input().map(|input| input.text());
                (self.effects).extend(text.map(|text| Effect::EditText(Draft::Field, text)));
            }
            _ => form.key(key),
        }
        self.overlay = Some(Overlay::Dialog(dialog));
        Ok(())
    }

    fn send(&mut self, dialog: &mut Dialog) -> KeyResult {
        match &dialog.purpose {
            Purpose::Effect(effect) => self.effects.push(effect.clone()),
            Purpose::Command(command) => {
                let command = completed(command.clone(), &dialog.form)?;
                dialog.form.waiting =
                    !dialog.form.is_question() && !matches!(command, Command::Comment { .. });
                dialog.sent = Some(command.clone());
                self.send_command(command);
            }
        }
        Ok(())
    }

    pub(super) fn send_command(&mut self, command: Command) {
        match &command {
            Command::Approve { id, .. } => self.tell(format!("Landing {id}…")),
            Command::ApproveAll(all) => self.tell(format!("Landing {}…", count(all.len(), "task"))),
            Command::Comment { id, comment } => {
                comment.put_in(self.comments.entry(id.clone()).or_default());
                let asks = comment.is_question() && !comment.text.is_empty();
                self.asking
                    .extend(asks.then(|| (id.clone(), comment.place.clone())));
            }
            Command::Kill(ids) => self.tell(format!("Stopping {}…", ids.join(", "))),
            _ => {}
        }
        if let Command::Approve { .. }
        | Command::ApprovePlan { .. }
        | Command::Reject { .. }
        | Command::Discard { .. } = command
        {
            self.board.remember_order();
        }
        for id in command.tasks() {
            self.board.marked.remove(id);
        }
        self.effects.push(Effect::Command(command));
    }

    pub(super) fn finish(&mut self, command: &Command, done: Done) -> KeyResult {
        if let Command::Comment { id, comment } = command {
            let asked = self
                .asking
                .iter()
                .position(|it| it.0 == *id && it.1 == comment.place);
            asked
                .filter(|_| comment.is_question())
                .map(|at| self.asking.remove(at));
            let (report, comments) = (done?, self.comments.entry(id.clone()).or_default());
            if let Some(answered) = report.answered.filter(|_| comments.contains(comment)) {
                answered.put_in(comments);
                self.tell(report.text);
            }
            return Ok(());
        }
        if let Some(Overlay::Dialog(dialog)) = &mut self.overlay
            && dialog.sent.take_if(|sent| sent == command).is_some()
        {
            match done {
                Ok(_) => self.overlay = None,
                Err(why) => {
                    (dialog.form.waiting, dialog.form.error) = (false, Some(why));
                    return Ok(());
                }
            }
        }
        let kept = self.drafts.settle(command, done.is_err());
        let mut report = done.map_err(|why| match kept {
            true => format!("{why}\nYour text is kept for when you open the form again"),
            false => why,
        })?;
        if !report.outcomes.is_empty() {
            let outcomes = std::mem::take(&mut report.outcomes);
            let page = Overlay::Outcomes(report.text.clone(), outcomes, Pane::default());
            self.overlay.get_or_insert(page);
        }
        if let Some(id) = report.landed.take() {
            let undo = self.settings.keys.name(Action::Undo);
            let what = match command {
                Command::ApproveAll(_) => &id,
                _ => "it",
            };
            report.text = format!("{}; {undo} takes {what} back", report.text);
            self.last_landed = Some(id);
        } else if let Command::Undo(_) = command {
            self.last_landed = None;
        }
        match command {
            Command::Approve { id, .. } => drop(self.comments.remove(id)),
            Command::Reject { id, comments, .. } => {
                self.comments
                    .entry(id.clone())
                    .or_default()
                    .retain(|it| !comments.contains(it));
            }
            Command::Forget(id) => self.board.update(vec![(id.clone(), None)]),
            _ => {}
        }
        if let Some(row) = report.added {
            // Only while nothing else is under way: a selection must not move under a key.
            let follow = self.overlay.is_none() && !self.opened;
            let id = row.id.clone();
            if self.board.get(&id).is_none() {
                self.board.update(vec![(id.clone(), Some(*row))]);
            }
            if follow {
                self.board.select(&id);
            }
        }
        self.tell(report.text);
        Ok(())
    }

    pub(super) fn edited(&mut self, draft: Draft, text: String) {
        match (draft, &mut self.overlay) {
            (Draft::Plan(id), _) => self.send_command(Command::EditPlan { id, text }),
            (Draft::Field, Some(Overlay::Dialog(dialog))) => {
                if let Some(input) = dialog.form.focused_input() {
                    input.set(&text);
                }
            }
            (Draft::Field, _) => {}
        }
    }
}

/// Fills a command in from its form.
fn completed(mut command: Command, form: &Form) -> Result<Command, String> {
    let chosen = |label| form.text(label).filter(|option| option != AS_CONFIGURED);
    let resolve = !form.ticked(label::CONFLICTS).is_empty();
    match &mut command {
        Command::Approve { how, .. } => how.resolve = resolve,
        Command::ApproveAll(all) => all.iter_mut().for_each(|it| it.1.resolve = resolve),
        _ => {}
    }
    match &mut command {
        Command::Add(task) => **task = read_new_task(task, form)?,
        Command::Edit { id, change } => *change = read_edit(id, change, form)?,
        Command::Tell {
            text,
            whom,
            then_resume,
            ..
        } => {
            *text = form.text(label::MESSAGE).unwrap_or_default();
            let is_chosen = |it: &Whom| Some(it.name()) == form.text(label::WHOM).as_deref();
            *whom = Whom::ALL.into_iter().find(is_chosen).unwrap_or(*whom);
            *then_resume &= form.chosen(label::THEN) == 0;
        }
        Command::SetCommitMessage { text, .. } => {
            *text = form.text(label::MESSAGE).unwrap_or_default()
        }
        Command::Comment { comment, .. } => {
            comment.text = form.text(label::COMMENT).unwrap_or_default();
            if form.text(label::KIND).is_some() {
                comment.kind = match form.chosen(label::KIND) {
                    0 => CommentKind::Change,
                    _ => CommentKind::Question { answer: None },
                };
            }
        }
        Command::Approve {
            how: Approve { lessons, .. },
            ..
        }
        | Command::Discard { lessons, .. } => {
            let ticked = form.ticked(label::LESSONS).into_iter();
            *lessons = ticked.map(|at| lessons[at].clone()).collect();
        }
        Command::Reject { reasons, .. } => {
            reasons.splice(..0, form.text(label::REASON));
        }
        Command::Resume { rounds, note, .. } => {
            let number = |text: String| text.parse().ok().filter(|&rounds: &u32| rounds > 0);
            let typed = form.text(label::ROUNDS).map(number);
            let typed = typed.map(|it| it.ok_or("More rounds must be a number, 1 or more"));
            *rounds = typed.transpose()?.or(*rounds);
            *note = form.text(label::NOTE);
        }
        Command::Rerun { how, .. } => {
            *how = Rerun {
                round: Some(form.chosen(label::ROUND) as u32 + 1),
                from: REPEATS[form.chosen(label::REPEAT)].1,
                agent: chosen(label::AGENT),
                note: form.text(label::NOTE),
                keep_going: form.chosen(label::THEN) == 1,
            };
        }
        Command::Rescue { with, .. } => {
            let mut kinds = RemedyKind::ALL.into_iter();
            let named = kinds.find(|it| Some(it.name()) == form.text(label::REMEDY).as_deref());
            *with = named.unwrap_or(*with);
        }
        Command::Choose { attempt, .. } => {
            let number = form.text(label::ATTEMPT).and_then(|it| it.parse().ok());
            *attempt = number.unwrap_or(*attempt);
        }
        Command::Dismiss { reason, .. } => *reason = form.text(label::REASON).unwrap_or_default(),
        _ => {}
    }
    Ok(command)
}
