//! Checks a TOML document against the keys and values that it may hold, so that a mistake in a
//! config or task file is reported with its line and the nearest valid spelling.

use std::collections::BTreeMap;

use toml::de::{DeTable, DeValue};
use toml::{Spanned, Table, Value};

use crate::text::{one_line, truncate};

pub type Fields = &'static [(&'static str, Shape)];

/// As the last name in [`Fields`], stands for every key that is not named before it.
pub const OTHER_KEYS: &str = "*";

#[derive(Clone, Copy)]
pub enum Shape {
    Flag,
    /// Text that is not blank.
    Text,
    /// A number or text that starts with one, such as "500m". It is kept as text.
    Quantity,
    /// Text that the function accepts. Its error says what is wrong.
    Parsed(fn(&str) -> Result<(), String>),
    /// One of these words, in any letter case.
    Choice(&'static [&'static str]),
    Whole {
        min: i64,
        max: i64,
    },
    Number {
        min: f64,
        max: f64,
    },
    List(&'static Shape),
    /// A list, where a lone value stands for a list of one.
    OneOrMore(&'static Shape),
    /// Known keys, in any letter case.
    Table(Fields),
    /// Keys of the writer's choice.
    Named(&'static Shape),
    /// Another reader's business.
    Skipped,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Problem {
    pub line: usize,
    pub message: String,
}

/// What a document holds once everything that has a problem is left out.
#[derive(Default)]
pub struct Checked {
    pub table: Table,
    /// The line of each dotted key. A list's entries count from 1: `triggers.2.name`.
    pub lines: BTreeMap<String, usize>,
    pub problems: Vec<Problem>,
}

pub fn check(text: &str, fields: Fields) -> Checked {
    let mut checker = Checker {
        line_starts: text.match_indices('\n').map(|(at, _)| at + 1).collect(),
        root: fields,
        checked: Checked::default(),
    };
    match DeTable::parse(text) {
        Ok(document) => checker.checked.table = checker.table(document.get_ref(), fields, ""),
        Err(error) => {
            let offset = error.span().map_or(0, |span| span.start);
            let line = text.lines().nth(checker.line(offset) - 1).unwrap_or("");
            // Pasted from a web page or a word processor, these look right and are not.
            let why = if line.contains('\u{a0}') {
                "a no-break space; type a plain one"
            } else if line.contains(['“', '”', '‘', '’']) && !line.contains(['"', '\'']) {
                "curly quotes; type straight ones"
            } else {
                error.message()
            };
            let message = format!("not valid TOML ({why}): {}", shown(line));
            checker.report(offset, message);
        }
    }
    checker.checked.problems.sort_by_key(|problem| problem.line);
    checker.checked
}

/// The option that is spelled most like `word`.
pub fn nearest<'a>(word: &str, options: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |option: &str| {
        strsim::jaro_winkler(&word, option) + strsim::normalized_damerau_levenshtein(&word, option)
    };
    options
        .into_iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

struct Checker {
    line_starts: Vec<usize>,
    root: Fields,
    checked: Checked,
}

impl Checker {
    fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset) + 1
    }

    fn report(&mut self, offset: usize, message: String) {
        self.checked.problems.push(Problem {
            line: self.line(offset),
            message: one_line(&message),
        });
    }

    fn table(&mut self, written: &DeTable, fields: Fields, path: &str) -> Table {
        let mut table = Table::new();
        for (key, value) in written {
            let known = fields
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(key.get_ref()) || *name == OTHER_KEYS);
            let Some(&(name, shape)) = known else {
                let message = self.unknown_key(key.get_ref(), fields, path);
                self.report(key.span().start, message);
                continue;
            };
            let path = join(path, name);
            if table.contains_key(name) {
                self.report(key.span().start, format!("`{path}` is set twice"));
            } else if let Some(value) = self.value(value, shape, &path) {
                table.insert(name.to_owned(), value);
            }
        }
        table
    }

    /// A key under the wrong heading is as common a slip as a misspelt one.
    fn unknown_key(&self, key: &str, siblings: Fields, path: &str) -> String {
        let sibling = nearest(key, siblings.iter().map(|(name, _)| *name)).unwrap_or_default();
        let elsewhere = (strsim::damerau_levenshtein(key, sibling) > 2)
            .then(|| home_of(key, self.root))
            .flatten();
        let advice = match elsewhere {
            Some("") => format!("`{key}` belongs at the top of the file, above every [heading]"),
            Some(table) => format!("did you mean `{table}.{key}`, under [{table}]?"),
            None => format!("did you mean `{}`?", join(path, sibling)),
        };
        format!("unknown key `{}`; {advice}", shown(&join(path, key)))
    }

    fn value(&mut self, written: &Spanned<DeValue>, shape: Shape, path: &str) -> Option<Value> {
        let offset = written.span().start;
        let line = self.line(offset);
        self.checked.lines.insert(path.to_owned(), line);
        match (shape, written.get_ref()) {
            (Shape::Skipped, _) => None,
            (Shape::Table(fields), DeValue::Table(table)) => {
                Some(self.table(table, fields, path).into())
            }
            (Shape::Named(shape), DeValue::Table(table)) => {
                let entries = table.iter().filter_map(|(key, value)| {
                    let value = self.value(value, *shape, &join(path, key.get_ref()))?;
                    Some((key.get_ref().to_string(), value))
                });
                Some(Value::Table(entries.collect()))
            }
            (Shape::List(shape) | Shape::OneOrMore(shape), DeValue::Array(items)) => {
                let items = (1..).zip(items.iter()).filter_map(|(number, item)| {
                    self.value(item, *shape, &format!("{path}.{number}"))
                });
                Some(Value::Array(items.collect()))
            }
            (Shape::OneOrMore(shape), _) => {
                Some(Value::Array(vec![self.value(written, *shape, path)?]))
            }
            (_, value) => scalar(value, shape)
                .map_err(|wrong| self.report(offset, format!("`{path}` {wrong}")))
                .ok(),
        }
    }
}

/// The error completes "`key` ...".
fn scalar(value: &DeValue, shape: Shape) -> Result<Value, String> {
    let whole = value
        .as_integer()
        .and_then(|whole| i64::from_str_radix(whole.as_str(), whole.radix()).ok());
    let number = match value.as_float() {
        Some(float) => float.as_str().parse::<f64>().ok(),
        None => whole.map(|whole| whole as f64),
    };
    let accepted = match (shape, value.as_str()) {
        (_, Some(text)) if text.contains('\0') => return Err("holds a NUL character".into()),
        (Shape::Flag, _) => value.as_bool().map(Value::from),
        (Shape::Text, Some(text)) if text.trim().is_empty() => return Err("is empty".into()),
        (Shape::Text, Some(text)) => Some(text.into()),
        (Shape::Quantity, text) => (text.map(str::to_owned).or(number.map(|it| it.to_string())))
            .filter(|it| it.starts_with(|c: char| c.is_ascii_digit()) && !it.contains(' '))
            .map(Value::from),
        (Shape::Parsed(parse), Some(text)) => {
            parse(text).map_err(|why| format!("is wrong: {why}"))?;
            Some(text.into())
        }
        (Shape::Choice(words), Some(text)) => words
            .iter()
            .find(|word| word.eq_ignore_ascii_case(text.trim()))
            .map(|&word| word.into()),
        (Shape::Whole { min, max }, _) => {
            whole.filter(|n| (min..=max).contains(n)).map(Value::from)
        }
        (Shape::Number { min, max }, _) => {
            number.filter(|n| (min..=max).contains(n)).map(Value::from)
        }
        _ => None,
    };
    accepted.ok_or_else(|| {
        let advice = match (shape, value.as_str()) {
            (Shape::Choice(words), Some(text)) => nearest(text, words.iter().copied())
                .map(|word| format!("; did you mean \"{word}\"?")),
            _ => None,
        };
        let (wanted, found) = (wanted(shape), found(value));
        format!(
            "must be {wanted}, not {found}{}",
            advice.unwrap_or_default()
        )
    })
}

fn wanted(shape: Shape) -> String {
    match shape {
        Shape::Flag => "true or false".into(),
        Shape::Text | Shape::Parsed(_) => "text in quotes".into(),
        Shape::Quantity => "a quantity such as 2, \"500m\" or \"4Gi\"".into(),
        Shape::Choice(words) => format!("one of \"{}\"", words.join("\", \"")),
        Shape::Whole { min, max } => format!("a whole number from {min} to {max}"),
        Shape::Number { min, max } => format!("a number from {min} to {max}"),
        Shape::List(Shape::Table(_)) => "a list of tables, each under a [[double]] heading".into(),
        Shape::List(_) | Shape::OneOrMore(_) => "a list in square brackets".into(),
        Shape::Table(_) | Shape::Named(_) | Shape::Skipped => "a table".into(),
    }
}

fn found(value: &DeValue) -> String {
    match value {
        DeValue::String(text) => format!("\"{}\"", shown(text)),
        DeValue::Integer(whole) => whole.to_string(),
        DeValue::Float(float) => float.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Datetime(_) => "a date".into(),
        DeValue::Array(_) => "a list".into(),
        DeValue::Table(_) => "a table".into(),
    }
}

/// The top-level table that has this key; "" is the document itself.
fn home_of(key: &str, root: Fields) -> Option<&'static str> {
    let has_key = |fields: Fields| fields.iter().any(|(name, _)| *name == key);
    if has_key(root) {
        return Some("");
    }
    root.iter().find_map(|(name, shape)| match shape {
        Shape::Table(fields) if has_key(fields) => Some(*name),
        _ => None,
    })
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}

fn shown(text: &str) -> String {
    truncate(&one_line(text), 80)
}
