//! What the user's git config says about them and their remotes.

use std::collections::BTreeMap;

use color_eyre::eyre::{Result, bail};

use super::Repo;

impl Repo {
    /// Each remote's address, by its name.
    pub fn remotes(&self) -> Result<BTreeMap<String, String>> {
        let listed = self
            .git()
            .args(["config", "--get-regexp", r"^remote\..*\.url$"])
            .answer()?;
        let listed = listed.unwrap_or_default();
        let remotes = listed.lines().filter_map(|line| {
            let (name, url) = line.strip_prefix("remote.")?.split_once(".url ")?;
            Some((name.to_owned(), url.to_owned()))
        });
        Ok(remotes.collect())
    }

    /// The name and address that landed commits will carry.
    pub fn identity(&self) -> Result<String> {
        let said = self.git().args(["var", "GIT_COMMITTER_IDENT"]).line();
        match said
            .as_deref()
            .map(|ident| ident.split_inclusive('>').next())
        {
            Ok(Some(who)) => Ok(who.to_owned()),
            _ => bail!(
                "git does not know who you are, so nothing can land; set user.name and user.email with `git config`"
            ),
        }
    }
}
