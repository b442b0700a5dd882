//! The project's scripts that a shell command runs, as far as its text shows.

use std::collections::BTreeSet;

use serde_json::Value;

use super::suite::is_test_file;

/// Words that stand before a program.
const PREFIXES: &str = "! if then else elif do while until exec env time nice timeout command \
    xargs npx uv poetry pipenv bundle run";
/// The first file after one of these is run.
const INTERPRETERS: &str =
    "sh bash dash zsh ksh node tsx deno ruby perl php lua . source include -include";
const PACKAGE_MANAGERS: &str = "npm pnpm yarn bun";
/// In a path, these tell the project's tooling from the product that the tooling runs.
const TOOLING: &str = "test tests check checks ci lint verify gate script scripts tools hack \
    hook hooks githooks husky";

/// What commands reach, by way of one another.
#[derive(Default)]
pub struct Reached {
    pub files: BTreeSet<String>,
    /// By their names in the root's `package.json`.
    pub package_scripts: BTreeSet<String>,
    /// The commands, and the texts of those files and scripts.
    pub texts: Vec<String>,
}

#[derive(Clone)]
enum Origin {
    /// The user wrote it for the purpose, so whatever it runs is a check, not the product.
    Command(String),
    /// A script in this folder.
    Script(String),
    Package,
}

/// `read` gives a file's text, or where a link leads, by its path from the root.
pub fn run_by(commands: &[String], read: impl Fn(&str) -> Option<String>) -> Reached {
    let package: Value =
        serde_json::from_str(&read("package.json").unwrap_or_default()).unwrap_or_default();
    let from_user = |text: &String| (text.clone(), Origin::Command(String::new()));
    let mut search = Search {
        read: &read,
        package,
        pending: commands.iter().map(from_user).collect(),
        reached: Reached::default(),
    };
    while let Some((text, origin)) = search.pending.pop() {
        let mut cwd = String::new();
        let lines = text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        for command in lines.flat_map(|line| line.split([';', '&', '|', '(', ')', '`'])) {
            let words = words(command).map(|word| word.trim_start_matches('@'));
            let words: Vec<&str> = words.skip_while(|word| is_prefix(word)).collect();
            match words[..] {
                ["cd", folder, ..] => cwd = joined(&cwd, folder).unwrap_or_default(),
                [] | ["echo" | "printf", ..] => {}
                _ => search.follow(&words, &cwd, &origin),
            }
        }
        search.reached.texts.push(text);
    }
    search.reached
}

struct Search<'a> {
    read: &'a dyn Fn(&str) -> Option<String>,
    package: Value,
    pending: Vec<(String, Origin)>,
    reached: Reached,
}

impl Search<'_> {
    /// Looks at every word, since any program may be a wrapper round another.
    fn follow(&mut self, words: &[&str], cwd: &str, origin: &Origin) {
        let (home, is_users) = match origin {
            Origin::Command(folder) => (folder.as_str(), true),
            Origin::Script(folder) => (folder.as_str(), false),
            Origin::Package => ("", false),
        };
        let places = |word: &str| -> BTreeSet<String> {
            let folders = [cwd, "", home].into_iter();
            folders.filter_map(|folder| joined(folder, word)).collect()
        };
        let mut interpreter = None;
        let mut may_name_scripts = matches!(origin, Origin::Package);
        for (at, word) in words.iter().enumerate() {
            let name = super::name_of(word);
            if may_name_scripts {
                self.add_package_scripts(word);
            }
            may_name_scripts |= is_one_of(name, PACKAGE_MANAGERS);
            // A new file under another of a task runner's names would outrank the old one.
            let recipes: Vec<String> = files_of_program(name)
                .iter()
                .flat_map(|it| places(it))
                .collect();
            if recipes.iter().filter(|path| self.add(path, false)).count() > 0 {
                self.reached.files.extend(recipes);
            }
            if is_one_of(name, INTERPRETERS) || name.starts_with("python") {
                interpreter = Some(name);
                continue;
            }
            let is_module = interpreter.is_some() && words[at - 1] == "-m";
            let names = match is_module {
                true => [".py", "/__main__.py"]
                    .map(|end| word.replace('.', "/") + end)
                    .into(),
                false => vec![(*word).to_owned()],
            };
            let is_run =
                interpreter.is_some() || at == 0 && (word.contains('/') || words.len() == 1);
            let is_direct = match interpreter {
                Some("include" | "-include") => true,
                Some("." | "source") => false,
                _ => is_run && is_users,
            };
            let mut is_file = is_module;
            for path in names.iter().flat_map(|name| places(name)) {
                let is_product = path.starts_with("src/") || path.starts_with("lib/");
                let is_check = is_direct && !is_product
                    || is_tooling(&path) && (is_run || !is_test_file(&path));
                is_file |= match is_check {
                    true => self.add(&path, is_direct),
                    false => interpreter.is_some() && (self.read)(&path).is_some(),
                };
            }
            interpreter.take_if(|_| is_file);
        }
    }

    /// Whether there is such a file.
    fn add(&mut self, path: &str, is_direct: bool) -> bool {
        let Some(text) = (self.read)(path) else {
            return false;
        };
        if self.reached.files.insert(path.to_owned()) {
            let folder = path.rsplit_once('/').map_or("", |it| it.0).to_owned();
            let is_link = !text.contains(char::is_whitespace);
            let origin = if is_link && is_direct {
                Origin::Command
            } else {
                Origin::Script
            };
            self.pending.push((text, origin(folder)));
        }
        true
    }

    fn add_package_scripts(&mut self, word: &str) {
        for (name, line) in self.package["scripts"].as_object().into_iter().flatten() {
            let is_named = match word.strip_suffix('*') {
                Some(start) => !start.is_empty() && name.starts_with(start),
                None => matches!(name.strip_suffix(word), Some("" | "pre" | "post")),
            };
            if is_named && self.reached.package_scripts.insert(name.clone()) {
                self.pending
                    .push((line.as_str().unwrap_or_default().into(), Origin::Package));
            }
        }
    }
}

pub fn words(command: &str) -> impl Iterator<Item = &str> {
    let words = command.split(|c: char| c.is_whitespace() || "\"';,[]".contains(c));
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
        || word != "-include"
            && word.starts_with(|c: char| c == '-' || c == '{' || c.is_ascii_digit())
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
