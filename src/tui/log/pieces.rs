//! Steps through a file a line at a time, in either direction, reading only what is near.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// A line is also broken at the end of each block that lies wholly inside it. The breaks depend
/// only on the file, so both directions find the same ones, and no piece is over two blocks long.
const BLOCK: u64 = 4096;
const WINDOW: u64 = 16 * BLOCK;

pub struct Pieces {
    file: File,
    pub len: u64,
    window: Vec<u8>,
    window_start: u64,
}

impl Pieces {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self {
            len: file.metadata()?.len(),
            file,
            window: Vec::new(),
            window_start: 0,
        })
    }

    /// The piece that starts at `start`, with its line end. Empty at the end of the file.
    pub fn at(&mut self, start: u64) -> io::Result<&[u8]> {
        let limit = (start + BLOCK).next_multiple_of(BLOCK).min(self.len);
        let bytes = self.bytes(start.min(limit)..limit)?;
        let mut lines = bytes.split_inclusive(|&byte| byte == b'\n');
        Ok(lines.next().unwrap_or_default())
    }

    /// The start of the piece that ends at `end`, which is not 0.
    pub fn before(&mut self, end: u64) -> io::Result<u64> {
        let block = (end - 1) / BLOCK * BLOCK;
        let from = block.saturating_sub(BLOCK);
        let bytes = self.bytes(from..end - 1)?;
        let line_end = bytes.iter().rposition(|&byte| byte == b'\n');
        Ok(line_end.map_or(block, |at| from + at as u64 + 1))
    }

    fn bytes(&mut self, range: Range<u64>) -> io::Result<&[u8]> {
        let window_end = self.window_start + self.window.len() as u64;
        if range.start < self.window_start || range.end > window_end {
            self.window_start = range.start.saturating_sub(WINDOW / 2);
            let size = WINDOW.min(self.len - self.window_start);
            self.window.resize(size as usize, 0);
            self.file
                .read_exact_at(&mut self.window, self.window_start)?;
        }
        let index = |offset| (offset - self.window_start) as usize;
        Ok(&self.window[index(range.start)..index(range.end)])
    }
}
