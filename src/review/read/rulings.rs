//! A verifier's answer. What is unclear is left out, which leaves its finding blocking.

use serde_json::{Value, json};

use super::fixes::last_list;
use super::unseen;
use crate::review::report::{FindingId, Ruled, Ruling, Verified};
use crate::text::truncate;

/// A reason and a command are kept in the journal, and go into prompts.
const MAX_REASON_COLUMNS: usize = 4000;
const MAX_COMMAND_BYTES: usize = 16 * 1024;

/// One ruling for each of `asked` that the message rules on without contradicting itself.
/// `same_as` may name any of `blockers`.
pub fn read_rulings(message: &str, asked: &[FindingId], blockers: &[FindingId]) -> Vec<Ruled> {
    let entries = last_list(message, "findings");
    let ruling = |id: &FindingId| {
        let of_it = entries
            .iter()
            .filter(|entry| id_of(&entry["id"]) == Some(*id));
        let all: Vec<Ruled> = of_it.map(|it| ruled(*id, it)).collect::<Option<_>>()?;
        let mut first = all.first()?.clone();
        first
            .same_as
            .take_if(|other| other == id || !blockers.contains(other));
        let agrees = |other: &Ruled| other.verified.verdict == first.verified.verdict;
        all.iter().all(agrees).then_some(first)
    };
    asked.iter().filter_map(ruling).collect()
}

fn id_of(value: &Value) -> Option<FindingId> {
    value.as_str()?.parse().ok()
}

fn ruled(id: FindingId, entry: &Value) -> Option<Ruled> {
    let text = |key: &str| Some(entry[key].as_str()?.trim()).filter(|text| !text.is_empty());
    let (said, reason) = (text("verdict")?, text("reason"));
    let verdict = [Ruling::Confirmed, Ruling::Refuted, Ruling::Unsure]
        .into_iter()
        .find(|known| known.name().eq_ignore_ascii_case(said))?;
    // A person could not check a refutation that gives no reason.
    if verdict == Ruling::Refuted && reason.is_none() {
        return None;
    }
    let is_guess = verdict == Ruling::Refuted && reason.and_then(unseen::admission).is_some();
    let verdict = if is_guess { Ruling::Unsure } else { verdict };
    let can_run = |command: &&str| command.len() <= MAX_COMMAND_BYTES && !command.contains('\0');
    Some(Ruled {
        id,
        verified: Verified {
            verdict,
            reason: truncate(reason.unwrap_or_default(), MAX_REASON_COLUMNS),
        },
        proof: text("proof").filter(can_run).map(str::to_owned),
        same_as: id_of(&entry["same_as"]),
    })
}

pub fn rulings_schema() -> String {
    let object = |properties: Value| {
        let required = Vec::from_iter(properties.as_object().into_iter().flat_map(|it| it.keys()));
        json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
    };
    let ruling = object(json!({
        "id": {"type": "string"},
        "verdict": {"type": "string", "enum": ["confirmed", "refuted", "unsure"]},
        "reason": {"type": "string"},
        "proof": {"type": ["string", "null"]},
        "same_as": {"type": ["string", "null"]},
    }));
    object(json!({"findings": {"type": "array", "items": ruling}})).to_string()
}

#[test]
fn only_a_clear_ruling_on_a_finding_that_was_asked_about_counts() {
    let message = json!({"findings": [
        {"id": "f1", "verdict": "Refuted", "reason": "line 3 guards it", "same_as": "F9"},
        {"id": "F2", "verdict": "refuted", "reason": " "},
        {"id": "F3", "verdict": "refuted", "reason": "no"},
        {"id": "F3", "verdict": "confirmed", "reason": "yes"},
        {"id": "F4", "verdict": "confirmed | refuted | unsure", "reason": "..."},
        {"id": "F5", "verdict": "confirmed", "proof": "sh t.sh", "same_as": "F6"},
        {"id": "F6", "verdict": "refuted", "reason": "it was not asked about"},
        {"id": "F9", "verdict": "refuted", "reason": "there is no such finding"},
    ]});
    let ids = [1, 2, 3, 4, 5, 6].map(FindingId);
    let read = read_rulings(&format!("Done.\n```json\n{message}\n```"), &ids[..5], &ids);
    let read: Vec<_> = (read.iter())
        .map(|it| {
            (
                it.id.0,
                it.verified.verdict,
                it.proof.as_deref(),
                it.same_as,
            )
        })
        .collect();
    let confirmed = (5, Ruling::Confirmed, Some("sh t.sh"), Some(ids[5]));
    assert_eq!(read, [(1, Ruling::Refuted, None, None), confirmed]);
}

#[test]
fn a_verifier_that_did_not_see_the_code_is_unsure() {
    let entry = json!({"verdict": "refuted", "reason": "I could not open the file."});
    assert_eq!(
        ruled(FindingId(1), &entry).unwrap().verified.verdict,
        Ruling::Unsure
    );
}
