//! What a review says, whatever form it arrived in. These types are stored in journals.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Ordered from the most severe to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING-KEBAB-CASE")]
pub enum Severity {
    Critical,
    ShouldFix,
    Nit,
    Question,
}

impl Severity {
    pub const BLOCKING_BY_DEFAULT: [Self; 2] = [Self::Critical, Self::ShouldFix];

    pub fn name(self) -> &'static str {
        match self {
            Self::Critical => "CRITICAL",
            Self::ShouldFix => "SHOULD-FIX",
            Self::Nit => "NIT",
            Self::Question => "QUESTION",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Verdict {
    Approve,
    RequestChanges,
    NeedsDiscussion,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Approve => "APPROVE",
            Self::RequestChanges => "REQUEST_CHANGES",
            Self::NeedsDiscussion => "NEEDS_DISCUSSION",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Met,
    Partial,
    NotAddressed,
    Unverifiable,
}

impl Grade {
    pub fn name(self) -> &'static str {
        match self {
            Self::Met => "met",
            Self::Partial => "partial",
            Self::NotAddressed => "not_addressed",
            Self::Unverifiable => "unverifiable",
        }
    }

    pub fn is_unmet(self) -> bool {
        matches!(self, Self::Partial | Self::NotAddressed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CriterionGrade {
    /// "AC1", "AC2", ...
    pub id: String,
    pub status: Grade,
    pub evidence: Option<String>,
}

impl CriterionGrade {
    /// The evidence of a reviewer that has no way to grade, and so no say in a panel's grade.
    pub const NO_GRADER: &str = "SARIF cannot grade criteria";
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub title: String,
    pub detail: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub criterion: Option<String>,
}

impl Finding {
    /// "src/a.rs:12", or as much of it as is known.
    pub fn place(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(match self.line {
            Some(line) => format!("{file}:{line}"),
            None => file.clone(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub verdict: Verdict,
    pub criteria: Vec<CriterionGrade>,
    pub findings: Vec<Finding>,
    /// Defects that a `repair` reviewer mended itself. They are not open findings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Finding>,
}

/// loopdeck's own name for a defect, the same in every round: "F1", "F2", ...
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct FindingId(pub u32);

impl fmt::Display for FindingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("F{}", self.0))
    }
}

impl FromStr for FindingId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim()
            .strip_prefix(['F', 'f'])
            .and_then(|number| number.parse().ok())
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a finding id such as F1"))
    }
}

impl From<FindingId> for String {
    fn from(id: FindingId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for FindingId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FixOutcome {
    Fixed,
    Deferred,
    Rejected,
}

impl FixOutcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fixed => "fixed",
            Self::Deferred => "deferred",
            Self::Rejected => "rejected",
        }
    }
}

/// A fixer's account of one finding or unmet criterion.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FixNote {
    /// "F1" or "AC1".
    pub id: String,
    pub outcome: FixOutcome,
    pub reason: Option<String>,
}

impl FixNote {
    /// "deferred: needs a migration".
    pub fn in_words(&self) -> String {
        match &self.reason {
            Some(reason) => format!("{}: {reason}", self.outcome.name()),
            None => self.outcome.name().to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracked {
    pub id: FindingId,
    pub finding: Finding,
    /// It points at a line that changed since the review before.
    pub on_fixed_lines: bool,
    /// In a merged review, each reviewer's own report of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wordings: Vec<Wording>,
    /// A verifier has been asked about it, whether or not it ruled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub examined: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verified: Option<Verified>,
    /// No reviewer reported it this time: it is here because its proof fails, or a person wants it fixed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unraised: bool,
    /// A narrowed review found it in code that the review before saw as it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_reviewed_code: bool,
}

impl Tracked {
    pub fn ruling(&self) -> Option<Ruling> {
        self.verified.as_ref().map(|verified| verified.verdict)
    }
}

/// Ordered from what upholds a finding the most to what upholds it the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ruling {
    Confirmed,
    Unsure,
    Refuted,
}

impl Ruling {
    pub fn name(self) -> &'static str {
        match self {
            Self::Confirmed => "confirmed",
            Self::Unsure => "unsure",
            Self::Refuted => "refuted",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verified {
    pub verdict: Ruling,
    pub reason: String,
}

/// All that a verifier says of one finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruled {
    pub id: FindingId,
    pub verified: Verified,
    /// A shell command.
    pub proof: Option<String>,
    pub same_as: Option<FindingId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wording {
    /// A position in [`Review::reviewers`].
    pub by: usize,
    pub finding: Finding,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reviewer {
    pub seat: String,
    pub verdict: Verdict,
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
    /// One for each answer that is part of it. A seat that confirms is there again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reviewers: Vec<Reviewer>,
}

impl Review {
    pub fn is_merged(&self) -> bool {
        self.reviewers.len() > 1
    }

    /// Each report of `found`, with its reviewer's position.
    fn reports<'a>(&self, found: &'a Tracked) -> Vec<(usize, &'a Finding)> {
        match found.wordings.as_slice() {
            [] if found.is_unraised => Vec::new(),
            [] => vec![(0, &found.finding)],
            all => all.iter().map(|it| (it.by, &it.finding)).collect(),
        }
    }

    pub(super) fn findings_by(
        &self,
        reviewer: usize,
    ) -> impl Iterator<Item = (&Tracked, &Finding)> {
        self.findings.iter().flat_map(move |found| {
            let own = self.reports(found).into_iter();
            own.filter_map(move |(by, finding)| (by == reviewer).then_some((found, finding)))
        })
    }

    /// Each report of `found`, with its seat where that is known.
    pub fn wordings<'a>(&'a self, found: &'a Tracked) -> Vec<(Option<&'a str>, &'a Finding)> {
        let seat = |by: usize| Some(self.reviewers.get(by)?.seat.as_str());
        let reports = self.reports(found).into_iter();
        reports.map(|(by, finding)| (seat(by), finding)).collect()
    }

    pub fn raised_by<'a>(&'a self, found: &'a Tracked) -> Vec<&'a str> {
        let mut seats = Vec::new();
        for seat in self.wordings(found).into_iter().filter_map(|it| it.0) {
            if !seats.contains(&seat) {
                seats.push(seat);
            }
        }
        seats
    }

    /// The detail of `found`, and then whatever other reviewers said of it in other words.
    pub fn full_detail(&self, found: &Tracked) -> Option<String> {
        let mut said = vec![(&found.finding.title, &found.finding.detail)];
        let mut parts = Vec::from_iter(found.finding.detail.clone());
        for (seat, other) in self.wordings(found) {
            if !said.contains(&(&other.title, &other.detail)) {
                said.push((&other.title, &other.detail));
                let place = other.place().map(|place| format!(" at {place}"));
                let detail = other.detail.as_ref().map(|detail| format!("\n{detail}"));
                parts.push(format!(
                    "In the words of {}{}: {}{}",
                    seat.unwrap_or("another reviewer"),
                    place.unwrap_or_default(),
                    other.title,
                    detail.unwrap_or_default()
                ));
            }
        }
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }
}
