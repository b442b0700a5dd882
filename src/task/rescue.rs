//! What `rescue` offers a person: each remedy in words, with its likely cost.

use super::*;
use crate::text::{count, dollars};

#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub kind: RemedyKind,
    /// What would happen.
    pub what: String,
    pub cost: String,
}

impl std::fmt::Display for Offer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}; {}", self.kind.name(), self.what, self.cost)
    }
}

impl Task {
    /// A running task may be rescued too, once it has been stopped.
    pub fn check_rescuable(&self) -> Result<(), String> {
        match self.status {
            Status::Running => Ok(()),
            Status::Ready => Err(self.refusal("it needs no rescue")),
            _ if self.approval.is_some() => Err(self.refusal("it has been approved")),
            _ => self.check_steerable(),
        }
    }

    pub fn why_none_fits(&self) -> String {
        match self.last_remedy().filter(|_| self.is_under_remedy()) {
            Some(remedy) => format!("{} has not had its rounds yet", remedy.kind.name()),
            None => format!("its trend is {}", self.trend().kind.name()),
        }
    }

    /// The remedy `with`, or else the one that fits. An error says why there is none.
    pub fn offer(&self, with: Option<RemedyKind>) -> Result<Offer, String> {
        self.check_rescuable()?;
        let kind = with.or(self.fitting_remedy()).ok_or_else(|| {
            let (id, why) = (self.id(), self.why_none_fits());
            let go_on = self
                .status
                .is_resumable()
                .then(|| format!("`loopdeck resume {id}` goes on, and "));
            format!(
                "no remedy fits {id}: {why}; {}--with names one",
                go_on.unwrap_or_default()
            )
        })?;
        self.check_remedy(kind)?;
        let agent = |role| self.policy.roles.get(role).agent.in_words();
        let what = match kind {
            RemedyKind::Escalate => format!(
                "{} takes over the fixing, from round {}",
                agent(Role::Escalate),
                self.escalation_start().map_or(0, |round| round.number)
            ),
            RemedyKind::Arbitrate => format!(
                "{} decides between the fixes that undo each other",
                agent(Role::Arbitrate)
            ),
            RemedyKind::Narrow => "reviews keep to the open findings and the fixes".to_owned(),
            RemedyKind::Restart => format!(
                "a new implementer starts from {}, told what went wrong",
                self.spec.base
            ),
        };
        let cost = self.likely_cost(kind);
        Ok(Offer { kind, what, cost })
    }

    /// "escalate from round 4: it helped".
    pub fn remedy_in_words(&self, remedy: &Remedy) -> String {
        let result = match self.has_helped(remedy) {
            _ if remedy.is_superseded => ", superseded",
            Some(true) => ": it helped",
            Some(false) => ": it did not help",
            None => "",
        };
        let attempt = remedy.attempt.filter(|_| remedy.attempt != self.attempt);
        let attempt = attempt.map_or(String::new(), |it| format!(" of attempt {it}"));
        format!(
            "{} from round {}{attempt}{result}",
            remedy.kind.name(),
            remedy.round
        )
    }

    /// For the rounds that it is allowed, by what this task's own calls have cost.
    fn likely_cost(&self, kind: RemedyKind) -> String {
        let mean = |kind: StepKind| {
            let steps = self.steps.iter().filter(|step| step.kind == kind);
            let costs = Vec::from_iter(steps.filter_map(|step| step.usage?.cost_usd));
            (!costs.is_empty()).then(|| costs.iter().sum::<f64>() / costs.len() as f64)
        };
        let (rounds, roles) = (REMEDY_ROUNDS, &self.policy.roles);
        let restarts = u32::from(kind == RemedyKind::Restart);
        let calls = [
            (StepKind::Implement, restarts),
            (StepKind::Fix, rounds - restarts),
            (
                StepKind::Verify,
                rounds * u32::from(self.policy.rules.verify),
            ),
            // An arbiter reads about as much as a reviewer.
            (
                StepKind::Review,
                rounds * roles.review_seats() + u32::from(kind == RemedyKind::Arbitrate),
            ),
        ];
        let calls = calls.into_iter().filter(|(_, calls)| *calls > 0);
        let costs = calls
            .clone()
            .map(|(step, calls)| Some(mean(step)? * f64::from(calls)));
        let costs = Vec::from_iter(costs);
        let calls = count(calls.map(|(_, calls)| calls as usize).sum(), "agent call");
        let known: f64 = costs.iter().flatten().sum();
        let is_lower_bound = kind == RemedyKind::Escalate || costs.contains(&None);
        match (costs.iter().any(Option::is_some), is_lower_bound) {
            (false, _) => format!("{rounds} rounds are about {calls}, of unknown cost"),
            (true, true) => format!("{rounds} rounds likely cost {} or more", dollars(known)),
            (true, false) => format!("{rounds} rounds likely cost {}", dollars(known)),
        }
    }
}
