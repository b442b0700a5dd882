//! Approving, undoing, rejecting and discarding. The task says what is allowed; this decides only
//! when to ask first.

use super::detail::Tab;
use super::dialog::label;
use super::{App, KeyResult};
use crate::deck::{Approve, split_id};
use crate::runner::landing_commit;
use crate::task::{Commit, Reason, Row, Status, Strategy, Task, short};
use crate::text::count;
use crate::tui::board::is_missing;
use crate::tui::commands::Command;
use crate::tui::diff::{Comment, LoadState};
use crate::tui::form::{Form, Tone};
use crate::tui::keys::Action;
use crate::tui::settings::Choices;
use crate::tui::view::verdict::proposed_lessons;

impl App {
    /// `with_lessons` asks even where one key would do.
    pub(super) fn approve(&mut self, with_lessons: bool) -> KeyResult {
        if !self.opened && !self.board.marked.is_empty() {
            return self.approve_marked();
        }
        let on_diff = self.tab == Tab::Diff && !self.areas.detail.is_empty();
        let again = self.settings.keys.name(Action::Diff);
        let choose = self.settings.keys.name(Action::Choose);
        let (resume, typed) = (self.settings.keys.name(Action::Resume), self.presence.typed);
        let forecast = self.board.selected().map(|row| self.conflicts_of(row, &[]));
        let Choices { lag, merge, .. } = self.repositories.choices(self.selected.as_ref());
        let (comments, opened, shows_panel) =
            (self.requests().len(), self.opened, self.shows_panel);
        let detail = self.detail()?;
        let task = &detail.task;
        let id = task.id().to_owned();
        let merge = merge.get(&task.spec.preset).unwrap_or(&task.policy.merge);
        if task.waits_with_plan() {
            let form = Form::new(format!("Approve the plan of {id}?"), "approve");
            let form = form.say(Tone::Plain, "The implementer starts on it at once.");
            let text = task.plan.as_ref().map(|plan| plan.text.clone());
            let text = text.unwrap_or_default();
            return self.ask_for(form, Command::ApprovePlan { id, text });
        }
        if detail.is_superseded() {
            return Err("A superseded round cannot land".to_owned());
        }
        if detail.other_attempt().is_some() {
            return Err(format!(
                "This attempt is not the chosen one; {choose} chooses it"
            ));
        }
        let last = (!task.is_at_last_round()).then(|| task.last_round_number());
        let chosen = detail.chosen_round().or(last);
        let round = task.approvable(chosen, None, true)?;
        let force = task.approvable(chosen, None, false).is_err();
        if task.has_hand_edits && chosen.is_none() {
            return Err(format!(
                "Not landed: {id} has edits that nobody has reviewed; {resume} has them reviewed"
            ));
        }
        let mut doubts = task.cautions_for(round);
        let conflicts = forecast.flatten();
        let may_conflict =
            conflicts.is_some() || task.status == Status::Attention(Reason::Conflict);
        doubts.extend(conflicts);
        // Where it is fetched, the landing is made on what the upstream has.
        let lag = lag.filter(|it| it.branch == task.spec.base);
        doubts.extend(
            lag.filter(|it| it.ahead > 0 || !merge.fetches())
                .map(|it| it.to_string()),
        );
        let mut loading = false;
        if on_diff {
            let diff = detail.diff.as_ref().ok_or("The diff is still loading")?;
            match diff.view.load_state() {
                _ if diff.outdated || diff.view.source().to != round.commit.id => {
                    return Err(format!(
                        "Not landed: {id} has moved on from this commit; {again} shows the new one"
                    ));
                }
                LoadState::Failed(why) => {
                    return Err(format!("Not landed: the diff did not load: {why}"));
                }
                _ if diff.no_room => doubts.push("there is no room to show the diff".to_owned()),
                _ if !diff.seen => return Err("Not landed: the diff is still loading".to_owned()),
                state => loading = *state == LoadState::Loading && typed <= 1,
            }
            if diff.view.source().from != round.commit.merge_base {
                doubts.push("only a part of the change is on screen; all of it lands".to_owned());
            }
        }
        if force {
            doubts.insert(
                0,
                match round.blocking_count() {
                    Some(blocking @ 1..) => {
                        format!("round {} is not clean: {blocking} blocking", round.number)
                    }
                    _ => format!("round {} is not clean", round.number),
                },
            );
        }
        if comments > 0 {
            doubts.push(format!(
                "{} of yours will be dropped",
                count(comments, "unsent comment")
            ));
        }
        if with_lessons && proposed_lessons(task).is_empty() {
            return Err(format!("{id} proposes no lessons"));
        }
        let plain = doubts.is_empty() && task.row().is_plainly_ready() && chosen.is_none();
        let report = task.report_until(round.number);
        let is_all_shown = on_diff && opened && (report.is_none() || shows_panel);
        let at_once = is_all_shown && plain && !with_lessons && typed <= 1;

        let title = match merge.strategy {
            Strategy::Pr if task.pull_request.is_some() => {
                format!("Push {id} to its pull request?")
            }
            _ if merge.pushes() => {
                format!("Land {id} on {}, and push it?", task.spec.base)
            }
            Strategy::Pr => format!("Open a pull request for {id}?"),
            _ => format!("Land {id} on {}?", task.spec.base),
        };
        let size = round.reviewed.as_ref().map(|it| format!(", {}", it.size));
        let what = format!(
            "Round {}, commit {}{}",
            round.number,
            short(&round.commit.id),
            size.unwrap_or_default()
        );
        let form = Form::new(title, if force { "land anyway" } else { "land" });
        let written = task
            .commit_message
            .as_ref()
            .and_then(|(_, text)| text.lines().next());
        let written = written.map(|it| format!("Your commit message: {it}"));
        let form = form
            .say(Tone::Plain, written.unwrap_or(task.spec.title.clone()))
            .say(Tone::Quiet, what);
        let refuted = Some(task.refuted(round).len()).filter(|it| *it > 0);
        let refuted = refuted.map(|it| format!("{} refuted", count(it, "finding")));
        let evidence = round.proved_in_words().into_iter().chain(refuted);
        let form = evidence.fold(form, |form, said| form.say(Tone::Plain, said));
        let form = report.into_iter().fold(form.warn(doubts), |form, report| {
            let form = form.say(
                Tone::Quiet,
                "The implementer's own claim, which nobody has checked:",
            );
            form.say(Tone::Quoted, report)
        });
        let (form, lessons) = offer_lessons(
            offer_to_resolve(form, may_conflict && chosen.is_none()),
            task,
        );
        let how = Approve {
            resolve: false,
            subject: None,
            commit: Some(round.commit.id.to_string()),
            round: chosen,
            force,
            lessons: if at_once { Vec::new() } else { lessons },
        };
        let command = Command::Approve { id, how };
        self.approve_when_loaded = loading && !with_lessons;
        match (loading, at_once) {
            (true, _) => self.tell("Waiting for the rest of the diff…"),
            (false, true) if typed > 0 => {
                self.lands_on_pause = true;
                self.tell("Landing…");
            }
            (false, true) => self.send_command(command),
            (false, false) => return self.ask_for(form, command),
        }
        Ok(())
    }

    pub(super) fn diff_progress(&mut self) -> KeyResult {
        let Some(diff) = self.detail.as_mut().and_then(|it| it.diff.as_mut()) else {
            return Ok(());
        };
        diff.arrived |= diff.view.poll();
        if *diff.view.load_state() != LoadState::Loading
            && std::mem::take(&mut self.approve_when_loaded)
        {
            return self.approve(false);
        }
        Ok(())
    }

    /// Only plainly ready tasks land in bulk: the others need to be looked at.
    fn approve_marked(&mut self) -> KeyResult {
        let marked = self.board.targets().into_iter();
        let (ready, others): (Vec<_>, Vec<_>) = marked.partition(|row| row.is_plainly_ready());
        let has_comments = |row: &&Row| {
            self.comments
                .get(&row.id)
                .into_iter()
                .flatten()
                .any(|it| !it.is_question())
        };
        let (commented, clean): (Vec<_>, Vec<_>) = ready.into_iter().partition(has_comments);
        let left_out = [
            (others, "as not ready or with cautions"),
            (commented, "for your unsent comments"),
        ];
        let left_out = left_out.iter().filter(|(rows, _)| !rows.is_empty());
        let left_out = left_out.map(|(rows, why)| format!("Left out, {why}: {}", names(rows)));
        let conflicts = Vec::from_iter(
            clean
                .iter()
                .filter_map(|row| self.conflicts_of(row, &clean)),
        );
        let may_conflict = !conflicts.is_empty();
        let lag = self.repositories.choices(self.selected.as_ref()).lag;
        let lag = lag.map(|it| it.to_string());
        let warnings: Vec<_> = conflicts
            .into_iter()
            .chain(left_out)
            .chain(self.hidden_marks())
            .chain(lag)
            .collect();
        if clean.is_empty() {
            return Err(format!(
                "No marked task can land in bulk\n{}",
                warnings.join("\n")
            ));
        }
        let tasks = count(clean.len(), "task");
        let pushes = clean.iter().any(|row| {
            let today = self
                .repositories
                .of_task(&row.id)
                .map(|it| &it.choices.merge);
            today
                .and_then(|it| it.get(&row.preset))
                .is_some_and(|it| it.pushes())
        });
        let title = match pushes {
            true => format!("Land and push {tasks}?"),
            false => format!("Land {tasks}?"),
        };
        let form = Form::new(title, "land")
            .say(Tone::Plain, names(&clean))
            .say(Tone::Quiet, "They land in this order. No diff is shown.")
            .warn(warnings);
        let approvals = clean.iter().filter_map(|row| {
            let how = Approve {
                commit: Some(row.head.as_ref()?.id.to_string()),
                ..Approve::default()
            };
            Some((row.id.clone(), how))
        });
        let command = Command::ApproveAll(approvals.collect());
        self.ask_for(offer_to_resolve(form, may_conflict), command)
    }

    /// Those that are forecast with its base, or with a task that lands along with it.
    fn conflicts_of(&self, row: &Row, along: &[&Row]) -> Option<String> {
        let prefix = split_id(&row.id).0;
        let matters = |name: &&String| {
            **name == row.base || along.iter().any(|it| *it.id == format!("{prefix}{name}"))
        };
        let others = Vec::from_iter(
            self.board
                .conflicts
                .get(&row.id)?
                .iter()
                .filter(matters)
                .cloned(),
        );
        (!others.is_empty()).then(|| format!("{} will conflict with {}", row.id, others.join(", ")))
    }

    pub(super) fn undo(&mut self) -> KeyResult {
        let selected = self.board.selected();
        if let Some(row) = selected.filter(|row| row.status == Status::Merging) {
            return Err(format!("{} has not landed yet", row.id));
        }
        if let Some(row) = selected.filter(|row| row.status == Status::Discarded) {
            self.send_command(Command::Undiscard(row.id.clone()));
            return Ok(());
        }
        let selected = selected.filter(|row| row.status == Status::Merged);
        let last = self.last_landed.as_ref().and_then(|id| self.board.get(id));
        let row = selected
            .or(last)
            .ok_or("Only a merged or a discarded task can be taken back")?;
        let command = Command::Undo(row.id.clone());
        // One that is pushed is refused, with the way to revert it.
        if selected.is_some() && self.tab == Tab::Diff || row.is_pushed {
            self.send_command(command);
            return Ok(());
        }
        let form = Form::new(format!("Take {} back off {}?", row.id, row.base), "undo");
        let form = form.say(
            Tone::Plain,
            "The base moves back, and the task waits for you again.",
        );
        self.ask_for(form, command)
    }

    pub(super) fn commit_message(&mut self) -> KeyResult {
        let mut task = self.detail()?.task.clone();
        task.check_amendable()?;
        let id = task.id().to_owned();
        task.spec.id = split_id(&id).1;
        let text = landing_commit(&task, task.chosen_round(None)?);
        let form = Form::new(format!("The commit message of {id}"), "save");
        let form = form.input(label::MESSAGE, 12, "").filled(&text);
        self.ask_for(form, Command::SetCommitMessage { id, text })
    }

    pub(super) fn reject(&mut self) -> KeyResult {
        let comments = self.requests();
        let task = &self.detail()?.task;
        let reasons: Vec<_> = comments.iter().map(|it| as_criterion(it, task)).collect();
        task.check_steerable()?;
        let id = task.id().to_owned();
        let (title, effect) = match task.waits_with_plan() {
            true => (
                format!("Reject the plan of {id}"),
                "The planner tries again with your reason.",
            ),
            false => {
                task.chosen_round(None)?;
                (
                    format!("Reject {id}"),
                    "Your reason and each comment become acceptance criteria.",
                )
            }
        };
        let form = Form::new(title, "send").say(Tone::Quiet, effect);
        let form = (reasons.iter()).fold(form, |form, reason| {
            form.say(Tone::Plain, format!("• {reason}"))
        });
        let hint = match reasons.is_empty() {
            true => "What must change?",
            false => "Anything more? (optional)",
        };
        self.ask_for(
            form.input(label::REASON, 3, hint),
            Command::Reject {
                id,
                reasons,
                comments,
            },
        )
    }

    pub(super) fn discard(&mut self) -> KeyResult {
        if let Some(row) = self.board.selected().filter(|it| is_missing(it)) {
            let form = Form::new("Take this repository off the list?", "forget");
            return self.ask_for(
                form.say(Tone::Plain, &row.title),
                Command::Forget(row.id.clone()),
            );
        }
        let undo = self.settings.keys.name(Action::Undo);
        let task = &self.detail()?.task;
        if task.status.has_ended() {
            task.check_steerable()?;
        }
        let id = task.id().to_owned();
        let form = Form::new(format!("Discard {id}?"), "discard")
            .say(Tone::Plain, &task.spec.title)
            .say(
                Tone::Quiet,
                format!("Its worktree and branch go. {undo} brings it back."),
            );
        let (form, lessons) = offer_lessons(form, task);
        self.ask_for(form, Command::Discard { id, lessons })
    }
}

fn offer_to_resolve(form: Form, may_conflict: bool) -> Form {
    match may_conflict {
        true => form.tick(
            label::CONFLICTS,
            "have them resolved, and land what is then clean",
        ),
        false => form,
    }
}

/// Adds an unticked box for each proposed lesson, and gives their ids.
fn offer_lessons(mut form: Form, task: &Task) -> (Form, Vec<String>) {
    let lessons = proposed_lessons(task);
    if !lessons.is_empty() {
        form = form.say(
            Tone::Quiet,
            "Tick the lessons that later tasks should be told.",
        );
    }
    for lesson in &lessons {
        form = form.tick(label::LESSONS, &lesson.text);
    }
    (form, lessons.iter().map(|it| it.id.clone()).collect())
}

/// The line is quoted too, because its number will have changed by the next review.
fn as_criterion(Comment { place, text, .. }: &Comment, task: &Task) -> String {
    let side = if place.removed { "removed line " } else { "" };
    let mut at = format!("{side}{}", place.name());
    let is_current = |head: &Commit| [&head.id, &head.merge_base].contains(&&place.commit);
    if !task.head.as_ref().is_some_and(is_current) {
        at += &match place.removed || task.commits().any(|it| it.id == place.commit) {
            true => format!(" of the earlier commit {}", short(&place.commit)),
            false => " of the unfinished work".to_owned(),
        };
    }
    match place.text.trim() {
        "" => format!("{at}: {text}"),
        code => format!("{at} (`{code}`): {text}"),
    }
}

pub fn names(rows: &[&Row]) -> String {
    let ids: Vec<_> = rows.iter().map(|row| row.id.as_str()).collect();
    ids.join(", ")
}
