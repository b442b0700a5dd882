//! How loops have gone, by preset, agent and role.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::*;
use crate::review::Tracked;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Stats {
    pub total: LoopStats,
    pub by_preset: BTreeMap<String, LoopStats>,
    pub by_agent: BTreeMap<String, CallStats>,
    pub by_role: BTreeMap<String, CallStats>,
    pub by_remedy: BTreeMap<RemedyKind, RemedyStats>,
    pub repairs: RepairStats,
    /// Of tasks with a panel or a verifier.
    pub by_seat: BTreeMap<String, SeatStats>,
    /// The last whole run of `calibrate`.
    pub calibration: Option<Calibration>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RemedyStats {
    pub applied: u32,
    /// Its rounds reached a new low, or did not. The rest are not over, or were cut short.
    pub helped: u32,
    pub did_not_help: u32,
    /// Of its rounds.
    #[serde(flatten)]
    pub usage: Usage,
}

/// Blocking findings, each counted once however many rounds it lasted.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct SeatStats {
    pub reviews: u32,
    pub raised: u32,
    pub refuted: u32,
    /// Those that no other seat raised.
    pub alone: u32,
    pub alone_refuted: u32,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct LoopStats {
    pub tasks: u32,
    /// Tasks with at least one review.
    pub reviewed: u32,
    pub clean: u32,
    pub thrashed: u32,
    /// The mean, over clean tasks.
    pub rounds_to_clean: Option<f64>,
    /// `thrashed` over `reviewed`.
    pub thrash_rate: Option<f64>,
    #[serde(flatten)]
    pub usage: Usage,
    /// Time spent in steps, not in waiting.
    pub seconds: f64,
    #[serde(skip)]
    clean_rounds: u32,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct CallStats {
    pub calls: u32,
    pub failures: u32,
    #[serde(flatten)]
    pub usage: Usage,
    pub seconds: f64,
    /// The loops that this agent or role took part in.
    pub loops: LoopStats,
}

/// What reviews by a `repair` reviewer led to.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RepairStats {
    /// Its own edits made the round clean.
    pub ended_loop: u32,
    /// It left blockers to the fixer.
    pub bounced: u32,
}

impl Stats {
    pub fn add(&mut self, task: &Task) {
        self.total.add(task);
        self.by_preset
            .entry(task.policy.preset.clone())
            .or_default()
            .add(task);
        add_calls(&mut self.by_agent, task, |step| step.agent.as_deref());
        add_calls(&mut self.by_role, task, |step| {
            step.agent.as_ref().map(|_| step.kind.name())
        });
        for remedy in &task.remedies {
            let (stats, helped) = (
                self.by_remedy.entry(remedy.kind).or_default(),
                task.has_helped(remedy),
            );
            stats.applied += 1;
            stats.helped += u32::from(helped == Some(true));
            stats.did_not_help += u32::from(helped == Some(false));
            stats.usage.add(task.usage_of_remedy(remedy));
        }
        if task.policy.roles.review_seats() > 1 || task.policy.rules.verify {
            self.add_seats(task);
        }
        if task.policy.rules.reviewer == ReviewerMode::Repair {
            for round in &task.rounds {
                self.repairs.ended_loop += u32::from(round.repair().is_some() && round.is_clean());
                self.repairs.bounced +=
                    u32::from(round.blocking_count().is_some_and(|count| count > 0));
            }
        }
    }

    fn add_seats(&mut self, task: &Task) {
        let mut raisers: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
        for (round, review) in task.rounds.iter().filter_map(|it| Some((it, it.review()?))) {
            for reviewer in &review.reviewers {
                self.by_seat
                    .entry(reviewer.seat.clone())
                    .or_default()
                    .reviews += 1;
            }
            let blocks = |it: &&Tracked| round.blocking.contains(&it.finding.severity);
            for found in review.findings.iter().filter(blocks) {
                raisers
                    .entry(found.id)
                    .or_default()
                    .extend(review.raised_by(found));
            }
        }
        for (id, seats) in raisers {
            let (is_alone, is_refuted) = (seats.len() == 1, task.is_refuted(id));
            for seat in seats {
                let stats = self.by_seat.entry(seat.to_owned()).or_default();
                stats.raised += 1;
                stats.refuted += u32::from(is_refuted);
                stats.alone += u32::from(is_alone);
                stats.alone_refuted += u32::from(is_alone && is_refuted);
            }
        }
    }
}

fn add_calls(
    groups: &mut BTreeMap<String, CallStats>,
    task: &Task,
    name: impl Fn(&StepRecord) -> Option<&str>,
) {
    let mut counted = Vec::new();
    for (name, step) in task
        .steps
        .iter()
        .filter_map(|step| Some((name(step)?, step)))
    {
        let group = groups.entry(name.to_owned()).or_default();
        group.calls += 1;
        group.failures += u32::from(step.failure.is_some());
        group.usage.add(step.usage.unwrap_or_default());
        group.seconds += seconds(step);
        if !counted.contains(&name) {
            counted.push(name);
            group.loops.add(task);
        }
    }
}

fn seconds(step: &StepRecord) -> f64 {
    step.ended_at
        .map_or(0.0, |end| end.duration_since(step.started_at).as_secs_f64())
}

impl LoopStats {
    fn add(&mut self, task: &Task) {
        self.tasks += 1;
        self.reviewed += u32::from(task.last_reviewed().is_some());
        self.thrashed += u32::from(task.has_thrashed());
        if task.is_clean() {
            self.clean += 1;
            self.clean_rounds += task.last_round_number();
        }
        self.usage.add(task.usage);
        self.seconds += task.steps.iter().map(seconds).sum::<f64>();
        let ratio = |part: u32, whole: u32| (whole > 0).then(|| f64::from(part) / f64::from(whole));
        self.rounds_to_clean = ratio(self.clean_rounds, self.clean);
        self.thrash_rate = ratio(self.thrashed, self.reviewed);
    }
}
