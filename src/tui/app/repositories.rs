//! What the dashboard knows of each repository that it shows.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use crate::deck::{Decks, split_id};
use crate::ids::TaskId;
use crate::text::count;
use crate::tui::settings::Choices;
use crate::tui::view::Header;

#[derive(Default)]
pub struct Known {
    pub common_dir: PathBuf,
    pub choices: Choices,
    pub forecast_is_partial: bool,
}

#[derive(Default)]
pub struct Repositories {
    /// By the prefix of their tasks' ids. One that has gone is not among them.
    pub all: BTreeMap<String, Known>,
    pub spent: HashMap<String, f64>,
    /// The prefix and the name of the one that the dashboard was opened in.
    pub here: Option<(String, String)>,
    pub is_all: bool,
}

impl Repositories {
    pub fn of(decks: &Decks) -> Self {
        let mut known = Self {
            is_all: decks.is_all,
            ..Self::default()
        };
        for repository in decks.all.iter().filter(|it| it.deck.is_some()) {
            let (prefix, common_dir) = (repository.prefix.clone(), repository.common_dir.clone());
            if decks
                .here
                .as_ref()
                .is_some_and(|it| it.common_dir() == common_dir)
            {
                let name = repository.checkout.file_name().unwrap_or_default();
                known.here = Some((prefix.clone(), name.to_string_lossy().into_owned()));
            }
            known.all.insert(
                prefix,
                Known {
                    common_dir,
                    ..Known::default()
                },
            );
        }
        known
    }

    pub fn of_task(&self, id: &TaskId) -> Option<&Known> {
        self.all.get(split_id(id).0)
    }

    /// The prefix of the one that a new task goes to, unless the person chooses another.
    pub fn nearest(&self, selected: Option<&TaskId>) -> String {
        let selected = selected
            .map(|id| split_id(id).0)
            .filter(|it| self.all.contains_key(*it));
        let here = self.here.as_ref().map(|(prefix, _)| prefix);
        let other = here.or(self.all.keys().next()).map(String::as_str);
        selected.or(other).unwrap_or_default().to_owned()
    }

    pub fn choices(&self, selected: Option<&TaskId>) -> Choices {
        let nearest = self.all.get(&self.nearest(selected));
        nearest.map(|it| it.choices.clone()).unwrap_or_default()
    }

    pub fn header(&self) -> Header {
        let only = self.all.values().next().filter(|_| !self.is_all);
        Header {
            repository: match &self.here {
                Some((_, name)) if !self.is_all => name.clone(),
                _ => count(self.all.len(), "repo"),
            },
            branch: only.and_then(|it| it.choices.branch.clone()),
            spent_today: self.spent.values().copied().reduce(|sum, usd| sum + usd),
            day_limit: only.and_then(|it| it.choices.day_limit),
            behind: only
                .and_then(|it| it.choices.lag.as_ref())
                .map(|it| format!("{} behind {}", it.behind, it.upstream)),
            unpushed: only.map_or(0, |it| it.choices.unpushed),
            forecast_is_partial: self.all.values().any(|it| it.forecast_is_partial),
        }
    }
}
