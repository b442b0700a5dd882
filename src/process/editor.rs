//! The user's editor.

use std::process::Command;

use color_eyre::eyre::{Result, WrapErr, bail};

/// Lets the user change `text` in `$VISUAL` or `$EDITOR`, and returns the file as they saved it.
pub fn edit_text(text: &str) -> Result<Vec<u8>> {
    let file = tempfile::Builder::new()
        .prefix("loopdeck-")
        .suffix(".md")
        .tempfile()?;
    std::fs::write(file.path(), text)?;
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
        .arg(file.path())
        .status()
        .wrap_err("cannot start the editor")?;
    if !status.success() {
        bail!("the editor {editor:?} failed ({status}); nothing was changed");
    }
    Ok(std::fs::read(file.path())?)
}
