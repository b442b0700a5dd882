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
