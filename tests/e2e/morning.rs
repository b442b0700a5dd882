//! Coming back to the dashboard, for one repository or for all.

use serde_json::{Value, json};

use crate::harness::*;
use crate::pty::Terminal;

fn lacks(terminal: &mut Terminal, text: &str) {
    terminal.until(&format!("no {text}"), |screen| {
        !screen.contents().contains(text)
    });
}

#[test]
fn the_night_is_summed_up_and_what_has_ended_folds_away() {
    let project = Project::new();
    project.script(
        "implement",
        "[ $LOOPDECK_TASK = stuck ] || echo a > $LOOPDECK_TASK.txt",
    );
    project.run("old", "ready");
    Terminal::dashboard(&project)
        .sees("So far: 0 landed, 1 ready")
        .types("q")
        .exits(0);
    project.run("fresh", "ready");
    project.run("stuck", "attention no-change");
    project.run("done", "ready");
    project.ok(&["approve", "done"]);

    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees(": 1 landed, 1 ready, 1 stopped")
        .sees("!*stuck")
        .sees("●*fresh")
        .sees("● old");
    lacks(terminal.sees("z shows 1 ended"), "done");
    terminal
        .types("z")
        .sees("✓*done")
        .sees("! stuck")
        .sees("●*fresh")
        .types("q")
        .exits(0);
    let mut terminal = Terminal::dashboard(&project);
    lacks(terminal.sees("● fresh"), "landed");
}

#[test]
fn a_landing_that_waits_shows_its_place() {
    let project = Project::new();
    project.script("implement", "echo a > $LOOPDECK_TASK.txt");
    for id in ["one", "two", "three"] {
        project.run(id, "ready");
    }
    project.hook(
        "pre-commit",
        r#"touch "$T/landing"; while [ ! -e "$T/go" ] && [ -d "$T" ]; do sleep 0.02; done"#,
    );
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .types("*a")
        .sees("Land 3 tasks?")
        .confirms()
        .sees("2nd in line")
        .sees("3rd in line");
    assert_says(&project.ok(&["list"]), "3rd in line to land on main");
    project.put("go", "");
    project.settles("three", "merged");
}

#[test]
fn text_that_is_typed_ahead_lands_nothing() {
    let project = Project::new();
    project.run("one", "ready");
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("Clean after")
        .types("ay")
        .sees("as fast as typing")
        .types("n");
    lacks(&mut terminal, "Land one");
    terminal
        .types("d")
        .sees("one implement 1")
        .pauses()
        .types("ay")
        .sees("typing");
    terminal.signal(rustix::process::Signal::TERM).exits(0);
    assert_eq!(project.state("one"), "ready");
}

/// `shop`, `blog` and `lost`, each with a ready task called `one`. The last has then moved.
fn three_repositories() -> Project {
    let mut project = Project::new();
    for name in ["lost", "blog"] {
        project.sh(&format!("git clone -q $T/shop $T/{name}"));
        project.repo = project.root.join(name);
        project.run("one", "ready");
    }
    project.repo = project.root.join("shop");
    project.run("one", "ready");
    project.sh("mv $T/lost $T/found");
    project
}

#[test]
fn every_repository_is_listed_and_one_that_has_gone_is_one_row() {
    let mut project = three_repositories();
    project.repo = project.root.join("home");
    let listed = |project: &Project| -> Vec<Value> {
        let rows: Vec<Value> =
            serde_json::from_str(&project.ok(&["list", "--all-repos", "--json"])).unwrap();
        let name = |row: &Value| {
            row["repository"]
                .as_str()
                .unwrap()
                .rsplit('/')
                .next()
                .unwrap()
                .to_owned()
        };
        rows.iter()
            .map(|row| json!([name(row), row["id"], row["reason"]]))
            .collect()
    };
    let (blog, shop) = (json!(["blog", "one", null]), json!(["shop", "one", null]));
    assert_eq!(
        listed(&project),
        [blog.clone(), json!(["lost", "", "missing"]), shop.clone()]
    );
    assert_says(&project.ok(&["list", "--all-repos"]), "blog/one");
    project
        .loopdeck(&["list"])
        .exits(1)
        .saying("not in a git repository");
    project.ok(&["forget", project.root.join("lost").to_str().unwrap()]);
    assert_eq!(listed(&project), [blog, shop]);
    project
        .loopdeck(&["forget", "nowhere"])
        .exits(1)
        .saying("not among");
}

#[test]
fn one_dashboard_steers_them_all() {
    let mut project = three_repositories();
    project.repo = project.root.join("home");
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("2 repos")
        .sees("blog/one")
        .sees("shop/one")
        .sees("lost/");
    terminal
        .types("L")
        .sees("APPROVE")
        .types("d")
        .sees("one implement 2")
        .types("a")
        .confirms()
        .sees("blog/one: Merged");
    assert_eq!(project.get("blog/work.txt"), "one implement 2\n");
    assert_eq!(project.get("shop/work.txt"), "");
    terminal
        .types("\x1b")
        .sees("Tasks")
        .types("g")
        .sees("Clean after")
        .types(":mess")
        .sees("message the agents");
    terminal
        .types("\r")
        .sees("A message for shop/one")
        .types("Mind the zebra\r")
        .sees("no maker has acted");
    lacks(&mut terminal, "A message for");
    terminal
        .types("ntwo\r")
        .sees("Added shop/two")
        .sees("shop/two");
    terminal
        .types("G")
        .sees("has moved or gone")
        .types("X")
        .sees("off the list?")
        .types("y")
        .sees("is off the list");
    lacks(&mut terminal, "lost/ ");
    project.sh("mv $T/blog $T/elsewhere");
    terminal.sees("! blog/ ").types("q").exits(0);

    project.repo = project.root.join("shop");
    assert_says(&lines(&project.show("one"), "cautions"), "Mind the zebra");
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("loopdeck  shop")
        .types("@")
        .sees("shop/two")
        .types("@")
        .sees("loopdeck  shop");
}

#[test]
fn an_id_as_the_list_of_all_repositories_prints_it_works_in_any_folder() {
    let mut project = three_repositories();
    (project.loopdeck(&["approve", "blog/one", "one"]).exits(1)).saying("one repository at a time");
    (project.loopdeck(&["show", "lost/one"]).exits(1)).saying("has moved or gone");
    (project.loopdeck(&["show", "nowhere/one"]).exits(1)).saying("no task nowhere/one");
    project.repo = project.root.join("home");
    assert_says(
        &project.ok(&["show", "blog/one"]),
        "`loopdeck approve blog/one`",
    );
    let refused = project.loopdeck(&["dismiss", "blog/one", "F9", "--reason", "no"]);
    refused.exits(1).saying("`loopdeck show blog/one`");
    project.ok(&["approve", "blog/one"]);
    assert_eq!(
        ["blog/one", "shop/one"].map(|it| project.state(it)),
        ["merged", "ready"]
    );
}
