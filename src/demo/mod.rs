//! `loopdeck demo`: the real engine and dashboard on a throw-away project. Only the agents are
//! scripted.

mod agent;
mod guide;
mod script;
mod shop;
mod sweeper;

use std::path::Path;
use std::{env, fs};

use color_eyre::eyre::{Result, WrapErr, eyre};
use serde_json::json;

pub use agent::{AGENT_COMMAND, agent_main};
use script::{Script, TASKS};
use sweeper::Scratch;
pub use sweeper::{SWEEP_COMMAND, sweeper_main};

use crate::config::{self, Config};
use crate::deck::{Deck, NewTasks, Origin};
use crate::git::{self, Repo};
use crate::tui;

/// The project's folder inside the scratch folder.
const PROJECT: &str = "tea-shop";

/// Call before any thread has started: it changes this process's environment.
pub fn run(speed: u32) -> Result<()> {
    tui::require_terminal().map_err(|_| {
        eyre!("the demo opens the dashboard, which needs a terminal; run it in one")
    })?;
    git::check_version()?;
    let scratch = Scratch::create()?;
    let shown = open(scratch.path(), speed)
        .and_then(|deck| tui::run(crate::deck::Decks::one(deck), Some(guide::next_step)));
    shown.and(scratch.remove())
}

fn open(scratch: &Path, speed: u32) -> Result<Deck> {
    isolate(scratch)?;
    let project = scratch.join(PROJECT);
    shop::write_files(&project)?;
    env::set_current_dir(&project)?;
    let agents = Config::load(&project, None)?.agent_names();
    shop::write(&project.join(config::FILE_NAME), &settings(agents, speed)?)?;
    Repo::create(&project, "Open the shop").wrap_err("cannot make the demo's repository")?;
    let deck = Deck::open(&project)?;
    for (id, _) in TASKS {
        let script = Script::of(id)?;
        deck.add(&NewTasks {
            id: Some(id.into()),
            preset: script.preset,
            criteria: script.criteria.into_iter().map(|c| c.text).collect(),
            ..NewTasks::of(Origin::Text(script.text))
        })?;
    }
    Ok(deck)
}

/// Keeps the user's config out, and everything that the demo's processes write in.
fn isolate(scratch: &Path) -> Result<()> {
    let git_config = scratch.join("gitconfig");
    shop::write(
        &git_config,
        "[user]\nname = Demo\nemail = demo@example.com\n",
    )?;
    let mut variables = vec![
        ("GIT_CONFIG_GLOBAL", git_config),
        ("GIT_CONFIG_NOSYSTEM", "1".into()),
    ];
    for (name, folder) in [
        ("XDG_CONFIG_HOME", "config"),
        ("XDG_DATA_HOME", "data"),
        ("XDG_STATE_HOME", "state"),
        ("TMPDIR", "tmp"),
    ] {
        let folder = scratch.join(folder);
        fs::create_dir(&folder).wrap_err_with(|| format!("cannot make {}", folder.display()))?;
        variables.push((name, folder));
    }
    for (name, value) in variables {
        // SAFETY: no other thread exists yet.
        unsafe { env::set_var(name, value) };
    }
    Ok(())
}

/// The real agents' names stand for the script too, so that nothing chosen in the demo can spend.
fn settings(real_agents: Vec<String>, speed: u32) -> Result<String> {
    let program = env::current_exe().wrap_err("cannot find loopdeck's own program")?;
    let agent = json!({
        "kind": "command",
        "command": [program.to_string_lossy(), AGENT_COMMAND],
        "tiers": { "strong": "strong" },
        "env": { agent::SPEED_VARIABLE: speed.to_string() },
    });
    let names = real_agents.into_iter().chain(["scripted".to_owned()]);
    let agents: serde_json::Map<_, _> = names.map(|name| (name, agent.clone())).collect();
    Ok(toml::to_string(&json!({
        "agent": "scripted",
        "gate": { "commands": ["sh tests/run"] },
        "limits": { "max_parallel": TASKS.len() - 1 },
        "merge": { "batch": 8 },
        "agents": agents,
        "presets": { "verified": {
            "loop": { "verify": true },
            "roles": { "review": { "panel": [{ "name": "logic" }, { "name": "fit" }] } },
        } },
    }))?)
}
