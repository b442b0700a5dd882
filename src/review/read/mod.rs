//! Reads an agent's final message. A false "nothing blocks" is the worst fault here, so whatever
//! is in doubt is unreadable.

mod dropped;
mod embedded;
mod fixes;
mod json;
mod markdown;
mod place;
mod restated;
mod rulings;
mod sarif;
#[cfg(test)]
mod tests;
mod unseen;
mod words;

use std::collections::HashMap;
use std::fmt;

pub use dropped::{dropped_blockers, taken_back};
pub use fixes::{read_fixes, read_lessons};
pub use json::schema;
pub use restated::{
    doubtful_prose, is_restatement, possible_blocker, read_restated, restated_schema,
};
pub use rulings::{read_rulings, rulings_schema};

use super::report::{CriterionGrade, Finding, Grade, Report, Severity, Verdict};
use super::write::OWN_MARK;
use crate::text::{decode, one_line, truncate, without_controls};

pub const MAX_REVIEW_BYTES: usize = 4 << 20;

/// Why a message is not a review. Each text completes "the review is unreadable: ...".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Empty,
    TooLarge,
    NotText(&'static str),
    CutOff,
    Malformed(String),
    Contradictory(String),
    Unclear(String),
    ToolFailed(String),
    Ungraded(Vec<String>),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => write!(f, "it is empty"),
            Self::TooLarge => write!(
                f,
                "it is too large: the limit is {} MiB",
                MAX_REVIEW_BYTES >> 20
            ),
            Self::NotText(cause) => write!(f, "it {cause}"),
            Self::CutOff => write!(f, "it is cut off before its end"),
            Self::Malformed(cause) | Self::Unclear(cause) => write!(f, "{cause}"),
            Self::Contradictory(cause) => write!(f, "it contradicts itself: {cause}"),
            Self::ToolFailed(cause) => write!(f, "the tool did not finish its analysis: {cause}"),
            Self::Ungraded(ids) => write!(f, "it gives no grade for {}", ids.join(", ")),
        }
    }
}

impl std::error::Error for Unreadable {}

/// What a message states, before the checks that all formats share.
#[derive(Debug, Default, PartialEq)]
struct Stated {
    verdict: Option<Verdict>,
    criteria: Vec<CriterionGrade>,
    findings: Vec<Finding>,
    repairs: Vec<Finding>,
}

impl Stated {
    fn blocks(&self) -> bool {
        self.blocks_under(&Severity::BLOCKING_BY_DEFAULT)
    }

    fn blocks_under(&self, blocking: &[Severity]) -> bool {
        self.findings
            .iter()
            .any(|finding| blocking.contains(&finding.severity))
            || self.criteria.iter().any(|grade| grade.status.is_unmet())
    }
}

fn is_blocking(severity: Severity) -> bool {
    Severity::BLOCKING_BY_DEFAULT.contains(&severity)
}

/// A reviewer's words, fit to stand in an error message.
fn quoted(text: &str) -> String {
    format!("\"{}\"", truncate(&one_line(text), 60))
}

/// Reads our JSON, SARIF or Markdown. `criteria` are the ids that the review must grade.
pub fn read(bytes: &[u8], criteria: &[String]) -> Result<Report, Unreadable> {
    read_any(bytes, criteria, &Severity::BLOCKING_BY_DEFAULT)
}

/// [`read`] for a task: `criteria` are all that it has, and a verdict that is not stated follows
/// from its `blocking` severities.
pub fn read_under(
    bytes: &[u8],
    criteria: &[String],
    blocking: &[Severity],
) -> Result<Report, Unreadable> {
    let mut report = read_any(bytes, criteria, blocking)?;
    // Nobody could see or dismiss a criterion that the task does not have.
    let invented = (report.criteria.iter())
        .find(|grade| !criteria.contains(&grade.id) && grade.status != Grade::Met);
    if let Some(grade) = invented {
        let (id, status) = (quoted(&grade.id), grade.status.name());
        return Err(Unreadable::Unclear(format!(
            "it grades {id} as {status}, and the task has no such criterion"
        )));
    }
    report.criteria.retain(|grade| criteria.contains(&grade.id));
    Ok(report)
}

fn read_any(
    bytes: &[u8],
    criteria: &[String],
    blocking: &[Severity],
) -> Result<Report, Unreadable> {
    if bytes.len() > MAX_REVIEW_BYTES {
        return Err(Unreadable::TooLarge);
    }
    let text = normalize(&decode(bytes).map_err(Unreadable::NotText)?);
    if text.trim().is_empty() {
        return Err(Unreadable::Empty);
    }
    let structured = match text.starts_with(OWN_MARK) {
        true => None,
        false => structured(&text, criteria)?,
    };
    let stated = structured.map_or_else(|| markdown::read(&text), Ok)?;
    let blocks = stated.blocks_under(blocking);
    if !blocks && let Some(said) = unseen::admission(&text) {
        let cause = format!("the reviewer did not see the change: {}", quoted(&said));
        return Err(Unreadable::Unclear(cause));
    }
    let verdict = stated.verdict.unwrap_or(match blocks {
        true => Verdict::RequestChanges,
        false => Verdict::Approve,
    });
    Ok(Report {
        verdict,
        criteria: graded_once(stated.criteria, criteria)?,
        findings: stated.findings,
        repairs: stated.repairs,
    })
}

/// Undoes what terminals and word processors do to text.
fn normalize(text: &str) -> String {
    let text = without_controls(text)
        .replace(['\u{a0}', '\u{202f}'], " ")
        .replace(['\u{200b}', '\u{feff}'], "");
    embedded::with_straight_quotes(text)
}

/// The review in a message that holds JSON or SARIF; `None` when it holds neither.
fn structured(text: &str, criteria: &[String]) -> Result<Option<Stated>, Unreadable> {
    let (mut reviews, mut linted) = (Vec::new(), None::<Vec<Finding>>);
    let (mut prose, mut read_to) = (String::new(), 0);
    let code_spans = embedded::code_spans(text);
    for object in embedded::objects(text).filter(|object| !object.is_quotation(&code_spans)) {
        let source = &text[object.span.clone()];
        match object.parsed {
            Err(error) if error.is_eof() => return Err(Unreadable::CutOff),
            Err(_)
                if !reviews.is_empty()
                    && text[object.span.end..].trim_start().starts_with("```") =>
            {
                return Err(Unreadable::CutOff);
            }
            Err(error) if has_key(source, &["verdict", "findings", "runs"]) => {
                return Err(json::malformed(&error));
            }
            Ok(keys) if keys.has("runs") && (keys.has("version") || keys.has("$schema")) => {
                linted.get_or_insert_default().extend(sarif::read(source)?);
            }
            Ok(keys) if keys.has("verdict") || keys.has("findings") => {
                reviews.push(json::read(source)?)
            }
            _ => continue,
        }
        prose += &text[read_to..object.span.start];
        read_to = object.span.end;
    }
    prose += &text[read_to..];
    // An echo of the format may come before the answer, but never stands in for one.
    if matches!(reviews.last(), Some(None)) {
        return Err(Unreadable::Unclear(
            "it only repeats the example of the format".into(),
        ));
    }
    let mut reviews: Vec<Stated> = reviews.into_iter().flatten().collect();
    reviews.extend(linted.map(|findings| Stated {
        criteria: criteria.iter().map(unverifiable).collect(),
        findings,
        ..Stated::default()
    }));
    reviews.dedup();
    let unquoted = embedded::without_code_spans(&prose);
    if has_key(&unquoted, &["verdict", "findings"])
        || (!reviews.is_empty() && has_key(&unquoted, &["severity"]))
    {
        let cause = "part of its JSON is damaged, or lies outside the review's own object";
        return Err(Unreadable::Malformed(cause.into()));
    }
    if prose.trim_end().ends_with("```json") {
        return Err(Unreadable::CutOff);
    }
    if reviews.len() > 1 {
        return Err(Unreadable::Contradictory(
            "it holds two reviews that differ".into(),
        ));
    }
    if let Some(review) = reviews.first() {
        markdown::check_agreement(&prose, review)?;
    }
    Ok(reviews.pop())
}

fn has_key(text: &str, keys: &[&str]) -> bool {
    let text = text.to_ascii_lowercase().replace('\'', "\"");
    keys.iter().any(|key| {
        let key = format!("\"{key}\"");
        text.split(&key)
            .skip(1)
            .any(|after| after.trim_start().starts_with(':'))
    })
}

fn unverifiable(id: &String) -> CriterionGrade {
    CriterionGrade {
        id: id.to_owned(),
        status: Grade::Unverifiable,
        evidence: Some(CriterionGrade::NO_GRADER.into()),
    }
}

fn graded_once(
    grades: Vec<CriterionGrade>,
    required: &[String],
) -> Result<Vec<CriterionGrade>, Unreadable> {
    let (mut seen, mut kept) = (HashMap::new(), Vec::new());
    for grade in grades {
        match seen.insert(grade.id.clone(), grade.status) {
            None => kept.push(grade),
            Some(status) if status == grade.status => {}
            Some(status) => {
                let (id, first, second) = (one_line(&grade.id), status.name(), grade.status.name());
                return Err(Unreadable::Contradictory(format!(
                    "{id} is both {first} and {second}"
                )));
            }
        }
    }
    let missing: Vec<String> = required
        .iter()
        .filter(|id| !seen.contains_key(*id))
        .cloned()
        .collect();
    match missing.is_empty() {
        true => Ok(kept),
        false => Err(Unreadable::Ungraded(missing)),
    }
}
