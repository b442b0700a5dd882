//! What agents have cost in this repository, a file for each local day.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use color_eyre::eyre::{Result, WrapErr};
use jiff::ZonedDateTime;

use super::{Store, files};
use crate::ids::TaskId;
use crate::task::{StepRecord, Usage};

impl Store {
    fn todays_ledger(&self) -> PathBuf {
        self.root
            .join("spend")
            .join(ZonedDateTime::now().date().to_string())
    }

    pub fn record_spend(&self, id: &TaskId, usd: f64) -> Result<()> {
        let path = self.todays_ledger();
        files::make_parent(&path)
            .and_then(|_| File::options().append(true).create(true).open(&path))
            .and_then(|mut file| file.write_all(format!("{usd} {id}\n").as_bytes()))
            .wrap_err_with(|| format!("cannot append to {}", path.display()))
    }

    fn spending_file(&self, id: &TaskId, step: &StepRecord) -> PathBuf {
        self.step_file(id, &step.kind.file_stem(step.id), "spent")
    }

    /// Keeps what a step has spent so far, in case its runner dies.
    pub fn note_spending(&self, id: &TaskId, step: &StepRecord, usage: Usage, is_in_ledger: bool) {
        if let Ok(bytes) = serde_json::to_vec(&(usage, is_in_ledger)) {
            let _ = files::write_cache(&self.spending_file(id, step), &bytes);
        }
    }

    /// Puts a step's whole cost in the day's ledger.
    pub fn close_spending(&self, id: &TaskId, step: &StepRecord, usage: Usage) -> Result<()> {
        if let Some(usd) = usage.cost_usd {
            self.record_spend(id, usd)?;
            self.note_spending(id, step, usage, true);
        }
        Ok(())
    }

    /// What a step had spent when its runner died. The ledger gets it, once.
    pub fn recover_spending(&self, id: &TaskId, step: &StepRecord) -> Option<Usage> {
        let bytes = fs::read(self.spending_file(id, step)).ok()?;
        let (usage, is_in_ledger): (Usage, bool) = serde_json::from_slice(&bytes).ok()?;
        if !is_in_ledger {
            let _ = self.close_spending(id, step, usage);
        }
        Some(usage)
    }

    /// `None` when no agent has reported a cost today.
    pub fn spent_today(&self) -> Option<f64> {
        let ledger = fs::read_to_string(self.todays_ledger()).ok()?;
        let amounts = ledger
            .lines()
            .filter_map(|line| line.split_once(' ')?.0.parse::<f64>().ok());
        amounts.reduce(|sum, usd| sum + usd)
    }
}
