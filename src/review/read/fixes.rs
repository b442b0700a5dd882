//! What a maker may add at the end of its message. It is optional, so what is unclear is left out.

use serde_json::Value;

use super::{embedded, normalize, words};
use crate::review::report::{FindingId, FixNote, FixOutcome};
use crate::text::one_line;

/// The entries of `{"fixes": [...]}`, one for each id.
pub fn read_fixes(message: &str) -> Vec<FixNote> {
    let mut notes: Vec<FixNote> = Vec::new();
    for note in last_list(message, "fixes").iter().filter_map(fix_note) {
        notes.retain(|earlier| earlier.id != note.id);
        notes.push(note);
    }
    notes
}

/// The entries of `{"lessons": [...]}`, each on one line.
pub fn read_lessons(message: &str) -> Vec<String> {
    (last_list(message, "lessons").iter())
        .filter_map(|lesson| lesson.as_str().map(one_line))
        .filter(|lesson| !lesson.is_empty())
        .collect()
}

pub(super) fn last_list(message: &str, key: &str) -> Vec<Value> {
    let text = normalize(message);
    embedded::objects(&text)
        .filter(|object| object.parsed.as_ref().is_ok_and(|keys| keys.has(key)))
        .last()
        .and_then(|object| serde_json::from_str::<Value>(&text[object.span]).ok())
        .and_then(|object| object[key].as_array().cloned())
        .unwrap_or_default()
}

fn fix_note(entry: &Value) -> Option<FixNote> {
    let id = entry["id"].as_str()?;
    let finding = id.parse::<FindingId>().ok().map(String::from);
    let outcome = entry["outcome"].as_str()?.trim();
    let reason = entry["reason"].as_str().map(str::trim);
    Some(FixNote {
        id: finding.or_else(|| Some(words::leading_criterion(id)?.0))?,
        outcome: [
            FixOutcome::Fixed,
            FixOutcome::Deferred,
            FixOutcome::Rejected,
        ]
        .into_iter()
        .find(|known| known.name().eq_ignore_ascii_case(outcome))?,
        reason: reason
            .filter(|reason| !reason.is_empty())
            .map(str::to_owned),
    })
}
