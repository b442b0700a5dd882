//! Makes one review of those that several seats gave of the same commit. Nothing that blocks in one
//! is lost.

use super::Reviewed;
use crate::review::{FindingId, Grade, Verdict};

impl Reviewed {
    /// Each seat numbered its new findings from `first_new`, not knowing of the others.
    pub(super) fn with(mut self, other: Self, first_new: FindingId) -> Self {
        let (own, theirs) = (&mut self.review, other.review);
        for mut found in theirs.findings {
            if found.id >= first_new {
                let used = own.findings.iter().map(|it| it.id.0 + 1);
                found.id = FindingId(used.fold(first_new.0, u32::max));
            }
            match own.findings.iter_mut().find(|it| it.id == found.id) {
                Some(same) if found.finding.severity < same.finding.severity => *same = found,
                Some(_) => {}
                None => own.findings.push(found),
            }
        }
        for grade in theirs
            .criteria
            .into_iter()
            .filter(|it| it.status != Grade::Met)
        {
            let mut same = own.criteria.iter_mut().filter(|it| it.id == grade.id);
            if let Some(same) = same.find(|it| !it.status.is_unmet()) {
                *same = grade;
            }
        }
        if own.verdict == Verdict::Approve || theirs.verdict == Verdict::NeedsDiscussion {
            own.verdict = theirs.verdict;
        }
        own.unconfirmed.retain(|id| theirs.unconfirmed.contains(id));
        self.tampered |= other.tampered;
        self
    }
}

#[cfg(test)]
mod tests {
    use crate::ids::StepId;
    use crate::task::testing::{TaskBuilder, finding, policy};
    use crate::task::*;

    /// Both seats have started on the first commit.
    fn reviewing() -> (TaskBuilder, Vec<StepId>) {
        let mut policy = policy();
        policy
            .roles
            .more_reviewers
            .push(policy.roles.review.clone());
        let mut builder = TaskBuilder::new("t", &[], policy);
        builder
            .launch()
            .make("one", Vec::new())
            .gate(true, |_| {})
            .begin();
        let open = builder.task.open_steps().map(|step| step.id).collect();
        (builder, open)
    }

    fn end(builder: &mut TaskBuilder, step: StepId, outcome: Outcome) {
        let (step, usage) = (Some(step), None);
        builder.push([Event::StepEnded {
            step,
            outcome,
            usage,
        }]);
    }

    fn found(builder: &TaskBuilder, title: &str) -> Outcome {
        Outcome::Reviewed(Box::new(builder.reviewed(vec![finding(title)])))
    }

    fn due_seats(builder: &TaskBuilder) -> Vec<u32> {
        let Action::Run(plans) = builder.task.next() else {
            panic!("nothing is due");
        };
        assert!(plans.iter().all(|plan| plan.step == Step::Review));
        plans.iter().map(|plan| plan.seat).collect()
    }

    #[test]
    fn of_two_steps_at_once_only_the_unfinished_one_is_resumed() {
        for finished in [0, 1] {
            let (mut builder, open) = reviewing();
            assert_eq!(open.len(), 2);
            let outcome = found(&builder, "no backoff");
            end(&mut builder, open[finished], outcome);
            let (status, detail) = (Status::Interrupted, None);
            builder.push([Event::Stopped { status, detail }]);
            assert_eq!(builder.task.rounds[0].blocking_count(), None);

            builder.task = Task::from_records(builder.records.clone()).unwrap();
            let (rounds, note) = (None, None);
            builder.push([Event::Resumed { rounds, note }]).launch();
            assert_eq!(due_seats(&builder), [1 - finished as u32]);
            let outcome = found(&builder, "socket leaks");
            let round = &builder.step(outcome).task.rounds[0];
            let ids = round.review().unwrap().findings.iter().map(|it| it.id.0);
            assert_eq!(
                (round.blocking_count(), ids.collect()),
                (Some(2), vec![1, 2])
            );
        }
    }

    #[test]
    fn one_seats_success_does_not_excuse_anothers_failures() {
        let (mut builder, open) = reviewing();
        let failure = || Outcome::Failed {
            reason: Reason::Agent,
            message: "it crashed".to_owned(),
            fatal: false,
        };
        end(&mut builder, open[1], failure());
        let clean = Outcome::Reviewed(Box::new(builder.reviewed(Vec::new())));
        end(&mut builder, open[0], clean);
        assert_eq!(due_seats(&builder), [1]);
        builder.step(failure()).step(failure());
        assert_eq!(builder.stop(), Status::Attention(Reason::Agent));
    }
}
