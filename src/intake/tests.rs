use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Draft, read_tasks, split_hint, without_front_matter};

const CLEAN: &str = "# Add retry\n\nRetry failed uploads.\n\n## Acceptance criteria\n\n\
                     - Retries `3` times\n- Logs each try\n\n## Notes\n\n- Not a criterion\n";

fn read(text: &str) -> Draft {
    read_tasks("task.md", text.as_bytes()).unwrap().remove(0)
}

fn error(name: &str, text: &str) -> String {
    read_tasks(name, text.as_bytes()).unwrap_err()
}

#[test]
fn plain_text_keeps_its_whole_first_line_as_the_title() {
    let line = format!("# {}", "long ".repeat(40));
    let draft = Draft::from_text(&format!("\n{line}\r\n- [ ] more\n"));
    assert_eq!(draft.title, line.trim());
    assert!(draft.text.ends_with("\n- [ ] more") && draft.criteria.is_empty());
}

#[test]
fn however_it_is_typed_the_task_is_the_same() {
    let heading = "## Acceptance criteria";
    let mut variants = vec![
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        format!("---\nname: Feature\nlabels: ''\n---\n<!-- Fill in\n- [ ] hint -->\n{CLEAN}"),
        CLEAN.replace("# Add retry", "Add retry\n========="),
        CLEAN.replace("# Add retry", "**Add retry**"),
        CLEAN.replace("# Add retry", "\x1b[1m# Add retry\x1b[0m"),
        CLEAN.replace("# Add retry", "---\ntitle: \"Add retry\"\n---"),
        CLEAN.replace(
            "- Logs each try",
            "\n- Logs each\n  try <!-- why? -->\n- <!-- more -->",
        ),
        CLEAN.replace("- Logs", "### Logging\n- Logs"),
        CLEAN.replace("\n\n", "\n"),
        CLEAN
            .replace(heading, "**Acceptance criteria**")
            .replace("## Notes", "**Remarks**"),
        CLEAN
            .replace(heading, "Acceptance criteria:")
            .replace("## Notes", "Remarks:"),
        CLEAN
            .replace(heading, "")
            .replace("- Retries", "- [ ] Retries")
            .replace("- Logs", "* [x] Logs"),
    ];
    for other in [
        "## ACCEPTANCE CRITERIA:",
        "### 2. ✅ Acceptance Criteria (required) ###",
        "##Acceptance criteria",
        "**Acceptance Criteria:**",
        "__Acceptance criteria__:",
        "Acceptance criteria\n---",
        "## Definition of done",
    ] {
        variants.push(CLEAN.replace(heading, other));
    }
    for bullet in [
        "* ", "+ ", "1. ", "1) ", "• ", "•\t", "– ", "- [ ] ", "-[x] ", "[ ] ", "☐ ", "    - ",
        "-\u{a0}",
    ] {
        variants.push(CLEAN.replace("\n- ", &format!("\n{bullet}")));
    }
    for variant in variants {
        let draft = read(&variant);
        assert_eq!(draft.title, "Add retry", "{variant}");
        assert_eq!(
            draft.criteria,
            ["Retries `3` times", "Logs each try"],
            "{variant}"
        );
        assert!(draft.text.contains("Retry failed uploads.") && !draft.text.contains("<!--"));
    }
}

#[test]
fn code_is_neither_a_comment_nor_a_criterion() {
    let text =
        "Strip `<!-- x -->`\n\n```md\n## Acceptance criteria\n- [ ] sample <!-- kept -->\n```";
    let draft = read(text);
    assert_eq!((draft.text.as_str(), draft.criteria.len()), (text, 0));
}

#[test]
fn details_join_their_criterion_and_nested_boxes_stand_alone() {
    let draft = read(
        "T\n## Acceptance criteria\n- Exports:\n  - CSV\n  - JSON\n- [ ] Docs\n  - [ ] Man page",
    );
    assert_eq!(draft.criteria, ["Exports: CSV; JSON", "Docs", "Man page"]);
}

#[test]
fn an_issue_forms_field_is_read_as_prose_unless_it_was_left_empty() {
    let form = |answer| {
        Draft::from_markdown(
            Some("Slow\x1b[2J"),
            &format!("### Acceptance criteria\n\n{answer}"),
        )
    };
    assert_eq!(
        form("It loads\nin a second.").criteria,
        ["It loads in a second."]
    );
    assert!(form("_No response_").criteria.is_empty());
    assert!(form("x").title == "Slow" && form("x").text.starts_with("Slow\n\n###"));
}

#[test]
fn prose_between_two_rules_is_not_front_matter() {
    let ruled = "---\nDo this first: read.\n---\nThen this.";
    assert_eq!(without_front_matter(ruled), ruled);
    assert_eq!(without_front_matter("+++\nname = 'a'\n+++\nBody"), "Body");
}

#[test]
fn a_toml_list_is_known_by_its_name_or_its_content() {
    let list = "# Backlog\n[[tasks]]\nid = 'a'\ntitle = 'First'\nbody = '- [ ] one'\ncriteria = ['two']\n\
                [[Task]]\ntext = 'Second'\nafter = 'a'\nred_base = true\nkey = 'k'";
    let drafts = read_tasks("backlog.TOML", list.as_bytes()).unwrap();
    assert_eq!(drafts, read_tasks("stdin", list.as_bytes()).unwrap());
    assert_eq!(drafts[0].text, "First\n\n- [ ] one");
    assert_eq!(drafts[0].criteria, ["one", "two"]);
    let second = Draft {
        after: vec!["a".into()],
        key: Some("k".into()),
        red_base: true,
        ..Draft::from_text("Second")
    };
    assert_eq!(drafts[1], second);
}

#[test]
fn a_bad_entry_is_named() {
    let first = "[[tasks]]\nid = 'a'\ntitle = 'A'\n[[tasks]]\n";
    for (second, expected) in [
        (
            "id = 'b'",
            "b.toml:4: task 2 has no `title`, `text` or `issue`",
        ),
        (
            "id = 'a'\ntext = 'B'",
            "b.toml:4: task 2 has the id \"a\", which task 1 has too",
        ),
        (
            "titel = 'B'",
            "b.toml:5: unknown key `tasks.2.titel`; did you mean `tasks.2.title`?",
        ),
        (
            "title = 3",
            "b.toml:5: `tasks.2.title` must be text in quotes, not 3",
        ),
    ] {
        assert_eq!(error("b.toml", &format!("{first}{second}")), expected);
    }
    assert!(error("stdin", "[[tasks]\ntitle = 'A'").starts_with("stdin:1: not valid TOML"));
    assert!(error("a.md", "<!-- only a hint -->\n").contains("holds no task"));
    assert!(error("a.md", "a\0b").contains("binary"));
}

#[test]
fn criteria_are_read_from_tables_and_single_lines() {
    for (text, criteria) in [
        (
            "## Done when\n| # | Criterion | State |\n|--|:-:|--|\n| 1 | a \\| b | open |",
            &["a | b"][..],
        ),
        (
            "## Done when\nId | Given | Then\n--|--|--\nAC-1 | no net | 3",
            &["no net; 3"],
        ),
        (
            "**Acceptance Scenarios**:\n\n1. One\n\n**Edge cases**\n- Two",
            &["One"],
        ),
        (
            "**Done when:** it loads\nat once\n\nMore.\n- Not this",
            &["it loads at once"],
        ),
        (
            "- [ ] One\n\nAcceptance criteria: two\nOwner: me",
            &["One", "two"],
        ),
        (
            "Done when: all of\n- One\n- Two\n\n- No",
            &["all of One; Two"],
        ),
        ("Acceptance criteria: none", &[]),
    ] {
        assert_eq!(read(&format!("# T\n\n{text}")).criteria, criteria, "{text}");
    }
}

#[test]
fn only_boxes_that_nothing_calls_criteria_suggest_splitting() {
    let hints = |name, text: &str| split_hint(name, text.as_bytes()).is_some();
    assert!(hints("a.md", "# Plan\n- [x] One\n- [ ] Two"));
    assert!(!hints("a.md", "# T\n## Done when\n- [ ] One"));
    assert!(!hints("a.toml", "[[tasks]]\ntext = '''T\n- [ ] One'''"));
}

#[test]
fn data_is_never_taken_as_prose() {
    for (name, text, message) in [
        ("stdin", "{\n  \"name\": \"shop\"\n}", "holds JSON"),
        ("a.md", "[{\"a\": 1}]", "holds JSON"),
        ("stdin", "{\"userStories\": [\n", "holds JSON"),
        ("a.json", "Add tags", "holds JSON"),
        ("a.YML", "Add tags", "holds YML"),
        ("a.csv", "id,title\n1,Add tags", "holds CSV"),
        (
            "stdin",
            "# Ours\ntasks:\n  - id: 1\n    title: Add tags",
            "holds YAML",
        ),
        ("stdin", "---\ntitle: Add tags\nstate: open", "holds YAML"),
        ("stdin", "[package]\nname = 'shop'", "holds TOML"),
        ("stdin", "<?xml version='1.0'?><a/>", "holds XML"),
    ] {
        assert!(error(name, text).contains(message), "{text}");
    }
    for (name, prose) in [
        ("stdin", "fix: a crash\n\n- on save\n- on load"),
        ("stdin", "# Slow\n\n- api: 3 s\n- ui: 2 s"),
        ("stdin", "---\ntitle: T\nby:\n  name: me\n---\n"),
        ("stdin", "[WIP] Add tags"),
        ("stdin", "{{name}} is not replaced"),
        ("a.md", "{\"a\": 1} is refused"),
    ] {
        assert_eq!(
            read_tasks(name, prose.as_bytes()).map(|it| it.len()),
            Ok(1),
            "{prose}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_gives_one_line_titles_and_criteria(
        text in r"(<!--|-->|---|\n|\n|```|`|\*\*|#|- |• |\[ \]|1\.|  |\t|é|\x1b|Acceptance criteria|\[\[tasks\]\]|=){0,30}"
    ) {
        for draft in read_tasks("stdin", text.as_bytes()).into_iter().flatten() {
            for line in draft.criteria.iter().chain([&draft.title]) {
                prop_assert!(!line.is_empty() && !line.contains(char::is_control), "{line:?}");
            }
        }
    }
}
