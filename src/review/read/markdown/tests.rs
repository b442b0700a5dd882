use crate::review::{Report, read};

/// Name, expected outcome and text.
fn cases() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    include_str!("cases.txt")
        .split("\n=== ")
        .skip(1)
        .map(|case| {
            let (header, text) = case.split_once('\n').unwrap();
            let (name, expected) = header.split_once(" => ").unwrap();
            (name, expected, text)
        })
}

fn outcome(report: &Report) -> String {
    let findings = report
        .findings
        .iter()
        .map(|finding| &finding.severity.name()[..1]);
    let unmet = report
        .criteria
        .iter()
        .filter(|grade| grade.status.is_unmet())
        .map(|_| "U");
    let letters: String = findings.chain(unmet).collect();
    format!("{} {letters}", report.verdict.name())
        .trim()
        .to_owned()
}

#[test]
fn each_case_reads_as_expected() {
    let wrong: Vec<String> = cases()
        .filter_map(|(name, expected, text)| {
            let result = read(text.as_bytes(), &[]);
            let got = result.as_ref().map_or("unreadable".into(), outcome);
            (got != expected).then(|| format!("{name}: {got}, not {expected} {:?}", result.err()))
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    for (name, _, text) in cases() {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(
            read(windows.as_bytes(), &[]),
            read(text.as_bytes(), &[]),
            "{name}"
        );
    }
}

#[test]
fn a_cut_or_spliced_case_never_panics() {
    let texts: Vec<&str> = cases().map(|(_, _, text)| text).collect();
    for pair in texts.windows(2) {
        for (at, _) in pair[0].char_indices().step_by(13) {
            let spliced = format!("{}{}", &pair[0][..at], pair[1]);
            if let Ok(report) = read(spliced.as_bytes(), &[]) {
                assert!(
                    report
                        .findings
                        .iter()
                        .all(|finding| !finding.title.is_empty())
                );
            }
        }
    }
}

#[test]
fn a_finding_keeps_its_title_place_and_detail() {
    let text = "## Critical\n\n- **Unchecked index** (`./src/b.rs:3-9`): panics, which breaks AC2\n\
                - In lib/c.py, line 7, the file stays open. Close it.\n\n\
                - **[web/e.ts:8-9] [high]** — The cart is billed twice.\n\n\
                ## Warnings\n\n### WR-01: `Vec<u8>` is copied\n**File:** `my dir/d.rs:5`\n\nTwice.\n";
    let findings = read(text.as_bytes(), &[]).unwrap().findings;
    let seen: Vec<_> = findings
        .iter()
        .map(|f| (f.title.as_str(), f.place().unwrap()))
        .collect();
    let expected = [
        ("Unchecked index", "src/b.rs:3"),
        ("In lib/c.py, line 7, the file stays open", "lib/c.py:7"),
        ("The cart is billed twice", "web/e.ts:8"),
        ("`Vec<u8>` is copied", "my dir/d.rs:5"),
    ];
    assert_eq!(
        seen,
        expected.map(|(title, place)| (title, place.to_owned()))
    );
    assert_eq!(findings[0].criterion.as_deref(), Some("AC2"));
    assert_eq!(findings[3].detail.as_deref(), Some("Twice."));
}
