//! Adds tasks: all of a batch, or none.

use std::collections::{BTreeMap, BTreeSet};

use color_eyre::eyre::{Result, WrapErr, bail, eyre};

use super::{Deck, NewTasks};
use crate::config::Config;
use crate::git;
use crate::ids::TaskId;
use crate::intake::Draft;
use crate::runner::check_prompts;
use crate::store::{Journal, Lock, sweep_environments};
use crate::task::{
    Event, MAX_ATTEMPTS, MAX_TASK_BYTES, Policy, Source, Spec, Status, branch_for, check_id, slug,
};
use crate::text::{count, one_line, truncate};

#[derive(Clone, Debug, Default)]
pub struct Added {
    /// In order; for a key that was used before, the earlier task's.
    pub ids: Vec<TaskId>,
    /// What was chosen for the user, such as the agent and the gate.
    pub notes: Vec<String>,
    /// For a dry run, in place of `ids`: the lines that say what would be added.
    pub preview: Vec<String>,
}

/// A task that has passed every check but those that need the other tasks.
struct Checked {
    spec: Spec,
    named: bool,
    after_keys: Vec<String>,
    criteria: Vec<String>,
    policy: Policy,
}

impl Deck {
    pub fn add(&self, new: &NewTasks) -> Result<Added> {
        git::check_version()?;
        // Before any check: the branch may have merged since, or the issue gone.
        if let Some(id) = new
            .key
            .as_ref()
            .and_then(|key| self.context.store.task_with_key(key))
        {
            let mut added = Added::default();
            if new.dry_run {
                added.preview.push(added_before(&id));
            } else {
                added.ids.push(id);
            }
            return Ok(added);
        }
        let mut added = Added::default();
        let (mut drafts, source, from_strangers) = self.drafts(new, &mut added.notes)?;
        new.apply_to(&mut drafts)?;
        let is_backlog = drafts.iter().any(|draft| draft.is_from_backlog);
        added.notes.extend(self.unread_config());
        let is_batch = drafts.len() > 1;
        let mut check = |draft: Draft| match draft.issue {
            Some(number) => {
                let (read, source) = self.read_issue(&number.to_string())?;
                let criteria = [read.criteria, draft.criteria].concat();
                let draft = Draft {
                    title: read.title,
                    text: read.text,
                    criteria,
                    ..draft
                };
                self.check(draft, &source, true, &mut added.notes)
            }
            None => self.check(draft, &source, from_strangers, &mut added.notes),
        };
        let mut tasks = Vec::new();
        for (number, draft) in (1..).zip(drafts) {
            let entry = match truncate(&draft.title, 40) {
                title if title.is_empty() => format!("nothing was added: task {number}"),
                title => format!("nothing was added: task {number} ({title})"),
            };
            tasks.push(
                check(draft).map_err(|why| if is_batch { why.wrap_err(entry) } else { why })?,
            );
        }

        let lock = || Lock::wait(&self.context.store.lock_path("add"));
        let alone = (!new.dry_run).then(lock).transpose()?;
        let fresh = self.name(&mut tasks)?;
        self.check_order(&tasks)?;
        self.check_parents(&tasks)?;
        let known = fresh.iter().filter(|is_fresh| !**is_fresh).count();
        if is_backlog && known > 0 {
            added
                .notes
                .push(format!("{} had been added before", count(known, "item")));
        }
        if new.dry_run || tasks.is_empty() {
            added.preview = tasks.iter().zip(fresh).flat_map(preview).collect();
            return Ok(added);
        }
        for (task, is_fresh) in tasks.into_iter().zip(fresh) {
            added.ids.push(task.spec.id.clone());
            if is_fresh {
                let id = task.spec.id.clone();
                self.pass_on_environment(&id)?;
                let event = Event::Added {
                    spec: Box::new(task.spec),
                    criteria: task.criteria,
                    policy: Box::new(task.policy),
                };
                Journal::create(&self.context.store, event)
                    .inspect_err(|_| self.context.store.drop_environment(&id))?;
            }
        }
        drop(alone);
        self.remember();
        sweep_environments(&self.context.account()?.environments_dir());
        self.schedule().wrap_err_with(|| {
            format!("added {}, but could not start work", added.ids.join(", "))
        })?;
        Ok(added)
    }

    fn check(
        &self,
        draft: Draft,
        source: &Source,
        from_strangers: bool,
        notes: &mut Vec<String>,
    ) -> Result<Checked> {
        if draft.title.trim().is_empty() {
            bail!("the task is empty: say what is to be done");
        }
        if draft.criteria.iter().any(|criterion| criterion.is_empty()) {
            bail!("a criterion is empty: say what must be true, or leave it out");
        }
        if draft.text.len() > MAX_TASK_BYTES {
            bail!(
                "the task is longer than 1 MiB: put the material in the repository, and name it in the task"
            );
        }
        draft
            .id
            .as_deref()
            .map(check_id)
            .transpose()
            .map_err(|why| eyre!(why))?;
        match (draft.attempts, source) {
            (Some(attempts), _) if !(1..=MAX_ATTEMPTS).contains(&attempts) => {
                bail!("a task has 1 to {MAX_ATTEMPTS} attempts, not {attempts}")
            }
            (Some(2..), Source::Branch { .. } | Source::Paths(_)) => {
                bail!("attempts are made by implementers, and a review of existing work has none")
            }
            _ => {}
        }
        let config = Config::load(self.checkout(), draft.preset.as_deref())?;
        let parent = draft.on.as_ref().and_then(|id| self.row(id));
        let chosen = draft
            .base
            .as_deref()
            .or(parent.as_ref().map(|it| it.base.as_str()));
        let base = self.base_for(chosen.or(config.base()), source)?;
        let (policy, said) = config.policy(self.context.repo.common_dir())?;
        check_prompts(&policy)?;
        let lag = self.lag_of(&base).map(|lag| {
            match lag.ahead == 0 && policy.merge.fetches() && draft.on.is_none() {
                true => format!("{lag}; the task starts from {}", lag.upstream),
                false => lag.to_string(),
            }
        });
        for note in said.into_iter().chain(lag) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        let spec = Spec {
            id: draft
                .id
                .clone()
                .unwrap_or_else(|| slug(&draft.title).into()),
            title: draft.title,
            text: draft.text,
            base,
            source: source.clone(),
            after: draft.after,
            on: draft.on,
            priority: draft.priority,
            key: draft.key,
            red_base: draft.red_base,
            preset: draft.preset,
            attempts: draft.attempts,
            checkout: self.checkout().to_owned(),
            from_strangers,
            history: draft.history,
        };
        Ok(Checked {
            spec,
            named: draft.id.is_some(),
            after_keys: draft.after_keys,
            criteria: draft.criteria,
            policy,
        })
    }

    fn base_for(&self, chosen: Option<&str>, source: &Source) -> Result<String> {
        let repo = &self.context.repo;
        let mut base = chosen.map_or_else(|| repo.default_base(), |base| Ok(base.to_owned()))?;
        if chosen.is_none() && matches!(source, Source::Branch { name, .. } if *name == base) {
            // The user is on the branch to be reviewed, which cannot be its own base.
            let branches = repo.branches()?;
            let usual = ["main", "master", "trunk", "develop"]
                .into_iter()
                .find(|name| branches.iter().any(|branch| branch == name));
            base = usual.map_or(base, str::to_owned);
        }
        let Some(tip) = repo.branch_tip(&base)? else {
            repo.default_base()?;
            let branches: Vec<String> = repo
                .branches()?
                .into_iter()
                .filter(|name| !name.starts_with(&branch_for(&TaskId::default())))
                .take(10)
                .collect();
            bail!(
                "the base {} is not a local branch; there are: {}",
                one_line(&base),
                branches.join(", ")
            );
        };
        match source {
            Source::Branch { name, commit } if repo.is_ancestor(commit, &tip)? => {
                bail!(
                    "{name} has no commit that {base} lacks, so there is nothing to review; --base names another base"
                )
            }
            Source::Paths(paths) => {
                for path in paths {
                    if repo.paths_at(&tip, std::slice::from_ref(path))?.is_empty() {
                        bail!("{base} has no file at {path}; only committed files can be reviewed");
                    }
                }
            }
            _ => {}
        }
        Ok(base)
    }

    /// Gives each task an id of its own, and finds those that it waits for by key.
    /// Says which are new: a known key names its earlier task.
    fn name(&self, tasks: &mut [Checked]) -> Result<Vec<bool>> {
        let (store, repo) = (&self.context.store, &self.context.repo);
        if repo.branch_tip("loopdeck")?.is_some() {
            bail!(
                "a branch named loopdeck leaves git no room for branches under loopdeck/; rename it with `git branch -m`"
            );
        }
        let is_used = |id: &TaskId| -> Result<bool> {
            Ok(store.exists(id) || repo.branch_tip(&branch_for(id))?.is_some())
        };
        let asked_for: BTreeSet<TaskId> = tasks
            .iter()
            .filter(|task| task.named)
            .map(|task| task.spec.id.clone())
            .collect();
        let (mut given, mut keys, mut fresh) = (
            BTreeSet::new(),
            BTreeMap::<String, TaskId>::new(),
            Vec::new(),
        );
        for Checked { spec, named, .. } in &mut *tasks {
            let earlier = spec
                .key
                .as_ref()
                .and_then(|key| keys.get(key).cloned().or_else(|| store.task_with_key(key)));
            fresh.push(earlier.is_none());
            if let Some(id) = earlier {
                spec.id = id;
                continue;
            }
            let (stem, mut number) = (spec.id.clone(), 1);
            while given.contains(&spec.id)
                || !*named && asked_for.contains(&spec.id)
                || is_used(&spec.id)?
            {
                if *named {
                    bail!(
                        "the id {stem} is taken, by a task or by the branch {}; nothing was added",
                        branch_for(&stem)
                    );
                }
                number += 1;
                spec.id = format!("{stem}-{number}").into();
            }
            given.insert(spec.id.clone());
            keys.extend(spec.key.clone().map(|key| (key, spec.id.clone())));
        }
        for task in tasks {
            for key in &task.after_keys {
                let id = keys.get(key).cloned().or_else(|| store.task_with_key(key));
                let gone = || {
                    eyre!(
                        "what {} depends on is gone; nothing was added",
                        task.spec.id
                    )
                };
                task.spec.after.push(id.ok_or_else(gone)?);
            }
        }
        Ok(fresh)
    }

    fn check_parents(&self, tasks: &[Checked]) -> Result<()> {
        for Checked { spec, .. } in tasks {
            let Some(id) = &spec.on else { continue };
            let (stored, new) = (self.row(id), tasks.iter().find(|it| it.spec.id == *id));
            if stored
                .as_ref()
                .is_some_and(|it| it.status == Status::Discarded)
            {
                bail!(
                    "{id} is discarded, so nothing can build on it; `loopdeck restore {id}` brings it back"
                );
            }
            let base = stored
                .map(|it| it.base)
                .or(new.map(|it| it.spec.base.clone()));
            if let Some(base) = base.filter(|it| *it != spec.base) {
                bail!(
                    "{id} lands on {base}, so a task on it cannot land on {}; nothing was added",
                    spec.base
                );
            }
        }
        Ok(())
    }

    fn check_order(&self, tasks: &[Checked]) -> Result<()> {
        let needs = |Checked { spec, .. }: &Checked| {
            Vec::from_iter(spec.after.iter().chain(&spec.on).cloned())
        };
        let mut waiting =
            BTreeMap::from_iter(tasks.iter().map(|it| (it.spec.id.as_str(), needs(it))));
        if let Some(unknown) = waiting
            .values()
            .flatten()
            .find(|id| !waiting.contains_key(id.as_str()) && !self.context.store.exists(id))
        {
            return Err(self.unknown(unknown).wrap_err("nothing was added"));
        }
        // Stored tasks cannot wait for new ones, so a cycle lies within the batch.
        while let Some(free) = waiting
            .iter()
            .find(|(_, after)| after.iter().all(|id| !waiting.contains_key(id.as_str())))
            .map(|(id, _)| *id)
        {
            waiting.remove(free);
        }
        if !waiting.is_empty() {
            bail!(
                "the order is a cycle, so these could never start: {}; nothing was added",
                waiting.into_keys().collect::<Vec<_>>().join(", ")
            );
        }
        Ok(())
    }
}

fn added_before(id: &TaskId) -> String {
    format!("{id}: added before")
}

fn preview((task, is_fresh): (&Checked, bool)) -> Vec<String> {
    let Checked { spec, criteria, .. } = task;
    if !is_fresh {
        return vec![added_before(&spec.id)];
    }
    let mut lines = vec![format!("{}: {}", spec.id, spec.title)];
    if !spec.after.is_empty() {
        lines.push(format!("  after {}", spec.after.join(", ")));
    }
    lines.extend(spec.on.iter().map(|id| format!("  on {id}")));
    if spec.priority != 0 {
        lines.push(format!("  priority {}", spec.priority));
    }
    lines.extend(criteria.iter().map(|it| format!("  - {}", one_line(it))));
    lines
}
