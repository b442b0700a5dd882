//! Putting a checkout back after git gave up part-way through its files, as on a full disk.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use color_eyre::eyre::Result;

use super::command::{Git, Output, path, records};

/// Git says these only once it has found that none of the files to change holds edits.
const SIGNS: [&str; 8] = [
    "unable to write file",
    "unable to create file",
    "unable to create symlink",
    "unable to unlink old",
    "cannot create directory",
    "smudge filter",
    "unable to write new index file",
    "index.lock' write error",
];

/// Git has written nothing when it says these, though a file that it names may look like a sign.
const REFUSALS: [&str; 4] = [
    "would be overwritten",
    "would be removed",
    "would lose",
    "not uptodate",
];

/// Some file systems keep times no finer than this.
const TIME_STEP: Duration = Duration::from_secs(2);

pub(super) fn is_half_written(output: &Output) -> bool {
    let complaint = output.complaint();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| complaint.contains(phrase));
    !output.status.success() && says(&SIGNS) && !says(&REFUSALS)
}

/// Undoes what a move from `from` to `to`, begun at `started`, wrote. The index is still as it was.
pub(super) fn put_back(root: &Path, from: &str, to: &str, started: SystemTime) -> Result<()> {
    let staged = Git::at(root)
        .args(["diff-index", "--cached", "--name-only", "-z", from, "--"])
        .run()?;
    // Git leaves alone a path that is already staged as it would make it.
    let staged: HashSet<&[u8]> = records(&staged).collect();
    let changes = Git::at(root)
        .args(["diff-tree", "-r", "--name-status", "-z", from, to, "--"])
        .run()?;
    let changes: Vec<&[u8]> = records(&changes).collect();
    let mut missing = Vec::new();
    // All go before any comes back, which makes the room for that.
    for [status, name] in changes.as_chunks().0 {
        if staged.contains(name) {
            continue;
        }
        let name = path(name);
        let file = root.join(&name);
        let is_new = |meta: fs::Metadata| {
            !meta.is_dir() && meta.modified().is_ok_and(|at| at + TIME_STEP >= started)
        };
        if file.symlink_metadata().is_ok_and(is_new) {
            fs::remove_file(&file)?;
        }
        if *status == b"A" {
            let mut folders = name.ancestors().skip(1);
            folders.all(|folder| fs::remove_dir(root.join(folder)).is_ok());
        } else {
            missing.push(name);
        }
    }
    missing.retain(|name| root.join(name).symlink_metadata().is_err());
    let names = missing.iter().map(|name| name.as_os_str().as_bytes());
    let input: Vec<u8> = names.flat_map(|name| [name, b"\0"].concat()).collect();
    let git = Git::at(root).args(["checkout-index", "-z", "--stdin"]);
    git.input(input).run()?;
    // Otherwise git takes the rewritten files for edits until the next `git status`.
    let refresh = Git::at(root).args(["update-index", "-q", "--refresh"]);
    refresh.output().map(drop)
}

/// The files that git lists when it refuses to write over them.
pub(super) fn files_in_the_way(output: &Output) -> Vec<String> {
    let said = String::from_utf8_lossy(&output.stderr);
    let list = said
        .lines()
        .skip_while(|line| !REFUSALS.iter().any(|it| line.contains(it)));
    list.filter_map(|line| Some(line.strip_prefix('\t')?.to_owned()))
        .collect()
}
