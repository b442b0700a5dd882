//! The user's own folders, by the XDG rules on every system.

use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr};
use etcetera::base_strategy::{BaseStrategy, Xdg};

pub fn config() -> Result<PathBuf> {
    Ok(xdg()?.config_dir().join("loopdeck"))
}

pub fn data() -> Result<PathBuf> {
    Ok(xdg()?.data_dir().join("loopdeck"))
}

pub fn state() -> Result<PathBuf> {
    Ok(xdg()?.state_dir().unwrap_or_default().join("loopdeck"))
}

fn xdg() -> Result<Xdg> {
    Xdg::new().wrap_err("set HOME")
}

/// A path from a config file: `~` is the home folder, and a relative path starts at `from`.
pub fn resolve(written: &str, from: &Path) -> PathBuf {
    let written = Path::new(written);
    let path = match (written.strip_prefix("~"), etcetera::home_dir()) {
        (Ok(rest), Ok(home)) => home.join(rest),
        _ => from.join(written),
    };
    path.components().collect()
}
