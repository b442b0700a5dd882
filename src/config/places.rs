//! The settings for the sandbox and for workers.

use std::path::Path;

use color_eyre::eyre::Result;

use super::layer::{spelled, unknown};
use super::{Config, dirs, panel};
use crate::task::{SandboxPolicy, WorkerKind};

/// A file of the project, a program, and the command that fetches what they would fetch in a gate.
const FETCHES: [(&str, &str, &str); 3] = [
    ("Cargo.toml", "cargo", "cargo fetch"),
    ("go.mod", "go", "go mod download"),
    (
        ".pre-commit-config.yaml",
        "pre-commit",
        "pre-commit install-hooks",
    ),
];

/// The keys that only one kind of worker has. It cannot do without the first.
const OWN_KEYS: [(WorkerKind, &str, &str); 3] = [
    (WorkerKind::Ssh, "ssh", "hosts"),
    (WorkerKind::Command, "command", "command"),
    (
        WorkerKind::Kubernetes,
        "kubernetes",
        "image context namespace cpu memory secrets volume",
    ),
];

impl Config {
    pub(super) fn sandbox(&self) -> SandboxPolicy {
        let mut sandbox = self.settings.sandbox.clone();
        for path in sandbox.read.iter_mut().chain(&mut sandbox.write) {
            if !Path::new(path).starts_with("~") {
                *path = dirs::resolve(path, &self.checkout).display().to_string();
            }
        }
        sandbox
    }

    /// What setup must add, because these tools fetch as they build and a gate has no network. A
    /// failure is the gate's to report, since the task may be about to mend it.
    pub(super) fn fetches(&self) -> Vec<String> {
        let (sandbox, setup) = (&self.settings.sandbox, &self.settings.worktree.setup);
        let needed = FETCHES.iter().filter(|(file, _, fetch)| {
            sandbox.enabled
                && !sandbox.gate_network
                && self.checkout.join(file).is_file()
                && !setup.iter().any(|command| command.contains(fetch))
        });
        let command = |(_, program, fetch): &(_, _, _)| {
            format!("command -v {program} >/dev/null && {fetch} || true")
        };
        needed.map(command).collect()
    }

    /// The worker of that name as it is spelled in its table. An empty name is this machine.
    pub(super) fn worker(&self, named: Option<&String>) -> Option<String> {
        let names = Vec::from_iter(self.settings.workers.keys().cloned());
        spelled(named.filter(|it| !it.is_empty())?, &names).cloned()
    }

    pub fn gate_worker(&self) -> Option<String> {
        self.worker(self.settings.gate.worker.as_ref())
    }

    pub(super) fn check_workers(&self) -> Result<()> {
        for (name, worker) in &self.settings.workers {
            let table = format!("workers.{name}");
            let Some((_, kind, keys)) = OWN_KEYS.iter().find(|it| Some(it.0) == worker.kind) else {
                let kinds = "\"ssh\", \"kubernetes\" or \"command\"";
                return Err(self.error(&table, &format!("`{table}` needs a `kind`: {kinds}")));
            };
            let has_program = worker
                .command
                .first()
                .is_some_and(|it| !it.trim().is_empty());
            if worker.hosts.is_empty() && worker.image.is_none() && !has_program {
                let key = keys.split(' ').next().unwrap_or_default();
                return Err(self.error(&table, &format!("`{table}` needs `{key}`")));
            }
            for (_, other, keys) in OWN_KEYS.iter().filter(|it| it.1 != *kind) {
                let mut keys = keys.split(' ').map(|key| format!("{table}.{key}"));
                if let Some(key) = keys.find(|key| self.layer_of(key).is_some()) {
                    let message = format!("`{key}` is for the kind \"{other}\", not \"{kind}\"");
                    return Err(self.error(&key, &message));
                }
            }
            if (worker.send_files.iter()).any(|it| it.split('/').any(|part| part == "..")) {
                let key = format!("{table}.send_files");
                return Err(self.error(&key, &format!("`{key}` leads out of the checkout")));
            }
        }
        let mut named = vec![("gate".to_owned(), &self.settings.gate.worker)];
        for (role, settings) in &self.settings.roles {
            let seats = (1..).map(panel::key).zip(&settings.panel);
            named.extend(seats.map(|(key, seat)| (key, &seat.worker)));
            named.push((format!("roles.{}", role.name()), &settings.worker));
        }
        let names = Vec::from_iter(self.settings.workers.keys().cloned());
        for (table, name) in named {
            let is_unknown = |name: &&String| !name.is_empty() && spelled(name, &names).is_none();
            if let Some(name) = name.as_ref().filter(is_unknown) {
                let message = match names.is_empty() {
                    true => format!("there is no worker \"{name}\"; add [workers.{name}]"),
                    false => unknown("worker", name, &names),
                };
                return Err(self.error(&format!("{table}.worker"), &message));
            }
        }
        Ok(())
    }
}
