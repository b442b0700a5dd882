//! Programs that take the user's terminal: their editor, their shell, an agent.

use std::ffi::OsStr;
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitStatus};

use color_eyre::eyre::{Result, WrapErr, bail, eyre};

use super::{GIT_LOCATION, Job};

/// Lets the user change `text` in `$VISUAL` or `$EDITOR`, and returns the file as they saved it.
pub fn edit_text(text: &str) -> Result<Vec<u8>> {
    let file = tempfile::Builder::new()
        .prefix("loopdeck-")
        .suffix(".md")
        .tempfile()?;
    std::fs::write(file.path(), text)?;
    edit(Path::new("."), file.path()).map_err(|error| eyre!("{error:#}; nothing was changed"))?;
    Ok(std::fs::read(file.path())?)
}

/// Opens a file or a folder in `$VISUAL` or `$EDITOR`, started in `folder`.
pub fn edit(folder: &Path, target: &Path) -> Result<()> {
    let set = |name| {
        std::env::var(name)
            .ok()
            .filter(|value| !value.trim().is_empty())
    };
    let editor = set("VISUAL")
        .or_else(|| set("EDITOR"))
        .unwrap_or_else(|| "vi".to_owned());
    let status = Command::new("sh")
        .args(["-c", &format!("{editor} \"$1\""), "sh"])
        .arg(folder.join(target))
        .current_dir(folder)
        .status()
        .wrap_err_with(|| format!("cannot start the editor in {}", folder.display()))?;
    if !status.success() {
        bail!("the editor {editor:?} failed ({status})");
    }
    Ok(())
}

/// Puts text that was refused in a file, and says where.
pub fn keep_text(text: &[u8]) -> String {
    let write = || -> std::io::Result<_> {
        let mut file = tempfile::Builder::new()
            .prefix("loopdeck-")
            .suffix(".md")
            .tempfile()?;
        file.write_all(text)?;
        Ok(file.keep()?.1)
    };
    match write() {
        Ok(path) => format!("your text is kept in {}", path.display()),
        Err(error) => format!("your text could not be kept: {error}"),
    }
}

/// Runs `job` on this terminal, or the user's shell if it has no command, until they leave it.
pub fn attend(job: &Job) -> Result<ExitStatus> {
    let shell = std::env::var_os("SHELL").filter(|shell| !shell.is_empty());
    let shell = [shell.unwrap_or_else(|| "/bin/sh".into())];
    let argv = if job.argv.is_empty() {
        &shell
    } else {
        &job.argv[..]
    };
    let mut command = Command::new(&argv[0]);
    for name in job
        .env_remove
        .iter()
        .map(AsRef::as_ref)
        .chain(GIT_LOCATION.map(OsStr::new))
    {
        command.env_remove(name);
    }
    command
        .args(&argv[1..])
        .current_dir(&job.cwd)
        .env("PWD", &job.cwd);
    let ran = command.envs(job.env.iter().cloned()).status();
    ran.wrap_err_with(|| format!("cannot start {:?} in {}", argv[0], job.cwd.display()))
}
