//! `loopdeck trend FILE...`: the counts and trend of review files, with no repository.

mod chart;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;
use serde_json::{Value, json};

use self::chart::Screen;
use crate::review::{
    self, Dismissals, FindingId, Outcome, Point, Report, Review, RoundCounts, Severity, Trend,
};
use crate::text::one_line;

struct Round {
    number: u32,
    file: String,
    /// Or why the file is unreadable.
    read: Result<(Review, RoundCounts), String>,
}

impl Round {
    fn counts(&self) -> Option<&RoundCounts> {
        self.read.as_ref().ok().map(|(_, counts)| counts)
    }
}

/// Returns whether every file was readable.
pub fn run(files: &[PathBuf], json: bool, out: &mut impl Write) -> Result<bool> {
    let rounds = rounds(files);
    let trend = trend(&rounds);
    if json {
        let rounds: Vec<Value> = rounds.iter().map(round_json).collect();
        writeln!(out, "{:#}", json!({"rounds": rounds, "trend": trend}))?;
    } else {
        write!(out, "{}", Screen::of_stdout().chart(&rounds, &trend))?;
    }
    for round in &rounds {
        if let Err(cause) = &round.read {
            eprintln!(
                "{} is unreadable and left out of the trend: {cause}",
                one_line(&round.file)
            );
        }
    }
    Ok(rounds.iter().all(|round| round.read.is_ok()))
}

fn load(path: &Path) -> Result<Report, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| {
            file.take(review::MAX_REVIEW_BYTES as u64 + 1)
                .read_to_end(&mut bytes)
        })
        .map_err(|error| format!("it cannot be opened: {error}"))?;
    review::read(&bytes, &[]).map_err(|cause| cause.to_string())
}

fn rounds(files: &[PathBuf]) -> Vec<Round> {
    let (mut reviews, mut loaded, mut next_id) = (Vec::new(), Vec::new(), 1);
    for file in files {
        loaded.push(load(file).map(|report| {
            let earlier: Vec<&Review> = reviews.iter().collect();
            let review = review::track(report, &earlier, None, FindingId(next_id));
            next_id = review
                .findings
                .iter()
                .fold(next_id, |next, found| next.max(found.id.0 + 1));
            reviews.push(review);
            reviews.len() - 1
        }));
    }
    let blocking = &Severity::BLOCKING_BY_DEFAULT[..];
    let none = Dismissals::default();
    let counted: Vec<_> = reviews.iter().map(|it| (it, blocking, &none)).collect();
    let all_counts = review::count_rounds(&counted);
    (files.iter().zip(loaded).zip(1..))
        .map(|((file, loaded), number)| Round {
            number,
            file: file.display().to_string(),
            read: loaded.map(|at| (reviews[at].clone(), all_counts[at].clone())),
        })
        .collect()
}

fn trend(rounds: &[Round]) -> Trend {
    // A clean review says nothing about an unreadable one after it.
    let latest_is_known = rounds.last().is_some_and(|round| round.read.is_ok());
    let points: Vec<Point> = (rounds.iter())
        .filter_map(|round| {
            let counts = round.counts()?;
            let clean = latest_is_known && counts.outcome == Outcome::Clean;
            Some(Point {
                round: round.number,
                counts,
                clean,
                follows_fix: true,
            })
        })
        .collect();
    review::trend(&points, None)
}

fn round_json(round: &Round) -> Value {
    let (read, counts) = (round.read.as_ref().ok(), round.counts());
    let mut value = json!({
        "number": round.number,
        "file": round.file,
        "commit": null,
        "gate": "none",
        "verdict": read.map(|(review, _)| review.verdict),
        "blocking": counts.map(|counts| counts.blocking),
        "blocking_at_review": counts.map(|counts| counts.blocking),
        "new": counts.map(|counts| counts.new),
        "carried": counts.map(|counts| counts.carried),
        "returned": counts.map(|counts| counts.returned),
        "resolved": counts.map(|counts| counts.resolved.len()),
        "criteria": read.map_or(&[][..], |(review, _)| &review.criteria),
        "findings": read.map_or_else(Vec::new, |(review, counts)| review::findings_json(review, counts)),
    });
    if let Err(cause) = &round.read {
        value["error"] = json!(cause);
    }
    value
}
