//! A review in doubtful prose, said again as JSON by the agent that wrote it. Each claim must quote
//! the prose, so that the JSON can be no new opinion.

use serde_json::{Value, json};

use super::words::plain;
use super::{
    Unreadable, embedded, json, markdown, normalize, quoted, read_under, structured, unseen,
};
use crate::review::report::{Report, Severity};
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

/// Words of `prose` that may name a blocker.
pub fn possible_blocker(prose: &str) -> Option<String> {
    markdown::possible_blocker(prose).map(|words| quoted(&words))
}

pub fn read_restated(
    bytes: &[u8],
    prose: &str,
    criteria: &[String],
    blocking: &[Severity],
) -> Result<Report, Unreadable> {
    let text = normalize(&decode(bytes).map_err(Unreadable::NotText)?);
    let whole = |it: &embedded::Object| it.parsed.as_ref().is_ok_and(|keys| keys.has("findings"));
    let object = embedded::objects(&text).filter(whole).last();
    let object = object.ok_or_else(|| Unreadable::Malformed("it holds no JSON review".into()))?;
    let answer: Value =
        serde_json::from_str(&text[object.span]).map_err(|error| json::malformed(&error))?;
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
    read_under(bytes, criteria, blocking)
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
