//! Blanks a file's comments and strings, so that a seed is only ever planted in code.

pub struct Syntax {
    line_comment: &'static str,
    /// A `"` string may go on over several lines.
    has_long_strings: bool,
    /// A lone `'` starts a lifetime.
    has_lifetimes: bool,
    /// Whatever else opens a comment or a string, with what closes it.
    others: &'static [(&'static str, &'static str)],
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
            others: match ending {
                "py" => &[],
                "rb" => &[("\n=begin", "\n=end")],
                "php" => &[("/*", "*/"), ("#", "\n")],
                "rs" => &[("/*", "*/"), ("r#\"", "\"#"), ("r##\"", "\"##")],
                _ => &[("/*", "*/")],
            },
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
        let through =
            |from: usize, close: &str| rest[from..].find(close).map(|at| from + at + close.len());
        if let Some((open, close)) = self.others.iter().find(|it| rest.starts_with(it.0)) {
            let filler = if open.ends_with('"') { '"' } else { ' ' };
            return Some((through(open.len(), close).unwrap_or(rest.len()), filler));
        }
        if let Some(after) = ["<<~", "<<-", "<<<"]
            .iter()
            .find_map(|it| rest.strip_prefix(it))
        {
            let mut words = after
                .trim_start_matches(['\'', '"'])
                .split(|c: char| !c.is_ascii_uppercase() && c != '_');
            let name = words.next().filter(|name| !name.is_empty());
            return Some((through(line(), name?)?, '"'));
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
