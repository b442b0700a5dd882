//! A repository, a home folder and the built binary, cut off from the user's own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::agent::{Agent, write};

pub const TASK: &str = "greet";

pub struct Rig {
    folder: TempDir,
    pub config: Value,
}

impl Rig {
    /// A new repository with one commit.
    pub fn new() -> Self {
        let rig = Self::empty();
        write(&rig.path("repo/README.md"), "A project.\n");
        rig.git(&["init", "-q", "-b", "main"]);
        rig.git(&["add", "."]);
        rig.git(&["commit", "-qm", "Start"]);
        rig
    }

    pub fn clone_of_this_repository() -> Self {
        let rig = Self::empty();
        rig.git(&["clone", "-q", env!("CARGO_MANIFEST_DIR"), "."]);
        rig.git(&["switch", "-qC", "main"]);
        rig
    }

    fn empty() -> Self {
        let rig = Self {
            folder: TempDir::new().unwrap(),
            config: json!({
                "agent": "maker",
                "roles": {"review": {"agent": "reviewer"}},
                "gate": {"commands": ["test -s greeting.txt"]},
                "limits": {"step_timeout": "3m"},
            }),
        };
        for name in ["repo", "tmp"] {
            fs::create_dir(rig.path(name)).unwrap();
        }
        let identity = "[user]\nname = Test\nemail = test@example.invalid\n[safe]\ndirectory = *\n";
        write(&rig.path("home/.gitconfig"), identity);
        fs::copy(env!("CARGO_BIN_EXE_loopdeck"), rig.path("loopdeck")).unwrap();
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    /// Starts the model of the agent called `name`: "maker" or "reviewer".
    pub fn agent(&mut self, name: &str, kind: &str, script: Value) -> Agent {
        let agent = Agent::start(kind, &self.path(name), &script);
        self.config["agents"][name] = agent.settings.clone();
        agent
    }

    fn command(&self, program: &Path, args: &[&str]) -> Output {
        let node = which::which("node").expect("the agents need Node");
        let path = [
            node.parent().unwrap(),
            Path::new("/usr/bin"),
            Path::new("/bin"),
        ];
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(self.path("repo"))
            .env_clear();
        command.env("PATH", std::env::join_paths(path).unwrap());
        command.env("HOME", self.path("home")).env("TZ", "UTC");
        // Codex sets up no sandbox helper if its home is inside the temporary folder.
        command.env("TMPDIR", self.path("tmp"));
        command.output().unwrap()
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let output = self.command(Path::new("git"), args);
        assert!(output.status.success(), "git {args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs loopdeck with the config as it is now.
    pub fn output(&self, args: &[&str]) -> Output {
        let config = toml::to_string(&self.config).unwrap();
        write(&self.path("repo/loopdeck.toml"), &config);
        self.command(&self.path("loopdeck"), args)
    }

    /// The stdout of a command that must exit with `code`.
    #[track_caller]
    pub fn expect(&self, code: i32, args: &[&str]) -> String {
        let output = self.output(args);
        if output.status.code() != Some(code) {
            let log = self.output(&["log", TASK]).stdout;
            let (stderr, log) = (
                String::from_utf8_lossy(&output.stderr),
                String::from_utf8_lossy(&log),
            );
            panic!("loopdeck {args:?}: {}\n{stderr}\n{log}", output.status);
        }
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs the task until it is ready (0) or needs a person (3).
    #[track_caller]
    pub fn run(&self, code: i32, text: &str) -> Value {
        self.expect(code, &["run", text, "--id", TASK]);
        self.task()
    }

    pub fn task(&self) -> Value {
        serde_json::from_str(&self.expect(0, &["show", TASK, "--json"])).unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, condition: impl Fn(&Value) -> bool) -> Value {
        let start = Instant::now();
        loop {
            let task = self.task();
            if condition(&task) {
                return task;
            }
            assert!(start.elapsed() < Duration::from_secs(240), "still {task:#}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.output(&["kill", "--all"]);
    }
}

pub fn approval() -> Value {
    json!({"json": {"verdict": "APPROVE", "criteria": [], "findings": []}})
}
