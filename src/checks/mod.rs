//! Pure: which of a project's files are its checks, and how to put back what a change did to them.

mod parts;
mod proof;
mod ran;
mod scripts;
mod suite;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use proof::{has_failed, has_passed};
pub use ran::tests_that_ran;
pub use suite::{drops_a_test, is_named_alike, is_test_file};

/// The starts of the names of files that tell a test runner what to run.
const RUNNER_CONFIGS: &str = "pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini \
    noxfile.py jest.config. vitest.config. \
    vitest.workspace. .mocharc. ava.config. karma.conf. playwright.config. phpunit.xml .rspec \
    nextest.toml .npmrc";
const RUNNER_KEYS: &[(&str, &str)] = &[
    ("package.json", "/scripts/*"),
    ("package.json", "/jest"),
    ("package.json", "/mocha"),
    ("package.json", "/ava"),
    ("pyproject.toml", "/tool/pytest"),
    ("setup.cfg", "[tool:pytest]"),
    ("Cargo.toml", "/package/autotests"),
    ("Cargo.toml", "/lib/test"),
    ("Cargo.toml", "/lib/doctest"),
];

/// The same for the programs that commit hooks hand over to.
const HOOK_CONFIGS: &str = ".pre-commit-config. prek.toml lefthook. .lefthook. .lintstagedrc \
    lint-staged.config. .commitlintrc commitlint.config. .simple-git-hooks. hk.pkl .overcommit.yml";
/// Those of them that hold commands.
const HOOK_COMMAND_FILES: &str = ".pre-commit-config.yaml prek.toml lefthook.yml .lefthook.yml \
    .lintstagedrc .lintstagedrc.json .lintstagedrc.yml .simple-git-hooks.json";
const HOOK_KEYS: &[(&str, &str)] = &[
    ("package.json", "/lint-staged"),
    ("package.json", "/commitlint"),
    ("package.json", "/simple-git-hooks"),
    ("package.json", "/husky"),
];

/// What the gate, or the commit hooks, are made of.
pub struct Checks {
    /// Files, and folders of them, that are checks from end to end.
    scripts: BTreeSet<String>,
    configs: &'static str,
    keys: Vec<(&'static str, String)>,
    has_tests: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Test,
    Script,
}

/// How to undo an edit to a check.
#[derive(Debug, PartialEq, Eq)]
pub struct PutBack {
    pub kind: Kind,
    /// `None` is the old file as it was. Otherwise only a part of the file is a check.
    pub content: Option<String>,
}

impl Checks {
    /// `read` gives a file of the base.
    pub fn of_gate(commands: &[String], read: impl Fn(&str) -> Option<String>) -> Self {
        Self {
            scripts: scripts::run_by(commands, read).files,
            configs: RUNNER_CONFIGS,
            keys: owned(RUNNER_KEYS).collect(),
            has_tests: true,
        }
    }

    /// `commands` are the hooks' texts, and `folder` is where the project keeps them.
    pub fn of_hooks(
        folder: Option<String>,
        commands: &[String],
        read: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let settings = HOOK_COMMAND_FILES.split_whitespace().filter_map(&read);
        let package = read("package.json").unwrap_or_default();
        let package: serde_json::Value = serde_json::from_str(&package).unwrap_or_default();
        let in_package = HOOK_KEYS.iter().filter_map(|(_, key)| package.pointer(key));
        let mut commands = commands.to_vec();
        commands.extend(settings.chain(in_package.map(|value| format!("{value:#}"))));
        let reached = scripts::run_by(&commands, read);
        let called = reached.package_scripts.iter();
        let called = called.map(|name| ("package.json", format!("/scripts/{name}")));
        Self {
            scripts: reached.files.into_iter().chain(folder).collect(),
            configs: HOOK_CONFIGS,
            keys: owned(HOOK_KEYS).chain(called).collect(),
            has_tests: false,
        }
    }

    /// Whether the file is worth reading for [`Self::put_back`].
    pub fn may_cover(&self, path: &str) -> bool {
        self.is_script(path)
            || self.keys.iter().any(|(file, _)| *file == name_of(path))
            || self.has_tests && (suite::is_test_file(path) || path.ends_with(".rs"))
    }

    fn is_script(&self, path: &str) -> bool {
        let is_in = |script: &String| std::path::Path::new(path).starts_with(script);
        let mut configs = self.configs.split_whitespace();
        self.scripts.iter().any(is_in) || configs.any(|start| name_of(path).starts_with(start))
    }

    /// For a new file: whether it can change how the old checks run.
    pub fn kind_of_new(&self, path: &str, new: &str) -> Option<Kind> {
        match () {
            // By its whole path, since a new package in a folder has no old tests.
            () if parts::with_old_keys(&self.keys, path, "", new).is_some() => Some(Kind::Script),
            () if self.has_tests && name_of(path) == "conftest.py" => Some(Kind::Test),
            () => self.is_script(path).then_some(Kind::Script),
        }
    }

    /// For a file that was changed, or deleted. `None` if no check in it was.
    pub fn put_back(&self, path: &str, old: &str, new: Option<&str>) -> Option<PutBack> {
        let is_test = self.has_tests && suite::is_test_file(path);
        let is_script = self.is_script(path);
        let (kind, content) = match () {
            // A gate may name a file of tests, which changes with the behaviour like any other.
            () if is_test && (!is_script || suite::holds_tests(old)) => (Kind::Test, None),
            () if is_script => (Kind::Script, None),
            () if self.has_tests && path.ends_with(".rs") => {
                (Kind::Test, Some(parts::with_old_test_modules(old, new?)?))
            }
            () => {
                let content = parts::with_old_keys(&self.keys, name_of(path), old, new?)?;
                (Kind::Script, Some(content))
            }
        };
        Some(PutBack { kind, content })
    }
}

fn owned(keys: &'static [(&str, &str)]) -> impl Iterator<Item = (&'static str, String)> {
    keys.iter().map(|(file, key)| (*file, (*key).to_owned()))
}

/// The commands, and the texts of the project's scripts that they run.
pub fn with_scripts(commands: &[String], read: impl Fn(&str) -> Option<String>) -> Vec<String> {
    scripts::run_by(commands, read).texts
}

/// Whether a change to `path` can change what the `setup` commands install.
pub fn is_setup_input(path: &str, setup: &[String]) -> bool {
    const MANIFESTS: &str = "package.json package-lock.json npm-shrinkwrap.json pnpm- .npmrc \
        .yarnrc bun.lock pyproject.toml setup.py setup.cfg requirements Pipfile environment.y \
        Gemfile composer.json go.mod go.sum Cargo.toml mix.exs pom.xml build.gradle deno.json";
    let name = name_of(path);
    let is_named = |word: &str| {
        let word = word.trim_start_matches("./");
        !word.is_empty() && word != "." && std::path::Path::new(path).starts_with(word)
    };
    name.ends_with(".lock")
        || MANIFESTS.split_whitespace().any(|it| name.starts_with(it))
        || (setup.iter().flat_map(|command| scripts::words(command)))
            .any(|word| is_named(word) || scripts::files_of_program(word).contains(&path))
}

/// Those of the `ignored` files that look like a part of the change, and not like a build's output.
pub fn ignored_sources(ignored: &[String], changed: &[String]) -> Vec<String> {
    let ending = |path: &str| Some(name_of(path).split_once('.')?.1.to_owned());
    let is_output = |part: &str| {
        let stem = part.split('.').next().unwrap_or_default();
        ["", "build", "dist", "out", "coverage", "tmp", "_version"].contains(&stem)
    };
    let endings: BTreeSet<String> = changed.iter().filter_map(|path| ending(path)).collect();
    let sources = (ignored
        .iter()
        .filter(|path| !path.split('/').any(is_output)))
    .filter(|path| ending(path).is_some_and(|it| endings.contains(&it)));
    sources.cloned().collect()
}

/// Words that a shell runs itself, so they need not be on the PATH.
const SHELL_WORDS: &str = ". : ! [ { case cd command do done echo elif else esac eval exec exit export false fi for if printf set source test then time true ulimit umask unset until while";

/// The program that a shell command starts with, if that is plain to see.
pub fn program_of(command: &str) -> Option<&str> {
    let is_plain = |word: &str| {
        word.chars()
            .all(|c| c.is_alphanumeric() || "./-_+".contains(c))
    };
    let word = command
        .split_whitespace()
        .find(|word| !word.contains('='))?;
    (is_plain(word) && !SHELL_WORDS.split(' ').any(|it| it == word)).then_some(word)
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
