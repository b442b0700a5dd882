//! The project's scripts that a shell command runs, as far as its text shows.

use std::collections::BTreeSet;

/// Words that stand before a program.
const PREFIXES: &str = "! if then else elif do while until exec env time nice timeout command \
    xargs npx uv poetry pipenv bundle run";
const INTERPRETERS: &str = "sh bash dash zsh ksh node tsx deno ruby perl php lua . source";
/// In a path, these tell the project's tooling from the product that the tooling runs.
const TOOLING: &str = "test tests check checks ci lint verify gate script scripts tools hack \
    hook hooks githooks husky";

/// `read` gives a file's text, by its path from the root.
pub fn run_by(commands: &[String], read: impl Fn(&str) -> Option<String>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    // Each text, with the folder of the script that it comes from.
    let mut pending: Vec<(String, Option<String>)> =
        commands.iter().map(|text| (text.clone(), None)).collect();
    let mut has_read_package = false;
    while let Some((text, home)) = pending.pop() {
        let mut cwd = String::new();
        for command in text.split(['\n', ';', '&', '|', '(', ')', '`']) {
            let mut words = words(command).skip_while(|word| is_prefix(word));
            let (program, operand) = (words.next(), words.find(|it| !it.starts_with('-')));
            let program = program.unwrap_or_default().trim_start_matches('@');
            let name = super::name_of(program);
            let named = match name {
                "cd" => {
                    cwd = joined(&cwd, operand.unwrap_or_default()).unwrap_or_default();
                    continue;
                }
                "npm" | "pnpm" | "yarn" | "bun" if !has_read_package => {
                    has_read_package = true;
                    let scripts = package_scripts(read("package.json"));
                    pending.push((scripts, Some(String::new())));
                    continue;
                }
                _ if is_one_of(name, INTERPRETERS) || name.starts_with("python") => {
                    operand.into_iter().collect()
                }
                _ if program.contains('/') && !program.starts_with('#') => vec![program],
                _ => files_of_program(name).to_vec(),
            };
            let is_direct = home.is_none() && !matches!(name, "." | "source");
            let folders = [Some(cwd.as_str()), Some(""), home.as_deref()];
            let paths = (named.iter())
                .flat_map(|word| folders.iter().flatten().map(move |it| joined(it, word)))
                .flatten();
            for path in paths {
                let is_product = path.starts_with("src/") || path.starts_with("lib/");
                let is_check = is_direct && !is_product
                    || is_tooling(&path)
                    || !files_of_program(name).is_empty();
                if is_check
                    && !found.contains(&path)
                    && let Some(text) = read(&path)
                {
                    let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
                    pending.push((text, Some(folder.to_owned())));
                    found.insert(path);
                }
            }
        }
    }
    found
}

pub fn words(command: &str) -> impl Iterator<Item = &str> {
    let words = command.split(|c: char| c.is_whitespace() || "\"';".contains(c));
    words.filter(|word| !word.is_empty())
}

/// The files that a task runner reads its commands from.
pub fn files_of_program(name: &str) -> &'static [&'static str] {
    match name {
        "make" => &["Makefile", "makefile", "GNUmakefile"],
        "just" => &["justfile", "Justfile"],
        "rake" => &["Rakefile"],
        "task" => &["Taskfile.yml"],
        _ => &[],
    }
}

fn is_one_of(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn is_prefix(word: &str) -> bool {
    is_one_of(word, PREFIXES)
        || word.contains('=')
        || word.starts_with('$') && !word.contains('/')
        || word.starts_with(|c: char| c == '-' || c == '{' || c.is_ascii_digit())
}

fn is_tooling(path: &str) -> bool {
    let mut words = path.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| is_one_of(word, TOOLING))
}

/// `word` as a path from the root. What a variable holds is taken to be `folder`.
fn joined(folder: &str, word: &str) -> Option<String> {
    let mut parts: Vec<&str> = folder.split('/').filter(|it| !it.is_empty()).collect();
    for part in word.split('/') {
        match part {
            ".." => drop(parts.pop()?),
            "" | "." => {}
            _ if part.contains('$') => {}
            _ => parts.push(part),
        }
    }
    Some(parts.join("/")).filter(|path| !path.is_empty())
}

fn package_scripts(package: Option<String>) -> String {
    let package: serde_json::Value =
        serde_json::from_str(&package.unwrap_or_default()).unwrap_or_default();
    let scripts = package["scripts"].as_object().into_iter().flatten();
    let lines: Vec<&str> = scripts.filter_map(|(_, line)| line.as_str()).collect();
    lines.join("\n")
}
