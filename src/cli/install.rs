//! Shell completions and the manual page.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::CompleteEnv;
use clap_complete::env::Shells;
use color_eyre::eyre::{OptionExt, Result};

use super::args::Cli;

/// The completion scripts call this program back with the variable set.
const VARIABLE: &str = "LOOPDECK_COMPLETE";

/// Answers a shell and exits, if it is one that is asking.
pub fn complete_if_asked() {
    CompleteEnv::with_factory(Cli::command)
        .var(VARIABLE)
        .complete();
}

pub fn completions(shell: &str, out: &mut impl Write) -> Result<()> {
    let shells = Shells::builtins();
    let shell = shells
        .completer(shell)
        .ok_or_eyre("there are no completions for that shell")?;
    Ok(shell.write_registration(VARIABLE, "loopdeck", "loopdeck", "loopdeck", out)?)
}

/// One page, with every command's flags on it.
pub fn man_page(out: &mut impl Write) -> Result<()> {
    let mut command = Cli::command().disable_help_subcommand(true).term_width(72);
    command.build();
    let page = clap_mangen::Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    writeln!(out, ".SH COMMANDS")?;
    for command in command
        .get_subcommands_mut()
        .filter(|command| !command.is_hide_set())
    {
        writeln!(out, ".SS {}", command.get_name())?;
        verbatim(&command.render_long_help().to_string(), out)?;
    }
    writeln!(out, ".SH EXAMPLES")?;
    verbatim(
        &command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default()
            .replace("Examples:\n", ""),
        out,
    )?;
    Ok(page.render_version_section(out)?)
}

fn verbatim(text: &str, out: &mut impl Write) -> std::io::Result<()> {
    writeln!(out, ".nf")?;
    for line in text.replace('\\', "\\e").lines() {
        // "\&" keeps a line that starts with a dot from being read as a request.
        writeln!(out, "\\&{line}")?;
    }
    writeln!(out, ".fi")
}
