//! Opening a pull request, and asking what became of it.

use std::collections::BTreeMap;
use std::path::Path;

use color_eyre::eyre::{Result, WrapErr, bail, eyre};
use serde::Deserialize;
use serde_json::Value;

use super::{RateLimited, gh};
use crate::ids::CommitId;
use crate::text::one_line;

/// GitHub refuses more characters than these.
const LONGEST_TITLE: usize = 256;
const LONGEST_BODY: usize = 65_536;

#[derive(Clone, Debug)]
pub struct PullRequest {
    /// Already pushed.
    pub branch: String,
    /// Whose fork holds the branch, if it is not in the repository that gets the pull request.
    pub fork_owner: Option<String>,
    pub base: String,
    pub title: String,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PullState {
    Open,
    Merged { commit: Option<CommitId> },
    Closed,
}

/// The repository that gh takes for the checkout's, such as "shop/cart". Needs a working login.
pub fn repository(checkout: &Path) -> Result<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Viewed {
        name_with_owner: String,
    }
    let viewed: Viewed = gh::json(checkout, &["repo", "view", "--json", "nameWithOwner"])?;
    Ok(one_line(&viewed.name_with_owner))
}

/// The owner of the remote `pushed_to`, if another remote belongs to someone else. gh then picks
/// which of them gets the pull request, and must be told where the branch is.
pub fn fork_owner(remotes: &BTreeMap<String, String>, pushed_to: &str) -> Option<String> {
    let ours = owner(remotes.get(pushed_to)?)?;
    let mut owners = remotes.values().filter_map(|url| owner(url));
    owners
        .any(|other| !other.eq_ignore_ascii_case(ours))
        .then(|| ours.to_owned())
}

/// From `https://host/OWNER/name` or `git@host:OWNER/name`.
fn owner(url: &str) -> Option<&str> {
    let path = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/').filter(|(host, _)| !host.is_empty())?.1,
        None => url.split_once(':')?.1,
    };
    Some(path.trim_start_matches('/').split_once('/')?.0)
}

/// The address of the branch's open pull request, which is made if there is none.
pub fn open_pull_request(checkout: &Path, request: &PullRequest) -> Result<String> {
    let branch = one_line(&request.branch);
    open(checkout, request).wrap_err_with(|| format!("cannot open a pull request for {branch}"))
}

fn open(checkout: &Path, request: &PullRequest) -> Result<String> {
    if let Some(url) = find_open(checkout, request)? {
        return Ok(url);
    }
    let title = shortened(&one_line(&request.title), LONGEST_TITLE, "…");
    let body = shortened(
        &request.body,
        LONGEST_BODY,
        "\n\n(Cut here: GitHub takes no more.)",
    );
    let head = match &request.fork_owner {
        Some(owner) => &format!("{owner}:{}", request.branch),
        None => &request.branch,
    };
    let base = &request.base;
    let args = [
        "pr",
        "create",
        "--head",
        head,
        "--base",
        base,
        "--title",
        &title,
        "--body-file",
        "-",
    ];
    let printed = match gh::run(checkout, &args, &body) {
        Ok(printed) => printed,
        Err(error) if error.is::<RateLimited>() => return Err(error),
        // The request may have gone through although its answer was lost.
        Err(error) => match find_open(checkout, request) {
            Ok(Some(url)) => return Ok(url),
            // `pr create` takes no organisation for the owner of a fork. The REST API does.
            Ok(None) if request.fork_owner.is_some() => {
                let viewed: Value = gh::json(checkout, &["repo", "view", "--json", "url"])?;
                let address = viewed["url"].as_str().and_then(|it| it.split_once("://"));
                let Some((host, name)) = address.and_then(|it| it.1.split_once('/')) else {
                    return Err(error);
                };
                let pulls = format!("repos/{name}/pulls");
                let mut args = vec!["api", &pulls, "--hostname", host, "--jq", ".html_url"];
                args.extend(["--field", "body=@-"]);
                let fields = [("head", head), ("base", base), ("title", &title)]
                    .map(|(name, value)| format!("--raw-field={name}={value}"));
                args.extend(fields.iter().map(String::as_str));
                gh::run(checkout, &args, &body).map_err(|_| error)?
            }
            _ => return Err(error),
        },
    };
    let url = printed
        .lines()
        .map(one_line)
        .rfind(|line| line.starts_with("http"));
    let url =
        url.ok_or_else(|| eyre!("gh printed no address for it. Look on GitHub, then try again"))?;
    match pull_request_state(checkout, &url)? {
        PullState::Closed => bail!("{url} was closed as soon as it was made. See why on GitHub"),
        PullState::Open | PullState::Merged { .. } => Ok(url),
    }
}

fn find_open(checkout: &Path, request: &PullRequest) -> Result<Option<String>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Listed {
        url: String,
        #[serde(default)]
        is_cross_repository: bool,
        head_repository_owner: Option<Owner>,
    }
    #[derive(Deserialize)]
    struct Owner {
        login: String,
    }
    let (head, base) = (request.branch.as_str(), request.base.as_str());
    let args = [
        "pr",
        "list",
        "--head",
        head,
        "--base",
        base,
        "--state",
        "open",
        "--limit",
        "1000",
        "--json",
        "url,isCrossRepository,headRepositoryOwner",
    ];
    let listed: Vec<Listed> = gh::json(checkout, &args)?;
    // Anyone's fork can have a branch of the same name.
    let ours =
        listed.into_iter().find(
            |pull| match (&request.fork_owner, &pull.head_repository_owner) {
                (Some(ours), Some(theirs)) => ours.eq_ignore_ascii_case(&theirs.login),
                (Some(_), None) => false,
                (None, _) => !pull.is_cross_repository,
            },
        );
    Ok(ours.map(|pull| one_line(&pull.url)))
}

pub fn pull_request_state(checkout: &Path, url: &str) -> Result<PullState> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Viewed {
        state: String,
        merge_commit: Option<Commit>,
    }
    #[derive(Deserialize)]
    struct Commit {
        oid: String,
    }
    let shown = one_line(url);
    let viewed: Viewed = gh::json(
        checkout,
        &["pr", "view", url, "--json", "state,mergeCommit"],
    )
    .wrap_err_with(|| format!("cannot read the state of {shown}"))?;
    state_of(
        &viewed.state,
        viewed.merge_commit.as_ref().map(|it| &*it.oid),
    )
}

pub(super) fn state_of(state: &str, merge_commit: Option<&str>) -> Result<PullState> {
    let is_id = |id: &&str| id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    Ok(match state {
        "OPEN" => PullState::Open,
        "CLOSED" => PullState::Closed,
        "MERGED" => PullState::Merged {
            commit: merge_commit.filter(is_id).map(CommitId::from),
        },
        other => bail!("GitHub gives it the unknown state \"{}\"", one_line(other)),
    })
}

/// At most `longest` characters, ending in `mark` if anything was cut.
fn shortened(text: &str, longest: usize, mark: &str) -> String {
    if text.chars().count() <= longest {
        return text.to_owned();
    }
    text.chars()
        .take(longest - mark.chars().count())
        .chain(mark.chars())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_remote_of_another_owner_makes_ours_a_fork() {
        for (upstream, expected) in [
            ("https://github.com/shop/cart", Some("me")),
            ("ssh://git@github.com:22/shop/cart.git", Some("me")),
            ("https://github.com/Me/cart.git", None),
            ("/backups/shop/cart.git", None),
            ("file:///backups/cart.git", None),
        ] {
            let remotes = [
                ("origin", "git@github.com:me/cart.git"),
                ("upstream", upstream),
            ];
            let remotes = remotes
                .map(|(name, url)| (name.to_owned(), url.to_owned()))
                .into();
            assert_eq!(
                fork_owner(&remotes, "origin").as_deref(),
                expected,
                "{upstream}"
            );
        }
    }

    #[test]
    fn a_text_that_is_too_long_is_cut_by_characters_and_says_so() {
        assert_eq!(shortened("字字字", 3, "…"), "字字字");
        assert_eq!(shortened("字字字字", 3, "…"), "字字…");
    }
}
