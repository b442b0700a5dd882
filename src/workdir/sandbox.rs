//! What a confined job in a workdir may read and write.

use std::fs;
use std::path::{Path, PathBuf};

use color_eyre::eyre::Result;

use super::pool::{Kind, Pool, beside};
use crate::config::dirs;
use crate::git::{PrivateGit, Worktree};
use crate::process::{Access, Job, Sandbox};
use crate::task::Policy;

/// Folders beside the workdirs.
pub(super) const HOMES: &str = ".homes";
pub(super) const CACHES: &str = ".caches";

/// A workdir may lean on these of the user's checkout.
const DEPENDENCIES: [&str; 3] = [".venv", "venv", "node_modules"];

impl Pool {
    /// Gives `job` the sandbox that the policy asks for, with no network beyond a gate's. `checkout`
    /// is the user's.
    pub fn confine(&self, job: &mut Job, policy: &Policy, checkout: Option<&Path>) -> Result<()> {
        let worktree = (policy.sandbox.enabled && job.access == Access::Write)
            .then(|| self.repo.worktree(&job.cwd));
        self.confine_in(worktree.flatten().as_ref(), job, policy, checkout)
    }

    /// `worktree` is the job's folder, if it writes there.
    pub(super) fn confine_in(
        &self,
        worktree: Option<&Worktree>,
        job: &mut Job,
        policy: &Policy,
        checkout: Option<&Path>,
    ) -> Result<()> {
        let (settings, root) = (&policy.sandbox, &policy.worktree.root);
        if !settings.enabled {
            return Ok(());
        }
        let common = self.repo.common_dir();
        let main = common.parent().filter(|_| common.ends_with(".git"));
        let checkouts = [checkout, self.repo.checkout(), main].into_iter().flatten();
        let hidden = (checkouts.clone()).chain([root.parent().unwrap_or(root), self.store.root()]);
        // What an agent wrote reaches neither a gate nor a reviewer through a cache.
        let user = match job.access {
            Access::ReadOnly => "reader",
            Access::Write => Kind::of(&job.cwd).unwrap_or(Kind::Trial).name(),
        };
        let mut sandbox = Sandbox {
            homes: beside(&job.cwd, HOMES),
            caches: root.join(CACHES).join(user),
            hidden: hidden.map(PathBuf::from).collect(),
            read: vec![common.into(), self.store.memory().folder().into()],
            variables: settings.env.clone(),
            has_network: settings.gate_network,
            ..Sandbox::default()
        };
        // A clone made with `--shared` keeps its history elsewhere.
        let objects = common.join("objects");
        let borrowed = fs::read_to_string(objects.join("info/alternates"));
        (sandbox.read).extend(
            borrowed
                .unwrap_or_default()
                .lines()
                .map(|it| objects.join(it)),
        );
        for folder in checkouts.flat_map(|checkout| DEPENDENCIES.map(|it| checkout.join(it))) {
            sandbox.programs.push(folder.join("bin"));
            sandbox.read.push(folder);
        }
        for (paths, access) in [
            (&settings.read, Access::ReadOnly),
            (&settings.write, Access::Write),
        ] {
            let paths = paths.iter().map(|path| dirs::resolve(path, root));
            paths.for_each(|path| sandbox.let_in(path, access));
        }
        if let Some(worktree) = worktree {
            crate::store::make_parent(&sandbox.homes.join("file"))?;
            let git = worktree.private_git(&sandbox.homes)?;
            sandbox
                .write
                .extend([git.folder, self.record(&job.cwd, "venvs")]);
            sandbox.copies.push((".gitconfig".into(), git.settings));
            (sandbox.git_link, sandbox.pinned) = (Some(git.link), worktree.git_links()?);
        }
        job.sandbox = Some(sandbox);
        Ok(())
    }
}

/// For a job that is a git command which runs the hooks in `folder`. If it is confined, returns the
/// git folder that it will write in.
pub fn with_hooks(job: &mut Job, folder: &Path) -> Option<PrivateGit> {
    let sandbox = job.sandbox.as_mut()?;
    let git = PrivateGit::at(&sandbox.homes);
    sandbox.read.push(folder.into());
    sandbox.programs.push(folder.into());
    // For a system that cannot show it another `.git`.
    job.env.push(("GIT_DIR".into(), git.folder.clone().into()));
    Some(git)
}
