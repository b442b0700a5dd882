//! Watching a maker, talking to it, asking about its change, and working in its place.

use serde_json::json;

use crate::harness::*;
use crate::pty::Terminal;

/// How many of the task's prompts, of any role, hold `words`.
fn prompts_with(project: &Project, words: &str) -> usize {
    let prompts = std::fs::read_dir(project.root.join("prompts")).unwrap();
    let texts = prompts.map(|it| std::fs::read_to_string(it.unwrap().path()).unwrap());
    texts.filter(|text| text.contains(words)).count()
}

#[test]
fn the_live_diff_follows_a_maker_and_leaves_its_index_alone() {
    let project = Project::new();
    project.script(
        "implement",
        "echo first thought > new.txt; echo staged > README.md; git add README.md; hold a
         echo second thought > new.txt; hold b",
    );
    project.ok(&["add", "one"]);
    project.held("a");
    let worktree = project.worktree("one");
    let index = || {
        project.sh(&format!(
            "cd {}; ls -il $(git rev-parse --git-path index); git ls-files -s",
            worktree.display()
        ))
    };
    let before = index();
    assert_says(&project.ok(&["diff", "one", "--live"]), "+first thought");
    assert_eq!(project.ok(&["diff", "one"]), "");

    let mut terminal = Terminal::dashboard(&project);
    terminal
        .types("d")
        .sees("first thought")
        .sees("Unfinished work");
    project.release("a");
    terminal.sees("second thought");
    assert_eq!(index(), before);
    project.release("b");
    terminal.sees("✓ clean").sees("second thought");
}

#[test]
fn a_task_that_was_edited_by_hand_is_not_shown_as_clean() {
    let project = Project::new();
    project.run("one", "ready");
    let mut terminal = Terminal::dashboard(&project);
    terminal.sees("Clean after 1 round");
    project.put(project.worktree("one").join("work.txt"), "by hand\n");
    terminal
        .sees("Edited by hand")
        .types("d")
        .sees("by hand")
        .sees("nobody has reviewed");
    terminal.types("a").sees("Not landed");

    let listed: serde_json::Value = serde_json::from_str(&project.ok(&["list", "--json"])).unwrap();
    for task in [&project.show("one"), &listed[0]] {
        assert_eq!(
            (&task["edited"], &task["trend"]["kind"]),
            (&json!(true), &json!("unsettled"))
        );
        assert_says(&lines(task, "cautions"), "nobody has reviewed");
    }
    assert!(!project.ok(&["list"]).to_lowercase().contains("clean"));
    assert_says(&project.ok(&["diff", "one", "--live"]), "+by hand");
    terminal.types("C").sees("✓ clean");
    assert_eq!(project.settles("one", "ready")["edited"], false);
}

#[test]
fn a_message_goes_to_the_next_maker_alone() {
    let project = Project::new();
    project.reviews(&[&[0, 1], &[0], &[]]);
    project.script("implement", "echo a > work.txt; hold a");
    project.ok(&["add", "one"]);
    project.held("a");
    project
        .loopdeck(&["tell", "one", "Mind {{ the }} zebra"])
        .exits(0)
        .saying("next maker");
    project.release("a");
    let task = project.settles("one", "ready");
    assert_says(&project.prompt("one", "fix", 1), "Mind {{ the }} zebra");
    assert_eq!(prompts_with(&project, "zebra"), 1);
    assert_eq!(
        (&task["cautions"], &task["messages"][0]["delivered"]),
        (&json!([]), &json!(true))
    );
}

#[test]
fn a_message_that_no_maker_got_holds_back_a_landing_until_one_has() {
    let project = Project::new();
    project.config("loop.auto_merge = true");
    project.script("review", &format!("hold r; {}", says(review(&[]))));
    project.ok(&["add", "one"]);
    project.held("r");
    project.ok(&["tell", "one", "Mind the zebra", "--now"]);
    project.release("r");
    assert_says(
        &lines(&project.settles("one", "ready"), "cautions"),
        "Mind the zebra",
    );

    project.script("implement", "echo It minds it already.");
    project.ok(&["resume", "one"]);
    assert_eq!(
        project.settles("one", "merged")["report"],
        "It minds it already."
    );
    assert_eq!(project.calls("one"), "implement review implement");
    let refused = project
        .loopdeck(&["tell", "one", "Too late"])
        .exits(1)
        .saying("merged");
    let kept = refused.err.trim().rsplit_once("kept in ").unwrap().1;
    assert_eq!(std::fs::read_to_string(kept).unwrap(), "Too late");
    std::fs::remove_file(kept).unwrap();
}

#[test]
fn a_message_for_now_starts_a_script_again_on_its_edits() {
    let project = Project::new();
    project.config("loop.max_failures = 1");
    project.script("implement", "echo try $N >> work.txt; [ $N = 2 ] || hold a");
    project.ok(&["add", "one"]);
    let first = project.held("a");
    project
        .loopdeck(&["tell", "one", " "])
        .exits(1)
        .saying("empty");
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("writing")
        .sees("Round 1: implement")
        .types("M")
        .sees("the maker at work, now");
    terminal
        .types("Mind the zebra\r")
        .sees("the maker at work is given that");
    assert_eq!(project.settles("one", "ready")["cautions"], json!([]));
    assert!(!is_alive(first));
    assert_says(&project.prompt("one", "implement", 2), "Mind the zebra");
    assert_eq!(prompts_with(&project, "zebra"), 1);
    assert_says(&project.ok(&["diff", "one"]), "+try 1\n+try 2");
}

#[test]
fn a_message_that_is_sent_as_a_step_ends_is_in_one_finished_step() {
    let project = Project::new();
    project.reviews(&[&[0], &[]]);
    let note =
        r#"echo $N >> work.txt; grep -c zebra "$T/prompts/$LOOPDECK_TASK.$LOOPDECK_ROLE.$N""#;
    project.script(
        "implement",
        &format!("hold $LOOPDECK_TASK; {note} > implement.txt; true"),
    );
    project.script("fix", &format!("{note} > fix.txt; true"));
    project.script(
        "review.1",
        &format!("hold $LOOPDECK_TASK-review; {}", says(review(&[0]))),
    );
    for (number, crashes) in (0..6).zip([false, true].into_iter().cycle()) {
        let id = format!("t{number}");
        project.ok(&["add", &id]);
        project.held(&id);
        let mut tell = project.command(LOOPDECK);
        let tell = tell
            .args(["tell", &id, "zebra", "--now"])
            .stderr(std::process::Stdio::null());
        if number > 3 {
            project.release(&id);
        }
        let mut tell = tell.spawn().unwrap();
        project.release(&id);
        assert!(tell.wait().unwrap().success());
        if crashes {
            sigkill(project.runner(&id).unwrap());
            eventually("the crash", || project.state(&id) == "interrupted");
            project.ok(&["resume", &id]);
        }
        project.release(&format!("{id}-review"));
        project.settles(&id, "ready");
        let had = project.sh(&format!(
            "git show loopdeck/{id}:implement.txt loopdeck/{id}:fix.txt"
        ));
        assert!(["1\n0", "0\n1"].contains(&&*had), "{id}: {had}");
    }
}

#[test]
fn a_question_stops_the_task_once_and_its_answer_sends_it_on() {
    let project = Project::new();
    project.config(r#"notify = 'echo "$LOOPDECK_REASON $LOOPDECK_SUMMARY" >> "$T/notified"'"#);
    project.script(
        "implement",
        "echo try $N >> work.txt; [ $N = 2 ] || printf 'I looked.\\nNEEDS_ANSWER: Postgres or SQLite?\\n'",
    );
    let task = project.run("one", "attention question");
    assert_eq!(task["question"], "Postgres or SQLite?");
    assert_eq!(project.calls("one"), "implement");
    eventually("the notice", || {
        project
            .get("notified")
            .contains("question Asks: Postgres or SQLite?")
    });
    project
        .loopdeck(&["resume", "--all"])
        .saying("applies to no task");

    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("│ Postgres or SQLite?")
        .types("M")
        .sees("Answer one")
        .types("Take the elephant\r");
    terminal.sees("goes on with your answer");
    assert_eq!(project.settles("one", "ready")["question"], json!(null));
    let prompt = project.prompt("one", "implement", 2);
    assert_says(
        &prompt,
        "Postgres or SQLite?\n```\n\nThe user answers:\n\nTake the elephant",
    );
    assert_eq!(prompts_with(&project, "elephant"), 1);
    assert_says(&project.ok(&["diff", "one"]), "+try 1\n+try 2");
}

#[test]
fn a_question_from_one_attempt_stops_them_all() {
    let project = Project::new();
    let asks = r#"grep -q elephant "$T/prompts/one.implement.$N" || echo NEEDS_ANSWER: Which one"#;
    project.config("limits.max_parallel = 1");
    project.script(
        "implement",
        &format!("echo $LOOPDECK_ATTEMPT > work.txt; {asks}"),
    );
    project.ok(&["add", "one", "--attempts", "2"]);
    assert_eq!(
        project.settles("one", "attention question")["question"],
        "Which one"
    );
    project.ok(&["tell", "one", "The elephant"]);
    assert_eq!(project.settles("one", "ready")["cautions"], json!([]));
    assert_eq!(prompts_with(&project, "elephant"), 2);
}

#[test]
fn the_report_is_shown_as_a_claim_and_outlives_the_logs() {
    let project = Project::new();
    let report = "HEADS-UP: the billing repository must change too.";
    project.script("implement", &format!("echo a > work.txt; echo '{report}'"));
    project.run("one", "ready");
    assert_eq!(prompts_with(&project, "HEADS-UP"), 0);
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .resize(200, 50)
        .types("d")
        .sees("own claim")
        .sees("HEADS-UP");
    terminal
        .resize(80, 24)
        .types("\x1b")
        .sees("Tasks")
        .types("a")
        .sees("Land one")
        .sees("own claim")
        .sees(report);
    terminal.confirms().sees("Merged into main");
    project.ok(&["clean"]);
    assert_eq!(project.show("one")["report"], report);
    assert_says(
        &project.ok(&["show", "one"]),
        &format!("nobody has checked)\n  {report}"),
    );
}

#[test]
fn asking_changes_nothing_even_if_the_agent_does() {
    let project = Project::new();
    project.script("ask", "cat work.txt; echo spoilt > work.txt");
    let before = project.run("one", "ready");
    assert_eq!(
        project.ok(&["ask", "one", "Why the zebra?"]),
        "one implement 1"
    );
    assert_says(&project.prompt("one", "ask", 1), "+one implement 1");
    assert_says(&project.prompt("one", "ask", 1), "Why the zebra?");
    assert_eq!(project.show("one"), before);
    project.script("ask", "exit 7");
    project
        .loopdeck(&["ask", "one", "Why?"])
        .exits(1)
        .saying("no answer");
    project
        .loopdeck(&["ask", "one", ""])
        .exits(1)
        .saying("empty");

    project.script("ask", "hold ask");
    let mut asking = project
        .command(LOOPDECK)
        .args(["ask", "one", "Why?"])
        .spawn()
        .unwrap();
    let agent = project.held("ask");
    asking.kill().and(asking.wait()).unwrap();
    eventually("the agent's end", || !is_alive(agent));
    project.script("ask", "echo Because.");
    project.ok(&["ask", "one", "Why?"]);
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 2);
}

#[test]
fn comments_survive_quitting_and_a_question_is_never_a_criterion() {
    let project = Project::new();
    project.script("ask", "echo It counts the calls.");
    project.run("one", "ready");
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .types("d")
        .sees("one implement 1")
        .types("GQWhy the number?\r");
    terminal
        .sees("You ask")
        .sees("Answer: It counts the calls.");
    assert_says(
        &project.prompt("one", "ask", 1),
        "work.txt:1 (`one implement 1`): Why the number?",
    );
    terminal
        .types("cSay it better\r")
        .sees("Say it better")
        .types("q")
        .exits(0);

    let mut terminal = Terminal::dashboard(&project);
    terminal
        .types("d")
        .sees("Say it better")
        .sees("Answer: It counts the calls.");
    terminal
        .types("r\r")
        .sees("one goes back with 1 reason")
        .types("q")
        .exits(0);
    let task = project.settles("one", "attention unreadable-review");
    assert_eq!(task["criteria"].as_array().unwrap().len(), 1);
    assert_eq!(prompts_with(&project, "Why the number?"), 1);
    let stored = project.read(".git/loopdeck/comments/one");
    assert!(stored.contains("Why the number?") && !stored.contains("Say it better"));
}

#[test]
fn the_commit_message_can_be_written_by_hand() {
    let mut project = Project::new();
    project.script("implement", "echo a > $LOOPDECK_TASK.txt");
    project.run("one", "ready");
    project.run("two", "ready");
    project.put(
        "editor",
        r#"printf '\357\273\277feat: mine\r\n\r\n# Kept\r\n' > "$1""#,
    );
    project.env.push((
        "EDITOR",
        format!("sh {}/editor", project.root.display()).into(),
    ));
    project.ok(&["approve", "two", "--edit"]);
    let message = || project.git(&["log", "-1", "--format=%B"]);
    assert_eq!(message(), "feat: mine\n\n# Kept\n\nLoopdeck-Task: two");

    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("Clean after")
        .types("W")
        .sees("Loopdeck-Task: one")
        .types("\x07")
        .sees("feat: mine");
    terminal
        .types("\r")
        .sees("will land with that message")
        .types("a")
        .sees("Land one")
        .sees("feat: mine");
    terminal.confirms().sees("Merged into main");
    assert_eq!(message(), "feat: mine\n\n# Kept\n\nLoopdeck-Task: one");
}

#[test]
fn a_takeover_stops_the_loop_and_has_the_edits_reviewed() {
    let project = Project::new();
    project.reviews(&[&[0], &[]]);
    project.script("fix", "echo half >> work.txt; hold fix");
    project.ok(&["add", "Export orders", "--id", "one"]);
    let fixer = project.held("fix");
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("Round 2: fix")
        .types("O")
        .sees("will be stopped first")
        .types("y")
        .sees("You have taken one over");
    assert!(!is_alive(fixer));
    terminal.types("grep -e Export -e quotes $LOOPDECK_BRIEF; echo mine >> work.txt\r");
    terminal
        .sees("Export orders")
        .sees("quotes are not escaped");
    for verb in [
        &["resume", "one"][..],
        &["reject", "one", "--discard"],
        &["takeover", "one"],
    ] {
        project.loopdeck(verb).exits(1).saying("is taken over");
    }
    terminal.types("exit\r").sees("gated and reviewed next");
    project.settles("one", "ready");
    assert_eq!(project.calls("one"), "implement review fix review");
    assert_says(&project.ok(&["diff", "one"]), "+half\n+mine");
}

#[test]
fn a_takeover_opens_the_makers_own_program() {
    let project = Project::new();
    project.run("one", "ready");
    project
        .loopdeck(&["takeover", "one"])
        .exits(0)
        .saying("nothing was changed");
    assert_eq!(project.state("one"), "ready");

    project.put(
        "codex",
        r#"printf '%s\n' "$@" > "$T/arguments"; echo mine >> work.txt; exit 130"#,
    );
    let command = json!(["sh", project.root.join("codex")]);
    project.config(&format!(
        "agents.codex.command = {command}\nroles.fix = {{ agent = 'codex', model = 'm' }}"
    ));
    project.ok(&["edit", "one", "--text", "Export orders"]);
    project.settles("one", "ready");
    project.ok(&["takeover", "one"]);
    assert!(
        project
            .get("arguments")
            .starts_with("--model\nm\n# The user takes over")
    );
    assert_says(&project.get("arguments"), "Export orders");
    assert_eq!(counts(&project.settles("one", "ready")), json!([0, 0, 0]));
}

#[test]
fn a_comment_on_the_live_diff_keeps_its_line_and_a_large_file_is_not_stored() {
    let project = Project::new();
    project.script(
        "implement",
        "echo first > new.txt; yes | head -c 300000 > a.log; hold a; echo second >> new.txt; hold b",
    );
    project.ok(&["add", "one"]);
    project.held("a");
    let mut terminal = Terminal::dashboard(&project);
    terminal
        .sees("implement")
        .types("d")
        .sees("first")
        .sees("a.log (changed, not shown)")
        .types("Gc")
        .sees("new.txt:1");
    terminal.types("Why?\r").sees("You  Why?");
    project.release("a");
    terminal.sees("second").sees("You  Why?");
    let log = project.sh("yes | head -c 300000 | git hash-object --stdin");
    project.sh(&format!("if git cat-file -e {log}; then exit 1; fi"));
    assert_says(&project.ok(&["diff", "one", "--live"]), "a.log");
}

#[test]
fn a_written_message_keeps_its_trailer_last_and_is_doubted_after_another_round() {
    let mut project = Project::new();
    project.run("one", "ready");
    project.put("editor", r#"echo 'Typed at the end' >> "$1""#);
    project.env.push((
        "EDITOR",
        format!("sh {}/editor", project.root.display()).into(),
    ));
    project.write("work.txt", "in the way");
    project.loopdeck(&["approve", "one", "--edit"]).exits(1);
    project.sh("rm work.txt");
    project.ok(&["edit", "one", "--text", "Export orders"]);
    assert_says(
        &lines(&project.settles("one", "ready"), "cautions"),
        "written for round 1",
    );
    project.ok(&["approve", "one"]);
    assert_says(
        &project.git(&["log", "-1", "--format=%b"]),
        "Typed at the end",
    );
    assert_eq!(
        project.git(&["log", "-1", "--format=%(trailers)"]),
        "Loopdeck-Task: one"
    );
}

const ASKS: &str = "if [ $N = 1 ]; then echo half >> work.txt; echo 'HEADS-UP: the API too'; echo 'NEEDS_ANSWER: A or B?'; else echo rest >> work.txt; fi";

#[test]
fn a_takeover_that_changes_nothing_leaves_the_question_and_the_messages() {
    let mut project = Project::new();
    project.script("implement", ASKS);
    project.run("one", "attention question");
    assert_says(&project.ok(&["show", "one"]), "HEADS-UP: the API too");
    project
        .loopdeck(&["takeover", "one"])
        .exits(0)
        .saying("nothing was changed");
    assert_eq!(project.state("one"), "attention question");
    assert_says(
        &project.get(project.records("one").join("steps/takeover.md")),
        "A or B?",
    );
    project.hook("crash", "kill -9 $PPID");
    project
        .env
        .push(("SHELL", project.repo.join(".git/hooks/crash")));
    project.loopdeck(&["takeover", "one"]).exits(-1);
    assert_says(&project.ok(&["list"]), "Taken over by you");
    project.ok(&["tell", "one", "A"]);
    assert_eq!(
        project.settles("one", "ready")["report"],
        "HEADS-UP: the API too"
    );
    assert_says(&project.ok(&["diff", "one"]), "+half\n+rest");

    project.ok(&["tell", "one", "rename the flag"]);
    project.hook("shell", "echo mine >> work.txt");
    project
        .env
        .push(("SHELL", project.repo.join(".git/hooks/shell")));
    project.ok(&["takeover", "one"]);
    let task = project.settles("one", "ready");
    assert_eq!(counts(&task), json!([0, 0]));
    assert_says(&lines(&task, "cautions"), "rename the flag");
}

#[test]
fn a_restored_task_gives_its_answer_to_a_maker() {
    for attempts in ["1", "2"] {
        let project = Project::new();
        project.script("implement", r#"if grep -q 'take A' "$T/prompts/one.implement.$N"; then echo "rest" >> work.txt; else echo half >> work.txt; echo "NEEDS_ANSWER: A or B?"; fi"#);
        project.put(
            "agent.sh",
            &project.get("agent.sh").replace("N=$(", "N=$$ #"),
        );
        project.config("worktree.setup = ['echo setup >> README.md']");
        project.ok(&["add", "one", "--attempts", attempts]);
        project.settles("one", "attention question");
        project.ok(&["reject", "one", "--discard"]);
        project.ok(&["restore", "one"]);
        project.ok(&["tell", "one", "take A"]);
        project.settles("one", "ready");
        let expected = if attempts == "1" {
            "half\nrest"
        } else {
            "rest"
        };
        assert_eq!(project.git(&["show", "loopdeck/one:work.txt"]), expected);
        assert!(!project.ok(&["diff", "one"]).contains("README"));
    }
}

#[test]
fn an_answer_to_a_message_is_added_to_the_report() {
    let project = Project::new();
    project.script(
        "implement",
        "if [ $N = 1 ]; then echo a > a; echo HEADS-UP; else echo Nothing to change; fi",
    );
    project.run("one", "ready");
    project.ok(&["tell", "one", "is it ok?"]);
    project.ok(&["resume", "one"]);
    let task = project.settles("one", "ready");
    assert_eq!(task["report"], "HEADS-UP\n\nLater: Nothing to change");
}

#[test]
fn an_edited_task_keeps_its_slot_and_a_note_from_its_reviewer() {
    let project = Project::new();
    project.config("limits.max_parallel = 1\nloop.max_rounds = 1");
    project.script(
        "implement",
        "echo $LOOPDECK_TASK > $LOOPDECK_TASK.txt; hold $LOOPDECK_TASK$N",
    );
    project.ok(&["add", "one"]);
    project.held("one1");
    project.ok(&["add", "two", "--priority", "5"]);
    project.ok(&["edit", "one", "--text", "Export orders"]);
    project.held("one2");
    assert_eq!(project.state("two"), "queued");
    project.ok(&["kill", "two"]);

    project.reviews(&[&[0]]);
    project.release("one2");
    project.settles("one", "attention cap");
    project.ok(&["edit", "one", "--text", "Export all orders"]);
    project.ok(&["resume", "one", "--note", "for makers only"]);
    project.settles("one", "ready");
    assert!(
        !project
            .prompt("one", "review", 2)
            .contains("for makers only")
    );
}
