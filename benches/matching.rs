//! Times matching ten rounds of 200 findings. Run with `cargo bench --bench matching`.

// The crate has no library target, so the modules are compiled in; only a part of each is timed.
#[path = "../src/review/mod.rs"]
#[allow(dead_code, unused_imports)]
mod review;
#[path = "../src/text/mod.rs"]
#[allow(dead_code, unused_imports)]
mod text;

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use review::{Changes, Finding, FindingId, Report, Review, Severity, Verdict};

const ROUNDS: usize = 10;
const FINDINGS: usize = 200;
/// How many defects each round resolves, and how many it brings.
const TURNOVER: usize = 50;
const RUNS: usize = 15;
const TARGET: Duration = Duration::from_millis(100);

struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % bound
    }

    /// One of 4,096 words, a few of them very common, as in prose.
    fn word(&mut self) -> String {
        let commonness = self.below(10);
        let number = self.below(8 << commonness);
        let letter = |shift: u64| char::from(b"bcfghjklmnpqrtvw"[(number >> shift) as usize % 16]);
        format!("{}a{}o{}", letter(0), letter(4), letter(8))
    }
}

/// The defect as one round words it: a quarter of its 48 words differ, and its line has moved.
fn finding(defect: usize, noise: &mut Random) -> Finding {
    let mut own = Random(defect as u64 * 7919 + 1);
    let mut words = |count| {
        let word = |_| match (own.word(), noise.below(4)) {
            (_, 0) => noise.word(),
            (word, _) => word,
        };
        (0..count).map(word).collect::<Vec<_>>().join(" ")
    };
    Finding {
        severity: Severity::ShouldFix,
        title: words(8),
        detail: Some(words(40)),
        file: Some(format!("src/part{}.rs", defect % 20)),
        line: Some((1 + own.below(600) + noise.below(30)) as u32),
        criterion: None,
    }
}

fn match_all(reports: Vec<Report>) -> Vec<Review> {
    let mut reviews = Vec::new();
    for (round, report) in reports.into_iter().enumerate() {
        let earlier: Vec<&Review> = reviews.iter().collect();
        let next_id = FindingId((round * FINDINGS + 1) as u32);
        reviews.push(review::track(
            report,
            &earlier,
            Some(&Changes::default()),
            next_id,
        ));
    }
    reviews
}

fn main() -> ExitCode {
    let mut noise = Random(1);
    let defects = |round: usize| round * TURNOVER..round * TURNOVER + FINDINGS;
    let reports: Vec<Report> = (0..ROUNDS)
        .map(|round| Report {
            verdict: Verdict::RequestChanges,
            criteria: Vec::new(),
            findings: defects(round)
                .map(|defect| finding(defect, &mut noise))
                .collect(),
            repairs: Vec::new(),
        })
        .collect();

    let mut times: Vec<Duration> = (0..RUNS)
        .map(|_| {
            let (reports, start) = (reports.clone(), Instant::now());
            std::hint::black_box(match_all(reports));
            start.elapsed()
        })
        .collect();
    times.sort();
    let median = times[RUNS / 2];

    let (mut ids, mut kept) = (HashMap::new(), 0);
    for (round, review) in match_all(reports).iter().enumerate() {
        for (defect, tracked) in defects(round).zip(&review.findings) {
            kept += usize::from(ids.insert(defect, tracked.id) == Some(tracked.id));
        }
    }
    let carried = (ROUNDS - 1) * (FINDINGS - TURNOVER);
    println!(
        "{ROUNDS} rounds of {FINDINGS} findings: median {median:.1?}, fastest {:.1?}, target {TARGET:?}",
        times[0]
    );
    println!("{kept} of {carried} carried findings kept their id");
    if median < TARGET || cfg!(debug_assertions) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
