//! The user's own folders, by the XDG rules on every system.

use std::env;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, eyre};

pub fn config() -> Result<PathBuf> {
    folder("XDG_CONFIG_HOME", ".config")
}

pub fn data() -> Result<PathBuf> {
    folder("XDG_DATA_HOME", ".local/share")
}

pub fn state() -> Result<PathBuf> {
    folder("XDG_STATE_HOME", ".local/state")
}

fn folder(variable: &str, under_home: &str) -> Result<PathBuf> {
    let named = env::var_os(variable).map(PathBuf::from);
    let base = named
        .filter(|path| path.is_absolute())
        .or_else(|| Some(home()?.join(under_home)))
        .ok_or_else(|| eyre!("cannot find your home folder; set HOME or {variable}"))?;
    Ok(base.join("loopdeck"))
}

fn home() -> Option<PathBuf> {
    env::home_dir().filter(|path| path.is_absolute())
}

/// A path from a config file: `~` is the home folder, and a relative path starts at `from`.
pub(super) fn resolve(written: &str, from: &Path) -> PathBuf {
    let written = Path::new(written);
    let path = match (written.strip_prefix("~"), home()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => from.join(written),
    };
    path.components().collect()
}
