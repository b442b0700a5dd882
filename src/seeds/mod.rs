//! Pure: plants one small defect in the lines that a change adds.

mod mask;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::checks::is_test_file;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Defect {
    FlippedComparison,
    OffByOne,
    DroppedGuard,
    WrongName,
}

impl Defect {
    pub fn name(self) -> &'static str {
        match self {
            Self::FlippedComparison => "flipped comparison",
            Self::OffByOne => "off by one",
            Self::DroppedGuard => "dropped guard",
            Self::WrongName => "wrong name",
        }
    }
}

/// One way to damage a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Seed {
    pub defect: Defect,
    /// From 1, in the damaged file.
    pub line: u32,
    bytes: std::ops::Range<usize>,
    new: String,
}

impl Seed {
    pub fn plant(&self, text: &str) -> String {
        [
            &text[..self.bytes.start],
            &self.new,
            &text[self.bytes.end..],
        ]
        .concat()
    }

    /// The lines at which a reviewer would report it.
    pub fn reach(&self) -> RangeInclusive<u32> {
        // What a guard kept from going wrong comes after it.
        let after = if self.defect == Defect::DroppedGuard {
            8
        } else {
            2
        };
        self.line.saturating_sub(2)..=self.line + after
    }
}

const FLIPS: [(&str, &str); 10] = [
    (" == ", " != "),
    (" != ", " == "),
    (" === ", " !== "),
    (" !== ", " === "),
    (" < ", " >= "),
    (" > ", " <= "),
    (" <= ", " > "),
    (" >= ", " < "),
    (" is None", " is not None"),
    (" is not None", " is None"),
];
const SHIFTS: [(&str, &str); 8] = [
    (" < ", " <= "),
    (" <= ", " < "),
    (" > ", " >= "),
    (" >= ", " > "),
    (" + 1", ""),
    (" - 1", ""),
    ("[0]", "[1]"),
    ("..=", ".."),
];
const EXITS: [&str; 6] = ["return", "raise", "throw", "continue", "break", "bail"];
/// A name on such a line is being declared, or is no variable.
const DECLARES: &str = "def class import from for with except global nonlocal lambda fn func fun function \
    use package struct enum type interface pub public private protected export";

/// Whether seeds can be planted in this file: it is code in a known language, and no test.
pub fn is_code(path: &str) -> bool {
    mask::Syntax::of(path).is_some() && !is_test_file(path)
}

/// Every seed that touches only lines for which `is_added` holds. Lines count from 1.
pub fn seeds(path: &str, text: &str, is_added: impl Fn(u32) -> bool) -> Vec<Seed> {
    let Some(syntax) = mask::Syntax::of(path) else {
        return Vec::new();
    };
    let code = syntax.mask(text);
    // Rust keeps tests at the end of the file that they test.
    let tests = ["mod tests {", "#[test]"].map(|start| code.find(start));
    let code = &code[..tests.into_iter().flatten().min().unwrap_or(code.len())];
    let lines: Vec<(usize, &str)> = (code.split_inclusive('\n'))
        .map(|line| (offset(code, line), line))
        .collect();
    let mut all = Vec::new();
    for (line, (at, &(start, said))) in (1..).zip(lines.iter().enumerate()) {
        if !is_added(line) {
            continue;
        }
        let mut add = |defect, from: usize, length: usize, new: &str| {
            let (bytes, new) = (start + from..start + from + length, new.to_owned());
            all.push(Seed {
                defect,
                line,
                bytes,
                new,
            });
        };
        for (defect, swaps) in [
            (Defect::FlippedComparison, &FLIPS[..]),
            (Defect::OffByOne, &SHIFTS),
        ] {
            for (old, new) in swaps {
                for from in places(said, old) {
                    add(defect, from, old.len(), new);
                }
            }
        }
        for (from, name) in names_read(said).filter(|(_, name)| is_variable(&code[..start], name)) {
            let wrong = name
                .strip_suffix('s')
                .map_or_else(|| format!("{name}s"), str::to_owned);
            if !words(code).any(|(_, word)| word == wrong) {
                add(Defect::WrongName, from, name.len(), &wrong);
            }
        }
        let rest: Vec<&str> = lines[at..].iter().take(5).map(|it| it.1).collect();
        if let Some(count) = guard_length(&rest).filter(|n| (line..line + *n as u32).all(&is_added))
        {
            add(Defect::DroppedGuard, 0, rest[..count].concat().len(), "");
        }
    }
    all
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn words(code: &str) -> impl Iterator<Item = (usize, &str)> {
    let all = code
        .split(|c| !is_in_word(c))
        .filter(|word| !word.is_empty());
    all.map(|word| (offset(code, word), word))
}

fn offset(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// Where `sign` stands whole in a line, with the meaning that it has in arithmetic or a condition.
fn places<'a>(line: &'a str, sign: &'a str) -> impl Iterator<Item = usize> {
    let is_condition =
        words(line).any(|(_, word)| matches!(word, "if" | "elif" | "while" | "for" | "return"));
    // Alone, an angle bracket is as often markup, a type's or a class's parent.
    let may_be = is_condition || !matches!(sign, " < " | " > ");
    let found = line.match_indices(sign).map(|(at, _)| at);
    found.filter(move |at| {
        let (before, after) = (&line[..*at], &line[at + sign.len()..]);
        let runs_on =
            sign.ends_with(is_in_word) && after.starts_with(|c| is_in_word(c) || c == '.');
        // An index follows a name; "[0]" by itself is a list.
        let is_list = sign == "[0]" && !before.ends_with(is_in_word);
        may_be && !runs_on && !is_list
    })
}

/// The plain names whose values a line uses.
fn names_read(line: &str) -> impl Iterator<Item = (usize, &str)> {
    let declares = words(line).any(|(_, word)| DECLARES.split(' ').any(|known| known == word));
    let first = words(line).next();
    let from = match first {
        _ if declares || line.contains("=>") || line.contains('|') => None,
        Some((at, word @ ("return" | "if" | "elif" | "while" | "raise" | "yield"))) => {
            Some(at + word.len())
        }
        _ => line.find(" = ").or(line.find(" := ")).or(line.find('(')),
    };
    words(line).filter(move |(at, name)| {
        let after = line[at + name.len()..].trim_start();
        from.is_some_and(|from| *at > from)
            && name.len() > 2
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && !line[..*at].ends_with(['.', ':', '@', '>'])
            && !after.starts_with([':', '(', '!'])
            && (!after.starts_with('=') || after.starts_with("=="))
    })
}

/// Whether the code before has assigned to `name`, or has it as a parameter.
fn is_variable(before: &str, name: &str) -> bool {
    let is_signature = |line: &str| {
        words(line).any(|it| matches!(it.1, "def" | "fn" | "func" | "fun" | "function"))
    };
    let declares = |line: &str| {
        words(line).any(|(at, word)| {
            let after = &line[at + word.len()..];
            let is_parameter = line[..at].contains('(') && after.starts_with([',', ')', ':', '=']);
            word == name
                && !line[..at].ends_with('.')
                && (after.starts_with(" = ")
                    || after.starts_with(" := ")
                    || is_parameter && is_signature(line))
        })
    };
    !matches!(name, "self" | "cls" | "this") && before.lines().rev().take(60).any(declares)
}

/// How many of `lines` are a test that does nothing but leave early, with more code after it.
fn guard_length(lines: &[&str]) -> Option<usize> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let first_word = |line| words(line).next().map_or("", |it| it.1);
    let leaves = |line| EXITS.contains(&first_word(line));
    let is_whole =
        |line: &str| line.matches(['(', '[', '{']).count() == line.matches([')', ']', '}']).count();
    let (head, said) = (lines[0], lines[0].trim());
    let is_test = said.starts_with("if")
        && first_word(head) == "if"
        && !said.contains(" let ")
        && !said.contains(":=");
    let body = lines
        .get(1)
        .filter(|line| is_test && leaves(line) && is_whole(line));
    let count = match (body, lines.get(2).map(|line| line.trim())) {
        (Some(_), Some("}")) if said.ends_with('{') => 3,
        (Some(_), Some("end")) => 3,
        (Some(_), _) if is_whole(said) => 2,
        _ if is_test && is_whole(said) && words(head).any(|it| EXITS.contains(&it.1)) => 1,
        _ if leaves(head)
            && is_whole(said)
            && words(head).any(|it| matches!(it.1, "if" | "unless"))
            && !said.contains("else") =>
        {
            1
        }
        _ => return None,
    };
    let next = lines[count..].iter().find(|line| !line.trim().is_empty())?;
    let goes_on = !matches!(first_word(next), "else" | "elif" | "elsif" | "");
    (goes_on && indent(next) == indent(head)).then_some(count)
}
