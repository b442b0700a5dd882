//! Writing a round's tree, commit and refs through libgit2, which saves three git processes in a
//! row. No filter, hook or signature applies to these; files' contents are always git's work.
//! On `None`, ask git.

use std::path::Path;

use git2::{Index, Oid, Signature};

use super::Repo;
use super::handles::Handle;
use crate::ids::{CommitId, TreeId};

/// About 3,000 files. libgit2 reads every folder's tree afterwards, so git is quicker beyond that.
const MAX_INDEX_BYTES: u64 = 256 * 1024;

/// The name and address of the author, then of the committer.
pub(super) type Identities = [(String, String); 2];

impl Repo {
    /// Asks git who the user is, since libgit2 does not read all of git's config. Best called
    /// while there is something else to wait for.
    pub fn learn_identities(&self) {
        let ask = |variable: &str| {
            let git = self.git().config("user.useConfigOnly=true");
            let said = git.args(["var", variable]).line().ok()?;
            let (name, address) = said.split_once('>')?.0.split_once(" <")?;
            Some((name.to_owned(), address.to_owned()))
        };
        (self.identities)
            .get_or_init(|| Some([ask("GIT_AUTHOR_IDENT")?, ask("GIT_COMMITTER_IDENT")?]));
    }

    pub(super) fn quick_tree(&self, index: &Path) -> Option<TreeId> {
        if index.metadata().ok()?.len() > MAX_INDEX_BYTES {
            return None;
        }
        let library = self.writer()?;
        let tree = Index::open(index).ok()?.write_tree_to(&library).ok()?;
        Some(tree.to_string().into())
    }

    pub(super) fn quick_commit(
        &self,
        tree: &TreeId,
        parents: &[&CommitId],
        message: &str,
    ) -> Option<CommitId> {
        let (identities, library) = (self.identities.get()?.as_ref()?, self.writer()?);
        let write = || -> Result<Oid, git2::Error> {
            let [author, committer] =
                (identities.each_ref()).map(|(name, address)| Signature::now(name, address));
            let parents = (parents.iter())
                .map(|parent| library.find_commit(parent.parse()?))
                .collect::<Result<Vec<_>, _>>()?;
            let (tree, parents) = (library.find_tree(tree.parse()?)?, Vec::from_iter(&parents));
            library.commit(None, &author?, &committer?, message, &tree, &parents)
        };
        Some(write().ok()?.to_string().into())
    }

    pub(super) fn quick_ref(&self, full_name: &str, commit: &CommitId) -> Option<()> {
        let (library, commit) = (self.writer()?, commit.parse().ok()?);
        (library
            .reference(full_name, commit, true, "loopdeck")
            .map(drop))
        .ok()
    }

    fn writer(&self) -> Option<Handle<'_>> {
        let library = self.library()?;
        // libgit2 would not give new files the permissions that a shared repository asks for.
        let is_shared = (library.config().ok()?.get_entry("core.sharedRepository")).is_ok();
        (!is_shared).then_some(library)
    }
}
