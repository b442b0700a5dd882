//! `[[triggers]]` and `tick`.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::*;

const STATE: &str = ".git/loopdeck/triggers/job.json";

/// A trigger named `job` that is due once a day, twelve hours from now, so never during a test.
fn job(keys: &str) -> String {
    let hour = (jiff::ZonedDateTime::now().hour() + 12) % 24;
    format!("[[triggers]]\nname = 'job'\nschedule = '0 {hour} * * *'\n{keys}\n")
}

/// Makes it `days` since the trigger last ran.
fn sleep_for(project: &Project, days: i64) {
    let mut state: Value = serde_json::from_str(&project.read(STATE)).unwrap();
    let then = Timestamp::now().as_second() - days * 24 * 60 * 60;
    state["ran_at"] = json!(Timestamp::from_second(then).unwrap());
    project.write(STATE, &state.to_string());
}

fn next_day(project: &Project) -> Ran {
    sleep_for(project, 1);
    project.loopdeck(&["tick"])
}

#[test]
fn ticks_at_once_add_a_due_task_once() {
    let project = Project::new();
    project.config(&job("task = 'Tidy up'\nmax_open = 9"));
    let printed = std::thread::scope(|scope| {
        let ticks = [(); 6].map(|()| scope.spawn(|| project.ok(&["tick"])));
        ticks.map(|tick| tick.join().unwrap()).concat()
    });
    assert_eq!(printed, "job-1");
    let idle = project.loopdeck(&["tick"]).exits(0);
    assert_eq!(idle.out + &idle.err, "");
}

#[test]
fn a_week_of_missed_cycles_is_one_and_a_clock_set_back_silences_nothing() {
    let project = Project::new();
    project.config(&job("task = 'Tidy up'\nmax_open = 9"));
    project.ok(&["tick"]);
    for (days, id) in [(7, "job-2"), (-400, "job-3")] {
        sleep_for(&project, days);
        assert_eq!([project.ok(&["tick"]), project.ok(&["tick"])], [id, ""]);
    }
}

#[test]
fn cycles_do_not_pile_up_and_each_hears_of_the_last() {
    let project = Project::new();
    project.config(&job("task = 'Tidy up'"));
    project.script(
        "implement",
        "echo $N >> \"$LOOPDECK_TASK.txt\"; echo 'my own account'",
    );
    project.ok(&["tick"]);
    project.settles("job-1", "ready");
    assert_eq!(next_day(&project).exits(0).saying("job-1 (ready)").out, "");

    project.script("review", "exit 1");
    project.ok(&[
        "reject",
        "job-1",
        "--reason",
        "leave the vendored code alone",
    ]);
    project.settles("job-1", "attention agent");
    project.ok(&["reject", "job-1", "--discard"]);
    project.script("review", &says(review(&[])));
    assert_eq!(
        project.ok(&["tick"]),
        "",
        "a skipped cycle is not made up for"
    );
    assert_eq!(next_day(&project).out, "job-2\n");
    project.settles("job-2", "ready");
    let prompt = project.prompt("job-2", "implement", 1);
    for fact in [
        "job-1 (discarded)",
        "job-1.txt (+2 -0)",
        "leave the vendored code alone",
    ] {
        assert!(prompt.contains(fact), "{fact} is not in {prompt}");
    }
    assert!(!prompt.contains("my own account"));
    assert!(!project.prompt("job-2", "review", 1).contains("job-1"));
    project.ok(&["approve", "job-2"]);
    assert!(!project.git(&["log", "-1", "--format=%B"]).contains("job-1"));
}

#[test]
fn a_tick_that_died_while_adding_neither_loses_nor_repeats_its_cycle() {
    let project = Project::new();
    project.config(&job("task = 'Tidy up'\nmax_open = 9"));
    let intent = json!({"adding": {"key": "trigger/job/1", "at": Timestamp::now()}}).to_string();
    project.write(STATE, &intent);
    assert_eq!(project.ok(&["tick"]), "job-1");
    project.write(STATE, &intent);
    assert_eq!(project.ok(&["tick"]), "");
    project.write(STATE, "{");
    project
        .loopdeck(&["tick"])
        .exits(1)
        .saying("job.json is damaged");
}

#[test]
fn a_command_gives_one_new_task_each_cycle() {
    let project = Project::new();
    project.config(&job(
        "command = 'echo noise >&2; cat \"$T/$LOOPDECK_TRIGGER\"'\nmax_open = 9",
    ));
    project.put("job", "\n");
    assert_eq!(project.ok(&["tick"]), "");
    project.ok(&["add", "By hand", "--key", "known"]);
    project.put(
        "job",
        "[[tasks]]\ntitle = 'Known'\nkey = 'known'\n[[tasks]]\ntitle = 'One'\n[[tasks]]\ntitle = 'Two'",
    );
    assert_eq!(
        [(); 3].map(|()| next_day(&project).exits(0).out),
        ["one\n", "two\n", ""]
    );

    project.put(
        "job",
        "[[tasks]]\ntitle = 'Stuck'\nbase = 'trunk'\n[[tasks]]\ntitle = 'Three'",
    );
    assert_eq!(
        next_day(&project).exits(1).saying("the base trunk").out,
        "three\n"
    );
}

#[test]
fn what_a_command_prints_is_auto_merged_only_if_it_is_trusted() {
    for (keys, state) in [
        ("command = 'echo Tidy'", "ready"),
        ("command = 'echo Tidy'\ntrusted = true", "merged"),
        ("task = 'Tidy'", "merged"),
    ] {
        let project = Project::new();
        project.config(&format!("loop.auto_merge = true\n{}", job(keys)));
        project.settles(&project.ok(&["tick"]), state);
    }
}

#[test]
fn until_ends_a_trigger_for_good() {
    let project = Project::new();
    project.config(&job(
        "task = 'Tidy up'\nuntil = 'test -e done'\nmax_open = 9",
    ));
    assert_eq!(project.ok(&["tick"]), "job-1");
    project.write("done", "");
    assert_eq!(
        next_day(&project).exits(0).saying("its goal is met").out,
        ""
    );
    std::fs::remove_file(project.repo.join("done")).unwrap();
    assert_eq!(next_day(&project).exits(0).out, "");
    assert!(project.ok(&["doctor"]).contains("job has met its goal"));
    assert_eq!(project.ok(&["tick", "--now", "job"]), "job-2");
    project
        .loopdeck(&["tick", "--now", "jbo"])
        .exits(1)
        .saying("there is no trigger jbo");
}

#[test]
fn a_failing_trigger_names_its_cause_stays_due_and_holds_up_no_other() {
    let project = Project::new();
    let other = job("task = 'Tidy up'").replace("'job'", "'other'");
    let mut added = String::new();
    for (keys, cause) in [
        (
            "command = 'echo Half; echo no network >&2; exit 7'",
            "exited with code 7: no network",
        ),
        (
            "command = 'sleep 100'\ntimeout = '50ms'",
            "its `command` timed out",
        ),
        (
            "command = 'echo [[tasks]]; echo titel = 1'",
            "its output:2: unknown key",
        ),
        (
            "task = 'a'\nuntil = 'no-such-program'",
            "its `until` exited with code 127",
        ),
        ("task = 'a'\nbase = 'trunk'", "the base trunk"),
    ] {
        project.config(&(job(keys) + &other));
        added += &project
            .loopdeck(&["tick"])
            .exits(1)
            .saying("the trigger job")
            .saying(cause)
            .out;
    }
    assert_eq!(added, "other-1\n");
    project.config(&job("task = 'a'"));
    assert_eq!(project.ok(&["tick"]), "job-1");
}

#[test]
fn a_wrong_cron_line_is_named() {
    let project = Project::new();
    project.config("[[triggers]]\nname = 'job'\nschedule = '0 25 * * *'\ntask = 'a'");
    project
        .loopdeck(&["tick"])
        .exits(1)
        .saying("loopdeck.toml:3")
        .saying("\"0 25 * * *\" is not a cron schedule");
}
