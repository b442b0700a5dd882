//! Where steps run: in a sandbox, and on other machines.

use serde::{Deserialize, Serialize};

use super::{Policy, ReviewerMode, Role, RolePolicy, Roles, StepKind, Task};

/// Steps at once on each host of a worker that does not say.
const SLOTS_PER_HOST: usize = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SandboxPolicy {
    pub enabled: bool,
    /// Absolute, or starting with `~` for the home on the machine that runs the step.
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub env: Vec<String>,
    pub gate_network: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkerKind {
    Ssh,
    Kubernetes,
    Command,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Worker {
    pub kind: Option<WorkerKind>,
    pub hosts: Vec<String>,
    pub command: Vec<String>,
    pub image: Option<String>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub cpu: Option<String>,
    pub memory: Option<String>,
    pub secrets: Vec<String>,
    /// A PersistentVolumeClaim for the repository cache.
    pub volume: Option<String>,
    pub send_env: Vec<String>,
    pub send_files: Vec<String>,
    pub max_parallel: Option<usize>,
    pub sandbox: Option<bool>,
}

impl Worker {
    /// The host of each step that may run at once, with the hosts in turn. Only ssh has any.
    pub fn slots(&self) -> Vec<Option<&str>> {
        let hosts = self.hosts.len().max(1);
        let slots = 0..self.max_parallel.unwrap_or(SLOTS_PER_HOST * hosts);
        let host = |slot: usize| self.hosts.get(slot % hosts).map(String::as_str);
        slots.map(host).collect()
    }

    /// A pod confines its step, and would not let a sandbox start.
    pub fn takes_sandbox(&self) -> bool {
        (self.sandbox).unwrap_or(self.kind != Some(WorkerKind::Kubernetes))
    }
}

/// Where a step that is not on this machine runs, or what it waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub worker: String,
    /// A host of ssh, or a cluster's node.
    pub host: Option<String>,
    pub is_waiting: bool,
}

impl Location {
    pub fn awaited(worker: &str) -> Self {
        Self {
            worker: worker.to_owned(),
            host: None,
            is_waiting: true,
        }
    }

    /// "farm (big-1)".
    pub fn name(&self) -> String {
        match &self.host {
            Some(host) => format!("{} ({host})", self.worker),
            None => self.worker.clone(),
        }
    }
}

/// Reads after a step's name: "gate on farm (big-1)".
impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = if self.is_waiting { "waits for" } else { "on" };
        write!(f, "{verb} {}", self.name())
    }
}

impl Policy {
    /// Some agent runs the project's code in the task's worktree, which must then be set up.
    pub fn works_here(&self) -> bool {
        let repairs = self.rules.reviewer == ReviewerMode::Repair;
        self.roles.all().any(|(role, seat)| {
            let writes = role.is_maker() || role == Role::Review && repairs;
            writes && self.rules.uses(role) && seat.worker.is_none()
        })
    }

    /// As much as a worker needs to check a commit out, set it up and gate it. Agents' settings,
    /// prompts and other workers may hold keys.
    pub fn for_worker(&self, worker: &Worker) -> Self {
        let mut nobody = self.roles.review.agent.clone();
        (nobody.command, nobody.env) = Default::default();
        let seat = || RolePolicy {
            agent: nobody.clone(),
            fallback: None,
            prompt: None,
            name: None,
            focus: None,
            worker: None,
        };
        let mut policy = Self {
            roles: Roles {
                plan: seat(),
                implement: seat(),
                review: seat(),
                fix: seat(),
                resolve: seat(),
                verify: None,
                escalate: None,
                arbitrate: None,
                more_reviewers: Vec::new(),
            },
            notify: None,
            workers: Default::default(),
            ..self.clone()
        };
        policy.gate.worker = None;
        policy.sandbox.enabled &= worker.takes_sandbox();
        policy
    }
}

impl Task {
    /// The worker that a step is sent to. A landing sends only its gate.
    pub fn worker_for(&self, kind: StepKind, seat: u32) -> Option<&str> {
        match (kind, kind.role()) {
            (_, Some(role)) => self.seat(role, seat).worker.as_deref(),
            (StepKind::Setup | StepKind::Land, _) => None,
            _ => self.policy.gate.worker.as_deref(),
        }
    }

    pub fn waits_for_worker(&self) -> bool {
        let mut locations = self.open_steps().map(|step| step.location.as_ref());
        self.open_step().is_some() && locations.all(|it| it.is_some_and(|it| it.is_waiting))
    }

    /// Where its steps are now, if any is on another machine: "on farm (big-1), waits for farm".
    pub fn whereabouts(&self) -> Option<String> {
        let mut places = Vec::new();
        for location in self.open_steps().filter_map(|it| it.location.as_ref()) {
            places.extend(Some(location.to_string()).filter(|it| !places.contains(it)));
        }
        (!places.is_empty()).then(|| places.join(", "))
    }
}
