use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::Backlog;
use crate::intake::Draft;

const PRD: &str = include_str!("../../../tests/fixtures/backlogs/prd.json");
const TASKS: &str = include_str!("../../../tests/fixtures/backlogs/tasks.json");
const BEADS: &str = include_str!("../../../tests/fixtures/backlogs/issues.jsonl");
const SPEC_KIT: &str = include_str!("../../../tests/fixtures/backlogs/spec-kit.md");
const KIRO: &str = include_str!("../../../tests/fixtures/backlogs/kiro.md");

fn read(name: &str, text: &str) -> Backlog {
    Backlog::read(name, text.as_bytes(), true, None)
        .unwrap()
        .unwrap()
}

/// The tasks that have been added, by key.
#[derive(Default)]
struct Store {
    tasks: BTreeMap<String, Draft>,
    notes: String,
}

impl Store {
    /// Each new task as "title (priority) < what it waits for".
    fn add(&mut self, backlog: &Backlog) -> Result<Vec<String>, String> {
        let earlier = |key: &str| Some(self.tasks.get(key)?.text.clone());
        let (mut drafts, notes) = backlog.plan("here", earlier)?;
        self.notes = notes.join("\n");
        drafts.retain(|it| !self.tasks.contains_key(it.key.as_ref().unwrap()));
        self.tasks.extend(
            drafts
                .iter()
                .map(|it| (it.key.clone().unwrap(), it.clone())),
        );
        let line = |draft: &Draft| {
            let after = draft
                .after_keys
                .iter()
                .map(|key| format!(" < {}", self.tasks[key].title));
            format!(
                "{} ({}){}",
                draft.title,
                draft.priority,
                String::from_iter(after)
            )
        };
        Ok(drafts.iter().map(line).collect())
    }

    fn add_text(&mut self, text: &str) -> Vec<String> {
        self.add(&read("stdin", text)).unwrap()
    }

    fn task(&self, title: &str) -> &Draft {
        self.tasks.values().find(|it| it.title == title).unwrap()
    }
}

fn stories(stories: &[(u32, &str, &[u32])]) -> String {
    let stories = stories
        .iter()
        .map(|(id, title, after)| json!({"id": id, "title": title, "dependsOn": after}));
    json!({"userStories": Vec::from_iter(stories)}).to_string()
}

fn backlog_md(id: &str, status: &str, more: &str) -> Backlog {
    let text = format!(
        "---\nid: {id}\ntitle: Fix #1: {id}\nstatus: {status}\nassignee: @me\ncreated_date: '2026-01-02'\n{more}\n---\n\n## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [x] #1 It saves\n- [ ] #2 #7 is gone\n"
    );
    read("a.md", &text)
}

#[test]
fn ralph() {
    let mut store = Store::default();
    assert_eq!(
        store.add_text(PRD),
        ["Add tags (1)", "Filter by tag (-1) < Add tags"]
    );
    assert_eq!(store.notes, "left out 1 item: 1 done");
    let task = store.task("Add tags");
    assert_eq!(task.criteria, ["A note has tags", "Tags are lower case"]);
    for words in ["labels a note", "slug code", "sorted by tag"] {
        assert!(task.text.contains(words), "{words}");
    }
    let bare = r#"[{"description": "Old", "passes": true}, {"description": "New", "steps": ["Open it"], "passes": false, "priority": "soon"}]"#;
    assert_eq!(store.add_text(bare), ["New (0)"]);
    assert_eq!(store.task("New").criteria, ["Open it"]);
    assert!(store.notes.ends_with("taken as 0: soon"));
}

#[test]
fn task_master_has_one_tag_read_and_its_subtasks_kept_in_their_task() {
    let mut store = Store::default();
    assert_eq!(
        store.add_text(TASKS),
        ["Add tags (1)", "Filter by tag (-1) < Add tags"]
    );
    assert_eq!(
        store.notes,
        "read the tag master, and not search; FILE#TAG reads another\n\
         left out 3 items: 1 deferred, 1 done, 1 waiting for one that is left out"
    );
    let task = store.task("Add tags");
    assert_eq!(task.criteria, ["A note has tags", "Tags are lower case"]);
    assert!(task.text.ends_with("Write the form\n\nOne field.") && !task.text.contains("Make the"));

    let legacy = serde_json::from_str::<serde_json::Value>(TASKS).unwrap()["master"].to_string();
    assert!(store.add_text(&legacy).is_empty());
    let tagged = |tag| Backlog::read("t.json", TASKS.as_bytes(), false, Some(tag));
    assert_eq!(
        store.add(&tagged("search").unwrap().unwrap()).unwrap(),
        ["Index notes (0)"]
    );
    assert!(
        tagged("serch")
            .unwrap_err()
            .ends_with("there are: search, master")
    );
}

#[test]
fn a_task_master_file_is_the_same_item_in_either_form() {
    let text = "# Task ID: 6\n# Title: Sort tags\n# Status: pending\n# Dependencies: 1, 2.2\n# Priority: high\n\
                # Description: By name.\n# Details:\nNo locale.\n\n# Test Strategy:\nA comes first.\n\n# Subtasks:\n## 1. Compare [pending]\n";
    let markdown = "# Task ID: 6\n\n**Title:** Sort tags\n\n**Status:** pending\n\n**Dependencies:** 9 ✓, 2 ⧖\n\n**Priority:** high\n\n\
                    **Description:** By name.\n\n**Test Strategy:**\n\nA comes first.\n\n## Subtasks\n\n### 6.1. Compare\n\n**Status:** done\n";
    for (name, text) in [("task_006.txt", text), ("task_006.md", markdown)] {
        let mut store = Store::default();
        store.add_text(TASKS);
        let beside = read(
            "task_001.txt",
            "# Task ID: 1\n# Title: Store notes\n# Status: done\n",
        );
        let backlog = Backlog::of_files(Some(read(name, text)), vec![beside], None).unwrap();
        assert_eq!(store.add(&backlog).unwrap(), ["Sort tags (1) < Add tags"]);
        let task = store.task("Sort tags");
        assert_eq!(task.criteria, ["A comes first."]);
        assert!(task.text.starts_with("Sort tags\n\nBy name.") && task.text.contains("Compare"));
    }
    assert_eq!(read("dir/task_006_my_tag.txt", text).name, "my_tag");
}

#[test]
fn an_epic_passes_its_dependencies_down_and_stands_for_its_children() {
    let mut store = Store::default();
    assert_eq!(
        store.add_text(BEADS),
        [
            "Add tags (2) < Store notes",
            "Filter by tag (-2) < Store notes",
            "Store notes (0)",
            "Announce tags (0) < Add tags < Filter by tag < Store notes"
        ]
    );
    assert_eq!(
        store.notes,
        "left out 4 items: 2 done, 1 of beads' own records, 1 only grouping others"
    );
    let task = store.task("Add tags");
    assert!(task.criteria == ["A note has tags"] && task.text.contains("sorted by tag"));

    let deferred = BEADS.replacen("\"open\"", "\"deferred\"", 1);
    assert_eq!(Store::default().add_text(&deferred), ["Store notes (0)"]);
}

#[test]
fn backlog_md_files_are_settled_by_those_beside_them() {
    let files = || {
        vec![
            backlog_md("BACK-1", "Done", ""),
            backlog_md("BACK-2", "To Do", "dependencies: []"),
            backlog_md(
                "BACK-2.01",
                "'In Progress'",
                "parent_task_id: task-2\npriority: high",
            ),
            backlog_md(
                "BACK-3",
                "To Do",
                "dependencies:\n  - task-1\n  - task-2.1 # first",
            ),
        ]
    };
    let one = |place| Backlog::of_files(Some(files().remove(place)), files(), None).unwrap();
    let mut store = Store::default();
    assert!(
        store
            .add(&one(3))
            .unwrap_err()
            .contains("BACK-2.01, which is open")
    );
    assert!(store.add(&one(0)).unwrap().is_empty());
    assert_eq!(store.add(&one(2)).unwrap(), ["Fix #1: BACK-2.01 (1)"]);
    assert_eq!(
        store
            .add(&Backlog::of_files(None, files(), None).unwrap())
            .unwrap(),
        [
            "Fix #1: BACK-2 (0) < Fix #1: BACK-2.01",
            "Fix #1: BACK-3 (0) < Fix #1: BACK-2.01"
        ]
    );
    assert_eq!(
        store.task("Fix #1: BACK-3").criteria,
        ["It saves", "#7 is gone"]
    );
}

#[test]
fn a_numbered_list_runs_in_its_order() {
    let mut store = Store::default();
    assert_eq!(
        store.add_text(SPEC_KIT),
        [
            "Add a linter (0)",
            "Add a formatter (0)",
            "Add tags (1) < Add a linter < Add a formatter",
            "Filter by tag (depends on T002, T005) (1) < Add a linter < Add tags"
        ]
    );
    assert_eq!(
        store.notes,
        "left out 3 items: 2 done, 1 outside the numbered plan"
    );
    let mut store = Store::default();
    assert_eq!(
        store.add_text(KIRO),
        [
            "Add tags (0)",
            "Test tags (0) < Add tags",
            "Filter by tag (0) < Test tags",
            "Test the filter (0) < Filter by tag"
        ]
    );
    assert!(
        store
            .task("Add tags")
            .text
            .contains("\n- Keep them in a table\n- _Requirements: 2.1_")
    );
    let renumbered = KIRO
        .replace("- [ ] 3. ", "- [ ] 3. Rename tags\n- [ ] 4. ")
        .replace("3.1", "4.1");
    assert_eq!(store.add_text(&renumbered), ["Rename tags (0) < Test tags"]);
}

#[test]
fn a_stated_dependency_overrules_the_order_of_the_list() {
    let list = "- [ ] T001 A\n  - **Depends on**: T002\n- [ ] T002 B";
    assert_eq!(Store::default().add_text(list), ["A (0) < B", "B (0)"]);
}

#[test]
fn any_other_list_gives_independent_tasks() {
    let mut store = Store::default();
    let list = "# Soon\n* [ ] 404 page\n  for guests\n  - [x] Draw it\n  - [ ] Link home\n* [x] Old\n  - [ ] Rest\n\
                * [-] Dropped\n* [ ] ~~Struck~~\n\nA remark.\n- Group\n  - [ ] Test\n  - [ ] Test\n<!--\n- [ ] Hidden\n-->";
    assert_eq!(
        store.add_text(list),
        ["404 page for guests (0)", "Test (0)", "Test (0)"]
    );
    assert_eq!(store.task("404 page for guests").criteria, ["Link home"]);
    assert_eq!(
        store.add_text("1. One\n   - detail\n2. Two"),
        ["One (0)", "Two (0)"]
    );
    let long = "word ".repeat(50);
    store.add_text(&format!("- [ ] {long}"));
    assert!(
        store
            .tasks
            .values()
            .any(|it| it.title.ends_with('…') && it.text.contains(long.trim()))
    );
}

#[test]
fn adding_again_adds_only_what_is_new() {
    let mut store = Store::default();
    store.add_text(&stories(&[(1, "A", &[]), (2, "B", &[1])]));
    let grown = stories(&[(3, "C", &[2]), (1, "A", &[]), (2, "Renamed", &[1])]);
    assert_eq!(store.add_text(&grown), ["C (0) < B"]);
    assert_eq!(store.add_text(&stories(&[(4, "D", &[3])])), ["D (0) < C"]);

    let other = stories(&[(1, "A", &[]), (2, "Y", &[1]), (3, "Z", &[])]);
    assert_eq!(store.add_text(&other), ["A (0)", "Y (0) < A", "Z (0)"]);
    assert!(store.notes.contains("a new backlog"));
    assert!(store.add_text(&other).is_empty() && store.add_text(&grown).is_empty());
}

#[test]
fn a_fault_is_named() {
    for (text, message) in [
        (
            stories(&[(1, "A", &[7])]),
            "\"A\" depends on 7, which is not in the backlog",
        ),
        (BEADS.replacen("n-b", "n-x", 1), "depends on n-x"),
        ("- [ ] T001 A (depends on T009)".into(), "depends on T009"),
        (
            stories(&[(1, "A", &[]), (1, "B", &[])]),
            "two open items have the id 1",
        ),
        (
            stories(&[(1, "A", &[]), (2, "", &[])]),
            "item 2 has no `title`",
        ),
        (stories(&[]), "holds no task"),
        (
            PRD.replace("true", "\"yes\""),
            "item 1 has `passes` set to \"yes\"",
        ),
        (
            format!("{BEADS}<<<<<<< HEAD"),
            "not valid JSON: expected value at line 10",
        ),
        ("Only prose.".into(), "no list for --split"),
    ] {
        let read = Backlog::read("stdin", text.as_bytes(), true, None);
        let fault = read
            .and_then(|it| Store::default().add(&it.unwrap()))
            .unwrap_err();
        assert!(fault.contains(message), "{fault}");
    }
}

#[test]
fn what_only_looks_like_a_backlog_is_none() {
    for text in [
        r#"{"version": "2.0.0", "tasks": [{"label": "build"}]}"#,
        r#"[{"id": "1", "title": "A", "status": "open"}]"#,
        "{\"level\": \"info\", \"status\": 200}\n{\"level\": \"warn\"}",
        "---\nid: rfc-1\ntitle: A\nstatus: draft\n---\nText",
        KIRO,
    ] {
        assert_eq!(
            Backlog::read("stdin", text.as_bytes(), false, None),
            Ok(None),
            "{text}"
        );
    }
}

#[test]
fn however_it_was_saved_the_backlog_is_the_same() {
    assert_eq!(
        read("a", &SPEC_KIT.replace(' ', "\u{a0}")),
        read("a", SPEC_KIT)
    );
    assert_eq!(read("a", &PRD.replace(": 1,", ": 1.0,")), read("a", PRD));
    for text in [
        PRD,
        TASKS,
        BEADS,
        SPEC_KIT,
        KIRO,
        "# Task ID: 1\n# Title: A\n",
    ] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [windows.as_bytes(), &wide] {
            assert_eq!(
                Backlog::read("stdin", bytes, true, None),
                Ok(Some(read("stdin", text)))
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_list_is_added_once(
        text in r"(\n(  )?- \[[ x-]\] |\n|# |  |T01 |1\. |1\.1 |\[P\] |a|A|é|```|depends on T01){0,30}"
    ) {
        let mut store = Store::default();
        if let Ok(Some(backlog)) = Backlog::read("a.md", text.as_bytes(), true, None)
            && let Ok(added) = store.add(&backlog)
        {
            prop_assert_eq!(added.len(), store.tasks.len());
            prop_assert_eq!(store.add(&backlog), Ok(Vec::new()));
        }
    }
}
