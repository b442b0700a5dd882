//! The sections and findings that are open at each line of a review, and those collected so far.

use super::claims;
use super::draft::Draft;
use super::lines::{Line, Shape};
use super::signs::Topic;
use crate::review::report::Severity;

// A line closes every open scope of its own rank or a higher one. Headings rank 1 to 6.
pub const LABEL: usize = 7;
pub const PARAGRAPH: usize = 8;
pub const RECORD: usize = 9;
pub const ITEM: usize = 10;

#[derive(Clone, Default)]
pub struct Scope {
    pub rank: usize,
    pub topic: Option<Topic>,
    pub file: Option<String>,
    /// The finding, or would-be finding, that the lines under it belong to.
    pub draft: Option<usize>,
    /// Something other than a section stands right under it.
    pub has_text: bool,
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
    /// Outermost first, each with the section that it lies in.
    pub scopes: Vec<(Scope, Option<usize>)>,
    pub drafts: Vec<Draft>,
    pub sections: Vec<Section>,
    /// Lines that belong to no finding and to no closed section.
    pub loose: Vec<String>,
    /// The first heading or item whose meaning is unknown.
    pub unplaced: Option<String>,
    /// The first line that is not counted as a blocker, yet may be one.
    pub doubt: Option<String>,
}

impl Outline {
    pub fn scope(&self) -> Scope {
        self.scopes
            .last()
            .map(|(scope, _)| scope.clone())
            .unwrap_or_default()
    }

    pub fn section(&mut self) -> Option<&mut Section> {
        let at = self.scopes.last()?.1?;
        self.sections.get_mut(at)
    }

    /// The innermost finding in hand, with its rank.
    pub fn finding(&self) -> Option<(usize, usize)> {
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

    pub fn close(&mut self, rank: usize) {
        while self
            .scopes
            .pop_if(|(scope, _)| scope.rank >= rank)
            .is_some()
        {}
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

    pub fn doubt(&mut self, line: &Line) {
        self.doubt.get_or_insert_with(|| line.text.clone());
    }

    pub fn add_text(&mut self, line: &Line) {
        let text = match line.shape {
            Shape::Item => format!("- {}", line.text),
            _ => line.text.clone(),
        };
        let finding = self.finding().map(|(at, _)| at);
        if let Some(at) = finding.or(self.scope().draft) {
            let draft = &mut self.drafts[at];
            draft.add_text(&text, line.shape == Shape::Paragraph);
        }
        match finding {
            None => self.add_loose(line),
            Some(at) if self.drafts[at].closed && claims::says_still_open(&line.text) => {
                self.doubt(line)
            }
            Some(_) => {}
        }
    }

    fn note_text(&mut self) {
        if let Some((scope, _)) = self.scopes.last_mut() {
            scope.has_text = true;
        }
    }

    pub fn add_loose(&mut self, line: &Line) {
        if !line.text.ends_with(':') {
            self.note_text();
        }
        match self.scope().topic {
            Some(Topic::Closed) if claims::says_still_open(&line.text) => self.doubt(line),
            Some(Topic::Closed | Topic::Repairs) => {}
            _ => self.loose.push(line.text.clone()),
        }
        if let Some(section) = self.section() {
            section.says_none |= section.prose.is_empty() && claims::says_none(&line.text);
            section.prose += &format!("{}\n", line.text);
        }
    }

    pub fn open_section(&mut self, rank: usize, topic: Topic, label: &str) {
        self.close(rank);
        let outer = self.scope();
        let topic = match (topic, outer.topic) {
            (Topic::Category, _) => outer.topic,
            // Severities subdivide a closed section from its start; a later one is a new list.
            (Topic::Findings(_), Some(Topic::Closed)) if outer.has_text => Some(topic),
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
        let announced = match topic {
            Some(Topic::Findings(severity)) => Some(severity),
            Some(Topic::Demands) => Some(None),
            _ => None,
        };
        if let Some(severity) = announced {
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
                has_text: false,
            },
            section,
        ));
    }

    pub fn open_draft(&mut self, rank: usize, mut draft: Draft) -> usize {
        self.close(rank);
        self.note_text();
        let outer = self.scope();
        if let Some(Topic::Findings(severity)) = outer.topic {
            draft.inherited = severity;
        }
        draft.in_section = self.is_listing();
        draft.section_file = outer.file.clone();
        draft.repair = outer.topic == Some(Topic::Repairs);
        draft.demand = outer.topic == Some(Topic::Demands);
        draft.closed |= outer.topic == Some(Topic::Closed)
            && !claims::says_still_open(&draft.body)
            && !claims::says_still_open(&draft.title);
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
}
