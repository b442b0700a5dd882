//! A real repository for tests of the reader and the viewer.

use crate::ids::CommitId;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub struct Sample(TempDir);

impl Sample {
    pub fn new() -> Self {
        Self::init(&[]).unwrap()
    }

    /// `None` if this git does not know the options.
    pub fn init(options: &[&str]) -> Option<Self> {
        let sample = Self(TempDir::new().unwrap());
        let output = sample.command().arg("init").args(options).output().unwrap();
        output.status.success().then_some(sample)
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn common_dir(&self) -> PathBuf {
        self.root().join(".git")
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn remove(&self, path: &str) {
        fs::remove_file(self.root().join(path)).unwrap();
    }

    /// Points a submodule that is not checked out at `commit`.
    pub fn submodule(&self, path: &str, commit: &str) {
        fs::create_dir_all(self.root().join(path)).unwrap();
        let entry = format!("160000,{commit},{path}");
        self.git(&["update-index", "--add", "--cacheinfo", &entry]);
    }

    pub fn commit(&self) -> CommitId {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Change"]);
        self.git(&["rev-parse", "HEAD"]).into()
    }

    pub fn git(&self, args: &[&str]) -> String {
        let output = self.command().args(args).output().unwrap();
        assert!(output.status.success(), "git {args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn command(&self) -> Command {
        let mut git = Command::new("git");
        git.current_dir(self.root()).env_clear();
        git.env("PATH", std::env::var_os("PATH").unwrap());
        git.env("GIT_CONFIG_NOSYSTEM", "1");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
        git
    }
}
