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

/// In the order of definition: a later preset hides an earlier one of the same name.
pub struct Presets(Vec<(String, Layer)>);

impl Presets {
    pub fn load(user_dir: Option<&Path>, files: &mut [Layer]) -> Result<Self> {
        let mut presets = Vec::new();
        for (name, text) in BUILT_IN {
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
