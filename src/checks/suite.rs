//! What test files and tests look like, in the usual languages.

use std::collections::HashSet;

const FOLDERS: &str = "test tests __tests__ spec specs e2e testdata __snapshots__";
/// How a line starts that begins a test.
const DEFINITIONS: &str = "def test|async def test|#[test]|#[tokio::test|#[rstest|it(|test(|\
    it.each|test.each|it '|it \"|test '|test \"|func Test|@Test|@test |[Fact|[Test|TEST(|TEST_F(|\
    func test|public function test|Deno.test(";
/// How a line starts that checks something, in a file that names no tests.
const ASSERTIONS: &str = "assert|self.assert|expect|t.|test |[ |[[ |grep |! |cmp |diff ";
const SKIPS: &str = "#[ignore|.skip|@skip|xfail|expectedFailure|.only(|.todo(|xit(|xdescribe(|\
    xtest(|t.Skip|@Disabled|@Ignore|SkipTest|skip: true|markTestSkipped|collect_ignore|exit 0|\
    exit(0)";

pub fn is_test_file(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let stem = name.split('.').next().unwrap_or_default();
    let is_test_word = |word: &str| matches!(word, "test" | "tests" | "spec" | "conftest");
    let is_test_folder = |folder: &str| FOLDERS.split(' ').any(|known| known == folder);
    let is_prose = [".md", ".rst"].iter().any(|ending| name.ends_with(ending));
    folders.split('/').any(is_test_folder)
        || !is_prose && name.split(['.', '_', '-']).any(is_test_word)
        || ["Test", "Tests"].iter().any(|end| stem.ends_with(end))
}

/// Whether a runner that finds tests in `old` by its name would find them in `new`.
pub fn is_named_alike(old: &str, new: &str) -> bool {
    let marks = |path: &str| {
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
        let name = name.to_ascii_lowercase();
        let (stem, ending) = name.split_once('.').unwrap_or((&name, ""));
        let ends = ["test", "tests", "spec"]
            .iter()
            .any(|it| stem.ends_with(it));
        let top = folders.split('/').next().unwrap_or_default().to_owned();
        (top, stem.starts_with("test"), ends, ending.to_owned())
    };
    // Rust's tests run wherever they are.
    marks(old) == marks(new) || old.ends_with(".rs") && new.ends_with(".rs")
}

pub fn holds_tests(text: &str) -> bool {
    !tests_in(text, DEFINITIONS).is_empty() || !tests_in(text, ASSERTIONS).is_empty()
}

/// Whether `new` has fewer tests than `old`, or skips more. `others` are the change's other files,
/// where a test may have moved. One that is rewritten or renamed in place is not dropped.
pub fn drops_a_test(old: &str, new: &str, others: &[String]) -> bool {
    let starts = match tests_in(old, DEFINITIONS).is_empty() {
        true => ASSERTIONS,
        false => DEFINITIONS,
    };
    let (before, after) = (tests_in(old, starts), tests_in(new, starts));
    let elsewhere: HashSet<String> = others.iter().flat_map(|it| tests_in(it, starts)).collect();
    let moved = (before.iter()).filter(|test| !after.contains(test) && elsewhere.contains(*test));
    before.len() > after.len() + moved.count() || skips(new) > skips(old)
}

fn skips(text: &str) -> usize {
    let is_skip = |line: &&str| {
        SKIPS.split('|').any(|sign| {
            // Not "exit(" for "xit(", nor an iterator's `skip(1)`.
            line.match_indices(sign).any(|(at, _)| {
                let is_word = sign.starts_with('.') || !line[..at].ends_with(char::is_alphabetic);
                let after = line[at + sign.len()..].trim_start_matches('(');
                is_word && !after.starts_with(|c: char| c.is_ascii_digit())
            })
        })
    };
    text.lines().filter(is_skip).count()
}

/// Each test by its first line or, where that is only an attribute, by the line that names it.
fn tests_in(text: &str, starts: &str) -> Vec<String> {
    let lines: Vec<&str> = text.split(['\n', ';']).map(str::trim).collect();
    let begins = |line: &str| starts.split('|').any(|start| line.starts_with(start));
    let is_attribute = |line: &str| line.starts_with(['#', '@']) && !line.contains(' ');
    let tests = (0..lines.len()).filter(|&at| begins(lines[at]));
    tests
        .filter_map(|at| lines[at..].iter().find(|line| !is_attribute(line)))
        .map(|line| (*line).to_owned())
        .collect()
}
