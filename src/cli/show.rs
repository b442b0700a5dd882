//! `loopdeck show`, `path` and `memory`.

use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use color_eyre::eyre::{Result, bail};

use super::json;
use super::output::{self, BAD, BOLD, DIM, GOOD, PLAIN, WARNING, paint, plain, table};
use crate::deck::Deck;
use crate::ids::TaskId;
use crate::review::{Grade, Tracked};
use crate::store;
use crate::task::{Reason, Round, Status, StepKind, Task, short};
use crate::text::{count, dollars, one_line, printable, truncate};

const GATE_LINES: usize = 15;

pub fn run(
    deck: &Deck,
    id: &TaskId,
    attempt: Option<u32>,
    as_json: bool,
    out: &mut impl Write,
) -> Result<()> {
    let row = deck.row(id);
    if row
        .as_ref()
        .is_some_and(|row| row.status == Status::PrOpen || row.may_reopen)
        && let Err(error) = deck.refresh_pull_request(id, Duration::ZERO)
    {
        output::warn(&format!("{error:#}"));
    }
    let task = deck.attempt(id, attempt)?;
    let task = if task.is_attempt {
        task
    } else {
        deck.with_hand_edits(task)
    };
    // Only the row says why a runner's death could not be recorded.
    let row = row
        .filter(|row| row.updated_at == task.updated_at && !task.is_attempt && !task.has_hand_edits)
        .unwrap_or_else(|| task.row());
    if as_json {
        return output::json(out, &json::task(Some(deck), &row, Some(&task), true));
    }
    writeln!(out, "{}  {}", paint(BOLD, id), one_line(&task.spec.title))?;
    if let Some(number) = task.as_attempt() {
        writeln!(
            out,
            "{}",
            paint(WARNING, format!("attempt {number}, not chosen"))
        )?;
        criteria(&task, out)?;
        rounds(&task, out)?;
        if let Some(round) = task.last_reviewed() {
            findings(&task, round, out)?;
        }
        let next = format!(
            "`loopdeck diff {id} --attempt {number}` shows its change, and `loopdeck choose {id} {number}` goes on from it"
        );
        return Ok(section(
            out,
            "Next",
            Vec::from_iter((!task.rounds.is_empty()).then(|| output::as_typed(&next))),
        )?);
    }
    writeln!(
        out,
        "{}  {}\n",
        paint(output::style_of(row.status), row.status.label()),
        printable(&row.summary)
    )?;
    facts(deck, &task, out)?;
    section(
        out,
        "The maker's question",
        Vec::from_iter(task.question().map(str::to_owned)),
    )?;
    let report = Vec::from_iter(task.report().map(str::to_owned));
    section(
        out,
        "The implementer's report (its own claim, which nobody has checked)",
        report,
    )?;
    criteria(&task, out)?;
    let attempts = task.attempt_summaries().into_iter().map(|it| {
        let mark = if it.is_chosen { " (chosen)" } else { "" };
        format!("{}  {}{mark}", it.number, it.in_words())
    });
    section(out, "Attempts (--attempt N shows one)", attempts.collect())?;
    rounds(&task, out)?;
    let remedies = task.remedies.iter().map(|it| task.remedy_in_words(it));
    section(out, "Remedies", remedies.collect())?;
    let decisions = task.decisions.iter();
    let decisions = decisions.map(|it| format!("by the {}: {}", it.by.name(), it.text));
    section(out, "Decisions", decisions.collect())?;
    let messages = task.messages.iter().enumerate().map(|(at, it)| {
        let state = if at < task.state.messages_given {
            "given"
        } else {
            "waiting"
        };
        let answers = it
            .answers
            .as_ref()
            .map(|it| format!(", in answer to \"{}\"", truncate(&one_line(it), 80)));
        format!("{state}{}: {}", answers.unwrap_or_default(), it.text)
    });
    section(out, "Your messages", messages.collect())?;
    if let Some(round) = task.last_reviewed() {
        findings(&task, round, out)?;
    }
    section(
        out,
        "Raised by the seats that have answered",
        task.unmerged_findings(),
    )?;
    section(out, "Cautions", task.cautions())?;
    section(
        out,
        "Notices",
        task.notices
            .iter()
            .filter(|notice| !notice.caution)
            .map(|notice| notice.text.clone())
            .chain(task.rounds.last().and_then(Round::remark))
            .collect(),
    )?;
    let proposed = task.lessons.iter().filter(|lesson| !lesson.admitted);
    section(
        out,
        "Proposed lessons (--lesson admits one)",
        proposed
            .map(|lesson| format!("{} {} (from {})", lesson.id, lesson.text, lesson.source))
            .collect(),
    )?;
    section(out, "The reviewer's answer", unreadable_answer(deck, &task))?;
    section(
        out,
        "The end of the gate's output",
        gate_output(deck, &task),
    )?;
    section(
        out,
        "Plan",
        task.plan
            .iter()
            .filter(|_| task.waits_with_plan())
            .map(|plan| plan.text.clone())
            .collect(),
    )?;
    let next = task.advice().map(|it| output::as_typed(&it));
    Ok(section(out, "Next", Vec::from_iter(next))?)
}

/// Of a task that a red gate has stopped. Test runners name what failed last.
fn gate_output(deck: &Deck, task: &Task) -> Vec<String> {
    let kind = match task.status {
        Status::Attention(Reason::Gate) => StepKind::Gate,
        Status::Attention(Reason::BaseGate) => StepKind::BaseGate,
        _ => return Vec::new(),
    };
    let step = task.own_steps().rfind(|step| step.kind == kind);
    let end = step.and_then(|step| store::tail(&deck.log_of(task.id(), step), 4096).ok());
    let end = end.unwrap_or_default().0;
    let lines = Vec::from_iter(end.lines().map(str::to_owned));
    lines[lines.len().saturating_sub(GATE_LINES)..].to_vec()
}

fn heading(out: &mut impl Write, text: &str) -> io::Result<()> {
    writeln!(out, "\n{}", paint(BOLD, text))
}

fn indented(out: &mut impl Write, indent: &str, text: &str) -> io::Result<()> {
    printable(text)
        .lines()
        .try_for_each(|line| writeln!(out, "{indent}{line}"))
}

fn section(out: &mut impl Write, title: &str, items: Vec<String>) -> io::Result<()> {
    if !items.is_empty() {
        heading(out, title)?;
    }
    items.iter().try_for_each(|item| indented(out, "  ", item))
}

fn facts(deck: &Deck, task: &Task, out: &mut impl Write) -> io::Result<()> {
    let trend = task.trend();
    let at_least = if task.cost_is_partial() {
        "at least "
    } else {
        ""
    };
    let cost = task.usage.cost_usd.map_or("unknown".to_owned(), |usd| {
        format!("{at_least}{}", dollars(usd))
    });
    let tokens = task
        .usage
        .tokens
        .map(|tokens| format!(", {tokens} tokens"))
        .unwrap_or_default();
    let size = task
        .row()
        .size
        .filter(|_| task.is_at_last_round())
        .map(|size| format!(", {size}"))
        .unwrap_or_default();
    let facts = [
        ("base", Some(task.spec.base.clone())),
        (
            "head",
            task.head
                .as_ref()
                .map(|head| format!("{}{size}", short(&head.id))),
        ),
        (
            "after",
            Some(task.spec.after.join(", ")).filter(|it| !it.is_empty()),
        ),
        ("on", task.spec.on.as_ref().map(TaskId::to_string)),
        (
            "priority",
            Some(task.spec.priority)
                .filter(|it| *it != 0)
                .map(|it| it.to_string()),
        ),
        ("preset", Some(task.policy.preset.clone())),
        ("reviews", task.last_reviewed().and_then(Round::verdicts)),
        (
            "trend",
            Some(format!("{}: {}", trend.kind.name(), trend.reason)),
        ),
        ("cost", Some(cost + &tokens)),
        (
            "worktree",
            deck.worktree_of(task)
                .map(|path| path.display().to_string()),
        ),
        (
            "records",
            Some(deck.files_of(task.id()).display().to_string()),
        ),
    ];
    let rows = facts
        .into_iter()
        .filter_map(|(name, value)| Some(vec![(DIM, name.to_owned()), plain(value?)]));
    table(out, "  ", &[], rows.collect())
}

fn criteria(task: &Task, out: &mut impl Write) -> io::Result<()> {
    if !task.criteria.is_empty() {
        heading(out, "Criteria")?;
    }
    let rows = task.criteria.iter().map(|criterion| {
        let grade = task.grade_of(&criterion.id);
        let status = match grade.map(|grade| grade.status) {
            _ if task.dismissals.criteria.contains(&criterion.id) => (DIM, "dismissed"),
            None => (DIM, "not graded"),
            Some(Grade::Met) => (GOOD, "met"),
            Some(other) => (BAD, other.name()),
        };
        let evidence = grade
            .and_then(|grade| grade.evidence.as_ref())
            .map(|evidence| format!(" ({evidence})"));
        vec![
            plain(&criterion.id),
            (status.0, status.1.to_owned()),
            plain(criterion.text.clone() + &evidence.unwrap_or_default()),
        ]
    });
    table(out, "  ", &[], rows.collect())
}

fn rounds(task: &Task, out: &mut impl Write) -> io::Result<()> {
    if task.rounds.is_empty() && task.superseded.is_empty() {
        return Ok(());
    }
    heading(out, "Rounds")?;
    let cells = |round: &Round| {
        let mut cells = vec![
            plain(round.number),
            plain(short(&round.commit.id)),
            plain(round.gate_result().map_or("-", |gate| gate.name())),
            plain(
                round
                    .review()
                    .map_or("not reviewed", |review| review.verdict.name()),
            ),
        ];
        let counts = round.counts_at_review.iter().flat_map(|counts| {
            [
                counts.blocking,
                counts.new,
                counts.carried,
                counts.returned,
                counts.resolved.len(),
            ]
        });
        cells.extend(counts.map(plain));
        if let Some(now) = round
            .blocking_count()
            .filter(|now| Some(*now) != round.blocking_at_review())
        {
            cells[4].1 += &format!(", now {now}");
        }
        cells
    };
    let headings = [
        "ROUND", "COMMIT", "GATE", "VERDICT", "BLOCKING", "NEW", "CARRIED", "RETURNED", "RESOLVED",
    ];
    table(
        out,
        "  ",
        &headings,
        task.rounds.iter().map(cells).collect(),
    )?;
    if !task.superseded.is_empty() {
        heading(
            out,
            &format!("Superseded ({})", count(task.superseded.len(), "round")),
        )?;
        table(
            out,
            "  ",
            &headings,
            task.superseded.iter().map(cells).collect(),
        )?;
    }
    Ok(())
}

fn findings(task: &Task, round: &Round, out: &mut impl Write) -> io::Result<()> {
    let (Some(review), Some(counts)) = (round.review(), &round.counts) else {
        return Ok(());
    };
    if !review.findings.is_empty() {
        heading(out, &format!("Findings of round {}", round.number))?;
    }
    for (found, status) in review.findings.iter().zip(&counts.statuses) {
        let finding = &found.finding;
        let style = if counts.open.contains(&found.id) {
            BAD
        } else {
            WARNING
        };
        let fixed = found
            .on_fixed_lines
            .then(|| "on lines that the last fix changed".to_owned());
        let dismissal = task
            .dismissal_notes
            .get(&found.id.to_string())
            .map(|note| format!("you said: {}", note.reason));
        let marks: Vec<String> = [
            Some(status.name().to_owned()),
            finding.place(),
            match found.is_unraised {
                true => Some("not raised this time".to_owned()),
                false => review
                    .is_merged()
                    .then(|| format!("by {}", review.raised_by(found).join(" and "))),
            },
            fixed,
            dismissal,
        ]
        .into_iter()
        .flatten()
        .collect();
        let (severity, title) = (
            paint(style, finding.severity.name()),
            paint(PLAIN, one_line(&finding.title)),
        );
        writeln!(
            out,
            "  {} {severity} {title} {}",
            found.id,
            paint(DIM, format!("({})", one_line(&marks.join(", "))))
        )?;
        indented(
            out,
            "      ",
            &review.full_detail(found).unwrap_or_default(),
        )?;
        indented(out, "      ", &task.evidence(found).join("\n"))?;
    }
    let proved = round.proved_fixed().into_iter().filter_map(|id| {
        let (title, command) = (
            &task.finding(id)?.finding.title,
            &task.proofs.get(&id)?.command,
        );
        Some(one_line(&format!("{id} {title} ({command})")))
    });
    section(out, "Proved fixed", proved.collect())?;
    let is_earlier = |it: &&Tracked| review.findings.iter().all(|found| found.id != it.id);
    let refuted = task
        .refuted(round)
        .into_iter()
        .filter(is_earlier)
        .map(|found| {
            let (severity, title) = (
                found.finding.severity.name(),
                one_line(&found.finding.title),
            );
            format!(
                "{} {severity} {title}\n    {}",
                found.id,
                one_line(&task.evidence(found).join(" "))
            )
        });
    section(out, "Refuted earlier", refuted.collect())?;
    let written = round
        .repair()
        .into_iter()
        .flat_map(|repair| &repair.lines)
        .map(|(file, lines)| {
            let ranges: Vec<String> = lines
                .iter()
                .map(|range| {
                    format!(
                        "{}-{}",
                        range.start,
                        range.end.saturating_sub(1).max(range.start)
                    )
                })
                .collect();
            format!("it wrote {file}, lines {}", ranges.join(", "))
        });
    section(
        out,
        "Repaired by the reviewer",
        review
            .repairs
            .iter()
            .map(|repair| repair.title.clone())
            .chain(written)
            .collect(),
    )
}

fn unreadable_answer(deck: &Deck, task: &Task) -> Vec<String> {
    let step = task
        .steps
        .iter()
        .rfind(|step| step.failure.is_some())
        .filter(|_| task.status == Status::Attention(Reason::UnreadableReview));
    let answer = step.and_then(|step| std::fs::read(deck.answer_of(task.id(), step)).ok());
    answer
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        .into_iter()
        .collect()
}

pub fn path(deck: &Deck, id: &TaskId, out: &mut impl Write) -> Result<()> {
    let task = deck.task(id)?;
    let Some(path) = deck.worktree_of(&task) else {
        bail!("{id} is {} and has no worktree now", task.status.label());
    };
    match io::stdout().is_terminal() {
        true => write!(out, "{}", one_line(&path.to_string_lossy()))?,
        false => out.write_all(path.as_os_str().as_bytes())?,
    }
    Ok(writeln!(out)?)
}

pub fn memory(deck: &Deck, out: &mut impl Write) -> Result<()> {
    let memory = deck.memory();
    write!(out, "{}", printable(&memory.index()))?;
    out.flush()?;
    output::say(format!(
        "Makers are given {}, which you can edit.",
        memory.index_path().display()
    ));
    Ok(())
}
