//! What a fixer is asked to mend, and what its account of that amounts to.

use super::*;
use crate::review::{FindingId, FixNote, FixOutcome, Severity, Tracked};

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
    /// The round whose findings the next fix is for: the last, unless an escalation goes back.
    pub fn round_to_fix(&self) -> Option<&Round> {
        match self.pending_remedy(RemedyKind::Escalate) {
            Some(escalation) => self.round(escalation.from_round),
            None => self.rounds.last(),
        }
    }

    /// What became of a finding or criterion in each round since it first blocked, a sentence
    /// for each. Empty if no fix has met it yet.
    pub fn history_of(&self, id: &str) -> Vec<String> {
        let blocks = |round: &Round| {
            let mut open = round.open_findings().iter();
            open.any(|it| it.to_string() == id) || round.unmet().iter().any(|it| it == id)
        };
        let reviewed = self.rounds_behind(self.last_round_number());
        let mut rounds =
            (reviewed.iter().filter(|it| it.counts.is_some())).skip_while(|it| !blocks(it));
        let Some(first) = rounds.next() else {
            return Vec::new();
        };
        let (mut lines, mut was_open) = (Vec::new(), true);
        for round in rounds {
            let said = round
                .fixes
                .iter()
                .find(|fix| fix.id == id)
                .map(FixNote::in_words);
            let said = said.map_or(String::new(), |said| format!(" Its fixer said: {said}"));
            let what = match round.work {
                Work::Fix => format!("the fix in commit {}", short(&round.commit.id)),
                _ => format!("commit {}", short(&round.commit.id)),
            };
            let became = match (was_open, blocks(round)) {
                (true, true) => format!("still open after {what}"),
                (true, false) => format!("gone after {what}"),
                (false, true) => {
                    let ids = Vec::from_iter(round.fixes.iter().map(|fix| fix.id.as_str()));
                    let aim =
                        (!ids.is_empty()).then(|| format!(", which was for {}", ids.join(", ")));
                    format!("brought back by {what}{}", aim.unwrap_or_default())
                }
                (false, false) => continue,
            };
            lines.push(format!("Round {}: {became}.{said}", round.number));
            was_open = blocks(round);
        }
        if !lines.is_empty() {
            lines.insert(0, format!("Round {}: first raised.", first.number));
        }
        lines
    }

    /// For the latest time that `id` returned: the fix that had mended it, and the one that undid that.
    pub fn undoing_fixes(&self, id: FindingId) -> Option<[&Round; 2]> {
        let rounds = self.rounds_behind(self.last_round_number());
        let counted = || {
            rounds
                .iter()
                .filter_map(|it| Some((it, it.counts.as_ref()?)))
        };
        let (back, _) = counted().rfind(|(_, counts)| counts.came_back.contains(&id))?;
        let (gone, _) = counted()
            .rfind(|(it, counts)| it.number < back.number && counts.resolved.contains(&id))?;
        Some([gone, back])
    }

    /// Whether the fixer rejects everything that blocks the round that it was given.
    pub fn disputes_all(&self, fixes: &[FixNote]) -> bool {
        let Some(counts) = self.round_to_fix().and_then(|round| round.counts.as_ref()) else {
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
