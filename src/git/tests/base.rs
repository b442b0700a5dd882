use super::*;
use crate::git::Advance;

const WORK: &str = "echo 10 >> a.txt; echo new > new.txt; echo '*.log' > .gitignore; echo t > .env";
const STATE: &str = "git status --porcelain --ignored; git diff; git diff --cached; git stash list
                     git rev-parse HEAD; cat .env new.txt || true";

#[track_caller]
fn assert_refused(outcome: Advance, cause: &str) {
    let named = matches!(&outcome, Advance::Refused(why) if why.contains(cause));
    assert!(named, "expected {cause:?}, got {outcome:?}");
}

#[test]
fn lands_and_retreats_round_unrelated_edits() {
    let p = Project::new();
    let to = p.work(WORK);
    p.user.sh(
        "echo s > dir/b.txt; git add dir; echo u >> dir/b.txt; echo n > note; touch a.txt
               git config branch.main.mergeOptions --squash; git config merge.ff false
               git config merge.verifySignatures true",
    );
    p.user.script(".git/hooks/post-checkout", "exit 1");
    let before = p.user.sh(STATE);
    assert_eq!(p.advance(&to), Advance::Done);
    assert_eq!(p.user.sh("git status -s"), "MM dir/b.txt\n?? note");
    assert_eq!(p.user.sh("cat new.txt"), "new");
    let undone = p
        .repo
        .retreat("main", &to, &p.first, &tempfile::tempfile().unwrap(), false)
        .unwrap();
    assert_eq!(undone, Advance::Done);
    assert_eq!(p.user.sh(STATE), before);
    assert_eq!(p.repo.current_branch().unwrap().unwrap(), "main");
}

#[test]
fn refuses_whatever_would_harm_the_checkout() {
    let side = "git checkout -qb side; echo s > dir/b.txt; git commit -qam s; git checkout -q main";
    let hook = r#"mkdir -p .git/hooks; cd .git/hooks; printf '#!/bin/sh\n! grep -q heads/main' > h
                  chmod +x h; mv h reference-transaction"#;
    for (state, cause) in [
        (
            "echo mine > a.txt; git config merge.autoStash true",
            "a.txt",
        ),
        ("echo mine > a.txt; git add a.txt", "a.txt"),
        ("echo mine > new.txt", "new.txt"),
        ("echo mine > .env", ".env"),
        (
            &format!("{side}; git merge --no-ff --no-commit side"),
            "merge is in progress",
        ),
        ("git rebase --root -x false || true", "being rebased"),
        (
            "git bisect start; git checkout -q --detach",
            "being bisected",
        ),
        ("git worktree add -qf ../again main", "both"),
        (
            "git switch -qc x; git worktree add -q ../w main; rm -r ../w",
            "missing",
        ),
        ("touch .git/refs/heads/main.lock", "main.lock"),
        (hook, "hook"),
    ] {
        let p = Project::new();
        let to = p.work(WORK);
        p.user.sh(state);
        let before = p.user.sh(STATE);
        assert_refused(p.advance(&to), cause);
        assert_eq!(p.user.sh(STATE), before, "{state}");
        assert_eq!(p.tip(), p.first);
    }
}

#[test]
fn moves_a_base_that_is_elsewhere() {
    let p = Project::new();
    let to = p.work(WORK);
    p.user.sh("git switch -qc side; echo mine > a.txt");
    let before = p.user.sh(STATE);
    assert_eq!(p.advance(&to), Advance::Done);
    p.user.sh("git worktree add -q ../other main");
    let undone = p
        .repo
        .retreat("main", &to, &p.first, &tempfile::tempfile().unwrap(), false)
        .unwrap();
    assert_eq!(undone, Advance::Done);
    assert_eq!(p.user.sh("cd ../other; git status -s; ls"), "a.txt\ndir");
    assert_eq!(p.user.sh(STATE), before);
}

#[test]
fn notices_that_the_base_moved() {
    let p = Project::new();
    let to = p.work(WORK);
    let moved = p.user.commit("");
    let hold = tempfile::tempfile().unwrap();
    let outcome = p.repo.advance("main", &p.first, &to, &hold, false).unwrap();
    assert_eq!(outcome, Advance::Moved);
    assert_fails(
        p.repo.advance("main", &moved, &to, &hold, false),
        "does not build",
    );
    assert_eq!(
        p.repo
            .retreat("main", &to, &p.first, &tempfile::tempfile().unwrap(), false)
            .unwrap(),
        Advance::Moved
    );
    assert_eq!(p.tip(), moved);
}

#[test]
fn a_retreat_overwrites_nothing() {
    let p = Project::new();
    let to = p.work("echo b.txt >> .gitignore; rm dir/b.txt; echo 10 >> a.txt");
    assert_eq!(p.advance(&to), Advance::Done);
    let retreat = || {
        p.repo
            .retreat("main", &to, &p.first, &tempfile::tempfile().unwrap(), false)
            .unwrap()
    };
    p.user.sh("echo mine >> a.txt");
    assert_refused(retreat(), "a.txt");
    p.user
        .sh("git checkout a.txt; mkdir dir; echo mine > dir/b.txt");
    assert_refused(retreat(), "dir/b.txt");
    assert_eq!(p.user.sh("cat dir/b.txt"), "mine");
}
