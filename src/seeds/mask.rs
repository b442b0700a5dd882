//! Blanks a file's comments and strings, so that a seed is only ever planted in code.

pub struct Syntax {
    line_comment: &'static str,
    /// A `"` string may go on over several lines.
    has_long_strings: bool,
    /// A lone `'` starts a lifetime.
    has_lifetimes: bool,
}

impl Syntax {
    pub fn of(path: &str) -> Option<Self> {
        let (_, ending) = path.rsplit_once('.').filter(|_| !path.contains(".min."))?;
        let line_comment = match ending {
            "py" | "rb" => "#",
            "rs" | "go" | "js" | "mjs" | "cjs" | "jsx" | "ts" | "tsx" | "java" | "kt" | "scala"
            | "c" | "h" | "cc" | "cpp" | "hpp" | "cs" | "swift" | "php" => "//",
            _ => return None,
        };
        Some(Self {
            line_comment,
            has_long_strings: matches!(ending, "rs" | "rb" | "php"),
            has_lifetimes: ending == "rs",
        })
    }

    /// The same bytes at the same places, with spaces for a comment and `"` for a string.
    pub fn mask(&self, text: &str) -> String {
        let (mut code, mut rest) = (String::with_capacity(text.len()), text);
        while let Some(c) = rest.chars().next() {
            let Some((length, filler)) = self.hidden(rest) else {
                code.push(c);
                rest = &rest[c.len_utf8()..];
                continue;
            };
            let blank = |byte| if byte == b'\n' { '\n' } else { filler };
            code.extend(rest[..length].bytes().map(blank));
            rest = &rest[length..];
        }
        code
    }

    /// The length of the comment or string that `rest` starts with.
    fn hidden(&self, rest: &str) -> Option<(usize, char)> {
        let line = || rest.find('\n').unwrap_or(rest.len());
        if rest.starts_with(self.line_comment) {
            return Some((line(), ' '));
        }
        if rest.starts_with("/*") && self.line_comment == "//" {
            return Some((rest.find("*/").map_or(rest.len(), |end| end + 2), ' '));
        }
        let quote = ["\"\"\"", "'''", "\"", "'", "`"]
            .into_iter()
            .find(|it| rest.starts_with(it))?;
        let room = match quote {
            "'" if self.has_lifetimes && !rest.starts_with("'\\") => rest.ceil_char_boundary(3),
            "\"" if self.has_long_strings => rest.len(),
            "'" | "\"" => line(),
            _ => rest.len(),
        };
        let mut inside = rest[..room].char_indices().skip(quote.len());
        while let Some((at, c)) = inside.next() {
            if c == '\\' {
                inside.next();
            } else if rest[at..].starts_with(quote) {
                return Some((at + quote.len(), '"'));
            }
        }
        (quote != "'").then_some((room, '"'))
    }
}
