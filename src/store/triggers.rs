//! What each trigger has done so far.

use std::io::ErrorKind;
use std::path::PathBuf;

use color_eyre::eyre::{Result, WrapErr};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Store, write_atomically};
use crate::ids::TaskId;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TriggerState {
    /// When its last cycle ran, with or without a task.
    pub ran_at: Option<Timestamp>,
    /// The ids of its tasks, oldest first.
    pub tasks: Vec<TaskId>,
    /// The `until` command that succeeded.
    pub ended_by: Option<String>,
    /// Written before a task is added, so that a crash neither loses the cycle nor repeats it.
    pub adding: Option<Adding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adding {
    pub key: String,
    pub at: Timestamp,
}

impl Store {
    fn trigger_path(&self, name: &str) -> PathBuf {
        self.root
            .join("triggers")
            .join(format!("{}.json", name.to_lowercase()))
    }

    /// Held by the tick that is running the trigger.
    pub fn trigger_lock(&self, name: &str) -> PathBuf {
        self.lock_path(&format!("trigger-{}", name.to_lowercase()))
    }

    pub fn trigger_state(&self, name: &str) -> Result<TriggerState> {
        let path = self.trigger_path(name);
        let mut state: TriggerState = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => TriggerState::default(),
            read => {
                let bytes = read.wrap_err_with(|| format!("cannot read {}", path.display()))?;
                serde_json::from_slice(&bytes).wrap_err_with(|| {
                    format!(
                        "{} is damaged; remove it, and the trigger starts afresh",
                        path.display()
                    )
                })?
            }
        };
        if let Some(adding) = state.adding.take()
            && let Some(id) = self.task_with_key(&adding.key)
        {
            state.tasks.push(id);
            state.ran_at = Some(adding.at);
        }
        Ok(state)
    }

    pub fn save_trigger_state(&self, name: &str, state: &TriggerState) -> Result<()> {
        write_atomically(&self.trigger_path(name), &serde_json::to_vec_pretty(state)?)
    }
}
