use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn at(place: &str, title: &str) -> Finding {
    let (file, line) = place.split_once(':').unwrap();
    let (title, detail) = title
        .split_once(". ")
        .map_or((title, None), |(title, detail)| {
            (title, Some(detail.into()))
        });
    Finding {
        severity: Severity::ShouldFix,
        title: title.into(),
        detail,
        file: Some(file.into()),
        line: line.parse().ok(),
        criterion: None,
    }
}

/// A defect of its own for each letter; a capital is CRITICAL.
fn lettered(letters: &str) -> Vec<Finding> {
    let finding = |letter: char| {
        let name = letter.to_lowercase();
        let severity = if letter.is_uppercase() {
            Severity::Critical
        } else {
            Severity::ShouldFix
        };
        Finding {
            severity,
            ..at(&format!("{name}.rs:5"), &format!("The {name} handle leaks"))
        }
    };
    letters.chars().map(finding).collect()
}

fn changed(file: &str, lines: std::ops::Range<u32>) -> Changes {
    Changes {
        files: [(file.to_owned(), vec![lines])].into(),
        ..Changes::default()
    }
}

#[derive(Default)]
struct Loop {
    reviews: Vec<Review>,
    dismissals: Dismissals,
}

impl Loop {
    fn of(rounds: &str) -> Self {
        let mut all = Self::default();
        for letters in rounds.split(' ') {
            all.add(lettered(letters.trim_matches('-')), &Changes::default());
        }
        all
    }

    /// The ids that the findings got.
    fn add(&mut self, findings: Vec<Finding>, changes: &Changes) -> Vec<u32> {
        let verdict = if findings.is_empty() {
            Verdict::Approve
        } else {
            Verdict::RequestChanges
        };
        let report = Report {
            verdict,
            criteria: Vec::new(),
            findings,
            repairs: Vec::new(),
        };
        let earlier: Vec<&Review> = self.reviews.iter().collect();
        let ids = earlier
            .iter()
            .flat_map(|review| &review.findings)
            .map(|tracked| tracked.id.0);
        let review = track(
            report,
            &earlier,
            Some(changes),
            FindingId(ids.max().unwrap_or(0) + 1),
        );
        self.reviews.push(review);
        self.latest()
            .findings
            .iter()
            .map(|tracked| tracked.id.0)
            .collect()
    }

    fn latest(&mut self) -> &mut Review {
        self.reviews.last_mut().unwrap()
    }

    fn grade(&mut self, id: &str, status: Grade) {
        self.latest().criteria.push(CriterionGrade {
            id: id.into(),
            status,
            evidence: None,
        });
    }

    fn all_counts(&self) -> Vec<RoundCounts> {
        let rounds: Vec<_> = self
            .reviews
            .iter()
            .map(|review| (review, &Severity::BLOCKING_BY_DEFAULT[..], &self.dismissals))
            .collect();
        count_rounds(&rounds)
    }

    fn counts(&self) -> RoundCounts {
        self.all_counts().pop().unwrap()
    }

    /// "kind: reason", and the rounds without a new low.
    fn trend(&self, repeat: Option<(u32, u32)>) -> (String, u32) {
        let all_counts = self.all_counts();
        let point = |(counts, round)| Point {
            round,
            counts,
            clean: counts.outcome == Outcome::Clean,
            follows_fix: true,
        };
        let points: Vec<Point> = all_counts.iter().zip(1..).map(point).collect();
        let Trend { kind, reason } = trend(&points, repeat);
        (
            format!("{}: {reason}", kind.name()),
            rounds_without_new_low(&points),
        )
    }
}

#[test]
fn a_tail_of_one_small_finding_a_round_is_not_thrash_until_it_goes_on() {
    let kind = |rounds: &str| {
        Loop::of(rounds)
            .trend(None)
            .0
            .split(':')
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!([kind("a b c"), kind("ab cde f g h")], ["unsettled"; 2]);
    assert_eq!(
        [kind("a b c d"), kind("a b C"), kind("a b cd")],
        ["churning"; 3]
    );
    assert_eq!([kind("a a a"), kind("a b a")], ["stuck", "oscillating"]);
}

#[test]
fn a_finding_that_survives_three_fixes_is_named_while_the_count_falls() {
    let said = |rounds: &str| Loop::of(rounds).trend(None).0;
    assert!(!said("abcd ab ae").contains("survived"));
    assert_eq!(
        said("abcd ab ae a"),
        "converging: Down from 4 to 1 blocking, a new low; F1 has survived 3 fixes"
    );
    assert!(said("abcd ab ae a a").ends_with("F1 has survived 4 fixes"));
    assert!(!said("abcd bcd abc ab a").contains("survived"));
}

#[test]
fn only_a_place_that_is_certainly_as_it_was_is_left_alone() {
    let mut changes = changed("src/a.rs", 5..7);
    changes.cuts.insert("src/a.rs".into(), vec![20]);
    changes.files.insert("logo.png".into(), Vec::new());
    let is_alone = |place| changes.leave_alone(&at(place, "x"));
    assert!(
        ["src/a.rs:4", "a.rs:7", "a.rs:21", "b.rs:5", "b.rs:"]
            .into_iter()
            .all(is_alone)
    );
    assert!(
        ![
            "src/a.rs:5",
            "a.rs:6",
            "a.rs:19",
            "a.rs:20",
            "a.rs:",
            "logo.png:1"
        ]
        .into_iter()
        .any(is_alone)
    );
    assert!(!changes.leave_alone(&Finding {
        file: None,
        ..at("b.rs:5", "x")
    }));
}

#[test]
fn each_trend_has_its_evidence() {
    for (rounds, expected, stalled) in [
        ("abc", "early: One review so far, with 3 blocking", 0),
        ("abc -", "clean: Nothing blocks in round 2", 0),
        (
            "abc ad",
            "converging: Down from 3 to 2 blocking, a new low",
            0,
        ),
        (
            "abc abde",
            "unsettled: 4 blocking in round 2, after 3 in round 1",
            1,
        ),
        (
            "abc abde e",
            "converging: Down from 3 to 1 blocking, a new low",
            0,
        ),
        (
            "abc abc abc",
            "stuck: F1, F2 and F3 have been open since round 1",
            2,
        ),
        (
            "abc def ghi",
            "churning: 6 of 6 blocking findings since round 1 were new",
            2,
        ),
        (
            "ab ac ad",
            "churning: 2 of 4 blocking findings since round 1 were new",
            2,
        ),
        (
            "abc ab ac ab",
            "oscillating: F2 returned in round 4, and 1 other came back too; F1 has survived 3 fixes",
            2,
        ),
        (
            "ab ac ab ad ab",
            "oscillating: F2 returned in rounds 3 and 5; F1 has survived 4 fixes",
            4,
        ),
    ] {
        assert_eq!(
            Loop::of(rounds).trend(None),
            (expected.to_owned(), stalled),
            "{rounds}"
        );
    }
}

#[test]
fn an_endless_supply_of_new_findings_is_churn_from_the_third_round() {
    let mut all = Loop::of("ab cd");
    for (letters, stalled) in ["efg", "hi", "jkl", "mn"].into_iter().zip(2..) {
        all.add(lettered(letters), &Changes::default());
        let (trend, rounds) = all.trend(None);
        assert!(
            trend.starts_with("churning") && rounds == stalled,
            "{trend}"
        );
    }
}

#[test]
fn a_repeated_tree_is_oscillation_before_any_further_review() {
    let (trend, _) = Loop::of("ab c").trend(Some((3, 1)));
    assert_eq!(
        trend,
        "oscillating: Round 3 put the code back as it was in round 1"
    );
}

#[test]
fn a_criterion_that_stays_unmet_is_stuck() {
    let mut all = Loop::default();
    for _ in 0..3 {
        all.add(Vec::new(), &Changes::default());
        all.grade("AC1", Grade::Partial);
    }
    assert_eq!(all.trend(None).0, "stuck: AC1 has been open since round 1");
}

#[test]
fn findings_on_the_last_fix_are_marked() {
    let mut all = Loop::of("a");
    all.add(
        vec![at("b.rs:11", "Off by one"), at("src/b.rs:12", "Wrong unit")],
        &changed("src/b.rs", 10..12),
    );
    let marks: Vec<bool> = all
        .latest()
        .findings
        .iter()
        .map(|tracked| tracked.on_fixed_lines)
        .collect();
    assert_eq!(marks, [true, false]);
}

#[test]
fn a_finding_that_vanishes_from_an_unchanged_file_is_unconfirmed() {
    let mut all = Loop::of("abc");
    let mut changes = changed("a.rs", 1..2);
    changes.renames.insert("c.rs".into(), "moved.rs".into());
    changes.files.insert("moved.rs".into(), Vec::new());
    all.add(Vec::new(), &changes);
    assert_eq!(
        (all.counts().resolved.len(), all.counts().unconfirmed),
        (3, vec![FindingId(2)])
    );
    all.dismissals
        .findings
        .insert(FindingId(2), Severity::ShouldFix);
    assert_eq!(all.counts().unconfirmed, []);
}

#[test]
fn a_cosmetic_change_confirms_no_fix() {
    for file in [
        Some("src/a.rs"),
        Some("a.rs"),
        Some("src"),
        Some("old.rs"),
        None,
    ] {
        for cosmetic in [true, false] {
            let mut all = Loop::default();
            let mut findings = lettered("A");
            findings[0].file = file.map(String::from);
            all.add(findings, &Changes::default());
            let mut changes = changed("src/a.rs", 1..2);
            changes.renames.insert("old.rs".into(), "src/a.rs".into());
            changes.cosmetic.extend(cosmetic.then(|| "src/a.rs".into()));
            all.add(Vec::new(), &changes);
            assert_eq!(
                all.counts().unconfirmed.len(),
                usize::from(cosmetic),
                "{file:?}"
            );
        }
    }
}

#[test]
fn a_blocker_demoted_in_an_unchanged_file_is_unconfirmed() {
    let mut all = Loop::of("ABC");
    let mut demoted = lettered("abc");
    demoted[0].severity = Severity::Nit;
    demoted[1].severity = Severity::Nit;
    all.add(demoted, &changed("a.rs", 1..2));
    assert_eq!(all.latest().unconfirmed, [FindingId(2), FindingId(3)]);
    assert_eq!(all.counts().unconfirmed, [FindingId(2)]);
    assert_eq!(all.counts().resolved, []);
}

#[test]
fn at_the_same_spot_one_telling_word_is_enough() {
    let injection = "SQL injection in search query";
    let concatenated = "User input is concatenated into the SQL statement";
    for (before, place, after, same) in [
        (injection, "a.py:11", concatenated, true),
        (injection, "a.py:13", concatenated, false),
        (injection, "b.py:10", concatenated, false),
        (injection, "a.py:10", "The cursor is never closed", false),
        (
            "Quotes are not escaped",
            "a.py:10",
            "A double quote produces invalid CSV",
            true,
        ),
        (
            "No null check on the owner",
            "a.py:10",
            "No bounds check on the index",
            false,
        ),
        (
            "`load` leaks a socket on timeout",
            "a.py:10",
            "Dates from `load` lose their zone",
            false,
        ),
        (
            "F401: `os` imported but unused",
            "a.py:10",
            "E402: Module level import not at top",
            false,
        ),
    ] {
        let mut all = Loop::default();
        all.add(vec![at("a.py:10", before)], &Changes::default());
        let ids = all.add(vec![at(place, after)], &Changes::default());
        assert_eq!(ids == [1], same, "{place} {after}");
    }
}

#[test]
fn identity_survives_rewording_reordering_and_moving() {
    let mut all = Loop::default();
    let first = vec![
        at(
            "src/export.rs:41",
            "Quotes are not escaped. A field that holds a quote breaks the CSV row.",
        ),
        at(
            "src/export.rs:18",
            "Header written twice. Appending to a file repeats the header row.",
        ),
        at("src/export.rs:44", "File handle is never flushed"),
        at("src/上传.rs:7", "上传失败时没有重试"),
    ];
    all.add(first, &Changes::default());
    let second = vec![
        at(
            "src/csv.rs:30",
            "Duplicate header in append mode. The header row is written again to an existing file.",
        ),
        at("src/csv.rs:44", "Dates ignore the time zone"),
        at(
            "csv.rs:60",
            "Missing quote escaping in CSV fields. Embedded quotes corrupt the row.",
        ),
        at("src/上传.rs:9", "上传失败后不会重试"),
    ];
    let renames = [("src/export.rs".to_owned(), "src/csv.rs".to_owned())].into();
    assert_eq!(
        all.add(
            second,
            &Changes {
                renames,
                ..Changes::default()
            }
        ),
        [2, 5, 1, 4]
    );
}

#[test]
fn short_rewordings_match_at_the_same_place() {
    for (before, after, same) in [
        (
            "SQL injection in user lookup",
            "Query built by concatenation allows SQL injection",
            true,
        ),
        (
            "Retry loop has no backoff",
            "Retries happen immediately, without any backoff delay",
            true,
        ),
        (
            "Division by zero on empty list",
            "Empty input divides by zero",
            true,
        ),
        (
            "Password is logged in plain text",
            "Password comparison is not constant time",
            false,
        ),
        (
            "F1: Off by one at line 10",
            "F3: Off by one at line 14",
            true,
        ),
        ("Test 3 fails at random", "Test 4 fails at random", false),
        (
            "Missing timeout on request",
            "Missing test for the parser",
            false,
        ),
        (
            "Missing null check on user",
            "Missing bounds check on index",
            false,
        ),
    ] {
        let mut all = Loop::default();
        all.add(vec![at("a.rs:10", before)], &Changes::default());
        assert_eq!(
            all.add(vec![at("a.rs:14", after)], &Changes::default()) == [1],
            same,
            "{after}"
        );
    }
}

#[test]
fn a_linters_stock_message_is_told_apart_by_name_file_and_order() {
    let unused = |place, name| at(place, &format!("F401: `{name}` imported but unused"));
    let bare = |place| at(place, "E722: Do not use bare `except`");
    let mut all = Loop::default();
    all.add(
        vec![unused("a.py:1", "os"), bare("a.py:10"), bare("a.py:20")],
        &Changes::default(),
    );
    let second = vec![
        unused("a.py:1", "re"),
        unused("b.py:1", "os"),
        bare("a.py:30"),
        bare("a.py:20"),
    ];
    assert_eq!(all.add(second, &Changes::default()), [4, 5, 3, 2]);
    assert_eq!(all.add(vec![bare("a.py:29")], &Changes::default()), [3]);
}

#[test]
fn a_dismissal_holds_until_the_finding_is_graver() {
    let mut all = Loop::of("a - a");
    all.dismissals
        .findings
        .insert(FindingId(1), Severity::ShouldFix);
    assert_eq!(
        (all.counts().statuses, all.counts().outcome),
        (vec![FindingStatus::Dismissed], Outcome::Clean)
    );
    all.add(lettered("A"), &Changes::default());
    assert_eq!(
        (all.counts().open, all.counts().outcome),
        (vec![FindingId(1)], Outcome::Blocked)
    );
}

#[test]
fn an_unmet_criterion_counts_once() {
    let mut all = Loop::of("aB");
    all.latest().findings[0].finding.criterion = Some("AC1".into());
    all.grade("AC1", Grade::Partial);
    all.grade("AC2", Grade::NotAddressed);
    assert_eq!(
        (all.counts().blocking, all.counts().unmet),
        (3, vec!["AC2".to_owned()])
    );
    assert_eq!(all.counts().open, [FindingId(2), FindingId(1)]);
    all.dismissals.criteria.insert("AC2".into());
    assert_eq!(all.counts().blocking, 2);
}

#[test]
fn what_goes_to_the_human() {
    let outcome = |letters, verdict, grade, dismissed: bool| {
        let mut all = Loop::of(letters);
        all.latest().verdict = verdict;
        all.grade("AC1", grade);
        all.dismissals
            .criteria
            .extend(dismissed.then(|| "AC1".to_owned()));
        match all.counts().outcome {
            Outcome::Clean => "clean",
            Outcome::Blocked => "blocked",
            Outcome::NeedsHuman(_) => "human",
        }
    };
    assert_eq!(outcome("a", Verdict::Approve, Grade::Met, false), "blocked");
    assert_eq!(
        outcome("a", Verdict::NeedsDiscussion, Grade::Met, false),
        "human"
    );
    assert_eq!(
        outcome("-", Verdict::RequestChanges, Grade::Met, true),
        "human"
    );
    assert_eq!(
        outcome("-", Verdict::RequestChanges, Grade::Partial, true),
        "clean"
    );
    assert_eq!(
        outcome("-", Verdict::Approve, Grade::Unverifiable, false),
        "human"
    );
    assert_eq!(
        outcome("-", Verdict::Approve, Grade::Unverifiable, true),
        "clean"
    );
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn standings_add_up_and_no_id_is_given_twice(
        rounds in prop::collection::vec(prop::collection::vec(0..6usize, 0..6), 1..6),
        dismissed in 1..6u32,
    ) {
        let spell = |round: &Vec<usize>| round.iter().map(|at| &"abcdAB"[*at..=*at]).collect::<String>();
        let mut all = Loop::of(&rounds.iter().map(spell).collect::<Vec<_>>().join(" "));
        all.dismissals.findings.insert(FindingId(dismissed), Severity::ShouldFix);
        for (review, counts) in all.reviews.iter().zip(all.all_counts()) {
            let ids: std::collections::HashSet<_> = review.findings.iter().map(|tracked| tracked.id).collect();
            prop_assert_eq!(ids.len(), review.findings.len());
            let open = review.findings.iter().filter(|t| t.id.0 != dismissed || t.finding.severity == Severity::Critical);
            prop_assert_eq!(counts.new + counts.carried + counts.returned, open.count());
            prop_assert_eq!(counts.blocking, counts.open.len());
            prop_assert!(counts.resolved.iter().all(|id| !ids.contains(id)));
        }
    }
}
