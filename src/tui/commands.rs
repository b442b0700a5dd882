//! What the dashboard asks of the deck, and the words that come back.

use std::collections::BTreeMap;

use color_eyre::eyre::{Result, bail, ensure, eyre};

use crate::deck::{Approve, Deck, Decks, NewTasks, Origin, Rerun, forget, split_id};
use crate::ids::TaskId;
use crate::process::Cancel;
use crate::store::{Comment, CommentKind};
use crate::task::{Amendment, RemedyKind, Row, Status, Task};
use crate::text::{count, listed};

/// The new-task form, as it was filled in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewTask {
    /// The prefix of its repository.
    pub repository: String,
    pub text: Option<String>,
    pub criteria: Vec<String>,
    pub preset: Option<String>,
    pub attempts: Option<u32>,
    pub base: Option<String>,
    pub after: Vec<TaskId>,
    pub on: Option<TaskId>,
    pub priority: Option<i32>,
    pub id: Option<TaskId>,
    pub key: Option<String>,
    pub red_base: bool,
    pub split: bool,
    pub dry_run: bool,
    pub issue: Option<String>,
    pub file: Option<String>,
    pub branch: Option<String>,
    pub paths: Vec<String>,
    pub finding: Option<String>,
}

/// Its ids are the board's, which may name a repository too.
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
        /// Those that are among the reasons.
        comments: Vec<Comment>,
    },
    Undiscard(TaskId),
    /// The id is that of the row which stands for the repository.
    Forget(TaskId),
    Tell {
        id: TaskId,
        text: String,
        whom: Whom,
        then_resume: bool,
    },
    /// Until its form has been read, `change` is the task as it is.
    Edit {
        id: TaskId,
        change: Amendment,
    },
    StartNow(Vec<TaskId>),
    SetCommitMessage {
        id: TaskId,
        text: String,
    },
    /// Saves it and, if it is a question, has it answered.
    Comment {
        id: TaskId,
        comment: Comment,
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

/// Who is given a person's words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Whom {
    MakerAtWork,
    NextMaker,
    Everyone,
}

impl Whom {
    pub const ALL: [Self; 3] = [Self::MakerAtWork, Self::NextMaker, Self::Everyone];

    pub fn name(self) -> &'static str {
        match self {
            Self::MakerAtWork => "the maker at work, now",
            Self::NextMaker => "the next maker",
            Self::Everyone => "all later agents, as a decision",
        }
    }
}

#[derive(Debug, Default)]
pub struct Report {
    pub text: String,
    pub added: Option<Box<Row>>,
    /// The task that can now be taken back.
    pub landed: Option<TaskId>,
    pub answered: Option<Comment>,
    /// For each task of a bulk landing, those that did not land first.
    pub outcomes: Vec<String>,
}

pub type Done = Result<Report, String>;

impl Command {
    /// The tasks whose marks it uses up.
    pub fn tasks(&self) -> Vec<&TaskId> {
        match self {
            Self::Approve { id, .. } => vec![id],
            Self::ApproveAll(all) => all.iter().map(|(id, _)| id).collect(),
            Self::Kill(ids) | Self::StartNow(ids) | Self::Resume { ids, .. } => {
                ids.iter().collect()
            }
            _ => Vec::new(),
        }
    }

    /// Blocks. `holds_quit` is dropped once the rest would go on without the dashboard, or can be lost.
    pub fn carry_out(&self, decks: &Decks, holds_quit: impl Sized) -> Result<Report> {
        let stands = |id: &TaskId, task: Task| format!("{id}: {}", task.summary());
        let text = match self {
            Self::Add(task) => return add(decks, task),
            Self::Approve { id, how } => {
                return land(decks, &[(id.clone(), how.clone())], holds_quit);
            }
            Self::ApproveAll(all) => return land(decks, all, holds_quit),
            Self::Comment { id, comment } => return save(decks, id, comment, holds_quit),
            Self::ApprovePlan { id, text } => {
                on(decks, id, |deck, id| deck.approve_plan(id, Some(text)))?;
                format!("{id}: the plan is approved")
            }
            Self::EditPlan { id, text } => {
                on(decks, id, |deck, id| deck.edit_plan(id, text)).map_err(|error| {
                    match text.trim() {
                        "" => error,
                        _ => eyre!("{error:#}; {}", crate::process::keep_text(text.as_bytes())),
                    }
                })?;
                format!("{id}: the plan is changed, and waits for your approval")
            }
            Self::Undo(id) => format!(
                "{id} is taken back off {}",
                on(decks, id, Deck::undo)?.spec.base
            ),
            Self::Undiscard(id) => {
                format!("Restored {}", stands(id, on(decks, id, Deck::undiscard)?))
            }
            Self::Forget(id) => {
                let checkout = &decks.named(id)?.checkout;
                forget(checkout)?;
                format!("{} is off the list", checkout.display())
            }
            Self::Reject {
                id,
                reasons,
                comments,
            } => {
                on(decks, id, |deck, id| {
                    deck.reject(id, reasons)?;
                    (deck.store())
                        .change_comments(id, |all| all.retain(|it| !comments.contains(it)))
                })?;
                format!("{id} goes back with {}", count(reasons.len(), "reason"))
            }
            Self::Discard { id, lessons } => match on(decks, id, Deck::discard_if_damaged)? {
                Some(told) => told.join("; "),
                None => stands(id, on(decks, id, |deck, id| deck.discard(id, lessons))?),
            },
            Self::Tell {
                id,
                text,
                whom,
                then_resume,
            } => on(decks, id, |deck, own| {
                let mut said = match whom {
                    Whom::Everyone => (deck.decide(own, text))
                        .map(|_| "every later reviewer and maker is given that".to_owned())?,
                    _ => (deck.tell(own, text, *whom == Whom::MakerAtWork)?).in_words("resuming"),
                };
                if *then_resume && deck.task(own)?.status.is_resumable() {
                    deck.resume(own, None, None)?;
                    said = format!("it goes on, and that is for {}", whom.name());
                }
                Ok(format!("{id}: {said}"))
            })?,
            Self::Edit { id, change } => {
                format!("{id}: {}", on(decks, id, |deck, id| deck.edit(id, change))?)
            }
            Self::SetCommitMessage { id, text } => {
                on(decks, id, |deck, id| deck.set_commit_message(id, text))?;
                format!("{id} will land with that message")
            }
            Self::Kill(ids) => match kill(decks, ids)?.as_slice() {
                [] => "It had stopped already".to_owned(),
                stopped => format!("Killed {}; the work is kept", stopped.join(", ")),
            },
            Self::Resume { ids, rounds, note } => {
                on_each(decks, ids, |deck, id| {
                    deck.resume(id, *rounds, note.clone())
                })?;
                format!("Resumed {}", ids.join(", "))
            }
            Self::StartNow(ids) => {
                on_each(decks, ids, Deck::start_now)?;
                format!("Started {}", ids.join(", "))
            }
            Self::Rerun { id, how } => {
                format!(
                    "{id}: round {} runs again",
                    on(decks, id, |deck, id| deck.rerun(id, how))?
                )
            }
            Self::Rescue { id, with } => {
                let offer = on(decks, id, |deck, id| deck.rescue(id, Some(*with)))?;
                format!("{id}: {}", offer.what)
            }
            Self::Choose { id, attempt } => {
                on(decks, id, |deck, id| deck.choose(id, *attempt))?;
                format!("{id} goes on from attempt {attempt}")
            }
            Self::Dismiss {
                id,
                subject,
                reason,
            } => {
                let task = on(decks, id, |deck, id| deck.dismiss(id, subject, reason))?;
                format!("Dismissed {subject}. {}", stands(id, task))
            }
            Self::Restore { id, subject } => {
                let task = on(decks, id, |deck, id| deck.restore(id, subject))?;
                format!("Restored {subject}. {}", stands(id, task))
            }
        };
        Ok(Report {
            text,
            ..Report::default()
        })
    }
}

/// Calls a verb in the task's repository.
pub fn on<T>(
    decks: &Decks,
    id: &TaskId,
    verb: impl FnOnce(&Deck, &TaskId) -> Result<T>,
) -> Result<T> {
    let (deck, own) = decks.find(id)?;
    verb(deck, &own)
}

/// One task's refusal does not keep the others stopped.
fn on_each(
    decks: &Decks,
    ids: &[TaskId],
    verb: impl Fn(&Deck, &TaskId) -> Result<()>,
) -> Result<()> {
    let refusals = ids.iter().filter_map(|id| on(decks, id, &verb).err());
    let refusals: Vec<_> = refusals.map(|error| format!("{error:#}")).collect();
    ensure!(refusals.is_empty(), refusals.join("\n"));
    Ok(())
}

/// A repository's tasks go together, or the first to stop would start the next.
fn kill(decks: &Decks, ids: &[TaskId]) -> Result<Vec<TaskId>> {
    let killed = decks.all.iter().filter_map(|repository| {
        let own = ids
            .iter()
            .map(split_id)
            .filter(|it| it.0 == repository.prefix);
        let own = Some(Vec::from_iter(own.map(|it| it.1))).filter(|it| !it.is_empty())?;
        let stopped = repository.deck.as_ref()?.kill(&own);
        Some(stopped.map(|ids| Vec::from_iter(ids.iter().map(|it| repository.qualified(it)))))
    });
    // All are tried before any error is told.
    Ok(Vec::from_iter(killed)
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .concat())
}

fn save(decks: &Decks, id: &TaskId, comment: &Comment, holds_quit: impl Sized) -> Result<Report> {
    let (deck, own) = decks.find(id)?;
    deck.store()
        .change_comments(&own, |all| comment.put_in(all))?;
    drop(holds_quit);
    if !comment.is_question() || comment.text.is_empty() {
        return Ok(Report::default());
    }
    let Comment { place, text, .. } = comment;
    let side = if place.removed {
        "the removed line "
    } else {
        ""
    };
    let code = place.line.map(|_| format!(" (`{}`)", place.text));
    let question = format!(
        "About {side}{}{}: {text}",
        place.name(),
        code.unwrap_or_default()
    );
    let answer = Some(deck.ask(&own, &question, Some(&place.commit), &Cancel::never())?);
    let answered = Comment {
        kind: CommentKind::Question { answer },
        ..comment.clone()
    };
    deck.store().change_comments(&own, |all| {
        if all.contains(comment) {
            answered.put_in(all);
        }
    })?;
    Ok(Report {
        text: format!("{id}: your question on {} is answered", place.name()),
        answered: Some(answered),
        ..Report::default()
    })
}

fn add(decks: &Decks, task: &NewTask) -> Result<Report> {
    let repository = decks.named(&task.repository)?;
    let (deck, _) = decks.find(&task.repository.as_str().into())?;
    let NewTask {
        text,
        issue,
        file,
        branch,
        finding,
        paths,
        ..
    } = task.clone();
    let paths = Some(Vec::from_iter(paths.into_iter().map(Into::into))).filter(|it| !it.is_empty());
    let origin = match (text, issue, file, branch, paths, finding) {
        (text, None, None, None, None, None) => Origin::Text(text.unwrap_or_default()),
        (None, Some(issue), None, None, None, None) => Origin::Issue(issue),
        (None, None, Some(file), None, None, None) => Origin::File(file.into()),
        (text, None, None, Some(name), None, None) => Origin::Branch { name, text },
        (text, None, None, None, Some(paths), None) => Origin::Paths { paths, text },
        (text, None, None, None, None, Some(name)) => Origin::Finding { name, text },
        _ => bail!(
            "give only one of an issue, a file, a branch, paths and a finding; the first two take no text"
        ),
    };
    let added = deck.add(&NewTasks {
        origin,
        id: task.id.clone(),
        criteria: task.criteria.clone(),
        base: task.base.clone(),
        preset: task.preset.clone(),
        attempts: task.attempts,
        after: task.after.clone(),
        on: task.on.clone(),
        priority: task.priority,
        key: task.key.clone(),
        red_base: task.red_base,
        split: task.split,
        dry_run: task.dry_run,
    })?;
    // As a refusal, so that the form stays up to be sent for good.
    ensure!(
        !task.dry_run,
        "Nothing was added. It would add:\n{}",
        [added.preview, added.notes].concat().join("\n")
    );
    let ids = Vec::from_iter(added.ids.iter().map(|id| repository.qualified(id)));
    let row = added.ids.first().and_then(|id| deck.row(id));
    let what = if ids.is_empty() {
        "nothing".to_owned()
    } else {
        listed(&Vec::from_iter(ids.into_iter().map(String::from)))
    };
    let said = [vec![format!("Added {what}")], added.notes];
    Ok(Report {
        text: said.concat().join("; "),
        added: row.map(|row| {
            Box::new(Row {
                id: repository.qualified(&row.id),
                ..row
            })
        }),
        ..Report::default()
    })
}

/// One task's refusal does not keep the others from landing.
fn land(decks: &Decks, all: &[(TaskId, Approve)], holds_quit: impl Sized) -> Result<Report> {
    let mut queued = BTreeMap::new();
    for repository in &decks.all {
        let own = all
            .iter()
            .filter(|it| split_id(&it.0).0 == repository.prefix);
        let own = Vec::from_iter(own.map(|(id, how)| (split_id(id).1, how.clone())));
        let Some(deck) = repository.deck.as_ref().filter(|_| !own.is_empty()) else {
            continue;
        };
        let notices = Vec::from_iter(
            own.iter()
                .map(|it| deck.task(&it.0).map_or(0, |it| it.notices.len())),
        );
        for (((id, _), notices), result) in own.iter().zip(notices).zip(deck.queue_approvals(&own))
        {
            queued.insert(repository.qualified(id), result.map(|()| notices));
        }
    }
    drop(holds_quit);
    let (mut said, mut refusals, mut last) = (Vec::new(), Vec::new(), None);
    for (id, _) in all {
        let notices = queued
            .remove(id)
            .unwrap_or_else(|| Err(eyre!("there is no task {id}")));
        match notices.and_then(|old| landed(id, &on(decks, id, Deck::await_landing)?, old)) {
            Ok(report) => {
                let _ = on(decks, id, |deck, id| {
                    deck.store().change_comments(id, Vec::clear)
                });
                said.push(report.text);
                last = report.landed.or(last);
            }
            Err(error) => refusals.push(format!("{error:#}")),
        }
    }
    if let ([_], [refusal]) = (all, &refusals[..]) {
        bail!(refusal.clone());
    }
    Ok(Report {
        text: match all {
            [_] => said.concat(),
            _ => format!("{} of {} landed", said.len(), all.len()),
        },
        outcomes: if all.len() > 1 {
            [refusals, said].concat()
        } else {
            Vec::new()
        },
        landed: last,
        ..Report::default()
    })
}

/// Notices after the first `old` came of the landing.
fn landed(id: &TaskId, task: &Task, old: usize) -> Result<Report> {
    let summary = task.summary();
    ensure!(task.status.has_ended(), "{id} did not land: {summary}");
    let notices = task
        .notices
        .iter()
        .skip(old)
        .map(|it| format!("; {}", it.text));
    Ok(Report {
        text: format!("{id}: {summary}{}", notices.collect::<String>()),
        landed: (task.status == Status::Merged && task.pushed_to().is_none())
            .then(|| id.to_owned()),
        ..Report::default()
    })
}
