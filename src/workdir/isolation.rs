//! Makes the project's own code resolve inside a workdir, while the user's dependencies stay usable.
//!
//! The user's tools point at the user's checkout: through variables, links and files of paths.
//! Each such pointer is moved to the same place in the workdir. One that cannot be is a doubt.

use std::env;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;

use super::places::{Places, Variables};
use super::{TaskContext, cargo, node, python};
use crate::git::{Worktree, remove};

/// Lists of places where code is looked for.
const SEARCH_PATHS: &str = "PATH PYTHONPATH MYPYPATH NODE_PATH RUBYLIB PERL5LIB CLASSPATH CPATH \
    LD_LIBRARY_PATH BUNDLE_GEMFILE GOWORK";

impl TaskContext {
    pub(super) fn places<'a>(&'a self, workdir: &'a Path) -> Places<'a> {
        Places {
            context: self,
            workdir,
        }
    }

    /// The variables that a command in `workdir` needs changed.
    pub(super) fn variables_for(&self, workdir: &Path) -> Result<Variables> {
        let places = self.places(workdir);
        let mut variables = cargo::variables(workdir);
        let python = python::Setting::of(&places)?;
        variables.extend(python.variables());
        for name in SEARCH_PATHS.split_whitespace() {
            let given = env::var_os(name);
            let old: Vec<PathBuf> = given.iter().flat_map(env::split_paths).collect();
            let moved = old.iter().map(|it| places.moved(it).unwrap_or(it.clone()));
            let new = python.search_path(name, moved.collect());
            if new != old {
                variables.push((name.into(), env::join_paths(new)?));
            }
        }
        Ok(variables)
    }

    /// Mends what copying and setup brought in, and what lies above. Returns the paths it made.
    pub(super) fn point_inside(
        &self,
        worktree: &Worktree,
        has_extras: bool,
    ) -> Result<Vec<PathBuf>> {
        let mut made = match has_extras {
            true => self.relink(worktree)?,
            false => Vec::new(),
        };
        made.extend(node::shadow(&self.places(worktree.path()))?);
        Ok(made)
    }

    pub(super) fn relink(&self, worktree: &Worktree) -> Result<Vec<PathBuf>> {
        let places = self.places(worktree.path());
        let mut made = Vec::new();
        for extra in worktree.extras()? {
            let path = worktree.path().join(&extra);
            if super::places::is_venv(&path) {
                python::adopt(&places, &extra)?;
            } else if extra.ends_with("node_modules") {
                node::adopt(&places, &path)?;
            } else if cargo::is_shared_build(&path) {
                remove(&path)?;
            } else {
                continue;
            }
            made.push(extra);
        }
        Ok(made)
    }

    /// Why commands that have run in the worktree may have used the user's code in place of its own.
    pub fn doubts(&self, worktree: &Worktree) -> Result<Vec<String>> {
        let places = self.places(worktree.path());
        let mut causes = python::doubts(&places);
        causes.extend(node::doubts(&places));
        for extra in worktree.extras()? {
            let path = worktree.path().join(&extra);
            let leads_out = match () {
                () if super::places::is_venv(&path) => python::leads_out(&places, &path),
                () if extra.ends_with("node_modules") => node::leads_out(&places, &path),
                () if !path.is_symlink() || !path.is_dir() => false,
                // Composer's loader finds the project's classes from its own real path.
                () if path.join("autoload.php").exists() => places.in_project(&path).is_some(),
                () => {
                    let is_other = |moved: PathBuf| moved != path && !moved.is_symlink();
                    cargo::is_shared_build(&path) || places.moved(&path).is_some_and(is_other)
                }
            };
            if leads_out {
                causes.push(format!("{} leads into your checkout", extra.display()));
            }
        }
        let doubt = |cause| format!("the gate may have tested your checkout's code: {cause}");
        Ok(causes.into_iter().map(doubt).collect())
    }
}
