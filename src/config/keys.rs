//! Every key that a config file may hold, and the values that each takes.

use super::parse_duration;
use crate::intake::Schedule;
use crate::intake::shape::Shape::{
    Choice, Flag, List, Named, Number, Parsed, Quantity, Skipped, Table, Text, Whole,
};
use crate::intake::shape::{Fields, OTHER_KEYS, Shape};
use crate::task::MAX_ATTEMPTS;

const TEXTS: Shape = List(&Text);
const ANY_TEXT: Shape = Parsed(|_| Ok(()));
const DURATION: Shape = Parsed(timeout);
const GLOBS: Shape = List(&Parsed(glob));
const FROM_ZERO: Shape = Whole { min: 0, max: 1000 };
const FROM_ONE: Shape = Whole { min: 1, max: 1000 };
const DOLLARS: Shape = Number { min: 0.0, max: 1e9 };

const LOOP: Fields = &[
    ("max_rounds", FROM_ONE),
    ("patience", FROM_ZERO),
    ("stop_on_repeat", Flag),
    ("max_failures", FROM_ONE),
    (
        "blocking",
        List(&Choice(&["critical", "should-fix", "nit", "question"])),
    ),
    ("reviewer", Choice(&["blind", "informed", "repair"])),
    ("repair_share", Number { min: 0.0, max: 1.0 }),
    ("plan", Choice(&["off", "ask", "auto"])),
    ("auto_merge", Flag),
    ("auto_merge_issues", Flag),
    ("protected", GLOBS),
    ("verify", Flag),
    ("confirm", Whole { min: 0, max: 10 }),
    (
        "remedies",
        List(&Choice(&["escalate", "arbitrate", "narrow", "restart"])),
    ),
    (
        "attempts",
        Whole {
            min: 1,
            max: MAX_ATTEMPTS as i64,
        },
    ),
];

const GATE: Fields = &[
    ("commands", TEXTS),
    ("retries", FROM_ZERO),
    ("timeout", DURATION),
    ("max_parallel", FROM_ONE),
    ("worker", ANY_TEXT),
];

const LIMITS: Fields = &[
    ("max_parallel", FROM_ONE),
    ("step_timeout", DURATION),
    ("task_usd", DOLLARS),
    (
        "task_tokens",
        Whole {
            min: 0,
            max: 1_000_000_000_000,
        },
    ),
    ("day_usd", DOLLARS),
];

macro_rules! role_and {
    ($($more:expr),*) => {
        Table(&[
            ("agent", Text),
            ("model", Text),
            ("effort", Text),
            ("prompt", Text),
            ("fallback", Text),
            ("allow", List(&Choice(&["mcp", "web", "subagents", "network"]))),
            ("permission_mode", Text),
            ("worker", ANY_TEXT),
            $($more),*
        ])
    };
}

const ROLE: Shape = role_and![];
const SEAT: Shape = role_and![("name", Parsed(short_name)), ("focus", Text)];

const ROLES: Fields = &[
    ("plan", ROLE),
    ("implement", ROLE),
    ("review", role_and![("panel", List(&SEAT))]),
    ("verify", ROLE),
    ("fix", ROLE),
    ("resolve", ROLE),
    ("escalate", ROLE),
    ("arbitrate", ROLE),
    ("ask", ROLE),
];

const PRICE: Shape = Table(&[
    ("input", DOLLARS),
    ("output", DOLLARS),
    ("cached_input", DOLLARS),
]);

const AGENT: Shape = Table(&[
    (
        "kind",
        Choice(&["claude", "codex", "gemini", "opencode", "acp", "command"]),
    ),
    ("command", List(&ANY_TEXT)),
    ("env", Named(&ANY_TEXT)),
    ("model", Text),
    ("tiers", Table(&[("strong", Text), ("cheap", Text)])),
    ("price", PRICE),
    ("prices", Named(&PRICE)),
]);

const WORKTREE: Fields = &[
    ("root", Text),
    ("copy", GLOBS),
    ("setup", TEXTS),
    ("cache", GLOBS),
    ("pool", FROM_ZERO),
];

const MERGE: Fields = &[
    ("strategy", Choice(&["squash", "merge", "pr"])),
    ("gate", TEXTS),
    ("remote", Parsed(git_name)),
    ("fetch", Flag),
    ("push", Flag),
    ("batch", FROM_ONE),
    ("follow", Flag),
];

const MEMORY: Fields = &[
    ("admit", Choice(&["ask", "auto"])),
    (
        "max_bytes",
        Whole {
            min: 0,
            max: 1_000_000,
        },
    ),
];

const VARIABLES: Shape = List(&Parsed(variable));

const SANDBOX: Fields = &[
    ("enabled", Flag),
    ("read", TEXTS),
    ("write", TEXTS),
    ("env", VARIABLES),
    ("gate_network", Flag),
];

const WORKER: Shape = Table(&[
    ("kind", Choice(&["ssh", "kubernetes", "command"])),
    ("hosts", List(&Parsed(one_word))),
    ("command", List(&ANY_TEXT)),
    ("image", Parsed(one_word)),
    ("context", Text),
    ("namespace", Parsed(one_word)),
    ("cpu", Quantity),
    ("memory", Quantity),
    ("secrets", List(&Parsed(one_word))),
    ("volume", Parsed(one_word)),
    ("send_env", VARIABLES),
    ("send_files", GLOBS),
    ("max_parallel", FROM_ONE),
    ("sandbox", Flag),
]);

const TRIGGER: Shape = Table(&[
    ("name", Parsed(short_name)),
    (
        "schedule",
        Parsed(|line| line.parse::<Schedule>().map(drop)),
    ),
    ("task", Text),
    ("command", Text),
    ("until", Text),
    ("criteria", TEXTS),
    ("base", Parsed(git_name)),
    ("preset", Text),
    ("red_base", Flag),
    ("trusted", Flag),
    ("max_open", FROM_ONE),
    ("timeout", DURATION),
]);

/// A preset holds these, and a config file these and a few more.
macro_rules! settings_and {
    ($($more:expr),*) => {
        &[
            ("agent", Text),
            ("preset", Text),
            ("base", Parsed(git_name)),
            ("conventions", TEXTS),
            ("notify", ANY_TEXT),
            ("loop", Table(LOOP)),
            ("gate", Table(GATE)),
            ("limits", Table(LIMITS)),
            ("roles", Table(ROLES)),
            ("agents", Named(&AGENT)),
            ("worktree", Table(WORKTREE)),
            ("merge", Table(MERGE)),
            ("memory", Table(MEMORY)),
            ("sandbox", Table(SANDBOX)),
            ("workers", Named(&WORKER)),
            $($more),*
        ]
    };
}

pub const PRESET: Fields = settings_and![];

pub const FILE: Fields = settings_and![
    ("presets", Named(&Table(PRESET))),
    ("triggers", List(&TRIGGER)),
    ("ui", Skipped),
    ("keys", Skipped)
];

pub const UI: Fields = &[
    (
        "ui",
        Table(&[
            ("theme", Text),
            ("ascii", Flag),
            ("mouse", Flag),
            ("bell", Flag),
        ]),
    ),
    ("keys", Named(&Shape::OneOrMore(&ANY_TEXT))),
    (OTHER_KEYS, Skipped),
];

fn timeout(text: &str) -> Result<(), String> {
    if parse_duration(text)?.is_zero() {
        return Err("a time limit must be above zero".into());
    }
    Ok(())
}

fn glob(text: &str) -> Result<(), String> {
    if text.trim().is_empty() {
        return Err("a pattern cannot be empty".into());
    }
    globset::Glob::new(text)
        .map(drop)
        .map_err(|error| error.to_string())
}

fn git_name(text: &str) -> Result<(), String> {
    if text.is_empty() || text.starts_with('-') || text.contains(char::is_whitespace) {
        return Err(format!("git takes no name like \"{text}\""));
    }
    Ok(())
}

fn one_word(text: &str) -> Result<(), String> {
    git_name(text).map_err(|_| "it must be one word, with no - at its start".into())
}

fn variable(text: &str) -> Result<(), String> {
    let name = text.strip_suffix('*').unwrap_or(text);
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err("give a variable's name, or the start of some names and a *".into());
    }
    Ok(())
}

fn short_name(text: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if text.len() > 40
        || !text.starts_with(|c: char| c.is_ascii_alphanumeric())
        || !text.chars().all(allowed)
    {
        return Err(
            "a name is 1 to 40 letters, digits, - and _, and starts with a letter or digit".into(),
        );
    }
    Ok(())
}
