//! A job's home: empty but for links to the user's toolchains and to caches of its own.

use std::cmp::Reverse;
use std::env;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{STARTED, Sandbox, settings};
use crate::process::Access;

/// Tools look for these in the home. Others are found through `PATH`.
const TOOLCHAINS: &str = ".rustup .cargo/bin .nvm .volta .fnm .bun/bin .pyenv .rbenv .asdf \
    .tool-versions .sdkman/candidates .ghcup .opam go/bin .local/bin .local/lib .config/mise \
    .local/share/mise .local/share/fnm .local/share/uv/python .local/share/uv/tools \
    .config/git/ignore";

/// Folders whose tools lock them, so that jobs which run at once can share them.
const CACHES: &str = ".cache Library/Caches .npm .cargo/registry .cargo/git go/pkg/mod \
    .local/share/pnpm/store .yarn/berry/cache .bun/install/cache";
const CACHE_LOCKS: &str = ".cargo/.package-cache .cargo/.package-cache-mutate";

/// No job finds what an earlier one left in these, such as instructions for a reviewer.
const AGENTS_FOLDERS: &str = ".claude .claude.json .codex .gemini .agents .opencode .env .tmp \
    .config/opencode .local/share/opencode .local/state/opencode";

/// The home and, if it is this job's alone, what removes it. Toolchains are let in on the way.
pub fn make(sandbox: &mut Sandbox, access: Access) -> io::Result<(PathBuf, Option<TempDir>)> {
    let private = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
    private(&sandbox.homes).and(private(&sandbox.caches))?;
    let own =
        (access == Access::ReadOnly).then(|| TempDir::with_prefix_in("home-", &sandbox.homes));
    let own = own.transpose()?;
    let home = (own.as_ref()).map_or(sandbox.homes.join("home"), |it| it.path().to_owned());
    private(&home)?;
    for name in AGENTS_FOLDERS.split_whitespace().chain([STARTED]) {
        clear(&home, name.as_ref())?;
    }
    let let_in = std::mem::take(&mut sandbox.links);
    let mut copies = Vec::new();
    if let Some(users) = env::home_dir() {
        for name in TOOLCHAINS.split_whitespace() {
            sandbox.let_in(users.join(name), Access::ReadOnly);
        }
        for name in settings::FILES.split_whitespace() {
            let moved = env::var_os("CARGO_HOME").zip(name.strip_prefix(".cargo/"));
            let file = moved.map_or(users.join(name), |it| Path::new(&it.0).join(it.1));
            let text = fs::read_to_string(file).ok();
            copies.extend(text.map(|it| {
                (
                    name.into(),
                    settings::without_logins(name, &it).into_bytes(),
                )
            }));
        }
    }
    // pnpm would keep a store in the workdir, to be on the same mount.
    let store = sandbox.caches.join(".local/share/pnpm/store");
    let setting = format!("store-dir={}\n", store.display());
    copies.push((PathBuf::from(".config/pnpm/rc"), setting.into_bytes()));
    for (name, from) in &sandbox.copies {
        copies.extend(fs::read(from).ok().map(|bytes| (name.clone(), bytes)));
    }
    for (name, bytes) in copies {
        fs::write(clear(&home, &name)?, bytes)?;
    }
    for name in CACHES.split_whitespace() {
        let cache = with_folders(&sandbox.caches, name.as_ref())?;
        with_folders(&sandbox.caches, &Path::new(name).join("file"))?;
        link(&home, name.as_ref(), &cache)?;
    }
    for name in CACHE_LOCKS.split(' ') {
        link(&home, name.as_ref(), &sandbox.caches.join(name))?;
    }
    sandbox.links.extend(let_in);
    // A folder that is let in whole replaces what was put in its place.
    (sandbox.links).sort_by_key(|(name, _)| Reverse(name.components().count()));
    for (name, target) in &sandbox.links {
        let is_in = |cache: &str| name.parent().is_some_and(|it| it.starts_with(cache));
        match CACHES.split_whitespace().any(is_in) {
            _ if name.file_name().is_none() || name.iter().any(|part| part == "..") => {}
            true => link(&sandbox.caches, name, target)?,
            false => link(&home, name, target)?,
        }
    }
    Ok((home, own))
}

/// The path of `name` in `root`, with real folders above it: a job may have put links there.
fn with_folders(root: &Path, name: &Path) -> io::Result<PathBuf> {
    let mut folder = root.to_owned();
    for part in name.parent().into_iter().flatten() {
        folder.push(part);
        if !folder.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            // Another job may be making the same.
            let _ = fs::remove_file(&folder);
            fs::create_dir_all(&folder)?;
        }
    }
    Ok(root.join(name))
}

fn clear(root: &Path, name: &Path) -> io::Result<PathBuf> {
    let path = with_folders(root, name)?;
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(&path)?,
        Ok(_) => fs::remove_file(&path)?,
        Err(_) => {}
    }
    Ok(path)
}

fn link(root: &Path, name: &Path, target: &Path) -> io::Result<()> {
    let is_made = || fs::read_link(root.join(name)).is_ok_and(|it| it == target);
    if is_made() {
        return Ok(());
    }
    symlink(target, clear(root, name)?).or_else(|error| is_made().then_some(()).ok_or(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_planted_link_leads_nothing_out_of_the_home() {
        let [home, outside] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        fs::write(outside.path().join("bin"), "the user's").unwrap();
        symlink(outside.path(), home.path().join(".cargo")).unwrap();
        link(home.path(), ".cargo/bin".as_ref(), "/opt/bin".as_ref()).unwrap();
        let left = fs::read_to_string(outside.path().join("bin")).unwrap();
        assert_eq!(left, "the user's");
        assert!(!home.path().join(".cargo").is_symlink());
    }
}
