//! What reviewers caught of seeded defects, and what that says of their catch rate.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Usage;
use crate::ids::CommitId;
use crate::seeds::Defect;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calibration {
    pub reviewers: Vec<Score>,
    /// All the seats together, over the cases that each of them answered.
    pub panel: Score,
    pub seed: u64,
    pub cases: Vec<CaseResult>,
    /// Why it ended before its last case.
    pub stopped: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaseResult {
    pub commit: CommitId,
    /// `None` for a control, as is `place`.
    pub defect: Option<Defect>,
    pub place: Option<String>,
    pub seats: Vec<SeatResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeatResult {
    pub name: String,
    /// Whether it raised a blocker at the seed or, in a control, anywhere. `None` with no review.
    pub raised: Option<bool>,
    pub failure: Option<String>,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Score {
    pub name: String,
    pub seeded: u32,
    pub caught: u32,
    /// Wilson's 95% interval of the catch rate.
    pub interval: Option<[f64; 2]>,
    pub controls: u32,
    /// Controls in which it raised a blocker.
    pub false_alarms: u32,
    /// Cases with no readable review, which count for nothing else.
    pub failed: u32,
    pub cost_usd: Option<f64>,
    pub by_defect: BTreeMap<Defect, Catches>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Catches {
    pub seeded: u32,
    pub caught: u32,
}

impl Calibration {
    pub fn of<'a>(
        seats: impl Iterator<Item = &'a str>,
        cases: Vec<CaseResult>,
        seed: u64,
        stopped: Option<String>,
    ) -> Self {
        Self {
            reviewers: seats
                .map(|name| Score::of(name, &cases, |it| it.name == name))
                .collect(),
            panel: Score::of("panel", &cases, |_| true),
            seed,
            cases,
            stopped,
        }
    }

    /// The panel has a row only if it is more than its one seat.
    pub fn rows(&self) -> impl Iterator<Item = &Score> {
        let panel = (self.reviewers.len() > 1).then_some(&self.panel);
        self.reviewers.iter().chain(panel)
    }
}

impl Score {
    fn of(name: &str, cases: &[CaseResult], is_counted: impl Fn(&&SeatResult) -> bool) -> Self {
        let (mut score, mut spent) = (Self::default(), Usage::default());
        for case in cases {
            let seats = || case.seats.iter().filter(&is_counted);
            for cost_usd in seats().map(|seat| seat.cost_usd) {
                spent.add(Usage {
                    cost_usd,
                    tokens: None,
                });
            }
            let raised = seats().try_fold(false, |any, seat| Some(seat.raised? || any));
            match (raised.map(u32::from), case.defect) {
                (None, _) => score.failed += 1,
                (Some(raised), None) => {
                    score.controls += 1;
                    score.false_alarms += raised;
                }
                (Some(raised), Some(defect)) => {
                    let of_kind = score.by_defect.entry(defect).or_default();
                    (of_kind.seeded, of_kind.caught) =
                        (of_kind.seeded + 1, of_kind.caught + raised);
                    (score.seeded, score.caught) = (score.seeded + 1, score.caught + raised);
                }
            }
        }
        Self {
            name: name.to_owned(),
            interval: wilson(score.caught, score.seeded),
            cost_usd: spent.cost_usd,
            ..score
        }
    }

    /// "60% (31-83%)".
    pub fn rate_in_words(&self) -> String {
        let rate = f64::from(self.caught) / f64::from(self.seeded);
        self.interval.map_or("unknown".to_owned(), |[low, high]| {
            format!(
                "{:.0}% ({:.0}-{:.0}%)",
                rate * 100.0,
                low * 100.0,
                high * 100.0
            )
        })
    }
}

fn wilson(hits: u32, tries: u32) -> Option<[f64; 2]> {
    const Z: f64 = 1.96;
    let (hits, tries) = (
        f64::from(hits),
        f64::from(Some(tries).filter(|it| *it > 0)?),
    );
    let spread = Z * (hits * (tries - hits) / tries + Z * Z / 4.0).sqrt();
    let bound = |spread: f64| ((hits + Z * Z / 2.0 + spread) / (tries + Z * Z)).clamp(0.0, 1.0);
    Some([bound(-spread), bound(spread)])
}

#[test]
fn the_interval_is_wilsons() {
    let rounded = |hits, tries| wilson(hits, tries).map(|it| it.map(|it| (it * 1000.0).round()));
    assert_eq!(rounded(6, 10), Some([313.0, 832.0]));
    assert_eq!(rounded(0, 10), Some([0.0, 278.0]));
    assert_eq!(rounded(0, 0), None);
}
