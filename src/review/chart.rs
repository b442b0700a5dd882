//! What the charts of the dashboard and of `loopdeck trend` show, and the signs that they use.

use std::collections::BTreeMap;

use super::{FindingId, FindingStatus, Review, RoundCounts, Severity, Tracked};

/// A part of a round's bar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    Returned,
    Carried,
    Unmet,
    New,
}

impl Layer {
    /// From the bottom of a bar up.
    pub const ALL: [Self; 4] = [Self::Returned, Self::Carried, Self::Unmet, Self::New];

    pub fn fill(self) -> &'static str {
        match self {
            Self::Returned => "▚",
            Self::Carried => "▒",
            Self::Unmet => "░",
            Self::New => "█",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Returned => "returned",
            Self::Carried => "carried",
            Self::Unmet => "unmet criteria",
            Self::New => "new",
        }
    }

    fn size(self, counts: &RoundCounts) -> usize {
        match self {
            Self::Returned => counts.returned,
            Self::Carried => counts.carried,
            Self::Unmet => counts.unmet.len(),
            Self::New => counts.new,
        }
    }
}

/// The cells of a bar from the bottom, where a count of `most` has `height` of them. Scaled down,
/// a thin layer keeps a cell if it can.
pub fn bar(counts: &RoundCounts, most: usize, height: usize) -> Vec<Layer> {
    let scaled = |size: usize| (size * height).div_ceil(most);
    let mut cells = Layer::ALL.map(|layer| scaled(layer.size(counts)));
    for _ in scaled(counts.blocking)..cells.iter().sum() {
        if let Some(thickest) = cells.iter_mut().max() {
            *thickest -= 1;
        }
    }
    let layers = Layer::ALL.into_iter().zip(cells);
    (layers.flat_map(|(layer, cells)| std::iter::repeat_n(layer, cells))).collect()
}

/// What one round says of one finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Reported(FindingStatus),
    Resolved,
    Unconfirmed,
    /// Not reported, or not at a severity that blocks.
    Absent,
}

impl Sign {
    pub fn glyph(self) -> &'static str {
        match self {
            Self::Reported(FindingStatus::New) => "●",
            Self::Reported(FindingStatus::Carried) => "○",
            Self::Reported(FindingStatus::Returned) => "↺",
            Self::Reported(FindingStatus::Dismissed) => "–",
            Self::Reported(FindingStatus::Refuted) => "×",
            Self::Reported(FindingStatus::Deferred) => "»",
            Self::Resolved => "✓",
            Self::Unconfirmed => "?",
            Self::Absent => "·",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Reported(status) => status.name(),
            Self::Resolved => "resolved",
            Self::Unconfirmed => "unconfirmed",
            Self::Absent => "not blocking",
        }
    }
}

/// One finding, followed across rounds.
pub struct History<'a> {
    /// As it last blocked.
    pub found: &'a Tracked,
    pub signs: Vec<Sign>,
    pub is_open: bool,
}

/// A round's review and counts, and the severities that blocked in it.
pub type Reviewed<'a> = (&'a Review, &'a RoundCounts, &'a [Severity]);

/// Every finding that ever blocked, the open ones first. `None` is a round without a review.
pub fn histories<'a>(rounds: &[Option<Reviewed<'a>>]) -> Vec<History<'a>> {
    let mut all: BTreeMap<FindingId, History> = BTreeMap::new();
    for (at, round) in rounds.iter().enumerate() {
        let Some((review, counts, blocking)) = round else {
            continue;
        };
        for (found, status) in review.findings.iter().zip(&counts.statuses) {
            if blocking.contains(&found.finding.severity) {
                let history = all.entry(found.id).or_insert_with(|| History {
                    found,
                    signs: vec![Sign::Absent; rounds.len()],
                    is_open: false,
                });
                (history.found, history.signs[at]) = (found, Sign::Reported(*status));
            }
        }
        for (id, history) in &mut all {
            history.is_open = counts.open.contains(id);
            if counts.unconfirmed.contains(id) {
                history.signs[at] = Sign::Unconfirmed;
            } else if counts.resolved.contains(id) {
                history.signs[at] = Sign::Resolved;
            }
        }
    }
    let mut all: Vec<History> = all.into_values().collect();
    all.sort_by_key(|history| !history.is_open);
    all
}
