//! The project's own rules: its layers, and a manual that matches the program.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::harness::*;

/// A module may use those of the layers after its own, and of its own.
const LAYERS: [&[&str]; 13] = [
    &["cli"],
    &["demo"],
    &["tui"],
    &["deck"],
    &["scheduler", "calibrate", "worker"],
    &["runner"],
    &["landing"],
    &["gate"],
    &["remote"],
    &["workdir"],
    &["agent", "forge", "git", "process", "store", "config"],
    &["intake", "task"],
    &["checks", "review", "seeds", "text"],
];
const FIRST_PURE_LAYER: usize = 11;
const IMPURE: [&str; 9] = [
    "std::fs",
    "std::process",
    "std::env",
    "std::net",
    "std::thread",
    "::now()",
    "TimeZone::system",
    "git2",
    "println!",
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files_under(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// Each source file's layer, path and text, less its tests.
fn sources() -> Vec<(usize, PathBuf, String)> {
    let mut sources = Vec::new();
    for module in fs::read_dir(root().join("src"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
    {
        let name = module.file_name().unwrap().to_str().unwrap();
        let layer = LAYERS
            .iter()
            .position(|layer| layer.contains(&name))
            .unwrap_or_else(|| panic!("{name} is in no layer"));
        for path in files_under(&module) {
            let is_test = path
                .strip_prefix(&module)
                .unwrap()
                .iter()
                .any(|part| part.to_string_lossy().starts_with("test"));
            if path.extension().is_some_and(|ending| ending == "rs") && !is_test {
                let text = fs::read_to_string(&path).unwrap();
                sources.push((
                    layer,
                    path,
                    text.split("#[cfg(test)]\nmod tests {")
                        .next()
                        .unwrap()
                        .to_owned(),
                ));
            }
        }
    }
    sources
}

#[test]
fn imports_point_down() {
    for (layer, path, text) in sources() {
        for after in text.split("crate::").skip(1) {
            let end = if after.starts_with('{') {
                after.find(';')
            } else {
                after.find(|c: char| !c.is_alphanumeric())
            };
            for word in after[..end.unwrap()].split(|c: char| !c.is_alphanumeric()) {
                assert!(
                    !LAYERS[..layer].concat().contains(&word),
                    "{} uses {word}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn git_knows_nothing_of_tasks_or_reviews() {
    let git = root().join("src/git");
    for (_, path, text) in sources().iter().filter(|it| it.1.starts_with(&git)) {
        let knows = text.contains("crate::review") || text.contains("crate::task");
        assert!(!knows, "{}", path.display());
    }
}

#[test]
fn the_core_touches_no_file_process_clock_or_environment() {
    for (_, path, text) in sources()
        .iter()
        .filter(|(layer, ..)| *layer >= FIRST_PURE_LAYER)
    {
        for word in IMPURE {
            assert!(!text.contains(word), "{} uses {word}", path.display());
        }
    }
}

fn flags_in(text: &str) -> std::collections::BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
    words
        .filter(|word| word.len() > 2 && word.starts_with("--") && *word != "--help")
        .collect()
}

#[test]
fn the_command_reference_has_every_command_and_flag_and_no_other() {
    let project = Project::without_repository();
    let reference = fs::read_to_string(root().join("docs/commands.md")).unwrap();
    let rows: Vec<&str> = reference
        .lines()
        .filter_map(|line| line.strip_prefix("| `loopdeck ")?.split_once("` |"))
        .map(|(usage, _)| usage)
        .collect();
    let help = project.ok(&["--help"]);
    let listed = help
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .split("\n\n")
        .next()
        .unwrap()
        .lines();
    let commands: Vec<&str> = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect();
    assert_eq!(commands.len(), rows.len(), "{commands:?}");
    for command in commands {
        let help = project.ok(&[command, "-h"]);
        assert!(help.contains("Example"), "{command} has no example");
        let options = help
            .lines()
            .map(str::trim)
            .filter(|line| line.starts_with('-'));
        let options: Vec<&str> = options
            .map(|line| line.split("  ").next().unwrap())
            .collect();
        let row = rows
            .iter()
            .find(|row| row.split(' ').next() == Some(command))
            .unwrap_or_else(|| panic!("{command} is missing"));
        assert_eq!(flags_in(row), flags_in(&options.join(" ")), "{command}");
    }
}

#[test]
fn the_reference_names_every_field_of_the_json() {
    let project = Project::new();
    project.reviews(&[&[0], &[]]);
    let task = project.run("t", "ready");
    let reference = fs::read_to_string(root().join("docs/commands.md")).unwrap();
    for object in [&task, &task["rounds"][0], &task["rounds"][0]["findings"][0]] {
        for field in object.as_object().unwrap().keys() {
            assert!(
                reference.contains(&format!("`{field}`")),
                "{field} is missing"
            );
        }
    }
}

fn pages() -> Vec<PathBuf> {
    let top = ["README.md", "CONTRIBUTING.md"].map(|name| root().join(name));
    [files_under(&root().join("docs")), top.into()].concat()
}

/// The anchors of a page's headings, as GitHub makes them, and the targets of its links.
fn anchors_and_links(page: &Path) -> (Vec<String>, Vec<String>) {
    let (text, mut heading) = (fs::read_to_string(page).unwrap(), None);
    let (mut anchors, mut links) = (Vec::new(), Vec::new());
    for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
            Event::Text(text) | Event::Code(text) => heading.iter_mut().for_each(|it| *it += &text),
            Event::End(TagEnd::Heading(_)) => {
                let words = heading.take().unwrap().to_lowercase().replace(' ', "-");
                anchors
                    .push(words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""));
            }
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push(dest_url.into_string());
            }
            _ => {}
        }
    }
    (anchors, links)
}

#[test]
fn links_in_the_manual_lead_to_a_file_and_a_heading() {
    let (mut dead, mut unlinked) = (Vec::new(), pages());
    for page in pages() {
        for link in anchors_and_links(&page)
            .1
            .iter()
            .filter(|it| !it.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => Ok(page.clone()),
                file => page.with_file_name(file).canonicalize(),
            };
            match target {
                Ok(it)
                    if anchor.is_empty()
                        || anchors_and_links(&it).0.iter().any(|it| it == anchor) =>
                {
                    unlinked.retain(|other| other.canonicalize().unwrap() != it || *other == page);
                }
                _ => dead.push(format!("{}: {link}", page.display())),
            }
        }
    }
    assert_eq!((dead, unlinked), (Vec::new(), Vec::new()));
}

#[test]
fn the_readme_and_the_guides_stay_short() {
    let guides = files_under(&root().join("docs/guides")).into_iter();
    let words = |page| fs::read_to_string(page).unwrap().split_whitespace().count();
    let total: usize = guides.chain([root().join("README.md")]).map(words).sum();
    assert!(total < 4000, "{total} words");
}

#[test]
fn the_settings_in_the_guides_are_valid() {
    let project = Project::new();
    project.put("home/.config/loopdeck/config.toml", "");
    for guide in files_under(&root().join("docs/guides")) {
        for block in fs::read_to_string(&guide)
            .unwrap()
            .split("```toml\n")
            .skip(1)
        {
            project.config(block.split("```").next().unwrap());
            assert_says(&project.loopdeck(&["doctor"]).out, "ok       config");
        }
    }
}

#[test]
fn completions_offer_task_ids_and_the_man_page_has_every_command() {
    let project = Project::new();
    project.run("add-retry", "ready");
    assert!(
        project
            .ok(&["completions", "fish"])
            .contains("LOOPDECK_COMPLETE=fish")
    );
    let asked = project
        .command(LOOPDECK)
        .env("LOOPDECK_COMPLETE", "fish")
        .args(["--", "loopdeck", "approve", "add"])
        .output();
    assert_eq!(Ran::from(asked.unwrap()).exits(0).out.trim(), "add-retry");
    let page = project.ok(&["man"]);
    assert!(
        page.contains(".TH loopdeck")
            && page.contains(".SS rerun")
            && page.contains("--review-only")
    );
    assert_eq!(
        project.ok(&["--version"]),
        concat!("loopdeck ", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let project = Project::new();
    project.run("t", "ready");
    for command in [
        &["list"][..],
        &["show", "t", "--json"],
        &["diff", "t"],
        &["log", "t"],
        &["man"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = Ran::from(
            project
                .command(LOOPDECK)
                .args(command)
                .stdout(writer)
                .output()
                .unwrap(),
        );
        assert_eq!((ran.code, ran.err.as_str()), (0, ""), "{command:?}");
    }
}
