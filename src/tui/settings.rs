//! What the dashboard takes from the config. Whatever is broken gives way to its default.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::keys::Keys;
use super::theme::{Depth, Theme};
use crate::config::{Config, Ui, dirs};
use crate::deck::Deck;
use crate::git::Lag;
use crate::task::MergePolicy;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub theme: Arc<Theme>,
    pub theme_name: String,
    pub keys: Arc<Keys>,
    pub mouse: bool,
    pub bell: bool,
    pub problems: Vec<String>,
}

pub fn themes_folder() -> Option<PathBuf> {
    Some(dirs::config().ok()?.join("themes"))
}

impl Settings {
    /// `trial` is a theme that is being tried in place of the configured one.
    pub fn load(checkout: &Path, trial: Option<&str>) -> Self {
        let (ui, mut problems) = Ui::load(checkout);
        let depth = Depth::of_this_terminal();
        let theme_name = trial.unwrap_or(&ui.theme).to_owned();
        let theme = Theme::load(&theme_name, themes_folder().as_deref(), depth, ui.ascii);
        let theme = theme.unwrap_or_else(|error| {
            problems.push(format!("{error:#}; using the terminal's colours"));
            Theme::standard(depth, ui.ascii)
        });
        let keys = Keys::with(&ui.keys).unwrap_or_else(|problem| {
            problems.push(format!("[keys]: {problem}; using the default keys"));
            Keys::default()
        });
        Self {
            theme: theme.into(),
            theme_name,
            keys: keys.into(),
            mouse: ui.mouse,
            bell: ui.bell,
            problems,
        }
    }
}

/// What forms offer, and what a newcomer is told.
#[derive(Clone, Debug, PartialEq)]
pub struct Choices {
    pub presets: Vec<String>,
    pub agents: Vec<String>,
    pub base: Option<String>,
    pub branch: Option<String>,
    pub day_limit: Option<f64>,
    /// Of the branch that a new task would land on.
    pub lag: Option<Lag>,
    pub unpushed: usize,
    /// A landing goes by today's settings, and not by those that its task began with. They are
    /// by the preset that a task names, if any.
    pub merge: BTreeMap<Option<String>, MergePolicy>,
    /// What a first task would run with, or why it cannot start.
    pub setup: Result<Vec<String>, String>,
}

impl Default for Choices {
    fn default() -> Self {
        Self {
            presets: Vec::new(),
            agents: Vec::new(),
            base: None,
            branch: None,
            day_limit: None,
            lag: None,
            unpushed: 0,
            merge: BTreeMap::new(),
            setup: Ok(Vec::new()),
        }
    }
}

impl Choices {
    pub fn load(deck: &Deck) -> Self {
        let branch = deck.default_base().ok();
        let explain = |error| format!("{error:#}");
        match deck.config() {
            Ok(config) => Self {
                presets: config.preset_names(),
                agents: config.agent_names(),
                lag: config
                    .base()
                    .or(branch.as_deref())
                    .and_then(|it| deck.lag_of(it)),
                unpushed: (config.base().or(branch.as_deref())).map_or(0, |it| deck.unpushed(it)),
                merge: (config.preset_names().into_iter())
                    .filter_map(|name| {
                        Some((Config::load(deck.checkout(), Some(&name)).ok()?, name))
                    })
                    .map(|(config, name)| (Some(name), config.merge().clone()))
                    .chain([(None, config.merge().clone())])
                    .collect(),
                base: config.base().map(str::to_owned),
                branch,
                day_limit: config.budget().day_usd,
                setup: config
                    .policy(deck.common_dir())
                    .map(|(_, notes)| notes)
                    .map_err(explain),
            },
            Err(error) => Self {
                setup: Err(explain(error)),
                branch,
                ..Self::default()
            },
        }
    }
}
