//! Settings: the built-in defaults, the user's file, the repository's file, then flags. Reading
//! them never runs a command.

mod agents;
pub mod dirs;
mod duration;
mod keys;
mod layer;
mod panel;
mod places;
mod policy;
mod presets;
mod project;
mod settings;
mod starter;
#[cfg(test)]
mod tests;
mod trigger;
mod ui;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Report, Result, WrapErr, eyre};
use serde::Deserialize;
use toml::{Table, Value};

use self::layer::Layer;
use self::presets::Presets;
use self::settings::{RoleSettings, Settings};
use crate::task::{Budget, MergePolicy, Role};

pub use duration::parse_duration;
pub use starter::Starter;
pub use trigger::{Trigger, TriggerSource};
pub use ui::Ui;

/// The repository's own config, at the root of the user's checkout.
pub const FILE_NAME: &str = "loopdeck.toml";

#[derive(Clone, Debug)]
pub struct Config {
    checkout: PathBuf,
    search_path: Option<OsString>,
    files: Vec<PathBuf>,
    /// Lowest first; kept to say where a value came from.
    layers: Vec<Layer>,
    settings: Settings,
    preset: String,
    preset_names: Vec<String>,
    triggers: Vec<Trigger>,
}

impl Config {
    /// `preset` is the `--preset` flag.
    pub fn load(checkout: &Path, preset: Option<&str>) -> Result<Self> {
        let user_dir = dirs::config().ok();
        Self::read(
            user_dir.as_deref(),
            checkout,
            preset,
            std::env::var_os("PATH"),
        )
    }

    fn read(
        user_dir: Option<&Path>,
        checkout: &Path,
        preset: Option<&str>,
        search_path: Option<OsString>,
    ) -> Result<Self> {
        let mut files = Vec::new();
        for path in file_paths(user_dir, checkout) {
            files.extend(Layer::read(&path, keys::FILE)?);
        }
        let installed = agents::installed(search_path.as_deref(), checkout);
        let presets = Presets::load(user_dir, &mut files, &installed)?;
        let triggers = trigger::read(&files, &presets)?;
        let paths = files.iter().map(|layer| layer.file.clone()).collect();
        let (preset, layers) = stack(files, &presets, preset)?;
        let config = Self {
            checkout: checkout.to_owned(),
            search_path,
            files: paths,
            settings: Settings::deserialize(merged(&layers)).wrap_err("cannot read the config")?,
            layers,
            preset,
            preset_names: presets.names(),
            triggers,
        };
        config.check_agents()?;
        config.check_panel()?;
        config.check_workers()?;
        Ok(config)
    }

    pub fn base(&self) -> Option<&str> {
        self.settings.base.as_deref()
    }

    pub fn budget(&self) -> Budget {
        let limits = &self.settings.limits;
        Budget {
            task_usd: limits.task_usd,
            task_tokens: limits.task_tokens,
            day_usd: limits.day_usd,
        }
    }

    pub fn merge(&self) -> &MergePolicy {
        &self.settings.merge
    }

    pub fn max_parallel(&self) -> usize {
        self.settings.limits.max_parallel
    }

    /// The config files that exist, lowest layer first.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    pub fn preset_names(&self) -> Vec<String> {
        self.preset_names.clone()
    }

    pub fn triggers(&self) -> &[Trigger] {
        &self.triggers
    }

    fn role(&self, role: Role) -> RoleSettings {
        self.settings.roles.get(&role).cloned().unwrap_or_default()
    }

    /// The layer whose value of the dotted `key` is in force.
    fn layer_of(&self, key: &str) -> Option<&Layer> {
        self.layers.iter().rfind(|layer| layer.sets(key))
    }

    fn error(&self, key: &str, message: &str) -> Report {
        self.layer_of(key)
            .unwrap_or(&self.layers[0])
            .error(key, message)
    }
}

fn file_paths(user_dir: Option<&Path>, checkout: &Path) -> Vec<PathBuf> {
    let user_file = user_dir.map(|dir| dir.join("config.toml"));
    user_file
        .into_iter()
        .chain([checkout.join(FILE_NAME)])
        .collect()
}

/// The preset in force, and all layers in order. Only the last preset named applies, just below
/// the keys of the layer that names it: two methods mixed would be neither.
fn stack(files: Vec<Layer>, presets: &Presets, flag: Option<&str>) -> Result<(String, Vec<Layer>)> {
    let defaults = include_str!("defaults.toml");
    let mut layers = vec![Layer::parse(
        "the built-in defaults".as_ref(),
        defaults,
        keys::PRESET,
    )?];
    layers.extend(files);
    let (mut name, mut position) = (String::new(), 0);
    for (at, layer) in layers.iter().enumerate() {
        if let Some(named) = layer.preset() {
            name = presets
                .known(named)
                .map_err(|why| layer.error("preset", &why))?;
            position = at.max(1);
        }
    }
    if let Some(named) = flag {
        name = presets.known(named).map_err(|why| eyre!(why))?;
        position = layers.len();
    }
    layers.splice(position..position, presets.layers(&name)?);
    Ok((name, layers))
}

fn merged(layers: &[Layer]) -> Table {
    let mut merged = Table::new();
    for layer in layers {
        for role in Role::ALL {
            forget_other_agents_model(&mut merged, &layer.table, role);
        }
        layer::merge(&mut merged, &layer.table);
    }
    merged
}

/// When `above` gives a role to another agent, the model and the permission mode that were
/// chosen for the old one go.
fn forget_other_agents_model(below: &mut Table, above: &Table, role: Role) {
    let own_agent = |table: &Table| table.get("roles")?.get(role.name())?.get("agent").cloned();
    let default_agent = |table: &Table| table.get("agent").cloned();
    let old = own_agent(below).or(default_agent(below));
    let new = own_agent(above)
        .or(own_agent(below))
        .or(default_agent(above));
    let settings = below
        .get_mut("roles")
        .and_then(|roles| roles.get_mut(role.name()));
    if let (Some(old), Some(new), Some(Value::Table(settings))) = (old, new, settings)
        && old != new
    {
        let model = settings.get("model").and_then(Value::as_str);
        if !model.is_some_and(agents::is_tier) {
            settings.remove("model");
        }
        settings.remove("permission_mode");
    }
}
