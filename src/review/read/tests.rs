use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::review::tests::seeded;
use crate::review::{FindingId, FixOutcome, to_markdown, track};

const CLEAN: &str = r#"{"verdict": "APPROVE", "findings": []}"#;
const BLOCKED: &str = r#"{"verdict": "REQUEST_CHANGES",
 "criteria": [{"id": "ac1", "status": "partial", "evidence": "src/a.rs:12"}],
 "findings": [{"severity": "CRITICAL", "title": "Braces {} aren't escaped", "detail": "See \"x\".",
               "file": "./src/a.rs", "line": 12, "criterion": "AC-1"}]}"#;

fn ok(text: &str) -> Report {
    read(text.as_bytes(), &[]).unwrap_or_else(|cause| panic!("{cause}: {text}"))
}

fn cause(text: &str) -> String {
    read(text.as_bytes(), &[]).expect_err(text).to_string()
}

fn sarif(run: Value) -> String {
    json!({"version": "2.1.0", "runs": [run]}).to_string()
}

#[test]
fn json_reads_the_same_however_it_is_wrapped() {
    let bare = ok(BLOCKED);
    assert_eq!(bare.criteria[0].id, "AC1");
    assert_eq!(bare.findings[0].place().unwrap(), "src/a.rs:12");
    assert_eq!(bare.findings[0].criterion.as_deref(), Some("AC1"));
    let example = r#"{"verdict": "APPROVE | REQUEST_CHANGES | NEEDS_DISCUSSION", "findings": []}"#;
    let mut open = false;
    let curl = |c: char| {
        open ^= c == '"';
        match c {
            '"' if open => '“',
            '"' => '”',
            c => c,
        }
    };
    for text in [
        format!("```json\n{BLOCKED}\n```"),
        format!("I read `fn a() {{ b }}` and {{\"port\": 1}}.\n\n{BLOCKED}\n\nThat is all."),
        format!("\u{feff}\x1b[1m{}\x1b[0m", BLOCKED.replace('\n', "\r\n")),
        format!("{BLOCKED}\n{BLOCKED}"),
        format!("The format is {example}, so:\n{BLOCKED}"),
        BLOCKED.chars().map(curl).collect(),
    ] {
        assert_eq!(ok(&text), bare, "{text}");
    }
}

#[test]
fn a_missing_verdict_follows_from_the_findings() {
    let with =
        |severity| ok(&json!({"findings": [{"severity": severity, "title": "t"}]}).to_string());
    assert_eq!(with("major").verdict, Verdict::RequestChanges);
    assert_eq!(with("NIT").verdict, Verdict::Approve);
    let warning = sarif(json!({"results": [{"level": "warning", "message": {"text": "t"}}]}));
    let lenient = read_under(warning.as_bytes(), &[], &[Severity::Critical]).unwrap();
    assert_eq!(lenient.verdict, Verdict::Approve);
}

#[test]
fn json_cut_anywhere_is_unreadable_even_after_a_clean_example() {
    for at in 1..BLOCKED.len() {
        let cut = &BLOCKED[..at];
        assert!(cause(&format!("{cut}\n")).contains("cut off"), "{cut}");
        assert!(cause(&format!("For example {CLEAN}. Mine:\n{cut}")).contains("cut off"));
        cause(&format!("For example {CLEAN}. Mine:\n```json\n{cut}\n```"));
    }
}

#[test]
fn doubtful_json_is_unreadable_with_its_cause() {
    let blocker = r#"{"severity": "CRITICAL", "title": "t"}"#;
    for (text, expected) in [
        (" \n".to_owned(), "empty"),
        ("a\0b\0\0".to_owned(), "UTF-16"),
        (" ".repeat(MAX_REVIEW_BYTES + 1), "4 MiB"),
        (format!("{CLEAN}\n{BLOCKED}"), "two reviews"),
        (format!("{BLOCKED}\n{CLEAN}"), "two reviews"),
        (
            format!("Verdict: REQUEST_CHANGES\n\n{CLEAN}"),
            "contradicts",
        ),
        (
            format!("## Critical\n- the token is logged\n\n{CLEAN}"),
            "token is logged",
        ),
        (format!("{CLEAN}\n{blocker}"), "outside"),
        (format!(r#"{{"review": {BLOCKED}}}"#), "outside"),
        (
            format!(r#"{{"findings": [{blocker}], "findings": []}}"#),
            "duplicate",
        ),
        (
            format!(r#"{{"findings": [], "issues": [{blocker}]}}"#),
            "\"issues\"",
        ),
        (
            r#"{"findings": [], "error": "no key"}"#.to_owned(),
            "no key",
        ),
        (r#"{"verdict": "APPROVE"}"#.to_owned(), "findings"),
        (
            r#"{"verdict": "APPROVE", "findings": null}"#.to_owned(),
            "not valid",
        ),
        (
            r#"{"verdict": "A | B | C", "findings": []}"#.to_owned(),
            "example",
        ),
        (CLEAN.replace("APPROVE", "MAYBE"), "verdict"),
        (CLEAN.replace('"', "'"), "damaged"),
        (BLOCKED.replace("CRITICAL", "S2"), "severity"),
        (BLOCKED.replace("partial", "so-so"), "status"),
        (BLOCKED.replace("}]}", "},]}"), "not valid"),
    ] {
        assert!(
            cause(&text).contains(expected),
            "{expected}: {}",
            cause(&text)
        );
    }
}

#[test]
fn json_that_reports_failure_or_refusal_is_not_clean() {
    let beside_approval = |key: &str| CLEAN.replace('}', &format!(", {key}}}"));
    for (text, expected) in [
        (
            r#"{"status": "error", "findings": []}"#.to_owned(),
            "status",
        ),
        (
            r#"{"approved": false, "findings": []}"#.to_owned(),
            "approved",
        ),
        (
            r#"{"note": "it is wrong", "findings": [{"severity": "NIT", "title": "t"}]}"#
                .to_owned(),
            "it is wrong",
        ),
        (
            "It drops data.\n\n{\"findings\": []}".to_owned(),
            "no verdict",
        ),
        (
            format!("No files to check.\n{}", sarif(json!({"results": []}))),
            "no verdict",
        ),
        (format!("Do not merge this.\n\n{CLEAN}"), "contradicts"),
        (
            format!("I could not finish the review. It would be:\n{CLEAN}"),
            "contradicts",
        ),
        (
            beside_approval(r#""decision": "REQUEST_CHANGES""#),
            "decision",
        ),
        (
            beside_approval(r#""review": {"issues": ["it drops data"]}"#),
            "review",
        ),
    ] {
        assert!(cause(&text).contains(expected), "{}", cause(&text));
    }
}

#[test]
fn harmless_keys_and_quotations_leave_json_clean() {
    for text in [
        CLEAN.replace(
            '}',
            r#", "error": "none", "summary": "fine", "issues": {"high": 0}}"#,
        ),
        CLEAN.replace('}', r#", "error": null}"#),
        format!("The setting `{{\"severity\": \"high\"}}` parses.\n\n{CLEAN}"),
        format!("My answer is `{CLEAN}`."),
        "No issues found.\n\n```json\n{\"findings\": []}\n```".to_owned(),
    ] {
        assert_eq!(ok(&text), ok(CLEAN), "{text}");
    }
}

#[test]
fn a_criterion_that_the_task_lacks_is_dropped_if_met_and_else_unreadable() {
    let graded = |status: &str, criteria: &[String]| {
        let grades = json!([{"id": "AC1", "status": "met"}, {"id": "AC3", "status": status}]);
        let answer = json!({"verdict": "APPROVE", "criteria": grades, "findings": []});
        read_under(
            answer.to_string().as_bytes(),
            criteria,
            &Severity::BLOCKING_BY_DEFAULT,
        )
    };
    let task = ["AC1".to_owned()];
    assert_eq!(graded("met", &task).unwrap().criteria.len(), 1);
    assert_eq!(graded("met", &[]).unwrap().criteria, []);
    for status in ["partial", "not_addressed", "unverifiable"] {
        assert!(
            graded(status, &task)
                .unwrap_err()
                .to_string()
                .contains("AC3")
        );
    }
}

#[test]
fn every_criterion_needs_a_grade_except_in_sarif() {
    let required = ["AC1".to_owned(), "AC2".to_owned()];
    let ungraded = Unreadable::Ungraded(vec!["AC2".into()]);
    assert_eq!(read(BLOCKED.as_bytes(), &required), Err(ungraded));
    let linted = read(sarif(json!({"results": []})).as_bytes(), &required).unwrap();
    let grades: Vec<Grade> = linted.criteria.iter().map(|grade| grade.status).collect();
    assert_eq!(
        (linted.verdict, grades),
        (Verdict::Approve, vec![Grade::Unverifiable; 2])
    );
}

#[test]
fn sarif_levels_rules_and_places() {
    let at = json!([{"physicalLocation": {"artifactLocation": {"uri": "file:///tmp/my%20tree/a.py"},
                                          "region": {"startLine": 3}}}]);
    let rules = json!([{"id": "R1", "defaultConfiguration": {"level": "error"},
                        "messageStrings": {"m": {"text": "{0} is unused"}}}]);
    let mut report = ok(&sarif(
        json!({"tool": {"driver": {"rules": rules}}, "results": [
            {"ruleId": "F401", "level": "error", "message": {"text": "`os` is unused"}, "locations": at},
            {"ruleIndex": 0, "message": {"id": "m", "arguments": ["x"]}},
            {"message": {"text": "no level"}},
            {"level": "note", "message": {"text": "a note"}},
            {"kind": "pass", "message": {"text": "passed"}},
            {"level": "error", "message": {"text": "silenced"}, "suppressions": [{"kind": "inSource"}]},
        ]}),
    ));
    let seen: Vec<String> = report
        .findings
        .iter()
        .map(|f| format!("{} {}", f.severity.name(), f.title))
        .collect();
    let expected = [
        "CRITICAL F401: `os` is unused",
        "CRITICAL R1: x is unused",
        "SHOULD-FIX no level",
        "NIT a note",
    ];
    assert_eq!(seen, expected);
    report.relative_to("/tmp/my");
    assert_eq!(report.findings[0].place().unwrap(), "/tmp/my tree/a.py:3");
    report.relative_to("/tmp/my tree/");
    assert_eq!(report.findings[0].place().unwrap(), "a.py:3");
}

#[test]
fn a_sarif_level_follows_overrides_extensions_and_kinds() {
    use Severity::{Critical, Nit, ShouldFix};
    let rules = |level| json!([{"id": "R1", "defaultConfiguration": {"level": level}}]);
    let tool = json!({"driver": {"rules": rules("note")}, "extensions": [{"name": "x", "rules": rules("error")}]});
    let set = |rule: Value, level| json!({"ruleConfigurationOverrides": [{"descriptor": rule, "configuration": {"level": level}}]});
    let raised = set(json!({"index": 0}), "error");
    let extension = json!({"index": 0, "toolComponent": {"index": 0}});
    let from = |at| json!({"ruleId": "R1", "provenance": {"invocationIndex": at}});
    for (invocations, mut result, expected) in [
        (json!([raised, {}]), from(0), Critical),
        (json!([raised, {}]), from(1), Nit),
        (json!([{}, raised]), json!({"ruleId": "R1/a"}), Critical),
        (
            json!([raised]),
            json!({"ruleId": "R1", "level": "warning"}),
            ShouldFix,
        ),
        (
            json!([set(json!({"id": "R2"}), "note")]),
            json!({"ruleId": "R2"}),
            Nit,
        ),
        (
            json!([set(json!({"id": "R2"}), "note"), {}]),
            json!({"ruleId": "R2"}),
            ShouldFix,
        ),
        (json!([]), json!({"rule": extension}), Critical),
        (
            json!([]),
            json!({"rule": {"id": "R1", "toolComponent": {"name": "x"}}}),
            Critical,
        ),
        (
            json!([set(extension.clone(), "warning")]),
            json!({"rule": extension}),
            ShouldFix,
        ),
        (json!([set(extension.clone(), "warning")]), from(0), Nit),
        (json!([]), json!({"kind": "review"}), Nit),
        (
            json!([]),
            json!({"kind": "review", "level": "error"}),
            Critical,
        ),
    ] {
        result["message"] = json!({"text": "t"});
        let text = sarif(json!({"tool": tool, "invocations": invocations, "results": [result]}));
        assert_eq!(ok(&text).findings[0].severity, expected, "{text}");
    }
}

#[test]
fn sarif_bases_and_doubled_braces() {
    let bases =
        json!({"SRC": {"uri": "src/", "uriBaseId": "ROOT"}, "ROOT": {"uri": "file:///tree/"}});
    for (base, file) in [("SRC", "/tree/src/a.py"), ("%UNKNOWN%", "a.py")] {
        let at =
            json!([{"physicalLocation": {"artifactLocation": {"uri": "a.py", "uriBaseId": base}}}]);
        let message = json!({"text": "{{0}} or {{{0}}} in {1} {", "arguments": ["{{x"]});
        let results = json!([{"message": message, "locations": at}]);
        let found = &ok(&sarif(
            json!({"originalUriBaseIds": bases, "results": results}),
        ))
        .findings[0];
        assert_eq!(found.title, "{0} or {{{x} in {1} {");
        assert_eq!(found.file.as_deref(), Some(file));
    }
}

#[test]
fn two_linters_in_a_row_add_up() {
    let one =
        sarif(json!({"results": [{"message": {"text": "t"}}], "invocations": [{"exitCode": 1}]}));
    let none = sarif(json!({"results": []}));
    assert_eq!(ok(&format!("{one}\n{none}\n{one}")).findings.len(), 2);
}

#[test]
fn a_linter_that_did_not_finish_is_not_a_zero() {
    let crash = json!([{"level": "error", "message": {"text": "bad rule"}}]);
    for text in [
        json!({"version": "2.1.0", "runs": []}).to_string(),
        sarif(json!({})),
        sarif(json!({"results": [], "invocations": [{"exitCode": 2}]})),
        sarif(json!({"results": [], "invocations": [{"executionSuccessful": false}]})),
        sarif(json!({"results": [], "invocations": [{"toolExecutionNotifications": crash}]})),
    ] {
        assert!(cause(&text).contains("did not finish"), "{text}");
    }
}

#[test]
fn the_schema_is_closed_and_complete() {
    for with_repairs in [false, true] {
        let text = schema(with_repairs);
        assert!(
            !text.contains('$') && !text.contains("\"default\""),
            "{text}"
        );
        let root: Value = serde_json::from_str(&text).unwrap();
        let fields = &root["properties"];
        assert_eq!(fields.get("repairs").is_some(), with_repairs);
        let finding = &fields["findings"]["items"];
        for (object, size) in [
            (&root, 3 + usize::from(with_repairs)),
            (&fields["criteria"]["items"], 3),
            (finding, 6),
        ] {
            let names: Value = object["properties"]
                .as_object()
                .unwrap()
                .keys()
                .cloned()
                .collect();
            assert_eq!(names.as_array().unwrap().len(), size);
            assert_eq!(object["required"], names);
            assert_eq!(object["additionalProperties"], false);
        }
        assert_eq!(
            finding["properties"]["line"]["type"],
            json!(["integer", "null"])
        );
        assert_eq!(finding["properties"]["title"]["type"], "string");
        for severity in finding["properties"]["severity"]["enum"]
            .as_array()
            .unwrap()
        {
            let answer = json!({"findings": [{"severity": severity, "title": "t", "line": null}]});
            assert_eq!(
                ok(&answer.to_string()).findings[0].severity.name(),
                severity
            );
        }
    }
}

#[test]
fn a_maker_may_end_with_fixes_and_lessons() {
    let message = r#"Done, as in {"fixes": []}.
```json
{"fixes": [{"id": "f1", "outcome": "Rejected", "reason": "by design"}, {"id": "ac2", "outcome": "fixed"},
           {"id": "F3", "outcome": "fixed | deferred"}], "lessons": ["Run\nthe tests", "", 3]}
```"#;
    let notes = read_fixes(message);
    let seen: Vec<_> = notes
        .iter()
        .map(|note| (note.id.as_str(), note.outcome))
        .collect();
    assert_eq!(
        seen,
        [("F1", FixOutcome::Rejected), ("AC2", FixOutcome::Fixed)]
    );
    assert_eq!(read_lessons(message), ["Run the tests"]);
    assert_eq!(read_fixes("All done. {\"fixes\": [{"), []);
}

/// Text made of the pieces that mean something to a reader.
fn tricky_text(pieces: usize) -> impl Strategy<Value = String> {
    const PIECES: &str = "\n,\n\n, ,## ,- ,1. ,> ,**,`,```,~~,|,|---|,[,],(,),: ,—,·,{,},\",“,”,\\,<b>,---,字,é,🔴,x,0,\
        CRITICAL,nit,None.,fixed,Verdict,APPROVE,Severity,Issue 1,AC1,met,a.rs:1,%,\"verdict\":,\"findings\":";
    let piece = prop::sample::select(PIECES.split(',').collect::<Vec<_>>());
    prop::collection::vec(piece, 1..pieces).prop_map(|pieces| pieces.concat())
}

fn tricky_finding() -> impl Strategy<Value = Finding> {
    let severity = prop::sample::select(vec![
        Severity::Critical,
        Severity::ShouldFix,
        Severity::Nit,
        Severity::Question,
    ]);
    (
        severity,
        tricky_text(6),
        prop::option::of(tricky_text(20)),
        prop::option::of(tricky_text(3)),
    )
        .prop_map(|(severity, title, detail, file)| Finding {
            severity,
            title,
            detail,
            file,
            line: Some(1),
            criterion: None,
        })
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_reader_panics(text in tricky_text(60), bytes in prop::collection::vec(any::<u8>(), 0..60)) {
        for input in [text.as_bytes(), &bytes] {
            if let Err(cause) = read(input, &[]) {
                prop_assert!(!cause.to_string().contains(char::is_control));
            }
        }
        prop_assert!(read_fixes(&text).is_empty() && read_lessons(&text).is_empty());
    }

    #[test]
    fn our_markdown_reads_back_with_the_same_counts(
        mut findings in prop::collection::vec(tricky_finding(), 0..4),
        repairs in prop::collection::vec(tricky_finding(), 0..2),
        status in prop::sample::select(vec![Grade::Met, Grade::Partial, Grade::NotAddressed, Grade::Unverifiable]),
        verdict in prop::sample::select(vec![Verdict::Approve, Verdict::RequestChanges, Verdict::NeedsDiscussion]),
        evidence in tricky_text(6),
    ) {
        findings.sort_by_key(|finding| finding.severity);
        let criteria = vec![CriterionGrade { id: "AC1".into(), status, evidence: Some(evidence) }];
        let report = Report { verdict, criteria, findings, repairs };
        let page = to_markdown(&track(report.clone(), &[], None, FindingId(1)));
        let counts = |report: &Report| {
            let severities: Vec<Severity> = report.findings.iter().map(|finding| finding.severity).collect();
            (report.verdict, report.criteria[0].status, severities, report.repairs.len())
        };
        prop_assert_eq!(read(page.as_bytes(), &[]).map(|back| counts(&back)), Ok(counts(&report)), "{}", page);
    }
}
