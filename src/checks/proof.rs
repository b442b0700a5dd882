//! Tells a test that ran from one that never got as far as running.

use super::scripts::words;

/// What JavaScript's runners print when they count a file that they cannot load as a failure.
const NOT_LOADED: &str =
    "Cannot find module|ERR_MODULE_NOT_FOUND|does not provide an export|Test suite failed to run";

/// What shells, interpreters and compilers print when there is nothing that they can run.
const NOT_STARTED: &str = "command not found|: not found|can't cd to|No such file or directory|\
    cannot open|can't open file|No module named|ImportError|SyntaxError|yntax error|\
    Could not find '|No test files found|No tests found|Missing script|could not compile|\
    no test target named|[build failed]|[setup failed]|no Go files|COMPILATION ERROR|\
    Compilation failed|LoadError|No rule to make target";

const PASSED: &str = "passed passing pass";
const FAILED: &str = "failed failing fail";
const LEFT_OUT: &str = "skipped ignored deselected xfailed pending filtered";

/// `output` is the end of what `command` printed before it exited with `code`, which is not 0.
pub fn has_failed(command: &str, code: i32, output: &str) -> bool {
    let says = |signs: &str| signs.split('|').any(|sign| output.contains(sign));
    let is_pytest = words(command).any(|word| word.ends_with("pytest"));
    match tally(output, FAILED) {
        _ if matches!(code, 126 | 127) || says(NOT_LOADED) => false,
        // Whatever else it prints is then the test's own error.
        1.. => true,
        0 => !says(NOT_STARTED) && (!is_pytest || tally(output, PASSED) > 0),
    }
}

/// For a command that exited with 0, as most runners do when they leave every test out.
pub fn has_passed(output: &str) -> bool {
    let ran_none = [
        "no tests to run",
        "Ran 0 tests",
        "running 0 tests",
        "--- SKIP",
    ];
    tally(output, PASSED) > 0
        || tally(output, LEFT_OUT) == 0 && !ran_none.iter().any(|sign| output.contains(sign))
}

/// The sum of a runner's own counts, written "2 failed" or, alone on a line, "# fail 2".
fn tally(output: &str, names: &str) -> u64 {
    let is_name = |word: &str| names.split(' ').any(|name| name == word);
    let in_line = |line: &str| {
        let words = line.split([' ', ',', ';', '(', ')']);
        let words =
            Vec::from_iter(words.filter(|it| it.contains(char::is_alphanumeric) && it.is_ascii()));
        match words[..] {
            [name, number] if is_name(name) => number.parse::<u32>().map_or(0, u64::from),
            _ => (words.windows(2).filter(|pair| is_name(pair[1])))
                .filter_map(|pair| pair[0].parse::<u32>().ok().map(u64::from))
                .sum(),
        }
    };
    output.lines().map(in_line).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_that_cannot_be_found_built_or_loaded_has_not_failed() {
        let cases = [
            ("sh t.sh", 1, "expected 3, got 4", true),
            (
                "cargo test",
                101,
                "test result: FAILED. 0 passed; 1 failed",
                true,
            ),
            (
                "pytest t.py",
                1,
                "E   ImportError: no name 'a'\n== 1 failed in 0.1s ==",
                true,
            ),
            (
                "node --test",
                1,
                "SyntaxError: bad JSON\nℹ pass 0\nℹ fail 1",
                true,
            ),
            (
                "node --test",
                1,
                "Error: Cannot find module './a'\n# fail 1",
                false,
            ),
            ("./t.sh", 126, "", false),
            ("cd out && sh t.sh", 2, "sh: 1: cd: can't cd to out", false),
            ("sh t.sh", 2, "sh: 0: cannot open t.sh: No such file", false),
            (
                "python3 -m pytest",
                1,
                "python3: No module named pytest",
                false,
            ),
            (
                "pytest t.py",
                1,
                "fixture 'db' not found\n1 error in 0.1s",
                false,
            ),
            (
                "pytest --timeout=5",
                4,
                "error: unrecognized arguments",
                false,
            ),
            ("pytest t.py", 5, "1 deselected in 0.00s", false),
            ("cargo test", 101, "error: could not compile `shop`", false),
            ("go test ./...", 1, "FAIL shop [build failed]", false),
        ];
        for (command, code, output, failed) in cases {
            assert_eq!(has_failed(command, code, output), failed, "{output}");
        }
    }

    #[test]
    fn a_test_that_was_left_out_has_not_passed() {
        let passed = [
            "",
            "1 passed, 2 skipped",
            "running 0 tests\nok. 1 passed; 4 filtered out",
        ];
        let left_out = [
            "1 skipped in 0.1s",
            "ok. 0 passed; 1 ignored",
            "# pass 0\n# skipped 1",
        ];
        assert_eq!(
            (passed.map(has_passed), left_out.map(has_passed)),
            ([true; 3], [false; 3])
        );
    }
}
