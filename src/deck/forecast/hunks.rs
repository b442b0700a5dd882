//! Whether two changes to one text conflict, by git's rule: they touch, and are not the same.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use rustc_hash::FxBuildHasher;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    /// The lines that it replaces.
    old: Range<usize>,
    new_length: usize,
    new_hash: u64,
}

/// The old blob and the new.
pub type Blobs = [String; 2];

/// A file that is added, by what tells it from another of its name.
pub fn of_new_file(identity: impl Hash) -> Vec<Hunk> {
    vec![Hunk {
        old: 0..0,
        new_length: 0,
        new_hash: FxBuildHasher.hash_one(identity),
    }]
}

/// The hunks of each text file in a patch with full ids.
pub fn of(patch: &[u8]) -> HashMap<Blobs, Vec<Hunk>> {
    let mut files = HashMap::new();
    let mut lines = patch.split(|&byte| byte == b'\n').peekable();
    while let Some(line) = lines.next() {
        let Some(index) = line.strip_prefix(b"index ") else {
            continue;
        };
        let index = String::from_utf8_lossy(index);
        let mut ids = index.split(['.', ' ']).filter(|it| !it.is_empty());
        let blobs = [(); 2].map(|()| ids.next().unwrap_or_default().to_owned());
        let names = [b"--- ", b"+++ "].map(|start| lines.next_if(|it| it.starts_with(start)));
        if names.iter().all(Option::is_some) {
            let is_body = |line: &&[u8]| line.first().is_some_and(|it| b"@ +-\\".contains(it));
            files.insert(
                blobs,
                of_body(std::iter::from_fn(|| lines.next_if(is_body))),
            );
        }
    }
    files
}

fn of_body<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Vec<Hunk> {
    let (mut hunks, mut at, mut is_open) = (Vec::<Hunk>::new(), 0, false);
    for line in lines {
        if matches!(line[0], b'+' | b'-') && !std::mem::replace(&mut is_open, true) {
            hunks.push(Hunk {
                old: at..at,
                new_length: 0,
                new_hash: 0,
            });
        }
        match (line[0], hunks.last_mut().filter(|_| is_open)) {
            (b'@', _) => {
                let header = String::from_utf8_lossy(line);
                let first = header.split(['-', ',', ' ']).find_map(|it| it.parse().ok());
                (at, is_open) = (first.unwrap_or(0usize).saturating_sub(1), false);
            }
            (b' ', _) => (at, is_open) = (at + 1, false),
            (b'-', Some(hunk)) => (at, hunk.old.end) = (at + 1, at + 1),
            // An added line, or the note that the last has no line end.
            (sign, Some(hunk)) => {
                hunk.new_length += usize::from(sign == b'+');
                hunk.new_hash = FxBuildHasher.hash_one((hunk.new_hash, line));
            }
            (_, None) => {}
        }
    }
    hunks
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
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("old"), old).unwrap();
        std::fs::write(folder.path().join("new"), new).unwrap();
        let mut git = std::process::Command::new("git");
        git.args([
            "diff",
            "--no-index",
            "--no-color",
            "--no-ext-diff",
            "-U1",
            "old",
            "new",
        ]);
        let patch = git.current_dir(&folder).output().unwrap().stdout;
        of(&patch).into_values().next().unwrap_or_default()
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
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(12), failure_persistence: None, ..ProptestConfig::default() })]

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
