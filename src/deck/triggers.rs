//! `tick`: runs the triggers that are due. Each cycle adds at most one task.

use std::time::Duration;

use color_eyre::eyre::{Report, Result, WrapErr, eyre};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{Deck, NewTasks, Origin, Span, allowed};
use crate::config::{Trigger, TriggerSource};
use crate::ids::TaskId;
use crate::intake::{self, Draft};
use crate::process::{self, Cancel, Captured, Exit, Job};
use crate::scheduler;
use crate::store::{Adding, Lock, TriggerState, stable_hash};
use crate::task::{Status, Task, branch_for};
use crate::text::{count, one_line, truncate};

/// How much of the past a new task is told.
const CYCLES_TOLD: usize = 10;
const FILES_TOLD: usize = 12;

#[derive(Debug, Default)]
pub struct Ticked {
    pub added: Vec<TaskId>,
    pub notes: Vec<String>,
    /// One failure holds up nothing else.
    pub failures: Vec<Report>,
}

/// When a trigger runs next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    Due,
    At(Timestamp),
    Ended,
}

impl Deck {
    /// Learns what became of pull requests, starts what can start, then runs the due triggers; or
    /// only the trigger named by `now`, due or not.
    pub fn tick(&self, now: Option<&str>) -> Ticked {
        let mut ticked = Ticked::default();
        // Each is asked about alone, so that one that cannot be read hides no other.
        let rows = self.rows().unwrap_or_default();
        for row in rows.iter().filter(|row| scheduler::may_have_news(row)) {
            ticked
                .failures
                .extend(self.refresh_pull_request(&row.id, Duration::ZERO).err());
        }
        ticked.failures.extend(self.start_after_pull().err());
        ticked.failures.extend(self.schedule().err());
        let triggers = self.chosen_triggers(now).unwrap_or_else(|error| {
            ticked.failures.push(error);
            Vec::new()
        });
        for trigger in &triggers {
            let ran = self.run_trigger(trigger, now.is_some(), &mut ticked);
            let ran = ran.wrap_err_with(|| format!("the trigger {} added nothing", trigger.name));
            ticked.failures.extend(ran.err());
        }
        ticked
    }

    fn chosen_triggers(&self, name: Option<&str>) -> Result<Vec<Trigger>> {
        let all = self.config()?.triggers().to_vec();
        let Some(name) = name else { return Ok(all) };
        let named = all
            .iter()
            .find(|trigger| trigger.name.eq_ignore_ascii_case(name));
        named.map(|trigger| vec![trigger.clone()]).ok_or_else(|| {
            eyre!(
                "there is no trigger {}; `loopdeck doctor` lists them",
                one_line(name)
            )
        })
    }

    fn run_trigger(&self, trigger: &Trigger, forced: bool, ticked: &mut Ticked) -> Result<()> {
        let (store, name) = (&self.context.store, &trigger.name);
        let Some(_alone) = Lock::try_take(&store.trigger_lock(name))? else {
            if forced {
                ticked
                    .notes
                    .push(format!("{name}: another tick is running it"));
            }
            return Ok(());
        };
        let (mut state, now) = (store.trigger_state(name)?, Timestamp::now());
        if !forced && next_run(trigger, &state, now) != Next::Due {
            return Ok(());
        }
        state.ended_by = None;
        let open = self.open_tasks(&state);
        if open.len() >= trigger.max_open {
            ticked.notes.push(format!(
                "{name}: skipped, because it has {} open: {}",
                count(open.len(), "task"),
                open.join(", ")
            ));
        } else if self.goal_is_met(trigger)? {
            state.ended_by.clone_from(&trigger.until);
            ticked
                .notes
                .push(format!("{name}: ended, because its goal is met"));
        } else {
            let drafts = self.new_drafts(trigger, &state)?;
            if drafts.is_empty() && forced {
                ticked
                    .notes
                    .push(format!("{name}: its command printed no new task"));
            }
            self.add_first(trigger, drafts, &mut state, now, ticked)?;
        }
        state.ran_at = Some(now);
        store.save_trigger_state(name, &state)
    }

    fn open_tasks(&self, state: &TriggerState) -> Vec<String> {
        let rows = state.tasks.iter().filter_map(|id| self.row(id));
        rows.filter(|row| !matches!(row.status, Status::Merged | Status::Discarded))
            .map(|row| format!("{} ({})", row.id, row.status.name()))
            .collect()
    }

    fn goal_is_met(&self, trigger: &Trigger) -> Result<bool> {
        let Some(until) = &trigger.until else {
            return Ok(false);
        };
        let ran = self.run_command(trigger, until)?;
        match ran.exit {
            // From 126 up, the shell says that it could not run the command or that it was killed.
            Exit::Code(code @ 0..126) => Ok(code == 0),
            _ => Err(failure("`until`", &ran)),
        }
    }

    /// What the trigger offers and has not added before, each with its key.
    fn new_drafts(&self, trigger: &Trigger, state: &TriggerState) -> Result<Vec<Draft>> {
        let (store, name) = (&self.context.store, &trigger.name);
        let command = match &trigger.source {
            TriggerSource::Command(command) => command,
            TriggerSource::Task(text) => {
                let (id, key) = self.next_cycle(name, state)?;
                return Ok(vec![Draft {
                    id: Some(id),
                    key: Some(key),
                    ..Draft::from_markdown(None, text)
                }]);
            }
        };
        let ran = self.run_command(trigger, command)?;
        if !ran.exit.success() {
            return Err(failure("`command`", &ran));
        }
        if ran.stdout.trim_ascii().is_empty() {
            return Ok(Vec::new());
        }
        let mut drafts = allowed(intake::read_tasks("its output", &ran.stdout))?;
        for draft in &mut drafts {
            let content = format!("{}\0{}", draft.text, draft.criteria.join("\0"));
            let identity = draft
                .id
                .clone()
                .map(String::from)
                .unwrap_or_else(|| stable_hash(content.as_bytes()));
            draft
                .key
                .get_or_insert_with(|| format!("trigger/{name}/{identity}"));
        }
        drafts.retain(|draft| {
            draft
                .key
                .as_ref()
                .and_then(|key| store.task_with_key(key))
                .is_none()
        });
        Ok(drafts)
    }

    /// The id and the key of a fixed task's next cycle.
    fn next_cycle(&self, name: &str, state: &TriggerState) -> Result<(TaskId, String)> {
        let mut number = state.tasks.len();
        loop {
            number += 1;
            let id = TaskId::from(format!("{name}-{number}"));
            if !self.context.store.exists(&id)
                && self.context.repo.branch_tip(&branch_for(&id))?.is_none()
            {
                return Ok((id, format!("trigger/{name}/{number}")));
            }
        }
    }

    /// A draft that cannot be added is reported, and holds up none of the others.
    fn add_first(
        &self,
        trigger: &Trigger,
        drafts: Vec<Draft>,
        state: &mut TriggerState,
        now: Timestamp,
        ticked: &mut Ticked,
    ) -> Result<()> {
        let history = self.history(state);
        let mut refusal: Option<Report> = None;
        for draft in drafts {
            let key = draft.key.clone().unwrap_or_default();
            let adding = Some(Adding {
                key: key.clone(),
                at: now,
            });
            self.context.store.save_trigger_state(
                &trigger.name,
                &TriggerState {
                    adding,
                    ..state.clone()
                },
            )?;
            let from_strangers =
                matches!(trigger.source, TriggerSource::Command(_)) && !trigger.trusted;
            let drafts = vec![Draft {
                history: history.clone(),
                ..draft
            }];
            let added = self.add(&NewTasks {
                criteria: trigger.criteria.clone(),
                base: trigger.base.clone(),
                preset: trigger.preset.clone(),
                red_base: trigger.red_base,
                ..NewTasks::of(Origin::Drafts {
                    drafts,
                    from_strangers,
                })
            });
            match added {
                Ok(added) => ticked.notes.extend(added.notes),
                Err(error) => refusal = refusal.or(Some(error)),
            }
            // `add` also fails when the task was made but could not be started.
            if let Some(id) = self.context.store.task_with_key(&key) {
                state.tasks.push(id.clone());
                ticked.added.push(id);
                ticked.failures.extend(
                    refusal.map(|error| error.wrap_err(format!("the trigger {}", trigger.name))),
                );
                return Ok(());
            }
        }
        refusal.map_or(Ok(()), Err)
    }

    fn run_command(&self, trigger: &Trigger, command: &str) -> Result<Captured> {
        let mut job = Job::shell(command, self.checkout(), trigger.timeout);
        job.merge_stderr = false;
        job.env
            .push(("LOOPDECK_TRIGGER".into(), trigger.name.clone().into()));
        process::capture(job, &Cancel::never())
    }

    /// What the last cycles did, from the record alone: it holds no maker's words.
    fn history(&self, state: &TriggerState) -> String {
        let recent = &state.tasks[state.tasks.len().saturating_sub(CYCLES_TOLD)..];
        let tasks = recent.iter().filter_map(|id| self.task(id).ok());
        let lines: String = tasks.map(|task| self.account_of(&task)).collect();
        if lines.is_empty() {
            return lines;
        }
        format!(
            "This task is one cycle of a recurring job. Do not repeat the earlier cycles, which were:\n{lines}"
        )
    }

    fn account_of(&self, task: &Task) -> String {
        let (title, summary) = (
            truncate(&one_line(&task.spec.title), 120),
            one_line(&task.summary()),
        );
        let mut account = format!(
            "\n- {} ({}): {title}. {summary}",
            task.id(),
            task.status.label()
        );
        let diff = Span::Whole
            .commits(task)
            .and_then(|it| self.context.repo.diff(&it.from, &it.to));
        if let (Ok(diff), Some(head)) = (diff, &task.head) {
            let files = diff.files.iter().take(FILES_TOLD).map(|file| {
                format!(
                    "{} (+{} -{})",
                    one_line(&file.path),
                    file.added,
                    file.removed
                )
            });
            let more = (diff.files.len() > FILES_TOLD)
                .then(|| format!("{} more", diff.files.len() - FILES_TOLD));
            let files: Vec<String> = files.chain(more).collect();
            if !files.is_empty() {
                account += &format!(
                    "\n  Changed {}; see `git diff {:.12} {:.12}`",
                    files.join(", "),
                    head.merge_base,
                    head.id
                );
            }
        }
        for criterion in task
            .criteria
            .iter()
            .filter(|criterion| criterion.from_rejection)
        {
            account += &format!(
                "\n  A person sent it back: {}",
                truncate(&one_line(&criterion.text), 400)
            );
        }
        account
    }
}

/// Cycles that were missed count as one. So does a trigger's first, and one after the clock has
/// been set back by more than a day, which would otherwise silence it for that long.
pub(super) fn next_run(trigger: &Trigger, state: &TriggerState, now: Timestamp) -> Next {
    if state.ended_by.is_some() && state.ended_by == trigger.until {
        return Next::Ended;
    }
    let Some(ran_at) = state
        .ran_at
        .filter(|at| at.duration_since(now).as_secs() < 24 * 60 * 60)
    else {
        return Next::Due;
    };
    match trigger.schedule.next_after(ran_at, &TimeZone::system()) {
        Some(at) if at <= now => Next::Due,
        Some(at) => Next::At(at),
        None => Next::Ended,
    }
}

fn failure(what: &str, ran: &Captured) -> Report {
    let stderr = String::from_utf8_lossy(&ran.stderr);
    let lines: Vec<&str> = stderr.trim().lines().collect();
    match truncate(
        &one_line(&lines[lines.len().saturating_sub(5)..].join("\n")),
        600,
    ) {
        said if said.is_empty() => eyre!("its {what} {}", ran.exit),
        said => eyre!("its {what} {}: {said}", ran.exit),
    }
}
