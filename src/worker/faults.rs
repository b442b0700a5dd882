//! What is wrong with this machine, and so must never be taken for a fault of the code.

use std::path::Path;

use color_eyre::eyre::{Report, Result, ensure};

use super::cache::Session;
use crate::checks::program_of;
use crate::process::Sandbox;
use crate::remote::protocol::{Checkup, Questions};
use crate::{agent, git};

/// With less free than this the disk counts as full, and with less than the second if a command
/// has said so: it may have removed what it could not finish.
const LITTLE_ROOM: [u64; 2] = [4 << 20, 1 << 30];

/// For a step that failed, having run `commands` and printed `said`.
pub fn refuse_own(cache: &Path, commands: &[String], said: &str) -> Result<()> {
    let least = LITTLE_ROOM[usize::from(said.contains("No space left on device"))];
    for folder in [cache, &std::env::temp_dir()] {
        let disk = rustix::fs::statvfs(folder).ok();
        let free = disk
            .filter(|it| it.f_blocks > 0)
            .map(|it| it.f_bavail.saturating_mul(it.f_frsize));
        ensure!(
            free.is_none_or(|free| free >= least),
            "the disk that holds {} is full",
            folder.display()
        );
    }
    for program in missing(commands) {
        let was_needed = ["not found", "command not found"].map(|it| format!("{program}: {it}"));
        ensure!(
            !was_needed.iter().any(|it| said.contains(it)),
            "{program} is not on its PATH"
        );
    }
    Ok(())
}

/// A better cause than `error`, if the cache has one.
pub fn of_cache(session: &Session, error: &Report) -> Option<String> {
    if let Err(full) = refuse_own(session.folder(), &[], &format!("{error:#}")) {
        return Some(full.to_string());
    }
    let is_gits = error.chain().any(|it| it.to_string().starts_with("git "));
    (is_gits && !session.context.repo.is_whole() && session.condemn().is_ok())
        .then(|| format!("its cache was damaged, and will be made anew ({error:#})"))
}

/// The programs that `commands` start by name, and that are not installed.
fn missing(commands: &[String]) -> impl Iterator<Item = &str> {
    let parts = commands
        .iter()
        .flat_map(|it| it.split("&&").flat_map(|it| it.split([';', '\n'])));
    let programs = parts.filter_map(program_of);
    programs.filter(|it| !it.contains('/') && which::which(it).is_err())
}

pub fn check_up(asked: &Questions) -> Checkup {
    fn in_words<T>(found: Result<T>) -> Result<T, String> {
        found.map_err(|error| format!("{error:#}"))
    }
    let check = |spec| in_words(agent::check(spec, Path::new("/")));
    Checkup {
        git: in_words(git::check_version().map(|it| it.to_string())),
        sandbox: (asked.sandbox).then(|| in_words(Sandbox::try_out().map(str::to_owned))),
        agents: asked.agents.iter().map(check).collect(),
        missing: missing(&asked.commands).map(str::to_owned).collect(),
    }
}
