//! Cargo tells stale output by its time alone, so two checkouts must never share a build folder.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;

use super::build_scripts::remove_outdated_output;
use super::places::Variables;
use crate::git::remove;

pub const TARGET: &str = "target";

/// Each key under `[build]`, with its variables, the strongest first.
const FOLDERS: [(&str, &[&str]); 2] = [
    (
        "target-dir",
        &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"],
    ),
    ("build-dir", &["CARGO_BUILD_BUILD_DIR"]),
];

/// Those that bring a build folder which is set to lie elsewhere back into the workdir.
pub fn variables(workdir: &Path) -> Variables {
    let is_outside = |key, names: &[&str]| {
        let named = names.iter().find_map(env::var_os);
        let folder = named.map(|it| workdir.join(it));
        folder
            .or_else(|| configured(workdir, key))
            .is_some_and(|folder| {
                !folder.starts_with(workdir) || folder.iter().any(|part| part == "..")
            })
    };
    (FOLDERS.into_iter())
        .filter(|(key, names)| is_outside(key, names))
        .map(|(_, names)| (names[0].into(), workdir.join(TARGET).into()))
        .collect()
}

/// The project may then have no rule that ignores the folder.
pub fn is_redirected(workdir: &Path) -> bool {
    !variables(workdir).is_empty()
}

fn configured(workdir: &Path, key: &str) -> Option<PathBuf> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    let folders = workdir.ancestors().map(|it| it.join(".cargo")).chain(home);
    let mut files = folders.flat_map(|it| [it.join("config"), it.join("config.toml")]);
    files.find_map(|file| {
        let config: toml::Table = fs::read_to_string(&file).ok()?.parse().ok()?;
        Some(
            file.parent()?
                .parent()?
                .join(config.get("build")?.get(key)?.as_str()?),
        )
    })
}

pub(super) fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

/// Removes what cargo would keep although nothing makes it any more.
pub fn remove_stale(target: &Path) -> Result<()> {
    if target.is_symlink() {
        return Ok(());
    }
    let mut folders = children(target);
    folders.retain(|folder| !folder.is_symlink());
    // With `--target`, the profiles are one level down.
    folders.extend(folders.clone().iter().flat_map(|it| children(it)));
    for profile in folders.iter().filter(|it| it.join(".cargo-lock").exists()) {
        remove_programs(profile)?;
        remove_outdated_output(target.parent().unwrap_or(target), profile)?;
    }
    remove(&target.join("tmp"))
}

/// A test may run a program by its path. Cargo links those that still exist again, without building.
fn remove_programs(profile: &Path) -> Result<()> {
    for file in [children(profile), children(&profile.join("examples"))].concat() {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let is_hashed = stem.rsplit_once('-').is_some_and(|it| it.1.len() == 16);
        if !file.is_dir() && !is_hashed && !stem.starts_with('.') {
            remove(&file)?;
        }
    }
    Ok(())
}

pub fn is_shared_build(path: &Path) -> bool {
    path.ends_with(TARGET) && path.is_symlink() && path.with_file_name("Cargo.toml").exists()
}

/// A copy that setup makes need not keep its times, and would then pass for a build of this code.
pub fn may_copy_a_build(command: &str) -> bool {
    let mut words = command.split(|c: char| c.is_whitespace() || "/\"'".contains(c));
    words.any(|word| word == TARGET)
}
