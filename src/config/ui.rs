//! `[ui]` and `[keys]`. They are read apart from the rest, so that a slip in a colour never stops
//! a loop, and a slip elsewhere never takes the dashboard away.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Table, Value};

use super::layer::{located, merge, read_text};
use super::{dirs, file_paths, keys};
use crate::intake::shape;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Ui {
    pub theme: String,
    pub ascii: bool,
    pub mouse: bool,
    pub bell: bool,
    /// The keys of each action that the user has rebound.
    pub keys: BTreeMap<String, Vec<String>>,
}

impl Default for Ui {
    fn default() -> Self {
        Self {
            theme: "terminal".into(),
            ascii: false,
            mouse: true,
            bell: true,
            keys: BTreeMap::new(),
        }
    }
}

impl Ui {
    /// The settings, and one line for each that was left out.
    pub fn load(checkout: &Path) -> (Self, Vec<String>) {
        Self::read(&file_paths(dirs::config().ok().as_deref(), checkout))
    }

    pub(super) fn read(files: &[PathBuf]) -> (Self, Vec<String>) {
        let (mut ui, mut problems) = (Table::new(), Vec::new());
        for file in files {
            let text = read_text(file).unwrap_or_else(|error| {
                problems.push(error.to_string());
                None
            });
            let mut checked = shape::check(&text.unwrap_or_default(), keys::UI);
            problems.extend(
                checked
                    .problems
                    .iter()
                    .map(|problem| located(file, problem)),
            );
            if let Some(Value::Table(above)) = checked.table.remove("ui") {
                merge(&mut ui, &above);
            }
            merge(&mut ui, &checked.table);
        }
        (Self::deserialize(ui).unwrap_or_default(), problems)
    }
}
