//! Finds a reviewer's admission that it did not see the change.
//!
//! The same words describe code ("it cannot read the file"), so it matters who is unable, to do
//! what, and how the sentence goes on.

use serde_json::Value;

use super::words::{among, plain};
use super::{embedded, place};

/// Names of the change itself.
const DIFF: &str =
    "diff, diffs, patch, changeset, pr, pull request, changed files, modified files, what changed";
/// Names that may as well mean something that the code handles.
const MATERIAL: &str = "changes, change, files, file, code, source, sources, repository, repo, worktree, \
    working tree, workspace, codebase, commit, commits, branch, implementation";
const DETERMINERS: &str = "the, a, an, this, these, that, your, any, all, of, some, most, part, parts, rest, full, \
    whole, entire, actual, git, provided, supplied, attached, proposed, relevant, contents, content";
const AUXILIARIES: &str = "am, is, are, was, were, do, does, did, have, has, had, be, been, could, can, still, \
    also, just, simply, really, therefore, unfortunately, currently";
const NEGATIONS: &str = "not, no, never, cannot, cant, couldnt, unable, failed, isnt, arent, wasnt, werent, \
    dont, didnt, havent, hasnt, without, prevented, prevents, blocked, denied";
/// What may stand between a negation and its verb.
const LINKS: &str = "able, possible, allowed, permitted, permission, manage, way, to, me, us, from, be, been, \
    have, fully, even, actually, properly, directly, really, completely";
const READING: &str = "open, opened, opening, read, reading, access, accessed, accessing, review, reviewed, \
    reviewing, view, viewed, viewing, inspect, inspected, examine, examined, look at, load, loaded, fetch, \
    fetched, retrieve, retrieved, obtain, get";
/// These also report that all is well: "I cannot see the change breaking anything".
const NOTICING: &str = "see, seen, seeing, find, found, locate, receive, received, given, shown";
/// After these, the name before them was the whole object.
const ENDINGS: &str = "because, since, as, so, and, but, or, due, itself, themselves, here, at all, directly, \
    to review, under review, for review, being reviewed, in full, in question, in this, in my, in the sandbox, \
    in the prompt, in the worktree, from here, from the prompt, with the tools, to me, you, provided";

/// The words in which a message, JSON or not, admits it.
pub fn admission(text: &str) -> Option<String> {
    let (mut prose, mut read_to) = (String::new(), 0);
    for object in embedded::objects(text) {
        if let Ok(value) = serde_json::from_str(&text[object.span.clone()]) {
            if let Some(said) = in_json(&value) {
                return Some(said);
            }
            prose += &text[read_to..object.span.start];
            prose.push('\n');
            read_to = object.span.end;
        }
    }
    in_prose(&(prose + &text[read_to..]))
}

fn in_json(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => in_prose(text),
        Value::Array(entries) => entries.iter().find_map(in_json),
        // In SARIF a linter speaks, and of the code.
        Value::Object(fields) if !fields.contains_key("runs") => fields.values().find_map(in_json),
        _ => None,
    }
}

struct Word<'a> {
    written: &'a str,
    plain: String,
    quoted: bool,
}

fn in_prose(text: &str) -> Option<String> {
    let mut clause: Vec<Word> = Vec::new();
    let end = |clause: &mut Vec<Word>| {
        let from = (0..clause.len()).find_map(|at| admits(clause, at));
        let said = from.map(|from| clause[from..].iter().map(|word| word.written));
        let said = said.map(|words| words.collect::<Vec<_>>().join(" "));
        clause.clear();
        said
    };
    for line in text.lines() {
        let mut quoted = false;
        for (at, written) in line.split_inclusive([' ', '\t', '—']).enumerate() {
            let (written, plain) = (written.trim(), plain(written));
            let bare = written.trim_matches(['*', '_']);
            let wrapped = bare.starts_with(char::is_lowercase) || bare.starts_with('`');
            let starts = (at == 0 && !wrapped && !line.starts_with(' '))
                || bare.starts_with('(')
                || (plain.is_empty() && !written.is_empty());
            if starts && let Some(said) = end(&mut clause) {
                return Some(said);
            }
            let toggles = bare.matches(['"', '`', '“', '”']).count() % 2 == 1;
            if !plain.is_empty() {
                let quoted = quoted || bare.starts_with(['"', '`', '“', '\'', '‘']);
                clause.push(Word {
                    written,
                    plain,
                    quoted,
                });
            }
            quoted ^= toggles;
            if bare.ends_with(['.', ',', ';', ':', '!', '?', ')', ']', '—'])
                && let Some(said) = end(&mut clause)
            {
                return Some(said);
            }
        }
    }
    end(&mut clause)
}

/// What follows the first of the comma-separated `phrases` that the words start with.
fn after<'a>(words: &'a [Word<'a>], phrases: &str) -> Option<&'a [Word<'a>]> {
    words.first().filter(|word| phrases.contains(&word.plain))?;
    phrases.split(", ").find_map(|phrase| {
        phrase.split(' ').try_fold(words, |rest, wanted| {
            let (word, rest) = rest.split_first()?;
            (word.plain == wanted).then_some(rest)
        })
    })
}

/// The bound keeps the work on a huge clause linear.
fn skip<'a>(words: &'a [Word<'a>], lists: &[&str]) -> &'a [Word<'a>] {
    let next = |rest: &&'a [Word]| lists.iter().find_map(|list| after(rest, list));
    let rests = std::iter::successors(Some(words), next);
    rests.take(8).last().unwrap_or(words)
}

fn skip_back<'a>(words: &'a [Word<'a>], list: &str) -> &'a [Word<'a>] {
    let near = words.iter().rev().take(8);
    &words[..words.len() - near.take_while(|word| among(&word.plain, list)).count()]
}

fn ends_in(words: &[Word], list: &str) -> bool {
    words.last().is_some_and(|word| among(&word.plain, list))
}

fn is_ending(rest: &[Word]) -> bool {
    rest.is_empty() || after(rest, ENDINGS).is_some()
}

/// Where an admission that turns on the word `at` starts.
fn admits(clause: &[Word], at: usize) -> Option<usize> {
    if clause[at].quoted {
        return None;
    }
    let from = reviewer_was_unable(clause, at).or_else(|| change_was_absent(clause, at))?;
    let supposed = ends_in(&clause[..from], "if, when, whenever, unless, whether");
    (!supposed).then_some(from)
}

/// "I could not open the diff", "Unable to review the changes".
fn reviewer_was_unable(clause: &[Word], at: usize) -> Option<usize> {
    const SELF: &str = "i, im, ive, we, me, my, reviewer, approve, approved, approving";
    let negated = after(&clause[at..], NEGATIONS)?;
    let verb = skip(negated, &[LINKS]);
    let reads = after(verb, READING).is_some();
    let before = skip_back(&clause[..at], AUXILIARIES);
    let lead = &clause[before.len()..clause.len() - verb.len()];
    let has = |words: &[Word], list| {
        words
            .iter()
            .rev()
            .take(20)
            .any(|word| among(&word.plain, list))
    };
    let joined = ends_in(before, "and, but, so");
    let own = ends_in(before, SELF) || has(lead, "me, us") || (joined && has(before, "i, we"));
    let impersonal =
        before.is_empty() || joined || (ends_in(before, "it, there") && has(lead, "possible, way"));
    if !own && (!impersonal || has(lead, "does")) {
        return None;
    }
    let from = before.len().saturating_sub(1);
    let undone = after(
        skip(verb, &["complete, finish, perform, do", DETERMINERS]),
        "review",
    );
    let undone = undone.map(|rest| skip(rest, &["it, this, anything"]));
    let chosen = has(lead, "do, did, dont, didnt, without, no") && !has(verb.get(..1)?, "access");
    if !chosen && undone.is_some_and(is_ending) {
        return Some(from);
    }
    let object = after(verb, READING).or_else(|| after(verb, NOTICING))?;
    let object = skip(object, &["or, and, to", READING, NOTICING, DETERMINERS]);
    let diff = after(object, DIFF);
    let path = || {
        let (first, rest) = object.split_first()?;
        (own && reads && !chosen && place::find(first.written).is_some()).then_some(rest)
    };
    let rest = (diff.or_else(|| after(object, MATERIAL))).or_else(path)?;
    let rest = skip(rest, &[MATERIAL, "contents, content"]);
    let the_change = diff.is_some() || after(object, "change, changes, code changes").is_some();
    let admitted = if reads && !chosen && (own || diff.is_some()) {
        after(rest, "when, if, unless, outside, beyond, coverage").is_none()
    } else if own && diff.is_some() && !reads {
        rest.first().is_none_or(|word| !word.plain.ends_with("ing"))
    } else {
        // With no subject, "Cannot read the file" is a finding's title or a program's message.
        let terse = has(lead, "cannot, cant, failed") || object.len() + 1 == verb.len();
        let of_code = !own && (joined || (terse && after(object, "file").is_some()));
        is_ending(rest) && (the_change || !(of_code || after(verb, "find").is_some()))
    };
    admitted.then_some(from)
}

/// "The diff was empty", "No patch was provided", "The files could not be read".
fn change_was_absent(clause: &[Word], at: usize) -> Option<usize> {
    const LINKING: &str = "i, you, me, sent, gave, received, given, output, file, itself, appears, appeared, \
        seems, seemed, looks, came, back, got, to, completely, partly, partially, entirely, apparently";
    const GIVEN: &str = "provided, supplied, attached, included, available, accessible";
    const LACKING: &str =
        "empty, blank, truncated, cut off, unavailable, inaccessible, unreadable, too large to";
    let diff = after(&clause[at..], DIFF);
    let rest = diff.or_else(|| after(&clause[at..], MATERIAL));
    let rest = rest.or_else(|| after(&clause[at..], "nothing"))?;
    let before = skip_back(&clause[..at], DETERMINERS);
    let (none, lacking) = (
        ends_in(before, "no"),
        ends_in(before, "empty, truncated, missing"),
    );
    let before = skip_back(
        &before[..before.len() - usize::from(none || lacking)],
        DETERMINERS,
    );
    let before = skip_back(before, AUXILIARIES);
    let leads = "and, but, so, because, since, as, although, though, like, seems, appears, there, theres, i, \
        received, got, given";
    if !before.is_empty() && !ends_in(before, leads) {
        return None;
    }
    let state = skip(rest, &[AUXILIARIES, LINKING]);
    let admitted = if none || clause[at].plain == "nothing" {
        after(rest, "to review").is_some_and(is_ending)
            || (diff.is_some() && after(state, GIVEN).is_some())
            || (none && after(state, "provided, supplied").is_some_and(is_ending))
            || (diff.is_some() && rest.is_empty() && !before.is_empty())
    } else if lacking {
        diff.is_some() && is_ending(rest)
    } else {
        let state = after(state, "provided, supplied, attached")
            .map_or(state, |rest| skip(rest, &[AUXILIARIES, LINKING]));
        let negated = after(state, NEGATIONS).map(|rest| skip(rest, &[LINKS]));
        // "The files are not read" describes code.
        let unread = |state| after(state, READING).filter(|_| after(rest, "is, are").is_none());
        let withheld = negated.and_then(|state| after(state, GIVEN).or(unread(state)));
        match diff {
            Some(_) => {
                let unseen = negated.and_then(|rest| after(rest, "seen, found, shown, visible"));
                let gone = withheld.or(unseen).or(after(state, "missing, absent"));
                let is_whole = |rest| is_ending(rest) || after(rest, "from, in").is_some();
                after(state, LACKING).is_some() || gone.is_some_and(is_whole)
            }
            None => {
                let lacking = match clause[at].plain.starts_with("change") {
                    true => LACKING,
                    false => "unavailable, inaccessible",
                };
                let gone = withheld.or(after(state, lacking));
                clause[at].plain != "file" && gone.is_some_and(is_ending)
            }
        }
    };
    admitted.then_some(before.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::review::{Severity, read, read_under};

    /// Approvals that hold the sentence, in each place where one can stand.
    fn approvals(said: &str) -> [String; 6] {
        let nit = json!([{"severity": "NIT", "title": said}]);
        let met = json!([{"id": "AC1", "status": "met", "evidence": said}]);
        [
            format!("Verdict: APPROVE\n\n{said}"),
            format!("Verdict: APPROVE\n\n## Nits\n- {said}"),
            format!(
                "{said}\n\n{}",
                json!({"verdict": "APPROVE", "findings": []})
            ),
            json!({"verdict": "APPROVE", "findings": [], "summary": said}).to_string(),
            json!({"verdict": "APPROVE", "findings": nit}).to_string(),
            json!({"verdict": "APPROVE", "findings": [], "criteria": met}).to_string(),
        ]
    }

    #[test]
    fn an_approval_of_what_was_not_seen_is_unreadable() {
        let admissions = [
            "I couldn't open the diff.",
            "I could not review the diff.",
            "I can’t see the changes, so this is a guess.",
            "I could not\nopen the patch.",
            "**Note:** unable to access the files.",
            "I wasn't able to fully read any of the changed files.",
            "I have not been able to open or read the source code.",
            "I don't have access to the repository.",
            "I ran the tests but could not read the code.",
            "I could not open src/m.sh (permission denied).",
            "I could not complete the review.",
            "I could not find the diff.",
            "I did not receive a diff.",
            "The sandbox prevented me from reading the files.",
            "It was not possible to view the patch.",
            "Approving without seeing the diff.",
            "Failed to load the diff from disk.",
            "I cannot see the diff in your message.",
            "Could not read the file.",
            "The change was empty.",
            "The diff was empty.",
            "The diff you sent appears to be truncated after line 40.",
            "Sorry, the patch is missing.",
            "The diff wasn't provided.",
            "The files could not be read.",
            "No diff was provided.",
            "There are no changes to review.",
            "I received an empty diff.",
        ];
        let texts = admissions.into_iter().flat_map(approvals);
        let missed: Vec<_> = texts
            .filter(|text| read(text.as_bytes(), &[]).is_ok())
            .collect();
        assert!(missed.is_empty(), "{missed:#?}");
        for text in approvals("All fine. I couldn't open the diff. Bye.") {
            let cause = read(text.as_bytes(), &[]).unwrap_err().to_string();
            assert!(cause.ends_with("\"I couldn't open the diff.\""), "{cause}");
        }
    }

    #[test]
    fn ordinary_sentences_stay_readable() {
        let sentences = [
            "I could not find any problems in the diff.",
            "I couldn't see anything wrong with the change.",
            "I can't see the change breaking a caller.",
            "I could not see any changes in behaviour.",
            "I could not find any code that calls it.",
            "I could not run the tests.",
            "I did not review the code outside this change.",
            "Cannot read the file when it is missing",
            "The loader cannot read the file when it is missing.",
            "Cannot open files with a space in the name",
            "It returns an error when it is\nunable to open the file.",
            "It retries and cannot open the file.",
            "If we cannot read the file, the default applies.",
            "It prints \"error: could not open the patch\" and exits.",
            "It returns early when the diff is empty.",
            "It handles an empty diff.",
            "The diff is missing a changelog entry.",
            "The change is not visible to users.",
            "The file is empty.",
            "The files are not read.",
            "Does not open files.",
            "Cannot read the file",
            "I cannot see the patch causing harm.",
            "The patch does not read the config twice.",
            "There are no changes to the public API.",
        ];
        let refused: Vec<_> = (sentences.into_iter().flat_map(approvals))
            .filter_map(|text| Some((read(text.as_bytes(), &[]).err()?, text)))
            .collect();
        assert!(refused.is_empty(), "{refused:#?}");
    }

    #[test]
    fn an_admission_matters_only_where_nothing_blocks() {
        let findings = json!([{"severity": "SHOULD-FIX", "title": "I could not open the diff"}]);
        let text = json!({"verdict": "APPROVE", "findings": findings}).to_string();
        assert!(read(text.as_bytes(), &[]).is_ok());
        assert!(read_under(text.as_bytes(), &[], &[Severity::Critical]).is_err());
    }
}
