//! Measuring the configured reviewers on seeded defects.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, bail, eyre};

use super::Deck;
use crate::calibrate::{self, Case, Run};
use crate::config::Config;
use crate::process::Cancel;
use crate::runner::check_prompts;
use crate::store::write_atomically;
use crate::task::{Calibration, CaseResult, Policy};

/// A calibration that has cost nothing yet.
pub struct CalibrationPlan {
    pub policy: Policy,
    pub cases: Vec<Case>,
    pub seed: u64,
    pub notes: Vec<String>,
}

impl Deck {
    pub fn plan_calibration(
        &self,
        cases: Option<usize>,
        preset: Option<&str>,
        seed: Option<u64>,
    ) -> Result<CalibrationPlan> {
        crate::git::check_version()?;
        let (repo, config) = (&self.context.repo, Config::load(self.checkout(), preset)?);
        let (policy, notes) = config.policy(repo.common_dir())?;
        check_prompts(&policy)?;
        let spent = self.context.store.spent_today().unwrap_or(0.0);
        if policy.budget.day_usd.is_some_and(|limit| spent >= limit) {
            bail!("limits.day_usd is used up for today; raise it, or calibrate tomorrow");
        }
        let is_of_a_seat = |note: &String| {
            let mut seats = policy.roles.reviewers();
            seats.any(|it| note.contains(&format!("enforced for {},", it.agent.name)))
        };
        let tip = config
            .base()
            .map_or_else(|| repo.resolve("HEAD"), |base| repo.branch_tip(base))?;
        let tip = tip.ok_or_else(|| {
            eyre!(
                "there is too little history to calibrate: {} has no commit",
                config.base().unwrap_or("this branch")
            )
        })?;
        let seed = seed.unwrap_or_else(|| RandomState::new().hash_one(0) % 1_000_000);
        Ok(CalibrationPlan {
            cases: calibrate::choose(repo, &tip, cases, seed)?,
            // The others are about gates, worktrees and makers, which it does not use.
            notes: notes.into_iter().filter(is_of_a_seat).collect(),
            policy,
            seed,
        })
    }

    /// A whole run is kept for `stats`.
    pub fn calibrate(
        &self,
        plan: &CalibrationPlan,
        cancel: &Cancel,
        on_case: impl FnMut(&CaseResult),
    ) -> Result<Calibration> {
        let run = Run {
            context: &self.context,
            policy: &plan.policy,
            project: Path::new(self.checkout().file_name().unwrap_or("project".as_ref())),
            cancel,
        };
        let measured = run.all(&plan.cases, plan.seed, on_case)?;
        if measured.stopped.is_none() && measured.panel.seeded > 0 {
            write_atomically(&self.calibration_file(), &serde_json::to_vec(&measured)?)?;
        }
        Ok(measured)
    }

    pub(super) fn last_calibration(&self) -> Option<Calibration> {
        serde_json::from_slice(&std::fs::read(self.calibration_file()).ok()?).ok()
    }

    fn calibration_file(&self) -> PathBuf {
        self.context.store.root().join("calibration.json")
    }
}
