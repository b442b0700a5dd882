//! Listing and loading through the git program, for repositories that libgit2 cannot read.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use color_eyre::eyre::{OptionExt, Result, WrapErr, eyre};

use super::{Blob, ChangedFile, Entry, MAX_BYTES, Mode};
use crate::git::command::Git;

pub struct Program {
    common_dir: PathBuf,
    batch: Option<Batch>,
}

impl Program {
    pub fn new(common_dir: &Path) -> Self {
        Self {
            common_dir: common_dir.to_owned(),
            batch: None,
        }
    }

    pub fn list(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>> {
        let git = self
            .git()
            .args(["diff-tree", "-r", "-z", "--raw", "--no-abbrev", "-M"]);
        let git = git
            .arg("--ignore-submodules=none")
            .operands([from, to, "--"]);
        parse_raw(&git.run()?).ok_or_eyre("git diff-tree gave an answer in an unknown form")
    }

    pub fn blob(&mut self, id: &str) -> Result<Blob> {
        // After a failure the stream's place is unknown, so that process is not used again.
        let mut batch = match self.batch.take() {
            Some(batch) => batch,
            None => Batch::start(self.git())?,
        };
        let blob = batch.read(id)?;
        self.batch = Some(batch);
        Ok(blob)
    }

    fn git(&self) -> Git {
        Git::at(&self.common_dir).env("GIT_DIR", ".")
    }
}

/// Records of `:OLDMODE NEWMODE OLDID NEWID STATUS`, a path and, for a rename, a second path.
fn parse_raw(output: &[u8]) -> Option<Vec<ChangedFile>> {
    let mut fields = output.split(|byte| *byte == 0);
    let mut files = Vec::new();
    while let Some(record) = fields.next().filter(|record| !record.is_empty()) {
        let words: Vec<_> = str::from_utf8(&record[1..]).ok()?.split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, status] = words[..] else {
            return None;
        };
        let entry = |path, mode, id: &str| {
            Some(Entry {
                path: OsStr::from_bytes(path).into(),
                mode: Mode::from_bits(u32::from_str_radix(mode, 8).ok()?),
                id: id.to_owned(),
            })
        };
        let old_path = fields.next()?;
        let renamed = status.starts_with('R');
        let new_path = if renamed { fields.next()? } else { old_path };
        let old = entry(old_path, old_mode, old_id)?;
        let new = entry(new_path, new_mode, new_id)?;
        files.push(match status {
            "A" => ChangedFile::Added(new),
            "D" => ChangedFile::Deleted(old),
            _ => ChangedFile::Modified { old, new },
        });
    }
    Some(files)
}

/// One `git cat-file --batch` serves every blob.
struct Batch {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Batch {
    fn start(git: Git) -> Result<Self> {
        let mut git = git.args(["cat-file", "--batch"]).into_command();
        git.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = git
            .stderr(Stdio::null())
            .spawn()
            .wrap_err("cannot run git")?;
        let answers = BufReader::new(child.stdout.take().ok_or_eyre("git has no output")?);
        Ok(Self { child, answers })
    }

    fn read(&mut self, id: &str) -> Result<Blob> {
        let questions = self.child.stdin.as_mut().ok_or_eyre("git takes no input")?;
        questions.write_all(format!("{id}\n").as_bytes())?;
        let mut header = String::new();
        self.answers.read_line(&mut header)?;
        let size: u64 = (header.split_whitespace().nth(2))
            .and_then(|size| size.parse().ok())
            .ok_or_else(|| eyre!("the repository lacks object {id:.10} and git cannot fetch it"))?;
        let blob = if size > MAX_BYTES {
            io::copy(&mut (&mut self.answers).take(size), &mut io::sink())?;
            Blob::TooLarge(size)
        } else {
            let mut bytes = vec![0; size as usize];
            self.answers.read_exact(&mut bytes)?;
            Blob::Bytes(bytes)
        };
        self.answers.read_exact(&mut [0])?;
        Ok(blob)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
