//! Which git is installed.

use std::path::Path;

use color_eyre::eyre::{Result, bail, eyre};

use super::command::Git;

/// The first git with `merge-tree --write-tree`.
pub const MIN_VERSION: &str = "2.38";

/// The installed git's version, if it is new enough.
pub fn check_version() -> Result<String> {
    let version = installed()?;
    if release(&version) < release(MIN_VERSION) {
        bail!("git {version} is too old; install git {MIN_VERSION} or newer");
    }
    Ok(version)
}

pub(super) fn at_least(wanted: &str) -> Result<bool> {
    Ok(release(&installed()?) >= release(wanted))
}

fn installed() -> Result<String> {
    let said = Git::at(Path::new("/")).arg("version").line()?;
    let version = said.split_whitespace().nth(2).map(str::to_owned);
    version.ok_or_else(|| eyre!("could not read git's version from {said:?}"))
}

fn release(version: &str) -> Vec<u32> {
    let numbers = version.split('.').map_while(|part| part.parse().ok());
    numbers.take(2).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        assert!(release("2.9.5") < release(MIN_VERSION));
        assert!(release("2.37.7") < release(MIN_VERSION));
        assert!(release("2.38.0.rc1") >= release(MIN_VERSION));
        assert!(release("3.0.0") > release(MIN_VERSION));
        assert!(check_version().is_ok());
    }
}
