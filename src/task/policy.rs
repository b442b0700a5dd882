//! The settings in force for one task. They are stored in its journal, so that a config edit never
//! rewrites history. A field added later needs `#[serde(default)]`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};

use super::{RemedyKind, SandboxPolicy, Worker};
use crate::review::Severity;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub preset: String,
    pub rules: LoopRules,
    pub gate: GatePolicy,
    pub max_parallel: usize,
    pub step_timeout: Duration,
    pub budget: Budget,
    pub roles: Roles,
    pub worktree: WorktreePolicy,
    pub merge: MergePolicy,
    pub memory: MemoryPolicy,
    /// Files, read from the base branch, that hold the project's own rules.
    pub conventions: Vec<String>,
    /// A shell command, run when the task needs a person.
    pub notify: Option<String>,
    /// The files of the checkout that these settings come from or name as prompts and agents.
    #[serde(default)]
    pub config_files: Vec<String>,
    #[serde(default)]
    pub sandbox: SandboxPolicy,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub workers: BTreeMap<String, Worker>,
}

impl Policy {
    /// The first format would run it without what these ask for.
    pub(super) fn needs_format_2(&self) -> bool {
        let rules = &self.rules;
        let mut agents =
            (self.roles.all()).flat_map(|(_, it)| it.fallback.iter().chain([&it.agent]));
        agents.any(AgentSpec::needs_format_2)
            || self.roles.review_seats() > 1
            || rules.confirm > 0
            || rules.verify
            || !rules.remedies.is_empty()
            || rules.attempts > 1
            || self.merge.fetches()
            || self.merge.follow
            || self.sandbox.enabled
            || !self.workers.is_empty()
    }

    /// All but the tree that decides the result of gating with `commands`.
    pub fn gate_settings(&self, commands: &[String]) -> String {
        let WorktreePolicy { setup, copy, .. } = &self.worktree;
        let mut settings = format!("{commands:?} {setup:?} {copy:?}");
        if self.sandbox.enabled {
            settings += &format!(" {:?}", self.sandbox);
        }
        if let Some(worker) = self
            .gate
            .worker
            .as_ref()
            .and_then(|it| self.workers.get(it))
        {
            settings += &format!(" {worker:?}");
        }
        settings
    }

    /// How many idle workdirs are kept.
    pub fn pool_size(&self) -> usize {
        self.worktree.pool.unwrap_or(self.max_parallel)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoopRules {
    pub max_rounds: u32,
    /// Rounds without a new low before the loop stops; 0 is never.
    pub patience: u32,
    /// Stop when a fix restores an earlier round's tree.
    pub stop_on_repeat: bool,
    pub max_failures: u32,
    #[serde(deserialize_with = "severities")]
    pub blocking: Vec<Severity>,
    pub reviewer: ReviewerMode,
    /// A repair above this share of the diff's changed lines gets a fresh review.
    pub repair_share: f64,
    pub plan: PlanMode,
    pub auto_merge: bool,
    /// Lets `auto_merge` apply to tasks whose text came from an issue tracker.
    pub auto_merge_issues: bool,
    pub protected: Vec<String>,
    /// How many more reviews a clean commit must pass.
    #[serde(default)]
    pub confirm: u32,
    /// A verifier examines each new blocker before a fixer is paid.
    #[serde(default)]
    pub verify: bool,
    /// Those that may start by themselves.
    #[serde(default)]
    pub remedies: Vec<RemedyKind>,
    /// How many implementers work side by side.
    #[serde(default = "one")]
    pub attempts: u32,
}

fn one() -> u32 {
    1
}

impl LoopRules {
    /// Of a task that is clean in round `rounds`, if no call fails and no gate is red.
    pub fn agent_calls(&self, seats: u32, rounds: u32) -> u32 {
        let first = u32::from(self.uses(Role::Plan)) + self.attempts * (1 + seats);
        let later = u32::from(self.verify) + 1 + seats;
        (first + self.confirm * seats).saturating_add((rounds - 1).saturating_mul(later))
    }

    pub fn uses(&self, role: Role) -> bool {
        match role {
            Role::Plan => self.plan != PlanMode::Off,
            Role::Verify => self.verify,
            Role::Escalate => self.remedies.contains(&RemedyKind::Escalate),
            Role::Arbitrate => self.remedies.contains(&RemedyKind::Arbitrate),
            _ => true,
        }
    }
}

/// A config has them in lower case, and a journal in upper.
fn severities<'de, D: Deserializer<'de>>(written: D) -> Result<Vec<Severity>, D::Error> {
    let names = Vec::<String>::deserialize(written)?.into_iter();
    names
        .map(|name| Severity::deserialize(name.to_uppercase().into_deserializer()))
        .collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewerMode {
    Blind,
    Informed,
    Repair,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PlanMode {
    Off,
    Ask,
    Auto,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GatePolicy {
    pub commands: Vec<String>,
    pub retries: u32,
    pub timeout: Duration,
    pub max_parallel: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub task_usd: Option<f64>,
    pub task_tokens: Option<u64>,
    pub day_usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Plan,
    Implement,
    Review,
    Verify,
    Fix,
    Resolve,
    /// Only a set of settings: the agent that has them is called in the role `Fix`.
    Escalate,
    Arbitrate,
    /// Answers a person's question. It is no part of any loop, so no policy holds it.
    Ask,
}

impl Role {
    pub const ALL: [Self; 8] = [
        Self::Plan,
        Self::Implement,
        Self::Review,
        Self::Verify,
        Self::Fix,
        Self::Resolve,
        Self::Escalate,
        Self::Arbitrate,
    ];

    pub fn is_maker(self) -> bool {
        match self {
            Self::Implement | Self::Fix | Self::Resolve | Self::Escalate => true,
            Self::Plan | Self::Review | Self::Verify | Self::Arbitrate | Self::Ask => false,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Implement => "implement",
            Self::Review => "review",
            Self::Verify => "verify",
            Self::Fix => "fix",
            Self::Resolve => "resolve",
            Self::Escalate => "escalate",
            Self::Arbitrate => "arbitrate",
            Self::Ask => "ask",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roles {
    pub plan: RolePolicy,
    pub implement: RolePolicy,
    pub review: RolePolicy,
    pub fix: RolePolicy,
    pub resolve: RolePolicy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<RolePolicy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escalate: Option<RolePolicy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arbitrate: Option<RolePolicy>,
    /// Reviewers in the seats after the first, which read the same commit side by side.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_reviewers: Vec<RolePolicy>,
}

impl Roles {
    pub fn review_seats(&self) -> u32 {
        1 + self.more_reviewers.len() as u32
    }

    pub fn reviewers(&self) -> impl Iterator<Item = &RolePolicy> {
        [&self.review].into_iter().chain(&self.more_reviewers)
    }

    /// Every role that is filled, and every seat of the reviewer's.
    pub fn all(&self) -> impl Iterator<Item = (Role, &RolePolicy)> {
        let more = self.more_reviewers.iter().map(|it| (Role::Review, it));
        let each = (Role::ALL.into_iter()).filter_map(|role| Some((role, self.own(role)?)));
        each.chain(more)
    }

    pub fn seat(&self, role: Role, seat: u32) -> &RolePolicy {
        let other = seat.checked_sub(1).filter(|_| role == Role::Review);
        other
            .and_then(|at| self.more_reviewers.get(at as usize))
            .unwrap_or(self.get(role))
    }

    fn own(&self, role: Role) -> Option<&RolePolicy> {
        match role {
            Role::Plan => Some(&self.plan),
            Role::Implement => Some(&self.implement),
            Role::Review => Some(&self.review),
            Role::Verify => self.verify.as_ref(),
            Role::Fix => Some(&self.fix),
            Role::Resolve => Some(&self.resolve),
            Role::Escalate => self.escalate.as_ref(),
            Role::Arbitrate => self.arbitrate.as_ref(),
            Role::Ask => None,
        }
    }

    pub fn get(&self, role: Role) -> &RolePolicy {
        self.own(role).unwrap_or(match role.is_maker() {
            true => &self.fix,
            false => &self.review,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RolePolicy {
    pub agent: AgentSpec,
    /// Takes over while `agent` is at its usage limit.
    pub fallback: Option<AgentSpec>,
    /// The user's own prompt, read when the policy was made so that no agent can edit it.
    pub prompt: Option<CustomPrompt>,
    /// Of a seat in a panel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What that seat looks at most closely.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub focus: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
}

impl RolePolicy {
    pub fn seat_name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.agent.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CustomPrompt {
    /// The file that it came from, for messages.
    pub name: String,
    pub text: String,
    /// A skill file, whose braces are its own text unless they name one of our variables.
    #[serde(default)]
    pub skill: bool,
}

/// Everything needed to start one agent in one role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentSpec {
    pub name: String,
    pub kind: AgentKind,
    /// The program and its leading arguments; never empty.
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// A model's own name: tiers are already resolved.
    pub model: Option<String>,
    pub effort: Option<String>,
    pub price: Option<Price>,
    /// More of its tools than its role has anyway.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<Tool>,
    /// In the agent's own words. Only a maker has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permission_mode: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tool {
    Mcp,
    Web,
    Subagents,
    Network,
}

impl AgentSpec {
    pub fn allows(&self, tool: Tool) -> bool {
        self.allow.contains(&tool)
    }

    pub(super) fn needs_format_2(&self) -> bool {
        self.kind == AgentKind::Acp || !self.allow.is_empty() || self.permission_mode.is_some()
    }

    /// Whether it is another model, whatever tools each has.
    pub fn differs_from(&self, other: &Self) -> bool {
        (&self.name, &self.model, &self.effort) != (&other.name, &other.model, &other.effort)
    }

    /// "claude (opus, high)".
    pub fn in_words(&self) -> String {
        let settings: Vec<&str> = (self.model.iter().chain(&self.effort))
            .map(String::as_str)
            .collect();
        match settings.is_empty() {
            true => self.name.clone(),
            false => format!("{} ({})", self.name, settings.join(", ")),
        }
    }

    /// Whether a money budget can count this agent's calls.
    pub fn has_known_cost(&self) -> bool {
        match self.kind {
            AgentKind::Claude | AgentKind::Opencode => true,
            AgentKind::Codex | AgentKind::Gemini | AgentKind::Acp => self.price.is_some(),
            AgentKind::Command => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentKind {
    Claude,
    Codex,
    Gemini,
    Opencode,
    Acp,
    Command,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cached_input: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorktreePolicy {
    /// The absolute folder that holds this repository's task worktrees.
    #[serde(with = "crate::text::os_path")]
    pub root: std::path::PathBuf,
    pub copy: Vec<String>,
    pub setup: Vec<String>,
    /// Ignored folders that stay in a workdir from one use to the next.
    #[serde(default)]
    pub cache: Vec<String>,
    #[serde(default)]
    pub pool: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergePolicy {
    pub strategy: Strategy,
    /// Replaces the gate's commands when landing.
    pub gate: Option<Vec<String>>,
    /// Where `pr` pushes.
    pub remote: String,
    /// Tasks start from, and land on, the base's upstream where that is ahead.
    #[serde(default)]
    pub fetch: bool,
    #[serde(default)]
    pub push: bool,
    /// The most approvals that share one gate.
    #[serde(default = "one")]
    pub batch: u32,
    /// Failed checks and review comments on a pull request come back as findings.
    #[serde(default)]
    pub follow: bool,
}

impl MergePolicy {
    /// The base itself is pushed. A pull request pushes only its own branch.
    pub fn pushes(&self) -> bool {
        self.push && self.strategy != Strategy::Pr
    }

    pub fn fetches(&self) -> bool {
        self.fetch || self.pushes()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    Squash,
    Merge,
    Pr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryPolicy {
    pub admit: Admit,
    /// How much of the index a maker's prompt may hold; 0 turns memory off.
    pub max_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Admit {
    Ask,
    Auto,
}

/// What agent calls cost. Unknown is `None`, never 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub cost_usd: Option<f64>,
    pub tokens: Option<u64>,
}
