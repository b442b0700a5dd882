//! What changed between two reviewed commits, and what that says about a finding.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::report::Finding;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Every changed or deleted file by its new path, with the changed lines (from 1, new side).
    pub files: BTreeMap<String, Vec<Range<u32>>>,
    /// For each of those, the lines that follow a deletion.
    pub cuts: BTreeMap<String, Vec<u32>>,
    /// Old path to new path.
    pub renames: BTreeMap<String, String>,
    /// The `files` that changed in nothing but white space, mode or name.
    pub cosmetic: BTreeSet<String>,
}

impl Changes {
    /// The path today of a file that an earlier review named.
    pub(super) fn follow<'a>(&'a self, file: &'a str) -> &'a str {
        look_up(&self.renames, file).map_or(file, String::as_str)
    }

    pub(super) fn cover(&self, finding: &Finding) -> bool {
        let (Some(file), Some(line)) = (&finding.file, finding.line) else {
            return false;
        };
        look_up(&self.files, file).is_some_and(|lines| lines.iter().any(|l| l.contains(&line)))
    }

    /// Whether the place that `finding` names is certainly as it was.
    pub fn leave_alone(&self, finding: &Finding) -> bool {
        let Some(file) = &finding.file else {
            return false;
        };
        let mut edits = self.files.iter().filter(|(path, _)| same_file(path, file));
        edits.all(|(path, written)| {
            let cuts = self.cuts.get(path).into_iter().flatten();
            let beside_cuts = cuts.map(|at| at.saturating_sub(1)..at + 1);
            let changed = Vec::from_iter(written.iter().cloned().chain(beside_cuts));
            let is_apart = |line| !changed.iter().any(|lines| lines.contains(&line));
            !changed.is_empty() && finding.line.is_some_and(is_apart)
        })
    }

    pub(super) fn could_have_fixed(&self, finding: &Finding) -> bool {
        let mut edited = self
            .files
            .keys()
            .filter(|path| !self.cosmetic.contains(*path));
        let Some(file) = &finding.file else {
            return edited.next().is_some();
        };
        let (folder, file) = (
            format!("{}/", file.trim_end_matches('/')),
            self.follow(file),
        );
        !self.cosmetic.contains(file)
            && edited.any(|path| same_file(path, file) || path.starts_with(&folder))
    }
}

fn look_up<'a, T>(by_path: &'a BTreeMap<String, T>, file: &str) -> Option<&'a T> {
    let shortened = || by_path.iter().find(|(path, _)| same_file(path, file));
    by_path.get(file).or_else(|| Some(shortened()?.1))
}

/// Reviewers often leave out a path's first folders.
pub fn same_file(a: &str, b: &str) -> bool {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    (long.strip_suffix(short)).is_some_and(|folders| folders.is_empty() || folders.ends_with('/'))
}
