//! Files that git stores through a filter, such as LFS or git-crypt. A worker runs none, so it has
//! such a file only as it is stored.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;

use super::Worktree;
use crate::git::Repo;
use crate::git::command::{Git, path, records, text};
use crate::ids::TreeId;

/// The names of the filters that are set up.
fn drivers(git: Git) -> Result<Vec<String>> {
    let git = git.args(["config", "-z", "--name-only", "--get-regexp"]);
    let said = git.arg(r"^filter\..*\.(clean|process)$").output()?.stdout;
    let name = |key: String| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0.to_owned());
    Ok(records(&said).map(text).filter_map(name).collect())
}

impl Repo {
    pub fn filtered_files(checkout: &Path) -> Result<Vec<String>> {
        let drivers = drivers(Git::at(checkout))?;
        if drivers.is_empty() {
            return Ok(Vec::new());
        }
        let patterns = drivers.iter().map(|name| format!(":(attr:filter={name})"));
        let said = Git::at(checkout)
            .args(["ls-files", "-z", "--"])
            .args(patterns)
            .run()?;
        Ok(records(&said).map(text).collect())
    }
}

impl Worktree {
    /// `to`, a tree that a worker made of `from`, with its new files put through their filters. Also
    /// the filtered files that it changes or removes, whose content can only be garbled.
    pub fn through_filters(&self, from: &TreeId, to: &TreeId) -> Result<(TreeId, Vec<String>)> {
        let drivers = drivers(self.git())?;
        if drivers.is_empty() {
            return Ok((to.clone(), Vec::new()));
        }
        let mut changes = self.repo.tree_changes(from, to)?;
        let names = changes.iter().map(|it| it.path.as_os_str().as_bytes());
        let names = Vec::from_iter(names.flat_map(|name| [name, b"\0"].concat()));
        let git = self.git().args(["check-attr", "-z", "--stdin", "filter"]);
        let said = git.input(names).run()?;
        let said = Vec::from_iter(said.split(|&byte| byte == 0));
        let filtered = said
            .chunks_exact(3)
            .filter(|it| drivers.contains(&text(it[2])));
        let filtered: Vec<PathBuf> = filtered.map(|it| path(it[0])).collect();
        changes.retain(|it| filtered.contains(&it.path));
        let (mut edits, mut garbled) = (Vec::new(), Vec::new());
        // A file that was only moved is still as it was stored.
        let is_stored = |id: &str| {
            changes
                .iter()
                .flat_map(|it| &it.old)
                .any(|old| old.id == id)
        };
        for change in &changes {
            match &change.new {
                Some(new) if is_stored(&new.id) || !new.mode.starts_with("100") => {}
                Some(_) if change.old.is_some() => garbled.push(change.name()),
                Some(new) => {
                    let content = self.git().args(["cat-file", "blob", &new.id]).run()?;
                    let git = self.git().args(["hash-object", "-w", "--stdin", "--path"]);
                    let mut entry = new.clone();
                    entry.id = git.arg(&change.path).input(content).line()?;
                    edits.push((change.path.clone(), Some(entry)));
                }
                // It may live on, as it was stored, under another name.
                None if changes.iter().all(|it| it.new != change.old) => {
                    garbled.push(change.name())
                }
                None => {}
            }
        }
        Ok((self.repo.tree_with(to, &edits)?, garbled))
    }
}
