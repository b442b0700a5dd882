//! A first `loopdeck.toml`. It holds only what was found or chosen, so that every default stays
//! a default.

use std::path::Path;

use toml::{Table, Value};

use super::{Config, agents, project};
use crate::task::{MergePolicy, Role, Strategy};

/// What is `None` is left to the user's own config.
#[derive(Clone, Debug, Default)]
pub struct Starter {
    pub agent: Option<String>,
    /// Each role with its agent.
    pub roles: Vec<(Role, String)>,
    pub preset: Option<String>,
    pub gate: Option<Vec<String>>,
    pub setup: Vec<&'static str>,
    pub day_usd: Option<f64>,
    pub sandbox: Option<bool>,
    merge: Table,
}

impl Starter {
    /// By the project's files and this machine. The user's own choices stay in force, and stay
    /// theirs to change.
    pub fn found(checkout: &Path, has_upstream: bool, has_sandbox: bool) -> Self {
        let config = Config::load(checkout, None).ok();
        let files = config.as_ref().map_or(&[][..], |it| &it.layers[1..]);
        let is_open = |key: &str| !files.iter().any(|it| it.sets(key));
        let installed = agents::installed(std::env::var_os("PATH").as_deref(), checkout);
        let mut merge = Table::new();
        if has_upstream && is_open("merge.fetch") {
            merge.insert("fetch".into(), true.into());
        }
        if is_open("merge.batch") {
            merge.insert("batch".into(), 8.into());
        }
        Self {
            agent: (installed.first().filter(|_| is_open("agent"))).map(|it| (*it).to_owned()),
            gate: project::detect(checkout).map(|it| vec![it.test.to_owned()]),
            setup: project::setup(checkout),
            sandbox: (has_sandbox && is_open("sandbox.enabled")).then_some(true),
            merge,
            ..Self::default()
        }
    }

    /// Of the names that [`Self::land_by`] takes, the one that holds so far.
    pub fn way_to_land(&self, below: &MergePolicy) -> &'static str {
        match below.strategy {
            Strategy::Pr => "pr",
            _ if below.push => "push",
            _ if below.fetch || self.merge.contains_key("fetch") => "fetch",
            _ => "local",
        }
    }

    /// Sets whatever it takes for that to hold, over the settings `below`.
    pub fn land_by(&mut self, way: &str, remote: &str, below: &MergePolicy) {
        let mut set = |key: &str, value: Value, is_needed: bool| match is_needed {
            true => drop(self.merge.insert(key.into(), value)),
            false => drop(self.merge.remove(key)),
        };
        let (is_pr, pushes, fetches) = (way == "pr", way == "push", way != "local");
        let strategy = if is_pr { "pr" } else { "squash" };
        set(
            "strategy",
            strategy.into(),
            is_pr != (below.strategy == Strategy::Pr),
        );
        set("remote", remote.into(), is_pr && remote != below.remote);
        set("fetch", fetches.into(), fetches != below.fetch);
        set("push", pushes.into(), pushes != below.push);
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
        let roles = String::from_iter(self.roles.iter().map(|(role, agent)| {
            let (role, agent) = (role.name(), Value::from(agent.as_str()));
            format!("\n[roles.{role}]\nagent = {agent}\n")
        }));
        let limits = self.day_usd.map_or(String::new(), |usd| {
            format!("\n[limits]\nday_usd = {}\n", Value::from(usd))
        });
        let gate = key("commands", self.gate.clone(), "[\"make test\"]");
        let setup = Some(self.setup.clone()).filter(|it| !it.is_empty());
        let setup = key("setup", setup, "[\"make deps\"]");
        let sandbox = key("enabled", self.sandbox, "true");
        let merge = [("fetch", "true"), ("push", "true"), ("batch", "8")];
        let merge = merge.map(|(name, example)| key(name, self.merge.get(name).cloned(), example));
        let [fetch, push, batch] = merge;
        let others = ["strategy", "remote"].into_iter();
        let others =
            others.filter_map(|name| Some(format!("{name} = {}\n", self.merge.get(name)?)));
        let others = String::from_iter(others);
        format!(
            "# loopdeck's settings for this repository. `loopdeck doctor` checks them.
{agent}
{preset}
{roles}{limits}
[gate]  # must pass in a clean checkout before each review
{gate}

[worktree]  # what a clean checkout lacks: things to install, untracked files
{setup}
# copy = [\".env\"]

[sandbox]  # hides your files and keys from agents and gates
{sandbox}

[merge]
{others}{fetch}
{push}
{batch}  # approvals that may share one gate
"
        )
    }
}

impl Config {
    /// The built-in agents that are installed, and those that the user has defined.
    pub fn usable_agents(&self) -> Vec<String> {
        let is_usable = |name: &String| self.agent_for(Role::Fix, name).is_ok();
        self.agent_names().into_iter().filter(is_usable).collect()
    }

    /// The agent of the roles that name none.
    pub fn usual_agent(&self) -> Option<String> {
        Some(self.default_agent()?.0)
    }

    /// The one that the config names for this role in particular.
    pub fn agent_of(&self, role: Role) -> Option<String> {
        self.role(role).agent
    }

    pub fn has_sandbox(&self) -> bool {
        self.settings.sandbox.enabled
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
