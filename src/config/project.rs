//! What a project's files say about how it is tested.

use std::path::Path;

pub struct Project {
    /// The file that gave the project's kind away.
    pub sign: &'static str,
    pub test: &'static str,
}

/// A lock file, the command that installs from it, and the test command.
const JAVASCRIPT: [(&str, &str, &str); 6] = [
    (
        "pnpm-lock.yaml",
        "pnpm install --frozen-lockfile",
        "pnpm test",
    ),
    ("yarn.lock", "yarn install --frozen-lockfile", "yarn test"),
    ("bun.lock", "bun install --frozen-lockfile", "bun run test"),
    ("bun.lockb", "bun install --frozen-lockfile", "bun run test"),
    ("package-lock.json", "npm ci", "npm test"),
    ("package.json", "npm install --no-package-lock", "npm test"),
];

/// The same for other languages, whose gates `KINDS` gives. Cargo and Go fetch as they build.
const LOCK_FILES: [(&str, &str); 7] = [
    ("uv.lock", "uv sync --frozen"),
    ("poetry.lock", "poetry install"),
    ("pdm.lock", "pdm sync"),
    ("Pipfile.lock", "pipenv sync --dev"),
    ("Gemfile.lock", "bundle install"),
    ("composer.lock", "composer install"),
    ("mix.lock", "mix deps.get"),
];

/// A file, the start of a line that it must hold, and the test command. The first match wins.
const KINDS: [(&str, &str, &str); 24] = [
    ("Cargo.toml", "[workspace]", "cargo test --workspace"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("uv.lock", "name = \"pytest\"", "uv run pytest"),
    ("poetry.lock", "name = \"pytest\"", "poetry run pytest"),
    ("pdm.lock", "name = \"pytest\"", "pdm run pytest"),
    ("Pipfile", "pytest", "pipenv run pytest"),
    ("manage.py", "", "python3 manage.py test"),
    ("pytest.ini", "", "python3 -m pytest"),
    ("pyproject.toml", "[tool.pytest", "python3 -m pytest"),
    ("gradlew", "", "./gradlew test"),
    ("mvnw", "", "./mvnw test"),
    ("pom.xml", "", "mvn test"),
    ("mix.exs", "", "mix test"),
    ("Package.swift", "", "swift test"),
    ("deno.json", "", "deno test"),
    (".rspec", "", "bundle exec rspec"),
    ("build.zig", "", "zig build test"),
    ("justfile", "test:", "just test"),
    ("Makefile", "test:", "make test"),
    ("Makefile", "check:", "make check"),
    ("Rakefile", "", "bundle exec rake test"),
    ("pyproject.toml", "", "python3 -m pytest"),
    ("setup.py", "", "python3 -m pytest"),
];

pub fn detect(checkout: &Path) -> Option<Project> {
    let known = KINDS.iter().find(|(file, start, _)| {
        std::fs::read(checkout.join(file)).is_ok_and(|bytes| {
            let mut lines = bytes.split(|&byte| byte == b'\n');
            lines.any(|line| line.starts_with(start.as_bytes()))
        })
    });
    let known = known.map(|&(sign, _, test)| Project { sign, test });
    // A Makefile beside a package.json mostly wraps it, and would hide the need for a setup step.
    match known {
        Some(project) if project.sign != "Makefile" => Some(project),
        known => javascript(checkout).or(known),
    }
}

fn package(checkout: &Path) -> Option<(serde_json::Value, &'static str, &'static str)> {
    let text = super::layer::read_text(&checkout.join("package.json")).ok()??;
    let &(_, setup, test) = JAVASCRIPT
        .iter()
        .find(|(file, ..)| checkout.join(file).is_file())?;
    Some((serde_json::from_str(&text).ok()?, setup, test))
}

fn javascript(checkout: &Path) -> Option<Project> {
    let (package, _, test) = package(checkout)?;
    // `npm init` writes a test script that only fails.
    package["scripts"]["test"]
        .as_str()
        .filter(|script| !script.contains("no test specified"))?;
    Some(Project {
        sign: "package.json",
        test,
    })
}

/// What a fresh checkout needs before its tests can run, going by its lock files.
pub fn setup(checkout: &Path) -> Vec<&'static str> {
    let has_dependencies = |package: &serde_json::Value| {
        let mut keys = ["dependencies", "devDependencies", "workspaces"].iter();
        keys.any(|key| package.get(key).is_some())
    };
    let javascript = package(checkout).filter(|(package, ..)| has_dependencies(package));
    let locked = LOCK_FILES
        .iter()
        .filter(|(file, _)| checkout.join(file).is_file());
    (locked.map(|it| it.1).chain(javascript.map(|it| it.1))).collect()
}

/// Only folders whose tool notices stale content by itself.
pub fn caches(checkout: &Path) -> Vec<String> {
    let is_cargo = checkout.join("Cargo.toml").is_file();
    is_cargo.then(|| "target".to_owned()).into_iter().collect()
}
