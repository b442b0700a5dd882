//! Reads what a failed job printed for signs that the sandbox stopped it.

use std::env;
use std::path::{Path, PathBuf};

use super::view::Sight;
use super::{Confined, real};

/// Starts each line that names a setting.
pub const HINT: &str = "The sandbox ";

const CANNOT_WRITE: [&str; 4] = [
    "read-only file system",
    "erofs",
    "not permitted",
    "not writable",
];
const CANNOT_READ: [&str; 8] = [
    "no such file",
    "enoent",
    "not found",
    "cannot open",
    "can't ",
    "cannot find",
    "not exist",
    "nonexistent",
];
const CANNOT_CONNECT: [&str; 13] = [
    "network is unreachable",
    "could not resolve",
    "name resolution",
    "getaddrinfo",
    "eai_again",
    "connection refused",
    "econnrefused",
    "failed to connect",
    "--offline",
    "offline mode",
    "goproxy=off",
    "enotcached",
    "network connectivity is disabled",
];
const NOT_SET: [&str; 8] = [
    "not set",
    "unset",
    "missing",
    "defined",
    "required",
    "keyerror",
    "environment",
    "must be",
];

pub fn lines(confined: &Confined, output: &str) -> String {
    let lowered = output.to_lowercase();
    let is_cut_off = !confined.has_network && CANNOT_CONNECT.iter().any(|it| lowered.contains(it));
    let network = is_cut_off.then(|| {
        "gives gates no network: fetch in `worktree.setup`, or set `sandbox.gate_network = true`"
            .to_owned()
    });
    let is_unset = |line: &&str| NOT_SET.iter().any(|it| line.to_lowercase().contains(it));
    let words = |text| str::split(text, |c: char| !c.is_ascii_alphanumeric() && c != '_');
    let complaints = output.lines().filter(is_unset).flat_map(words);
    let used = confined.command.split('$').skip(1);
    let used = used.filter_map(|rest| words(rest.trim_start_matches('{')).next());
    let is_withheld = |word: &&str| {
        word.contains(char::is_uppercase) && confined.withheld.iter().any(|name| name == word)
    };
    let variable = (complaints.chain(used).find(is_withheld))
        .map(|name| format!("keeps {name} back: `sandbox.env = [\"{name}\"]` lets it in"));
    let path = output.lines().rev().find_map(|it| of_path(confined, it));
    let hints = [variable, network, path].into_iter().flatten();
    hints.map(|hint| format!("\n{HINT}{hint}")).collect()
}

fn of_path(confined: &Confined, line: &str) -> Option<String> {
    let says = |phrases: &[&str]| phrases.iter().any(|it| line.to_lowercase().contains(it));
    let is_write = says(&CANNOT_WRITE);
    if !is_write && !says(&CANNOT_READ) {
        return None;
    }
    let users = env::home_dir().unwrap_or_default();
    // Either may have a space in it.
    let homes = [&confined.home, &users].map(|home| format!("{}/", home.display()));
    let line = homes
        .iter()
        .fold(line.to_owned(), |line, home| line.replace(home, "~/"));
    let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’:,;()[]".contains(c));
    words
        .filter(|word| word.starts_with(['/', '~']))
        .find_map(|word| {
            let path = users.join(word.trim_start_matches("~/").trim_end_matches('.'));
            // What could not be made is let in by its folder, but never with the whole home.
            let found: PathBuf = (path.ancestors().take(if is_write { 8 } else { 1 }))
                .find(|it| it.exists())
                .filter(|it| !users.starts_with(it))?
                .into();
            let (key, what) = match (confined.view.sight(&real(&found)), is_write) {
                (Sight::Hidden | Sight::Temporary, false) => ("read", "hides"),
                (Sight::Hidden | Sight::Read, true) => ("write", "lets no step write"),
                _ => return None,
            };
            let shown =
                (found.strip_prefix(&users)).map_or(found.clone(), |it| Path::new("~").join(it));
            let shown = shown.to_string_lossy();
            Some(format!(
                "{what} {shown}: `sandbox.{key} = [{shown:?}]` lets it in"
            ))
        })
}
