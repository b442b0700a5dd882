//! Two versions of a text and the runs of lines in which they differ.

use std::io::BufRead;
use std::ops::Range;

use color_eyre::eyre::Result;
use git2::{DiffOptions, Patch};

/// How much of each text, from their first difference on, a preview compares at least.
const PREVIEW_BYTES: usize = 32 << 10;
/// A preview saves little unless the texts are this many times as long.
const PREVIEW_SHARE: usize = 8;
/// A preview with fewer changed lines could show the place where it was cut.
const PREVIEW_LINES: usize = 200;

/// A file's bytes, in any encoding, with an index of its lines. Lines count from 0.
#[derive(Debug)]
pub struct Text {
    bytes: Vec<u8>,
    /// Where each line starts, then the end of the text.
    bounds: Vec<usize>,
}

impl Text {
    fn new(bytes: Vec<u8>) -> Self {
        let mut bounds = vec![0];
        let mut rest = bytes.as_slice();
        while let Ok(1..) = rest.skip_until(b'\n') {
            bounds.push(bytes.len() - rest.len());
        }
        Self { bytes, bounds }
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Without its `\n`; empty past the end.
    pub fn line(&self, index: usize) -> &[u8] {
        let Some(&[start, end]) = self.bounds.get(index..index + 2) else {
            return &[];
        };
        let line = &self.bytes[start..end];
        line.strip_suffix(b"\n").unwrap_or(line)
    }

    pub fn lacks_final_newline(&self) -> bool {
        self.bytes.last().is_some_and(|byte| *byte != b'\n')
    }
}

/// The `old` lines gave way to the `new` lines. One of the two may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// Holds both texts whole, so that a viewer can show as much context as it likes.
#[derive(Debug)]
pub struct TextDiff {
    pub old: Text,
    pub new: Text,
    pub changes: Vec<Change>,
}

impl TextDiff {
    pub fn between(old: Vec<u8>, new: Vec<u8>) -> Result<Self> {
        let (old, new) = (Text::new(old), Text::new(new));
        let changes = if old.bytes == new.bytes {
            Vec::new()
        } else if old.is_empty() || new.is_empty() {
            vec![Change {
                old: 0..old.len(),
                new: 0..new.len(),
            }]
        } else {
            hunks(&old.bytes, &new.bytes)?
        };
        Ok(Self { old, new, changes })
    }

    /// The diff of just the start of two long texts, if that fills several screens.
    pub fn preview(old: &[u8], new: &[u8]) -> Option<Self> {
        let same = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        let longest = (old.len().min(new.len()) - same) / PREVIEW_SHARE;
        // The sparser the changes, the more text it takes.
        std::iter::successors(Some(PREVIEW_BYTES), |bytes| Some(bytes * 3))
            .take_while(|bytes| *bytes <= longest)
            .find_map(|bytes| Self::of_start(old, new, same, bytes))
    }

    /// Compares `bytes` of each text after the `same` bytes that they start with.
    fn of_start(old: &[u8], new: &[u8], same: usize, bytes: usize) -> Option<Self> {
        let cut = |text: &[u8]| text[..same + bytes].iter().rposition(|b| *b == b'\n');
        let (old, new) = (old.split_at(cut(old)? + 1), new.split_at(cut(new)? + 1));
        // After a long insertion, the lines that it pushed past the cut would look removed.
        let pushed_out = |head: &[u8], (other_head, other_rest): (&[u8], &[u8])| {
            let probe = head
                .get(same + bytes / 4..)
                .and_then(<[u8]>::first_chunk::<96>);
            let holds = |text: &[u8]| text.array_windows().any(|window| Some(window) == probe);
            !holds(other_head) && holds(other_rest)
        };
        if pushed_out(old.0, new) || pushed_out(new.0, old) {
            return None;
        }
        let diff = Self::between(old.0.to_vec(), new.0.to_vec()).ok()?;
        let changed = diff.changes.iter().map(|c| c.old.len().max(c.new.len()));
        (changed.sum::<usize>() >= PREVIEW_LINES).then_some(diff)
    }

    /// Where an old line is in the new text, if it is still there.
    pub fn follow(&self, line: usize) -> Option<usize> {
        let begun = self.changes.partition_point(|c| c.old.start <= line);
        match self.changes[..begun].last() {
            None => Some(line),
            Some(change) => Some(line.checked_sub(change.old.end)? + change.new.end),
        }
    }
}

fn hunks(old: &[u8], new: &[u8]) -> Result<Vec<Change>> {
    let mut options = DiffOptions::new();
    options.context_lines(0).interhunk_lines(0);
    options.force_text(true).indent_heuristic(true);
    let patch = Patch::from_buffers(old, None, new, None, Some(&mut options))?;
    // A hunk counts from 1, and names the line before it on a side where it has none.
    let range = |start: u32, lines: u32| {
        let first = start.saturating_sub(lines.min(1)) as usize;
        first..first + lines as usize
    };
    (0..patch.num_hunks())
        .map(|index| {
            let (hunk, _) = patch.hunk(index)?;
            Ok(Change {
                old: range(hunk.old_start(), hunk.old_lines()),
                new: range(hunk.new_start(), hunk.new_lines()),
            })
        })
        .collect()
}
