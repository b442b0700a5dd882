//! What one line of a Markdown review signals, taken by itself.

use super::claims;
use super::lines::Line;
use crate::review::read::words::{self, among, mentions, plain};
use crate::review::read::{is_blocking, place};
use crate::review::report::{CriterionGrade, Grade, Severity, Verdict};

/// Labels are short, which also keeps the work on a huge line small.
const LONGEST_LABEL: usize = 100;
const SEPARATORS: [char; 7] = [':', '：', '—', '–', '|', '·', '='];

/// What a heading or label says about the lines under it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    /// "Critical issues", or "Findings" with no severity.
    Findings(Option<Severity>),
    /// "Required changes", which often repeats the findings.
    Demands,
    Repairs,
    /// "Fixed since the last round".
    Closed,
    /// "Summary", "Strengths".
    Aside,
    /// "Security": it only subdivides.
    Category,
}

pub fn topic(label: &str) -> Option<Topic> {
    const FILLER: &str = "the, of, and, or, to, in, for, from, this, since, by, all, new, key, main, other, open, \
        remaining, additional, potential, possible, found, identified, detailed, code, item, items, comments, \
        issue, finding, priority, severity, level, risk, before, merge, merging, fix, improvements, author, be, only, \
        required";
    const CATEGORIES: &str = "security, performance, correctness, style, tests, testing, documentation, docs, \
        design, quality, maintainability, general";
    const EARLIER: &str =
        "previous, previously, prior, earlier, last, round, already, now, verified";
    const ASIDES: &str = "summary, overview, notes, strengths, positives, criteria, acceptance, verdict, conclusion, \
        next, steps, recommendation, recommendations, overall, assessment, verification, scope, checked, good, whats";
    if label.len() > LONGEST_LABEL {
        return None;
    }
    let (head, remark) = label.split_once('(').unwrap_or((label, ""));
    let head = plain(head);
    if among(
        &head,
        "required changes, requested changes, required fixes, action items",
    ) {
        return Some(Topic::Demands);
    }
    if among(&head, "important note, important notes") {
        return Some(Topic::Aside);
    }
    let all: Vec<&str> = head
        .split(' ')
        .filter(|word| word.contains(char::is_alphabetic))
        .collect();
    let (mut severity, mut rest, mut at) = (None::<Severity>, Vec::new(), 0);
    while at < all.len() {
        let phrase = (1..=3)
            .rev()
            .find_map(|n| Some((n, words::severity(&all.get(at..at + n)?.join(" "))?)));
        match phrase.filter(|_| {
            all[at] != "note" && !head.contains("high level") && !head.contains("low level")
        }) {
            // The first word decides: "Minor warnings", "Blocking questions".
            Some((length, found)) => (severity, at) = (severity.or(Some(found)), at + length),
            None => {
                rest.push(all[at]);
                at += 1;
            }
        }
    }
    let mut take =
        |known: &dyn Fn(&str) -> bool| rest.extract_if(.., |word| known(word)).count() > 0;
    let defects = take(&words::names_defects);
    // "Critical review" is a title; "Critical review findings" is a section.
    take(&|word| word == "review" && (defects || severity.is_none()));
    let category = take(&|word| among(word, CATEGORIES));
    let closed = take(&|word| among(word, "resolved, fixed, closed, addressed"));
    let repairs = take(&|word| among(word, "repairs, repaired"));
    let aside = take(&|word| among(word, ASIDES));
    take(&|word| among(word, FILLER) || among(word, EARLIER));
    let remarked = words::severity(remark);
    match severity.or(remarked) {
        _ if !rest.is_empty() => None,
        _ if repairs => Some(Topic::Repairs),
        _ if (closed && !mentions(&head, "to, before, open, remaining, new, and"))
            || claims::is_closed(remark) =>
        {
            Some(Topic::Closed)
        }
        Some(severity) => Some(Topic::Findings(Some(severity))),
        None if mentions(&head, "before merge, before merging, to fix") && !defects => {
            Some(Topic::Demands)
        }
        None if aside => Some(Topic::Aside),
        None if defects => Some(Topic::Findings(None)),
        None => category.then_some(Topic::Category),
    }
}

/// "Should fix:" or "Nits: none", which Markdown joins to a list item right above it.
pub fn heads_section(line: &Line) -> bool {
    let (label, rest) = labelled(line).unwrap_or((&line.text, ""));
    (rest.is_empty() || claims::says_none(rest))
        && field(label).is_none()
        && matches!(topic(label), Some(Topic::Findings(_)))
}

/// "☐ APPROVED" or "☐ MAJOR_ISSUES - start again", but no item of a list of things to do.
pub fn is_unticked_option(line: &Line) -> bool {
    let (label, rest) = labelled(line).unwrap_or((unnumbered(&line.text), ""));
    let is_rated = plain(rest)
        .split(' ')
        .any(|it| words::severity(it).is_some_and(is_blocking));
    let is_constant = label.contains('_') && !label.contains(char::is_lowercase);
    let is_option = is_constant && !is_rated && !claims::hints_at_blocker(rest);
    line.text.starts_with('☐') && (is_option || words::verdict(label).is_some())
}

/// Whether a title says only where a finding is and how grave: "[src/a.rs:4] [important]".
pub fn only_places(title: &str) -> bool {
    let says_more = |word: &str| {
        word.contains(char::is_alphabetic)
            && place::find(word).is_none()
            && words::severity(word).is_none()
    };
    place::find(title).is_some() && !title.split_whitespace().any(says_more)
}

/// Whether a severity word in bold only starts a sentence: "**Optional** argument is null".
pub fn bold_runs_on(line: &Line) -> bool {
    let Some((bold, rest)) = line.text.split_at_checked(line.bold) else {
        return false;
    };
    let bold = unnumbered(bold);
    let Some(severity) = words::severity(bold).filter(|_| bold.ends_with(char::is_lowercase))
    else {
        return false;
    };
    let next = rest.split_whitespace().next().unwrap_or_default();
    let goes_on =
        next.starts_with(|c: char| c.is_lowercase() || c == '`') && place::find(next).is_none();
    let hyphenated = rest
        .strip_prefix('-')
        .is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    hyphenated || (goes_on && !is_blocking(severity) && !plain(bold).starts_with("nit"))
}

/// Without the emoji, numbers and checkboxes in front.
pub fn unnumbered(text: &str) -> &str {
    let is_ornament = |c: char| {
        c.is_whitespace() || c == '#' || !(c.is_ascii() || c.is_alphanumeric() || c == '“')
    };
    let text = text.trim_start_matches(is_ornament);
    let after = text.trim_start_matches(|c: char| c.is_ascii_digit());
    match after
        .strip_prefix(['.', ')'])
        .filter(|rest| rest.starts_with(' '))
    {
        Some(rest) if after.len() < text.len() => rest.trim_start_matches(is_ornament),
        _ => text,
    }
}

pub fn after_separator(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_whitespace() || SEPARATORS.contains(&c) || c == '-')
}

/// Splits "Label: rest", "[Label] rest", "Label - rest" or "**Label** rest".
pub fn labelled(line: &Line) -> Option<(&str, &str)> {
    let text = unnumbered(&line.text);
    let bold = line.bold.saturating_sub(line.text.len() - text.len());
    let end = [
        split_label(text).map(|(label, _)| label.len()),
        Some(bold).filter(|bold| *bold > 0),
    ];
    let (label, rest) = text.split_at_checked(end.into_iter().flatten().min()?)?;
    Some((label, after_separator(rest))).filter(|_| label.len() <= LONGEST_LABEL)
}

fn split_label(text: &str) -> Option<(&str, &str)> {
    let near = &text[..text.floor_char_boundary(LONGEST_LABEL)];
    let end = match near.chars().next()? {
        '[' => near.find(']')? + 1,
        '(' => near.find(')')? + 1,
        _ => near
            .find(SEPARATORS)
            .into_iter()
            .chain(near.find(" - "))
            .min()?,
    };
    Some((&text[..end], after_separator(&text[end..])))
}

/// A reviewer's own name for a finding: "WR-01", "F3", "Issue 2".
fn is_id(label: &str) -> bool {
    let label = label.trim().trim_matches(['[', ']', '`', '.']);
    let letters = label.trim_end_matches(|c: char| c.is_ascii_digit());
    let short = letters.len() <= 5 && letters.chars().all(|c| c.is_ascii_uppercase() || c == '-');
    letters.len() < label.len() && (short || is_numbered_issue(label))
}

pub fn is_numbered_issue(label: &str) -> bool {
    plain(label).split_once(' ').is_some_and(|(noun, number)| {
        among(noun, "issue, finding, problem, bug, defect, concern")
            && number.parse::<u32>().is_ok()
    })
}

/// The severity in a label such as "[P1]", "High priority", "CRIT-2" or "issue (blocking)".
pub fn label_severity(label: &str) -> Option<Severity> {
    // These start many a sentence that is no finding.
    let everyday = among(&plain(label), "error, errors, note") && !label.starts_with('[');
    let (head, remark) = label.rsplit_once('(').unwrap_or((label, ""));
    let one = |part: &str| match topic(part) {
        Some(Topic::Findings(severity)) if !everyday => severity,
        _ => None,
    };
    one(remark.split(',').next()?).or_else(|| one(head))
}

/// The severity in "F2 CRITICAL: ...".
pub fn severity_after_id(line: &Line) -> Option<Severity> {
    let (id, rest) = labelled(line)?.0.split_once(' ')?;
    label_severity(rest).filter(|_| is_id(id))
}

/// The severity that a line gives itself, and its text without that and without an id.
pub fn tagged(line: &Line) -> (Option<Severity>, String) {
    let mut text = unnumbered(&line.text);
    let mut next = labelled(line);
    for _ in 0..3 {
        let Some((label, rest)) = next else { break };
        if let Some(severity) = label_severity(label) {
            let subject = label.rsplit_once('(').map(|(head, _)| head.trim());
            return match subject
                .filter(|head| !head.is_empty() && topic(head).is_none() && !is_id(head))
            {
                Some(subject) => (Some(severity), format!("{subject}: {rest}")),
                None => (Some(severity), rest.to_owned()),
            };
        }
        if !is_id(label) {
            break;
        }
        (text, next) = (rest, split_label(rest));
    }
    // In capitals it needs no separator: "CRITICAL the key is logged".
    if let Some((first, rest)) = text.split_once(' ')
        && !first.contains(char::is_lowercase)
        && let Some(severity) = label_severity(first)
    {
        return (Some(severity), after_separator(rest).to_owned());
    }
    // Further on, it stands in brackets or alone between separators.
    let mut parts = text
        .split(['[', ']', '(', ')', '—', '–', '|'])
        .take(12)
        .skip(1);
    let inner = parts.find_map(|part| {
        let value = part
            .trim()
            .strip_prefix("Severity:")
            .or(part.trim().strip_prefix("severity:"));
        label_severity(value.unwrap_or(part)).filter(|_| {
            !part.contains(|c: char| c == '`' || c.is_ascii_digit()) || part.trim().len() == 2
        })
    });
    // At the end it may be qualified: "(minor, on purpose)".
    let qualified = || {
        label_severity(
            text.strip_suffix(')')?
                .rsplit_once('(')?
                .1
                .split_once(',')?
                .0,
        )
    };
    (inner.or_else(qualified), text.to_owned())
}

/// A labelled part of a finding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    Id,
    Severity,
    Title,
    Location,
    Line,
    Criterion,
    Problem,
    Description,
    Status,
    /// Kept in the detail.
    Support,
    /// Says nothing about the defect.
    Bookkeeping,
}

pub fn field(label: &str) -> Option<Field> {
    Some(match plain(label).as_str() {
        "id" | "finding id" => Field::Id,
        "severity" | "priority" | "level" => Field::Severity,
        "title" => Field::Title,
        "location" | "locations" | "file" | "files" | "file line" | "path" | "where"
        | "referenced files" => Field::Location,
        "line" | "lines" => Field::Line,
        "criterion" => Field::Criterion,
        "problem" | "issue" | "finding" | "bug" | "defect" => Field::Problem,
        "description" | "message" | "detail" | "details" | "what" | "comment" => Field::Description,
        "status" | "state" => Field::Status,
        "fix" | "suggested fix" | "suggestion" | "recommendation" | "remediation" | "impact"
        | "evidence" | "why" | "why it matters" | "reason" | "example" => Field::Support,
        "confidence" | "category" | "type" | "change type" => Field::Bookkeeping,
        _ => return None,
    })
}

/// The verdict that a value such as "APPROVE, with two nits" starts with.
pub fn leading_verdict(value: &str) -> Option<Verdict> {
    let said = plain(&value[..value.floor_char_boundary(300)]);
    let all: Vec<&str> = said.split(' ').collect();
    let (length, verdict) = (1..=4)
        .rev()
        .find_map(|n| Some((n, words::verdict(&all.get(..n)?.join(" "))?)))?;
    let rest = all[length..].join(" ");
    const CONDITIONS: &str = "once, after, if, unless, pending, provided, conditional, conditionally, subject to, \
        with changes, with fixes, withheld, denied, request changes, needs discussion, needs work";
    let reserved = mentions(&rest, "but, however, except")
        && !mentions(&rest, "nit, nits, minor, optional, non blocking");
    let refused = reserved
        || among(&rest, "no, not yet, false")
        || claims::declines(value)
        || value.starts_with('☐');
    (verdict != Verdict::Approve || !(refused || mentions(&rest, CONDITIONS))).then_some(verdict)
}

/// "AC1: met — src/a.rs:12". Of several grades on one line, the worst counts.
pub fn graded_line(text: &str) -> Option<CriterionGrade> {
    let (id, rest) = words::leading_criterion(unnumbered(text))?;
    let rest = rest.replace(" - ", "—");
    let parts = || rest.split([':', '—', '–', '|', '(', ')', '[', ']', ',', ';', '.', '→']);
    let worst = parts()
        .filter_map(|part| Some((words::grade(part)?, part)))
        .max_by_key(|(grade, _)| *grade != Grade::Met);
    let mark = || {
        words::grade(&text.replace(|c: char| c.is_alphanumeric(), ""))
            .filter(|grade| *grade != Grade::Met || !claims::has_reservation(text))
    };
    let evidence = worst
        .and_then(|(_, part)| rest.split_once(part))
        .map(|(_, after)| after_separator(after).to_owned());
    Some(CriterionGrade {
        id,
        status: worst.map(|(grade, _)| grade).or_else(mark)?,
        evidence: evidence.filter(|evidence| evidence.contains(char::is_alphanumeric)),
    })
}
