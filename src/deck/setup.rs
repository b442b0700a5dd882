//! `init` and `doctor`: getting a repository ready, and saying what is in the way.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use color_eyre::eyre::{Result, WrapErr, bail, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::Deck;
use super::checkup::{machine_checks, sandbox_check};
use super::triggers::{Next, next_run};
use crate::checks::program_of;
use crate::config::{self, Config, Starter, Trigger};
use crate::runner::check_prompts;
use crate::task::Strategy;
use crate::{forge, git};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warning,
    /// Work cannot start or cannot land.
    Problem,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Verdict,
    pub detail: String,
}

impl Check {
    pub(super) fn new(name: &'static str, status: Verdict, detail: impl Into<String>) -> Self {
        Self {
            name,
            status,
            detail: detail.into(),
        }
    }

    pub(super) fn of(name: &'static str, found: Result<String>) -> Self {
        match found {
            Ok(detail) => Self::new(name, Verdict::Ok, detail),
            Err(error) => Self::new(name, Verdict::Problem, format!("{error:#}")),
        }
    }
}

impl Deck {
    /// So that nobody answers questions in vain.
    pub fn check_uninitialised(&self) -> Result<()> {
        let path = self.checkout().join(config::FILE_NAME);
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists and was left as it is; `loopdeck doctor` checks it",
            path.display()
        );
        Ok(())
    }

    /// The remote that the branch which is checked out follows.
    pub fn upstream_remote(&self) -> Option<String> {
        let base = self.default_base().ok()?;
        Some(self.context.repo.upstream(&base, None).ok()??.remote)
    }

    /// Writes a first `loopdeck.toml`, never over one that exists.
    pub fn init(&self, starter: &Starter) -> Result<PathBuf> {
        let path = self.checkout().join(config::FILE_NAME);
        File::create_new(&path)
            .and_then(|mut file| file.write_all(starter.text().as_bytes()))
            .wrap_err_with(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Asks git, gh, workers and the four known agents about themselves. It calls no model, and runs no
    /// gate, setup, trigger or command agent. Only the dashboard can judge its own settings, so
    /// their problems are handed in.
    pub fn doctor(&self, ui_problems: Vec<String>) -> Vec<Check> {
        let mut checks = vec![
            Check::of(
                "git",
                git::check_version().map(|version| format!("version {version}")),
            ),
            Check::of("identity", self.context.repo.identity()),
        ];
        let config = match self.config() {
            Ok(config) => config,
            Err(error) => {
                let lines = format!("{error:#}");
                checks.extend(
                    lines
                        .lines()
                        .map(|line| Check::new("config", Verdict::Problem, line)),
                );
                return checks;
            }
        };
        let base = self.base_to_use(&config);
        let lag = base.as_ref().ok().and_then(|base| self.lag_of(base));
        checks.push(Check::of("base", base));
        checks.extend(lag.map(|lag| Check::new("base", Verdict::Warning, lag.to_string())));
        let files: Vec<_> = config
            .files()
            .iter()
            .map(|file| file.to_string_lossy())
            .collect();
        let files = if files.is_empty() {
            "the defaults; `loopdeck init` writes a file".to_owned()
        } else {
            files.join(", then ")
        };
        checks.push(Check::new("config", Verdict::Ok, files));
        checks.extend(
            ui_problems
                .into_iter()
                .chain(self.unread_config())
                .map(|problem| Check::new("config", Verdict::Warning, problem)),
        );

        let (commands, mut gate_notes) = config.gate();
        gate_notes.extend(config.missing_setup().filter(|it| !gate_notes.contains(it)));
        match config.policy(self.common_dir()) {
            Ok((policy, notes)) => {
                checks.extend(
                    check_prompts(&policy)
                        .err()
                        .map(|error| Check::of("prompt", Err(error))),
                );
                checks.extend(machine_checks(&policy, self.checkout()));
                checks.extend(sandbox_check(&policy));
                let others = notes.into_iter().filter(|note| !gate_notes.contains(note));
                checks.extend(others.map(|note| Check::new("agent", Verdict::Warning, note)));
                if policy.merge.pushes()
                    && let Ok(base) = self.base_to_use(&config)
                {
                    let upstream = self.context.upstream_to_push(&base, &policy.merge);
                    checks.push(Check::of(
                        "remote",
                        upstream.map(|it| format!("landings are pushed to {}", it.name())),
                    ));
                }
                if policy.merge.strategy == Strategy::Pr {
                    checks.push(Check::of(
                        "github",
                        self.can_open_pull_requests(&policy.merge.remote),
                    ));
                }
            }
            Err(error) => checks.push(Check::of("agent", Err(error))),
        }
        checks.extend(commands.iter().map(|command| match config.gate_worker() {
            Some(worker) => Check::new("gate", Verdict::Ok, format!("`{command}` on {worker}")),
            None => self.gate_check(command),
        }));
        checks.extend(
            gate_notes
                .into_iter()
                .map(|note| Check::new("gate", Verdict::Warning, note)),
        );
        checks.extend(
            config
                .triggers()
                .iter()
                .map(|trigger| Check::of("trigger", self.trigger_outlook(trigger))),
        );
        checks
    }

    /// How far `base` is behind its upstream as last fetched, if it is.
    pub fn lag_of(&self, base: &str) -> Option<git::Lag> {
        self.context.repo.lag(base).ok()?
    }

    pub fn unpushed(&self, base: &str) -> usize {
        self.context.repo.unpushed(base).unwrap_or(0)
    }

    pub fn base_to_use(&self, config: &Config) -> Result<String> {
        match config.base() {
            None => self.default_base(),
            Some(base) if self.context.repo.branch_tip(base)?.is_some() => Ok(base.to_owned()),
            Some(base) => bail!("the base {base} is not a local branch; make it, or change `base`"),
        }
    }

    /// Looks for the command's program. Setup may install it, so a missing one is only a warning.
    pub fn gate_check(&self, command: &str) -> Check {
        let program = program_of(command).unwrap_or_default();
        let is_missing = !program.is_empty()
            && which::which_in(program, std::env::var_os("PATH"), self.checkout()).is_err();
        match is_missing {
            true => Check::new(
                "gate",
                Verdict::Warning,
                format!("`{command}`, but {program} was not found"),
            ),
            false => Check::new("gate", Verdict::Ok, format!("`{command}`")),
        }
    }

    fn can_open_pull_requests(&self, remote: &str) -> Result<String> {
        if !remote.contains(['/', ':']) && !self.context.repo.remotes()?.contains_key(remote) {
            bail!("there is no remote {remote} to push to; add it, or change `merge.remote`");
        }
        Ok(format!(
            "pull requests go to {}",
            forge::repository(self.checkout())?
        ))
    }

    fn trigger_outlook(&self, trigger: &Trigger) -> Result<String> {
        let name = &trigger.name;
        let state = self.context.store.trigger_state(name)?;
        Ok(match next_run(trigger, &state, Timestamp::now()) {
            Next::Due => format!("{name} is due; `loopdeck tick` runs it"),
            Next::At(at) => {
                let local = at.to_zoned_datetime(TimeZone::system());
                format!(
                    "{name} is next due on {} at {:02}:{:02}",
                    local.date(),
                    local.hour(),
                    local.minute()
                )
            }
            Next::Ended => {
                format!("{name} has met its goal; `loopdeck tick --now {name}` looks again")
            }
        })
    }
}
