//! A scratch repository with its own HOME and PATH, and shell scripts for agents.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub const LOOPDECK: &str = env!("CARGO_BIN_EXE_loopdeck");

/// Records the call and its prompt in `$T`, then runs the first script that exists of
/// `ROLE.ROUND.sh` and `ROLE.sh`. `$N` counts this task's calls of the role, from 1.
const AGENT: &str = r#"
echo "$LOOPDECK_TASK $LOOPDECK_ROLE $LOOPDECK_ROUND" >> "$T/calls"
N=$(grep -c "^$LOOPDECK_TASK $LOOPDECK_ROLE " "$T/calls")
${READ:-cat} > "$T/prompts/$LOOPDECK_TASK.$LOOPDECK_ROLE.$N"
hold() { echo $$ > "$T/held.$1.new"; mv "$T/held.$1.new" "$T/held.$1"; while [ ! -e "$T/go.$1" ] && [ -d "$T" ]; do sleep 0.02; done; }
script="$T/scripts/$LOOPDECK_ROLE.$LOOPDECK_ROUND.sh"
[ -e "$script" ] || script="$T/scripts/$LOOPDECK_ROLE.sh"
. "$script"
"#;

/// What agents and gates may call. No coding client is among them.
const TOOLS: &str = "git sh cat cp cut date dirname basename env expr false grep head id kill ln ls mkdir mv chmod nohup printf ps \
    rm sed setsid sleep sort tail test touch tr true uname wc yes awk git-lfs git-crypt readlink ssh-keygen git-upload-pack git-receive-pack";

/// Findings that share no words, so that the matcher keeps them apart.
const DEFECTS: [&str; 16] = [
    "quotes are not escaped",
    "header written twice",
    "timeout never fires",
    "password appears in logs",
    "index overflows on empty input",
    "lock released too early",
    "currency rounding loses cents",
    "socket leaks after errors",
    "cache ignores locale",
    "migration drops column",
    "redirect loops forever",
    "thumbnail aspect distorted",
    "cursor skips final page",
    "signature unchecked for webhooks",
    "daylight saving shifts schedule",
    "unicode filenames truncated",
];

/// Blocking finding number `n`, the same defect whenever `n` is.
pub fn defect(n: usize) -> Value {
    json!({"severity": "CRITICAL", "title": DEFECTS[n], "file": "work.txt", "line": 100 * n + 1})
}

/// A review with those defects, which grades no criterion.
pub fn review(defects: &[usize]) -> Value {
    let verdict = if defects.is_empty() {
        "APPROVE"
    } else {
        "REQUEST_CHANGES"
    };
    json!({"verdict": verdict, "findings": defects.iter().map(|n| defect(*n)).collect::<Vec<_>>()})
}

/// A script that prints `text`.
pub fn says(text: impl std::fmt::Display) -> String {
    format!("cat <<'END'\n{text}\nEND\n")
}

/// Panics unless `condition` comes true.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "never happened: {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A zombie does not count.
pub fn is_alive(pid: i32) -> bool {
    let state = Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .unwrap()
        .stdout;
    !matches!(state.trim_ascii().first(), None | Some(b'Z'))
}

pub fn sigkill(pid: i32) {
    let _ = rustix::process::kill_process(
        rustix::process::Pid::from_raw(pid).unwrap(),
        rustix::process::Signal::KILL,
    );
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "stdout: {}\nstderr: {}",
            self.out, self.err
        );
        self
    }

    #[track_caller]
    pub fn saying(self, words: &str) -> Self {
        assert!(
            self.err.contains(words),
            "no {words:?} in stderr: {}",
            self.err
        );
        self
    }
}

pub struct Project {
    _dir: tempfile::TempDir,
    /// `$T` in scripts: outside the repository, for whatever a test and its agents share.
    pub root: PathBuf,
    /// Where commands run.
    pub repo: PathBuf,
    /// More of the user's environment, which wins over the usual.
    pub env: Vec<(&'static str, PathBuf)>,
}

impl Project {
    /// One commit on `main`, a gate that passes, makers that append to `work.txt` and a reviewer
    /// that approves.
    pub fn new() -> Self {
        let project = Self::without_repository();
        project.git(&["init", "-q", "-b", "main"]);
        project.commit("README.md", "# shop\n");
        project
    }

    /// The same, with `repo` an empty folder.
    pub fn without_repository() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let project = Self {
            repo: root.join("shop"),
            root,
            env: Vec::new(),
            _dir: dir,
        };
        for folder in ["shop", "bin", "prompts", "scripts"] {
            fs::create_dir(project.root.join(folder)).unwrap();
        }
        for tool in TOOLS.split_whitespace() {
            if let Ok(path) = which::which(tool) {
                std::os::unix::fs::symlink(path, project.root.join("bin").join(tool)).unwrap();
            }
        }
        project.put(
            "home/.gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n",
        );
        project.put("agent.sh", AGENT);
        let agent = json!(["sh", project.root.join("agent.sh")]);
        let config = format!(
            "agent = 'script'\n[agents.script]\nkind = 'command'\ncommand = {agent}\n[gate]\ncommands = ['true']\n"
        );
        project.put("home/.config/loopdeck/config.toml", &config);
        for maker in ["implement", "fix"] {
            project.script(
                maker,
                "echo \"$LOOPDECK_TASK $LOOPDECK_ROLE $N\" >> work.txt",
            );
        }
        project.script("review", &says(review(&[])));
        project
    }

    /// Writes a file under `root`.
    pub fn put(&self, path: impl AsRef<Path>, content: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// A file under `root`; empty if there is none.
    pub fn get(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_default()
    }

    /// Writes a file in the checkout.
    pub fn write(&self, path: &str, content: &str) {
        self.put(self.repo.join(path), content);
    }

    pub fn read(&self, path: &str) -> String {
        self.get(self.repo.join(path))
    }

    pub fn commit(&self, path: &str, content: &str) {
        self.write(path, content);
        self.git(&["add", "--", path]);
        self.git(&["commit", "-q", "-m", &format!("Write {path}")]);
    }

    /// Replaces the repository's `loopdeck.toml`.
    pub fn config(&self, toml: &str) {
        self.write("loopdeck.toml", toml);
    }

    /// `name` is a role, such as "fix", or a role in one round, such as "fix.2". A script can call
    /// `hold NAME`, which blocks until [`Self::release`].
    pub fn script(&self, name: &str, body: &str) {
        self.put(format!("scripts/{name}.sh"), body);
    }

    /// The reviewer reports these defects in rounds 1, 2, ...
    pub fn reviews(&self, rounds: &[&[usize]]) {
        for (index, defects) in rounds.iter().enumerate() {
            self.script(&format!("review.{}", index + 1), &says(review(defects)));
        }
    }

    /// Waits until a script has called `hold NAME`, and gives its process id.
    #[track_caller]
    pub fn held(&self, name: &str) -> i32 {
        eventually(&format!("hold {name}"), || {
            self.root.join(format!("held.{name}")).exists()
        });
        self.get(format!("held.{name}")).trim().parse().unwrap()
    }

    pub fn release(&self, name: &str) {
        self.put(format!("go.{name}"), "");
    }

    /// The prompt of a task's `n`th call of a role.
    #[track_caller]
    pub fn prompt(&self, id: &str, role: &str, n: usize) -> String {
        fs::read_to_string(self.root.join(format!("prompts/{id}.{role}.{n}"))).unwrap()
    }

    /// The roles that were called for a task, in order, with spaces between.
    pub fn calls(&self, id: &str) -> String {
        let calls = self.get("calls");
        let roles = calls
            .lines()
            .filter_map(|line| line.strip_prefix(&format!("{id} "))?.split(' ').next());
        roles.collect::<Vec<_>>().join(" ")
    }

    /// All of the environment that anything under test gets.
    pub fn environment(&self) -> Vec<(&'static str, PathBuf)> {
        let usual = [
            ("PATH", self.root.join("bin")),
            ("HOME", self.root.join("home")),
            ("T", self.root.clone()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("GIT_CEILING_DIRECTORIES", self.root.clone()),
        ];
        usual.into_iter().chain(self.env.clone()).collect()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(self.environment())
            .current_dir(&self.repo)
            .stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        Ran::from(self.command("git").args(args).output().unwrap())
            .exits(0)
            .out
            .trim_end()
            .to_owned()
    }

    /// Runs a shell script in the checkout, as the user would, and gives its stdout.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        Ran::from(output).exits(0).out.trim_end().to_owned()
    }

    /// Installs a git hook.
    pub fn hook(&self, name: &str, body: &str) {
        self.put("hook", &format!("#!/bin/sh\n{body}\n"));
        self.sh(&format!(
            r#"d=$(git rev-parse --git-path hooks); mkdir -p "$d"; cp "$T/hook" "$d/{name}"; chmod +x "$d/{name}""#
        ));
    }

    pub fn loopdeck(&self, args: &[&str]) -> Ran {
        self.command(LOOPDECK).args(args).output().unwrap().into()
    }

    /// Runs a command that must succeed, and gives its stdout.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.loopdeck(args).exits(0).out.trim_end().to_owned()
    }

    #[track_caller]
    pub fn show(&self, id: &str) -> Value {
        serde_json::from_str(&self.ok(&["show", id, "--json"])).unwrap()
    }

    /// "ready", "attention cap".
    #[track_caller]
    pub fn state(&self, id: &str) -> String {
        let task = self.show(id);
        [&task["state"], &task["reason"]]
            .iter()
            .filter_map(|word| word.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Waits for the task, which must then be in `state`.
    #[track_caller]
    pub fn settles(&self, id: &str, state: &str) -> Value {
        let waited = self.loopdeck(&["wait", id, "--timeout", "120s"]);
        assert_eq!(
            self.state(id),
            state,
            "{}\n{}",
            waited.err,
            self.loopdeck(&["log", id]).out
        );
        waited.exits(if ["ready", "merged", "pr-open"].contains(&state) {
            0
        } else {
            3
        });
        self.show(id)
    }

    /// Adds a task whose text is its id, and waits for it to reach `state`.
    #[track_caller]
    pub fn run(&self, id: &str, state: &str) -> Value {
        self.ok(&["add", id, "--id", id]);
        self.settles(id, state)
    }

    #[track_caller]
    pub fn worktree(&self, id: &str) -> PathBuf {
        self.ok(&["path", id]).into()
    }

    /// The folder that holds a task's journal.
    pub fn records(&self, id: &str) -> PathBuf {
        let common = self.git(&["rev-parse", "--path-format=absolute", "--git-common-dir"]);
        Path::new(&common).join("loopdeck/tasks").join(id)
    }

    /// The process id of the task's latest runner.
    pub fn runner(&self, id: &str) -> Option<i32> {
        let journal = self.get(self.records(id).join("journal.jsonl"));
        let mut records = journal
            .lines()
            .rev()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        records
            .find_map(|record| record["events"][0]["launched"]["pid"].as_i64())
            .map(|pid| pid as i32)
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if self.repo.is_dir() {
            self.loopdeck(&["kill", "--all"]);
        }
    }
}

/// Each round's blocking count.
pub fn counts(task: &Value) -> Value {
    task["rounds"]
        .as_array()
        .unwrap()
        .iter()
        .map(|round| round["blocking"].clone())
        .collect()
}

/// A task's cautions or notices, one to a line.
pub fn lines(task: &Value, field: &str) -> String {
    let items = task[field].as_array().unwrap().iter();
    items
        .map(|it| format!("{}\n", it.as_str().unwrap()))
        .collect()
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in: {text}");
}
