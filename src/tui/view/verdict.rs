//! Where a task stands, and what a person needs beside the diff in order to decide.

use ratatui::style::Style;
use ratatui::text::Span;

use super::findings::{fix_words, grade, grade_words, place_in};
use super::rounds::REMEDY;
use super::{Item, Look, Sheet, gate_sign, status_style};
use crate::review::{FixOutcome, Grade, Severity, Tracked};
use crate::task::{GateResult, Lesson, Pause, Reason, Round, Status, Task};
use crate::text::{count, dollars};
use crate::tui::keys::Action;
use crate::tui::lines::{Text, fit, hanging, paragraphs, safe};
use crate::tui::theme::{Theme, glyph};

const MIN_CHART_ROWS: usize = 3;

/// The state in a sentence, the trend's evidence, and the cautions.
pub fn headline(task: &Task, (width, height): (usize, usize), look: &Look) -> Vec<Text> {
    let theme = look.theme;
    let trend = task.trend();
    let summary = task.summary();
    let style = match task.is_attempt || task.has_hand_edits {
        true => theme.warning,
        false => status_style(task.status, theme),
    };
    if let Some(question) = task.question() {
        let asks = format!("The maker asks; {} answers.", look.keys.name(Action::Tell));
        let heading = hanging(vec![" ".into()], safe(&asks, style).into(), width);
        return [heading, quoted(question, width, theme)].concat();
    }
    let mut parts = vec![safe(&summary, style.bold())];
    if !task.is_clean() && task.last_reviewed().is_some() && !summary.contains(&trend.reason) {
        let style = match trend.kind.is_thrash() {
            true => theme.bad,
            false => theme.muted,
        };
        parts.push(safe(&trend.reason, style));
    }
    parts.extend(task.remedies_in_force().map(|remedy| {
        let words = task.remedy_in_words(remedy);
        Span::styled(format!("{REMEDY} {words}"), theme.accent)
    }));
    let mut rows = hanging(vec![" ".into()], look.joined(parts), width);
    // The footer has the keys too, so in a short pane the chart comes first.
    let has_room = height > rows.len() + MIN_CHART_ROWS || task.last_reviewed().is_none();
    if let Some(advice) = advice(task, look).filter(|_| has_room) {
        let advice = safe(&advice, theme.muted).into();
        rows.extend(hanging(vec![" ".into()], advice, width));
    }
    if !task.status.has_ended() {
        for caution in task.cautions() {
            rows.extend(warning(&caution, width, theme));
        }
    }
    rows
}

/// An agent's words, set off so that they cannot be taken for ours.
pub fn quoted(text: &str, width: usize, theme: &Theme) -> Vec<Text> {
    let mut rows = paragraphs(text, Style::new(), 0, width.saturating_sub(3));
    for row in &mut rows {
        row.spans.insert(0, Span::styled(" │ ", theme.border));
    }
    rows
}

pub fn add_report(sheet: &mut Sheet, report: Option<&str>, width: usize, theme: &Theme) {
    if let Some(report) = report {
        sheet.heading("The implementer's own claim", theme);
        sheet.rows.extend(quoted(report, width, theme));
    }
}

fn advice(task: &Task, look: &Look) -> Option<String> {
    let key = |action| look.keys.name(action);
    let (resume, log) = (key(Action::Resume), key(Action::Log));
    let awaits_confirming = task.rounds.last().is_some_and(Round::awaits_confirming);
    Some(match task.status {
        _ if task.is_attempt => format!("{} goes on from it.", key(Action::Choose)),
        _ if task.has_hand_edits => format!("{resume} has the edits gated and reviewed."),
        Status::Ready if !task.waiting_messages().is_empty() => {
            format!("{resume} gives your message to the implementer.")
        }
        Status::Attention(Reason::Discussion) if awaits_confirming => {
            format!("{resume} starts that review.")
        }
        Status::Attention(reason) if reason.follows_from_review() => {
            let best = task.best_round()?;
            let blocking = best.blocking_count()?;
            let (number, more) = (best.number, key(Action::MoreRounds));
            let next = match task.offer(None) {
                Ok(offer) => format!("{} rescues it: {}.", key(Action::Rescue), offer.kind.name()),
                Err(_) => format!("{more} gives it more rounds."),
            };
            format!("The best round is {number}, with {blocking} blocking. {next}")
        }
        Status::Attention(Reason::Plan) => format!("{} shows the plan.", key(Action::Open)),
        Status::Attention(Reason::Conflict) => format!("{resume} has an agent resolve it."),
        Status::Attention(Reason::MergeGate) => format!("{resume} hands the failure to the fixer."),
        _ if task.waits_for_base() => {
            let (base, approve) = (&task.spec.base, key(Action::Approve));
            format!("Once {base} is mended, {approve} lands it.")
        }
        _ if task.may_lack_setup() => {
            format!("If it passes in your checkout, set worktree.setup. {resume} goes on.")
        }
        Status::Attention(Reason::BaseGate | Reason::Dependency) => {
            format!("{resume} goes on regardless.")
        }
        Status::Attention(_) => {
            format!("{log} shows the log. Mend the cause; then {resume} goes on.")
        }
        Status::Parked(Pause::Budget) => {
            format!("Raise the limit under [limits]; then {resume} goes on.")
        }
        Status::Killed | Status::Interrupted => format!("{resume} goes on from that step."),
        Status::Discarded => format!("{} brings it back, with its work.", key(Action::Undo)),
        _ => return None,
    })
}

fn warning(text: &str, width: usize, theme: &Theme) -> Vec<Text> {
    let sign = Span::styled(format!(" {} ", glyph::WARNING), theme.warning);
    hanging(vec![sign], safe(text, theme.warning).into(), width)
}

/// Unknown is never shown as zero, and a partly known cost as a lower bound.
pub fn cost(task: &Task) -> String {
    let known = match task.usage.cost_usd {
        Some(usd) if task.cost_is_partial() => format!("at least {}", dollars(usd)),
        Some(usd) => dollars(usd),
        None => "cost unknown".to_owned(),
    };
    match task.policy.budget.task_usd {
        Some(limit) => format!("{known} of {}", dollars(limit)),
        None => known,
    }
}

pub fn proposed_lessons(task: &Task) -> Vec<&Lesson> {
    task.lessons.iter().filter(|one| !one.admitted).collect()
}

fn refuted(task: &Task, round: &Round) -> Vec<(String, String)> {
    let describe = |found: &Tracked| {
        let reason = found.verified.as_ref().map_or("", |it| &it.reason);
        (
            found.id.to_string(),
            format!("{}. {reason}", found.finding.title),
        )
    };
    task.refuted(round).into_iter().map(describe).collect()
}

fn questions(round: &Round) -> Vec<&Tracked> {
    let findings = round.review().into_iter().flat_map(|it| &it.findings);
    let statuses = round.counts.iter().flat_map(|counts| &counts.statuses);
    let open = findings
        .zip(statuses)
        .filter(|(found, status)| found.finding.severity == Severity::Question && status.is_open());
    open.map(|(found, _)| found).collect()
}

/// The findings whose last word from a fixer, up to `round`, was not "fixed".
fn deferred(task: &Task, round: &Round) -> Vec<(String, String)> {
    let rounds = task.rounds.iter().take(round.number as usize);
    let mut last = std::collections::BTreeMap::new();
    last.extend(
        rounds
            .flat_map(|round| &round.fixes)
            .map(|fix| (&fix.id, fix)),
    );
    let left = last
        .into_values()
        .filter(|fix| fix.outcome != FixOutcome::Fixed);
    left.map(|fix| {
        let found = fix.id.parse().ok().and_then(|id| task.finding(id));
        let title = found.map_or("", |found| &found.finding.title);
        let mut open = round.counts.iter().flat_map(|counts| &counts.open);
        // One that blocks has been named in full already.
        let text = match open.any(|id| id.to_string() == fix.id) {
            true => fix_words(fix),
            false => format!("{title}. {}", fix_words(fix)),
        };
        (fix.id.clone(), text)
    })
    .collect()
}

fn verdict(task: &Task, round: &Round, look: &Look) -> Vec<Span<'static>> {
    let theme = look.theme;
    let superseded = !task.rounds.iter().any(|it| std::ptr::eq(it, round));
    let review = match round.blocking_count() {
        _ if superseded => Span::styled("superseded", theme.warning),
        _ if task.has_hand_edits && round.number == task.last_round_number() => {
            Span::styled("edited since its review", theme.warning)
        }
        _ if round.is_clean() => Span::styled(format!("{} clean", glyph::TICK), theme.good),
        _ if round.awaits_confirming() => Span::styled("not confirmed", theme.warning),
        Some(0) => Span::styled("not settled", theme.warning),
        Some(blocking) => Span::styled(format!("{blocking} blocking"), theme.bad),
        None => Span::styled("not reviewed", theme.warning),
    };
    let gate = match round.gate_result() {
        Some(GateResult::Passed) => "gate passed",
        Some(GateResult::PassedOnRetry) => "gate passed on a retry",
        Some(GateResult::Failed) => "gate failed",
        Some(GateResult::None) => "no gate",
        None => "not gated",
    };
    let style = gate_sign(round.gate_result(), theme).style;
    let proved = round
        .proved_in_words()
        .map(|it| Span::styled(it, theme.good));
    [review, Span::styled(gate, style)]
        .into_iter()
        .chain(proved)
        .collect()
}

/// The whole case, for a wide screen.
pub fn panel(task: &Task, round: &Round, width: usize, look: &Look) -> Sheet {
    let theme = look.theme;
    let mut sheet = Sheet::default();
    let mut facts = verdict(task, round, look);
    facts.push(cost(task).into());
    sheet.rows = hanging(vec![" ".into()], look.joined(facts), width);
    let entry = |label: &str, style, text: &str| {
        let label = vec![" ".into(), safe(label, style), " ".into()];
        hanging(label, safe(text, Style::new()).into(), width)
    };
    for caution in task.cautions_for(round) {
        sheet.rows.extend(warning(&caution, width, theme));
    }
    sheet.rows.extend(remark(round, width, theme));
    if !task.criteria.is_empty() {
        sheet.heading("Criteria", theme);
    }
    for criterion in &task.criteria {
        let (sign, _, style) = grade_words(task, Some(round), criterion, theme);
        let mut rows = entry(&format!("{sign} {}", criterion.id), style, &criterion.text);
        let evidence = grade(Some(round), criterion).and_then(|grade| grade.evidence.as_deref());
        if let Some(evidence) = evidence {
            let margin = " ".repeat(criterion.id.len() + 4);
            rows.push(fit(
                vec![margin.into(), safe(evidence, theme.accent)],
                width,
            ));
        }
        let place = evidence.and_then(place_in);
        sheet.tight_item(
            Item {
                place,
                ..Item::default()
            },
            rows,
        );
    }
    let listed = |found: &Tracked| (found.id.to_string(), found.finding.title.clone());
    let open = round.counts.iter().flat_map(|counts| &counts.open);
    let repairs = round.review().into_iter().flat_map(|it| &it.repairs);
    let lessons = proposed_lessons(task).into_iter();
    let sections: [(&str, Style, Vec<_>); 7] = [
        (
            "Blocking",
            theme.bad,
            open.filter_map(|id| task.finding(*id))
                .map(listed)
                .collect(),
        ),
        (
            "Open questions",
            theme.accent,
            questions(round).into_iter().map(listed).collect(),
        ),
        (
            "Proved fixed",
            theme.good,
            (round.proved_fixed().into_iter())
                .filter_map(|id| task.finding(id))
                .map(listed)
                .collect(),
        ),
        ("Refuted", theme.warning, refuted(task, round)),
        ("Deferred", theme.warning, deferred(task, round)),
        (
            "Repaired by the reviewer",
            theme.warning,
            repairs.map(|it| ("✎".into(), it.title.clone())).collect(),
        ),
        (
            "Proposed lessons",
            theme.accent,
            lessons.map(|it| (it.id.clone(), it.text.clone())).collect(),
        ),
    ];
    for (heading, style, entries) in sections.iter().filter(|(.., all)| !all.is_empty()) {
        sheet.heading(heading, theme);
        for (label, text) in entries {
            sheet.rows.extend(entry(label, *style, text));
        }
    }
    add_report(&mut sheet, task.report_until(round.number), width, theme);
    sheet
}

/// The same in a line or two, above a narrow diff.
pub fn strip(task: &Task, round: &Round, width: usize, look: &Look) -> Vec<Text> {
    let mut rows = facts(task, round, width, look);
    let cautions = task.cautions_for(round);
    if !cautions.is_empty() {
        rows.extend(
            warning(&cautions.join("; "), width, look.theme)
                .into_iter()
                .take(2),
        );
    } else {
        rows.extend(remark(round, width, look.theme).into_iter().take(2));
    }
    rows
}

fn remark(round: &Round, width: usize, theme: &Theme) -> Vec<Text> {
    round.remark().map_or_else(Vec::new, |text| {
        let label = vec![" ".into(), safe("note", theme.accent), " ".into()];
        hanging(label, safe(&text, Style::new()).into(), width)
    })
}

/// The review, the gate, the criteria and the cost.
pub fn facts(task: &Task, round: &Round, width: usize, look: &Look) -> Vec<Text> {
    let theme = look.theme;
    let mut facts = verdict(task, round, look);
    let grades = task.live_criteria().map(|it| grade(Some(round), it));
    let met: Vec<_> = grades
        .map(|it| it.is_some_and(|it| it.status == Grade::Met))
        .collect();
    if !met.is_empty() {
        let (all, met) = (met.len(), met.iter().filter(|met| **met).count());
        let style = if met == all {
            theme.good
        } else {
            theme.warning
        };
        facts.push(Span::styled(format!("{met}/{all} criteria"), style));
    }
    let others = [
        (questions(round).len(), "question"),
        (task.refuted(round).len(), "refutation"),
        (
            deferred(task, round).len() + task.deferred(round).len(),
            "deferral",
        ),
        (proposed_lessons(task).len(), "lesson"),
    ];
    let others = others.into_iter().filter(|(number, _)| *number > 0);
    facts.extend(others.map(|(number, noun)| Span::styled(count(number, noun), theme.accent)));
    let report = task.report_until(round.number);
    facts.extend(report.map(|_| Span::styled("a report", theme.accent)));
    facts.push(Span::styled(cost(task), theme.muted));
    hanging(vec![" ".into()], look.joined(facts), width)
}
