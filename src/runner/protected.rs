//! Which of a change's files a person must see before it lands.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use color_eyre::eyre::Result;

use super::handle::{Cache, TaskHandle};
use crate::git::{FileStat, Repo};
use crate::ids::CommitId;
use crate::task::{AgentKind, Policy, protected_paths};

/// Where agents keep a project's hooks, plugins and servers. Not every reviewer can ignore them.
const AGENT_SETTINGS: [&str; 16] = [
    ".agents",
    ".claude",
    ".codex",
    ".cursor",
    ".cursorrules",
    ".gemini",
    ".github/copilot-instructions.md",
    ".github/hooks",
    ".github/instructions",
    ".goosehints",
    ".mcp.json",
    ".opencode",
    "CLAUDE.local.md",
    "GEMINI.md",
    "opencode.json",
    "opencode.jsonc",
];

/// Those that `protected` names, and those that would set the gate, prompts, rules and agents of
/// every later task.
pub fn protected_among(
    handle: &TaskHandle,
    policy: &Policy,
    files: &[FileStat],
) -> Result<Vec<String>> {
    let globs = protected_paths(&policy.rules.protected)?;
    let (repo, head) = (handle.repo(), handle.head()?);
    let instructions = instructions(handle.cache, repo, &head.merge_base, policy)?;
    let configures = |path: &String| {
        path == crate::config::FILE_NAME
            || policy.config_files.contains(path)
            || is_agent_setting(path)
            || is_conventions(policy, path)
            || instructions.contains(path)
    };
    let mut protected: Vec<String> = (files.iter())
        .flat_map(|file| file.old_path.iter().chain([&file.path]))
        .filter(|path| globs.is_match(path) || configures(path))
        .cloned()
        .collect();
    // One of them may be a link to the file that changed.
    if protected.is_empty() {
        let now = repo.files_at(&head.id, &instructions)?;
        let before = repo.files_at(&head.merge_base, &instructions)?;
        let changed = before.into_iter().filter(|it| !now.contains(it));
        protected.extend(changed.map(|(name, _)| name));
    }
    Ok(protected)
}

fn is_agent_setting(path: &str) -> bool {
    (AGENT_SETTINGS.iter()).any(|it| Path::new(path).starts_with(it))
}

/// Those of a worktree's `ignored` files that a reviewer may load, if it is one that we cannot stop.
pub fn planted_among(policy: &Policy, ignored: &[String]) -> Vec<String> {
    let mut seats = policy.roles.all();
    let may_load = seats.any(|(role, it)| {
        !role.is_maker() && matches!(it.agent.kind, AgentKind::Acp | AgentKind::Opencode)
    });
    // opencode puts these in a project by itself.
    let generated = [
        "node_modules",
        "package.json",
        "package-lock.json",
        "bun.lock",
        ".gitignore",
    ]
    .map(|name| Path::new(".opencode").join(name));
    (ignored.iter())
        .filter(|path| may_load && (is_agent_setting(path) || is_conventions(policy, path)))
        .filter(|path| !generated.iter().any(|it| Path::new(path).starts_with(it)))
        .cloned()
        .collect()
}

fn is_conventions(policy: &Policy, path: &str) -> bool {
    (policy.conventions.iter()).any(|name| Path::new(path).ends_with(name))
}

/// The conventions files of every folder, and all that they import, however indirectly.
pub fn instructions(
    cache: &Cache,
    repo: &Repo,
    commit: &CommitId,
    policy: &Policy,
) -> Result<Vec<String>> {
    let key = (commit.clone(), policy.conventions.clone());
    (cache.instructions).get(key, || find_instructions(repo, commit, policy))
}

fn find_instructions(repo: &Repo, commit: &CommitId, policy: &Policy) -> Result<Vec<String>> {
    let mut unread = repo.paths_at(commit, &[".".to_owned()])?;
    unread.retain(|path| is_conventions(policy, path));
    let mut all = BTreeSet::from_iter(unread.clone());
    while !unread.is_empty() {
        unread = (repo.files_at(commit, &unread)?.iter())
            .flat_map(|(name, text)| imports(name, &String::from_utf8_lossy(text)))
            .filter(|path| all.insert(path.clone()))
            .collect();
    }
    Ok(Vec::from_iter(all))
}

/// An agent reads the file that a word such as `@docs/rules.md` names as a part of `file`,
/// unless that word is marked as code.
fn imports(file: &str, text: &str) -> Vec<String> {
    let folder = Path::new(file).parent().unwrap_or(Path::new(""));
    let resolve = |import: &str| {
        let mut path = PathBuf::new();
        for part in folder.join(import).components() {
            match part {
                Component::Normal(name) => path.push(name),
                Component::ParentDir if path.pop() => {}
                Component::CurDir => {}
                _ => return None,
            }
        }
        path.to_str().filter(|it| !it.is_empty()).map(str::to_owned)
    };
    let is_mark = |it: char| it.is_ascii_punctuation() && !"@`".contains(it);
    (text.split_whitespace())
        .filter_map(|word| {
            word.trim_matches(is_mark)
                .strip_prefix('@')?
                .split('#')
                .next()
        })
        .filter_map(resolve)
        .collect()
}

#[test]
fn imports_are_found_from_their_files_folder() {
    let text = "Press `. See @a.md, **@./b/c.md** and (@../d.md#style). Not `@e.md`, me@f.md, @../../g or @/h.";
    assert_eq!(
        imports("web/CLAUDE.md", text),
        ["web/a.md", "web/b/c.md", "d.md"]
    );
}
