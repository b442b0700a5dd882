//! What a verifier rules on a review's blockers, and the proofs that outlive the round.

use std::collections::BTreeMap;

use super::fold::Inconsistent;
use super::*;
use crate::review::{FindingId, Ruling, Severity, Tracked, Verified};
use crate::text::{count, one_line, truncate};

/// A command that fails while a finding's defect is there.
#[derive(Clone, Debug)]
pub struct Proof {
    pub command: String,
    pub files: Option<ProofFiles>,
    /// The round whose verifier wrote it.
    pub round: u32,
    /// It has been seen to fail on that round's commit. Until then it is only a claim.
    pub is_believed: bool,
    found: Tracked,
}

impl Round {
    /// The findings whose proof failed once and passes on this commit, and that do not block.
    pub fn proved_fixed(&self) -> Vec<FindingId> {
        let is_closed =
            |id: &FindingId| self.counts.as_ref().is_some_and(|it| !it.open.contains(id));
        let passing = self.proofs.iter().filter(|it| *it.1 == ProofState::Passing);
        passing.map(|(id, _)| *id).filter(is_closed).collect()
    }

    /// "3 findings proved fixed".
    pub fn proved_in_words(&self) -> Option<String> {
        let proved = self.proved_fixed().len();
        (proved > 0).then(|| format!("{} proved fixed", count(proved, "finding")))
    }
}

impl Task {
    /// The blockers of `round` that no verifier has seen.
    pub fn to_verify<'a>(&self, round: &'a Round) -> Vec<&'a Tracked> {
        let is_due = |found: &&Tracked| {
            self.policy.rules.verify
                && !found.examined
                && !self.dismissals.overruled.contains(&found.id)
                && (round.counts.as_ref()).is_some_and(|it| it.open.contains(&found.id))
        };
        let findings = round.review().into_iter().flat_map(|it| &it.findings);
        findings.filter(is_due).collect()
    }

    /// A finding's proof, and how it went when it last ran.
    pub fn proof_of(&self, id: FindingId) -> Option<(&Proof, ProofState)> {
        let state = self.rounds.iter().rev().find_map(|it| it.proofs.get(&id));
        self.proofs.get(&id).zip(state.copied())
    }

    /// The verifier's word on a finding and the state of its proof, a sentence for each.
    pub fn evidence(&self, found: &Tracked) -> Vec<String> {
        let ruling = found.verified.as_ref().map(|Verified { verdict, reason }| {
            let said = match verdict {
                Ruling::Confirmed => "The verifier confirmed it",
                Ruling::Unsure => "The verifier was unsure",
                Ruling::Refuted if self.dismissals.overruled.contains(&found.id) => {
                    "You overruled the verifier, which refuted it"
                }
                Ruling::Refuted => "The verifier refuted it",
            };
            match reason.as_str() {
                "" => format!("{said}."),
                reason => format!("{said}: {reason}"),
            }
        });
        let proof = self.proof_of(found.id).map(|(proof, state)| {
            let how = match state {
                ProofState::Failing => "fails",
                ProofState::Passing => "failed, and passes now",
                ProofState::Stale => "no longer runs",
            };
            format!("Its proof {how}: {}", proof.command)
        });
        ruling.into_iter().chain(proof).collect()
    }

    /// Whether the finding's last report was refuted, and nobody has overruled that.
    pub fn is_refuted(&self, id: FindingId) -> bool {
        self.finding(id)
            .is_some_and(|it| self.dismissals.refute(it))
    }

    pub(super) fn take_verification(&mut self, said: Verification) -> Result<(), Inconsistent> {
        let (number, known) = (self.last_round_number(), self.next_finding_id());
        self.state.next_finding_id = known.0;
        let dismissed = self.dismissals.findings.clone();
        let (round, earlier) = self.rounds.split_last_mut().ok_or("a step has no round")?;
        let review = &mut round
            .reviewed
            .as_mut()
            .ok_or("a verifier has no review")?
            .review;
        for found in (review.findings.iter_mut()).filter(|it| said.asked.contains(&it.id)) {
            let ruling = said.rulings.iter().find(|it| it.id == found.id);
            found.verified = ruling.map(|it| it.verified.clone());
            found.examined = true;
        }
        let was_known = |id| {
            let mut all = earlier
                .iter()
                .filter_map(Round::review)
                .flat_map(|it| &it.findings);
            all.any(|found| found.id == id)
        };
        // One with a proof of its own stays apart, so that both proofs must pass.
        let unproved = said.rulings.iter().filter(|it| it.proof.is_none());
        for (id, target) in unproved.filter_map(|it| Some((it.id, it.same_as?))) {
            if !was_known(id) && ![id, target].iter().any(|it| dismissed.contains_key(it)) {
                review.join(id, target, &round.blocking);
            }
        }
        for ruling in said.rulings {
            let found = review.findings.iter().find(|it| it.id == ruling.id);
            if let (Some(command), Some(found)) = (ruling.proof, found)
                && ruling.verified.verdict != Ruling::Refuted
            {
                self.proofs.entry(found.id).or_insert(Proof {
                    command,
                    files: said.files.clone(),
                    round: number,
                    is_believed: false,
                    found: found.clone(),
                });
                round.awaits_proofs = true;
            }
        }
        Ok(())
    }

    /// Those that have not run on the commit of `round`.
    pub fn due_proofs(&self, round: &Round) -> impl Iterator<Item = (FindingId, &Proof)> {
        let all = self.proofs.iter().map(|(id, proof)| (*id, proof));
        all.filter(|(id, _)| !round.proofs.contains_key(id))
    }

    pub(super) fn take_proofs(
        &mut self,
        results: BTreeMap<FindingId, ProofState>,
    ) -> Result<(), Inconsistent> {
        let round = self.rounds.last_mut().ok_or("a step has no round")?;
        for (id, state) in results {
            let proof = self.proofs.get_mut(&id).ok_or("a result has no proof")?;
            proof.is_believed |= state == ProofState::Failing;
            if proof.is_believed {
                round.proofs.insert(id, state);
            }
        }
        self.proofs.retain(|_, proof| proof.is_believed);
        round.awaits_proofs = false;
        self.apply_evidence();
        Ok(())
    }

    /// Brings what is known from earlier verifiers and from proofs into the last round's review.
    pub(super) fn apply_evidence(&mut self) {
        let Some((round, earlier)) = self.rounds.split_last_mut() else {
            return;
        };
        let Some(Reviewed { review, .. }) = &mut round.reviewed else {
            return;
        };
        review.findings.retain(|found| !found.is_unraised);
        (review.unconfirmed).retain(|id| {
            round
                .proofs
                .get(id)
                .is_none_or(|it| *it == ProofState::Stale)
        });
        let failing = (self.proofs.iter())
            .filter(|(id, _)| round.proofs.get(id) == Some(&ProofState::Failing))
            .map(|(_, proof)| &proof.found);
        for open in failing.chain(self.state.owed_to_fixer.values()) {
            match review.findings.iter_mut().find(|found| found.id == open.id) {
                Some(found) if round.blocking.contains(&found.finding.severity) => {}
                Some(found) => found.finding.severity = open.finding.severity,
                None => review.findings.push(Tracked {
                    is_unraised: true,
                    on_fixed_lines: false,
                    in_reviewed_code: false,
                    wordings: Vec::new(),
                    ..open.clone()
                }),
            }
        }
        // A refutation is not carried over: it was of other words, about other code.
        let before = earlier
            .iter()
            .filter_map(Round::review)
            .flat_map(|it| &it.findings);
        let upheld: BTreeMap<FindingId, &Verified> = before
            .filter_map(|found| Some((found.id, found.verified.as_ref()?)))
            .filter(|(_, verified)| verified.verdict != Ruling::Refuted)
            .collect();
        for found in review.findings.iter_mut().filter(|it| !it.examined) {
            let proved = self
                .proofs
                .get(&found.id)
                .and_then(|it| it.found.verified.as_ref());
            found.verified = upheld.get(&found.id).copied().or(proved).cloned();
            found.examined = found.verified.is_some();
        }
    }

    /// It blocks until a fixer has been given it, whether or not a later review raises it.
    pub(super) fn overrule(&mut self, id: FindingId) {
        self.dismissals.overruled.insert(id);
        let found = self.finding(id).cloned();
        self.state
            .owed_to_fixer
            .extend(found.map(|found| (id, found)));
        self.apply_evidence();
    }

    /// The findings whose last report, up to `round`, stands refuted.
    pub fn refuted<'a>(&'a self, round: &Round) -> Vec<&'a Tracked> {
        // Asking again until a reviewer overlooks one does not make its refutation any surer.
        let same_code = (self.superseded.iter()).filter(|it| it.commit.tree == round.commit.tree);
        let rounds = same_code.chain(self.rounds.iter().take(round.number as usize));
        let findings = rounds.filter_map(Round::review).flat_map(|it| &it.findings);
        let last = BTreeMap::from_iter(findings.map(|found| (found.id, found)));
        let stands = |it: &&Tracked| {
            self.dismissals.refute(it) && !self.dismissals.findings.contains_key(&it.id)
        };
        last.into_values().filter(stands).collect()
    }

    pub(super) fn verifying_cautions(&self, round: &Round) -> Vec<String> {
        let refuted = self.refuted(round).into_iter();
        let refuted = refuted
            .filter(|it| it.finding.severity == Severity::Critical)
            .map(|found| {
                let title = truncate(&one_line(&found.finding.title), 80);
                format!("the verifier refuted {}, a CRITICAL: {title}", found.id)
            });
        let stale = (round.proofs.iter())
            .filter(|(id, it)| {
                **it == ProofState::Stale && !self.dismissals.findings.contains_key(id)
            })
            .map(|(id, _)| {
                format!(
                    "the proof of {id} is stale: it no longer runs as a test, so it shows nothing"
                )
            });
        refuted.chain(stale).collect()
    }
}
