//! Whether a loop is getting anywhere, and the evidence in one sentence.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::counts::RoundCounts;
use super::report::FindingId;
use crate::text::count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TrendKind {
    Clean,
    Early,
    Converging,
    Unsettled,
    Stuck,
    Churning,
    Oscillating,
}

impl TrendKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Early => "early",
            Self::Converging => "converging",
            Self::Unsettled => "unsettled",
            Self::Stuck => "stuck",
            Self::Churning => "churning",
            Self::Oscillating => "oscillating",
        }
    }

    pub fn is_thrash(self) -> bool {
        matches!(self, Self::Stuck | Self::Churning | Self::Oscillating)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trend {
    pub kind: TrendKind,
    pub reason: String,
}

/// One reviewed round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point<'a> {
    pub round: u32,
    pub counts: &'a RoundCounts,
    pub clean: bool,
    /// A fixer made its commit, with the findings of the round before in hand.
    pub follows_fix: bool,
}

/// A finding that is still open after this many fixes is named, whatever the count does.
const MANY_FIXES: usize = 3;

/// The open findings that many fixes in a row have not mended, with how many, the most first.
pub fn survivors(points: &[Point]) -> Vec<(FindingId, usize)> {
    let open = points.last().map_or(&[][..], |last| &last.counts.open);
    let fixes = |id: &FindingId| {
        let pairs = points.windows(2).rev();
        let while_open = pairs.take_while(|pair| pair[0].counts.open.contains(id));
        while_open.filter(|pair| pair[1].follows_fix).count()
    };
    let mut all: Vec<_> = open.iter().map(|id| (*id, fixes(id))).collect();
    all.retain(|(_, fixes)| *fixes >= MANY_FIXES);
    all.sort_by_key(|(id, fixes)| (std::cmp::Reverse(*fixes), *id));
    all
}

fn survivors_in_words(points: &[Point]) -> Option<String> {
    let all = survivors(points);
    let ids: Vec<String> = all.iter().map(|(id, _)| id.to_string()).collect();
    let (most, least) = (all.first()?.1, all.last()?.1);
    let (verb, at_least) = match (ids.len(), most == least) {
        (1, _) => ("has", ""),
        (_, true) => ("have", ""),
        (_, false) => ("have", "at least "),
    };
    let who = match ids.len() {
        ..=4 => listed(&ids),
        many => format!("{many} findings"),
    };
    Some(format!("{who} {verb} survived {at_least}{least} fixes"))
}

/// How many of the latest rounds have failed to beat the lowest count before them.
pub fn rounds_without_new_low(points: &[Point]) -> u32 {
    lowest(points).map_or(0, |low| (points.len() - 1 - low) as u32)
}

/// The position of the first round with the lowest count.
fn lowest(points: &[Point]) -> Option<usize> {
    (0..points.len()).min_by_key(|at| points[*at].counts.blocking)
}

/// `repeat` is a round whose code is that of an earlier round, and that earlier round.
pub fn trend(points: &[Point], repeat: Option<(u32, u32)>) -> Trend {
    let (kind, reason) = match (points, repeat) {
        ([.., last], _) if last.clean && repeat.is_none_or(|(round, _)| round <= last.round) => (
            TrendKind::Clean,
            format!("Nothing blocks in round {}", last.round),
        ),
        (_, Some((round, earlier))) => (
            TrendKind::Oscillating,
            format!("Round {round} put the code back as it was in round {earlier}"),
        ),
        ([], _) => (TrendKind::Early, "No review yet".into()),
        ([only], _) => (
            TrendKind::Early,
            format!("One review so far, with {} blocking", only.counts.blocking),
        ),
        _ => match (progress(points), survivors_in_words(points)) {
            // Being stuck says as much.
            ((kind, reason), Some(words)) if !reason.contains("open since") => {
                (kind, format!("{reason}; {words}"))
            }
            (said, _) => said,
        },
    };
    Trend { kind, reason }
}

fn progress(points: &[Point]) -> (TrendKind, String) {
    let at = lowest(points).unwrap_or_default();
    let (low, lowest_count) = (points[at].round, points[at].counts.blocking);
    match &points[at + 1..] {
        [] => {
            let first = points[0].counts.blocking;
            let reason = format!("Down from {first} to {lowest_count} blocking, a new low");
            (TrendKind::Converging, reason)
        }
        [last] => {
            let (round, now) = (last.round, last.counts.blocking);
            let reason =
                format!("{now} blocking in round {round}, after {lowest_count} in round {low}");
            (TrendKind::Unsettled, reason)
        }
        // Loops that end well often end so.
        tail @ [_, _] if tail.iter().all(is_one_small_find) => {
            let reason = format!("One new finding in each round since round {low}, none CRITICAL");
            (TrendKind::Unsettled, reason)
        }
        stalled => match returns(stalled) {
            Some(reason) => (TrendKind::Oscillating, reason),
            None => turnover(&points[at..]),
        },
    }
}

fn is_one_small_find(point: &Point) -> bool {
    let counts = point.counts;
    (counts.blocking, counts.new, counts.critical) == (1, 1, 0)
}

/// Names the finding that returned most often.
fn returns(stalled: &[Point]) -> Option<String> {
    let mut rounds: BTreeMap<FindingId, Vec<String>> = BTreeMap::new();
    for point in stalled {
        for id in &point.counts.came_back {
            rounds.entry(*id).or_default().push(point.round.to_string());
        }
    }
    let (id, when) = rounds.iter().rev().max_by_key(|(_, when)| when.len())?;
    let plural = if when.len() == 1 { "" } else { "s" };
    let others = match rounds.len() - 1 {
        0 => String::new(),
        others => format!(", and {} came back too", count(others, "other")),
    };
    Some(format!(
        "{id} returned in round{plural} {}{others}",
        listed(when)
    ))
}

/// Tells stuck from churning. `points` starts at the lowest round.
fn turnover(points: &[Point]) -> (TrendKind, String) {
    let since = points[0].round;
    let (mut new, mut old) = (0, 0);
    let mut unmet_before: HashSet<&String> = points[0].counts.unmet.iter().collect();
    for Point { counts, .. } in &points[1..] {
        let newly_unmet = counts
            .unmet
            .iter()
            .filter(|id| unmet_before.insert(id))
            .count();
        new += counts.new + newly_unmet;
        old += counts.carried + counts.unmet.len() - newly_unmet;
    }
    let all = new + old;
    if new >= old && new > 0 {
        let reason = format!("{new} of {all} blocking findings since round {since} were new");
        return (TrendKind::Churning, reason);
    }
    let blockers = |point: &Point| -> Vec<String> {
        let findings = point.counts.open.iter().map(FindingId::to_string);
        findings.chain(point.counts.unmet.iter().cloned()).collect()
    };
    let mut survivors = blockers(&points[0]);
    for point in &points[1..] {
        let open: HashSet<String> = blockers(point).into_iter().collect();
        survivors.retain(|id| open.contains(id));
    }
    let reason = match survivors.len() {
        0 if all == 0 => format!("Nothing has blocked since round {since}, yet no round is clean"),
        0 => format!("{old} of {all} blocking findings since round {since} were carried over"),
        1 => format!("{} has been open since round {since}", survivors[0]),
        2..=4 => format!("{} have been open since round {since}", listed(&survivors)),
        many => format!("The same {many} findings have been open since round {since}"),
    };
    (TrendKind::Stuck, reason)
}

/// "3", "3 and 5", "3, 5 and 7".
fn listed(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}
