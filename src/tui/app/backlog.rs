//! Adding tasks, and changing what they ask for and when they start.

use super::dialog::{AS_CONFIGURED, label};
use super::{App, KeyResult};
use crate::deck::split_id;
use crate::ids::TaskId;
use crate::task::{Amendment, Status};
use crate::text::one_line;
use crate::tui::commands::{Command, NewTask};
use crate::tui::form::{Form, Tone};

impl App {
    pub(super) fn new_task(&mut self) -> KeyResult {
        if self.repositories.all.is_empty() {
            return Err("Go to a repository, and run `loopdeck` there".to_owned());
        }
        let nearest = self.repositories.nearest(self.selected.as_ref());
        let choices = self.repositories.choices(self.selected.as_ref());
        let all = &self.repositories.all;
        let mut presets = vec![AS_CONFIGURED.to_owned()];
        for name in all.values().flat_map(|it| &it.choices.presets) {
            presets.extend((!presets.contains(name)).then(|| name.clone()));
        }
        let mut form = Form::new("New task", "add")
            .input(
                label::TASK,
                4,
                "What should be done? The first line is its title.",
            )
            .input(
                label::CRITERIA,
                3,
                "What must be true afterwards, one to a line",
            );
        let mut base = choices.base.or(choices.branch).unwrap_or_default();
        if self.repositories.is_all {
            let names = all.keys().map(|it| it.trim_end_matches('/').to_owned());
            let at = all.keys().position(|it| *it == nearest).unwrap_or(0);
            form = form.choice(label::REPOSITORY, names.collect(), at);
            base = "the branch to start from and land on".to_owned();
        }
        let form = form
            .choice(label::PRESET, presets, 0)
            .input(label::BASE, 1, &base)
            .input(label::AFTER, 1, "tasks that must land first")
            .input(label::ON, 1, "a task to build on, before it has landed")
            .input(
                label::ISSUE,
                1,
                "or take the task from a GitHub issue: its number",
            )
            .input(label::FILE, 1, "or from a task file or a backlog: its path")
            .input(label::BRANCH, 1, "or review work that exists: its branch")
            .input(
                label::PATHS,
                1,
                "or review files of the base: paths, with commas",
            )
            .input(
                label::FINDING,
                1,
                "or mend a finding of another task: ID:F3",
            )
            .input(
                label::ATTEMPTS,
                1,
                "how many implementers work side by side",
            )
            .input(label::PRIORITY, 1, "0; higher starts first")
            .input(label::ID, 1, "made from the title")
            .input(label::KEY, 1, "add nothing if a task has this key")
            .tick(label::RED_BASE, "the task is to mend a failing base")
            .tick(label::SPLIT, "make a task of each open item in the file")
            .tick(label::DRY_RUN, "only show what would be added");
        self.ask_for(form, Command::Add(Box::default()))
    }

    pub(super) fn follow_up(&mut self) -> KeyResult {
        let item = self
            .item()
            .and_then(|it| Some((it.id.clone()?, it.text.clone())));
        let item = item.filter(|(id, _)| id.starts_with('F'));
        let (finding, title) = item.ok_or("Open the Findings, and choose one to make a task of")?;
        let detail = self.detail()?;
        if detail.other_attempt().is_some() || detail.is_superseded() {
            return Err("That finding is about code that will not land".to_owned());
        }
        let (task, (repository, own)) = (&detail.task, split_id(detail.task.id()));
        let starts = match task.status {
            Status::Merged => "It starts when a slot is free.".to_owned(),
            _ => format!("It starts once {own} has landed."),
        };
        let new = NewTask {
            repository: repository.to_owned(),
            finding: Some(format!("{own}:{finding}")),
            ..NewTask::default()
        };
        let form = Form::new(format!("Make a task of {finding}"), "add")
            .say(Tone::Plain, title)
            .say(Tone::Quiet, starts)
            .input(label::TASK, 3, "Anything to add? (optional)")
            .input(label::PRIORITY, 1, "0; higher starts first");
        self.ask_for(form, Command::Add(Box::new(new)))
    }

    pub(super) fn edit_task(&mut self) -> KeyResult {
        let task = &self.detail()?.task;
        task.check_amendable()?;
        let criteria = Vec::from_iter(task.criteria.iter().map(|it| one_line(&it.text)));
        let mut form = Form::new(format!("Edit {}", task.id()), "save");
        form = match task.status {
            Status::Ready => form.say(Tone::Quiet, "New text or criteria send it back to review."),
            Status::Running => form.say(
                Tone::Quiet,
                "New text or criteria start its step again, on its edits.",
            ),
            _ => form,
        };
        form = form
            .input(label::TASK, 6, "What should be done?")
            .filled(&task.spec.text)
            .input(
                label::CRITERIA,
                4,
                "What must be true afterwards, one to a line",
            )
            .filled(&criteria.join("\n"))
            .input(label::PRIORITY, 1, "0; higher starts first")
            .filled(
                &Some(task.spec.priority)
                    .filter(|it| *it != 0)
                    .map_or(String::new(), |it| it.to_string()),
            );
        if task.head.is_none() {
            form = (form.input(label::AFTER, 1, "tasks that must land first"))
                .filled(&task.spec.after.join(" "));
        }
        let (id, change) = (task.id().to_owned(), task.amendable());
        self.ask_for(form, Command::Edit { id, change })
    }
}

fn items(form: &Form, label: &str, apart: &[char]) -> Vec<String> {
    let text = form.text(label).unwrap_or_default();
    let items = text.split(apart).map(str::trim).filter(|it| !it.is_empty());
    items.map(str::to_owned).collect()
}

/// They may be typed as the board shows them.
fn after(form: &Form, repository: &str) -> Vec<TaskId> {
    let own = |id: String| id.strip_prefix(repository).unwrap_or(&id).into();
    items(form, label::AFTER, &[',', ' '])
        .into_iter()
        .map(own)
        .collect()
}

fn priority(form: &Form) -> Result<Option<i32>, &'static str> {
    let typed = form
        .text(label::PRIORITY)
        .map(|text| text.parse())
        .transpose();
    typed.map_err(|_| "Priority must be a whole number")
}

/// `known` holds what the form has no field for.
pub fn read_new_task(known: &NewTask, form: &Form) -> Result<NewTask, String> {
    let attempts = form
        .text(label::ATTEMPTS)
        .map(|text| text.parse())
        .transpose();
    let repository = form
        .text(label::REPOSITORY)
        .map_or(known.repository.clone(), |name| name + "/");
    Ok(NewTask {
        text: form.text(label::TASK),
        criteria: items(form, label::CRITERIA, &['\n']),
        preset: form.text(label::PRESET).filter(|it| it != AS_CONFIGURED),
        attempts: attempts.map_err(|_| "Attempts must be a number, 1 or more")?,
        base: form.text(label::BASE),
        after: after(form, &repository),
        on: form
            .text(label::ON)
            .map(|id| id.strip_prefix(&repository).unwrap_or(&id).into()),
        priority: priority(form)?,
        id: form.text(label::ID).map(TaskId::from),
        key: form.text(label::KEY),
        red_base: !form.ticked(label::RED_BASE).is_empty(),
        split: !form.ticked(label::SPLIT).is_empty(),
        dry_run: !form.ticked(label::DRY_RUN).is_empty(),
        issue: form.text(label::ISSUE),
        file: form.text(label::FILE),
        branch: form.text(label::BRANCH),
        paths: items(form, label::PATHS, &[',']),
        finding: form.text(label::FINDING).or(known.finding.clone()),
        repository,
    })
}

/// Only the fields that were typed in, since a form cannot show every text exactly.
pub fn read_edit(id: &TaskId, was: &Amendment, form: &Form) -> Result<Amendment, String> {
    let as_stored = |line: String| {
        let same = was
            .criteria
            .iter()
            .flatten()
            .find(|it| one_line(it) == line);
        same.cloned().unwrap_or(line)
    };
    let criteria = || {
        items(form, label::CRITERIA, &['\n'])
            .into_iter()
            .map(as_stored)
            .collect()
    };
    Ok(Amendment {
        text: (form.has_changed(label::TASK)).then(|| form.text(label::TASK).unwrap_or_default()),
        criteria: form.has_changed(label::CRITERIA).then(criteria),
        after: (form.has_changed(label::AFTER)).then(|| after(form, split_id(id).0)),
        priority: (form.has_changed(label::PRIORITY)).then_some(priority(form)?.unwrap_or(0)),
    })
}
