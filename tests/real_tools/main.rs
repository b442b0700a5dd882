//! loopdeck with real tools, such as `gh`, bubblewrap and sshd. `cargo test` ignores these tests,
//! because they need those programs; `.ci/real-tools` fetches them and runs the tests.

mod flushes;
mod following;
mod forge;
mod github;
#[allow(dead_code, reason = "the end-to-end tests use the rest of it")]
#[path = "../e2e/harness.rs"]
mod harness;
mod recipes;
#[cfg(target_os = "linux")]
mod sandbox;
mod schemas;
#[cfg(target_os = "linux")]
mod ssh;
#[cfg(target_os = "linux")]
mod toolchains;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use github::{GitHub, REPOSITORY};
use harness::Project;

fn tool(name: &str) -> PathBuf {
    let folder = std::env::var_os("LOOPDECK_TEST_TOOLS").expect("run these through .ci/real-tools");
    PathBuf::from(folder).join("bin").join(name)
}

fn install(project: &Project, program: PathBuf) {
    symlink(
        &program,
        project.root.join("bin").join(program.file_name().unwrap()),
    )
    .unwrap();
}

fn put_script(project: &Project, path: &str, script: &str) {
    project.put(path, &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(project.root.join(path), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Puts the real gh on the PATH, bound to the mock.
fn log_in(project: &Project, github: &GitHub, token: &str) {
    let (env, gh) = (github.env(), tool("gh"));
    put_script(
        project,
        "bin/gh",
        &format!("{env} GH_TOKEN={token} exec {gh:?} \"$@\""),
    );
}

/// A project whose `origin` is the mock's repository to gh, and `$T/remote.git` to `git push`.
fn on_github() -> (Project, GitHub) {
    let (project, github) = (Project::new(), GitHub::start());
    log_in(&project, &github, github::TOKEN);
    let remote = project.root.join("remote.git");
    github.data().remote = remote.clone();
    let remote = remote.to_str().unwrap();
    project.git(&["init", "-q", "--bare", remote]);
    project.git(&["remote", "add", "origin", REPOSITORY]);
    project.git(&["remote", "set-url", "--push", "origin", remote]);
    project.git(&["push", "-q", "origin", "main"]);
    // Should git ever use origin's other address, it gets no further than the mock.
    project.git(&["config", "http.proxy", &github.address()]);
    (project, github)
}
