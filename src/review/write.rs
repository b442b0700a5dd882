//! The `REVIEW.md` that is kept for each round.

use super::report::Review;
use super::report::{Finding, Severity};
use crate::text::{one_line, printable};

/// The first line of a review that loopdeck wrote. Any JSON after it is only quoted.
pub(super) const OWN_MARK: &str = "<!-- Written by loopdeck from the reviewer's answer. -->";
/// Stands between our id and a title, which the reader then takes word for word.
pub(super) const AFTER_ID: &str = " · ";

pub fn to_markdown(review: &Review) -> String {
    let verdict = review.verdict.name();
    let mut page = format!("{OWN_MARK}\n\n# Review\n\n**Verdict:** {verdict}\n");
    if !review.criteria.is_empty() {
        page += "\n## Criteria\n\n| Criterion | Status | Evidence |\n|---|---|---|\n";
        for grade in &review.criteria {
            let evidence = escaped(grade.evidence.as_deref().unwrap_or_default());
            let (id, status) = (escaped(&grade.id), grade.status.name());
            page += &format!("| {id} | {status} | {evidence} |\n");
        }
    }
    for severity in [
        Severity::Critical,
        Severity::ShouldFix,
        Severity::Nit,
        Severity::Question,
    ] {
        page += &format!("\n## {}\n", severity.name());
        let listed: String = (review.findings.iter())
            .filter(|tracked| tracked.finding.severity == severity)
            .map(|tracked| {
                let whole = Finding {
                    detail: review.full_detail(tracked),
                    ..tracked.finding.clone()
                };
                entry(&tracked.id.to_string(), &whole)
            })
            .collect();
        page += if listed.is_empty() {
            "\nNone.\n"
        } else {
            &listed
        };
    }
    if !review.repairs.is_empty() {
        page += "\n## Repairs\n";
        for (at, repair) in review.repairs.iter().enumerate() {
            page += &entry(&format!("R{}", at + 1), repair);
            page += &format!("\n**Severity:** {}\n", repair.severity.name());
        }
    }
    page
}

fn entry(id: &str, finding: &Finding) -> String {
    let mut entry = format!("\n### {id}{AFTER_ID}{}\n", escaped(&finding.title));
    if let Some(place) = finding.place() {
        entry += &format!("\n**Location:** `{}`\n", one_line(&place).replace('`', "'"));
    }
    if let Some(criterion) = &finding.criterion {
        entry += &format!("\n**Criterion:** {}\n", escaped(criterion));
    }
    if let Some(detail) = &finding.detail {
        entry.push('\n');
        for line in printable(detail).lines() {
            entry += format!("> {line}").trim_end();
            entry.push('\n');
        }
    }
    entry
}

/// One line that Markdown shows as written, with its `code` still code.
fn escaped(text: &str) -> String {
    let text = one_line(text);
    let paired = text.matches('`').count().is_multiple_of(2) && !text.contains("``");
    let (mut escaped, mut in_code) = (String::new(), false);
    for c in text.chars() {
        match c {
            '`' if paired => in_code = !in_code,
            '|' => escaped.push('\\'),
            '\\' | '`' | '*' | '_' | '[' | '<' | '#' | '~' | '&' if !in_code => escaped.push('\\'),
            _ => {}
        }
        escaped.push(c);
    }
    escaped
}
