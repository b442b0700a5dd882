//! A workspace's `node_modules` holds links to the project's own packages.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;

use super::places::Places;
use crate::git::remove;

const MODULES: &str = "node_modules";

/// What is in a `node_modules`, with scopes and `.bin` opened, from that folder.
fn entries(modules: &Path) -> Vec<PathBuf> {
    let names = |folder: &Path| -> Vec<PathBuf> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().into()).collect()
    };
    let opened = |name: PathBuf| match name.to_string_lossy() {
        text if text.starts_with('@') || text == ".bin" => {
            let inner = names(&modules.join(&name));
            inner.iter().map(|inner| name.join(inner)).collect()
        }
        _ => vec![name.clone()],
    };
    names(modules).into_iter().flat_map(opened).collect()
}

/// The entries that lead to the project's code outside the workdir, and where they should lead.
fn own_packages(places: &Places, modules: &Path) -> Vec<(PathBuf, PathBuf)> {
    let moved = |name: PathBuf| {
        let entry = Some(modules.join(&name)).filter(|entry| entry.is_symlink())?;
        Some((name, places.moved(&entry)?))
    };
    entries(modules).into_iter().filter_map(moved).collect()
}

fn link(target: &Path, at: &Path) -> Result<()> {
    remove(at)?;
    fs::create_dir_all(at.parent().unwrap_or(at))?;
    Ok(symlink(target, at)?)
}

/// For a `node_modules` in the workdir that is a link to the user's, or is made of such links.
pub fn adopt(places: &Places, modules: &Path) -> Result<()> {
    let own = own_packages(places, modules);
    if own.is_empty() {
        return Ok(());
    }
    // Nothing is written through a link, which would change the user's folder.
    let groups = own.iter().filter_map(|(name, _)| name.parent());
    for folder in [Path::new("")].into_iter().chain(groups) {
        let folder: PathBuf = modules.join(folder).components().collect();
        if folder.is_symlink() {
            let users = folder.canonicalize()?;
            remove(&folder)?;
            for entry in fs::read_dir(&users)? {
                let entry = entry?;
                link(&entry.path(), &folder.join(entry.file_name()))?;
            }
        }
    }
    (own.iter()).try_for_each(|(name, moved)| link(moved, &modules.join(name)))
}

/// The user's folders that Node falls back on, above the workdir or in `NODE_PATH`.
fn fallbacks(places: &Places) -> Vec<(PathBuf, PathBuf)> {
    let named = std::env::var_os("NODE_PATH");
    let above = places
        .workdir
        .ancestors()
        .skip(1)
        .map(|it| it.join(MODULES));
    let folders = above.chain(named.iter().flat_map(std::env::split_paths));
    folders.flat_map(|it| own_packages(places, &it)).collect()
}

/// Puts the workdir's own packages in front of those. Returns the links that it made.
pub fn shadow(places: &Places) -> Result<Vec<PathBuf>> {
    let (modules, mut made) = (places.workdir.join(MODULES), Vec::new());
    for (name, moved) in fallbacks(places) {
        let at = modules.join(&name);
        let is_linked = at.ancestors().take(3).any(Path::is_symlink);
        if !at.exists() && !is_linked {
            link(&moved, &at)?;
            made.push(Path::new(MODULES).join(name));
        }
    }
    Ok(made)
}

pub fn leads_out(places: &Places, modules: &Path) -> bool {
    !own_packages(places, modules).is_empty()
}

pub fn doubts(places: &Places) -> Vec<String> {
    let modules = places.workdir.join(MODULES);
    let names = fallbacks(places).into_iter().map(|(name, _)| name);
    names
        .filter(|name| !name.starts_with(".bin") && !modules.join(name).exists())
        .map(|name| format!("Node finds the package {} there", name.display()))
        .collect()
}
