//! A finding while its lines are being collected.

use super::claims;
use super::signs::Field;
use crate::review::read::{Unreadable, json, place, words};
use crate::review::report::{Finding, Severity};

#[derive(Default)]
pub struct Draft {
    /// False for a heading or item that is a finding only if a field makes it one.
    pub listed: bool,
    /// The severity that it states itself.
    pub own: Option<Severity>,
    /// The severity of its section.
    pub inherited: Option<Severity>,
    pub title: String,
    pub body: String,
    /// The file that its section is about.
    pub section_file: Option<String>,
    pub closed: bool,
    pub repair: bool,
    /// loopdeck wrote it, so what it quotes is its detail and nothing else.
    pub verbatim: bool,
    /// It stands where findings are often repeated: in a table or a list of demands.
    pub in_table: bool,
    pub demand: bool,
    /// It stands under a heading that announces findings.
    pub in_section: bool,
    /// It began with a field, not with a title.
    pub is_record: bool,
    /// That field was a list item.
    pub bulleted: bool,
    pub fields: Vec<Field>,
    pub place: Option<place::Place>,
    pub line: Option<u32>,
    pub criterion: Option<String>,
}

impl Draft {
    pub fn add_text(&mut self, text: &str, new_paragraph: bool) {
        if !self.body.is_empty() {
            self.body += if new_paragraph { "\n\n" } else { "\n" };
        }
        self.body += text;
    }

    /// Whether this field can only belong to the next finding.
    pub fn is_full(&self, field: Field) -> bool {
        let unique = matches!(
            field,
            Field::Id | Field::Title | Field::Problem | Field::Location
        );
        self.fields.contains(&field) && (field == Field::Severity || (unique && self.is_record))
    }

    pub fn add_field(&mut self, field: Field, label: &str, value: &str) -> Result<(), Unreadable> {
        if !self.fields.contains(&field) {
            self.fields.push(field);
        }
        // Some reviewers put every value in backticks.
        let bare = value
            .strip_prefix('`')
            .and_then(|inner| inner.strip_suffix('`'));
        let text = bare.filter(|_| label.starts_with('`')).unwrap_or(value);
        match field {
            Field::Severity => {
                let stated = severity_of(value);
                if stated.is_none()
                    && !claims::says_none(value)
                    && words::plain(label) == "severity"
                {
                    return Err(json::unknown("severity", value));
                }
                self.own = self.own.into_iter().chain(stated).min();
                if value.split_whitespace().count() > 3 {
                    self.add_text(value, false);
                }
            }
            Field::Title => self.title = text.to_owned(),
            Field::Location => {
                let alone =
                    bare.filter(|path| !path.contains(['`', '"']) && !label.starts_with('`'));
                let whole = alone
                    .map(place::split)
                    .filter(|(file, line)| line.is_some() || !file.contains(' '));
                self.place = self.place.take().or(whole).or_else(|| place::find(value));
                if alone.is_none() && !label.starts_with('`') && value.contains(' ') {
                    self.add_text(&format!("{label}: {value}"), false);
                }
            }
            Field::Line => self.line = place::line_number(value.trim_matches('`')),
            Field::Criterion => self.criterion = Some(words::criterion_id(value)),
            Field::Problem | Field::Description => {
                if self.title.is_empty() {
                    self.title = words::first_sentence(text);
                }
                self.add_text(text, true);
            }
            Field::Status => self.closed |= claims::is_closed(value),
            Field::Support => {
                self.add_text(&format!("{}: {text}", label.trim_end_matches(':')), true)
            }
            Field::Id | Field::Bookkeeping => {}
        }
        Ok(())
    }

    /// The first sentence of its title, or else of its text.
    pub fn name(&self) -> String {
        words::first_sentence(if self.title.is_empty() {
            &self.body
        } else {
            &self.title
        })
    }

    /// Only a tag makes it a finding, and lines of a log have tags too: "[INFO] connecting".
    pub fn is_stray(&self) -> bool {
        !self.in_section && !self.in_table && !self.fields.contains(&Field::Severity)
    }

    /// It says that it was fixed, or is a form that nobody filled in.
    pub fn may_be_void(&self) -> bool {
        let is_blank = |text: &str| {
            let said = text.rsplit(": ").next().unwrap_or_default().trim();
            said.is_empty() || said.starts_with('[') && said.ends_with(']')
        };
        claims::reports_fix(&self.body) || is_blank(&self.title) && is_blank(&self.body)
    }

    pub fn is_finding(&self) -> bool {
        let has = |field| self.fields.contains(&field);
        let described = has(Field::Problem) && (has(Field::Location) || has(Field::Support));
        self.listed || self.own.is_some() || described
    }

    /// Of a finding's own severity and its section's, the graver counts.
    pub fn severity(&self) -> Option<Severity> {
        self.own.into_iter().chain(self.inherited).min()
    }

    pub fn finish(self) -> Finding {
        let severity = self.severity().unwrap_or(Severity::ShouldFix);
        let mentioned = [&self.title, &self.body]
            .into_iter()
            .filter_map(|text| place::find(text));
        let (file, line) = (self.place)
            .or_else(|| mentioned.min_by_key(|(_, line)| line.is_none()))
            .or(self.section_file.map(|file| (file, None)))
            .unzip();
        let criterion = self.criterion.or_else(|| {
            let text = [self.title.as_str(), &self.body].join(" ");
            text.split_whitespace()
                .find_map(|word| Some(words::leading_criterion(word)?.0))
        });
        let title = [
            self.title,
            words::first_sentence(&self.body),
            file.clone().unwrap_or_default(),
        ];
        let title = title.into_iter().find(|title| !title.is_empty());
        let title = title.unwrap_or_else(|| "A finding with no text".into());
        let detail = self.body.trim();
        Finding {
            severity,
            detail: (!detail.is_empty() && detail.trim_end_matches('.') != title)
                .then(|| detail.to_owned()),
            title,
            file,
            line: self.line.or(line.flatten()),
            criterion,
        }
    }
}

/// The severity that a value such as "High (data loss)" starts with.
pub fn severity_of(value: &str) -> Option<Severity> {
    let said = words::plain(value);
    let first: Vec<&str> = said.split(' ').take(3).collect();
    (1..=first.len())
        .rev()
        .find_map(|n| words::severity(&first[..n].join(" ")))
}
