//! A cargo build script's `OUT_DIR` keeps the files of its earlier runs, which a fresh clone lacks.
//! So it is removed whenever one of the project's own scripts is due to run again.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use color_eyre::eyre::Result;

use super::cargo::{TARGET, children};
use crate::git::remove;

/// `profile` is a folder such as `target/debug` of the workspace at `root`.
pub fn remove_outdated_output(root: &Path, profile: &Path) -> Result<()> {
    let package =
        |folder: &Path| Some(folder.file_name()?.to_str()?.rsplit_once('-')?.0.to_owned());
    // A script has one folder where it is compiled, and one for each way that it is run.
    let folders = children(&profile.join("build"));
    for compiled in &folders {
        let Some(sources) = own_sources(root, compiled) else {
            continue;
        };
        for run in folders.iter().filter(|it| package(it) == package(compiled)) {
            if run.join("out").exists() && is_outdated(run, &sources).unwrap_or(true) {
                remove(run)?;
            }
        }
    }
    Ok(())
}

/// `None` for a dependency's script, whose sources rustc lists by absolute paths.
fn own_sources(root: &Path, compiled: &Path) -> Option<Vec<PathBuf>> {
    let list = (children(compiled).into_iter()).find(|it| it.extension() == Some("d".as_ref()))?;
    let text = fs::read_to_string(list).ok()?;
    let sources = text.lines().next()?.split_once(": ")?.1;
    (!sources.starts_with('/')).then(|| sources.split(' ').map(|it| root.join(it)).collect())
}

/// By cargo's rule: its sources or the paths that it names changed or, if it names none, its package.
fn is_outdated(run: &Path, sources: &[PathBuf]) -> Option<bool> {
    let started = run
        .join("invoked.timestamp")
        .metadata()
        .ok()?
        .modified()
        .ok()?;
    let said = fs::read_to_string(run.join("output")).ok()?;
    let package = (sources.first()?.ancestors()).find(|it| it.join("Cargo.toml").exists())?;
    let mut watched: Vec<PathBuf> = (said.lines())
        .filter_map(|line| Some(package.join(line.split_once(":rerun-if-changed=")?.1)))
        .collect();
    if !said.contains(":rerun-if-") {
        watched.push(package.to_owned());
    }
    Some((watched.iter().chain(sources)).any(|path| has_changed(path, started)))
}

fn has_changed(path: &Path, since: SystemTime) -> bool {
    let is_source = |child: &PathBuf| !child.ends_with(TARGET) && !child.ends_with(".git");
    !(path.metadata().and_then(|it| it.modified())).is_ok_and(|at| at <= since)
        || !path.is_symlink()
            && (children(path).into_iter().filter(is_source)).any(|it| has_changed(&it, since))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_stays_until_its_script_is_due_and_is_then_made_afresh() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let write = |name: &str, text: &str| fs::write(root.join(name), text).unwrap();
        let builds = || {
            remove_outdated_output(root, &root.join("target/debug")).unwrap();
            let mut cargo = std::process::Command::new(env!("CARGO"));
            cargo.args(["check", "--offline", "--target-dir", TARGET]);
            cargo.current_dir(root).output().unwrap().status.success()
        };
        write(
            "Cargo.toml",
            "package.name = 'k'\nlib.path = 'lib.rs'\n[workspace]",
        );
        write(
            "build.rs",
            r#"use std::{env, fs};
            fn main() {
                println!("cargo:rerun-if-changed=name");
                fs::write(env::var("OUT_DIR").unwrap() + "/" + &fs::read_to_string("name").unwrap(), "").unwrap();
                fs::write("ran", "").unwrap();
            }"#,
        );
        let include = r#"include!(concat!(env!("OUT_DIR"), "/old.rs"));"#;
        write("name", "old.rs");
        write("lib.rs", include);
        assert!(builds());
        fs::remove_file(root.join("ran")).unwrap();
        write("lib.rs", &format!("{include} pub fn new() {{}}"));
        assert!(builds() && !root.join("ran").exists());
        write("name", "new.rs");
        assert!(!builds());
    }
}
