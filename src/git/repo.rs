//! Finding the repository, and its branches and refs.

use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use color_eyre::eyre::{Result, WrapErr, bail, eyre};
use git2::Oid;

use super::command::{Git, path, path_line, text};
use super::handles::{Handle, Handles};
use super::quick_writes::Identities;
use super::version::check_version;
use crate::ids::{CommitId, TreeId};

#[derive(Clone, Debug)]
pub struct Repo {
    common_dir: PathBuf,
    checkout: Option<PathBuf>,
    sha256: bool,
    handles: Handles,
    pub(super) identities: Arc<OnceLock<Option<Identities>>>,
}

#[derive(Debug)]
pub struct NoRepository(PathBuf);

impl std::fmt::Display for NoRepository {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let folder = self.0.display();
        write!(
            f,
            "{folder} is not in a git repository; go to your project, or run `git init`"
        )
    }
}

impl std::error::Error for NoRepository {}

impl Repo {
    pub fn discover(cwd: impl AsRef<Path>) -> Result<Self> {
        let cwd = cwd.as_ref();
        // Without a checkout git fails at the last question, having answered the others.
        let output = Git::at(cwd)
            .args(["rev-parse", "--show-object-format"])
            .args(["--path-format=absolute", "--git-common-dir"])
            .arg("--show-toplevel")
            .output()?;
        let said = &output.stdout;
        if said.is_empty() {
            let complaint = output.complaint();
            if complaint.starts_with("not a git repository") {
                return Err(NoRepository(cwd.to_owned()).into());
            }
            bail!("git cannot open the repository here: {complaint}");
        }
        // Paths may hold newlines, but both start with a slash.
        let starts: Vec<usize> = (1..said.len())
            .filter(|&at| said[at - 1..].starts_with(b"\n/"))
            .collect();
        let (common_dir, checkout) = match starts[..] {
            [common] if !output.status.success() => (path_line(&said[common..]), None),
            [common, top] if !text(&said[..common]).contains("--") => {
                (path(&said[common..top - 1]), Some(path_line(&said[top..])))
            }
            _ => {
                check_version()?;
                bail!("could not tell where the repository is: {}", text(said));
            }
        };
        Ok(Self::known(
            common_dir,
            checkout,
            said.starts_with(b"sha256"),
        ))
    }

    /// One that [`Self::discover`] has found before.
    pub fn known(common_dir: PathBuf, checkout: Option<PathBuf>, sha256: bool) -> Self {
        Self {
            common_dir,
            checkout,
            sha256,
            handles: Handles::default(),
            identities: Arc::default(),
        }
    }

    pub fn is_sha256(&self) -> bool {
        self.sha256
    }

    /// Makes `folder` a repository, with its files in a first commit on `main`.
    pub fn create(folder: &Path, message: &str) -> Result<()> {
        let commands: [&[&str]; 3] = [
            &["init", "-b", "main"],
            &["add", "."],
            &["commit", "-m", message],
        ];
        commands
            .into_iter()
            .try_for_each(|args| Git::at(folder).args(args).run().map(drop))
    }

    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// The root of the checkout that we were started in.
    pub fn checkout(&self) -> Option<&Path> {
        self.checkout.as_deref()
    }

    /// Git as the user would run it: their checkout's HEAD, config and relative paths apply.
    pub(super) fn git(&self) -> Git {
        match self.checkout().filter(|root| root.join(".git").exists()) {
            Some(root) => Git::at(root),
            None => self.plumbing(),
        }
    }

    /// Git for objects and shared refs, which no checkout's files or index can sway.
    pub(super) fn plumbing(&self) -> Git {
        Git::at(&self.common_dir)
            .env("GIT_DIR", &self.common_dir)
            .env("GIT_INDEX_FILE", self.common_dir.join("loopdeck/no-index"))
    }

    /// Asks libgit2, which saves starting a process. It cannot read every repository, so only a
    /// positive answer counts: on None, ask git.
    fn quickly(
        &self,
        read: impl FnOnce(&git2::Repository) -> Result<Oid, git2::Error>,
    ) -> Option<String> {
        read(&*self.library()?).ok().map(|id| id.to_string())
    }

    pub(super) fn library(&self) -> Option<Handle<'_>> {
        self.handles.borrow(&self.common_dir)
    }

    pub(super) fn empty_tree(&self) -> &'static str {
        if self.sha256 {
            "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"
        } else {
            "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
        }
    }

    /// The branch checked out where we were started, even if it has no commit yet.
    pub fn current_branch(&self) -> Result<Option<String>> {
        self.symbolic("HEAD", "refs/heads/")
    }

    fn symbolic(&self, name: &str, prefix: &str) -> Result<Option<String>> {
        let target = self.git().args(["symbolic-ref", "-q", name]).answer()?;
        Ok(target.and_then(|target| target.strip_prefix(prefix).map(str::to_owned)))
    }

    /// The current branch or, without one, the branch that the repository treats as its default.
    pub fn default_base(&self) -> Result<String> {
        let branches = self.branches()?;
        match self.current_branch()? {
            Some(current) if branches.contains(&current) => return Ok(current),
            Some(current) if self.checkout.is_some() || branches.is_empty() => {
                bail!("the branch {current} has no commits yet; make a first commit and try again")
            }
            _ => {}
        }
        let remote = self.symbolic("refs/remotes/origin/HEAD", "refs/remotes/origin/")?;
        let configured = self.git().args(["config", "init.defaultBranch"]).answer()?;
        let mut own = branches.iter().filter(|b| !b.starts_with("loopdeck/"));
        let only = own.next().filter(|_| own.next().is_none()).cloned();
        let usual = ["main", "master", "trunk", "develop"].map(String::from);
        (remote
            .into_iter()
            .chain(configured)
            .chain(usual)
            .chain(only))
        .find(|name| branches.contains(name))
        .ok_or_else(|| eyre!("no branch is checked out; name the one to work on with --base"))
    }

    pub fn branches(&self) -> Result<Vec<String>> {
        let names = self
            .plumbing()
            .args(["for-each-ref", "--format=%(refname:strip=2)", "refs/heads"])
            .line()?;
        Ok(names.lines().map(str::to_owned).collect())
    }

    /// The commit of exactly this local branch: never a tag, and never a revision such as `main~1`.
    pub fn branch_tip(&self, name: &str) -> Result<Option<CommitId>> {
        let full = format!("refs/heads/{name}");
        // libgit2 would tidy a doubled slash away.
        if full.contains("//") {
            return Ok(None);
        }
        match self.library().map(|library| library.refname_to_id(&full)) {
            Some(Ok(tip)) => return Ok(Some(tip.to_string().into())),
            Some(Err(error)) if error.code() == git2::ErrorCode::NotFound => return Ok(None),
            _ => {}
        }
        let found = self
            .plumbing()
            .args(["for-each-ref", "--format=%(objectname) %(refname)", &full])
            .line()?;
        let mut refs = found.lines().filter_map(|line| line.split_once(' '));
        Ok(refs.find(|found| found.1 == full).map(|(id, _)| id.into()))
    }

    /// The commit that a revision names.
    pub fn resolve(&self, rev: &str) -> Result<Option<CommitId>> {
        self.git()
            .args(["rev-parse", "--quiet", "--verify"])
            .operands([format!("{rev}^{{commit}}")])
            .answer()
            .map(|id| id.map(CommitId::from))
    }

    pub fn tree_of(&self, commit: &CommitId) -> Result<TreeId> {
        let quick = self.quickly(|library| Ok(library.find_commit(commit.parse()?)?.tree_id()));
        if let Some(tree) = quick {
            return Ok(tree.into());
        }
        self.plumbing()
            .args(["rev-parse", "--quiet", "--verify"])
            .operands([format!("{commit}^{{tree}}")])
            .answer()?
            .map(TreeId::from)
            .ok_or_else(|| eyre!("the repository has no commit {commit}"))
    }

    pub fn merge_base(&self, a: &CommitId, b: &CommitId) -> Result<Option<CommitId>> {
        match self.quickly(|library| library.merge_base(a.parse()?, b.parse()?)) {
            Some(base) => Ok(Some(base.into())),
            None => Ok((self
                .plumbing()
                .arg("merge-base")
                .operands([a, b])
                .answer()?)
            .map(CommitId::from)),
        }
    }

    /// Whether `b` is `a` or descends from it.
    pub fn is_ancestor(&self, a: &CommitId, b: &CommitId) -> Result<bool> {
        let git = self.plumbing().args(["merge-base", "--is-ancestor"]);
        Ok(git.operands([a, b]).answer()?.is_some())
    }

    /// Whether a remote-tracking branch holds the commit.
    pub fn is_pushed(&self, commit: &CommitId) -> Result<bool> {
        is_on_a_remote(self.plumbing(), commit)
    }

    /// Keeps `commit` reachable under a full ref name of ours.
    pub fn pin(&self, refname: &str, commit: &CommitId) -> Result<()> {
        break_stale_lock(&self.common_dir.join(refname));
        if self.quick_ref(refname, commit).is_some() {
            return Ok(());
        }
        let git = self.plumbing().args(["update-ref", "--no-deref"]);
        git.operands([refname, commit]).run().map(drop)
    }

    /// Deletes a branch if it exists. Fails while a checkout is on it.
    pub fn delete_branch(&self, name: &str) -> Result<()> {
        let lock = self.lock_worktrees()?;
        if self.branch_tip(name)?.is_none() {
            return Ok(());
        }
        let git = self.plumbing().args(["branch", "--quiet", "-D"]);
        // Killed with us, it would leave packed-refs locked, and nobody could delete a branch.
        git.operands([name])
            .detached(Some(&lock))?
            .checked()
            .map(drop)
    }

    /// Git fails when it lists worktrees while another git is adding or removing one.
    pub(super) fn lock_worktrees(&self) -> Result<File> {
        let folder = self.common_dir.join("loopdeck/locks");
        let lock = || {
            let mut private = fs::DirBuilder::new();
            private.recursive(true).mode(0o700).create(&folder)?;
            let mut options = File::options();
            let file = (options.append(true).create(true)).open(folder.join("worktrees"))?;
            file.lock().map(|()| file)
        };
        lock().wrap_err_with(|| format!("could not take a lock in {}", folder.display()))
    }
}

pub(super) fn is_on_a_remote(git: Git, commit: &CommitId) -> Result<bool> {
    let git = git.args(["for-each-ref", "--count=1"]);
    let git = git.arg(format!("--contains={commit}")).arg("refs/remotes");
    Ok(!git.run()?.is_empty())
}

/// Git's lock on `file`, if it is still there after a wait that any live git would fit in.
pub(super) fn lasting_lock(file: &Path) -> Option<PathBuf> {
    let lock = file.with_added_extension("lock");
    let deadline = Instant::now() + Duration::from_secs(1);
    while lock.exists() {
        if Instant::now() > deadline {
            return Some(lock);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    None
}

/// Removes the lock that a killed git left. Only for files that belong to one task.
pub(super) fn break_stale_lock(file: &Path) {
    if let Some(lock) = lasting_lock(file) {
        // If this fails, the next git names the lock.
        let _ = fs::remove_file(lock);
    }
}
