//! Landing and undoing never harm the user's checkout, whatever state it is in.

use crate::harness::*;

const STATE: &str = "git status --ignored; git diff; git diff --cached; git stash list
                     git rev-parse HEAD; cat work.txt .env || true";

/// The task `t` is ready. It edits README.md and adds work.txt and `.env`, which `main` ignores.
fn ready() -> Project {
    let project = Project::new();
    project.commit(".gitignore", ".env\n");
    project.commit("other.txt", "other\n");
    project.script(
        "implement",
        "echo task >> README.md; echo task > work.txt; : > .gitignore; echo task > .env",
    );
    project.run("t", "ready");
    project
}

#[test]
fn a_collision_or_an_unfinished_operation_is_refused_by_name_and_lands_later() {
    let project = ready();
    let main = project.git(&["rev-parse", "main"]);
    project.sh("git config merge.autoStash true
                git switch -qc side; echo side > other.txt; git commit -qam side; git switch -q main");
    for (state, cause, mend) in [
        (
            "echo mine >> README.md",
            "your uncommitted README.md would",
            "git checkout -q .",
        ),
        (
            "echo mine >> README.md; git add README.md",
            "README.md",
            "git reset -q --hard",
        ),
        ("echo mine > work.txt", "work.txt", "rm work.txt"),
        ("echo mine > .env", ".env", "rm .env"),
        (
            "git merge --no-ff --no-commit side",
            "merge is in progress",
            "git merge --abort",
        ),
        (
            "git rebase -x false HEAD~ || true",
            "being rebased",
            "git rebase --abort",
        ),
    ] {
        project.sh(state);
        let before = project.sh(STATE);
        project.loopdeck(&["approve", "t"]).exits(1).saying(cause);
        assert_eq!(project.state("t"), "ready", "{state}");
        assert_eq!(project.sh(STATE), before, "{state}");
        assert_eq!(project.git(&["rev-parse", "main"]), main);
        project.sh(mend);
    }
    project.ok(&["approve", "t"]);
    assert_eq!(project.read("work.txt"), "task\n");
    assert_eq!(project.calls("t"), "implement review");
}

#[test]
fn unrelated_edits_survive_a_landing_and_its_undoing() {
    let project = ready();
    project.sh("echo staged > other.txt; git add other.txt; echo more >> other.txt; echo n > note");
    let before = project.sh(STATE);
    project.ok(&["approve", "t"]);
    assert_eq!(project.git(&["status", "-s"]), "MM other.txt\n?? note");
    assert_eq!(project.read("work.txt"), "task\n");

    project.ok(&["undo", "t"]);
    assert_eq!(project.sh(STATE), before);
    assert_eq!(project.state("t"), "ready");
    assert_eq!(
        project.get(project.worktree("t").join("work.txt")),
        "task\n"
    );
    project.ok(&["approve", "t"]);
    assert_eq!(project.git(&["show", "main:work.txt"]), "task");
}

#[test]
fn a_checkout_that_is_off_the_base_is_left_alone() {
    let project = ready();
    for state in [
        "git switch -qc side; echo mine > work.txt; echo mine >> README.md",
        "git commit -qam mine; git switch -q --detach",
        "git switch -q side; git rebase -x false HEAD~ || true",
    ] {
        project.sh(state);
        let before = project.sh(STATE);
        project.ok(&["approve", "t"]);
        assert_eq!(project.git(&["show", "main:work.txt"]), "task");
        assert_eq!(project.sh(STATE), before, "{state}");
        project.ok(&["undo", "t"]);
        assert_eq!(project.sh(STATE), before, "{state}");
    }
}

#[test]
fn undo_is_refused_over_edits_after_a_push_and_once_the_base_has_moved_on() {
    let project = ready();
    project.loopdeck(&["undo", "t"]).exits(1);
    project.ok(&["approve", "t"]);
    for (state, cause) in [
        ("echo mine >> work.txt", "work.txt"),
        (
            "git init -q --bare ../r; git remote add origin ../r; git push -q origin main",
            "pushed",
        ),
        ("git commit -qam mine", "moved on"),
    ] {
        project.sh(state);
        let before = project.sh(STATE);
        project.loopdeck(&["undo", "t"]).exits(1).saying(cause);
        assert_eq!(project.sh(STATE), before);
        assert_eq!(project.state("t"), "merged");
    }
}

#[test]
fn a_submodule_of_the_users_keeps_its_edits() {
    let project = ready();
    project.sh("git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib
                git commit -qm lib; git config submodule.recurse true; echo mine >> lib/other.txt");
    project.ok(&["approve", "t"]);
    project.ok(&["undo", "t"]);
    assert_eq!(project.read("lib/other.txt"), "other\nmine\n");
}

#[test]
fn git_variables_of_the_caller_reach_neither_git_nor_the_agent() {
    let project = Project::new();
    project.script(
        "implement",
        "echo task > work.txt; git add -A; git commit -qm mine",
    );
    // As in a hook or an alias.
    let mut run = project.command(LOOPDECK);
    run.env("GIT_DIR", project.repo.join(".git"))
        .env("GIT_WORK_TREE", &project.repo)
        .env("GIT_INDEX_FILE", project.repo.join(".git/index"));
    project.write("note", "mine\n");
    Ran::from(run.args(["run", "t"]).output().unwrap()).exits(0);
    assert_eq!(project.git(&["rev-list", "--count", "main"]), "1");
    assert_eq!(project.git(&["status", "-s"]), "?? note");
}
