//! Differences between commits, the same whatever the config and `.gitattributes` say.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use color_eyre::eyre::Result;

use super::Repo;
use super::command::{Git, records, text};
use crate::ids::CommitId;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diff {
    pub patch: String,
    pub files: Vec<FileStat>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileStat {
    pub path: String,
    /// Set for a renamed file.
    pub old_path: Option<String>,
    pub added: u32,
    pub removed: u32,
}

impl std::fmt::Display for FileStat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(old) = &self.old_path {
            write!(f, "{old} -> ")?;
        }
        write!(f, "{} (+{} -{})", self.path, self.added, self.removed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EditedFile {
    pub path: String,
    pub old_path: Option<String>,
    /// From 1, on the new side.
    pub lines: Vec<Range<u32>>,
    /// The lines that follow a deletion which put nothing in its place.
    pub cuts: Vec<u32>,
    /// Nothing changed but white space, mode or name.
    pub is_cosmetic: bool,
}

impl Repo {
    pub fn diff(&self, from: &str, to: &str) -> Result<Diff> {
        self.diff_with(&["--unified=3"], from, to)
    }

    pub fn write_diff(&self, from: &str, to: &str, out: &mut impl Write) -> Result<()> {
        self.diff_tree().operands([from, to, "--"]).stream(out)
    }

    /// One patch of `paths` for all these pairs of an old commit and a new. Where lines repeat, a
    /// change can be told in several ways, and this is the way that a merge takes.
    pub fn diffs_as_merged<'a>(
        &self,
        commits: impl IntoIterator<Item = [&'a CommitId; 2]>,
        paths: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Vec<u8>> {
        let pairs = commits
            .into_iter()
            .map(|[old, new]| format!("{new} {old}\n"));
        (self.plumbing().env("GIT_LITERAL_PATHSPECS", "1"))
            .config("diff.suppressBlankEmpty=false")
            .args([
                "diff-tree",
                "--stdin",
                "--no-commit-id",
                "-r",
                "--full-index",
            ])
            // With no context at all, git cuts a common tail off first, which can move a hunk.
            .args(["--unified=1", "--histogram", "--no-indent-heuristic", "--"])
            .args(paths)
            .input(pairs.collect::<String>())
            .run()
    }

    /// Every changed or deleted file, with the lines that `to` adds or rewrites in it.
    pub fn edited_files(&self, from: &str, to: &str) -> Result<Vec<EditedFile>> {
        // The lines between a file's edits tell a line that moved from one that was re-wrapped.
        let one_hunk = ["--unified=0", "--inter-hunk-context=100000000"];
        let diff = self.diff_with(&one_hunk, from, to)?;
        let mut lines = diff.lines().peekable();
        let edited = diff.files.iter().map(|file| {
            let mut edit = Edit::default();
            while let Some((_, line)) = lines.next_if(|(of, _)| std::ptr::eq(*of, file)) {
                edit.take(line);
            }
            EditedFile {
                path: file.path.clone(),
                old_path: file.old_path.clone(),
                is_cosmetic: !edit.whole && edit.before == edit.after,
                lines: edit.added,
                cuts: edit.cuts,
            }
        });
        Ok(edited.collect())
    }

    /// Git cannot be told to ignore `info/attributes`, which an agent with a shell can write.
    pub fn may_hide_text(&self, diff: &Diff) -> bool {
        let marks_binary = |text: String| text.contains("-diff") || text.contains("binary");
        diff.patch.contains("\nBinary files ")
            && std::fs::read(self.common_dir().join("info/attributes"))
                .is_ok_and(|bytes| marks_binary(text(&bytes)))
    }

    /// The files of `from` that `to` changes or lacks.
    pub fn altered(&self, from: &str, to: &str) -> Result<Vec<String>> {
        let git = self
            .plumbing()
            .args(["diff-tree", "-r", "-z", "--name-only", "--diff-filter=a"]);
        Ok(records(&git.operands([from, to, "--"]).run()?)
            .map(text)
            .collect())
    }

    /// The files to which `to` adds conflict markers.
    pub fn conflict_markers(&self, from: &str, to: &str) -> Result<Vec<String>> {
        let diff = self.diff_with(&["--unified=0"], from, to)?;
        let marked = diff.lines().filter(|(_, line)| adds_marker(line));
        let mut files: Vec<String> = marked.map(|(file, _)| file.path.clone()).collect();
        files.dedup();
        Ok(files)
    }

    fn diff_with(&self, context: &[&str], from: &str, to: &str) -> Result<Diff> {
        let git = self.diff_tree().args(["--numstat", "-z"]).args(context);
        Ok(Diff::parse(&git.operands([from, to, "--"]).run()?))
    }

    /// With no attributes in force, only its content makes a file binary.
    fn diff_tree(&self) -> Git {
        self.plumbing()
            .env("GIT_ATTR_SOURCE", self.empty_tree())
            .env("GIT_WORK_TREE", self.common_dir())
            .config("core.attributesFile=/dev/null")
            .config("core.quotePath=false")
            .config("core.bigFileThreshold=512m")
            .config("diff.default.binary=auto")
            .config("diff.suppressBlankEmpty=false")
            .config("diff.indentHeuristic=true")
            .args(["diff-tree", "-r", "--patch", "--find-renames", "-l1000"])
            .args(["--no-ext-diff", "--no-textconv", "--no-color"])
            .args(["--abbrev=10", "--ignore-submodules=none"])
    }
}

impl Diff {
    /// Reads `--numstat -z` records up to an empty one; the patch follows.
    fn parse(said: &[u8]) -> Self {
        let mut rest = said;
        let mut record = || {
            let (record, after) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
            rest = &after[1..];
            Some(text(record))
        };
        let files = std::iter::from_fn(|| {
            let stat = record()?;
            let mut fields = stat.splitn(3, '\t');
            let (added, removed) = (fields.next()?, fields.next()?);
            let (old_path, path) = match fields.next()? {
                "" => (Some(record()?), record()?),
                path => (None, path.to_owned()),
            };
            Some(FileStat {
                path,
                old_path,
                added: added.parse().unwrap_or(0),
                removed: removed.parse().unwrap_or(0),
            })
        })
        .collect();
        let patch = text(rest);
        Self { patch, files }
    }

    /// Each line of the patch with its file.
    fn lines(&self) -> impl Iterator<Item = (&FileStat, &str)> {
        let mut files = self.files.iter();
        let (mut file, mut header) = (None, "");
        self.patch.lines().filter_map(move |line| {
            // A file that changes type has two sections under the same header.
            if line.starts_with("diff --git ") && line != header {
                (file, header) = (files.next(), line);
            }
            Some((file?, line))
        })
    }
}

/// What a patch does to one file.
#[derive(Default)]
struct Edit {
    /// The number of the next line on the new side; `None` outside a hunk.
    line: Option<u32>,
    added: Vec<Range<u32>>,
    cuts: Vec<u32>,
    /// The two sides without white space.
    before: String,
    after: String,
    /// It deletes the file or changes a binary one.
    whole: bool,
}

impl Edit {
    fn take(&mut self, line: &str) {
        let (Some(at), Some((sign @ ("+" | "-" | " " | "\\"), text))) =
            (self.line, line.split_at_checked(1))
        else {
            self.whole |= line.starts_with("deleted file ") || line.starts_with("Binary files ");
            self.line = new_start(line);
            return;
        };
        if matches!(sign, "-" | " ") {
            self.before.extend(text.split_whitespace());
        }
        if matches!(sign, "+" | " ") {
            self.after.extend(text.split_whitespace());
            self.line = Some(at + 1);
        }
        if matches!(sign, "+" | "-") {
            self.cuts.pop_if(|cut| *cut == at);
            self.cuts.extend((sign == "-").then_some(at));
        }
        if sign == "+" {
            let run = self.added.pop_if(|run| run.end == at);
            self.added.push(run.map_or(at, |run| run.start)..at + 1);
        }
    }
}

/// Where the new side of a hunk starts, from a header such as `@@ -3,2 +4,5 @@`.
fn new_start(line: &str) -> Option<u32> {
    let side = line.strip_prefix("@@ -")?.split(' ').nth(1)?;
    let start: u32 = side.split(',').next()?.parse().ok()?;
    // A side with no lines is given by the line before it.
    Some(start + u32::from(side.ends_with(",0")))
}

/// `=======` does not count: it also underlines headings.
fn adds_marker(line: &str) -> bool {
    [("+<<<<<<<", '<'), ("+>>>>>>>", '>')]
        .into_iter()
        .filter_map(|(marker, sign)| Some(line.strip_prefix(marker)?.trim_start_matches(sign)))
        .any(|label| label.starts_with(' '))
}
