//! A step's log file, bounded on disk and in memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use color_eyre::eyre::{Result, WrapErr};

const FILE_MIB: u64 = 128;
const TAIL_BYTES: usize = 64 * 1024;

/// Unbuffered, so that readers see output at once. A failed write, as on a full disk, loses that
/// output and does not fail the step.
pub struct Log {
    file: Box<dyn Write + Send>,
    /// How much more the file may take.
    room: u64,
    /// How much came after the file was full.
    unwritten: u64,
    tail: VecDeque<u8>,
    total: u64,
}

impl Log {
    /// Opens `path` for appending, and makes it if need be.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut options = File::options();
        let file = (options.append(true).create(true).mode(0o600).open(path))
            .wrap_err_with(|| format!("cannot write the log {}", path.display()))?;
        let used = file.metadata().map_or(0, |file| file.len());
        let mut log = Self::to(file);
        log.room = log.room.saturating_sub(used);
        Ok(log)
    }

    /// One whose file is elsewhere.
    pub fn to(file: impl Write + Send + 'static) -> Self {
        Self {
            file: Box::new(file),
            room: FILE_MIB << 20,
            unwritten: 0,
            tail: VecDeque::new(),
            total: 0,
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let last = &bytes[bytes.len().saturating_sub(TAIL_BYTES)..];
        let excess = (self.tail.len() + last.len()).saturating_sub(TAIL_BYTES);
        self.tail.drain(..excess);
        self.tail.extend(last);

        let (kept, rest) = bytes.split_at(bytes.len().min(self.room as usize));
        self.room -= kept.len() as u64;
        let _ = self.file.write_all(kept);
        if self.unwritten == 0 && !rest.is_empty() {
            let note = format!("log full at {FILE_MIB} MiB; its end is added when the step ends");
            let _ = writeln!(self.file, "\n[{note}]");
        }
        self.unwritten += rest.len() as u64;
    }

    /// Writes `text` on a line of its own.
    pub fn line(&mut self, text: &str) {
        let is_mid_line = self.tail.back().is_some_and(|&byte| byte != b'\n');
        let start = if is_mid_line { "\n" } else { "" };
        self.write(format!("{start}{text}\n").as_bytes());
    }

    /// How much has been written so far.
    pub fn mark(&self) -> u64 {
        self.total
    }

    /// The last 64 KiB of what was written after `mark`, with a note if there was more.
    pub fn since(&self, mark: u64) -> String {
        self.last(self.total - mark)
    }

    /// As much of the last `wanted` bytes as is still in memory.
    fn last(&self, wanted: u64) -> String {
        let length = wanted.min(self.tail.len() as u64) as usize;
        let mut bytes: Vec<u8> = self
            .tail
            .range(self.tail.len() - length..)
            .copied()
            .collect();
        if length as u64 == wanted {
            return String::from_utf8_lossy(&bytes).into_owned();
        }
        let first_break = bytes.iter().take(1024).position(|&byte| byte == b'\n');
        bytes.drain(..first_break.map_or(0, |at| at + 1));
        let left_out = wanted - bytes.len() as u64;
        let text = String::from_utf8_lossy(&bytes);
        format!("[{left_out} bytes of earlier output left out]\n{text}")
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let end = self.last(self.unwritten);
        let _ = self.file.write_all(end.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_start_on_their_own_and_the_tail_is_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut log = Log::create(&path).unwrap();
        log.write(b"half");
        log.line("one");
        log.line("two");
        assert_eq!(log.since(0), "half\none\ntwo\n");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), log.since(0));
    }

    #[test]
    fn a_full_log_says_so_and_keeps_the_end() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut log = Log::create(&path).unwrap();
        log.room = 100;
        log.write("noise\n".repeat(100_000).as_bytes());
        log.line("the last words");
        assert!(log.since(0).contains("earlier output left out]\nnoise\n"));
        assert!(log.since(0).len() < TAIL_BYTES + 100);
        drop(log);
        let text = std::fs::read_to_string(&path).unwrap();
        assert_eq!(text.matches("log full").count(), 1);
        assert!(text.ends_with("noise\nthe last words\n"));
        assert!(text.len() < TAIL_BYTES + 400);
    }
}
