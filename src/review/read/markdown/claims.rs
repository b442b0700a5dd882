//! What a sentence claims: that nothing was found, that a finding is closed, or that all is not well.

use crate::review::read::is_blocking;
use crate::review::read::words::{self, among, mentions, plain};
use crate::review::report::Verdict;

const RESERVATIONS: &str = "but, except, however, apart from, other than, besides";
const CLOSING: &str = "fixed, resolved, closed, addressed, now fixed, verified fixed, withdrawn";

/// "None.", "No blocking issues found": but not "No timeout on the request".
pub fn says_none(text: &str) -> bool {
    const WORDS: &str = "no, none, nothing, zero, 0, n, a, i, we, there, are, is, were, was, have, has, been, found, \
        find, see, identified, noted, detected, observed, remain, remaining, new, further, other, significant, or, \
        and, to, report, flag, in, at, this, the, time, round, change, changes, diff, review, needed, required, \
        issue, finding, items, comments, should, must, fix, severity, priority, that, here, all, after, \
        remains, left, outstanding, reviewed, open";
    let sentence = text
        .split(['.', ';', ',', '—', '–', '!', '('])
        .find(|part| !part.trim().is_empty());
    let sentence = plain(
        sentence
            .unwrap_or_default()
            .split(" - ")
            .next()
            .unwrap_or_default(),
    );
    // Anywhere else, a commit or a patch may be the thing that is missing.
    let sentence = match sentence.starts_with("none") && sentence == plain(text) {
        true => (sentence.replace("this patch", "this")).replace("this commit", "this"),
        false => sentence,
    };
    let is_usual = |word: &str| {
        among(word, WORDS) || words::names_defects(word) || words::severity(word).is_some()
    };
    text.len() < 2_000
        && mentions(&sentence, "no, none, nothing, zero, 0, n a")
        && sentence.split(' ').all(is_usual)
        && !has_reservation(text)
}

/// "No issues found", of the whole change.
pub fn says_all_clear(text: &str) -> bool {
    let is_defects = |word| words::names_defects(word) || word == "blockers";
    says_none(text) && plain(text).split(' ').any(is_defects)
}

pub fn has_reservation(text: &str) -> bool {
    mentions(&plain(text), RESERVATIONS)
}

/// "I verified:", above a list of what was found in order.
pub fn leads_into_checks(text: &str) -> bool {
    text.ends_with(':')
        && mentions(&plain(text), "verified, checked, confirmed, tested")
        && !has_reservation(text)
        && !says_still_open(text)
}

pub fn is_passed_check(text: &str) -> bool {
    text.starts_with(['✅', '✓', '✔']) && !has_reservation(text) && !says_still_open(text)
}

/// "Fixed", "✅ resolved": a status that closes a finding.
pub fn is_closed(status: &str) -> bool {
    among(&plain(status), CLOSING)
}

/// "... — fixed in db.py:12". Said of a new finding, the same words could be advice.
pub fn reports_fix(text: &str) -> bool {
    let closes = |part: &str| {
        let said = plain(part);
        let end = [" in ", " by ", " with "]
            .iter()
            .filter_map(|word| said.find(word))
            .min();
        is_closed(&said[..end.unwrap_or(said.len())])
    };
    let mut parts = text
        .split(" - ")
        .flat_map(|part| part.split([':', ',', '.', '(', '—', '–', '→']));
    parts.any(closes)
        && !has_reservation(text)
        && !says_still_open(text)
        && !mentions(&plain(text), "only")
}

/// Whether the words after struck-through text leave it closed.
pub fn stays_struck(after: &str) -> bool {
    let brief = after.split_whitespace().count() < 3;
    (brief || mentions(&plain(after), CLOSING))
        && !has_reservation(after)
        && !says_still_open(after)
}

/// Whether a title ends in, or starts with, a mark such as "(fixed)" or "— RESOLVED".
pub fn marked_closed(title: &str) -> bool {
    let mut parts = title
        .split(['[', ']', '(', ')', '—', '–'])
        .filter(|part| plain(part).len() > 1);
    let (first, last) = (parts.next(), parts.next_back());
    last.is_some_and(|last| is_closed(last) || first.is_some_and(is_closed))
        && !says_still_open(title)
}

pub fn says_still_open(text: &str) -> bool {
    const SIGNS: &str = "still, unresolved, unfixed, not fixed, not resolved, not addressed, not yet, partially, \
        partly, remains, regressed, reopened";
    let said = plain(text).replace("still pass", "pass");
    mentions(&said, SIGNS) || text.starts_with("New:")
}

/// "Approved: no", or "Ready to merge?" with any answer but yes.
pub fn declines(text: &str) -> bool {
    let Some((question, answer)) = text.split_once(['?', ':']) else {
        return false;
    };
    let answer = plain(
        answer
            .split(['.', ',', ';', '(', '—', '–', '!'])
            .next()
            .unwrap_or_default(),
    );
    let asked = text[question.len()..].starts_with('?');
    words::verdict(question) == Some(Verdict::Approve)
        && (among(&answer, "no, not yet, false") || (asked && answer != "yes"))
}

/// Whether the reviewer turns the change down, or says that it could not review it.
pub fn refuses(text: &str) -> bool {
    const REFUSALS: &str = "do not merge, dont merge, cannot approve, cant approve, not approve, dont approve, not ready to merge, not lgtm, \
        cannot ship, cannot be merged, review failed";
    const TASKS: &str = "review, the review, finish the review, complete the review, run the review, \
        access the repository, read the diff, see the diff";
    let said = plain(text);
    let gave_up = ["could not ", "couldnt ", "unable to ", "cannot "]
        .iter()
        .any(|unable| {
            let is_task = |rest: &str| {
                TASKS
                    .split(',')
                    .any(|task| rest.starts_with(task.trim_start()))
            };
            said.split(unable).skip(1).any(is_task)
        });
    gave_up || mentions(&said, REFUSALS) || declines(text)
}

/// Whether something is said to need mending before the change can land.
pub fn insists(text: &str) -> bool {
    text.split(['.', ';', '!']).any(|sentence| {
        let said = plain(sentence);
        let first =
            mentions(&said, "before merge, before merging") && mentions(&said, "please, must");
        (first
            || mentions(
                &said,
                "must fix, must be fixed, needs to be fixed, has to be fixed",
            ))
            && !mentions(&said, "nothing, none, no")
    })
}

pub fn says_still(text: &str) -> bool {
    mentions(&plain(text).replace("still pass", ""), "still")
}

/// Whether prose speaks of a blocker without denying it or calling it closed.
pub fn hints_at_blocker(text: &str) -> bool {
    let (first, rest) = text.split_once([';', ',']).unwrap_or((text, ""));
    // "Blockers: none new; the key is still logged."
    let takes_back = first
        .split_once(':')
        .is_some_and(|(label, _)| names_blocker(label))
        && says_still(rest);
    takes_back
        || refuses(text)
        || insists(text)
        || text.split(['.', ';', '!']).any(names_blocker)
        || text
            .split_once(" (")
            .is_some_and(|(before, aside)| aside.contains(':') && names_blocker(before))
}

fn names_blocker(sentence: &str) -> bool {
    const NOUNS: &str =
        "issue, bug, finding, problem, defect, flaw, vulnerability, regression, security";
    const DENIALS: &str = "no, not, non, none, nor, zero, 0, without, nothing, any, never";
    const PAST: &str =
        "fixed, fixes, resolved, resolves, closed, addressed, prior, previous, earlier";
    let said = plain(sentence);
    let all: Vec<&str> = said.split(' ').collect();
    let capitals = sentence.contains("CRITICAL");
    let hyphenated = sentence.to_lowercase().contains("should-fix");
    let named = (0..all.len()).find(|at| {
        let (word, next) = (all[*at], all.get(at + 1).copied().unwrap_or_default());
        let before_noun = among(next, NOUNS) || words::names_defects(next);
        let shouted = (word == "critical" && capitals) || (word == "should" && hyphenated);
        ((shouted || among(word, "blocker, blockers, p0, p1")) && !among(next, "0, none"))
            || (words::severity(word).is_some_and(is_blocking) && before_noun)
    });
    let denied = |at: usize| {
        all[..at].iter().any(|word| among(word, DENIALS))
            || among(all[all.len() - 1], "none, 0")
            || all[at..].iter().take(3).any(|word| *word == "none")
            || all[at..].ends_with(&["0", "open"]) && all.len() <= 4
    };
    // A count above zero outweighs any "none" beside it.
    let is_counted = sentence.split(',').any(counts_blockers);
    let is_past = mentions(&said, PAST) && !says_still_open(sentence);
    !is_past && (is_counted || named.is_some_and(|at| !denied(at)))
}

/// "Major issues: 2", or "found 2 critical bugs".
fn counts_blockers(clause: &str) -> bool {
    let said = plain(clause);
    let all = Vec::from_iter(said.split(' '));
    let is_grave = |word: &str| words::severity(word).is_some_and(is_blocking);
    let is_some = |word: &str| word.parse::<u32>().is_ok_and(|n| n > 0);
    let is_noun = |word: &str| words::names_defects(word) || among(word, "issue, bug, finding");
    match all[..] {
        [label, number] => is_grave(label) && is_some(number),
        [label, noun, number] if is_some(number) => is_grave(label) && is_noun(noun),
        _ => all
            .windows(3)
            .any(|it| is_some(it[0]) && is_grave(it[1]) && is_noun(it[2])),
    }
}
