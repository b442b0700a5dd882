//! What each round's review adds up to, given the rounds before it and the human's dismissals.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Serialize;

use super::report::{FindingId, Grade, Ruling, Severity, Verdict};
use super::report::{Review, Tracked};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dismissals {
    /// With the severity that each had when it was dismissed.
    pub findings: BTreeMap<FindingId, Severity>,
    pub criteria: BTreeSet<String>,
    /// Findings that block although they were refuted or deferred.
    pub overruled: BTreeSet<FindingId>,
}

impl Dismissals {
    pub fn refute(&self, tracked: &Tracked) -> bool {
        tracked.ruling() == Some(Ruling::Refuted) && !self.overruled.contains(&tracked.id)
    }

    /// A dismissal never absorbs a more severe finding.
    fn cover(&self, tracked: &Tracked) -> bool {
        (self.findings.get(&tracked.id)).is_some_and(|then| tracked.finding.severity >= *then)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingStatus {
    New,
    Carried,
    Returned,
    Dismissed,
    Refuted,
    /// A narrowed review raised it too late.
    Deferred,
}

impl FindingStatus {
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Dismissed | Self::Refuted | Self::Deferred)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Carried => "carried",
            Self::Returned => "returned",
            Self::Dismissed => "dismissed",
            Self::Refuted => "refuted",
            Self::Deferred => "deferred",
        }
    }
}

/// What the review alone decides; a clean round needs a green gate too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Clean,
    Blocked,
    /// Why, in one sentence.
    NeedsHuman(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoundCounts {
    /// `open` plus `unmet`.
    pub blocking: usize,
    pub new: usize,
    pub carried: usize,
    pub returned: usize,
    /// How many of `open` are CRITICAL.
    pub critical: usize,
    /// Open in the round before, and not reported now.
    pub resolved: Vec<FindingId>,
    /// Open in the round before, and now gone or demoted to a severity that does not block, although
    /// their file did not change.
    pub unconfirmed: Vec<FindingId>,
    /// Unmet, undismissed criteria that no open blocking finding covers.
    pub unmet: Vec<String>,
    /// One for each of the review's findings, of every severity.
    pub statuses: Vec<FindingStatus>,
    /// Undismissed blocking findings, most severe first.
    pub open: Vec<FindingId>,
    /// Those of `open` that returned.
    pub came_back: Vec<FindingId>,
    pub outcome: Outcome,
}

/// The counts of each review (oldest first), which comes with the severities that blocked then and
/// the dismissals to count it under.
pub fn count_rounds(rounds: &[(&Review, &[Severity], &Dismissals)]) -> Vec<RoundCounts> {
    let mut has_blocked: HashSet<FindingId> = HashSet::new();
    let mut last_seen: HashMap<FindingId, usize> = HashMap::new();
    let mut all_counts: Vec<RoundCounts> = Vec::with_capacity(rounds.len());
    for (round, &(review, blocks, dismissals)) in rounds.iter().enumerate() {
        let is_deferred = |tracked: &Tracked| {
            tracked.in_reviewed_code
                && tracked.finding.severity != Severity::Critical
                && blocks.contains(&tracked.finding.severity)
                && !has_blocked.contains(&tracked.id)
                && !dismissals.overruled.contains(&tracked.id)
        };
        let statuses: Vec<FindingStatus> = (review.findings.iter())
            .map(|tracked| match last_seen.insert(tracked.id, round) {
                _ if dismissals.cover(tracked) => FindingStatus::Dismissed,
                _ if dismissals.refute(tracked) => FindingStatus::Refuted,
                _ if is_deferred(tracked) => FindingStatus::Deferred,
                None => FindingStatus::New,
                Some(seen) if seen + 1 >= round => FindingStatus::Carried,
                Some(_) => FindingStatus::Returned,
            })
            .collect();
        let mut open: Vec<(&Tracked, FindingStatus)> = (review.findings.iter())
            .zip(statuses.iter().copied())
            .filter(|(tracked, status)| {
                status.is_open() && blocks.contains(&tracked.finding.severity)
            })
            .collect();
        open.sort_by_key(|(tracked, _)| tracked.finding.severity);
        has_blocked.extend(open.iter().map(|(tracked, _)| tracked.id));
        let with = |wanted| open.iter().filter(move |(_, status)| *status == wanted);

        let covered: HashSet<&String> = (open.iter())
            .filter_map(|(tracked, _)| tracked.finding.criterion.as_ref())
            .collect();
        let unmet: Vec<String> = (review.criteria.iter())
            .filter(|grade| grade.status.is_unmet() && !covered.contains(&grade.id))
            .filter(|grade| !dismissals.criteria.contains(&grade.id))
            .map(|grade| grade.id.clone())
            .collect();

        let open_before = all_counts.last().map_or(&[][..], |before| &before.open);
        let resolved: Vec<FindingId> = (open_before.iter().copied())
            .filter(|id| last_seen.get(id) != Some(&round))
            .collect();
        let mut untouched: HashSet<&FindingId> = review.unconfirmed.iter().collect();
        for tracked in &review.findings {
            if blocks.contains(&tracked.finding.severity) {
                untouched.remove(&tracked.id);
            }
        }
        let blocking = open.len() + unmet.len();
        all_counts.push(RoundCounts {
            blocking,
            new: with(FindingStatus::New).count(),
            carried: with(FindingStatus::Carried).count(),
            returned: with(FindingStatus::Returned).count(),
            critical: (open.iter())
                .filter(|(tracked, _)| tracked.finding.severity == Severity::Critical)
                .count(),
            unconfirmed: open_before
                .iter()
                .copied()
                .filter(|id| untouched.contains(id))
                .collect(),
            resolved,
            unmet,
            open: open.iter().map(|(tracked, _)| tracked.id).collect(),
            came_back: with(FindingStatus::Returned)
                .map(|(tracked, _)| tracked.id)
                .collect(),
            outcome: outcome(review, blocks, blocking, dismissals),
            statuses,
        });
    }
    all_counts
}

fn outcome(
    review: &Review,
    blocks: &[Severity],
    blocking: usize,
    dismissals: &Dismissals,
) -> Outcome {
    if review.verdict == Verdict::NeedsDiscussion {
        return Outcome::NeedsHuman("The reviewer asks for a human decision".into());
    }
    if blocking > 0 {
        return Outcome::Blocked;
    }
    let unverifiable: Vec<&str> = (review.criteria.iter())
        .filter(|grade| {
            grade.status == Grade::Unverifiable && !dismissals.criteria.contains(&grade.id)
        })
        .map(|grade| grade.id.as_str())
        .collect();
    if !unverifiable.is_empty() {
        let ids = unverifiable.join(", ");
        return Outcome::NeedsHuman(format!("The reviewer could not verify {ids}"));
    }
    // Nothing blocks, so any blocking finding or unmet criterion here is dismissed, refuted or deferred.
    let is_accounted_for = |reviewer: usize| {
        let own: Vec<_> = review.findings_by(reviewer).collect();
        own.iter().any(|(_, said)| blocks.contains(&said.severity))
            || review.criteria.iter().any(|it| it.status != Grade::Met)
            || (!own.is_empty() && own.iter().all(|(found, _)| dismissals.cover(found)))
    };
    let verdicts: Vec<(&str, Verdict)> = match review.is_merged() {
        true => (review.reviewers.iter().map(|it| (&*it.seat, it.verdict))).collect(),
        false => vec![("The reviewer", review.verdict)],
    };
    let unexplained = (verdicts.into_iter().enumerate())
        .find(|(at, (_, verdict))| *verdict != Verdict::Approve && !is_accounted_for(*at));
    match unexplained {
        None => Outcome::Clean,
        Some((_, (who, _))) => Outcome::NeedsHuman(format!(
            "{who} requests changes but reports nothing blocking"
        )),
    }
}

#[derive(Serialize)]
struct FindingJson<'a> {
    id: FindingId,
    #[serde(flatten)]
    finding: &'a super::report::Finding,
    status: &'static str,
    on_fixed_lines: bool,
    raised_by: Vec<&'a str>,
    wordings: Vec<WordingJson<'a>>,
    verified: Option<Ruling>,
    verified_reason: Option<&'a str>,
    /// Only a task knows these.
    proof: (),
    proof_command: (),
}

#[derive(Serialize)]
struct WordingJson<'a> {
    seat: Option<&'a str>,
    #[serde(flatten)]
    finding: &'a super::report::Finding,
}

/// A round's `findings` in `show --json` and `trend --json`.
pub fn findings_json(review: &Review, counts: &RoundCounts) -> Vec<serde_json::Value> {
    (review.findings.iter().zip(&counts.statuses))
        .map(|(tracked, status)| {
            serde_json::json!(FindingJson {
                id: tracked.id,
                finding: &tracked.finding,
                status: status.name(),
                on_fixed_lines: tracked.on_fixed_lines,
                verified: tracked.ruling(),
                verified_reason: tracked.verified.as_ref().map(|it| it.reason.as_str()),
                proof: (),
                proof_command: (),
                raised_by: review.raised_by(tracked),
                wordings: (review.wordings(tracked).into_iter())
                    .map(|(seat, finding)| WordingJson { seat, finding })
                    .collect(),
            })
        })
        .collect()
}
