//! A leading block of YAML or TOML in a Markdown file.

use yaml_rust2::YamlLoader;

use crate::text::one_line;

/// The text below a leading block of YAML (`---`) or TOML (`+++`).
pub fn without_front_matter(document: &str) -> &str {
    split(document).1
}

pub fn split(document: &str) -> (&str, &str) {
    let mut lines = document.split_inclusive('\n');
    let opening = lines.next().unwrap_or_default();
    let fence = opening.trim_end();
    if fence != "---" && fence != "+++" {
        return ("", document);
    }
    let mut end = opening.len();
    for line in lines {
        if line.trim_end() == fence {
            let front = &document[opening.len()..end];
            // Prose between two rules is not front matter.
            let first = front
                .lines()
                .find(|line| !line.trim().is_empty() && !line.starts_with('#'));
            let keyed = first.map_or(front.trim().is_empty(), |line| {
                line.split_once([':', '='])
                    .is_some_and(|(key, _)| !key.trim().contains(' '))
            });
            if keyed {
                return (front, &document[end + line.len()..]);
            }
            break;
        }
        end += line.len();
    }
    ("", document)
}

/// A title on one line and without quotes stays as it was typed: YAML would end "Fix #12" at the
/// `#`, and refuse "fix: a crash".
pub fn title(front: &str) -> Option<String> {
    let (typed, lines) = find(front, "title")?;
    let more = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let value = more.fold(typed.to_owned(), |value, line| value + "\n" + line);
    let is_literal = value.trim_end() == typed && !typed.starts_with(['"', '\'']);
    let parsed = || {
        let documents = YamlLoader::load_from_str(&format!("title: {value}")).ok()?;
        Some(documents.first()?["title"].as_str()?.to_owned())
    };
    let title = (!is_literal).then(parsed).flatten().unwrap_or(value);
    Some(one_line(&title)).filter(|title| !title.is_empty())
}

/// A value, or each one of a list. The block is not parsed whole, because a title with a colon or
/// an assignee with an `@` would make it invalid.
pub fn words(front: &str, key: &str) -> Option<Vec<String>> {
    let (first, lines) = find(front, key)?;
    let more = lines.take_while(|line| line.starts_with([' ', '\t', '-']));
    let lines = [first].into_iter().chain(more);
    let words = lines.flat_map(|line| line.split(" #").next().unwrap_or(line).split(','));
    let words = words.map(|word| word.trim_matches([' ', '\t', '-', '[', ']', '"', '\'']));
    Some(
        words
            .filter(|word| !["", "null", "~"].contains(word))
            .map(String::from)
            .collect(),
    )
}

/// What follows the key on its line, and the lines below.
fn find<'a>(front: &'a str, name: &str) -> Option<(&'a str, std::str::Lines<'a>)> {
    let mut lines = front.lines();
    let typed = lines.find_map(|line| {
        let (key, value) = line.split_once([':', '='])?;
        key.trim_end()
            .eq_ignore_ascii_case(name)
            .then_some(value.trim())
    })?;
    Some((typed, lines))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_title_is_read_as_it_was_meant() {
        for (front, title) in [
            (
                "title: Fix #12: no crash\nlabels:\n  - bug",
                "Fix #12: no crash",
            ),
            ("Title: 1.10", "1.10"),
            ("title: [WIP] *all* & more", "[WIP] *all* & more"),
            ("title: \"Say \\\"hi\\\"\" # why", "Say \"hi\""),
            ("title: 'It''s late'", "It's late"),
            ("title: \"Save\" does nothing", "\"Save\" does nothing"),
            ("title: >-\n  Add\n  retry\nid: 4", "Add retry"),
            ("title: Add\n  retry", "Add retry"),
            ("title = \"Add retry\"", "Add retry"),
        ] {
            assert_eq!(super::title(front).as_deref(), Some(title), "{front}");
        }
        assert_eq!(super::title("title:\nauthor:\n  title: Dr"), None);
    }
}
