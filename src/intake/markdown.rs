//! The title and the acceptance criteria of a task written in Markdown.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::front_matter;
use crate::text::{one_line, without_controls};

/// Bullets that word processors and chat programs write, and Markdown does not know.
const OTHER_BULLETS: [char; 10] = ['•', '◦', '▪', '‣', '·', '●', '○', '–', '—', '⁃'];
const TICK_BOXES: [&str; 8] = ["[ ]", "[x]", "[X]", "[]", "☐", "☑", "☒", "✅"];
const CRITERIA_HEADINGS: [&str; 5] = [
    "acceptance criteria",
    "acceptance scenarios",
    "acceptance criterion",
    "definition of done",
    "done when",
];
/// What a form leaves in a field that nobody filled in.
const PLACEHOLDERS: [&str; 3] = ["no response", "none", "n/a"];
/// The level of a bold or plain line that stands for a heading: below every real one.
const LABEL_LEVEL: usize = 7;

pub struct Outline {
    /// The `title` of the front matter.
    pub front_title: Option<String>,
    /// The first line of `text`, without its markup.
    pub first_line: String,
    /// The document without front matter and comments.
    pub text: String,
    pub criteria: Vec<String>,
    /// The criteria are tick boxes that nothing calls criteria.
    pub is_checklist: bool,
}

impl Outline {
    pub fn read(document: &str) -> Self {
        let document = without_controls(&document.replace("\r\n", "\n"));
        let (front, body) = front_matter::split(document.trim_start_matches('\u{feff}'));
        let text = without_comments(body).trim().to_owned();
        let lines = classify(&text);
        let first_line = lines.iter().find_map(|line| match line {
            Line::Heading { text, .. } | Line::Item { text, .. } | Line::Prose { text, .. } => {
                Some(one_line(unwrapped(text))).filter(|text| !text.is_empty())
            }
            Line::Blank | Line::Code(_) => None,
        });
        let mut criteria = headed_criteria(&lines);
        let is_unheaded = criteria.is_empty();
        if is_unheaded {
            criteria = items(&lines, true);
        }
        let is_checklist = is_unheaded && !criteria.is_empty();
        for criterion in one_line_criteria(&lines) {
            if !criteria.iter().any(|known| known.contains(&criterion)) {
                criteria.push(criterion);
            }
        }
        Self {
            front_title: front_matter::title(front),
            first_line: first_line.unwrap_or_else(|| one_line(text.lines().next().unwrap_or(""))),
            criteria,
            is_checklist,
            text,
        }
    }
}

/// Where the document holds code, in order: code blocks, and with `spans` inline code too.
fn code_ranges(text: &str, spans: bool) -> Vec<Range<usize>> {
    Parser::new_ext(text, Options::empty())
        .into_offset_iter()
        .filter(|(event, _)| match event {
            Event::Start(Tag::CodeBlock(kind)) => spans || kind.is_fenced(),
            Event::Code(_) => spans,
            _ => false,
        })
        .map(|(_, range)| range)
        .collect()
}

fn is_within(ranges: &[Range<usize>], offset: usize) -> bool {
    let next = ranges.partition_point(|range| range.end <= offset);
    ranges.get(next).is_some_and(|range| range.start <= offset)
}

fn without_comments(text: &str) -> String {
    let code = code_ranges(text, true);
    let mut kept = String::with_capacity(text.len());
    let mut from = 0;
    for (start, _) in text.match_indices("<!--") {
        if start < from || is_within(&code, start) {
            continue;
        }
        let starts_line = text[..start].trim_end_matches([' ', '\t']);
        let starts_line = starts_line.is_empty() || starts_line.ends_with('\n');
        let end = match text[start + 2..].find("-->") {
            Some(length) => start + 2 + length + 3,
            // As on GitHub, an unclosed comment hides the rest only if it starts a line.
            None if starts_line => text.len(),
            None => continue,
        };
        kept.push_str(&text[from..start]);
        from = end;
        if starts_line && text[from..].starts_with('\n') {
            kept.truncate(kept.trim_end_matches([' ', '\t']).len());
            from += 1;
        }
    }
    kept + &text[from..]
}

pub enum Line<'a> {
    Blank,
    Code(&'a str),
    Heading {
        level: usize,
        text: &'a str,
    },
    Item {
        indent: usize,
        boxed: bool,
        text: &'a str,
    },
    Prose {
        indent: usize,
        text: &'a str,
    },
}

/// Goes by lines, not by the Markdown tree, because people write lists that Markdown does not see.
pub fn classify(text: &str) -> Vec<Line<'_>> {
    let code = code_ranges(text, false);
    let mut lines = Vec::new();
    let mut offset = 0;
    for raw in text.split_inclusive('\n') {
        let text = raw.trim();
        let margin = &raw[..raw.len() - raw.trim_start().len()];
        let indent = margin.chars().map(|c| if c == '\t' { 4 } else { 1 }).sum();
        let is_rule = |mark| text.len() >= 3 && text.chars().all(|c| c == mark || c == ' ');
        let line = if text.is_empty() {
            Line::Blank
        } else if is_within(&code, offset + margin.len()) {
            Line::Code(text)
        } else if ['=', '-', '*', '_'].into_iter().any(is_rule) {
            if let Some(above) = lines.last_mut() {
                underline(above, if text.starts_with('=') { 1 } else { 2 });
            }
            Line::Blank
        } else {
            heading(text, indent)
                .or_else(|| item(text, indent))
                .unwrap_or(Line::Prose { indent, text })
        };
        lines.push(line);
        offset += raw.len();
    }
    lines
}

fn underline(line: &mut Line, level: usize) {
    if let Line::Prose { indent: 0, text }
    | Line::Heading {
        level: LABEL_LEVEL,
        text,
    } = *line
    {
        *line = Line::Heading { level, text };
    }
}

fn heading(line: &str, indent: usize) -> Option<Line<'_>> {
    let rest = line.trim_start_matches('#');
    let level = line.len() - rest.len();
    // "#12 is broken" names an issue, but "##Title" only lacks its space.
    if (1..LABEL_LEVEL).contains(&level) && !rest.starts_with(|c: char| c.is_ascii_digit()) {
        let unclosed = rest.trim_end_matches('#');
        let text = if unclosed.ends_with(' ') {
            unclosed
        } else {
            rest
        }
        .trim();
        return Some(Line::Heading { level, text });
    }
    let label = line.trim_end_matches(':');
    let is_bold = unwrapped(label).len() < label.len();
    let is_label = is_bold || (names_criteria(line) && item(line, indent).is_none());
    (indent < 2 && is_label).then_some(Line::Heading {
        level: LABEL_LEVEL,
        text: line,
    })
}

fn item(line: &str, indent: usize) -> Option<Line<'_>> {
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let marked = if after_number.len() < line.len() {
        after_number.strip_prefix(['.', ')'])
    } else {
        line.strip_prefix(['-', '*', '+'])
    };
    let after_bullet = marked
        .filter(|rest| rest.is_empty() || rest.starts_with(|c: char| c.is_whitespace() || c == '['))
        .or_else(|| line.strip_prefix(OTHER_BULLETS));
    let rest = after_bullet.unwrap_or(line).trim_start();
    let after_box = TICK_BOXES
        .iter()
        .find_map(|tick| rest.strip_prefix(tick))
        .filter(|text| !text.starts_with('('));
    Some(Line::Item {
        indent,
        boxed: after_box.is_some(),
        text: after_box.or(after_bullet)?.trim(),
    })
}

/// The text inside `**` or `__` that wrap all of it.
fn unwrapped(text: &str) -> &str {
    ["**", "__"]
        .iter()
        .find_map(|mark| {
            let inner = text.strip_prefix(mark)?.strip_suffix(mark)?;
            (!inner.contains(mark)).then_some(inner)
        })
        .unwrap_or(text)
}

/// Letter case, numbering, emoji, markup and a remark in brackets make no difference.
fn names_criteria(heading: &str) -> bool {
    let heading = heading.split('(').next().unwrap_or_default().to_lowercase();
    let words: Vec<&str> = heading
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty())
        .collect();
    CRITERIA_HEADINGS.contains(&words.join(" ").as_str())
}

/// What stands under each criteria heading.
fn headed_criteria(lines: &[Line]) -> Vec<String> {
    let mut found = Vec::new();
    let mut rest = lines;
    while let Some((first, below)) = rest.split_first() {
        rest = below;
        if let Line::Heading { level, text } = *first
            && names_criteria(text)
        {
            let section;
            (section, rest) = below.split_at(section_length(below, level));
            found.extend(section_criteria(section));
        }
    }
    found
}

/// The criteria in a text that holds nothing else.
pub fn criteria_in(text: &str) -> Vec<String> {
    section_criteria(&classify(&without_comments(text)))
}

fn section_criteria(section: &[Line]) -> Vec<String> {
    let mut found = [items(section, false), table_rows(section)].concat();
    if found.is_empty() {
        found = paragraphs(section);
    }
    found.retain(|text| is_filled_in(text));
    found
}

fn is_filled_in(text: &str) -> bool {
    let bare = text.trim_matches(['_', '*', '.']).to_lowercase();
    !bare.is_empty() && !PLACEHOLDERS.contains(&bare.as_str())
}

/// "Done when: it loads", with the lines that it wraps onto or the list that it leads into.
fn one_line_criteria(lines: &[Line]) -> Vec<String> {
    let found = lines.iter().enumerate().filter_map(|(place, line)| {
        let (Line::Prose { text, .. } | Line::Item { text, .. }) = line else {
            return None;
        };
        let (_, rest) = text.split_once(':').filter(|it| names_criteria(it.0))?;
        let below = &lines[place + 1..];
        let mut parts = vec![rest.trim_start_matches(['*', '_'])];
        parts.extend(below.iter().map_while(|line| match line {
            Line::Prose { text, .. } if !text.contains(':') => Some(*text),
            _ => None,
        }));
        let is_item = |it: &&Line| matches!(it, Line::Item { .. });
        let length = below.iter().take_while(is_item).count();
        let listed = items(&below[..if is_item(&line) { 0 } else { length }], false).join("; ");
        Some(one_line(&format!("{} {listed}", parts.join(" "))))
    });
    found
        .filter(|it| is_filled_in(it) && !it.ends_with(':'))
        .collect()
}

/// Each row's cell under "Criterion"; without such a column, all its cells but a leading number.
fn table_rows(lines: &[Line]) -> Vec<String> {
    let cells = |line: &Line| match line {
        Line::Prose { text, .. } if text.contains('|') => {
            let text = text.replace("\\|", "\0");
            let cells = text.trim_matches('|').split('|');
            Some(Vec::from_iter(
                cells.map(|it| one_line(&it.replace('\0', "|"))),
            ))
        }
        _ => None,
    };
    let is_number =
        |cell: &str| !cell.contains(' ') && cell.ends_with(|c: char| c.is_ascii_digit());
    let mut found = Vec::new();
    for table in Vec::from_iter(lines.iter().map(cells)).split(Option::is_none) {
        let [Some(header), Some(rule), rows @ ..] = table else {
            continue;
        };
        if !rule.concat().chars().all(|c| "-:".contains(c)) {
            continue;
        }
        let column = header
            .iter()
            .rposition(|it| it.to_lowercase().contains("criteri"));
        for row in rows.iter().flatten() {
            let cells = match column.and_then(|it| row.get(it..=it)) {
                Some(cell) if !is_number(&cell[0]) => cell,
                _ => &row[usize::from(row.len() > 1 && is_number(&row[0]))..],
            };
            let cells = cells.iter().filter(|it| !it.is_empty()).cloned();
            found.push(Vec::from_iter(cells).join("; "));
        }
    }
    found
}

/// Deeper headings group criteria; a line such as "Out of scope:" after the list ends a section
/// that was itself opened by such a line.
fn section_length(lines: &[Line], level: usize) -> usize {
    let mut has_items = false;
    let end = lines.iter().position(|line| match *line {
        Line::Heading { level: next, text } => next <= level || names_other_section(text),
        Line::Prose { indent: 0, text } => {
            names_other_section(text) || (has_items && level == LABEL_LEVEL && text.ends_with(':'))
        }
        Line::Item { .. } => {
            has_items = true;
            false
        }
        _ => false,
    });
    end.unwrap_or(lines.len())
}

fn names_other_section(label: &str) -> bool {
    let label = label
        .trim_matches(|c: char| !c.is_alphabetic())
        .to_lowercase();
    [
        "notes",
        "out of scope",
        "non-goals",
        "context",
        "references",
    ]
    .contains(&label.as_str())
}

/// Each list item with its wrapped lines. A nested tick box is an item of its own; other nested
/// items are details of their parent.
fn items(lines: &[Line], only_boxed: bool) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    let mut open: Option<usize> = None;
    let mut after_blank = false;
    for line in lines {
        let more = match (line, open) {
            (
                Line::Item {
                    indent,
                    boxed: false,
                    text,
                },
                Some(parent),
            ) if *indent > parent + 1 => {
                let joined = items
                    .last()
                    .is_some_and(|item| item.ends_with([':', '.', ';']));
                Some((if joined { " " } else { "; " }, *text))
            }
            (
                Line::Item {
                    indent,
                    boxed,
                    text,
                },
                _,
            ) => {
                open = (*boxed || !only_boxed).then_some(*indent);
                items.extend(open.map(|_| (*text).to_owned()));
                None
            }
            (Line::Prose { indent, text }, Some(parent)) if !after_blank || *indent > parent => {
                Some((" ", *text))
            }
            (Line::Code(text), Some(_)) if !text.starts_with("```") => Some((" ", *text)),
            (Line::Blank | Line::Code(_), _) => None,
            (Line::Prose { .. } | Line::Heading { .. }, _) => {
                open = None;
                None
            }
        };
        if let (Some((separator, text)), Some(item)) = (more, items.last_mut()) {
            item.extend([separator, text]);
        }
        after_blank = matches!(line, Line::Blank);
    }
    let items = items.iter().map(|item| one_line(item));
    items.filter(|item| !item.is_empty()).collect()
}

fn paragraphs(lines: &[Line]) -> Vec<String> {
    let words = |paragraph: &[Line]| {
        let texts = paragraph.iter().filter_map(|line| match line {
            Line::Prose { text, .. } => Some(*text),
            _ => None,
        });
        one_line(&texts.collect::<Vec<_>>().join(" "))
    };
    lines
        .split(|line| matches!(line, Line::Blank))
        .map(words)
        .collect()
}
