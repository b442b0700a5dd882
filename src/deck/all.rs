//! Every repository that the user works in, or just one, behind one set of task ids.

use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, bail, eyre};
use jiff::Timestamp;

use super::Deck;
use crate::config::dirs;
use crate::git::Repo;
use crate::ids::TaskId;
use crate::runner::RepoContext;
use crate::store::{Account, KnownRepository, Store};
use crate::task::Row;
use crate::text::one_line;

#[derive(Clone)]
pub struct Repository {
    /// What the ids of its tasks start with: "shop/", or nothing where there is no other.
    pub prefix: String,
    pub checkout: PathBuf,
    pub common_dir: PathBuf,
    /// Absent if it has moved or gone.
    pub deck: Option<Deck>,
}

impl Repository {
    pub fn qualified(&self, id: &TaskId) -> TaskId {
        format!("{}{id}", self.prefix).into()
    }

    /// The one row that stands for it when its tasks cannot be read.
    pub fn missing_row(&self, why: Option<&str>) -> Row {
        let path = one_line(&self.checkout.to_string_lossy());
        let why = why.map_or_else(|| format!("{path} has moved or gone"), str::to_owned);
        Row::missing("", &path, &why, Timestamp::default())
    }

    /// With the ids as the repository has them.
    pub fn rows(&self) -> Vec<Row> {
        match self.deck.as_ref().map(Deck::rows) {
            Some(Ok(rows)) => rows,
            Some(Err(error)) => vec![self.missing_row(Some(&format!("{error:#}")))],
            None => vec![self.missing_row(None)],
        }
    }
}

/// The two parts of a qualified id. No task's own id holds a slash.
pub fn split_id(id: &TaskId) -> (&str, TaskId) {
    let (prefix, own) = id.split_at(id.rfind('/').map_or(0, |at| at + 1));
    (prefix, own.into())
}

#[derive(Clone)]
pub struct Decks {
    pub all: Vec<Repository>,
    /// The one that the command was started in.
    pub here: Option<Deck>,
    pub is_all: bool,
}

impl Decks {
    pub fn one(deck: Deck) -> Self {
        let only = Repository {
            prefix: String::new(),
            checkout: deck.checkout().to_owned(),
            common_dir: deck.common_dir().to_owned(),
            deck: Some(deck.clone()),
        };
        Self {
            all: vec![only],
            here: Some(deck),
            is_all: false,
        }
    }

    /// Those in which a task has been added, and `here`.
    pub fn all(here: Option<Deck>) -> Result<Self> {
        let is_other = |it: &KnownRepository| {
            here.as_ref()
                .is_none_or(|here| here.common_dir() != it.common_dir)
        };
        let known = Account::new(dirs::state()?).repositories()?;
        let mut all = Vec::from_iter(known.into_iter().filter(is_other).map(open));
        all.extend(
            here.clone()
                .into_iter()
                .flat_map(|deck| Self::one(deck).all),
        );
        all.sort_by(|a, b| a.checkout.cmp(&b.checkout));
        let paths = Vec::from_iter(all.iter().map(|it| it.checkout.clone()));
        for repository in &mut all {
            repository.prefix = name_among(&repository.checkout, &paths) + "/";
        }
        Ok(Self {
            all,
            here,
            is_all: true,
        })
    }

    pub fn named(&self, prefix: &str) -> Result<&Repository> {
        let found = self.all.iter().find(|it| it.prefix == prefix);
        found.ok_or_else(|| eyre!("there is no repository yet; go to one, and run `loopdeck add`"))
    }

    /// The deck of a qualified id, and the id there.
    pub fn find(&self, id: &TaskId) -> Result<(&Deck, TaskId)> {
        let (prefix, own) = split_id(id);
        let repository = self.named(prefix)?;
        let deck = repository.deck.as_ref();
        Ok((
            deck.ok_or_else(|| eyre!(repository.missing_row(None).summary))?,
            own,
        ))
    }
}

/// Takes a repository off the list, and touches nothing in it.
pub fn forget(checkout: &Path) -> Result<()> {
    let (account, given) = (Account::new(dirs::state()?), std::path::absolute(checkout)?);
    let path = given.canonicalize().unwrap_or(given);
    match account
        .repositories()?
        .iter()
        .find(|it| it.checkout == path)
    {
        Some(known) => account.forget(&known.common_dir),
        None => bail!(
            "{} is not among your repositories; `loopdeck list --all-repos --json` names them",
            path.display()
        ),
    }
}

fn open(known: KnownRepository) -> Repository {
    let KnownRepository {
        common_dir,
        checkout,
        sha256,
    } = known;
    let store = Store::new(&common_dir);
    let deck = match checkout.is_dir() && store.root().is_dir() {
        true => {
            let files = Some(checkout.clone()).filter(|it| *it != common_dir);
            let repo = Repo::known(common_dir.clone(), files, sha256);
            Some(Deck::of(RepoContext { repo, store }, &checkout))
        }
        false => ([&checkout, &common_dir]
            .into_iter()
            .filter(|it| it.is_dir()))
        .filter_map(|it| Deck::open(it).ok())
        .find(|it| it.common_dir() == common_dir),
    };
    Repository {
        prefix: String::new(),
        checkout,
        common_dir,
        deck,
    }
}

/// As many of its last folders as tell it from the others.
fn name_among(path: &Path, all: &[PathBuf]) -> String {
    let parts = Vec::from_iter(path.iter());
    let ending = |start: usize| PathBuf::from_iter(&parts[start..]);
    let is_unique = |ending: &PathBuf| all.iter().filter(|it| it.ends_with(ending)).count() == 1;
    let name = (0..parts.len()).rev().map(ending).find(is_unique);
    one_line(&name.as_deref().unwrap_or(path).to_string_lossy())
}

impl Deck {
    /// Puts the repository on the user's list. A task is no worse for a failure at that.
    pub fn remember(&self) {
        let common_dir = self.common_dir().to_owned();
        // A linked worktree is often removed, and the main one is what people call the repository.
        let main = common_dir
            .parent()
            .filter(|it| it.join(".git") == common_dir);
        let known = KnownRepository {
            checkout: main.unwrap_or(self.checkout()).to_owned(),
            sha256: self.context.repo.is_sha256(),
            common_dir: common_dir.clone(),
        };
        let _ = self.context.account().and_then(|it| it.remember(&known));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_as_short_as_they_can_be() {
        let all = ["/a/shop", "/b/shop", "/b/blog", "/shop"].map(PathBuf::from);
        let names = all.each_ref().map(|it| name_among(it, &all));
        assert_eq!(names, ["a/shop", "b/shop", "blog", "/shop"]);
        assert_eq!(split_id(&"a/shop/one".into()), ("a/shop/", "one".into()));
    }
}
