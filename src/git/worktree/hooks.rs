//! Committing with the user's own hooks.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;

use super::Worktree;
use crate::git::command::{SETTINGS, path_line};

const COMMIT_HOOKS: [&str; 4] = [
    "pre-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
];

impl Worktree {
    pub fn has_commit_hooks(&self) -> Result<bool> {
        let folder = self.hooks_folder()?;
        let mut hooks = COMMIT_HOOKS.iter().flat_map(|h| folder.join(h).metadata());
        Ok(hooks.any(|hook| hook.is_file() && hook.permissions().mode() & 0o111 != 0))
    }

    /// The command, program first, that commits what `stage_landing` staged. Run it in the worktree.
    pub fn commit_argv(&self, message_file: &Path) -> Vec<OsString> {
        let mut argv: Vec<OsString> = vec!["git".into()];
        argv.extend(SETTINGS.iter().flat_map(|s| ["-c".into(), s.into()]));
        if let Ok(folder) = self.hooks_folder() {
            let mut setting = OsString::from("core.hooksPath=");
            setting.push(folder);
            argv.extend(["-c".into(), setting]);
        }
        let commit = ["commit", "--allow-empty", "--cleanup=whitespace", "--file"];
        argv.extend(commit.map(OsString::from));
        argv.push(message_file.into());
        argv
    }

    /// A relative `core.hooksPath` is taken from the user's checkout: in the worktree that folder
    /// may be missing (husky's is ignored), or an agent may have edited it.
    fn hooks_folder(&self) -> Result<PathBuf> {
        let git = match self.repo.checkout() {
            Some(_) => self.repo.git(),
            None => self.git(),
        };
        let git = git.with_hooks().arg("rev-parse");
        let git = git.args(["--path-format=absolute", "--git-path", "hooks"]);
        Ok(path_line(&git.run()?))
    }
}
