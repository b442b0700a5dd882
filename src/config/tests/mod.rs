mod agents;
mod layers;
mod manual;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use color_eyre::eyre::Result;
use tempfile::TempDir;

use super::Config;
use crate::task::Policy;

/// A user's folder (`user/`), a checkout (`shop/`) and a PATH (`bin/`) that has `claude` on it.
struct Machine(TempDir);

impl Machine {
    fn new(repository_config: &str) -> Self {
        let machine = Self(TempDir::new().unwrap());
        machine.install("bin/claude");
        machine.write("shop/loopdeck.toml", repository_config);
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn install(&self, name: &str) {
        self.write(name, "#!/bin/sh\n");
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn load(&self, preset: Option<&str>) -> Result<Config> {
        let search_path = Some(self.path("bin").into());
        Config::read(
            Some(&self.path("user")),
            &self.path("shop"),
            preset,
            search_path,
        )
    }

    fn resolve(&self, preset: Option<&str>) -> Result<(Policy, Vec<String>)> {
        self.load(preset)?.policy(&self.path("shop/.git"))
    }

    fn policy(&self) -> Policy {
        self.resolve(None).unwrap().0
    }

    fn notes(&self) -> String {
        self.resolve(None).unwrap().1.join("\n")
    }

    fn error(&self) -> String {
        format!("{:#}", self.resolve(None).unwrap_err())
    }
}

#[track_caller]
fn assert_says(message: &str, expected: &str) {
    assert!(
        message.contains(expected),
        "{expected:?} is not in: {message}"
    );
}
