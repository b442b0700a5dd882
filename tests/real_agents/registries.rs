//! Lets pip, npm and cargo in a rig reach their registries in the way that the caller's do.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::agent::installation;
use crate::rig::Rig;

/// How the names begin, in upper case, of the variables that hold registries, proxies and
/// certificates.
const PASSED_ON: &str = "PIP_ NPM_CONFIG_ CARGO_HTTP_ CARGO_NET_ CARGO_REGISTR SSL_CERT_ \
    CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS HTTP_PROXY HTTPS_PROXY ALL_PROXY";

/// Also provides cargo, and in `$PYTHON` an interpreter to make a venv with. That is not on PATH,
/// so that a stray `pip install` cannot change the caller's Python.
pub fn connect(rig: &mut Rig) {
    let home = env::home_dir().expect("the caller has a home folder");
    let folder =
        |name: &str, usual: &str| env::var_os(name).map_or(home.join(usual), PathBuf::from);
    let pip_files = [
        folder("XDG_CONFIG_HOME", ".config").join("pip/pip.conf"),
        home.join("Library/Application Support/pip/pip.conf"),
        home.join(".pip/pip.conf"),
    ];
    if let Some(file) = pip_files.iter().find(|file| file.exists()) {
        rig.set("PIP_CONFIG_FILE", file);
    }
    rig.set("NPM_CONFIG_USERCONFIG", home.join(".npmrc"));
    rig.set("CARGO_HOME", folder("CARGO_HOME", ".cargo"));

    // Downloads are kept from one run to the next.
    rig.set("PIP_CACHE_DIR", installation().join("pip-cache"));
    rig.set("NPM_CONFIG_CACHE", installation().join("npm-cache"));
    rig.set("NPM_CONFIG_PREFER_OFFLINE", "true");
    rig.set("NPM_CONFIG_AUDIT", "false");

    rig.env.extend(env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy().to_uppercase();
        let mut starts = PASSED_ON.split_whitespace();
        starts.any(|start| name.starts_with(start))
    }));
    // The model is on loopback.
    let direct = env::var("no_proxy").or_else(|_| env::var("NO_PROXY"));
    let direct = direct.map_or("127.0.0.1".into(), |hosts| format!("127.0.0.1,{hosts}"));
    rig.set("no_proxy", &direct);
    rig.set("NO_PROXY", &direct);

    // The programs themselves, because the shims of rustup and pyenv look in HOME.
    rig.put_on_path(Path::new(env!("CARGO")).parent().unwrap());
    let python = Command::new("python3")
        .args(["-c", "import sys; print(sys.executable, end='')"])
        .output();
    rig.set("PYTHON", String::from_utf8(python.unwrap().stdout).unwrap());
}
