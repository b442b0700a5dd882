//! A first `loopdeck.toml`. It holds only what was found or chosen, so that every default stays
//! a default.

use std::path::Path;

use toml::Value;

use super::{Config, agents, project};

#[derive(Clone, Debug, Default)]
pub struct Starter {
    pub agent: Option<String>,
    pub reviewer: Option<String>,
    pub preset: Option<String>,
    pub gate: Option<String>,
    pub setup: Vec<&'static str>,
    pub day_usd: Option<f64>,
    /// `None` leaves it to the user's own config.
    pub sandbox: Option<bool>,
    pub remote: Option<RemoteUse>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RemoteUse {
    Fetch,
    Push,
    /// To the remote of this name.
    PullRequests(String),
    Never,
}

impl Starter {
    /// By the project's files and the installed agents.
    pub fn found(checkout: &Path) -> Self {
        // The user's own choice stays in force, and stays theirs to change.
        let is_chosen = Config::load(checkout, None).is_ok_and(|it| it.settings.agent.is_some());
        let installed = agents::installed(std::env::var_os("PATH").as_deref(), checkout);
        Self {
            agent: (installed.first().filter(|_| !is_chosen)).map(|it| (*it).to_owned()),
            gate: project::detect(checkout).map(|it| it.test.to_owned()),
            setup: project::setup(checkout),
            ..Self::default()
        }
    }

    pub fn text(&self) -> String {
        /// A key that is not set stands as a comment, with an example.
        fn key(name: &str, value: Option<impl Into<Value>>, example: &str) -> String {
            match value {
                Some(value) => format!("{name} = {}", value.into()),
                None => format!("# {name} = {example}"),
            }
        }
        let agent = key("agent", self.agent.clone(), "\"claude\"");
        let preset = key("preset", self.preset.clone(), "\"thorough\"");
        let reviewer = self.reviewer.clone().map_or(String::new(), |name| {
            format!("\n[roles.review]\nagent = {}\n", Value::from(name))
        });
        let limits = self.day_usd.map_or(String::new(), |usd| {
            format!("\n[limits]\nday_usd = {}\n", Value::from(usd))
        });
        let commands = self.gate.clone().map(|it| vec![it]);
        let gate = key("commands", commands, "[\"make test\"]");
        let setup = Some(self.setup.clone()).filter(|it| !it.is_empty());
        let setup = key("setup", setup, "[\"make deps\"]");
        let sandbox = key("enabled", self.sandbox, "true");
        let remote = match &self.remote {
            None => "# fetch = true".to_owned(),
            Some(RemoteUse::Never) => "fetch = false\npush = false".to_owned(),
            Some(RemoteUse::Fetch) => "fetch = true\n# push = true".to_owned(),
            Some(RemoteUse::Push) => "push = true".to_owned(),
            Some(RemoteUse::PullRequests(remote)) => format!(
                "strategy = \"pr\"\nremote = {}\nfetch = true",
                Value::from(remote.as_str())
            ),
        };
        format!(
            "# loopdeck's settings for this repository. `loopdeck doctor` checks them.
{agent}
{preset}
{reviewer}{limits}
[gate]  # must pass in a clean checkout before each review
{gate}

[worktree]  # what a clean checkout lacks: things to install, untracked files
{setup}
# copy = [\".env\"]

[sandbox]  # hides your files and keys from agents and gates
{sandbox}

[merge]
{remote}
batch = 8  # approvals that may share one gate
"
        )
    }
}

impl Config {
    /// The built-in agents that are installed, and those that the user has defined.
    pub fn usable_agents(&self) -> Vec<String> {
        let is_usable = |name: &String| self.agent_for(crate::task::Role::Fix, name).is_ok();
        self.agent_names().into_iter().filter(is_usable).collect()
    }

    /// The agent that would write a task's first change.
    pub fn usual_agent(&self) -> Option<String> {
        Some(self.default_agent()?.0)
    }

    pub fn preset(&self) -> &str {
        &self.preset
    }

    pub fn review_seats(&self) -> u32 {
        self.panel().len().max(1) as u32
    }

    /// How many agent calls a task takes if it is clean at once, and if it needs every round.
    pub fn agent_calls(&self) -> [u32; 2] {
        let rules = &self.settings.rules;
        [1, rules.max_rounds].map(|rounds| rules.agent_calls(self.review_seats(), rounds))
    }
}
