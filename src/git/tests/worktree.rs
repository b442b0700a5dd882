use super::*;
use crate::git::files_to_copy;

fn paths(items: &[&str]) -> Vec<PathBuf> {
    items.iter().map(PathBuf::from).collect()
}

#[test]
fn a_scan_sees_the_files_whatever_an_agent_did_to_git() {
    let p = Project::new();
    let (worktree, agent) = p.task();
    agent.sh("git update-index --assume-unchanged a.txt; git update-index --skip-worktree dir/b.txt
              echo 10 >> a.txt; echo c > dir/b.txt; echo s > .env; echo x > x.log; echo n > ./-n
              mkdir deps; echo d > deps/d; echo '*.log' > .gitignore; git add -f .env x.log deps
              git switch -qc own; git commit -qm mine; touch \"$(git rev-parse --git-dir)/index.lock\"");
    let index = "cksum < \"$(git rev-parse --git-dir)/index\"";
    let before = agent.sh(index);
    let scan = worktree.scan(&paths(&[".env", "deps"])).unwrap();
    assert_eq!(agent.sh(index), before);
    assert_eq!(agent.files_of(&scan.tree), "-n .gitignore a.txt dir/b.txt");
    let changed = p.repo.diff(&p.first, &scan.tree).unwrap().files;
    assert_eq!(changed.len(), 4);
    assert_eq!(scan.branch.as_deref(), Some("own"));
    assert_eq!(scan.head, Some(worktree.head().unwrap()));
}

#[test]
fn a_scan_follows_changes_of_kind() {
    let p = Project::new();
    let (worktree, agent) = p.task();
    let mut head = p.first.clone();
    for change in [
        "rm a.txt; mkdir a.txt; echo x > a.txt/x",
        "mv dir real; ln -s real dir",
        "rm -r a.txt; echo y > a.txt; chmod +x real/b.txt",
        "echo z > a.txt",
        "for n in 1 2 3 4 5 6 7 8 9; do echo $n > \"f $n\n\"; done",
    ] {
        agent.sh(change);
        head = p.save(&worktree, &head);
        assert_eq!(agent.sh("git status -s"), "", "{change}");
        let plain = agent.sh("export GIT_INDEX_FILE=../i; rm -f ../i; git add -A; git write-tree");
        assert_eq!(p.repo.tree_of(&head).unwrap(), plain.as_str(), "{change}");
    }
    assert!(
        !agent
            .sh("ls $(git rev-parse --git-dir | tr ' ' '?')")
            .contains("scratch")
    );
}

#[test]
fn adopting_ends_whatever_was_going_on_and_moves_only_our_branch() {
    let clash = "git switch -qc own; echo 1 > a.txt; git commit -qam 1
                 git switch -qc two HEAD~; echo 2 > a.txt; git commit -qam 2";
    for mess in [
        &format!("{clash}; git merge own || true"),
        &format!("{clash}; git rebase own || true"),
        &format!("{clash}; git cherry-pick own || true"),
        "echo 1 > a.txt; git commit -qam 1; echo 2 > a.txt; git commit -qam 2; git revert HEAD~ || :",
        "git switch -q --ignore-other-worktrees main; echo 1 > a.txt",
        "git checkout -q --orphan new; git branch -D loopdeck/task; echo 1 > a.txt",
    ] {
        let p = Project::new();
        let (worktree, agent) = p.task();
        agent.sh(mess);
        let commit = p.save(&worktree, &p.first);
        let clean = format!("On branch {BRANCH}\nnothing to commit, working tree clean");
        assert_eq!(agent.sh("git status"), clean, "{mess}");
        assert_eq!(worktree.head().unwrap(), commit);
        assert_eq!(p.repo.resolve("refs/loopdeck/1").unwrap(), Some(commit));
        assert_eq!(p.tip(), p.first);
    }
}

#[test]
fn restoring_keeps_ignored_and_kept_out_files() {
    let p = Project::new();
    let (worktree, agent) = p.task();
    agent.sh("mkdir deps; echo d > deps/d; echo k > x.log");
    let never_commit = worktree.untracked().unwrap();
    assert_eq!(never_commit, paths(&["deps"]));
    agent.sh(
        "rm a.txt; : > .gitignore; git add -A; git commit -qm all; git init -q sub
              mkdir -p n/m; echo j > n/m/junk; echo junk > n/.gitignore",
    );
    worktree.restore(None, &p.first, &never_commit).unwrap();
    assert_eq!(agent.sh("echo *"), "a.txt deps dir x.log");
    assert_eq!(agent.sh("git status -sb"), "## HEAD (no branch)\n?? deps/");
    worktree.restore(Some(BRANCH), &p.first, &[]).unwrap();
    assert_eq!(agent.sh("git status -sb"), format!("## {BRANCH}"));
    assert_eq!(worktree.head().unwrap(), p.first);
}

#[test]
fn a_nested_repository_is_named() {
    let p = Project::new();
    let (worktree, agent) = p.task();
    agent.sh("git init -q app; echo work > app/main.c");
    assert_fails(worktree.scan(&[]), "app is a git repository");
    assert!(worktree.scan(&paths(&["app"])).is_ok());
}

#[test]
fn a_landing_commit_runs_the_users_hooks() {
    let p = Project::new();
    let work = p.work("echo 10 >> a.txt");
    let worktree = p.repo.worktree(&p.task_path()).unwrap();
    let hooks = || p.repo.commit_hooks(&p.first).unwrap();
    assert!(hooks().commands.is_empty());
    p.user.sh("git config core.hooksPath .hooks");
    p.user.script(".hooks/commit-msg", "echo Hooked >> \"$1\"");
    assert_eq!(hooks().relative, Some(".hooks".into()));

    let tree = p.repo.tree_of(&work).unwrap();
    let staged = worktree.stage_landing(BRANCH, &p.first, &tree, Some(&work), &[]);
    staged.unwrap();
    let message = p.outside.0.join("message");
    fs::write(&message, "#1 fixed\n\n").unwrap();
    let argv = worktree.commit_argv(&hooks().folder_in(worktree.path()), &message);
    let quoted: Vec<_> = argv.iter().map(|a| format!("'{}'", a.display())).collect();
    let agent = Place(p.task_path());
    agent.sh(&quoted.join(" "));
    let expected = format!("{tree} {} {work} #1 fixed\nHooked", p.first);
    assert_eq!(agent.sh("git log -1 --format='%T %P %B'"), expected);
}

#[test]
fn copies_only_untracked_matches_that_stay_inside() {
    let p = Project::new();
    p.user.commit("ln -s ../.. up");
    let (worktree, agent) = p.task();
    p.user.sh(
        "echo s > .env; echo l > dir/x.log; echo n > dir/no.log; echo edit > a.txt
               git rm -q up; mkdir up; echo e > up/e.log; ln -s .env in.log; ln -s ../x out.log
               printf '*.log\n' > .worktreeinclude",
    );
    let files = files_to_copy(&p.user.0, &strings(&["./.env", "a.txt", "!no.log"])).unwrap();
    for _again in 0..2 {
        let copied = worktree.copy_in(&p.user.0, &files).unwrap();
        assert_eq!(copied, paths(&[".env", "dir/x.log", "in.log"]));
    }
    assert_eq!(agent.sh("cat in.log; git status -s"), "s");
    assert_fails(files_to_copy(&p.user.0, &strings(&["../x"])), "outside");
}

#[test]
fn is_made_again_after_any_damage() {
    let p = Project::new();
    let path = p.task_path();
    for damage in [
        "rm -r ../one",
        "rm \"$(git rev-parse --git-dir)/loopdeck-index\"; git worktree lock .",
        "echo precious > work; rm .git",
    ] {
        p.task().1.sh(damage);
        assert!(p.repo.worktree(&path).is_none(), "{damage}");
        assert_eq!(p.task().1.sh("git status -s; echo *"), "a.txt dir");
        assert_eq!(p.user.sh("git worktree list").lines().count(), 2);
    }
    assert_eq!(p.outside.sh("cat tasks/one.kept-*/work"), "precious");
}

#[test]
fn a_failure_leaves_nothing() {
    let p = Project::new();
    p.user
        .script(".git/hooks/post-checkout", "echo no $3 >&2; exit 1");
    let made = p
        .repo
        .add_worktree(None, &p.task_path(), Some(BRANCH), &p.first, &|_, _| Ok(()));
    assert_fails(made, "no 1");
    assert!(!p.task_path().exists());
    assert_eq!(p.repo.branches().unwrap(), ["main"]);
    assert_eq!(p.user.sh("git worktree list").lines().count(), 1);
}

#[test]
fn removal_touches_nothing_else() {
    let p = Project::new();
    p.user.sh("git worktree add -q ../away; rm -r ../away");
    p.task()
        .1
        .sh("mkdir -p cache/x; touch cache/x/y; chmod a-w cache/x");
    for _again in 0..2 {
        p.repo.remove_worktree(&p.task_path()).unwrap();
    }
    assert!(!p.task_path().exists());
    assert_eq!(p.user.sh("ls .git/worktrees"), "away");
    assert_fails(p.repo.remove_worktree(&p.user.0), "left as it is");
}

#[test]
fn a_copy_of_the_repository_leaves_the_originals_worktrees_alone() {
    let p = Project::new();
    let (_, agent) = p.task();
    agent.sh("echo precious > work");
    p.outside.sh("cp -R 'my project' copy");
    let copy = Repo::discover(p.outside.0.join("copy")).unwrap();
    assert!(copy.worktree(&agent.0).is_none());
    assert_fails(
        copy.add_worktree(None, &agent.0, None, &p.first, &|_, _| Ok(())),
        "another repository",
    );
    copy.remove_worktree(&agent.0).unwrap();
    assert_eq!(agent.sh("git status -s"), "?? work");
}

#[test]
fn many_come_and_go_at_once() {
    let p = &Project::new();
    std::thread::scope(|scope| {
        for n in 0..16 {
            scope.spawn(move || {
                let (path, branch) = (p.outside.0.join(format!("{n}/w")), format!("b/{n}"));
                p.repo
                    .add_worktree(None, &path, Some(&branch), &p.first, &|_, _| Ok(()))
                    .unwrap();
                assert!(path.join("a.txt").exists());
                p.repo.remove_worktree(&path).unwrap();
                p.repo.delete_branch(&branch).unwrap();
            });
        }
    });
    assert_eq!(p.repo.branches().unwrap(), ["main"]);
}
