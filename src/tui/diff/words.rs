//! Which removed line became which added line, and which words of it changed.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::git::read::{Change, TextDiff};

/// In a change with more possible pairs than this, lines are paired in order.
const MOST_PAIRS: usize = 2_500;
/// A longer line is compared only by its two ends.
const LONGEST_COMPARED: usize = 1_000;
/// Below this share in common, a line was replaced, not edited.
const ALIKE: f32 = 0.4;

pub type Pair = (Option<usize>, Option<usize>);

/// Every line of the change once, in order, with edited lines beside what they were.
pub fn align(diff: &TextDiff, change: &Change) -> Vec<Pair> {
    let (mut old, mut new) = (change.old.start, change.new.start);
    let mut pairs = Vec::with_capacity(change.old.len().max(change.new.len()));
    for (old_match, new_match) in matches(diff, change) {
        side_by_side(old..old_match, new..new_match, &mut pairs);
        pairs.push((Some(old_match), Some(new_match)));
        (old, new) = (old_match + 1, new_match + 1);
    }
    side_by_side(old..change.old.end, new..change.new.end, &mut pairs);
    pairs
}

fn side_by_side(mut old: Range<usize>, mut new: Range<usize>, pairs: &mut Vec<Pair>) {
    let count = old.len().max(new.len());
    pairs.extend((0..count).map(|_| (old.next(), new.next())));
}

/// The pairs of alike lines, in order on both sides, that have the most in common.
fn matches(diff: &TextDiff, Change { old, new }: &Change) -> Vec<(usize, usize)> {
    if !(2..=MOST_PAIRS).contains(&(old.len() * new.len())) {
        return Vec::new();
    }
    let olds: Vec<_> = old.clone().map(|n| sketch(diff.old.line(n))).collect();
    let news: Vec<_> = new.clone().map(|n| sketch(diff.new.line(n))).collect();
    let mut best = vec![vec![0.0_f32; news.len() + 1]; olds.len() + 1];
    for (i, a) in olds.iter().enumerate().rev() {
        for (j, b) in news.iter().enumerate().rev() {
            let paired = best[i + 1][j + 1] + likeness(a, b);
            best[i][j] = paired.max(best[i + 1][j]).max(best[i][j + 1]);
        }
    }
    let (mut i, mut j, mut found) = (0, 0, Vec::new());
    while i < olds.len() && j < news.len() {
        let alike = likeness(&olds[i], &news[j]);
        if alike > 0.0 && best[i + 1][j + 1] + alike >= best[i][j] {
            found.push((old.start + i, new.start + j));
            (i, j) = (i + 1, j + 1);
        } else if best[i + 1][j] >= best[i][j + 1] {
            i += 1;
        } else {
            j += 1;
        }
    }
    found
}

/// The set of a line's byte pairs, hashed to 512 bits.
type Sketch = [u64; 8];

fn sketch(line: &[u8]) -> Sketch {
    let mut bits = Sketch::default();
    for pair in line.trim_ascii().windows(2).take(200) {
        let bit = (usize::from(pair[0]) * 97 + usize::from(pair[1])) % 512;
        bits[bit / 64] |= 1 << (bit % 64);
    }
    bits
}

fn likeness(a: &Sketch, b: &Sketch) -> f32 {
    let (mut shared, mut total) = (0, 0);
    for (a, b) in a.iter().zip(b) {
        shared += 2 * (a & b).count_ones();
        total += a.count_ones() + b.count_ones();
    }
    let share = shared as f32 / total.max(1) as f32;
    if share < ALIKE { 0.0 } else { share }
}

/// The bytes that differ in the old and in the new line; none if the lines have little in common.
pub fn changed(old: &[u8], new: &[u8]) -> [Vec<Range<usize>>; 2] {
    let ranges = match old.len().max(new.len()) > LONGEST_COMPARED {
        true => between_common_ends(old, new),
        false => by_words(old, new),
    };
    let kept = |line: &[u8], ranges: &[Range<usize>]| {
        let changed = ranges.iter().map(|r| line[r.clone()].trim_ascii().len());
        let length = line.trim_ascii().len();
        (length.saturating_sub(changed.sum()), length)
    };
    let (a, b) = (kept(old, &ranges[0]), kept(new, &ranges[1]));
    match (a.0 + b.0) as f32 >= ALIKE * (a.1 + b.1) as f32 {
        true => ranges,
        false => Default::default(),
    }
}

fn between_common_ends(old: &[u8], new: &[u8]) -> [Vec<Range<usize>>; 2] {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let tails = old[start..].iter().rev().zip(new[start..].iter().rev());
    let end = tails.take_while(|(a, b)| a == b).count();
    [old, new].map(|line| std::iter::once(start..line.len() - end).collect())
}

fn by_words(old: &[u8], new: &[u8]) -> [Vec<Range<usize>>; 2] {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let words = [old, new].map(|line| {
        let words = line.chunk_by(|a, b| in_word(a) && in_word(b));
        words.collect::<Vec<_>>()
    });
    let mut ranges: [Vec<Range<usize>>; 2] = Default::default();
    let mut at = [0, 0];
    for op in capture_diff_slices(Algorithm::Myers, &words[0], &words[1]) {
        let (tag, old_words, new_words) = op.as_tag_tuple();
        for (side, (line, span)) in [(old, old_words), (new, new_words)].into_iter().enumerate() {
            let start = at[side];
            at[side] += words[side][span]
                .iter()
                .map(|word| word.len())
                .sum::<usize>();
            if tag == DiffTag::Equal || start == at[side] {
                continue;
            }
            // One stretch reads better than words with a space or a bracket left between them.
            let bridged = |end: usize| start - end <= 2 && !line[end..start].iter().any(in_word);
            match ranges[side].last_mut() {
                Some(last) if bridged(last.end) => last.end = at[side],
                _ => ranges[side].push(start..at[side]),
            }
        }
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words<'a>(old: &'a str, new: &'a str) -> [Vec<&'a str>; 2] {
        let [a, b] = changed(old.as_bytes(), new.as_bytes());
        [(old, a), (new, b)].map(|(line, ranges)| ranges.into_iter().map(|r| &line[r]).collect())
    }

    #[test]
    fn only_the_edited_words_stand_out() {
        let found = words(
            "let total = sum(items);",
            "let total = sum_all(items, tax);",
        );
        assert_eq!(found, [vec!["sum"], vec!["sum_all", ", tax"]]);
        assert_eq!(words("a", "a  "), [vec![], vec!["  "]]);
    }

    #[test]
    fn a_replaced_line_has_no_marked_words() {
        assert!(
            words("return first;", "let other = 12;")
                .concat()
                .is_empty()
        );
    }

    #[test]
    fn a_huge_line_is_compared_by_its_ends() {
        let [old, new] = ["1", "22"].map(|middle| format!("{0}{middle}{0}", "x ".repeat(5_000)));
        assert_eq!(words(&old, &new), [["1"], ["22"]]);
    }

    #[test]
    fn an_edited_line_is_paired_past_an_inserted_one() {
        let (old, new) = ("send(request, 3);\n", "// Twice more.\nsend(request, 5);\n");
        let diff = TextDiff::between(old.into(), new.into()).unwrap();
        assert_eq!(
            align(&diff, &diff.changes[0]),
            [(None, Some(0)), (Some(0), Some(1))]
        );
    }
}
