//! Reviews in Markdown, as people's own prompts produce them.

mod claims;
mod draft;
mod lines;
mod outline;
mod rules;
mod signs;
#[cfg(test)]
mod tests;
mod zero;

use std::collections::HashSet;

pub use self::claims::hints_at_blocker;
use self::draft::Draft;
use self::lines::{Line, Shape};
use self::outline::Outline;
use super::words::{self, among, mentions, plain};
use super::{Stated, Unreadable, is_blocking, json, place, quoted};
use crate::review::report::{CriterionGrade, Verdict};
use crate::review::write::{AFTER_ID, OWN_MARK};

/// Everything that one pass over the lines finds.
#[derive(Default)]
struct Scan {
    outline: Outline,
    verdict: Option<Verdict>,
    /// What stood after "Verdict:" and is none that we know.
    odd_verdict: Option<String>,
    criteria: Vec<CriterionGrade>,
    /// It ends inside code, or right after a "Verdict" heading.
    cut_off: bool,
    /// The first line that makes it unreadable. The scan goes on, for [`salvage`].
    fault: Option<Unreadable>,
}

pub fn read(text: &str) -> Result<Stated, Unreadable> {
    let mut scan = Scan::of(text)?;
    if scan.cut_off {
        return Err(Unreadable::CutOff);
    }
    let mut drafts = scan.findings();
    let rated = drafts
        .iter()
        .any(|draft| draft.severity().is_some_and(is_blocking));
    if let Some(said) = scan
        .odd_verdict
        .as_ref()
        .filter(|_| scan.verdict.is_none() && !rated)
    {
        if !claims::says_none(said) || !drafts.is_empty() {
            return Err(json::unknown("verdict", said));
        }
        scan.verdict = Some(Verdict::Approve);
    }
    let mut open = drafts.iter().filter(|draft| !draft.repair);
    let stray = (open.clone())
        .find(|draft| draft.is_stray())
        .map(Draft::name);
    // Under an approval, an item with no severity is as likely praise as a defect.
    if let Some(draft) = open.find(|draft| draft.severity().is_none() && !draft.demand)
        && scan.verdict == Some(Verdict::Approve)
        && !rated
    {
        let cause = format!(
            "it approves, yet lists {} with no severity",
            quoted(&draft.name())
        );
        return Err(Unreadable::Unclear(cause));
    }
    let mut blockers =
        (drafts.iter()).filter(|it| !it.repair && it.severity().is_some_and(is_blocking));
    if let Some(draft) = blockers.clone().next()
        && scan.verdict == Some(Verdict::Approve)
        && !text.starts_with(OWN_MARK)
        && blockers.all(Draft::may_be_void)
    {
        let cause = format!(
            "it approves, and {} may be no open finding",
            quoted(&draft.name())
        );
        return Err(Unreadable::Unclear(cause));
    }
    let repairs = drafts
        .extract_if(.., |draft| draft.repair)
        .map(Draft::finish)
        .collect();
    let stated = Stated {
        verdict: scan.verdict,
        criteria: std::mem::take(&mut scan.criteria),
        findings: drafts.into_iter().map(Draft::finish).collect(),
        repairs,
    };
    let already_checked = text.starts_with(OWN_MARK) && scan.is_complete();
    if !stated.blocks() && !already_checked {
        scan.check_nothing_blocks(&stated, stray.as_deref())?;
    }
    Ok(stated)
}

/// The prose around a JSON review must not say otherwise than the review.
pub fn check_agreement(prose: &str, review: &Stated) -> Result<(), Unreadable> {
    let mut scan = Scan::of(prose)?;
    let implied = if review.blocks() {
        Verdict::RequestChanges
    } else {
        Verdict::Approve
    };
    let verdict = review.verdict.unwrap_or(implied);
    if let Some(said) = scan.verdict.filter(|said| *said != verdict) {
        let cause = format!(
            "its text says {} and its JSON {}",
            said.name(),
            verdict.name()
        );
        return Err(Unreadable::Contradictory(cause));
    }
    let drafts = scan.findings();
    let blocker =
        (drafts.iter()).find(|draft| !draft.repair && draft.severity().is_some_and(is_blocking));
    match blocker.filter(|_| !review.blocks() && review.repairs.is_empty()) {
        Some(draft) => {
            let cause = format!(
                "its text reports {}, and its JSON does not",
                quoted(&draft.name())
            );
            Err(Unreadable::Contradictory(cause))
        }
        None if review.blocks() || verdict != Verdict::Approve => Ok(()),
        None => match scan.outline.loose.iter().find(|line| claims::refuses(line)) {
            Some(line) => {
                let cause = format!(
                    "nothing blocks in its JSON, and its text says {}",
                    quoted(line)
                );
                Err(Unreadable::Contradictory(cause))
            }
            None if review.verdict.or(scan.verdict).is_some() => Ok(()),
            None => scan.check_no_prose(drafts.first().map(Draft::name).as_deref()),
        },
    }
}

/// What an unreadable text states all the same. A request for changes outweighs any other verdict,
/// `beside` it or in it.
pub fn salvage(text: &str, beside: Option<Verdict>) -> Stated {
    let without = |fence: &str| -> String {
        let lines = text.split_inclusive('\n');
        lines
            .filter(|line| !line.trim_start().starts_with(fence))
            .collect()
    };
    let mut scan = Scan::despite_faults(&without("```m"));
    // With a fence lost, there is no telling which side of the others is code.
    if scan.cut_off {
        scan = Scan::despite_faults(&without("```"));
    }
    let requested = beside.filter(|verdict| *verdict == Verdict::RequestChanges);
    let verdict = requested.or(scan.verdict).or(beside);
    let findings = (scan.findings().into_iter())
        .filter(|draft| !draft.repair)
        .filter(|draft| draft.severity().is_some() || verdict != Some(Verdict::Approve))
        .map(|mut draft| {
            // The lines after the first may be other output.
            if draft.title.is_empty() {
                draft.title = words::first_sentence(draft.body.lines().next().unwrap_or_default());
            }
            draft.finish()
        });
    Stated {
        verdict,
        findings: findings.collect(),
        criteria: scan.criteria,
        repairs: Vec::new(),
    }
}

/// The first words of an unreadable text that could be a blocker's.
pub fn possible_blocker(text: &str) -> Option<String> {
    let mut scan = Scan::despite_faults(text);
    let drafts = scan.findings();
    let could_block = |draft: &&Draft| !draft.repair && draft.severity().is_none_or(is_blocking);
    let mut lines = scan.outline.loose.iter();
    let hint = lines.find(|line| claims::hints_at_blocker(line));
    let refusal = scan.verdict.filter(|verdict| *verdict != Verdict::Approve);
    (drafts.iter().find(could_block).map(Draft::name))
        .or(scan.outline.doubt.clone())
        .or(hint.cloned())
        .or(refusal.map(|verdict| verdict.name().to_owned()))
}

impl Scan {
    fn of(text: &str) -> Result<Self, Unreadable> {
        let mut scan = Self::despite_faults(text);
        scan.fault.take().map_or(Ok(scan), Err)
    }

    fn despite_faults(text: &str) -> Self {
        let document = lines::parse(text);
        let mut scan = Self {
            cut_off: document.ends_inside_code,
            ..Self::default()
        };
        let (mut verdict_follows, mut is_choosing) = (false, false);
        let mut lines = document.lines.into_iter();
        while let Some(mut line) = lines.next() {
            // "Ready to merge?" means nothing without its answer.
            if line.text.ends_with('?')
                && words::verdict(&line.text) == Some(Verdict::Approve)
                && let Some(answer) = lines.as_slice().first()
            {
                line.text = format!("{} {}", line.text, answer.text);
            }
            if line.lazy && signs::heads_section(&line) {
                (line.shape, line.depth) = (Shape::Paragraph, 0);
            }
            if signs::bold_runs_on(&line) {
                line.bold = 0;
            }
            let line = &line;
            // Under "Verdict", a list of boxes is a choice, of which only the ticked one is said.
            is_choosing = (is_choosing || verdict_follows) && line.text.starts_with(['☐', '☑']);
            if is_choosing && signs::is_unticked_option(line) {
                continue;
            }
            let is_labelled_verdict =
                signs::labelled(line).is_some_and(|it| is_verdict_label(it.0));
            let literal = (line.shape == Shape::Code && !(verdict_follows && is_labelled_verdict))
                || (line.quoted && scan.outline.encloses(line))
                || (matches!(line.shape, Shape::Heading(_))
                    && line.text.starts_with(['F', 'R'])
                    && line.text.contains(AFTER_ID));
            let announced = std::mem::take(&mut verdict_follows);
            if !literal
                && is_verdict_label(&line.text)
                && !line.text.trim_end_matches(':').contains([':', '='])
                && plain(&line.text).split(' ').count() <= 2
            {
                verdict_follows = signs::labelled(line).is_none_or(|(_, rest)| rest.is_empty());
            }
            if verdict_follows
                || (!literal && (scan.take_verdict(line, announced) || scan.take_grade(line)))
            {
                scan.outline.interrupt(line);
            } else if let Err(fault) = scan.outline.take(line) {
                scan.fault.get_or_insert(fault);
            }
        }
        scan.cut_off |= verdict_follows && scan.verdict.is_none();
        scan
    }

    /// Whether the line gave a verdict. `announced` is true right under a "Verdict" heading.
    fn take_verdict(&mut self, line: &Line, announced: bool) -> bool {
        let (label, value) = signs::labelled(line).unwrap_or_default();
        let top_level = line.depth == 0 && !matches!(line.shape, Shape::Row(_));
        let could_be_finding =
            self.outline.is_listing() && matches!(line.shape, Shape::Heading(3..) | Shape::Item);
        let may_be_verdict = top_level && !could_be_finding && !self.outline.encloses(line);
        let labelled = match could_be_finding {
            true => among(&plain(label), "verdict, final verdict, overall verdict"),
            false => is_verdict_label(label),
        };
        let (verdict, said) = if announced || (labelled && !value.is_empty()) {
            let said = if labelled { value } else { &line.text };
            if signs::leading_verdict(said).is_none() {
                self.odd_verdict = Some(said.to_owned());
            }
            (signs::leading_verdict(said), said)
        } else if may_be_verdict
            && among(
                &plain(label),
                "status, result, decision, recommendation, outcome, review, code review, overall, assessment, conclusion",
            )
        {
            let first = value
                .split(['.', ',', '(', '—', ';'])
                .next()
                .unwrap_or_default();
            let of_tests = among(&plain(label), "status, result")
                && among(&plain(first), "pass, passed, fail, failed");
            (
                words::verdict(first)
                    .and(signs::leading_verdict(value))
                    .filter(|_| !of_tests),
                value,
            )
        } else if top_level && line.text.len() < 300 {
            // Unlabelled, it must stand alone, and be no word that a test run would print.
            let first = line
                .text
                .split(['.', ',', ':', '(', '—', '!', '?'])
                .next()
                .unwrap_or_default();
            let alone = (line.shape != Shape::More && !could_be_finding)
                || plain(first) == plain(&line.text);
            let everyday = among(
                &plain(first),
                "pass, passed, fail, failed, clean, block, blocked, accept, accepted, issues found, changes required, changes needed, discuss",
            );
            let verdict = words::verdict(first).and(signs::leading_verdict(&line.text));
            (verdict.filter(|_| alone && !everyday), line.text.as_str())
        } else {
            (None, "")
        };
        let Some(verdict) = verdict else {
            return false;
        };
        self.outline.loose.push(said.to_owned());
        if let Some(other) = self.verdict.filter(|other| *other != verdict) {
            let cause = format!("it says both {} and {}", other.name(), verdict.name());
            self.fault.get_or_insert(Unreadable::Contradictory(cause));
        }
        if self.verdict != Some(Verdict::RequestChanges) {
            self.verdict = Some(verdict);
        }
        true
    }

    /// Whether the line did nothing but grade a criterion.
    fn take_grade(&mut self, line: &Line) -> bool {
        let Shape::Row(cells) = &line.shape else {
            let grade = signs::graded_line(&line.text);
            let graded = grade.is_some() && !self.outline.encloses(line);
            let is_finding = self.outline.is_listing()
                && grade.as_ref().is_some_and(|grade| grade.status.is_unmet());
            self.criteria.extend(grade.filter(|_| graded));
            return graded && !is_finding;
        };
        let grade = graded_row(cells);
        let graded = grade.is_some();
        self.criteria.extend(grade);
        graded
    }

    /// The open findings and the repairs, without those that only repeat another.
    fn findings(&mut self) -> Vec<Draft> {
        let mut drafts = std::mem::take(&mut self.outline.drafts);
        drafts.retain(|draft| draft.is_finding() && !draft.closed);
        for section in self
            .outline
            .sections
            .iter_mut()
            .filter(|section| !section.filled && !section.says_none)
        {
            // A paragraph under a severity is a finding if it names a place or changes are wanted.
            let plain_finding = place::find(&section.prose).is_some_and(|(_, line)| line.is_some())
                || (self.verdict == Some(Verdict::RequestChanges) && !section.prose.is_empty());
            if section.severity.is_some() && plain_finding {
                section.filled = true;
                drafts.push(Draft {
                    inherited: section.severity,
                    body: section.prose.clone(),
                    ..Draft::default()
                });
            }
        }
        let name = |draft: &Draft| plain(&draft.name());
        let in_full: HashSet<_> = drafts
            .iter()
            .filter(|draft| !draft.in_table)
            .map(|draft| (name(draft), draft.severity()))
            .collect();
        let blocks = drafts.iter().any(|draft| {
            !draft.demand && !draft.repair && draft.severity().is_none_or(is_blocking)
        });
        drafts.retain(|draft| {
            !(draft.in_table && in_full.contains(&(name(draft), draft.severity())))
        });
        drafts.retain(|draft| !(draft.demand && draft.own.is_none() && blocks));
        drafts
    }

    /// Whether every severity has its section, with findings or "None" in it.
    fn is_complete(&self) -> bool {
        let answered = self
            .outline
            .sections
            .iter()
            .filter(|section| section.filled || section.says_none);
        self.verdict.is_some() && answered.count() == 4
    }
}

fn is_verdict_label(label: &str) -> bool {
    let label = plain(&label[..label.floor_char_boundary(60)]);
    let current = !mentions(&label, "previous, prior, earlier, last");
    (label == "verdict" || label.ends_with(" verdict")) && label.split(' ').count() <= 4 && current
}

/// A row of a criteria table: "| AC1 | ... | met | src/a.rs:12 |".
fn graded_row(cells: &[(String, String)]) -> Option<CriterionGrade> {
    let column = |names: &str| {
        cells
            .iter()
            .find(|(name, _)| mentions(&plain(name), names))
            .map(|(_, cell)| cell)
    };
    let first = &cells.first()?.1;
    let by_name = column("criterion, criteria, ac").filter(|_| column("severity").is_none());
    let id = match cells
        .iter()
        .take(2)
        .find_map(|(_, cell)| words::leading_criterion(cell))
    {
        Some((id, _)) if column("severity").is_none() => id,
        _ => by_name.map(|_| words::criterion_id(first))?,
    };
    let leading =
        |cell: &String| words::grade(cell.split(['(', '—', '–', ',', ':', ';', '.']).next()?);
    let status = match column("status, grade, result, met, verdict") {
        Some(cell) => leading(cell)?,
        None => cells
            .iter()
            .skip(1)
            .find_map(|(_, cell)| words::grade(cell))?,
    };
    let evidence = column("evidence, notes, note, where, reason").filter(|cell| !cell.is_empty());
    Some(CriterionGrade {
        id,
        status,
        evidence: evidence.cloned(),
    })
}
