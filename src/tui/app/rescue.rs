//! The forms that help a loop along: a remedy, or another attempt.

use super::dialog::label;
use super::{App, Effect, KeyResult};
use crate::task::{RemedyKind, Status, Task};
use crate::text::{one_line, truncate};
use crate::tui::commands::Command;
use crate::tui::form::{Form, Tone};
use crate::tui::keys::Action;

fn warn_if_running(form: Form, task: &Task) -> Form {
    let warning = "It is running, and will be stopped first.".to_owned();
    form.warn((task.status == Status::Running).then_some(warning))
}

impl App {
    pub(super) fn rescue(&mut self) -> KeyResult {
        let task = &self.detail()?.task;
        task.check_rescuable()?;
        let effect = Effect::Remedies(task.id().to_owned());
        self.effects.push(effect);
        Ok(())
    }

    pub(super) fn offer_remedies(&mut self, task: &Task) -> KeyResult {
        if self.overlay.is_some() || self.selected.as_ref() != Some(task.id()) {
            return Ok(());
        }
        let (fitting, trend) = (task.fitting_remedy(), task.trend());
        let mut kinds = RemedyKind::ALL;
        kinds.sort_by_key(|kind| Some(*kind) != fitting);
        let offers = kinds.map(|kind| task.offer(Some(kind)));
        let possible = Vec::from_iter(offers.iter().flatten());
        let first = possible.first().map(|offer| offer.kind);
        // With the one that fits out of the question, giving up the work is the next to try.
        let is_next = |kind: &RemedyKind| fitting.is_some() && *kind == RemedyKind::Restart;
        let restart = possible.iter().map(|it| it.kind).find(is_next);
        let Some(with) = first.filter(|_| first == fitting).or(restart).or(first) else {
            return match fitting {
                Some(_) => offers[0].clone().map(drop),
                None => Err(format!("No remedy fits: {}", task.why_none_fits())),
            };
        };
        let diagnosis = format!("It is {}: {}.", trend.kind.name(), trend.reason);
        let mut form =
            Form::new(format!("Rescue {}", task.id()), "apply").say(Tone::Plain, diagnosis);
        form = match (fitting, &offers[0]) {
            (None, _) => form.say(
                Tone::Warning,
                format!("No remedy fits: {}.", task.why_none_fits()),
            ),
            (_, Err(why)) => form.say(Tone::Warning, why),
            (_, Ok(_)) => form,
        };
        for offer in &possible {
            let tone = if offer.kind == with {
                Tone::Plain
            } else {
                Tone::Quiet
            };
            form = form.say(tone, format!("{offer}."));
        }
        let names = possible.iter().map(|it| it.kind.name().to_owned());
        let at = possible.iter().position(|it| it.kind == with);
        let form =
            warn_if_running(form, task).choice(label::REMEDY, names.collect(), at.unwrap_or(0));
        let id = task.id().to_owned();
        self.ask_for(form, Command::Rescue { id, with })
    }

    pub(super) fn choose(&mut self) -> KeyResult {
        let earlier = self.settings.keys.name(Action::Earlier);
        let detail = self.detail()?;
        let task = &detail.task;
        let allowed = |number: &u32| task.decide_choose(*number).is_ok();
        let others = Vec::from_iter(task.attempt_numbers().filter(allowed));
        let viewed = detail.other_attempt().filter(allowed);
        let Some(attempt) = viewed.or(others.first().copied()) else {
            let other = if task.attempt == Some(1) { 2 } else { 1 };
            return task.decide_choose(other).map(drop);
        };
        let mut form = Form::new(
            format!("Choose an attempt of {}", task.id()),
            "go on from it",
        );
        for it in task.attempt_summaries() {
            let mark = if it.is_chosen { " (chosen)" } else { "" };
            form = form.say(
                Tone::Plain,
                format!("{}{mark}: {}", it.number, it.in_words()),
            );
            let first = task.rounds_of(Some(it.number)).first();
            let titles = first.into_iter().flat_map(|round| round.to_fix());
            let titles = Vec::from_iter(titles.map(|found| one_line(&found.finding.title)));
            if !titles.is_empty() {
                form = form.say(Tone::Quiet, truncate(&titles.join("; "), 130));
            }
        }
        let hint = format!(
            "Nothing is lost. In the task, {earlier} steps to each attempt's findings and diff."
        );
        let at = others.iter().position(|it| *it == attempt).unwrap_or(0);
        let numbers = others.iter().map(u32::to_string).collect();
        let form =
            warn_if_running(form.say(Tone::Quiet, hint), task).choice(label::ATTEMPT, numbers, at);
        let id = task.id().to_owned();
        self.ask_for(form, Command::Choose { id, attempt })
    }
}
