//! Copies of the user's hooks and other small files, to compare with and to put back.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr};
use serde::{Deserialize, Serialize};

use crate::git::remove;
use crate::store::{make_parent, write_atomically};
use crate::text::os_path;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct File {
    #[serde(with = "os_path")]
    pub path: PathBuf,
    /// `None` for a link, whose content is where it leads.
    mode: Option<u32>,
    pub content: Vec<u8>,
}

impl File {
    pub fn read(path: PathBuf) -> Option<Self> {
        let (mode, content) = match fs::read_link(&path) {
            Ok(target) => (None, target.as_os_str().as_bytes().to_vec()),
            Err(_) => (
                Some(path.metadata().ok()?.permissions().mode()),
                fs::read(&path).ok()?,
            ),
        };
        Some(Self {
            path,
            mode,
            content,
        })
    }

    pub fn write(&self, to: &Path) -> Result<()> {
        remove(to)?;
        make_parent(to)?;
        let written = match self.mode {
            None => symlink(std::ffi::OsStr::from_bytes(&self.content), to),
            Some(mode) => fs::write(to, &self.content)
                .and_then(|()| fs::set_permissions(to, fs::Permissions::from_mode(mode))),
        };
        written.wrap_err_with(|| format!("cannot write {}", to.display()))
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Hooks {
    pub files: Vec<File>,
    pub settings: Vec<(String, String)>,
}

impl Hooks {
    pub fn file(&self, path: &Path) -> Option<&File> {
        self.files.iter().find(|file| file.path == path)
    }

    pub fn differing_files(&self, other: &Self) -> Vec<PathBuf> {
        let paths = self
            .files
            .iter()
            .chain(&other.files)
            .map(|it| it.path.clone());
        let mut paths: Vec<_> = paths.filter(|it| self.file(it) != other.file(it)).collect();
        paths.sort();
        paths.dedup();
        paths
    }

    /// The names of the hooks and settings that differ.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let paths = self.differing_files(other);
        let files = paths
            .iter()
            .filter_map(|it| Some(it.file_name()?.display().to_string()));
        let settings = self.settings.iter().chain(&other.settings);
        let settings =
            settings.filter(|it| !self.settings.contains(it) || !other.settings.contains(it));
        let mut names: Vec<String> = files.chain(settings.map(|it| it.0.clone())).collect();
        names.dedup();
        names
    }

    /// The settings go in a file called `config`.
    pub fn save(&self, folder: &Path) -> Result<()> {
        for file in &self.files {
            file.write(&folder.join(file.path.file_name().unwrap_or_default()))?;
        }
        let lines = self
            .settings
            .iter()
            .map(|(key, value)| format!("{key}={value}\n"));
        write_atomically(&folder.join("config"), lines.collect::<String>().as_bytes())
    }
}
