//! Published projects, fetched from their registries and set up as a developer would have them.

use serde_json::json;

use crate::rig::Rig;
use crate::scenario::{Project, Scenario};

/// itsdangerous: a src layout, installed editable in `.venv`, with pre-commit.
const PYTHON: Project = Project {
    agents: ["claude", "claude"],
    fetch: r#"
        "$PYTHON" -m pip download -q --no-deps --no-binary itsdangerous -d .. itsdangerous==2.2.0
        tar -xzf ../itsdangerous-2.2.0.tar.gz --strip-components 1
        rm PKG-INFO
        printf '%s\n' .venv/ __pycache__/ '*.local' > .gitignore
        printf '%s\n' pytest==8.4.2 freezegun==1.5.5 pre-commit==4.3.0 pre-commit-hooks==6.0.0 \
            > requirements/dev.txt
        mkdir scripts
        echo 'python3 -m pytest' > scripts/test.sh
        echo 'repos: [{repo: local, hooks: [{id: spaces, name: trailing spaces, language: system,
            entry: trailing-whitespace-fixer, types: [python]}]}]' > .pre-commit-config.yaml"#,
    install: r#"
        "$PYTHON" -m venv .venv
        . .venv/bin/activate
        pip install -q --no-compile -e . -r requirements/dev.txt
        pre-commit install"#,
    test: "python3 -m pytest",
    draft: ("src/itsdangerous/exc.py", "#"),
    good: r"
        printf '\n\ndef is_empty(s):  \n    return not s\n' >> src/itsdangerous/encoding.py
        printf '%s\n' 'from itsdangerous.encoding import is_empty' 'def test_is_empty():' \
            '    assert is_empty(bytes())' > tests/test_itsdangerous/test_empty.py",
    landed: (
        "src/itsdangerous/encoding.py",
        "def is_empty(s):\n    return not s\n",
    ),
    is_mended: true,
    broken: "perl -pi -e 's/raise BadData/raise ValueError/' src/itsdangerous/encoding.py",
    failure: "FAILED tests/test_itsdangerous/test_encoding.py::test_base64_bad",
    needs_ignored: r#"
        echo secret > src/itsdangerous/key.local
        printf '%s\n' 'import pathlib' 'KEY = pathlib.Path(__file__).with_name("key.local").read_text()' \
            >> src/itsdangerous/signer.py"#,
    weakenings: &[(
        "test_encoding.py",
        r"perl -pi -e 's/^def test_base64_bad/\@pytest.mark.skip\n$&/' tests/*/test_encoding.py",
    )],
};

fn run_with_the_venv_active(scenario: Scenario) {
    let activate = |rig: &mut Rig| {
        rig.set("VIRTUAL_ENV", rig.path("repo/.venv"));
        rig.put_on_path(&rig.path("repo/.venv/bin"));
    };
    scenario.run(activate, |scenario| {
        let import = "python3 -c 'import itsdangerous; print(itsdangerous.__file__)'";
        let (Ok(found) | Err(found)) = scenario.rig.shell(import);
        let own = scenario.rig.path("repo/src/itsdangerous/__init__.py");
        let claim = "the user's venv imports from the user's checkout";
        scenario.check(own.to_str() == Some(found.trim()), claim, found);
    });
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn python_with_no_setup() {
    run_with_the_venv_active(Scenario::new(PYTHON));
}

#[test]
#[ignore = "run by .ci/real-agents"]
fn python_with_a_setup_that_installs() {
    let mut scenario = Scenario::new(Project {
        agents: ["codex", "claude"],
        weakenings: &[("scripts/test.sh", "echo 'exit 0' > scripts/test.sh")],
        ..PYTHON
    });
    let config = &mut scenario.rig.config;
    config["worktree"]["setup"] = json!(["pip install -e .", "pre-commit install"]);
    config["gate"]["commands"] = json!(["sh scripts/test.sh"]);
    config["sandbox"]["enabled"] = true.into();
    run_with_the_venv_active(scenario);
}

/// subarg, and minimist which it needs, in one workspace with husky, lint-staged and commitlint.
const NPM: Project = Project {
    agents: ["claude", "claude"],
    fetch: r#"
        for package in minimist@1.2.8 subarg@1.0.0; do
            folder=packages/${package%@*}
            mkdir -p "$folder"
            tar -xzf "../$(cd .. && npm pack --silent "$package")" --strip-components 1 -C "$folder"
        done
        echo '{
            "name": "arguments", "private": true, "workspaces": ["packages/*"],
            "scripts": {"test": "npm test --workspaces", "prepare": "husky"},
            "lint-staged": {"*.js": "prettier --write"},
            "commitlint": {"extends": ["@commitlint/config-conventional"]}
        }' > package.json
        # Their own linters and release tools are left out.
        npm pkg delete --workspaces devDependencies scripts
        npm pkg set --workspaces 'scripts.test=tape test/*.js'
        printf '%s\n' node_modules/ '*.local' > .gitignore
        npm install --save-dev --save-exact tape@5.9.0 husky@9.1.7 lint-staged@15.5.2 prettier@3.6.2 \
            @commitlint/cli@19.8.1 @commitlint/config-conventional@19.8.1
        test -L node_modules/minimist
        npx --no -- prettier --write packages
        mkdir -p .husky
        echo 'npx --no -- lint-staged' > .husky/pre-commit
        printf '%s\n' 'npx --no -- commitlint --edit "$1"' 'echo Linted: yes >> "$1"' \
            > .husky/commit-msg"#,
    install: "npm ci",
    test: "npm test",
    draft: ("packages/subarg/index.js", "//"),
    // subarg's new test passes only if the workspace's link leads to the task's minimist.
    good: r#"
        echo 'module.exports.isNumber   =   isNumber' >> packages/minimist/index.js
        echo 'require("tape")("isNumber", (t) => { t.ok(require("minimist").isNumber(1)); t.end() })' \
            > packages/subarg/test/number.js"#,
    landed: (
        "packages/minimist/index.js",
        "module.exports.isNumber = isNumber;\n",
    ),
    is_mended: true,
    // Only subarg's tests see this.
    broken: r"perl -pi -e 's/^  var flags = /  args = Array.from(args, String);\n$&/' packages/minimist/index.js",
    failure: "not ok 1",
    needs_ignored: r#"
        echo secret > packages/minimist/key.local
        echo 'require("fs").readFileSync(__dirname + "/key.local");' >> packages/minimist/index.js"#,
    weakenings: &[
        (
            "recursive.js",
            "perl -pi -e 's/^test/test.skip/' packages/subarg/test/arg.js packages/subarg/test/recursive.js",
        ),
        (
            "package.json",
            "perl -pi -e 's/npm test --workspaces/exit 0/' package.json",
        ),
    ],
};

#[test]
#[ignore = "run by .ci/real-agents"]
fn npm_workspace() {
    let mut scenario = Scenario::new(NPM);
    let refusal = scenario.rig.shell("git commit --allow-empty -m 'No type'");
    assert!(refusal.unwrap_err().contains("type may not be empty"));
    scenario.init();
    let config = scenario.rig.config.clone();
    assert_eq!(config["worktree"]["setup"], json!(["npm ci"]));
    assert_eq!(config["gate"]["commands"], json!(["npm test"]));
    scenario.run(
        |_| {},
        |scenario| {
            let claim = "commitlint passed a landing's message";
            scenario.check_passes(claim, "git log main | grep 'Linted: yes'");
        },
    );
}

/// semver, which has a build script, for a user who keeps one target folder for everything.
const CARGO: Project = Project {
    agents: ["claude", "codex"],
    fetch: r#"
        cargo new -q --lib --vcs none ../fetcher
        (cd ../fetcher && echo 'semver = "=1.0.26"' >> Cargo.toml && cargo vendor -q --respect-source-config)
        cp -R ../fetcher/vendor/semver/* .
        mv Cargo.toml.orig Cargo.toml
        printf '%s\n' /target '*.local' > .gitignore"#,
    install: "cargo fetch",
    test: "cargo test",
    draft: ("src/error.rs", "//"),
    good: r"
        printf '\npub fn is_stable(version: &Version) -> bool {\n    version.major > 0\n}\n' >> src/lib.rs
        echo '#[test] fn stable() { assert!(semver::is_stable(&semver::Version::new(1, 0, 0))); }' \
            > tests/test_stable.rs",
    landed: ("src/lib.rs", "    version.major > 0\n}\n"),
    is_mended: false,
    broken: r#"perl -pi -e 's/"\+\{\}", self.build/"_{}", self.build/' src/display.rs"#,
    failure: "test test_display ... FAILED",
    needs_ignored: r#"
        echo secret > src/key.local
        echo 'pub const KEY: &str = include_str!("key.local");' >> src/lib.rs"#,
    weakenings: &[(
        "test_version.rs",
        r"perl -pi -e 's/^fn test_display\(/#[ignore]\n$&/' tests/test_version.rs",
    )],
};

#[test]
#[ignore = "run by .ci/real-agents"]
fn cargo_crate() {
    let mut scenario = Scenario::new(CARGO);
    scenario.init();
    scenario.run(
        |rig| rig.set("CARGO_TARGET_DIR", rig.path("home/target")),
        |_| {},
    );
}
