//! A Markdown list whose items are tasks: spec-kit's or Kiro's tasks.md, or any other.

use std::collections::BTreeMap;

use super::{Backlog, Item, State};
use crate::intake::Draft;
use crate::intake::markdown::{Line, Outline, classify};
use crate::text::{one_line, truncate};

const TITLE_COLUMNS: usize = 100;
const TICKED: [&str; 5] = ["[x]", "[X]", "☑", "☒", "✅"];
/// Boxes for work that is begun or queued.
const BEGUN: [&str; 3] = ["[-]", "[~]", "[/]"];

/// An item of the list, and the lines under it.
#[derive(Default)]
struct Entry<'a> {
    indent: usize,
    state: State,
    /// "T012" or "2.1".
    number: Option<&'a str>,
    is_parallel: bool,
    words: String,
    details: Vec<&'a str>,
    headings: Vec<(usize, &'a str)>,
}

pub fn read(document: &str) -> Result<Backlog, String> {
    let text = Outline::read(&document.replace('\u{a0}', " ")).text;
    let entries = Some(entries(&text, true)).filter(|it| !it.is_empty());
    let entries = entries.unwrap_or_else(|| self::entries(&text, false));
    if entries.is_empty() {
        return Err("there is no list for --split to make tasks of".into());
    }
    // Numbers change when an item is put between two others, so its words are what name it.
    let mut uses = BTreeMap::new();
    let ids = Vec::from_iter(entries.iter().map(|entry| {
        let count = uses.entry(entry.words.to_lowercase()).or_insert(0);
        *count += 1;
        format!("{}#{count}", entry.words)
    }));
    let id_of = |number: &str| {
        let place = entries.iter().position(|it| it.number == Some(number));
        place.map(|place| ids[place].clone())
    };
    let is_plan = 2 * entries.iter().filter(|it| it.number.is_some()).count() > entries.len();
    let mut items = Vec::new();
    // The last run of items that can be done together, and the run before it.
    let (mut before, mut together, mut last) = (Vec::new(), Vec::new(), None::<&Entry>);
    for (place, entry) in entries.iter().enumerate() {
        let parent = |it: &Entry| Some(it.number?.rsplit_once('.')?.0.to_owned());
        let next = entries.get(place + 1).and_then(parent);
        let is_heading =
            entry.details.is_empty() && next.is_some() && next.as_deref() == entry.number;
        let mut section = entries.iter().filter(|it| it.headings == entry.headings);
        let state = match &entry.state {
            State::Open if is_heading => State::Group,
            State::Open if is_plan && section.all(|it| it.number.is_none()) => {
                State::Aside("outside the numbered plan".into())
            }
            state => state.clone(),
        };
        let is_step = is_plan && state == State::Open;
        if is_step {
            let joins = |last: &Entry| last.is_parallel && last.headings == entry.headings;
            if !(entry.is_parallel && last.is_some_and(joins)) {
                before = std::mem::take(&mut together);
            }
            together.push(ids[place].clone());
            last = Some(entry);
        }
        let mut headings = entry.headings.iter().rev();
        let priority = headings.find_map(|it| it.1.split_once("(Priority: ")?.1.split_once(')'));
        let group = parent(entry).and_then(|it| id_of(&it));
        let is_group = |id: &String| {
            items
                .iter()
                .any(|it: &Item| it.id == *id && it.state == State::Group)
        };
        items.push(Item {
            id: ids[place].clone(),
            draft: entry.draft(),
            state,
            priority: priority.unwrap_or_default().0.into(),
            after: entry
                .depends_on()
                .map(|it| id_of(it).unwrap_or(it.into()))
                .collect(),
            follows: if is_step { before.clone() } else { Vec::new() },
            parent: group.filter(is_group),
            is_beside: false,
        });
    }
    Ok(Backlog {
        items,
        ..Backlog::default()
    })
}

/// What is nested under an entry belongs to it, unless it has a box and a number of its own.
fn entries(text: &str, needs_box: bool) -> Vec<Entry<'_>> {
    let (mut entries, mut headings) = (Vec::<Entry>::new(), Vec::new());
    let (mut is_open, mut is_wrapping) = (false, false);
    for (line, raw) in classify(text).into_iter().zip(text.lines()) {
        let last = entries.last_mut().filter(|_| is_open);
        let margin = last.as_ref().map(|it| it.indent);
        let entry = Entry::of(&line, raw, needs_box).filter(|it| {
            margin.is_none_or(|margin| it.indent <= margin + 1) || needs_box && it.number.is_some()
        });
        let wraps = std::mem::replace(&mut is_wrapping, entry.is_some());
        match (entry, line, last) {
            (Some(entry), ..) => {
                let headings = headings.clone();
                entries.push(Entry { headings, ..entry });
                is_open = true;
            }
            (_, Line::Heading { level, text }, _) => {
                headings.retain(|(above, _)| *above < level);
                headings.push((level, text));
                is_open = false;
            }
            (_, Line::Prose { text, .. }, Some(last)) if wraps && !text.starts_with(['*', '_']) => {
                last.words = one_line(&format!("{} {text}", last.words));
                is_wrapping = true;
            }
            (_, Line::Item { indent, .. } | Line::Prose { indent, .. }, Some(last))
                if indent <= last.indent =>
            {
                is_open = false;
            }
            (_, Line::Blank, Some(last)) if last.details.is_empty() => {}
            (_, Line::Blank, Some(last)) => last.details.push(""),
            (.., Some(last)) => last.details.push(raw),
            (.., None) => {}
        }
    }
    entries.retain(|it| !it.words.is_empty());
    entries
}

impl<'a> Entry<'a> {
    fn of(line: &Line<'a>, raw: &str, needs_box: bool) -> Option<Self> {
        let Line::Item {
            indent,
            boxed,
            text,
        } = *line
        else {
            return None;
        };
        let begun = BEGUN.iter().find_map(|mark| text.strip_prefix(mark));
        if needs_box && !boxed && begun.is_none() {
            return None;
        }
        let marks = raw.trim_end().strip_suffix(text).unwrap_or_default();
        let mut rest = begun.unwrap_or(text);
        // Kiro stars an optional item.
        rest = rest.strip_prefix("* ").unwrap_or(rest).trim_start();
        let is_done = TICKED.iter().any(|it| marks.contains(it))
            || rest.starts_with("~~") && rest.ends_with("~~");
        let (mut number, mut is_parallel) = (None, false);
        while let Some((word, after)) = rest.split_once(' ') {
            let word = word.trim_matches(['*', ':']);
            let is_dotted =
                word.contains('.') && word.chars().all(|c| c == '.' || c.is_ascii_digit());
            match word {
                _ if number.is_none() && (is_dotted || is_task_number(word)) => {
                    number = Some(word.trim_end_matches('.'));
                }
                "[P]" | "(P)" => is_parallel = true,
                _ if number.is_some() && word.starts_with("[US") && word.ends_with(']') => {}
                _ => break,
            }
            rest = after.trim_start();
        }
        Some(Self {
            indent,
            state: match () {
                () if is_done => State::Done,
                // Outside Kiro's numbered lists, that box means dropped as often as begun.
                () if number.is_none() && text.starts_with("[-]") => {
                    State::Aside("marked [-]".into())
                }
                () => State::Open,
            },
            number,
            is_parallel,
            words: one_line(rest),
            ..Self::default()
        })
    }

    /// The numbers in "(depends on T012, T013)".
    fn depends_on(&self) -> impl Iterator<Item = &str> {
        let lines = [self.words.as_str()]
            .into_iter()
            .chain(self.details.iter().copied());
        let lists =
            lines.filter_map(|it| it.split_once("epends on")?.1.split([')', ';', '.']).next());
        let words = lists.flat_map(|it| it.split(|c: char| !c.is_alphanumeric()));
        words.filter(|it| is_task_number(it))
    }

    fn draft(&self) -> Draft {
        let title = truncate(&self.words, TITLE_COLUMNS);
        let whole = if title == self.words { "" } else { &self.words };
        let is_ticked = |line: &str| {
            TICKED.iter().any(|it| {
                line.trim_start_matches([' ', '\t', '-', '*', '+'])
                    .starts_with(it)
            })
        };
        let details = textwrap::dedent(&self.details.join("\n"));
        let mut draft = Draft::from_markdown(Some(&title), &format!("{whole}\n\n{details}"));
        let done = Vec::from_iter(details.lines().filter(|it| is_ticked(it)).map(one_line));
        draft
            .criteria
            .retain(|it| !done.iter().any(|line| line.ends_with(it)));
        let path = self.headings.iter().map(|it| it.1).chain(self.number);
        let path = Vec::from_iter(path).join(" > ");
        if !path.is_empty() {
            draft.text += &format!("\n\nIts place in the list: {path}");
        }
        draft
    }
}

/// spec-kit's "T012", or "T012a" for one that was put in later.
fn is_task_number(word: &str) -> bool {
    let digits = word.strip_prefix('T').unwrap_or_default();
    let digits = digits.trim_end_matches(|c: char| c.is_ascii_lowercase());
    digits.len() > 1 && digits.chars().all(|c| c.is_ascii_digit())
}
