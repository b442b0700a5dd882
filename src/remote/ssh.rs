//! Reaches a host with the user's own ssh and its config.

use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::process::Command;

use color_eyre::eyre::{Result, ensure};

use crate::config::dirs;
use crate::store::stable_hash;

/// Nobody is there to answer a prompt, and no key is lent to the host. A kept connection notices a
/// dead link soon after its steps do.
const OPTIONS: &str = "BatchMode=yes ForwardAgent=no ForwardX11=no ClearAllForwardings=yes \
    RemoteCommand=none ConnectTimeout=10 ServerAliveInterval=5 ServerAliveCountMax=5 \
    ControlMaster=auto ControlPersist=120";

/// A command over ssh reads no profile, so it lacks the folders that installers add there.
const WORKER: &str =
    r#"sh -c 'PATH="$PATH:$HOME/.cargo/bin:$HOME/.local/bin" exec loopdeck worker'"#;

pub fn command(host: &str) -> Result<Command> {
    let mut ssh = Command::new("ssh");
    ssh.args(OPTIONS.split_whitespace().flat_map(|option| ["-o", option]));
    let user = stable_hash(dirs::state()?.as_os_str().as_bytes());
    ssh.arg("-S")
        .arg(sockets()?.join(format!("{}-%C", &user[..8])));
    ssh.args(["-T", "--", host, WORKER]);
    Ok(ssh)
}

/// Not among the user's own folders, because a socket's path must be short.
fn sockets() -> Result<PathBuf> {
    let user = rustix::process::getuid().as_raw();
    let folder = PathBuf::from(format!("/tmp/loopdeck-ssh-{user}"));
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)?;
    let found = folder.symlink_metadata()?;
    ensure!(
        found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0,
        "{} must be a folder that only you can use; remove it",
        folder.display()
    );
    Ok(folder)
}
