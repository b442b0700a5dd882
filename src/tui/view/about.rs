//! The Task tab: the plan, what was asked for, and the facts of the task.

use ratatui::style::Style;
use ratatui::text::Span;

use super::{Look, Sheet, verdict};
use crate::deck::split_id;
use crate::task::{PlanState, Role, Source, Task, branch_for};
use crate::text::printable;
use crate::tui::lines::{Text, hanging, safe};
use crate::tui::theme::Theme;

pub fn sheet(task: &Task, width: usize, look: &Look) -> Sheet {
    let theme = look.theme;
    let mut sheet = Sheet::default();
    if let Some(plan) = &task.plan {
        let heading = match plan.state {
            PlanState::Proposed => "Plan, waiting for your approval",
            PlanState::Approved => "Plan, approved",
            PlanState::Rejected => "Plan, rejected",
        };
        sheet.heading(heading, theme);
        sheet.rows.extend(markdown(&plan.text, width, theme));
    }
    sheet.heading("Task", theme);
    sheet.rows.extend(markdown(&task.spec.text, width, theme));
    let fact = |label: &str, text: &str| {
        let label = Span::styled(format!(" {label:<11}"), theme.muted);
        hanging(vec![label], safe(text, Style::new()).into(), width)
    };
    verdict::add_report(&mut sheet, task.report(), width, theme);
    if !task.messages.is_empty() {
        sheet.heading("Your messages", theme);
    }
    for (at, message) in task.messages.iter().enumerate() {
        sheet
            .rows
            .extend(message.answers.iter().flat_map(|it| fact("it asked", it)));
        let state = if at < task.state.messages_given {
            "given"
        } else {
            "waiting"
        };
        sheet.rows.extend(fact(state, &message.text));
    }
    let decisions = task.all_decisions();
    if !decisions.is_empty() {
        sheet.heading("Decisions", theme);
    }
    for decision in decisions {
        sheet.rows.extend(fact(decision.by.name(), &decision.text));
    }
    sheet.heading("Facts", theme);
    for (label, text) in facts(task) {
        sheet.rows.extend(fact(label, &text));
    }
    if !task.lessons.is_empty() {
        sheet.heading("Lessons", theme);
    }
    for lesson in &task.lessons {
        let state = if lesson.admitted {
            "admitted"
        } else {
            "proposed"
        };
        let text = format!("{} (from {})", lesson.text, lesson.source);
        sheet.rows.extend(fact(state, &text));
    }
    if !task.notices.is_empty() {
        sheet.heading("Notices", theme);
    }
    for notice in &task.notices {
        let label = if notice.caution { "caution" } else { "note" };
        sheet.rows.extend(fact(label, &notice.text));
    }
    sheet
}

fn facts(task: &Task) -> Vec<(&'static str, String)> {
    let mut facts = vec![
        (
            "branch",
            format!(
                "{} onto {}",
                branch_for(&split_id(task.id()).1),
                task.spec.base
            ),
        ),
        ("preset", task.policy.preset.clone()),
    ];
    let (after, priority) = (&task.spec.after, task.spec.priority);
    facts.extend((!after.is_empty()).then(|| ("after", after.join(", "))));
    facts.extend(task.spec.on.iter().map(|it| ("on", it.to_string())));
    facts.extend((priority != 0).then(|| ("priority", priority.to_string())));
    match &task.spec.source {
        Source::Text => {}
        Source::Issue { url } => facts.push(("issue", url.clone())),
        Source::Branch { name, .. } => facts.push(("reviews", name.clone())),
        Source::Paths(paths) => facts.push(("reviews", paths.join(", "))),
    }
    let roles = &task.policy.roles;
    let reviewers = roles.reviewers().map(|seat| (Role::Review, seat));
    let seats = [(Role::Implement, &roles.implement)]
        .into_iter()
        .chain(reviewers);
    for (role, seat) in seats
        .chain(roles.verify.iter().map(|it| (Role::Verify, it)))
        .chain([(Role::Fix, task.seat(Role::Fix, 0))])
    {
        let agent = &seat.agent;
        let words = [
            seat.name.as_ref().filter(|name| **name != agent.name),
            Some(&agent.name),
            agent.model.as_ref(),
            agent.effort.as_ref(),
            seat.focus.as_ref(),
        ];
        let words: Vec<_> = words.into_iter().flatten().cloned().collect();
        facts.push((role.name(), words.join(", ")));
    }
    facts.push(match task.policy.gate.commands.as_slice() {
        [] => ("gate", "none".to_owned()),
        commands => ("gate", commands.join("; ")),
    });
    facts.push(("spent", verdict::cost(task)));
    if let Some(tokens) = task.usage.tokens {
        let limit = task.policy.budget.task_tokens.map(|it| format!(" of {it}"));
        facts.push(("tokens", format!("{tokens}{}", limit.unwrap_or_default())));
    }
    let worktree = task.workspace.iter().filter(|_| !task.status.has_ended());
    facts.extend(worktree.map(|it| ("worktree", it.path.display().to_string())));
    facts
}

/// Colours Markdown and hides none of it: a person approves exactly what the agents will read.
fn markdown(text: &str, width: usize, theme: &Theme) -> Vec<Text> {
    let mut rows = Vec::new();
    for line in printable(text).replace('\t', "    ").lines() {
        let body = line.trim_start();
        let marker = body.split_once(' ').map_or("", |(first, _)| first);
        let number = marker.trim_end_matches(['.', ')']);
        let is_item =
            matches!(marker, "-" | "*" | "+") || number != marker && number.parse::<u32>().is_ok();
        let lead = line.len() - body.len() + if is_item { marker.len() + 1 } else { 0 };
        let (lead, body) = line.split_at(lead);
        let plain = match body.starts_with('#') {
            true => theme.strong,
            false => Style::new(),
        };
        let pieces = body.split('`').enumerate().map(|(at, piece)| match at {
            0 => Span::styled(piece.to_owned(), plain),
            _ if at % 2 == 1 => Span::styled(format!("`{piece}"), theme.accent),
            _ => Span::styled(format!("`{piece}"), plain),
        });
        let label = vec![Span::styled(format!(" {lead}"), theme.muted)];
        rows.extend(hanging(label, pieces.collect(), width));
    }
    rows
}
