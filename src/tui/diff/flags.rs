//! What a reader of a diff wants to skip, and what they must not miss.

use std::path::Path;

use crate::git::read::{Change, Text, TextDiff};

const LOCK_FILES: [&str; 7] = [
    "package-lock.json",
    "npm-shrinkwrap.json",
    "packages.lock.json",
    "pnpm-lock.yaml",
    "go.sum",
    "go.work.sum",
    "Package.resolved",
];
const TEST_WORDS: [&str; 4] = ["test", "tests", "spec", "specs"];
/// How the line that declares a test begins, in the common languages.
const TEST_OPENINGS: [&str; 14] = [
    "#[test]",
    "#[tokio::test",
    "#[rstest",
    "def test_",
    "async def test_",
    "func Test",
    "func test",
    "it(",
    "it \"",
    "it '",
    "test(",
    "test \"",
    "@Test",
    "[Fact]",
];

pub fn is_lock_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let endings = [".lock", ".lockb", ".lockfile", ".lock.hcl"];
    LOCK_FILES.contains(&&*name) || endings.iter().any(|ending| name.ends_with(ending))
}

pub fn is_test_file(path: &Path) -> bool {
    let path = path.to_string_lossy();
    path.split(['/', '.', '_', '-']).any(|word| {
        TEST_WORDS
            .iter()
            .any(|test| word.eq_ignore_ascii_case(test))
            || word.ends_with("Test")
            || word.ends_with("Tests")
    })
}

/// How many fewer tests the file declares than it did.
pub fn tests_removed(diff: &TextDiff) -> usize {
    let count = |text: &Text, side: fn(&Change) -> std::ops::Range<usize>| {
        let lines = diff.changes.iter().flat_map(side);
        let lines = lines.map(|line| text.line(line).trim_ascii_start());
        let declares = |line: &&[u8]| TEST_OPENINGS.iter().any(|o| line.starts_with(o.as_bytes()));
        lines.filter(declares).count()
    };
    match count(&diff.old, |change| change.old.clone()) {
        0 => 0,
        removed => removed.saturating_sub(count(&diff.new, |change| change.new.clone())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn test_files_are_known_by_whole_words() {
        for path in [
            "tests/a.rs",
            "a_test.go",
            "a.spec.ts",
            "__tests__/a.js",
            "CartTest.java",
        ] {
            assert!(is_test_file(Path::new(path)), "{path}");
        }
        for path in ["src/latest.rs", "contest/a.py", "inspect.js"] {
            assert!(!is_test_file(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn a_renamed_test_is_not_a_removed_one() {
        let removed = |old: &str, new: &str| {
            tests_removed(&TextDiff::between(old.into(), new.into()).unwrap())
        };
        assert_eq!(removed("def test_a():\n", "def test_b():\n"), 0);
        assert_eq!(removed("  it('a')\n  it('b')\n", "  it.skip('a')\n"), 2);
    }
}
