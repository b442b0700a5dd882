//! The sandbox on Linux.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::view::{Sight, View};
use super::{Sandbox, real};
use crate::process::Job;

pub fn wrap(program: &Path, sandbox: &Sandbox, view: &View, job: &mut Job) {
    let mut argv: Vec<OsString> = vec![program.into()];
    let mut add = |option: &str, paths: &[&Path]| {
        let paths = paths.iter().map(|path| path.as_os_str());
        argv.extend(
            option
                .split(' ')
                .map(OsStr::new)
                .chain(paths)
                .map(Into::into),
        );
    };
    // The guard has a session of its own, with no terminal to type into.
    add("--unshare-all --die-with-parent --cap-drop ALL", &[]);
    if rustix::process::getuid().is_root() {
        // Root needs this to start a sandbox inside, as Codex and browsers do.
        add("--cap-add CAP_SETFCAP", &[]);
    }
    if sandbox.has_network {
        add("--share-net", &[]);
    }
    add("--ro-bind / / --dev /dev --proc /proc", &[]);
    // In the order of their paths, so each comes after those above it.
    for (path, sight) in &view.rules {
        let above = path.parent().map_or(Sight::Read, |it| view.sight(it));
        match sight {
            Sight::Hidden if above == Sight::Hidden => {}
            Sight::Read if above == Sight::Read => {}
            Sight::Hidden | Sight::Temporary => add("--tmpfs", &[path]),
            Sight::Read => add("--ro-bind", &[path, path]),
            Sight::Write => add("--bind", &[path, path]),
        }
    }
    for (link, target) in view.links() {
        add("--symlink", &[target, link]);
    }
    if let Some(link) = &sandbox.git_link {
        add("--ro-bind", &[link, &real(&job.cwd).join(".git")]);
    }
    for (path, sight) in &view.rules {
        if *sight == Sight::Hidden && path.parent().is_some_and(|it| view.sight(it) != *sight) {
            add("--remount-ro", &[path]);
        }
    }
    // Not /tmp itself, which may hold the job's home: Codex then cannot start its own sandbox.
    add("--dir /tmp/step --setenv TMPDIR /tmp/step", &[]);
    add("--chdir", &[&job.cwd]);
    add("--", &[]);
    job.argv.splice(..0, argv);
}
