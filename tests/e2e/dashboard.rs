//! The dashboard on a pseudo-terminal.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;
use crate::pty::Terminal;

#[test]
fn a_task_is_added_watched_and_landed_with_a_key() {
    let project = Project::new();
    project.reviews(&[&[0, 1, 2], &[1], &[]]);
    project.script("fix", "hold $N; echo fixed $N >> work.txt");
    let mut terminal = Terminal::dashboard(&project);
    terminal.sees("No tasks yet").types("nAdd retry\r");
    terminal.sees("fixing").sees("quotes are not escaped");
    project.release("1");
    terminal.sees("3 1 ").sees("converging");
    project.release("2");
    terminal.sees("3 1 0").sees("Clean after 3 rounds");
    eventually("the alert", || {
        terminal.written().contains("]9;loopdeck: add-retry: Clean")
    });
    terminal
        .types("d")
        .sees("fixed 2")
        .pauses()
        .types("a")
        .sees("Merged into main");
    assert_eq!(project.read("work.txt").lines().count(), 3);
    terminal.types("q").exits(0).is_restored();
}

#[test]
fn a_landing_is_undone() {
    let project = Project::new();
    let before = project.git(&["rev-parse", "main"]);
    project.run("one", "ready");
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .types("d")
        .sees("one implement 1")
        .pauses()
        .types("a")
        .sees("u takes it back");
    assert_ne!(project.git(&["rev-parse", "main"]), before);
    terminal.types("u").sees("taken back");
    assert_eq!(project.git(&["rev-parse", "main"]), before);
    assert_eq!(project.state("one"), "ready");
}

#[test]
fn a_comment_becomes_a_criterion() {
    let project = Project::new();
    project.run("one", "ready");
    project.script("implement.2", "hold again");
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .types("d")
        .sees("one implement 1")
        .types("GcSay it better\r");
    terminal
        .types("rAdd a test\r")
        .sees("one goes back with 2 reasons");
    project.held("again");
    let criteria = &project.show("one")["criteria"];
    assert_eq!(criteria[0]["text"], "Add a test");
    assert_eq!(
        criteria[1]["text"],
        "work.txt:1 (`one implement 1`): Say it better"
    );
}

#[test]
fn a_loop_outlives_the_dashboard_and_is_killed_and_resumed_from_another() {
    let project = Project::new();
    project.script(
        "implement",
        "echo thinking hard >&2; hold $N; echo done > work.txt",
    );
    project.ok(&["add", "one"]);
    let agent = project.held("1");
    Terminal::dashboard(&project)
        .sees("thinking hard")
        .types("q")
        .exits(0);
    assert!(is_alive(agent));
    let mut terminal = Terminal::dashboard(&project);
    terminal.types("L").sees("thinking hard").sees("following");
    terminal
        .types("x")
        .sees("Kill one?")
        .types("y")
        .sees("the work is kept")
        .sees("killed");
    assert!(!is_alive(agent));
    project.release("2");
    terminal.types("C").sees("ready");
}

#[test]
fn a_round_is_re_run_with_a_note() {
    let project = Project::new();
    project.reviews(&[&[0], &[]]);
    project.run("one", "ready");
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .types("R")
        .sees("Re-run a round of one")
        .types("\t\t\t\tKeep it small\r");
    terminal.sees("round 2 runs again");
    assert_eq!(counts(&project.settles("one", "ready")), json!([1, 0]));
    assert!(project.prompt("one", "fix", 2).contains("Keep it small"));
    terminal.types("\rG").sees("Superseded");
    terminal
        .types("\x1b?")
        .sees("The essentials")
        .types("\x1bq")
        .exits(0);
}

#[test]
fn a_dismissal_makes_a_stopped_task_ready() {
    let project = Project::new();
    project.config("[loop]\nmax_rounds = 1");
    project.reviews(&[&[0]]);
    project.run("one", "attention cap");
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .types("\t\rDIt is as meant\r")
        .sees("You dismissed it: It is as meant");
    assert_eq!(project.state("one"), "ready");
}

#[test]
fn a_plan_is_edited_in_the_editor_and_approved() {
    let project = Project::new();
    project.config("[loop]\nplan = 'ask'");
    project.script("plan", "echo Rewrite everything");
    project.run("one", "attention plan");
    let editor = [("EDITOR", "read -r line; echo \"$line\" >")];
    let mut terminal = Terminal::run(&project, &[LOOPDECK], &editor);
    terminal
        .sees("plan ready")
        .types("\r")
        .sees("Rewrite everything");
    terminal
        .types("e")
        .is_restored()
        .types("Change one line\r")
        .sees("the plan is changed");
    terminal.types("ay").sees("the plan is approved");
    project.settles("one", "ready");
    assert!(
        project
            .prompt("one", "implement", 1)
            .contains("Change one line")
    );
}

fn waiting_with_a_plan() -> Project {
    let project = Project::new();
    project.config("[loop]\nplan = 'ask'");
    project.script("plan", "echo Rewrite everything");
    project.run("one", "attention plan");
    project
}

#[test]
fn a_plan_that_changed_under_the_question_is_not_approved() {
    let project = waiting_with_a_plan();
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("shows the plan")
        .types("a")
        .sees("Approve the plan");
    project.write("plan.md", "Delete everything\n");
    project.ok(&["plan", "one", "--file", "plan.md"]);
    terminal.types("y").sees("has changed");
    assert_eq!(project.state("one"), "attention plan");
}

#[test]
fn an_edited_plan_that_is_refused_is_kept_in_a_file() {
    let project = waiting_with_a_plan();
    let kept = tempfile::tempdir().unwrap();
    let env = [
        ("EDITOR", "read -r line; echo \"$line\" >"),
        ("TMPDIR", kept.path().to_str().unwrap()),
    ];
    let mut terminal = Terminal::run(&project, &[LOOPDECK], &env);
    terminal.sees("shows the plan").types("e").is_restored();
    project.ok(&["approve", "one"]);
    terminal.types("An hour's work\r").sees("loopdeck-");
    let file = kept.path().read_dir().unwrap().next().unwrap().unwrap();
    assert_eq!(std::fs::read(file.path()).unwrap(), b"An hour's work\n");
}

#[test]
fn marked_tasks_land_in_the_order_shown() {
    let project = Project::new();
    project.script("implement", "echo done > $LOOPDECK_TASK.txt");
    for id in ["c", "a", "b"] {
        project.run(id, "ready");
    }
    Terminal::dashboard(&project)
        .sees("3 ready")
        .types("*a")
        .sees("Land 3 tasks?")
        .confirms()
        .sees("3 merged");
    let files = project.git(&[
        "log",
        "--reverse",
        "--format=",
        "--name-only",
        "main",
        "--",
        "?.txt",
    ]);
    assert_eq!(
        files.split_whitespace().collect::<Vec<_>>(),
        ["c.txt", "a.txt", "b.txt"]
    );
}

#[test]
fn the_form_takes_a_file_and_keeps_what_was_refused() {
    let project = Project::new();
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .types("n\t\t\t\t\t\t\ttask.md\r")
        .sees("cannot read task.md");
    project.write("task.md", "# From a file\n");
    terminal.types("\r").sees("Added from-a-file");
}

#[test]
fn a_dead_runner_is_noticed() {
    let project = Project::new();
    project.script("implement", "hold it");
    project.ok(&["add", "one"]);
    project.held("it");
    let mut terminal = Terminal::dashboard(&project);
    terminal.sees("writing");
    sigkill(project.runner("one").unwrap());
    terminal.sees("interrupted");
}

#[test]
fn the_terminal_is_restored_after_a_signal() {
    let project = Project::new();
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        Terminal::dashboard(&project)
            .signal(signal)
            .exits(0)
            .is_restored();
    }
}

#[test]
fn ctrl_z_hands_the_terminal_to_the_shell_and_back() {
    let project = Project::new();
    let script = "\"$0\"; echo suspended; read -r line; fg";
    let mut terminal = Terminal::run(&project, &["/bin/sh", "-mc", script, LOOPDECK], &[]);
    terminal
        .sees("No tasks yet")
        .types("\x1a")
        .sees("suspended")
        .is_restored();
    terminal
        .types("\r")
        .sees("No tasks yet")
        .types("q")
        .exits(0);
}

#[test]
fn a_shell_opens_in_the_worktree() {
    let project = Project::new();
    project.run("one", "ready");
    let mut terminal = Terminal::run(&project, &[LOOPDECK], &[("SHELL", "/bin/sh")]);
    terminal.sees("Clean after").types("!").sees("Type `exit`");
    terminal
        .types("cat work.txt\r")
        .sees("one implement 1")
        .types("exit\r")
        .sees("Clean after");
}

#[test]
fn outside_text_cannot_command_the_terminal_at_any_size() {
    let project = Project::new();
    let attack = r"printf '\033]52;c;AAAA\007\033[?5h shown\n'";
    project.script("implement", &format!("{attack} > work.txt"));
    project.script("review", &format!("{attack} >&2\n{}", says(review(&[]))));
    project.ok(&["run", "Title \x1b]52;c;AAAA\x07", "--id", "one"]);
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .types("L")
        .sees("shown")
        .types("d")
        .sees("work.txt")
        .sees("shown");
    terminal
        .resize(9, 3)
        .types("?")
        .resize(200, 50)
        .sees("next hunk");
    let written = terminal.written();
    assert!(!written.contains("\x1b]52") && !written.contains("\x1b[?5h"));
}

#[test]
fn a_theme_is_reloaded_and_broken_settings_give_way_to_defaults() {
    let project = Project::new();
    let theme = "home/.config/loopdeck/themes/mine.toml";
    project.put(theme, "[styles]\ntext = 'on nonsense'");
    project.config("[ui]\ntheme = 'mine'\n[keys]\nquit = 'j'");
    let mut terminal = Terminal::run(&project, &[LOOPDECK], &[]);
    terminal.sees("is not a colour").sees("the key of both");
    project.put(theme, "[styles]\ntext = 'on 17'");
    let background = |screen: &vt100::Screen| screen.cell(2, 0).unwrap().bgcolor();
    terminal.until("the new colour", |screen| {
        background(screen) == vt100::Color::Idx(17)
    });
    terminal.types("q").exits(0);
}

#[test]
fn no_color_sends_no_colour() {
    let project = Project::new();
    project.config("[ui]\ntheme = 'dark'");
    project.run("one", "ready");
    let mut terminal = Terminal::run(&project, &[LOOPDECK], &[("NO_COLOR", "1")]);
    terminal.sees("Clean after").sees("help");
    assert!(!terminal.written().contains("38;"));
    assert!(terminal.screen().cell(0, 1).unwrap().inverse());
}

#[test]
fn without_a_terminal_it_says_what_to_use() {
    let ran = Project::new()
        .loopdeck(&[])
        .exits(1)
        .saying("needs a terminal");
    assert_eq!(ran.out, "");
}

#[test]
fn a_long_burst_of_typing_loses_no_key() {
    let project = Project::new();
    let keys = format!("nLong\n{}end\r", "word ".repeat(300));
    Terminal::dashboard(&project)
        .types(&keys)
        .sees("Added long");
    project.settles("long", "ready");
    assert!(project.prompt("long", "implement", 1).contains("word end"));
}
