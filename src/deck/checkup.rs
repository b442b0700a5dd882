//! What `doctor` asks of the machines that run steps: this one, and each host of each worker.

use std::path::Path;

use color_eyre::eyre::{Result, eyre};

use super::setup::{Check, Verdict};
use crate::agent::{self, Fitness, Health, Login};
use crate::config::dirs;
use crate::process::Sandbox;
use crate::remote::{self, Checkup, Questions};
use crate::task::{AgentKind, AgentSpec, Location, Policy, Worker};

/// An agent, and the roles that it has.
type Duties<'a> = (&'a AgentSpec, Vec<String>);

/// Agents and hosts take seconds to answer, so all are asked at once.
pub fn machine_checks(policy: &Policy, checkout: &Path) -> Vec<Check> {
    let here = agents_on(policy, None);
    std::thread::scope(|scope| {
        let check = |agent: &Duties| vec![agent_check(agent, agent::check(agent.0, checkout))];
        let mut asked = Vec::from_iter(here.iter().map(|it| scope.spawn(move || check(it))));
        for (name, worker) in &policy.workers {
            let hosts = worker.hosts.iter().map(|it| Some(it.as_str()));
            for host in hosts.chain(worker.hosts.is_empty().then_some(None)) {
                asked.push(scope.spawn(move || host_checks(policy, name, worker, host, checkout)));
            }
        }
        let answers = asked.into_iter().map(|thread| thread.join());
        (answers.flat_map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
            .collect()
    })
}

/// Nothing is said of a sandbox that is off.
pub fn sandbox_check(policy: &Policy) -> Vec<Check> {
    let sandbox = &policy.sandbox;
    if !sandbox.enabled {
        return Vec::new();
    }
    let network = if sandbox.gate_network { "the" } else { "no" };
    let works = Sandbox::try_out().map(|it| format!("{it} works; gates have {network} network"));
    let paths = sandbox.read.iter().chain(&sandbox.write);
    let missing = paths.filter(|path| !dirs::resolve(path, Path::new("/")).exists());
    let warn = |path| {
        Check::new(
            "sandbox",
            Verdict::Warning,
            format!("{path} is not let in, because it does not exist"),
        )
    };
    [Check::of("sandbox", works)]
        .into_iter()
        .chain(missing.map(warn))
        .collect()
}

fn host_checks(
    policy: &Policy,
    name: &str,
    worker: &Worker,
    host: Option<&str>,
    checkout: &Path,
) -> Vec<Check> {
    let mut agents = agents_on(policy, Some(name));
    // A program of the checkout's goes with each step.
    agents.retain(|it| {
        !remote::own_files(it.0, checkout)
            .any(|file| checkout.join(file) == Path::new(&it.0.command[0]))
    });
    let gates = policy.gate.worker.as_deref() == Some(name);
    let gate = policy.gate.commands.iter().filter(|_| gates);
    let asked = Questions {
        agents: agents.iter().map(|it| it.0.clone()).collect(),
        commands: policy.worktree.setup.iter().chain(gate).cloned().collect(),
        sandbox: policy.for_worker(worker).sandbox.enabled,
    };
    let mut checks = match remote::check_up(worker, host, asked, checkout) {
        Err(error) => vec![Check::of("worker", Err(error))],
        Ok(Checkup {
            git,
            sandbox,
            agents: health,
            missing,
        }) => {
            // Setup may install it.
            let warn = |it| {
                Check::new(
                    "worker",
                    Verdict::Warning,
                    format!("{it} is not on its PATH"),
                )
            };
            let git = git.map(|version| format!("answers, with git {version}"));
            let sandbox = sandbox.map(|it| {
                it.map(|program| format!("{program} works")).map_err(|why| {
                    format!("{why}; `workers.{name}.sandbox = false` runs its steps without one")
                })
            });
            let own = [git].into_iter().chain(sandbox);
            let own = own.map(|found| Check::of("worker", found.map_err(|why| eyre!(why))));
            let pairs = agents.iter().zip(health);
            own.chain(pairs.map(|(agent, it)| agent_check(agent, it.map_err(|why| eyre!(why)))))
                .chain(missing.into_iter().map(warn))
                .collect()
        }
    };
    let location = Location {
        host: host.map(str::to_owned),
        ..Location::awaited(name)
    };
    for check in &mut checks {
        (check.name, check.detail) = ("worker", format!("{}: {}", location.name(), check.detail));
    }
    checks
}

/// The agents that will be used on a worker, or on this machine.
fn agents_on<'a>(policy: &'a Policy, worker: Option<&str>) -> Vec<Duties<'a>> {
    let mut agents: Vec<Duties> = Vec::new();
    let seats = policy.roles.all();
    for (role, seat) in
        seats.filter(|it| policy.rules.uses(it.0) && it.1.worker.as_deref() == worker)
    {
        let fallback = seat
            .fallback
            .iter()
            .map(|it| (it, format!("{} as fallback", role.name())));
        for (spec, duty) in [(&seat.agent, role.name().to_owned())]
            .into_iter()
            .chain(fallback)
        {
            match agents
                .iter_mut()
                .find(|(known, _)| has_same_login(known, spec))
            {
                Some((_, duties)) if duties.contains(&duty) => {}
                Some((_, duties)) => duties.push(duty),
                None => agents.push((spec, vec![duty])),
            }
        }
    }
    agents
}

/// opencode has a login for each provider, which is the start of a model's name.
fn has_same_login(a: &AgentSpec, b: &AgentSpec) -> bool {
    let provider = |it: &AgentSpec| Some(it.model.as_ref()?.split_once('/')?.0.to_owned());
    a.name == b.name && (a.kind != AgentKind::Opencode || provider(a) == provider(b))
}

fn agent_check((spec, duties): &Duties, health: Result<Health>) -> Check {
    let health = match health {
        Ok(health) => health,
        Err(error) => return Check::of("agent", Err(error)),
    };
    let (status, login) = match health.login {
        Login::Yes => (Verdict::Ok, "is logged in".to_owned()),
        Login::No(advice) => (Verdict::Problem, format!("is not logged in: {advice}")),
        Login::Unknown if matches!(spec.kind, AgentKind::Acp | AgentKind::Command) => {
            (Verdict::Ok, "is installed".to_owned())
        }
        Login::Unknown => (
            Verdict::Warning,
            "is installed, but does not say whether it is logged in".to_owned(),
        ),
    };
    let (fit, age) = match health.version.map(|it| it.fitness(spec.kind)) {
        Some(Fitness::Older(oldest)) => (
            Verdict::Problem,
            format!("; it is older than {oldest}, the oldest that is known to work, so update it"),
        ),
        Some(Fitness::Newer(newest)) => (
            Verdict::Warning,
            format!("; it is newer than {newest}, the newest that was tested"),
        ),
        Some(Fitness::Tested) | None => (Verdict::Ok, String::new()),
    };
    let version = health
        .version
        .map(|version| format!(" {version}"))
        .unwrap_or_default();
    Check::new(
        "agent",
        status.max(fit),
        format!(
            "{}{version} ({}) {login}{age}",
            spec.name,
            duties.join(", ")
        ),
    )
}
