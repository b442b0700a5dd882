//! Where new tasks come from.

use std::path::{Component, Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr, bail, eyre};

use super::{Deck, allowed};
use crate::forge;
use crate::ids::TaskId;
use crate::intake::{self, Draft};
use crate::task::{Round, Source, Status};
use crate::text::one_line;

#[derive(Clone, Debug)]
pub enum Origin {
    Text(String),
    File(PathBuf),
    /// The content of a task file.
    Stdin(Vec<u8>),
    /// A number or an address.
    Issue(String),
    /// Existing work, and what it is meant to do.
    Branch {
        name: String,
        text: Option<String>,
    },
    Paths {
        paths: Vec<PathBuf>,
        text: Option<String>,
    },
    /// "ID:F3", and more to say about it.
    Finding {
        name: String,
        text: Option<String>,
    },
    Drafts {
        drafts: Vec<Draft>,
        from_strangers: bool,
    },
}

/// Where tasks come from, and what applies to each of them.
#[derive(Clone, Debug)]
pub struct NewTasks {
    pub origin: Origin,
    pub id: Option<TaskId>,
    pub criteria: Vec<String>,
    pub base: Option<String>,
    pub preset: Option<String>,
    pub attempts: Option<u32>,
    pub after: Vec<TaskId>,
    pub priority: Option<i32>,
    pub key: Option<String>,
    pub red_base: bool,
}

impl NewTasks {
    pub fn of(origin: Origin) -> Self {
        Self {
            origin,
            id: None,
            criteria: Vec::new(),
            base: None,
            preset: None,
            attempts: None,
            after: Vec::new(),
            priority: None,
            key: None,
            red_base: false,
        }
    }

    pub(super) fn apply_to(&self, drafts: &mut [Draft]) -> Result<()> {
        let several = drafts.len() > 1;
        if several && self.id.is_some() {
            bail!(
                "--id names one task, and there are {}; give each its id in the file",
                drafts.len()
            );
        }
        let mut names: Vec<String> = Vec::new();
        for draft in drafts {
            draft.id = self.id.clone().or(draft.id.take());
            draft.criteria.extend(
                self.criteria
                    .iter()
                    .map(|criterion| criterion.trim().to_owned()),
            );
            draft.base = self.base.clone().or(draft.base.take());
            draft.preset = self.preset.clone().or(draft.preset.take());
            draft.attempts = self.attempts.or(draft.attempts);
            draft.after.extend(self.after.iter().cloned());
            draft.priority = self.priority.unwrap_or(draft.priority);
            draft.red_base |= self.red_base;
            if let Some(key) = &self.key {
                draft.key = Some(if several {
                    // By name, not by place: the file may gain entries before it is added again.
                    let issue = draft.issue.map(|number| format!("issue {number}"));
                    let name = draft
                        .key
                        .take()
                        .or(draft.id.clone().map(String::from))
                        .or(issue)
                        .unwrap_or(draft.title.clone());
                    names.push(name.clone());
                    format!(
                        "{key}#{name}#{}",
                        names.iter().filter(|known| **known == name).count()
                    )
                } else {
                    key.clone()
                });
            }
        }
        Ok(())
    }
}

impl Deck {
    /// It starts once the code that the finding is about has landed, and is added only once.
    fn draft_of_finding(
        &self,
        name: &str,
        more: Option<&str>,
    ) -> Result<(Vec<Draft>, Source, bool)> {
        let Some((id, finding)) = name.rsplit_once(':') else {
            bail!("name the finding as ID:FINDING, such as add-retry:F3");
        };
        let task = self.task(&id.trim().into())?;
        let (id, number) = (task.id(), finding.trim().to_ascii_uppercase().parse().ok());
        let Some(found) = number.and_then(|it| task.finding(it)) else {
            bail!(
                "{id} has no finding {}; `loopdeck show {id}` lists them",
                one_line(finding)
            );
        };
        if task.status == Status::Discarded {
            bail!(
                "{id} is discarded, so the code that {} is about will never land",
                found.id
            );
        }
        let mut reviews = task.rounds.iter().rev().filter_map(Round::review);
        let review = reviews.find(|it| it.findings.iter().any(|it| it.id == found.id));
        let place = found.finding.place().map(|it| format!(" at {it}"));
        let origin = format!(
            "A reviewer raised this{}, in the change \"{}\". Check that it still holds, and mend it.",
            place.unwrap_or_default(),
            task.spec.title
        );
        let title = Some(one_line(&found.finding.title));
        let parts = [
            title,
            review.and_then(|it| it.full_detail(found)),
            Some(origin),
            more.map(str::to_owned),
        ];
        let draft = Draft {
            base: Some(task.spec.base.clone()),
            after: Vec::from_iter((task.status != Status::Merged).then(|| id.clone())),
            key: Some(format!("finding {id}:{}", found.id)),
            ..Draft::from_text(&Vec::from_iter(parts.into_iter().flatten()).join("\n\n"))
        };
        Ok((vec![draft], Source::Text, task.spec.from_strangers))
    }

    /// The tasks, their source, and whether strangers wrote them.
    pub(super) fn drafts(&self, origin: &Origin) -> Result<(Vec<Draft>, Source, bool)> {
        let described = |text: &Option<String>, otherwise: String| {
            vec![Draft::from_text(text.as_ref().unwrap_or(&otherwise))]
        };
        Ok(match origin {
            Origin::Text(text) => (vec![Draft::from_text(text)], Source::Text, false),
            Origin::Finding { name, text } => return self.draft_of_finding(name, text.as_deref()),
            Origin::Drafts {
                drafts,
                from_strangers,
            } => (drafts.clone(), Source::Text, *from_strangers),
            Origin::Stdin(bytes) => (
                allowed(intake::read_tasks("stdin", bytes))?,
                Source::Text,
                false,
            ),
            Origin::File(path) => {
                let bytes = std::fs::read(self.cwd.join(path))
                    .wrap_err_with(|| format!("cannot read {}", path.display()))?;
                (
                    allowed(intake::read_tasks(&path.to_string_lossy(), &bytes))?,
                    Source::Text,
                    false,
                )
            }
            Origin::Issue(which) => {
                let (draft, source) = self.read_issue(which)?;
                (vec![draft], source, true)
            }
            Origin::Branch { name, text } => {
                let repo = &self.context.repo;
                let commit = repo
                    .branch_tip(name)?
                    .map_or_else(|| repo.resolve(name), |tip| Ok(Some(tip)))?;
                let commit =
                    commit.ok_or_else(|| eyre!("there is no branch {}", one_line(name)))?;
                (
                    described(text, format!("Review {name}")),
                    Source::Branch {
                        name: name.clone(),
                        commit,
                    },
                    false,
                )
            }
            Origin::Paths { paths, text } => {
                let paths = paths
                    .iter()
                    .map(|path| self.in_repository(path))
                    .collect::<Result<Vec<_>>>()?;
                (
                    described(text, format!("Review {}", paths.join(", "))),
                    Source::Paths(paths),
                    false,
                )
            }
        })
    }

    pub(super) fn read_issue(&self, which: &str) -> Result<(Draft, Source)> {
        let issue = forge::issue(self.checkout(), which)?;
        let draft = Draft::from_markdown(Some(&issue.title), &issue.body);
        Ok((draft, Source::Issue { url: issue.url }))
    }

    /// The path from the repository's root.
    fn in_repository(&self, path: &Path) -> Result<String> {
        let mut whole = PathBuf::new();
        for part in self.cwd.canonicalize()?.join(path).components() {
            match part {
                Component::ParentDir => drop(whole.pop()),
                part => whole.push(part),
            }
        }
        let inside = whole
            .strip_prefix(self.checkout())
            .map_err(|_| eyre!("{} is outside the repository", path.display()))?;
        Ok(if inside.as_os_str().is_empty() {
            ".".to_owned()
        } else {
            inside.to_string_lossy().into_owned()
        })
    }
}
