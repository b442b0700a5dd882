//! `loopdeck stats`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use color_eyre::eyre::Result;

use super::output::{self, BOLD, Cell, plain, table};
use crate::deck::Deck;
use crate::task::{CallStats, LoopStats, Usage};
use crate::text::{dollars, short_duration};

const OUTCOME: [&str; 4] = ["TASKS", "CLEAN", "ROUNDS TO CLEAN", "THRASH"];
const SPEND: [&str; 3] = ["COST", "TOKENS", "TIME"];

pub fn run(deck: &Deck, as_json: bool, out: &mut impl Write) -> Result<()> {
    let stats = deck.stats()?;
    if as_json {
        return output::json(out, &stats);
    }
    let all = "all".to_owned();
    let presets = stats.by_preset.iter().chain([(&all, &stats.total)]);
    let rows = presets.map(|(name, loops)| {
        [
            vec![(BOLD, name.clone())],
            outcome(loops),
            spend(loops.usage, loops.seconds),
        ]
        .concat()
    });
    table(
        out,
        "",
        &[&["PRESET"][..], &OUTCOME, &SPEND].concat(),
        rows.collect(),
    )?;
    calls(out, "AGENT", &stats.by_agent)?;
    calls(out, "ROLE", &stats.by_role)?;
    if !stats.by_seat.is_empty() {
        let rows = stats.by_seat.iter().map(|(name, it)| {
            let counts = [
                it.reviews,
                it.raised,
                it.refuted,
                it.alone,
                it.alone_refuted,
            ];
            [vec![(BOLD, name.clone())], counts.map(plain).into()].concat()
        });
        let headings = [
            "SEAT",
            "REVIEWS",
            "BLOCKERS",
            "REFUTED",
            "FOUND ALONE",
            "OF THOSE REFUTED",
        ];
        writeln!(out)?;
        table(out, "", &headings, rows.collect())?;
    }
    if !stats.by_remedy.is_empty() {
        let rows = stats.by_remedy.iter().map(|(kind, it)| {
            let counts = [it.applied, it.helped, it.did_not_help].map(plain).into();
            let cost = or_unknown(it.usage.cost_usd.map(dollars));
            [vec![(BOLD, kind.name().to_owned())], counts, vec![cost]].concat()
        });
        let headings = [
            "REMEDY",
            "APPLIED",
            "HELPED",
            "DID NOT",
            "COST OF ITS ROUNDS",
        ];
        writeln!(out)?;
        table(out, "", &headings, rows.collect())?;
    }
    if let Some(measured) = &stats.calibration {
        writeln!(out, "\nThe last calibration")?;
        super::calibrate::scores(out, measured)?;
    }
    let repairs = stats.repairs;
    if repairs.ended_loop + repairs.bounced > 0 {
        writeln!(
            out,
            "\nRepair reviews: {} ended the loop, {} bounced to the fixer",
            repairs.ended_loop, repairs.bounced
        )?;
    }
    Ok(())
}

fn calls(out: &mut impl Write, by: &str, groups: &BTreeMap<String, CallStats>) -> io::Result<()> {
    if groups.is_empty() {
        return Ok(());
    }
    let rows = groups.iter().map(|(name, group)| {
        let calls = vec![plain(group.calls), plain(group.failures)];
        [
            vec![(BOLD, name.clone())],
            outcome(&group.loops),
            spend(group.usage, group.seconds),
            calls,
        ]
        .concat()
    });
    writeln!(out)?;
    table(
        out,
        "",
        &[&[by][..], &OUTCOME, &SPEND, &["CALLS", "FAILED"]].concat(),
        rows.collect(),
    )
}

fn or_unknown(value: Option<String>) -> Cell {
    plain(value.as_deref().unwrap_or("unknown"))
}

fn outcome(loops: &LoopStats) -> Vec<Cell> {
    vec![
        plain(loops.tasks),
        plain(loops.clean),
        or_unknown(loops.rounds_to_clean.map(|mean| format!("{mean:.1}"))),
        or_unknown(
            loops
                .thrash_rate
                .map(|rate| format!("{:.0}%", rate * 100.0)),
        ),
    ]
}

fn spend(usage: Usage, seconds: f64) -> Vec<Cell> {
    vec![
        or_unknown(usage.cost_usd.map(dollars)),
        or_unknown(usage.tokens.map(|tokens| tokens.to_string())),
        plain(short_duration(
            Duration::try_from_secs_f64(seconds).unwrap_or_default(),
        )),
    ]
}
