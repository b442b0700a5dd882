//! Walks a review's lines and decides which of them start a finding.

use super::draft::{Draft, severity_of};
use super::lines::{Line, Shape};
use super::signs::{self, Field, Topic};
use crate::review::read::{Unreadable, is_blocking, place, words};
use crate::review::report::Severity;
use crate::review::write::AFTER_ID;

// A line closes every open scope of its own rank or a higher one. Headings rank 1 to 6.
const LABEL: usize = 7;
const PARAGRAPH: usize = 8;
const RECORD: usize = 9;
const ITEM: usize = 10;

#[derive(Clone, Default)]
struct Scope {
    rank: usize,
    topic: Option<Topic>,
    file: Option<String>,
    /// The finding, or would-be finding, that the lines under it belong to.
    draft: Option<usize>,
}

/// A heading that announces findings, and what stood under it.
pub struct Section {
    pub label: String,
    pub severity: Option<Severity>,
    pub says_none: bool,
    /// Text that is neither a finding nor "None".
    pub prose: String,
    /// It holds a finding, open or closed, or another section.
    pub filled: bool,
}

#[derive(Default)]
pub struct Outline {
    scopes: Vec<(Scope, Option<usize>)>,
    pub drafts: Vec<Draft>,
    pub sections: Vec<Section>,
    /// Lines that belong to no finding and to no closed section.
    pub loose: Vec<String>,
}

impl Outline {
    fn scope(&self) -> Scope {
        self.scopes
            .last()
            .map(|(scope, _)| scope.clone())
            .unwrap_or_default()
    }

    fn section(&mut self) -> Option<&mut Section> {
        let at = self.scopes.last()?.1?;
        self.sections.get_mut(at)
    }

    /// The innermost finding in hand, with its rank.
    fn finding(&self) -> Option<(usize, usize)> {
        let scopes = self.scopes.iter().rev();
        scopes
            .filter_map(|(scope, _)| Some((scope.draft?, scope.rank)))
            .find(|(at, _)| self.drafts[*at].is_finding())
    }

    /// Whether the line lies inside a finding, whose text it then is.
    pub fn encloses(&self, line: &Line) -> bool {
        self.finding().is_some_and(|(_, rank)| match line.shape {
            _ if line.quoted => true,
            Shape::Heading(level) => rank < level,
            Shape::Item => rank < ITEM + line.depth,
            _ => rank < ITEM || line.depth > 0,
        })
    }

    fn close(&mut self, rank: usize) {
        while self
            .scopes
            .pop_if(|(scope, _)| scope.rank >= rank)
            .is_some()
        {}
    }

    pub fn take(&mut self, line: &Line) -> Result<(), Unreadable> {
        if line.quoted && self.finding().is_some() {
            self.add_text(line);
            return Ok(());
        }
        match line.shape {
            Shape::Heading(level) => self.close(level),
            Shape::Item => self.close(ITEM + line.depth),
            _ => self.close(ITEM + line.depth + 1),
        }
        match &line.shape {
            Shape::Code | Shape::FrontMatter => self.add_text(line),
            Shape::Row(cells) => self.take_row(line, cells)?,
            Shape::Heading(level) if self.take_own_heading(line, *level) => {}
            _ if self.take_field(line)? || self.take_section(line) => {}
            _ => self.take_entry(line),
        }
        Ok(())
    }

    /// Ends the labelled section or paragraph in hand: a verdict or a grade is no part of it.
    pub fn interrupt(&mut self, line: &Line) {
        match line.shape {
            Shape::Heading(level) => self.open_section(level, Topic::Aside, &line.text),
            _ if line.depth == 0 => self.close(PARAGRAPH),
            _ => {}
        }
    }

    pub fn is_listing(&self) -> bool {
        matches!(
            self.scope().topic,
            Some(Topic::Findings(_) | Topic::Demands | Topic::Repairs)
        )
    }

    fn add_text(&mut self, line: &Line) {
        let text = match line.shape {
            Shape::Item => format!("- {}", line.text),
            _ => line.text.clone(),
        };
        let finding = self.finding().map(|(at, _)| at);
        if let Some(at) = finding.or(self.scope().draft) {
            let draft = &mut self.drafts[at];
            draft.add_text(&text, line.shape == Shape::Paragraph);
        }
        if finding.is_none() {
            self.add_loose(line);
        }
    }

    fn add_loose(&mut self, line: &Line) {
        if !matches!(self.scope().topic, Some(Topic::Closed | Topic::Repairs)) {
            self.loose.push(line.text.clone());
        }
        if let Some(section) = self.section() {
            section.says_none |= section.prose.is_empty() && signs::says_none(&line.text);
            section.prose += &format!("{}\n", line.text);
        }
    }

    fn open_section(&mut self, rank: usize, topic: Topic, label: &str) {
        self.close(rank);
        let outer = self.scope();
        let topic = match (topic, outer.topic) {
            (Topic::Category, _) => outer.topic,
            (Topic::Findings(_), Some(Topic::Closed | Topic::Repairs))
            | (Topic::Findings(None), Some(Topic::Findings(_)))
                if outer.rank > 1 =>
            {
                outer.topic
            }
            _ => Some(topic),
        };
        if let Some(section) = self.section() {
            section.filled = true;
        }
        let mut section = None;
        if let Some(Topic::Findings(severity)) = topic {
            section = Some(self.sections.len());
            let (label, prose) = (label.to_owned(), String::new());
            self.sections.push(Section {
                label,
                severity,
                says_none: false,
                prose,
                filled: false,
            });
        }
        self.scopes.push((
            Scope {
                rank,
                topic,
                file: outer.file,
                draft: None,
            },
            section,
        ));
    }

    fn open_draft(&mut self, rank: usize, mut draft: Draft) -> usize {
        self.close(rank);
        let outer = self.scope();
        if let Some(Topic::Findings(severity)) = outer.topic {
            draft.inherited = severity;
        }
        draft.section_file = outer.file.clone();
        draft.repair = outer.topic == Some(Topic::Repairs);
        draft.demand = outer.topic == Some(Topic::Demands);
        draft.closed |= outer.topic == Some(Topic::Closed)
            && !signs::says_still_open(&draft.body)
            && !signs::says_still_open(&draft.title);
        let section = self.scopes.last().and_then(|(_, section)| *section);
        if let Some(at) = section.filter(|_| draft.is_finding()) {
            self.sections[at].filled = true;
        }
        let at = self.drafts.len();
        self.drafts.push(draft);
        self.scopes.push((
            Scope {
                rank,
                draft: Some(at),
                ..outer
            },
            section,
        ));
        at
    }

    fn take_own_heading(&mut self, line: &Line, level: usize) -> bool {
        let is_id = |id: &str| {
            id.strip_prefix(['F', 'R'])
                .is_some_and(|n| n.parse::<u32>().is_ok())
        };
        let (id, title) = line
            .text
            .split_once(AFTER_ID.trim_end())
            .unwrap_or_default();
        let own = is_id(id)
            && matches!(
                self.scope().topic,
                Some(Topic::Findings(Some(_)) | Topic::Repairs)
            );
        if own {
            self.open_draft(
                level,
                Draft {
                    listed: true,
                    title: title.trim().to_owned(),
                    ..Draft::default()
                },
            );
        }
        own
    }

    fn take_field(&mut self, line: &Line) -> Result<bool, Unreadable> {
        let Some((label, value)) = signs::labelled(line) else {
            return Ok(false);
        };
        let Some(field) = signs::field(label) else {
            return Ok(false);
        };
        let in_hand = self.scope().draft;
        let starts_record = matches!(
            field,
            Field::Id | Field::Severity | Field::Title | Field::Location | Field::Problem
        );
        let is_heading = matches!(line.shape, Shape::Heading(_));
        let applies = match field {
            Field::Severity => {
                severity_of(value).is_some()
                    || (words::plain(label) == "severity" && !value.is_empty())
            }
            _ if is_heading || !starts_record => {
                self.finding().is_some() || in_hand.is_some_and(|at| self.drafts[at].is_record)
            }
            _ => true,
        };
        if !applies {
            return Ok(false);
        }
        let at = match in_hand.filter(|at| !self.drafts[*at].is_full(field)) {
            Some(at) => at,
            None => {
                let listed = self.is_listing();
                self.open_draft(
                    RECORD,
                    Draft {
                        listed,
                        is_record: true,
                        ..Draft::default()
                    },
                )
            }
        };
        self.drafts[at].add_field(field, label, value)?;
        if !self.drafts[at].is_finding() {
            self.add_loose(line);
        }
        Ok(true)
    }

    /// A heading, or a label such as "**Critical**", "Issues:" or "Nits: none".
    fn take_section(&mut self, line: &Line) -> bool {
        let whole = line.bold == line.text.len() || line.text.ends_with(':');
        let rank = match line.shape {
            Shape::Heading(level) => level,
            Shape::Item => ITEM + line.depth,
            _ if line.depth > 0 => return false,
            _ => LABEL,
        };
        let (label, rest) = signs::labelled(line).unwrap_or_default();
        let counted = rest.trim_end_matches('.').parse::<u32>().is_ok();
        if (counted || signs::says_none(rest))
            && matches!(signs::topic(label), Some(Topic::Findings(_)))
        {
            if let Some(topic) = signs::topic(label).filter(|_| !counted || rest == "0") {
                self.open_section(rank, topic, label);
                self.section()
                    .into_iter()
                    .for_each(|section| section.says_none = true);
                self.close(rank);
            }
            self.loose.push(line.text.clone());
            return true;
        }
        let bare = line.shape == Shape::Paragraph && !line.text.contains(['.', ':']);
        if rank >= LABEL && !whole && !bare {
            return false;
        }
        let inside = self.finding().is_some_and(|(_, outer)| outer < rank);
        let numbered =
            signs::is_numbered_issue(&line.text) || (rank < LABEL && line.text.starts_with('['));
        let only_file =
            place::find(&line.text).filter(|(file, _)| line.text.trim_matches(['`', ':']) == file);
        match signs::topic(&line.text).filter(|_| !numbered) {
            Some(topic @ Topic::Findings(Some(severity))) if !inside || is_blocking(severity) => {
                self.open_section(rank, topic, &line.text);
            }
            _ if inside => return false,
            Some(Topic::Category) if rank == LABEL || rank == 1 => return false,
            Some(topic) => self.open_section(rank, topic, &line.text),
            None if only_file.is_some() && rank < ITEM => {
                self.open_section(
                    if rank == LABEL { PARAGRAPH } else { rank },
                    Topic::Category,
                    &line.text,
                );
                if let Some((scope, _)) = self.scopes.last_mut() {
                    scope.file = only_file.map(|(file, _)| file);
                }
            }
            // Another label ends a labelled list, unless it leads into that list.
            None if rank == LABEL
                && line.text.ends_with(':')
                && signs::tagged(line).0.is_none()
                && !numbered =>
            {
                let listed_items = self
                    .section()
                    .is_some_and(|section| section.filled || section.says_none);
                if listed_items && self.finding().is_none() {
                    self.close(LABEL);
                }
                self.add_text(line);
            }
            None => return false,
        }
        true
    }

    /// A heading, item or paragraph that may be a finding.
    fn take_entry(&mut self, line: &Line) {
        let (own, text) = signs::tagged(line);
        let numbered = signs::labelled(line)
            .is_some_and(|(label, _)| signs::is_numbered_issue(label))
            || signs::is_numbered_issue(&line.text);
        let rank = match line.shape {
            Shape::Heading(level) => level,
            Shape::Item => ITEM + line.depth,
            _ if line.depth > 0 => ITEM + line.depth + 1,
            _ => PARAGRAPH,
        };
        let is_prose = matches!(line.shape, Shape::Paragraph | Shape::More);
        // In running text, only a severity at the start of a line is a label.
        let own =
            own.filter(|_| !is_prose || line.bold > 0 || text != signs::unnumbered(&line.text));
        let outer = self
            .finding()
            .filter(|(_, outer)| *outer < rank)
            .map(|(at, _)| at);
        let denies = signs::says_none(&text) || (own.is_some() && signs::says_none(&line.text));
        let listed = match outer {
            _ if denies => false,
            // What had no severity but holds findings that do was only a group of them.
            Some(at)
                if own.is_some()
                    && self.drafts[at].severity().is_none()
                    && self.drafts[at].body.is_empty() =>
            {
                self.drafts[at].listed = false;
                true
            }
            Some(_) => own.is_some_and(is_blocking),
            None if own.is_some() || numbered => true,
            None => {
                let stands_out = !is_prose || (line.bold > 0 && line.shape == Shape::Paragraph);
                stands_out && self.is_listing()
            }
        };
        let could_be_one = outer.is_none()
            && !denies
            && rank > 1
            && (!is_prose || (line.bold > 0 && rank == PARAGRAPH));
        if !listed && !could_be_one {
            return self.add_text(line);
        }
        if !listed {
            self.add_loose(line);
        }
        let mut draft = Draft {
            listed,
            own,
            ..Draft::default()
        };
        draft.closed = line.struck || signs::marked_closed(&line.text);
        let after_bold = line.text.get(line.bold..).unwrap_or_default();
        let bold_title = text
            .strip_suffix(after_bold)
            .filter(|title| line.bold > 0 && !title.trim().is_empty());
        match (bold_title, &line.shape) {
            (_, Shape::Heading(_)) => draft.title = text,
            (Some(title), _) if place::find(title).is_none() || title.contains(' ') => {
                draft.title = title.trim_end_matches([':', '.', ' ']).to_owned();
                draft.body = signs::after_separator(after_bold).to_owned();
            }
            _ => draft.body = text,
        }
        self.open_draft(rank, draft);
    }

    fn take_row(&mut self, line: &Line, cells: &[(String, String)]) -> Result<(), Unreadable> {
        let rated = |name: &str| signs::field(name) == Some(Field::Severity);
        let worded = |cell: &str| {
            cell.contains(char::is_alphabetic) && signs::label_severity(cell).is_none()
        };
        // A table of counts has no words beside its severities.
        let described = cells
            .iter()
            .any(|(name, cell)| !rated(name) && worded(cell) && !signs::says_none(cell));
        let own = cells.iter().find_map(|(name, cell)| match rated(name) {
            true => severity_of(cell),
            false => signs::label_severity(cell)
                .filter(|_| self.is_listing() && words::plain(name) != "confidence"),
        });
        let has_rating = cells
            .iter()
            .any(|(name, cell)| words::plain(name) == "severity" && words::plain(cell) != "total");
        let listed =
            own.is_some() || (self.finding().is_none() && (self.is_listing() || has_rating));
        if !described || !listed {
            self.add_text(&Line {
                text: line.text.replace(" |", ""),
                ..line.clone()
            });
            return Ok(());
        }
        let at = self.open_draft(
            ITEM + line.depth + 1,
            Draft {
                listed,
                own,
                in_table: true,
                ..Draft::default()
            },
        );
        let draft = &mut self.drafts[at];
        for (name, cell) in cells
            .iter()
            .filter(|(_, cell)| cell.contains(char::is_alphanumeric))
        {
            match signs::field(name) {
                Some(field) => draft.add_field(field, name, cell)?,
                None if cell.contains(' ') && worded(cell) => draft.add_text(cell, true),
                None => draft.place = draft.place.take().or_else(|| place::find(cell)),
            }
        }
        draft.closed &= !signs::says_still_open(&line.text);
        Ok(())
    }
}
