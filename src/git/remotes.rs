//! What the user's git config says about them and their remotes.

use std::collections::BTreeMap;

use color_eyre::eyre::{Result, bail};

use super::Repo;
use crate::ids::CommitId;
use crate::text::count;

/// A branch on a remote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    /// A name or an address.
    pub remote: String,
    /// Its full name there.
    pub branch: String,
    /// The ref here that holds it as last fetched.
    pub tracking: String,
}

impl Upstream {
    /// "origin/main".
    pub fn name(&self) -> &str {
        let short = self.tracking.strip_prefix("refs/remotes/");
        short.unwrap_or(self.branch.trim_start_matches("refs/heads/"))
    }
}

/// A branch that lacks commits of its upstream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lag {
    pub branch: String,
    pub upstream: String,
    pub behind: usize,
    pub ahead: usize,
}

impl std::fmt::Display for Lag {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            branch, upstream, ..
        } = self;
        write!(
            f,
            "{branch} is {} behind {upstream}, as last fetched",
            count(self.behind, "commit")
        )?;
        match self.ahead {
            0 => Ok(()),
            own => write!(
                f,
                ", and has {own} of its own; `git pull --rebase` joins them"
            ),
        }
    }
}

impl Repo {
    /// The upstream that git has for `branch`, or else its namesake on the remote `otherwise`.
    pub fn upstream(&self, branch: &str, otherwise: Option<&str>) -> Result<Option<Upstream>> {
        let name = format!("refs/heads/{branch}");
        let format = "--format=%(refname) %(upstream) %(upstream:remoteref) %(upstream:remotename)";
        let listed = self
            .git()
            .args(["for-each-ref", format])
            .operands([&name])
            .line()?;
        let of_line = |line: &str| match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            [own, tracking, branch, remote]
                if own == name && !tracking.is_empty() && remote != "." =>
            {
                let [remote, branch, tracking] = [remote, branch, tracking].map(str::to_owned);
                Some(Upstream {
                    remote,
                    branch,
                    tracking,
                })
            }
            _ => None,
        };
        Ok(match (listed.lines().find_map(of_line), otherwise) {
            (None, Some(remote)) if self.remotes()?.contains_key(remote) => Some(Upstream {
                remote: remote.to_owned(),
                tracking: format!("refs/remotes/{remote}/{branch}"),
                branch: name,
            }),
            (found, _) => found,
        })
    }

    pub fn lag(&self, branch: &str) -> Result<Option<Lag>> {
        match self.upstream(branch, None)? {
            Some(upstream) => self.lag_behind(branch, &upstream),
            None => Ok(None),
        }
    }

    pub fn lag_behind(&self, branch: &str, upstream: &Upstream) -> Result<Option<Lag>> {
        Ok(self.distance(branch, upstream)?.filter(|it| it.behind > 0))
    }

    /// How many commits `branch` has that its upstream lacks, as last fetched.
    pub fn unpushed(&self, branch: &str) -> Result<usize> {
        let distance = self
            .upstream(branch, None)?
            .map(|it| self.distance(branch, &it));
        Ok(distance.transpose()?.flatten().map_or(0, |it| it.ahead))
    }

    fn distance(&self, branch: &str, upstream: &Upstream) -> Result<Option<Lag>> {
        let tips = self
            .branch_tip(branch)?
            .zip(self.resolve(&upstream.tracking)?);
        let Some((own, theirs)) = tips.filter(|(own, theirs)| own != theirs) else {
            return Ok(None);
        };
        let git = self
            .plumbing()
            .args(["rev-list", "--left-right", "--count"]);
        let counts = git.operands([&format!("{own}...{theirs}"), "--"]).line()?;
        let (ahead, behind) = counts.split_once('\t').unwrap_or_default();
        Ok(Some(Lag {
            branch: branch.to_owned(),
            upstream: upstream.name().to_owned(),
            behind: behind.parse()?,
            ahead: ahead.parse()?,
        }))
    }

    /// Where pushes to `remote` go, which may not be where it is fetched from.
    pub fn push_address(&self, remote: &str) -> Result<String> {
        let git = self.git().args(["config", "--get"]);
        let own = git
            .operands([format!("remote.{remote}.pushurl")])
            .answer()?;
        Ok(own.unwrap_or(remote.to_owned()))
    }

    /// The first parents that lead from `from` to `to`, oldest first, each with its message.
    pub fn line_of_commits(
        &self,
        from: &CommitId,
        to: &CommitId,
    ) -> Result<Vec<(CommitId, String)>> {
        let git = self
            .plumbing()
            .args(["rev-list", "--first-parent", "--reverse"]);
        let git = git.args([
            "--no-commit-header",
            "--encoding=UTF-8",
            "--format=%H %B%x00",
        ]);
        let said = git.operands([&format!("{from}..{to}"), "--"]).line()?;
        let commits = said
            .split('\0')
            .filter_map(|it| it.trim_start().split_once(' '));
        Ok(commits
            .map(|(id, message)| (id.into(), message.to_owned()))
            .collect())
    }

    /// Who wrote the commits that `to` has and `from` lacks, as "Name <address>", oldest first.
    pub fn authors(&self, from: &CommitId, to: &CommitId) -> Result<Vec<String>> {
        let format = "--format=%aN <%aE>%n%(trailers:key=Co-authored-by,valueonly,unfold)";
        let git = self
            .git()
            .args(["rev-list", "--reverse", "--no-merges", "--no-commit-header"]);
        let git = git.args(["--encoding=UTF-8", format]);
        let said = git.operands([&format!("{from}..{to}"), "--"]).line()?;
        Ok(said
            .lines()
            .filter(|it| it.ends_with('>'))
            .map(str::to_owned)
            .collect())
    }

    /// Each remote's address, by its name.
    pub fn remotes(&self) -> Result<BTreeMap<String, String>> {
        let listed = self
            .git()
            .args(["config", "--get-regexp", r"^remote\..*\.url$"])
            .answer()?;
        let listed = listed.unwrap_or_default();
        let remotes = listed.lines().filter_map(|line| {
            let (name, url) = line.strip_prefix("remote.")?.split_once(".url ")?;
            Some((name.to_owned(), url.to_owned()))
        });
        Ok(remotes.collect())
    }

    /// The name and address that landed commits will carry.
    pub fn identity(&self) -> Result<String> {
        let said = self.git().args(["var", "GIT_COMMITTER_IDENT"]).line();
        match said
            .as_deref()
            .map(|ident| ident.split_inclusive('>').next())
        {
            Ok(Some(who)) => Ok(who.to_owned()),
            _ => bail!(
                "git does not know who you are, so nothing can land; set user.name and user.email with `git config`"
            ),
        }
    }
}
