//! The job that starts an agent, as each adapter builds it up.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr};
use tempfile::TempDir;

use super::{Call, login};
use crate::process::Job;
use crate::task::AgentSpec;

/// Set by an agent for its own shell commands. When loopdeck is started from one, they would tie
/// our agents to that session. Login settings share their prefixes, so they go by name.
const SESSION_VARIABLES: [&str; 16] = [
    "CLAUDECODE",
    "CLAUDE_PID",
    "CLAUDE_EFFORT",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_SSE_PORT",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
    "GEMINI_CLI_IN_SHELL",
    "GEMINI_CLI_NESTED_SESSION",
    "GEMINI_CLI_NO_RELAUNCH",
    "OPENCODE",
    "OPENCODE_PID",
];

pub struct Launch {
    pub job: Job,
    /// Files that only the agent's own program needs; removed when the call is over.
    files: Option<TempDir>,
}

impl Launch {
    pub fn new(call: &Call) -> Self {
        let own = bare_job(call.spec, &call.job.cwd, call.job.timeout);
        let mut job = call.job.clone().running(own.argv);
        // What the user set for this agent wins, but for the protocol's own variables.
        let is_ours = |name: &OsString| name.to_string_lossy().starts_with("LOOPDECK_");
        job.env
            .retain(|(name, _)| is_ours(name) || own.env.iter().all(|it| it.0 != *name));
        job.env.splice(0..0, own.env);
        job.env_remove = own.env_remove;
        job.env
            .push(("LOOPDECK_SCRATCH".into(), call.scratch.into()));
        job.stdin = call.prompt.into();
        login::let_in(call, &mut job);
        Self { job, files: None }
    }

    pub fn let_in_files(&mut self) {
        if let Some((sandbox, files)) = self.job.sandbox.as_mut().zip(self.files.as_ref()) {
            sandbox.write.push(files.path().into());
        }
    }

    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        let args = args.into_iter().map(|arg| arg.as_ref().to_owned());
        self.job.argv.extend(args);
    }

    pub fn option(&mut self, name: &str, value: Option<impl AsRef<OsStr>>) {
        if let Some(value) = value {
            self.args([name.as_ref(), value.as_ref()]);
        }
    }

    pub fn env(&mut self, name: &str, value: impl Into<OsString>) {
        self.job.env.push((name.into(), value.into()));
    }

    /// This call's own folder, inside `scratch`.
    pub fn folder(&mut self, scratch: &Path) -> Result<PathBuf> {
        let folder = match self.files.take() {
            Some(folder) => folder,
            None => fs::create_dir_all(scratch)
                .and_then(|()| TempDir::with_prefix_in("agent-", scratch))
                .wrap_err_with(|| format!("cannot write in {}", scratch.display()))?,
        };
        Ok(self.files.insert(folder).path().to_owned())
    }

    pub fn file(&mut self, scratch: &Path, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.folder(scratch)?.join(name);
        fs::write(&path, content).wrap_err_with(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// The prompt, or directions to it if it is longer than the agent takes on stdin.
    pub fn prompt_within(&mut self, call: &Call, limit: usize) -> Result<String> {
        if call.prompt.len() < limit {
            return Ok(call.prompt.to_owned());
        }
        let path = self.file(call.scratch, "prompt.md", call.prompt)?;
        Ok(format!(
            "Your instructions are too long for one message. Read the whole of {}, in parts if \
             need be, and follow it.",
            path.display()
        ))
    }
}

/// The agent's program in the agent's environment, with no arguments of ours.
pub fn bare_job(spec: &AgentSpec, cwd: &Path, timeout: std::time::Duration) -> Job {
    let mut job = Job::new(&spec.command, cwd, timeout);
    job.env_remove = SESSION_VARIABLES.map(OsString::from).into();
    job.env = (spec.env.iter())
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    job
}

/// A variable as the agent will see it; an empty one counts as unset.
pub fn variable(spec: &AgentSpec, name: &str) -> Option<OsString> {
    let configured = spec.env.get(name).map(OsString::from);
    (configured.or_else(|| std::env::var_os(name))).filter(|value| !value.is_empty())
}

/// The folder that `name` gives, or else `default` under the home folder.
pub fn folder_from(spec: &AgentSpec, name: &str, default: &str) -> Option<PathBuf> {
    let under_home = || Some(PathBuf::from(variable(spec, "HOME")?).join(default));
    variable(spec, name).map(PathBuf::from).or_else(under_home)
}

/// Reads the JSON object of an agent's settings, which may hold comments.
pub fn settings_object(text: &str) -> Result<serde_json::Value> {
    let plain = json_comments::StripComments::new(text.as_bytes());
    let object: serde_json::Map<_, _> = serde_json::from_reader(plain)?;
    Ok(object.into())
}

/// Sets a nested key, replacing whatever on the way to it is not an object.
pub fn set_key(mut node: &mut serde_json::Value, path: &[&str], value: serde_json::Value) {
    for key in path {
        if !node.is_object() {
            *node = serde_json::json!({});
        }
        node = &mut node[key];
    }
    *node = value;
}
