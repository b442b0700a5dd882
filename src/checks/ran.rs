//! Cuts a green gate's output down to what shows which tests ran.

use std::collections::HashSet;

use crate::text::{truncate, without_controls};

/// Less than this is not worth cutting.
const SHORT: usize = 2 * 1024;
const MAX_BYTES: usize = 8 * 1024;
const MAX_COLUMNS: usize = 200;
/// Whatever the runner, a command's last lines hold its tally.
const LAST_LINES: usize = 4;

const RESULTS: &str = "ok pass passed passes passing skip skipped ignored pending todo xfail xpass \
    deselected test tests spec specs examples";
const MARKS: [char; 4] = ['✓', '✔', '√', '○'];

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty())
}

fn is_about_a_test(line: &str) -> bool {
    let is_result = |word: &str| RESULTS.split(' ').any(|it| it.eq_ignore_ascii_case(word));
    line.contains(MARKS) || words(line).flat_map(|word| word.split('_')).any(is_result)
}

/// The commands and their tallies come first, then the tests that `patch` names, then the others.
pub fn tests_that_ran(output: &str, patch: &str) -> String {
    if output.len() <= SHORT {
        return output.to_owned();
    }
    let output = without_controls(output);
    let lines = Vec::from_iter(output.lines().filter(|line| !line.trim().is_empty()));
    let is_command = |at: usize| lines.get(at).is_none_or(|line| line.starts_with("$ "));
    let added = patch.lines().filter(|line| line.starts_with('+'));
    let added: HashSet<&str> = added.flat_map(words).collect();
    let rank = |at: usize| match lines[at] {
        _ if (at..=at + LAST_LINES).any(is_command) => Some(0),
        line if !is_about_a_test(line) => None,
        line => {
            let name = words(line).max_by_key(|word| word.len());
            Some(if name.is_some_and(|name| added.contains(name)) {
                1
            } else {
                2
            })
        }
    };
    let mut ranked = Vec::from_iter((0..lines.len()).filter_map(|at| Some((rank(at)?, at))));
    ranked.sort_unstable();
    let mut room = MAX_BYTES;
    let fits = |(_, at): (u8, usize)| {
        let line = truncate(lines[at], MAX_COLUMNS) + "\n";
        room = room.checked_sub(line.len())?;
        Some((at, line))
    };
    let mut kept = Vec::from_iter(ranked.into_iter().map_while(fits));
    kept.sort_unstable();
    kept.into_iter().map(|(_, line)| line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(count: usize, line: impl Fn(usize) -> String) -> String {
        (0..count).map(|at| line(at) + "\n").collect()
    }

    #[test]
    fn a_new_test_and_the_tally_outlive_a_long_build_and_a_long_suite() {
        let output = [
            "$ cargo test\n".to_owned(),
            numbered(900, |at| format!("   Compiling crate{at} v1.0.0")),
            numbered(900, |at| format!("test old::case_number_{at} ... ok")),
            "test upload::retries_three_times ... \x1b[32mok\x1b[0m\n".to_owned(),
            numbered(900, |at| format!("test older::case_number_{at} ... ok")),
            "test result: ok. 1801 passed; 0 failed\n$ ./lint\nno complaints\n".to_owned(),
        ];
        let kept = tests_that_ran(&output.concat(), "+fn retries_three_times() {\n");
        assert!(kept.len() <= MAX_BYTES && !kept.contains("Compiling"));
        let wanted = [
            "$ cargo test",
            "retries_three_times ... ok",
            "1801 passed",
            "no complaints",
        ];
        let places = wanted.map(|line| kept.find(line).expect(line));
        assert!(places.is_sorted());
    }

    #[test]
    fn other_runners_name_their_tests_too() {
        let noise = numbered(300, |at| format!("downloading part {at}"));
        for line in [
            "tests/test_cart.py::test_total PASSED",
            "tests/test_cart.py ..s.   [ 40%]",
            "  ✓ adds the tax (3 ms)",
            "--- SKIP: TestTotal (0.00s)",
            "ok 12 - rounds up",
        ] {
            let kept = tests_that_ran(&format!("$ check\n{noise}{line}\n{noise}"), "");
            assert!(
                kept.contains(line) && kept.lines().count() == 2 + LAST_LINES,
                "{kept}"
            );
        }
    }
}
