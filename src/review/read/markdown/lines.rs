//! Markdown as a flat list of lines, each with its place in the document's structure.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Shape {
    Heading(usize),
    /// The first line of a list item.
    Item,
    /// The first line of a paragraph.
    #[default]
    Paragraph,
    /// A later line of either.
    More,
    Code,
    FrontMatter,
    /// A table row: each cell under its column's name.
    Row(Vec<(String, String)>),
}

#[derive(Clone, Debug, Default)]
pub struct Line {
    pub shape: Shape,
    /// Without emphasis; inline code keeps its backticks.
    pub text: String,
    /// How many list items enclose it.
    pub depth: usize,
    /// The length of the bold text that it starts with.
    pub bold: usize,
    pub quoted: bool,
    /// The length of the struck-through text that it starts with.
    pub struck: usize,
    /// It continues a list item without being indented.
    pub lazy: bool,
}

#[derive(Default)]
pub struct Document {
    pub lines: Vec<Line>,
    pub ends_inside_code: bool,
}

#[derive(Default)]
struct Builder {
    document: Document,
    line: Line,
    depth: usize,
    quotes: usize,
    leading_bold: bool,
    leading_strike: bool,
    columns: Vec<String>,
    cells: Vec<String>,
}

pub fn parse(text: &str) -> Document {
    let mut builder = Builder::default();
    let unfenced = unfenced(text);
    let (front_matter, body) = split_front_matter(unfenced.as_deref().unwrap_or(text));
    for line in front_matter.lines() {
        builder.line.shape = Shape::FrontMatter;
        builder.line.text += line;
        builder.next(Shape::Paragraph);
    }
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for (event, span) in Parser::new_ext(body, options).into_offset_iter() {
        if let Event::Start(Tag::CodeBlock(kind)) = &event {
            let source = body[span.clone()].trim_end();
            let closed =
                source.contains('\n') && (source.ends_with("```") || source.ends_with("~~~"));
            let last = body[span.end..].trim().is_empty();
            builder.document.ends_inside_code =
                kind.is_fenced() && last && !closed && builder.quotes == 0;
        }
        let breaks = matches!(event, Event::SoftBreak | Event::HardBreak);
        let indented = body[span.end..].starts_with([' ', '\t']);
        builder.take(event, &body[span]);
        builder.line.lazy |= breaks && !indented && builder.depth > 0;
    }
    builder.next(Shape::Paragraph);
    builder.document
}

/// A whole review inside one code fence is still that review, with a line of greeting too.
fn unfenced(text: &str) -> Option<String> {
    let text = text.trim();
    let (greeting, fenced) = text.split_at(text.find("```")?);
    let (first, rest) = fenced.split_once('\n')?;
    let language = first.trim_start_matches('`');
    let inside = rest.strip_suffix(&first[..first.len() - language.len()])?;
    let wraps = match language.trim() {
        "markdown" | "md" => greeting.trim().lines().count() <= 1,
        "text" | "" => greeting.is_empty(),
        _ => false,
    };
    wraps.then(|| format!("{greeting}\n{inside}"))
}

fn split_front_matter(text: &str) -> (&str, &str) {
    let is_yaml = |line: &str| {
        let key = line.split_once(':').map(|(key, _)| key);
        line.starts_with(' ')
            || key.is_some_and(|key| {
                key.chars()
                    .all(|c| c.is_ascii_lowercase() || "_-".contains(c))
            })
    };
    (text.trim_start().strip_prefix("---\n"))
        .and_then(|rest| rest.split_once("\n---"))
        .filter(|(front, _)| front.lines().all(is_yaml))
        .unwrap_or(("", text))
}

impl Builder {
    /// Ends the line in hand and starts one of this shape.
    fn next(&mut self, shape: Shape) {
        if std::mem::take(&mut self.leading_bold) {
            self.line.bold = self.line.text.len();
        }
        if std::mem::take(&mut self.leading_strike) {
            self.line.struck = self.line.text.len();
        }
        let mut line = std::mem::replace(
            &mut self.line,
            Line {
                shape,
                ..Line::default()
            },
        );
        line.text.truncate(line.text.trim_end().len());
        if !line.text.is_empty() {
            (line.depth, line.quoted) = (self.depth, self.quotes > 0);
            line.bold = line.bold.min(line.text.len());
            self.document.lines.push(line);
        }
    }

    fn at_start(&self) -> bool {
        // An emoji or a number may come first.
        self.line.text.len() < 16 && !self.line.text.contains(char::is_alphabetic)
    }

    fn take(&mut self, event: Event, source: &str) {
        match event {
            // "Key: value" above a line of dashes is a heading only by accident.
            Event::Start(Tag::Heading { .. })
                if !source.starts_with('#') && source.contains(": ") =>
            {
                self.next(Shape::Paragraph);
            }
            Event::Start(Tag::Heading { level, .. }) => self.next(Shape::Heading(level as usize)),
            Event::Start(Tag::Paragraph)
                if self.line.shape == Shape::Item && self.line.text.is_empty() => {}
            Event::Start(Tag::Paragraph | Tag::HtmlBlock | Tag::Table(_))
            | Event::End(TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::CodeBlock) => {
                self.next(Shape::Paragraph)
            }
            Event::Start(Tag::CodeBlock(_)) => self.next(Shape::Code),
            Event::Start(Tag::Item) => {
                self.next(Shape::Item);
                self.depth += 1;
            }
            Event::End(TagEnd::Item) => {
                self.next(Shape::Paragraph);
                self.depth -= 1;
            }
            Event::Start(Tag::BlockQuote(_)) => {
                self.next(Shape::Paragraph);
                self.quotes += 1;
            }
            Event::End(TagEnd::BlockQuote(_)) => {
                self.next(Shape::Paragraph);
                self.quotes -= 1;
            }
            Event::Start(Tag::Strong) => self.leading_bold |= self.at_start(),
            Event::End(TagEnd::Strong) if self.leading_bold => {
                (self.line.bold, self.leading_bold) = (self.line.text.len(), false);
            }
            Event::Start(Tag::Strikethrough) => self.leading_strike = self.at_start(),
            Event::End(TagEnd::Strikethrough) if self.leading_strike => {
                (self.line.struck, self.leading_strike) = (self.line.text.len(), false);
            }
            Event::TaskListMarker(ticked) => self.line.text += if ticked { "☑ " } else { "☐ " },
            Event::End(TagEnd::TableCell) => {
                self.cells
                    .push(std::mem::take(&mut self.line).text.trim().to_owned());
            }
            Event::End(TagEnd::TableHead) => {
                self.columns = self
                    .cells
                    .drain(..)
                    .map(|name| crate::text::truncate(&name, 40))
                    .collect();
            }
            Event::End(TagEnd::TableRow) => {
                self.line.text = self.cells.join(" | ");
                self.line.shape = Shape::Row(
                    self.columns
                        .iter()
                        .cloned()
                        .zip(self.cells.drain(..))
                        .collect(),
                );
                self.next(Shape::Paragraph);
            }
            Event::Text(text) if self.line.shape == Shape::Code => {
                for line in text.lines() {
                    self.line.text += line;
                    self.next(Shape::Code);
                }
            }
            Event::Text(text) => self.line.text += &text,
            Event::Code(code) => self.line.text += &format!("`{code}`"),
            Event::InlineHtml(html) => self.line.text += &without_tags(&html),
            Event::Html(html) => {
                self.line.text += without_tags(&html).trim();
                self.line.bold = if html.contains("<summary") {
                    self.line.text.len()
                } else {
                    0
                };
                self.next(Shape::Paragraph);
            }
            Event::SoftBreak | Event::HardBreak => self.next(Shape::More),
            _ => {}
        }
    }
}

/// Drops layout tags and reads `<verdict>` as a label. Anything else is likely `Vec<T>`, and stays.
fn without_tags(html: &str) -> String {
    let mut text = html.replace("<verdict>", "Verdict: ").replace("<br>", " ");
    for tag in ["verdict", "details", "summary", "b", "strong", "em", "p"] {
        text = text
            .replace(&format!("<{tag}>"), "")
            .replace(&format!("</{tag}>"), "");
    }
    text
}
