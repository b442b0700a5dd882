//! Tests on real repositories.

mod base;
mod objects;
mod repo;
mod shapes;
mod worktree;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

use super::{Author, Repo, Worktree};
use crate::ids::CommitId;

/// Keeps the developer's own config out of the tests.
pub(super) const ISOLATION: [(&str, &str); 2] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
];
const BRANCH: &str = "loopdeck/task";
const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// A folder to run the user's, or an agent's, commands in.
struct Place(PathBuf);

impl Place {
    fn attempt(&self, script: &str) -> Output {
        let mut sh = Command::new("sh");
        sh.args(["-ec", script]).current_dir(&self.0).env_clear();
        sh.env("PATH", std::env::var_os("PATH").unwrap());
        for role in ["AUTHOR", "COMMITTER"] {
            sh.env(format!("GIT_{role}_NAME"), "Test");
            sh.env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        sh.envs(ISOLATION).output().unwrap()
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let output = self.attempt(script);
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}: {complaint}");
        String::from_utf8_lossy(&output.stdout).trim_end().into()
    }

    /// Runs `script` and commits all that it changed.
    #[track_caller]
    fn commit(&self, script: &str) -> CommitId {
        self.sh(&format!(
            "{script}\ngit add -A; git commit -qm change --allow-empty; git rev-parse HEAD"
        ))
        .into()
    }

    fn script(&self, path: &str, body: &str) {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // Written by a child: a file open here could leak into another test's fork, and be busy.
        let mut sh = Command::new("sh");
        sh.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#]);
        assert!(sh.arg(&path).arg(body).status().unwrap().success());
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn files_of(&self, tree: &str) -> String {
        let names = self.sh(&format!("git ls-tree -r --name-only {tree}"));
        names.replace('\n', " ")
    }
}

/// A repository on `main` with `a.txt`, `dir/b.txt` and a `.gitignore` for `*.log` and `.env`.
struct Project {
    _folder: TempDir,
    outside: Place,
    user: Place,
    repo: Repo,
    first: CommitId,
}

impl Project {
    fn new() -> Self {
        Self::init("").unwrap()
    }

    /// None if this git lacks the options.
    fn init(options: &str) -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        let outside = Place(folder.path().canonicalize().unwrap());
        let made = outside.attempt(&format!("git init -q -b main {options} 'my project'"));
        made.status.success().then_some(())?;
        let user = Place(outside.0.join("my project"));
        let first = user.commit(&format!(
            "git config user.name Test; git config user.email test@example.com
             mkdir dir; printf '{LINES}' > a.txt; echo b > dir/b.txt
             printf '*.log\n.env\n' > .gitignore"
        ));
        Some(Self {
            repo: Repo::discover(&user.0).unwrap(),
            _folder: folder,
            outside,
            user,
            first,
        })
    }

    /// Goes on from another checkout, such as a clone.
    fn enter(&mut self, folder: impl AsRef<Path>) {
        self.user = Place(self.outside.0.join(folder));
        self.repo = Repo::discover(&self.user.0).unwrap();
    }

    fn tip(&self) -> CommitId {
        self.repo.branch_tip("main").unwrap().unwrap()
    }

    fn task_path(&self) -> PathBuf {
        self.outside.0.join("tasks/one")
    }

    fn task(&self) -> (Worktree, Place) {
        let path = self.task_path();
        let worktree = self
            .repo
            .add_worktree(None, &path, Some(BRANCH), &self.tip(), &|_, _| Ok(()));
        (worktree.unwrap(), Place(path))
    }

    /// Commits the worktree's files on `parent`, as the runner does after a step.
    fn save(&self, worktree: &Worktree, parent: &CommitId) -> CommitId {
        self.repo.learn_identities();
        let scan = worktree.scan(&[]).unwrap();
        let commit = (self.repo).commit_tree(&scan.tree, &[parent], "round", Author::Loopdeck);
        let commit = commit.unwrap();
        worktree
            .adopt(&scan, Some(BRANCH), &commit, "refs/loopdeck/1")
            .unwrap();
        commit
    }

    /// A commit on top of `main`, made without touching the user's checkout.
    fn work(&self, script: &str) -> CommitId {
        let (worktree, agent) = self.task();
        agent.sh(script);
        self.save(&worktree, &self.tip())
    }

    fn advance(&self, to: &CommitId) -> super::Advance {
        let hold = tempfile::tempfile().unwrap();
        self.repo
            .advance("main", &self.tip(), to, &hold, false)
            .unwrap()
    }
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: color_eyre::Result<T>, words: &str) {
    let error = format!("{:#}", result.unwrap_err());
    assert!(error.contains(words), "{words:?} is not in {error:?}");
}

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|item| item.to_string()).collect()
}
