//! `loopdeck init`, with its questions.

use std::io::{self, IsTerminal};

use color_eyre::eyre::{Result, bail};

use super::output::{self, say};
use crate::config::{Config, Starter};
use crate::deck::{Deck, Verdict};
use crate::process::Sandbox;
use crate::task::Role;
use crate::text::one_line;

const PRESETS: [(&str, &str); 3] = [
    ("adversarial", "one reviewer, up to 3 rounds"),
    ("default", "one reviewer, up to 5 rounds"),
    ("thorough", "a panel, proofs and remedies"),
];

pub fn run(deck: &Deck, no_questions: bool) -> Result<()> {
    deck.check_uninitialised()?;
    let (sandbox, remote) = (Sandbox::try_out(), deck.upstream_remote());
    let mut starter = Starter::found(deck.checkout(), remote.is_some(), sandbox.is_ok());
    let has_person =
        io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
    if has_person && !no_questions {
        say("Enter takes the answer in brackets. Ctrl-C leaves without writing anything.");
        interview(deck, &mut starter, remote, sandbox.is_ok())?;
        say("");
    }
    say(format!("wrote {}", deck.init(&starter)?.display()));
    let config = deck.config()?;
    let notes = match config.policy(deck.common_dir()) {
        Ok((policy, notes)) => {
            let reviewers = Vec::from_iter(policy.roles.reviewers().map(|it| &*it.agent.name));
            say(format!(
                "  agent: {}, reviewed afresh by {}",
                policy.roles.implement.agent.name,
                reviewers.join(" and ")
            ));
            notes
        }
        Err(error) => [vec![format!("{error:#}")], config.gate().1].concat(),
    };
    let ([least, most], (gate, _)) = (config.agent_calls(), config.gate());
    say(format!(
        "  a task: {least} agent calls if it is clean at once, about {most} if it needs every round"
    ));
    if !gate.is_empty() {
        say(format!("  gate: {}", gate.join(", ")));
    }
    say(match sandbox {
        Ok(_) if !config.has_sandbox() => "  sandbox: off".to_owned(),
        Ok(program) => format!("  sandbox: {program}"),
        Err(error) => format!("  sandbox: off, because {error:#}"),
    });
    let base = deck.base_to_use(&config).err().map(|it| format!("{it:#}"));
    let gate = gate.iter().map(|command| deck.gate_check(command));
    let gate = gate.filter(|it| it.status != Verdict::Ok && config.gate_worker().is_none());
    (notes
        .into_iter()
        .chain(base)
        .chain(gate.map(|it| format!("the gate is {}", it.detail))))
    .for_each(|note| output::warn(&note));
    say("next: `loopdeck doctor` checks the setup, and `loopdeck` opens the dashboard");
    Ok(())
}

/// Each question offers what is in force. One with a single possible answer is not asked.
fn interview(
    deck: &Deck,
    starter: &mut Starter,
    remote: Option<String>,
    has_sandbox: bool,
) -> Result<()> {
    let config = deck.config()?;
    let agents = config.usable_agents();
    let agents = Vec::from_iter(agents.iter().map(|name| (name.as_str(), String::new())));
    let mut agent = config.usual_agent().unwrap_or_default();
    if agents.len() > 1 {
        let usual = config.agent_of(Role::Implement).unwrap_or(agent.clone());
        let chosen = choose("Which agent writes the code?", &agents, &usual)?;
        if chosen != usual {
            let named = [Role::Implement, Role::Fix, Role::Resolve].into_iter();
            let named = named.filter(|role| config.agent_of(*role).is_some());
            starter
                .roles
                .extend(named.map(|role| (role, chosen.clone())));
            (starter.agent, agent) = (Some(chosen.clone()), chosen);
        }
    }

    let with = |preset: &str| Config::load(deck.checkout(), Some(preset));
    let mut presets = Vec::new();
    for (name, what) in PRESETS {
        let [least, most] = with(name)?.agent_calls();
        presets.push((
            name,
            format!("{what}: {least} to {most} agent calls a task"),
        ));
    }
    let preset = choose("How thorough is the review?", &presets, config.preset())?;
    starter.preset = Some(preset).filter(|it| it != config.preset());
    // The user's own preset may have set what is asked next.
    let config = starter.preset.as_deref().map_or(Ok(config), with)?;
    if agents.len() > 1 && config.review_seats() == 1 {
        let question = "Which agent reviews? It starts with no memory of the work.";
        let usual = config.agent_of(Role::Review).unwrap_or(agent);
        let chosen = Some(choose(question, &agents, &usual)?).filter(|it| *it != usual);
        starter.roles.extend(chosen.map(|it| (Role::Review, it)));
    }

    let usual = starter.gate.clone().unwrap_or(config.gate().0).join(" && ");
    let usual = Some(usual)
        .filter(|it| !it.is_empty())
        .unwrap_or("none".to_owned());
    let gate = ask("Which command runs the tests?", &usual, |it| {
        match &*it.to_lowercase() {
            "y" | "n" | "yes" | "no" => Err("Type a command, or none.".to_owned()),
            _ => Ok(it.to_owned()),
        }
    })?;
    if gate != usual {
        starter.gate = Some(Vec::from_iter(Some(gate).filter(|it| it != "none")));
    }

    let limit = config.budget().day_usd;
    let usual = limit.map_or("no limit".to_owned(), |usd| usd.to_string());
    let question = "How many US dollars may agents spend here in a day?";
    starter.day_usd = ask(question, &usual, |it| match it == usual {
        true => Ok(None),
        false if it == "no limit" => Err("Your own config sets one. Type an amount.".to_owned()),
        false => dollars(it).map(Some),
    })?;

    if has_sandbox {
        let question = "Hide your files and keys from agents, in a sandbox?";
        let usual = starter.sandbox.unwrap_or(config.has_sandbox());
        let word = if usual { "yes" } else { "no" };
        let wanted = ask(question, word, |it| match &*it.to_lowercase() {
            "y" | "yes" => Ok(true),
            "n" | "no" => Ok(false),
            _ => Err("Type yes or no.".to_owned()),
        })?;
        starter.sandbox = (wanted != config.has_sandbox()).then_some(wanted);
    }

    if let Some(remote) = remote {
        let ways = [
            ("fetch", format!("fetch {remote} first, and land here")),
            ("push", format!("land and push to {remote}")),
            ("pr", "open a pull request, with gh".to_owned()),
            ("local", "land here, and never use the network".to_owned()),
        ];
        let usual = starter.way_to_land(config.merge());
        let way = choose("What does approving a task do?", &ways, usual)?;
        if way != usual {
            starter.land_by(&way, &remote, config.merge());
        }
    }
    Ok(())
}

fn dollars(answer: &str) -> Result<f64, String> {
    let usd = answer.trim_matches(['$', ' ']).parse::<f64>().ok();
    usd.filter(|usd| usd.is_finite() && *usd > 0.0)
        .ok_or_else(|| "Type an amount above 0, such as 40 or 12.50.".to_owned())
}

/// One of the names, which is answered by itself or by its number.
fn choose(question: &str, options: &[(&str, String)], usual: &str) -> Result<String> {
    let width = options.iter().map(|it| it.0.len()).max().unwrap_or(0);
    let mut lines = vec![question.to_owned()];
    for (number, (name, what)) in (1..).zip(options) {
        let line = format!("  {number}  {:width$}  {what}", one_line(name));
        lines.push(line.trim_end().to_owned());
    }
    lines.push("Number or name".to_owned());
    ask(&lines.join("\n"), usual, |answer| {
        let is_meant = |(number, name): &(usize, &str)| {
            answer == number.to_string() || answer.eq_ignore_ascii_case(name)
        };
        let named = (1..).zip(options.iter().map(|it| it.0)).find(is_meant);
        let name = named.map(|it| it.1).or((answer == usual).then_some(usual));
        (name.map(str::to_owned)).ok_or(format!("Type a number from 1 to {}.", options.len()))
    })
}

/// Asks until `read` takes the answer. An empty one is `usual`.
fn ask<T>(question: &str, usual: &str, read: impl Fn(&str) -> Result<T, String>) -> Result<T> {
    let mut prompt = format!("\n{question}");
    loop {
        let Some(answer) = output::ask(&format!("{prompt} [{usual}]:"))? else {
            bail!("the input ended, so nothing was written; --no-questions asks none");
        };
        match read(if answer.is_empty() { usual } else { &answer }) {
            Ok(value) => return Ok(value),
            Err(help) => prompt = help,
        }
    }
}
