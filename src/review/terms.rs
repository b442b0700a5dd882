//! A finding's text as a bag of word stems.

use rustc_hash::FxHashMap;

use super::report::Finding;

/// A stem's number in a [`Vocabulary`].
pub type Term = usize;

/// A title says what the defect is; the detail also says how to mend it, and varies more.
const TITLE_WEIGHT: f32 = 2.0;

/// Numbers the stems of all the findings that are compared, and stems each word only once.
#[derive(Default)]
pub struct Vocabulary {
    /// `None` for a word that says nothing.
    words: FxHashMap<String, Option<Term>>,
    stems: FxHashMap<String, Term>,
    /// By term, its weight in the finding in hand; zero between findings.
    weights: Vec<f32>,
}

impl Vocabulary {
    pub fn size(&self) -> usize {
        self.weights.len()
    }

    /// Each term once, weighted by how much the finding uses it.
    pub fn terms_of(&mut self, finding: &Finding) -> Vec<(Term, f32)> {
        let mut terms = Vec::with_capacity(64);
        let detail = finding.detail.as_deref().unwrap_or_default();
        for (text, weight) in [(finding.title.as_str(), TITLE_WEIGHT), (detail, 1.0)] {
            each_word(text, |word| {
                if let Some(term) = self.term(word) {
                    if self.weights[term] == 0.0 {
                        terms.push((term, 0.0));
                    }
                    self.weights[term] += weight;
                }
            });
        }
        for (term, weight) in &mut terms {
            *weight = std::mem::take(&mut self.weights[*term]).sqrt();
        }
        if terms.is_empty() {
            terms.push((self.number(&finding.title), 1.0));
        }
        terms
    }

    fn term(&mut self, word: &str) -> Option<Term> {
        if let Some(term) = self.words.get(word) {
            return *term;
        }
        let lower = word.to_lowercase();
        let term = says_something(&lower).then(|| self.number(stem(&lower)));
        self.words.insert(word.to_owned(), term);
        term
    }

    fn number(&mut self, stem: &str) -> Term {
        *self.stems.entry(stem.to_owned()).or_insert_with(|| {
            self.weights.push(0.0);
            self.weights.len() - 1
        })
    }
}

/// The stems in `text` that could tell one defect from another.
pub fn telling_stems(text: &str) -> Vec<String> {
    const COMMON: &str = "add after all argument bad before break bug call case check code data error fail failure \
        field file fix function handle handler input invalid issue line logic long method name need never new only \
        output parameter result return set test too type use used user value variable";
    let mut stems = Vec::new();
    each_word(text, |word| {
        let word = word.to_lowercase();
        if says_something(&word) && !COMMON.split(' ').any(|common| stem(common) == stem(&word)) {
            stems.push(stem(&word).to_owned());
        }
    });
    stems
}

/// Splits `snake_case` and `camelCase` too. Scripts without spaces give pairs of characters.
fn each_word(text: &str, mut emit: impl FnMut(&str)) {
    let (mut start, mut before) = (None, ' ');
    for (at, c) in text.char_indices() {
        let in_word = c.is_alphanumeric() && !is_unspaced(c);
        if !in_word || (c.is_uppercase() && before.is_lowercase()) {
            if let Some(start) = start.take() {
                emit(&text[start..at]);
            }
            if is_unspaced(c) && is_unspaced(before) {
                emit(&text[at - before.len_utf8()..at + c.len_utf8()]);
            }
        }
        if in_word {
            start.get_or_insert(at);
        }
        before = c;
    }
    if let Some(start) = start {
        emit(&text[start..]);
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
