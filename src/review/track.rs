//! Turns a report into a review: each finding gets its lasting id and its marks.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::identity::{recognise, same_file};
use super::report::{CriterionGrade, Finding, FindingId, Report, Severity, Verdict};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracked {
    pub id: FindingId,
    pub finding: Finding,
    /// It points at a line that changed since the review before.
    pub on_fixed_lines: bool,
}

/// A report whose findings have been matched with those of earlier rounds. Stored in journals.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pub verdict: Verdict,
    pub criteria: Vec<CriterionGrade>,
    pub findings: Vec<Tracked>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Finding>,
    /// Findings of the review before that are gone, or less severe, although the file they name did
    /// not change, or only cosmetically.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed: Vec<FindingId>,
}

/// What changed between two reviewed commits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Every changed or deleted file by its new path, with the changed lines (from 1, new side).
    pub files: BTreeMap<String, Vec<Range<u32>>>,
    /// Old path to new path.
    pub renames: BTreeMap<String, String>,
    /// The `files` that changed in nothing but white space, mode or name.
    pub cosmetic: BTreeSet<String>,
}

impl Changes {
    /// The path today of a file that an earlier review named.
    pub(super) fn follow<'a>(&'a self, file: &'a str) -> &'a str {
        look_up(&self.renames, file).map_or(file, String::as_str)
    }

    fn cover(&self, finding: &Finding) -> bool {
        let (Some(file), Some(line)) = (&finding.file, finding.line) else {
            return false;
        };
        look_up(&self.files, file).is_some_and(|lines| lines.iter().any(|l| l.contains(&line)))
    }

    fn could_have_fixed(&self, finding: &Finding) -> bool {
        let mut edited = self
            .files
            .keys()
            .filter(|path| !self.cosmetic.contains(*path));
        let Some(file) = &finding.file else {
            return edited.next().is_some();
        };
        let (folder, file) = (
            format!("{}/", file.trim_end_matches('/')),
            self.follow(file),
        );
        !self.cosmetic.contains(file)
            && edited.any(|path| same_file(path, file) || path.starts_with(&folder))
    }
}

fn look_up<'a, T>(by_path: &'a BTreeMap<String, T>, file: &str) -> Option<&'a T> {
    let shortened = || by_path.iter().find(|(path, _)| same_file(path, file));
    by_path.get(file).or_else(|| Some(shortened()?.1))
}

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
    let now: HashMap<FindingId, Severity> = (known.iter().zip(&report.findings))
        .filter_map(|(id, finding)| Some(((*id)?, finding.severity)))
        .collect();
    let since = earlier.last().zip(changes);
    let unconfirmed = since.map_or_else(Vec::new, |(last, changes)| {
        (last.findings.iter())
            .filter(|old| {
                now.get(&old.id)
                    .is_none_or(|severity| *severity > old.finding.severity)
            })
            .filter(|old| !changes.could_have_fixed(&old.finding))
            .map(|old| old.id)
            .collect()
    });
    let mut next = next_id.0;
    let findings = (report.findings.into_iter().zip(known))
        .map(|(finding, id)| Tracked {
            id: id.unwrap_or_else(|| {
                next += 1;
                FindingId(next - 1)
            }),
            on_fixed_lines: since.is_some_and(|(_, changes)| changes.cover(&finding)),
            finding,
        })
        .collect();
    Review {
        verdict: report.verdict,
        criteria: report.criteria,
        findings,
        repairs: report.repairs,
        unconfirmed,
    }
}
