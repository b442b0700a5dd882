//! Chooses recent commits to replay, and the defect that each is given.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::path::PathBuf;

use color_eyre::eyre::{Result, bail};
use rustc_hash::FxBuildHasher;

use crate::git::{Entry, Repo};
use crate::ids::CommitId;
use crate::seeds::{self, Defect, Seed};
use crate::text::count;

const USUAL_CASES: usize = 20;
/// With fewer, the interval of a catch rate would say next to nothing.
const LEAST_USUAL_CASES: usize = 4;
/// One case in this many is left as it was.
const CONTROL_EVERY: usize = 4;
const COMMITS_SEARCHED: usize = 1000;
const MAX_CHANGED_LINES: u32 = 800;
const MAX_FILE_BYTES: usize = 256 * 1024;

pub struct Case {
    pub commit: CommitId,
    /// `None` for a control.
    pub planted: Option<Planted>,
}

pub struct Planted {
    pub path: PathBuf,
    pub entry: Entry,
    /// The file, with the defect in it.
    pub text: String,
    pub seed: Seed,
}

/// A file that a commit changed, with every way to damage what it added.
struct Site {
    path: PathBuf,
    entry: Entry,
    text: String,
    seeds: Vec<Seed>,
}

/// The same `seed` and history give the same cases.
pub fn choose(repo: &Repo, tip: &CommitId, wanted: Option<usize>, seed: u64) -> Result<Vec<Case>> {
    let mut usable = Vec::new();
    for commit in repo.plain_commits(tip, COMMITS_SEARCHED)? {
        let sites = sites(repo, &commit)?;
        usable.extend((!sites.is_empty()).then_some((commit, sites)));
        if usable.len() == wanted.unwrap_or(USUAL_CASES) {
            break;
        }
    }
    let (found, needed) = (usable.len(), wanted.unwrap_or(LEAST_USUAL_CASES));
    if found < needed {
        let fewer = (found > 0).then(|| format!(", or ask for fewer with --cases {found}"));
        bail!(
            "there is too little history to calibrate, and nothing was spent: it takes {needed} commits that add code in which a defect can be seeded, and this branch has {}. Come back with more{}",
            count(found, "such commit"),
            fewer.unwrap_or_default()
        );
    }
    let dice = |of: &str, nth: usize| FxBuildHasher.hash_one((seed, nth, of, seed));
    usable.sort_by_key(|(commit, _)| dice(commit, 0));
    let mut used: BTreeMap<Defect, usize> = BTreeMap::new();
    let case = |(number, (commit, sites)): (usize, (CommitId, Vec<Site>))| {
        let all = sites
            .iter()
            .flat_map(|site| site.seeds.iter().map(move |seed| (site, seed)));
        // The kind used least so far, or wrong names would be most of them.
        let chosen = (all.enumerate().filter(|_| number % CONTROL_EVERY != 1))
            .min_by_key(|(nth, (_, seed))| (used.get(&seed.defect).copied(), dice(&commit, *nth)));
        let planted = chosen.map(|(_, (site, seed))| {
            *used.entry(seed.defect).or_default() += 1;
            Planted {
                path: site.path.clone(),
                entry: site.entry.clone(),
                text: seed.plant(&site.text),
                seed: seed.clone(),
            }
        });
        Case { commit, planted }
    };
    Ok(usable.into_iter().enumerate().map(case).collect())
}

fn sites(repo: &Repo, commit: &CommitId) -> Result<Vec<Site>> {
    let parent = format!("{commit}^");
    let mut changes = repo.tree_changes(&parent, commit)?;
    changes.retain(|change| seeds::is_code(&change.name()));
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    let files = repo.diff(&parent, commit)?.files;
    let size = files
        .iter()
        .map(|it| u64::from(it.added) + u64::from(it.removed));
    if size.sum::<u64>() > MAX_CHANGED_LINES.into() {
        return Ok(Vec::new());
    }
    let (edited, mut sites) = (repo.edited_files(&parent, commit)?, Vec::new());
    for change in changes {
        let name = change.name();
        let edit = edited.iter().find(|it| it.path == name && !it.is_cosmetic);
        let (Some(entry), Some(edit)) = (change.new.filter(|it| it.mode.starts_with("100")), edit)
        else {
            continue;
        };
        let text = repo.text_of(&entry)?;
        // Written back, a file that is not UTF-8 would change in more than the seed.
        if text.len() > MAX_FILE_BYTES || text.contains(char::REPLACEMENT_CHARACTER) {
            continue;
        }
        let seeds = seeds::seeds(&name, &text, |line| {
            edit.lines.iter().any(|it| it.contains(&line))
        });
        let path = change.path;
        sites.extend((!seeds.is_empty()).then_some(Site {
            path,
            entry,
            text,
            seeds,
        }));
    }
    Ok(sites)
}
