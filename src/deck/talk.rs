//! Talking to a task's agents, and working in their place.

use color_eyre::eyre::{Result, bail, eyre};

use super::{Deck, allowed};
use crate::config::Config;
use crate::ids::TaskId;
use crate::process::{self, Cancel, ProcessId};
use crate::runner::Question;
use crate::store::Lock;
use crate::task::{Commit, Event, Status, Task, checked_text};

/// Who gets a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Told {
    Answer,
    MakerAtWork,
    NextMaker,
    /// The next one, but none is due until the task is resumed.
    NobodyYet,
}

impl Told {
    /// `resume` is how to do that.
    pub fn in_words(self, resume: &str) -> String {
        match self {
            Self::Answer => "it goes on with your answer".to_owned(),
            Self::MakerAtWork => "the maker at work is given that".to_owned(),
            Self::NextMaker => "the next maker is given that".to_owned(),
            Self::NobodyYet => format!("the next maker is given that, once {resume} sends it on"),
        }
    }
}

impl Deck {
    pub fn tell(&self, id: &TaskId, text: &str, now: bool) -> Result<Told> {
        let (mut journal, mut told) = (self.journal(id)?, Told::Answer);
        let is_edited = self.with_hand_edits(journal.task().clone()).has_hand_edits;
        journal.transact(|task| {
            let events = allowed(task.decide_tell(text, now))?;
            told = match task.status.is_busy() {
                _ if task.question().is_some() => return Ok(Vec::new()),
                true if now && task.has_maker_at_work() => Told::MakerAtWork,
                true => Told::NextMaker,
                false if task.waits_with_plan() || is_edited => Told::NextMaker,
                false => Told::NobodyYet,
            };
            Ok(events)
        })?;
        match (told, journal.task().runner) {
            (Told::Answer, _) => self.steer(id, |task| allowed(task.decide_tell(text, now)))?,
            (Told::MakerAtWork, Some(runner)) => ProcessId {
                pid: runner.pid,
                started: runner.started,
            }
            .nudge(),
            _ => {}
        }
        Ok(told)
    }

    /// The answer to a question about `commit`, or else about the change as it is now.
    pub fn ask(
        &self,
        id: &TaskId,
        text: &str,
        commit: Option<&str>,
        cancel: &Cancel,
    ) -> Result<String> {
        let task = self.task(id)?;
        let text = allowed(checked_text("a question", text))?;
        let head = self.live(&task, None)?.or(task.head.clone());
        let named = task.commits().find(|it| Some(it.id.as_str()) == commit);
        let has_change = |it: &&Commit| it.id != it.merge_base || !task.rounds.is_empty();
        let Some(commit) = named.or(head.as_ref()).filter(has_change) else {
            bail!("{id} has no change to ask about yet");
        };
        let config = Config::load(
            &self.context.checkout_of(&task),
            task.spec.preset.as_deref(),
        )?;
        let question = Question {
            text: &text,
            commit,
            seat: &config.asked(&task.policy.roles.review)?,
            budget: config.budget(),
        };
        self.context.answer(&task, &question, cancel)
    }

    /// Stops the loop, and gives the terminal to the maker's program until the person leaves it.
    /// True if the task then went on, with edits to gate and review.
    pub fn take_over(&self, id: &TaskId, say: impl Fn(&str)) -> Result<bool> {
        let task = self.task(id)?;
        allowed(task.check_can_take_over())?;
        self.reconfigured(&task)?;
        // Others try the lock only while they hold the journal's, so none is taken for a person.
        let mut held = None;
        self.journal(id)?.transact(|_| {
            held = Some(self.lock_against_takeover(id)?);
            Ok(Vec::new())
        })?;
        self.kill(std::slice::from_ref(id))?;
        let mut journal = self.journal(id)?;
        allowed(journal.task().check_steerable())?;
        let (job, is_agent) = self.context.take_over(&mut journal)?;
        say(&match is_agent {
            true => format!("You have taken {id} over. Leave the agent to hand it back."),
            false => format!(
                "You have taken {id} over. Its maker has no program for people, so this is your shell; `exit` hands it back.\nThe task and its open findings are in $LOOPDECK_BRIEF."
            ),
        });
        // However the program ends, what it left is work.
        let ran = process::attend(&job);
        let has_work = !self.context.is_left_as_it_was(journal.task())?;
        if !has_work {
            journal.transact(|_| Ok(vec![Event::HandedBack]))?;
        }
        drop(held);
        ran.map_err(|error| {
            eyre!("{error:#}; {id} is stopped, and `loopdeck resume {id}` goes on")
        })?;
        if !has_work {
            return Ok(false);
        }
        self.steer(id, |task| {
            allowed(task.check_steerable())?;
            let resumed = Event::Resumed {
                rounds: None,
                note: None,
            };
            Ok(Vec::from_iter(
                (task.status != Status::Queued).then_some(resumed),
            ))
        })?;
        Ok(true)
    }

    /// Nothing may start or remove the worktree that a person is working in.
    pub(super) fn lock_against_takeover(&self, id: &TaskId) -> Result<Lock> {
        let held = Lock::try_take(&self.context.store.takeover_lock(id))?;
        held.ok_or_else(|| {
            eyre!("{id} is taken over; leave the program that `loopdeck takeover` opened first")
        })
    }

    /// With what its worktree holds, if it is ready and that is more than its commit.
    pub fn with_hand_edits(&self, mut task: Task) -> Task {
        task.has_hand_edits =
            task.status == Status::Ready && self.context.is_edited(&task).unwrap_or(false);
        task
    }
}
