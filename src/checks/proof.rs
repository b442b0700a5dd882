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
const LEFT_OUT: &str = "skipped ignored xfailed pending";

/// `output` is the end of what `command` printed before it exited with `code`, which is not 0.
/// `files` are the proof's own.
pub fn has_failed(command: &str, code: i32, output: &str, files: &[String]) -> bool {
    let says = |signs: &str| signs.split('|').any(|sign| output.contains(sign));
    let is_pytest = words(command).any(|word| word.ends_with("pytest"));
    match tally(output, FAILED) {
        _ if matches!(code, 126 | 127) || says(NOT_LOADED) => false,
        // Any other error comes from the code that it tests.
        1.. => !files.iter().any(|file| fails_to_load(file, output)),
        0 => !says(NOT_STARTED) && (!is_pytest || tally(output, PASSED) > 0),
    }
}

/// Whether a line of `file` itself cannot be parsed, or cannot import or open what it needs.
fn fails_to_load(file: &str, output: &str) -> bool {
    const ERRORS: [&str; 4] = [
        "ImportError",
        "ModuleNotFoundError",
        "SyntaxError",
        "FileNotFoundError",
    ];
    let place = format!("{file}:");
    output.lines().any(|line| {
        let after = line.split_once(&place).map_or("", |(_, after)| after);
        match after
            .trim_start_matches(|c: char| c.is_ascii_digit())
            .trim_end()
        {
            rest if rest.len() == after.len() => false,
            // Node puts the place on a line of its own, and pytest before the error.
            "" => output.contains("SyntaxError"),
            rest => rest
                .strip_prefix(": ")
                .is_some_and(|error| ERRORS.contains(&error)),
        }
    })
}

/// For a command that exited with 0, as runners do when they skip a test. Any test that was skipped
/// may be the one that failed before.
pub fn has_passed(output: &str) -> bool {
    let ran_none = [
        "no tests to run",
        "Ran 0 tests",
        "running 0 tests",
        "deselected",
    ];
    let is_empty = tally(output, PASSED) == 0 && ran_none.iter().any(|sign| output.contains(sign));
    !is_empty && tally(output, LEFT_OUT) == 0 && !output.contains("--- SKIP")
}

/// The sum of a runner's own counts: "2 failed in 1s", "# fail 2", "Failed: 2" or "skipped=2".
fn tally(output: &str, names: &str) -> u64 {
    let is_name = |word: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(word));
    let count = |part: &str| {
        let words = part
            .split([' ', ':', '='])
            .filter(|it| it.contains(|c: char| c.is_ascii_alphanumeric()));
        let number = match Vec::from_iter(words)[..] {
            [.., number, name] | [.., number, name, "in", _] if is_name(name) => number,
            [name, number] if is_name(name) => number,
            _ => "",
        };
        number.parse::<u32>().map_or(0, u64::from)
    };
    output
        .split(['\n', ',', ';', '(', ')', '|'])
        .map(count)
        .sum()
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
            (
                "pytest t.py",
                1,
                "m.py:2: ImportError\nFAILED t.py::a - ImportError\n1 failed",
                true,
            ),
            (
                "pytest t.py",
                1,
                "t.py:2: ModuleNotFoundError\n1 failed",
                false,
            ),
            (
                "node --test",
                1,
                "/w/t.js:3\nSyntaxError: bad token\n# fail 1",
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
            let files = ["t.py", "t.js"].map(str::to_owned);
            assert_eq!(
                has_failed(command, code, output, &files),
                failed,
                "{output}"
            );
        }
    }

    #[test]
    fn a_test_that_was_left_out_has_not_passed() {
        let passed = [
            "",
            "2 ignored rows, ok",
            "running 0 tests\nok. 1 passed; 4 filtered out",
        ];
        let left_out = [
            "1 passed, 1 skipped in 0.1s",
            "OK (skipped=1)",
            "# pass 0\n# skipped 1",
        ];
        assert_eq!(
            (passed.map(has_passed), left_out.map(has_passed)),
            ([true; 3], [false; 3])
        );
    }
}
