//! What this machine and a worker say to each other.
//!
//! 1. Both say `Hello`. This machine sends a `Request`, and the worker says what it `Has`.
//! 2. This machine sends a pack of what is missing, then each file. Each is `Bytes` until `End`.
//! 3. The worker streams `Log` and `Spent`, and may be sent `Tell` and `Stop`.
//! 4. If an agent changed files, a pack follows and then `Made`, which gets `Arrived`.
//! 5. Last comes `Answer` or `Failed`, and this machine hangs up.

use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::agent::{Health, Reply};
use crate::git::Refs;
use crate::ids::{CommitId, TaskId};
use crate::process::Access;
use crate::task::{AgentSpec, Policy, Role, Usage};
use crate::text::os_path;
use crate::workdir::FailedCommand;

/// Both ends must be the same release. The number after it rises with any change to this file.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (protocol 1)");

/// For checking out, and for moving objects, beyond the time limits of the commands.
const SLACK: Duration = Duration::from_secs(30 * 60);

/// `Hello` and `Failed` never change, so that any two releases can tell that they differ.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Message {
    Hello(String),
    Failed(String),
    Request(Box<Request>),
    /// In place of a request: `doctor` asks for a [`Checkup`].
    Check(Questions),
    Has(Refs),
    Bytes(Bytes),
    End,
    Log(Bytes),
    Spent(Usage),
    /// The words for the agent, and the same in brief.
    Tell(String, String),
    Stop,
    /// A commit on the request's, with the files as the agent left them.
    Made(CommitId),
    Arrived(CommitId),
    /// JSON, of a type that depends on the work.
    Answer(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    /// Names the cache.
    pub repository: String,
    pub shallow: String,
    pub commit: CommitId,
    /// The base and the tags, for commands that ask git about them.
    pub refs: Refs,
    pub task: TaskId,
    pub policy: Policy,
    pub env: Vec<(String, String)>,
    pub files: Vec<SentFile>,
    pub work: Work,
}

impl Request {
    /// No step that keeps to its own time limits takes longer.
    pub fn time_limit(&self) -> Duration {
        let (gate, step) = (&self.policy.gate, self.policy.step_timeout);
        let own = match &self.work {
            Work::Gate(_) => gate.timeout.saturating_mul(gate.retries + 1),
            Work::Proofs(commands) => gate.timeout.saturating_mul(commands.len() as u32),
            Work::Agent(_) => step,
        };
        own.saturating_add(step).saturating_add(SLACK)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Work {
    Gate(Vec<String>),
    Proofs(Vec<String>),
    Agent(Box<AgentWork>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AgentWork {
    pub spec: AgentSpec,
    pub role: Role,
    pub access: Access,
    pub prompt: String,
    pub schema: Option<String>,
    /// Paths of this machine, which the worker changes for its own in what the agent reads and says.
    pub workdir: String,
    pub scratch: String,
    pub checkout: String,
    #[serde(with = "os_path::list")]
    pub never_commit: Vec<PathBuf>,
    pub usd_left: Option<f64>,
    pub tokens_left: Option<u64>,
    pub listens: bool,
}

#[derive(Serialize, Deserialize)]
pub enum AgentAnswer {
    SetupFailed(FailedCommand),
    Ran {
        reply: Reply,
        /// How many of the `Tell`s the agent got.
        told: usize,
        /// Its new files, those that git ignores included.
        untracked: Vec<String>,
        /// Why its files cannot be committed.
        stuck: Option<String>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Questions {
    pub agents: Vec<AgentSpec>,
    /// Of setup and of the gate.
    pub commands: Vec<String>,
    pub sandbox: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Checkup {
    /// The programs of those commands that are not installed.
    pub missing: Vec<String>,
    pub git: Result<String, String>,
    pub sandbox: Option<Result<String, String>>,
    pub agents: Vec<Result<Health, String>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SentFile {
    pub place: Place,
    /// Relative to that.
    #[serde(with = "os_path")]
    pub name: PathBuf,
    pub mode: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Workdir,
    Scratch,
    /// The agent's own program or script.
    Program,
}

/// As Base64, since some launchers pass on only lines of text.
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        STANDARD.encode(&self.0).serialize(to)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let decoded = STANDARD.decode(String::deserialize(from)?);
        decoded.map(Self).map_err(serde::de::Error::custom)
    }
}
