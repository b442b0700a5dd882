//! One source of settings: a file, a preset or the defaults. It remembers where each key stands.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Report, Result, bail, eyre};
use toml::{Table, Value};

use crate::intake::shape::{self, Fields};
use crate::text::{decode, one_line};

#[derive(Clone, Debug)]
pub struct Layer {
    /// The file, or a name for what is built in.
    pub file: PathBuf,
    pub table: Table,
    lines: BTreeMap<String, usize>,
}

impl Layer {
    /// `None` when there is no such file.
    pub fn read(file: &Path, fields: Fields) -> Result<Option<Self>> {
        read_text(file)?
            .map(|text| Self::parse(file, &text, fields))
            .transpose()
    }

    pub fn parse(file: &Path, text: &str, fields: Fields) -> Result<Self> {
        let checked = shape::check(text, fields);
        if !checked.problems.is_empty() {
            let problems = checked
                .problems
                .iter()
                .map(|problem| located(file, problem));
            bail!("{}", problems.collect::<Vec<_>>().join("\n"));
        }
        Ok(Self {
            file: file.to_owned(),
            table: checked.table,
            lines: checked.lines,
        })
    }

    /// Takes the `[presets.NAME]` tables out, each as a layer of its own.
    pub fn take_presets(&mut self) -> Vec<(String, Self)> {
        let Some(Value::Table(presets)) = self.table.remove("presets") else {
            return Vec::new();
        };
        let layers = presets.into_iter().filter_map(|(name, preset)| {
            let prefix = format!("presets.{name}.");
            let lines = self
                .lines
                .iter()
                .filter_map(|(key, line)| Some((key.strip_prefix(&prefix)?.to_owned(), *line)));
            let layer = Self {
                file: self.file.clone(),
                table: preset.as_table()?.clone(),
                lines: lines.collect(),
            };
            Some((name, layer))
        });
        layers.collect()
    }

    pub fn preset(&self) -> Option<&str> {
        self.table.get("preset")?.as_str()
    }

    pub fn sets(&self, key: &str) -> bool {
        self.lines.contains_key(key)
    }

    /// An error that starts with the file and the line of `key`.
    pub fn error(&self, key: &str, message: &str) -> Report {
        let line = self.lines.get(key).copied().unwrap_or(1);
        let message = one_line(message);
        eyre!("{}", located(&self.file, &shape::Problem { line, message }))
    }
}

pub fn located(file: &Path, problem: &shape::Problem) -> String {
    format!("{}:{}: {}", shown(file), problem.line, problem.message)
}

pub fn shown(file: &Path) -> String {
    one_line(&file.to_string_lossy())
}

/// `None` when there is no such file. A link to nowhere is an error: its settings would be missed.
pub fn read_text(file: &Path) -> Result<Option<String>> {
    let absent = [ErrorKind::NotFound, ErrorKind::NotADirectory];
    match std::fs::read(file) {
        Ok(bytes) => decode(&bytes)
            .map(Some)
            .map_err(|why| eyre!("{} {why}", shown(file))),
        Err(error) if absent.contains(&error.kind()) && !file.is_symlink() => Ok(None),
        Err(error) => bail!("cannot read {}: {error}", shown(file)),
    }
}

/// Tables merge key by key; a list or a plain value replaces what was below it.
pub fn merge(below: &mut Table, above: &Table) {
    for (key, value) in above {
        match (below.get_mut(key), value) {
            (Some(Value::Table(below)), Value::Table(above)) => merge(below, above),
            _ => drop(below.insert(key.clone(), value.clone())),
        }
    }
}

/// "unknown agent "clade"; did you mean "claude"? Known: claude, codex".
pub fn unknown(kind: &str, name: &str, known: &[String]) -> String {
    let nearest = shape::nearest(name, known.iter().map(String::as_str)).unwrap_or_default();
    let known = known.join(", ");
    one_line(&format!(
        "unknown {kind} \"{name}\"; did you mean \"{nearest}\"? Known: {known}"
    ))
}

/// Finds a name in any letter case; the exact spelling wins.
pub fn spelled<'a>(name: &str, known: &'a [String]) -> Option<&'a String> {
    let exact = known.iter().find(|known| *known == name);
    exact.or_else(|| known.iter().find(|known| known.eq_ignore_ascii_case(name)))
}
