//! Moving objects between repositories as packs, each of only what the other lacks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::Path;

use color_eyre::eyre::{Result, WrapErr};

use super::Repo;
use super::command::Git;
use crate::ids::CommitId;

/// Full names, with the objects that they hold.
pub type Refs = BTreeMap<String, CommitId>;

/// A pack of fewer objects is stored loose, as `git fetch` does.
const LOOSE_OBJECTS: u32 = 100;

impl Repo {
    /// Makes `folder` a repository with no commit and no hooks.
    pub fn init(folder: &Path, is_bare: bool, is_sha256: bool) -> Result<()> {
        fs::create_dir_all(folder).wrap_err_with(|| format!("cannot make {}", folder.display()))?;
        let git = Git::at(folder).args(["init", "--quiet", "--template="]);
        let git = git.args(is_bare.then_some("--bare"));
        let git = git.args(is_sha256.then_some("--object-format=sha256"));
        git.run().map(drop)
    }

    /// Those that match a pattern of `git for-each-ref`; all, if there is none.
    pub fn refs(&self, patterns: &[String]) -> Result<Refs> {
        let git = self.plumbing();
        let git = git.args(["for-each-ref", "--format=%(objectname) %(refname)"]);
        let said = git.args(patterns).line()?;
        let pairs = said.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(id, name)| (name.into(), id.into())).collect())
    }

    /// Sets each, or deletes one that has no object.
    pub fn set_refs<'a>(
        &self,
        refs: impl IntoIterator<Item = (&'a str, Option<&'a CommitId>)>,
    ) -> Result<()> {
        let lines = refs.into_iter().map(|(name, id)| match id {
            Some(id) => format!("update {name} {id}\n"),
            None => format!("delete {name}\n"),
        });
        let git = self
            .plumbing()
            .args(["update-ref", "--no-deref", "--stdin"]);
        git.input(lines.collect::<String>()).run().map(drop)
    }

    /// The commits at which a shallow clone's history ends, as git keeps them.
    pub fn shallow(&self) -> String {
        fs::read_to_string(self.common_dir().join("shallow")).unwrap_or_default()
    }

    /// A pack of what `wanted` reach and `had` do not. Unknown ones among `had` are passed over.
    pub fn pack(&self, wanted: &[&CommitId], had: &[&CommitId]) -> Result<File> {
        let had = had.iter().filter(|id| id.is_well_formed());
        let had: Vec<&CommitId> = match self.library().as_ref().map(|it| it.odb()) {
            Some(Ok(objects)) => {
                let exists = |id: &CommitId| id.parse().is_ok_and(|id| objects.exists(id));
                had.copied().filter(|id| exists(id)).collect()
            }
            _ => {
                let asked: String = had.clone().map(|id| format!("{id}\n")).collect();
                let git = self.plumbing().env("GIT_NO_LAZY_FETCH", "1");
                let said = git
                    .args(["cat-file", "--batch-check"])
                    .input(asked)
                    .line()?;
                let found = had
                    .zip(said.lines())
                    .filter(|it| !it.1.ends_with(" missing"));
                found.map(|it| *it.0).collect()
            }
        };
        self.pack_with(None, wanted, &had)
    }

    /// With the objects in `folder` as well as its own.
    pub(super) fn pack_with(
        &self,
        folder: Option<&Path>,
        wanted: &[&CommitId],
        had: &[&CommitId],
    ) -> Result<File> {
        let lines = wanted.iter().map(|id| format!("{id}\n"));
        let lines = lines.chain(had.iter().map(|id| format!("^{id}\n")));
        let git = match folder {
            Some(folder) => self.plumbing().env("GIT_OBJECT_DIRECTORY", folder),
            None => self.plumbing(),
        };
        // With --shallow, what any of `had` holds is left out, and not only what a parent holds.
        let git = git.args(["pack-objects", "--revs", "--thin", "--shallow"]);
        let git = git.args(["--delta-base-offset", "--quiet", "--stdout"]);
        let mut pack = tempfile::tempfile().wrap_err("could not make a temporary file")?;
        git.input(lines.collect::<String>()).stream(&mut pack)?;
        pack.rewind()?;
        Ok(pack)
    }

    /// `is_foreign` refuses malformed objects, and any that name one which is missing.
    pub fn unpack(&self, mut pack: File, is_foreign: bool) -> Result<()> {
        let mut header = [0; 12];
        (pack.rewind().and_then(|()| pack.read_exact(&mut header)))
            .wrap_err("the pack is cut off")?;
        pack.rewind()?;
        let [.., a, b, c, d] = header;
        let how: &[&str] = match u32::from_be_bytes([a, b, c, d]) < LOOSE_OBJECTS {
            true => &["unpack-objects", "-q"],
            false => &["index-pack", "--stdin", "--fix-thin"],
        };
        let git = self.plumbing().config("core.fsyncMethod=batch").args(how);
        let git = git.args(is_foreign.then_some("--strict"));
        git.reading(pack).run().map(drop)
    }

    /// Whether it has every object that its refs lead to.
    pub fn is_whole(&self) -> bool {
        let git = self.plumbing().args(["fsck", "--connectivity-only"]);
        git.args(["--no-dangling", "--no-reflogs"]).run().is_ok()
    }

    /// Packs loose objects, if there are as many as git itself would pack.
    pub fn tidy(&self) -> Result<()> {
        let git = self.plumbing().config("gc.auto=6700");
        let git = git.config("gc.autoDetach=false").args(["gc", "--auto"]);
        git.run().map(drop)
    }
}
