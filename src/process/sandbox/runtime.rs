//! The sandbox on macOS, where Anthropic's sandbox-runtime writes the Seatbelt profile.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use color_eyre::eyre::{Result, WrapErr};
use serde_json::json;

use super::view::Sight;
use super::{Confined, Sandbox};
use crate::process::Job;

/// Its own command allows only listed hosts, so its library is called in place of that.
const SCRIPT: &str = include_str!("runtime.mjs");

pub fn wrap(program: &Path, sandbox: &Sandbox, confined: &Confined, job: &mut Job) -> Result<()> {
    let node = which::which("node").wrap_err("the sandbox cannot start: node was not found")?;
    let library = program.canonicalize()?.with_file_name("index.js");
    let rules = &confined.view.rules;
    let paths = |wanted: &[Sight]| -> Vec<_> {
        let those = rules.iter().filter(|(_, sight)| wanted.contains(sight));
        those.map(|(path, _)| path.to_string_lossy()).collect()
    };
    let is_pinned = |path: &Path| {
        (path.parent()).is_some_and(|above| confined.view.sight(above) == Sight::Write)
    };
    let mut pinned = paths(&[Sight::Read]);
    pinned.retain(|path| is_pinned(Path::new(&**path)));
    let mut readable = paths(&[Sight::Read, Sight::Write]);
    // Its helpers run inside.
    readable.extend(library.ancestors().nth(2).map(Path::to_string_lossy));
    let settings = json!({
        "filesystem": {
            "denyRead": paths(&[Sight::Hidden, Sight::Temporary]),
            "allowRead": readable,
            "allowWrite": paths(&[Sight::Write]),
            "denyWrite": pinned,
        },
        "network": match sandbox.has_network {
            true => json!({"deniedDomains": []}),
            false => json!({"allowedDomains": [], "deniedDomains": [], "allowLocalBinding": true}),
        },
        "allowPty": true,
    });
    let temporary = confined.home.join(".tmp");
    fs::create_dir_all(&temporary)?;
    job.env
        .push(("CLAUDE_CODE_TMPDIR".into(), temporary.into()));
    let front: [OsString; 7] = [
        node.into(),
        "--input-type=module".into(),
        "--eval".into(),
        SCRIPT.into(),
        "--".into(),
        library.into(),
        settings.to_string().into(),
    ];
    job.argv.splice(..0, front);
    Ok(())
}
