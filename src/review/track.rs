//! Turns a report into a review: each finding gets its lasting id and its marks.

use std::collections::HashMap;

use super::changes::Changes;
use super::identity::recognise;
use super::report::{FindingId, Report, Review, Severity, Tracked};

/// Matches the report's findings one to one with those of `earlier` reviews (oldest first), and
/// numbers the rest from `next_id`. `changes` is what changed since the last of those reviews;
/// when it is unknown, nothing is marked.
pub fn track(
    report: Report,
    earlier: &[&Review],
    changes: Option<&Changes>,
    next_id: FindingId,
) -> Review {
    let known = recognise(&report.findings, earlier, changes);
    let since = earlier.last().zip(changes);
    let mut next = next_id.0;
    let findings = (report.findings.into_iter().zip(known))
        .map(|(finding, id)| Tracked {
            id: id.unwrap_or_else(|| {
                next += 1;
                FindingId(next - 1)
            }),
            on_fixed_lines: since.is_some_and(|(_, changes)| changes.cover(&finding)),
            finding,
            wordings: Vec::new(),
            examined: false,
            verified: None,
            is_unraised: false,
            in_reviewed_code: false,
        })
        .collect();
    let mut review = Review {
        verdict: report.verdict,
        criteria: report.criteria,
        findings,
        repairs: report.repairs,
        unconfirmed: Vec::new(),
        reviewers: Vec::new(),
    };
    if let Some((last, changes)) = since {
        review.hold_against(last, changes);
    }
    review
}

impl Review {
    /// Notes the findings of `earlier` that are gone or milder here, though `changes` cannot have
    /// mended them.
    pub fn hold_against(&mut self, earlier: &Review, changes: &Changes) {
        let now = self.findings.iter().map(|it| (it.id, it.finding.severity));
        let now: HashMap<FindingId, Severity> = now.collect();
        for old in &earlier.findings {
            if now
                .get(&old.id)
                .is_none_or(|severity| *severity > old.finding.severity)
                && !changes.could_have_fixed(&old.finding)
                && !self.unconfirmed.contains(&old.id)
            {
                self.unconfirmed.push(old.id);
            }
        }
    }
}
