//! Tells data from prose, so that an agent is never started on a file that was misread.

use serde_json::{Deserializer, Value};

const JSON: [&str; 5] = ["json", "jsonl", "ndjson", "jsonc", "json5"];
const OTHERS: [&str; 7] = ["toml", "yaml", "yml", "xml", "csv", "tsv", "ini"];

pub fn ending(name: &str) -> String {
    name.rsplit_once('.').unwrap_or_default().1.to_lowercase()
}

pub fn is_markdown(name: &str) -> bool {
    matches!(ending(name).as_str(), "md" | "markdown")
}

/// The values of a JSON file, at least one; `None` if it is not meant as JSON.
pub fn json(name: &str, text: &str) -> Result<Option<Vec<Value>>, String> {
    let is_named = JSON.contains(&ending(name).as_str());
    let opening = String::from_iter(text.chars().filter(|c| !c.is_whitespace()).take(2));
    if !is_named && !["{\"", "{}", "{/", "[{", "[\""].contains(&opening.as_str()) {
        return Ok(None);
    }
    match Deserializer::from_str(text)
        .into_iter()
        .collect::<Result<Vec<_>, _>>()
    {
        Ok(values) => Ok(Some(values).filter(|it| !it.is_empty())),
        // A task may begin with a sample.
        Err(_) if is_markdown(name) => Ok(None),
        Err(error) => Err(format!("{name} is not valid JSON: {error}")),
    }
}

/// The language of a file that holds data.
pub fn kind(name: &str, text: &str) -> Option<String> {
    let ending = ending(name);
    let opening = text.trim_start();
    let kind = match () {
        () if json(name, text) != Ok(None) => "json",
        () if OTHERS.contains(&ending.as_str()) => &ending,
        () if is_markdown(name) => return None,
        () if opening.starts_with("<?xml") => "xml",
        () if text.parse::<toml::Table>().is_ok_and(|it| !it.is_empty()) => "toml",
        () if is_yaml(text) => "yaml",
        () => return None,
    };
    Some(kind.to_uppercase())
}

/// A parser cannot tell, since much prose is valid YAML. Data has nothing but fields at its margin,
/// each named in one lower-case word.
fn is_yaml(text: &str) -> bool {
    let is_field = |line: &str| {
        let (key, value) = line
            .trim_start_matches([' ', '-'])
            .split_once(':')
            .unwrap_or_default();
        key.starts_with(char::is_lowercase)
            && !key.contains(' ')
            && (value.is_empty() || value.starts_with(' '))
    };
    let lines = text.strip_prefix("---\n").unwrap_or(text).lines();
    let lines = lines.filter(|it| !it.trim().is_empty() && !it.starts_with('#'));
    let (nested, margin): (Vec<_>, Vec<_>) = lines.partition(|it| it.starts_with([' ', '-']));
    let is_flat = margin.len() > 1 && !text.starts_with('#');
    // A second rule closes front matter, and "- api: slow" is as likely a bullet.
    !nested.contains(&"---")
        && margin.iter().all(|it| is_field(it))
        && (is_flat
            || nested
                .iter()
                .any(|it| is_field(it) && !it.trim_start().starts_with('-')))
}
