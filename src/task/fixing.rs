//! What a fixer is asked to mend, and what its account of that amounts to.

use super::*;
use crate::review::{FixNote, FixOutcome, Severity, Tracked};

impl Round {
    /// What its fixer is given, most severe first. Only the author could answer a question, so
    /// one goes to the fixer only if it blocks.
    pub fn to_fix(&self) -> Vec<&Tracked> {
        let (Some(review), Some(counts)) = (self.review(), &self.counts) else {
            return Vec::new();
        };
        let findings = review.findings.iter().zip(&counts.statuses);
        let mut open: Vec<&Tracked> = findings
            .filter(|(_, status)| status.is_open())
            .map(|(found, _)| found)
            .filter(|found| {
                found.finding.severity != Severity::Question
                    || self.blocking.contains(&Severity::Question)
            })
            .collect();
        open.sort_by_key(|found| (found.finding.severity, found.id));
        open
    }

    pub fn unmet(&self) -> &[String] {
        self.counts.as_ref().map_or(&[], |counts| &counts.unmet)
    }

    /// One note for each thing that its fixer was given. A fixer that gives no account at all is
    /// taken to have addressed them all; the next review is the judge.
    pub fn account_of(&self, said: &[FixNote]) -> Vec<FixNote> {
        let findings = self.to_fix().into_iter().map(|found| found.id.to_string());
        let note = |id: String| match said.iter().rfind(|note| note.id.eq_ignore_ascii_case(&id)) {
            Some(note) => FixNote { id, ..note.clone() },
            None if said.is_empty() => FixNote {
                id,
                outcome: FixOutcome::Fixed,
                reason: None,
            },
            None => FixNote {
                id,
                outcome: FixOutcome::Deferred,
                reason: Some("the fixer gave no account of it".to_owned()),
            },
        };
        findings
            .chain(self.unmet().iter().cloned())
            .map(note)
            .collect()
    }
}

impl Task {
    /// Whether the fixer rejects everything that blocks the last round.
    pub fn disputes_all(&self, fixes: &[FixNote]) -> bool {
        let Some(counts) = self.rounds.last().and_then(|round| round.counts.as_ref()) else {
            return false;
        };
        let mut blockers = counts
            .open
            .iter()
            .map(ToString::to_string)
            .chain(counts.unmet.iter().cloned());
        let rejected = |id: String| {
            fixes
                .iter()
                .any(|fix| fix.id == id && fix.outcome == FixOutcome::Rejected)
        };
        counts.blocking > 0 && blockers.all(rejected)
    }
}
