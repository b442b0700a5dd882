//! Files of which only a part is a check: a manifest's keys, and Rust's tests beside the code.

use std::ops::Range;

use serde_json::Value;

/// A file's name and a JSON pointer into it, in which a final `*` is each key that the old table
/// has. For a `.cfg` file, its name and a section's heading.
type Key = (&'static str, String);

/// `new` with those keys as they are in `old`. `None` if they are the same already.
pub fn with_old_keys(keys: &[Key], file: &str, old: &str, new: &str) -> Option<String> {
    if file.ends_with(".cfg") {
        let (_, heading) = keys.iter().find(|(name, _)| *name == file)?;
        return with_old_section(heading, old, new);
    }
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

fn with_old_section(heading: &str, old: &str, new: &str) -> Option<String> {
    let split = |text: &str| {
        let ([mut section, mut rest], mut is_inside) = ([String::new(), String::new()], false);
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            if line.starts_with('[') {
                is_inside = line.starts_with(heading);
            }
            (if is_inside { &mut section } else { &mut rest }).extend([line, "\n"]);
        }
        (section, rest)
    };
    let ((before, _), (after, rest)) = (split(old), split(new));
    (before != after).then(|| rest + &before)
}

/// Makes the tables on the way.
fn entry<'a>(root: &'a mut Value, parent: &str, name: &str) -> Option<&'a mut Value> {
    let mut keys = parent.split('/').skip(1).chain([name]);
    keys.try_fold(root, |node, key| {
        let empty = || Value::Object(Default::default());
        Some(node.as_object_mut()?.entry(key).or_insert_with(empty))
    })
}

/// `new` with the test modules of `old`. `None` if it has those already.
pub fn with_old_test_modules(old: &str, new: &str) -> Option<String> {
    let mut mended = new.to_owned();
    for (name, tests) in test_modules(old) {
        let place = test_modules(&mended).find(|it| it.0 == name).map(|it| it.1);
        match place {
            Some(place) => mended.replace_range(place, &old[tests]),
            None => mended.extend([&old[tests], "\n"]),
        }
    }
    Some(mended).filter(|mended| mended != new)
}

/// Each by its name, from `#[cfg(test)]` to its semicolon or the first brace that starts a line.
fn test_modules(source: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    source.match_indices("#[cfg(test)]").filter_map(|(at, _)| {
        let item = &source[at..at + source[at..].find([';', '{'])? + 1];
        let mut words = item[..item.len() - 1].split_whitespace().rev();
        let name = words.next().filter(|_| words.next() == Some("mod"))?;
        let length = match item.ends_with(';') {
            true => item.len(),
            false => source[at..].find("\n}")? + 2,
        };
        Some((name, at..at + length))
    })
}
