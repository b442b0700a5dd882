//! The user's own editor and shell.

use std::path::Path;
use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr, eyre};
use rustix::process::{Signal, getpgrp, getpid, kill_current_process_group, kill_process};

use crate::{process, text};

pub fn edit_text(draft: &str) -> Result<String> {
    let saved = process::edit_text(draft)?;
    text::decode(&saved).map_err(|why| {
        eyre!(
            "what the editor saved {why}; {}",
            process::keep_text(&saved)
        )
    })
}

pub fn shell(folder: &Path) -> Result<()> {
    println!("You are in the task's worktree. Type `exit` to go back to loopdeck.");
    process::attend(&process::Job::new([""; 0], folder, Duration::MAX)).map(drop)
}

/// Ctrl-Z: returns when the user's shell brings the job back.
pub fn suspend() -> Result<()> {
    // A git that is stopped while we are still starting it keeps us from ever stopping, and the
    // shell from its prompt. So the whole group is stopped only when a wrapper leads it.
    match getpgrp() == getpid() {
        true => kill_process(getpid(), Signal::TSTP),
        false => kill_current_process_group(Signal::TSTP),
    }
    .wrap_err("cannot suspend")
}
