//! A git folder for one confined job. It reads the repository's history and keeps what the job
//! writes, so that git works as usual there and changes nothing that others share.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, WrapErr, ensure};

use super::submodules::git_links;
use super::{Worktree, remove};
use crate::git::command::{Git, path_line, records, text};
use crate::ids::CommitId;
use crate::threads::at_once;

/// The settings that a job needs of those that it cannot read, as the user's own are.
const SETTINGS: &str = r"^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|sparsecheckout.*)|filter\..*|hooks?\..*)$";
const LAST_WORD: &str = "[core]\nbare = false\nfsmonitor = false\n[gc]\nauto = 0\n\
    [maintenance]\nauto = false\n[commit]\ngpgSign = false\n[tag]\ngpgSign = false\n";

pub struct PrivateGit {
    pub folder: PathBuf,
    /// A `.git` file that leads there.
    pub link: PathBuf,
    /// To be the job's `~/.gitconfig`.
    pub settings: PathBuf,
}

impl PrivateGit {
    pub fn at(place: &Path) -> Self {
        Self {
            folder: place.join("git"),
            link: place.join("git-link"),
            settings: place.join("git-settings"),
        }
    }
}

impl Worktree {
    /// Makes it anew in `place`, with this worktree's HEAD and index.
    pub fn private_git(&self, place: &Path) -> Result<PrivateGit> {
        let private = PrivateGit::at(place);
        remove(&private.folder)?;
        (self.fill(&private))
            .wrap_err_with(|| format!("cannot write {}", private.folder.display()))?;
        Ok(private)
    }

    fn fill(&self, private: &PrivateGit) -> Result<()> {
        let (folder, common) = (&private.folder, self.repo.common_dir());
        for name in ["objects/info", "refs", "hooks", "info"] {
            fs::create_dir_all(folder.join(name))?;
        }
        let refs = self
            .git()
            .args(["for-each-ref", "--format=%(objectname) %(refname)"]);
        let refs = refs.args(["refs/heads", "refs/remotes", "refs/tags"]);
        let head = (self.git()).args(["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]);
        let settings = self.git().args(["config", "-z", "--get-regexp", SETTINGS]);
        let (refs, (head, settings)) = at_once(|| refs.run(), || (head.line(), settings.output()));
        let head = match head?.split_once('\n').unwrap_or_default() {
            (id, "HEAD") => format!("{id}\n"),
            (_, branch) => format!("ref: {branch}\n"),
        };
        let format = match self.repo.is_sha256() {
            true => "1\n[extensions]\nobjectFormat = sha256",
            false => "0",
        };
        // Through a link, so that no path has to be quoted.
        symlink(common, folder.join("shared"))?;
        let config = format!(
            "[core]\nrepositoryFormatVersion = {format}\n[include]\npath = shared/config\n{LAST_WORD}"
        );
        fs::write(folder.join("config"), config)?;
        // LFS finds its objects beside these, if the path is a whole one.
        let objects = [common.join("objects").as_os_str().as_bytes(), b"\n"].concat();
        fs::write(folder.join("objects/info/alternates"), objects)?;
        // A hook that is set for all repositories may go on to these.
        for hook in fs::read_dir(common.join("hooks"))
            .into_iter()
            .flatten()
            .flatten()
        {
            if hook.path().is_file() && hook.path().extension().is_none_or(|it| it != "sample") {
                fs::copy(hook.path(), folder.join("hooks").join(hook.file_name()))?;
            }
        }
        fs::write(folder.join("packed-refs"), refs?)?;
        fs::write(folder.join("HEAD"), head)?;
        let own = ["index", "MERGE_HEAD", "MERGE_MODE", "info/sparse-checkout"];
        let own = own.map(|name| (self.git_dir.join(name), name));
        let shared = ["shallow", "info/exclude", "info/attributes"].map(|it| (common.join(it), it));
        for (from, name) in own.into_iter().chain(shared).filter(|it| it.0.exists()) {
            // An index tells by its time which files may have changed.
            fs::copy(&from, folder.join(name))?;
            File::open(folder.join(name))?.set_modified(from.metadata()?.modified()?)?;
        }
        if common.join("git-crypt").is_dir() {
            symlink("shared/git-crypt", folder.join("git-crypt"))?;
        }
        fs::write(&private.settings, as_config(&settings?.stdout))?;
        let link = [b"gitdir: ", folder.as_os_str().as_bytes(), b"\n"].concat();
        Ok(fs::write(&private.link, link)?)
    }

    /// Brings the commit that a job made on `branch` into the repository. No git runs in its folder,
    /// whose settings the job could write.
    pub fn take_commit(
        &self,
        private: &PrivateGit,
        branch: &str,
        parents: &[&CommitId],
    ) -> Result<CommitId> {
        let tip = fs::read_to_string(private.folder.join("refs/heads").join(branch));
        let commit = CommitId::from(tip.unwrap_or_default().trim());
        ensure!(commit.is_well_formed(), "a commit hook moved the branch");
        let objects = private.folder.join("objects");
        let pack = (self.repo).pack_with(Some(&objects), &[&commit], parents)?;
        self.repo.unpack(pack, true)?;
        Ok(commit)
    }

    /// What tells git outside the sandbox which settings to run with: the `.git` of the worktree
    /// and of its submodules, and the folders of those that have none.
    pub fn git_links(&self) -> Result<Vec<PathBuf>> {
        git_links(&self.path)
    }

    pub fn hooks_folder(&self) -> Result<PathBuf> {
        let git = Git::at(&self.path).with_hooks();
        let git = git.args(["rev-parse", "--git-path", "hooks"]);
        Ok(self.path.join(path_line(&git.run()?)))
    }
}

/// A file with the settings that `git config -z` listed.
fn as_config(listed: &[u8]) -> String {
    let quoted = |text: &str| {
        let escaped = text.replace('\\', r"\\").replace('"', "\\\"");
        format!("\"{}\"", escaped.replace('\n', r"\n"))
    };
    let entry = |record: String| {
        let (key, value) = record.split_once('\n').unwrap_or((&record, "true"));
        let (section, name) = key.rsplit_once('.')?;
        let heading = match section.split_once('.') {
            Some((section, inner)) => format!("{section} {}", quoted(inner)),
            None => section.to_owned(),
        };
        Some(format!("[{heading}]\n{name} = {}\n", quoted(value)))
    };
    records(listed).map(text).filter_map(entry).collect()
}
