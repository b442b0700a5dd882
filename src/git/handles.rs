//! libgit2's handles on a repository, kept open: opening one costs more than most uses of it.

use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};

use git2::Repository;

/// Has libgit2 flush each object and ref that it writes. A handle that is older than this would
/// never flush a ref.
static FLUSHES: LazyLock<bool> = LazyLock::new(|| {
    let option = libgit2_sys::GIT_OPT_ENABLE_FSYNC_GITDIR as libc::c_int;
    // SAFETY: the option takes one int, and only sets a flag.
    unsafe { libgit2_sys::git_libgit2_opts(option, 1 as libc::c_int) == 0 }
});

/// Those not in use. A handle notices new refs, objects and config by itself.
#[derive(Clone, Default)]
pub(super) struct Handles(Arc<Mutex<Vec<Repository>>>);

impl Handles {
    /// `None` if libgit2 cannot read the repository.
    pub fn borrow(&self, common_dir: &Path) -> Option<Handle<'_>> {
        let idle = self.0.lock().ok()?.pop();
        let open = idle.or_else(|| FLUSHES.then(|| Repository::open_bare(common_dir).ok())?)?;
        Some(Handle(Some(open), self))
    }
}

impl fmt::Debug for Handles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Handles")
    }
}

pub(super) struct Handle<'a>(Option<Repository>, &'a Handles);

impl Deref for Handle<'_> {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        if let Ok(mut idle) = self.1.0.lock() {
            idle.extend(self.0.take());
        }
    }
}
