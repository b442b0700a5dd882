//! The scripted agent: an ordinary command agent, with its prompt on stdin.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, io, thread};

use color_eyre::eyre::{Result, WrapErr, bail};
use serde_json::json;

use super::script::{Defect, Files, Script, line_of, name_of};
use super::shop;
use crate::review::{
    CriterionGrade, Finding, FixNote, FixOutcome, Grade, Report, Severity, Verdict,
};

pub const AGENT_COMMAND: &str = "__demo-agent";
pub const SPEED_VARIABLE: &str = "LOOPDECK_DEMO_SPEED";
const REQUESTS_HEADING: &str = "# Requests\n\nThe demo's agents are scripts. They note what you ask for, where real ones would do it.\n\n";

/// With one of these in its prompt, a maker skips the steps that get nowhere.
const HELP: [&str; 3] = [
    "# You take over",
    "# Decisions",
    "# An earlier implementation was given up",
];

struct Agent {
    script: Script,
    prompt: String,
    files: Files,
    /// The file that holds what the user asked of this task beyond its script.
    requests: String,
    speed: f64,
}

pub fn agent_main() -> Result<()> {
    let variable = |name| env::var(name).wrap_err("only `loopdeck demo` can start its agent");
    let (task, role) = (variable("LOOPDECK_TASK")?, variable("LOOPDECK_ROLE")?);
    let script = Script::of(&task)?;
    let agent = Agent {
        prompt: io::read_to_string(io::stdin())?,
        files: script.files(read),
        requests: format!("requests/task_{}.md", name_of(&task)),
        script,
        speed: variable(SPEED_VARIABLE)?.parse()?,
    };
    let answer = match role.as_str() {
        "plan" => agent.plan(),
        "implement" | "fix" => agent.make()?,
        "review" => serde_json::to_string_pretty(&agent.review())?,
        "verify" => agent.verify()?,
        "arbitrate" => agent.arbitrate(),
        "ask" => agent.answer(),
        "resolve" => agent.resolve()?,
        other => bail!("the demo has no script for the role {other}"),
    };
    println!("{answer}");
    Ok(())
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

impl Agent {
    /// Shows each activity for its share of the script's time.
    fn act(&self, activities: &[String]) {
        let share = self.script.seconds / self.speed / activities.len().max(1) as f64;
        for activity in activities {
            eprintln!("{activity}");
            thread::sleep(Duration::try_from_secs_f64(share).unwrap_or_default());
        }
    }

    fn reading(&self) -> Vec<String> {
        let present = self.files.iter().filter(|(_, text)| !text.is_empty());
        let paths = ["README.md"]
            .into_iter()
            .chain(present.map(|(path, _)| path.as_str()));
        paths.map(|path| format!("Read {path}")).collect()
    }

    /// The lines under one of the prompt's headings.
    fn section(&self, heading: &str) -> Vec<&str> {
        let lines = self
            .prompt
            .lines()
            .skip_while(|line| *line != heading)
            .skip(1);
        let lines = lines.take_while(|line| !line.starts_with("# "));
        lines.filter(|line| !line.trim().is_empty()).collect()
    }

    /// Each criterion's id and first line.
    fn criteria(&self) -> Vec<(&str, &str)> {
        let lines = self.section("# Acceptance criteria").into_iter();
        let items = lines.filter_map(|line| line.strip_prefix("- ")?.split_once(": "));
        items.filter(|(id, _)| id.starts_with("AC")).collect()
    }

    fn plan(&self) -> String {
        self.act(&self.reading());
        let steps = self.files.iter().enumerate().map(|(index, (path, text))| {
            let verb = if text.is_empty() { "Add" } else { "Change" };
            format!("{}. {verb} `{path}`.\n", index + 1)
        });
        format!(
            "## Steps\n\n{}\n## Tests\n\nRun `sh tests/run`.",
            steps.collect::<String>()
        )
    }

    fn arbitrate(&self) -> String {
        self.act(&self.reading());
        let otherwise = "I am a script. Mend every finding, and keep each earlier fix.";
        self.script
            .decision
            .as_deref()
            .unwrap_or(otherwise)
            .to_owned()
    }

    fn answer(&self) -> String {
        self.act(&self.reading());
        "I am a script. A real agent would answer from the code, and name the lines.".to_owned()
    }

    /// What the user has said to this maker, less any question that it answers.
    fn messages(&self) -> String {
        let lines = ["# A message from the user", "# Messages from the user"];
        let lines = lines.map(|heading| self.section(heading)).concat();
        let leads_in = |line: &&str| {
            line.starts_with("The reviewer will not see it") || *line == "The user answers:"
        };
        lines.rsplit(leads_in).next().unwrap_or_default().join(" ")
    }

    fn make(&self) -> Result<String> {
        let mut answer = self.messages();
        let may_choose = !self
            .section("# A question that was not answered")
            .is_empty();
        let has_begun = self.files.values().any(|text| !text.is_empty());
        if let Some(question) = self.script.asks.as_ref().filter(|_| answer.is_empty()) {
            if !may_choose && !has_begun {
                self.act(&self.reading());
                return Ok(format!("NEEDS_ANSWER: {question}"));
            }
            "Ask at the counter".clone_into(&mut answer);
        }
        let is_helped = HELP.iter().any(|it| !self.section(it).is_empty());
        let steps = self.script.steps_left(&self.files);
        let steps = &steps[..if is_helped {
            steps.len()
        } else {
            steps.len().min(1)
        }];
        let mut files = self.files.clone();
        steps.iter().for_each(|step| step.apply(&mut files));
        for text in files.values_mut() {
            *text = text.replace("{answer}", &answer);
        }
        let step = steps.last();
        files.insert(self.requests.clone(), self.noted_requests());
        let changed: Vec<_> = files
            .iter()
            .filter(|(path, text)| read(path) != **text)
            .collect();
        let mut activities = self.reading();
        activities.extend(changed.iter().map(|(path, _)| format!("Edit {path}")));
        self.act(&activities);
        // All at once, so that a kill does not leave half a step.
        for (path, text) in changed {
            shop::write(Path::new(path), text)?;
        }
        let says = step.map_or("I am a script, so I could only note your request.", |s| {
            &s.says
        });
        Ok(match self.accounts(&files) {
            fixes if fixes.is_empty() => says.to_owned(),
            fixes => format!("{says}\n\n{}", json!({ "fixes": fixes })),
        })
    }

    /// The file of requests, with whatever the prompt asks for that the script does not cover.
    fn noted_requests(&self) -> String {
        let task = self.section("# The task").join(" ");
        let task = Some(task).filter(|_| self.script.text.is_empty());
        let criteria = self.criteria().into_iter().skip(self.script.criteria.len());
        let criteria = criteria.map(|(id, text)| format!("{id}: {text}"));
        let note = self.section("# A note from the user").join(" ");
        let is_answer = self.prompt.contains("\nThe user answers:\n");
        let message = (!is_answer).then(|| self.messages());
        let mut text = read(&self.requests);
        for request in task
            .into_iter()
            .chain(criteria)
            .chain([note])
            .chain(message)
        {
            let item = format!("- {request}\n");
            if !request.is_empty() && !text.contains(&item) {
                text += if text.is_empty() {
                    REQUESTS_HEADING
                } else {
                    ""
                };
                text += &item;
            }
        }
        text
    }

    /// Each finding in the prompt, with its id.
    fn findings(&self) -> impl Iterator<Item = (&str, &Defect)> {
        let lines = self.prompt.lines();
        lines.filter_map(|line| {
            let heading = line.strip_prefix("## ").filter(|it| it.starts_with('F'))?;
            let mut defects = self.script.defects.iter();
            Some((
                heading.split(' ').next()?,
                defects.find(|it| heading.ends_with(&it.title))?,
            ))
        })
    }

    /// What became of each finding in the prompt, now that the files are `after`.
    fn accounts(&self, after: &Files) -> Vec<FixNote> {
        let account = |(id, defect): (&str, &Defect)| {
            let excuse = defect.excuse.as_deref().unwrap_or("left for a later round");
            let open = defect.seen_in(after).is_some();
            FixNote {
                id: id.to_owned(),
                outcome: if open {
                    FixOutcome::Deferred
                } else {
                    FixOutcome::Fixed
                },
                reason: open.then(|| excuse.to_owned()),
            }
        };
        self.findings().map(account).collect()
    }

    fn verify(&self) -> Result<String> {
        let mut activities = self.reading();
        activities.extend(self.findings().map(|(id, _)| format!("Try {id}")));
        self.act(&activities);
        let mut rulings = Vec::new();
        for (id, defect) in self.findings() {
            let (verdict, reason) = match (&defect.refuted, &defect.confirmed) {
                (Some(reason), _) => ("refuted", reason.as_str()),
                (None, Some(reason)) => ("confirmed", reason.as_str()),
                (None, None) => ("unsure", "I am a script, and have no answer for this one."),
            };
            let file = format!("tests/proof_{}.sh", id.to_lowercase());
            if let Some(proof) = &defect.proof {
                shop::write(Path::new(&file), &format!("{proof}\n"))?;
            }
            let proof = defect.proof.as_ref().map(|_| format!("sh {file}"));
            rulings.push(json!({"id": id, "verdict": verdict, "reason": reason, "proof": proof}));
        }
        Ok(format!("{:#}", json!({ "findings": rulings })))
    }

    fn review(&self) -> Report {
        let mut activities = self.reading();
        activities.extend(self.criteria().iter().map(|(id, _)| format!("Check {id}")));
        self.act(&activities);
        let seat = env::var("LOOPDECK_SEAT").ok();
        let defects =
            (self.script.defects.iter()).filter(|it| it.seat.is_none() || it.seat == seat);
        let findings: Vec<_> = defects
            .filter_map(|defect| defect.seen_in(&self.files))
            .collect();
        let criteria = self.criteria().into_iter().enumerate();
        let criteria: Vec<_> = criteria
            .map(|(at, (id, _))| self.grade(at, id, &findings))
            .collect();
        let blocks = |finding: &Finding| Severity::BLOCKING_BY_DEFAULT.contains(&finding.severity);
        let unfinished =
            findings.iter().any(blocks) || criteria.iter().any(|c| c.status.is_unmet());
        Report {
            verdict: if unfinished {
                Verdict::RequestChanges
            } else {
                Verdict::Approve
            },
            criteria,
            findings,
            repairs: Vec::new(),
        }
    }

    fn grade(&self, index: usize, id: &str, findings: &[Finding]) -> CriterionGrade {
        let (file, wanted) = match self.script.criteria.get(index) {
            Some(criterion) => (&criterion.file, criterion.at.clone()),
            None => (&self.requests, format!("- {id}: ")),
        };
        let against = findings.iter().find(|f| f.criterion.as_deref() == Some(id));
        let (status, evidence) = match (against, line_of(&read(file), &wanted)) {
            (Some(finding), _) => (Grade::Partial, finding.place()),
            (None, Some(line)) => (Grade::Met, Some(format!("{file}:{line}"))),
            (None, None) => (Grade::NotAddressed, None),
        };
        CriterionGrade {
            id: id.to_owned(),
            status,
            evidence,
        }
    }

    fn resolve(&self) -> Result<String> {
        let listed = self.section("# Files in conflict").into_iter();
        let paths: Vec<_> = listed.filter_map(|line| line.strip_prefix("- ")).collect();
        self.act(
            &paths
                .iter()
                .map(|path| format!("Edit {path}"))
                .collect::<Vec<_>>(),
        );
        let markers = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];
        for path in paths {
            let text = read(path);
            let lines = text.split_inclusive('\n');
            let kept = lines.filter(|line| !markers.iter().any(|marker| line.starts_with(marker)));
            shop::write(Path::new(path), &kept.collect::<String>())?;
        }
        Ok("I kept both sides.".to_owned())
    }
}
