//! Whether two changes to one text conflict, by git's rule: they touch, and are not the same.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use crate::git::read::TextDiff;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    /// The lines that it replaces.
    old: Range<usize>,
    new_length: usize,
    new_hash: u64,
}

pub fn of(diff: &TextDiff) -> Vec<Hunk> {
    let hunks = diff.changes.iter().map(|change| {
        let mut hasher = DefaultHasher::new();
        (change.new.clone()).for_each(|line| diff.new.line(line).hash(&mut hasher));
        Hunk {
            old: change.old.clone(),
            new_length: change.new.len(),
            new_hash: hasher.finish(),
        }
    });
    hunks.collect()
}

pub fn conflict(ours: &[Hunk], theirs: &[Hunk]) -> bool {
    ours.iter().any(|hunk| {
        let near = &theirs[theirs.partition_point(|it| it.old.end < hunk.old.start)..];
        let mut touching = near.iter().take_while(|it| it.old.start <= hunk.old.end);
        touching.any(|other| other != hunk)
    })
}

/// `hunks`, at the lines that they have once `first` is applied to the same text.
pub fn after(hunks: &[Hunk], first: &[Hunk]) -> Vec<Hunk> {
    let moved = |line: usize| {
        let before = first.iter().take_while(|it| it.old.start < line);
        before.fold(line, |moved, it| {
            moved + it.new_length - (it.old.end.min(line) - it.old.start)
        })
    };
    let own = hunks.iter().filter(|hunk| !first.contains(hunk));
    own.map(|hunk| Hunk {
        old: moved(hunk.old.start)..moved(hunk.old.end),
        ..*hunk
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Twelve lines, of which each edit replaces up to two with up to two.
    fn text(edits: &[(usize, usize, usize, bool)]) -> Vec<u8> {
        let mut lines: Vec<String> = (0..12).map(|n| format!("line {n}\n")).collect();
        for &(at, removed, added, variant) in edits {
            lines[at..at + removed].fill(String::new());
            lines[at].insert_str(0, &format!("new {at} {variant}\n").repeat(added));
        }
        lines.concat().into_bytes()
    }

    fn hunks(old: &[u8], new: &[u8]) -> Vec<Hunk> {
        of(&TextDiff::between(old.to_vec(), new.to_vec()).unwrap())
    }

    /// `None` for a conflict.
    fn merged_by_git(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [("base", base), ("ours", ours), ("theirs", theirs)] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let mut git = std::process::Command::new("git");
        git.args(["merge-file", "-p", "ours", "base", "theirs"]);
        let output = git.current_dir(&folder).output().unwrap();
        output.status.success().then_some(output.stdout)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(12), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn ranges_agree_with_a_merge(
            sides in prop::array::uniform2(prop::collection::vec((0..10usize, 0..3usize, 0..3usize, any::<bool>()), 1..3)),
        ) {
            let (base, ours, theirs) = (text(&[]), text(&sides[0]), text(&sides[1]));
            let (first, second) = (hunks(&base, &ours), hunks(&base, &theirs));
            let merged = merged_by_git(&base, &ours, &theirs);
            prop_assert_eq!(conflict(&first, &second), merged.is_none());
            if let Some(merged) = merged {
                prop_assert_eq!(after(&second, &first), hunks(&ours, &merged));
            }
        }
    }
}
