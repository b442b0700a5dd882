//! Small file operations that the store's parts share.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use color_eyre::eyre::{Result, WrapErr};
use rustix::fs::{CWD, RenameFlags, renameat_with};

/// Makes the folder that will hold `path`, private to the user: prompts and logs hold source code.
pub fn make_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(parent)?;
    Ok(parent)
}

/// Readers see the old content or the new, never a part.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(make_parent(path)?)?;
        file.write_all(content)?;
        file.persist(path)?;
        Ok(())
    };
    write().wrap_err_with(|| format!("cannot write {}", path.display()))
}

/// Like [`write_atomically`], and on disk when it returns.
pub fn write_durably(path: &Path, content: &[u8]) -> Result<()> {
    write_atomically(path, content)?;
    let synced = File::open(path).and_then(|file| file.sync_all());
    synced.wrap_err_with(|| format!("cannot write {}", path.display()))
}

/// Like [`write_atomically`], but a power cut may leave the file empty. ext4 flushes a file
/// that is renamed over another, which takes milliseconds, but not when the two swap names.
pub fn write_cache(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(make_parent(path)?)?;
    file.write_all(content)?;
    if renameat_with(CWD, file.path(), CWD, path, RenameFlags::EXCHANGE).is_err() {
        file.persist(path)?;
    }
    Ok(())
}

/// The names in a folder, less hidden ones; none if it does not exist.
pub fn names_in(dir: &Path) -> Result<Vec<String>> {
    match fs::read_dir(dir) {
        Ok(entries) => Ok(entries
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .filter(|name| !name.starts_with('.'))
            .collect()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error).wrap_err_with(|| format!("cannot read {}", dir.display())),
    }
}

/// The last `limit` bytes of a file as text, and how many bytes came before them.
pub fn tail(path: &Path, limit: u64) -> io::Result<(String, u64)> {
    let mut file = File::open(path)?;
    let skipped = file.metadata()?.len().saturating_sub(limit);
    file.seek(SeekFrom::Start(skipped))?;
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok((String::from_utf8_lossy(&bytes).into_owned(), skipped))
}

/// A file name for any bytes, the same in every release.
pub fn stable_hash(bytes: &[u8]) -> String {
    git2::Oid::hash_object(git2::ObjectType::Blob, bytes)
        .expect("hashing in memory cannot fail")
        .to_string()
}
