//! Where new tasks come from.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr, bail, eyre};

use super::{Deck, allowed};
use crate::forge;
use crate::ids::TaskId;
use crate::intake::{self, Backlog, Draft};
use crate::task::{Round, Source, Status};
use crate::text::one_line;

#[derive(Clone, Debug)]
pub enum Origin {
    Text(String),
    /// A task file or a folder of them, with "#TAG" after it for one of Task Master's tags.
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
    /// Each open item of a Markdown list is a task.
    pub split: bool,
    pub dry_run: bool,
    pub id: Option<TaskId>,
    pub criteria: Vec<String>,
    pub base: Option<String>,
    pub preset: Option<String>,
    pub attempts: Option<u32>,
    pub after: Vec<TaskId>,
    pub on: Option<TaskId>,
    pub priority: Option<i32>,
    pub key: Option<String>,
    pub red_base: bool,
}

impl NewTasks {
    pub fn of(origin: Origin) -> Self {
        Self {
            origin,
            split: false,
            dry_run: false,
            id: None,
            criteria: Vec::new(),
            base: None,
            preset: None,
            attempts: None,
            after: Vec::new(),
            on: None,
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
            draft.on = self.on.clone().or(draft.on.take());
            draft.priority = self.priority.unwrap_or(draft.priority);
            draft.red_base |= self.red_base;
            if let Some(key) = self.key.as_ref().filter(|_| !draft.is_from_backlog) {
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
            "A reviewer raised this{}, in the change \"{}\". The code may have changed since.",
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
    pub(super) fn drafts(
        &self,
        new: &NewTasks,
        notes: &mut Vec<String>,
    ) -> Result<(Vec<Draft>, Source, bool)> {
        let described = |text: &Option<String>, otherwise: String| {
            vec![Draft::from_text(text.as_ref().unwrap_or(&otherwise))]
        };
        if new.split && !matches!(new.origin, Origin::File(_) | Origin::Stdin(_)) {
            bail!("only a file can be split into tasks");
        }
        Ok(match &new.origin {
            Origin::Text(text) => (vec![Draft::from_text(text)], Source::Text, false),
            Origin::Finding { name, text } => return self.draft_of_finding(name, text.as_deref()),
            Origin::Drafts {
                drafts,
                from_strangers,
            } => (drafts.clone(), Source::Text, *from_strangers),
            Origin::Stdin(bytes) => {
                let drafts = match allowed(Backlog::read("stdin", bytes, new.split, None))? {
                    Some(backlog) => self.plan("stdin", &backlog, None, new, notes)?,
                    None => plain_tasks("stdin", bytes, notes)?,
                };
                (drafts, Source::Text, false)
            }
            Origin::File(path) => (self.read_path(path, new, notes)?, Source::Text, false),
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

    fn read_path(
        &self,
        path: &Path,
        new: &NewTasks,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Draft>> {
        let typed = path.to_string_lossy();
        let (name, tag, path) = match typed.rsplit_once('#') {
            Some((name, tag)) if !self.cwd.join(path).exists() && self.cwd.join(name).exists() => {
                (name, Some(tag), self.cwd.join(name))
            }
            _ => (&*typed, None, self.cwd.join(path)),
        };
        // A pipe has no place by which to know it again.
        let real = path
            .canonicalize()
            .ok()
            .filter(|it| it.is_file() || it.is_dir());
        let (chosen, folder) = if path.is_dir() {
            (None, real.as_deref())
        } else {
            let bytes = read_file(name, &path)?;
            match allowed(Backlog::read(name, &bytes, new.split, tag))? {
                None => return plain_tasks(name, &bytes, notes),
                Some(backlog) if backlog.in_folder.is_none() => {
                    return self.plan(name, &backlog, real, new, notes);
                }
                chosen => (chosen, real.as_deref().and_then(Path::parent)),
            }
        };
        let files = folder.map(task_files).unwrap_or_default();
        let Some(backlog) = Backlog::of_files(chosen, files, tag) else {
            bail!(
                "{} is a folder with no task file of Backlog.md or Task Master; name one file",
                one_line(&typed)
            );
        };
        let place = folder
            .zip(backlog.in_folder)
            .map(|(folder, file)| folder.join(file));
        self.plan(name, &backlog, place, new, notes)
    }

    /// A backlog is known again by `--key`, or else by its place, which is the same in every checkout.
    fn plan(
        &self,
        name: &str,
        backlog: &Backlog,
        place: Option<PathBuf>,
        new: &NewTasks,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Draft>> {
        let place = place.unwrap_or_default();
        let inside = place.strip_prefix(self.checkout()).ok();
        let place = inside.unwrap_or(&place).to_string_lossy();
        let earlier = |key: &str| {
            let task = self.task(&self.context.store.task_with_key(key)?);
            Some(task.map(|it| it.spec.text.clone()).unwrap_or_default())
        };
        let (mut drafts, said) = backlog
            .plan(new.key.as_deref().unwrap_or(&place), earlier)
            .map_err(|why| eyre!("{}: {}; nothing was added", one_line(name), one_line(&why)))?;
        notes.extend(said.iter().map(|it| one_line(it)));
        // An item often refers to the others, or to a design that is kept beside them.
        for draft in drafts.iter_mut().filter(|_| inside.is_some()) {
            draft.text += &format!(
                "\n\nThis task is from the backlog in ./{place}, whose other items are not part of it."
            );
        }
        Ok(drafts)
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

fn plain_tasks(name: &str, bytes: &[u8], notes: &mut Vec<String>) -> Result<Vec<Draft>> {
    let drafts = allowed(intake::read_tasks(name, bytes))?;
    notes.extend(intake::split_hint(name, bytes));
    Ok(drafts)
}

fn read_file(name: &str, path: &Path) -> Result<Vec<u8>> {
    let failed = || format!("cannot read {}", one_line(name));
    let file = File::open(path).wrap_err_with(failed)?;
    allowed(intake::check_size(
        name,
        file.metadata().wrap_err_with(failed)?.len(),
    ))?;
    // A pipe or a device does not know its length.
    let (mut file, mut bytes) = (file.take(intake::MAX_FILE_BYTES + 1), Vec::new());
    file.read_to_end(&mut bytes).wrap_err_with(failed)?;
    Ok(bytes)
}

/// The backlogs in a folder's files, and in the folder to which Backlog.md moves what is done.
fn task_files(folder: &Path) -> Vec<Backlog> {
    let folders = [folder.to_owned(), folder.with_file_name("completed")];
    let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.retain(|it| it.is_file() && it.extension().is_some_and(|it| it == "md" || it == "txt"));
    paths.sort();
    paths.dedup();
    let read = |path: &PathBuf| {
        let name = path.to_string_lossy();
        Backlog::read(&name, &read_file(&name, path).ok()?, false, None).ok()?
    };
    paths.iter().filter_map(read).collect()
}
