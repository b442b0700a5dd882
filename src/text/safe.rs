//! Text from agents, gates, diffs and issues must not be able to command a terminal.

use std::iter::Peekable;
use std::str::Chars;

/// Removes escape sequences and control characters, keeping line ends and tabs.
pub fn without_controls(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => skip_sequence(&mut chars),
            '\n' | '\t' => kept.push(c),
            c if c.is_control() => {}
            c => kept.push(c),
        }
    }
    kept
}

/// [`without_controls`], with characters that reorder text shown as `<U+202E>`.
pub fn printable(text: &str) -> String {
    let text = without_controls(text);
    if !text.contains(changes_direction) {
        return text;
    }
    let show = |c: char| match changes_direction(c) {
        true => format!("<U+{:04X}>", u32::from(c)),
        false => c.to_string(),
    };
    text.chars().map(show).collect()
}

/// [`printable`] on one line, with each run of white space as one space.
pub fn one_line(text: &str) -> String {
    let text = printable(text);
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn changes_direction(c: char) -> bool {
    matches!(c, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// An unfinished sequence ends with its line, so that it cannot hide the text after it.
fn skip_sequence(chars: &mut Peekable<Chars<'_>>) {
    match chars.next_if(|c| (' '..='~').contains(c)) {
        Some('[') => {
            while chars.next_if(|c| (' '..='?').contains(c)).is_some() {}
            chars.next_if(|c| ('@'..='~').contains(c));
        }
        Some(']' | 'P' | 'X' | '^' | '_') => while chars.next_if(|c| !c.is_control()).is_some() {},
        Some(' '..='/') => {
            chars.next_if(|c| ('0'..='~').contains(c));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_go_and_text_stays() {
        let text = "a\x1b[31;1mb\x1b]0;title\x07c\x1b]8;;x\x1b\\d\x1b(Be\u{9b}\r\n\tf";
        assert_eq!(printable(text), "abcde\n\tf");
    }

    #[test]
    fn an_unfinished_sequence_hides_only_its_line() {
        assert_eq!(printable("a\x1b]0;b\nc"), "a\nc");
    }

    #[test]
    fn direction_changes_are_visible() {
        assert_eq!(one_line("if \u{202e} x\n y"), "if <U+202E> x y");
    }
}
