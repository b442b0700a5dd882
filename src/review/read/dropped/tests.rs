use proptest::prelude::*;
use serde_json::json;

use super::{dropped_blockers, taken_back};
use crate::review::tests::seeded;
use crate::review::{Report, Severity, Verdict, read};

const CLEAN: &str = r#"{"verdict": "APPROVE", "findings": []}"#;
const JSON: &str = r#"{"verdict": "REQUEST_CHANGES",
 "findings": [{"severity": "CRITICAL", "title": "Injection in add", "detail": "It runs \"$1\" {é}.",
               "file": "src/m.sh", "line": 12}, {"severity": "NIT", "title": "A typo"}]}"#;
const MARKDOWN: &str = "Verdict: REQUEST_CHANGES\n\n## Critical\n- **Injection in add** at src/m.sh:12\n\n## Nits\n- A typo\n";
const INJECTION: &str = "CRITICAL \"Injection in add\" (src/m.sh:12)";
const NOISE: &str = "[ERROR] request \"7 failed {\nfatal: not a git repository\nwarning: unused variable\n\
    {\"severity\": \"ERROR\", \"message\": \"reset\"}\n{\"id\": \"call_1\", \"status\": \"failed\"}\n";

fn dropped(unfinished: impl AsRef<[u8]>, next: &str) -> Vec<String> {
    let next = read(next.as_bytes(), &[]).unwrap();
    dropped_blockers(unfinished.as_ref(), &next, &Severity::BLOCKING_BY_DEFAULT)
}

#[test]
fn a_blocker_is_named_once_whatever_holds_it() {
    let at = json!([{"physicalLocation": {"artifactLocation": {"uri": "src/m.sh"}, "region": {"startLine": 12}}}]);
    let result =
        json!({"level": "error", "message": {"text": "Injection in add"}, "locations": at});
    let run = json!({"invocations": [{"executionSuccessful": false}], "results": [result]});
    let sarif = json!({"version": "2.1.0", "runs": [run]}).to_string();
    for text in [
        JSON.to_owned(),
        format!("{NOISE}{JSON}\n{NOISE}{JSON}\n{NOISE}"),
        format!("{JSON}\n{CLEAN}"),
        JSON.replace("}]}", "}], \"findings\": []}"),
        JSON.replace(",\n", ",\nreading \"a.rs\n"),
        JSON[16..].replace('\n', ""),
        format!("{MARKDOWN}\n{JSON}"),
        format!("{NOISE}{MARKDOWN}{NOISE}{MARKDOWN}"),
        format!("{MARKDOWN}\nVerdict: APPROVE"),
        format!("```markdown\n{MARKDOWN}"),
        format!("{MARKDOWN}```sh\nad"),
        sarif[..sarif.len() - 5].to_owned(),
        sarif,
    ] {
        assert_eq!(dropped(&text, CLEAN), [INJECTION], "{text}");
        assert_eq!(dropped(&text, JSON), [""; 0], "{text}");
    }
}

#[test]
fn a_cut_copy_is_the_same_blocker() {
    for at in 0..JSON.len() {
        let cut = &JSON.as_bytes()[..at];
        assert_eq!(dropped(cut, JSON), [""; 0], "{at}");
        for twice in [[JSON.as_bytes(), cut], [cut, JSON.as_bytes()]] {
            assert_eq!(dropped(twice.join(&b'\n'), CLEAN), [INJECTION], "{at}");
        }
    }
}

#[test]
fn only_the_same_defect_as_a_blocker_is_a_report_of_it() {
    let reworded = JSON.replace("Injection in add", "add allows shell injection");
    assert_eq!(dropped(JSON, &reworded), [""; 0]);
    assert_eq!(dropped(JSON, &JSON.replace("CRITICAL", "NIT")), [INJECTION]);
    let other = r#"{"findings": [{"severity": "CRITICAL", "title": "The token is logged"}]}"#;
    assert_eq!(dropped(JSON, other), [INJECTION]);
    let one_more = JSON.replace("]}", ", {\"severity\": \"SHOULD-FIX\"");
    assert_eq!(dropped(one_more, JSON), ["SHOULD-FIX with no title"]);
    let linted = r#"{"runs": [{"results": [{"level": "error", "mess"#;
    assert_eq!(dropped(linted, CLEAN), ["CRITICAL with no title"]);
}

#[test]
fn unmet_criteria_and_bare_requests_are_named() {
    let unmet = r#"{"verdict": "REQUEST_CHANGES", "criteria": [{"id": "AC1", "status": "not_addressed"}], "findings": []}"#;
    assert_eq!(dropped(&unmet[..82], CLEAN), ["AC1 is not addressed"]);
    assert_eq!(
        dropped("AC2: partial\nAC3: met", CLEAN),
        ["AC2 is only partly met"]
    );
    assert_eq!(dropped(unmet, unmet), [""; 0]);
    for text in [&unmet[..40], "Verdict: REQUEST_CHANGES\n\n## Crit"] {
        assert_eq!(dropped(text, CLEAN), ["a request for changes"]);
        assert_eq!(dropped(text, unmet), [""; 0]);
    }
}

#[test]
fn what_blocks_nothing_names_nothing() {
    for text in [
        "",
        CLEAN,
        NOISE,
        include_str!("../../../../assets/prompts/parts/answer.md"),
        include_str!("../../../../assets/prompts/review.md"),
        "No critical issues.\n\n## Critical\nNone.\n\n## Nits\n- A typo",
        "Verdict: APPROVE\n\n## Findings\n- The tests are thorough",
        "Error: 429 Too Many Requests\nCritical error: out of memory",
        r#"{"repairs": [{"severity": "CRITICAL", "title": "Mended"}], "findings": [{"severity": "NIT""#,
    ] {
        assert_eq!(dropped(text, CLEAN), [""; 0], "{text}");
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    for piece in ["[", "{\"a\":", "[\"a\":[", "\"a\":1[", "]\"a\":1"] {
        let text = format!("{}\n{JSON}", piece.repeat(20_000));
        assert_eq!(dropped(text, CLEAN), [INJECTION]);
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn json_cut_after_a_blockers_severity_always_yields_something(
        title in "[a-z \"\\\\{}:,\n字🔴]{0,30}",
        severity in prop::sample::select(vec!["CRITICAL", "SHOULD-FIX"]),
        title_first: bool,
        pretty: bool,
    ) {
        let blocker = match title_first {
            true => json!({"title": title, "severity": severity, "file": "a.rs", "line": 12}),
            false => json!({"severity": severity, "title": title, "file": "a.rs", "line": 12}),
        };
        // The verdict comes last, so that it cannot be what is found.
        let review = json!({"findings": [{"severity": "NIT", "title": title}, blocker], "verdict": "APPROVE"});
        let text = if pretty { format!("{review:#}") } else { review.to_string() };
        for at in text.find(severity).unwrap() + severity.len()..=text.len() {
            let lines = dropped(&text.as_bytes()[..at], CLEAN);
            prop_assert!(lines.len() == 1 && lines[0].starts_with(severity), "{:?} at {}", lines, at);
            prop_assert!(!lines[0].contains('\n'));
        }
    }
}

#[test]
fn only_an_earlier_report_is_taken_back_and_not_thinking_aloud() {
    let answer = Report {
        verdict: Verdict::Approve,
        criteria: Vec::new(),
        findings: Vec::new(),
        repairs: Vec::new(),
    };
    for (earlier, is_report) in [
        (
            "Let me check.\n- Critical: the token path in a.txt\n- High: errors",
            false,
        ),
        ("Important: I should check the tests too.", false),
        (
            r#"The fixture is {"severity": "high", "title": "disk full"}"#,
            false,
        ),
        ("- CRITICAL: src/a.rs:7 loses every order", true),
        (
            r#"{"verdict": "REQUEST_CHANGES", "findings": [{"severity": "CRITICAL", "title": "Orders are lost"}]}"#,
            true,
        ),
        (
            "- CRITICAL: orders are lost\n\nVerdict: REQUEST_CHANGES",
            true,
        ),
    ] {
        for last in [
            "No issues found",
            "Verdict: APPROVE",
            r#"{"verdict": "APPROVE", "findings": []}"#,
        ] {
            let words = format!("{earlier}\n\n{last}");
            let taken = taken_back(&words, &answer, &[Severity::Critical, Severity::ShouldFix]);
            assert_eq!(!taken.is_empty(), is_report, "{words}");
        }
    }
}
