//! A review in doubtful prose, said again as JSON by the agent that wrote it. Each claim must quote
//! the prose, so that the JSON can be no new opinion.

use serde_json::{Value, json};

use super::words::plain;
use super::{
    Unreadable, embedded, json, markdown, normalize, quoted, read_under, structured, unseen,
};
use crate::review::report::{Report, Severity, Verdict};
use crate::text::decode;

const VERDICT_QUOTE: &str = "verdict_quote";
const QUOTE: &str = "quote";
/// It goes into a prompt whole.
const MAX_PROSE_BYTES: usize = 256 * 1024;

/// The text of a review that is whole and in prose, and that the reader is not sure of.
pub fn doubtful_prose(bytes: &[u8], criteria: &[String], blocking: &[Severity]) -> Option<String> {
    let text = normalize(
        &decode(bytes)
            .ok()
            .filter(|it| it.len() <= MAX_PROSE_BYTES)?,
    );
    let is_prose = matches!(structured(&text, criteria), Ok(None));
    let is_doubtful = match read_under(bytes, criteria, blocking).err()? {
        Unreadable::Empty | Unreadable::CutOff => false,
        _ => unseen::admission(&text).is_none(),
    };
    (is_prose && is_doubtful).then_some(text)
}

/// Whether an answer is meant as a restatement.
pub fn is_restatement(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).contains(VERDICT_QUOTE)
}

/// Words of `prose` that may name a blocker which `report`, read from `restated`, does not have.
pub fn possible_blocker(
    prose: &str,
    restated: &[u8],
    report: &Report,
    blocking: &[Severity],
) -> Option<String> {
    let blocks = Vec::from_iter(
        report
            .findings
            .iter()
            .map(|it| blocking.contains(&it.severity)),
    );
    if !blocks.contains(&true) && !report.criteria.iter().any(|it| it.status.is_unmet()) {
        return markdown::possible_blocker(prose).map(|words| quoted(&words));
    }
    let answer = json_review(restated)
        .ok()
        .filter(|it| it[VERDICT_QUOTE].is_string())?;
    let findings = answer["findings"].as_array()?.iter().zip(blocks);
    let quotes = findings.filter_map(|(it, blocks)| blocks.then_some(&it[QUOTE]));
    let quotes = quotes.chain([&answer[VERDICT_QUOTE]]);
    let quotes = Vec::from_iter(quotes.filter_map(Value::as_str).map(plain));
    let is_quoted = |said: String| {
        quotes
            .iter()
            .any(|it| it.contains(&said) || said.contains(it))
    };
    // A heading or a label announces findings, and is none itself.
    let is_claim = |sentence: &&str| sentence.split_whitespace().count() > 4;
    (sentences(prose).filter(is_claim))
        .find(|it| markdown::hints_at_blocker(it) && !is_quoted(plain(it)))
        .map(|words| quoted(words.trim()))
}

fn sentences(prose: &str) -> impl Iterator<Item = &str> {
    prose
        .split("\n\n")
        .flat_map(|it| it.split(". "))
        .flat_map(|it| it.split(".\n"))
}

/// Whether `quote` is one or more whole sentences of `prose`, so that no "not" or "once" was cut
/// from it. A line that goes on in lower case was only wrapped.
fn is_whole(prose: &str, quote: &str) -> bool {
    let mut unwrapped = String::new();
    for line in prose.lines().map(str::trim) {
        let goes_on = line.starts_with(char::is_lowercase) || unwrapped.ends_with(',');
        unwrapped += if goes_on { " " } else { "\n" };
        unwrapped += line;
    }
    let whole = unwrapped.split(['.', '!', '?', '|', '\n']).map(plain);
    let (whole, quote) = (
        Vec::from_iter(whole.filter(|it| !it.is_empty())),
        plain(quote),
    );
    (0..whole.len()).any(|start| {
        let mut rest = quote.as_str();
        for sentence in &whole[start..] {
            match rest.strip_prefix(sentence.as_str()) {
                Some("") => return true,
                Some(more) => rest = more.trim_start(),
                None => break,
            }
        }
        false
    })
}

fn json_review(bytes: &[u8]) -> Result<Value, Unreadable> {
    let text = normalize(&decode(bytes).map_err(Unreadable::NotText)?);
    let whole = |it: &embedded::Object| it.parsed.as_ref().is_ok_and(|keys| keys.has("findings"));
    let object = embedded::objects(&text).filter(whole).last();
    let object = object.ok_or_else(|| Unreadable::Malformed("it holds no JSON review".into()))?;
    serde_json::from_str(&text[object.span]).map_err(|error| json::malformed(&error))
}

pub fn read_restated(
    bytes: &[u8],
    prose: &str,
    criteria: &[String],
    blocking: &[Severity],
) -> Result<Report, Unreadable> {
    let answer = json_review(bytes)?;
    // Word for word; emphasis and line breaks may differ.
    let said = format!(" {} ", plain(prose));
    let check = |quote: &Value, what: String| match quote.as_str().map(plain) {
        Some(words) if words.is_empty() => Err(format!("it gives no quote for {what}")),
        Some(words) if said.contains(&format!(" {words} ")) => Ok(()),
        Some(words) => Err(format!(
            "the review does not say {}, its quote for {what}",
            quoted(&words)
        )),
        None => Err(format!("it gives no quote for {what}")),
    };
    check(&answer[VERDICT_QUOTE], "its verdict".into()).map_err(Unreadable::Unclear)?;
    for (list, name) in [("findings", "title"), ("criteria", "id")] {
        for entry in answer[list].as_array().into_iter().flatten() {
            // That the review is silent on a criterion cannot be quoted.
            if entry["status"] != "unverifiable" {
                let what = quoted(entry[name].as_str().unwrap_or(list));
                check(&entry[QUOTE], what).map_err(Unreadable::Unclear)?;
            }
        }
    }
    if !answer["verdict"].is_string() {
        return Err(Unreadable::Unclear("it gives no verdict".into()));
    }
    let report = read_under(bytes, criteria, blocking)?;
    let quote = answer[VERDICT_QUOTE].as_str().unwrap_or_default();
    match report.verdict == Verdict::Approve && !is_whole(prose, quote) {
        true => Err(Unreadable::Unclear(format!(
            "its quote {} is only a part of what that sentence says",
            quoted(quote)
        ))),
        false => Ok(report),
    }
}

/// A review's schema, with the quotes.
pub fn restated_schema() -> String {
    let add = |object: &mut Value, key: &str| {
        object["properties"][key] = json!({"type": ["string", "null"]});
        if let Some(required) = object["required"].as_array_mut() {
            required.push(key.into());
        }
    };
    let mut schema: Value = serde_json::from_str(&json::schema(false)).unwrap_or_default();
    add(&mut schema, VERDICT_QUOTE);
    for list in ["findings", "criteria"] {
        add(&mut schema["properties"][list]["items"], QUOTE);
    }
    schema.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROSE: &str = "I read it all.\n\nThe **retry** loop\nnever sleeps. Otherwise fine by me.";
    const BLOCKING: &[Severity] = &Severity::BLOCKING_BY_DEFAULT;

    fn restated(verdict_quote: Value, quote: Value) -> Result<usize, String> {
        let answer = json!({"verdict": "REQUEST_CHANGES", "verdict_quote": verdict_quote,
            "findings": [{"severity": "CRITICAL", "title": "No backoff", "quote": quote}]});
        let read = read_restated(answer.to_string().as_bytes(), PROSE, &[], BLOCKING);
        read.map(|it| it.findings.len())
            .map_err(|it| it.to_string())
    }

    #[test]
    fn every_claim_must_quote_the_review() {
        let (verdict, finding) = (
            json!("Otherwise fine"),
            json!("The retry loop never sleeps."),
        );
        assert_eq!(restated(verdict.clone(), finding.clone()), Ok(1));
        for wrong in [
            json!(null),
            json!(" * "),
            json!("never sleep"),
            json!("it is slow"),
        ] {
            assert!(
                restated(wrong.clone(), finding.clone())
                    .unwrap_err()
                    .contains("its verdict")
            );
            assert!(
                restated(verdict.clone(), wrong)
                    .unwrap_err()
                    .contains("No backoff")
            );
        }
    }

    #[test]
    fn a_quote_cannot_drop_its_denial() {
        let approves = |quote: &str| {
            let answer = json!({"verdict": "APPROVE", "verdict_quote": quote, "findings": []});
            let prose =
                "I would not\napprove this. Once mended, it is good. It does not break anything.";
            read_restated(answer.to_string().as_bytes(), prose, &[], BLOCKING).is_ok()
        };
        assert!(
            !approves("approve this")
                && !approves("it is good")
                && approves("It does not break anything")
        );
    }

    #[test]
    fn one_blocker_that_is_kept_does_not_excuse_another() {
        let answer = json!({"verdict": "REQUEST_CHANGES", "verdict_quote": "Mend it", "findings": [
            {"severity": "CRITICAL", "title": "Two headers", "quote": "the header is doubled"}]});
        let left_out = |prose: &str| {
            let said = answer.to_string().into_bytes();
            let report = read_restated(&said, prose, &[], BLOCKING).unwrap();
            possible_blocker(prose, &said, &report, BLOCKING)
        };
        let first = "A critical problem is that the header is doubled. Mend it.";
        assert_eq!(left_out(first), None);
        let both = format!("{first} Another critical problem is the logged key.");
        assert!(left_out(&both).unwrap().contains("logged key"));
    }

    #[test]
    fn only_whole_prose_in_doubt_is_restated() {
        let is_doubtful = |text: &str| doubtful_prose(text.as_bytes(), &[], BLOCKING).is_some();
        assert!(is_doubtful(PROSE));
        for text in [
            "",
            "**Verdict:** APPROVE",
            "Looks right:\n```rust\nfn cut(",
            "{\"verdict\": \"APPROVE\", \"findings\": [",
            "I could not see the diff, but it is probably fine.",
        ] {
            assert!(!is_doubtful(text), "{text}");
        }
    }
}
