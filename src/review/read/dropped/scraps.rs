//! Whatever JSON a text holds, though it lacks its start or its end, or other lines cut in.
//! That is enough to show a blocker, and never to show that there is none.

use serde_json::{Map, Value};

/// Deeper than any review, and shallow enough to walk by recursion.
const DEEPEST: usize = 64;

#[derive(Default)]
struct Scraps {
    whole: Vec<Value>,
    /// Outermost first, each with the key that it stands under.
    open: Vec<(Option<String>, Value)>,
}

pub fn values(text: &str) -> Vec<Value> {
    let (mut scraps, mut key, mut rest) = (Scraps::default(), None::<String>, text);
    while let Some(c) = rest.chars().next() {
        let here = rest;
        rest = &rest[c.len_utf8()..];
        match c {
            '{' => scraps.start(key.take(), Map::new().into()),
            '[' => scraps.start(key.take(), Value::Array(Vec::new())),
            '}' | ']' => {
                key = None;
                let top = scraps.open.last();
                if top.is_some_and(|(_, value)| value.is_array() == (c == ']')) {
                    scraps.close();
                }
            }
            '\\' => rest = rest.strip_prefix('"').unwrap_or(rest),
            '"' => {
                let (raw, after) = string(rest);
                let next = after.and_then(|after| after.trim_start().chars().next());
                match key.take() {
                    // Half a path would name another file.
                    Some(key) if after.is_none() && matches!(&*key, "file" | "uri") => {}
                    Some(key) if next != Some(':') => scraps.add(Some(key), unescaped(raw).into()),
                    _ if next == Some(':') => key = Some(raw.to_owned()),
                    _ if matches!(next, Some(',' | ']')) => scraps.add(None, unescaped(raw).into()),
                    // This quote may have closed a string, so the next one may open one.
                    _ => continue,
                }
                rest = after.unwrap_or(&rest[raw.len()..]);
            }
            '0'..='9' if key.is_some() => {
                rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
                let number = here[..here.len() - rest.len()].parse::<u64>().ok();
                let is_whole = rest.trim_start().starts_with([',', '}']);
                scraps.add(key.take(), number.filter(|_| is_whole).into());
            }
            ',' => key = None,
            _ => {}
        }
    }
    scraps.close_all();
    scraps.whole
}

/// A string's source, and what follows it unless its line ends first.
fn string(text: &str) -> (&str, Option<&str>) {
    let mut escaped = false;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'\n' => return (&text[..at], None),
            b'"' if !escaped => return (&text[..at], Some(&text[at + 1..])),
            _ => escaped = byte == b'\\' && !escaped,
        }
    }
    (text, None)
}

/// Without an escape that was cut, which is at most eleven bytes of a surrogate pair.
fn unescaped(raw: &str) -> String {
    (0..12)
        .filter_map(|cut| raw.get(..raw.len().checked_sub(cut)?))
        .find_map(|raw| serde_json::from_str(&format!("\"{raw}\"")).ok())
        .unwrap_or_else(|| raw.to_owned())
}

impl Scraps {
    fn start(&mut self, key: Option<String>, empty: Value) {
        if self.open.len() >= DEEPEST {
            self.close_all();
        }
        self.open.push((key, empty));
    }

    fn close(&mut self) {
        if let Some((key, value)) = self.open.pop() {
            self.add(key, value);
        }
    }

    fn close_all(&mut self) {
        while !self.open.is_empty() {
            self.close();
        }
    }

    fn add(&mut self, key: Option<String>, value: Value) {
        match (self.open.last_mut().map(|(_, top)| top), key) {
            (Some(Value::Object(fields)), Some(key)) => {
                // A repeated key must not overwrite a blocker.
                if fields.contains_key(&key) {
                    self.whole.push(std::mem::take(fields).into());
                }
                fields.insert(key, value);
            }
            (Some(Value::Array(entries)), None) => entries.push(value),
            // Its object's start is lost. A list or object stands apart, so that nothing nests without end.
            (_, Some(key)) => {
                let (apart, object) = (value.is_array() || value.is_object(), [(key, value)]);
                let object = Map::from_iter(object).into();
                match apart {
                    true => self.whole.push(object),
                    false => self.start(None, object),
                }
            }
            (_, None) => self.whole.push(value),
        }
    }
}
