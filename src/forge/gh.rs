//! One call of `gh`, and its failures in plain words.

use std::path::Path;
use std::time::Duration;

use color_eyre::eyre::{Result, bail, eyre};
use serde::de::DeserializeOwned;

use super::RateLimited;
use crate::process::{Cancel, Captured, Exit, Job, capture};
use crate::text::{one_line, truncate};

const TIMEOUT: Duration = Duration::from_secs(90);
/// gh's exit code for "needs a login".
const LOGGED_OUT: i32 = 4;

pub fn job(checkout: &Path, args: &[&str], stdin: &str) -> Job {
    let mut job = Job::new(["gh"].iter().chain(args), checkout, TIMEOUT);
    job.stdin = stdin.into();
    job.env = ["GH_PROMPT_DISABLED", "GH_NO_UPDATE_NOTIFIER", "NO_COLOR"]
        .map(|name| (name.into(), "1".into()))
        .into();
    // These would colour the JSON or bury the error.
    job.env_remove = ["GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG", "DEBUG"]
        .map(Into::into)
        .into();
    job
}

pub fn check(ran: &Captured) -> Result<()> {
    let stderr = String::from_utf8_lossy(&ran.stderr);
    match ran.exit.success() {
        true => Ok(()),
        false if stderr.contains("rate limit") || stderr.contains("HTTP 429") => {
            Err(RateLimited(None).into())
        }
        false => bail!(explain(&ran.exit, &stderr)),
    }
}

pub fn run(checkout: &Path, args: &[&str], stdin: &str) -> Result<String> {
    let output = capture(job(checkout, args, stdin), &Cancel::never())?;
    check(&output)?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn json<T: DeserializeOwned>(checkout: &Path, args: &[&str]) -> Result<T> {
    let answer = run(checkout, args, "")?;
    serde_json::from_str(&answer).map_err(|error| {
        let (error, answer) = (
            one_line(&error.to_string()),
            truncate(&one_line(&answer), 200),
        );
        eyre!("gh gave an answer that cannot be read ({error}): {answer}")
    })
}

fn explain(exit: &Exit, stderr: &str) -> String {
    let said = truncate(&one_line(stderr), 400);
    let says = |words: &str| said.contains(words);
    match exit {
        Exit::NotStarted(why) => format!(
            "the GitHub CLI (gh) is not installed or cannot start ({}). Install it from \
             https://cli.github.com, then run `gh auth login`",
            one_line(why)
        ),
        Exit::TimedOut => format!(
            "gh got no answer from GitHub in {} seconds. Check the network and try again",
            TIMEOUT.as_secs()
        ),
        _ if says("no git remotes") || says("none of the git remotes") => {
            "this repository has no remote on a GitHub host that gh is logged in to. Add one, run \
             `gh auth login`, or set GH_REPO"
                .into()
        }
        _ if *exit == Exit::Code(LOGGED_OUT) || says("gh auth login") || says("HTTP 401") => {
            "gh is not logged in, or its login has expired. Run `gh auth login`, or set GH_TOKEN"
                .into()
        }
        _ if says("Could not resolve to an issue") || says("Could not resolve to an Issue") => {
            "GitHub has no such issue in that repository. Check the number".into()
        }
        _ if says("Could not resolve to a Repository") => {
            format!("the repository does not exist, or gh's login may not see it ({said})")
        }
        _ if said.is_empty() => format!("gh {exit}"),
        _ => format!("gh {exit}: {said}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_names_its_cause() {
        let unknown =
            "GraphQL: Could not resolve to an issue or pull request with the number of 9.";
        for (exit, stderr, expected) in [
            (Exit::NotStarted("not found".into()), "", "not installed"),
            (Exit::Code(4), "", "not logged in"),
            (Exit::Code(1), "HTTP 401: Bad credentials", "not logged in"),
            (
                Exit::Code(1),
                "none of the git remotes ... `gh auth login`",
                "no remote",
            ),
            (Exit::Code(1), unknown, "no such issue"),
            (Exit::TimedOut, "", "no answer"),
            (
                Exit::Code(1),
                "\x1b[31mHTTP 502\x1b[0m\n",
                "gh exited with code 1: HTTP 502",
            ),
        ] {
            let message = explain(&exit, stderr);
            assert!(message.contains(expected), "{message}");
        }
    }
}
