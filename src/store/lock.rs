//! File locks. The system releases them when their holder dies, and their files are never deleted.

use std::fs::{File, TryLockError};
use std::path::Path;

use color_eyre::eyre::{Result, WrapErr};

use super::files::make_parent;

#[derive(Debug)]
pub struct Lock(Option<File>);

impl Lock {
    pub fn wait(path: &Path) -> Result<Self> {
        let file = open(path)?;
        file.lock()
            .wrap_err_with(|| format!("cannot lock {}", path.display()))?;
        Ok(Self(Some(file)))
    }

    /// Others may share it, and nobody can take it.
    pub fn share(path: &Path) -> Result<Self> {
        let file = open(path)?;
        file.lock_shared()
            .wrap_err_with(|| format!("cannot lock {}", path.display()))?;
        Ok(Self(Some(file)))
    }

    /// `None` when someone else holds it.
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(Some(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).wrap_err_with(|| format!("cannot lock {}", path.display()))
            }
        }
    }

    /// Takes over a file that is already locked.
    pub fn held(file: File) -> Self {
        Self(Some(file))
    }

    pub fn file(&self) -> &File {
        self.0.as_ref().expect("only `into_file` empties a lock")
    }

    /// The file, still locked, to hand to another process.
    pub fn into_file(mut self) -> File {
        self.0.take().expect("only `into_file` empties a lock")
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while another thread's child holds a copy between fork and exec.
        if let Some(file) = &self.0 {
            let _ = file.unlock();
        }
    }
}

fn open(path: &Path) -> Result<File> {
    let open = || {
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
    };
    open()
        .or_else(|_| make_parent(path).and_then(|_| open()))
        .wrap_err_with(|| format!("cannot open {}", path.display()))
}
