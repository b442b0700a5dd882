//! A task's state in one sentence, and what a person can do about it.

use super::*;
use crate::text::{count, one_line, truncate};

const DETAIL_COLUMNS: usize = 400;

impl Task {
    /// The step under way, or about to be.
    pub fn current_step(&self) -> Option<StepKind> {
        self.runner?;
        match (self.open_step(), self.next().step()) {
            (Some(step), _) => Some(step.kind),
            (None, Some(step)) => Some(step.kind()),
            _ => self.steps.last().map(|step| step.kind),
        }
    }

    /// The round under way, or the last one.
    pub fn current_round(&self) -> u32 {
        let is_between_rounds = self.status == Status::Running
            && matches!(self.next().step(), Some(Step::Make(work)) if work != Work::FixGate);
        let opening = self.open_step().map_or(
            self.last_round_number() + u32::from(is_between_rounds),
            |step| step.round,
        );
        opening.max(self.last_round_number())
    }

    pub fn summary(&self) -> String {
        if let Some(number) = self.as_attempt() {
            return format!("Attempt {number}, not chosen");
        }
        let sentence = self.headline();
        match &self.detail {
            Some(detail) => format!(
                "{sentence}: {}",
                truncate(&one_line(detail), DETAIL_COLUMNS)
            ),
            None => sentence,
        }
    }

    fn is_taken_over(&self) -> bool {
        self.state.taken_over.is_some() && !self.status.is_busy() && !self.status.has_ended()
    }

    fn headline(&self) -> String {
        let base = &self.spec.base;
        let place = (self.whereabouts()).map_or(String::new(), |it| format!(" {it}"));
        match self.status {
            _ if self.is_taken_over() => "Taken over by you".to_owned(),
            Status::Queued if self.head.is_none() && !self.spec.after.is_empty() => {
                format!("Waits for {}", self.spec.after.join(", "))
            }
            Status::Queued if let Some(parent) = self.parent() => match self.is_following {
                true => format!("Follows {parent}"),
                false if self.head.is_none() => format!("Waits for {parent} to be clean"),
                false => "Waits for a slot".to_owned(),
            },
            Status::Queued => {
                let slots = match self.slots() {
                    ..=1 => "a slot".to_owned(),
                    several => format!("{several} slots"),
                };
                match self.spec.priority {
                    0 => format!("Waits for {slots}"),
                    priority => format!("Priority {priority}; waits for {slots}"),
                }
            }
            Status::Running => {
                let step = self.current_step().unwrap_or(StepKind::Setup);
                let progress = self.review_progress().filter(|_| step == StepKind::Review);
                let progress = self.attempts_progress(step).or(progress);
                let doing = progress.as_deref().unwrap_or(step.name());
                format!("Round {}: {doing}{place}", self.current_round().max(1))
            }
            Status::Ready if self.has_hand_edits => self.trend().reason,
            Status::Ready => {
                let proved = self.rounds.last().and_then(Round::proved_in_words);
                let proved = proved.map_or(String::new(), |proved| format!(", {proved}"));
                format!("Clean after {}{proved}", count(self.rounds.len(), "round"))
            }
            Status::Attention(reason) => self.trouble(reason),
            Status::Parked(Pause::Budget) => "Out of budget".to_owned(),
            Status::Parked(Pause::RateLimit) => "Waits for a usage limit to lift".to_owned(),
            Status::Killed => format!("Killed{}", self.during()),
            Status::Interrupted => format!("Interrupted{}", self.during()),
            Status::Merging if self.runner.is_none() => "Waits for its turn to land".to_owned(),
            Status::Merging if !place.is_empty() => format!("Landing on {base}: gate{place}"),
            Status::Merging => format!("Landing on {base}"),
            Status::Merged => match &self.landing {
                Some(landing) if let Some(remote) = self.pushed_to() => format!(
                    "Merged into {base} as {}, and pushed to {remote}",
                    short(&landing.commit)
                ),
                Some(landing) => format!("Merged into {base} as {}", short(&landing.commit)),
                None => format!("Merged into {base}"),
            },
            Status::PrOpen => {
                let url = self.pull_request.as_deref().unwrap_or("open");
                match self.checks {
                    Some(checks) => format!("Pull request, {}: {url}", checks.in_words()),
                    None => format!("Pull request {url}"),
                }
            }
            Status::Discarded => "Discarded".to_owned(),
        }
    }

    fn during(&self) -> String {
        match self.steps.last() {
            Some(step) => format!(" at {} in round {}", step.kind.name(), step.round.max(1)),
            None => " before it started".to_owned(),
        }
    }

    fn trouble(&self, reason: Reason) -> String {
        let base = &self.spec.base;
        let stopped = || {
            let left = self
                .last_reviewed()
                .and_then(Round::blocking_count)
                .unwrap_or(0);
            let remain = match left {
                0 => "the reviewer's edits are not settled".to_owned(),
                1 => "1 issue remains".to_owned(),
                _ => format!("{left} issues remain"),
            };
            format!("Stopped at {}, {remain}", count(self.rounds.len(), "round"))
        };
        match reason {
            Reason::Cap | Reason::SingleRound => stopped(),
            Reason::Thrash => {
                let trend = self.trend();
                format!(
                    "Stopped at {}, {}: {}",
                    count(self.rounds.len(), "round"),
                    trend.kind.name(),
                    trend.reason
                )
            }
            Reason::BaseGate => format!("The gate is red on {base} too, without this change"),
            Reason::Discussion => "Needs your judgement".to_owned(),
            Reason::Gate => format!(
                "The gate failed {} running",
                count(self.state.red_gates as usize, "time")
            ),
            Reason::Setup => "Setup failed".to_owned(),
            Reason::Agent => "The agent failed".to_owned(),
            Reason::UnreadableReview => "The review is unreadable".to_owned(),
            Reason::NoChange => "No change".to_owned(),
            Reason::Plan => "A plan waits for your approval".to_owned(),
            Reason::Conflict => format!("Conflicts with {base}"),
            Reason::MergeGate => format!("Fails when merged with {base}"),
            Reason::Dependency => "Cannot start".to_owned(),
            Reason::Question => "Asks".to_owned(),
            Reason::Worker => "A worker failed".to_owned(),
            Reason::Error | Reason::Damaged | Reason::Missing => "Stopped by an error".to_owned(),
        }
    }

    /// The commands that would take a waiting task further, a choice to a line.
    pub fn advice(&self) -> Option<String> {
        let id = self.id();
        let resume = format!("`loopdeck resume {id}`");
        Some(match self.status {
            _ if self.is_taken_over() => {
                format!(
                    "leave the program that `loopdeck takeover` opened; if that is gone, {resume} takes your edits in"
                )
            }
            Status::Ready if self.has_hand_edits => format!(
                "`loopdeck diff {id} --live` shows the edits, and {resume} has them gated and reviewed"
            ),
            Status::Ready if !self.waiting_messages().is_empty() => format!(
                "{resume} gives your message to the implementer; `loopdeck approve {id}` lands it as it is"
            ),
            Status::Attention(Reason::Question) => format!(
                "answer with `loopdeck tell {id} TEXT`, or change the task with `loopdeck edit {id}` and {resume}"
            ),
            Status::Ready => format!(
                "read it with `loopdeck diff {id}`, then `loopdeck approve {id}` or `loopdeck reject {id} --reason ...`"
            ),
            Status::Attention(Reason::Discussion)
                if self.rounds.last().is_some_and(Round::awaits_confirming) =>
            {
                format!("{resume} starts that review")
            }
            Status::Attention(reason) if reason.follows_from_review() => {
                let best = self.best_round().map(|round| {
                    let left = round.blocking_count().unwrap_or(0);
                    format!("the best round is {0} with {left} blocking: `loopdeck approve {id} --round {0} --force`", round.number)
                });
                let rescue = (self.offer(None).ok())
                    .map(|offer| format!("`loopdeck rescue {id}` ({offer})"));
                let others = [
                    format!("`loopdeck resume {id} --rounds 2` allows more rounds"),
                    format!("`loopdeck decide {id} TEXT` settles a dispute"),
                    format!("`loopdeck dismiss {id} FINDING --reason ...` stops one from blocking"),
                    format!("`loopdeck reject {id} --reason ...` sends it back to the implementer"),
                ];
                Vec::from_iter(rescue.into_iter().chain(others).chain(best)).join("\n")
            }
            Status::Attention(Reason::Plan) => format!(
                "read it with `loopdeck plan {id}`, then `loopdeck approve {id}` or `loopdeck reject {id} --reason ...`"
            ),
            _ if self.waits_for_base() => format!(
                "see `loopdeck log {id}`; once {} is mended, `loopdeck approve {id}` lands it",
                self.spec.base
            ),
            Status::Attention(Reason::BaseGate) if self.policy.sandbox.enabled => format!(
                "see `loopdeck log {id}`; if the gate passes in your checkout, have worktree.setup install what it lacks, or let that in under [sandbox], then {resume}"
            ),
            _ if self.may_lack_setup() => format!(
                "see `loopdeck log {id}`; if the gate passes in your checkout, have worktree.setup install what a clean one lacks, then {resume}"
            ),
            Status::Attention(Reason::BaseGate) => {
                format!("see `loopdeck log {id}`; {resume} goes on regardless")
            }
            Status::Attention(Reason::Gate) => format!(
                "see `loopdeck log {id}`, mend the cause, then {resume}\n\
                 `loopdeck reject {id} --reason ...` sends it back to the implementer\n\
                 `loopdeck takeover {id}` lets you mend it yourself"
            ),
            Status::Attention(Reason::Conflict) => format!("{resume} has an agent resolve it"),
            Status::Attention(Reason::MergeGate) => {
                format!("see `loopdeck log {id}`; {resume} hands the failure to the fixer")
            }
            Status::Attention(Reason::Worker) => {
                format!("`loopdeck doctor` tries each host; mend the cause, then {resume}")
            }
            Status::Attention(Reason::Dependency) => format!("{resume} starts it regardless"),
            Status::Attention(_) => {
                format!("see `loopdeck log {id}`, mend the cause, then {resume}")
            }
            Status::Parked(Pause::Budget) => {
                format!("raise the limit under [limits], then {resume}")
            }
            Status::Killed | Status::Interrupted => format!("{resume} goes on from that step"),
            Status::Discarded if self.was_closed() => {
                format!("once its pull request is reopened, `loopdeck restore {id}` brings it back")
            }
            Status::Discarded if self.head.is_some() => format!(
                "`loopdeck restore {id}` brings it back; its work is at {}",
                ref_for(id, "discarded")
            ),
            Status::Discarded => format!("`loopdeck restore {id}` brings it back"),
            _ => return None,
        })
    }
}

/// A commit id as people quote it.
pub fn short(commit: &str) -> &str {
    commit.get(..8).unwrap_or(commit)
}
