//! The selected task, and how it is being looked at.

use std::path::PathBuf;

use crate::deck::{Comparison, split_id};
use crate::ids::StepId;
use crate::review::FindingStatus;
use crate::store::{Place, Store};
use crate::task::{Commit, Round, Row, Status, StepRecord, Task};
use crate::tui::diff::{Comment, DiffView, FindingMark, Marks, Source, Wake};
use crate::tui::log::LogView;
use crate::tui::view::Pane;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tab {
    Rounds,
    Findings,
    Criteria,
    Diff,
    Log,
    Task,
}

impl Tab {
    pub const ALL: [Self; 6] = [
        Self::Rounds,
        Self::Findings,
        Self::Criteria,
        Self::Diff,
        Self::Log,
        Self::Task,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Rounds => "Rounds",
            Self::Findings => "Findings",
            Self::Criteria => "Criteria",
            Self::Diff => "Diff",
            Self::Log => "Log",
            Self::Task => "Task",
        }
    }

    pub fn step(self, by: isize) -> Self {
        Self::ALL[(self as isize + by).rem_euclid(Self::ALL.len() as isize) as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Whole,
    Round,
    SinceRejection,
}

/// A place in [`Task::rounds`] or [`Task::superseded`], or an attempt that is not the chosen one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Viewed {
    Current(usize),
    Superseded(usize),
    Attempt(u32),
}

pub struct OpenDiff {
    pub view: DiffView,
    /// The task has another commit by now. What is being read is never swapped unasked.
    pub outdated: bool,
    /// It shows, or has shown, work that is in no commit yet, and goes on changing with it.
    pub follows: bool,
    /// Something of it has loaded, and been drawn since.
    pub arrived: bool,
    pub seen: bool,
    /// The screen is too small to show any of it.
    pub no_room: bool,
    pub searching: bool,
    /// The criterion whose evidence is next.
    pub evidence: usize,
}

pub struct Detail {
    pub task: Task,
    common_dir: PathBuf,
    /// What its worktree holds beyond its head.
    live: Option<Commit>,
    /// `None` follows the latest round, or step.
    viewed: Option<Viewed>,
    /// The task as it is in the attempt that is viewed.
    attempt: Option<Task>,
    step: Option<StepId>,
    pub scope: Scope,
    pub prompt: bool,
    pub panes: [Pane; Tab::ALL.len()],
    pub diff: Option<OpenDiff>,
    pub log: Option<LogView>,
}

impl Detail {
    pub fn new(task: Task, common_dir: PathBuf) -> Self {
        Self {
            task,
            common_dir,
            live: None,
            viewed: None,
            attempt: None,
            step: None,
            scope: Scope::Whole,
            prompt: false,
            panes: Default::default(),
            diff: None,
            log: None,
        }
    }

    pub fn update(&mut self, task: Task) {
        if task.superseded.len() != self.task.superseded.len() || task.attempt != self.task.attempt
        {
            self.viewed = None;
        }
        self.live
            .take_if(|_| task.head != self.task.head || task.status.has_ended());
        self.task = task;
        self.task.has_hand_edits = self.task.status == Status::Ready && self.live.is_some();
        self.load_attempt();
        self.forget_sheets();
        if let Some(log) = &mut self.log {
            log.refresh();
        }
    }

    /// `row` is the task as it was when its worktree was looked at.
    pub fn set_live(&mut self, live: Option<Commit>, row: &Row) {
        let is_same = live.as_ref().map(|it| &it.tree) == self.live.as_ref().map(|it| &it.tree);
        if row.head == self.task.head {
            self.task.has_hand_edits = self.task.status == Status::Ready && live.is_some();
            self.live = if is_same { self.live.take() } else { live };
            self.forget_sheets();
        }
    }

    /// The unfinished work, if that is what the diff is to show.
    pub fn shown_live(&self) -> Option<&Commit> {
        self.live.as_ref().filter(|_| self.viewed.is_none())
    }

    fn load_attempt(&mut self) {
        self.attempt = (self.other_attempt()).and_then(|it| self.task.in_attempt(it).ok());
    }

    /// The task that the round on screen belongs to.
    pub fn shown(&self) -> &Task {
        self.attempt.as_ref().unwrap_or(&self.task)
    }

    pub fn other_attempt(&self) -> Option<u32> {
        match self.viewed {
            Some(Viewed::Attempt(number)) => Some(number),
            _ => None,
        }
    }

    /// What the tabs say has changed, so they must be laid out again.
    pub fn forget_sheets(&mut self) {
        self.panes.iter_mut().for_each(Pane::forget);
    }

    pub fn round(&self) -> Option<&Round> {
        match self.viewed {
            None => self.task.rounds.last(),
            Some(Viewed::Current(at)) => self.task.rounds.get(at),
            Some(Viewed::Superseded(at)) => self.task.superseded.get(at),
            Some(Viewed::Attempt(_)) => self.shown().rounds.last(),
        }
    }

    /// Unless a round was chosen, the latest review stays up while the next is made.
    pub fn reviewed_round(&self) -> Option<&Round> {
        match self.viewed {
            None => self.task.last_reviewed(),
            Some(_) => self.round(),
        }
    }

    /// The number of the round chosen, unless that is simply the latest.
    pub fn chosen_round(&self) -> Option<u32> {
        (self.viewed.and(self.round()))
            .filter(|_| self.attempt.is_none())
            .map(|round| round.number)
    }

    pub fn is_superseded(&self) -> bool {
        matches!(self.viewed, Some(Viewed::Superseded(_)))
    }

    /// Other attempts come first, and superseded rounds before those that replaced them.
    pub fn step_round(&mut self, by: isize) -> Result<(), String> {
        let superseded = (0..self.task.superseded.len()).map(|at| Some(Viewed::Superseded(at)));
        let earlier = 0..(self.task.rounds.len()).saturating_sub(self.live.is_none().into());
        let is_other =
            |it: &u32| Some(*it) != self.task.attempt && !self.task.rounds_of(Some(*it)).is_empty();
        let others = self.task.attempt_numbers().filter(is_other);
        let others = others.map(|it| Some(Viewed::Attempt(it)));
        let mut all: Vec<_> = others.chain(superseded).collect();
        all.extend(earlier.map(|at| Some(Viewed::Current(at))).chain([None]));
        let here = all.iter().position(|viewed| *viewed == self.viewed);
        let next = here.unwrap_or(all.len() - 1).checked_add_signed(by);
        self.viewed = *next
            .and_then(|at| all.get(at))
            .ok_or_else(|| no_more("round", by))?;
        self.load_attempt();
        self.forget_sheets();
        self.diff = None;
        Ok(())
    }

    /// Brings the diff to the round whose review is on screen.
    pub fn choose_reviewed_round(&mut self) {
        let (reviewed, last) = (self.reviewed_round(), self.task.last_round_number());
        if let (None, Some(round)) = (
            self.viewed,
            reviewed.filter(|it| it.number != last || self.live.is_some()),
        ) {
            self.viewed = Some(Viewed::Current(round.number as usize - 1));
        }
        self.scope = Scope::Whole;
        self.diff = None;
        self.forget_sheets();
    }

    pub fn step(&self) -> Option<&StepRecord> {
        match self.step {
            Some(number) => self.task.step(number),
            None => self.task.steps.last(),
        }
    }

    pub fn step_step(&mut self, by: isize) -> Result<(), String> {
        let next = self
            .step()
            .and_then(|step| step.id.0.checked_add_signed(by as i32));
        let next = next.and_then(|number| self.task.step(StepId(number)));
        let number = next.ok_or_else(|| no_more("step", by))?.id;
        self.step = Some(number).filter(|&number| number.0 as usize != self.task.steps.len());
        Ok(())
    }

    pub fn follow_steps(&mut self) {
        (self.step, self.prompt) = (None, false);
    }

    /// Stops the log from moving on to the next step while it is being read.
    pub fn hold_step(&mut self) {
        self.step = self.step().map(|step| step.id);
    }

    pub fn next_scope(&mut self) {
        self.scope = match self.scope {
            Scope::Whole => Scope::Round,
            Scope::Round if self.task.rejected_at.is_some() => Scope::SinceRejection,
            _ => Scope::Whole,
        };
        self.diff = None;
    }

    /// Opens the diff that is wanted. With `hold`, one that is open already stays.
    pub fn show_diff(&mut self, hold: bool, wake: &Wake) {
        let (live, round) = (self.shown_live(), self.round());
        let from = match self.scope {
            Scope::Whole => None,
            Scope::Round if live.is_some() => self.task.head.as_ref(),
            Scope::Round => round.filter(|it| it.number > 1).map(|it| &it.from),
            Scope::SinceRejection => self.task.rejected_at.as_ref(),
        };
        let wanted = live.or(round.map(|it| &it.commit)).map(|commit| {
            let Comparison {
                from,
                to,
                merge_bases,
            } = Comparison::of(from, commit);
            Source {
                common_dir: self.common_dir.clone(),
                from,
                to,
                merge_bases,
            }
        });
        let (is_live, is_busy) = (live.is_some(), self.task.status.is_busy());
        match (&mut self.diff, wanted) {
            (Some(diff), Some(wanted)) if *diff.view.source() == wanted => {
                (diff.outdated, diff.follows) = (false, is_live || diff.follows && is_busy);
            }
            (Some(diff), Some(wanted)) if is_live || diff.follows => {
                (diff.outdated, diff.follows) = (false, true);
                diff.view.move_to(wanted, wake);
            }
            (Some(diff), _) if hold && !diff.follows => diff.outdated = true,
            (_, wanted) => {
                self.diff = wanted.map(|source| OpenDiff {
                    view: DiffView::open(source, wake.clone()),
                    outdated: false,
                    follows: is_live,
                    arrived: false,
                    seen: false,
                    no_room: false,
                    searching: false,
                    evidence: 0,
                });
            }
        }
    }

    pub fn mark_diff(&mut self, comments: &[Comment], asking: Vec<Place>) {
        let marks = Marks {
            asking,
            ..self.marks(comments)
        };
        if let Some(diff) = &mut self.diff {
            diff.view.set_marks(marks);
        }
    }

    fn marks(&self, comments: &[Comment]) -> Marks {
        let shown = self.diff.as_ref().map(|diff| &diff.view.source().to);
        let rounds = self
            .round()
            .into_iter()
            .chain(self.task.rounds.iter().rev());
        let round = rounds.into_iter().find(|it| Some(&it.commit.id) == shown);
        let found = round
            .and_then(Round::review)
            .into_iter()
            .flat_map(|it| &it.findings);
        let findings = found.enumerate().map(|(at, found)| {
            let status = round.and_then(|round| Some(round.counts.as_ref()?.statuses[at]));
            FindingMark {
                id: found.id,
                finding: crate::review::Finding {
                    detail: round.and_then(|round| round.review()?.full_detail(found)),
                    ..found.finding.clone()
                },
                status: status.map(|status| status.name().to_owned()),
                open: status.is_none_or(FindingStatus::is_open),
            }
        });
        let so_far = self
            .shown()
            .rounds
            .iter()
            .take(round.map_or(0, |it| it.number as usize));
        let repairs = so_far.filter_map(Round::repair);
        let source = self.diff.as_ref().map(|diff| diff.view.source());
        let (comments, outdated) =
            comments.iter().cloned().partition(|Comment { place, .. }| {
                source.is_some_and(|source| source.holder(place.removed) == &place.commit)
            });
        Marks {
            findings: findings.collect(),
            comments,
            outdated,
            asking: Vec::new(),
            protected: self.task.policy.rules.protected.clone(),
            reviewer_edits: (repairs.map(|it| (it.before.clone(), it.commit.id.clone()))).collect(),
        }
    }

    pub fn show_log(&mut self) {
        let (store, id) = (Store::new(&self.common_dir), &split_id(self.task.id()).1);
        let wanted = self
            .step()
            .map(|step| match self.prompt && step.agent.is_some() {
                true => (store.prompt_of(id, step), false),
                false => (store.log_of(id, step), true),
            });
        if self.log.as_ref().map(LogView::path) != wanted.as_ref().map(|(path, _)| path.as_path()) {
            self.log = wanted.map(|(path, follow)| LogView::new(path, follow));
        }
    }
}

fn no_more(what: &str, by: isize) -> String {
    format!(
        "There is no {} {what}",
        if by < 0 { "earlier" } else { "later" }
    )
}
