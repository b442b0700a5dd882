//! A repository, a home folder and the built binary, cut off from the user's own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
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
    /// The whole environment of every command.
    pub env: BTreeMap<OsString, OsString>,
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

    /// With an empty folder where the repository will be.
    pub fn empty() -> Self {
        let mut rig = Self {
            folder: TempDir::new().unwrap(),
            config: json!({
                "agent": "maker",
                "roles": {"review": {"agent": "reviewer"}},
                "gate": {"commands": ["test -s greeting.txt"]},
                "limits": {"step_timeout": "3m"},
            }),
            env: BTreeMap::new(),
        };
        let node = which::which("node").expect("the agents need Node");
        rig.set("PATH", "/usr/bin:/bin");
        rig.put_on_path(node.parent().unwrap());
        rig.set("HOME", rig.path("home"));
        rig.set("TZ", "UTC");
        // Codex sets up no sandbox helper if its home is inside the temporary folder.
        rig.set("TMPDIR", rig.path("tmp"));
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

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    pub fn put_on_path(&mut self, folder: &Path) {
        let rest = std::env::split_paths(&self.env[OsStr::new("PATH")]);
        let path = std::env::join_paths([folder.to_owned()].into_iter().chain(rest));
        self.set("PATH", path.unwrap());
    }

    fn command(&self, program: &Path, args: &[&str]) -> Output {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.path("repo"));
        command.env_clear().envs(&self.env).output().unwrap()
    }

    /// Runs a script in the checkout. Gives its stdout, or all that it printed if it failed.
    pub fn shell(&self, script: &str) -> Result<String, String> {
        let output = self.command(Path::new("sh"), &["-ec", script]);
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        match output.status.success() {
            true => Ok(stdout),
            false => Err(stdout + &String::from_utf8_lossy(&output.stderr)),
        }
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
