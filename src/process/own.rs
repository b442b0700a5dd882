//! Starting this program again.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Names the running binary on Linux, even after its file is replaced or deleted.
const RUNNING_IMAGE: &str = "/proc/self/exe";

static PATH: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::current_exe().unwrap_or_else(|_| "loopdeck".into()));

/// Notes this binary's path, which cannot be asked for once an upgrade has replaced the file.
pub fn init() {
    LazyLock::force(&PATH);
}

/// This program. After an upgrade that is the running version on Linux, and the new one elsewhere.
pub fn own_command() -> Command {
    let inode = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let running = inode(Path::new(RUNNING_IMAGE));
    // The path is preferred because it gives the process its proper name in `top`.
    if running.is_none() || running == inode(&PATH) {
        return Command::new(&*PATH);
    }
    let mut command = Command::new(RUNNING_IMAGE);
    command.arg0(&*PATH);
    command
}
