//! An agent's own program, for a person to work with.

use std::ffi::OsString;
use std::path::Path;

use color_eyre::eyre::Result;

use super::launch::bare_job;
use super::version;
use crate::process::{Cancel, Job};
use crate::task::{AgentKind, AgentSpec};

/// Linux takes no longer argument than 128 KiB.
const MAX_ARGUMENT: usize = 100 * 1024;

/// `job` with the command that opens the program on `brief`, which is also in `file`. `None` for
/// an agent whose program for people is not known.
pub fn interactive(spec: &AgentSpec, job: &Job, brief: &str, file: &Path) -> Result<Option<Job>> {
    let prompt = match brief.len() < MAX_ARGUMENT && !brief.contains('\0') {
        true => brief.to_owned(),
        false => format!("Read all of {}, and do as it says.", file.display()),
    };
    let model = |flag| {
        spec.model
            .iter()
            .flat_map(move |model| [flag, model.as_str()])
    };
    let args: Vec<&str> = match spec.kind {
        AgentKind::Acp | AgentKind::Command => return Ok(None),
        AgentKind::Claude | AgentKind::Codex => model("--model").collect(),
        AgentKind::Gemini => model("--model").chain(["--prompt-interactive"]).collect(),
        // Its shared service would work in an environment of its own, and it has no flag for a model.
        AgentKind::Opencode
            if version::of(spec, job, &Cancel::never())?.is_some_and(|it| it.major() >= 2) =>
        {
            vec!["--standalone", "--prompt"]
        }
        AgentKind::Opencode => model("--model").chain(["--prompt"]).collect(),
    };
    let mut own = bare_job(spec, &job.cwd, job.timeout);
    own.argv
        .extend(args.into_iter().chain([&*prompt]).map(OsString::from));
    own.env.splice(..0, job.env.clone());
    Ok(Some(own))
}
