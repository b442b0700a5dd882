//! Decides which findings are defects that an earlier round already reported.
//!
//! The evidence is the text (TF-IDF cosine) and the place. A reviewer's own ids and severities
//! change from round to round, so neither counts.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use super::changes::{Changes, same_file};
use super::report::{Finding, FindingId, Review};
use super::terms::{self, Term, Vocabulary};

/// The score, text plus place, from which two findings are one defect.
const SAME_DEFECT: f32 = 0.40;
/// A place that is not given says nothing either way, so it counts as a middling one.
const UNKNOWN_PLACE: f32 = 0.05;
/// Below this likeness of text, only the very same spot can make two findings one.
const LEAST_LIKENESS: f32 = 0.2;
/// How many of a defect's latest wordings are compared.
const WORDINGS: usize = 3;
/// How many of its best candidates a finding keeps, which bounds memory.
const CANDIDATES: usize = 32;
/// With fewer terms, a text could be a linter's stock message, true of many files.
const DISTINCTIVE_TERMS: usize = 12;

/// One side of a comparison.
struct Occurrence<'a> {
    finding: &'a Finding,
    /// After renames.
    file: Option<&'a str>,
    terms: Vec<(Term, f32)>,
    telling_stems: OnceCell<Vec<String>>,
}

impl<'a> Occurrence<'a> {
    fn new(finding: &'a Finding, changes: Option<&'a Changes>, words: &mut Vocabulary) -> Self {
        let file = finding.file.as_deref();
        Self {
            finding,
            file: file.map(|file| changes.map_or(file, |changes| changes.follow(file))),
            terms: words.terms_of(finding),
            telling_stems: OnceCell::new(),
        }
    }

    fn unit_vector(&self, rarity: &[f32]) -> impl Iterator<Item = (Term, f32)> {
        let weighted = (self.terms.iter()).map(|(term, weight)| (*term, weight * rarity[*term]));
        let length = weighted.clone().map(|(_, x)| x * x).sum::<f32>().sqrt();
        weighted.map(move |(term, x)| (term, x / length))
    }

    /// Of its title. A name from the code says where the defect is, not what, so it is left out.
    fn telling_stems(&self) -> &[String] {
        self.telling_stems.get_or_init(|| {
            let words = self.finding.title.split_whitespace().take(40);
            (words.filter(|word| !is_name(word)))
                .flat_map(terms::telling_stems)
                .collect()
        })
    }

    fn wording(&self) -> (Option<&'a str>, &'a str, Option<&'a str>) {
        (
            self.file,
            &self.finding.title,
            self.finding.detail.as_deref(),
        )
    }
}

struct Known<'a> {
    id: FindingId,
    /// It was reported in the last review, not only before.
    open: bool,
    occurrence: Occurrence<'a>,
}

/// For each finding, the id that it had in an earlier review. No id is given twice.
pub fn recognise(
    findings: &[Finding],
    earlier: &[&Review],
    changes: Option<&Changes>,
) -> Vec<Option<FindingId>> {
    let mut ids = vec![None; findings.len()];
    let mut words = Vocabulary::default();
    let known = known(earlier, changes, &mut words);
    if known.is_empty() {
        return ids;
    }
    let fresh: Vec<Occurrence> = findings
        .iter()
        .map(|f| Occurrence::new(f, None, &mut words))
        .collect();
    pair_unchanged(&fresh, &known, &mut ids);
    let mut taken: HashSet<FindingId> = ids.iter().flatten().copied().collect();

    let index = Index::new(words.size(), &fresh, &known, &taken);
    let mut pairs = Vec::new();
    for (at, new) in fresh
        .iter()
        .enumerate()
        .filter(|(at, _)| ids[*at].is_none())
    {
        let mut candidates: Vec<Pair> = (index.likeness(new).into_iter().zip(&known))
            .filter_map(|(likeness, old)| {
                let score = score(new, &old.occurrence, likeness, changes.is_some())
                    .or_else(|| score_by_spot(new, &old.occurrence, likeness))?;
                // Between equals, a defect more likely stayed than went and came back.
                Some((score + if old.open { 0.05 } else { 0.0 }, at, old.id))
            })
            .collect();
        candidates.sort_by(best_first);
        pairs.extend(candidates.into_iter().take(CANDIDATES));
    }
    pairs.sort_by(best_first);
    for (_, at, id) in pairs {
        if ids[at].is_none() && taken.insert(id) {
            ids[at] = Some(id);
        }
    }
    ids
}

type Pair = (f32, usize, FindingId);

fn best_first(a: &Pair, b: &Pair) -> std::cmp::Ordering {
    b.0.total_cmp(&a.0).then((a.1, a.2).cmp(&(b.1, b.2)))
}

/// The latest distinct wordings of every defect so far, newest first.
fn known<'a>(
    earlier: &[&'a Review],
    changes: Option<&'a Changes>,
    words: &mut Vocabulary,
) -> Vec<Known<'a>> {
    let mut seen: HashMap<FindingId, (bool, Vec<&Finding>)> = HashMap::new();
    let mut known = Vec::new();
    for (age, review) in earlier.iter().rev().enumerate() {
        for tracked in &review.findings {
            let (open, wordings) = seen.entry(tracked.id).or_insert((age == 0, Vec::new()));
            // Each seat of a panel is likely to come back with its own words.
            let room = WORDINGS.max(tracked.wordings.len() * usize::from(wordings.is_empty()));
            let others = tracked.wordings.iter().map(|it| &it.finding);
            for new in [&tracked.finding].into_iter().chain(others) {
                let repeats = |old: &&Finding| old.title == new.title && old.detail == new.detail;
                if wordings.len() < room && !wordings.iter().any(repeats) {
                    wordings.push(new);
                    known.push(Known {
                        id: tracked.id,
                        open: *open,
                        occurrence: Occurrence::new(new, changes, words),
                    });
                }
            }
        }
    }
    known
}

/// Pairs in line order the findings that a file has word for word, and as often, as last time.
/// That holds however far their lines moved, and settles most of a linter's report at once.
fn pair_unchanged(fresh: &[Occurrence], known: &[Known], ids: &mut [Option<FindingId>]) {
    let mut groups: HashMap<_, (Vec<_>, Vec<_>)> = HashMap::new();
    for (at, new) in fresh.iter().enumerate() {
        let (now, _) = groups.entry(new.wording()).or_default();
        now.push((new.finding.line, at));
    }
    let mut seen = HashSet::new();
    for old in known.iter().filter(|old| old.open && seen.insert(old.id)) {
        if let Some((_, before)) = groups.get_mut(&old.occurrence.wording()) {
            before.push((old.occurrence.finding.line, old.id));
        }
    }
    for (mut now, mut before) in groups.into_values() {
        if now.len() == before.len() {
            now.sort_unstable();
            before.sort_unstable();
            for ((_, at), (_, id)) in now.into_iter().zip(before) {
                ids[at] = Some(id);
            }
        }
    }
}

/// Which known findings use each term, and how rare the term is among all findings.
struct Index {
    rarity: Vec<f32>,
    /// By term: a known finding's position, and the term's share of its unit vector.
    users: Vec<Vec<(u32, f32)>>,
    known: usize,
}

impl Index {
    fn new(
        terms: usize,
        fresh: &[Occurrence],
        known: &[Known],
        taken: &HashSet<FindingId>,
    ) -> Self {
        let mut uses = vec![0; terms];
        for occurrence in fresh.iter().chain(known.iter().map(|old| &old.occurrence)) {
            for (term, _) in &occurrence.terms {
                uses[*term] += 1;
            }
        }
        let texts = (fresh.len() + known.len()) as f32;
        // Any match shares its terms between two texts, so only a third use makes one common.
        let rarity: Vec<f32> = (uses.iter())
            .map(|uses| (1.0 + texts / (*uses as f32).max(2.0)).ln())
            .collect();
        let mut users: Vec<_> = uses.into_iter().map(Vec::with_capacity).collect();
        for (at, old) in (0..).zip(known).filter(|(_, old)| !taken.contains(&old.id)) {
            for (term, share) in old.occurrence.unit_vector(&rarity) {
                users[term].push((at, share));
            }
        }
        Self {
            rarity,
            users,
            known: known.len(),
        }
    }

    /// The cosine with each known finding.
    fn likeness(&self, new: &Occurrence) -> Vec<f32> {
        let mut cosines = vec![0.0; self.known];
        for (term, share) in new.unit_vector(&self.rarity) {
            for (at, theirs) in &self.users[term] {
                cosines[*at as usize] += share * theirs;
            }
        }
        cosines
    }
}

/// A reworded defect may keep only its place and one word. Such a pair ranks below every other.
fn score_by_spot(new: &Occurrence, old: &Occurrence, likeness: f32) -> Option<f32> {
    let adjacent = new.finding.line?.abs_diff(old.finding.line?) <= 1;
    if !adjacent || likeness == 0.0 || !same_file(new.file?, old.file?) {
        return None;
    }
    let titles = (&new.finding.title, &old.finding.title);
    let theirs = old.telling_stems();
    let shared = new.telling_stems().iter().any(|stem| theirs.contains(stem));
    let other_rule = rule_code(titles.0)
        .zip(rule_code(titles.1))
        .is_some_and(|(a, b)| a != b);
    (shared && !other_rule && !differ_in_subject(titles.0, titles.1))
        .then_some(likeness * SAME_DEFECT / 2.0)
}

/// "E402" of "E402: ...". A reviewer's own numbering has fewer digits.
fn rule_code(title: &str) -> Option<&str> {
    let (code, _) = title.split_once(": ")?;
    (!code.contains(' ') && code.matches(char::is_numeric).count() >= 3).then_some(code)
}

/// How surely two findings are one defect, if they are.
fn score(new: &Occurrence, old: &Occurrence, likeness: f32, renames_known: bool) -> Option<f32> {
    if likeness < LEAST_LIKENESS {
        return None;
    }
    let brief = new.terms.len().min(old.terms.len()) < DISTINCTIVE_TERMS;
    let place = match (new.file, old.file) {
        (Some(a), Some(b)) if same_file(a, b) => match (new.finding.line, old.finding.line) {
            (Some(a), Some(b)) => 0.15 / (1.0 + a.abs_diff(b) as f32 / 20.0),
            _ => UNKNOWN_PLACE,
        },
        (Some(_), Some(_)) if brief && renames_known => return None,
        (Some(_), Some(_)) if brief => -0.45,
        (Some(_), Some(_)) => -0.15,
        _ => UNKNOWN_PLACE,
    };
    let titles = (&new.finding.title, &old.finding.title);
    // Long details in other words can drown a title that did not change.
    let same_title = !brief && titles.0.eq_ignore_ascii_case(titles.1);
    let score = likeness + place + if same_title { 0.15 } else { 0.0 };
    (score >= SAME_DEFECT && share_enough(new, old) && !differ_in_subject(titles.0, titles.1))
        .then_some(score)
}

/// One word in common is chance, however short the texts.
fn share_enough(a: &Occurrence, b: &Occurrence) -> bool {
    let needed = a.terms.len().max(b.terms.len()).min(2);
    let in_b = |term: &Term| b.terms.iter().any(|(theirs, _)| theirs == term);
    let shared = a.terms.iter().filter(|(term, _)| in_b(term));
    shared.take(needed).count() == needed
}

fn is_name(word: &str) -> bool {
    let letter = word.len() == 1 && word.starts_with(char::is_uppercase);
    letter
        || word.contains(['`', '_'])
        || word.ends_with("()")
        || word.contains(|c: char| c.is_ascii_digit())
}

/// One sentence about two things is two defects: "`os` is unused" and "`re` is unused", or
/// "Test 3 fails" and "Test 4 fails".
fn differ_in_subject(a: &str, b: &str) -> bool {
    let bare = |word| str::trim_matches(word, |c: char| !c.is_alphanumeric());
    if a.split_whitespace().count() != b.split_whitespace().count() {
        return false;
    }
    let (mut differ, mut before, mut in_brackets) = (false, "", false);
    for (a, b) in a.split_whitespace().zip(b.split_whitespace()) {
        in_brackets |= a.starts_with('(');
        // A reviewer's numbering, a line or a measurement may change while the defect stays.
        let incidental = in_brackets
            || (before.is_empty() && a.ends_with([':', '.', ']', ')']) && !a.contains('`'))
            || matches!(before, "line" | "lines" | "Line")
            || (bare(a).contains(':') && bare(a).ends_with(|c: char| c.is_ascii_digit()));
        if bare(a) != bare(b) && !incidental {
            if !is_name(a) || !is_name(b) {
                return false;
            }
            differ = true;
        }
        in_brackets &= !a.contains(')');
        before = a;
    }
    differ
}
