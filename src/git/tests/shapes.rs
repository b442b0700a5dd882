use super::*;
use crate::git::Advance;

/// A round in a worktree, then a merge onto a base that has moved, and its landing.
#[track_caller]
fn assert_lands(p: &Project) {
    let merge_base = p.tip();
    let work = p.work("echo 10 >> a.txt");
    let worktree = p.repo.worktree(&p.task_path()).unwrap();
    worktree.restore(Some(BRANCH), &work, &[]).unwrap();
    assert_eq!(p.save(&worktree, &merge_base).len(), merge_base.len());
    let diff = p.repo.diff(&merge_base, &worktree.head().unwrap()).unwrap();
    assert_eq!(diff.files.len(), 1, "{}", diff.patch);
    let onto = p.work("echo other > other.txt");
    assert_eq!(p.advance(&onto), Advance::Done);
    let tree = p.repo.merge(&merge_base, &onto, &work).unwrap().tree;
    let commit = p.repo.commit_tree(&tree, &[&onto], "x", Author::Loopdeck);
    assert_eq!(p.advance(&commit.unwrap()), Advance::Done);
    assert_eq!(
        p.user.sh("git diff --name-only main~2 main"),
        "a.txt\nother.txt"
    );
    if p.repo.checkout().is_some() {
        assert_eq!(p.user.sh("git status -s; tail -n1 a.txt"), "10");
    }
}

#[test]
fn other_storage_formats() {
    let options = [
        "--object-format=sha256",
        "--ref-format=reftable",
        "--separate-git-dir=apart.git",
    ];
    for p in options.into_iter().filter_map(Project::init) {
        assert_lands(&p);
    }
    for setting in ["core.splitIndex", "feature.manyFiles"] {
        let p = Project::new();
        p.user
            .sh(&format!("git config {setting} true; git reset -q"));
        assert_lands(&p);
    }
}

#[test]
fn clones_of_every_depth() {
    for options in ["--depth 1", "--filter=blob:none", "--sparse", "--bare"] {
        let mut p = Project::new();
        p.user
            .commit("git config uploadpack.allowFilter true; echo c > dir/b.txt");
        p.outside.sh(&format!(
            "git clone -q {options} \"file://$PWD/my project\" clone"
        ));
        p.enter("clone");
        assert_lands(&p);
    }
}

#[test]
fn a_sparse_checkout_keeps_what_is_outside_and_takes_what_is_added_there() {
    for index in ["--sparse-index", "--no-sparse-index"] {
        let p = Project::new();
        p.user
            .sh(&format!("git sparse-checkout set {index} nothing"));
        let (worktree, agent) = p.task();
        assert_eq!(agent.sh("echo *"), "a.txt");
        agent.sh("mkdir dir; echo n > dir/new.txt");
        let one = p.save(&worktree, &p.first);
        assert_eq!(
            agent.files_of(&one),
            ".gitignore a.txt dir/b.txt dir/new.txt"
        );
        agent.sh("echo c > dir/b.txt; echo m > dir/new.txt");
        let two = p.save(&worktree, &one);
        assert_eq!(p.repo.diff(&one, &two).unwrap().files.len(), 2);
    }
}

#[test]
fn filters_apply_both_ways() {
    let p = Project::new();
    p.user.commit(
        "git config filter.up.clean 'tr a-z A-Z'; git config filter.up.smudge 'tr A-Z a-z'
         echo '*.up filter=up' > .gitattributes; echo old > x.up",
    );
    let work = p.work("test $(cat x.up) = old; echo new > x.up");
    assert_eq!(p.user.sh(&format!("git show {work}:x.up")), "NEW");
}

#[test]
#[cfg(target_os = "linux")]
fn paths_that_are_not_utf8() {
    let mut p = Project::new();
    p.outside.sh(r#"mv 'my project' "$(printf 'caf\351\nx')""#);
    p.enter(crate::git::command::path(b"caf\xe9\nx"));
    assert_lands(&p);
    let work = p.work(r#"echo x > "$(printf '\377')""#);
    assert_eq!(p.repo.diff(&p.tip(), &work).unwrap().files[0].added, 1);
}

fn with_submodule() -> Project {
    let p = Project::new();
    p.outside.sh("git clone -q 'my project' library");
    p.user
        .commit("git -c protocol.file.allow=always submodule -q add ../library lib");
    p
}

#[test]
fn submodules_are_checked_out_and_work_in_them_is_never_dropped() {
    let p = with_submodule();
    let config = p.user.sh("cat .git/config");
    assert_lands(&p);
    let (worktree, agent) = p.task();
    assert_eq!(agent.sh("cat lib/dir/b.txt"), "b");
    for work in [
        "echo x >> lib/a.txt",
        "cd lib; echo x >> a.txt; git commit -qam x",
        "echo x > lib/new",
    ] {
        agent.sh(work);
        assert_fails(worktree.scan(&[]), "submodule lib");
        worktree.restore(Some(BRANCH), &p.tip(), &[]).unwrap();
        assert_eq!(agent.sh("git status -s"), "", "{work}");
    }
    agent.sh("echo built > lib/by-setup");
    assert!(worktree.scan(&worktree.untracked().unwrap()).is_ok());
    p.user
        .commit("git -C lib commit -qm unpushed --allow-empty");
    worktree.restore(Some(BRANCH), &p.tip(), &[]).unwrap();
    assert_eq!(agent.sh("git -C lib log -1 --format=%s"), "unpushed");
    agent.sh("cd lib; git commit -qm x --allow-empty; git push -q origin HEAD:refs/heads/x");
    let bumped = p.save(&worktree, &p.tip());
    assert_eq!(p.repo.diff(&p.tip(), &bumped).unwrap().files[0].path, "lib");
    assert_eq!(p.user.sh("cat .git/config"), config);
    p.outside.sh("git -C library rev-parse x");
}

#[test]
fn a_submodule_that_the_user_lacks_stays_empty() {
    let p = with_submodule();
    p.user.sh("git submodule -q deinit lib");
    let (worktree, agent) = p.task();
    assert_eq!(agent.sh("ls -A lib"), "");
    agent.sh("echo x > lib/x");
    assert_fails(worktree.scan(&[]), "submodule lib");
}

#[test]
fn the_repository_may_be_a_submodule() {
    let mut p = with_submodule();
    p.enter("my project/lib");
    assert_eq!(p.repo.main_checkout().unwrap(), Some(p.user.0.clone()));
    assert_lands(&p);
}
