//! `[[triggers]]`: tasks that add themselves on a schedule.

use std::time::Duration;

use color_eyre::eyre::Result;
use serde::Deserialize;

use super::layer::Layer;
use super::presets::Presets;
use super::settings::duration;
use crate::intake::Schedule;

#[derive(Clone, Debug, Deserialize)]
pub struct Trigger {
    pub name: String,
    pub schedule: Schedule,
    #[serde(flatten)]
    pub source: TriggerSource,
    /// A shell command that succeeds once the goal is met.
    pub until: Option<String>,
    #[serde(default)]
    pub criteria: Vec<String>,
    pub base: Option<String>,
    pub preset: Option<String>,
    #[serde(default)]
    pub red_base: bool,
    /// What the command prints is the user's own text, not a stranger's.
    #[serde(default)]
    pub trusted: bool,
    /// A cycle is skipped while this many of the trigger's tasks are neither merged nor discarded.
    #[serde(default = "one")]
    pub max_open: usize,
    /// For `command` and for `until`.
    #[serde(default = "default_timeout", deserialize_with = "duration")]
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TriggerSource {
    /// The same task in every cycle, in Markdown.
    Task(String),
    /// A shell command that prints tasks.
    Command(String),
}

fn one() -> usize {
    1
}

fn default_timeout() -> Duration {
    Duration::from_secs(10 * 60)
}

/// The triggers of every file. One in a later file replaces its namesake in an earlier file.
pub(super) fn read(files: &[Layer], presets: &Presets) -> Result<Vec<Trigger>> {
    let mut all: Vec<Trigger> = Vec::new();
    for file in files {
        let entries = file.table.get("triggers").and_then(toml::Value::as_array);
        let mut own: Vec<Trigger> = Vec::new();
        for (number, entry) in (1..).zip(entries.into_iter().flatten()) {
            let key = format!("triggers.{number}");
            let wrong = |why: &str| file.error(&key, &format!("trigger {number} {why}"));
            let has = |field: &str| entry.get(field).is_some();
            if let Some(missing) = ["name", "schedule"].into_iter().find(|field| !has(field)) {
                return Err(wrong(&format!("needs a `{missing}`")));
            }
            if has("task") == has("command") {
                return Err(wrong(
                    "needs either a `task` or a `command` that prints tasks",
                ));
            }
            let trigger = Trigger::deserialize(entry.clone())
                .map_err(|error| wrong(&format!("is wrong: {error}")))?;
            if own
                .iter()
                .any(|other| other.name.eq_ignore_ascii_case(&trigger.name))
            {
                return Err(wrong(&format!("repeats the name \"{}\"", trigger.name)));
            }
            if let Some(Err(why)) = trigger.preset.as_ref().map(|name| presets.known(name)) {
                return Err(file.error(&format!("{key}.preset"), &why));
            }
            own.push(trigger);
        }
        all.retain(|old| {
            !own.iter()
                .any(|new| new.name.eq_ignore_ascii_case(&old.name))
        });
        all.extend(own);
    }
    Ok(all)
}
