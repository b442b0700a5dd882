//! A line of any bytes as terminal cells. Nothing is dropped: whatever could command a terminal
//! or hide from a reader is spelled out.

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

const TAB_STOP: usize = 4;
/// No real grapheme is longer, and looking no further keeps the cost of a cell constant.
const LONGEST_GRAPHEME: usize = 48;

pub struct Cell<'a> {
    /// The byte of the line that this stands for.
    pub at: usize,
    pub symbol: Cow<'a, str>,
    /// 1 or 2.
    pub width: usize,
    /// Part of the name of something that is not drawn as itself.
    pub escaped: bool,
}

pub struct Cells<'a> {
    line: &'a [u8],
    next: usize,
    column: usize,
    /// The rest of a tab or of a name, last character first, and the byte that it stands for.
    queued: Vec<char>,
    queued_at: usize,
}

pub fn cells(line: &[u8]) -> Cells<'_> {
    Cells {
        line,
        next: 0,
        column: 0,
        queued: Vec::new(),
        queued_at: 0,
    }
}

/// The start of `line`, at most `limit` cells of it, as text that is safe to draw.
pub fn spelled(line: &[u8], limit: usize) -> String {
    cells(line).take(limit).map(|cell| cell.symbol).collect()
}

impl Cells<'_> {
    /// Passes over the first `columns` of the line.
    pub fn skip_columns(&mut self, columns: usize) {
        // Minified code is nearly all plain ASCII, where a byte is a column.
        let start = self.line.iter().take(columns);
        let plain = start.take_while(|byte| matches!(byte, b' '..=b'~')).count();
        self.next = plain.saturating_sub(1);
        self.column = self.next;
        while self.column < columns && self.next().is_some() {}
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cell<'a>;

    fn next(&mut self) -> Option<Cell<'a>> {
        if self.queued.is_empty() {
            let at = self.next;
            let (length, piece) = read(&self.line[at..])?;
            self.next += length;
            self.queued_at = at;
            match piece {
                Piece::Plain(symbol, width) => {
                    self.column += width;
                    return Some(Cell {
                        at,
                        symbol: symbol.into(),
                        width,
                        escaped: false,
                    });
                }
                Piece::Tab => self.queued.resize(TAB_STOP - self.column % TAB_STOP, ' '),
                Piece::Name(name) => self.queued.extend(name.chars().rev()),
            }
        }
        let symbol = self.queued.pop()?;
        self.column += 1;
        Some(Cell {
            at: self.queued_at,
            symbol: symbol.to_string().into(),
            width: 1,
            escaped: symbol != ' ',
        })
    }
}

enum Piece<'a> {
    Plain(&'a str, usize),
    Tab,
    Name(String),
}

/// The first piece of `rest`, and its length in bytes.
fn read(rest: &[u8]) -> Option<(usize, Piece<'_>)> {
    let piece = match *rest.first()? {
        b'\t' => Piece::Tab,
        byte @ (..b' ' | 0x7f) => Piece::Name(format!("^{}", char::from(byte ^ 0x40))),
        ..0x80 if rest.get(1).is_none_or(u8::is_ascii) => {
            Piece::Plain(str::from_utf8(&rest[..1]).ok()?, 1)
        }
        byte => {
            let window = &rest[..rest.len().min(LONGEST_GRAPHEME)];
            match window.utf8_chunks().next()?.valid().graphemes(true).next() {
                Some(grapheme) => return read_grapheme(grapheme),
                None => Piece::Name(format!("<{byte:02X}>")),
            }
        }
    };
    Some((1, piece))
}

fn read_grapheme(grapheme: &str) -> Option<(usize, Piece<'_>)> {
    let first = grapheme.chars().next()?;
    let (base, rest) = grapheme.split_at(first.len_utf8());
    if first.is_control() || is_invisible(first) || !matches!(base.width(), 1 | 2) {
        let name = format!("<U+{:04X}>", u32::from(first));
        return Some((base.len(), Piece::Name(name)));
    }
    // Joiners belong inside emoji and some scripts. After ASCII they only disguise a name.
    let disguised = |c: char| is_invisible(c) && (first.is_ascii() || !is_joiner(c));
    let whole = matches!(grapheme.width(), 1 | 2) && !rest.contains(disguised);
    let symbol = if whole { grapheme } else { base };
    Some((symbol.len(), Piece::Plain(symbol, symbol.width())))
}

fn is_joiner(c: char) -> bool {
    matches!(c, '\u{200c}' | '\u{200d}' | '\u{fe0e}' | '\u{fe0f}')
}

/// Characters that reorder text, break lines or have no shape.
fn is_invisible(c: char) -> bool {
    crate::text::changes_direction(c)
        || matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{3164}'
        | '\u{200b}'..='\u{200d}' | '\u{2028}' | '\u{2029}' | '\u{2060}'..='\u{206f}'
        | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ff9e}'..='\u{ffa0}'
        | '\u{e0000}'..='\u{e0fff}')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn what_could_hide_or_command_is_spelled_out() {
        for (line, expected) in [
            (&b"a\x1b[2Jb\r\x7f"[..], "a^[[2Jb^M^?"),
            (b"caf\xe9 \xff", "caf<E9> <FF>"),
            (b"a\tbc\td", "a   bc  d"),
            ("x\u{202e}y\u{9b}".as_bytes(), "x<U+202E>y<U+009B>"),
            (
                "ad\u{200d}min\u{e0041}".as_bytes(),
                "ad<U+200D>min<U+E0041>",
            ),
            ("👩‍💻 e\u{301} 字".as_bytes(), "👩‍💻 e\u{301} 字"),
        ] {
            assert_eq!(spelled(line, 99), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_cell_is_safe_and_as_wide_as_it_says(text in "(?s).{0,20}", noise: Vec<u8>) {
            for cell in cells(&[text.as_bytes(), &noise].concat()) {
                prop_assert!(!cell.symbol.contains(char::is_control));
                prop_assert!(matches!(cell.width, 1 | 2));
                prop_assert_eq!(cell.symbol.width(), cell.width);
            }
        }
    }
}
