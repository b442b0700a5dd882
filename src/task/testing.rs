//! Builds tasks for tests by playing events as a runner would.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::review::{self, CriterionGrade, Finding, FixNote, Grade, Report, Severity, Verdict};

pub fn policy() -> Policy {
    let role = || RolePolicy {
        agent: AgentSpec {
            name: "script".to_owned(),
            kind: AgentKind::Command,
            command: vec!["true".to_owned()],
            env: Default::default(),
            model: None,
            effort: None,
            price: None,
            allow: Vec::new(),
            permission_mode: None,
        },
        fallback: None,
        prompt: None,
        name: None,
        focus: None,
        worker: None,
    };
    Policy {
        preset: "default".to_owned(),
        rules: LoopRules {
            max_rounds: 5,
            patience: 3,
            stop_on_repeat: true,
            max_failures: 3,
            blocking: Severity::BLOCKING_BY_DEFAULT.to_vec(),
            reviewer: ReviewerMode::Blind,
            repair_share: 0.5,
            plan: PlanMode::Off,
            auto_merge: false,
            auto_merge_issues: false,
            protected: Vec::new(),
            confirm: 0,
            verify: false,
            remedies: Vec::new(),
            attempts: 1,
        },
        gate: GatePolicy {
            commands: vec!["true".to_owned()],
            retries: 0,
            timeout: Duration::from_secs(60),
            max_parallel: 2,
            worker: None,
        },
        max_parallel: 4,
        step_timeout: Duration::from_secs(60),
        budget: Budget::default(),
        roles: Roles {
            plan: role(),
            implement: role(),
            review: role(),
            fix: role(),
            resolve: role(),
            verify: None,
            escalate: None,
            arbitrate: None,
            more_reviewers: Vec::new(),
        },
        worktree: WorktreePolicy {
            root: "/worktrees".into(),
            copy: Vec::new(),
            setup: Vec::new(),
            cache: Vec::new(),
            pool: None,
        },
        merge: MergePolicy {
            strategy: Strategy::Squash,
            gate: None,
            remote: "origin".to_owned(),
            fetch: false,
            push: false,
            batch: 1,
            follow: false,
        },
        memory: MemoryPolicy {
            admit: Admit::Ask,
            max_bytes: 8192,
        },
        conventions: Vec::new(),
        notify: None,
        config_files: Vec::new(),
        sandbox: SandboxPolicy::default(),
        workers: Default::default(),
    }
}

pub fn commit(tree: &str) -> Commit {
    Commit {
        id: format!("c0ffee00{tree}").into(),
        tree: tree.into(),
        merge_base: "base".into(),
    }
}

/// A blocking finding; different titles are in different files.
pub fn finding(title: &str) -> Finding {
    Finding {
        severity: Severity::Critical,
        title: title.to_owned(),
        detail: None,
        file: Some(format!("src/{}.rs", slug(title))),
        line: Some(12),
        criterion: None,
    }
}

pub struct TaskBuilder {
    pub task: Task,
    pub records: Vec<Record>,
}

impl TaskBuilder {
    /// A queued task.
    pub fn new(id: &str, criteria: &[&str], policy: Policy) -> Self {
        let spec = Spec {
            on: None,
            priority: 0,
            id: id.into(),
            title: id.replace('-', " "),
            text: id.replace('-', " "),
            base: "main".to_owned(),
            source: Source::Text,
            after: Vec::new(),
            key: None,
            red_base: false,
            preset: None,
            attempts: None,
            checkout: "/shop".into(),
            from_strangers: false,
            history: String::new(),
        };
        let criteria = criteria.iter().map(|text| text.to_string()).collect();
        let events = vec![Event::Added {
            spec: Box::new(spec),
            criteria,
            policy: Box::new(policy),
        }];
        let records = vec![Record::new(
            Timestamp::from_second(1_800_000_000).unwrap(),
            events,
        )];
        Self {
            task: Task::from_records(records.clone()).unwrap(),
            records,
        }
    }

    pub fn push(&mut self, events: impl IntoIterator<Item = Event>) -> &mut Self {
        let at = self.task.updated_at + SignedDuration::from_secs(10);
        let record = Record::new(at, events.into_iter().collect());
        self.records.push(record.clone());
        self.task.apply_records([record]).unwrap();
        self
    }

    /// Launches it, and sets it up the first time.
    pub fn launch(&mut self) -> &mut Self {
        self.push([Event::Launched(RunnerId { pid: 1, started: 1 })]);
        if self.task.head.is_none() {
            let workspace = Workspace {
                path: format!("/worktrees/{}", self.task.id()).into(),
                port: 20_000,
            };
            self.push([Event::Placed {
                workspace,
                start: commit("start"),
            }]);
            self.step(Outcome::SetUp {
                never_commit: Vec::new(),
            });
        }
        self
    }

    /// Starts the step that the loop asks for.
    pub fn begin(&mut self) -> &mut Self {
        let Action::Run(plans) = self.task.next() else {
            panic!("no step is due: {:?}", self.task.next());
        };
        self.push(plans.iter().map(StepPlan::started))
    }

    pub fn step(&mut self, outcome: Outcome) -> &mut Self {
        self.begin().push([Event::StepEnded {
            step: None,
            outcome,
            usage: None,
        }])
    }

    pub fn make(&mut self, tree: &str, fixes: Vec<FixNote>) -> &mut Self {
        let Some(Step::Make(work)) = self.task.next().step() else {
            panic!("no maker is due: {:?}", self.task.next());
        };
        self.step(Outcome::Made {
            work,
            commit: commit(tree),
            fixes,
            lessons: Vec::new(),
        })
    }

    /// The run of the gate that the loop asks for.
    pub fn gate(&mut self, is_green: bool, fill: impl FnOnce(&mut GateRun)) -> &mut Self {
        let Some(Step::Gate(kind)) = self.task.next().step() else {
            panic!("no gate is due: {:?}", self.task.next());
        };
        let mut run = GateRun::new(
            kind,
            [GateResult::Failed, GateResult::Passed][usize::from(is_green)],
        );
        fill(&mut run);
        self.step(Outcome::GateRan(Box::new(run)))
    }

    /// A review with these findings and every criterion met.
    pub fn reviewed(&self, findings: Vec<Finding>) -> Reviewed {
        let met = |criterion: &Criterion| CriterionGrade {
            id: criterion.id.clone(),
            status: Grade::Met,
            evidence: Some("src/lib.rs:3".to_owned()),
        };
        let verdict = if findings.is_empty() {
            Verdict::Approve
        } else {
            Verdict::RequestChanges
        };
        let report = Report {
            verdict,
            criteria: self.task.criteria.iter().map(met).collect(),
            findings,
            repairs: Vec::new(),
        };
        let earlier: Vec<_> = self.task.rounds.iter().filter_map(Round::review).collect();
        Reviewed {
            review: review::track(report, &earlier, None, self.task.next_finding_id()),
            size: Size {
                files: 3,
                added: 84,
                removed: 12,
            },
            protected: Vec::new(),
            repair: None,
            tampered: false,
        }
    }

    pub fn review(&mut self, titles: &[&str]) -> &mut Self {
        let reviewed = self.reviewed(titles.iter().map(|title| finding(title)).collect());
        self.step(Outcome::Reviewed(Box::new(reviewed)))
    }

    /// A whole round with a green gate and these blocking findings.
    pub fn round(&mut self, titles: &[&str]) -> &mut Self {
        let tree = format!("tree{}", self.records.len());
        self.make(&tree, Vec::new())
            .step(Outcome::Gated(GateResult::Passed))
            .review(titles)
    }

    /// Records the stop that the loop asks for.
    pub fn stop(&mut self) -> Status {
        let Action::Stop(status, detail) = self.task.next() else {
            panic!("no stop is due: {:?}", self.task.next());
        };
        self.push([Event::Stopped { status, detail }]);
        status
    }
}
