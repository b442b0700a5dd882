//! Which of a change's files a person must see before it lands.

use std::path::Path;

use color_eyre::eyre::Result;

use super::handle::TaskHandle;
use crate::git::FileStat;
use crate::task::{Policy, protected_paths};

/// Those that `protected` names, and those that would set the gate, prompts, rules and agents of
/// every later task.
pub fn protected_among(
    handle: &TaskHandle,
    policy: &Policy,
    files: &[FileStat],
) -> Result<Vec<String>> {
    let globs = protected_paths(&policy.rules.protected)?;
    let (repo, head) = (handle.repo(), handle.head()?);
    let conventions = repo.files_at(&head.merge_base, &policy.conventions)?;
    let imported: Vec<String> = (conventions.iter())
        .flat_map(|(name, text)| imports(name, &String::from_utf8_lossy(text)))
        .collect();
    let configures = |path: &String| {
        path == crate::config::FILE_NAME
            || policy.config_files.contains(path)
            || (policy.conventions.iter()).any(|name| Path::new(path).ends_with(name))
            || imported.contains(path)
    };
    let mut protected: Vec<String> = (files.iter())
        .flat_map(|file| file.old_path.iter().chain([&file.path]))
        .filter(|path| globs.is_match(path) || configures(path))
        .cloned()
        .collect();
    // A conventions file may be a link to the one that changed.
    if protected.is_empty() && !conventions.is_empty() {
        let now = repo.files_at(&head.id, &policy.conventions)?;
        let changed = conventions.into_iter().filter(|it| !now.contains(it));
        protected.extend(changed.map(|(name, _)| name));
    }
    Ok(protected)
}

/// An agent reads the file that a word such as `@docs/rules.md` names as a part of `file`.
fn imports(file: &str, text: &str) -> Vec<String> {
    let folder = Path::new(file).parent().unwrap_or(Path::new(""));
    (text.split_whitespace())
        .filter_map(|word| word.strip_prefix('@'))
        .map(|path| path.trim_end_matches(|it: char| it.is_ascii_punctuation()))
        .map(|path| {
            folder
                .join(path.trim_start_matches("./"))
                .display()
                .to_string()
        })
        .collect()
}
