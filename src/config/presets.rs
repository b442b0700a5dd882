//! The presets that can be named: built in, in the user's folder, and in config files.

use std::path::Path;

use color_eyre::eyre::Result;

use super::keys;
use super::layer::{Layer, spelled, unknown};

const BUILT_IN: [(&str, &str); 5] = [
    ("default", include_str!("../../assets/presets/default.toml")),
    (
        "adversarial",
        include_str!("../../assets/presets/adversarial.toml"),
    ),
    (
        "iterative",
        include_str!("../../assets/presets/iterative.toml"),
    ),
    ("routed", include_str!("../../assets/presets/routed.toml")),
    ("repair", include_str!("../../assets/presets/repair.toml")),
];

/// With a seat for each installed agent, or else two for the reviewer's agent that differ in focus.
fn thorough(installed: &[&str]) -> String {
    let seats: Vec<String> = match installed {
        [] | [_] => vec![
            "name = 'logic'\nfocus = 'wrong results: boundaries, empty input, error paths, concurrency, and tests that prove nothing.'".to_owned(),
            "name = 'fit'\nfocus = 'what the change does to the rest: callers, stored data, security, and what the task asks for but did not get.'".to_owned(),
        ],
        agents => agents.iter().map(|name| format!("agent = '{name}'")).collect(),
    };
    let panel = seats
        .iter()
        .map(|seat| format!("[[roles.review.panel]]\n{seat}\n"));
    include_str!("../../assets/presets/thorough.toml").to_owned() + &panel.collect::<String>()
}

/// In the order of definition: a later preset hides an earlier one of the same name.
pub struct Presets(Vec<(String, Layer)>);

impl Presets {
    pub fn load(user_dir: Option<&Path>, files: &mut [Layer], installed: &[&str]) -> Result<Self> {
        let (mut presets, thorough) = (Vec::new(), thorough(installed));
        for (name, text) in BUILT_IN
            .into_iter()
            .chain([("thorough", thorough.as_str())])
        {
            let label = format!("the built-in preset {name}");
            presets.push((
                name.to_owned(),
                Layer::parse(label.as_ref(), text, keys::PRESET)?,
            ));
        }
        let folder = user_dir.and_then(|dir| dir.join("presets").read_dir().ok());
        let mut paths: Vec<_> = folder
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        paths.sort();
        for path in paths {
            // A leading dot marks an editor's lock or swap file.
            let name = path
                .file_name()
                .and_then(|name| name.to_str()?.strip_suffix(".toml"));
            if let Some(name) = name.filter(|name| !name.starts_with('.'))
                && let Some(layer) = Layer::read(&path, keys::PRESET)?
            {
                presets.push((name.to_owned(), layer));
            }
        }
        presets.extend(files.iter_mut().flat_map(Layer::take_presets));
        Ok(Self(presets))
    }

    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (name, _) in &self.0 {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
        names
    }

    /// The name as its definition spells it.
    pub fn known(&self, name: &str) -> Result<String, String> {
        let names = self.names();
        spelled(name, &names)
            .cloned()
            .ok_or_else(|| unknown("preset", name, &names))
    }

    /// The layers of a known preset, lowest first. A preset may build on another, or on the one
    /// that it hides.
    pub fn layers(&self, name: &str) -> Result<Vec<Layer>> {
        let mut unused: Vec<_> = self.0.iter().collect();
        let mut take = |name: &str| {
            let at = unused.iter().rposition(|(known, _)| known == name)?;
            Some(&unused.remove(at).1)
        };
        let mut chain = Vec::from_iter(take(name));
        while let Some(&layer) = chain.last()
            && let Some(parent) = layer.preset()
        {
            let parent = self
                .known(parent)
                .map_err(|why| layer.error("preset", &why))?;
            let circle = format!("the preset \"{parent}\" builds on itself");
            chain.push(take(&parent).ok_or_else(|| layer.error("preset", &circle))?);
        }
        Ok(chain.into_iter().rev().cloned().collect())
    }
}
