//! What agents have cost in this repository, a file for each local day.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use color_eyre::eyre::{Result, WrapErr};
use jiff::ZonedDateTime;

use super::{Store, files};
use crate::ids::TaskId;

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

    /// `None` when no agent has reported a cost today.
    pub fn spent_today(&self) -> Option<f64> {
        let ledger = fs::read_to_string(self.todays_ledger()).ok()?;
        let amounts = ledger
            .lines()
            .filter_map(|line| line.split_once(' ')?.0.parse::<f64>().ok());
        amounts.reduce(|sum, usd| sum + usd)
    }
}
