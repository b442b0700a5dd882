//! The Findings and Criteria tabs: what one round's review says.

use ratatui::style::Style;
use ratatui::text::Span;

use super::finding_sign;
use super::{Item, Look, Sheet, severity_style};
use crate::review::chart::Sign;
use crate::review::{CriterionGrade, Finding, FindingStatus, FixNote, Grade, Tracked};
use crate::task::{Criterion, Round, Task};
use crate::tui::lines::{Text, hanging, paragraphs, safe};
use crate::tui::theme::{Theme, glyph};

const INDENT: usize = 6;

pub fn findings(task: &Task, round: Option<&Round>, width: usize, look: &Look) -> Sheet {
    let theme = look.theme;
    let mut sheet = Sheet::default();
    let unmerged = task.unmerged_findings().join("\n");
    if !unmerged.is_empty() {
        sheet.heading("Raised by the seats that have answered", theme);
        (sheet.rows).extend(paragraphs(&unmerged, theme.warning, 1, width));
        sheet.rows.push(Text::default());
    }
    let Some((round, review)) = round.and_then(|round| Some((round, round.review()?))) else {
        sheet.note("There is no review yet.", theme);
        return sheet;
    };
    let mut verdict = vec![format!(" Round {}: {}", round.number, review.verdict.name()).into()];
    verdict.extend(
        round
            .blocking_count()
            .map(|n| format!("{n} blocking").into()),
    );
    if let Some(counts) = round
        .counts
        .as_ref()
        .filter(|counts| !counts.unmet.is_empty())
    {
        verdict.push(format!("{} unmet", counts.unmet.join(", ")).into());
    }
    sheet.rows.push(look.joined(verdict).style(theme.muted));
    let verdicts = round.verdicts().unwrap_or_default();
    (sheet.rows).extend(paragraphs(&verdicts, theme.muted, 1, width));
    if review.findings.is_empty() {
        let nothing = match review.is_merged() {
            true => "No reviewer found anything.",
            false => "The reviewer found nothing.",
        };
        sheet.note(nothing, theme);
    }
    let status = |at: usize| Some(round.counts.as_ref()?.statuses[at]);
    let mut order: Vec<_> = review.findings.iter().enumerate().collect();
    order.sort_by_key(|(_, found)| (found.finding.severity, found.id));
    for (at, found) in order {
        let rows = finding(task, round, found, status(at), width, look);
        sheet.item(Item::finding(Some(found.id), &found.finding), rows);
    }
    if !review.repairs.is_empty() {
        sheet.heading("Repaired by the reviewer", theme);
    }
    for repair in &review.repairs {
        let mut rows = title("✎", repair, Style::new(), width, theme);
        rows.extend(detail(repair, width, theme));
        sheet.item(Item::finding(None, repair), rows);
    }
    let resolved = round.counts.iter().flat_map(|counts| &counts.resolved);
    let unconfirmed = task.unconfirmed(round);
    let is_gone = |id: &&_| review.findings.iter().all(|found| found.id != **id);
    let proved = round.proofs.keys().filter(is_gone);
    let mut gone: Vec<_> = resolved.chain(&unconfirmed).chain(proved).collect();
    gone.sort();
    gone.dedup();
    if !gone.is_empty() {
        sheet.heading("Resolved", theme);
    }
    for found in gone.into_iter().filter_map(|id| task.finding(*id)) {
        let id = found.id.to_string();
        let mut rows = title(&id, &found.finding, theme.muted, width, theme);
        rows.extend(evidence(task, found, width, theme));
        if unconfirmed.contains(&found.id) {
            let doubt = "Unconfirmed: it went away although its file did not change.";
            rows.extend(paragraphs(doubt, theme.warning, INDENT, width));
        }
        sheet.item(Item::finding(Some(found.id), &found.finding), rows);
    }
    sheet
}

fn title(id: &str, finding: &Finding, style: Style, width: usize, theme: &Theme) -> Vec<Text> {
    let severity = severity_style(finding.severity, theme).patch(style);
    let text = vec![
        Span::styled(format!("{} ", finding.severity.name()), severity),
        safe(&finding.title, style),
    ];
    let label = Span::styled(format!(" {id:<5}"), theme.strong.patch(style));
    hanging(vec![label], text.into(), width)
}

fn detail(finding: &Finding, width: usize, theme: &Theme) -> Vec<Text> {
    let text = finding.detail.as_deref().unwrap_or_default();
    paragraphs(text, theme.muted, INDENT, width)
}

fn evidence(task: &Task, found: &Tracked, width: usize, theme: &Theme) -> Vec<Text> {
    paragraphs(
        &task.evidence(found).join("\n"),
        theme.accent,
        INDENT,
        width,
    )
}

fn finding(
    task: &Task,
    round: &Round,
    found: &Tracked,
    status: Option<FindingStatus>,
    width: usize,
    look: &Look,
) -> Vec<Text> {
    let theme = look.theme;
    let id = found.id.to_string();
    let dismissed = status == Some(FindingStatus::Dismissed);
    let style = match status.is_some_and(|status| !status.is_open()) {
        true => theme.muted.crossed_out(),
        false => Style::new(),
    };
    let mut rows = title(&id, &found.finding, style, width, theme);
    let mut facts = Vec::from_iter(found.finding.place().map(|at| safe(&at, theme.accent)));
    facts.extend(status.map(|status| {
        let sign = finding_sign(Sign::Reported(status), theme);
        Span::styled(format!("{} {}", sign.content, status.name()), sign.style)
    }));
    facts.extend((found.finding.criterion.iter()).map(|id| safe(id, theme.muted)));
    if found.is_unraised {
        facts.push(Span::styled("not raised this time", theme.muted));
    } else if let Some(review) = round.review().filter(|review| review.is_merged()) {
        let seats = review.raised_by(found).join(", ");
        facts.push(safe(&format!("by {seats}"), theme.muted));
    }
    if found.on_fixed_lines {
        facts.push(Span::styled("on lines the last fix changed", theme.warning));
    }
    let margin = vec![" ".repeat(INDENT).into()];
    rows.extend(hanging(margin, look.joined(facts), width));
    let text = round.review().and_then(|review| review.full_detail(found));
    rows.extend(paragraphs(
        &text.unwrap_or_default(),
        theme.muted,
        INDENT,
        width,
    ));
    rows.extend(evidence(task, found, width, theme));
    let answer = fixers_notes(task, round)
        .into_iter()
        .find(|fix| fix.id == id);
    if let Some(answer) = answer {
        rows.extend(paragraphs(&fix_words(answer), theme.warning, INDENT, width));
    }
    if dismissed {
        rows.extend(dismissal(task, &id, width, theme));
    }
    rows
}

/// What the fixer said of this round's findings, or else of the ones that it was given for it.
pub fn fixers_notes<'a>(task: &'a Task, round: &'a Round) -> Vec<&'a FixNote> {
    let answers = match task.round(round.number + 1) {
        Some(next) => &next.fixes,
        None => &task.state.dispute,
    };
    answers.iter().chain(&round.fixes).collect()
}

pub fn fix_words(fix: &FixNote) -> String {
    let said = format!("The fixer {} it", fix.outcome.name());
    match &fix.reason {
        Some(reason) => format!("{said}: {reason}"),
        None => said,
    }
}

fn dismissal(task: &Task, id: &str, width: usize, theme: &Theme) -> Vec<Text> {
    let note = task.dismissal_notes.get(id);
    let text = note.map(|note| format!("You dismissed it: {}", note.reason));
    paragraphs(&text.unwrap_or_default(), theme.muted, INDENT, width)
}

pub fn grade<'a>(round: Option<&'a Round>, criterion: &Criterion) -> Option<&'a CriterionGrade> {
    let grades = &round?.review()?.criteria;
    grades.iter().find(|grade| grade.id == criterion.id)
}

/// A criterion's sign and status.
pub fn grade_words(
    task: &Task,
    round: Option<&Round>,
    criterion: &Criterion,
    theme: &Theme,
) -> (&'static str, &'static str, Style) {
    match grade(round, criterion).map(|grade| grade.status) {
        _ if task.dismissals.criteria.contains(&criterion.id) => ("–", "dismissed", theme.muted),
        Some(Grade::Met) => (glyph::TICK, "met", theme.good),
        Some(Grade::Partial) => ("≈", "partial", theme.warning),
        Some(Grade::NotAddressed) => (glyph::CROSS, "not addressed", theme.bad),
        Some(Grade::Unverifiable) => ("?", "unverifiable", theme.warning),
        None => (glyph::SMALL_DOT, "not graded", theme.muted),
    }
}

pub fn criteria(task: &Task, round: Option<&Round>, width: usize, look: &Look) -> Sheet {
    let theme = look.theme;
    let mut sheet = Sheet::default();
    if task.criteria.is_empty() {
        sheet.note("This task has no acceptance criteria.", theme);
    }
    for criterion in &task.criteria {
        let (sign, status, style) = grade_words(task, round, criterion, theme);
        let label = Span::styled(format!(" {:<5}", criterion.id), theme.strong);
        let text = safe(&criterion.text, Style::new());
        let mut rows = hanging(vec![label], text.into(), width);
        let evidence = grade(round, criterion).and_then(|grade| grade.evidence.as_deref());
        let mut facts = vec![Span::styled(format!("{sign} {status}"), style)];
        facts.extend(evidence.map(|text| safe(text, theme.accent)));
        if criterion.from_rejection {
            facts.push(Span::styled("from your rejection", theme.muted));
        }
        let margin = vec![" ".repeat(INDENT).into()];
        rows.extend(hanging(margin, look.joined(facts), width));
        rows.extend(dismissal(task, &criterion.id, width, theme));
        let item = Item {
            id: Some(criterion.id.clone()),
            text: criterion.text.clone(),
            place: evidence.and_then(place_in),
        };
        sheet.item(item, rows);
    }
    sheet
}

/// The first `path:line` in a reviewer's evidence, or else the first thing like a path.
pub fn place_in(evidence: &str) -> Option<(String, u32)> {
    let words = || evidence.split(|c: char| c.is_whitespace() || "`'\"(),;".contains(c));
    let numbered = words().find_map(|word| {
        let (path, rest) = word.split_once(':')?;
        let line = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        Some((path.to_owned(), line.parse().ok()?))
    });
    let bare = || {
        let mut words = words().map(|word| word.trim_end_matches(['.', ':']));
        Some((words.find(|word| word.contains(['/', '.']))?.to_owned(), 1))
    };
    numbered.or_else(bare)
}

#[cfg(test)]
mod tests {
    use super::place_in;

    #[test]
    fn evidence_in_prose_yields_its_place() {
        let place = |path: &str, line| Some((path.to_owned(), line));
        assert_eq!(
            place_in("Done: see `src/a.rs:12-20`."),
            place("src/a.rs", 12)
        );
        assert_eq!(place_in("It is in README.md."), place("README.md", 1));
        assert_eq!(place_in("not addressed."), None);
    }
}
