//! Measures reviewers on the user's own recent commits, most of them with a seeded defect.

mod cases;
mod reviewing;

use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr};

pub use cases::{Case, choose};
use reviewing::{Change, Seat};

use crate::config::dirs;
use crate::git::remove;
use crate::process::Cancel;
use crate::review::{Finding, same_file};
use crate::runner::RepoContext;
use crate::store::Lock;
use crate::task::{Calibration, CaseResult, Policy, SeatResult};
use crate::text::count;

pub struct Run<'a> {
    pub context: &'a RepoContext,
    pub policy: &'a Policy,
    /// The name of the user's folder, which each replay has too.
    pub project: &'a Path,
    pub cancel: &'a Cancel,
}

impl Run<'_> {
    /// Calls `on_case` as each one ends. What was measured is kept if it has to stop early.
    pub fn all(
        &self,
        cases: &[Case],
        seed: u64,
        mut on_case: impl FnMut(&CaseResult),
    ) -> Result<Calibration> {
        let _alone = Lock::wait(&self.context.store.lock_path("calibrate"))?;
        // With what a killed run left there.
        let folder = self.folder()?;
        remove(&folder)?;
        std::fs::create_dir_all(&folder)?;
        let (mut results, mut stopped) = (Vec::new(), None);
        for case in cases {
            let limit = self.policy.budget.day_usd;
            stopped = match self.context.store.spent_today().zip(limit) {
                _ if self.cancel.is_set() => Some("it was interrupted".to_owned()),
                Some((spent, limit)) if spent >= limit => {
                    Some("limits.day_usd is used up".to_owned())
                }
                _ => None,
            };
            if stopped.is_some() {
                break;
            }
            let (result, fatal) = self.one(case)?;
            on_case(&result);
            results.push(result);
            let has_failed = |case: &&CaseResult| case.seats.iter().any(|it| it.raised.is_none());
            let failed = results.iter().rev().take_while(has_failed).count();
            stopped = fatal.or((failed >= self.policy.rules.max_failures as usize)
                .then(|| format!("a reviewer failed in {} running", count(failed, "case"))));
            if stopped.is_some() {
                break;
            }
        }
        remove(&folder)?;
        let seats = self.policy.roles.reviewers().map(|it| it.seat_name());
        Ok(Calibration::of(seats, results, seed, stopped))
    }

    /// Away from the user's checkout, which has the code without the seed. Reviewers see its name.
    fn folder(&self) -> Result<PathBuf> {
        let own = self.policy.worktree.root.file_name().unwrap_or_default();
        Ok(dirs::data()?.join("changes").join(own))
    }

    /// With why no further case should be paid for, if there is a reason.
    fn one(&self, case: &Case) -> Result<(CaseResult, Option<String>)> {
        let folder =
            tempfile::tempdir_in(self.folder()?).wrap_err("cannot make a temporary folder")?;
        let change = Change::replay(self, case, &folder.path().canonicalize()?)?;
        let answers = std::thread::scope(|scope| {
            let seats = self.policy.roles.reviewers().enumerate();
            let threads: Vec<_> = seats
                .map(|(number, policy)| {
                    let seat = Seat {
                        run: self,
                        change: &change,
                        policy,
                        number,
                    };
                    scope.spawn(move || seat.review())
                })
                .collect();
            let joined = threads.into_iter().map(|thread| thread.join());
            joined
                .map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect::<Result<Vec<_>>>()
        })?;
        let blocks = |finding: &&Finding| self.policy.rules.blocking.contains(&finding.severity);
        let counts = |finding: &Finding| {
            case.planted.as_ref().is_none_or(|planted| {
                let in_file = |file: &String| same_file(file, &planted.path.to_string_lossy());
                finding.file.as_ref().is_some_and(in_file)
                    && finding
                        .line
                        .is_some_and(|line| planted.seed.reach().contains(&line))
            })
        };
        let seats =
            (self.policy.roles.reviewers().zip(&answers)).map(|(seat, answer)| SeatResult {
                name: seat.seat_name().to_owned(),
                raised: (answer.report.as_ref().ok())
                    .map(|it| it.findings.iter().filter(blocks).any(counts)),
                failure: answer.report.as_ref().err().cloned(),
                cost_usd: answer.usage.cost_usd,
            });
        let result = CaseResult {
            commit: case.commit.clone(),
            defect: case.planted.as_ref().map(|it| it.seed.defect),
            place: (case.planted.as_ref())
                .map(|it| format!("{}:{}", it.path.display(), it.seed.line)),
            seats: seats.collect(),
        };
        let fatal = answers.into_iter().find(|it| it.is_fatal);
        Ok((result, fatal.and_then(|it| it.report.err())))
    }
}
