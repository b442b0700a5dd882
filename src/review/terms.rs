//! A finding's text as a bag of word stems.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use super::report::Finding;

/// The hash of a stem.
pub type Term = u64;

pub type TermMap<T> = HashMap<Term, T, BuildHasherDefault<AlreadyHashed>>;

/// Spares a map the cost of hashing a term again.
#[derive(Default)]
pub struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = hash(bytes.iter().copied());
    }

    fn write_u64(&mut self, term: Term) {
        self.0 = term;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// A title says what the defect is; the detail also says how to mend it, and varies more.
const TITLE_WEIGHT: f32 = 2.0;

/// Each term once, in order of its hash, weighted by how much the finding uses it.
pub fn of_finding(finding: &Finding) -> Vec<(Term, f32)> {
    let mut uses = Vec::with_capacity(64);
    each_term(&finding.title, |term| uses.push((term, TITLE_WEIGHT)));
    let detail = finding.detail.as_deref().unwrap_or_default();
    each_term(detail, |term| uses.push((term, 1.0)));
    if uses.is_empty() {
        uses.push((hash(finding.title.bytes()), 1.0));
    }
    uses.sort_unstable_by_key(|(term, _)| *term);
    (uses.chunk_by(|a, b| a.0 == b.0))
        .map(|same| (same[0].0, same.iter().map(|u| u.1).sum::<f32>().sqrt()))
        .collect()
}

/// Splits `snake_case` and `camelCase` too. Scripts without spaces give pairs of characters.
fn each_term(text: &str, mut emit: impl FnMut(Term)) {
    let mut word = String::new();
    let mut before = ' ';
    for c in text.chars().chain([' ']) {
        let in_word = c.is_alphanumeric() && !is_unspaced(c);
        if !word.is_empty() && (!in_word || (before.is_lowercase() && c.is_uppercase())) {
            if says_something(&word) {
                emit(hash(stem(&word).bytes()));
            }
            word.clear();
        }
        if c.is_ascii_alphanumeric() {
            word.push(c.to_ascii_lowercase());
        } else if in_word {
            word.extend(c.to_lowercase());
        } else if is_unspaced(c) && is_unspaced(before) {
            emit(hash(
                [before, c]
                    .into_iter()
                    .flat_map(|c| u32::from(c).to_le_bytes()),
            ));
        }
        before = c;
    }
}

fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// Numbers are left out because most are line numbers, which shift.
fn says_something(word: &str) -> bool {
    #[rustfmt::skip]
    let filler = matches!(
        word,
        "an" | "and" | "are" | "as" | "at" | "be" | "been" | "but" | "by" | "can" | "could" | "do"
            | "does" | "for" | "from" | "has" | "have" | "if" | "in" | "into" | "is" | "it" | "its"
            | "may" | "no" | "not" | "of" | "on" | "or" | "should" | "so" | "still" | "that" | "the"
            | "then" | "there" | "this" | "to" | "was" | "when" | "which" | "will" | "with" | "would"
            | "any" | "incorrect" | "lacks" | "missing" | "possible" | "potential" | "without" | "wrong"
    );
    !filler && word.len() > 1 && !word.bytes().all(|b| b.is_ascii_digit())
}

/// Crude, but enough to join "escape", "escapes", "escaped" and "escaping".
fn stem(word: &str) -> &str {
    let endings = [
        "ations", "ation", "ating", "ated", "ates", "ate", "ing", "ies", "ied", "ed", "es", "ly",
        "s", "e", "y",
    ];
    let stem = (endings.iter())
        .filter(|ending| {
            ending.as_bytes().last() == word.as_bytes().last() && !word.ends_with("ss")
        })
        .find_map(|ending| word.strip_suffix(ending).filter(|stem| stem.len() >= 3))
        .unwrap_or(word);
    match stem.as_bytes() {
        [_, _, .., a, b] if a == b && b.is_ascii() => &stem[..stem.len() - 1],
        _ => stem,
    }
}

/// FNV-1a, which unlike the standard hasher gives the same order of terms in every run.
fn hash(bytes: impl Iterator<Item = u8>) -> Term {
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
