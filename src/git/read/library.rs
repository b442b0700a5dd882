//! Listing and loading through libgit2.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Once;

use git2::{Delta, DiffFindOptions, DiffOptions, Error, Oid, Repository, Tree};

use super::{Blob, ChangedFile, Entry, MAX_BYTES, Mode};

const FOLDER: u32 = 0o040_000;

/// What a name in a tree stands for: an object and its mode bits.
type Node = (Oid, u32);

pub struct Library(Repository);

impl Library {
    pub fn open(common_dir: &Path) -> Result<Self, Error> {
        // Like git, trust the object store: hashing each blob again takes longer than inflating it.
        static TRUST: Once = Once::new();
        TRUST.call_once(|| git2::opts::strict_hash_verification(false));
        Repository::open_bare(common_dir).map(Self)
    }

    pub fn list(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>, Error> {
        let tree = |commit| self.0.revparse_single(commit)?.peel_to_tree();
        let (old, new) = (tree(from)?, tree(to)?);
        let files = self.compare(old.id(), new.id())?;
        let renames = self.renames(&old, &new, &files)?;
        Ok(pair(files, &renames))
    }

    pub fn blob(&self, id: &str) -> Result<Blob, Error> {
        let (store, id) = (self.0.odb()?, Oid::from_str(id)?);
        Ok(match store.read_header(id)?.0 as u64 {
            size if size > MAX_BYTES => Blob::TooLarge(size),
            _ => Blob::Bytes(store.read(id)?.data().to_vec()),
        })
    }

    /// libgit2's own tree diff visits every file of both commits. This skips equal folders.
    fn compare(&self, old: Oid, new: Oid) -> Result<Vec<ChangedFile>, Error> {
        let mut files = Vec::new();
        let mut folders = vec![(PathBuf::new(), [Some(old), Some(new)])];
        while let Some((folder, trees)) = folders.pop() {
            for (name, nodes) in self.differing(trees)? {
                let path = folder.join(OsStr::from_bytes(&name));
                let [old, new] = nodes.map(|node| {
                    node.filter(|node| node.1 != FOLDER)
                        .map(|(id, bits)| Entry {
                            path: path.clone(),
                            mode: Mode::from_bits(bits),
                            id: id.to_string(),
                        })
                });
                files.extend(match (old, new) {
                    (Some(old), Some(new)) => Some(ChangedFile::Modified { old, new }),
                    (Some(old), None) => Some(ChangedFile::Deleted(old)),
                    (None, new) => new.map(ChangedFile::Added),
                });
                let trees = nodes.map(|node| node.filter(|node| node.1 == FOLDER).map(|n| n.0));
                if trees != [None, None] {
                    folders.push((path, trees));
                }
            }
        }
        Ok(files)
    }

    fn differing(
        &self,
        trees: [Option<Oid>; 2],
    ) -> Result<BTreeMap<Vec<u8>, [Option<Node>; 2]>, Error> {
        let mut names = BTreeMap::<_, [Option<Node>; 2]>::new();
        for (side, id) in trees.into_iter().enumerate() {
            let Some(id) = id else { continue };
            for entry in &self.0.find_tree(id)? {
                let node = (entry.id(), entry.filemode().cast_unsigned());
                names.entry(entry.name_bytes().to_vec()).or_default()[side] = Some(node);
            }
        }
        names.retain(|_, [old, new]| old != new);
        Ok(names)
    }

    /// Old and new paths.
    fn renames(
        &self,
        old: &Tree<'_>,
        new: &Tree<'_>,
        files: &[ChangedFile],
    ) -> Result<Vec<(PathBuf, PathBuf)>, Error> {
        let added = files.iter().filter(|file| file.before().is_none());
        let deleted = files.iter().filter(|file| file.after().is_none());
        if added.clone().next().is_none() || deleted.clone().next().is_none() {
            return Ok(Vec::new());
        }
        let mut options = DiffOptions::new();
        options.disable_pathspec_match(true);
        for file in added.chain(deleted) {
            options.pathspec(file.path().as_os_str().as_bytes());
        }
        let mut diff = (self.0).diff_tree_to_tree(Some(old), Some(new), Some(&mut options))?;
        diff.find_similar(Some(DiffFindOptions::new().renames(true)))?;
        let renamed = diff.deltas().filter(|d| d.status() == Delta::Renamed);
        Ok(renamed
            .filter_map(|d| Some((d.old_file().path()?.into(), d.new_file().path()?.into())))
            .collect())
    }
}

/// Joins the deletion and the addition of each rename.
fn pair(files: Vec<ChangedFile>, renames: &[(PathBuf, PathBuf)]) -> Vec<ChangedFile> {
    if renames.is_empty() {
        return files;
    }
    let by_path = |file: ChangedFile| (file.path().to_owned(), file);
    let mut files: HashMap<_, _> = files.into_iter().map(by_path).collect();
    for (from, to) in renames {
        if let (Some(ChangedFile::Deleted(old)), Some(ChangedFile::Added(new))) =
            (files.get(from).cloned(), files.get(to).cloned())
        {
            files.remove(from);
            files.insert(to.clone(), ChangedFile::Modified { old, new });
        }
    }
    files.into_values().collect()
}
