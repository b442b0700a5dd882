//! Projects with a dependency from their registry, under what `init` writes and nothing more.
//! `tests/real_agents` has cargo, npm and pip.

use std::env;

use crate::harness::*;
use crate::sandbox::confined;
use crate::tool;

/// Those that say how to reach a registry from this machine.
const PASSED_ON: [&str; 9] = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "UV_DEFAULT_INDEX",
    "NPM_CONFIG_REGISTRY",
    "GOPROXY",
    "GONOSUMDB",
];

/// `make` fills the checkout, as the user. Two tasks must then land, whose gates have no network.
fn lands(program: &str, make: &str, test: &str, prepare: impl FnOnce(&mut Project)) {
    let mut project = confined("bwrap", "");
    crate::install(&project, tool(program));
    let passed = PASSED_ON.map(|name| Some((name, env::var_os(name)?.into())));
    project.env.extend(passed.into_iter().flatten());
    prepare(&mut project);
    project.sh(&format!(
        "{make}\ngit add -A; git commit -qm Start; rm loopdeck.toml"
    ));
    project.ok(&["init"]);
    assert_says(
        &project.read("loopdeck.toml"),
        &format!("commands = [\"{test}\"]"),
    );
    project.put(
        "shared/implement.sh",
        &format!("{test} >&2 && echo a > $LOOPDECK_TASK.txt"),
    );
    let own_files = "ls -lR ~/.cache ~/go ~/.local/share/pnpm 2>&1 || true";
    let before = project.sh(own_files);
    for id in ["one", "two"] {
        assert_eq!(lines(&project.run(id, "ready"), "cautions"), "");
        project.ok(&["approve", id]);
        assert_eq!(
            project.git(&["show", "--format=", "--name-only"]),
            format!("{id}.txt")
        );
    }
    assert_eq!(project.sh(own_files), before);
    assert_eq!(
        project.sh("ls -A ~/.local/share/loopdeck/worktrees/*/.homes"),
        ""
    );
    project.ok(&["clean", "--pool"]);
    assert_eq!(
        project.sh("ls -d ~/.local/share/loopdeck/worktrees/*/.caches 2> /dev/null || true"),
        ""
    );
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn pnpm() {
    let make = r#"echo '{"scripts": {"test": "node -r is-number -e 0"}}' > package.json
        echo node_modules > .gitignore; pnpm add is-number@7.0.0"#;
    lands("pnpm", make, "pnpm test", |_| {});
}

#[test]
#[ignore = "run by .ci/real-tools"]
fn uv() {
    let make = r#"printf '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.10"\n' > pyproject.toml
        printf 'import six\ndef test_six(): assert six.PY3\n' > test_six.py
        printf '.venv\n__pycache__\n' > .gitignore; uv add -q six==1.16.0 pytest==8.4.2"#;
    lands("uv", make, "uv run pytest", |project| {
        crate::install(project, tool("python3"))
    });
}

/// The module comes from a proxy that is a folder, which stays readable while gates lose `GOPROXY`.
#[test]
#[ignore = "run by .ci/real-tools"]
fn go() {
    let make = r#"mkdir -p $T/module/example.com/two@v1.0.0 $T/shared/proxy/example.com/two/@v
        (cd $T/module/example.com/two@v1.0.0; echo 'module example.com/two' > go.mod
         printf 'package two\nconst Two = 2\n' > two.go; cd $T/shared/proxy/example.com/two/@v
         cp $T/module/example.com/two@v1.0.0/go.mod v1.0.0.mod; echo '{"Version": "v1.0.0"}' > v1.0.0.info
         cd $T/module; python3 -c 'import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], "w"); [z.write(f) for f in sys.argv[2:]]; z.close()' \
            $T/shared/proxy/example.com/two/@v/v1.0.0.zip example.com/*/*)
        printf 'package shop\nimport ("testing"; "example.com/two")\nfunc TestTwo(t *testing.T) { if two.Two != 2 { t.Fail() } }\n' > shop_test.go
        go mod init shop; GOFLAGS=-modcacherw go get example.com/two@v1.0.0"#;
    lands("go", make, "go test ./...", |project| {
        crate::install(project, tool("python3"));
        let proxy = format!("file://{}/shared/proxy", project.root.display());
        project
            .env
            .extend([("GOPROXY", proxy.into()), ("GOSUMDB", "off".into())]);
    });
}
