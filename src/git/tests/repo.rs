use super::*;

#[test]
fn is_found_from_anywhere_inside() {
    let p = Project::new();
    p.user.sh("git worktree add -q ../linked -b side");
    p.outside.sh("git clone -q --bare 'my project' bare.git");
    let below = Repo::discover(p.user.0.join("dir")).unwrap();
    assert_eq!(below.checkout(), Some(&*p.user.0));
    assert_eq!(below.common_dir(), p.user.0.join(".git"));

    let linked = Repo::discover(p.outside.0.join("linked")).unwrap();
    assert_eq!(linked.common_dir(), below.common_dir());
    assert_eq!(linked.default_base().unwrap(), "side");
    assert_eq!(linked.main_checkout().unwrap(), Some(p.user.0.clone()));

    let bare = Repo::discover(p.outside.0.join("bare.git")).unwrap();
    assert_eq!(bare.checkout(), None);
    assert_eq!(bare.main_checkout().unwrap(), None);
    assert_eq!(bare.default_base().unwrap(), "main");
    assert_fails(Repo::discover(&p.outside.0), "not in a git repository");
}

#[test]
fn chooses_a_base_or_says_why_not() {
    let p = Project::new();
    p.user.sh("git branch aaa; git checkout -q --detach");
    assert_eq!(p.repo.current_branch().unwrap(), None);
    assert_eq!(p.repo.default_base().unwrap(), "main");
    p.user.sh("git branch -m main loopdeck/x");
    assert_eq!(p.repo.default_base().unwrap(), "aaa");
    p.user.sh("git branch bbb");
    assert_fails(p.repo.default_base(), "--base");
    p.outside.sh("git init -q empty");
    let empty = Repo::discover(p.outside.0.join("empty")).unwrap();
    assert_fails(empty.default_base(), "no commits yet");
}

#[test]
fn names_are_never_options_patterns_or_revisions() {
    let p = Project::new();
    let second = p.user.commit("git branch topic/one; git tag main");
    assert_eq!(p.tip(), second);
    assert_eq!(p.repo.branches().unwrap(), ["main", "topic/one"]);
    for name in ["topic", "m*", "main~1", "/main", "--all", ""] {
        assert_eq!(p.repo.branch_tip(name).unwrap(), None, "{name}");
    }
    assert_eq!(p.repo.resolve("HEAD~1").unwrap(), Some(p.first.clone()));
    for rev in ["--all", "nothing", "HEAD^{tree}"] {
        assert_eq!(p.repo.resolve(rev).unwrap(), None, "{rev}");
    }
    assert!(p.repo.is_ancestor(&p.first, &second).unwrap());
    assert!(!p.repo.is_ancestor(&second, &p.first).unwrap());
    assert!(p.repo.is_ancestor(&"nothing".into(), &second).is_err());
    let merge_base = p.repo.merge_base(&second, &"topic/one".into()).unwrap();
    assert_eq!(merge_base, Some(p.first.clone()));
    let log = p.repo.log(&p.first, &second).unwrap();
    assert_eq!(log, format!("{} change", &second[..10]));
}

#[test]
fn deletes_a_branch_unless_it_is_checked_out() {
    let p = Project::new();
    p.user.sh("git branch done");
    p.repo.delete_branch("done").unwrap();
    p.repo.delete_branch("done").unwrap();
    assert!(p.repo.delete_branch("main").is_err());
    assert_eq!(p.repo.branches().unwrap(), ["main"]);
}
