//! Conflicts that lie ahead, as `list` and the dashboard show them.

use crate::harness::*;
use crate::pty::Terminal;

/// Each task runs its script on a file of 100 lines, and is ready.
fn with_tasks(project: &Project, scripts: &[(&str, &str)]) {
    for (id, script) in scripts {
        project.script("implement", script);
        project.run(id, "ready");
    }
}

fn project() -> Project {
    let project = Project::new();
    let lines: String = (1..=100).map(|n| format!("line {n}\n")).collect();
    project.commit("f", &lines);
    project
}

fn edit(line: u32) -> String {
    format!(r#"sed "s/^line {line}\$/$LOOPDECK_TASK/" f > g; mv g f"#)
}

/// "a>b,c" for each task that has any.
fn forecast(project: &Project) -> Vec<String> {
    let listed = project.loopdeck(&["list"]).exits(0);
    assert_eq!(listed.err, "");
    let one = |line: &str| {
        let others = line.split_once("will conflict with ")?.1.replace(' ', "");
        Some(format!("{}>{others}", line.split(' ').next()?))
    };
    listed.out.lines().filter_map(one).collect()
}

#[test]
fn tasks_in_one_file_conflict_only_where_their_lines_touch() {
    let project = project();
    for n in 1..=10 {
        with_tasks(&project, &[(&format!("t{n}"), &edit(n * 5))]);
    }
    assert_eq!(forecast(&project), [""; 0]);
    // The last starts from a base in which all the lines have moved.
    project
        .sh("(echo a; echo b; echo c; sed 's/^line 5$/base/' f) > g; mv g f; git commit -qam Move");
    with_tasks(&project, &[("last", &edit(51))]);
    assert_eq!(forecast(&project), ["t1>main", "t10>last", "last>t10"]);
}

#[test]
fn what_line_ranges_cannot_tell_is_merged() {
    let project = project();
    project.commit("log", "start\n");
    project.commit("old/a", "a\n");
    project.commit(".gitattributes", "log merge=union\n");
    let append = "echo $LOOPDECK_TASK >> log";
    with_tasks(
        &project,
        &[
            ("edit", &edit(1)),
            ("delete", "rm f"),
            ("one", append),
            ("two", append),
            ("add", "echo b > old/b"),
        ],
    );
    project.sh("git mv old new; git commit -qm Rename");
    assert_eq!(
        forecast(&project),
        ["edit>delete", "delete>edit", "add>main"]
    );
}

#[test]
fn a_forecast_that_git_cannot_finish_says_so() {
    let project = project();
    with_tasks(&project, &[("a", &edit(1)), ("b", &edit(1))]);
    project.sh(r#"id=$(git rev-parse 'loopdeck/b^{tree}'); rm -f .git/objects/$(echo $id | sed 's|..|&/|')"#);
    let listed = project.loopdeck(&["list"]).exits(0);
    listed.saying("the conflict forecast is incomplete");
    Terminal::dashboard(&project).sees("forecast incomplete");
}

#[test]
fn the_dashboard_sees_a_base_with_a_slash_move() {
    let project = project();
    project.sh("git switch -qc release/1.0");
    with_tasks(
        &project,
        &[("a", &edit(1)), ("b", &edit(9)), ("c", &edit(9))],
    );
    let mut terminal = Terminal::dashboard(&project);
    let conflicts = |id: &'static str| {
        move |screen: &vt100::Screen| {
            let contents = screen.contents();
            contents
                .lines()
                .any(|row| row.contains(id) && row.contains("▲ conflict"))
        }
    };
    terminal.until("b's conflict", conflicts("b    "));
    project.sh("sed 's/^line 1$/base/' f > g; mv g f; git commit -qam Move");
    terminal.until("a's conflict", conflicts("a    "));
}

#[test]
fn files_that_clash_by_kind_folder_or_mode_are_seen_between_tasks() {
    let project = project();
    project.commit("old/sub/a", "a\n");
    with_tasks(
        &project,
        &[
            ("move", "mv old new"),
            ("add", "echo b > old/b"),
            ("file", "echo u > util"),
            ("folder", "mkdir util; mv f util/f"),
            ("plain", "echo s > s.sh"),
            ("program", "echo s > s.sh; chmod +x s.sh"),
        ],
    );
    assert_eq!(
        forecast(&project).join(" "),
        "move>add add>move file>folder folder>file plain>program program>plain"
    );
}

#[test]
fn among_repeated_lines_the_forecast_is_what_a_merge_finds() {
    let project = Project::new();
    let text = |order: &str| -> String {
        let test = |name| {
            format!("#[test]\nfn {name}() {{\n    let p = setup();\n    p.run({name});\n}}\n\n")
        };
        order.chars().map(test).collect()
    };
    project.commit("f", &text("abcd"));
    let orders = [
        "bacd", "acdb", "dabc", "abdc", "bcd", "abd", "abc", "xabcd", "abycd", "abcdz",
    ];
    for order in orders {
        project.put("next", &text(order));
        with_tasks(&project, &[(order, "cp $T/next f")]);
    }
    let listed: serde_json::Value = serde_json::from_str(&project.ok(&["list", "--json"])).unwrap();
    for (task, id) in listed.as_array().unwrap().iter().zip(orders) {
        let by_git = project.sh(&format!(
            "for other in {}; do git merge-tree --write-tree loopdeck/{id} loopdeck/$other >/dev/null || echo $other; done",
            orders.join(" ")
        ));
        assert_eq!(
            task["conflicts"],
            serde_json::json!(Vec::from_iter(by_git.lines())),
            "{id}"
        );
    }
}
