//! What the scripted agents know: for each task, a series of edits and the defects that a reviewer
//! would see. Both are applied to the files as they stand, never by the round's number, so a
//! re-run, a rejection or an edit by hand gets a fitting answer.

use std::collections::{BTreeMap, HashSet};

use color_eyre::eyre::{Result, WrapErr};
use serde::Deserialize;

use super::shop;
use crate::review::{Finding, Severity};

macro_rules! scripts {
    ($($id:literal),*) => {
        [$(($id, include_str!(concat!("../../assets/demo/tasks/", $id, ".toml")))),*]
    };
}

/// The tasks that the demo starts with, in order. The last waits for a free slot.
pub const TASKS: [(&str, &str); 7] = scripts![
    "csv-export",
    "discount-codes",
    "opening-hours",
    "round-tax",
    "order-lock",
    "report-since",
    "low-stock"
];
const OTHER: &str = include_str!("../../assets/demo/tasks/other.toml");

/// Texts by path. A file that does not exist is empty.
pub type Files = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    pub text: String,
    pub preset: Option<String>,
    /// How long each agent takes.
    pub seconds: f64,
    /// What the implementer must know before it starts.
    pub asks: Option<String>,
    /// An arbiter's.
    pub decision: Option<String>,
    #[serde(default, rename = "criterion")]
    pub criteria: Vec<Criterion>,
    #[serde(rename = "step")]
    pub steps: Vec<Step>,
    #[serde(default, rename = "finding")]
    pub defects: Vec<Defect>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Criterion {
    pub text: String,
    /// The evidence: the line of `file` that holds `at`.
    pub file: String,
    pub at: String,
}

/// One call of an implementer or a fixer.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub says: String,
    #[serde(rename = "edit")]
    pub edits: Vec<Edit>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub file: String,
    /// Without it, `new` is the whole file.
    pub old: Option<String>,
    pub new: String,
}

/// Reported while `file` holds `at` and does not hold `unless`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Defect {
    severity: Severity,
    pub title: String,
    detail: String,
    file: String,
    at: String,
    unless: Option<String>,
    criterion: Option<String>,
    /// Why a fixer leaves it open.
    pub excuse: Option<String>,
    /// The only seat of a panel that sees it.
    pub seat: Option<String>,
    /// What a verifier says of it, one way or the other.
    pub confirmed: Option<String>,
    pub refuted: Option<String>,
    /// Goes in a file that the verifier writes.
    pub proof: Option<String>,
}

/// A task's id as a name in sh.
pub fn name_of(task: &str) -> String {
    task.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// The line, from 1, on which `text` first holds `wanted`.
pub fn line_of(text: &str, wanted: &str) -> Option<u32> {
    let before = &text[..text.find(wanted)?];
    u32::try_from(before.matches('\n').count() + 1).ok()
}

impl Script {
    pub fn of(task: &str) -> Result<Self> {
        let text = match TASKS.iter().find(|(id, _)| *id == task) {
            Some((_, text)) => (*text).to_owned(),
            None => OTHER.replace("{name}", &format!("task_{}", name_of(task))),
        };
        toml::from_str(&text).wrap_err_with(|| format!("the demo's script for {task} is damaged"))
    }

    /// The files that the script touches, each as `read` gives it.
    pub fn files(&self, read: impl Fn(&str) -> String) -> Files {
        let edits = self.steps.iter().flat_map(|step| &step.edits);
        edits
            .map(|edit| (edit.file.clone(), read(&edit.file)))
            .collect()
    }

    /// The steps after the version which `files` are most like.
    pub fn steps_left(&self, files: &Files) -> &[Step] {
        let mut version = self.files(|path| shop::original(path).to_owned());
        let mut distances = vec![distance(&version, files)];
        for step in &self.steps {
            step.apply(&mut version);
            distances.push(distance(&version, files));
        }
        let done = (0..distances.len()).min_by_key(|done| distances[*done]);
        &self.steps[done.unwrap_or(0)..]
    }
}

/// How many lines only one of the two has.
fn distance(a: &Files, b: &Files) -> usize {
    let [a, b] = [a, b].map(|files| {
        let lines = files.values().flat_map(|text| text.lines());
        lines.collect::<HashSet<_>>()
    });
    a.symmetric_difference(&b).count()
}

impl Step {
    pub fn apply(&self, files: &mut Files) {
        for edit in &self.edits {
            let text = files.entry(edit.file.clone()).or_default();
            *text = match &edit.old {
                Some(old) => text.replacen(old, &edit.new, 1),
                None => edit.new.clone(),
            };
        }
    }
}

impl Defect {
    pub fn seen_in(&self, files: &Files) -> Option<Finding> {
        let text = files.get(&self.file)?;
        let mended = self.unless.as_ref().is_some_and(|cure| text.contains(cure));
        let line = line_of(text, &self.at).filter(|_| !mended)?;
        Some(Finding {
            severity: self.severity,
            title: self.title.clone(),
            detail: Some(self.detail.clone()),
            file: Some(self.file.clone()),
            line: Some(line),
            criterion: self.criterion.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Plays a script in `folder`. For each step: its blocking count, or "red" if the gate fails.
    fn play(task: &str, folder: &std::path::Path) -> String {
        let script = Script::of(task).unwrap();
        let mut files = script.files(|path| shop::original(path).to_owned());
        let mut outcomes = Vec::new();
        for step in &script.steps {
            assert_eq!(script.steps_left(&files)[0].says, step.says);
            for edit in &step.edits {
                let old = edit.old.as_deref().unwrap_or_default();
                assert!(files[&edit.file].contains(old), "{task} lacks {old:?}");
            }
            step.apply(&mut files);
            for (path, text) in files.iter().filter(|(_, text)| !text.is_empty()) {
                shop::write(&folder.join(path), text).unwrap();
            }
            let gate = Command::new("sh")
                .arg("tests/run")
                .current_dir(folder)
                .output();
            let found = script
                .defects
                .iter()
                .filter(|defect| defect.refuted.is_none())
                .filter_map(|defect| defect.seen_in(&files));
            let blocking = found.filter(|f| Severity::BLOCKING_BY_DEFAULT.contains(&f.severity));
            outcomes.push(match gate.unwrap().status.success() {
                true => blocking.count().to_string(),
                false => "red".to_owned(),
            });
        }
        assert!(script.steps_left(&files).is_empty());
        for criterion in &script.criteria {
            assert!(
                files[&criterion.file].contains(&criterion.at),
                "{}",
                criterion.text
            );
        }
        outcomes.join(" ")
    }

    /// One folder for all, which also shows that the tasks can land on top of each other.
    #[test]
    fn each_script_tells_its_story_through_the_real_tests() {
        let folder = tempfile::tempdir().unwrap();
        shop::write_files(folder.path()).unwrap();
        for (task, story) in [
            ("round-tax", "0"),
            ("opening-hours", "0"),
            ("discount-codes", "4 2 1 0"),
            ("low-stock", "red 1 0"),
            ("csv-export", "2 3 3 4 0"),
            ("order-lock", "3 3 3 3 0"),
            ("report-since", "2 2 3 3 0"),
            ("1.my-own", "1 0"),
        ] {
            assert_eq!(play(task, folder.path()), story, "{task}");
        }
    }
}
