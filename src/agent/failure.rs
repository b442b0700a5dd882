//! Why an agent's call gave no answer.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::process::Exit;
use crate::task::{AgentKind, AgentSpec};
use crate::text::{one_line, truncate};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    /// Says how to log in.
    Login(String),
    Missing(String),
    UsageLimit {
        until: Option<Timestamp>,
        message: String,
    },
    /// The provider is busy or out of reach, so a later try may work.
    Overloaded(String),
    Budget,
    TimedOut,
    Cancelled,
    Other(String),
}

impl Failure {
    /// What an HTTP status from the provider means.
    pub(super) fn from_status(status: Option<u64>, message: &str) -> Self {
        let message = message.to_owned();
        match status {
            Some(401) => Self::Login(message),
            Some(408 | 429 | 500..=599) => Self::Overloaded(message),
            _ => Self::Other(message),
        }
    }

    /// The failure that an exit shows by itself, whatever the agent printed.
    pub(super) fn from_exit(exit: &Exit) -> Option<Self> {
        match exit {
            Exit::TimedOut => Some(Self::TimedOut),
            Exit::Cancelled => Some(Self::Cancelled),
            Exit::NotStarted(why) => Some(Self::Missing(why.clone())),
            Exit::Code(_) | Exit::Signal(_) | Exit::Stopped | Exit::Unguarded => None,
        }
    }

    /// Turns the agent's own words into one safe line that names the agent and what to do.
    pub(super) fn explained(self, spec: &AgentSpec) -> Self {
        let name = &spec.name;
        let brief = |words: String| truncate(one_line(&words).trim_end_matches('.'), 400);
        match self {
            Self::Login(words) => Self::Login(format!(
                "{name} is not logged in ({}); {}",
                brief(words),
                how_to_log_in(spec.kind)
            )),
            Self::Missing(words) => Self::Missing(format!(
                "{name} cannot be started ({}); {}",
                brief(words),
                how_to_install(spec)
            )),
            Self::UsageLimit { until, message } => Self::UsageLimit {
                until,
                message: brief(message),
            },
            Self::Overloaded(words) => Self::Overloaded(format!(
                "{name}'s provider is busy or out of reach: {}",
                brief(words)
            )),
            Self::Other(words) => Self::Other(format!("{name} failed: {}", brief(words))),
            Self::Budget | Self::TimedOut | Self::Cancelled => self,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UsageLimit { message, .. } => return write!(f, "usage limit: {message}"),
            Self::Login(message)
            | Self::Missing(message)
            | Self::Overloaded(message)
            | Self::Other(message) => message,
            Self::Budget => "the budget is used up",
            Self::TimedOut => "the agent ran past limits.step_timeout",
            Self::Cancelled => "the agent was stopped",
        })
    }
}

/// For an error that carries only text. It means a plan or an account, not a busy provider.
pub(super) fn names_a_usage_limit(message: &str) -> bool {
    let message = message.to_lowercase().replace('_', " ");
    let phrases = [
        "hit your usage limit",
        "hit your limit",
        "hit your spend cap",
        "usage limit reached",
        "usage limit has been reached",
        "insufficient quota",
        "out of credits",
        "credit balance is too low",
        "exhausted your",
        "terminalquotaerror",
    ];
    phrases.iter().any(|phrase| message.contains(phrase))
}

pub fn how_to_log_in(kind: AgentKind) -> &'static str {
    match kind {
        AgentKind::Claude => "run `claude auth login`, or set ANTHROPIC_API_KEY",
        AgentKind::Codex => "run `codex login`, or set CODEX_API_KEY",
        AgentKind::Gemini => {
            "set GEMINI_API_KEY or, with a Code Assist licence, run `gemini` and sign in"
        }
        AgentKind::Opencode => "run `opencode auth login`",
        AgentKind::Acp | AgentKind::Command => "start that program by itself and log in",
    }
}

fn how_to_install(spec: &AgentSpec) -> String {
    let package = match spec.command.first().map(String::as_str) {
        Some("claude") => "@anthropic-ai/claude-code",
        Some("codex") => "@openai/codex",
        Some("gemini") => "@google/gemini-cli",
        Some("opencode") => "@opencode/cli",
        _ => return format!("check `command` under [agents.{}]", spec.name),
    };
    format!("install it with `npm install -g {package}`")
}
