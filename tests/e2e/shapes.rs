//! Real repositories of every shape run a loop, land it on a base that has moved, and undo it.

use crate::harness::*;

/// Two rounds, a landing that needs a merge and a gate, an undo and a second landing.
#[track_caller]
fn assert_works(project: &Project, base: &str) {
    project.script("implement", r#"echo first > "$LOOPDECK_TASK.txt""#);
    project.script("fix", r#"echo second >> "$LOOPDECK_TASK.txt""#);
    project.reviews(&[&[0], &[]]);
    let start = project.git(&["rev-parse", base]);
    for id in ["a", "b"] {
        assert_eq!(project.run(id, "ready")["base"], base);
    }
    assert!(project.ok(&["diff", "b"]).contains("+first\n+second"));
    for verb in [
        ["approve", "a"],
        ["approve", "b"],
        ["undo", "b"],
        ["approve", "b"],
    ] {
        project.ok(&verb);
    }
    assert_eq!(project.state("b"), "merged");
    let changed = project.git(&["diff", "--name-status", &start, base]);
    assert_eq!(changed, "A\ta.txt\nA\tb.txt");
    assert_eq!(project.git(&["branch", "--list", "loopdeck/*"]), "");
    assert!(!project.git(&["worktree", "list"]).contains("loopdeck"));
    if project.git(&["rev-parse", "--is-inside-work-tree"]) == "true" {
        assert_eq!(project.git(&["status", "-s", "-uno"]), "");
    }
}

/// Two commits and a subfolder.
fn grown() -> Project {
    let project = Project::new();
    project.commit("src/lib.txt", "library\n");
    project
}

/// Runs `script` in the checkout of [`grown`], and goes on in `folder`.
fn shaped(script: &str, folder: &str) -> Project {
    let mut project = grown();
    project.sh(script);
    project.repo = project.root.join(folder);
    project
}

fn cloned(options: &str) -> Project {
    let clone = format!(r#"git clone -q {options} "file://$PWD" ../clone"#);
    shaped(
        &format!("git config uploadpack.allowFilter true; {clone}"),
        "clone",
    )
}

fn initialised(option: &str) {
    let project = Project::without_repository();
    project.git(&["init", "-qb", "main", option]);
    project.commit("README.md", "# shop\n");
    assert_works(&project, "main");
}

#[test]
#[ignore = "needs git 2.45"]
fn reftable() {
    initialised("--ref-format=reftable");
}

#[test]
fn sha256() {
    initialised("--object-format=sha256");
}

#[test]
fn a_separate_git_folder() {
    initialised("--separate-git-dir=../apart.git");
}

#[test]
fn a_shallow_clone() {
    assert_works(&cloned("--depth 1"), "main");
}

#[test]
fn a_partial_and_sparse_clone() {
    let project = cloned("--filter=blob:none --sparse");
    project.config("[gate]\ncommands = ['test ! -e src']\n");
    assert_works(&project, "main");
    assert!(!project.repo.join("src").exists());
}

#[test]
fn a_bare_repository() {
    assert_works(&cloned("--bare"), "main");
}

#[test]
fn a_worktree_of_a_bare_repository() {
    let script = "git clone -q --bare . ../b.git; git -C ../b.git worktree add -q ../tree main";
    let project = shaped(script, "tree");
    assert_works(&project, "main");
    assert_eq!(project.read("b.txt"), "first\nsecond\n");
}

#[test]
fn a_subfolder() {
    assert_works(&shaped("", "shop/src"), "main");
}

#[test]
fn a_linked_worktree_on_a_branch_with_an_awkward_name() {
    let base = "release/1.0-$(x)'é";
    let mut project = grown();
    project.git(&["worktree", "add", "-q", "../linked", "-b", base]);
    project.repo = project.root.join("linked");
    assert_works(&project, base);
    assert_eq!(project.get("shop/b.txt"), "");
}

#[test]
fn a_detached_head_and_an_unusual_default_branch() {
    assert_works(
        &shaped("git branch -m stable; git switch -q --detach", "shop"),
        "stable",
    );
}

#[test]
fn a_tag_with_the_name_of_the_base() {
    let project = grown();
    project.git(&["tag", "main", "HEAD~"]);
    project.run("t", "ready");
    project.ok(&["approve", "t"]);
    assert_eq!(
        project.git(&["ls-files"]),
        "README.md\nsrc/lib.txt\nwork.txt"
    );
}

#[test]
fn a_folder_with_spaces_and_quotes() {
    assert_works(
        &shaped(r#"mv ../shop "../my 'shop' \$x""#, "my 'shop' $x"),
        "main",
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_folder_and_a_file_whose_names_are_not_utf8() {
    use std::os::unix::ffi::OsStrExt;
    let mut project = shaped(r#"mv ../shop "../$(printf 'caf\351')""#, "");
    project.repo.push(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    assert_works(&project, "main");
    project.script("implement", r#"echo odd > "$(printf '\377')""#);
    project.run("odd", "ready");
    project.ok(&["approve", "odd"]);
    assert_eq!(project.sh(r#"cat "$(printf '\377')""#), "odd");
}

#[test]
fn a_task_outlives_its_checkout_and_is_approved_from_its_own_worktree() {
    let mut project = shaped("git worktree add -q --detach ../linked", "linked");
    project.run("t", "ready");
    project.repo = project.root.join("shop");
    project.git(&["worktree", "remove", "../linked"]);
    project.repo = project.worktree("t");
    project.ok(&["approve", "t"]);
    project.repo = project.root.join("shop");
    assert_eq!(project.read("work.txt"), "t implement 1\n");
}

#[test]
fn filters_and_line_endings() {
    let project = Project::new();
    project.sh(
        r"git config filter.up.clean 'tr a-z A-Z'; git config filter.up.smudge 'tr A-Z a-z'
                 printf '*.up filter=up\n*.bat text eol=crlf\n' > .gitattributes; echo old > x.up
                 git add -A; git commit -qm filters",
    );
    project.script(
        "implement",
        r"grep -q old x.up && echo new > x.up; printf 'a\r\n' > x.bat",
    );
    project.run("t", "ready");
    project.ok(&["approve", "t"]);
    assert_eq!(project.git(&["show", "main:x.bat", "main:x.up"]), "a\nNEW");
    assert_eq!(project.read("x.up") + &project.read("x.bat"), "new\na\r\n");
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs() {
    let project = Project::new();
    project.sh(
        "git lfs install; git lfs track '*.bin'; echo old > x.bin; git add -A; git commit -qm lfs",
    );
    project.config("[gate]\ncommands = ['grep -qx -e old -e new x.bin']\n");
    assert_works(&project, "main");
    project.script("implement", "grep -q old x.bin && echo new > x.bin");
    project.run("t", "ready");
    project.commit("moved", "");
    project.ok(&["approve", "t"]);
    assert!(project.git(&["show", "main:x.bin"]).contains("oid sha256:"));
    assert_eq!(project.read("x.bin"), "new\n");
    project.git(&["lfs", "fsck"]);
}

#[test]
#[ignore = "needs git-crypt"]
fn git_crypt() {
    let project = Project::new();
    project.sh(
        "git-crypt init; echo '*.key filter=git-crypt diff=git-crypt' > .gitattributes
                echo old > x.key; git add -A; git commit -qm crypt",
    );
    project.config("[gate]\ncommands = ['grep -qx -e old -e new x.key']\n");
    assert_works(&project, "main");
    project.script("implement", "grep -q old x.key && echo new > x.key");
    project.hook("pre-commit", "true");
    project.run("t", "ready");
    project.commit("moved", "");
    project.ok(&["approve", "t"]);
    assert_says(
        &project.git(&["cat-file", "blob", "main:x.key"]),
        "GITCRYPT",
    );
    assert_eq!(project.read("x.key"), "new\n");
    assert_eq!(project.sh("ls .git/git-crypt/keys"), "default");
}

fn with_submodule() -> Project {
    let add = "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ../library lib";
    shaped(&format!("{add}; git commit -qm lib"), "shop")
}

#[test]
fn submodules() {
    let project = with_submodule();
    project.config("[gate]\ncommands = ['test -f lib/src/lib.txt']\n");
    assert_works(&project, "main");
}

#[test]
fn work_in_a_submodule_stops_the_task_and_is_kept() {
    let project = with_submodule();
    project.script(
        "implement",
        "echo x > work.txt; [ $N != 1 ] || echo precious >> lib/README.md",
    );
    project.ok(&["add", "t"]);
    project
        .loopdeck(&["wait", "t"])
        .exits(3)
        .saying("submodule lib");
    let readme = project.worktree("t").join("lib/README.md");
    project
        .loopdeck(&["reject", "t", "--discard"])
        .saying("submodule lib");
    assert!(project.get(&readme).contains("precious"));
}

#[test]
fn a_nested_repository_is_named_and_its_files_land_once_it_is_plain() {
    let project = Project::new();
    project.script(
        "implement",
        "[ $N != 1 ] || git init -q app; echo work > app/main.c",
    );
    project.ok(&["add", "t"]);
    project
        .loopdeck(&["wait", "t"])
        .exits(3)
        .saying("app is a git repository");
    std::fs::remove_dir_all(project.worktree("t").join("app/.git")).unwrap();
    project.ok(&["resume", "t"]);
    project.settles("t", "ready");
    project.ok(&["approve", "t"]);
    assert_eq!(project.read("app/main.c"), "work\n");
}

#[test]
fn what_cannot_work_is_refused_before_anything_is_made() {
    let project = Project::without_repository();
    project
        .loopdeck(&["add", "t"])
        .exits(1)
        .saying("not in a git repository");
    project.git(&["init", "-q"]);
    project
        .loopdeck(&["add", "t"])
        .exits(1)
        .saying("no commits yet");
    project.commit("README.md", "# shop\n");
    project.git(&["branch", "loopdeck"]);
    project
        .loopdeck(&["add", "t"])
        .exits(1)
        .saying("branch named loopdeck");
    assert_eq!(project.ok(&["list", "--json"]), "[]");
}

#[test]
fn an_old_git_is_refused() {
    let project = Project::new();
    project.sh(r#"mv "$T/bin/git" "$T/real-git"
        printf '#!/bin/sh\ncase "$*" in *version) echo git version 2.34.1 ;; *) exec "$T/real-git" "$@" ;; esac' > "$T/bin/git"
        chmod +x "$T/bin/git""#);
    project
        .loopdeck(&["add", "t"])
        .exits(1)
        .saying("git 2.34.1 is too old");
}
