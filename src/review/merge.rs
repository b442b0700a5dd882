//! Makes one review of several of the same commit. Nothing that blocks in one of them is lost.

use std::collections::HashMap;

use super::changes::Changes;
use super::identity::recognise;
use super::report::*;

impl Review {
    /// Adds `other`, whose findings have been matched with earlier rounds' and, if new, numbered
    /// from `first_new` with no regard to this one's.
    pub fn merge(&mut self, other: Review, first_new: FindingId, blocking: &[Severity]) {
        self.findings
            .iter_mut()
            .for_each(Tracked::spell_out_wording);
        let (by, same) = (self.reviewers.len(), self.same_defects(&other, first_new));
        let used = self.findings.iter().map(|it| it.id.0 + 1);
        let mut next = used.fold(first_new.0, u32::max);
        for (mut found, same) in other.findings.into_iter().zip(same) {
            let finding = found.finding.clone();
            found.wordings = vec![Wording { by, finding }];
            match same {
                Some(at) => self.findings[at].absorb(found, blocking),
                None if found.id < first_new => self.findings.push(found),
                None => {
                    found.id = FindingId(next);
                    next += 1;
                    self.findings.push(found);
                }
            }
        }
        for grade in other.criteria {
            match self.criteria.iter_mut().find(|own| own.id == grade.id) {
                Some(own) if grade.badness() > own.badness() => *own = grade,
                Some(_) => {}
                None => self.criteria.push(grade),
            }
        }
        if self.verdict == Verdict::Approve || other.verdict == Verdict::NeedsDiscussion {
            self.verdict = other.verdict;
        }
        self.unconfirmed.retain(|id| other.unconfirmed.contains(id));
        self.reviewers.extend(other.reviewers);
    }

    /// Makes the finding `id` a wording of `target`, if both are there.
    pub fn join(&mut self, id: FindingId, target: FindingId, blocking: &[Severity]) {
        let place = |all: &[Tracked], id| all.iter().position(|found| found.id == id);
        let (Some(from), Some(to)) = (place(&self.findings, id), place(&self.findings, target))
        else {
            return;
        };
        self.findings
            .iter_mut()
            .for_each(Tracked::spell_out_wording);
        let other = self.findings.remove(from);
        let found = &mut self.findings[to - usize::from(from < to)];
        found.absorb(other, blocking);
        (found.id, found.examined) = (target, true);
    }

    /// For each of `other`'s findings, where this review has it.
    fn same_defects(&self, other: &Review, first_new: FindingId) -> Vec<Option<usize>> {
        let place: HashMap<FindingId, usize> = (self.findings.iter().enumerate())
            .map(|(at, found)| (found.id, at))
            .collect();
        let known = |found: &Tracked| place.get(&found.id).filter(|_| found.id < first_new);
        let mut same: Vec<_> = other.findings.iter().map(|it| known(it).copied()).collect();
        let mut unpaired = self.clone();
        (unpaired.findings).retain(|own| !same.contains(&Some(place[&own.id])));
        let rest: Vec<usize> = (0..same.len()).filter(|at| same[*at].is_none()).collect();
        let findings: Vec<Finding> = (rest.iter())
            .map(|at| other.findings[*at].finding.clone())
            .collect();
        let ids = recognise(&findings, &[&unpaired], Some(&Changes::default()));
        for (at, id) in rest.into_iter().zip(ids) {
            // Two that were told apart before stay apart.
            let may_join =
                |own: &FindingId| *own >= first_new || other.findings[at].id >= first_new;
            same[at] = id.filter(may_join).map(|id| place[&id]);
        }
        same
    }
}

impl Tracked {
    fn spell_out_wording(&mut self) {
        if self.wordings.is_empty() && !self.is_unraised {
            let finding = self.finding.clone();
            self.wordings.push(Wording { by: 0, finding });
        }
    }

    /// Takes in another report of the same defect. The gravest leads, and the oldest id stays.
    fn absorb(&mut self, mut other: Tracked, blocking: &[Severity]) {
        let mildness = |it: &Finding| (!blocking.contains(&it.severity), it.severity);
        if mildness(&other.finding) < mildness(&self.finding) {
            std::mem::swap(&mut self.finding, &mut other.finding);
        }
        let (lead, rest) = (&mut self.finding, other.finding);
        if lead.file.is_none() {
            (lead.file, lead.line) = (rest.file, rest.line);
        }
        lead.criterion = lead.criterion.take().or(rest.criterion);
        self.id = self.id.min(other.id);
        self.on_fixed_lines |= other.on_fixed_lines;
        self.wordings.extend(other.wordings);
        self.is_unraised &= other.is_unraised;
        self.in_reviewed_code &= other.in_reviewed_code;
        // A refutation holds only if it covers every wording.
        let covers_all = self.verified.is_some() && other.verified.is_some();
        let rulings = self.verified.take().into_iter().chain(other.verified);
        self.verified = (rulings.min_by_key(|it| it.verdict))
            .filter(|it| covers_all || it.verdict != Ruling::Refuted);
        self.examined = self.verified.is_some();
    }
}

impl CriterionGrade {
    fn badness(&self) -> u8 {
        match self.status {
            Grade::Unverifiable if self.evidence.as_deref() == Some(Self::NO_GRADER) => 0,
            Grade::Met => 1,
            Grade::Unverifiable => 2,
            Grade::Partial => 3,
            Grade::NotAddressed => 4,
        }
    }
}
