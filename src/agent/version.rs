//! Which version of an agent is installed, and whether that one is known to work.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use color_eyre::eyre::Result;
use serde::{Deserialize, Serialize};

use super::launch::bare_job;
use crate::process::{Cancel, Job, capture};
use crate::task::{AgentKind, AgentSpec};

const TIMEOUT: Duration = Duration::from_secs(30);

/// For each line of releases: the oldest that works, and the newest. `tests/real_agents` pins both.
const TESTED: [(AgentKind, Version, Version); 5] = [
    (
        AgentKind::Claude,
        Version([2, 1, 274]),
        Version([2, 1, 358]),
    ),
    (AgentKind::Codex, Version([0, 152, 0]), Version([0, 177, 3])),
    (AgentKind::Gemini, Version([0, 61, 0]), Version([0, 72, 0])),
    (
        AgentKind::Opencode,
        Version([1, 18, 10]),
        Version([1, 19, 5]),
    ),
    (AgentKind::Opencode, Version([2, 2, 5]), Version([2, 2, 5])),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version([u32; 3]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fitness {
    Tested,
    /// Older than this, the oldest that is known to work.
    Older(Version),
    /// Newer than this, the newest that was tested.
    Newer(Version),
}

impl Version {
    /// As in "codex-cli 0.177.3" or "opencode v2.2.5-beta". Wordier lines are a wrapper's.
    pub fn find(text: &str) -> Option<Self> {
        let mut lines = Vec::from_iter(text.lines());
        lines.sort_by_key(|line| line.split_whitespace().count());
        let mut words = lines
            .iter()
            .flat_map(|it| it.split(|c: char| !c.is_ascii_digit() && c != '.'));
        words.find_map(|word| {
            let numbers: Option<Vec<u32>> = word.split('.').map(|it| it.parse().ok()).collect();
            Some(Self(numbers?.try_into().ok()?))
        })
    }

    pub fn major(self) -> u32 {
        self.0[0]
    }

    pub fn fitness(self, kind: AgentKind) -> Fitness {
        let lines = || TESTED.iter().filter(|line| line.0 == kind);
        match lines()
            .rfind(|line| line.1.major() <= self.major())
            .or(lines().next())
        {
            Some((_, oldest, _)) if self < *oldest => Fitness::Older(*oldest),
            Some((_, _, newest)) if self > *newest => Fitness::Newer(*newest),
            _ => Fitness::Tested,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

/// Asked once in a process, and only as a part of `step`.
pub fn of(spec: &AgentSpec, step: &Job, cancel: &Cancel) -> Result<Option<Version>> {
    static KNOWN: Mutex<BTreeMap<Vec<String>, Version>> = Mutex::new(BTreeMap::new());
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(version) = known().get(&spec.command) {
        return Ok(Some(*version));
    }
    let mut job = bare_job(spec, &step.cwd, TIMEOUT.min(step.timeout));
    job.argv.push("--version".into());
    (job.owner, job.access, job.sandbox) = (step.owner.clone(), step.access, step.sandbox.clone());
    let version = Version::find(&String::from_utf8_lossy(&capture(job, cancel)?.stdout));
    known().extend(version.map(|it| (spec.command.clone(), it)));
    Ok(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_judged_within_its_own_line() {
        let judged = |kind, text| match Version::find(text).unwrap().fitness(kind) {
            Fitness::Tested => "tested".to_owned(),
            Fitness::Older(oldest) => format!("before {oldest}"),
            Fitness::Newer(newest) => format!("after {newest}"),
        };
        assert_eq!(
            judged(AgentKind::Codex, "codex-cli 0.147.0"),
            "before 0.152.0"
        );
        assert_eq!(judged(AgentKind::Claude, "2.1.300 (Claude Code)"), "tested");
        assert_eq!(judged(AgentKind::Opencode, "0.9.1"), "before 1.18.10");
        assert_eq!(judged(AgentKind::Opencode, "1.20.0"), "after 1.19.5");
        assert_eq!(
            judged(AgentKind::Opencode, "opencode v2.2.5-beta.1"),
            "tested"
        );
        assert_eq!(
            judged(AgentKind::Opencode, "opencode v3.0.0"),
            "after 2.2.5"
        );
        assert_eq!(
            judged(
                AgentKind::Opencode,
                "Now using node v22.3.0\n1.19.5\nnpm notice 10.8.1 -> 11.0.0"
            ),
            "tested"
        );
        assert_eq!(Version::find("opencode2 local"), None);
    }

    #[test]
    fn the_tested_versions_are_those_that_the_tests_pin() {
        let newest = include_str!("../../tests/real_agents/package.json");
        let oldest = include_str!("../../tests/real_agents/oldest/package.json");
        for (_, first, last) in TESTED {
            assert!(newest.contains(&format!("\"{last}\"")));
            assert!(first == last || oldest.contains(&format!("\"{first}\"")));
        }
    }
}
