//! GitHub's own API, through `gh api`: GraphQL with its pages, job logs, and rate limits.

use std::ops::ControlFlow;
use std::path::Path;

use color_eyre::eyre::{Result, bail, eyre};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::gh;
use crate::process::{self, Cancel, Captured, Stream};
use crate::text::one_line;

/// How much of the end of a job's log is searched for its last error.
const LOG_KEPT: usize = 1024 * 1024;
/// A newer gh prints no coloured log without this, and an older one does not know it.
const ALLOW_COLOUR: &str = "--allow-escape-sequences";

/// GitHub is to be asked nothing for now: before this time, if it named one.
#[derive(Debug)]
pub struct RateLimited(pub Option<Timestamp>);

impl std::fmt::Display for RateLimited {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "GitHub's rate limit is reached")?;
        match self.0 {
            Some(until) => write!(f, ", so it is not asked before {until:.0}"),
            None => write!(f, "; try again later"),
        }
    }
}

impl std::error::Error for RateLimited {}

/// The repository of one pull request.
pub struct Api<'a> {
    checkout: &'a Path,
    host: &'a str,
    pub owner: &'a str,
    pub name: &'a str,
    pub number: u64,
}

impl<'a> Api<'a> {
    pub fn of(checkout: &'a Path, url: &'a str) -> Result<Self> {
        let path = url.split_once("://").map_or("", |it| it.1);
        match path.split('/').collect::<Vec<_>>()[..] {
            [host, owner, name, "pull", number] if let Ok(number) = number.parse() => Ok(Self {
                checkout,
                host,
                owner,
                name,
                number,
            }),
            _ => bail!("{} is not the address of a pull request", one_line(url)),
        }
    }

    pub fn graphql(&self, query: &str, variables: Value) -> Result<Value> {
        let args = [
            "api",
            "graphql",
            "--hostname",
            self.host,
            "--include",
            "--input",
            "-",
        ];
        let request = json!({"query": query, "variables": variables}).to_string();
        let ran = process::capture(gh::job(self.checkout, &args, &request), &Cancel::never())?;
        let said = String::from_utf8_lossy(&ran.stdout).replace("\r\n", "\n");
        let (head, body) = said.split_once("\n\n").unwrap_or_default();
        let mut answer: Value = serde_json::from_str(body).unwrap_or_default();
        check_limit(head, &answer, Timestamp::now())?;
        gh::check(&ran)?;
        let data = answer
            .get_mut("data")
            .map(Value::take)
            .filter(Value::is_object);
        data.ok_or_else(|| eyre!("GitHub gave an answer with no data"))
    }

    /// The last `limit` bytes of a GitHub Actions job's log, up to its last error.
    pub fn job_log(&self, job: u64, limit: usize) -> Result<String> {
        let path = format!("repos/{}/{}/actions/jobs/{job}/logs", self.owner, self.name);
        let mut args = vec!["api", &path, "--hostname", self.host, "--include"];
        let (mut head, mut ran) = self.download(&args)?;
        if String::from_utf8_lossy(&ran.stderr).contains(ALLOW_COLOUR) {
            args.push(ALLOW_COLOUR);
            (head, ran) = self.download(&args)?;
        }
        let answer = serde_json::from_slice(&ran.stdout).unwrap_or_default();
        check_limit(&head, &answer, Timestamp::now())?;
        gh::check(&ran)?;
        Ok(end_of_log(&String::from_utf8_lossy(&ran.stdout), limit))
    }

    /// A reply's status and headers, and the end of a body of any size.
    fn download(&self, args: &[&str]) -> Result<(String, Captured)> {
        let (mut head, mut stdout, mut stderr) = (Vec::new(), Vec::new(), Vec::new());
        let job = gh::job(self.checkout, args, "");
        let exit = process::run(job, &Cancel::never(), |stream, bytes| {
            match stream {
                Stream::Stdout => stdout.extend_from_slice(bytes),
                _ => stderr.extend_from_slice(bytes),
            }
            if head.is_empty()
                && let Some(at) = stdout.windows(3).position(|it| it == b"\n\r\n")
            {
                head.extend(stdout.drain(..at + 3));
            }
            if stdout.len() > 2 * LOG_KEPT {
                stdout.drain(..stdout.len() - LOG_KEPT);
            }
            ControlFlow::Continue(())
        })?;
        let ran = Captured {
            exit,
            stdout,
            stderr,
        };
        Ok((String::from_utf8_lossy(&head).into_owned(), ran))
    }
}

/// Actions stamps each line with the time, and goes on to log its cleaning up after a failure.
fn end_of_log(log: &str, limit: usize) -> String {
    let mut lines = Vec::from_iter(log.lines().map(|line| match line.split_once(' ') {
        Some((time, rest)) if time.parse::<Timestamp>().is_ok() => rest,
        _ => line,
    }));
    if let Some(last) = lines.iter().rposition(|it| it.starts_with("##[error]")) {
        lines.truncate(last + 1);
    }
    let text = lines.join("\n");
    text[text.ceil_char_boundary(text.len().saturating_sub(limit))..].to_owned()
}

/// A primary limit can come as a 200 with an error in it; a secondary one is a 403 or a 429.
fn check_limit(head: &str, answer: &Value, now: Timestamp) -> Result<(), RateLimited> {
    let header = |name: &str| {
        let mut headers = head.lines().filter_map(|line| line.split_once(':'));
        headers
            .find(|it| it.0.eq_ignore_ascii_case(name))?
            .1
            .trim()
            .parse::<i64>()
            .ok()
    };
    let status = head.split_whitespace().nth(1).unwrap_or_default();
    let words = format!("{} {}", answer["errors"], answer["message"]).to_lowercase();
    let has_failed = matches!(status, "403" | "429") || answer["errors"].is_array();
    let is_spent = header("x-ratelimit-remaining") == Some(0);
    let is_limit = status == "429" || words.contains("rate_limit") || words.contains("rate limit");
    let until = match header("retry-after") {
        _ if !has_failed => return Ok(()),
        Some(seconds) => now.checked_add(SignedDuration::from_secs(seconds)).ok(),
        None if is_spent => {
            header("x-ratelimit-reset").and_then(|it| Timestamp::from_second(it).ok())
        }
        None if is_limit => None,
        None => return Ok(()),
    };
    Err(RateLimited(until.filter(|it| *it > now)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_lasts_as_long_as_github_says() {
        let now = Timestamp::from_second(1000).unwrap();
        let spent = "X-Ratelimit-Remaining: 0\nX-Ratelimit-Reset: 4000";
        let limited = json!({"errors": [{"type": "RATE_LIMITED"}]});
        let secondary = json!({"message": "You have exceeded a secondary rate limit"});
        for (status, headers, answer, until) in [
            (200, spent, &limited, Some(Some(4000))),
            (200, spent, &json!({"data": {}}), None),
            (403, "Retry-After: 30", &secondary, Some(Some(1030))),
            (403, "", &secondary, Some(None)),
            (429, "", &json!(null), Some(None)),
            (
                403,
                "X-Ratelimit-Remaining: 9",
                &json!({"message": "Forbidden"}),
                None,
            ),
        ] {
            let found = check_limit(&format!("HTTP/2.0 {status} x\n{headers}"), answer, now);
            let found = found.err().map(|it| it.0.map(Timestamp::as_second));
            assert_eq!(found, until, "{status} {headers}");
        }
    }

    #[test]
    fn a_log_ends_at_its_last_error_and_is_cut_between_characters() {
        let log = "2026-01-02T03:04:05.6789012Z 字字\r\n2026-01-02T03:04:06.0000000Z ##[error]1\nPost job";
        assert_eq!(end_of_log(log, 99), "字字\n##[error]1");
        assert_eq!(end_of_log(log, 15), "字\n##[error]1");
        assert_eq!(end_of_log("no error", 5), "error");
    }
}
