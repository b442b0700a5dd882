//! From an agent's name to everything that is needed to start it.

use std::ffi::OsStr;
use std::path::Path;

use color_eyre::eyre::{Result, bail, eyre};

use super::layer::{shown, spelled, unknown};
use super::settings::{Agent, RoleSettings, WrittenPrice};
use super::{Config, dirs, panel};
use crate::task::{AgentKind, AgentSpec, Price, Role};
use crate::text::one_line;

/// The agents that exist without a table, in the order in which one is picked.
const BUILT_IN: [(&str, AgentKind); 4] = [
    ("claude", AgentKind::Claude),
    ("codex", AgentKind::Codex),
    ("gemini", AgentKind::Gemini),
    ("opencode", AgentKind::Opencode),
];
pub const TIERS: [&str; 2] = ["strong", "cheap"];
/// The efforts that mean the same to every vendor.
const COMMON_EFFORTS: [&str; 3] = ["low", "medium", "high"];

/// Aliases where the program has them, since they follow new releases. opencode's models depend on
/// the user's provider, so it has no tiers of its own.
fn built_in_tier(kind: AgentKind, tier: &str) -> Option<&'static str> {
    let (strong, cheap) = match kind {
        AgentKind::Claude => ("opus", "sonnet"),
        AgentKind::Codex => ("gpt-6.3-astra", "gpt-6.2-sol"),
        AgentKind::Gemini => ("pro", "flash"),
        AgentKind::Opencode | AgentKind::Acp | AgentKind::Command => return None,
    };
    Some(if tier == "strong" { strong } else { cheap })
}

pub fn installed(search_path: Option<&OsStr>, checkout: &Path) -> Vec<&'static str> {
    let names = BUILT_IN.iter().map(|(name, _)| *name);
    names
        .filter(|name| which::which_in(name, search_path, checkout).is_ok())
        .collect()
}

impl Config {
    pub fn agent_names(&self) -> Vec<String> {
        let built_in = BUILT_IN.iter().map(|(name, _)| (*name).to_owned());
        let own = self
            .settings
            .agents
            .keys()
            .filter(|name| built_in_kind(name).is_none());
        built_in.chain(own.cloned()).collect()
    }

    /// The named agent in `role`, which must be installed if it runs on this machine.
    pub fn agent_for(&self, role: Role, name: &str) -> Result<AgentSpec> {
        let settings = self.role(role);
        let spec = self.spec(&settings, name)?;
        if self.worker(settings.worker.as_ref()).is_none() {
            self.require_installed(&spec)?;
        }
        Ok(spec)
    }

    /// The agent of every role that names none, and a note if loopdeck had to pick it.
    pub(super) fn default_agent(&self) -> Option<(String, Option<String>)> {
        if let Some(name) = &self.settings.agent {
            return Some((name.clone(), None));
        }
        let of_role = |role: Role| {
            let name = self.role(role).agent?;
            Some((name, format!("the agent of the {} role", role.name())))
        };
        let installed = || {
            let name = BUILT_IN.iter().map(|(name, _)| *name).find(|name| {
                self.base_spec(name)
                    .is_ok_and(|spec| self.require_installed(&spec).is_ok())
            })?;
            Some((name.to_owned(), "which is installed".to_owned()))
        };
        let (name, why) = of_role(Role::Implement)
            .or_else(installed)
            .or_else(|| of_role(Role::Fix))?;
        let note = format!("No default agent is configured, so loopdeck uses {name}, {why}.");
        Some((name, Some(note)))
    }

    /// A role's model and effort were chosen for its own agent. Another vendor's agent takes over
    /// only what carries across: a tier, and a common effort.
    pub(super) fn spec(&self, settings: &RoleSettings, name: &str) -> Result<AgentSpec> {
        let (mut spec, settings) = (self.base_spec(name)?, settings.clone());
        let usual = settings.agent.or_else(|| Some(self.default_agent()?.0));
        let same_kind = usual.is_none_or(|usual| {
            self.base_spec(&usual).is_ok_and(|usual| match spec.kind {
                AgentKind::Acp => usual.command == spec.command,
                kind => usual.kind == kind,
            })
        });
        let agent = self.agent(&spec.name);
        let tier = |model: &str| {
            let built_in = built_in_tier(spec.kind, model).map(str::to_owned);
            agent.tiers.get(model).cloned().or(built_in)
        };
        let resolve = |model: String| {
            if is_tier(&model) {
                tier(&model.to_lowercase())
            } else {
                Some(model)
            }
        };
        let of_role = settings.model.filter(|model| same_kind || is_tier(model));
        let model = of_role
            .and_then(resolve)
            .or_else(|| agent.model.clone().and_then(resolve));
        let price = model.as_ref().and_then(|model| agent.prices.get(model));
        spec.price = price.or(agent.price.as_ref()).and_then(whole_price);
        spec.model = model;
        spec.allow = settings.allow.unwrap_or_default();
        spec.permission_mode = settings.permission_mode.filter(|_| same_kind);
        spec.effort = settings
            .effort
            .filter(|effort| same_kind || COMMON_EFFORTS.contains(&effort.as_str()));
        Ok(spec)
    }

    pub(super) fn has_tier(&self, name: &str, tier: &str) -> bool {
        self.base_spec(name).is_ok_and(|spec| {
            self.agent(&spec.name).tiers.contains_key(tier)
                || built_in_tier(spec.kind, tier).is_some()
        })
    }

    fn agent(&self, name: &str) -> Agent {
        self.settings.agents.get(name).cloned().unwrap_or_default()
    }

    /// The agent apart from any role.
    fn base_spec(&self, name: &str) -> Result<AgentSpec> {
        let names = self.agent_names();
        let name = spelled(name, &names).ok_or_else(|| eyre!(unknown("agent", name, &names)))?;
        let agent = self.agent(name);
        let kind = agent
            .kind
            .or(built_in_kind(name))
            .unwrap_or(AgentKind::Command);
        let usual_program = BUILT_IN.iter().find(|(_, known)| *known == kind);
        let words = agent
            .command
            .or_else(|| usual_program.map(|(program, _)| vec![(*program).to_owned()]));
        let words = words.filter(|words| words.first().is_some_and(|word| !word.trim().is_empty()));
        let Some(words) = words else {
            let message =
                format!("the agent \"{name}\" needs a program: command = [\"./my-agent\"]");
            return Err(self.error(&format!("agents.{name}"), &message));
        };
        let command = words
            .into_iter()
            .enumerate()
            .map(|(at, word)| self.anchored(word, at == 0));
        Ok(AgentSpec {
            name: name.clone(),
            kind,
            command: command.collect::<Result<_>>()?,
            env: agent.env,
            model: None,
            effort: None,
            price: None,
            allow: Vec::new(),
            permission_mode: None,
        })
    }

    /// Agents run in a worktree that other agents edit, so a relative program or script is taken
    /// from the user's checkout. Folders stay relative: `./src` means the code under review.
    fn anchored(&self, word: String, is_program: bool) -> Result<String> {
        let path = dirs::resolve(&word, &self.checkout);
        let is_ours = if is_program {
            word.contains('/')
        } else {
            word.starts_with("./") && path.is_file()
        };
        if !is_ours {
            return Ok(word);
        }
        path.to_str().map(str::to_owned).ok_or_else(|| {
            eyre!(
                "the path {} is not UTF-8; name the agent's program by another path",
                shown(&path)
            )
        })
    }

    pub fn require_installed(&self, spec: &AgentSpec) -> Result<()> {
        let program = &spec.command[0];
        let own_path = spec.env.get("PATH").map(OsStr::new);
        if which::which_in(
            program,
            own_path.or(self.search_path.as_deref()),
            &self.checkout,
        )
        .is_ok()
        {
            return Ok(());
        }
        let (name, shown) = (one_line(&spec.name), one_line(program));
        if program.contains('/') && Path::new(program).is_file() {
            bail!(
                "the agent \"{name}\" cannot start: {shown} is not executable; run chmod +x on it"
            );
        }
        let why = match (program.contains('/'), program.contains(' ')) {
            (_, true) => "was not found (each argument is an entry of its own in `command`)",
            (true, _) => "does not exist",
            (false, _) => "is not on the PATH",
        };
        bail!(
            "the agent \"{name}\" is not installed: {shown} {why}. Install it, or name another agent in loopdeck.toml"
        )
    }

    /// Finds what no single value shows: unknown names, and tables that lack a key.
    pub(super) fn check_agents(&self) -> Result<()> {
        for (name, agent) in &self.settings.agents {
            self.base_spec(name)?;
            let per_model = agent
                .prices
                .iter()
                .map(|(model, price)| (format!("prices.{model}"), price));
            for (key, price) in
                per_model.chain(agent.price.iter().map(|price| ("price".into(), price)))
            {
                if whole_price(price).is_none() {
                    let key = format!("agents.{name}.{key}");
                    return Err(
                        self.error(&key, &format!("`{key}` needs both `input` and `output`"))
                    );
                }
            }
            if let Some(bad) = agent
                .env
                .keys()
                .find(|key| key.is_empty() || key.contains(['=', '\0']))
            {
                let message = format!("\"{bad}\" cannot be the name of an environment variable");
                return Err(self.error(&format!("agents.{name}.env.{bad}"), &message));
            }
        }
        let mut named = vec![("agent".to_owned(), &self.settings.agent)];
        for (role, settings) in &self.settings.roles {
            let seats = (1..).map(panel::key).zip(&settings.panel);
            for (key, settings) in seats.chain([(format!("roles.{}", role.name()), settings)]) {
                if settings.permission_mode.is_some() && !role.is_maker() {
                    let message = format!(
                        "only a role that edits has a permission mode, so that {} keeps to its own tools; `allow` gives it more",
                        role.name()
                    );
                    return Err(self.error(&format!("{key}.permission_mode"), &message));
                }
                named.push((format!("{key}.agent"), &settings.agent));
                named.push((format!("{key}.fallback"), &settings.fallback));
            }
        }
        let names = self.agent_names();
        for (key, name) in named {
            if let Some(name) = name.as_ref().filter(|name| spelled(name, &names).is_none()) {
                return Err(self.error(&key, &unknown("agent", name, &names)));
            }
        }
        Ok(())
    }
}

pub fn is_tier(model: &str) -> bool {
    TIERS.iter().any(|tier| tier.eq_ignore_ascii_case(model))
}

fn built_in_kind(name: &str) -> Option<AgentKind> {
    BUILT_IN
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, kind)| *kind)
}

fn whole_price(price: &WrittenPrice) -> Option<Price> {
    Some(Price {
        input: price.input?,
        output: price.output?,
        cached_input: price.cached_input,
    })
}
