//! Decides which lines start a section, which start a finding and which add to one.

use super::claims;
use super::draft::{Draft, severity_of};
use super::lines::{Line, Shape};
use super::outline::{ITEM, LABEL, Outline, PARAGRAPH, RECORD};
use super::signs::{self, Field, Topic};
use crate::review::read::{Unreadable, is_blocking, json, place, words};
use crate::review::report::Severity;
use crate::review::write::AFTER_ID;

impl Outline {
    pub fn take(&mut self, line: &Line) -> Result<(), Unreadable> {
        if line.quoted
            && self
                .finding()
                .is_some_and(|(at, _)| self.drafts[at].verbatim)
        {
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
        if self
            .section()
            .is_some_and(|section| section.says_none && !section.filled)
            && claims::leads_into_checks(&line.text)
        {
            let rank = if line.depth == 0 {
                LABEL
            } else {
                ITEM + line.depth
            };
            self.open_section(rank, Topic::Aside, &line.text);
        }
        Ok(())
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
                    verbatim: true,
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
                        bulleted: line.shape == Shape::Item,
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
        if (counted || claims::says_none(rest))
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
        let beside_record = self
            .scope()
            .draft
            .is_some_and(|at| self.drafts[at].bulleted);
        if beside_record && line.shape == Shape::Item && line.depth == 1 {
            self.close(RECORD);
        }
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
        let in_list = self.is_listing() || self.scope().topic == Some(Topic::Closed);
        let own = own.or_else(|| signs::severity_after_id(line).filter(|_| in_list));
        let outer = self
            .finding()
            .filter(|(_, outer)| *outer < rank)
            .map(|(at, _)| at);
        let denies = claims::says_none(&text) || (own.is_some() && claims::says_none(&line.text));
        let listed = match outer {
            _ if denies => false,
            // What had no severity but holds findings that do was only a group of them.
            Some(at)
                if own.is_some()
                    && self.drafts[at].severity().is_none()
                    && (self.drafts[at].body.is_empty() || own.is_some_and(is_blocking)) =>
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
            if !is_prose && self.scope().topic.is_none() && self.unplaced.is_none() {
                self.unplaced = Some(line.text.clone());
            }
        }
        let mut draft = Draft {
            listed,
            own,
            closed: self.closes_itself(line, own),
            ..Draft::default()
        };
        if listed && !draft.closed && self.is_listing() && line.text.starts_with(['🔴', '🚨', '❌'])
        {
            self.doubt(line);
        }
        let after_bold = line.text.get(line.bold..).unwrap_or_default();
        let bold_title = text
            .strip_suffix(after_bold)
            .filter(|title| line.bold > 0 && !title.trim().is_empty());
        match (bold_title, &line.shape) {
            (_, Shape::Heading(_)) => draft.title = text,
            (Some(title), _)
                if signs::only_places(title) && after_bold.contains(char::is_alphabetic) =>
            {
                draft.place = place::find(title);
                draft.body = signs::after_separator(after_bold).to_owned();
            }
            (Some(title), _) if place::find(title).is_none() || title.contains(' ') => {
                draft.title = title.trim_end_matches([':', '.', ' ']).to_owned();
                draft.body = signs::after_separator(after_bold).to_owned();
            }
            _ => draft.body = text,
        }
        self.open_draft(rank, draft);
    }

    fn closes_itself(&mut self, line: &Line, own: Option<Severity>) -> bool {
        let looks_back = self.section().is_some_and(|section| {
            words::mentions(
                &words::plain(&section.label),
                "previous, prior, earlier, last",
            )
        });
        let after_strike = line.text.get(line.struck..).unwrap_or_default();
        (line.struck > 0 && claims::stays_struck(after_strike))
            || claims::marked_closed(&line.text)
            || (looks_back && claims::reports_fix(&line.text))
            || (own.is_none() && self.is_listing() && claims::is_passed_check(&line.text))
    }

    fn take_row(&mut self, line: &Line, cells: &[(String, String)]) -> Result<(), Unreadable> {
        let rated = |name: &str| signs::field(name) == Some(Field::Severity);
        let worded = |cell: &str| {
            cell.contains(char::is_alphabetic) && signs::label_severity(cell).is_none()
        };
        // A table of counts has no words beside its severities.
        let described = cells
            .iter()
            .any(|(name, cell)| !rated(name) && worded(cell) && !claims::says_none(cell));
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
        let unrated = cells
            .iter()
            .find(|(name, cell)| rated(name) && words::plain(cell) != "total");
        if let Some((_, cell)) =
            unrated.filter(|_| described && !listed && self.finding().is_none())
        {
            return Err(json::unknown("severity", cell));
        }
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
        draft.closed &= !claims::says_still_open(&line.text);
        Ok(())
    }
}
