//! What a person asks for: whether each is allowed now, and the events that record it.
//! An `Err` is the refusal, in words for that person.

use super::*;
use crate::review::FindingId;

pub type Allowed = Result<Vec<Event>, String>;

impl Task {
    pub(super) fn refusal(&self, why: &str) -> String {
        format!("{} is {}: {why}", self.id(), self.status.label())
    }

    /// Steering needs a task that has not ended and that no runner holds.
    pub fn check_steerable(&self) -> Result<(), String> {
        match self.status {
            Status::Merged if self.pushed_to().is_some() => {
                Err(self.refusal("it is pushed, so only `git revert` takes it back"))
            }
            Status::Merged => Err(self.refusal("`loopdeck undo` takes it back first")),
            Status::PrOpen => Err(self.refusal("go on in its pull request")),
            Status::Discarded => Err(self.refusal("`loopdeck restore` brings it back first")),
            Status::Running | Status::Merging => Err(self.refusal("wait for it, or kill it first")),
            _ => Ok(()),
        }
    }

    pub fn waits_with_plan(&self) -> bool {
        self.status == Status::Attention(Reason::Plan)
    }

    pub fn check_waits_with_plan(&self) -> Result<(), String> {
        if self.waits_with_plan() {
            Ok(())
        } else {
            Err(self.refusal("no plan waits for approval"))
        }
    }

    /// `seen` is the text that the person read.
    pub fn decide_approve_plan(&self, seen: Option<&str>) -> Allowed {
        self.check_waits_with_plan()?;
        let plan = self.plan.as_ref().map(|plan| plan.text.as_str());
        if seen.is_some() && seen != plan {
            return Err(format!(
                "the plan of {} has changed, so it was not approved; read the new one first",
                self.id()
            ));
        }
        Ok(vec![Event::PlanApproved])
    }

    /// The remote branch that holds its landing: "origin/main".
    pub fn pushed_to(&self) -> Option<&str> {
        let landing = self
            .landing
            .as_ref()
            .filter(|_| self.status == Status::Merged)?;
        landing
            .pushed_to
            .as_deref()
            .map(|it| it.trim_start_matches("refs/remotes/"))
    }

    /// The landing that an undo would take back.
    pub fn undoable(&self) -> Result<&Landing, String> {
        match (&self.landing, &self.pull_request) {
            (_, Some(url)) => {
                Err(self.refusal(&format!("it went through {url}, and is taken back there")))
            }
            (Some(landing), None) if self.status == Status::Merged && self.runner.is_none() => {
                Ok(landing)
            }
            _ => Err(self.refusal("only a finished landing can be undone")),
        }
    }

    /// Nothing, when there is nothing to stop.
    pub fn decide_kill(&self) -> Vec<Event> {
        match self.status {
            status if status.has_ended() => Vec::new(),
            _ if self.runner.is_some() => vec![Event::KillRequested],
            status if status.is_killable() => vec![Event::Stopped {
                status: Status::Killed,
                detail: None,
            }],
            _ => Vec::new(),
        }
    }

    /// Otherwise a remedy or a person has moved the head, and no maker has gone on from there yet.
    pub fn is_at_last_round(&self) -> bool {
        self.rounds
            .last()
            .is_none_or(|it| Some(&it.commit) == self.head.as_ref())
    }

    /// The round that an approval would land. `commit` is what the person looked at.
    pub fn approvable(
        &self,
        round: Option<u32>,
        commit: Option<&str>,
        force: bool,
    ) -> Result<&Round, String> {
        self.check_steerable()?;
        if self.status.is_busy() {
            return Err(self.refusal("wait for it, or kill it first"));
        }
        let chosen = self.chosen_round(round)?;
        if round.is_none() && !self.is_at_last_round() {
            return Err(format!(
                "{} has moved on from its last round, so `diff` shows other code; --round names the one to land",
                self.id()
            ));
        }
        let expected = &chosen.commit.id;
        if let Some(seen) = commit
            && (seen.len() < 4 || !expected.starts_with(&seen.to_ascii_lowercase()))
        {
            return Err(format!(
                "{} has moved on: its commit is {expected}, not {seen}; look at it again",
                self.id()
            ));
        }
        let rejected = self.criteria.iter().any(|criterion| {
            let graded = |review: &crate::review::Review| {
                review.criteria.iter().any(|grade| grade.id == criterion.id)
            };
            criterion.from_rejection
                && !self.dismissals.criteria.contains(&criterion.id)
                && !chosen.review().is_some_and(graded)
        });
        let why = match chosen.blocking_count() {
            _ if force || chosen.is_clean() && !rejected => return Ok(chosen),
            None => "it has not been reviewed".to_owned(),
            Some(0) if chosen.is_outdated => "the task has changed since its review".to_owned(),
            Some(0) if rejected => "you rejected it".to_owned(),
            Some(0) if chosen.awaits_confirming() => "a confirming review is missing".to_owned(),
            Some(0) => "its review or its gate is not settled".to_owned(),
            Some(blocking) => format!("{blocking} blocking"),
        };
        Err(format!(
            "round {} of {} is not clean ({why}); --force lands it anyway",
            chosen.number,
            self.id()
        ))
    }

    /// A notice of why an approval did not land, and the state that leaves a task in that was
    /// `before`. One that stopped for another cause keeps that as its detail.
    pub fn after_refusal(
        before: (Status, Option<String>),
        why: &str,
    ) -> (String, Status, Option<String>) {
        let (text, (status, detail)) = (format!("not landed: {why}"), before);
        let detail = (status == Status::Ready).then(|| text.clone()).or(detail);
        (text, status, detail)
    }

    /// Round `number`, or the last.
    pub fn chosen_round(&self, number: Option<u32>) -> Result<&Round, String> {
        let last = self.last_round_number();
        self.round(number.unwrap_or(last))
            .ok_or_else(|| match number {
                Some(number) if last > 0 => {
                    format!("{} has no round {number}: its last is {last}", self.id())
                }
                _ => format!("{} has no round with a commit yet", self.id()),
            })
    }

    /// Spells lesson ids as the task does.
    pub fn check_lessons(&self, ids: &[String]) -> Result<Vec<String>, String> {
        let known = |id: &String| {
            let lesson = self
                .lessons
                .iter()
                .find(|lesson| lesson.id.eq_ignore_ascii_case(id));
            lesson.map(|lesson| lesson.id.clone()).ok_or_else(|| {
                format!(
                    "{} proposes no lesson {id}; `loopdeck show {}` lists them",
                    self.id(),
                    self.id()
                )
            })
        };
        ids.iter().map(known).collect()
    }

    pub fn decide_reject(&self, reasons: &[String]) -> Allowed {
        self.check_steerable()?;
        let reasons: Vec<String> = reasons
            .iter()
            .map(|reason| reason.trim().to_owned())
            .collect();
        if reasons.is_empty() || reasons.iter().any(String::is_empty) {
            return Err(
                "a rejection needs a reason: it becomes an acceptance criterion".to_owned(),
            );
        }
        if self.waits_with_plan() {
            return Ok(vec![Event::PlanRejected { reasons }]);
        }
        self.chosen_round(None)?;
        Ok(vec![Event::Rejected { reasons }])
    }

    /// `edited` says that the worktree differs from the head.
    pub fn decide_resume(
        &self,
        rounds: Option<u32>,
        note: Option<String>,
        edited: bool,
    ) -> Allowed {
        self.check_steerable()?;
        match self.status {
            _ if self.waits_with_plan() => Err(self.refusal("approve or reject its plan")),
            Status::Ready if !edited && self.waiting_messages().is_empty() => {
                Err(self.refusal("approve it, reject it, or re-run a round"))
            }
            status if status.may_resume() => Ok(vec![Event::Resumed { rounds, note }]),
            Status::Queued if self.head.is_none() && !self.spec.after.is_empty() => {
                Err(self.refusal(&format!("it starts after {}", self.spec.after.join(", "))))
            }
            _ => Err(self.refusal("it starts when its turn comes, or at once with --now")),
        }
    }

    /// The round that a re-run repeats, and the role that its `--agent` would fill.
    pub fn rerun_target(&self, round: Option<u32>, from: RerunFrom) -> Result<(u32, Role), String> {
        if self.has_open_attempts() {
            return Err(self.refusal("its attempts are not finished; resume it, or choose one"));
        }
        let unmade = round.unwrap_or(1) == self.last_round_number() + 1 && self.head.is_some();
        if let (true, RerunFrom::Start, Some(Step::Make(work))) =
            (unmade, from, self.as_if_resumed().next().step())
        {
            return Ok((
                self.last_round_number() + 1,
                Step::Make(work).kind().role().unwrap_or(Role::Fix),
            ));
        }
        let chosen = self.chosen_round(round)?;
        if from == RerunFrom::Review && chosen.gate_result() == Some(GateResult::Failed) {
            return Err(format!(
                "the gate of round {} is red, and a red gate is not reviewed; try --gate-only",
                chosen.number
            ));
        }
        let maker = chosen
            .work
            .step()
            .and_then(StepKind::role)
            .filter(|_| from == RerunFrom::Start);
        Ok((chosen.number, maker.unwrap_or(Role::Review)))
    }

    fn as_if_resumed(&self) -> Self {
        let mut task = self.clone();
        task.requeue(self.updated_at);
        task.kill_requested = false;
        task
    }

    /// Dismisses a finding or criterion, or with no `reason` restores it, from a refutation or
    /// a deferral too. A task that waits on its review changes state at once.
    pub fn decide_dismiss(&self, id: &str, reason: Option<&str>) -> Allowed {
        if self.status.has_ended() || self.approval.is_some() {
            return Err(self.refusal("its findings no longer decide anything"));
        }
        let id = id.trim().to_ascii_uppercase();
        let id = match id.parse::<FindingId>() {
            Ok(finding) if self.finding(finding).is_some() => finding.to_string(),
            _ if reason.is_none() && self.dismissal_notes.contains_key(&id) => id,
            _ if self.criteria.iter().any(|criterion| criterion.id == id) => id,
            _ => {
                return Err(format!(
                    "{} has no finding or criterion {id}; `loopdeck show {}` lists them",
                    self.id(),
                    self.id()
                ));
            }
        };
        let change = match reason.map(str::trim) {
            Some("") => return Err("a dismissal needs a reason".to_owned()),
            Some(reason) => Event::Dismissed {
                id,
                reason: reason.to_owned(),
            },
            None if let Some(note) = self.dismissal_notes.get(&id) => {
                let is_review = |step: &StepRecord| step.kind == StepKind::Review;
                let reopens = self.steps.iter().skip(note.steps_before).any(is_review);
                Event::Undismissed { id, reopens }
            }
            None if id.parse().is_ok_and(|it| self.is_set_aside(it)) => {
                Event::Undismissed { id, reopens: false }
            }
            None => return Err(format!("{id} is not dismissed")),
        };
        let mut after = self.clone();
        after.apply_unrecorded(change.clone())?;
        Ok([change]
            .into_iter()
            .chain(after.recompute_status())
            .collect())
    }

    /// The new state of a waiting task whose counts have changed under it.
    fn recompute_status(&self) -> Option<Event> {
        let stop = |status, detail| Some(Event::Stopped { status, detail });
        let round = self
            .rounds
            .last()
            .filter(|round| round.reviewed.is_some() && self.state.pending_work.is_none())?;
        match (self.status, self.judge(round)) {
            (Status::Attention(reason), Judgement::Clean) if reason.follows_from_review() => {
                stop(Status::Ready, None)
            }
            (Status::Attention(reason), Judgement::Confirm) if reason.follows_from_review() => {
                stop(
                    Status::Attention(Reason::Discussion),
                    Some("nothing blocks now; resume it for its confirming review".to_owned()),
                )
            }
            (Status::Ready, Judgement::Stop(reason, detail)) => {
                stop(Status::Attention(reason), detail)
            }
            (Status::Ready, Judgement::GoOn | Judgement::Remedy(_)) => stop(
                Status::Attention(Reason::Discussion),
                Some("a restored finding or criterion blocks again".to_owned()),
            ),
            _ => None,
        }
    }
}
