use super::*;
use crate::review::TrendKind;

/// One file for each review; a review is its findings' titles, and "?" is an unreadable one.
fn rounds_of(reviews: &[&str]) -> Vec<Round> {
    let folder = tempfile::tempdir().unwrap();
    let write = |(titles, number): (&&str, u32)| {
        let path = folder.path().join(format!("r{number}.md"));
        let items: String = titles
            .split(", ")
            .map(|title| format!("- {title}\n"))
            .collect();
        let text = if *titles == "?" {
            String::new()
        } else {
            format!("## Critical\n{items}")
        };
        std::fs::write(&path, text).unwrap();
        path
    };
    let mut rounds = rounds(&reviews.iter().zip(1..).map(write).collect::<Vec<_>>());
    for round in &mut rounds {
        round.file = format!("r{}.md", round.number);
    }
    rounds
}

#[test]
fn the_chart_shows_thrash_without_colour() {
    let rounds = rounds_of(&[
        "quotes not escaped, header written twice",
        "quotes not escaped, BOM on append",
        "?",
        "quotes not escaped, header written twice, dates lose their zone",
    ]);
    let screen = Screen {
        columns: 80,
        colour: false,
    };
    let expected = "\
! THRASH, oscillating: F2 returned in round 4

                 3   █ new
        2  2    ██   ▒ carried
       ██ ██    ▒▒   ▚ returned
       ██ ▒▒  ? ▚▚
      ─────────────
round   1  2  3  4

ROUND  VERDICT           BLOCKING  NEW  CARRIED  RETURNED  RESOLVED  FILE
    1  REQUEST_CHANGES          2    2        0         0         0  r1.md
    2  REQUEST_CHANGES          2    1        1         0         1  r2.md
    3  unreadable               ?    ?        ?         ?         ?  r3.md
    4  REQUEST_CHANGES          3    1        1         1         1  r4.md

FINDING        1 2 3 4
F1 CRITICAL    ● ○   ○  quotes not escaped
F2 CRITICAL    ● ✓   ↺  header written twice
F4 CRITICAL    · ·   ●  dates lose their zone
F3 CRITICAL    · ●   ✓  BOM on append

● new   ○ carried   ↺ returned   ✓ resolved
";
    assert_eq!(screen.chart(&rounds, &trend(&rounds)), expected);
}

#[test]
fn an_unreadable_last_file_is_neither_zero_nor_clean() {
    assert_eq!(
        trend(&rounds_of(&["a leak", "None."])).kind,
        TrendKind::Clean
    );
    let rounds = rounds_of(&["a leak", "None.", "?"]);
    assert_ne!(trend(&rounds).kind, TrendKind::Clean);
    let (first, last) = (round_json(&rounds[0]), round_json(&rounds[2]));
    assert_eq!(
        (&first["findings"][0]["id"], &first["findings"][0]["status"]),
        (&json!("F1"), &json!("new"))
    );
    assert_eq!(
        (&last["blocking"], &last["error"]),
        (&Value::Null, &json!("it is empty"))
    );
}
