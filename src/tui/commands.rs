//! What the dashboard asks of the deck, and the words that come back.

use color_eyre::eyre::{Result, bail, ensure, eyre};

use crate::deck::{Approve, Deck, NewTasks, Origin, Rerun};
use crate::ids::TaskId;
use crate::task::{RemedyKind, Row, Status, Task};
use crate::text::count;

/// The new-task form, as it was filled in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewTask {
    pub text: Option<String>,
    pub criteria: Vec<String>,
    pub preset: Option<String>,
    pub attempts: Option<u32>,
    pub base: Option<String>,
    pub after: Vec<TaskId>,
    pub issue: Option<String>,
    pub file: Option<String>,
    pub branch: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Add(Box<NewTask>),
    Approve {
        id: TaskId,
        how: Approve,
    },
    /// They join the merge queue in this order.
    ApproveAll(Vec<(TaskId, Approve)>),
    /// `text` is the plan that was asked about.
    ApprovePlan {
        id: TaskId,
        text: String,
    },
    EditPlan {
        id: TaskId,
        text: String,
    },
    Undo(TaskId),
    Reject {
        id: TaskId,
        reasons: Vec<String>,
    },
    Discard {
        id: TaskId,
        lessons: Vec<String>,
    },
    Kill(Vec<TaskId>),
    Resume {
        ids: Vec<TaskId>,
        rounds: Option<u32>,
        note: Option<String>,
    },
    Rerun {
        id: TaskId,
        how: Rerun,
    },
    Rescue {
        id: TaskId,
        with: RemedyKind,
    },
    Decide {
        id: TaskId,
        text: String,
        then_resume: bool,
    },
    Choose {
        id: TaskId,
        attempt: u32,
    },
    /// `subject` is a finding's or a criterion's id.
    Dismiss {
        id: TaskId,
        subject: String,
        reason: String,
    },
    Restore {
        id: TaskId,
        subject: String,
    },
}

#[derive(Debug, Default)]
pub struct Report {
    pub text: String,
    pub added: Option<Box<Row>>,
    /// The task that can now be taken back.
    pub landed: Option<TaskId>,
}

pub type Done = Result<Report, String>;

impl Command {
    /// The tasks whose marks it uses up.
    pub fn tasks(&self) -> Vec<&TaskId> {
        match self {
            Self::Approve { id, .. } => vec![id],
            Self::ApproveAll(all) => all.iter().map(|(id, _)| id).collect(),
            Self::Kill(ids) | Self::Resume { ids, .. } => ids.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Blocks. `holds_quit` is dropped once the rest would go on without the dashboard.
    pub fn carry_out(&self, deck: &Deck, holds_quit: impl Sized) -> Result<Report> {
        let stands = |task: Task| format!("{}: {}", task.id(), task.summary());
        let text = match self {
            Self::Add(task) => return add(deck, task),
            Self::Approve { id, how } => {
                return land(deck, &[(id.clone(), how.clone())], holds_quit);
            }
            Self::ApproveAll(all) => return land(deck, all, holds_quit),
            Self::ApprovePlan { id, text } => {
                deck.approve_plan(id, Some(text))?;
                format!("{id}: the plan is approved")
            }
            Self::EditPlan { id, text } => {
                deck.edit_plan(id, text)
                    .map_err(|error| match text.trim() {
                        "" => error,
                        _ => eyre!("{error:#}; {}", crate::process::keep_text(text.as_bytes())),
                    })?;
                format!("{id}: the plan is changed, and waits for your approval")
            }
            Self::Undo(id) => format!("{id} is taken back off {}", deck.undo(id)?.spec.base),
            Self::Reject { id, reasons } => {
                deck.reject(id, reasons)?;
                format!("{id} goes back with {}", count(reasons.len(), "reason"))
            }
            Self::Discard { id, lessons } => match deck.discard_if_damaged(id)? {
                Some(told) => told.join("; "),
                None => stands(deck.discard(id, lessons)?),
            },
            Self::Kill(ids) => match deck.kill(ids)?.as_slice() {
                [] => "It had stopped already".to_owned(),
                stopped => format!("Killed {}; the work is kept", stopped.join(", ")),
            },
            Self::Resume { ids, rounds, note } => {
                // One task's refusal does not keep the others stopped.
                let refusals = ids
                    .iter()
                    .filter_map(|id| deck.resume(id, *rounds, note.clone()).err());
                let refusals: Vec<_> = refusals.map(|error| format!("{error:#}")).collect();
                ensure!(refusals.is_empty(), refusals.join("\n"));
                format!("Resumed {}", ids.join(", "))
            }
            Self::Rerun { id, how } => format!("{id}: round {} runs again", deck.rerun(id, how)?),
            Self::Rescue { id, with } => {
                let offer = deck.rescue(id, Some(*with))?;
                format!("{id}: {}", offer.what)
            }
            Self::Decide {
                id,
                text,
                then_resume,
            } => {
                if deck.decide(id, text)?.status.is_resumable() && *then_resume {
                    deck.resume(id, None, None)?;
                }
                format!("{id}: every later reviewer and maker is given that")
            }
            Self::Choose { id, attempt } => {
                deck.choose(id, *attempt)?;
                format!("{id} goes on from attempt {attempt}")
            }
            Self::Dismiss {
                id,
                subject,
                reason,
            } => {
                format!(
                    "Dismissed {subject}. {}",
                    stands(deck.dismiss(id, subject, reason)?)
                )
            }
            Self::Restore { id, subject } => {
                format!("Restored {subject}. {}", stands(deck.restore(id, subject)?))
            }
        };
        Ok(Report {
            text,
            ..Report::default()
        })
    }
}

fn add(deck: &Deck, task: &NewTask) -> Result<Report> {
    let NewTask {
        text,
        issue,
        file,
        branch,
        ..
    } = task.clone();
    let origin = match (text, issue, file, branch) {
        (text, None, None, None) => Origin::Text(text.unwrap_or_default()),
        (None, Some(issue), None, None) => Origin::Issue(issue),
        (None, None, Some(file), None) => Origin::File(file.into()),
        (text, None, None, Some(name)) => Origin::Branch { name, text },
        _ => {
            bail!("give one of a task's text, an issue and a file; only a branch goes with a text")
        }
    };
    let added = deck.add(&NewTasks {
        criteria: task.criteria.clone(),
        base: task.base.clone(),
        preset: task.preset.clone(),
        attempts: task.attempts,
        after: task.after.clone(),
        ..NewTasks::of(origin)
    })?;
    let said = [vec![format!("Added {}", added.ids.join(", "))], added.notes];
    Ok(Report {
        text: said.concat().join("; "),
        added: added.ids.first().and_then(|id| deck.row(id)).map(Box::new),
        landed: None,
    })
}

/// One task's refusal does not keep the others from landing.
fn land(deck: &Deck, all: &[(TaskId, Approve)], holds_quit: impl Sized) -> Result<Report> {
    let queue = |(id, how): &(TaskId, Approve)| -> Result<usize> {
        let notices = deck.task(id)?.notices.len();
        deck.queue_approval(id, how)?;
        Ok(notices)
    };
    let queued: Vec<_> = all.iter().map(queue).collect();
    drop(holds_quit);
    let (mut said, mut refusals, mut last) = (Vec::new(), Vec::new(), None);
    for ((id, _), notices) in all.iter().zip(queued) {
        match notices.and_then(|old| landed(&deck.await_landing(id)?, old)) {
            Ok(report) => {
                said.push(report.text);
                last = report.landed.or(last);
            }
            Err(error) => refusals.push(format!("{error:#}")),
        }
    }
    ensure!(refusals.is_empty(), [refusals, said].concat().join("\n"));
    Ok(Report {
        text: said.join("; "),
        added: None,
        landed: last,
    })
}

/// Notices after the first `old` came of the landing.
fn landed(task: &Task, old: usize) -> Result<Report> {
    let (id, summary) = (task.id(), task.summary());
    ensure!(task.status.has_ended(), "{id} did not land: {summary}");
    let notices = task
        .notices
        .iter()
        .skip(old)
        .map(|it| format!("; {}", it.text));
    Ok(Report {
        text: format!("{id}: {summary}{}", notices.collect::<String>()),
        added: None,
        landed: (task.status == Status::Merged).then(|| id.to_owned()),
    })
}
