//! The words that reviewers use for severities, verdicts and grades.

use crate::review::report::{Grade, Severity, Verdict};
use crate::text::{one_line, truncate};

/// Lower-case words with one space between them: "🔴 Should-Fix:" is "should fix".
pub fn plain(text: &str) -> String {
    let narrow = |c: char| match c {
        '！'..='～' => char::from_u32(u32::from(c) - 0xFEE0).unwrap_or(c),
        c => c,
    };
    let text: String = text
        .to_lowercase()
        .chars()
        .filter(|c| !matches!(c, '\'' | '’'))
        .map(narrow)
        .collect();
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

/// Whether `phrase` is one of the comma-separated `phrases`.
pub fn among(phrase: &str, phrases: &str) -> bool {
    phrases.contains(phrase) && phrases.split(',').any(|known| known.trim_start() == phrase)
}

/// Whether one of the comma-separated `phrases` occurs in [`plain`] text.
pub fn mentions(plain: &str, phrases: &str) -> bool {
    let padded = format!(" {plain} ");
    phrases
        .split(',')
        .any(|phrase| padded.contains(&format!(" {} ", phrase.trim_start())))
}

pub fn severity(text: &str) -> Option<Severity> {
    Some(match plain(text).as_str() {
        "critical" | "crit" | "blocker" | "blockers" | "blocking" | "must fix" | "mustfix"
        | "high" | "severe" | "fatal" | "error" | "errors" | "p0" | "p1" => Severity::Critical,
        "should fix" | "shouldfix" | "major" | "medium" | "moderate" | "important" | "warning"
        | "warnings" | "warn" | "p2" => Severity::ShouldFix,
        "nit" | "nits" | "nitpick" | "nitpicks" | "minor" | "low" | "trivial" | "info"
        | "informational" | "suggestion" | "suggestions" | "optional" | "non blocking"
        | "nonblocking" | "non critical" | "nice to have" | "cosmetic" | "note" | "p3" | "p4" => {
            Severity::Nit
        }
        "question" | "questions" => Severity::Question,
        _ => return None,
    })
}

pub fn names_defects(word: &str) -> bool {
    among(
        word,
        "issues, findings, problems, concerns, bugs, defects, violations, vulnerabilities, regressions",
    )
}

pub fn verdict(text: &str) -> Option<Verdict> {
    Some(match plain(text).as_str() {
        "approve" | "approved" | "lgtm" | "ship" | "ship it" | "pass" | "passed" | "accept"
        | "accepted" | "clean" | "ready to merge" | "all good" | "looks good"
        | "looks good to me" => Verdict::Approve,
        "request changes" | "requesting changes" | "requests changes" | "changes requested"
        | "changes required" | "changes needed" | "needs changes" | "needs work"
        | "needs fixes" | "needs revision" | "revise" | "reject" | "rejected" | "fail"
        | "failed" | "block" | "blocked" | "not approved" | "do not merge" | "not ready"
        | "issues found" => Verdict::RequestChanges,
        "needs discussion" | "discuss" | "needs human" | "escalate" => Verdict::NeedsDiscussion,
        _ => return None,
    })
}

pub fn grade(text: &str) -> Option<Grade> {
    Some(match plain(text).as_str() {
        "met" | "fully met" | "pass" | "passed" | "satisfied" | "yes" | "done" | "addressed" => {
            Grade::Met
        }
        "partial" | "partially" | "partially met" | "partly met" | "partially addressed" => {
            Grade::Partial
        }
        "not addressed" | "unaddressed" | "not met" | "unmet" | "not satisfied" | "fail"
        | "failed" | "no" | "missing" => Grade::NotAddressed,
        "unverifiable" | "unverified" | "not verifiable" | "not verified" | "cannot verify" => {
            Grade::Unverifiable
        }
        "" if text.contains(['❌', '✗', '✘', '☐']) => Grade::NotAddressed,
        "" if text.contains('⚠') => Grade::Partial,
        "" if text.contains(['✅', '✓', '✔', '☑']) => Grade::Met,
        _ => return None,
    })
}

/// "AC1" and the rest, of text that starts with "ac1", "AC-01" or "AC 1".
pub fn leading_criterion(text: &str) -> Option<(String, &str)> {
    let text = text.trim_start_matches(|c: char| !c.is_alphanumeric());
    let (letters, rest) = text.split_at_checked(2)?;
    let number = rest.trim_start_matches([' ', '-', '_', '#']);
    let after = number.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: u32 = number[..number.len() - after.len()].parse().ok()?;
    letters
        .eq_ignore_ascii_case("ac")
        .then(|| (format!("AC{number}"), after))
}

/// Our spelling of a criterion's id; one that is not ours stays as it is.
pub fn criterion_id(text: &str) -> String {
    match (leading_criterion(text), text.parse::<u32>()) {
        (Some((id, _)), _) => id,
        (None, Ok(number)) => format!("AC{number}"),
        (None, Err(_)) => one_line(text),
    }
}

/// A title for a finding that has none.
pub fn first_sentence(text: &str) -> String {
    let text = one_line(text.trim().split("\n\n").next().unwrap_or_default());
    let end = text.find(". ").or(text.find('。')).unwrap_or(text.len());
    truncate(text[..end].trim_end_matches('.'), 160)
}
