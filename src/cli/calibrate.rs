//! `loopdeck calibrate`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use color_eyre::eyre::{Result, bail};

use super::output::{self, BOLD, plain, table};
use super::{Exit, args};
use crate::deck::{CalibrationPlan, Deck};
use crate::process::Cancel;
use crate::task::{Calibration, CaseResult, Score, short};
use crate::text::{count, dollars, one_line};

pub fn run(deck: &Deck, args: &args::Calibrate, out: &mut impl Write) -> Result<Exit> {
    let cases = args.cases.map(usize::from);
    let plan = deck.plan_calibration(cases, args.preset.as_deref(), args.seed)?;
    plan.notes.iter().for_each(|note| output::warn(note));
    output::say(in_words(&plan));
    if !args.yes && !is_agreed()? {
        bail!("nothing was spent; --yes goes ahead without asking");
    }
    let (mut done, all) = (0, plan.cases.len());
    let measured = deck.calibrate(&plan, &Cancel::on_signals()?, |case| {
        done += 1;
        output::say(format!("{done}/{all} {}", progress(case)));
    })?;
    match args.json {
        true => output::json(out, &measured)?,
        false => scores(out, &measured)?,
    }
    out.flush()?;
    match &measured.stopped {
        Some(why) => bail!("it stopped after {done} of {all} cases: {why}"),
        None if measured.panel.failed as usize == all => bail!("no case got all of its reviews"),
        None => Ok(Exit::Done),
    }
}

fn in_words(plan: &CalibrationPlan) -> String {
    let seats = Vec::from_iter(plan.policy.roles.reviewers().map(|it| it.seat_name()));
    let seeded = plan.cases.iter().filter(|it| it.planted.is_some()).count();
    format!(
        "This replays {}, {seeded} with a seeded defect (--seed {}), and pays for {} by {}.",
        count(plan.cases.len(), "recent commit"),
        plan.seed,
        count(plan.cases.len() * seats.len(), "review"),
        seats.join(", ")
    )
}

fn is_agreed() -> io::Result<bool> {
    let answer = output::ask("Go ahead? [y/N]")?.unwrap_or_default();
    Ok(matches!(&*answer.to_lowercase(), "y" | "yes"))
}

fn progress(case: &CaseResult) -> String {
    let seats = case.seats.iter().map(|seat| {
        let did = match (seat.raised, case.defect.is_some()) {
            (Some(true), true) => "caught it".to_owned(),
            (Some(false), true) => "missed it".to_owned(),
            (Some(true), false) => "raised a blocker".to_owned(),
            (Some(false), false) => "passed it".to_owned(),
            (None, _) => format!("failed ({})", seat.failure.as_deref().unwrap_or_default()),
        };
        format!("{} {did}", seat.name)
    });
    let what = (case.defect.zip(case.place.as_ref()))
        .map_or("control".to_owned(), |(defect, place)| {
            format!("{} at {place}", defect.name())
        });
    let (commit, seats) = (short(&case.commit), Vec::from_iter(seats).join(", "));
    one_line(&format!("{commit} {what}: {seats}"))
}

pub fn scores(out: &mut impl Write, measured: &Calibration) -> io::Result<()> {
    let row = |score: &Score| {
        vec![
            (BOLD, score.name.clone()),
            plain(format!("{} of {}", score.caught, score.seeded)),
            plain(score.rate_in_words()),
            plain(format!("{} of {}", score.false_alarms, score.controls)),
            plain(score.failed),
            plain(score.cost_usd.map_or("unknown".to_owned(), dollars)),
        ]
    };
    let headings = [
        "REVIEWER",
        "CAUGHT",
        "RATE (95% INTERVAL)",
        "FALSE ALARMS",
        "FAILED",
        "COST",
    ];
    table(out, "", &headings, measured.rows().map(row).collect())?;
    let kinds = BTreeSet::from_iter(measured.rows().flat_map(|it| it.by_defect.keys()));
    if kinds.is_empty() {
        return Ok(());
    }
    let row = |score: &Score| {
        let of_kind = kinds
            .iter()
            .map(|kind| score.by_defect.get(kind).copied().unwrap_or_default());
        let cells = of_kind.map(|it| plain(format!("{} of {}", it.caught, it.seeded)));
        [(BOLD, score.name.clone())]
            .into_iter()
            .chain(cells)
            .collect()
    };
    let names = Vec::from_iter(kinds.iter().map(|kind| kind.name().to_uppercase()));
    let headings = Vec::from_iter(
        ["REVIEWER"]
            .into_iter()
            .chain(names.iter().map(String::as_str)),
    );
    writeln!(out)?;
    table(out, "", &headings, measured.rows().map(row).collect())
}
