//! The merged layers as typed values. `keys` has checked each of them already.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::parse_duration;
use crate::task::{
    AgentKind, LoopRules, MemoryPolicy, MergePolicy, Role, SandboxPolicy, Tool, Worker,
};

#[derive(Clone, Debug, Deserialize)]
pub struct Settings {
    pub agent: Option<String>,
    pub base: Option<String>,
    pub conventions: Vec<String>,
    pub notify: Option<String>,
    #[serde(rename = "loop")]
    pub rules: LoopRules,
    pub gate: Gate,
    pub limits: Limits,
    #[serde(default)]
    pub roles: BTreeMap<Role, RoleSettings>,
    #[serde(default)]
    pub agents: BTreeMap<String, Agent>,
    pub worktree: Worktree,
    pub merge: MergePolicy,
    pub memory: MemoryPolicy,
    #[serde(default)]
    pub sandbox: SandboxPolicy,
    #[serde(default)]
    pub workers: BTreeMap<String, Worker>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Gate {
    pub commands: Option<Vec<String>>,
    pub retries: u32,
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    pub max_parallel: usize,
    pub worker: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Limits {
    pub max_parallel: usize,
    #[serde(deserialize_with = "duration")]
    pub step_timeout: Duration,
    pub task_usd: Option<f64>,
    pub task_tokens: Option<u64>,
    pub day_usd: Option<f64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct RoleSettings {
    pub agent: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub prompt: Option<String>,
    pub fallback: Option<String>,
    pub allow: Option<Vec<Tool>>,
    pub permission_mode: Option<String>,
    pub worker: Option<String>,
    /// The reviewer's alone.
    #[serde(default)]
    pub panel: Vec<RoleSettings>,
    /// A seat's alone, as is `focus`.
    pub name: Option<String>,
    pub focus: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub kind: Option<AgentKind>,
    pub command: Option<Vec<String>>,
    pub env: BTreeMap<String, String>,
    pub model: Option<String>,
    pub tiers: BTreeMap<String, String>,
    pub price: Option<WrittenPrice>,
    pub prices: BTreeMap<String, WrittenPrice>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct WrittenPrice {
    pub input: Option<f64>,
    pub output: Option<f64>,
    pub cached_input: Option<f64>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Worktree {
    pub root: Option<String>,
    pub copy: Vec<String>,
    pub setup: Vec<String>,
    pub cache: Option<Vec<String>>,
    pub pool: Option<usize>,
}

pub fn duration<'de, D: Deserializer<'de>>(written: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(written)?).map_err(Error::custom)
}
