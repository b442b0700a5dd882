//! A repository with a task in each state, and a dashboard on it that is fed by hand.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crossterm::event::{Event as Input, KeyCode, KeyEvent};
use jiff::{SignedDuration, Timestamp};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use crate::deck::Activity;
use crate::git::read::sample::Sample;
use crate::review::{Finding, Severity};
use crate::store::Store;
use crate::task::testing::{TaskBuilder, commit, policy};
use crate::task::*;
use crate::tui::app::{App, Effect, Message, Repositories, Start};
use crate::tui::commands::Command;
use crate::tui::diff::LoadState;
use crate::tui::settings::{Choices, Settings};

const BEFORE: &str = "/// Sends one request.
pub fn send(client: &Client, request: Request) -> Result<Response> {
    let timeout = Duration::from_secs(30);
    client.execute(request, timeout)
}
";
const AFTER: &str = "/// Sends one request, and tries again after a time-out.
pub fn send(client: &Client, request: Request) -> Result<Response> {
    let timeout = Duration::from_secs(10);
    for attempt in 0..3 {
        match client.execute(request.clone(), timeout) {
            Err(error) if error.is_timeout() => sleep(pause(attempt)),
            other => return other,
        }
    }
    bail!(\"no answer after three tries\")
}
";
const LOG: &str = "I will read the limiter first, and then the test that fails.
▸ Read src/limit.rs
▸ Bash cargo test limit
test limit::refills ... \x1b[32mok\x1b[0m
test limit::bursts ... \x1b[31mFAILED\x1b[0m
The bucket refills before the burst is counted.
▸ Edit src/limit.rs
";
pub const PLAN: &str = "# Steps\n1. Add a `Cart::save` that writes to the session.\n2. Restore it at login.\n\n- Guests keep their cart for a week.";

const FINDINGS: [(&str, &str, u32); 6] = [
    ("Quotes are not escaped", "src/lib.rs", 3),
    ("Header is written twice", "src/export.rs", 18),
    ("An empty list panics", "src/list.rs", 7),
    ("BOM is added on append", "src/file.rs", 52),
    ("Dates ignore the time zone", "src/date.rs", 9),
    ("No test covers failure", "tests/api.rs", 1),
];

fn paid(builder: &mut TaskBuilder, outcome: Outcome) {
    let usage = Some(Usage {
        cost_usd: Some(0.11),
        tokens: Some(9_000),
    });
    builder.begin().push([Event::StepEnded {
        step: None,
        outcome,
        usage,
    }]);
}

/// A round that makes `commit`, and whose review reports these of [`FINDINGS`].
pub fn round(builder: &mut TaskBuilder, commit: Commit, found: &[usize]) {
    let Some(Step::Make(work)) = builder.task.next().step() else {
        panic!("no maker is due");
    };
    let lessons = vec!["Run the formatter before the tests".to_owned()];
    paid(
        builder,
        Outcome::Made {
            work,
            commit,
            fixes: Vec::new(),
            lessons,
        },
    );
    builder.step(Outcome::Gated(GateResult::Passed));
    let findings = found.iter().map(|&at| Finding {
        severity: Severity::BLOCKING_BY_DEFAULT[at.min(1)],
        title: FINDINGS[at].0.to_owned(),
        detail: (at == 0).then(|| "A name that holds a quote ends its field early.".to_owned()),
        file: Some(FINDINGS[at].1.to_owned()),
        line: Some(FINDINGS[at].2),
        criterion: None,
    });
    let reviewed = builder.reviewed(findings.collect());
    paid(builder, Outcome::Reviewed(Box::new(reviewed)));
}

pub struct AppHarness {
    pub sample: Sample,
    /// The real change that the last round of each task makes.
    pub change: Commit,
    pub builders: Vec<TaskBuilder>,
    pub app: App,
    pub commands: Vec<Command>,
    pub effects: Vec<Effect>,
    pub size: (u16, u16),
    woken: Receiver<()>,
}

impl AppHarness {
    pub fn empty() -> Self {
        let sample = Sample::new();
        sample.write("src/lib.rs", BEFORE);
        let merge_base = sample.commit();
        sample.write("src/lib.rs", AFTER);
        sample.write("README.md", "Requests are tried three times.\n");
        let (id, tree) = (sample.commit(), "real".into());
        let (wake, woken) = channel();
        let wake = Arc::new(move || wake.send(()).unwrap_or(()));
        let mut repositories = Repositories {
            here: Some((String::new(), "shop".into())),
            ..Repositories::default()
        };
        repositories
            .all
            .entry(String::new())
            .or_default()
            .common_dir = sample.common_dir();
        let mut dashboard = Self {
            app: App::new(repositories, None, wake, Self::now()),
            sample,
            change: Commit {
                id,
                tree,
                merge_base,
            },
            builders: Vec::new(),
            commands: Vec::new(),
            effects: Vec::new(),
            size: (80, 24),
            woken,
        };
        dashboard.send(Message::Settings(Box::new(Settings {
            bell: true,
            ..Settings::default()
        })));
        dashboard.send(Message::Choices(
            String::new(),
            Choices {
                presets: ["default", "adversarial", "routed"]
                    .map(String::from)
                    .into(),
                agents: ["claude", "codex"].map(String::from).into(),
                branch: Some("main".into()),
                setup: Ok(vec![
                    "Using the agent claude and the gate `cargo test`.".into(),
                ]),
                ..Choices::default()
            },
        ));
        dashboard
    }

    fn now() -> Timestamp {
        Timestamp::from_second(1_800_000_600).unwrap()
    }

    pub fn add(&mut self, id: &str, title: &str, rounds: &[&[usize]]) -> &mut TaskBuilder {
        let criteria = ["A time-out is tried again", "It gives up after three tries"];
        let mut builder = TaskBuilder::new(id, &criteria, policy());
        (builder.task.spec.title, builder.task.spec.text) = (title.to_owned(), title.to_owned());
        for (at, found) in rounds.iter().enumerate() {
            if at == 0 {
                builder.launch();
            }
            let last = at + 1 == rounds.len();
            let made = if last {
                self.change.clone()
            } else {
                commit(&format!("t{at}"))
            };
            round(&mut builder, made, found);
        }
        self.builders.push(builder);
        self.builders.last_mut().unwrap()
    }

    pub fn busy() -> Self {
        let mut dashboard = Self::empty();
        let thrash: [&[usize]; 4] = [&[0, 1, 2], &[0, 2, 4, 5], &[0, 4, 5], &[0, 1, 3, 4, 5]];
        dashboard
            .add("csv-export", "Export orders as CSV", &thrash)
            .stop();
        dashboard
            .add(
                "add-retry",
                "Retry requests that time out",
                &[&[0, 1, 2, 3], &[0, 4], &[]],
            )
            .stop();
        dashboard
            .add(
                "rate-limit",
                "Limit each client's requests",
                &[&[0, 1, 2, 3, 4, 5], &[0, 2, 4]],
            )
            .begin();
        dashboard
            .add(
                "search",
                "搜索 orders by \x1b[2Jname",
                &[&[1, 2], &[3, 4], &[0, 5]],
            )
            .begin();
        dashboard.add("dark-mode", "Add a dark mode", &[]);
        let landing = Landing {
            onto: "base".into(),
            commit: "5eed5eed5eed".into(),
            ..Default::default()
        };
        let merged = dashboard.add("fix-typo", "Mend the footer's spelling", &[&[]]);
        merged.stop();
        merged.push([
            Event::Approved {
                subject: None,
                round: 1,
                lessons: Vec::new(),
                resolve: false,
            },
            Event::Landing(landing),
            Event::Merged,
        ]);
        let planned = dashboard.add("saved-carts", "Keep carts between visits", &[]);
        planned.task.policy.rules.plan = PlanMode::Ask;
        planned.launch().step(Outcome::Planned(PLAN.into())).stop();

        let (store, task) = (
            Store::new(&dashboard.sample.common_dir()),
            &dashboard.builder("rate-limit").task.clone(),
        );
        let step = task.steps.last().unwrap();
        dashboard.sample.write(store.log_of(task.id(), step), LOG);
        dashboard.sample.write(
            store.prompt_of(task.id(), step),
            "Mend these findings:\n\n- F1\n",
        );
        dashboard.load();
        dashboard.send(Message::Spent(String::new(), Some(3.18)));
        dashboard.send(Message::Forecast(
            String::new(),
            crate::deck::Forecast {
                conflicts: [("search".into(), vec!["main".into()])].into(),
                ..Default::default()
            },
        ));
        let (line, at) = (
            "▸ Edit src/limit.rs".into(),
            (Self::now() - SignedDuration::from_secs(45))
                .try_into()
                .unwrap(),
        );
        dashboard.send(Message::Activity(vec![(
            "rate-limit".into(),
            Activity { line, at },
        )]));
        dashboard
    }

    pub fn load(&mut self) {
        self.send(Message::Start(Box::new(Start {
            rows: self.builders.iter().map(|it| it.task.row()).collect(),
            ..Start::default()
        })));
    }

    pub fn builder(&mut self, id: &str) -> &mut TaskBuilder {
        self.builders
            .iter_mut()
            .find(|it| *it.task.id() == id)
            .unwrap()
    }

    /// Tells the dashboard that a task has changed.
    pub fn publish(&mut self, id: &str) {
        let row = self.builder(id).task.row();
        self.send(Message::Changed(vec![(id.into(), Some(row))]));
    }

    pub fn select(&mut self, id: &str) -> &mut Self {
        self.app.board.select(&id.into());
        self.send(Message::Tick);
        self
    }

    /// Delivers a message, and does what the session would until nothing is left to load.
    pub fn send(&mut self, message: Message) {
        self.app.update(message, Self::now());
        self.frame();
        for effect in self.app.effects() {
            match effect {
                Effect::Watch(_) | Effect::Follow(_) | Effect::Check(_) | Effect::Looked(_) => {}
                Effect::Load(load, id) => {
                    let task = Box::new(self.builder(&id).task.clone());
                    self.send(Message::Task(load, Ok(task)));
                }
                Effect::Read(request) => {
                    let page = request.read().unwrap();
                    self.send(Message::Page(request, Ok(page)));
                }
                Effect::Command(command) => self.commands.push(command),
                other => self.effects.push(other),
            }
        }
        let diff = self.app.detail.as_ref().and_then(|it| it.diff.as_ref());
        if diff.is_some_and(|diff| *diff.view.load_state() == LoadState::Loading) {
            self.woken.recv_timeout(Duration::from_secs(120)).unwrap();
            self.send(Message::DiffProgress);
        }
    }

    pub fn until_diff_is_of(&mut self, commit: &str) {
        while self.app.diff().unwrap().view.source().to != commit {
            self.woken.recv_timeout(Duration::from_secs(120)).unwrap();
            self.send(Message::DiffProgress);
        }
    }

    /// Types text, in which `\n` is Enter, `\t` is Tab and `\x1b` is Esc.
    pub fn keys(&mut self, text: &str) -> &mut Self {
        for letter in text.chars() {
            self.burst(&letter.to_string()).send(Message::Paused);
        }
        self
    }

    /// The same with no pause between the keys, or after them.
    pub fn burst(&mut self, text: &str) -> &mut Self {
        for letter in text.chars() {
            let code = match letter {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                letter => KeyCode::Char(letter),
            };
            self.send(Message::Input(Input::Key(KeyEvent::from(code))));
        }
        self
    }

    pub fn frame(&mut self) -> Buffer {
        let mut buf = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        self.app.draw(&mut buf);
        buf
    }

    pub fn screen(&mut self) -> String {
        self.send(Message::Tick);
        let buf = self.frame();
        let line = |y| {
            let mut line = String::new();
            while line.width() < buf.area.width.into() {
                line += buf[(line.width() as u16, y)].symbol();
            }
            line.trim_end().to_owned() + "\n"
        };
        let screen: String = (0..buf.area.height).map(line).collect();
        screen.replace(short(&self.change.id), "c0ffee99")
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(screen.contains(text), "no {text:?} in\n{screen}");
        self
    }
}
