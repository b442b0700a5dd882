//! Stopping loops, sending them on, and working in their worktrees.

use std::path::PathBuf;

use super::decide::names;
use super::detail::Tab;
use super::dialog::{AS_CONFIGURED, REPEATS, label};
use super::{App, Draft, Effect, KeyResult};
use crate::deck::{Rerun, split_id};
use crate::ids::TaskId;
use crate::task::{RerunFrom, Row, Status, WorktreeState};
use crate::text::count;
use crate::tui::commands::Command;
use crate::tui::form::{Form, Tone};
use crate::tui::keys::Action;
use crate::tui::view::Item;

const MORE_ROUNDS: u32 = 2;

fn optional(names: &[String]) -> Vec<String> {
    [&[AS_CONFIGURED.to_owned()], names].concat()
}

impl App {
    /// The marked tasks that `fits` accepts; in an opened task, only that one.
    pub(super) fn targets(
        &self,
        fits: fn(Status) -> bool,
        otherwise: &str,
    ) -> Result<Vec<&Row>, String> {
        let all = match self.opened {
            true => self.board.selected().into_iter().collect(),
            false => self.board.targets(),
        };
        let fitting: Vec<_> = all.iter().copied().filter(|row| fits(row.status)).collect();
        let why = match all.as_slice() {
            _ if !fitting.is_empty() => return Ok(fitting),
            [] => "There is no task to do that to".to_owned(),
            [row] => format!("{} is {}: {otherwise}", row.id, row.status.label()),
            _ => format!("Among the marked tasks, {otherwise}"),
        };
        Err(match self.hidden_marks() {
            Some(hidden) => format!("{why}\n{hidden}"),
            None => why,
        })
    }

    /// Names the marked tasks that a key applies to although they are not in the list.
    pub(super) fn hidden_marks(&self) -> Option<String> {
        let hidden = self.board.hidden_marks();
        (!self.opened && !hidden.is_empty())
            .then(|| format!("Marked, and hidden by the filter: {}", names(&hidden)))
    }

    pub(super) fn kill(&mut self) -> KeyResult {
        let rows = self.targets(Status::is_killable, "there is nothing to kill")?;
        let (what, which) = subject(&rows);
        let form = Form::new(format!("Kill {what}?"), "kill")
            .say(Tone::Plain, which)
            .say(
                Tone::Quiet,
                "The agents stop now. The work is kept, and can be resumed.",
            )
            .warn(self.hidden_marks());
        let command = Command::Kill(ids(&rows));
        self.ask_for(form, command)
    }

    pub(super) fn resume(&mut self, with_options: bool) -> KeyResult {
        let resumable = self.targets(Status::may_resume, "there is nothing to resume");
        let queued = self.targets(|status| status == Status::Queued, "");
        if let (Err(_), Ok(rows), false) = (&resumable, queued, with_options) {
            if let Some(row) = rows.iter().find(|row| self.waits_for_another(row)) {
                let edit = self.settings.keys.name(Action::EditTask);
                let others = row.waits_for.join(", ");
                return Err(format!(
                    "{} comes after {others}; {edit} changes that",
                    row.id
                ));
            }
            let (what, which) = subject(&rows);
            let form = Form::new(format!("Start {what} now?"), "start")
                .say(Tone::Plain, which)
                .say(Tone::Quiet, "That goes past limits.max_parallel.")
                .warn(self.hidden_marks());
            return self.ask_for(form, Command::StartNow(ids(&rows)));
        }
        let mut rows = resumable?;
        if rows.iter().any(|row| row.status.is_resumable()) {
            rows.retain(|row| row.status.is_resumable());
        }
        let (what, which) = subject(&rows);
        let only_selected = ids(&rows) == self.selected.as_slice();
        let command = Command::Resume {
            ids: ids(&rows),
            rounds: with_options.then_some(MORE_ROUNDS),
            note: None,
        };
        if only_selected && !with_options {
            self.send_command(command);
            return Ok(());
        }
        let mut form = match with_options {
            true => Form::new(format!("More rounds for {what}"), "resume"),
            false => Form::new(format!("Resume {what}?"), "resume"),
        };
        if !only_selected {
            form = form.say(Tone::Plain, which).warn(self.hidden_marks());
        }
        if !with_options {
            return self.ask_for(form, command);
        }
        let form = form
            .input(label::ROUNDS, 1, &MORE_ROUNDS.to_string())
            .input(
                label::NOTE,
                3,
                "Anything that the fixer should know (optional)",
            );
        self.ask_for(form, command)
    }

    fn waits_for_another(&self, row: &Row) -> bool {
        let other = |id| {
            self.board
                .get(&format!("{}{id}", split_id(&row.id).0).into())
        };
        (row.waits_for.iter()).any(|id| other(id).is_none_or(|it| it.status != Status::Merged))
    }

    pub(super) fn rerun(&mut self) -> KeyResult {
        let agents = optional(&self.repositories.choices(self.selected.as_ref()).agents);
        let detail = self.detail()?;
        let task = &detail.task;
        let running = task.status == Status::Running;
        if !running {
            task.check_steerable()?;
        }
        let (round, _) = task.rerun_target(detail.chosen_round(), RerunFrom::Start)?;
        let rounds = (1..=task.last_round_number().max(round)).map(|it| it.to_string());
        let then = ["stop after that round", "go on with the loop"];
        let form = Form::new(format!("Re-run a round of {}", task.id()), "re-run");
        let form = match running {
            true => form.say(Tone::Warning, "It is running, and will be stopped first."),
            false => form,
        };
        let form = form
            .say(
                Tone::Quiet,
                "That round and any later ones are kept, as superseded.",
            )
            .choice(label::ROUND, rounds.collect(), round as usize - 1)
            .choice(
                label::REPEAT,
                REPEATS.map(|(name, _)| name.to_owned()).into(),
                0,
            )
            .choice(label::AGENT, agents, 0)
            .choice(label::THEN, then.map(str::to_owned).into(), 0)
            .input(label::NOTE, 3, "What to do differently (optional)");
        let id = task.id().to_owned();
        let how = Rerun {
            round: Some(round),
            from: RerunFrom::Start,
            agent: None,
            note: None,
            keep_going: false,
        };
        self.ask_for(form, Command::Rerun { id, how })
    }

    /// The finding or criterion under the cursor.
    pub(super) fn item(&self) -> Option<&Item> {
        let has_cursor = self.opened && matches!(self.tab, Tab::Findings | Tab::Criteria);
        self.detail.as_ref().filter(|_| has_cursor)?.panes[self.tab as usize].item()
    }

    pub(super) fn dismiss(&mut self) -> KeyResult {
        let item = self
            .item()
            .and_then(|item| Some((item.id.clone()?, item.text.clone())));
        let detail = self.detail()?;
        let task = &detail.task;
        if detail.other_attempt().is_some() {
            return Err("That is another attempt's; choose that attempt first".to_owned());
        }
        let (subject, text) =
            item.ok_or("Open the Findings or the Criteria, and choose one to dismiss")?;
        let id = task.id().to_owned();
        let is_set_aside = subject
            .parse()
            .is_ok_and(|finding| task.is_set_aside(finding));
        if is_set_aside || task.dismissal_notes.contains_key(&subject) {
            self.send_command(Command::Restore { id, subject });
            return Ok(());
        }
        let form = Form::new(format!("Dismiss {subject}"), "dismiss")
            .say(Tone::Plain, text)
            .say(
                Tone::Quiet,
                "It no longer blocks, and later agents are given your reason.",
            )
            .input(label::REASON, 2, "Why does it not apply?");
        let reason = String::new();
        self.ask_for(
            form,
            Command::Dismiss {
                id,
                subject,
                reason,
            },
        )
    }

    fn worktree(&mut self) -> Result<PathBuf, String> {
        let task = &self.detail()?.task;
        let gone = task.status.has_ended()
            || task.worktree == WorktreeState::Missing && task.steps.is_empty();
        let workspace = task.workspace.as_ref().filter(|_| !gone);
        let missing = || {
            format!(
                "{} is {}: it has no worktree",
                task.id(),
                task.status.label()
            )
        };
        Ok(workspace.ok_or_else(missing)?.path.clone())
    }

    pub(super) fn edit(&mut self) -> KeyResult {
        let on_diff = self.opened && self.tab == Tab::Diff;
        let item = self.item().and_then(|item| item.place.clone());
        let detail = self.detail()?;
        if let Some(plan) = detail
            .task
            .plan
            .as_ref()
            .filter(|_| detail.task.waits_with_plan())
        {
            let effect =
                Effect::EditText(Draft::Plan(detail.task.id().to_owned()), plan.text.clone());
            self.effects.push(effect);
            return Ok(());
        }
        let line = detail
            .diff
            .as_ref()
            .filter(|_| on_diff)
            .and_then(|diff| diff.view.cursor());
        let file = line.map(|place| place.file).or(item.map(|(file, _)| file));
        let worktree = self.worktree()?;
        self.effects
            .push(Effect::Editor(worktree, file.unwrap_or_default().into()));
        Ok(())
    }

    pub(super) fn shell(&mut self) -> KeyResult {
        let worktree = self.worktree()?;
        self.effects.push(Effect::Shell(worktree));
        Ok(())
    }

    pub(super) fn quit(&mut self, to_others: bool) -> KeyResult {
        let asking = self
            .asking
            .iter()
            .map(|(_, place)| format!("The answer about {}", place.name()));
        let drafts = self.drafts.names().map(|it| format!("Your draft of {it}"));
        let lost = Vec::from_iter(asking.chain(drafts).map(|it| format!("{it} will be lost")));
        let effect = Effect::Quit { to_others };
        if lost.is_empty() {
            self.effects.push(effect);
            return Ok(());
        }
        let form = match to_others {
            true => Form::new("Change the repositories?", "change"),
            false => Form::new("Quit?", "quit"),
        };
        self.ask_to(form.warn(lost), effect)
    }
}

pub fn ids(rows: &[&Row]) -> Vec<TaskId> {
    rows.iter().map(|row| row.id.clone()).collect()
}

/// A few words for a title, and a line that says which tasks are meant.
fn subject(rows: &[&Row]) -> (String, String) {
    match rows {
        [row] => (row.id.to_string(), row.title.clone()),
        _ => (count(rows.len(), "task"), names(rows)),
    }
}
