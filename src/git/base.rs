//! Moving the base branch without harming the checkout that is on it.

use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use color_eyre::eyre::{Result, WrapErr, ensure};
use tempfile::TempDir;

use super::Repo;
use super::checkouts::{OPERATIONS, git_dir_of};
use super::command::{Git, Output, path_line};
use super::half_written::{files_in_the_way, is_half_written, put_back};
use super::repo::lasting_lock;
use crate::ids::CommitId;
use crate::text::listed;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advance {
    Done,
    /// The base is no longer where the caller saw it. Nothing changed.
    Moved,
    /// Nothing changed; the text names the file or cause.
    Refused(String),
}

struct Move<'a> {
    repo: &'a Repo,
    base: &'a str,
    from: &'a CommitId,
    to: &'a CommitId,
    forward: bool,
    /// No hook may run the code that lands, as `post-merge` could.
    is_confined: bool,
    hold: &'a File,
}

impl Repo {
    /// Fast-forwards `base`. Git outlives a killed caller and keeps `hold` locked until it is done.
    pub fn advance(
        &self,
        base: &str,
        from: &CommitId,
        to: &CommitId,
        hold: &File,
        is_confined: bool,
    ) -> Result<Advance> {
        ensure!(
            self.is_ancestor(from, to)?,
            "{to} does not build on {base}, so {base} was left as it is"
        );
        let step = Move {
            repo: self,
            base,
            from,
            to,
            forward: true,
            is_confined,
            hold,
        };
        step.run()
    }

    /// Takes `base` back from the commit `from` to the earlier `to`, with `hold` as in `advance`.
    pub fn retreat(
        &self,
        base: &str,
        from: &CommitId,
        to: &CommitId,
        hold: &File,
        is_confined: bool,
    ) -> Result<Advance> {
        let step = Move {
            repo: self,
            base,
            from,
            to,
            forward: false,
            is_confined,
            hold,
        };
        step.run()
    }
}

/// A folder with only that hook of the checkout which may refuse to let a branch move.
fn guarding_hook(checkout: &Path) -> Result<TempDir> {
    let (name, folder) = ("reference-transaction", tempfile::tempdir()?);
    let git = Git::at(checkout).with_hooks();
    let hooks = path_line(&git.args(["rev-parse", "--git-path", "hooks"]).run()?);
    symlink(checkout.join(hooks).join(name), folder.path().join(name))?;
    Ok(folder)
}

impl Move<'_> {
    fn run(&self) -> Result<Advance> {
        let Self { repo, base, .. } = *self;
        let holders = self.holders()?;
        let roots: Vec<&Path> = holders.iter().map(PathBuf::as_path).collect();
        let obstacle = self.obstacle(&roots);
        // That may have waited for a `git switch` to finish, and git moves whichever branch it finds.
        if self.holders()? != holders {
            return self.run();
        }
        if repo.branch_tip(base)?.as_deref() != Some(self.from) {
            return Ok(Advance::Moved);
        }
        if let Some(obstacle) = obstacle {
            return Ok(Advance::Refused(obstacle));
        }
        let output = match roots.first() {
            Some(root) => self.with_checkout(root)?,
            None => self.ref_alone()?,
        };
        // The branch says what happened: a hook can fail after the move, or commit on top of it.
        Ok(match repo.branch_tip(base)? {
            Some(tip) if tip == *self.to => Advance::Done,
            Some(tip) if tip == *self.from => Advance::Refused(match roots.first() {
                Some(root) if output.status.success() => format!(
                    "{} left {base} at that very moment, and git may have moved its new branch instead: see `git reflog` there",
                    root.display()
                ),
                Some(root) => match &files_in_the_way(&output)[..] {
                    [] => format!("in {}: {}", root.display(), output.complaint()),
                    files => format!(
                        "your uncommitted {} would be overwritten in {}; commit, stash or move that, and approve again",
                        listed(files),
                        root.display()
                    ),
                },
                None => output.complaint(),
            }),
            Some(tip) if self.forward && repo.is_ancestor(self.to, &tip)? => Advance::Done,
            _ => Advance::Moved,
        })
    }

    /// The checkouts that are on the base.
    fn holders(&self) -> Result<Vec<PathBuf>> {
        let checkouts = self.repo.checkouts()?.into_iter();
        Ok(checkouts
            .filter(|checkout| checkout.branch.as_deref() == Some(self.base))
            .map(|checkout| checkout.root)
            .collect())
    }

    fn obstacle(&self, roots: &[&Path]) -> Option<String> {
        let base = self.base;
        if let Some(purpose) = self.repo.borrowed_for(base) {
            return Some(format!("{base} is being {purpose}; finish that first"));
        }
        let mut locked = vec![self.repo.common_dir().join("refs/heads").join(base)];
        if let [first, second, ..] = roots {
            let (first, second) = (first.display(), second.display());
            return Some(format!(
                "{base} is checked out in both {first} and {second}; switch one to another branch"
            ));
        }
        if let Some(root) = roots.first() {
            let place = root.display();
            let Some(git_dir) = git_dir_of(root) else {
                return Some(format!(
                    "{base} is checked out in {place}, which is missing; \
                     bring it back or run `git worktree prune`"
                ));
            };
            let unfinished = OPERATIONS.iter().find(|op| git_dir.join(op.0).exists());
            if let Some((_, name)) = unfinished {
                return Some(format!(
                    "a {name} is in progress in {place}; finish or abort it first"
                ));
            }
            locked.extend([git_dir.join("index"), git_dir.join("HEAD")]);
        }
        let lock = locked.iter().find_map(|file| lasting_lock(file))?;
        Some(format!(
            "another git holds {}; wait for it, or delete that file if none is running",
            lock.display()
        ))
    }

    fn ref_alone(&self) -> Result<Output> {
        let branch = format!("refs/heads/{}", self.base);
        (self.repo.git().with_hooks())
            .args(["update-ref", "-m", self.action()])
            .operands([branch.as_str(), self.to, self.from])
            .detached(Some(self.hold))
    }

    /// Both commands keep unrelated edits, staged or not, and refuse to overwrite anything else.
    fn with_checkout(&self, root: &Path) -> Result<Output> {
        let hooks = self.is_confined.then(|| guarding_hook(root)).transpose()?;
        let attempt = || {
            let mut git = Git::at(root).with_hooks().config("submodule.recurse=false");
            if let Some(folder) = &hooks {
                git = git.config(format!("core.hooksPath={}", folder.path().display()));
            }
            let git = git.env("GIT_REFLOG_ACTION", self.action());
            let git = if self.forward {
                git.config(format!("branch.{}.mergeOptions=", self.base))
                    .args(["merge", "--ff-only", "--no-autostash"])
                    .arg("--no-verify-signatures")
            } else {
                git.args(["checkout", "--no-track", "-B", self.base])
            };
            let started = SystemTime::now();
            let git = git.args(["--quiet", "--no-overwrite-ignore", self.to]);
            let output = git.detached(Some(self.hold))?;
            if is_half_written(&output)
                && self.repo.branch_tip(self.base)?.as_deref() == Some(self.from)
            {
                put_back(root, self.from, self.to, started).wrap_err_with(|| {
                    format!(
                        "git stopped part-way in {} ({}), and not every file could be put back; `git status` there shows which",
                        root.display(),
                        output.complaint()
                    )
                })?;
            }
            Result::<Output>::Ok(output)
        };
        let mut output = attempt()?;
        // An editor's `git status` takes the index for a moment.
        for _ in 0..3 {
            if output.status.success() || !output.complaint().contains("index.lock") {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
            if lasting_lock_in(root) || self.holders()? != [root] {
                break;
            }
            output = attempt()?;
        }
        if self.stopped_between_files_and_ref(&output)? {
            Git::at(root)
                .args(["read-tree", "-m", "-u", "--no-recurse-submodules"])
                .args([self.to, self.from])
                .detached(Some(self.hold))?
                .checked()?;
        }
        Ok(output)
    }

    /// Git changes the files first, and does not put them back if the ref then cannot be written.
    fn stopped_between_files_and_ref(&self, output: &Output) -> Result<bool> {
        let complaint = output.complaint();
        let signs = ["aborted by", "cannot lock ref", "update_ref failed"];
        Ok(!output.status.success()
            && signs.iter().any(|sign| complaint.contains(sign))
            && !complaint.contains("ORIG_HEAD")
            && self.repo.branch_tip(self.base)?.as_deref() == Some(self.from))
    }

    fn action(&self) -> &'static str {
        if self.forward {
            "loopdeck approve"
        } else {
            "loopdeck undo"
        }
    }
}

fn lasting_lock_in(root: &Path) -> bool {
    git_dir_of(root).is_none_or(|git_dir| lasting_lock(&git_dir.join("index")).is_some())
}
