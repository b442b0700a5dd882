//! What a prompt is made from.

use std::path::Path;

use color_eyre::eyre::{Result, WrapErr};
use serde::Serialize;

use super::fenced;
use crate::agent;
use crate::git::Repo;
use crate::ids::CommitId;
use crate::review::{self, Report, Severity};
use crate::task::{AgentKind, Decision, Message};

/// A larger diff is handed over as a file.
pub const MAX_INLINE_DIFF: usize = 256 * 1024;
/// Starts the message of a failure to restate a review.
pub const BAD_RESTATEMENT: &str = "its restatement did not count";

/// All that any role is told. `variables` decides who is told what.
#[derive(Default, Serialize)]
pub struct PromptContext {
    pub round: u32,
    pub task: String,
    pub criteria: Vec<PromptCriterion>,
    pub rejections: Vec<String>,
    pub objections: Vec<String>,
    pub plan: String,
    pub note: String,
    pub messages: Vec<Message>,
    /// The work is clean, and the maker is called only for those.
    pub only_delivers: bool,
    /// What an earlier try asked in vain.
    pub unanswered: String,
    /// What a person asks about the diff.
    pub question: String,
    pub decisions: Vec<Decision>,
    pub conventions: Vec<PromptFile>,
    pub memory: String,
    pub may_teach: bool,
    pub findings: Vec<PromptFinding>,
    /// Blockers that a verifier is not asked about.
    pub other_findings: Vec<PromptFinding>,
    pub proof_files: Vec<PromptFile>,
    pub unmet: Vec<String>,
    pub earlier_fixes: Vec<PromptFix>,
    /// The first call of an escalation's fixer.
    pub takes_over: bool,
    /// Why earlier work was given up, and what blocked it.
    pub restart: String,
    pub went_wrong: Vec<PromptFinding>,
    pub is_narrowed: bool,
    /// For a narrowed review: what changed since the one before.
    pub fixes_diff: String,
    pub conflicts: Vec<String>,
    pub task_commits: String,
    pub base_commits: String,
    pub gate_output: String,
    pub gate_commands: Vec<String>,
    /// The gate is red in a clean checkout and green in the worktree.
    pub passes_only_here: bool,
    /// What only the worktree holds, and what it was given.
    pub left_out: Vec<String>,
    pub provided: Vec<String>,
    pub edited_checks: Vec<String>,
    /// Of the gate with the base's copies of those, if that was red.
    pub base_checks_output: String,
    pub changed_files: Vec<String>,
    /// The diff in a fence, or where to read it.
    pub diff: String,
    pub files: Vec<PromptFile>,
    pub blocking: Vec<&'static str>,
    pub may_repair: bool,
    pub focus: String,
    pub unreadable: String,
    pub unfinished: String,
    /// The reviewer's own prose, to be said again as JSON.
    pub restate: String,
    /// It may answer with a new review instead.
    #[serde(skip)]
    pub may_review_again: bool,
}

impl PromptContext {
    pub fn ask_to_restate(&mut self, prose: String, agent: AgentKind) {
        // A script may know only that it is called to review.
        (self.restate, self.may_review_again) = (prose, agent == AgentKind::Command);
        self.unreadable.clear();
    }

    pub fn review_schema(&self) -> String {
        match self.restate.is_empty() {
            true => review::schema(self.may_repair),
            false => review::restated_schema(),
        }
    }

    /// Whether `said`, the answer to this prompt, must be a restatement.
    fn is_restated(&self, said: &[u8]) -> bool {
        !self.restate.is_empty() && (!self.may_review_again || review::is_restatement(said))
    }

    pub fn read_review(
        &self,
        said: &[u8],
        criteria: &[String],
        blocking: &[Severity],
    ) -> Result<Report, String> {
        match self.is_restated(said) {
            true => review::read_restated(said, &self.restate, criteria, blocking)
                .map_err(|why| format!("{BAD_RESTATEMENT}: {why}")),
            false => review::read_under(said, criteria, blocking).map_err(|why| why.to_string()),
        }
    }
}

#[derive(Serialize)]
pub struct PromptCriterion {
    pub id: String,
    pub text: String,
    pub waived: bool,
}

#[derive(Clone, Serialize)]
pub struct PromptFile {
    pub path: String,
    pub text: Option<String>,
}

#[derive(Serialize)]
pub struct PromptFinding {
    pub id: String,
    pub severity: &'static str,
    pub blocking: bool,
    pub title: String,
    pub detail: Option<String>,
    pub place: Option<String>,
    pub fix: Option<String>,
    /// What became of it in earlier rounds.
    pub history: Vec<String>,
    /// The verifier's reason.
    pub confirmed: Option<String>,
    /// The command of a proof that fails.
    pub proof: Option<String>,
}

#[derive(Serialize)]
pub struct PromptFix {
    pub round: u32,
    pub commit: String,
    /// What its fixer was given.
    pub ids: Vec<String>,
    pub diff: String,
}

/// The patch in a fence or, where it cannot go in a prompt whole and unaltered, in the file `path`.
pub fn hand_over(patch: &str, to: AgentKind, path: &Path, limit: usize) -> Result<String> {
    if patch.is_empty() {
        return Ok(String::new());
    }
    // The protocol has no way to let every agent read outside its folder.
    if (patch.len() <= limit || to == AgentKind::Acp) && agent::inlines_verbatim(to, patch) {
        return Ok(fenced(patch));
    }
    std::fs::write(path, patch).wrap_err_with(|| format!("cannot write {}", path.display()))?;
    Ok(format!(
        "The diff has {} lines and is in this file. Read all of it:\n\n{}",
        patch.lines().count(),
        path.display()
    ))
}

pub fn conventions(repo: &Repo, commit: &CommitId, names: &[String]) -> Result<Vec<PromptFile>> {
    let mut files = repo.files_at(commit, names)?;
    // One is often a link to the other.
    files.dedup_by(|a, b| a.1 == b.1);
    let files = files.into_iter().map(|(path, bytes)| PromptFile {
        path,
        text: Some(String::from_utf8_lossy(&bytes).into_owned()),
    });
    Ok(files.collect())
}
