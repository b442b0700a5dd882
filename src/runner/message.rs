//! The texts that loopdeck writes: commit messages, fix logs and pull requests.

use crate::ids::TaskId;
use crate::review::{CriterionGrade, FixNote, FixOutcome};
use crate::task::{Round, Source, Task, Work};
use crate::text::{count, one_line, truncate, without_controls};

const SUBJECT_COLUMNS: usize = 72;
const BODY_COLUMNS: usize = 72;

pub fn subject(task: &Task) -> String {
    let chosen = task.approval.as_ref().and_then(|it| it.subject.as_deref());
    let written = task
        .commit_message
        .as_ref()
        .and_then(|(_, text)| text.lines().next());
    chosen.or(written).map_or_else(|| title(task), one_line)
}

fn title(task: &Task) -> String {
    truncate(&one_line(&task.spec.title), SUBJECT_COLUMNS)
}

/// Holds ids and no agent's words, because a blind reviewer can read the history.
pub fn round_commit(task: &Task, work: Work, round: u32, fixes: &[FixNote]) -> String {
    let fixed: Vec<&str> = fixes
        .iter()
        .filter(|fix| fix.outcome == FixOutcome::Fixed)
        .map(|fix| fix.id.as_str())
        .collect();
    let base = &task.spec.base;
    let subject = match work {
        Work::Fix if !fixed.is_empty() => format!("Fix {}", fixed.join(", ")),
        Work::Fix => "Revise after review".to_owned(),
        Work::FixGate => "Make the gate pass".to_owned(),
        Work::FixMerge => format!("Make the gate pass on top of {base}"),
        Work::Resolve => format!("Merge {base}"),
        _ => title(task),
    };
    format!(
        "{subject}\n\nRound {round} of loopdeck task {}.\n",
        task.id()
    )
}

/// "AC1 is partial: no test".
pub fn grade(grade: &CriterionGrade) -> String {
    let evidence = grade
        .evidence
        .as_ref()
        .map(|evidence| format!(": {evidence}"))
        .unwrap_or_default();
    format!(
        "{} is {}{evidence}",
        grade.id,
        grade.status.name().replace('_', " ")
    )
}

pub fn fix_log(task: &Task, round: u32, fixes: &[FixNote]) -> String {
    let entry = |fix: &FixNote| {
        let found = fix.id.parse().ok().and_then(|id| task.finding(id));
        let title = found
            .map(|found| format!(" ({})", one_line(&found.finding.title)))
            .unwrap_or_default();
        format!("- **{}**{title} {}\n", fix.id, one_line(&fix.in_words()))
    };
    format!(
        "# Fixes in round {round}\n\n{}",
        fixes.iter().map(entry).collect::<String>()
    )
}

/// What the task asked, less a title that the subject already gives whole.
fn description(task: &Task) -> String {
    let text = without_controls(&task.spec.text);
    let (first, rest) = text.trim().split_once('\n').unwrap_or((text.trim(), ""));
    let repeats_subject = one_line(first.trim_start_matches('#')) == subject(task);
    if repeats_subject { rest } else { &text }.trim().to_owned()
}

fn review_history(task: &Task, landed: &Round) -> String {
    let rounds = &task.rounds[..landed.number as usize];
    let counts: Vec<String> = rounds
        .iter()
        .filter_map(Round::blocking_at_review)
        .map(|count| count.to_string())
        .collect();
    match landed.blocking_count() {
        None => "The last change was approved without a review.".to_owned(),
        Some(_) => format!(
            "Blocking findings over {}: {}.",
            count(counts.len(), "review"),
            counts.join(", ")
        ),
    }
}

fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    let parts: Vec<String> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.join("\n\n") + "\n"
}

/// Code and long words, such as links, stay whole.
fn wrapped(text: &str) -> String {
    let mut is_fenced = false;
    let wrap = |line: &str| {
        let words = line.trim_start();
        is_fenced ^= words.starts_with("```") || words.starts_with("~~~");
        let is_item = words.starts_with("- ") || words.starts_with("* ");
        let indent = line.len() - words.len();
        if is_fenced || !is_item && (indent >= 4 || line.starts_with('\t')) {
            return line.to_owned();
        }
        let hanging = " ".repeat(indent + if is_item { 2 } else { 0 });
        let options = textwrap::Options::new(BODY_COLUMNS)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .subsequent_indent(&hanging);
        textwrap::fill(line, options)
    };
    text.lines().map(wrap).collect::<Vec<_>>().join("\n")
}

fn closes(task: &Task) -> String {
    match &task.spec.source {
        Source::Issue { url } => format!("Closes {url}"),
        _ => String::new(),
    }
}

pub fn trailer(id: &TaskId) -> String {
    format!("Loopdeck-Task: {id}")
}

/// Those that a commit's message names in its trailers.
pub fn tasks_in(message: &str) -> impl Iterator<Item = TaskId> {
    let named = (message.lines()).filter_map(|line| line.strip_prefix("Loopdeck-Task: "));
    named.map(TaskId::from)
}

/// Names each of `authors` once, but not `committer`, among the trailers that end `message`.
pub fn with_authors(message: String, authors: &[String], committer: &str) -> String {
    let address = |who: &str| who.rsplit('<').next().unwrap_or_default().to_lowercase();
    let mut named = vec![address(committer)];
    authors.iter().fold(message, |message, who| {
        let is_new = !named.contains(&address(who)) && !message.contains(&format!(": {who}"));
        named.push(address(who));
        match is_new {
            true => format!("{message}Co-authored-by: {}\n", one_line(who)),
            false => message,
        }
    })
}

/// The trailer is how a landed task is known again, so no edit removes it.
pub fn landing_commit(task: &Task, landed: &Round) -> String {
    let trailer = trailer(task.id());
    if let Some((_, written)) = &task.commit_message {
        let body = without_controls(written.split_once('\n').unwrap_or_default().1);
        let body = Vec::from_iter(body.lines().filter(|line| line.trim() != trailer)).join("\n");
        let body = body.trim_matches('\n');
        // Git reads trailers only from a last paragraph that holds nothing else.
        let is_trailer = |line: &str| {
            let token = line.split_once(": ").map(|it| it.0);
            token.is_some_and(|it| it.contains('-') && !it.contains(' '))
        };
        let last = body.rsplit("\n\n").next().unwrap_or_default();
        let gap = if last.lines().all(is_trailer) {
            "\n"
        } else {
            "\n\n"
        };
        let body = format!("{body}{gap}{trailer}");
        return paragraphs([subject(task), body.trim_start_matches('\n').to_owned()]);
    }
    if task.pull_request.is_some() {
        let answered = task.rounds[..landed.number as usize]
            .iter()
            .rfind(|it| it.work == Work::Feedback);
        let since = answered.filter(|it| {
            task.rounds[it.number as usize..]
                .iter()
                .all(|it| it.work != Work::Resolve)
        });
        let findings = since.into_iter().flat_map(Round::to_fix);
        let items: String = findings
            .map(|it| format!("\n- {}", one_line(&it.finding.title)))
            .collect();
        let body = match items.is_empty() {
            true => format!("Bring the pull request up to date with {}.", task.spec.base),
            false => format!("Follow up on the pull request's checks and reviews:{items}"),
        };
        return paragraphs([subject(task), wrapped(&body), trailer]);
    }
    let criteria: Vec<String> = task
        .live_criteria()
        .map(|criterion| format!("\n- {}", one_line(&criterion.text)))
        .collect();
    let criteria = if criteria.is_empty() {
        String::new()
    } else {
        format!("Acceptance criteria:{}", criteria.concat())
    };
    paragraphs([
        subject(task),
        wrapped(&description(task)),
        wrapped(&criteria),
        wrapped(&review_history(task, landed)),
        closes(task),
        trailer,
    ])
}

pub fn pull_request(task: &Task, landed: &Round) -> String {
    let cell = |text: &str| one_line(text).replace('|', "\\|");
    let mut criteria = String::new();
    for criterion in &task.criteria {
        let grade = landed.review().and_then(|review| {
            review
                .criteria
                .iter()
                .find(|grade| grade.id == criterion.id)
        });
        let status = match task.dismissals.criteria.contains(&criterion.id) {
            true => "dismissed",
            false => grade.map_or("not graded", |grade| grade.status.name()),
        };
        let evidence = grade
            .and_then(|grade| grade.evidence.as_deref())
            .unwrap_or_default();
        criteria += &format!(
            "\n| {} | {} | {status} | {} |",
            criterion.id,
            cell(&criterion.text),
            cell(evidence)
        );
    }
    if !criteria.is_empty() {
        criteria.insert_str(
            0,
            "## Acceptance criteria\n\n| Id | Criterion | Status | Evidence |\n|---|---|---|---|",
        );
    }
    let mut rounds =
        "## Review rounds\n\n| Round | Gate | Verdict | Blocking |\n|---|---|---|---|".to_owned();
    for round in &task.rounds[..landed.number as usize] {
        let gate = round.gate_result().map_or("not run", |gate| gate.name());
        let verdict = round
            .review()
            .map_or("not reviewed", |review| review.verdict.name());
        let blocking = round
            .blocking_count()
            .map(|count| count.to_string())
            .unwrap_or_default();
        rounds += &format!("\n| {} | {gate} | {verdict} | {blocking} |", round.number);
    }
    let cautions: String = task
        .cautions_for(landed)
        .iter()
        .map(|caution| format!("\n- {}", one_line(caution)))
        .collect();
    let cautions = if cautions.is_empty() {
        cautions
    } else {
        format!("## Cautions\n{cautions}")
    };
    paragraphs([description(task), criteria, rounds, cautions, closes(task)])
}
