//! Forms and questions: a box with some words, some fields, and one thing that it does.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::Widget;
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use super::keys::{Action, Keys};
use super::lines::{self, Text};
use super::theme::{Theme, glyph};
use crate::text::{one_line, printable};

const COLUMNS: u16 = 76;
const LABEL: u16 = 12;
const PAGE: isize = 8;

/// A text box of one or more rows.
#[derive(Debug)]
pub struct Input {
    area: Box<TextArea<'static>>,
    rows: u16,
    /// What it held before anything was typed.
    filled: String,
}

impl Input {
    pub fn new(rows: u16, placeholder: &str) -> Self {
        let mut area = Box::new(TextArea::default());
        area.set_cursor_line_style(Style::new());
        area.set_placeholder_text(one_line(placeholder));
        if rows > 1 {
            area.set_wrap_mode(WrapMode::WordOrGlyph);
        }
        Self {
            area,
            rows,
            filled: String::new(),
        }
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n").trim().to_owned()
    }

    pub fn set(&mut self, text: &str) {
        self.area.clear();
        self.paste(text.trim_end());
        self.area.move_cursor(CursorMove::End);
    }

    pub fn paste(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        self.area.insert_str(match self.rows {
            1 => one_line(&text),
            _ => printable(&text),
        });
    }

    pub fn key(&mut self, key: KeyEvent) {
        if !matches!(key.code, KeyCode::Char(c) if c.is_control()) {
            self.area.input(key);
        }
    }

    pub fn draw(&mut self, focused: bool, area: Rect, buf: &mut Buffer, theme: &Theme) {
        self.area.set_placeholder_style(theme.muted);
        self.area.set_cursor_style(match focused {
            true => Style::new().reversed(),
            false => Style::new(),
        });
        if !area.is_empty() {
            self.area.render(area, buf);
        }
    }
}

#[derive(Debug)]
enum Value {
    Text(Input),
    Choice { options: Vec<String>, chosen: usize },
    Tick { text: String, ticked: bool },
}

impl Value {
    fn has_changed(&self) -> bool {
        matches!(self, Self::Text(input) if input.text() != input.filled)
    }
}

#[derive(Debug)]
struct Field {
    label: &'static str,
    value: Value,
}

#[derive(Clone, Copy, Debug)]
pub enum Tone {
    Plain,
    Quiet,
    Warning,
    /// An agent's words.
    Quoted,
}

#[derive(Debug)]
pub struct Form {
    title: String,
    /// What sending it does: "add", "land".
    verb: &'static str,
    words: Vec<(Tone, String)>,
    fields: Vec<Field>,
    focus: usize,
    top: usize,
    /// Keeps the focused field in view. A question opens at its words instead.
    follows_focus: bool,
    /// The last frame could not show all of it.
    overflows: bool,
    /// It was sent, and stays up so that a refusal loses nothing that was typed.
    pub waiting: bool,
    pub error: Option<String>,
}

impl Form {
    pub fn new(title: impl Into<String>, verb: &'static str) -> Self {
        Self {
            title: title.into(),
            verb,
            words: Vec::new(),
            fields: Vec::new(),
            focus: 0,
            top: 0,
            follows_focus: false,
            overflows: false,
            waiting: false,
            error: None,
        }
    }

    pub fn say(mut self, tone: Tone, text: impl Into<String>) -> Self {
        self.words.push((tone, text.into()));
        self
    }

    pub fn warn(self, warnings: impl IntoIterator<Item = String>) -> Self {
        (warnings.into_iter()).fold(self, |form, text| form.say(Tone::Warning, text))
    }

    fn field(mut self, label: &'static str, value: Value) -> Self {
        self.fields.push(Field { label, value });
        self
    }

    pub fn input(self, label: &'static str, rows: u16, placeholder: &str) -> Self {
        let form = self.field(label, Value::Text(Input::new(rows, placeholder)));
        Self {
            follows_focus: true,
            ..form
        }
    }

    /// Puts `text` in the input that was added last.
    pub fn filled(mut self, text: &str) -> Self {
        if let Some(Value::Text(input)) = self.fields.last_mut().map(|it| &mut it.value) {
            input.set(text);
            input.filled = input.text();
            // A long text opens at its first line.
            if input.area.lines().len() > input.rows.into() {
                input.area.move_cursor(CursorMove::Jump(0, u16::MAX));
            }
        }
        self
    }

    /// Whether that input holds something else than it opened with.
    pub fn has_changed(&self, label: &str) -> bool {
        self.values(label).any(Value::has_changed)
    }

    pub fn choice(self, label: &'static str, options: Vec<String>, chosen: usize) -> Self {
        self.field(label, Value::Choice { options, chosen })
    }

    pub fn tick(self, label: &'static str, text: impl Into<String>) -> Self {
        let (text, ticked) = (text.into(), false);
        self.field(label, Value::Tick { text, ticked })
    }

    fn values(&self, label: &str) -> impl Iterator<Item = &Value> {
        let fields = self.fields.iter().filter(move |field| field.label == label);
        fields.map(|field| &field.value)
    }

    /// What was typed or chosen, unless that is nothing.
    pub fn text(&self, label: &str) -> Option<String> {
        let text = match self.values(label).next()? {
            Value::Text(input) => input.text(),
            Value::Choice { options, chosen } => options.get(*chosen)?.clone(),
            Value::Tick { .. } => return None,
        };
        Some(text).filter(|text| !text.is_empty())
    }

    pub fn chosen(&self, label: &str) -> usize {
        match self.values(label).next() {
            Some(Value::Choice { chosen, .. }) => *chosen,
            _ => 0,
        }
    }

    /// Which of the boxes under `label` are ticked.
    pub fn ticked(&self, label: &str) -> Vec<usize> {
        let boxes = self.values(label).enumerate();
        let ticked = boxes.filter(|(_, value)| matches!(value, Value::Tick { ticked: true, .. }));
        ticked.map(|(index, _)| index).collect()
    }

    /// A question has nothing to type, and takes a yes.
    pub fn is_question(&self) -> bool {
        let mut values = self.fields.iter().map(|field| &field.value);
        values.all(|value| matches!(value, Value::Tick { .. }))
    }

    pub fn has_text(&self) -> bool {
        self.fields.iter().any(|field| field.value.has_changed())
    }

    /// Takes over what was typed into an earlier form with the same fields.
    pub fn refill(&mut self, earlier: Self, with_choices: bool) {
        for (field, old) in self.fields.iter_mut().zip(earlier.fields) {
            if field.label == old.label && (with_choices || old.value.has_changed()) {
                field.value = old.value;
            }
        }
    }

    /// The key scrolls a question, or works its boxes.
    pub fn has_use_for(&self, key: KeyEvent) -> bool {
        let has_boxes = !self.fields.is_empty();
        match key.code {
            KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown => true,
            KeyCode::Char('j' | 'k') => has_boxes || self.overflows,
            KeyCode::Char(' ') => has_boxes,
            _ => false,
        }
    }

    pub fn focused_input(&mut self) -> Option<&mut Input> {
        match &mut self.fields.get_mut(self.focus)?.value {
            Value::Text(input) => Some(input),
            _ => None,
        }
    }

    pub fn move_focus(&mut self, by: isize) {
        self.follows_focus = true;
        let count = self.fields.len().max(1) as isize;
        self.focus = (self.focus as isize + by).rem_euclid(count) as usize;
    }

    pub fn new_line(&mut self) {
        if let Some(input) = self.focused_input() {
            input.paste("\n");
        }
    }

    /// A key that is not in the key table goes to the field.
    pub fn key(&mut self, key: KeyEvent) {
        self.error = None;
        let scroll = match (key.code, self.fields.is_empty()) {
            (KeyCode::Down | KeyCode::Char('j'), true) => 1,
            (KeyCode::Up | KeyCode::Char('k'), true) => -1,
            (KeyCode::PageDown, _) => PAGE,
            (KeyCode::PageUp, _) => -PAGE,
            _ => 0,
        };
        self.top = self.top.saturating_add_signed(scroll);
        self.follows_focus = scroll == 0;
        let Some(field) = self.fields.get_mut(self.focus).filter(|_| scroll == 0) else {
            return;
        };
        match (&mut field.value, key.code) {
            (Value::Text(input), _) if input.rows > 1 => input.key(key),
            (_, KeyCode::Down) => self.move_focus(1),
            (_, KeyCode::Up) => self.move_focus(-1),
            (Value::Text(input), _) => input.key(key),
            (_, KeyCode::Char('j')) => self.move_focus(1),
            (_, KeyCode::Char('k')) => self.move_focus(-1),
            (Value::Choice { options, chosen }, KeyCode::Right | KeyCode::Char('l' | ' ')) => {
                *chosen = (*chosen + 1) % options.len().max(1);
            }
            (Value::Choice { options, chosen }, KeyCode::Left | KeyCode::Char('h')) => {
                *chosen = (chosen.checked_sub(1)).unwrap_or(options.len().saturating_sub(1));
            }
            (Value::Tick { ticked, .. }, KeyCode::Char(' ')) => *ticked = !*ticked,
            _ => {}
        }
    }

    fn hints(&self, keys: &Keys, theme: &Theme) -> Text {
        if self.waiting {
            return Span::styled(" working… ", theme.busy).into();
        }
        let send = match self.is_question() {
            true => Action::Yes,
            false => Action::Send,
        };
        let mut hints = vec![(keys.name(send), self.verb)];
        if self.fields.len() > 1 {
            hints.push((keys.name(Action::NextField), "next"));
        }
        match self.fields.get(self.focus).map(|field| &field.value) {
            Some(Value::Text(input)) if input.rows > 1 => hints.extend([
                (keys.name(Action::NewLine), "new line"),
                (keys.name(Action::EditField), "editor"),
            ]),
            Some(Value::Choice { .. }) => hints.push(("←→".to_owned(), "choose")),
            Some(Value::Tick { .. }) => hints.push(("space".to_owned(), "tick")),
            _ => {}
        }
        hints.push((keys.name(Action::Cancel), "cancel"));
        super::keys::hint_line(&hints, theme)
    }

    pub fn draw(&mut self, buf: &mut Buffer, keys: &Keys, theme: &Theme) {
        let width = usize::from(lines::popup_width(COLUMNS, buf.area));
        let mut rows = vec![Text::default()];
        for (tone, text) in &self.words {
            // Only a quotation keeps its lines, so that no other text can pose as one of ours.
            let text = match tone {
                Tone::Quoted => printable(text),
                _ => one_line(text),
            };
            let (sign, style) = match tone {
                Tone::Quoted => ("│ ".to_owned(), Style::new()),
                Tone::Plain => (String::new(), Style::new()),
                Tone::Quiet => (String::new(), theme.muted),
                Tone::Warning => (format!("{} ", glyph::WARNING), theme.warning),
            };
            for line in text.lines() {
                let body = lines::safe(line, style).into();
                let mut wrapped =
                    lines::hanging(vec![Span::styled(sign.clone(), style)], body, width);
                for row in wrapped.iter_mut().filter(|_| matches!(tone, Tone::Quoted)) {
                    row.spans[0] = Span::styled(sign.clone(), theme.border);
                }
                rows.extend(wrapped);
            }
        }
        let mut places = Vec::new();
        let mut above = (!self.words.is_empty()).then_some(("", true));
        for (index, field) in self.fields.iter().enumerate() {
            let own = field.rows(index == self.focus, above, width, theme);
            let tall = matches!(&field.value, Value::Text(input) if input.rows > 1);
            if above.is_some_and(|(_, apart)| apart) {
                rows.push(Text::default());
            }
            places.push(rows.len()..rows.len() + own.len());
            rows.extend(own);
            above = Some((field.label, tall));
        }
        rows.push(Text::default());
        let error = self.error.as_deref().unwrap_or_default();
        let error = lines::paragraphs(error, theme.bad, 0, width);

        let size = (COLUMNS, rows.len() + error.len());
        let mut area = lines::popup(&self.title, self.hints(keys, theme), size, buf, theme);
        let error_rows = error.len().min(usize::from(area.height / 2)) as u16;
        area.height -= error_rows;
        let below = Rect::new(area.x, area.bottom(), area.width, error_rows);
        lines::draw(&error, below, buf);
        let focused = places.get(self.focus).filter(|_| self.follows_focus);
        let wanted = focused.cloned().unwrap_or(self.top..self.top);
        self.top = lines::reveal(self.top, wanted, area.height.into(), rows.len());
        self.overflows = usize::from(area.height) < rows.len() - 1;
        if self.top + usize::from(area.height) < rows.len() - 1 && area.height > 2 {
            area.height -= 1;
            let more = Text::styled("more below: pagedown", theme.warning).right_aligned();
            more.render(Rect::new(area.x, area.bottom(), area.width, 1), buf);
        }
        lines::draw(&rows[self.top..], area, buf);
        for (index, (field, place)) in self.fields.iter_mut().zip(places).enumerate() {
            let y = place.start.checked_sub(self.top).map(u16::try_from);
            if let (Value::Text(input), Some(Ok(y))) = (&mut field.value, y) {
                let (x, y) = (area.x + LABEL + 2, area.y.saturating_add(y));
                let inside = Rect::new(x, y, area.width, input.rows).intersection(area);
                buf.set_style(inside, theme.bar);
                input.draw(index == self.focus, inside, buf, theme);
            }
        }
    }
}

impl Field {
    /// Everything but the inside of a text box. A label is not repeated under itself.
    fn rows(
        &self,
        focused: bool,
        above: Option<(&str, bool)>,
        width: usize,
        theme: &Theme,
    ) -> Vec<Text> {
        let (label_style, edge) = match focused {
            true => (theme.key, Span::styled("┃ ", theme.accent)),
            false => (theme.muted, Span::styled("│ ", theme.border)),
        };
        let room = width.saturating_sub(usize::from(LABEL) + 2);
        let mut rows = match &self.value {
            Value::Text(input) => vec![Text::default(); input.rows.into()],
            Value::Choice { options, chosen } => vec![choices(options, *chosen, room, theme)],
            Value::Tick { text, ticked } => {
                let sign = match ticked {
                    true => Span::styled("[x] ", theme.good),
                    false => Span::raw("[ ] "),
                };
                lines::hanging(vec![sign], one_line(text).into(), room)
            }
        };
        let mut label = Some(self.label).filter(|own| above.is_none_or(|(it, _)| it != *own));
        for row in &mut rows {
            let label = format!("{:1$}", label.take().unwrap_or_default(), LABEL.into());
            let start = [Span::styled(label, label_style), edge.clone()];
            row.spans.splice(..0, start);
        }
        rows
    }
}

/// All the options where they fit, or else the chosen one.
fn choices(options: &[String], chosen: usize, width: usize, theme: &Theme) -> Text {
    let option = |(index, name): (usize, &String)| {
        let style = match index == chosen {
            true => theme.badge,
            false => theme.muted,
        };
        Span::styled(format!(" {} ", one_line(name)), style)
    };
    let mut all: Text = options.iter().enumerate().map(option).collect();
    if all.width() > width {
        let place = format!(" {} of {}", chosen + 1, options.len());
        all.spans = vec![all.spans.remove(chosen), Span::styled(place, theme.muted)];
    }
    all
}
