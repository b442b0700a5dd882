//! Finds the JSON objects in a message: bare, fenced or among prose.

use std::collections::BTreeMap;
use std::ops::Range;

use pulldown_cmark::{Event, Parser};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Deserializer;

#[derive(Deserialize)]
pub struct Keys(BTreeMap<String, IgnoredAny>);

impl Keys {
    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }
}

pub struct Object {
    /// For a broken object, as far as it could be parsed.
    pub span: Range<usize>,
    pub parsed: Result<Keys, serde_json::Error>,
}

impl Object {
    /// In inline code, anything short of a whole review is something that the reviewer quotes.
    pub fn is_quotation(&self, code_spans: &[Range<usize>]) -> bool {
        let code = code_spans.get(code_spans.partition_point(|code| code.end <= self.span.start));
        let whole =
            (self.parsed.as_ref()).is_ok_and(|keys| keys.has("verdict") && keys.has("findings"));
        !whole && code.is_some_and(|code| code.start < self.span.start && self.span.end <= code.end)
    }
}

/// The outermost objects, in one pass over the text.
pub fn objects(text: &str) -> impl Iterator<Item = Object> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let start = (text[from..].match_indices('{').map(|(at, _)| from + at)).find(|at| {
            matches!(
                text[at + 1..].trim_start().chars().next(),
                Some('"' | '`') | None
            )
        })?;
        // A line end after a cut inside a string would pass for a syntax error.
        let rest = text[start..].trim_end();
        let mut stream = Deserializer::from_str(rest).into_iter::<Keys>();
        let parsed = stream.next()?;
        let length = match &parsed {
            Ok(_) => stream.byte_offset(),
            Err(error) => {
                let lines = rest
                    .split_inclusive('\n')
                    .take(error.line().saturating_sub(1));
                lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1)
            }
        };
        from = text.ceil_char_boundary(start + length.max(1));
        Some(Object {
            span: start..from,
            parsed,
        })
    })
}

/// Where the text has `inline code`, in order.
pub fn code_spans(text: &str) -> Vec<Range<usize>> {
    if !text.contains('`') {
        return Vec::new();
    }
    (Parser::new(text).into_offset_iter())
        .filter_map(|(event, span)| matches!(event, Event::Code(_)).then_some(span))
        .collect()
}

pub fn without_code_spans(text: &str) -> String {
    let (mut kept, mut from) = (String::new(), 0);
    for span in code_spans(text) {
        kept += &text[from..span.start];
        from = span.end;
    }
    kept + &text[from..]
}

/// Mends JSON whose own quotes were curled, leaving those inside its strings as they are.
pub fn with_straight_quotes(text: String) -> String {
    let curled = ["verdict", "findings", "runs", "fixes", "lessons"];
    if !curled
        .iter()
        .any(|key| text.contains(&format!("{key}”:")) || text.contains(&format!("{key}” :")))
    {
        return text;
    }
    let mut straight = String::with_capacity(text.len());
    let (mut before, mut in_string, mut nested) = (' ', false, 0);
    for (at, c) in text.char_indices() {
        let ends_value = || {
            let next = text[at + c.len_utf8()..].trim_start();
            next.starts_with([':', ',', '}', ']'])
        };
        straight.push(match c {
            '“' | '”' if in_string && before == '\\' => '"',
            '“' | '”' if !in_string && matches!(before, '{' | '[' | ',' | ':') => {
                (in_string, nested) = (true, 0);
                '"'
            }
            '”' if in_string && nested > 0 => {
                nested -= 1;
                c
            }
            '“' | '”' if in_string && ends_value() => {
                in_string = false;
                '"'
            }
            '“' => {
                nested += 1;
                c
            }
            '\n' => {
                in_string = false;
                c
            }
            c => c,
        });
        if !c.is_whitespace() {
            before = c;
        }
    }
    straight
}
