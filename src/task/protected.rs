//! Which paths `loop.protected` covers.

use globset::{Error, Glob, GlobSet};

/// A folder's name protects all that is in it.
pub fn protected_paths(patterns: &[String]) -> Result<GlobSet, Error> {
    let mut globs = GlobSet::builder();
    for pattern in patterns {
        let pattern = pattern.trim_start_matches("./").trim_matches('/');
        globs
            .add(Glob::new(pattern)?)
            .add(Glob::new(&format!("{pattern}/**"))?);
    }
    globs.build()
}
