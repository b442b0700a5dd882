//! What test files and tests look like, in the usual languages.

use std::collections::BTreeSet;

const FOLDERS: &str = "test tests __tests__ spec specs e2e testdata __snapshots__";
/// How a line starts that begins a test.
const DEFINITIONS: &str = "def test|async def test|#[test]|#[tokio::test|#[rstest|it(|test(|\
    it.each|test.each|it '|it \"|test '|test \"|func Test|@Test|@test |[Fact|[Test|TEST(|TEST_F(|\
    func test|public function test|Deno.test(";
/// How a line starts that checks something, or brings in checks, in a file that names no tests.
const SHELL_CHECKS: &str = "test |[ |[[ |grep |! |cmp |diff |mod ";
/// What a line holds that checks something.
const ASSERTIONS: &str = "assert|expect(|expect.|should|raises|require.|t.error|t.fatal|t.equal|\
    t.is(|t.ok(|t.deep|t.same|t.throws";
const SKIPS: &str = "#[ignore|.skip|@skip|xfail|expectedFailure|.only(|.todo(|xit(|xdescribe(|\
    xtest(|t.Skip|@Disabled|@Ignore|SkipTest|skip: true|markTestSkipped|collect_ignore|exit 0|\
    cfg(any())|should_panic|__test__|pytest_ignore_collect|pytest_collection_modifyitems|\
    exit(0)|importorskip";
/// How a line starts that a decorator or an attribute applies to.
const ITEMS: &str = "class |def |async |fn |mod |use |impl |pub |public ";
/// How a line in a test's body starts that skips that test alone.
const OWN_SKIPS: &str = "t.Skip|pytest.skip(|self.skipTest(|this.skip(|return";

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
    !tests_in(text).is_empty() || statements(text).any(is_check)
}

/// Whether a test of `old` is gone or checks less, or `new` skips more. `others` are the change's
/// other files, where a test may have moved. One that is rewritten, or renamed in part, is kept.
pub fn drops_a_test(old: &str, new: &str, others: &[String]) -> bool {
    // Both ways, since a mark inside a string is taken for the start of a block.
    has_fewer(old, new, others) || has_fewer(&without_blocks(old), &without_blocks(new), others)
}

fn has_fewer(old: &str, new: &str, others: &[String]) -> bool {
    let mut before = tests_in(old);
    if before.is_empty() {
        let checks = |text| {
            statements(text)
                .filter(|it| is_check(it))
                .collect::<Vec<_>>()
        };
        let (before, after) = (checks(old), checks(new));
        let is_elsewhere = |check: &str| others.iter().any(|other| other.contains(check));
        let moved = before
            .iter()
            .filter(|it| !after.contains(it) && is_elsewhere(it));
        return before.len() > after.len() + moved.count() || skips(new) > skips(old);
    }
    let moved = (others.iter().flat_map(|text| tests_in(text))).map(|it| Test { skips: 0, ..it });
    let mut after: Vec<Test> = tests_in(new).into_iter().chain(moved).collect();
    // The same names first, so that no test stands in for a neighbour as well as for itself.
    for least_shared in [1.0, 0.5] {
        before.retain(|old| {
            let is_it =
                |new: &Test| old.likeness(new) >= least_shared && new.assertions >= old.assertions;
            after
                .iter()
                .position(is_it)
                .map(|at| after.remove(at))
                .is_none()
        });
    }
    // What is left of `after` is new, and may skip itself.
    !before.is_empty() || skips(new) > skips(old) + after.iter().map(|it| it.skips).sum::<usize>()
}

/// Less its strings in triple quotes, and its block comments that start a line.
fn without_blocks(text: &str) -> String {
    let unquoted: String = text.split("\"\"\"").step_by(2).collect();
    let unquoted: String = unquoted.split("'''").step_by(2).collect();
    let (mut kept, mut is_comment) = (String::new(), false);
    for line in unquoted.split_inclusive('\n') {
        is_comment |= line.trim_start().starts_with("/*");
        match line.split_once("*/").filter(|_| is_comment) {
            Some((_, rest)) => (kept, is_comment) = (kept + rest, false),
            None if is_comment => {}
            None => kept += line,
        }
    }
    kept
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
    let returns = statements(text).filter(|it| *it == "return");
    text.lines().filter(is_skip).count() + returns.count()
}

fn statements(text: &str) -> impl Iterator<Item = &str> {
    let all = text.split(['\n', ';']).map(str::trim);
    all.filter(|it| !it.starts_with("//") && !it.starts_with("# "))
}

fn starts_with_one_of(statement: &str, starts: &str) -> bool {
    starts.split('|').any(|start| statement.starts_with(start))
}

fn is_assertion(statement: &str) -> bool {
    let statement = statement.to_ascii_lowercase();
    ASSERTIONS.split('|').any(|sign| statement.contains(sign))
}

fn is_check(statement: &str) -> bool {
    starts_with_one_of(statement, SHELL_CHECKS) || is_assertion(statement)
}

struct Test {
    /// The words of its name.
    name: BTreeSet<String>,
    assertions: usize,
    /// Those that concern no other test.
    skips: usize,
}

impl Test {
    /// The share of its name's words that the other's has too; 1 only for the same name.
    fn likeness(&self, other: &Self) -> f32 {
        let shared = self.name.intersection(&other.name).count();
        match self.name == other.name {
            true => 1.0,
            false => (shared as f32 / self.name.len().max(1) as f32).min(0.9),
        }
    }
}

/// A Rust test module in a file of its own counts as a test where it is declared.
fn tests_in(text: &str) -> Vec<Test> {
    const NO_NAME: &str = "def async fn func function public void it test self t mod pub";
    let (mut tests, mut awaits_name, mut is_for_tests) = (Vec::<Test>::new(), false, false);
    let mut skips_above = 0;
    for statement in statements(text).filter(|it| !it.is_empty()) {
        let is_module = is_for_tests && statement.starts_with("mod ") && !statement.ends_with('{');
        awaits_name |= is_module || starts_with_one_of(statement, DEFINITIONS);
        is_for_tests = statement == "#[cfg(test)]";
        if statement.starts_with(['#', '@', '['])
            && !statement.contains("fn ")
            && !statement.contains("@test ")
        {
            skips_above += skips(statement);
            continue;
        }
        // Any other statement may be the rest of a decorator.
        let is_item = awaits_name || starts_with_one_of(statement, ITEMS);
        let skips_above = if is_item {
            std::mem::take(&mut skips_above)
        } else {
            0
        };
        if std::mem::take(&mut awaits_name) {
            let title = statement.split(['"', '\'', '`']).nth(1);
            let name = title.or(statement.split('(').next()).unwrap_or_default();
            let spaced = name.chars().flat_map(|c| {
                c.is_uppercase()
                    .then_some(' ')
                    .into_iter()
                    .chain(c.to_lowercase())
            });
            let spaced: String = spaced.collect();
            let words = spaced.split(|c: char| !c.is_alphanumeric());
            let words =
                words.filter(|it| !it.is_empty() && !NO_NAME.split(' ').any(|no| no == *it));
            tests.push(Test {
                name: words.map(str::to_owned).collect(),
                assertions: 0,
                skips: skips_above,
            });
        } else if let Some(test) = tests.last_mut() {
            test.assertions += usize::from(is_assertion(statement));
            let is_indented = || text.contains(&format!("  {statement}"));
            if starts_with_one_of(statement, OWN_SKIPS) && !statement.contains("module_level")
                || statement.contains("importorskip") && is_indented()
            {
                test.skips += skips(statement);
            }
        }
    }
    tests
}
