use super::*;

#[test]
fn reads_files_from_a_commit() {
    let p = Project::new();
    let commit = p.user.commit(
        "ln -s dir/b.txt link; ln -s ../x out; ln -s gone dangling; echo s > 'a 1'; echo x > '*'",
    );
    let asked = [
        "no 5", "out", "link", "dangling", "dir", "../x", "a\nb", "./a 1",
    ];
    let found = p.repo.files_at(&commit, &strings(&asked)).unwrap();
    let expected = [("link", "b\n"), ("./a 1", "s\n")];
    assert_eq!(found, expected.map(|(a, b)| (a.into(), b.into())));

    let linked = p.user.commit("ln -s dir through");
    for name in ["dir/b.txt", "link", "through/b.txt"] {
        let found = p.repo.files_at(&linked, &strings(&["absent", name]));
        assert_eq!(found.unwrap(), [(name.into(), "b\n".into())]);
    }

    let paths = |specs: &[&str]| p.repo.paths_at(&commit, &strings(specs)).unwrap();
    assert_eq!(paths(&["./dir/", "*", "-r"]), ["*", "dir/b.txt"]);
    assert_eq!(paths(&["."]).len(), 8);
    assert!(paths(&["../x"]).is_empty());
}

#[test]
fn a_diff_ignores_attributes_and_preferences() {
    let p = Project::new();
    let to = p.user.commit(
        r"git config diff.noprefix true; git config diff.external false; git config color.ui always
          git config diff.renames false; git config diff.default.binary true
          echo '* -diff' > .gitattributes; git mv a.txt é.txt; echo 10 >> é.txt
          echo secret > dir/b.txt; printf '\0\1' > image",
    );
    let diff = p.repo.diff(&p.first, &to).unwrap();
    let stats = diff.files.iter();
    let stats = stats.map(|f| (f.path.as_str(), f.old_path.as_deref(), f.added, f.removed));
    let expected = [
        (".gitattributes", None, 1, 0),
        ("dir/b.txt", None, 1, 1),
        ("image", None, 0, 0),
        ("é.txt", Some("a.txt"), 1, 0),
    ];
    assert_eq!(stats.collect::<Vec<_>>(), expected);
    let shown = "+++ b/dir/b.txt\n@@ -1 +1 @@\n-b\n+secret\n";
    assert!(diff.patch.starts_with("diff --git") && diff.patch.contains(shown));
    let mut streamed = Vec::new();
    p.repo.write_diff(&p.first, &to, &mut streamed).unwrap();
    assert_eq!(streamed, diff.patch.as_bytes());
    assert_eq!(p.repo.diff(&to, &to).unwrap(), Default::default());
}

#[test]
fn changed_lines_belong_to_the_right_files() {
    let p = Project::new();
    let to = p.user.commit(
        r"rm .gitignore a.txt; ln -s x .gitignore; rm dir/b.txt
          printf '1\nx\n3\n4\n5\n6\n8\n9\n@@ -1 +70 @@\ndiff --git a b\n' > a.txt
          printf 'b\n' > z.txt",
    );
    let files = p.repo.edited_files(&p.first, &to).unwrap();
    let file = |path| files.iter().find(|it| it.path == path).unwrap();
    assert_eq!(file("a.txt").lines, [2..3, 9..11]);
    assert!(file("z.txt").lines.is_empty());
    assert_eq!(file("z.txt").old_path.as_deref(), Some("dir/b.txt"));
}

#[test]
fn white_space_modes_and_names_are_cosmetic() {
    let p = Project::new();
    let from = p.user.commit(
        r"for f in blank crlf wrap mode moved edit dashes; do printf '%s\n' $f 'a b' c d > $f; done
          printf '{\n{\nx\n }\n}\n' > indent; printf '\0a' > image; printf '\0b' > icon; : > gone",
    );
    let to = p.user.commit(
        r"echo >> blank; printf 'crlf \r\na b\r\nc\r\nd' > crlf; printf 'wrap a\nb\nc\n\td\n' > wrap
          printf ' {\n {\n x\n  }\n }\n' > indent; chmod +x mode; git mv icon logo; git mv a.txt z.txt; echo > hollow
          printf 'moved\nc\nd\na b\n' > moved; echo e >> edit; echo '++ x' >> dashes
          printf '\0 a' > image; rm gone; echo new > new",
    );
    let mut files = p.repo.edited_files(&from, &to).unwrap();
    files.sort_by_key(|it| it.path.clone());
    let named = |cosmetic| {
        files
            .iter()
            .filter(move |it| it.is_cosmetic == cosmetic)
            .map(|it| &*it.path)
    };
    let (cosmetic, real): (Vec<_>, Vec<_>) = (named(true).collect(), named(false).collect());
    assert_eq!(
        cosmetic,
        [
            "blank", "crlf", "hollow", "indent", "logo", "mode", "wrap", "z.txt"
        ]
    );
    assert_eq!(real, ["dashes", "edit", "gone", "image", "moved", "new"]);
    assert_eq!(
        files.iter().find(|it| it.path == "wrap").unwrap().lines,
        [1..3, 4..5]
    );
}

#[test]
fn merges_from_the_given_fork_and_finds_markers() {
    let p = Project::new();
    let apart = p.work("echo 10 >> a.txt; printf 'Title\n=======\n' > doc");
    let clashing = p.work("echo mine > dir/b.txt");
    let onto = p.user.commit("echo theirs > dir/b.txt; git mv a.txt c.txt");

    let merged = p.repo.merge(&p.first, &onto, &apart).unwrap();
    assert!(merged.conflicts.is_empty());
    let moved = p.user.sh(&format!("git show {}:c.txt", merged.tree));
    assert!(moved.ends_with("9\n10"));
    let markers = |tree| p.repo.conflict_markers(&onto, tree).unwrap();
    assert!(markers(&merged.tree).is_empty());

    let merged = p.repo.merge(&p.first, &onto, &clashing).unwrap();
    assert_eq!(merged.conflicts, ["dir/b.txt"]);
    assert_eq!(markers(&merged.tree), ["dir/b.txt"]);

    let only_the_top = p.repo.merge(&clashing, &onto, &clashing).unwrap();
    assert_eq!(only_the_top.tree, p.repo.tree_of(&onto).unwrap());
    assert!(p.repo.merge(&p.first, &onto, &"nothing".into()).is_err());
}

#[test]
fn only_the_users_commit_needs_their_identity_and_key() {
    let p = Project::new();
    let tree = p.repo.tree_of(&p.first).unwrap();
    let commit = |author| p.repo.commit_tree(&tree, &[&p.first], "-x\0 $(y)", author);
    let describe = |id: CommitId| p.user.sh(&format!("git log -1 --format='%an %s' {id}"));
    assert_eq!(describe(commit(Author::User).unwrap()), "Test -x $(y)");

    p.user
        .sh("git config commit.gpgSign yes; git config gpg.program false");
    assert_fails(commit(Author::User), "could not sign");
    assert_eq!(describe(commit(Author::Loopdeck).unwrap()), "Test -x $(y)");

    p.user.sh("git config user.name ''");
    if std::env::var_os("GIT_AUTHOR_NAME").is_none() {
        assert_fails(commit(Author::User), "set user.name");
        assert!(describe(commit(Author::Loopdeck).unwrap()).starts_with("loopdeck "));
    }
}

#[test]
fn a_rounds_commit_is_the_same_through_libgit2() {
    let p = Project::new();
    // libgit2 reads neither this kind of include nor `author.name`.
    p.user.sh(
        "printf '[user]\nemail = work@example.com\n[author]\nname = Ann Other' > .git/work
         git remote add origin https://example.com/work
         git config 'includeIf.hasconfig:remote.*.url:https://example.com/**.path' work",
    );
    let tree = p.repo.tree_of(&p.first).unwrap();
    let describe = |id: &CommitId| {
        (p.user).sh(&format!(
            "git log -1 --format='%T %P %an %ae %cn %ce %B' {id}"
        ))
    };
    let by_git = (p.repo).commit_tree(&tree, &[&p.first], "é\n\n# x", Author::Loopdeck);
    p.repo.learn_identities();
    let quick = p.repo.quick_commit(&tree, &[&p.first], "é\n\n# x\n");
    assert_eq!(describe(&quick.unwrap()), describe(&by_git.unwrap()));
}

#[test]
fn a_shared_repository_gets_its_permissions() {
    let p = Project::init("--shared=0666").unwrap();
    p.repo.learn_identities();
    p.work("mkdir new; echo x > new/x");
    let closed = "find .git/objects/?? .git/refs/loopdeck -type d ! -perm -0777";
    assert_eq!(p.user.sh(closed), "");
}
