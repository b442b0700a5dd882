//! Tells a test that ran and failed from one that never got as far as running.

use super::scripts::words;

/// What shells, interpreters and test runners print when there is nothing that they can run.
const NOT_STARTED: &str = "command not found|: not found|can't cd to|No such file or directory|\
    cannot open|can't open file|\
    No module named|ImportError|SyntaxError|yntax error|no tests ran|error during collection|\
    errors during collection|Cannot find module|ERR_MODULE_NOT_FOUND|does not provide an export|\
    Could not find '|No test files found|No tests found|Missing script|Test suite failed to run|\
    could not compile|no test target named|[build failed]|[setup failed]|no Go files|\
    COMPILATION ERROR|Compilation failed|LoadError|No rule to make target";

/// `output` is the end of what `command` printed before it exited with `code`, which is not 0.
pub fn has_started(command: &str, code: i32, output: &str) -> bool {
    // pytest keeps 1 for tests that failed, and its output quotes their source.
    if code == 1
        && words(command).any(|word| word.ends_with("pytest"))
        && output.contains(" failed")
    {
        return !(output.lines()).any(|line| line.starts_with("E ") && says_not_started(line));
    }
    !matches!(code, 126 | 127) && !says_not_started(output)
}

fn says_not_started(output: &str) -> bool {
    NOT_STARTED.split('|').any(|sign| output.contains(sign))
}

#[test]
fn a_test_that_cannot_be_found_built_or_imported_has_not_started() {
    let cases = [
        ("sh t.sh", 1, "expected 3, got 4", true),
        ("cargo test --test p", 101, "test p ... FAILED", true),
        (
            "pytest t.py",
            1,
            "    except ImportError:\nE   assert 1 == 2\n1 failed",
            true,
        ),
        ("cd out && sh t.sh", 2, "sh: 1: cd: can't cd to out", false),
        ("./t.sh", 126, "", false),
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
            "E   ImportError: cannot import name 'a'\n1 failed",
            false,
        ),
        (
            "pytest t.py",
            2,
            "Interrupted: 1 error during collection",
            false,
        ),
        ("pytest t.py", 4, "no tests ran in 0.00s", false),
        ("cargo test", 101, "error: could not compile `shop`", false),
        ("go test ./...", 1, "FAIL shop [build failed]", false),
        ("node t.js", 1, "Error: Cannot find module './a'", false),
    ];
    for (command, code, output, started) in cases {
        assert_eq!(has_started(command, code, output), started, "{output}");
    }
}
