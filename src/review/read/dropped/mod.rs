//! The blockers that an attempt which did not count had stated, and the next review leaves out.

mod scraps;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use serde_json::Value;

use super::words::{self, among};
use super::{Stated, json, markdown, normalize, place, quoted, sarif};
use crate::review::changes::same_file;
use crate::review::identity::recognise;
use crate::review::report::{CriterionGrade, Finding, FindingId, Grade, Report, Severity, Verdict};
use crate::review::track;
use crate::text::{decode, one_line, truncate};

/// One line for each blocking finding or unmet criterion that `unfinished` states and `next` does
/// not. `unfinished` is a message or the end of a log, in any state.
pub fn dropped_blockers(unfinished: &[u8], next: &Report, blocking: &[Severity]) -> Vec<String> {
    let blocks = |finding: &Finding| blocking.contains(&finding.severity);
    let again: Vec<Finding> = next
        .findings
        .iter()
        .filter(|f| blocks(f))
        .cloned()
        .collect();
    let still_unmet: HashSet<&str> = (next.criteria.iter())
        .filter(|grade| grade.status.is_unmet())
        .map(|grade| grade.id.as_str())
        .chain(again.iter().filter_map(|f| f.criterion.as_deref()))
        .collect();
    let mut stated = salvage(unfinished, &blocks);
    stated.criteria.retain(|grade| grade.status.is_unmet());
    if stated.findings.is_empty() && stated.criteria.is_empty() {
        let requested = stated.verdict == Some(Verdict::RequestChanges);
        let dropped = requested && again.is_empty() && still_unmet.is_empty();
        return Vec::from_iter(dropped.then(|| "a request for changes".to_owned()));
    }
    let mut graded = still_unmet;
    let criteria = (stated.criteria.iter())
        .filter(|grade| graded.insert(&grade.id))
        .map(|grade| {
            let id = truncate(&grade.id, 60);
            match grade.status {
                Grade::Partial => format!("{id} is only partly met"),
                _ => format!("{id} is not addressed"),
            }
        });
    let findings = not_among(stated.findings, &again);
    let mut seen = HashSet::new();
    (findings.iter().map(describe).chain(criteria))
        .filter(|line| seen.insert(line.clone()))
        .collect()
}

/// What a reviewer had reported among `words`, if its `answer` blocks nothing. Thinking aloud is no
/// report: that has a verdict, or a finding at a line.
pub fn taken_back(words: &str, answer: &Report, blocking: &[Severity]) -> Vec<String> {
    let blocks = |finding: &Finding| blocking.contains(&finding.severity);
    let stated = salvage(words.as_bytes(), &blocks);
    let is_report = stated.verdict == Some(Verdict::RequestChanges)
        || stated.findings.iter().any(|it| it.line.is_some());
    match is_report && !answer.findings.iter().any(blocks) {
        true => dropped_blockers(words.as_bytes(), answer, blocking),
        false => Vec::new(),
    }
}

fn describe(finding: &Finding) -> String {
    let title = match finding.title.as_str() {
        "" => "with no title".to_owned(),
        title => quoted(title),
    };
    let place = finding.place().map(|place| {
        let place = one_line(&place);
        // The end of a path says the most.
        match place.ceil_char_boundary(place.len().saturating_sub(26)) {
            0 => format!(" ({place})"),
            from => format!(" (…{})", &place[from..]),
        }
    });
    format!(
        "{} {title}{}",
        finding.severity.name(),
        place.unwrap_or_default()
    )
}

/// The `findings` that are none of the `others`, paired one to one.
fn not_among(findings: Vec<Finding>, others: &[Finding]) -> Vec<Finding> {
    let report = Report {
        verdict: Verdict::RequestChanges,
        criteria: Vec::new(),
        findings: others.to_vec(),
        repairs: Vec::new(),
    };
    let mut others = track(report, &[], None, FindingId(1));
    let ids = recognise(&findings, &[&others], None);
    let taken: HashSet<_> = ids.iter().flatten().collect();
    others.findings.retain(|other| !taken.contains(&other.id));
    // A cut may leave the matcher too few words.
    let mut is_begun = |finding: &Finding| {
        let mut wholes = (others.findings).extract_if(.., |whole| begins(finding, &whole.finding));
        wholes.next().is_some()
    };
    (findings.into_iter().zip(&ids))
        .filter_map(|(finding, id)| (id.is_none() && !is_begun(&finding)).then_some(finding))
        .collect()
}

/// Whether `part` is `whole`, or what a cut left of it.
fn begins(part: &Finding, whole: &Finding) -> bool {
    let in_file = |file: &String| whole.file.as_ref().is_some_and(|own| same_file(file, own));
    whole.title.starts_with(&part.title)
        && part.file.as_ref().is_none_or(in_file)
        && (part.line.is_none() || part.line == whole.line)
}

/// All that the bytes state, in any format. Of the findings, those that block, each once.
fn salvage(bytes: &[u8], blocks: &dyn Fn(&Finding) -> bool) -> Stated {
    // A cut may fall inside a character.
    let decoded = (0..4).find_map(|cut| decode(&bytes[..bytes.len().saturating_sub(cut)]).ok());
    let text = normalize(&decoded.unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned()));
    let mut found = Found::default();
    for value in scraps::values(&text) {
        found.take(&value, "", 0);
    }
    let Found {
        mut stated,
        titled,
        untitled,
    } = found;
    // In an answer given twice, the other copy has the title.
    let untitled = untitled.into_iter().filter(|(at, _)| !titled.contains(at));
    let prose = markdown::salvage(&without_noise(&text), stated.verdict);
    stated.findings = distinct(stated.findings, blocks);
    // Prose may retell the JSON. The bound keeps that comparison linear.
    let retold = &stated.findings[..stated.findings.len().min(100)];
    let only_in_prose = not_among(distinct(prose.findings, blocks), retold);
    stated.findings.extend(only_in_prose);
    (stated.findings).extend(untitled.map(|(_, finding)| finding).filter(blocks));
    stated.criteria.extend(prose.criteria);
    stated.verdict = prose.verdict;
    stated
}

/// Those that block, in their order, without whole or cut-off repeats.
fn distinct(findings: Vec<Finding>, blocks: &dyn Fn(&Finding) -> bool) -> Vec<Finding> {
    let mut all: Vec<_> = findings.into_iter().filter(blocks).enumerate().collect();
    // Falling order puts a repeat right after the fullest copy.
    all.sort_by(|(_, a), (_, b)| (&b.title, &b.file, b.line).cmp(&(&a.title, &a.file, a.line)));
    all.dedup_by(|(_, part), (_, whole)| begins(part, whole));
    all.sort_by_key(|(at, _)| *at);
    all.into_iter().map(|(_, finding)| finding).collect()
}

#[derive(Default)]
struct Found {
    stated: Stated,
    /// The positions in their lists of the findings that have a title.
    titled: HashSet<usize>,
    untitled: Vec<(usize, Finding)>,
}

impl Found {
    /// `value` stands at position `at` under `key`.
    fn take(&mut self, value: &Value, key: &str, at: usize) {
        match value {
            Value::Array(entries) => {
                for (at, entry) in entries.iter().enumerate() {
                    self.take(entry, key, at);
                }
            }
            Value::Object(fields) => {
                let linted = sarif::salvage(value);
                if !linted.is_empty() || fields.contains_key("results") && key == "runs" {
                    return self.stated.findings.extend(linted);
                }
                if !among(key, "repairs, resolved, fixed") {
                    self.take_fields(value, key, at);
                }
                for (key, value) in fields {
                    self.take(value, &key.to_lowercase(), 0);
                }
            }
            _ => {}
        }
    }

    /// The format's own example lists the choices, and so has no known word in any field.
    fn take_fields(&mut self, object: &Value, key: &str, at: usize) {
        let field = |name: &str| {
            json::text(
                object
                    .get(name)
                    .filter(|value| value.is_string() || value.is_number())?,
            )
        };
        if self.stated.verdict != Some(Verdict::RequestChanges) {
            let verdict = field("verdict").and_then(|said| words::verdict(&said));
            self.stated.verdict = verdict.or(self.stated.verdict);
        }
        // Lines of a log have an id and a status too, or a severity and a message.
        let id =
            field("id").filter(|id| key == "criteria" || words::leading_criterion(id).is_some());
        if let Some((id, status)) = id.zip(field("status").and_then(|said| words::grade(&said))) {
            let (id, evidence) = (words::criterion_id(&id), None);
            self.stated.criteria.push(CriterionGrade {
                id,
                status,
                evidence,
            });
        }
        let Some(severity) = field("severity").and_then(|said| words::severity(&said)) else {
            return;
        };
        let listed = words::names_defects(key);
        let other_words = || field("description").or_else(|| field("message"));
        let detail = field("detail").or_else(|| other_words().filter(|_| listed));
        let title = field("title").or_else(|| detail.as_deref().map(words::first_sentence));
        let (file, line_in_file) = field("file").map(|file| place::split(&file)).unzip();
        let line = field("line").and_then(|line| place::line_number(&line));
        let finding = Finding {
            severity,
            title: title.unwrap_or_default(),
            detail,
            file,
            line: line.or(line_in_file.flatten()),
            criterion: None,
        };
        if !finding.title.is_empty() {
            self.titled
                .extend((listed && severity <= Severity::ShouldFix).then_some(at));
            self.stated.findings.push(finding);
        } else if listed || (severity.name() == object["severity"] && other_words().is_none()) {
            self.untitled.push((at, finding));
        }
    }
}

/// Without the lines that would pass for findings in Markdown: JSON, a tool's errors and warnings,
/// and the prompt's table of severities.
fn without_noise(text: &str) -> String {
    let prompt = include_str!("../../../../assets/prompts/review.md");
    let is_rated = |row: &&str| row.split('|').nth(1).and_then(words::severity).is_some();
    let table: Vec<&str> = prompt.lines().filter(is_rated).collect();
    let is_noise = |line: &str| {
        let marked = line.starts_with(['#', '-', '*', '|', '>'])
            || (line.trim_start_matches(char::is_numeric)).starts_with(". ");
        let mut words = line
            .split(|c: char| !c.is_alphabetic())
            .filter(|word| word.len() > 1);
        let first = words.next().unwrap_or_default().to_lowercase();
        let logged = among(&first, "error, fatal, warning, warn, info, debug, trace")
            || (first == "critical" && words.next().is_some_and(|word| among(word, "error, root")));
        let echoed = |row: &&str| line.contains(row) || (line.len() > 2 && row.starts_with(line));
        (!marked && (logged || line.contains("\":"))) || table.iter().any(echoed)
    };
    (text.split_inclusive('\n'))
        .filter(|line| !is_noise(line.trim()))
        .collect()
}
