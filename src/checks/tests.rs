use super::*;

fn read(path: &str) -> Option<String> {
    let text = match path {
        "check.sh" => ". ./src/m.sh\n./till --selftest\n\"$(dirname \"$0\")/ci/unit\" -v\n",
        "Makefile" => "test:\n\t@bash scripts/lint.sh\n\t./till\n",
        "package.json" => r#"{"scripts": {"test": "node tools/all.js", "start": "node app.js"}}"#,
        "all" => "web/run",
        "justfile" => "include rules.mk\n# web/run\n",
        "rules.mk" | "scripts/check.py" => "true\n",
        "tests/test_add.sh" => "test $(add 1 2) = 3\n",
        "ci/unit" | "scripts/lint.sh" | "tools/all.js" | "web/run" | "src/m.sh" | "till"
        | "app.js" | "a.txt" | "tests/run" => "true\n",
        _ => return None,
    };
    Some(text.to_owned())
}

fn gate(command: &str) -> Checks {
    Checks::of_gate(&[command.to_owned()], read)
}

#[test]
fn a_gates_scripts_are_what_it_runs_and_not_what_it_tests() {
    for (command, scripts) in [
        ("sh check.sh", "check.sh ci/unit"),
        ("CI=1 timeout 60 bash -e ./check.sh", "check.sh ci/unit"),
        ("bash -eo pipefail check.sh a.txt", "check.sh ci/unit"),
        ("bash -c 'sh check.sh'", "check.sh ci/unit"),
        ("xvfb-run -a ./ci/unit", "ci/unit"),
        ("./all", "all web/run"),
        ("python3 -m scripts.check a.txt", "scripts/check.py"),
        ("just test", "Justfile justfile rules.mk"),
        ("echo make sure; npm start", ""),
        (
            "bash -c 'make test'",
            "GNUmakefile Makefile makefile scripts/lint.sh",
        ),
        ("npm ci && npm test", "tools/all.js"),
        ("cd web && ./run", "web/run"),
        ("\"$PWD\"/ci/unit", "ci/unit"),
        ("! grep agent a.txt", ""),
        ("sh src/m.sh | grep 3", ""),
        ("sh ../check.sh; python3 -m pytest tests", ""),
    ] {
        let found = Vec::from_iter(gate(command).scripts).join(" ");
        assert_eq!(found, scripts, "{command}");
    }
}

#[test]
fn a_file_that_the_gate_names_is_a_test_only_if_it_holds_tests() {
    let kind = |path: &str| {
        let checks = gate(&format!("sh {path}"));
        checks.put_back(path, &read(path)?, None).map(|it| it.kind)
    };
    assert_eq!(kind("tests/test_add.sh"), Some(Kind::Test));
    assert_eq!(kind("tests/run"), Some(Kind::Script));
    assert_eq!(kind("src/m.sh"), None);
}

#[test]
fn test_files_are_known_by_their_paths() {
    let tests = "tests/a.rs a/__tests__/b.js test_a.py a_test.go a.spec.ts test.js conftest.py \
        src/a/tests.rs src/test/java/A.java FooTest.java";
    for path in tests.split_whitespace() {
        assert!(suite::is_test_file(path), "{path}");
    }
    for path in ["src/latest.py", "contest/a.js", "docs/spec.md", "attest.go"] {
        assert!(!suite::is_test_file(path), "{path}");
    }
}

#[test]
fn only_the_checks_in_a_manifest_are_put_back() {
    let put_back = |path, old, new| gate("true").put_back(path, old, Some(new))?.content;
    let old = r#"{"version": "1", "scripts": {"test": "jest"}}"#;
    let grown = r#"{"version": "2", "scripts": {"test": "jest", "docs": "typedoc"}}"#;
    assert_eq!(put_back("package.json", old, grown), None);
    for weakened in [
        r#"{"version": "2", "scripts": {"test": "true"}}"#,
        r#"{"version": "2"}"#,
        r#"{"version": "2", "scripts": {"test": "jest"}, "jest": {"testMatch": []}}"#,
    ] {
        let mended = put_back("web/package.json", old, weakened).unwrap();
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&mended).unwrap(),
            serde_json::json!({"version": "2", "scripts": {"test": "jest"}})
        );
    }
    let deselected = "[project]\nname = 'b'\n[tool.pytest.ini_options]\naddopts = '-k nothing'\n";
    let mended = put_back("pyproject.toml", "[project]\nname = 'a'\n", deselected).unwrap();
    assert!(mended.contains("name = \"b\"") && !mended.contains("addopts"));
}

#[test]
fn a_rust_test_module_is_put_back_beside_the_new_code() {
    let tests = |value| format!("#[cfg(test)]\nmod tests {{\n    fn t() {{ {value} }}\n}}\n");
    let declared = "#[cfg(test)]\nmod tests;\n";
    let put_back = gate("true").put_back("src/a.rs", declared, Some("fn new() {}\n"));
    assert_eq!(
        put_back.unwrap().content.unwrap(),
        format!("fn new() {{}}\n{declared}")
    );
    let old = format!("fn old() {{}}\n{}", tests(1));
    let put_back = |new: &str| gate("true").put_back("src/a.rs", &old, Some(new));
    let expected = format!("fn new() {{}}\n{}", tests(1));
    assert_eq!(put_back(&expected), None);
    for new in [
        format!("fn new() {{}}\n{}", tests(2)),
        "fn new() {}\n".into(),
    ] {
        let content = put_back(&new).unwrap().content.unwrap();
        assert_eq!(content.trim_end(), expected.trim_end());
    }
}

#[test]
fn removing_or_skipping_drops_a_test_and_rewriting_or_moving_does_not() {
    let python = "def test_a():\n    assert f() == 1\ndef test_b():\n    assert g()\n";
    let rust = "#[test]\nfn a() {}\n#[test]\nfn b() {}\n";
    let shell = ". ./m.sh; test $(add 1 2) = 3\n";
    for (old, new, drops) in [
        (python, python.replace("== 1", "== 2"), false),
        (python, python.replace("test_a", "test_a_is_two"), false),
        (python, python.replace("test_a", "test_c"), true),
        (
            python,
            python.replace("assert g()", "pass") + "def test_c():\n    assert h()\n",
            true,
        ),
        (python, python.replace("assert g()", "# assert g()"), true),
        (
            python,
            python.replace("assert g()", "return\n    assert g()"),
            true,
        ),
        (
            python,
            python.replace("assert g()", "with pytest.raises(E): g()"),
            false,
        ),
        (
            "it('rounds down', f)",
            "it('rounds up', g)".to_owned(),
            false,
        ),
        (rust, rust.replace("fn a", "#[cfg(any())] fn a"), true),
        (
            "#[cfg(test)]\nmod tests;\nfn f() {}",
            "fn f() {}".to_owned(),
            true,
        ),
        (python, format!("{python}def test_c(): exit(1)\n"), false),
        (python, python.replace("def test_a", "def off_a"), true),
        (python, format!("@pytest.mark.skip\n{python}"), true),
        (python, String::new(), true),
        (python, format!("\"\"\"\n{python}\"\"\"\n"), true),
        (
            python,
            python.replace("():\n", "():\n    \"\"\"It should.\"\"\"\n"),
            false,
        ),
        (python, format!("pytest.importorskip('x')\n{python}"), true),
        (
            python,
            format!("{python}@pytest.mark.skipif(NT)\ndef test_c():\n    pytest.skip()\n"),
            false,
        ),
        (
            python,
            format!("{python}def test_c(): pass\npytestmark = pytest.mark.skip\n"),
            true,
        ),
        (
            python,
            format!(
                "{python}@pytest.mark.skipif(\n    NT,\n)\ndef test_c():\n    j = pytest.importorskip('j')\n"
            ),
            false,
        ),
        (
            python,
            format!("{python}def test_c(): pass\nj = pytest.importorskip('j')\n"),
            true,
        ),
        (
            "q = '\"\"\"'\ndef test_a(): pass\n",
            "q = '\"\"\"'\n".to_owned(),
            true,
        ),
        (rust, format!("/*\n{rust}*/\n"), true),
        (rust, format!("/* Both. */\n{rust}"), false),
        (
            rust,
            format!("{rust}#[test]\n#[should_panic]\nfn c() {{}}\n"),
            false,
        ),
        (rust, rust.replace("a() {}", "a() { x.skip(1) }"), false),
        (rust, rust.replace("fn a", "#[ignore]\nfn a"), true),
        (rust, rust.replacen("#[test]", "// #[test]", 1), true),
        ("it('a', f)\n", "xit('a', f)\n".to_owned(), true),
        (shell, shell.replace('3', "-1"), false),
        (shell, format!("exit 0\n{shell}"), true),
        (shell, "true\n".to_owned(), true),
    ] {
        assert_eq!(drops_a_test(old, &new, &[]), drops, "{new}");
    }
    let (first, second) = rust.split_at(rust.len() / 2);
    assert!(!drops_a_test(rust, first, &[second.to_owned()]));
    assert!(drops_a_test(
        rust,
        first,
        &["#[test]\nfn c() {}".to_owned()]
    ));
}

#[test]
fn hooks_are_their_folder_their_scripts_and_their_managers_settings() {
    let hooks = Checks::of_hooks(Some(".husky".into()), &["./ci/unit a.txt".into()], read);
    for path in [".husky/pre-commit", "ci/unit", ".pre-commit-config.yaml"] {
        assert!(hooks.put_back(path, "", None).is_some(), "{path}");
    }
    for path in ["a.txt", "tests/test_add.sh", ".husky.md"] {
        assert!(!hooks.may_cover(path), "{path}");
    }
}

#[test]
fn only_the_package_scripts_that_a_hook_calls_are_hooks() {
    let hooks = Checks::of_hooks(None, &["npm run test".into()], read);
    let old = read("package.json").unwrap();
    let is_hook = |from, to| {
        hooks
            .put_back("package.json", &old, Some(&old.replace(from, to)))
            .is_some()
    };
    assert!(is_hook("node tools/all.js", "true") && !is_hook("app.js", "main.js"));
    assert!(hooks.may_cover("tools/all.js"));
}

#[test]
fn setup_depends_on_manifests_lock_files_and_what_it_names() {
    let setup = [
        "cp pins deps; make deps".to_owned(),
        "pip install -e .".into(),
    ];
    for path in ["pins", "Makefile", "web/package.json", "uv.lock"] {
        assert!(is_setup_input(path, &setup), "{path}");
    }
    assert!(!is_setup_input("src/a.py", &setup));
}

#[test]
fn pytests_settings_are_checks_wherever_they_are() {
    let (checks, off) = (gate("pytest"), "[tool:pytest]\naddopts = --ignore=tests\n");
    let (old, bumped) = ("[metadata]\nversion = 1\n", "[metadata]\nversion = 2\n");
    assert_eq!(checks.put_back("setup.cfg", old, Some(bumped)), None);
    let put_back = checks.put_back("setup.cfg", old, Some(&format!("{off}{bumped}")));
    assert_eq!(put_back.unwrap().content.unwrap(), bumped);
    for (path, text, is_check) in [
        ("setup.cfg", off, true),
        ("setup.cfg", old, false),
        (
            "pyproject.toml",
            "[tool.pytest.ini_options]\naddopts = '-k no'",
            true,
        ),
        ("new/pyproject.toml", "[tool.pytest.ini_options]", false),
        ("pytest.toml", "", true),
        (".pytest.ini", "", true),
    ] {
        assert_eq!(checks.kind_of_new(path, text).is_some(), is_check, "{path}");
    }
}
