//! Files of which only a part is a check: a manifest's keys, and Rust's tests beside the code.

use std::ops::Range;

use serde_json::Value;

/// A file's name and a JSON pointer into it. A final `*` is each key that the old table has.
pub type Key = (&'static str, &'static str);

/// `new` with those keys as they are in `old`. `None` if they are the same already.
pub fn with_old_keys(keys: &[Key], file: &str, old: &str, new: &str) -> Option<String> {
    let is_toml = file.ends_with(".toml");
    let parse = |text: &str| -> Option<Value> {
        match is_toml {
            true => toml::from_str(text).ok(),
            false => serde_json::from_str(text.trim_start_matches('\u{feff}')).ok(),
        }
    };
    let (old, new) = (parse(old)?, parse(new)?);
    let mut mended = new.clone();
    for (_, pointer) in keys.iter().filter(|(name, _)| *name == file) {
        let (parent, key) = pointer.rsplit_once('/')?;
        let old_table = old.pointer(parent).and_then(Value::as_object);
        let names: Vec<&str> = match key {
            "*" => old_table.into_iter().flatten().map(|it| &**it.0).collect(),
            _ => vec![key],
        };
        for name in names {
            let table = mended.pointer_mut(parent).and_then(Value::as_object_mut);
            match (old_table.and_then(|table| table.get(name)), table) {
                (Some(value), _) => *entry(&mut mended, parent, name)? = value.clone(),
                (None, Some(table)) => drop(table.shift_remove(name)),
                (None, None) => {}
            }
        }
    }
    match is_toml {
        _ if mended == new => None,
        true => toml::to_string(&mended).ok(),
        false => Some(format!("{mended:#}\n")),
    }
}

/// Makes the tables on the way.
fn entry<'a>(root: &'a mut Value, parent: &str, name: &str) -> Option<&'a mut Value> {
    let mut keys = parent.split('/').skip(1).chain([name]);
    keys.try_fold(root, |node, key| {
        let empty = || Value::Object(Default::default());
        Some(node.as_object_mut()?.entry(key).or_insert_with(empty))
    })
}

/// `new` with the test module of `old`. `None` if it has that already.
pub fn with_old_test_module(old: &str, new: &str) -> Option<String> {
    let tests = &old[test_module(old)?];
    let place = test_module(new).unwrap_or(new.len()..new.len());
    (new[place.clone()] != *tests).then(|| [&new[..place.start], tests, &new[place.end..]].concat())
}

/// From `#[cfg(test)]` to the first closing brace that starts a line.
fn test_module(source: &str) -> Option<Range<usize>> {
    source.match_indices("#[cfg(test)]").find_map(|(at, _)| {
        let lines = source[at..].lines().skip(1);
        let item = lines.map(str::trim).find(|line| !line.starts_with("#["))?;
        let end = at + source[at..].find("\n}")? + 2;
        (item.contains("mod ") && item.ends_with('{')).then_some(at..end)
    })
}
