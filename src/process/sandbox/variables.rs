//! The variables that a confined job gets. A name matches in any letter case.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::Sandbox;
use crate::process::Job;

const USUAL: &str = "PATH LANG LANGUAGE LC_* TZ TERM USER LOGNAME SHELL CI NO_COLOR CC CXX \
    RUSTUP_TOOLCHAIN RUSTFLAGS PYENV_VERSION GOFLAGS GOTOOLCHAIN";
/// The paths in these are let in too.
const TOOLCHAINS: &str = "RUSTUP_HOME VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT NVM_DIR VOLTA_HOME \
    ASDF_DATA_DIR JAVA_HOME GOROOT GEM_HOME GEM_PATH PYTHONPATH NODE_PATH PKG_CONFIG_PATH LD_LIBRARY_PATH";

const NETWORK: &str = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY PIP_INDEX_URL \
    PIP_EXTRA_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX UV_NATIVE_TLS NPM_CONFIG_REGISTRY \
    COREPACK_NPM_REGISTRY GOPROXY GOSUMDB GONOSUMDB GOPRIVATE";
const CERTIFICATES: &str = "SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE \
    NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO";

/// With no network, tools use what setup fetched and do not keep trying.
const OFFLINE: [(&str, &str); 4] = [
    ("CARGO_NET_OFFLINE", "true"),
    ("UV_OFFLINE", "1"),
    ("npm_config_offline", "true"),
    ("GOPROXY", "off"),
];

/// The user's settings files may put these where the job cannot write.
const CACHES: [(&str, &str); 5] = [
    ("XDG_CACHE_HOME", ".cache"),
    ("UV_CACHE_DIR", ".cache/uv"),
    ("npm_config_cache", ".npm"),
    ("pnpm_config_store_dir", ".local/share/pnpm/store"),
    ("GOMODCACHE", "go/pkg/mod"),
];

/// Whether `name` is among `patterns`, each of which is a name or the start of one before a `*`.
pub fn is_among<'a>(name: &OsStr, patterns: impl IntoIterator<Item = &'a str>) -> bool {
    let name = name.to_string_lossy().to_uppercase();
    let mut patterns = patterns.into_iter().map(str::to_uppercase);
    patterns.any(|it| (it.strip_suffix('*')).map_or(it == name, |start| name.starts_with(start)))
}

/// The values of those that name toolchains and certificates.
pub fn with_paths(has_network: bool) -> impl Iterator<Item = OsString> {
    let certificates = CERTIFICATES.split_whitespace().filter(move |_| has_network);
    (TOOLCHAINS.split_whitespace().chain(certificates)).filter_map(env::var_os)
}

/// Leaves the job those that it may have, and returns the names of the others.
pub fn filter(sandbox: &Sandbox, job: &mut Job, home: &Path) -> Vec<String> {
    let mut lists = vec![USUAL, TOOLCHAINS];
    let mut own: Vec<(&str, OsString)> = vec![("UV_LINK_MODE", "copy".into())];
    match sandbox.has_network {
        true => lists.extend([NETWORK, CERTIFICATES]),
        false => own.extend(OFFLINE.map(|(name, value)| (name, value.into()))),
    }
    own.extend(CACHES.map(|(name, folder)| (name, sandbox.caches.join(folder).into())));
    let asked = sandbox.variables.iter().map(String::as_str);
    own.retain(|(name, _)| env::var_os(name).is_none() || !is_among(name.as_ref(), asked.clone()));
    let allowed = (lists.iter().flat_map(|list| list.split_whitespace())).chain(asked);
    let names = env::vars_os().map(|(name, _)| name);
    let others = Vec::from_iter(names.filter(|name| !is_among(name, allowed.clone())));
    job.env_remove.extend(others.iter().cloned());
    (job.env).splice(..0, own.into_iter().map(|it| (it.0.into(), it.1)));
    job.env.push(("HOME".into(), home.into()));
    let is_withheld = |name: &OsString| {
        job.env.iter().all(|it| it.0 != *name) && !is_among(name, ["PWD", "OLDPWD", "TMPDIR"])
    };
    (others.into_iter().filter(is_withheld))
        .filter_map(|name| name.into_string().ok())
        .collect()
}
