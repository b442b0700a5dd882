//! Theme files: a palette, and styles written in its names, each a patch over the theme extended.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use color_eyre::eyre::{Result, WrapErr, bail, eyre};
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use super::{DEFAULT, Depth, Theme};

macro_rules! built_in {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../themes/", $name, ".toml")))),*]
    };
}

const BUILT_IN: [(&str, &str); 8] = built_in![
    "terminal",
    "dark",
    "light",
    "ember",
    "fjord",
    "colour-blind",
    "colour-blind-light",
    "mono"
];

/// The names of the built-in themes.
pub fn names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|(name, _)| *name)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ThemeFile {
    extends: Option<String>,
    #[serde(default)]
    palette: BTreeMap<String, String>,
    #[serde(default)]
    styles: BTreeMap<String, String>,
}

pub(super) fn apply(name: &str, folder: Option<&Path>, theme: &mut Theme) -> Result<()> {
    let mut paint = || -> Result<()> {
        let file = read(name, folder)?;
        let depth = theme.depth;
        for (key, words) in &file.styles {
            let Some(slot) = theme.style_mut(key) else {
                bail!("there is no style called {key:?}");
            };
            *slot = style(words, &file.palette, depth).wrap_err_with(|| format!("style {key}"))?;
        }
        Ok(())
    };
    paint().wrap_err_with(|| format!("cannot use the theme {name:?}"))
}

/// Only built-in themes can be extended, so there are no cycles.
fn read(name: &str, folder: Option<&Path>) -> Result<ThemeFile> {
    if let Some(path) = folder.map(|folder| folder.join(format!("{name}.toml"))) {
        match fs::read(&path) {
            Ok(bytes) => {
                let text = crate::text::decode(&bytes).map_err(|why| eyre!("its file {why}"))?;
                return parse(&text, Some(DEFAULT));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => bail!("{}: {error}", path.display()),
        }
    }
    match BUILT_IN.iter().find(|(known, _)| *known == name) {
        Some((_, text)) => parse(text, None),
        None => bail!(
            "{name:?} is none of {}",
            names().collect::<Vec<_>>().join(", ")
        ),
    }
}

fn parse(text: &str, default_parent: Option<&str>) -> Result<ThemeFile> {
    let file: ThemeFile = toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let line = before.map_or(1, |before| before.split('\n').count());
        eyre!("line {line}: {}", error.message())
    })?;
    let Some(parent) = file.extends.as_deref().or(default_parent) else {
        return Ok(file);
    };
    let mut merged = read(parent, None)?;
    merged.palette.extend(file.palette);
    merged.styles.extend(file.styles);
    Ok(merged)
}

/// "bold red on surface".
fn style(words: &str, palette: &BTreeMap<String, String>, depth: Depth) -> Result<Style> {
    let mut style = Style::new();
    let mut words = words.split_whitespace();
    while let Some(word) = words.next() {
        style = match word {
            "bold" => style.add_modifier(Modifier::BOLD),
            "dim" => style.add_modifier(Modifier::DIM),
            "italic" => style.add_modifier(Modifier::ITALIC),
            "underlined" => style.add_modifier(Modifier::UNDERLINED),
            "reversed" => style.add_modifier(Modifier::REVERSED),
            "on" => style.bg(colour(words.next().unwrap_or_default(), palette, depth)?),
            name => style.fg(colour(name, palette, depth)?),
        };
    }
    Ok(style)
}

/// "#1c3326/22" names its own stand-in among 256 colours, where the nearest would be a grey.
fn colour(word: &str, palette: &BTreeMap<String, String>, depth: Depth) -> Result<Color> {
    let value = palette.get(word).map_or(word, String::as_str);
    let value = match value.split_once('/') {
        Some((_, indexed)) if depth == Depth::Indexed => indexed,
        Some((full, _)) => full,
        None => value,
    };
    value
        .parse()
        .map_err(|_| eyre!("{value:?} is not a colour or a name in the palette"))
}
